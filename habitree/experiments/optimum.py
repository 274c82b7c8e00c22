"""The expected reward of the optimal policy in a world with a known model, from which regret is measured."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from habitree.common.errors import InputError
from habitree.decision.solvers import solve
from habitree.experiments.stepper import Stepper
from habitree.robots.worlds.gymnasium_env import GymnasiumSettings
from habitree.robots.worlds.transition_table import Phase, TableWorld
from habitree.scenario.loader import Scenario

HORIZON = 1e5  # decisions; with gamma = 1 - 1 / HORIZON, a state's value is HORIZON times the average reward


def compute_optimal_rewards(scenario: Scenario, seed: int, episodes: Sequence[int]) -> list[float]:
    """Compute the optimal policy's expected reward for each decision of a run.

    Args:
        scenario: A scenario with a table, arena or Gymnasium world.
        seed: The run's seed, from which an arena is generated.
        episodes: The episode number of each decision.

    Returns:
        For a table or an arena, the long-run average reward per decision. For a Gymnasium environment, the expected
        return of an episode, divided evenly among that episode's decisions.

    Raises:
        InputError: The Gymnasium environment does not expose its model.
    """
    if isinstance(scenario.world, GymnasiumSettings):
        optimal_return = _compute_optimal_return(scenario.world.model_dump_json())
        return list(optimal_return / np.bincount(episodes)[np.asarray(episodes)])
    world, optimal_rewards = Stepper(scenario, seed).world, np.zeros(len(episodes))
    assert isinstance(world, TableWorld)
    for phase in world.phases:
        optimal_rewards[phase.at :] = compute_optimal_rate(phase)
    return list(optimal_rewards)


def compute_optimal_rate(phase: Phase) -> float:
    """Return the optimal long-run average reward per decision in `phase`, with a reset after each terminal state."""
    indices = {state: index for index, state in enumerate(phase.counts)}
    action_count = max(map(len, phase.counts.values()))
    rewards, entries = np.zeros((len(indices), action_count)), []
    for state, index in indices.items():
        rows = list(phase.counts[state].values())
        for action in range(action_count):
            row = rows[action % len(rows)]  # a state with fewer actions repeats them
            for next_state, count in row.items():
                probability = count / sum(row.values())
                targets = phase.start if next_state in phase.terminal else [next_state]
                rewards[index, action] += probability * phase.rewards.get(next_state, 0.0)
                entries += [(index * action_count + action, indices[s], probability / len(targets)) for s in targets]
    scale, transitions = float(np.abs(rewards).max()) or 1.0, _build_transition_matrix(entries, *rewards.shape)
    values = solve(transitions, rewards / scale, gamma=1 - 1 / HORIZON, tolerance=0.1).values
    return scale * float(np.mean([values[indices[state]] for state in phase.start])) / HORIZON


@lru_cache(maxsize=16)
def _compute_optimal_return(settings_json: str) -> float:
    """Return the optimal expected return of a toy-text environment's episode, within its step limit if it has one."""
    with GymnasiumSettings.model_validate_json(settings_json).make_env() as env:
        max_steps, name = env.spec.max_episode_steps, env.spec.id
        model, start_probabilities = (getattr(env.unwrapped, key, None) for key in ("P", "initial_state_distrib"))
    if model is None or start_probabilities is None:
        raise InputError(f"optimum: {name} does not expose its model as `P` and `initial_state_distrib`")
    terminal, action_count = len(model), len(model[0])  # `terminal` is the index of an added absorbing state
    rewards = np.zeros((terminal + 1, action_count))
    entries = [(terminal * action_count + action, terminal, 1.0) for action in range(action_count)]
    for state, action in np.ndindex(terminal, action_count):
        for probability, next_state, reward, terminated in model[state][action]:
            rewards[state, action] += probability * reward
            entries.append((state * action_count + action, terminal if terminated else next_state, probability))
    transitions = _build_transition_matrix(entries, *rewards.shape)
    values = np.zeros(terminal + 1) if max_steps else solve(transitions, rewards, gamma=1).values
    for _ in range(max_steps or 0):
        values = (rewards + (transitions @ values).reshape(rewards.shape)).max(axis=1)
    return float(start_probabilities @ values[:terminal])


def _build_transition_matrix(entries: list[tuple[int, int, float]], state_count: int, action_count: int) -> Any:
    rows, columns, probabilities = zip(*entries, strict=True)
    return sparse.csr_matrix((probabilities, (rows, columns)), shape=(state_count * action_count, state_count))
