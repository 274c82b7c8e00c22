"""Tests of Gymnasium's `info["action_mask"]` in the executive, the experiment runner and `Agent`."""

import gymnasium
import numpy as np
import pytest

import habitree
from habitree.experiments.runner import run_directly

SCENARIO = "decisions: 150\nworld: {kind: gymnasium, env: MaskedRing-v0}"


class MaskedRing(gymnasium.Env):
    """The mask is random, so that no learner can infer it from the observation. The last mask allows nothing."""

    observation_space = gymnasium.spaces.Discrete(3)
    action_space = gymnasium.spaces.Discrete(4, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return 0, self.sample_info()

    def step(self, action):
        assert self.mask[action + 1], f"the masked action {action} was taken"
        self.step_count += 1
        terminated = self.step_count == 6
        info = {"action_mask": np.zeros(4, np.int8)} if terminated else self.sample_info()
        return self.step_count % 3, float(action), terminated, False, info

    def sample_info(self):
        self.mask = self.np_random.permutation(np.array([1, 1, 0, 0], np.int8))
        return {"action_mask": self.mask}


@pytest.fixture(autouse=True)
def _register_environment(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("MaskedRing-v0", MaskedRing)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)


@pytest.mark.parametrize("experts", [["habit", "model"], ["q-learning"], ["r-max"], ["sarsa"]])
def test_masked_action_is_never_attempted(load_scenario, experts):
    scenario = load_scenario(SCENARIO, **{"decision.experts": experts})
    summary = scenario.executive().run()
    assert (summary.decisions, summary.missions_done, summary.failed_actions) == (150, 25, 0)
    assert list(run_directly(scenario, 0))[-1].episode == 25


def test_mask_is_excluded_from_stored_states(load_scenario, tmp_path):
    load_scenario(SCENARIO).executive(memory=tmp_path / "memory.json").run()
    assert "masked)" not in (tmp_path / "memory.json").read_text()


@pytest.mark.parametrize(
    "select", [lambda info: info, lambda info: info["action_mask"], lambda info: info["action_mask"] == 1]
)
def test_agent_accepts_info_or_mask(select):
    env = gymnasium.make("MaskedRing-v0")
    agent, actions = habitree.Agent.for_env(env), set()
    for episode in range(20):
        (state, info), terminated = env.reset(seed=episode), False
        while not terminated:
            actions.add(action := agent.act(state, select(info)))
            next_state, reward, terminated, _, info = env.step(action)
            agent.learn(state, action, reward, next_state, terminated)
            state = next_state
    assert agent.act(0, {"prob": 1.0}) in actions == {-1, 0, 1, 2}


@pytest.mark.parametrize(
    ("mask", "message"),
    [([1, 0], "for each of 4 actions"), ([0, 2, 0, 1], "a 0 or a 1"), (1, "a 0 or a 1"), ([0] * 4, "allows no action")],
)
def test_malformed_mask_is_rejected(load_scenario, monkeypatch, mask, message):
    monkeypatch.setattr(MaskedRing, "sample_info", lambda _: {"action_mask": mask})
    with pytest.raises(habitree.InputError, match=message):
        load_scenario(SCENARIO).executive().run()
    with pytest.raises(habitree.InputError, match=message):
        habitree.Agent(3, 4).act(0, {"action_mask": mask})
