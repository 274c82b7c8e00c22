"""Dimensions in metres, planar poses, footprints and workspaces. A planar point is a complex number, x + iy.

Functions accept a point or a NumPy array of points, so perception and base placement share one reachability test.
"""

import cmath
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

CONTROL_PERIOD = 0.05  # control period, in seconds

BOX_SIZE = 0.07  # edge length of every box
TABLE_HEIGHT = 0.75
BIN_SIDE, BIN_HEIGHT = 0.34, 0.55
SPOT_RADIUS = 0.05
ROBOT_RADIUS, HUMAN_RADIUS = 0.25, 0.2
MARGIN = 0.06  # minimum clearance between a base and an obstacle
CELL_SIZE = 0.08  # resolution of the path planning grid
ARM_WIDTH = 0.075  # from the arm's axis to its surface
HANDOVER_DISTANCE = 0.6  # from the human's base to the handover point
HANDOVER_Z_OFFSET = 0.09  # offset below the gripper at which the human's hand approaches and retreats
MIN_BASE_DISTANCE = 1.0  # base distance at which the two agents' resting hands are well separated


class Pose(NamedTuple):
    """Pose of an upright object: planar position, height, and yaw in radians."""

    xy: complex
    z: float = 0.0
    yaw: float = 0.0

    def offset_z(self, height: float) -> "Pose":
        """Return this pose translated upwards by `height`."""
        return Pose(self.xy, self.z + height, self.yaw)

    def to_local(self, frame: "Pose") -> "Pose":
        """Transform this world pose into `frame`."""
        return Pose((self.xy - frame.xy) * cmath.rect(1, -frame.yaw), self.z, self.yaw - frame.yaw)

    def to_world(self, frame: "Pose") -> "Pose":
        """Transform this pose, given in `frame`, into the world frame."""
        return Pose(frame.xy + self.xy * cmath.rect(1, frame.yaw), self.z, self.yaw + frame.yaw)

    def interpolate(self, other: "Pose", fraction: float) -> "Pose":
        """Interpolate linearly from this pose (`fraction` 0) to `other` (`fraction` 1)."""
        pairs: Iterable[tuple[Any, Any]] = zip(self, other, strict=True)
        return Pose._make(start + fraction * (end - start) for start, end in pairs)

    def distance_to(self, other: "Pose") -> float:
        """Return the Euclidean distance to `other`."""
        return math.hypot(abs(other.xy - self.xy), other.z - self.z)


class Footprint(NamedTuple):
    """An axis-aligned rectangle, given by its centre and half extents, inflated by `radius`."""

    center: complex
    half_size: complex = 0j
    radius: float = 0.0

    def distance_to(self, point: Any) -> Any:
        """Return the distance from `point` to the rectangle, minus `radius`."""
        x, y = (
            abs((point - self.center).real) - self.half_size.real,
            abs((point - self.center).imag) - self.half_size.imag,
        )
        return abs(x * (x > 0) + 1j * y * (y > 0)) - self.radius

    def clamp_point(self, point: complex) -> complex:
        """Return the point of the rectangle that is nearest to `point`."""
        x, y, offset = self.half_size.real, self.half_size.imag, point - self.center
        return self.center + complex(min(x, max(-x, offset.real)), min(y, max(-y, offset.imag)))

    def compute_depth(self, point: complex) -> float:
        """Return the distance from `point` to the nearest edge: positive inside the rectangle, negative outside."""
        return min(
            self.half_size.real - abs((point - self.center).real), self.half_size.imag - abs((point - self.center).imag)
        )


class Workspace(NamedTuple):
    """An annular sector: distances from `inner` to `outer`, within `angle` radians of the heading."""

    inner: float
    outer: float
    angle: float = math.radians(110)

    def contains(self, offset: Any, margin: float = 0.0) -> Any:
        """Return whether `offset`, in the base frame, is inside by `margin`. A negative `margin` widens the sector."""
        distance = abs(offset)
        is_ahead = offset.real >= distance * math.cos(self.angle - 2 * margin)
        return (distance >= self.inner + margin) & (distance <= self.outer - margin) & is_ahead


ARM_REACH = Workspace(0.36, 0.85)
FLOOR_REACH = Workspace(0.6, 0.85)  # any closer and the elbow would overhang the gripper
HANDOVER_REACH = Workspace(ARM_REACH.inner + HANDOVER_DISTANCE, ARM_REACH.outer + HANDOVER_DISTANCE)
HUMAN_REACH = 0.65  # in every direction, for objects above the floor


def has_free_base_position(target: complex, scatter: float, furniture: Sequence[Footprint]) -> bool:
    """Return whether a free region, large enough for the planning grid, has `target` in reach despite `scatter`."""
    ring = (
        target + cmath.rect(ARM_REACH.outer - 0.005 - CELL_SIZE * 0.71 - scatter, index / 20) for index in range(126)
    )
    min_distance = ROBOT_RADIUS + MARGIN + CELL_SIZE * 0.71
    return any(all(shape.distance_to(position) > min_distance for shape in furniture) for position in ring)


def make_bin_footprint(centre: complex) -> Footprint:
    """Return the footprint of a bin at `centre`."""
    return Footprint(centre, (1 + 1j) * BIN_SIDE / 2)


def unwrap_angle(angle: float, reference: float, symmetry: float = math.tau) -> float:
    """Return the angle nearest to `reference` that differs from `angle` by a multiple of `symmetry`."""
    return reference + math.remainder(angle - reference, symmetry)
