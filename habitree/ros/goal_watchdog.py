"""The goal watchdog: a process that cancels the executive's action goals when it has crashed or been killed.

The executive writes a line to this process's standard input for each `Command`: the command, the action's name and, for
a goal, its ID in hexadecimal.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Iterable
from enum import StrEnum, auto
from functools import partial
from typing import Any

import rclpy
from action_msgs.msg import GoalStatus, GoalStatusArray
from action_msgs.srv import CancelGoal
from rclpy.qos import qos_profile_action_status_default

from habitree.ros.watchdog_process import create_watchdog_node, report_ready

RETRY_INTERVAL = 0.2  # seconds between two cancel requests for one goal
DISCOVERY_TIMEOUT = 2.0  # seconds for which the first goal waits for this process to find every server
ARRIVAL_TIMEOUT = 20.0  # seconds after which a goal that its server does not know is assumed never to arrive
TERMINAL_STATUSES = (GoalStatus.STATUS_SUCCEEDED, GoalStatus.STATUS_CANCELED, GoalStatus.STATUS_ABORTED)


class Command(StrEnum):
    """What the executive reports to the watchdog."""

    WATCH = auto()  # an action that it may use; the watchdog starts to discover the server
    UNWATCH = auto()
    REGISTER = auto()  # a goal that it is about to send
    UNREGISTER = auto()  # a goal that has ended


class GoalCanceller:
    """Follows the status of an action's goals, and cancels goals by ID. It does not need the action's type.

    Attributes:
        is_active: For each goal in the server's last status message, whether it has yet to end.
        has_status: Whether any status message has arrived. A server publishes none before its first goal.
    """

    def __init__(self, node: Any, action_name: str) -> None:
        self.is_active: dict[bytes, bool] = {}
        self.has_status = False
        self._node = node
        self._client = node.create_client(CancelGoal, f"{action_name}/_action/cancel_goal")
        self._subscription = node.create_subscription(
            GoalStatusArray, f"{action_name}/_action/status", self._on_status, qos_profile_action_status_default
        )
        self._requests: list[Any] = []
        self._next_request_time = 0.0

    @property
    def has_server(self) -> bool:
        return bool(self._subscription.get_publisher_count() and self._client.service_is_ready())

    def cancel_goals(self, goal_ids: Iterable[bytes]) -> None:
        """Request the cancellation of each goal, unless the last requests are under `RETRY_INTERVAL` old."""
        if time.monotonic() < self._next_request_time:
            return
        self._next_request_time = time.monotonic() + RETRY_INTERVAL
        while self._requests:
            self._client.remove_pending_request(self._requests.pop())
        for goal_id in goal_ids:
            request = CancelGoal.Request()  # with a zero stamp, it applies to this ID only
            request.goal_info.goal_id.uuid = list(goal_id)
            self._requests.append(self._client.call_async(request))
            self._requests[-1].add_done_callback(partial(self._on_response, goal_id))

    def close(self) -> None:
        """Destroy the client and the subscription."""
        self._node.destroy_client(self._client)
        self._node.destroy_subscription(self._subscription)

    def _on_status(self, message: Any) -> None:
        self.has_status = True
        self.is_active = {
            bytes(goal.goal_info.goal_id.uuid): goal.status not in TERMINAL_STATUSES for goal in message.status_list
        }

    def _on_response(self, goal_id: bytes, future: Any) -> None:
        if future.result().return_code == CancelGoal.Response.ERROR_UNKNOWN_GOAL_ID:  # as after the server's restart
            self.is_active.pop(goal_id, None)


def main(namespace: str, *action_names: str) -> None:
    """Track goals from a node in `namespace`, and cancel those left when the pipe closes.

    Args:
        namespace: The executive's namespace.
        *action_names: The actions whose servers are discovered before the executive may start.
    """
    node = create_watchdog_node(namespace)
    cancellers = {name: GoalCanceller(node, name) for name in action_names}
    deadline = time.monotonic() + DISCOVERY_TIMEOUT
    while time.monotonic() < deadline and not all(canceller.has_server for canceller in cancellers.values()):
        rclpy.spin_once(node, timeout_sec=RETRY_INTERVAL / 4)
    report_ready()
    outstanding: defaultdict[GoalCanceller, set[bytes]] = defaultdict(set)
    for line in sys.stdin:
        command, name, *hex_ids = line.split()
        canceller = cancellers[name] = cancellers.get(name) or GoalCanceller(node, name)
        if command == Command.REGISTER:
            outstanding[canceller].update(map(bytes.fromhex, hex_ids))
        elif command == Command.UNREGISTER:
            outstanding[canceller].difference_update(map(bytes.fromhex, hex_ids))
        elif command == Command.UNWATCH and not outstanding[canceller]:
            del cancellers[name], outstanding[canceller]
            canceller.close()
    deadline = time.monotonic() + ARRIVAL_TIMEOUT
    while any(outstanding.values()) and time.monotonic() < deadline:
        for canceller, goal_ids in outstanding.items():
            goal_ids -= {goal_id for goal_id, is_active in canceller.is_active.items() if not is_active}
            canceller.cancel_goals(goal_ids)
        rclpy.spin_once(node, timeout_sec=RETRY_INTERVAL / 4)
    rclpy.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
