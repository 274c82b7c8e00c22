"""The executive as a managed node, which moves the robot only while it is active."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.lifecycle import ManagedEntity, TransitionCallbackReturn

from habitree.common.errors import HabitreeError
from habitree.trees.executive import Executive

INACTIVE = "the node is not active"


class Lifecycle(ManagedEntity):  # type: ignore[misc]
    """Connects the transitions of a `LifecycleNode` to an executive.

    Args:
        node: The node, which is unconfigured.
        executive: Its executive.
        run_after_tick: Runs a function between two ticks, and returns its result. A transition spins the executor
            until the robot is stationary, so it cannot run in a callback.
    """

    def __init__(
        self, node: Any, executive: Executive, run_after_tick: Callable[[Callable[[], Any]], Awaitable[Any]]
    ) -> None:
        self.is_active = False
        self._node, self._executive, self._run_after_tick = node, executive, run_after_tick
        self._is_finalized = False
        node.add_managed_entity(self)
        service = next(service for service in node.services if service.srv_type is ChangeState)
        self._change_state, service.callback = service.callback, self._on_request
        service.callback_group = ReentrantCallbackGroup()
        service.callback_group.add_entity(service)

    def start(self) -> None:
        """Configure and activate the node."""
        self._node.trigger_configure()
        self._node.trigger_activate()

    def close(self) -> None:
        """Finalize the node, once the executive has stopped."""
        if not self._is_finalized:
            self._node.trigger_shutdown()

    def on_activate(self, _: Any) -> Any:
        if self._executive.root.final_status:
            return TransitionCallbackReturn.FAILURE
        self.is_active = True
        self._executive.context.request_tick()
        self._node.get_logger().info("active")
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, _: Any) -> Any:
        self.is_active = False
        try:
            self._executive.root.suspend_and_wait(INACTIVE)
        except HabitreeError as error:
            self._node.get_logger().error(f"deactivation failed, and the robot may be moving: {error}")
            return TransitionCallbackReturn.ERROR  # which leads to `unconfigured`; FAILURE would lead back to `active`
        self._node.get_logger().info("inactive, with the robot stationary")
        return TransitionCallbackReturn.SUCCESS

    def on_shutdown(self, _: Any) -> Any:
        self.is_active, self._is_finalized = False, True
        self._executive.stop()
        return TransitionCallbackReturn.FAILURE if self._executive.summary.hazard else TransitionCallbackReturn.SUCCESS

    async def _on_request(self, request: Any, response: Any) -> Any:
        return await self._run_after_tick(partial(self._try_transition, request, response))

    def _try_transition(self, request: Any, response: Any) -> Any:
        try:
            return self._change_state(request, response)
        except RuntimeError:  # rclpy raises for a transition that the current state does not have
            transition = request.transition.label or request.transition.id
            self._node.get_logger().warning(f"refused transition {transition}: the current state does not have it")
            response.success = False
            return response
