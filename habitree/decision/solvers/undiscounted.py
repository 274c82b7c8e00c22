"""Exact policy iteration over proper policies, for problems with γ = 1.

A state is terminal if some policy can collect zero reward from it forever. Values diverge if a state cannot reach a
terminal state, or if a policy earns more by never terminating.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order
from scipy.sparse.linalg import spsolve

from habitree.common.errors import InputError
from habitree.decision.mdp.incremental_backup import Graph
from habitree.decision.mdp.kernels import Array
from habitree.decision.solvers.validation import check_precision, to_matrix

_DIVERGENCE_HINT = "so with gamma = 1 its value diverges; use a gamma below 1"


def solve_undiscounted(graph: Graph, tolerance: float) -> tuple[Array, Array]:
    """Return the optimal values and policy of `graph`. Raise InputError if they diverge or cannot meet `tolerance`."""
    matrix, rewards = to_matrix(graph), graph.rewards
    matrix.eliminate_zeros()
    state_count, action_count = rewards.shape
    states = np.arange(state_count)
    terminal_actions = _find_terminal_actions(matrix, rewards)
    is_terminal = np.asarray(terminal_actions.any(axis=1))
    allowed_rows = np.flatnonzero(rewards > -np.inf)
    next_hops = _find_next_hops(matrix[allowed_rows], allowed_rows // action_count, is_terminal)
    if (next_hops < 0).any():
        raise InputError(f"the task cannot end from state {next_hops.argmin()}, {_DIVERGENCE_HINT}")
    hop_columns = np.repeat(np.where(is_terminal, states, next_hops), action_count)
    hop_probabilities = np.reshape(matrix[np.arange(rewards.size), hop_columns], rewards.shape) * (rewards > -np.inf)
    policy = np.where(is_terminal, terminal_actions.argmax(axis=1), hop_probabilities.argmax(axis=1))
    while True:
        chain = matrix[states * action_count + policy]
        if (next_hops := _find_next_hops(chain, states, is_terminal)).min() < 0:
            raise InputError(f"rewards can be collected for ever from state {next_hops.argmin()}, {_DIVERGENCE_HINT}")
        transient, values = np.flatnonzero(~is_terminal), np.zeros(state_count)
        if len(transient):
            system = sparse.identity(len(transient)) - chain[transient][:, transient]
            values[transient] = spsolve(system.tocsc(), rewards[transient, policy[transient]])
        check_precision(values, tolerance)
        q_values = rewards + (matrix @ values).reshape(rewards.shape)
        magnitudes = np.abs(rewards) + (matrix @ np.abs(values)).reshape(rewards.shape)  # bound the rounding errors
        best_actions = q_values.argmax(axis=1)
        is_improved = q_values.max(axis=1) > values + 1e-12 * (magnitudes[states, best_actions] + np.abs(values))
        if not is_improved.any():
            return values, policy
        policy, is_terminal = np.where(is_improved, best_actions, policy), is_terminal & ~is_improved


def _find_terminal_actions(matrix: Any, rewards: Array) -> Array:
    """Return a mask of the actions that have zero reward and lead only to states with such an action."""
    mask: Array = rewards == 0
    by_target, removed_states = matrix.tocsc(), np.flatnonzero(~mask.any(axis=1))
    while len(removed_states):
        rows = by_target[:, removed_states].indices
        rows = rows[mask.flat[rows]]
        mask.flat[rows] = False
        states = np.unique(rows // rewards.shape[1])
        removed_states = states[~mask[states].any(axis=1)]
    return mask


def _find_next_hops(matrix: Any, row_states: Array, is_goal: Array) -> Array:
    """Return each state's successor on a shortest path to a goal, or a negative number if there is no path."""
    root, edges, goals = len(is_goal), matrix.tocoo(), np.flatnonzero(is_goal)  # `root` is an extra node
    heads, tails = np.append(edges.col, np.full(len(goals), root)), np.append(row_states[edges.row], goals)
    reversed_graph = sparse.csr_matrix((np.ones(len(heads)), (heads, tails)), (root + 1, root + 1))
    return breadth_first_order(reversed_graph, root)[1][:root]  # type: ignore[no-any-return]
