from random import Random

import numpy as np
import pytest

from habitree.robots.tabletop.geometry import CONTROL_PERIOD
from tests.robots.tabletop.harness import TabletopHarness


def record_speeds_and_separations(rig):
    """Run the mission, and return per period the hand speed and the initial robot-human separation."""
    hand_positions, separations = [], []
    rig.probes += [
        lambda: hand_positions.append(rig.get_link_positions()[-1]),
        lambda: separations.append(rig.measure_separation()),
    ]
    assert rig.run().missions_done == 1
    return np.linalg.norm(np.diff(hand_positions, axis=0), axis=1) / CONTROL_PERIOD, np.array(separations[:-1])


def test_arm_slows_near_human_and_stops_before_contact():
    rig = TabletopHarness(world={"human": [-1.35, -0.65], "boxes": {"box3": [0.2, -0.2]}})  # leaning over the bin
    speeds, separations = record_speeds_and_separations(rig)
    far, nearer, near = (
        speeds[(low < separations) & (separations <= high)] for low, high in [(0.6, 2), (0.25, 0.35), (0, 0.2)]
    )
    assert far.max() > 0.65
    assert nearer.max() < 0.5
    assert near.max() < 0.25
    assert separations.min() > 0.1
    stop_index = np.flatnonzero(np.diff(separations < 0.2))[0]
    stop_index += np.argmax(speeds[stop_index:] < 0.02)
    assert speeds[stop_index + 4 : stop_index + 24].max() < 0.002  # for 1 s, until the human yields


def test_arm_is_stationary_while_human_hand_is_close_in_handover():
    speeds, separations = record_speeds_and_separations(TabletopHarness())
    assert 0.01 < separations.min() < 0.05
    assert speeds[separations < 0.08].max() < 0.01


@pytest.mark.parametrize("seed", range(4))
def test_robot_never_contacts_approaching_human(seed):
    random = Random(seed)
    walks = [{"at": random.uniform(0, 15), "to": [random.uniform(-0.4, 0.3), -0.7]} for _ in range(2)]
    speeds, separations = record_speeds_and_separations(TabletopHarness(seed=seed, world={"walks": walks}))
    assert separations.min() > 0.01
    assert separations[speeds > 0.02].min() > 0.08


def test_robot_is_stationary_after_each_pause_and_resumes():
    rig, random, stopped_skills = TabletopHarness(world={"walks": [{"at": 5, "to": [2, 1]}]}), Random(0), set()
    next_pause_time = 0.7
    while rig.executive.tick():
        if rig.clock.now() > next_pause_time and rig.executive.context.supervisor.jobs:
            stopped_skills.update(job.name.partition("(")[0] for job in rig.executive.context.supervisor.jobs)
            pause_time, before = rig.clock.now(), rig.get_link_positions()
            rig.executive.pause()
            assert rig.clock.now() - pause_time < 0.6
            paused_positions = rig.get_link_positions()
            assert abs(paused_positions - before).max() < 0.06
            rig.run_until(rig.clock.now() + 0.5)
            assert abs(rig.get_link_positions() - paused_positions).max() < 0.002
            rig.executive.resume()
            next_pause_time = rig.clock.now() + random.uniform(0.3, 2.5)
    assert stopped_skills >= {"pick", "throw", "take", "approach", "go_to"}
    assert rig.executive.summary.missions_done == 1
    assert rig.are_boxes_in_bin()


def test_stopped_run_leaves_arm_stationary_holding_box():
    rig = TabletopHarness()
    rig.run_until(3)
    assert abs(rig.data.joint("robot/pan").qvel[0]) > 0.5
    rig.executive.stop()
    assert rig.executive.summary.hazard is None
    assert abs(rig.data.joint("robot/pan").qvel[0]) < 0.01
    assert rig.get_box_position("box1") == pytest.approx(rig.data.site("robot/grip").xpos, abs=0.01)


def test_cornered_human_sidesteps_robot():
    boxes = [[0.06, 0.02], [-0.12, 0.11], [0.06, 0.17], [-0.64, -0.04], [0.24, 0.05]]
    world = {"table": [1.9, 0.7], "robot": [-1.5, -0.63], "human": [-0.04, 0.62], "bin": [0.75, 1.05]}
    world["boxes"] = {f"box{index}": point for index, point in enumerate(boxes, 1)}
    speeds, separations = record_speeds_and_separations(
        TabletopHarness(seed=25, world=world, objects={"box4": "box", "box5": "box"})
    )
    assert separations.min() > 0.01
    assert separations[speeds > 0.02].min() > 0.08
