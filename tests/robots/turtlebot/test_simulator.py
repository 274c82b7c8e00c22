import math

import numpy as np
import pytest

from habitree.robots.turtlebot.base import PROFILES, Pose
from habitree.robots.turtlebot.simulator import Simulator
from tests.robots.turtlebot.fixtures import make_room


def drive_for(base, speed, turn, seconds):
    for _ in range(round(seconds * 10)):
        base.drive(speed, turn)
        base.advance_to(base.time + 0.1)


@pytest.mark.parametrize("profile", PROFILES.values(), ids=PROFILES)
def test_base_respects_limits_and_stops_on_command_timeout(profile):
    base = Simulator(make_room(), profile, Pose(1, 2), 0)
    drive_for(base, 9, 0, 1)
    assert 0.95 * profile.max_speed < base.velocity[0] <= profile.max_speed
    drive_for(base, 0, -9, 1)
    assert 0.95 * profile.max_turn < -base.velocity[1] <= profile.max_turn
    base.advance_to(base.time + 1)
    assert base.is_still()
    drive_for(base, math.nan, 1, 0.5)
    assert base.is_still()


@pytest.mark.parametrize(("resolution", "yaw"), [(0.05, 0), (0.01, 0), (0.02, 0.3)])
@pytest.mark.parametrize("profile", PROFILES.values(), ids=PROFILES)
def test_thin_wall_blocks_robot_and_triggers_bumper_while_wheels_slip(profile, resolution, yaw):
    base = Simulator(make_room((2, 0, 2, 5), resolution=resolution, yaw=yaw), profile, Pose(1, 2), 0)
    drive_for(base, 1, 0, 2)
    assert base.bump() is None
    drive_for(base, 1, 0, 4)
    assert base.true_pose.x == pytest.approx(2 - profile.radius, abs=0.06)
    assert base.bump().time > base.time - 0.5
    assert abs(base.bump().bearing) < 1.2
    assert math.dist(base.get_odometry().point, base.true_pose.point) > 0.2


def test_scan_is_measured_from_lidar_mount():
    base = Simulator(
        make_room(), PROFILES["turtlebot4"], Pose(1, 1.5, 0), 0
    )  # its lidar faces left, 4 cm behind the centre
    assert base.scan().ranges[::90] == pytest.approx([2.5, 0.96, 1.5, 5.04], abs=0.04)


def test_ranges_outside_limits_are_infinite():
    ranges = Simulator(make_room(), PROFILES["burger"], Pose(0.12, 2), 0).scan().ranges
    assert (ranges[0], ranges[180]) == (math.inf, -math.inf)


def test_pose_error_is_bounded_while_odometry_drifts():
    base, errors = Simulator(make_room(), PROFILES["burger"], Pose(3, 1), 1), []
    for _ in range(200):
        drive_for(base, 0.2, 0.2, 1)
        errors.append(math.dist(base.pose().point, base.true_pose.point))
    assert 0.005 < np.mean(errors) < max(errors) < 0.06
    assert math.dist(base.get_odometry().point, base.true_pose.point) > 0.06
