"""One pass of the scheduler over the intentions: which of them holds each lock, and which robots each may not use."""

from collections.abc import Mapping

from habitree.behaviours.runtime.reservation import Block
from habitree.domains.model.resources import ResourceLock
from habitree.trees.intention import Intention, Progress


class LockTable:
    """Grants locks to intentions in the order of the calls. A conflict over one lock blocks the whole robot.

    Args:
        unavailable_robots: Why each unavailable robot is unavailable.

    Attributes:
        denied: For each set of locks of which no robot is left, the reason.
    """

    def __init__(self, unavailable_robots: Mapping[str, str]) -> None:
        self.denied: dict[frozenset[ResourceLock], str] = {}
        self._holders: dict[ResourceLock, Intention] = {}
        self._unavailable = {
            robot: Block(f"{robot} is unavailable{reason and f': {reason}'}")
            for robot, reason in unavailable_robots.items()
        }

    def find_blocks(self, intention: Intention) -> dict[str, Block]:
        """Return the robots that are unavailable, or of which an earlier intention holds a lock of `intention`."""
        blocks, is_running = self._unavailable.copy(), intention.goal.progress is Progress.RUNNING
        holders = {(lock[0], self._holders[lock]) for lock in self._holders.keys() & intention.reservation.locks}
        for robot, holder in (
            sorted(holders, key=lambda pair: (pair[1].reservation.precedence, pair[0])) if holders else ()
        ):
            if not (is_running and holder.reservation.is_open):
                holder.has_blocked_others = True
                # Naming the holder would change the reason of every open goal each time that an intention ends.
                name = "a free robot" if intention.reservation.is_open else holder.name
                blocks.setdefault(robot, Block(f"waits for {name}", holder.reservation))
        return blocks

    def grant_locks(self, intention: Intention, blocks: Mapping[str, Block]) -> None:
        """Make `intention` the holder of its locks, except those of the robots in `blocks`."""
        for lock in intention.reservation.locks:
            if lock[0] not in blocks:
                self._holders[lock] = intention
