"""Agent.save and Agent.load."""

from random import Random

import numpy as np
import pytest

from habitree import Agent, InputError
from habitree.decision.config.settings import ARBITERS, EXPERTS

LEARNERS = [{"experts": [name]} for name in EXPERTS.built_in if name not in ("htn", "planner", "random")] + [
    {"experts": ["habit"], "preset": "chapter-7"},
    {"experts": ["model"], "preset": "chapter-6"},
    {"experts": ["model"], "preset": "chapter-8"},
    {"experts": ["kalman-q"], "kalman_q": {"covariance": "full"}},
    {"experts": ["q-learning"], "novelty": 0.5},
]


def generate_transitions(count, seed):
    rng, state = Random(seed), 0
    for _ in range(count):
        action = rng.randrange(3)
        next_state = (state + action + (rng.random() < 0.3)) % 8
        yield state, action, (next_state == 7) - 0.01 * rng.random(), next_state, next_state == 7
        state = 0 if next_state == 7 else next_state


def train_agent(agent, step_count, to_state=int):
    for state, _, _, _, _ in generate_transitions(step_count, 0):
        action = agent.act(to_state(state))
        agent.learn(to_state(state), action, float(action == state % 3), to_state((state + 1) % 7), state == 6)


def get_value_matrix(agent):
    return np.array([agent.values(state) for state in range(7)])


@pytest.mark.parametrize("options", LEARNERS, ids=str)
def test_loaded_learner_has_same_values_and_continues_identically(options, tmp_path):
    agent = Agent(8, 3, **options)
    for transition in generate_transitions(400, 1):
        agent.learn(*transition)
    before = get_value_matrix(agent)
    agent.save(tmp_path / "memory")
    loaded = Agent.load(tmp_path / "memory")
    assert before.std() > 0
    assert get_value_matrix(loaded) == pytest.approx(get_value_matrix(agent), rel=0.02, abs=1e-3)
    for transition in generate_transitions(40, 2):
        agent.learn(*transition)
        loaded.learn(*transition)
    assert get_value_matrix(loaded) == pytest.approx(
        get_value_matrix(agent), rel=0.25 if "dyna-q" in options["experts"] else 0.02, abs=1e-3
    )


@pytest.mark.parametrize("arbiter", ARBITERS.built_in)
def test_arbiter_tables_survive_round_trip(arbiter, tmp_path):
    def get_arbiter_tables(agent):
        return {name: sorted(map(repr, table.rows)) for name, table in agent._meta.arbiter.remember().items()}

    train_agent(agent := Agent(8, 3, arbiter=arbiter), 200)
    agent.save(tmp_path / "memory")
    assert get_arbiter_tables(Agent.load(tmp_path / "memory")) == get_arbiter_tables(agent)
    if arbiter in ("reward-trend", "learning-cost", "entropy-cost", "vpi", "gating"):
        assert get_arbiter_tables(agent) != get_arbiter_tables(Agent(8, 3, arbiter=arbiter))


@pytest.mark.parametrize(
    "states",
    [
        lambda n: f"room {n}\n\ud800",
        lambda n: (n, ("a", None, 0.5)),
        lambda n: {"x", (n,)},
        lambda n: np.full((2, 2), n),
    ],
    ids=["text", "tuple", "set", "array"],
)
def test_states_of_each_type_survive_round_trip(states, tmp_path):
    train_agent(agent := Agent(actions=3, experts=["q-learning"]), 100, states)
    agent.save(tmp_path / "memory")
    assert Agent.load(tmp_path / "memory").values(states(3)) == agent.values(states(3)) != [0, 0, 0]


def test_unserializable_state_leaves_previous_file_unchanged(tmp_path):
    (agent := Agent(actions=2, experts=["q-learning"])).save(path := tmp_path / "memory")
    before = path.read_bytes()
    agent.learn(range(2), 0, 1.0, 0)
    with pytest.raises(InputError, match="not a range"):
        agent.save(path)
    assert path.read_bytes() == before


def test_absent_expert_tables_are_preserved(tmp_path):
    train_agent(agent := Agent(8, 3, experts=["sarsa"]), 100)
    agent.save(first := tmp_path / "first")
    Agent.load(first, experts=["q-learning"]).save(second := tmp_path / "second")
    Agent(8, 3, experts=["q-learning"]).save(first)
    for path in first, second:
        assert get_value_matrix(Agent.load(path, experts=["sarsa"])) == pytest.approx(get_value_matrix(agent))


def test_memory_of_another_task_is_rejected(tmp_path):
    (agent := Agent(8, 3, experts=["sarsa"])).save(path := tmp_path / "memory")
    with pytest.raises(InputError, match="other states or actions"):
        Agent.load(path, actions=4)
    with pytest.raises(InputError, match="another task"):
        Agent(8, 4, experts=["sarsa"]).save(path)
    with pytest.raises(InputError, match=r"agent = Agent\.load"):
        agent.load(path)
