"""Textbook dynamic programming: policy evaluation, policy iteration and value iteration.

With γ = 1 the Bellman residual does not bound the error, so all three return the exact result of `solve`.
"""

from typing import Any

import numpy as np
from scipy import sparse

from habitree.common.errors import InputError
from habitree.decision.mdp.incremental_backup import Graph
from habitree.decision.mdp.kernels import Array
from habitree.decision.solvers import validation
from habitree.decision.solvers.gauss_seidel import run_sweep
from habitree.decision.solvers.solution import Solution, solve


def evaluate_policy(transitions: Any, rewards: Any, policy: Any, gamma: float = 0.95, tolerance: float = 1e-3) -> Array:
    """Compute the values of a policy: V(s) = Σ_a π(a|s) (R(s,a) + γ Σ P(s'|s,a) V(s')).

    Args:
        transitions: Transition probabilities, as for `solve`.
        rewards: Expected rewards, of shape (S, A).
        policy: An action for each state, or action probabilities of shape (S, A).
        gamma: Discount factor, from 0 to 1.
        tolerance: Maximum error of any value.

    Returns:
        The value of each state.

    Raises:
        InputError: An argument is invalid, or the values diverge.
    """
    graph = validation.read_graph(transitions, rewards)
    state_count, action_count = shape = graph.rewards.shape
    if np.shape(policy) == (state_count,):
        actions = validation.to_index_array("policy: actions", policy, action_count)
        rows, weights = np.arange(state_count) * action_count + actions, np.ones(state_count)
    elif np.shape(policy) == shape:
        probabilities = validation.to_float_array("policy", policy)
        sums = probabilities.sum(axis=1)
        if not (is_valid := (np.abs(sums - 1) <= validation.SUM_TOLERANCE) & (probabilities >= 0).all(axis=1)).all():
            raise InputError(f"policy: the probabilities of state {is_valid.argmin()} must be ≥ 0 and sum to 1")
        rows = np.flatnonzero(probabilities)
        weights = probabilities.flat[rows] / sums[rows // action_count]
    else:
        raise InputError(f"policy must have the shape {(state_count,)} or {shape}, not {np.shape(policy)}")
    if len(forbidden_rows := rows[graph.rewards.flat[rows] == -np.inf]):
        state, action = divmod(forbidden_rows[0], action_count)
        raise InputError(f"policy: action {action} is not allowed in state {state}")
    mixture = sparse.csr_array((weights, (rows // action_count, rows)), (state_count, graph.rewards.size))
    chain, chain_rewards = mixture @ validation.to_matrix(graph), mixture @ graph.rewards.ravel()
    return solve(chain, chain_rewards[:, None], gamma, tolerance).values


def value_iteration(transitions: Any, rewards: Any, gamma: float = 0.95, tolerance: float = 1e-3) -> Solution:
    """Apply V(s) ← max_a R(s,a) + γ Σ P(s'|s,a) V(s') in place, until no change exceeds `tolerance` (1 - γ).

    Args:
        transitions: Transition probabilities, as for `solve`.
        rewards: Expected rewards, of shape (S, A).
        gamma: Discount factor, from 0 to 1.
        tolerance: Maximum error of any value.

    Returns:
        The optimal values and a greedy policy.

    Raises:
        InputError: An argument is invalid, or the values diverge.
    """
    gamma, tolerance = validation.check_parameters(gamma, tolerance)
    if gamma == 1:
        return solve(transitions, rewards, gamma, tolerance)
    graph = validation.read_graph(transitions, rewards)
    state_count, action_count = graph.rewards.shape
    solution = Solution(np.zeros(state_count), np.zeros(state_count, np.int64), action_count, gamma, tolerance)
    return _sweep_until_converged(graph, solution, "value iteration")


def policy_iteration(transitions: Any, rewards: Any, gamma: float = 0.95, tolerance: float = 1e-3) -> Solution:
    """Alternate policy evaluation and greedy improvement. Final value iteration sweeps resolve near ties.

    Args:
        transitions: Transition probabilities, as for `solve`.
        rewards: Expected rewards, of shape (S, A).
        gamma: Discount factor, from 0 to 1.
        tolerance: Maximum error of any value.

    Returns:
        The optimal values and a greedy policy.

    Raises:
        InputError: An argument is invalid, or the values diverge.
    """
    gamma, tolerance = validation.check_parameters(gamma, tolerance)
    if gamma == 1:
        return solve(transitions, rewards, gamma, tolerance)
    graph = validation.read_graph(transitions, rewards)
    matrix, rewards = validation.to_matrix(graph), graph.rewards
    state_count, action_count = rewards.shape
    policy = rewards.argmax(axis=1)
    while True:
        rows = np.arange(state_count) * action_count + policy
        values = solve(matrix[rows], rewards.flat[rows][:, None], gamma, tolerance / 8).values
        q_values = rewards + gamma * (matrix @ values).reshape(rewards.shape)
        is_improved = q_values.max(axis=1) > q_values.flat[rows] + tolerance / 4  # exceeds the evaluation error
        if not is_improved.any():
            break
        policy = np.where(is_improved, q_values.argmax(axis=1), policy)
    return _sweep_until_converged(graph, Solution(values, policy, action_count, gamma, tolerance), "policy iteration")


def _sweep_until_converged(graph: Graph, solution: Solution, method: str) -> Solution:
    """Update `solution` in place until the largest change of a sweep guarantees its tolerance."""
    threshold, order, change = solution.tolerance * (1 - solution.gamma), np.arange(len(solution.values)), np.inf
    while change > threshold:
        change = run_sweep(graph, solution.values, solution.policy, order, solution.gamma)
        validation.check_precision(solution.values, threshold)
    solution.method = method
    return solution
