"""Exact policy evaluation for banded transition matrices, such as those of chains and inventories."""

import numpy as np

from habitree.decision.mdp.incremental_backup import Graph
from habitree.decision.mdp.kernels import Array, kernel, no_alloc_kernel, signed, unsigned

MAX_BANDWIDTH_PER_OUTCOME = 10  # in states, per outcome of an average row
MAX_BANDWIDTH = 256


def has_narrow_band(graph: Graph, states: Array) -> bool:
    """Return whether the rows of all actions of `states` lie in a narrow band."""
    action_count = graph.rewards.shape[1]
    actions = np.tile(np.arange(action_count), len(states))
    return _is_bandwidth_small(*_measure_band(graph, np.repeat(states, action_count), actions))


def solve_banded(graph: Graph, values: Array, policy: Array, gamma: float) -> bool:
    """If the rows of `policy` lie in a narrow band, write its exact values to `values` and return True."""
    lower, upper, mean_outcome_count = _measure_band(graph, np.arange(len(values)), policy)
    if is_small := _is_bandwidth_small(lower, upper, 2 * mean_outcome_count):
        _solve_by_elimination(graph, policy, lower, upper, gamma, values)
    return is_small


def _is_bandwidth_small(lower: int, upper: int, mean_outcome_count: float) -> bool:
    return lower + upper <= min(MAX_BANDWIDTH_PER_OUTCOME * mean_outcome_count, MAX_BANDWIDTH)


@no_alloc_kernel
def _measure_band(graph: Graph, states: Array, actions: Array) -> tuple[int, int, float]:
    """Return the lower bandwidth, upper bandwidth and mean outcome count of the rows (states[i], actions[i])."""
    lower = upper = outcome_count = 0
    for pair_index, state in enumerate(states):
        row, lowest, highest = unsigned(state * graph.rewards.shape[1] + actions[pair_index]), state, state
        for outcome in range(unsigned(graph.starts[row]), unsigned(graph.ends[row])):
            lowest, highest = min(lowest, signed(graph.targets[outcome])), max(highest, signed(graph.targets[outcome]))
        lower, upper = max(lower, state - lowest), max(upper, highest - state)
        outcome_count += signed(graph.ends[row]) - signed(graph.starts[row])
    return lower, upper, outcome_count / len(states)


@kernel
def _solve_by_elimination(graph: Graph, policy: Array, lower: int, upper: int, gamma: float, values: Array) -> None:
    """Solve (I - γP) V = R by Gaussian elimination, given the `lower` and `upper` bandwidths.

    The matrix is diagonally dominant, so no pivoting is needed.
    """
    triangle, band_row = np.empty((len(values), upper)), np.zeros(lower + upper + 1)
    lengths = np.empty(len(values), np.int64)  # the number of entries in use in each row of the upper `triangle`
    for state, action in enumerate(policy):
        row, length = unsigned(state * graph.rewards.shape[1] + action), 0
        band_row[lower], total = 1, graph.rewards[state, action]
        for outcome in range(unsigned(graph.starts[row]), unsigned(graph.ends[row])):
            offset = signed(graph.targets[outcome]) - state
            band_row[unsigned(lower + offset)] -= gamma * graph.probabilities[outcome]
            length = max(length, offset)
        for column in range(max(0, lower - state), lower):
            pivot = unsigned(state - lower + column)
            factor, band_row[unsigned(column)] = band_row[unsigned(column)], 0.0
            total, length = total - factor * values[pivot], max(length, lengths[pivot] + column - lower)
            for offset in range(lengths[pivot]):
                band_row[unsigned(column + 1 + offset)] -= factor * triangle[pivot, offset]
        scale = 1 / band_row[lower]
        values[state], lengths[state] = total * scale, length
        for offset in range(length):
            entry = unsigned(lower + 1 + offset)
            triangle[state, offset], band_row[entry] = band_row[entry] * scale, 0.0
    for state in range(len(values) - 1, -1, -1):  # back substitution
        total = values[unsigned(state)]
        for offset in range(lengths[unsigned(state)]):
            total -= triangle[unsigned(state), offset] * values[unsigned(state + 1 + offset)]
        values[unsigned(state)] = total
