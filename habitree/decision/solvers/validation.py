"""Validation of the solvers' arguments, and conversion of a user's matrices to a `Graph`.

The kernels do no bounds checking, so every input must pass through this module.
"""

import math
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from habitree.common.errors import InputError
from habitree.decision.mdp.incremental_backup import Graph
from habitree.decision.mdp.kernels import Array, no_alloc_kernel, unsigned

SUM_TOLERANCE = 1e-6  # for a row's sum, so that single precision is accepted; such rows are normalised
ROUNDING_ERROR = 1e-13


def check_parameters(gamma: float, tolerance: float) -> tuple[float, float]:
    """Return `gamma` and `tolerance` as floats, or raise InputError if either is out of range."""
    if not (isinstance(gamma, Real) and 0 <= gamma <= 1):
        raise InputError(f"gamma must lie between 0 and 1, not {gamma!r}")
    if not (isinstance(tolerance, Real) and 0 < tolerance < math.inf):
        raise InputError(f"tolerance must be a finite number above zero, not {tolerance!r}")
    return float(gamma), float(tolerance)


def check_precision(values: Array, threshold: float) -> None:
    """Raise InputError if the rounding error of `values` could hide a Bellman residual of `threshold`."""
    magnitude = max(values.max(), -values.min())
    if not threshold > 2 * np.spacing(magnitude):
        raise InputError(
            f"values reach {magnitude:.3g}, so floating point cannot guarantee this tolerance; raise it, or lower gamma"
        )


def read_graph(transitions: Any, rewards: Any, states: Array | None = None) -> Graph:
    """Validate a model and convert it to a graph.

    Args:
        transitions: Transition probabilities, as for `solve`.
        rewards: Expected rewards, of shape (S, A).
        states: The states whose probabilities and rewards are checked; by default all. All indices are always checked.

    Returns:
        The graph, which shares the arguments' memory where possible.

    Raises:
        InputError: A shape, index, probability or reward is invalid.
    """
    rewards = to_float_array("rewards", rewards)
    if rewards.ndim != 2 or not rewards.size:
        raise InputError(f"rewards must have the shape (states, actions), not {rewards.shape}")
    state_count, action_count = rewards.shape
    matrix = _convert_to_csr(transitions, state_count, action_count)
    bounds, targets = (np.ascontiguousarray(a).view(f"u{a.itemsize}") for a in (matrix.indptr, matrix.indices))
    probabilities = to_float_array("transitions", matrix.data)
    if len(bounds) != rewards.size + 1 or (bounds[1:] < bounds[:-1]).any() or not bounds[-1] <= len(targets):
        raise InputError("transitions: the matrix's row pointers (indptr) are corrupt")
    if len(targets) != len(probabilities) or (len(targets) and targets.max() >= state_count):
        raise InputError(f"transitions: a next state's index is out of range for {state_count:,} states")
    graph = Graph(bounds[:-1], bounds[1:], targets, probabilities, rewards)
    row, error = _find_invalid_row(graph, np.arange(state_count) if states is None else states)
    if error > SUM_TOLERANCE:
        raise InputError(f"state {row // action_count}, action {row % action_count}: {_describe_error(graph, row)}")
    if error > ROUNDING_ERROR:
        row_sums = np.maximum(to_matrix(graph) @ np.ones(state_count), SUM_TOLERANCE)
        graph = graph._replace(probabilities=probabilities[: bounds[-1]] / np.repeat(row_sums, np.diff(matrix.indptr)))
    return graph


def to_matrix(graph: Graph) -> Any:
    """Return a copy of the transition probabilities of `graph` as a SciPy CSR array."""
    bounds = np.append(graph.starts, graph.ends[-1]).astype(np.int64)
    csr_arrays = graph.probabilities[: bounds[-1]].copy(), graph.targets[: bounds[-1]].astype(np.int64), bounds
    return sparse.csr_array(csr_arrays, (graph.rewards.size, len(graph.rewards)))


def to_float_array(name: str, array: Any) -> Array:
    """Return `array` as a contiguous float64 array, or raise InputError for the argument `name`."""
    try:
        return np.ascontiguousarray(np.asarray(array).astype(np.float64, casting="same_kind", copy=False))
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of real numbers") from None


def to_index_array(name: str, array: Any, size: int) -> Array:
    """Return `array` as a flat int64 array of indices below `size`, or raise InputError for the argument `name`."""
    indices = np.asarray(array).ravel()
    if indices.size and (indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= size):
        raise InputError(f"{name} must be integers from 0 to {size - 1}")
    return indices.astype(np.int64)


def _convert_to_csr(transitions: Any, state_count: int, action_count: int) -> Any:
    if not sparse.issparse(transitions):
        transitions = to_float_array("transitions", transitions)
        if transitions.shape == (state_count, action_count, state_count):
            transitions = transitions.reshape(-1, state_count)
    if transitions.shape != (expected_shape := (state_count * action_count, state_count)):
        raise InputError(
            f"rewards are for {state_count:,} states and {action_count:,} actions, so transitions must have the shape "
            f"{expected_shape}, not {transitions.shape}"
        )
    sparse_format = getattr(transitions, "format", None)
    if sparse_format in ("csc", "bsr"):  # SciPy converts these formats without checking their indices
        try:
            transitions.check_format()
        except ValueError as error:
            raise InputError(f"transitions: an index is out of range: {error}") from None
    return transitions if sparse_format == "csr" else sparse.csr_array(transitions)


def _describe_error(graph: Graph, row: int) -> str:
    reward, probabilities = graph.rewards.flat[row], graph.probabilities[graph.starts[row] : graph.ends[row]]
    if not reward < np.inf:
        return f"the reward is {'NaN' if np.isnan(reward) else 'infinite'}"
    if not np.isfinite(probabilities).all():
        return "a probability is NaN or infinite"
    if (probabilities < 0).any():
        return f"a probability is negative ({probabilities.min():g})"
    if graph.rewards[row // graph.rewards.shape[1]].max() == -np.inf:
        return "every action of this state has the reward -inf, so none is allowed"
    hint = "" if probabilities.any() else "; a terminal state must lead to itself, with reward 0"
    return f"the probabilities sum to {probabilities.sum():.9g}, not 1{hint}"


@no_alloc_kernel
def _find_invalid_row(graph: Graph, states: Array) -> tuple[int, float]:
    """Return the first invalid row of `states` and inf, or else 0 and the largest distance of a row's sum from 1."""
    max_error, action_count = 0.0, graph.rewards.shape[1]
    for state in states:
        has_action = False
        for action in range(action_count):
            row, reward = unsigned(state * action_count + action), graph.rewards[unsigned(state), action]
            total = absolute_total = 0.0
            for outcome in range(unsigned(graph.starts[row]), unsigned(graph.ends[row])):
                total += graph.probabilities[outcome]
                absolute_total += abs(graph.probabilities[outcome])
            error = 0.0 if reward == -np.inf and absolute_total == 0 else abs(total - 1)
            if not (error <= SUM_TOLERANCE and absolute_total - total <= ROUNDING_ERROR and reward < np.inf):
                return state * action_count + action, np.inf
            max_error, has_action = max(max_error, error), has_action or reward > -np.inf
        if not has_action:
            return state * action_count, np.inf
    return 0, max_error
