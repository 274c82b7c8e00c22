"""`solve`, which selects a method for an MDP, and `Solution`, which supports incremental repair after a change."""

from typing import Any

import numpy as np

from habitree.common.errors import InputError
from habitree.decision.mdp.incremental_backup import (
    Graph,
    UpdateQueue,
    add_edge,
    add_edge_once,
    enqueue_state,
    process_queue,
)
from habitree.decision.mdp.kernels import Array, inline_kernel, kernel, no_alloc_kernel, signed, unsigned
from habitree.decision.solvers.banded import has_narrow_band
from habitree.decision.solvers.gauss_seidel import solve_gauss_seidel
from habitree.decision.solvers.modified_policy_iteration import run_modified_policy_iteration
from habitree.decision.solvers.validation import check_parameters, check_precision, read_graph, to_index_array

MAX_QUEUE_SWEEPS = 20  # the cost of queued backups, in full sweeps, after which a change is treated as global
MAX_SPARSE_FRACTION = 0.35  # rewards are sparse if at most this fraction of the states differ from the median
SAMPLE_SIZE = 33  # the number of states from which the structure of a problem is estimated
SAMPLE_FRACTIONS = np.arange(SAMPLE_SIZE) * 0.6180339887 % 1  # low discrepancy, and not aligned with a grid's borders
BALL_SIZE, BALL_RADIUS = 4096, 8  # a graph mixes fast if BALL_SIZE states can be reached in BALL_RADIUS steps
BALL_SCALE = 40  # rewards are distant if there are over (ball size / BALL_SCALE)³ states for each rewarded state


class Solution:
    """The solution of a Markov decision process.

    Attributes:
        values: The value of each state, within `tolerance` of the optimum.
        policy: An action for each state, greedy with respect to `values`.
        method: The name of the algorithm that was used.
    """

    def __init__(self, values: Array, policy: Array, action_count: int, gamma: float, tolerance: float) -> None:
        self.values, self.policy = values, policy
        self.gamma, self.tolerance = gamma, tolerance
        self.method = ""
        self._shape = len(values), action_count
        self._threshold = tolerance * (1 - gamma) * 0.99  # the Bellman residual that guarantees the tolerance
        self._queue: UpdateQueue | None = None

    def __repr__(self) -> str:
        return f"<Solution for {len(self.values):,} states, within {self.tolerance:g}, by {self.method}>"

    def repair(self, transitions: Any, rewards: Any, states: Any = None, budget: int | None = None) -> bool:
        """Update `values` and `policy` in place after a change of the model.

        Args:
            transitions: The new transition probabilities, as for `solve`.
            rewards: The new expected rewards, of unchanged shape.
            states: All states whose rows have changed. By default, any may have.
            budget: The number of state-action backups after which to stop. By default, unlimited.

        Returns:
            Whether the tolerance holds again. If not, call again with `states=[]` to continue.

        Raises:
            InputError: An argument is invalid, or the values diverge.
        """
        if budget is not None and not 0 <= budget < 2**62:
            raise InputError(f"budget must be a number of backups, not {budget!r}")
        if np.shape(rewards) != self._shape:
            raise InputError(f"rewards must keep the shape {self._shape}, not {np.shape(rewards)}")
        state_count, action_count = self._shape
        if not self.values.shape == self.policy.shape == (state_count,):
            raise InputError(f"the solution's values and policy must keep the shape {(state_count,)}")
        states = np.arange(state_count) if states is None else to_index_array("states", states, state_count)
        graph = read_graph(transitions, rewards, states)
        if self.gamma == 1:  # the residual does not bound the error, so a local update is not possible
            solution = solve(transitions, rewards, 1, self.tolerance)
            self.values[:], self.policy[:] = solution.values, solution.policy
            return True
        if self._queue is None:
            self._queue = _create_queue(graph)
        else:
            first_rows = states * action_count
            outcome_count = int((graph.ends[first_rows + action_count - 1] - graph.starts[first_rows]).sum())
            self._queue = self._queue.reserve_capacity(state_count, self._queue.edge_count + outcome_count)
            _add_missing_edges(graph, self._queue, states)
        return self._propagate_changes(graph, self._queue, states, budget)

    def _propagate_changes(
        self, graph: Graph, queue: UpdateQueue, stale_states: Array, budget: int | None = None
    ) -> bool:
        _enqueue_states(queue, stale_states)
        max_backups = MAX_QUEUE_SWEEPS * graph.rewards.size if budget is None else int(budget)
        process_queue(graph, queue, self.values, self.policy, self.gamma, self._threshold, 0.0, max_backups)
        if budget is None and not queue.is_empty:
            solve_gauss_seidel(graph, self.values, self.policy, self.gamma, self._threshold)
            queue.clear()
        check_precision(self.values, self._threshold)
        return queue.is_empty


def solve(transitions: Any, rewards: Any, gamma: float = 0.95, tolerance: float = 1e-3) -> Solution:
    """Solve a Markov decision process with the method that suits its structure.

    Args:
        transitions: A sparse matrix or dense array whose row s * A + a holds P(·|s,a), or an array of shape (S, A, S).
        rewards: Expected rewards, of shape (S, A). A reward of -inf forbids the action.
        gamma: Discount factor, from 0 to 1.
        tolerance: Maximum error of any value.

    Returns:
        The optimal values and a greedy policy.

    Raises:
        InputError: An argument is invalid, or the values diverge.
    """
    gamma, tolerance = check_parameters(gamma, tolerance)
    graph = read_graph(transitions, rewards)
    state_count, action_count = graph.rewards.shape
    if gamma == 1:
        from habitree.decision.solvers.undiscounted import solve_undiscounted

        solution = Solution(*solve_undiscounted(graph, tolerance), action_count, gamma, tolerance)
        solution.method = "exact policy iteration"
        return solution
    values, policy = _find_best_rewards(graph.rewards)
    solution = Solution(values, policy, action_count, gamma, tolerance)
    threshold = solution._threshold
    check_precision(values, threshold)
    sample = (SAMPLE_FRACTIONS * state_count).astype(np.int64)
    median_reward = np.sort(values[sample])[SAMPLE_SIZE // 2]
    outlier_states = np.flatnonzero(np.abs(values - median_reward) > threshold)
    is_banded = has_narrow_band(graph, sample[::4])
    is_sparse = len(outlier_states) <= MAX_SPARSE_FRACTION * state_count
    # Rewards that are far from most states need many sweeps to propagate.
    is_slow = is_sparse and (_measure_ball(graph, sample[::8]) / BALL_SCALE) ** 3 * len(outlier_states) < state_count
    if not is_slow and run_modified_policy_iteration(graph, values, policy, gamma, threshold, is_banded):
        solution.method = "modified policy iteration"
    elif is_sparse and not is_banded:
        solution.method, solution._queue = "a queue of stale states", _create_queue(graph)
        values[:] = median_reward / (1 - gamma)
        solution._propagate_changes(graph, solution._queue, outlier_states)
    else:
        solution.method = "policy iteration with ordered sweeps"
        values[:] = median_reward / (1 - gamma)
        solve_gauss_seidel(graph, values, policy, gamma, threshold, is_banded)
    check_precision(values, threshold)
    return solution


def _create_queue(graph: Graph) -> UpdateQueue:
    queue = UpdateQueue.create_empty(len(graph.rewards), len(graph.targets) + 1024)  # unused pages are not resident
    _add_all_edges(graph, queue, np.full(len(graph.rewards), -1, np.int32))
    return queue


@kernel
def _find_best_rewards(rewards: Array) -> tuple[Array, Array]:
    values, policy = np.empty(len(rewards)), np.empty(len(rewards), np.int64)
    for state in range(len(rewards)):
        best_reward, best_action = -np.inf, 0
        for action in range(rewards.shape[1]):
            best_action = action if rewards[state, action] > best_reward else best_action
            best_reward = max(best_reward, rewards[state, action])
        values[state], policy[state] = best_reward, best_action
    return values, policy


@kernel
def _measure_ball(graph: Graph, sample: Array) -> int:
    """Return the most states within BALL_RADIUS steps of one in `sample`, or all states if the graph mixes fast."""
    state_count = len(graph.rewards)
    visited, reached = np.zeros(state_count, np.bool_), np.empty(state_count + 1, np.int64)
    ball_size, max_size = min(BALL_SIZE, state_count // 2 + 1), 0
    for root in sample:
        reached[0], visited[root], expanded_count, size = root, True, 0, 1
        for _ in range(BALL_RADIUS):
            frontier, expanded_count = reached[expanded_count:size], size
            for state in frontier:
                for outcome in _get_state_outcomes(graph, state):
                    target = graph.targets[outcome]
                    if not visited[target]:
                        reached[size], visited[target], size = target, True, size + 1
                if size >= ball_size:
                    return state_count
        for state in reached[:size]:
            visited[state] = False
        max_size = max(max_size, size)
    return max_size


@inline_kernel
def _get_state_outcomes(graph: Graph, state: int) -> range:
    """Return the outcome indices of all actions of `state`, which are contiguous in a CSR matrix."""
    action_count = graph.rewards.shape[1]
    return range(unsigned(graph.starts[state * action_count]), unsigned(graph.ends[(state + 1) * action_count - 1]))


@no_alloc_kernel
def _add_all_edges(graph: Graph, queue: UpdateQueue, last_source: Array) -> None:
    for state in range(len(last_source)):
        for outcome in _get_state_outcomes(graph, state):
            target = graph.targets[outcome]
            if last_source[target] != state:
                last_source[target] = state
                add_edge(queue, state, target)


@no_alloc_kernel
def _add_missing_edges(graph: Graph, queue: UpdateQueue, states: Array) -> None:
    for state in states:
        for outcome in _get_state_outcomes(graph, state):
            add_edge_once(queue, state, signed(graph.targets[outcome]))


@no_alloc_kernel
def _enqueue_states(queue: UpdateQueue, states: Array) -> None:
    for state in states:
        enqueue_state(queue, state)
