"""Fuzz test: an Agent always selects an allowed action, and its model's values stay finite.

With NUMBA_DISABLE_JIT=1, this also checks every index in the kernels.
"""

import pickle
from random import Random

import numpy as np
import pytest

from habitree import Agent
from habitree.common.errors import NoPlanError
from habitree.decision.config.settings import ARBITERS

REWARD_SETS = [[0, 0, 0, 1], [-1], [0], [-1, -1, -100, 20], [0, -1], [1, 2, 1e-9]]
OPTIONS = [
    {"budget": 1e-9},
    {"gamma": 0},
    {"gamma": 0.999999},
    {"explore": False},
    {"model": {"memory": 1}},
    *({"model": {feature: False}} for feature in ("hope", "doubt", "analogy", "contexts")),
    *[{}] * 5,
]


@pytest.mark.parametrize(("seed", "arbiter"), list(enumerate([*ARBITERS.built_in, *["auto"] * 30])))
def test_agent_keeps_invariants_in_random_nonstationary_worlds(seed, arbiter, tmp_path):
    random = Random(seed)
    choice, uniform = random.choice, random.random
    states = [choice([n, str(n), (n, None)]) if n else None for n in range(choice([1, 2, 5, 20]))]
    actions, options = range(choice([1, 2, 4, 10])), choice(OPTIONS)
    rewards = np.multiply(choice(REWARD_SETS), choice([1, 1, 1e-320, 1e-30, 1e98]))
    mask_rate, noise_rate, override_rate, end_rate = (choice([0, 0, 0.2, high]) for high in (1, 0.5, 0.5, 1))
    worlds = [
        {s: [(choice(states), choice(rewards), uniform() < end_rate) for _ in actions] for s in states}
        for _ in range(3)
    ]
    agent = Agent(None, actions, arbiter=arbiter, seed=seed, **{"budget": 0.005, **options})
    world, state = worlds[0], states[0]
    for step in range(400):
        world = choice(worlds) if uniform() < 0.02 else world
        allowed = random.sample(actions, choice(actions) + 1) if uniform() < mask_rate else None
        try:
            action = agent.act(state, allowed)
            assert action in (allowed or actions)
        except NoPlanError:
            assert "explore" in options
            action = choice(actions)
        action = choice(actions) if uniform() < override_rate else action
        next_state, reward, terminated = world[state][choice(actions) if uniform() < noise_rate else action]
        agent.learn(state, action, reward, next_state, terminated, truncated=uniform() < 0.02)
        state = states[0] if terminated else next_state
        if uniform() < 0.05:
            assert (np.array(agent.values(choice(states), "model")) < np.inf).all()
            assert np.isfinite(agent.experts["model"].table.state_values).all()
        if uniform() < 0.003:
            agent.save(path := tmp_path / str(step))
            agent = Agent.load(path)
        if uniform() < 0.003:
            agent = pickle.loads(pickle.dumps(agent))
