"""Isolates each robot of a fleet while one of its own health checks fails."""

from habitree.ros.clock import RosClock
from habitree.trees.executive import Executive


class RobotIsolation:
    """Makes a robot unavailable while a critical check of its own fails, and available again afterwards.

    It never ends an isolation that other code has caused.

    Args:
        executive: The executive.
        clock: The node's clock, which holds the health checks.
    """

    def __init__(self, executive: Executive, clock: RosClock) -> None:
        self._executive, self._clock, self._availability = executive, clock, executive.context.availability
        self._reasons: dict[str, str] = {}  # of the robots whose checks fail
        self._availability.on_change = clock.request_tick
        clock.on_health_change = self.poll_checks
        self.poll_checks()

    def get_fleet_error(self) -> str | None:
        """Return an error if every robot has a failing check."""
        if self._reasons and len(self._reasons) == len(self._executive.context.resources.robots):
            return "; ".join(self._reasons.values())
        return None

    def poll_checks(self) -> None:
        """Update the availability of each robot."""
        reasons: dict[str, str] = {}
        for check in self._clock.health_checks:
            if check.robot and check.is_critical and check.robot not in reasons and (error := check.get_error()):
                reasons[check.robot] = f"{check.name} {error}"
        for robot in {**self._reasons, **reasons}:
            if self._availability.reasons.get(robot) in (None, self._reasons.get(robot)):
                self._executive.set_robot_availability(robot, robot not in reasons, reasons.get(robot, ""))
        self._reasons = reasons
