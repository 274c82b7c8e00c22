"""The dock status of a TurtleBot 4, whose power saver stops the lidar while the robot is docked."""

import math
from typing import Any

from habitree.ros.clock import HealthCheck, RosClock
from habitree.ros.messages import find_type, is_installed
from habitree.ros.subscriptions import create_sensor_qos

DOCK_STATUS = "irobot_create_msgs/msg/DockStatus"
RESTART_TIMEOUT = 20.0  # seconds after the last docked status, for the undocking, the lidar's start and the first pose


class DockMonitor:
    """Subscribes to `dock_status`, which a Create 3 publishes at 1 Hz and on each change."""

    def __init__(self, clock: RosClock) -> None:
        self.is_docked = False
        self._clock, self._docked_time = clock, -math.inf
        if is_installed("irobot_create_msgs"):
            clock.node.create_subscription(
                find_type(DOCK_STATUS), "dock_status", self._store_status, create_sensor_qos()
            )

    def exempt_check(self, check: HealthCheck) -> list[HealthCheck]:
        """Downgrade a check's error to a warning while the lidar is expected to be off.

        That is on the dock, and afterwards until the check passes or `RESTART_TIMEOUT` expires. An undock action can
        thus start, and is not cancelled when the robot leaves the dock's contacts.

        Args:
            check: A critical check that depends on the lidar.

        Returns:
            The critical check and the warning that replace it.
        """
        recovered_time = -math.inf

        def get_error() -> str | None:
            nonlocal recovered_time
            now, error = self._clock.now(), check.get_error()
            if not (error or self.is_docked):
                recovered_time = now
            is_exempt = recovered_time <= self._docked_time and now - self._docked_time < RESTART_TIMEOUT
            return None if is_exempt else error

        def get_warning() -> str | None:
            error = check.get_error()
            return error and f"{error}: the lidar {'is off on the dock' if self.is_docked else 'is restarting'}"

        return [HealthCheck(check.name, get_error), HealthCheck(check.name, get_warning, is_critical=False)]

    def _store_status(self, message: Any) -> None:
        self.is_docked = message.is_docked
        if message.is_docked:
            self._docked_time = self._clock.now()
