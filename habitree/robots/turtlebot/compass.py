"""The eight compass steps of Renaudo's thesis, with their three modes of obstacle avoidance."""

import math

from habitree.common.errors import FailureError
from habitree.robots.turtlebot.motion import Motion, back_away, compute_turn_rate, get_speed_limit, turn_to
from habitree.robots.turtlebot.perception import Perception

SLOW_CLEARANCE, STOP_CLEARANCE = 0.25, 0.08  # metres of clearance ahead
VEER_RATE = 0.2  # radians per second
BRAKING_TIME = 0.1  # seconds of travel from the last command until the robot is stationary


def drive_compass_step(perception: Perception, heading: float, length: float) -> Motion:
    """Turn to `heading`, and drive `length` metres. A blocked step ends at its timeout, without an error.

    Above SLOW_CLEARANCE the robot drives straight. Below it, it slows down and veers to the more open side. Below
    STOP_CLEARANCE it stops and rotates to that side.

    Args:
        perception: The robot's sensor state.
        heading: The direction in the map frame, in radians.
        length: The distance to drive, in metres.

    Yields:
        The velocity command for each tick.

    Raises:
        FailureError: The turn timed out, or the robot had a contact, in which case it has backed away.
    """
    profile = perception.profile
    yield from turn_to(perception, heading, tolerance=0.15)
    origin, start_time, side = perception.pose.point, perception.clock.now(), 0.0
    deadline = perception.time + 2 * length / profile.max_speed + math.tau / profile.max_turn
    braking_point = length - BRAKING_TIME * profile.max_speed
    while math.dist(origin, perception.pose.point) < braking_point and perception.time < deadline:
        if bump := perception.get_bump_since(start_time):
            yield from back_away(perception, bump)
            raise FailureError("the robot bumped into an obstacle")
        clearance = perception.get_clearance()
        if clearance.distance > SLOW_CLEARANCE:
            side = 0.0
            yield get_speed_limit(perception, clearance), compute_turn_rate(perception, heading)
            continue
        side = side or clearance.open_side  # latched, to prevent oscillation in a corner
        if clearance.distance > STOP_CLEARANCE:
            yield get_speed_limit(perception, clearance) / 2, side * VEER_RATE
        else:
            yield 0.0, side * min(profile.max_turn, 1.5)
        heading = perception.pose.yaw
