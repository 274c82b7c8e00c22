"""A TurtleBot's mobile base, over `cmd_vel`, `scan`, `odom` and the bumper topic."""

import math
from functools import partial
from typing import Any

import numpy as np
from geometry_msgs.msg import Twist
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import LaserScan

from habitree.robots.turtlebot.base import Base, Bump, Pose, Scan
from habitree.robots.turtlebot.lidar import compute_ray_offsets
from habitree.robots.turtlebot.scan_filter import ScanFilter
from habitree.ros.bumpers import BOOL_BUMPER, BUMPERS, Bumper, is_lifted
from habitree.ros.clock import HealthCheck, RosClock
from habitree.ros.dock import DockMonitor
from habitree.ros.localiser import Localiser
from habitree.ros.messages import find_type, is_installed
from habitree.ros.robot_settings import RobotSettings
from habitree.ros.subscriptions import AdaptiveSubscription, StalenessMonitor, create_sensor_qos, get_stamp
from habitree.ros.velocity_publisher import VelocityPublisher

LATE_SCAN_TIMEOUT = 0.5  # seconds for which the robot waits for a late scan, before intentions are suspended
STATIONARY_SPEED, STATIONARY_YAW_RATE = 0.01, 0.05  # m/s and rad/s
BUMPER_TIMEOUT = 2.0  # seconds; both robots publish their bumper's state at 20 Hz or more
MAX_SWEEP_DURATION = 0.5  # seconds; a `time_increment` that implies more is invalid, and is ignored


class RosBase(Base):
    """A base that commands zero velocity unless the scan, the odometry and the pose are all fresh.

    Args:
        clock: The node's clock, to which the health checks are added.
        settings: The robot's settings.
        velocity_publisher: The publisher of `cmd_vel`.
    """

    def __init__(self, clock: RosClock, settings: RobotSettings, velocity_publisher: VelocityPublisher) -> None:
        node = clock.node
        self.profile = settings.profile
        self._clock, self._velocity_publisher, self._stale_after = clock, velocity_publisher, settings.stale_after
        self._localiser = localiser = Localiser(clock, settings.pose, settings.map_frame, settings.base_frame)
        self._scan_monitor = StalenessMonitor(clock, settings.stale_after + LATE_SCAN_TIMEOUT)
        self._scan: Scan | None = None
        self._pending_scan: tuple[Scan, float, float] | None = None  # the scan, its stamp, its sweep duration
        self._scan_filter, self._dock = ScanFilter(), DockMonitor(clock)
        self._bump: Bump | None = None
        self._is_scan_empty = self._is_lifted = self._may_be_moving = False
        node.create_subscription(LaserScan, "scan", self._on_scan, create_sensor_qos())
        clock.health_checks += [
            *self._dock.exempt_check(HealthCheck(node.resolve_topic_name("scan"), self._get_scan_error)),
            HealthCheck(node.resolve_topic_name("odom"), localiser.odometry_monitor.get_error),
            *self._dock.exempt_check(HealthCheck(localiser.name, localiser.get_error)),
            HealthCheck(velocity_publisher.publisher.topic_name, velocity_publisher.get_subscriber_error),
        ]
        bumper = BUMPERS[str(settings.robot)]
        bumper_topic = node.resolve_topic_name(bumper.topic)
        if is_installed(bumper.package):
            self._bumper_monitor = StalenessMonitor(clock, BUMPER_TIMEOUT)
            self._bumper_subscription = node.create_subscription(
                find_type(bumper.type), bumper.topic, partial(self._on_bumper, bumper), qos_profile_sensor_data
            )
            clock.health_checks.append(HealthCheck(bumper_topic, self._get_wheel_drop_error))
            clock.health_checks.append(
                HealthCheck(bumper_topic, partial(self._get_bumper_error, bumper), is_critical=False)
            )
        else:
            warning = f"is not read: {bumper.package} is not installed"
            clock.health_checks.append(HealthCheck(bumper_topic, lambda: warning, is_critical=False))
        AdaptiveSubscription(
            clock,
            find_type(BOOL_BUMPER.type),
            BOOL_BUMPER.topic,
            partial(self._on_bumper, BOOL_BUMPER),
            accepts_latched=False,
        )

    @property
    def is_docked(self) -> bool:
        return self._dock.is_docked

    def drive(self, speed: float, turn: float) -> None:
        """Publish a command that expires with the scan, so that the command watchdog needs no tick to stop it."""
        twist, scan_lifetime = Twist(), self._scan_monitor.last_message_time + self._stale_after - self._clock.now()
        if scan_lifetime >= 0 and not self._is_scan_empty and self.pose() and not self._is_lifted:
            twist.linear.x, twist.angular.z = float(speed), float(turn)
            self._may_be_moving |= bool(speed or turn)
        command_timeout = math.inf if self._clock.is_sim_time else scan_lifetime
        self._velocity_publisher.send_command(twist, self.profile.max_speed, self.profile.max_turn, command_timeout)

    def scan(self) -> Scan | None:
        """Return the latest scan. A new one gets the current time, and the lidar's trajectory for deskewing."""
        if self._pending_scan:
            (scan, stamp, duration), self._pending_scan = self._pending_scan, None
            poses = self._localiser.compute_trajectory(stamp, compute_ray_offsets(self.profile.lidar, duration))
            self._scan = scan._replace(
                trajectory=tuple(pose.compose(scan.mount) for pose in poses), time=self._clock.now()
            )
        return self._scan

    def pose(self) -> Pose | None:
        return self._localiser.get_pose()

    def bump(self) -> Bump | None:
        return self._bump

    def is_still(self) -> bool:
        """Return whether odometry newer than the last nonzero command shows a stationary robot."""
        monitor = self._localiser.odometry_monitor
        if (
            self._may_be_moving
            and monitor.last_message_time > self._velocity_publisher.last_motion_time
            and not monitor.get_error()
        ):
            twist = self._localiser.odometry.twist.twist
            self._may_be_moving = abs(twist.linear.x) >= STATIONARY_SPEED or abs(twist.angular.z) >= STATIONARY_YAW_RATE
        return not self._may_be_moving

    def _on_scan(self, message: Any, message_info: Any) -> None:
        ranges = np.array(message.ranges, np.float64)
        layout = message.angle_min, message.angle_increment, message.range_min, message.range_max
        scan, is_valid = Scan(ranges, *layout, time=0.0), all(map(math.isfinite, layout[:3]))
        if is_valid and self.profile.lidar:
            scan = self._scan_filter.convert_scan(scan, self._localiser.get_odometry_position())
        ranges = scan.ranges
        is_valid_range = np.isinf(ranges) | ((ranges >= scan.range_min) & (ranges <= scan.range_max) & (ranges > 0))
        self._is_scan_empty = not (is_valid and is_valid_range.any())
        if self._is_scan_empty or not self._scan_monitor.record_message(
            message, message_info["received_timestamp"] * 1e-9
        ):
            return
        mount = self._localiser.get_mount_pose(message.header.frame_id) or self.profile.mount
        duration = message.time_increment * (len(ranges) - 1)
        duration = duration if abs(duration) <= MAX_SWEEP_DURATION else 0.0
        self._pending_scan = scan._replace(mount=mount), get_stamp(message), duration

    def _get_scan_error(self) -> str | None:
        error = self._scan_monitor.get_error()
        return "is empty" if error and self._is_scan_empty else error

    def _get_wheel_drop_error(self) -> str | None:
        return "reports a wheel off the ground" if self._is_lifted else None

    def _get_bumper_error(self, bumper: Bumper) -> str | None:
        if not (error := self._bumper_monitor.get_error()):
            return None
        if self._bumper_subscription.get_publisher_count():
            return f"{error}, so contacts are not detected"
        return f"has no publisher, so contacts are not detected: {bumper.missing_publisher_hint}"

    def _on_bumper(self, bumper: Bumper, message: Any) -> None:
        if bumper is not BOOL_BUMPER:
            self._bumper_monitor.record_message(message)
            self._is_lifted = is_lifted(message)
        if (bearing := bumper.read_bearing(message)) is not None:
            self._bump = Bump(self._clock.now(), bearing)
