"""Runs the tree under py_trees_ros, so that its viewer and watchers can inspect it."""

import time
from typing import Any
from weakref import WeakKeyDictionary

from py_trees.behaviour import Behaviour
from py_trees.common import Access
from py_trees_ros.trees import BehaviourTree

from habitree.ros.subscriptions import DISCOVERY_TIMEOUT
from habitree.trees.executive import Executive


def attach_py_trees_ros(executive: Executive, node: Any, facts: dict[str, float]) -> None:
    """Replace the executive's tree with a py_trees_ros tree of the same root.

    Args:
        executive: The executive.
        node: Its rclpy node.
        facts: The facts to show on the blackboard. The executive never reads them from there.
    """
    blackboard = executive.root.attach_blackboard_client("habitree")
    blackboard.register_key("facts", Access.WRITE)
    blackboard.facts = facts
    executive.tree = tree = BehaviourTree(executive.root)
    tree.setup(node=node)
    executive.context.subtree_hooks.create_stop_check = _GoalCancellation
    _wait_for_watchers(tree.blackboard_exchange)


def _wait_for_watchers(exchange: Any) -> None:
    """Give each new blackboard stream `DISCOVERY_TIMEOUT` seconds to gain a subscriber.

    py_trees_ros closes a stream at the first tick without a subscriber, which at 100 Hz precedes any discovery.
    """
    original_handler, open_times = exchange.post_tick_handler, WeakKeyDictionary[Any, float]()

    def handle_post_tick(*arguments: Any, **options: Any) -> None:
        now = time.monotonic()
        new_views = [view for view in exchange.views if now - open_times.setdefault(view, now) < DISCOVERY_TIMEOUT]
        if all(view.publisher.get_subscription_count() for view in new_views):
            original_handler(*arguments, **options)

    exchange.post_tick_handler = handle_post_tick


class _GoalCancellation:
    """Cancels the goal of an interrupted py_trees_ros action client. A call returns whether the goal has ended.

    That client itself drops a cancel request that precedes the acceptance, and does not wait for the result.
    """

    def __init__(self, leaf: Behaviour) -> None:
        result_future = getattr(leaf, "get_result_future", None)
        self._goal_future = None if result_future and result_future.done() else getattr(leaf, "send_goal_future", None)
        self._client: Any = getattr(leaf, "action_client", None)
        self._result_future: Any = None

    def __call__(self) -> bool:
        if not (self._goal_future and self._client and self._client.server_is_ready()):
            return True
        if not self._goal_future.done():
            return False
        goal_handle = self._goal_future.result()
        if goal_handle.accepted and self._result_future is None:
            goal_handle.cancel_goal_async()
            self._result_future = goal_handle.get_result_async()
        return not goal_handle.accepted or bool(self._result_future.done())
