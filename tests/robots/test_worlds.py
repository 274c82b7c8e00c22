import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import habitree
from habitree.experiments.design import list_bundled_experiments
from habitree.experiments.environment import Environment
from habitree.experiments.stepper import Stepper
from tests.scenario_runner import run_scenario

WAIT, LOOK, PUSH = ("wait",), ("look",), ("push",)
LEVER = list_bundled_experiments()["devaluation"].parent / "worlds" / "lever-press.yaml"


def make_conveyor_stepper(seed=0, **world):
    stepper = Stepper(habitree.load("conveyor", overrides={"world": {"kind": "conveyor", **world}}), seed)
    stepper.reset()
    return stepper


@pytest.mark.parametrize(
    ("speed", "wait_count", "optimal_reward", "random_reward"), [(8, 4, 0.194, 0.046), (13.2, 2, 0.323, 0.091)]
)
def test_conveyor_rewards_match_thesis(speed, wait_count, optimal_reward, random_reward):
    stepper, rewards = make_conveyor_stepper(speed=speed), []
    while len(rewards) < 5000:  # push until a block is hit, and then wait for the next
        rewards.append(stepper.step(PUSH)[0])
        rewards += [stepper.step(WAIT)[0] for _ in range(wait_count if rewards[-1] > 0 else 0)]
    assert np.mean(rewards) == pytest.approx(optimal_reward, rel=0.02)
    action_rewards = [np.mean([stepper.step(action)[0] for _ in range(2000)]) for action in (WAIT, LOOK, PUSH)]
    assert np.mean(action_rewards) == pytest.approx(
        random_reward, rel=0.02
    )  # no action changes when the next block comes


def test_belt_speed_changes_at_shift_decision():
    stepper = make_conveyor_stepper(shift_at=100)
    hits = [stepper.step(PUSH)[0] > 0 for _ in range(200)]
    assert (sum(hits[:100]), sum(hits[100:])) == (20, 33)


def test_belt_keeps_moving_during_deliberation():
    def count_hits_in_100_seconds(deliberation_seconds):
        stepper, hits = make_conveyor_stepper(), 0
        while stepper.clock.now() < 99.99:
            hits += stepper.step(PUSH, deliberation_seconds)[0] > 0
        return hits

    assert count_hits_in_100_seconds(0.09) == 200
    assert count_hits_in_100_seconds(0.21) == pytest.approx(200 / 2.1, abs=3)


def test_observation_persists_eight_steps_and_can_be_duplicated():
    stepper = make_conveyor_stepper()
    while stepper.step(PUSH)[0] < 0:
        assert not stepper.facts
    for age in range(8):
        assert list(stepper.facts) == [("touched", str(age))]
        stepper.step(WAIT)
    assert not stepper.facts
    fact_counts = set()
    for seed in range(20):
        stepper = make_conveyor_stepper(seed)
        for _ in range(5):
            stepper.step(LOOK)
        fact_counts.add(len(stepper.facts))
    assert fact_counts == {1, 2}


class Corridor(gymnasium.Env):
    """Two states; each step has reward 1 and moves to the other. If `terminates`, the second step is terminal."""

    observation_space, action_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(1, start=3)

    def __init__(self, terminates):
        self.terminates = terminates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        return 0, {}

    def step(self, action):
        self.position = 1 - self.position
        return self.position, 1.0, self.terminates and not self.position, False, {}


gymnasium.register("Corridor-v0", Corridor, max_episode_steps=2)


@pytest.mark.parametrize(("terminates", "value"), [(True, 1.5), (False, 2.0)])
def test_truncation_is_distinguished_from_termination(load_scenario, terminates, value):
    world = {"kind": "gymnasium", "env": "Corridor-v0", "options": {"terminates": terminates}}
    executive = load_scenario("decision: {experts: habit, gamma: 0.5}", world=world, decisions=400).executive()
    decisions = []
    executive.listeners.append(decisions.append)
    executive.run()
    assert decisions[-1].episode == 200
    assert executive.context.meta.experts["habit"].table.get_best_value(
        decisions[0].state.fingerprint
    ) == pytest.approx(value)


@pytest.mark.parametrize("env", ["FrozenLake-v1", "Blackjack-v1"])
def test_gymnasium_world_is_seeded(load_scenario, env):
    scenario = load_scenario(f"world: {{kind: gymnasium, env: {env}}}", decisions=200)
    first, same, other = ([str(decision.state) for decision in run_scenario(scenario, seed)[1]] for seed in (1, 1, 2))
    assert first == same != other


@pytest.mark.parametrize(
    ("world", "cause"),
    [
        ("env: CartPole-v1", "observation space must be discrete"),
        ("env: FrozenLak-v1", "Did you mean"),
        ("env: FrozenLake-v1, options: {slippery: true}", "slippery"),
    ],
)
def test_unsupported_environment_is_rejected(get_diagnostics, world, cause):
    [diagnostic] = get_diagnostics(f"world: {{kind: gymnasium, {world}}}")
    assert cause in diagnostic


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scenario", ["conveyor", "clean-table", "fetch-coffee", LEVER])
def test_bundled_worlds_pass_gymnasium_check(scenario):
    check_env(Environment(scenario))


def test_agent_learns_clean_table_through_gymnasium():
    env = Environment("clean-table")
    agent, episode_lengths = habitree.Agent.for_env(env), []
    for _ in range(60):
        (state, info), terminated, step_count = env.reset(seed=0), False, 0
        while not terminated:
            action = agent.act(state, np.flatnonzero(info["action_mask"]))
            next_state, reward, terminated, _, info = env.step(action)
            agent.learn(state, action, reward, next_state, terminated)
            state, step_count = next_state, step_count + 1
        episode_lengths.append(step_count)
    assert min(episode_lengths[-10:]) == 7


def test_table_counts_can_be_inline(get_diagnostics):
    summary, _ = run_scenario(LEVER)
    assert summary.reward > 0.85 * 240
    assert "transitions: this key is missing" in get_diagnostics("world: {kind: table, start: a}")[0]
