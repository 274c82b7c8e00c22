"""Each learner's update equation, checked against precomputed values."""

import math
import random

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import habitree
from habitree.decision.config.settings import EXPERTS
from habitree.decision.learners.actor_critic import TdZero
from habitree.decision.learners.value_iteration import select_most_visited
from habitree.decision.mdp.action_selection import compute_probabilities, sample_index
from tests.scenario_runner import run_scenario

LEARNERS = [name for name in EXPERTS.built_in if name not in ("htn", "planner", "random", "explorer")]


def train_agent(expert, transitions, actions=2, gamma=0.5, options=None, **parameters):
    section = {expert.replace("-", "_"): parameters}
    agent = habitree.Agent(actions=actions, experts=[expert], gamma=gamma, **section, **options or {})
    for transition in transitions:
        agent.learn(*transition)
    return agent


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=6),
    st.floats(0, 1e308),
    st.booleans(),
    st.floats(0, 1, exclude_max=True),
)
def test_softmax_is_stable_at_any_temperature(values, temperature, relative, sample):
    distribution = compute_probabilities(np.array(values), temperature, relative, 0.0)
    assert distribution.sum() == pytest.approx(1)
    assert distribution[np.argmax(values)] == distribution.max()
    assert distribution[sample_index(distribution, sample)] > 0


def test_softmax_and_epsilon_greedy_give_expected_probabilities():
    assert compute_probabilities(np.array([0, math.log(3)]), 1.0, False, 0.0) == pytest.approx([0.25, 0.75])
    assert compute_probabilities(np.array([1.0, 0, 1, 0]), 0.0, False, 0.2) == pytest.approx([0.45, 0.05, 0.45, 0.05])


def test_q_learning_bootstraps_from_initial_value_until_all_actions_are_tried():
    agent = train_agent("q-learning", [("b", 0, -4, "z", True), ("a", 0, 1, "b")], alpha=0.5)
    assert agent.values("a") == [0.5, 0]
    agent.learn("b", 1, -8, "z", True)
    agent.learn("a", 1, 0, "b")
    assert agent.values("a") == [0.5, 0.5 * 0.5 * -2]


def test_masked_action_is_excluded_from_selection_and_targets():
    agent = train_agent("q-learning", [], actions=3, alpha=1, epsilon=1)
    assert {agent.act("b", allowed=[0, 2]) for _ in range(50)} == {0, 2}
    for step in [("b", 0, -4, "z", True), ("b", 2, -2, "z", True), ("a", 0, 0, "b")]:
        agent.learn(*step)
    assert agent.values("a")[0] == -1


def test_sarsa_bootstraps_from_next_executed_action():
    agent = train_agent(
        "sarsa", [("b", 0, 8, "z", True), ("b", 1, 2, "z", True), ("a", 0, 1, "b"), ("b", 1, 2, "z", True)], alpha=1
    )
    assert agent.values("a")[0] == 1 + 0.5 * 2


def test_monte_carlo_averages_first_visit_returns():
    agent = train_agent("monte-carlo", [("a", 0, 1, "a"), ("a", 0, 2, "b"), ("b", 1, 8, "z", True)])
    assert agent.values("a")[0] == 1 + 0.5 * 2 + 0.25 * 8
    agent.learn("a", 0, 0, "z", True)
    assert agent.values("a")[0] == 2
    agent.learn("c", 0, 1, "b", truncated=True)
    assert agent.values("c")[0] == 1 + 0.5 * 8


def test_td_zero_and_actor_critic_follow_td_error():
    critic = TdZero(alpha=0.5, gamma=0.5)
    assert [critic.learn("b", 4, "z", True), critic.learn("a", 1, "b")] == [4, 2]
    assert critic.values == {"b": 2, "a": 1}
    agent = train_agent(
        "actor-critic", [("b", 0, 4, "z", True), ("a", 1, 1, "b"), ("a", 0, 0, "z", True)], alpha=0.5, beta=0.1
    )
    assert agent.values("a") == pytest.approx([-0.1, 0.2])


def test_linear_q_divides_error_among_active_inputs():
    agent = train_agent("q-learning", [({"p", "q"}, 0, 3, {"r"}, True)], network=True, alpha=0.5)
    assert [agent.values(state)[0] for state in ({"p", "q"}, {"p"}, {"r"})] == [1.5, 1.0, 0.5]
    agent.learn({"r"}, 1, 0, {"p"})
    assert agent.values({"r"})[1] == 0.5 * 0.5 * 1.0
    tuple_agent = train_agent("q-learning", [((1, 1, 0), 0, 3, (0, 0, 0), True)], network=True, alpha=0.5)
    assert tuple_agent.values(np.array([1, 0, 0]))[0] == 1.0


CHAIN = [("a", 0, 0, "b"), ("b", 0, 0, "c"), ("c", 0, 8, "z", True)]


def test_dyna_and_prioritized_sweeping_propagate_reward_immediately():
    assert train_agent("q-learning", CHAIN, alpha=1).values("a")[0] == 0
    dyna = train_agent("dyna-q", CHAIN, alpha=1, steps=100)
    assert (dyna.values("a")[0], dyna.effort) == (2, 303)
    assert [train_agent("prioritized-sweeping", CHAIN, steps=steps).values("a")[0] for steps in (2, 3)] == [0, 2]


def test_r_max_is_optimistic_below_visit_threshold():
    agent = train_agent("r-max", [("a", 0, 0, "z", True), ("a", 1, 1, "b")], visits=2, max_reward=3)
    assert agent.values("a") == [6, 6]
    for step in [("a", 0, 2, "z", True), ("a", 1, 1, "b"), ("a", 0, -50, "z", True)]:
        agent.learn(*step)
    assert agent.values("a") == [1, 1 + 0.5 * 6]


def test_kalman_q_follows_filter_equations():
    noise = {"process_noise": 0.0, "observation_noise": 1.0}
    steps = [("b", 0, 4, "z", True), ("a", 0, 1, "b")]  # Q(b) = 2 with variance 1/2; then δ = 2 with variance 17/8
    for covariance, expected_b in (("diagonal", 2), ("full", 2 - 0.25 * 2 * 8 / 17)):
        agent = train_agent("kalman-q", steps, covariance=covariance, **noise)
        assert (agent.values("a")[0], agent.values("b")[0]) == pytest.approx((2 * 8 / 17, expected_b))
        assert agent.experts["kalman-q"].variances("a", range(2)) == pytest.approx([9 / 17, 1])


FORK = [("b", 0, 8, "z", True), ("a", 0, 1, "c"), ("a", 0, 1, "b"), ("a", 0, 1, "b"), ("a", 0, 2, "b")]


@pytest.mark.parametrize(
    ("variant", "expected"),
    [
        ({"estimate": "strength", "alpha": 0.5}, 2 + 0.5 * 8 * 0.875 / 1.375),
        ({"estimate": "strength", "alpha": 0.5, "backup": "max"}, 0.5 * 8 * 0.875 / 1.375),
        ({"estimate": "window", "window": 3}, 2 + 0.5 * 8),
        ({"estimate": "window", "window": 4, "initial": 0.01}, 2 + 0.5 * (0.75 * 8 + 0.25 * 0.01)),
    ],
)
def test_value_iteration_variant_gives_expected_value(variant, expected):
    assert train_agent("model", FORK, planning="passes", reward="last", **variant).values("a")[0] == pytest.approx(
        expected
    )


def test_arrival_reward_applies_to_all_incoming_transitions():
    agent = train_agent("model", [("a", 0, 4, "b"), ("c", 0, 1, "b")], planning="passes", reward="arrival")
    assert agent.values("a")[0] == 1


def test_warm_start_reduces_effort_and_budget_stops_planning_between_sweeps():
    chain = [(n, 0, n == 9, n + 1, n == 9) for n in range(10)]
    efforts = []
    for options, keep in (({}, True), ({}, False), ({"budget": 15, "seconds_per_effort": 1}, False)):
        agent = train_agent("model", chain, gamma=0.9, options=options, planning="passes", keep=keep)
        agent.act(0)
        agent.learn(*chain[0])
        initial_effort = agent.effort
        agent.act(0)
        efforts.append(agent.effort - initial_effort)
    assert efforts == [10, 110, 20]


def test_focus_selects_most_visited_states():
    visits = np.array([0, *[1] * 40, *[100] * 20], float)
    frequencies = visits[1:] / visits.sum()
    weight = 1 / (1 + math.exp(-0.25 * 10))
    row_count = round((1 - weight + weight * -(frequencies @ np.log2(frequencies)) / math.log2(60)) * 60)
    assert select_most_visited(visits, True).tolist() == [*range(1, row_count - 19), *range(41, 61)]
    assert len(select_most_visited(visits[:11], True)) == 10


def test_explorer_reaches_deeper_states_than_random_policy():
    def measure_max_state(expert):
        agent, state, max_state = habitree.Agent(30, 3, experts=[expert]), 0, 0
        for _ in range(1200):
            action = agent.act(state)
            next_state = min(state + 1, 29) if action == state % 3 else 0
            agent.learn(state, action, 0, next_state)
            state, max_state = next_state, max(max_state, next_state)
        return max_state

    assert measure_max_state("explorer") == 29 > 2 * measure_max_state("random")


def test_novelty_bonus_is_added_to_reward_and_decays():
    steps = [("a", 0, 0, "z", True)] * 3 + [("a", 1, 1, "z", True)]
    assert train_agent("q-learning", steps, options={"novelty": 2}, alpha=1).values("a") == pytest.approx(
        [2 / 3**0.5, 2]
    )


@pytest.mark.parametrize("expert", LEARNERS)
def test_every_learner_solves_frozen_lake(expert):
    env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    agent, final_rewards = habitree.Agent.for_env(env, experts=[expert], seed=0), []
    for episode in range(600):
        state, is_done = env.reset(seed=episode)[0], False
        while not is_done:
            action = agent.act(state)
            next_state, reward, terminated, truncated, _ = env.step(action)
            agent.learn(state, action, reward, next_state, terminated, truncated)
            state, is_done = next_state, terminated or truncated
        final_rewards.append(reward)
    assert sum(final_rewards[-100:]) > 70


@pytest.mark.parametrize("expert", [*LEARNERS, "explorer"])
def test_every_learner_handles_new_states_and_actions(expert):
    rng, agent = random.Random(0), habitree.Agent(actions=40, experts=[expert])
    state = frozenset()
    for _ in range(1500):
        allowed = rng.sample(range(40), rng.randint(1, 9))
        action, next_state = agent.act(state, allowed), frozenset(rng.sample("abcdefghijk", rng.randint(0, 3)))
        assert action in allowed
        agent.learn(state, action, rng.gauss(0, 1), next_state, rng.random() < 0.1)
        state = next_state
    agent.act(state, allowed)
    assert np.flatnonzero(np.isfinite(agent.values(state))).tolist() == sorted(allowed)
    _, decisions = run_scenario("clean-table", decisions=60, decision={"experts": expert})
    assert [decision.outcome.value != "refused" for decision in decisions] == [True] * 60


def test_chapter_6_preset_is_unmasked_and_uses_facts_as_features():
    summary, _ = run_scenario("clean-table", decisions=100, decision={"preset": "chapter-6", "experts": "habit"})
    assert summary.failed_actions > 40
    executive = habitree.load("conveyor", overrides={"decision.preset": "chapter-6", "decisions": 300}).executive()
    executive.run()
    assert np.count_nonzero(executive.context.meta.experts["habit"].weights.any(axis=1)) == 17
