"""The Markov chain of a policy, in the sliced ELLPACK layout.

The outcomes of SLICE_HEIGHT consecutive states are interleaved and padded to one length. One loop then serves them
all, which avoids most branch mispredictions on short rows.
"""

from typing import NamedTuple

import numpy as np

from habitree.decision.mdp.incremental_backup import Graph
from habitree.decision.mdp.kernels import Array, inline_kernel, kernel, no_alloc_kernel, unsigned

SLICE_HEIGHT = unsigned(4)


class PolicyChain(NamedTuple):
    """The transitions and rewards of one action in each state.

    Attributes:
        bounds: The index of each slice's first outcome, and the total count.
        targets: The next state of each outcome.
        probabilities: The probability of each outcome, or 0 for padding.
        rewards: The expected reward of each state, padded to whole slices.
    """

    bounds: Array
    targets: Array
    probabilities: Array
    rewards: Array


@kernel
def build_chain(graph: Graph, policy: Array) -> PolicyChain:
    """Return the chain of `policy`. Each slice has capacity for any action of its states."""
    slice_rows = SLICE_HEIGHT * unsigned(graph.rewards.shape[1])
    bounds = np.zeros((len(policy) + 3) // 4 + 1, np.uint64)
    for index in range(unsigned(len(bounds) - 1)):
        width = unsigned(0)
        for row in range(index * slice_rows, min(index * slice_rows + slice_rows, unsigned(graph.rewards.size))):
            width = max(width, unsigned(graph.ends[row] - graph.starts[row]))
        bounds[index + unsigned(1)] = bounds[index] + SLICE_HEIGHT * width
    targets, probabilities = np.zeros(bounds[-1], np.uint32), np.zeros(bounds[-1])
    chain = PolicyChain(bounds, targets, probabilities, np.zeros(4 * (len(bounds) - 1)))
    update_chain(graph, chain, policy, np.arange(len(policy)))
    return chain


@no_alloc_kernel
def update_chain(graph: Graph, chain: PolicyChain, policy: Array, states: Array) -> None:
    """Copy the actions that `policy` has for `states` into `chain`."""
    for state in states:
        _set_action(graph, chain, unsigned(state), unsigned(policy[unsigned(state)]))


@inline_kernel
def _set_action(graph: Graph, chain: PolicyChain, state: int, action: int) -> None:
    """Make `action` the action of `state` in `chain`. Both indices are unsigned."""
    row, index = state * unsigned(graph.rewards.shape[1]) + action, state // SLICE_HEIGHT
    entry = chain.bounds[index] + state % SLICE_HEIGHT
    for outcome in range(unsigned(graph.starts[row]), unsigned(graph.ends[row])):
        chain.targets[entry], chain.probabilities[entry] = graph.targets[outcome], graph.probabilities[outcome]
        entry += SLICE_HEIGHT
    while entry < chain.bounds[index + unsigned(1)]:
        chain.probabilities[entry], entry = 0.0, entry + SLICE_HEIGHT
    chain.rewards[state] = graph.rewards[state, action]


@no_alloc_kernel
def apply_chain(chain: PolicyChain, values: Array, gamma: float, result: Array) -> None:
    """Write R + γ P `values` to `result`, which has the length of `chain.rewards`."""
    bounds, targets, probabilities, rewards = chain
    one, two, three = unsigned(1), unsigned(2), unsigned(3)
    entry = state = unsigned(0)
    for end in bounds[1:]:
        first = second = third = fourth = 0.0
        while entry < end:
            first += probabilities[entry] * values[targets[entry]]
            second += probabilities[entry + one] * values[targets[entry + one]]
            third += probabilities[entry + two] * values[targets[entry + two]]
            fourth += probabilities[entry + three] * values[targets[entry + three]]
            entry += SLICE_HEIGHT
        result[state] = rewards[state] + gamma * first
        result[state + one] = rewards[state + one] + gamma * second
        result[state + two] = rewards[state + two] + gamma * third
        result[state + three] = rewards[state + three] + gamma * fourth
        state += SLICE_HEIGHT
