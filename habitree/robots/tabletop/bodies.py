"""Robot and human bodies (mobile base, arm, two-finger gripper) and their motion primitives."""

import cmath
import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise
from typing import Any, ClassVar

import numpy as np

from habitree.common.errors import FailureError
from habitree.robots.tabletop.geometry import CONTROL_PERIOD, Pose, unwrap_angle
from habitree.robots.tabletop.kinematics import Kinematics
from habitree.robots.tabletop.scene import Routine, Scene, wait_seconds
from habitree.robots.tabletop.speed_separation import STOP_DISTANCE, SeparationMonitor, compute_safe_speed

OPEN_WIDTH, CLOSED_WIDTH = 0.11, 0.0  # finger separation, in metres
WRIST_LEVER_ARM, BASE_LEVER_ARM = 0.3, 0.55  # metres of path length per radian of rotation
POSITION_TOLERANCE = 0.004  # metres
HUMAN_STOP_DISTANCE = STOP_DISTANCE + 0.04  # separation at which the human stops, in metres

MotionPath = Callable[[float], tuple[Pose, Pose]]
"""Maps a fraction of the path, from 0 to 1, to the base pose and the hand pose."""


class AgentBody(ABC):
    """A velocity-controlled body. Joints move only in a control period in which a routine commands them.

    Attributes:
        base_pose: Commanded pose of the base, in the world frame.
        hand_pose: Commanded pose of the gripper, in the base frame.
    """

    kind: ClassVar[str]
    rest_pose: Pose  # rest pose of the hand, in the base frame
    joint_speed: ClassVar[float]  # rad/s
    speed: float  # maximum speed of the hand and the base, in m/s
    acceleration: ClassVar[float]

    def __init__(self, name: str, scene: Scene, separation: SeparationMonitor) -> None:
        model, data, kind = scene.model, scene.data, self.kind
        self.name = name
        self.finger_geom_ids = model.geom(f"{kind}/left").id, model.geom(f"{kind}/right").id
        self._separation = separation
        self._kinematics = Kinematics(kind, self.joint_speed)
        first_joint, joint_count = model.joint(f"{kind}/x"), 3 + len(self._kinematics.posture)
        actuator_index = model.actuator_trnid[:, 0].tolist().index(first_joint.id)
        self._joint_slice = slice(first_joint.qposadr[0], first_joint.qposadr[0] + joint_count)
        self._positions = data.qpos[first_joint.qposadr[0] :][: joint_count + 2]
        self._velocities = data.qvel[first_joint.dofadr[0] :][: joint_count + 2]
        self._set_points = data.act[model.actuator_actadr[actuator_index] :][:joint_count]
        controls = data.ctrl[actuator_index:]
        self._controls, self._finger_controls = controls[:joint_count], controls[joint_count:][:2]
        self._grip_position = data.site(f"{kind}/grip").xpos
        self._arm_rest_positions = self._kinematics.solve(self.rest_pose)

    def reset(self, base_pose: Pose) -> None:
        """Teleport the body to `base_pose`, with the arm at rest and the gripper open."""
        self.base_pose, self.hand_pose = base_pose, self.rest_pose
        self.blocked_seconds = 0.0  # how long the other agent has blocked this one
        self.is_walking = self._is_blocked = False
        self._set_points[:] = self._positions[:-2] = _concatenate_joints(base_pose, self._arm_rest_positions)
        self._finger_controls[:] = self._positions[-2:] = OPEN_WIDTH / 2

    @property
    def grip_pose(self) -> Pose:
        """Measured gripper position in the world frame, with the commanded yaw."""
        x, y, z = self._grip_position.tolist()
        return Pose(complex(x, y), z, self.base_pose.yaw + self.hand_pose.yaw)

    @property
    def gripper_width(self) -> float:
        """Commanded finger separation, in metres."""
        return float(self._finger_controls.sum())

    @property
    def is_gripper_closed(self) -> bool:
        """Whether the gripper is commanded to close fully."""
        return self.gripper_width == CLOSED_WIDTH

    def is_stationary(self) -> bool:
        """Return whether every joint velocity is negligible."""
        return bool(abs(self._velocities).max() < 0.01)

    def begin_period(self) -> None:
        """Zero the velocity commands and update `blocked_seconds`, at the start of a control period."""
        self._controls[:] = 0
        self.blocked_seconds = self.blocked_seconds + CONTROL_PERIOD if self._is_blocked else 0.0
        self._is_blocked = False

    def set_gripper_width(self, width: float) -> None:
        """Command the finger separation `width` without waiting."""
        self._finger_controls[:] = width / 2

    def open_gripper(self, width: float = OPEN_WIDTH) -> Routine:
        """Command the finger separation `width`, and wait for the fingers to move."""
        if self.gripper_width != width:
            self.set_gripper_width(width)
            yield from wait_seconds(0.25)

    def close_gripper(self) -> Routine:
        """Close the gripper, and wait for the fingers to move."""
        yield from self.open_gripper(CLOSED_WIDTH)

    def move_linear(self, goal: Pose, speed: float = math.inf) -> Routine:
        """Move the gripper in a straight line to the world pose `goal`, at no more than `speed` m/s."""
        base_pose, start, end = self.base_pose, self.hand_pose, goal.to_local(self.base_pose)
        end = end._replace(yaw=unwrap_angle(end.yaw, start.yaw, math.pi))
        length = max(start.distance_to(end), WRIST_LEVER_ARM * abs(end.yaw - start.yaw))
        yield from self._follow_path(lambda fraction: (base_pose, start.interpolate(end, fraction)), length, speed)

    def move_to_height(self, z: float) -> Routine:
        """Move the gripper vertically to height `z`."""
        yield from self.move_linear(self.hand_pose.to_world(self.base_pose)._replace(z=z))

    def move_along_arc(self, goal: Pose) -> Routine:
        """Move the gripper to the world pose `goal` along an arc about the base, which avoids self-collision."""
        base_pose, start, end = self.base_pose, self.hand_pose, goal.to_local(self.base_pose)
        (start_radius, start_angle), (end_radius, end_angle) = cmath.polar(start.xy), cmath.polar(end.xy)
        end = end._replace(yaw=unwrap_angle(end.yaw, end_angle, math.pi))
        extension, sweep = end_radius - start_radius, end_angle - start_angle

        def interpolate(fraction: float) -> tuple[Pose, Pose]:
            position = cmath.rect(start_radius + fraction * extension, start_angle + fraction * sweep)
            return base_pose, start.interpolate(end, fraction)._replace(xy=position)

        length = math.hypot(extension, max(start_radius, end_radius) * sweep, end.z - start.z)
        wrist_rotation = abs(end.yaw - end_angle - start.yaw + start_angle)
        yield from self._follow_path(interpolate, max(length, WRIST_LEVER_ARM * wrist_rotation))

    def drive_route(self, route: Sequence[complex], heading: float) -> Routine:
        """Drive the base through the waypoints of `route` while rotating to `heading`."""
        points, hand_pose, start_yaw = [self.base_pose.xy, *route], self.hand_pose, self.base_pose.yaw
        arc_lengths = [0.0, *accumulate(abs(end - start) for start, end in pairwise(points))]
        rotation = math.remainder(heading - start_yaw, math.tau)

        def interpolate(fraction: float) -> tuple[Pose, Pose]:
            position, distance = points[0], fraction * arc_lengths[-1]
            if index := bisect_left(arc_lengths, distance):
                weight = (distance - arc_lengths[index - 1]) / (arc_lengths[index] - arc_lengths[index - 1])
                position = points[index - 1] + weight * (points[index] - points[index - 1])
            return Pose(position, 0.0, start_yaw + fraction * rotation), hand_pose

        yield from self._follow_path(interpolate, arc_lengths[-1] + BASE_LEVER_ARM * abs(rotation))

    def turn_towards(self, point: complex) -> Routine:
        """Rotate the base in place to face `point`."""
        yield from self.drive_route([], cmath.phase(point - self.base_pose.xy))

    def wait_until_settled(self) -> Routine:
        """Wait until the tracking error is below POSITION_TOLERANCE, or raise FailureError after 12 periods."""
        for _ in range(12):
            if self._compute_tracking_error() < POSITION_TOLERANCE:
                return
            self._command_velocities(self.base_pose, self.hand_pose, self._separation.get_distance())
            yield
        self._abort_motion()

    @abstractmethod
    def _compute_speed_limit(self, separation: float) -> float: ...

    @abstractmethod
    def _is_motion_allowed(self, separation: float, joints: Any) -> bool: ...

    def _follow_path(self, path: MotionPath, length: float, speed_limit: float = math.inf) -> Routine:
        """Follow `path` with a trapezoidal velocity profile, limited by the separation from the other agent."""
        remaining, speed = length, 0.0
        while remaining > 1e-4:
            if self._compute_tracking_error() > 0.03 + 0.15 * self.speed:
                self._abort_motion()
            separation, braking = self._separation.get_distance(), math.sqrt(2 * self.acceleration * remaining)
            speed = min(
                speed + self.acceleration * CONTROL_PERIOD, braking, speed_limit, self._compute_speed_limit(separation)
            )
            next_remaining = max(0.0, remaining - speed * CONTROL_PERIOD)
            self._command_velocities(*path(1 - next_remaining / length), separation)
            remaining, speed = (remaining, 0.0) if self._is_blocked else (next_remaining, speed)
            yield

    def _command_velocities(self, base_pose: Pose, hand_pose: Pose, separation: float) -> None:
        """Set the joint velocities for the next period, unless the other agent blocks the motion."""
        set_points, is_driving = self._set_points, base_pose != self.base_pose
        arm_targets = set_points[3:] if is_driving else self._kinematics.step(set_points[3:], hand_pose)
        targets = _concatenate_joints(base_pose, arm_targets)
        if self._is_motion_allowed(separation, targets):
            self._controls[:] = (targets - set_points) / CONTROL_PERIOD
            self.base_pose, self.hand_pose = base_pose, hand_pose
        else:
            self._is_blocked = True

    def _compute_tracking_error(self) -> float:
        return self.grip_pose.distance_to(self.hand_pose.to_world(self.base_pose))

    def _abort_motion(self) -> None:
        """Reset the set points to the measured positions, to release contact forces, and raise FailureError."""
        self._set_points[:] = self._positions[:-2]
        x, y, heading = self._positions[:3].tolist()
        grip, self.base_pose = self.grip_pose, Pose(complex(x, y), 0.0, heading)
        self.hand_pose = grip.to_local(self.base_pose)
        raise FailureError(f"{self.name} is blocked by an obstacle or a joint limit")


def _concatenate_joints(base_pose: Pose, arm: Any) -> Any:
    return np.concatenate(([base_pose.xy.real, base_pose.xy.imag, base_pose.yaw], arm))


class Robot(AgentBody):
    """The manipulator. It slows down near the human, and stops within STOP_DISTANCE."""

    kind = "robot"
    rest_pose = Pose(0.42, 0.94)
    joint_speed, speed, acceleration = 3.0, 0.7, 2.0

    def _compute_speed_limit(self, separation: float) -> float:
        return compute_safe_speed(separation, self.speed)

    def _is_motion_allowed(self, separation: float, joints: Any) -> bool:
        return separation >= STOP_DISTANCE


class Human(AgentBody):
    """The human, who slows down only close to the robot, stops short of it, and may always move away from it."""

    kind = "human"
    rest_pose = Pose(0.3 - 0.22j, 0.94)
    joint_speed, speed, acceleration = 8.0, 1.0, 4.0
    _min_separation = HUMAN_STOP_DISTANCE

    @contextmanager
    def allow_approach(self, min_separation: float = -math.inf) -> Iterator[None]:
        """Temporarily let the human approach a stationary robot to `min_separation` (by default, without limit)."""
        self._min_separation = min_separation
        try:
            yield
        finally:
            self._min_separation = HUMAN_STOP_DISTANCE

    def _compute_speed_limit(self, separation: float) -> float:
        return (
            self.speed if self._min_separation < 0 else min(self.speed, 0.2 + 3 * max(0.0, separation - STOP_DISTANCE))
        )

    def _is_motion_allowed(self, separation: float, joints: Any) -> bool:
        return separation > self._min_separation or self._separation.would_increase(
            self._joint_slice, self._set_points, joints
        )
