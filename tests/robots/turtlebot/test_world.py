import math
import subprocess
import sys
from itertools import pairwise
from textwrap import dedent

import numpy as np
import pytest

import habitree
from habitree.common.errors import HabitreeError, InputError
from habitree.decision.memory.file import read_memory
from habitree.robots.turtlebot.map_io import read_map, write_map
from habitree.robots.turtlebot.occupancy_grid import FREE, OCCUPIED
from tests.robots.turtlebot.fixtures import make_room
from tests.scenario_runner import format_actions, run_scenario

SMALL_ROOM_SCENARIO = "include: navigation\ndecisions: 80\nworld: {map: room.yaml, starts: [0.5, 0.5], goal: [2, 1.5]}"
COFFEE_SCENARIO = """
include: fetch-coffee
world:
  kind: turtlebot
  named: {dock: [0.5, 0.5], kitchen: [3.75, 1.75], office: [7, 3, 1.5]}
  pretend: [take, hand_over]
"""


@pytest.fixture(autouse=True)
def _write_small_room(tmp_path):
    write_map(make_room(width=2.5, height=2), tmp_path / "room.yaml")


def create_traced_executive(scenario, seed=0):
    """Return the executive, its world, and a list that records the time, true pose and readiness at each tick."""
    executive, trace = scenario.executive(seed), []
    world = executive.context.world
    executive.root.observers.append(
        lambda _: trace.append((executive.clock.now(), world.simulator.true_pose, world.is_ready))
    )
    return executive, world, trace


def test_default_scenario_learns_without_teleport_or_contact():
    executive, world, trace = create_traced_executive(habitree.load("navigation", overrides={"decisions": 1400}))
    rewards = []
    executive.listeners.append(lambda decision: rewards.append(decision.reward))
    summary = executive.run()
    assert sum(rewards[-400:]) >= 15
    assert (summary.decisions, summary.failed_actions, world.simulator.bump_count) == (1400, 0, 0)
    points = np.array([pose.point for _, pose, _ in trace])
    assert np.hypot(*np.diff(points, axis=0).T).max() < 0.04
    start_poses = [pose for (_, _, was_ready), (_, pose, is_ready) in pairwise(trace) if is_ready and not was_ready]
    corners = [min(world.phase.starts, key=lambda start: math.dist(start.point, pose.point)) for pose in start_poses]
    assert len(set(corners)) == 4
    assert max(math.dist(corner.point, pose.point) for corner, pose in zip(corners, start_poses, strict=True)) < 0.12
    assert 0.5 < world.mission_seconds / summary.clock_seconds < 0.95


def test_run_is_deterministic_for_seed(load_scenario):
    def record_decisions(seed):
        return [
            (decision.time, str(decision.state), decision.action)
            for decision in run_scenario(load_scenario(SMALL_ROOM_SCENARIO, decisions=15), seed)[1]
        ]

    assert record_decisions(1) == record_decisions(1) != record_decisions(2)


def test_changes_add_and_move_goal(load_scenario):
    changes = [{"at": 40, "goal": [2, 1.5]}, {"at": 140, "goal": [2, 0.4]}]
    executive, world, _ = create_traced_executive(
        load_scenario(SMALL_ROOM_SCENARIO, decisions=260, **{"world.goal": "none", "world.changes": changes})
    )
    y_by_rewarded_decision = {}
    executive.listeners.append(
        lambda decision: (
            decision.reward and y_by_rewarded_decision.update({decision.number: world.simulator.true_pose.y})
        )
    )
    executive.run()
    assert min(y_by_rewarded_decision) > 40
    assert {(number > 140, y < 1) for number, y in y_by_rewarded_decision.items()} == {(False, False), (True, True)}


def test_new_wall_is_avoided_and_deferred_while_robot_overlaps(load_scenario):
    walls = [[1.2, 0, 1.25, 1.2], [0.3, 0.3, 0.7, 0.7]]
    text = "procedures: {trip: {do: 'go_to(2, 0.5)'}}\nmission: trip\nworld: {kind: turtlebot, map: room.yaml}"
    changes = [{"seconds": 0.2, "walls": walls, "starts": [2, 1.5]}]
    executive, world, trace = create_traced_executive(
        load_scenario(text, **{"world.starts": [0.5, 0.5], "world.changes": changes})
    )
    assert executive.run().missions_done == 1
    assert max(pose.y for _, pose, _ in trace) > 1.3
    assert world.simulator.bump_count == 0


def test_unreachable_start_ends_run_with_reason(load_scenario):
    changes = [{"seconds": 0.1, "walls": [1.2, 0, 1.25, 2], "starts": [2, 0.5]}]
    executive, world, _ = create_traced_executive(load_scenario(SMALL_ROOM_SCENARIO, **{"world.changes": changes}))
    while not world.phase.walls:
        executive.tick()
    executive.context.reward_tracker.is_done = True
    with pytest.raises(HabitreeError, match=r"mission 2 cannot begin: no path leads to \(2, 0.5\)"):
        executive.run()
    assert world.simulator.is_still()


def test_pause_stops_mapping_and_resume_continues_it(load_scenario):
    executive, world, _ = create_traced_executive(load_scenario(SMALL_ROOM_SCENARIO, decisions=3))
    while world.simulator.velocity[0] < 0.2:
        executive.tick()
    executive.pause()
    stop_pose = world.simulator.true_pose
    for _ in range(30):
        executive.tick()
    assert world.simulator.true_pose == pytest.approx(stop_pose, abs=0.005)
    assert (world.is_ready, executive.summary.decisions) == (False, 0)
    executive.resume()
    assert executive.run().decisions == 3


def test_domain_drives_between_named_places_in_repeated_missions(load_scenario):
    executive, world, _ = create_traced_executive(load_scenario(COFFEE_SCENARIO, decisions=8))
    decisions = []
    executive.listeners.append(decisions.append)
    assert executive.run().missions_done == 2
    assert format_actions(decisions) == format_actions(run_scenario("fetch-coffee")[1]) * 2
    assert world.simulator.true_pose == pytest.approx((7, 3, 1.5), abs=0.1)


def test_alarm_between_places_sends_robot_to_dock(load_scenario):
    extra_yaml = """
    objects: {hall: place}
    initially: [distance(hall, dock) == 4, distance(hall, kitchen) == 4, distance(hall, office) == 4]
    """
    script = [{"at": 8, "tell": "alarm"}, {"at": 40, "tell": "not alarm"}]
    executive, _, trace = create_traced_executive(
        load_scenario(COFFEE_SCENARIO + dedent(extra_yaml), **{"world.between": "hall", "world.script": script})
    )
    summary = executive.run()
    assert (summary.missions_done, summary.failed_actions, summary.failed_intentions) == (1, 0, {})
    assert all(math.dist(pose.point, (0.5, 0.5)) < 0.1 for time, pose, _ in trace if 25 < time < 40)


def test_alarm_between_places_needs_no_between_key(load_scenario):
    script = [{"at": 8, "tell": "alarm"}, {"at": 40, "tell": "not alarm"}]
    executive, _, trace = create_traced_executive(load_scenario(COFFEE_SCENARIO, **{"world.script": script}))
    summary = executive.run()
    assert (summary.missions_done, summary.failed_actions, summary.failed_intentions) == (1, 0, {})
    assert all(math.dist(pose.point, (0.5, 0.5)) < 0.1 for time, pose, _ in trace if 25 < time < 40)


def test_scripted_events_are_timed_from_readiness(load_scenario):
    executive, _, trace = create_traced_executive(
        load_scenario(COFFEE_SCENARIO, **{"world.map_first": True, "world.script": [{"at": 1, "tell": "alarm"}]})
    )
    while not executive.facts.holds("alarm"):
        executive.tick()
    assert executive.clock.now() - next(time for time, _, is_ready in trace if is_ready) == pytest.approx(1, abs=0.11)


def test_saved_map_is_usable_as_arena(load_scenario, tmp_path):
    run_scenario(load_scenario(SMALL_ROOM_SCENARIO, decisions=1, **{"world.save_map": str(tmp_path / "built.yaml")}))
    saved_map = read_map(tmp_path / "built.yaml").grid
    assert (saved_map.cells == FREE).sum() == pytest.approx(50 * 40, rel=0.03)
    assert (saved_map.cells == OCCUPIED).sum() > 150
    assert run_scenario(load_scenario(SMALL_ROOM_SCENARIO.replace("room", "built")))[0].reward


def test_restored_places_are_unchanged_and_skip_mapping(load_scenario):
    first, world, _ = create_traced_executive(load_scenario(SMALL_ROOM_SCENARIO, decisions=1))
    first.run()
    rows = {name: [tuple(row) for row in table.rows] for name, table in world.remember().items()}
    second, other, _ = create_traced_executive(load_scenario(SMALL_ROOM_SCENARIO, decisions=1), seed=5)
    other.recall(rows)
    assert second.run().clock_seconds < 6 < first.summary.clock_seconds
    assert np.array_equal(other.navigator.places.centres, world.navigator.places.centres)


@pytest.mark.parametrize(
    ("name", "start", "goal"), [("tb3_sandbox", [-2, -0.5], [1.7, 0.55]), ("depot", [2, 2], [28.5, 4.3])]
)
def test_robot_crosses_nav2_maps(load_scenario, shared_data, name, start, goal):
    text = f"procedures: {{trip: {{do: 'go_to{tuple(goal)}'}}}}\nmission: trip\nworld: {{kind: turtlebot}}"
    executive, world, _ = create_traced_executive(
        load_scenario(text, **{"world.map": shared_data / f"maps/{name}.yaml", "world.starts": start})
    )
    assert executive.run().missions_done == 1
    assert math.dist(world.simulator.true_pose.point, goal) < 0.1
    assert world.simulator.bump_count == 0


def test_map_without_points_gets_default_start_and_goal(load_scenario):
    assert run_scenario(load_scenario("include: navigation\ndecisions: 150\nworld: {map: room.yaml}"))[0].reward


def test_rendered_image_shows_robot_at_true_position(load_scenario):
    executive, world, _ = create_traced_executive(load_scenario(SMALL_ROOM_SCENARIO, decisions=1))
    initial_image = world.picture()
    executive.run()
    image = world.picture()
    rows, columns = np.nonzero((image == (0xF0, 0xA0, 0x30)).all(axis=2))
    assert image.shape == initial_image.shape == (360, 720, 3)
    x, y, _ = world.simulator.true_pose
    assert (columns.mean(), rows.mean()) == pytest.approx((360 + (x - 1.25) * 172, 180 - (y - 1) * 172), abs=8)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("starts: [3, 1.5]", "world.starts: (3, 1.5) is inside a wall"),
        ("starts: [[1, 1], [0.1, 1]]", "m from a wall, and the robot needs 0.26 m"),
        ("goal: [9, 1]", "world.goal: (9, 1) is off the map's known floor"),
        ("goal: [0.6, 0.6]", "would be one place"),
        ("goal: 3", "expected the numbers [x, y], or none, found 3"),
        ("walls: [[3, 1, 4.5, 1.1], [3, 2.4, 4.5, 2.5]]", "(3.75, 1.75) is unreachable from the start at (0.45, 0.45)"),
        ("changes: [{at: 9, walls: [1.6, 0, 1.7, 3.5]}]", "is unreachable from the start"),
        ("changes: [{goal: [1, 2]}]", "expected exactly one of"),
        ("changes: [{at: 1}, {seconds: 3}]", "all the changes by `at`"),
        ("walls: [20, 20, 21, 21]", "is off the map"),
        ("named: {desk: [3, 1.5]}", "world.named.desk: (3, 1.5) is inside a wall"),
        ("map: rom.yaml", "did you mean 'room.yaml'"),
        ("map: room.pgm", "name the YAML file"),
        ("map: room.yaml, save_map: room.yml", "will not be overwritten"),
        ("save_map: nowhere/map.yaml", "there is no directory"),
        ("robot: roomba", "'burger', 'waffle' or 'turtlebot4'"),
    ],
)
def test_invalid_settings_are_reported_with_line(get_diagnostics, keys, cause):
    diagnostics = get_diagnostics(f"include: navigation\nworld: {{{keys}}}")
    assert diagnostics[0].startswith("2: ")
    assert cause in diagnostics[0]


def test_missing_skill_unknown_place_and_wrong_argument_count_are_rejected(load_scenario):
    with pytest.raises(InputError, match="the action 'take' needs the skill 'take'"):
        load_scenario(COFFEE_SCENARIO.replace("take, ", ""))
    with pytest.raises(InputError, match="unknown object 'kitchn'; did you mean 'kitchen'"):
        load_scenario(COFFEE_SCENARIO.replace("kitchen", "kitchn"))
    with pytest.raises(InputError, match="go_to takes 1 or 2 or 3 arguments, not 0"):
        load_scenario("procedures: {trip: {do: go_to}}\nmission: trip\nworld: {kind: turtlebot}").executive()


def test_loading_needs_no_numpy_and_navigation_no_mujoco():
    code = """if True:
        import sys, habitree
        sys.modules["mujoco"] = None
        scenario = habitree.load("navigation")
        assert "numpy" not in sys.modules
        import habitree.robots.turtlebot.navigator, habitree.robots.turtlebot.rendering
        scenario.executive()
    """
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False).stderr
    assert "needs the sim extra" in error.splitlines()[-1]


def test_bundled_starts_are_valid_for_every_robot():
    for robot in ("burger", "waffle", "turtlebot4"):
        assert len(habitree.load("navigation", overrides={"world.robot": robot}).world.phases[0].starts) == 4


def test_experiment_plots_map_and_reruns_after_map_edit(write_file, tmp_path):
    write_file(SMALL_ROOM_SCENARIO)
    experiment_path = write_file("scenario: scenario.yaml\nseeds: 1", "study.yaml")
    assert habitree.run_experiment(experiment_path, tmp_path / "out", jobs=1).new_run_count == 1
    assert "topological map" in (tmp_path / "out/report.html").read_text()
    assert (tmp_path / "out/maps.png").stat().st_size > 10_000
    write_file((tmp_path / "room.yaml").read_text().replace("0.05", "0.055"), "room.yaml")
    assert habitree.run_experiment(experiment_path, tmp_path / "out", jobs=1).new_run_count == 1


def run_with_memory(load_scenario, tmp_path, **world):
    executive = load_scenario(SMALL_ROOM_SCENARIO, decisions=5, world=world).executive(memory=tmp_path / "memory")
    return executive.run(), executive.context.world.navigator.places.centres


def test_area_blocked_when_memory_was_saved_is_explored(load_scenario, tmp_path):
    _, before = run_with_memory(load_scenario, tmp_path, walls=[1.2, 0, 1.25, 2], goal=[0.5, 1.5])
    summary, after = run_with_memory(load_scenario, tmp_path)
    assert summary.decisions == 5
    assert np.array_equal(after[: len(before)], before)
    assert before[:, 0].max() < 1.2 < after[:, 0].max()


@pytest.mark.parametrize("other", [{"spacing": 0.3}, {"map": None, "goal": [3.75, 1.75]}])
def test_each_environment_key_has_separate_places_in_memory(load_scenario, tmp_path, other):
    first, places = run_with_memory(load_scenario, tmp_path)
    assert len(run_with_memory(load_scenario, tmp_path, **other)[1]) > len(places)
    repeated_summary, restored_places = run_with_memory(load_scenario, tmp_path)
    assert np.array_equal(restored_places, places)
    assert repeated_summary.clock_seconds < first.clock_seconds


def test_failed_mission_setup_still_saves_memory(load_scenario, tmp_path):
    with pytest.raises(HabitreeError, match="cannot begin"):
        load_scenario(SMALL_ROOM_SCENARIO, world={"map_for": 1, "goal": [2.2, 1.7]}).executive(
            memory=tmp_path / "memory"
        ).run()
    [world] = [part for part in read_memory(tmp_path / "memory").parts if part.name == "world"]
    assert world.tables["places"].rows


def test_save_map_overwrites_only_map_files(load_scenario, write_file, tmp_path):
    with pytest.raises(InputError, match=r"mine\.yaml exists and is not a map"):
        load_scenario(SMALL_ROOM_SCENARIO, world={"save_map": str(write_file("include: navigation", "mine.yaml"))})
    for _ in range(2):
        load_scenario(
            SMALL_ROOM_SCENARIO, decisions=1, world={"save_map": str(tmp_path / "built.yaml")}
        ).executive().run()
    assert (read_map(tmp_path / "built.yaml").grid.cells == FREE).any()


def test_continuing_task_returns_to_start_within_one_mission(load_scenario):
    scenario = load_scenario(SMALL_ROOM_SCENARIO.replace("world: {", "world: {continuing: true, "))
    executive, transitions = scenario.executive(0), []
    simulator = executive.context.world.simulator
    executive.listeners.append(lambda decision: transitions.append((decision.reward, simulator.true_pose.point)))
    summary = executive.run()
    end_points = [point for (reward, _), (_, point) in pairwise(transitions) if reward]
    assert len(end_points) >= 2
    assert max(math.dist(point, (0.5, 0.5)) for point in end_points) < 0.12
    assert (summary.missions_done, summary.failed_actions) == (0, 0)
