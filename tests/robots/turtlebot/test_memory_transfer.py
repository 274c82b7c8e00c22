"""Transfer of a memory between simulation and a real robot, which is mocked by a world without an arena."""

import numpy as np
import pytest

from habitree.common.errors import InputError
from habitree.decision.memory.file import read_memory
from habitree.robots.turtlebot.arenas import create_thesis_arena
from habitree.robots.turtlebot.base import Pose
from habitree.robots.turtlebot.navigation import NavigationWorld
from habitree.robots.turtlebot.simulator import Simulator
from tests.robots.turtlebot.fixtures import make_room

TASK = "starts: [0.45, 0.45], goal: [2, 1.5]"


class MockRealWorld(NavigationWorld):
    simulated = True
    floor, first_pose = None, None

    def __init__(self, setup):
        self.robot = Simulator(self.floor, setup.settings.profile, self.first_pose, 0)
        super().__init__(setup, self.robot)

    def sense(self):
        self.robot.advance_to(self.setup.clock.now())
        return super().sense()


@pytest.fixture
def run(load_scenario, tmp_path, monkeypatch):
    def run(floor=None, start=(0.45, 0.45)):
        """Run on the mock real `floor`, or else in the bundled arena."""
        monkeypatch.setattr(MockRealWorld, "floor", floor)
        monkeypatch.setattr(MockRealWorld, "first_pose", Pose(*start))
        kind = f"{__name__}:MockRealWorld" if floor else "turtlebot"
        scenario = load_scenario(f"include: navigation\ndecisions: 5\nworld: {{kind: '{kind}', {TASK}}}")
        executive = scenario.executive(memory=tmp_path / "memory")
        return executive.run(), executive.context.world.navigator.places.centres

    return run


def test_memory_transfers_between_simulation_and_real_robot(run, tmp_path, caplog):
    simulated_summary, places = run()
    keys = {part.key for part in read_memory(tmp_path / "memory").parts}
    real_summary, restored_places = run(create_thesis_arena().with_walls([(0.8, 0.3, 0.9, 0.6)]))  # with an added box
    assert real_summary.clock_seconds < simulated_summary.clock_seconds / 4  # nothing is mapped again
    assert np.array_equal(restored_places[: len(places)], places)
    assert np.array_equal(run()[1][: len(places)], places)
    assert {part.key for part in read_memory(tmp_path / "memory").parts} == keys
    assert caplog.messages == ["the memory's map and places were made in simulation, and are taken for this floor's"]


def test_memory_of_another_floor_is_rejected_before_robot_moves(run, tmp_path):
    run()
    saved_bytes = (tmp_path / "memory").read_bytes()
    with pytest.raises(InputError, match=r"at \(1, 1.8\), \d+% of the scan contradicts the map in the memory"):
        run(make_room(width=2.2, height=2.8), start=(1, 1.8))
    assert (tmp_path / "memory").read_bytes() == saved_bytes


@pytest.mark.parametrize("facts", ["", "facts: {alarm: }"])
def test_task_digest_depends_on_places_and_not_on_world_kind(load_scenario, facts):
    def get_task_digest(keys):
        return load_scenario(f"include: navigation\n{facts}\nworld: {{{TASK}, {keys}}}").task_digest

    assert (
        get_task_digest("kind: turtlebot")
        == get_task_digest("kind: ros, robot: burger")
        != get_task_digest("spacing: 0.3")
    )
