"""Modified policy iteration with action elimination, for fast-mixing or banded problems.

With d = TV - V, MacQueen's bounds put the optimum between TV + γ min d / (1 - γ) and TV + γ max d / (1 - γ), so the
stopping criterion only needs a small span of d.
"""

import numpy as np

from habitree.decision.mdp.incremental_backup import Graph, compute_expectation
from habitree.decision.mdp.kernels import Array, kernel, no_alloc_kernel, unsigned
from habitree.decision.solvers.banded import solve_banded
from habitree.decision.solvers.policy_chain import PolicyChain, apply_chain, build_chain, update_chain

SPAN_REDUCTION = 0.5  # the factor by which an evaluation should reduce the span; much lower once the policy is stable
MAX_CONTRACTION_RATE = 0.96  # the span ratio between consecutive sweeps above which this method is abandoned
MAX_ITERATIONS = 150
MIN_ELIMINATION_LENGTH = 7  # the mean outcome count of a row, below which testing a bound costs more than a backup


def run_modified_policy_iteration(
    graph: Graph, values: Array, policy: Array, gamma: float, threshold: float, is_banded: bool
) -> bool:
    """Run modified policy iteration in place.

    Args:
        graph: The problem.
        values: On entry, the best reward of each state.
        policy: On entry, the actions that have those rewards.
        gamma: Discount factor, below 1.
        threshold: The Bellman residual that guarantees the tolerance.
        is_banded: Whether to try exact evaluation by the banded solver.

    Returns:
        True if the problem is solved, or False if convergence is too slow.
    """
    chain, (state_count, action_count) = build_chain(graph, policy), graph.rewards.shape
    padded_values, padded_old_values, buffer = np.zeros((3, len(chain.rewards)))
    new_values, old_values, old_policy = padded_values[:state_count], padded_old_values[:state_count], policy.copy()
    has_long_rows = graph.ends[-1] >= MIN_ELIMINATION_LENGTH * graph.rewards.size
    q_bounds = graph.rewards.copy() if has_long_rows else None  # for `old_values`, Q(s,a) ≤ q_bounds[s, a] + shift
    new_values[:], shift, span, reduction, rate = values, 0.0, np.ptp(values), SPAN_REDUCTION, 1.0
    for _ in range(MAX_ITERATIONS):
        target_span, max_sweeps = max(reduction * span, threshold), 12 + 3 * action_count
        is_exact = is_banded and solve_banded(graph, new_values, policy, gamma)
        if not is_exact:
            rate = _evaluate_chain(chain, padded_values, new_values, buffer, gamma, target_span, max_sweeps, rate)
        if rate == np.inf:
            return False
        padded_values, padded_old_values, new_values, old_values = (
            padded_old_values,
            padded_values,
            old_values,
            new_values,
        )
        if q_bounds is None:
            _back_up_all_actions(graph, old_values, gamma, new_values, policy)
        else:
            shift += gamma * _find_difference_range(old_values, new_values)[1]
            apply_chain(chain, old_values, gamma, padded_values)
            _back_up_candidates(graph, old_values, gamma, new_values, policy, q_bounds, shift)
        low, high = _find_difference_range(new_values, old_values)
        if gamma * (span := high - low) <= 2 * threshold:
            values[:] = new_values + gamma / (1 - gamma) * (low + high) / 2
            return True
        changed_states = np.flatnonzero(policy != old_policy)
        update_chain(graph, chain, policy, changed_states)
        old_policy[:], reduction = policy, SPAN_REDUCTION * min(1.0, max(0.01, 4 * len(changed_states) / state_count))
    return False


@kernel
def _evaluate_chain(
    chain: PolicyChain, padded_values: Array, values: Array, buffer: Array,
    gamma: float, target_span: float, max_sweeps: int, rate: float,
) -> float:  # fmt: skip
    """Sweep until the predicted span of the next change is within `target_span`.

    `values` is a view of `padded_values`, and `rate` is the expected contraction of the span per sweep.

    Returns:
        The measured rate, or infinity if convergence is too slow.
    """
    spans, old, new = np.empty(max_sweeps), buffer, padded_values
    for sweep in range(max_sweeps):
        old, new = new, old
        apply_chain(chain, old, gamma, new)
        low, high = _find_difference_range(new[: len(values)], old)
        spans[sweep], window = high - low, min(sweep, 5)
        rate = (spans[sweep] / spans[sweep - window]) ** (1 / window) if window else rate
        if rate * spans[sweep] <= target_span:
            break
        if 3 * sweep >= max_sweeps and rate > MAX_CONTRACTION_RATE:
            return np.inf
    for state in range(len(values)):
        values[state] = new[state] + gamma / (1 - gamma) * (low + high) / 2
    return rate


@no_alloc_kernel
def _find_difference_range(values: Array, other: Array) -> tuple[float, float]:
    """Return the minimum and maximum of `values` - `other`."""
    low = high = other_low = other_high = values[0] - other[0]
    for state in range(unsigned((len(values) + 1) // 2)):  # from both ends, since each comparison waits for the last
        first, last = values[state] - other[state], unsigned(len(values) - 1) - state
        low, high = min(low, first), max(high, first)
        other_low, other_high = min(other_low, values[last] - other[last]), max(other_high, values[last] - other[last])
    return min(low, other_low), max(high, other_high)


@no_alloc_kernel
def _back_up_all_actions(graph: Graph, values: Array, gamma: float, new_values: Array, policy: Array) -> None:
    """Write the backup of each state to `new_values`, and its best action to `policy`. The rows are contiguous."""
    (state_count, action_count), row, outcome = graph.rewards.shape, unsigned(0), unsigned(graph.starts[0])
    for state in range(state_count):
        best_value, best_action = -np.inf, unsigned(0)
        for action in range(unsigned(action_count)):
            total, end, row = 0.0, unsigned(graph.ends[row]), row + unsigned(1)
            while outcome < end:
                total += graph.probabilities[outcome] * values[graph.targets[outcome]]
                outcome += unsigned(1)
            value = graph.rewards[state, action] + gamma * total
            best_action += (action - best_action) * unsigned(value > best_value)  # branchless
            best_value = max(best_value, value)
        new_values[state], policy[state] = best_value, best_action


@no_alloc_kernel
def _back_up_candidates(
    graph: Graph, values: Array, gamma: float, new_values: Array, policy: Array, q_bounds: Array, shift: float
) -> None:
    """Improve `policy` and its backups in `new_values`, skipping the actions whose upper bound is no better."""
    state_count, action_count = graph.rewards.shape
    for state in range(state_count):
        best_value, best_action = new_values[state], unsigned(policy[state])
        q_bounds[state, best_action] = cutoff = best_value - shift
        for action in range(unsigned(action_count)):
            if q_bounds[state, action] > cutoff:
                row = unsigned(state * action_count) + action
                value = graph.rewards[state, action] + gamma * compute_expectation(graph, values, row)
                q_bounds[state, action] = value - shift
                best_action += (action - best_action) * unsigned(value > best_value)
                best_value = max(best_value, value)
        new_values[state], policy[state] = best_value, best_action
