import math
from random import Random

import networkx as nx
import numpy as np
import pytest

from habitree.common.errors import FailureError
from habitree.robots.turtlebot.arenas import ConfigurationSpace, create_thesis_arena
from habitree.robots.turtlebot.base import PROFILES, wrap_angle
from habitree.robots.turtlebot.occupancy_grid import FREE, OCCUPIED
from habitree.robots.turtlebot.settings import COMPASS_HEADINGS
from tests.robots.turtlebot.fixtures import NavigationFixture, make_room

SKILLS = [("east",), ("go_to", 5, 2), ("explore",)]


def make_range_filler(value):
    return lambda scan: scan._replace(ranges=np.full(360, value))


@pytest.mark.parametrize("name", COMPASS_HEADINGS)
def test_compass_step_moves_half_a_metre_along_heading(name):
    fixture = NavigationFixture(make_room(), (3, 2, 1))
    assert fixture.run_skill(name).succeeded
    heading = COMPASS_HEADINGS[name]
    assert fixture.base.true_pose.point == pytest.approx(
        (3 + math.cos(heading) / 2, 2 + math.sin(heading) / 2), abs=0.06
    )
    assert fixture.base.is_still()


@pytest.mark.parametrize(("y", "side"), [(0.6, 1), (3.4, -1)])
def test_compass_step_near_wall_drives_then_veers_then_rotates_to_open_side(y, side):
    fixture = NavigationFixture(make_room(), (5.4, y))
    assert fixture.run_skill("east").succeeded
    modes = [(0.3, 0), (0.15, 0.2 * side), (0, 1.5 * side)]
    first_indices = [
        [velocity == pytest.approx(mode, abs=0.05) for velocity in fixture.velocities].index(True) for mode in modes
    ]
    assert first_indices == sorted(first_indices)
    assert side * (fixture.base.true_pose.y - y) > 0.2
    assert fixture.base.bump_count == 0


def test_compass_step_backs_up_and_fails_on_contact():
    fixture = NavigationFixture(make_room(), (5.5, 2))
    fixture.base.corrupt_scan = make_range_filler(math.inf)
    assert fixture.run_skill("east") == (False, "the robot bumped into an obstacle")
    assert fixture.base.true_pose.x == pytest.approx(6 - 0.175 - 0.1, abs=0.04)


def test_go_to_avoids_obstacle_detected_only_by_bumper():
    fixture = NavigationFixture(make_room((2.9, 1.8, 3.1, 2.2)), (2, 2), corrupt_scan=make_range_filler(math.inf))
    assert fixture.run_skill("go_to", 4, 2).succeeded
    assert fixture.base.bump_count
    assert not fixture.navigator.map.costmap.any()


@pytest.mark.parametrize("skill", SKILLS)
@pytest.mark.parametrize(
    ("corrupt_scan", "reason"),
    [
        (make_range_filler(math.nan), "the scan is empty"),
        (make_range_filler(0.0), "the scan is empty"),
        (make_range_filler(99.0), "the scan is empty"),
        (lambda scan: scan._replace(ranges=np.zeros(0)), "the scan is empty"),
        (lambda scan: scan._replace(angle_min=math.nan), "the scan is empty"),
        (lambda scan: scan._replace(time=0.0), "s old"),
        (lambda scan: None, "there is no scan"),
        (None, "the pose is not known"),
    ],
)
def test_sensor_fault_stops_robot_and_fails_skill_after_timeout(skill, corrupt_scan, reason):
    fixture = NavigationFixture(make_room(), (1, 2))
    fixture.start_skill(*skill)
    fixture.continue_skill(1.5)
    assert not fixture.base.is_still()
    fixture.base.corrupt_scan, fixture.base.is_pose_lost = corrupt_scan, corrupt_scan is None
    assert fixture.continue_skill(0.4) is None
    assert fixture.base.is_still()
    stop_pose = fixture.base.true_pose
    assert reason in fixture.continue_skill(11).reason
    assert fixture.base.true_pose == pytest.approx(stop_pose, abs=0.005)


def test_skill_resumes_when_scans_recover():
    fixture = NavigationFixture(make_room(), (1, 2))
    fixture.start_skill("east")
    fixture.continue_skill(0.5)
    fixture.base.corrupt_scan = make_range_filler(math.nan)
    fixture.continue_skill(8)
    fixture.base.corrupt_scan = None
    assert fixture.continue_skill().succeeded
    assert fixture.base.true_pose.x == pytest.approx(1.5, abs=0.06)


@pytest.mark.parametrize(("ahead", "expected_speed"), [(math.inf, 0.3), (math.nan, 0.08), (-math.inf, 0.0)])
def test_ranges_ahead_limit_speed_according_to_rep_117(ahead, expected_speed):
    def corrupt_scan(scan):
        return scan._replace(ranges=np.where(abs(np.arange(360) - 270) < 40, ahead, scan.ranges).astype(np.float32))

    fixture = NavigationFixture(make_room(), (1, 2))
    fixture.base.corrupt_scan = corrupt_scan
    fixture.tick()
    fixture.run_skill("east")
    assert max(speed for speed, _ in fixture.velocities) == pytest.approx(expected_speed, abs=0.01)


@pytest.mark.parametrize("skill", SKILLS)
def test_stopped_skill_leaves_robot_stationary(skill):
    fixture = NavigationFixture(make_room(), (1, 2))
    fixture.start_skill(*skill)
    fixture.continue_skill(1.5)
    with pytest.raises(FailureError, match="in use"):
        fixture.start_skill("west")
    fixture.skill.stop()
    assert not fixture.skill.is_still()
    for _ in range(3):
        fixture.tick()
    assert fixture.skill.is_still()
    assert not fixture.navigator.is_exploring


def test_go_to_reaches_pose_behind_unmapped_wall_and_returns():
    fixture = NavigationFixture(make_room((2, 0, 2.1, 3), (4, 1, 4.1, 4)), (1, 1, 0.5))
    for skill, pose in [(("go_to", 5, 3, 2), (5, 3, 2)), (("return_to_start",), (1, 1, 0.5))]:
        assert fixture.run_skill(*skill).succeeded
        assert math.dist(fixture.base.true_pose.point, pose[:2]) < 0.1
        assert abs(wrap_angle(fixture.base.true_pose.yaw - pose[2])) < 0.08
    assert fixture.base.bump_count == 0


def test_lowered_velocity_limits_do_not_trigger_stall_timeout():
    fixture = NavigationFixture(make_room(), (2, 2))
    fixture.navigator.profile = fixture.base.profile._replace(max_speed=0.03, max_turn=0.1)
    assert fixture.run_skill("go_to", 1, 2).succeeded
    assert (np.abs(fixture.velocities).max(axis=0) < (0.031, 0.101)).all()


def test_go_to_retries_through_door_that_opened_unobserved():
    screen, middle = (1.5, 1.9, 3, 2), (3, 1, 3.1, 3)
    fixture = NavigationFixture(make_room(screen, middle, (3, 3, 3.1, 4)), (2.2, 3.3))
    assert fixture.run_skill("go_to", 2.4, 0.5).succeeded
    fixture.base.set_arena(make_room(screen, middle, (3, 0, 3.1, 1)))
    assert fixture.run_skill("go_to", 5, 2).succeeded


def test_scans_do_not_clear_walls_of_prior_map():
    fixture = NavigationFixture(make_room(), (1, 1))
    fixture.navigator.map.merge_grid(make_room((3, 0, 3, 4), resolution=0.01), is_fixed=True)
    assert fixture.run_skill("go_to", 5, 1) == (False, "no path leads to (5, 1)")
    assert fixture.base.true_pose.x < 3


@pytest.mark.parametrize(
    ("goal", "reason"), [((5, 2), "no path leads to (5, 2)"), ((3, 2), "in a wall"), ((1e6, 1e6), "would be over")]
)
def test_unreachable_goal_fails_with_reason(goal, reason):
    assert reason in NavigationFixture(make_room((3, 0, 3.1, 4)), (1, 2)).run_skill("go_to", *goal).reason


@pytest.mark.parametrize("seed", range(6))
def test_go_to_reaches_any_reachable_point_in_clutter_without_contact(seed):
    random, robot = Random(seed), list(PROFILES)[seed % 3]
    corners = [(random.uniform(0, 6), random.uniform(0, 4)) for _ in range(10)]
    shapes = random.choices([(1.5, 0), (0, 1.5), (0, 0), (0.4, 0.4)], k=10)
    arena = make_room(
        *((x, y, x + w, y + h) for (x, y), (w, h) in zip(corners, shapes, strict=True)), yaw=0.2 * (seed % 2)
    )
    floor = ConfigurationSpace(arena, PROFILES[robot].radius)
    fixture = NavigationFixture(arena, start := floor.find_max_clearance_point(), robot, seed)
    for _ in range(3):
        while floor.check_clearance(goal := (random.uniform(0, 6), random.uniform(0, 4))) or not floor.are_connected(
            start, goal
        ):
            pass
        for name in random.choices(list(COMPASS_HEADINGS), k=8):
            assert fixture.run_skill(name).succeeded
        assert fixture.run_skill("go_to", *goal).succeeded
        assert math.dist(fixture.base.true_pose.point, goal) < 0.12
    assert fixture.base.bump_count == 0


def test_explore_maps_arena_and_covers_it_with_places():
    arena = create_thesis_arena()
    fixture = NavigationFixture(arena, (0.45, 0.45))
    assert fixture.run_skill("explore").succeeded
    robot_map, places = fixture.navigator.map.to_grid(), fixture.navigator.places
    rows, columns = np.nonzero(arena.cells == FREE)
    assert (robot_map.get_occupancy(*arena.to_metres(columns + 0.5, rows + 0.5)) == FREE).mean() > 0.97
    rows, columns = np.nonzero(robot_map.cells == OCCUPIED)
    neighbours = [
        arena.get_occupancy(*robot_map.to_metres(columns + x, rows + y))
        for x in (-0.5, 0.5, 1.5)
        for y in (-0.5, 0.5, 1.5)
    ]
    assert np.any(np.array(neighbours) != FREE, axis=0).all()
    assert 35 <= len(places) <= 45
    graph = places.graph()
    assert nx.is_connected(graph)
    for first_place, second_place in graph.edges:
        xs, ys = np.linspace(graph.nodes[first_place]["centre"], graph.nodes[second_place]["centre"], 20).T
        assert (arena.get_occupancy(xs, ys) == FREE).mean() > 0.85  # an edge may graze a corner
    assert fixture.run_skill("go_to", "p7").succeeded
    assert places.find_nearest_place(fixture.base.true_pose.point) == 7


def test_nearest_place_excludes_occluded_centre():
    navigator = NavigationFixture(make_room(), (5, 3)).navigator
    navigator.map.merge_grid(make_room((2, 0, 2.05, 4)), is_fixed=True)
    for centre in [(2.2, 1), (1.2, 1)]:
        navigator.places.add_place(centre)
    assert navigator.places.centres[navigator.places.find_nearest_place((1.9, 1))].tolist() == [1.2, 1]
