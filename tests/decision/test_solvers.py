"""The MDP solvers, against quantecon and on invalid input."""

import numpy as np
import pytest
from quantecon.markov import DiscreteDP
from scipy import sparse

import habitree
from benchmarks import mdps
from examples.learning import student
from habitree.decision.solvers import evaluate_policy, policy_iteration, solve, value_iteration


def solve_with_quantecon(transitions, rewards, gamma):
    states, actions = np.nonzero(rewards > -np.inf)
    rows = sparse.csr_matrix(transitions)[states * rewards.shape[1] + actions]
    return DiscreteDP(rewards[states, actions], rows, gamma, states, actions).solve("pi", max_iter=400).v


def create_edge_case_mdp(seed):
    """Return an MDP with self-loops, absorbing states, forbidden actions, and sparse or dense rewards."""
    rng = np.random.default_rng(seed)
    state_count, action_count, outcome_count = rng.choice([1, 2, 7, 60, 300]), rng.integers(1, 6), rng.integers(1, 5)
    sources, max_offset = np.arange(state_count)[:, None, None], rng.choice([1, 3, state_count])
    targets = (
        sources + rng.integers(-max_offset, max_offset + 1, (state_count, action_count, outcome_count))
    ) % state_count
    targets = np.where(rng.random((state_count, 1, 1)) < rng.choice([0, 0.1]), sources, targets)
    rewards = rng.normal(size=(state_count, action_count)) * (
        rng.random((state_count, action_count)) < rng.choice([0.02, 1])
    )
    rewards += rng.choice([0, -1])
    rewards[:, 1:][rng.random((state_count, action_count - 1)) < rng.choice([0, 0.3])] = -np.inf
    probabilities = rng.dirichlet(np.ones(outcome_count), (state_count, action_count))
    return (
        mdps.build_matrix(targets, probabilities),
        rewards * rng.choice([0.01, 1, 50]),
        rng.choice([0, 0.5, 0.95, 0.999]),
    )


@pytest.mark.parametrize("method", [solve, value_iteration, policy_iteration])
def test_solver_matches_quantecon_on_random_problems(method):
    for seed in range(200 if method is solve else 40):
        *problem, gamma = create_edge_case_mdp(seed)
        solution, optimum = method(*problem, gamma, 1e-3), solve_with_quantecon(*problem, gamma)
        assert np.abs(solution.values - optimum).max() <= 1e-3, seed
        loss = optimum - evaluate_policy(*problem, solution.policy, gamma, 1e-4)
        assert loss.max() <= 3e-3, seed


@pytest.mark.parametrize(
    ("problem", "gamma", "method"),
    [
        (lambda: mdps.build_goal_grid(60, 60), 0.99, "queue"),
        (lambda: mdps.build_cost_grid(40, 40), 0.99, "ordered"),
        (lambda: mdps.build_random_mdp(300, 4, 10), 0.95, "modified"),
        (lambda: mdps.build_queue(2000), 0.999, "modified"),
        (lambda: mdps.build_river_swim(300), 0.99, "ordered"),
        (lambda: mdps.build_inventory(100, 20, 8), 0.98, ""),
    ],
)
def test_each_method_meets_small_tolerance(problem, gamma, method):
    solution = solve(*problem(), gamma, tolerance=1e-6)
    assert method in solution.method
    assert np.abs(solution.values - solve_with_quantecon(*problem(), gamma)).max() <= 1e-6


def test_student_example_has_expected_values_and_policy():
    solution = solve(student.TRANSITIONS, student.REWARDS, gamma=1)
    assert solution.values.tolist() == pytest.approx([20, 10, 20, 0, 10, 20, 0])
    assert solution.policy[:3].tolist() == [1, 1, 1]
    uniform_values = evaluate_policy(student.TRANSITIONS, student.REWARDS, np.full((7, 2), 0.5), gamma=1)
    assert uniform_values[:3].tolist() == pytest.approx([11, 5.5, 15.5])


def test_undiscounted_policy_leaves_zero_reward_self_loop():
    """The self-loop costs nothing and ties in value, but only the other action ever collects the reward."""
    solution = solve(np.eye(2)[[[0, 1], [1, 1]]], [[0, 5], [0, 0]], gamma=1)
    assert (solution.values[0], solution.policy[0]) == (5, 1)


def test_repair_reaches_new_optimum_and_respects_budget():
    blocked, goal = mdps.generate_obstacles((30, 30))
    solution = solve(*mdps.build_grid(blocked, goal), 0.95)
    cells = np.arange(900).reshape(30, 30)
    for is_wall in (True, False):  # removing the wall adds edges that the first model lacked
        blocked[12, 8:20] = is_wall
        new_problem, old_values = mdps.build_grid(blocked, goal), solution.values.copy()
        assert not solution.repair(*new_problem, cells[11:14, 7:21], budget=40)
        assert (solution.values != old_values).sum() <= 5
        while not solution.repair(*new_problem, [], budget=5000):
            pass
        assert np.abs(solution.values - solve_with_quantecon(*new_problem, 0.95)).max() <= 1e-3
    moved_goal_problem = mdps.build_grid(blocked, int(np.flatnonzero(~blocked)[3]))
    assert solution.repair(*moved_goal_problem)
    assert np.abs(solution.values - solve_with_quantecon(*moved_goal_problem, 0.95)).max() <= 1e-3


def test_solve_accepts_any_matrix_format_without_modifying_it():
    transitions, rewards = mdps.build_random_mdp(20, 3, 4)
    original, expected = transitions.copy(), solve(transitions, rewards).values
    for matrix in (transitions.tocoo(), transitions.tocsc(), transitions.toarray(), transitions.astype(np.float32)):
        assert solve(matrix, np.asfortranarray(rewards)).values == pytest.approx(expected, abs=2e-3)
    assert (transitions != original).nnz == 0


def create_matrix_with_invalid_index():
    matrix = sparse.csr_matrix(np.eye(2))
    matrix.indices[1] = -7
    return matrix


@pytest.mark.parametrize(
    ("transitions", "rewards", "options", "message"),
    [
        ([[0.5, 0.4], [0, 1]], [[0], [0]], {}, "state 0, action 0: the probabilities sum to 0.9"),
        ([[1, 0], [0, 0]], [[0], [0]], {}, "state 1, action 0: the probabilities sum to 0"),
        ([[1.5, -0.5], [0, 1]], [[0], [0]], {}, "negative"),
        ([[np.nan, 1], [0, 1]], [[0], [0]], {}, "probability is NaN"),
        (np.eye(2), [[0], [np.nan]], {}, "reward is NaN"),
        (np.eye(2), [[0], [-np.inf]], {}, "none is allowed"),
        (np.eye(2), [0, 0], {}, "shape"),
        (np.eye(3), [[0], [0]], {}, r"must have the shape \(2, 2\)"),
        (create_matrix_with_invalid_index(), [[0], [0]], {}, "out of range"),
        (np.eye(2), [["a"], ["b"]], {}, "real numbers"),
        (np.eye(2), [[0], [1]], {"gamma": 1.5}, "gamma"),
        (np.eye(2), [[0], [1]], {"tolerance": 0}, "tolerance"),
        (np.eye(2), [[0], [1]], {"tolerance": 1e-18}, "floating point"),
        (np.eye(2), [[0], [1e308]], {}, "floating point"),
        (np.eye(2), [[0], [-1]], {"gamma": 1}, "cannot end from state 1"),
        (np.eye(2)[[0, 1, 1, 1]], [[1, 0], [0, 0]], {"gamma": 1}, "for ever from state 0"),
    ],
)
@pytest.mark.parametrize("method", [solve, value_iteration, policy_iteration])
def test_invalid_problem_raises_input_error(method, transitions, rewards, options, message):
    with pytest.raises(habitree.InputError, match=message):
        method(transitions, rewards, **options)


def test_out_of_range_action_or_state_raises_input_error():
    problem = np.eye(2), np.zeros((2, 1))
    with pytest.raises(habitree.InputError, match="from 0 to 0"):
        evaluate_policy(*problem, [0, 1])
    with pytest.raises(habitree.InputError, match="from 0 to 1"):
        solve(*problem).repair(*problem, [2])
