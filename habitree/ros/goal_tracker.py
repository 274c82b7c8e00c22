"""Ensures that no action goal outlives its executive.

A goal's ID is a hash of the node's name (6 bytes), the ID of the process (4 random bytes) and 6 random bytes. So a
restarted node recognises its predecessors' goals in a server's status, with no file to keep.
"""

import hashlib
import math
import os
import socket
import time
from collections.abc import Collection

from habitree.common.errors import HabitreeError
from habitree.ros import goal_watchdog
from habitree.ros.clock import HealthCheck, RosClock
from habitree.ros.goal_watchdog import Command, GoalCanceller
from habitree.ros.subscriptions import DISCOVERY_TIMEOUT, POLL_INTERVAL
from habitree.ros.watchdog_process import WatchdogProcess

NAME_SIZE, OWNER_SIZE, ID_SIZE = 6, 10, 16  # bytes of a goal's ID that identify the node, the process and the goal
STATUS_TIMEOUT = 1.0  # seconds from a server's discovery, in which its latched status arrives if it has one
FEEDBACK_SUFFIX = "/_action/feedback"
CHECKING = "is being checked for a previous executive's goals"


class GoalTracker:
    """Reports this process's goals to a watchdog, and cancels those that a dead process of the same node has left.

    Args:
        clock: The node's clock, to which the checks are added.
        action_names: The resolved names of the actions that are bound without a template.
        scanned_types: The types of the other bound actions. At start-up, every server of such a type is checked.
    """

    def __init__(self, clock: RosClock, action_names: Collection[str], scanned_types: Collection[str]) -> None:
        self._clock, node = clock, clock.node
        self._owner = hashlib.sha256(node.get_fully_qualified_name().encode()).digest()[:NAME_SIZE]
        self._owner += os.urandom(OWNER_SIZE - NAME_SIZE)
        self._owner_lock = _lock_owner(self._owner)  # held until the process ends
        self._watchdog = WatchdogProcess(node, goal_watchdog.__name__, sorted(set(action_names)))
        clock.health_checks.append(HealthCheck("the guard of action goals", self._get_watchdog_error))
        self._orphans: dict[str, _OrphanedGoals] = {}
        for name in action_names:
            self._get_orphans(name, blocks_start=True)
        self._feedback_types = {f"{type_name}_FeedbackMessage" for type_name in scanned_types}
        self._is_scanning, self._scan_deadline = bool(scanned_types), math.inf
        if scanned_types:
            clock.health_checks.append(HealthCheck("the graph", self._get_scan_condition))
            clock.motion_checks["a previous executive's goal"] = self._get_scan_condition
        clock.call_periodically(POLL_INTERVAL, self._poll_actions)

    def watch_action(self, action_name: str, robot: str | None) -> None:
        """Supervise an action until `unwatch_action`. An orphaned goal on it blocks `robot`, or all robots if None."""
        orphans = self._get_orphans(action_name, blocks_start=False)
        orphans.use_count, orphans.check.robot = orphans.use_count + 1, robot
        self._send_command(Command.WATCH, action_name)

    def unwatch_action(self, action_name: str) -> None:
        """Undo `watch_action`. The action stays supervised while it may have an abandoned goal."""
        self._orphans[action_name].use_count -= 1

    def register_goal(self, action_name: str) -> bytes:
        """Return the ID for a goal that is about to be sent. The watchdog cancels that goal if this process dies.

        Raises:
            HabitreeError: If the watchdog has exited.
        """
        goal_id = self._owner + os.urandom(ID_SIZE - OWNER_SIZE)
        if not self._send_command(Command.REGISTER, action_name, goal_id):
            raise HabitreeError(f"the goal watchdog of {action_name} has exited")
        return goal_id

    def unregister_goal(self, action_name: str, goal_id: bytes) -> None:
        """Tell the watchdog that the goal has ended."""
        self._send_command(Command.UNREGISTER, action_name, goal_id)

    def abandon_goal(self, action_name: str, goal_id: bytes) -> None:
        """Cancel the goal if its server reports it as active later, as after a network outage. It stays registered."""
        self._orphans[action_name].abandoned_ids.add(goal_id)

    def _send_command(self, command: Command, action_name: str, goal_id: bytes = b"") -> bool:
        return self._watchdog.write_record(f"{command} {action_name} {goal_id.hex()}\n".encode())

    def _get_orphans(self, action_name: str, blocks_start: bool) -> "_OrphanedGoals":
        if action_name not in self._orphans:
            self._orphans[action_name] = _OrphanedGoals(self._clock, action_name, self._owner[:NAME_SIZE], blocks_start)
        return self._orphans[action_name]

    def _poll_actions(self) -> None:
        if self._is_scanning:
            self._scan_graph()
        for name, orphans in list(self._orphans.items()):
            for goal_id in orphans.poll_goals():
                self.unregister_goal(name, goal_id)
            if not (
                self._is_scanning or orphans.use_count or orphans.abandoned_ids or orphans.get_blocking_condition()
            ):
                self._send_command(Command.UNWATCH, name)
                self._orphans.pop(name).close()

    def _scan_graph(self) -> None:
        """Find the servers that a predecessor may have used. Their names depend on objects that may not exist yet."""
        self._scan_deadline = min(self._scan_deadline, time.monotonic() + DISCOVERY_TIMEOUT)
        self._is_scanning = time.monotonic() < self._scan_deadline
        for topic, type_names in self._clock.node.get_topic_names_and_types():
            if topic.endswith(FEEDBACK_SUFFIX) and not self._feedback_types.isdisjoint(type_names):
                self._get_orphans(topic.removesuffix(FEEDBACK_SUFFIX), blocks_start=True)

    def _get_scan_condition(self) -> str | None:
        return CHECKING if self._is_scanning else None

    def _get_watchdog_error(self) -> str | None:
        return "has ended" if self._watchdog.has_exited else None if self._watchdog.is_ready else "is starting"


class _OrphanedGoals:
    """Cancels the goals on one action that are in `abandoned_ids`, or that have `name_hash` and a dead process."""

    def __init__(self, clock: RosClock, action_name: str, name_hash: bytes, blocks_start: bool) -> None:
        self._clock, self._action_name, self._name_hash = clock, action_name, name_hash
        self._canceller = GoalCanceller(clock.node, action_name)
        self._goal_ids: set[bytes] = set()
        self.abandoned_ids: set[bytes] = set()
        self.use_count = 0
        self._is_checked = not blocks_start
        self._discovery_deadline = self._status_deadline = math.inf
        self._motion_name = f"a previous executive's goal on {action_name}"
        self.check = HealthCheck(action_name, self.get_blocking_condition)
        clock.health_checks.append(self.check)
        clock.motion_checks[self._motion_name] = self.get_blocking_condition

    def close(self) -> None:
        self._clock.health_checks.remove(self.check)
        del self._clock.motion_checks[self._motion_name]
        self._canceller.close()

    def get_blocking_condition(self) -> str | None:
        if self._goal_ids & self.abandoned_ids:
            return "is running a goal whose cancellation was lost"
        if self._goal_ids:
            return "is running a previous executive's goal"
        return None if self._is_checked else CHECKING

    def poll_goals(self) -> set[bytes]:
        """Cancel the orphaned goals, and return the abandoned ones that have now ended."""
        canceller, now = self._canceller, time.monotonic()
        self._discovery_deadline = min(self._discovery_deadline, now + DISCOVERY_TIMEOUT)
        if has_server := canceller.has_server:
            self._status_deadline = min(self._status_deadline, now + STATUS_TIMEOUT)
        deadline = self._status_deadline if has_server else self._discovery_deadline
        self._is_checked |= canceller.has_status or now > deadline
        goal_ids = set(filter(self._is_orphaned, canceller.is_active)) if has_server else set()
        for goal_id in goal_ids - self._goal_ids:
            origin = "a lost connection" if goal_id in self.abandoned_ids else "a previous executive"
            message = f"cancelling goal {goal_id.hex()} on {self._action_name}, which {origin} left running"
            self._clock.node.get_logger().warning(message)
        self._goal_ids = goal_ids
        if goal_ids:
            canceller.cancel_goals(goal_ids)
        ended_ids = {goal_id for goal_id in self.abandoned_ids if canceller.is_active.get(goal_id) is False}
        self.abandoned_ids -= ended_ids
        return ended_ids

    def _is_orphaned(self, goal_id: bytes) -> bool:
        if not (self._canceller.is_active[goal_id] and goal_id.startswith(self._name_hash)):
            return False
        if goal_id in self.abandoned_ids:
            return True
        try:
            _lock_owner(goal_id[:OWNER_SIZE]).close()
        except OSError:  # its process is alive: this one, or another node of the same name
            return False
        return True


def _lock_owner(owner: bytes) -> socket.socket:
    """Bind an abstract socket name, which the kernel releases at the process's death. Raises OSError if it is bound."""
    lock = socket.socket(socket.AF_UNIX)
    try:
        lock.bind(f"\0habitree-{owner.hex()}")
    except OSError:
        lock.close()
        raise
    return lock
