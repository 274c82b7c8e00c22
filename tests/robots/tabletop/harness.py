"""Test harness that measures from MuJoCo's state, independently of what the world reports."""

import mujoco
import numpy as np

import habitree
from tests.paths import EXAMPLES

STACK_SCENARIO = EXAMPLES / "tabletop" / "stack.yaml"


class TabletopHarness:
    """A simulated run. Each callback in `probes` is called after every control period."""

    def __init__(self, scenario="clean-table-physics", seed=0, **overrides):
        self.executive = habitree.load(scenario, overrides=overrides).executive(seed)
        self.world, self.clock = self.executive.context.world, self.executive.clock
        self.model, self.data = self.world.scene.model, self.world.scene.data
        self.decisions, self.probes = [], []
        self.executive.listeners.append(self.decisions.append)
        step = self.world.scene.step
        self.world.scene.step = lambda: [callback() for callback in (step, *self.probes)]
        owners = [self.model.body(body).name.partition("/")[0] for body in self.model.geom_bodyid]
        visible = np.flatnonzero(self.model.geom_group == 0)
        self._robot, self._human = ([geom for geom in visible if owners[geom] == kind] for kind in ("robot", "human"))

    def run(self):
        return self.executive.run()

    def run_until(self, end_time):
        while self.clock.now() < end_time:
            assert self.executive.tick()

    def list_failure_reasons(self):
        return [decision.reason for decision in self.decisions if decision.outcome.is_failure]

    def get_box_position(self, name):
        return self.data.body(f"box/{name}").xpos.copy()

    def are_boxes_in_bin(self):
        return all(abs(self.get_box_position(f"box{index}") - [-0.9, -0.7, 0]).max() < 0.17 for index in (1, 2, 3))

    def get_link_positions(self):
        """Return the positions of the base, forearm, wrist and hand."""
        return np.array([self.data.body(f"robot/{name}").xpos for name in ("base", "forearm", "wrist", "hand")])

    def measure_separation(self):
        """Return the minimum distance between the robot and the human."""
        model, data = self.model, self.data
        return min(mujoco.mj_geomDistance(model, data, a, b, 2, None) for a in self._robot for b in self._human)
