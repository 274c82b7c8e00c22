"""Navigation on the scans that the robots' real drivers publish."""

import math

import numpy as np
import pytest

import habitree
from habitree.robots.turtlebot.base import Scan
from habitree.robots.turtlebot.lidar import LIDARS, compute_ray_offsets
from habitree.robots.turtlebot.occupancy_grid import OCCUPIED
from habitree.robots.turtlebot.ray_casting import HIT
from habitree.robots.turtlebot.scan_filter import MAX_EMPTY_DISTANCE, ScanFilter
from tests.robots.turtlebot.fixtures import NavigationFixture, make_room, measure_wall_coverage

STOCK_ROBOTS = [("turtlebot4", "rplidar"), ("burger", "lds01"), ("waffle", "lds01")]
ROBOTS = [*STOCK_ROBOTS, ("burger", "lds02"), ("waffle", "lds03")]


def make_scan(ranges):
    return Scan(np.array(ranges, np.float64), 0.0, math.tau / len(ranges), 0.12, 3.5, 0.0)


@pytest.mark.parametrize(("lidar", "expected"), [("rplidar", math.inf), ("lds01", 0.0), ("lds02", math.nan)])
def test_simulator_reports_far_near_and_lost_rays_with_driver_value(lidar, expected):
    base = NavigationFixture(make_room(width=15), (0.12, 2), "burger", lidar=lidar).base
    np.testing.assert_equal(base.raw_scan.ranges[[0, 180]], expected)
    assert base.raw_scan.ranges[90] == pytest.approx(2, abs=0.04)
    base.ray_loss = 1
    base.advance_to(0.2)
    np.testing.assert_equal(base.raw_scan.ranges, expected)


@pytest.mark.parametrize("no_return", [math.inf, 0.0, math.nan, 4.2])
@pytest.mark.parametrize("ray_count", [360, 720])
@pytest.mark.parametrize("shift", [0, -3, -100])
def test_only_wide_sector_without_returns_is_open_space(no_return, ray_count, shift):
    raw, expected = np.ones((2, ray_count))
    wide, narrow = slice(0, ray_count // 30), slice(100, 100 + ray_count // 45)
    raw[wide] = raw[narrow] = no_return
    expected[wide], expected[narrow] = math.inf, math.nan
    raw[200] = expected[200] = -math.inf
    converted = ScanFilter().convert_scan(make_scan(np.roll(raw, shift)), (0, 0))
    np.testing.assert_equal(converted.ranges, np.roll(expected, shift))


@pytest.mark.parametrize("skill", [("east",), ("go_to", 5, 2), ("explore",)])
@pytest.mark.parametrize(("robot", "lidar"), ROBOTS)
def test_robot_stops_when_lidar_dies(robot, lidar, skill):
    fixture = NavigationFixture(make_room(), (1, 2), robot, lidar=lidar)
    fixture.start_skill(*skill)
    fixture.continue_skill(1.4)
    assert not fixture.base.is_still()
    fixture.base.ray_loss = 1
    fixture.continue_skill(0.5)
    assert fixture.base.is_still()
    stop_pose = fixture.base.true_pose
    assert fixture.continue_skill(11) == (False, "the scan is empty")
    assert fixture.base.true_pose == pytest.approx(stop_pose, abs=0.005)


@pytest.mark.parametrize("fade_seconds", [4, 60])
@pytest.mark.parametrize(
    ("robot", "lidar", "side"), [("burger", "lds01", 6.4), ("turtlebot4", "rplidar", 22), ("burger", "lds02", 12)]
)
def test_robot_stops_when_lidar_fails_gradually(robot, lidar, side, fade_seconds):
    """The walls are near the range limit, or too distant to be mapped."""
    fixture = NavigationFixture(make_room(width=side, height=side), (side / 2, side / 2), robot, lidar=lidar)
    for ray_loss in 1 - np.geomspace(1, 0.001, 10 * fade_seconds):
        fixture.base.ray_loss = ray_loss
        fixture.tick()
    fixture.base.ray_loss = 1
    fixture.tick()
    fixture.tick()
    assert fixture.run_skill("east") == (False, "the scan is empty")
    assert np.abs(fixture.velocities).max() < 0.01
    fixture.base.ray_loss = 0
    assert fixture.run_skill("east").succeeded


def test_robot_with_dead_lidar_stops_when_known_wall_comes_into_range():
    fixture = NavigationFixture(make_room(width=12, height=12), (2, 6), "burger", lidar="lds01")
    assert fixture.run_skill("go_to", 5, 6).succeeded
    fixture.base.ray_loss = 1
    assert fixture.run_skill("go_to", 1, 6) == (False, "the scan is empty")
    assert fixture.base.true_pose.x > 3.1


@pytest.mark.parametrize("ray_loss", [1, 0.995])
@pytest.mark.parametrize(("robot", "lidar"), ROBOTS)
def test_robot_never_moves_with_lidar_dead_from_start(robot, lidar, ray_loss):
    fixture = NavigationFixture(make_room(), (1, 2), robot, lidar=lidar, ray_loss=ray_loss)
    assert fixture.run_skill("east") == (False, "the scan is empty")
    assert np.abs(fixture.velocities).max() < 0.01


@pytest.mark.parametrize(("robot", "lidar", "side"), [("turtlebot4", "rplidar", 16), ("burger", "lds01", 6.6)])
def test_dead_lidar_is_detected_when_all_walls_are_far(robot, lidar, side):
    fixture = NavigationFixture(make_room(width=side, height=side), (side / 2, side / 2), robot, lidar=lidar)
    assert fixture.navigator.sensor_fault is None
    fixture.base.ray_loss = 1
    fixture.tick()
    fixture.tick()
    assert fixture.run_skill("east") == (False, "the scan is empty")
    assert np.abs(fixture.velocities).max() < 0.01


@pytest.mark.parametrize("ray_loss", [0, 0.3])
@pytest.mark.parametrize(("robot", "lidar"), ROBOTS)
def test_robot_drives_at_full_speed_with_nothing_in_range_ahead(robot, lidar, ray_loss):
    fixture = NavigationFixture(make_room(width=20, height=10), (1, 5), robot, lidar=lidar, ray_loss=ray_loss)
    assert fixture.run_skill("go_to", 3, 5).succeeded
    assert fixture.clock.now() < 2 / fixture.base.profile.max_speed + 2


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("ray_loss", [0, 0.3])
def test_robot_crosses_floor_with_nothing_in_range(ray_loss, seed):
    fixture = NavigationFixture(
        make_room(width=12, height=12), (1, 1 + 2 * seed), "burger", seed, lidar="lds01", ray_loss=ray_loss
    )
    assert fixture.run_skill("go_to", 6, 6).succeeded
    assert not fixture.base.raw_scan.ranges.any()
    assert fixture.run_skill("go_to", 11, 7).succeeded


def test_empty_scans_are_accepted_for_limited_distance():
    scan_filter, empty = ScanFilter(), make_scan([0.0] * 360)
    scan_filter.convert_scan(make_scan([3.49] * 15 + [0.0] * 345), (5, 0))
    assert np.isposinf(scan_filter.convert_scan(empty, (4.9 + MAX_EMPTY_DISTANCE, 0)).ranges).all()
    assert np.isnan(scan_filter.convert_scan(empty, (5.1 + MAX_EMPTY_DISTANCE, 0)).ranges).all()


@pytest.mark.parametrize(("robot", "lidar"), STOCK_ROBOTS)
def test_mapped_wall_that_stops_returning_is_kept_and_avoided(robot, lidar, monkeypatch):
    def darken_east_wall(scan_filter, scan, position):
        x, _, yaw = fixture.base.true_pose.compose(scan.mount)
        is_dark = x + scan.ranges * np.cos(yaw + np.arange(360) * scan.angle_increment) > 2.9
        return convert_scan(scan_filter, scan._replace(ranges=np.where(is_dark, math.inf, scan.ranges)), position)

    fixture, convert_scan = NavigationFixture(make_room(width=3), (1.5, 2), robot, lidar=lidar), ScanFilter.convert_scan
    for _ in range(10):
        fixture.tick()
    monkeypatch.setattr(ScanFilter, "convert_scan", darken_east_wall)
    for _ in range(6):
        assert fixture.run_skill("east").succeeded
    assert fixture.base.true_pose.x > 2.4
    assert fixture.base.bump_count == 0
    assert (fixture.navigator.map.to_grid().get_occupancy(np.full(50, 3.02), np.linspace(1, 3, 50)) == OCCUPIED).all()


def test_robot_passes_door_that_opens_onto_open_floor():
    walls = (3, 0, 3.1, 1.2), (3, 2.8, 3.1, 4)
    fixture = NavigationFixture(make_room(*walls, (3, 1, 3.1, 3), width=12), (1.5, 2), "burger", lidar="lds01")
    assert not fixture.run_skill("go_to", 4, 2).succeeded
    fixture.base.set_arena(make_room(*walls, width=12))
    assert fixture.run_skill("go_to", 4, 2).succeeded


@pytest.mark.parametrize(("robot", "lidar"), STOCK_ROBOTS)
def test_navigation_with_lost_rays_has_no_collision_and_keeps_walls(robot, lidar):
    """benchmarks/lidar.py repeats this over many seeds."""
    overrides = {"decisions": 200, "world.robot": robot, "world.lidar": lidar, "world.ray_loss": 0.3}
    executive = habitree.load("navigation", overrides=overrides).executive(0)
    summary, world = executive.run(), executive.context.world
    assert (summary.decisions, summary.failed_actions, world.simulator.bump_count) == (200, 0, 0)
    assert measure_wall_coverage(world.true_map, world.navigator.map.to_grid()) > 0.99


def test_ray_offsets_run_backwards_for_real_drivers():
    assert compute_ray_offsets(None, 0.2) == pytest.approx([0, 0.05, 0.1, 0.15, 0.2])
    assert compute_ray_offsets(LIDARS["lds01"], 0.2) == pytest.approx([0, -0.05, -0.1, -0.15, -0.2])


@pytest.mark.parametrize("turn", [0.9, -0.9, 1.8])
@pytest.mark.parametrize(("robot", "lidar"), STOCK_ROBOTS)
def test_scan_taken_in_turn_is_deskewed(robot, lidar, turn):
    def measure_wall_error(corrupt_scan):
        fixture = NavigationFixture(make_room(width=4), (2, 2), robot, lidar=lidar, corrupt_scan=corrupt_scan)
        for _ in range(20):
            fixture.base.drive(0.1, turn)
            fixture.tick()
        hits = fixture.navigator.ray_endpoints[fixture.navigator.ray_endpoints[:, 2] == HIT, :2]
        return np.abs(np.abs(hits - 2).max(axis=1) - 2).max()

    assert measure_wall_error(None) < 0.08
    assert measure_wall_error(lambda scan: scan._replace(trajectory=())) > 0.15
