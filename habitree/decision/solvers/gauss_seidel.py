"""Policy iteration with Gauss-Seidel sweeps, for slow-mixing problems.

A full sweep improves the policy and measures the Bellman residual. The policy's linear system is then solved
directly if it has a narrow band, and otherwise by sweeps with Anderson acceleration.
"""

from itertools import cycle

import numpy as np

from habitree.decision.mdp.incremental_backup import Graph, back_up_state
from habitree.decision.mdp.kernels import Array, kernel, no_alloc_kernel, unsigned
from habitree.decision.solvers.banded import solve_banded
from habitree.decision.solvers.validation import check_precision

RESIDUAL_REDUCTION = 0.02  # the factor by which each evaluation should reduce the residual
SWEEPS_PER_BLOCK = 3  # between two extrapolations
ANDERSON_DEPTH = 6  # the number of blocks that an extrapolation combines
MAX_BLOCKS = 16  # per evaluation
MAX_STALLS = 30  # iterations without progress, after which only value iteration is used, since it always converges


def solve_gauss_seidel(
    graph: Graph, values: Array, policy: Array, gamma: float, threshold: float, is_banded: bool = False
) -> None:
    """Improve `values` and `policy` in place, from any start, until no Bellman residual exceeds `threshold`."""
    ascending = np.arange(len(values))
    min_residual, stall_count = np.inf, 0
    for order in cycle((ascending, ascending[::-1].copy())):
        residual = run_sweep(graph, values, policy, order, gamma)
        if residual <= threshold:
            return
        stall_count = 0 if residual < min_residual and stall_count < MAX_STALLS else stall_count + 1
        if residual >= min_residual or not np.isfinite(residual):
            check_precision(values, threshold)
        min_residual = min(min_residual, residual)
        if stall_count < MAX_STALLS and not (is_banded and solve_banded(graph, values, policy, gamma)):
            target_residual = max(RESIDUAL_REDUCTION * residual, threshold / 2)
            _solve_system(_build_system(graph, policy, gamma), values, target_residual)


@no_alloc_kernel
def run_sweep(graph: Graph, values: Array, policy: Array, order: Array, gamma: float) -> float:
    """Back up the states in place, in `order`, and return the largest change."""
    max_change = 0.0
    for state in order:
        value, policy[unsigned(state)] = back_up_state(graph, values, state, gamma)
        max_change, values[unsigned(state)] = max(max_change, abs(value - values[unsigned(state)])), value
    return max_change


@kernel
def _build_system(graph: Graph, policy: Array, gamma: float) -> tuple[Array, Array, Array, Array, Array]:
    """Return the linear system of `policy`: the state order, the CSR bounds, targets and weights, and the rewards.

    Self-loops are eliminated, and each state is ordered after its most probable successor.
    """
    state_count, action_count = graph.rewards.shape
    successors, scales, size = np.empty(state_count, np.uint32), np.empty(state_count), 0
    for state, action in enumerate(policy):
        row, successor, max_probability, self_loop = unsigned(state * action_count + action), unsigned(state), 0.0, 0.0
        for outcome in range(unsigned(graph.starts[row]), unsigned(graph.ends[row])):
            target, probability = unsigned(graph.targets[outcome]), graph.probabilities[outcome]
            self_loop += probability * (target == unsigned(state))
            probability *= target != unsigned(state)
            successor = target if probability > max_probability else successor
            max_probability, size = max(max_probability, probability), size + 1
        successors[state], scales[state] = successor, 1 / (1 - gamma * self_loop)
    order = _sort_successors_first(successors)
    bounds, targets, weights = np.zeros(state_count + 1, np.uint64), np.empty(size, np.uint32), np.empty(size)
    rewards, entry = np.empty(state_count), unsigned(0)
    for equation, source in enumerate(order):
        row, scale = unsigned(source * action_count + policy[source]), scales[source]
        for outcome in range(unsigned(graph.starts[row]), unsigned(graph.ends[row])):
            targets[entry] = graph.targets[outcome]
            weights[entry] = gamma * scale * graph.probabilities[outcome] * (graph.targets[outcome] != source)
            entry += unsigned(1)
        bounds[equation + 1], rewards[equation] = entry, graph.rewards[source, unsigned(policy[source])] * scale
    return order, bounds, targets, weights, rewards


@kernel
def _sort_successors_first(successors: Array) -> Array:
    order, visited, end = np.empty_like(successors), np.zeros(len(successors), np.bool_), 0
    for root in range(len(successors)):
        state, start = unsigned(root), end
        while not visited[state]:
            visited[state], order[end], end, state = True, state, end + 1, unsigned(successors[state])
        for offset in range((end - start) // 2):  # reverse the path
            order[start + offset], order[end - 1 - offset] = order[end - 1 - offset], order[start + offset]
    return order


@no_alloc_kernel
def _sweep_system(order: Array, bounds: Array, targets: Array, weights: Array, rewards: Array, values: Array) -> float:
    max_change = 0.0
    for equation in range(len(order)):
        value = rewards[equation]
        for entry in range(bounds[equation], bounds[equation + 1]):
            value += weights[entry] * values[targets[entry]]
        max_change, values[order[equation]] = max(max_change, abs(value - values[order[equation]])), value
    return max_change


def _solve_system(system: tuple[Array, Array, Array, Array, Array], values: Array, target_residual: float) -> None:
    """Sweep in blocks. After each, continue from the affine combination of recent iterates with the least residual."""
    iterates, residuals = np.empty((2, ANDERSON_DEPTH, len(values)))
    gram = np.zeros((ANDERSON_DEPTH, ANDERSON_DEPTH))
    for block in range(MAX_BLOCKS):
        slot, depth = block % ANDERSON_DEPTH, min(block + 1, ANDERSON_DEPTH)
        residuals[slot] = values
        has_converged = any(_sweep_system(*system, values) <= target_residual for _ in range(SWEEPS_PER_BLOCK))
        if has_converged or block + 1 == MAX_BLOCKS:
            return
        iterates[slot] = values
        residuals[slot] -= values
        gram[slot, :depth] = gram[:depth, slot] = np.einsum("ij,j->i", residuals[:depth], residuals[slot])
        scales = gram.diagonal()[:depth] ** -0.5
        normalised_gram = gram[:depth, :depth] * scales * scales[:, None] + 1e-10 * np.eye(depth)
        coefficients = scales * np.linalg.solve(normalised_gram, scales)
        np.einsum("i,ij->j", coefficients / coefficients.sum(), iterates[:depth], out=values)
