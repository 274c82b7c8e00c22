from itertools import product

import numpy as np
import pytest

import habitree
from habitree.robots.tabletop import geometry
from habitree.robots.tabletop.geometry import Pose
from habitree.robots.tabletop.kinematics import Kinematics
from tests.robots.tabletop.harness import STACK_SCENARIO, TabletopHarness
from tests.scenario_runner import format_actions, run_scenario


@pytest.mark.parametrize("seed", range(3))
def test_table_is_cleared_with_symbolic_states_and_actions(seed):
    rig, (_, symbolic) = TabletopHarness(seed=seed), run_scenario("clean-table")
    assert rig.run().missions_done == 1
    assert rig.are_boxes_in_bin()
    assert [(dict(decision.state), decision.action) for decision in rig.decisions] == [
        (dict(s.state), s.action) for s in symbolic
    ]


def test_learner_visits_only_symbolic_world_states():
    _, symbolic = run_scenario("clean-table", decisions=2000, decision={"experts": "random"})
    rig = TabletopHarness(decisions=120, decision={"experts": "random"})
    rig.run()
    assert {str(decision.state) for decision in rig.decisions} <= {str(decision.state) for decision in symbolic}
    assert {decision.action[0] for decision in rig.decisions} == {decision.action[0] for decision in symbolic}


def test_every_action_has_its_declared_effects():
    """Perception must confirm every effect. The human refuses to pick box3, which forces the robot to drive."""
    rig = TabletopHarness(
        decisions=100,
        decision={"experts": "random"},
        world={"humans": {"human": {"manner": "refusing", "refuses": "pick"}}},
    )
    rig.run()
    assert {decision.action[0] for decision in rig.decisions} == set(rig.executive.context.problem.actions)
    assert not rig.list_failure_reasons()


def test_habit_from_symbolic_world_clears_table_in_physics(tmp_path):
    def count_missions(name, decisions, memory):
        scenario = habitree.load(name, overrides={"decisions": decisions, "decision.experts": "habit"})
        return scenario.executive(0, memory=memory).run().missions_done

    count_missions("clean-table", 1500, tmp_path / "memory")
    assert (
        count_missions("clean-table-physics", 24, tmp_path / "memory")
        == 3
        > count_missions("clean-table-physics", 24, None)
    )


def test_symbolic_memory_avoids_planning_with_default_settings(tmp_path):
    habitree.load("clean-table", overrides={"decisions": 500}).executive(0, memory=tmp_path / "memory").run()
    summary = habitree.load("clean-table-physics").executive(1, memory=tmp_path / "memory").run()
    assert (summary.missions_done, summary.decisions, summary.decisions_by_expert["habit"]) == (1, 7, 7)


def test_boxes_are_held_by_friction_and_never_teleport():
    rig, trajectory = TabletopHarness(), []
    rig.probes.append(lambda: trajectory.append([rig.get_box_position(f"box{index}") for index in (1, 2, 3)]))
    rig.run()
    assert rig.model.neq == rig.model.nmocap == 0
    velocities = np.diff(trajectory, axis=0) / geometry.CONTROL_PERIOD
    assert abs(velocities[..., :2]).max() < 1
    assert abs(velocities[..., 2]).max() < (2 * 9.81) ** 0.5  # speed after a free fall of 1 m

    rig = TabletopHarness(executive={"max_failures": 2})
    rig.model.geom_friction[list(rig.world.robot.finger_geom_ids)] = 0.001
    assert rig.run().missions_done == 0
    assert rig.list_failure_reasons() == ["box1 was dropped"] * 2


def test_seeded_run_is_deterministic():
    first, second, other = (TabletopHarness(seed=seed, world={"slip": 0.5}) for seed in (4, 4, 5))
    for rig in (first, second, other):
        rig.run_until(8)
    assert first.data.qpos.tobytes() == second.data.qpos.tobytes() != other.data.qpos.tobytes()


def test_dropped_boxes_are_recovered_from_floor():
    fallen_boxes = set()
    for seed in range(5):
        rig = TabletopHarness(seed=seed, world={"slip": 0.5})
        rig.probes.append(
            lambda rig=rig: fallen_boxes.update(b for b in rig.world.scene.boxes if rig.world.perception.on(b, "floor"))
        )
        assert rig.run().missions_done == 1
        assert rig.are_boxes_in_bin()
    assert fallen_boxes


@pytest.mark.parametrize("at", [0.95 - 0.1j, -0.45j, -0.68 - 0.46j], ids=["at the feet", "by the table", "by the bin"])
def test_box_is_fetched_from_obstructed_position(at):
    rig = TabletopHarness()
    rig.executive.tick()
    rig.world.scene.set_box_pose("box2", Pose(at, geometry.BOX_SIZE / 2))
    assert rig.run().missions_done == 1
    assert rig.are_boxes_in_bin()


@pytest.mark.parametrize(
    ("walk_time", "expected_action"),
    [(0.2, "go_to robot box3"), (6, "approach robot human"), (15.5, "approach robot human")],
)
def test_robot_completes_mission_when_human_walks_away(walk_time, expected_action):
    rig = TabletopHarness(world={"walks": [{"at": walk_time, "to": [2, 1]}]})
    assert rig.run().missions_done == 1
    assert rig.are_boxes_in_bin()
    assert expected_action in format_actions(rig.decisions)
    assert rig.data.body("human/base").xpos[:2] == pytest.approx([2, 1], abs=0.01)


def test_human_manners_match_symbolic_world():
    def run_with_human(**human_settings):
        rig = TabletopHarness(world={"humans": {"human": human_settings}})
        assert rig.run().missions_done == 1
        return rig

    assert run_with_human(manner="slow").clock.now() > run_with_human().clock.now() + 1.5
    assert "pick robot box3" in format_actions(run_with_human(manner="refusing").decisions)
    assert "pick robot box3" in format_actions(run_with_human(manner="distracted", distraction=1).decisions)


@pytest.mark.parametrize("seed", range(3))
def test_boxes_are_pushed_and_stacked(seed):
    rig = TabletopHarness(STACK_SCENARIO, seed)
    assert rig.run().missions_done == 1
    assert not rig.list_failure_reasons()
    tower = np.array([rig.get_box_position(name) for name in ("red", "blue", "yellow")])
    assert tower == pytest.approx(np.array([[0, -0.12, 0.785 + 0.07 * level] for level in range(3)]), abs=0.02)


def test_procedures_call_skills_directly_and_get_failure_reasons(write_file):
    text = """
    types: {thing: object}
    facts: {on: {what: thing, where: thing}}
    objects: {arm: robot, cup: thing, table: thing}
    procedures:
      move: {do: [%s]}
    mission: move()
    world: {kind: tabletop, boxes: {cup: [0.5, 0.3]}}
    """
    rig = TabletopHarness(write_file(text % "go_to(cup), pick(cup), place(cup, table)"))
    assert rig.run().missions_done == 1
    assert list(rig.executive.facts.state) == [("on", "cup", "table")]
    assert "cup is out of" in str(TabletopHarness(write_file(text % "pick(cup)")).run().failure)
    assert "table is not one" in str(TabletopHarness(write_file(text % "pick(table)")).run().failure)


def test_human_places_and_throws_and_unsensed_effects_are_assumed(write_file):
    scenario = write_file("""
    types: [box, spot]
    facts: {holds: {who: agent, what: box}, in_bin: {what: box}, on: {what: box, where: spot}, tidy: {}}
    actions:
      pick: {params: {what: box}, by: ann, effect: "holds(ann, what)"}
      place: {params: {what: box, where: spot}, by: ann, effect: "on(what, where)"}
      throw: {params: {what: box}, by: ann, effect: "in_bin(what), tidy"}
    objects: {ann: human, cup: box, mat: spot}
    mission: pick(cup), place(cup, mat), pick(cup), throw(cup)
    done: tidy
    world: {kind: tabletop, human: [0.9, 0], bin: [1.1, 0.55], boxes: {cup: [0.45, 0.2]}, spots: {mat: [0.4, -0.2]}}
    """)
    rig = TabletopHarness(scenario, decision={"experts": "htn"})
    assert rig.run().missions_done == 1
    assert [record.outcome.value for record in rig.executive.context.recent_steps] == ["succeeded"] * 4
    assert rig.get_box_position("cup") == pytest.approx([1.1, 0.55, 0.04], abs=0.15)


def test_perception_overrides_declared_facts():
    rig = TabletopHarness(initially="in_bin(box2)", world={"script": [{"at": 1, "tell": "in_bin(box3)"}]})
    assert rig.run().missions_done == 1
    assert rig.are_boxes_in_bin()


def test_workspace_is_within_joint_limits():
    kinematics = Kinematics("robot", max_joint_speed=30)
    configuration = kinematics._configuration
    low, high = configuration.model.jnt_range.T
    for reach, z in [(geometry.ARM_REACH, 0.785), (geometry.ARM_REACH, 1.1), (geometry.FLOOR_REACH, 0.035)]:
        for radius, bearing, rotation in product(reach[:2], (-reach.angle, 0, reach.angle), (-1.5, 1.5)):
            goal, joints = (
                Pose(radius * np.exp(1j * bearing), z, bearing + rotation),
                np.array([bearing, *kinematics.posture[1:]]),
            )
            for _ in range(15):
                joints = kinematics.step(joints, goal)
            configuration.update(joints)
            assert configuration.data.site("grip").xpos == pytest.approx([goal.xy.real, goal.xy.imag, z], abs=1e-3)
    beyond = kinematics.solve(Pose(-2 + 0.1j, 2))
    assert (low - 1e-9 <= beyond).all()
    assert (beyond <= high + 1e-9).all()


@pytest.mark.parametrize("name", ["clean-table-physics", "conveyor-physics"])
def test_rendering_tracks_scene_without_changing_state(name):
    rendered, unrendered = TabletopHarness(name), TabletopHarness(name)
    rendered.run_until(0.1)
    before = rendered.world.picture()
    for rig in (rendered, unrendered):
        rig.run_until(3)
    after = rendered.world.picture()
    assert before.shape == after.shape == (440, 640, 3)
    assert 0.002 < (before != after).any(axis=2).mean() < 0.3
    assert rendered.data.qpos.tobytes() == unrendered.data.qpos.tobytes()


def test_table_scene_works_as_gymnasium_environment():
    env, (_, plan) = habitree.Environment("clean-table-physics"), run_scenario("clean-table")
    env.reset(seed=0)
    steps = [env.step(env.actions.index(decision.action)) for decision in plan]
    assert [(reward, terminated) for _, reward, terminated, _, _ in steps] == [(0, False)] * 6 + [(1, True)]
