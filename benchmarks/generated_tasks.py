"""Generators of tabular tasks of many kinds. Each draws its size, rewards and noise from a random number generator."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import shortest_path

MOVES = (-1, 0), (0, 1), (1, 0), (0, -1)


class Phase(NamedTuple):
    """A stationary MDP. `transitions` and the mean `rewards` have the shape (S, A, S)."""

    transitions: np.ndarray
    rewards: np.ndarray


class Task(NamedTuple):
    """Each of `phases` lasts `step_count` steps. Rewards have Gaussian `noise`, or are 0 or 1 if `is_bernoulli`."""

    phases: Sequence[Phase]
    step_count: int
    starts: Sequence[int] = (0,)
    terminals: Sequence[int] = ()
    noise: float = 0.0
    is_bernoulli: bool = False


def build_phase(state_count: int, action_count: int, list_outcomes: Callable[[int, int], Iterable]) -> Phase:
    """Tabulate the (probability, next state, reward) triples of `list_outcomes(state, action)`."""
    transitions, reward_sums = np.zeros((2, state_count, action_count, state_count))
    for state, action in np.ndindex(state_count, action_count):
        for probability, next_state, reward in list_outcomes(state, action):
            transitions[state, action, next_state] += probability
            reward_sums[state, action, next_state] += probability * reward
    return Phase(transitions, reward_sums / np.maximum(transitions, 1e-300))


def build_grid(shape, slip, enter_cell, walls=()):
    """Build a grid with 4 moves. `enter_cell(cell)` gives the next state and the reward of a move into `cell`."""

    def list_outcomes(state, action):
        for turn, probability in (0, 1 - slip), (1, slip / 2), (-1, slip / 2):
            position = np.add(divmod(state, shape[1]), MOVES[(action + turn) % 4])
            cell = int(np.ravel_multi_index(position, shape, mode="clip"))
            yield probability, *enter_cell(state if cell in walls else cell)

    return build_phase(shape[0] * shape[1], 4, list_outcomes)


def compute_distances(phase):
    return shortest_path(phase.transitions.max(1) > 0.1, unweighted=True)


def generate_maze(rng, size):
    """Return random walls, and the cell that is farthest from cell 0."""
    while True:
        walls = set(rng.choice(np.arange(1, size**2), size**2 // 5, replace=False).tolist())
        distances = compute_distances(build_grid((size, size), 0, lambda cell: (cell, 0), walls))[0]
        if np.isfinite(distances).sum() > 0.7 * size**2:
            return walls, int(np.where(np.isfinite(distances), distances, 0).argmax())


def generate_upstream_chain(rng):
    """Moving away from a small reward often fails, and leads to a large one."""
    length, advance, small_reward = rng.integers(5, 11), rng.uniform(0.3, 0.6), 10 ** rng.uniform(-3, -1.5)

    def list_outcomes(state, action):
        back, is_last = max(state - 1, 0), state == length - 1
        forward = [(advance, min(state + 1, length - 1), is_last), (0.92 - advance, state, 0), (0.08, back, 0)]
        return forward if action else [(1, back, small_reward * (state == 0))]

    return Task([build_phase(length, 2, list_outcomes)], 5000)


def generate_slippery_chain(rng):
    """A reset pays at once, and the end of the chain pays more. The two actions are sometimes swapped."""
    length, slip = rng.integers(4, 8), rng.uniform(0.05, 0.2)

    def list_outcomes(state, action):
        probability = 1 - slip if action else slip
        return [(probability, min(state + 1, length - 1), 20 * (state == length - 1)), (1 - probability, 0, 2)]

    return Task([build_phase(length, 2, list_outcomes)], 3000)


def generate_lock(rng):
    """One action in each state advances, at a small cost, and the others reset."""
    length, action_count, slip = rng.integers(6, 16), rng.integers(2, 5), rng.choice([0, 0, 0.05])
    code, cost = rng.integers(action_count, size=length), rng.choice([0, 0.001, 0.01])

    def list_outcomes(state, action):
        advance = (1 - slip, (state + 1) % length, (state == length - 1) - cost)
        return [advance, (slip, 0, 0)] if action == code[state] else [(1, 0, 0)]

    return Task([build_phase(length, action_count, list_outcomes)], 4000)


def generate_descent(rng, noise=0.0):
    """An episodic triangle in which only the path with the highest cost is rewarded."""
    depth = int(rng.integers(6, 9 if noise else 14))
    cells = [(row, column) for row in range(depth) for column in range(row + 1)]
    costly_actions = rng.integers(2, size=len(cells) + 1)

    def list_outcomes(state, action):
        (row, column), is_costly = cells[state % len(cells)], int(action == costly_actions[state])
        next_state = cells.index((row + 1, max(column + 2 * is_costly - 1, 0))) if row + 1 < depth else len(cells)
        return [(1, next_state, is_costly * ((column == depth - 1) - 0.002))]

    return Task([build_phase(len(cells) + 1, 2, list_outcomes)], 5000, terminals=[len(cells)], noise=noise)


def generate_bandit(rng, is_bernoulli=False, phase_count=1):
    arm_count, is_episodic = rng.integers(4, 16), rng.random() < 0.5
    means = rng.beta(1, 3, (phase_count, arm_count)) if is_bernoulli else rng.normal(-2, 1, (phase_count, arm_count))
    phases = [build_phase(2, arm_count, lambda _, arm, row=row: [(1, int(is_episodic), row[arm])]) for row in means]
    return Task(
        phases, 2000, terminals=[1], noise=0 if is_bernoulli else rng.uniform(0.3, 1.5), is_bernoulli=is_bernoulli
    )


def generate_hub(rng):
    """The less probable the entry into a room, the higher the reward for staying there."""
    entries = rng.uniform(0.4, 0.6) ** np.arange(5)

    def list_outcomes(state, action):
        if state == 0:
            return [(entries[action], action + 1, 0), (1 - entries[action], 0, 0)]
        return [(1, state, 1 / entries[action])] if action == state - 1 else [(1, 0, 0)]

    return Task([build_phase(6, 5, list_outcomes)], 5000)


def generate_random_mdp(rng, phase_count=1):
    state_count, action_count, branching = rng.integers(10, 50), rng.integers(2, 6), rng.integers(1, 6)
    transitions = np.zeros((state_count, action_count, state_count))
    for pair in np.ndindex(state_count, action_count):
        transitions[pair][rng.choice(state_count, branching, replace=False)] = rng.dirichlet(np.ones(branching))
    rewards = rng.random((phase_count, state_count, action_count, 1)) ** rng.choice([1, 4]) * np.ones(state_count)
    return Task([Phase(transitions, each) for each in rewards], 8000 // phase_count, noise=rng.choice([0, 0.2, 0.5]))


def generate_gamble(rng):
    """Short episodes from many starts: stop for a win or a loss, or continue at the risk of a loss."""
    count = int(rng.integers(30, 100))
    win_probabilities, risks = rng.random(count + 2), rng.uniform(0.1, 0.7, count + 2)

    def list_outcomes(state, action):
        if action:
            return [(risks[state], count, -1), *(((1 - risks[state]) / 5, each, 0) for each in rng.choice(count, 5))]
        return [(win_probabilities[state], count + 1, 1), (1 - win_probabilities[state], count, -1)]

    return Task([build_phase(count + 2, 2, list_outcomes)], 8000, range(count), [count, count + 1])


def generate_inventory(rng):
    capacity, order_cost, demand = rng.integers(8, 16), rng.uniform(1, 4), rng.dirichlet(np.full(5, 3))

    def list_outcomes(stock, order):
        level = min(stock + 2 * order, capacity)
        for count, probability in enumerate(demand):
            cost = order_cost * (order > 0) + order + 0.2 * level + 3 * max(count - level, 0)
            yield probability, max(level - count, 0), -cost

    return Task([build_phase(capacity + 1, 4, list_outcomes)], 5000)


def generate_cliff(rng):
    """Each step costs 1, and a fall from the first row costs more and resets."""
    width, penalty, prize = int(rng.integers(6, 12)), rng.choice([20, 100]), rng.choice([30, 60])

    def enter_cell(cell):
        return (0, -penalty) if 0 < cell < width - 1 else (cell, prize * (cell == width - 1) - 1)

    return Task([build_grid((4, width), rng.choice([0, 0.1]), enter_cell)], 4000, terminals=[width - 1])


def generate_lake(rng):
    size = int(rng.integers(4, 7))
    holes, goal = generate_maze(rng, size)
    phase = build_grid((size, size), rng.choice([0.2, 0.4]), lambda cell: (cell, cell == goal))
    return Task([phase], 8000, terminals=[goal, *holes])


def generate_goal_maze(rng, step_cost=0.0, noise=0.0, has_distractor=False):
    size = int(rng.integers(5, 10))
    walls, goal = generate_maze(rng, size)
    rewards = np.eye(size**2)[goal] - step_cost
    rewards[min({1, size} - walls)] += 0.02 * has_distractor
    phase = build_grid((size, size), rng.choice([0, 0.1, 0.3]), lambda cell: (cell, rewards[cell]), walls)
    if has_distractor or rng.random() < 0.5:
        phase.transitions[goal] = np.eye(size**2)[0]
        phase.rewards[goal] = 0
        return Task([phase], 5000, noise=noise)
    return Task([phase], 5000, terminals=[goal], noise=noise)


def generate_moving_door(rng):
    height, width = int(rng.integers(5, 8)), int(rng.integers(5, 10))
    wall, goal = set(range(2 * width, 3 * width)), int(height * width - rng.integers(1, width))
    doors, slip = rng.permutation([2 * width, 3 * width - 1]), rng.choice([0, 0, 0.1])
    phases = [build_grid((height, width), slip, lambda cell: (cell, cell == goal), wall - {door}) for door in doors]
    phases[1].transitions[doors[0]] = np.eye(height * width)[0]
    return Task(phases, 3000, terminals=[goal])


def generate_moving_exit(rng):
    """The terminal goal of an open grid moves. The last two states are the two exits."""
    size, slip, step_cost = int(rng.integers(5, 9)), rng.choice([0, 0.1]), rng.choice([0, 0.02])
    phases, count = [], size**2
    for index, goal in enumerate(rng.choice(np.arange(3 * size, count), 2, replace=False)):
        grid = build_grid((size, size), slip, lambda cell, goal=goal: (cell, (cell == goal) - step_cost))
        phase = Phase(*(np.pad(array, ((0, 2), (0, 0), (0, 2))) for array in grid))
        for array in phase:
            array[..., [goal, count + index]] = array[..., [count + index, goal]]
        phase.transitions[count:, :, 0] = 1
        phases.append(phase)
    return Task(phases, 2000, terminals=[count, count + 1])


def generate_arena(rng, has_wall=False, offset=0.0, noise=0.0):
    """Corridors with 8 imprecise headings. After the first phase the goal moves, or a wall closes the shortest path."""
    size, headings = 7, np.arange(8) * np.pi / 4
    walls, _ = generate_maze(rng, size)
    neighbours = build_grid((size, size), 0, lambda cell: (cell, 0), walls).transitions
    bearings = np.arange(4) * np.pi / 2 + rng.normal(0, 0.3, (size**2, 1, 4))
    weights = np.exp(3 * np.cos(headings[:, None] - bearings) + rng.normal(0, 0.5, (size**2, 8, 4)))
    weights *= weights > 0.05 * weights.sum(2, keepdims=True)
    transitions = weights / weights.sum(2, keepdims=True) @ neighbours
    distances = compute_distances(Phase(transitions, transitions))
    candidates = np.flatnonzero((distances[0] >= 5) & (distances[0] <= 9))
    goals, layouts = rng.choice(candidates, 2, replace=False), [transitions, transitions.copy()]
    if has_wall:
        goals[1] = goals[0]
        on_path = np.flatnonzero((distances[0] == 3) & (distances[:, goals[0]] == distances[0, goals[0]] - 3))
        for state in range(size**2):
            layouts[1][state, :, state] += transitions[state, :, on_path[0]] * (state != on_path[0])
            layouts[1][state, :, on_path[0]] *= state == on_path[0]
        if np.isinf(compute_distances(Phase(layouts[1], transitions))[0, goals[0]]):
            return generate_arena(rng, has_wall, offset, noise)
    for layout, goal in zip(layouts, goals, strict=True):
        layout[goal] = np.eye(size**2)[0]
    rewards = [np.broadcast_to(np.eye(size**2)[goal] + offset, transitions.shape) for goal in goals]
    return Task(list(map(Phase, layouts, rewards)), 1600, noise=noise)


def generate_delivery(rng):
    """Fetch a parcel and deliver it on a grid. Each step costs 1, and misuse of the two other actions costs 10."""
    size = int(rng.integers(4, 7))
    count, (source, destination) = size**2, rng.choice(size**2, 2, replace=False)
    moves = build_grid((size, size), 0, lambda cell: (cell, 0)).transitions.argmax(2)

    def list_outcomes(state, action):
        is_loaded, cell = divmod(state % (2 * count), count)
        if action < 4:
            return [(1, is_loaded * count + moves[cell, action], -1)]
        if (action, state) == (4, source):
            return [(1, count + source, -1)]
        return [(1, 2 * count, 20) if (action, state) == (5, count + destination) else (1, state, -10)]

    return Task([build_phase(2 * count + 1, 6, list_outcomes)], 4000, range(count), [2 * count])


GENERATORS: dict[str, Callable[[np.random.Generator], Task]] = {
    "upstream chain": generate_upstream_chain,
    "slippery chain": generate_slippery_chain,
    "lock": generate_lock,
    "descent": generate_descent,
    "noisy descent": partial(generate_descent, noise=0.2),
    "Gaussian bandit": generate_bandit,
    "Bernoulli bandit": partial(generate_bandit, is_bernoulli=True),
    "changing bandit": partial(generate_bandit, phase_count=3),
    "hub": generate_hub,
    "random MDP": generate_random_mdp,
    "changing random MDP": partial(generate_random_mdp, phase_count=2),
    "gamble": generate_gamble,
    "inventory": generate_inventory,
    "cliff": generate_cliff,
    "lake": generate_lake,
    "maze with step costs": partial(generate_goal_maze, step_cost=0.02),
    "noisy maze": partial(generate_goal_maze, noise=0.2),
    "maze with a distractor": partial(generate_goal_maze, has_distractor=True),
    "moving door": generate_moving_door,
    "moving exit": generate_moving_exit,
    "delivery": generate_delivery,
    "arena, moving goal": generate_arena,
    "arena, new wall": partial(generate_arena, has_wall=True),
    "arena, offset and noise": partial(generate_arena, offset=-3.0, noise=0.001),
}


def compute_reference_rewards(task: Task) -> np.ndarray:
    """Return the expected total reward of the uniform and of the optimal policy, by backward induction."""
    starts, terminals, totals = list(task.starts), list(task.terminals), np.zeros(2)
    for transitions, rewards in task.phases:
        mean_rewards, values = (transitions * rewards).sum(2), np.zeros((len(transitions), 2))
        horizon, matrix = min(task.step_count, 400), transitions.reshape(-1, len(transitions))
        start_values = []
        for _ in range(horizon):
            q_values = mean_rewards[..., None] + (matrix @ values).reshape(*mean_rewards.shape, 2)
            values = np.stack([q_values[..., 0].mean(1), q_values[..., 1].max(1)], 1)
            start_values.append(values[starts].mean(0))
            values[terminals] = start_values[-1]
        gain = (start_values[-1] - start_values[-201]) / 200  # extrapolates beyond `horizon`
        totals += start_values[-1] + gain * (task.step_count - horizon)
    return totals
