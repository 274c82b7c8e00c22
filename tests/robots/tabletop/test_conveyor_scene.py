from random import Random

import numpy as np
import pytest

import habitree
from habitree.experiments.stepper import Stepper
from tests.robots.tabletop.harness import TabletopHarness


def run_actions(scenario, seed, actions):
    stepper, transitions = Stepper(scenario, seed), []
    stepper.reset()
    for action in actions:
        reward, failed = stepper.step((action,))
        transitions.append((dict(stepper.facts), reward, failed))
        if stepper.is_over:
            assert not stepper.has_terminated
            stepper.reset()
            assert dict(stepper.facts) == transitions[-1][0]
    return transitions


@pytest.mark.parametrize(
    ("seed", "belt"),
    [(0, {"speed": 8}), (1, {"shift_at": 40}), (2, {"speed": 20, "spacing": 3}), (3, {"speed": 3, "memory": 4})],
)
def test_conveyor_matches_discrete_world_states_and_rewards(seed, belt):
    actions = Random(seed).choices(["wait", "look", "push"], [1, 2, 5], k=90)
    symbolic = run_actions(habitree.load("conveyor", overrides={"world": belt}), seed, actions)
    assert run_actions(habitree.load("conveyor-physics", overrides={"world.belt": belt}), seed, actions) == symbolic
    assert sum(reward > 0 for _, reward, _ in symbolic) >= 3


def test_push_is_rewarded_only_if_block_leaves_belt():
    def count_rewarded_pushes(can_touch):
        stepper = Stepper(habitree.load("conveyor-physics"), 0)
        model, fingers = stepper.world.scene.model, list(stepper.world.robot.finger_geom_ids)
        model.geom_conaffinity[fingers] *= can_touch
        stepper.reset()
        return sum(stepper.step(("push",))[0] > 0 for _ in range(20))

    assert (count_rewarded_pushes(can_touch=True), count_rewarded_pushes(can_touch=False)) == (4, 0)


def test_blocks_are_teleported_only_between_missions():
    rig, trajectories = TabletopHarness("conveyor-physics", decisions=80, decision={"experts": "random"}), {}
    blocks = rig.world.scene.boxes
    rig.probes.append(
        lambda: trajectories.setdefault(rig.executive.context.episode, []).append(
            list(map(rig.get_box_position, blocks))
        )
    )
    rig.run()
    assert len(trajectories) == 3
    assert max(abs(np.diff(trajectory, axis=0)).max() for trajectory in trajectories.values()) < 0.2


def test_habit_from_discrete_conveyor_transfers_to_physics(tmp_path):
    def run_for_reward(name, decisions, **overrides):
        scenario = habitree.load(name, overrides={"decisions": decisions, **overrides})
        return scenario.executive(0, memory=tmp_path / "memory").run().reward

    run_for_reward("conveyor", 2000)
    # a random policy earns 0.047 per decision
    assert run_for_reward("conveyor-physics", 60, decision={"experts": "habit"}) > 0.14 * 60


def test_arm_paused_over_belt_stays_stationary_and_resumes():
    rig = TabletopHarness("conveyor-physics", decisions=90, decision={"experts": "random"})
    while rig.get_link_positions()[-1, 1] < -0.03 or rig.clock.now() == 0:
        assert rig.executive.tick()
    rig.executive.pause()
    paused_positions = rig.get_link_positions()
    rig.run_until(rig.clock.now() + 12)
    assert abs(rig.get_link_positions() - paused_positions).max() < 0.002
    rig.executive.resume()
    rig.run()
    assert any(decision.reward > 0 for decision in rig.decisions[-50:])
