"""Perception: updates the map, the places and the forward clearance from the robot's pose and scans."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from habitree.common.clock import Clock
from habitree.robots.turtlebot.base import Base, Bump, Pose, Scan, wrap_angle
from habitree.robots.turtlebot.lidar_monitor import LidarMonitor
from habitree.robots.turtlebot.mapping import MAPPING_RANGE, OccupancyMap
from habitree.robots.turtlebot.occupancy_grid import Array
from habitree.robots.turtlebot.ray_casting import HIT, MAPPED, compute_endpoints, measure_clearance
from habitree.robots.turtlebot.scan_filter import is_sparse
from habitree.robots.turtlebot.topological_map import TopologicalMap

MAX_SCAN_AGE = 0.6  # seconds; the robot stops if the scan is older
MAX_MAPPING_TURN_RATE = 1.0  # radians per second, above which a scan is too distorted to map
LATERAL_MARGIN = 0.025  # metres of clearance on each side
DOCKED_MESSAGE = "the robot is docked, where its lidar is off: undock it first"


class Clearance(NamedTuple):
    """The free space in the direction of travel.

    Attributes:
        distance: How far the robot can drive straight, in metres.
        open_side: 1 if the left side is more open, or else -1.
        has_reading: Whether the lidar has a reading ahead.
    """

    distance: float
    open_side: float
    has_reading: bool


class Perception:
    """The robot's sensor state and maps.

    Args:
        base: The simulated or real robot.
        clock: The executive's clock.
        spacing: The minimum distance between places, in metres.

    Attributes:
        sensor_fault: The reason why the robot must not move, or None.
        time: The seconds elapsed without a sensor fault.
        pose: The last known pose.
    """

    def __init__(self, base: Base, clock: Clock, spacing: float) -> None:
        self.base, self.profile, self.clock = base, base.profile, clock
        self.map = OccupancyMap(base.profile.radius)
        self.retry_map: OccupancyMap | None = None  # built from scratch while `go_to` retries
        self.places = TopologicalMap(self.map, spacing)
        self.is_exploring = False
        self.sensor_fault: str | None = "there is no scan"
        self.time = 0.0
        self.pose = Pose(0.0, 0.0)
        self.first_pose: Pose | None = None
        self.ray_endpoints: Array = np.empty((0, 3))  # the latest scan's ray endpoints, in the map frame
        self._reading_count = 0
        self._lidar_monitor = LidarMonitor(self.map)
        self._is_sparse = False  # too few returns to show that the lidar works
        self._scan: Scan | None = None
        self._pose_history: deque[tuple[float, Pose]] = deque()
        self._last_update_time = clock.now()

    def update(self) -> None:
        """Process the latest pose and scan. Call this at each tick."""
        now, pose, scan = self.clock.now(), self.base.pose(), self.base.scan()
        self.time += 0.0 if self.sensor_fault else now - self._last_update_time
        self._last_update_time = now
        if scan is None or pose is None or not math.isfinite(sum(pose)):
            self.sensor_fault = "there is no scan" if scan is None else "the pose is not known"
            self.sensor_fault = DOCKED_MESSAGE if self.base.is_docked else self.sensor_fault
            self._pose_history.clear()
            return
        self.pose, self.first_pose = pose, self.first_pose or pose
        if (
            self._pose_history and self._pose_history[-1][0] == now
        ):  # a new pose may arrive before the next /clock message
            self._pose_history.pop()
        self._pose_history.append((now, pose))
        while self._pose_history[0][0] < now - 2 * MAX_SCAN_AGE:
            self._pose_history.popleft()
        if not now - scan.time <= MAX_SCAN_AGE:
            self.sensor_fault = (
                DOCKED_MESSAGE if self.base.is_docked else f"the last scan is {now - scan.time:.1f} s old"
            )
            return
        if scan is not self._scan:
            self._process_scan(scan)
        self.map.grow_to_include(pose.point)
        self.sensor_fault = None if self._reading_count else "the scan is empty"

    def get_clearance(self, is_reversing: bool = False) -> Clearance:
        """Return the clearance in front of the robot, or behind it if `is_reversing`."""
        (x, y, yaw), radius = self.pose, self.profile.radius
        distance, left_bias, is_seen = measure_clearance(
            self.ray_endpoints, x, y, yaw + math.pi if is_reversing else yaw, 0.7 * radius, radius + LATERAL_MARGIN
        )
        return Clearance(distance, math.copysign(1, left_bias), is_seen and not self._is_sparse)

    def get_bump_since(self, time: float) -> Bump | None:
        """Return the latest contact if it is later than `time`, or else None."""
        bump = self.base.bump()
        return bump if bump and bump.time > time else None

    def _process_scan(self, scan: Scan) -> None:
        pose, turn_rate = self._interpolate_pose(scan.time)
        poses = [pose.compose(mount) for mount in scan.trajectory or [scan.mount]]
        lidar, ranges = poses[len(poses) // 2], np.require(scan.ranges, np.float64, ("C", "W"))
        layout = scan.angle_min, scan.angle_increment, scan.range_min
        ends, self._reading_count = compute_endpoints(
            ranges, np.array(poses, np.float64), *layout, scan.range_max, MAPPING_RANGE
        )
        self._scan, self.ray_endpoints, self._is_sparse = scan, ends, scan.is_ambiguous and is_sparse(scan)
        is_valid = self._reading_count and math.isfinite(sum(layout) + sum(lidar))
        if not is_valid or (self._is_sparse and self._lidar_monitor.is_failing(scan, lidar.point)):
            self._reading_count = 0
            return
        if abs(turn_rate) < MAX_MAPPING_TURN_RATE:
            for grid in filter(None, (self.map, self.retry_map)):
                grid.add_scan(lidar.point, grid.clip_clear_rays(lidar.point, ends) if scan.is_ambiguous else ends)
        if scan.is_ambiguous:
            self._lidar_monitor.add_returns(ends[ends[:, 2] == HIT])
            self.ray_endpoints = self.map.clip_clear_rays(lidar.point, ends)
            if self.retry_map:  # a mapped wall may be an opened door, so it only slows the robot
                self.ray_endpoints = self.ray_endpoints[self.ray_endpoints[:, 2] != MAPPED]
        self.map.grow_to_include(pose.point)
        if self.places.find_visible_place(pose.point, 1.0 if self.is_exploring else 2.0) is None:
            is_near_wall = self.map.is_near_obstacle(pose.point) and len(self.places)  # centres may seem occluded
            if not is_near_wall:
                self.places.add_place(pose.point)

    def _interpolate_pose(self, time: float) -> tuple[Pose, float]:
        """Return the pose and the angular velocity at a recent `time`."""
        later_time, later = self._pose_history[-1]
        for earlier_time, earlier in reversed(self._pose_history):
            if earlier_time < min(time, later_time):
                fraction = min(1.0, (time - earlier_time) / (later_time - earlier_time))
                turn_rate = wrap_angle(later.yaw - earlier.yaw) / (later_time - earlier_time)
                return earlier.interpolate(later, fraction), turn_rate
            later_time, later = earlier_time, earlier
        return later, 0.0
