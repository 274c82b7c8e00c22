"""Estimates the robot's pose from a localiser's last fix and dead reckoning by odometry."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

from nav_msgs.msg import Odometry

from habitree.common.errors import InputError
from habitree.robots.turtlebot.base import Point, Pose
from habitree.ros.clock import RosClock
from habitree.ros.expressions import compute_yaw
from habitree.ros.messages import find_type, is_installed
from habitree.ros.subscriptions import (
    POLL_INTERVAL,
    AdaptiveSubscription,
    StalenessMonitor,
    create_sensor_qos,
    get_stamp,
)
from habitree.ros.transforms import TransformBuffer

POSE_TYPES = ("geometry_msgs/msg/PoseWithCovarianceStamped", "geometry_msgs/msg/PoseStamped", "nav_msgs/msg/Odometry")
ODOMETRY_TIMEOUT = 0.5  # seconds
MAX_DEAD_RECKONING_DISTANCE = 2.0  # metres of dead reckoning allowed; a localiser may publish nothing while stationary


def _to_planar_pose(position: Any, orientation: Any) -> Pose:
    """Project a 3D `position` and `orientation` onto the plane."""
    return Pose(position.x, position.y, compute_yaw(orientation))


class Localiser:
    """The robot's pose in the map frame.

    Args:
        clock: The node's clock.
        source: "tf", or a topic of one of the `POSE_TYPES`. None selects tf2 if it is installed, else the topic `pose`.
        map_frame: The map's frame ID.
        base_frame: The robot's frame ID.

    Raises:
        InputError: If `source` is "tf" and tf2_ros is not installed.
    """

    def __init__(self, clock: RosClock, source: str | None, map_frame: str, base_frame: str) -> None:
        node = clock.node
        self.odometry_monitor = StalenessMonitor(clock, ODOMETRY_TIMEOUT)
        self.odometry: Any = None  # the latest message
        self._clock, self._map_frame, self._base_frame = clock, map_frame, base_frame
        self._history: deque[tuple[float, Pose, float]] = deque(maxlen=500)  # stamp, pose, distance travelled
        self._pending_fix: tuple[float, Pose] | None = None  # a stamp and pose, not yet matched with odometry
        self._map_to_odom: tuple[Pose, float] | None = None  # the map-to-odom transform, distance travelled
        self._no_fix_error = "has sent nothing"
        self._tf: TransformBuffer | None = None
        self._last_tf_fix: tuple[float, Pose] | None = None
        node.create_subscription(Odometry, "odom", self._on_odometry, create_sensor_qos())
        if source == "tf" or (source is None and is_installed("tf2_ros")):
            if not is_installed("tf2_ros"):
                raise InputError("world.pose: tf2_ros is not installed; install it, or name a pose topic")
            self.name, self._tf = "tf", TransformBuffer(clock)
            clock.call_periodically(POLL_INTERVAL, self._look_up_fix)
        else:
            self._topic = source or "pose"
            self.name = node.resolve_topic_name(self._topic)
            self._placeholder: Any = None
            self._search_task = clock.call_periodically(POLL_INTERVAL, self._find_publisher)

    def get_error(self) -> str | None:
        """Return an error if there is no fix, or the last is over `MAX_DEAD_RECKONING_DISTANCE` away."""
        if self._map_to_odom is None:
            return self._no_fix_error
        if self._history[-1][2] - self._map_to_odom[1] > MAX_DEAD_RECKONING_DISTANCE:
            return f"has given no pose in the last {MAX_DEAD_RECKONING_DISTANCE:g} m"
        return None

    def get_pose(self) -> Pose | None:
        """Return the current pose, or None if the odometry or the fix is missing or stale."""
        if self._map_to_odom is None or self.odometry_monitor.get_error() or self.get_error():
            return None
        return self._map_to_odom[0].compose(self._history[-1][1])

    def get_odometry_position(self) -> Point:
        """Return the latest position in the odometry's frame, or its origin before the first message."""
        return self._history[-1][1].point if self._history else (0.0, 0.0)

    def compute_trajectory(self, stamp: float, offsets: Sequence[float]) -> list[Pose]:
        """Return the robot's pose at each of `offsets` seconds from a recent `stamp`, in its current frame."""
        if not self._history:
            return [Pose(0.0, 0.0)]
        latest_stamp, latest_pose, _ = self._history[-1]
        if abs(stamp - latest_stamp) > ODOMETRY_TIMEOUT:  # the sender's clock is not the odometry's
            stamp = latest_stamp - max(offsets)
        return [latest_pose.invert().compose(self._interpolate_odometry(stamp + offset)[0]) for offset in offsets]

    def get_mount_pose(self, frame: str) -> Pose | None:
        """Return the pose of the sensor `frame` in the base frame, or None if tf2 does not have it."""
        transform = self._tf and self._look_up_pose(self._base_frame, self._tf.add_prefix(frame))
        return transform[1] if transform else None

    def _on_odometry(self, message: Any) -> None:
        pose = _to_planar_pose(message.pose.pose.position, message.pose.pose.orientation)
        twist = message.twist.twist
        if math.isfinite(sum(pose) + twist.linear.x + twist.angular.z) and self.odometry_monitor.record_message(
            message
        ):
            _, last_pose, distance = self._history[-1] if self._history else (0.0, pose, 0.0)
            self._history.append((get_stamp(message), pose, distance + math.dist(last_pose.point, pose.point)))
            if self._tf and self.odometry is None:
                self._tf.adopt_prefix(message.child_frame_id)
                self._base_frame = self._tf.add_prefix(self._base_frame)
            self.odometry = message
            self._update_map_to_odom()
            fix_distance = self._map_to_odom[1] if self._map_to_odom else 0.0
            if self._tf and self._history[-1][2] - fix_distance > MAX_DEAD_RECKONING_DISTANCE / 4:
                self._look_up_fix()  # in a fast simulation the periodic lookup is too infrequent

    def _find_publisher(self) -> None:
        """A Discovery Server announces a topic's publishers only to its subscribers, so subscribe under any type."""
        node = self._clock.node
        if not any(subscription.topic_name == self.name for subscription in node.subscriptions):
            message_type = find_type(POSE_TYPES[0])
            self._placeholder = node.create_subscription(message_type, self._topic, lambda _: None, create_sensor_qos())
        for publisher in node.get_publishers_info_by_topic(self.name):
            if publisher.topic_type in POSE_TYPES:
                self._search_task.cancel()
                node.destroy_subscription(self._placeholder)
                AdaptiveSubscription(
                    self._clock, find_type(publisher.topic_type), self._topic, self._on_pose, accepts_latched=True
                )
                return
            self._no_fix_error = f"is published as {publisher.topic_type}, which is not a pose type"

    def _on_pose(self, message: Any) -> None:
        pose = getattr(message.pose, "pose", message.pose)
        self._pending_fix = get_stamp(message), _to_planar_pose(pose.position, pose.orientation)
        self._update_map_to_odom()

    def _look_up_fix(self) -> None:
        self._no_fix_error = f"has no transform from {self._map_frame} to {self._base_frame}"
        fix = self._look_up_pose(self._map_frame, self._base_frame)
        if fix and fix != self._last_tf_fix:
            self._pending_fix = self._last_tf_fix = fix
            self._update_map_to_odom()

    def _look_up_pose(self, parent_frame: str, child_frame: str) -> tuple[float, Pose] | None:
        if not (self._tf and child_frame and (transform := self._tf.look_up_transform(parent_frame, child_frame))):
            return None
        return get_stamp(transform), _to_planar_pose(transform.transform.translation, transform.transform.rotation)

    def _update_map_to_odom(self) -> None:
        """Update the map-to-odom transform from the pending fix, once the odometry has reached the fix's stamp."""
        if not (self._pending_fix and self._history):
            return
        stamp, pose = self._pending_fix
        if 0 < stamp - self._history[-1][0] < ODOMETRY_TIMEOUT:
            return
        odometry_pose, distance = self._interpolate_odometry(stamp or self._history[-1][0])
        self._pending_fix = None
        if math.isfinite(sum(pose)):
            self._map_to_odom = pose.compose(odometry_pose.invert()), distance

    def _interpolate_odometry(self, stamp: float) -> tuple[Pose, float]:
        """Return the odometry pose at `stamp`, interpolated or briefly extrapolated, and the distance travelled."""
        later_stamp, later, distance = self._history[-1]
        if stamp >= later_stamp:
            twist = self.odometry.twist.twist
            lead_time = stamp - later_stamp if stamp - later_stamp <= ODOMETRY_TIMEOUT else 0.0
            return later.compose(Pose(twist.linear.x * lead_time, 0.0, twist.angular.z * lead_time)), distance
        for earlier_stamp, earlier, distance in reversed(self._history):
            if earlier_stamp <= stamp:
                fraction = (stamp - earlier_stamp) / (later_stamp - earlier_stamp)
                return earlier.interpolate(later, fraction), distance
            later_stamp, later = earlier_stamp, earlier
        return later, distance
