"""Motion primitives, and the skill that executes a motion: a generator of one velocity command per tick."""

import math
from collections.abc import Generator

from habitree.common.errors import FailureError
from habitree.robots.turtlebot.base import ZERO_VELOCITY, Bump, Velocity, wrap_angle
from habitree.robots.turtlebot.perception import Clearance, Perception
from habitree.robots.world import Result, Skill

Motion = Generator[Velocity, None, None]
"""A motion reports a failure by raising FailureError."""

SENSOR_TIMEOUT = 10.0  # seconds of a sensor fault after which a skill fails
BRAKING_TIMEOUT = 1.0  # seconds that a finished skill waits for the robot to stop
TURN_GAIN = 4.0  # per second
CREEP_SPEED = 0.08  # metres per second, in reverse or without a lidar reading ahead
BACK_UP_DISTANCE = 0.1  # metres


class MotionSkill(Skill):
    """Executes a motion within the robot's limits. Commands zero velocity during a sensor fault, and at the end.

    Args:
        perception: The robot's sensor state and base.
        motion: The source of velocity commands.
    """

    def __init__(self, perception: Perception, motion: Motion) -> None:
        self.is_stopped = False
        self._perception, self._motion = perception, motion
        self._last_active_time = perception.clock.now()
        self._result: Result | None = None

    def update(self) -> Result | None:
        perception, now, velocity = self._perception, self._perception.clock.now(), ZERO_VELOCITY
        if self._result is None and perception.sensor_fault is None:
            self._last_active_time = now
            try:
                velocity = next(self._motion)
            except StopIteration:
                self._result = Result(True)
            except FailureError as failure:
                self._result = Result(False, str(failure))
        elif self._result is None and now - self._last_active_time > SENSOR_TIMEOUT:
            self._result = Result(False, str(perception.sensor_fault))
        perception.base.drive(*perception.profile.clamp_velocity(*velocity))
        has_timed_out = now - self._last_active_time > BRAKING_TIMEOUT
        return self._result if self._result and (perception.base.is_still() or has_timed_out) else None

    def stop(self) -> None:
        self.is_stopped, self._result = True, self._result or Result(False, "stopped")
        self._perception.base.drive(*ZERO_VELOCITY)
        self._motion.close()

    def is_still(self) -> bool:
        if is_moving := not self._perception.base.is_still():
            self._perception.base.drive(*ZERO_VELOCITY)
        return not is_moving


def compute_turn_rate(perception: Perception, heading: float) -> float:
    """Return the angular velocity that turns the robot to `heading`, by proportional control."""
    return TURN_GAIN * wrap_angle(heading - perception.pose.yaw)


def get_speed_limit(perception: Perception, clearance: Clearance) -> float:
    """Return the maximum speed, or CREEP_SPEED if `clearance` has no lidar reading ahead."""
    return perception.profile.max_speed if clearance.has_reading else CREEP_SPEED


def turn_to(perception: Perception, heading: float, tolerance: float) -> Motion:
    """Rotate in place.

    Args:
        perception: The robot's sensor state.
        heading: The target direction in the map frame, in radians.
        tolerance: The acceptable heading error, in radians.

    Yields:
        The velocity command for each tick.

    Raises:
        FailureError: The rotation timed out.
    """
    deadline = perception.time + 5 + math.tau / perception.profile.max_turn
    while abs(wrap_angle(heading - perception.pose.yaw)) > tolerance:
        if perception.time > deadline:
            raise FailureError(f"timeout: the robot did not turn to the heading {heading:.2f} rad")
        yield 0.0, compute_turn_rate(perception, heading)


def back_away(perception: Perception, bump: Bump) -> Motion:
    """Yield commands that move BACK_UP_DISTANCE away from `bump`, or less if the clearance runs out."""
    origin, deadline = perception.pose.point, perception.time + 2 * BACK_UP_DISTANCE / CREEP_SPEED
    is_reversing = abs(bump.bearing) <= math.pi / 2
    while math.dist(origin, perception.pose.point) < BACK_UP_DISTANCE and perception.time < deadline:
        if perception.get_clearance(is_reversing).distance < 0.02:
            return
        yield -CREEP_SPEED if is_reversing else CREEP_SPEED, 0.0
