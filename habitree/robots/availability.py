"""Which robots of a fleet are unavailable, and why."""

from collections.abc import Callable, Collection, Mapping
from threading import Lock

from habitree.common.errors import InputError, describe_unknown


class RobotAvailability:
    """The table that `World.set_robot_availability` fills and the scheduler reads. Any thread may use it.

    Args:
        robots: The names of the robots.

    Attributes:
        reasons: Why each unavailable robot is unavailable. The mapping is replaced, never modified.
        on_change: Called after each change, in the caller's thread.
    """

    def __init__(self, robots: Collection[str] = ()) -> None:
        self.reasons: Mapping[str, str] = {}
        self.on_change: Callable[[], None] = lambda: None
        self._robots = robots
        self._lock = Lock()

    def set_availability(self, robot: str, is_available: bool, reason: str) -> None:
        """Record whether `robot` is available, and if it is not, the `reason`.

        Raises:
            InputError: `robot` is not a robot, or `is_available` is not a bool.
        """
        if robot not in self._robots:
            raise InputError(describe_unknown("robot", str(robot), self._robots))
        if not isinstance(is_available, bool):
            raise InputError(f"is_available must be True or False, found {is_available!r}")
        with self._lock:
            reasons = {name: text for name, text in self.reasons.items() if name != robot}
            reasons |= {} if is_available else {robot: str(reason)}
            if reasons == self.reasons:
                return
            self.reasons = reasons
        self.on_change()
