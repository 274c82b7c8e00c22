"""The executive's ROS node: its services, its fact topics, and its suspension while a health check fails."""

import gc
import json
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future
from std_msgs.msg import String
from std_srvs.srv import Trigger

from habitree.behaviours.runtime.skill_supervisor import SkillJob
from habitree.common.change_source import attribute_changes
from habitree.common.errors import HabitreeError
from habitree.domains.logic.objects import OBJECT_ATOM_NAMES
from habitree.domains.logic.state import Changes, format_atom
from habitree.robots.world import Result, Skill
from habitree.ros.clock import RosClock
from habitree.ros.diagnostics import Diagnostics
from habitree.ros.event_log import EventLog
from habitree.ros.isolation import RobotIsolation
from habitree.ros.lifecycle import INACTIVE, Lifecycle
from habitree.ros.messages import is_installed
from habitree.ros.subscriptions import QUEUE_DEPTH, create_latched_qos
from habitree.trees.executive import Executive

FACTS_INTERVAL = 0.1  # minimum seconds between two messages on `~/facts`
FLUSH_DURATION = 0.3  # seconds of spinning at shutdown, to send the last results and replies


class _ExternalMotion(Skill):
    """Represents a motion that no skill has started, so that a pause or a stop waits for its end."""

    def __init__(self, may_be_moving: Callable[[], object]) -> None:
        self._may_be_moving = may_be_moving

    def update(self) -> Result | None:
        return None

    def stop(self) -> None:
        pass

    def is_still(self) -> bool:
        return not self._may_be_moving()


class ExecutiveNode:
    """Exposes an executive through the node of its clock.

    Args:
        executive: The executive.
        clock: The node's clock.
        give_up_after: The seconds for which a critical health check may fail before the run ends with an error.
        paused: Whether to wait for `~/resume`.
        autostart: Whether to configure and activate the node without a lifecycle manager.
    """

    def __init__(
        self, executive: Executive, clock: RosClock, give_up_after: float, paused: bool, autostart: bool
    ) -> None:
        self._executive, self._clock, self._give_up_after = executive, clock, give_up_after
        node, self._logger = clock.node, clock.node.get_logger()
        self._last_healthy_time: float | None = None
        self._facts: dict[str, float] = {}
        self._are_facts_published = False
        self._facts_publisher = node.create_publisher(String, "~/facts", create_latched_qos())
        self._changes_publisher = node.create_publisher(String, "~/changes", QUEUE_DEPTH)
        node.create_subscription(String, "~/tell", self._on_tell, QUEUE_DEPTH)
        clock.call_periodically(FACTS_INTERVAL, self._publish_facts)
        group = ReentrantCallbackGroup()
        for name, function in {"pause": executive.pause, "resume": executive.resume, "stop": executive.stop}.items():
            node.create_service(Trigger, f"~/{name}", partial(self._on_trigger, function), callback_group=group)
        executive.context.fact_updater.listeners.append(self._publish_changes)
        self._lifecycle = Lifecycle(node, executive, self._run_after_tick)
        self._is_blocked = False  # by a health check, at the last tick
        clock.idle_checks.append(self._is_idle)
        executive.facts.on_pending_change = clock.request_tick
        executive.scheduler.pause_reason = "paused" if paused else None
        executive.scheduler.get_blocking_condition = self._get_blocking_condition
        self._isolation = RobotIsolation(executive, clock)
        executive.root.observers.append(self._check_health)
        self._motion_jobs: dict[str, SkillJob] = {}
        self._supervise_external_motion()
        EventLog(executive, self._logger)
        Diagnostics(executive, clock)
        if is_installed("habitree_interfaces"):
            from habitree.ros.services import ExecutiveServices
            from habitree.ros.task_server import TaskServer

            ExecutiveServices(executive, clock)
            TaskServer(executive, clock, self._lifecycle)
        else:
            self._logger.warning(
                "there is no ~/task action or ~/update service: build habitree's ros/ with colcon, and source it"
            )
        if is_installed("py_trees_ros"):
            from habitree.ros.py_trees_bridge import attach_py_trees_ros

            attach_py_trees_ros(executive, node, self._facts)
        else:
            executive.tree.setup(node=node)
        if autostart:
            self._lifecycle.start()
        gc.freeze()  # a full collection of the imported modules would stall a tick for 0.1 s

    def close(self) -> None:
        """Stop the executive, and answer the pending requests."""
        root = self._executive.root
        try:
            self._executive.stop()
        finally:
            while root.deferred_calls:
                root.deferred_calls.pop(0)()
            self._lifecycle.close()
            self._publish_facts()
            self._clock.spin_until(lambda: False, FLUSH_DURATION)

    def _is_idle(self) -> bool:
        """Return whether nothing needs polling."""
        context = self._executive.context
        if context.supervisor.jobs or self._is_blocked or self._executive.scheduler.posted:
            return False
        return not any(deliberation.is_pending for deliberation in context.deliberations)

    def _get_blocking_condition(self) -> str | None:
        if not self._lifecycle.is_active:
            return INACTIVE
        for check in self._clock.health_checks:
            if check.is_critical and not check.robot and (error := check.get_error()):
                return f"{check.name} {error}"
        return None

    def _check_health(self, visited: list[Any]) -> None:
        if not visited:  # a pause or a stop, rather than a tick
            return
        if self._clock.callback_error:
            raise self._clock.callback_error
        self._supervise_external_motion()
        self._isolation.poll_checks()
        now, blocking_condition = time.monotonic(), self._get_blocking_condition() or self._isolation.get_fleet_error()
        self._is_blocked = blocking_condition not in (None, INACTIVE) and not self._executive.scheduler.pause_reason
        if self._last_healthy_time is None or not self._is_blocked:
            self._last_healthy_time = now
        elif now - self._last_healthy_time > self._give_up_after:
            raise HabitreeError(f"gave up after {self._give_up_after:g} s: {blocking_condition}")

    def _supervise_external_motion(self) -> None:
        supervisor = self._executive.context.supervisor
        self._motion_jobs = {name: job for name, job in self._motion_jobs.items() if job in supervisor.jobs}
        for name, may_be_moving in self._clock.motion_checks.items():
            if may_be_moving() and name not in self._motion_jobs:
                job = self._motion_jobs[name] = supervisor.start_job(name, (), partial(_ExternalMotion, may_be_moving))
                supervisor.stop_job(job)

    async def _run_after_tick[T](self, function: Callable[[], T]) -> T:
        """Run `function` between ticks. It may spin the executor, which is not possible in a callback."""

        def run_function() -> None:
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)
                raise
            finally:
                self._clock.executor.wake()

        root, future = self._executive.root, Future()
        if root.final_status:
            run_function()
        else:
            root.deferred_calls.append(run_function)
            self._clock.wake()
        result: T = await future
        return result

    async def _on_trigger(self, function: Callable[[], None], _: Any, response: Any) -> Any:
        def create_response() -> Any:
            is_possible = function == self._executive.stop or not self._executive.root.final_status
            try:
                function()
                response.message = str(self._executive.summary.hazard or "")
            except HabitreeError as error:
                response.message = str(error)
            response.success = is_possible and not response.message
            return response

        return await self._run_after_tick(create_response)

    @attribute_changes("topic ~/tell")
    def _on_tell(self, message: Any) -> None:
        self._executive.facts.try_tell(
            message.data, lambda error: self._logger.error(f"~/tell message ignored: {error}")
        )
        self._clock.wake()

    def _publish_changes(self, changes: Changes, is_reset: bool) -> None:
        updates = {format_atom(atom): value for atom, value in changes.items() if atom[0] not in OBJECT_ATOM_NAMES}
        if is_reset:
            updates = {**dict.fromkeys(self._facts), **updates}
        updates = {name: value for name, value in updates.items() if value != self._facts.get(name)}
        for name, value in updates.items():
            if value is None:
                del self._facts[name]
            else:
                self._facts[name] = value
        if updates:
            self._are_facts_published = False
            self._changes_publisher.publish(String(data=json.dumps(updates, ensure_ascii=False)))

    def _publish_facts(self) -> None:
        if not self._are_facts_published and self._executive.context.episode:
            self._are_facts_published = True
            self._facts_publisher.publish(String(data=json.dumps(self._facts, ensure_ascii=False)))
