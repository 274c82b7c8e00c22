"""The default `habit` and `model` experts, alone and in an Agent."""

import pickle
import random
from collections import Counter

import gymnasium
import numpy as np
import pytest

import habitree
from habitree.decision.budget import Budget
from habitree.decision.config.settings import DecisionSettings
from habitree.decision.expert import Experience, Setup, Situation
from habitree.decision.learners.q_learning import Habit
from habitree.decision.model_based.expert import Model
from habitree.domains.model.problem import Problem


def create_expert(expert_class, **settings):
    return expert_class(Setup("test", DecisionSettings(**settings), Problem(), random.Random(0)))


def create_situation(state, actions):
    return Situation(state, lambda: actions, Budget(10, 1e-5))


def test_habit_follows_q_learning_equation():
    habit = create_expert(Habit, gamma=0.5, habit={"alpha": 0.25})
    habit.learn(Experience("b", "x", 4.0, "a", terminated=True))
    habit.learn(Experience("a", "x", 1.0, "b", terminated=False))
    assert habit.table.get_value("a", "x") == 1 + 0.5 * 4
    habit.learn(Experience("a", "x", 0.0, "b", terminated=True))
    assert habit.table.get_value("a", "x") == 3 + 0.25 * (0 - 3)
    assert habit.effort == 3


@pytest.mark.parametrize("scale", [1e-9, 1, 1e12])
def test_habit_softmax_is_invariant_to_reward_scale(scale):
    habit = create_expert(Habit, habit={"temperature": 0.1})
    for action, reward in enumerate([1.0, 0.9, 5.0]):
        habit.learn(Experience(0, action, reward * scale, 0, terminated=True))
    action_counts = Counter(habit.propose(create_situation(0, (0, 1))) for _ in range(4000))
    assert action_counts[2] == 0
    assert action_counts[0] / 4000 == pytest.approx(1 / (1 + np.exp(-1)), abs=0.03)


def test_model_values_match_value_iteration():
    rng = np.random.default_rng(0)
    targets, rewards = rng.integers(6, size=(6, 2, 3)), rng.random((6, 2))
    model = create_expert(Model, gamma=0.8, model={"memory": 1e12, "tolerance": 1e-9, "hope": False, "analogy": False})
    for (state, action, _), target in np.ndenumerate(targets):
        model.learn(Experience(state, action, rewards[state, action], int(target), terminated=False))
    assert model.effort == 0
    for state in [*range(6), 0]:
        model.propose(create_situation(state, (0, 1)))
    expected = np.zeros((6, 2))
    for _ in range(200):
        expected = rewards + 0.8 * expected.max(axis=1)[targets].mean(axis=2)
    assert model.table.state_values[[model.table.get_row(s) for s in range(6)]] == pytest.approx(
        expected.max(1), abs=1e-6
    )


def run_grid_task(agent, goal, steps, size=6, scale=1.0):
    """Run on a stochastic grid that resets to state 0 after the goal. Return each step's goal flag and expert."""
    rng, state, rewards, experts = random.Random(0), 0, [], []
    for _ in range(steps):
        action = agent.act(state)
        dx, dy = [(0, 1), (1, 0), (0, -1), (-1, 0)][action if rng.random() < 0.9 else rng.randrange(4)]
        x, y = (min(max(value, 0), size - 1) for value in (state // size + dx, state % size + dy))
        next_state = 0 if state == goal else x * size + y
        agent.learn(state, action, scale * (next_state == goal), next_state)
        rewards.append(next_state == goal)
        experts.append(agent.last_expert)
        state = next_state
    return rewards, experts


@pytest.mark.parametrize("scale", [0.001, 1000])
def test_agent_switches_to_habit_and_adapts_to_moved_goal(scale):
    rewards_after_change = []
    for seed in range(8):
        agent = habitree.Agent(states=36, actions=4, seed=seed)
        rewards, experts = run_grid_task(agent, goal=35, steps=3000, scale=scale)
        assert sum(rewards[-1000:]) > 65  # the optimal policy earns about 82
        assert experts[-1000:].count("habit") > 900
        assert experts[:100].count("habit") < 20
        rewards_after_change.append(sum(run_grid_task(agent, goal=5, steps=2000, scale=scale)[0][-1000:]))
    assert np.mean(rewards_after_change) > 130  # about 148


def test_inhibited_expert_spends_no_effort():
    agent = habitree.Agent(states=36, actions=4)
    run_grid_task(agent, goal=35, steps=3000)
    effort_by_expert = Counter()
    for state in range(36):
        initial_effort = agent.effort
        agent.act(state)
        effort_by_expert[agent.last_expert] += agent.effort - initial_effort
    assert effort_by_expert.get("habit") == 0
    assert effort_by_expert["model"] > 0


def test_random_arbiter_is_uniform_and_deterministic_per_seed():
    first, repeated, other = (
        run_grid_task(habitree.Agent(36, 4, arbiter="random", seed=seed), 35, 1000) for seed in (3, 3, 4)
    )
    assert first == repeated != other
    assert 440 < first[1].count("habit") < 560


def test_agent_learns_gymnasium_environment():
    env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    agent, final_rewards = habitree.Agent.for_env(env, seed=0), []
    for episode in range(120):
        state, is_done = env.reset(seed=episode)[0], False
        while not is_done:
            action = agent.act(state)
            next_state, reward, terminated, truncated, _ = env.step(action)
            agent.learn(state, action, reward, next_state, terminated=terminated)
            state, is_done = next_state, terminated or truncated
        final_rewards.append(reward)
    assert sum(final_rewards[-20:]) == 20


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: habitree.Agent(4, 0), "actions must be a count above zero"),
        (lambda: habitree.Agent(4, 2, experts=["habbit"]), "did you mean 'habit'"),
        (lambda: habitree.Agent(4, 2, experts=["htn"]), "htn"),
        (lambda: habitree.Agent(4, 2, gamma=1.5), "gamma"),
        (lambda: habitree.Agent(4, 2).act(4), "state 4"),
        (lambda: habitree.Agent(4, 2).learn(0, -1, 0, 0), "action -1"),
        (lambda: habitree.Agent(4, 2).learn(0, 0, float("nan"), 0), "finite"),
        (lambda: habitree.Agent.for_env(gymnasium.make("CartPole-v1")), "must be discrete"),
    ],
)
def test_invalid_agent_call_raises_input_error(invalid_call, message):
    with pytest.raises(habitree.InputError, match=message):
        invalid_call()


def test_terminal_states_keep_separate_rewards():
    agent = habitree.Agent(actions=2, experts=["model"])
    for _ in range(5):
        agent.learn("edge", 0, 1.0, "goal", terminated=True)
    agent.learn("edge", 1, 0.0, "hole", terminated=True)
    assert agent.values("edge")[0] >= 1


def test_pickled_agent_continues_identically():
    agent = habitree.Agent(36, 4)
    run_grid_task(agent, goal=35, steps=300)
    clone = pickle.loads(pickle.dumps(agent))
    assert run_grid_task(clone, goal=5, steps=300) == run_grid_task(agent, goal=5, steps=300)
