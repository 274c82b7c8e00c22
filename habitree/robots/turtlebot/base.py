"""The hardware interface for navigation, simulated or real: velocity commands out; scan, pose and bumps in.

Units are metres, seconds and radians. In the robot's frame x points forward and y to the left, and angles run
anticlockwise. Every `time` is a reading of the executive's clock, so an age is `clock.now() - time`.
"""

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

from habitree.robots.turtlebot.lidar import Lidar

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Point = tuple[float, float]
Velocity = tuple[float, float]
"""Linear and angular velocity."""

ZERO_VELOCITY: Velocity = 0.0, 0.0


class Pose(NamedTuple):
    """A position and heading in the plane."""

    x: float
    y: float
    yaw: float = 0.0

    @property
    def point(self) -> Point:
        return self.x, self.y

    def compose(self, local_pose: "Pose") -> "Pose":
        """Return `local_pose`, which is given in this pose's frame, in this pose's parent frame."""
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        x, y = self.x + cos * local_pose.x - sin * local_pose.y, self.y + sin * local_pose.x + cos * local_pose.y
        return Pose(x, y, wrap_angle(self.yaw + local_pose.yaw))

    def invert(self) -> "Pose":
        """Return the pose of the parent frame in this pose's frame."""
        return Pose(0.0, 0.0, -self.yaw).compose(Pose(-self.x, -self.y))

    def interpolate(self, other: "Pose", fraction: float) -> "Pose":
        """Return the pose at `fraction` of the way to `other`, along the shorter rotation."""
        delta = other.x - self.x, other.y - self.y, wrap_angle(other.yaw - self.yaw)
        return Pose(*(start + fraction * change for start, change in zip(self, delta, strict=True)))


def format_point(point: Point) -> str:
    """Format `point` for a message, rounded to millimetres."""
    return f"({round(point[0], 3):.10g}, {round(point[1], 3):.10g})"


def wrap_angle(angle: float) -> float:
    """Return `angle` wrapped to the range from -π to π."""
    return math.remainder(angle, math.tau)


class Scan(NamedTuple):
    """One sweep of the lidar, as in a LaserScan message. `mount` is the lidar's pose on the robot.

    Ranges follow REP 117: +inf is nothing within `range_max`, -inf is something nearer than `range_min`, and
    NaN or a number outside those limits is no reading. If `is_ambiguous`, +inf may also be a surface that returned
    no light.

    If the robot moved during the sweep, `trajectory` replaces `mount`. It holds the lidar's poses at evenly spaced
    rays, from the first index to the last, in the robot's frame at `time`.
    """

    ranges: "NDArray[np.float64]"
    angle_min: float
    angle_increment: float
    range_min: float
    range_max: float
    time: float
    mount: Pose = Pose(0.0, 0.0)
    trajectory: tuple[Pose, ...] = ()
    is_ambiguous: bool = False


class Bump(NamedTuple):
    """The time and bearing of a contact. The bearing is 0 if the bumper does not measure it."""

    time: float
    bearing: float = 0.0


class Profile(NamedTuple):
    """A robot's limits and dimensions. `radius` is that of the circle that it sweeps when it rotates in place.

    Without a `lidar`, scans follow REP 117 and the LaserScan definition.
    """

    radius: float
    max_speed: float
    max_turn: float
    wheel_radius: float
    track: float
    range_min: float
    range_max: float
    mount: Pose
    lidar: Lidar | None = None

    def clamp_velocity(self, speed: float, turn: float) -> Velocity:
        """Return `speed` and `turn` clamped to the robot's limits, or zero velocity if either is NaN."""
        if math.isnan(speed + turn):
            return ZERO_VELOCITY
        return max(-self.max_speed, min(speed, self.max_speed)), max(-self.max_turn, min(turn, self.max_turn))


PROFILES = {
    "burger": Profile(0.105, 0.22, 2.84, 0.033, 0.160, 0.12, 3.5, Pose(-0.032, 0.0)),
    "waffle": Profile(0.22, 0.26, 1.82, 0.033, 0.287, 0.12, 3.5, Pose(-0.064, 0.0)),
    "turtlebot4": Profile(0.175, 0.306, 1.9, 0.036, 0.233, 0.15, 12.0, Pose(-0.04, 0.0, math.pi / 2)),
}


class Base(ABC):
    """A mobile base. Its methods are called within a tick, and must not block."""

    profile: Profile

    @property
    def is_docked(self) -> bool:
        """Whether the robot is on its charging dock."""
        return False

    @abstractmethod
    def drive(self, speed: float, turn: float) -> None:
        """Command a velocity. A skill calls this at each tick, and with zeros when it ends.

        Args:
            speed: Linear velocity, in metres per second.
            turn: Angular velocity, in radians per second.
        """

    @abstractmethod
    def scan(self) -> Scan | None:
        """Return the latest scan of any age, as the same object until the next arrives. None before the first."""

    @abstractmethod
    def pose(self) -> Pose | None:
        """Return the robot's pose in the map frame, or None if it is unknown or stale."""

    @abstractmethod
    def bump(self) -> Bump | None:
        """Return the latest contact, or None if there has been none. Its time advances while the contact lasts."""

    @abstractmethod
    def is_still(self) -> bool:
        """Return whether the robot is stationary."""
