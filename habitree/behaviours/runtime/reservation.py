"""An intention's reservation: the locks that it reserves, and the robots that it may not use at present."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from habitree.domains.logic.state import Call
from habitree.domains.model.resources import Requirement, ResourceLock


class Block(NamedTuple):
    """Why an intention may not use a robot.

    Attributes:
        reason: The text for `Goal.reason`.
        holder: The reservation that has the robot, or None if the robot is unavailable or has failed.
    """

    reason: str
    holder: "Reservation | None" = None


class Reservation:
    """What the scheduler and the nodes of one intention share.

    Args:
        name: The name of the intention.
        priority: Its priority.
        requirement: The locks that its body may use.

    Attributes:
        rank: Orders the intentions of equal priority. By default it is the order of admission.
        locks: The locks that it reserves while it runs.
        robots: The robots of `locks`.
        max_locks: The locks of all the robots that it may use.
        candidate_robots: The robots of `max_locks`.
        blocks: The robots that it may not use now. The mapping is replaced, never modified.
        is_stalled: Whether it is suspended, or waits for something other than a running step. It then claims no fact.
        wait_reason: What one of its steps has waited for in this tick, if any has.
        is_open: Whether its robots have yet to be chosen. It then plans, but neither preempts nor starts a step.
        interrupted_steps: The unrepeatable calls whose skills have started and given no result, each with the function
            that asks perception whether it has succeeded.
        abort_reason: Set by a step to fail the whole intention, so that no statement or plan tries it again.
        request_robots: Asks the scheduler for the given robots, which a plan needs.
    """

    def __init__(self, name: str, priority: float, requirement: Requirement) -> None:
        self.name = name
        self.priority = priority
        self.rank = 0.0
        self.max_locks = requirement.max_locks
        self.candidate_robots = frozenset(robot for robot, _ in self.max_locks)
        self.blocks: Mapping[str, Block] = {}
        self.is_stalled = False
        self.wait_reason = ""
        self.is_open = False
        self.interrupted_steps: dict[Call, Callable[[], bool | None] | None] = {}
        self.abort_reason = ""
        self.request_robots: Callable[[Collection[str]], None] = lambda _: None
        self.set_locks(requirement.locks)

    @property
    def precedence(self) -> tuple[float, float]:
        """The sort key of the tick order."""
        return -self.priority, self.rank

    def set_locks(self, locks: frozenset[ResourceLock]) -> None:
        """Replace `locks`, and with them `robots`."""
        self.locks, self.robots = locks, frozenset(robot for robot, _ in locks)

    def select_locks(self, robots: Collection[str]) -> frozenset[ResourceLock]:
        """Return those of `max_locks` that belong to `robots`."""
        return frozenset(lock for lock in self.max_locks if lock[0] in robots)

    def find_block(self, locks: Iterable[ResourceLock]) -> Block | None:
        """Return why the robot of one of `locks` may not be used now, or None if all may."""
        return next((self.blocks[robot] for robot, _ in locks if robot in self.blocks), None) if self.blocks else None

    def list_unreserved_robots(self) -> Collection[str]:
        """Return the candidate robots that it has not reserved."""
        return self.candidate_robots - self.robots

    def record_wait(self, reason: str, is_stalled: bool) -> str:
        """Record that a node waits for `reason` in this tick, and return `reason`."""
        self.wait_reason = self.wait_reason or reason
        self.is_stalled |= is_stalled
        return reason
