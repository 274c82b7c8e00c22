"""Generated Markov decision processes. Each is a sparse matrix with row s * A + a, and rewards of shape (S, A)."""

from itertools import product

import numpy as np
from scipy import sparse, stats

COMPASS = [(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)]


def build_matrix(targets, probabilities):
    """Return the sparse transition matrix for `targets` and `probabilities` of shape (S, A, outcomes)."""
    state_count, action_count, outcome_count = targets.shape
    data = np.broadcast_to(probabilities, targets.shape).flatten()
    starts = np.arange(0, targets.size + 1, outcome_count, dtype=np.int32)
    result = sparse.csr_matrix(
        (data, targets.astype(np.int32, copy=False).ravel(), starts), (state_count * action_count, state_count)
    )
    result.sum_duplicates()
    return result


def generate_obstacles(shape, seed=0):
    """Return a mask that blocks 15% of the cells, none adjacent to the goal, and the goal's flat index."""
    rng = np.random.default_rng(seed)
    blocked = rng.random(shape) < 0.15
    goal = tuple(int(rng.integers(1, size - 1)) for size in shape)
    blocked[tuple(slice(coordinate - 1, coordinate + 2) for coordinate in goal)] = False
    return blocked, int(np.ravel_multi_index(goal, shape))


def build_grid(blocked, goal, costs=None, goal_rewards=1.0):
    """Return a grid world. A move slips to each side with probability 0.1. `goal` has the terminal cells."""
    if blocked.ndim == 2:
        moves, slips = COMPASS, [(a, (a - 1) % 8, (a + 1) % 8) for a in range(8)]
    else:
        moves = [move for move in product((-1, 0, 1), repeat=3) if np.abs(move).sum() == 1]
        slips = [(a, *[b for b in range(6) if np.dot(moves[a], moves[b]) == 0][::3]) for a in range(6)]
    cells = np.arange(blocked.size, dtype=np.int32).reshape(blocked.shape)
    padded = np.pad(np.where(blocked, -1, cells), 1, constant_values=-1)
    is_absorbing = blocked | np.isin(cells, goal)
    reached = np.empty((blocked.size, len(moves)), np.int32)
    for action, move in enumerate(moves):
        neighbours = padded[
            tuple(slice(1 + step, 1 + step + size) for step, size in zip(move, blocked.shape, strict=True))
        ]
        reached[:, action] = np.where((neighbours < 0) | is_absorbing, cells, neighbours).ravel()
    transitions = build_matrix(np.ascontiguousarray(reached[:, slips]), np.array([0.8, 0.1, 0.1]))
    arrival_rewards = np.zeros(blocked.size)
    arrival_rewards[goal] = goal_rewards
    rewards = (transitions @ arrival_rewards).reshape(reached.shape)
    if costs is not None:
        rewards -= costs
    rewards[goal] = 0
    return transitions, rewards


def build_goal_grid(*shape, seed=0):
    return build_grid(*generate_obstacles(shape, seed))


def build_multi_goal_grid(goal_count, *shape, seed=0):
    """Return a grid with `goal_count` terminal goals, whose rewards lie between 0.5 and 1."""
    blocked, rng = generate_obstacles(shape, seed)[0], np.random.default_rng(seed)
    goals = rng.choice(np.flatnonzero(~blocked), goal_count, replace=False)
    return build_grid(blocked, goals, goal_rewards=rng.uniform(0.5, 1, goal_count))


def build_cost_grid(*shape, seed=0):
    return build_grid(
        *generate_obstacles(shape, seed),
        np.random.default_rng(seed).random((np.prod(shape), 8 if len(shape) == 2 else 6)),
    )


def build_random_mdp(state_count, action_count, successor_count, seed=0):
    rng = np.random.default_rng(seed)
    targets = rng.integers(state_count, size=(state_count, action_count, successor_count))
    return build_matrix(targets, rng.dirichlet(np.ones(successor_count), (state_count, action_count))), rng.random(
        (state_count, action_count)
    )


def build_river_swim(state_count):
    """Return RiverSwim: moving up is unreliable, with reward 1 at the top; moving down has a small, safe reward."""
    targets = np.clip(np.arange(state_count)[:, None, None] + np.array([[-1, 0, 1]] * 2), 0, state_count - 1)
    rewards = np.zeros((state_count, 2))
    rewards[0, 0], rewards[-1, 1] = 0.005, 1
    return build_matrix(targets, np.array([[1.0, 0.0, 0.0], [0.05, 0.6, 0.35]])), rewards


def build_queue(state_count):
    """Return a queueing problem: three service rates with increasing costs, and a holding cost per waiting job."""
    targets = np.clip(np.arange(state_count)[:, None, None] + np.array([[-1, 0, 1]] * 3), 0, state_count - 1)
    probabilities = np.array([[speed, 0.7 - speed, 0.3] for speed in (0.2, 0.35, 0.6)])
    return build_matrix(targets, probabilities), -(
        np.arange(state_count)[:, None] / state_count * 10 + np.array([0.0, 0.3, 1.5])
    )


def build_inventory(capacity, action_count, mean_demand):
    """Return an inventory problem with Poisson demand. Action n orders n units, at a fixed and a unit cost."""
    demands = np.arange(2 * mean_demand + 1)
    probabilities = stats.poisson.pmf(demands, mean_demand) / stats.poisson.cdf(demands[-1], mean_demand)
    quantities = np.arange(action_count)
    stock = np.minimum(np.arange(capacity + 1)[:, None] + quantities, capacity)
    remaining = np.maximum(stock[..., None] - demands, 0)
    rewards = 4 * (stock[..., None] - remaining) @ probabilities - 2 * quantities - 5 * (quantities > 0) - 0.05 * stock
    return build_matrix(remaining, probabilities), rewards
