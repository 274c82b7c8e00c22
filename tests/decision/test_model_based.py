"""The default learners on a range of task types, with default settings."""

from random import Random

import numpy as np
import pytest

from habitree import Agent, InputError

SIZE = 6
MOVES = [(0, 1), (1, 0), (0, -1), (-1, 0)]


def sample_move(state, action, random, slip=0.1):
    dx, dy = MOVES[action if random.random() >= slip else random.randrange(4)]
    x, y = (min(max(value, 0), SIZE - 1) for value in (state // SIZE + dx, state % SIZE + dy))
    return x * SIZE + y


def create_goal_task(goal, sample_reward=lambda random: 1.0, is_blocked=lambda state, next_state: False):
    def step(state, action, random):
        next_state = 0 if state == goal else sample_move(state, action, random)
        next_state = state if is_blocked(state, next_state) else next_state
        return next_state, sample_reward(random) * (next_state == goal), False

    return step


def run_agent(agent, step, step_count, seed=0, allowed=lambda state, random: None):
    """Run `agent`. Return three arrays by step: the reward, whether the habit acted, and the context ID."""
    random, state, rows = Random(seed), 0, []
    for _ in range(step_count):
        action = agent.act(state, allowed(state, random))
        next_state, reward, terminated = step(state, action, random)
        agent.learn(state, action, reward, next_state, terminated)
        rows.append((reward, agent.last_expert == "habit", agent.experts["model"].context))
        state = 0 if terminated else next_state
    return np.array(rows).T


@pytest.mark.parametrize(
    "sample_reward", [lambda random: 1.0, lambda random: random.random() < 0.6, lambda random: random.gauss(1, 0.2)]
)
def test_noise_does_not_trigger_change_detection(sample_reward):
    runs = [run_agent(Agent(36, 4, seed=seed), create_goal_task(35, sample_reward), 4000, seed) for seed in range(5)]
    assert sum(contexts[-1] for _, _, contexts in runs) <= 1
    assert np.mean([by_habit[-1000:] for _, by_habit, _ in runs]) > 0.9


def test_control_returns_to_planner_when_reward_is_removed():
    run_agent(agent := Agent(36, 4), create_goal_task(35), 2000)
    _, by_habit, contexts = run_agent(agent, create_goal_task(30), 100)
    detection_step = contexts.argmax()
    assert 0 < detection_step < 40
    assert by_habit[:8].mean() > 0.7
    assert not by_habit[detection_step + 1 : detection_step + 10].any()


def test_new_wall_is_detected_and_avoided():
    for seed in range(4):
        run_agent(agent := Agent(36, 4, seed=seed), create_goal_task(5), 1500, seed)
        rewards, _, contexts = run_agent(
            agent, create_goal_task(5, is_blocked=lambda s, t: s < 24 and {s % 6, t % 6} == {2, 3}), 1500
        )
        assert contexts[60] > 0
        assert rewards[-500:].sum() > 25  # the optimal policy earns about 32


@pytest.mark.parametrize("reloads", [False, True])
def test_recurring_context_restores_its_habit(reloads, tmp_path):
    results = {True: [], False: []}
    for contexts, seed in ((contexts, seed) for contexts in results for seed in range(4)):
        agent = Agent(36, 4, seed=seed, model={"contexts": contexts})
        run_agent(agent, create_goal_task(35), 1500, seed)
        run_agent(agent, create_goal_task(5), 1500, seed)
        if reloads:
            agent.save(path := tmp_path / f"{contexts}{seed}")
            agent = Agent.load(path)
        rewards, by_habit, context = run_agent(agent, create_goal_task(35), 150, seed)
        assert (context[-1] == 0) == contexts
        results[contexts].append((rewards.sum(), by_habit[50:].mean()))
    (reward, habit_rate), (baseline_reward, baseline_habit_rate) = (
        np.mean(results[key], axis=0) for key in (True, False)
    )
    assert reward > max(9, baseline_reward)
    assert habit_rate > 0.85 > baseline_habit_rate


def test_third_goal_is_found_after_wrong_context_match():
    agent = Agent(36, 4)
    for goal in (35, 5):
        run_agent(agent, create_goal_task(goal), 1500)
    rewards, _, contexts = run_agent(agent, create_goal_task(30), 1000)
    assert 0 in contexts
    assert contexts[-1] not in (0, contexts[0])
    assert rewards[-300:].sum() > 35


def test_habit_is_discarded_with_its_context():
    agent = Agent(36, 4)
    run_agent(agent, create_goal_task(35), 1500)
    for goal in (5, 35, 30, 5):
        run_agent(agent, create_goal_task(goal), 600)
        context_ids = {agent.experts["model"].context, *agent.experts["model"].list_other_contexts()}
        assert {row[0] for row in agent._meta.arbiter.remember()["responses"].rows} == context_ids


def test_planner_routes_around_withdrawn_action():
    for seed in range(3):
        run_agent(agent := Agent(36, 4, seed=seed), create_goal_task(5), 1000, seed)
        rewards = run_agent(
            agent, create_goal_task(5), 1500, seed, lambda s, _: [1, 2, 3] if s < 24 and s % 6 == 2 else None
        )[0]
        assert rewards[-500:].sum() > 24  # slipping through the wall earns 14


def test_intermittently_allowed_actions_are_not_withdrawn():
    def sample_allowed(state, random):
        return [action for action in range(4) if random.random() < 0.6] or [0]

    assert (
        min(
            run_agent(Agent(36, 4, seed=seed), create_goal_task(5), 2000, seed, sample_allowed)[0][-500:].sum()
            for seed in range(8)
        )
        > 10
    )


def test_loaded_model_does_not_treat_forbidden_action_as_untried(tmp_path):
    agent = Agent(2, 3)
    agent.learn(0, agent.act(0, [0]), 1.0, 0)
    agent.save(tmp_path / "memory")
    agent = Agent.load(tmp_path / "memory")
    agent.learn(0, 0, 1.0, 0)
    assert [row[2] for row in agent.experts["model"].remember()["pairs"].rows] == [0]


@pytest.mark.parametrize("terminated", [True, False])
def test_none_state_survives_save_and_load(terminated, tmp_path):
    agent = Agent(None, 1)
    for _ in range(2):
        for _ in range(50):
            agent.learn("here", agent.act("here"), 1.0, None, terminated)
        agent.save(tmp_path / "memory")
        agent = Agent.load(tmp_path / "memory")
    assert agent.experts["model"].context == 0


def test_model_with_cleared_outcomes_survives_save_and_load(tmp_path):
    run_agent(agent := Agent(36, 4), create_goal_task(35), 1000)
    run_agent(agent, create_goal_task(5), 100)
    rewards = [row[-2] for row in agent.experts["model"].remember()["outcomes"].rows]
    assert -np.inf in rewards
    agent.save(tmp_path / "memory")
    loaded = Agent.load(tmp_path / "memory")
    assert sorted(row[-2] for row in loaded.experts["model"].remember()["outcomes"].rows) == sorted(rewards)


def test_withdrawn_action_survives_save_and_load(tmp_path):
    agent = Agent(1, 2, experts=["model"])
    for allowed in [[0, 1], *[[0]] * 5]:
        agent.learn(0, agent.act(0, allowed), 1.0, 0)
    agent.save(tmp_path / "memory")
    rows = Agent.load(tmp_path / "memory").experts["model"].remember()["pairs"].rows
    assert [row[-1] for row in rows] == [0, np.inf]


def test_overflowing_reward_raises_input_error():
    with pytest.raises(InputError, match="within"):
        Agent(1, 1).learn(0, 0, 1e200, 0)


def test_decisions_are_invariant_to_reward_scale():
    small, large = (
        run_agent(Agent(36, 4), create_goal_task(35, lambda _, s=scale: s), 1500) for scale in (2.0**-20, 2.0**20)
    )
    assert (small[0] > 0).tolist() == (large[0] > 0).tolist()


def step_chain(state, action, random):
    """Resetting gives a small immediate reward, and advancing gives a large delayed one."""
    return (min(state + 1, 4), 10.0 * (state == 4), False) if (action == 0) ^ (random.random() < 0.2) else (0, 2, False)


def step_regulation(state, action, random):
    next_state = sample_move(state, action, random, slip=0)
    return next_state, -abs(next_state // SIZE - 4) - abs(next_state % SIZE - 3), False


def step_shortest_path(state, action, random):
    next_state = sample_move(state, action, random)
    return next_state, -1.0 * (next_state != 35), next_state == 35


@pytest.mark.parametrize(
    ("step", "actions", "min_reward"),
    [
        (step_chain, 2, 3.0),  # always resetting earns 1.6, and the optimal policy 3.7
        (step_regulation, 4, -0.7),  # the optimum is -0.5
        (step_shortest_path, 4, -0.92),
        (lambda state, action, random: (0, random.gauss([0, 0.5, 1, -1][action], 0.5), True), 4, 0.9),
        (lambda state, action, random: (0, random.gauss([-3, -2, -1, -4][action], 0.3), True), 4, -1.1),
    ],
    ids=["deceptive reward", "dense costs", "zero terminal reward", "noisy bandit", "negative-reward bandit"],
)
def test_default_agent_learns_each_task_type(step, actions, min_reward):
    assert np.mean([run_agent(Agent(36, actions, seed=s), step, 3000, s)[0][-500:] for s in range(5)]) > min_reward


def test_cost_free_no_op_does_not_stop_exploration():
    def step(state, action, random):
        return 0, (action == 1) * ((random.random() < 0.1) - 0.02), False

    assert min(run_agent(Agent(1, 2, seed=seed), step, 1500, seed)[0][-500:].sum() for seed in range(10)) > 15


def test_exploration_decays_when_no_reward_exists():
    rewards = run_agent(Agent(1, 2), lambda state, action, random: (0, -float(action), False), 8000)[0]
    assert rewards[-4000:].mean() > -0.05


def test_high_cost_action_is_not_tried_in_every_state():
    """In a corridor, action 2 always costs 100 and resets to the start."""

    def step(state, action, random):
        next_state = [min(state + 1, 30), max(state - 1, 0), 0][action]
        return next_state, -100.0 if action == 2 else -1.0, next_state == 30

    rewards = run_agent(Agent(31, 3), step, 2000)[0]
    assert (rewards == -100).sum() < 10


def test_no_op_is_abandoned_when_terminal_rewards_differ():
    def step(state, action, random):
        return (state, 0.0, False) if action == 2 else (1, float(action == 0 and random.random() < 0.8), True)

    assert min(run_agent(Agent(2, 3, seed=seed), step, 300, seed)[0].sum() for seed in range(5)) > 190


@pytest.mark.parametrize("cost", [0, 1])
def test_terminal_goal_is_found_again_after_it_moves(cost):
    def create_episodic_task(goal):
        def step(state, action, random):
            next_state = sample_move(state, action, random)
            return next_state, (next_state == goal) - cost, next_state == goal

        return step

    goal_counts = []
    for seed in range(8):
        run_agent(agent := Agent(36, 4, seed=seed), create_episodic_task(21), 1000, seed)
        goal_counts.append((run_agent(agent, create_episodic_task(30), 400, seed)[0] + cost).sum())
    assert np.mean(goal_counts) > 33  # the optimal policy reaches the goal about 70 times


@pytest.mark.parametrize(("offset", "noise"), [(1, 0), (-50, 0), (0, 0.001)])
def test_reward_offset_and_slight_noise_do_not_impair_learning(offset, noise):
    def step(state, action, random):
        next_state, reward, _ = create_goal_task(35)(state, action, random)
        return next_state, reward + random.gauss(offset, noise), False

    goal_counts = [(run_agent(Agent(36, 4, seed=s), step, 1500, s)[0][-500:] > offset + 0.5).sum() for s in range(3)]
    assert np.mean(goal_counts) > 33  # the optimal policy earns about 41


def test_small_reward_does_not_hide_distant_large_reward():
    def step(state, action, random):
        if action == 0:
            return max(state - 1, 0), 0.002 * (state == 0), False
        return min(state + (random.random() < 0.5), 6), float(state == 6), False

    assert min(run_agent(Agent(7, 2, seed=seed), step, 2000, seed)[0][-1000:].mean() for seed in range(3)) > 0.5


def test_values_omit_exploration_bonuses():
    agent = Agent(2, 3)
    for action, reward in enumerate([-2.0, -1.0]):
        agent.learn(0, action, reward, 1, True)
    values = agent.values(0, "model")
    assert values[2] < values[0] < values[1] < 0


@pytest.mark.parametrize(("state", "warning_count"), [(0.37, 1), (np.array([1, 0.2]), 1), ((2.0, "a"), 0)])
def test_fractional_float_in_state_is_reported_once(state, warning_count, caplog):
    agent = Agent(actions=2)
    agent.learn(state, agent.act(state), 0.0, state)
    assert sum("Discretize" in message for message in caplog.messages) == warning_count
