"""`solve` compared with quantecon and mdpsolver, each at its best setting, in CPU milliseconds on one thread.

    pip install quantecon mdpsolver
    python benchmarks/solving.py [FILTER ...]

With filters, only the problems whose names contain one are run. The times exclude the peers' model loading, and
include habitree's input validation.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import resource
import subprocess
import sys
import time
from statistics import median

import mdps
import numpy as np

from habitree.decision.solvers import solve

TOLERANCE = 1e-3
EPSILON = 2 * TOLERANCE  # the peers' epsilon is for the policy; their values are within half of it

# The name, the problem factory, γ, and whether exact policy iteration finishes in reasonable time.
PROBLEMS = [
    ("goal grid, 2,500", lambda: mdps.build_goal_grid(50, 50), 0.95, True),
    ("goal grid, 40,000", lambda: mdps.build_goal_grid(200, 200), 0.99, False),
    ("goal grid, 250,000", lambda: mdps.build_goal_grid(500, 500), 0.95, False),
    ("grid with random costs, 40,000", lambda: mdps.build_cost_grid(200, 200), 0.99, False),
    ("random, 10,000 x 4 x 10", lambda: mdps.build_random_mdp(10_000, 4, 10), 0.95, False),
    ("random, 2,000 x 50 x 3", lambda: mdps.build_random_mdp(2_000, 50, 3), 0.99, False),
    ("random, 20,000 x 4 x 2", lambda: mdps.build_random_mdp(20_000, 4, 2), 0.95, False),
    ("random, 100,000 x 4 x 2", lambda: mdps.build_random_mdp(100_000, 4, 2), 0.95, False),
    ("random, 100,000 x 4 x 10", lambda: mdps.build_random_mdp(100_000, 4, 10), 0.95, False),
    ("3D grid, 42,875", lambda: mdps.build_goal_grid(35, 35, 35), 0.99, False),
    ("3D grid, 27,000, 20 goals", lambda: mdps.build_multi_goal_grid(20, 30, 30, 30, seed=1), 0.99, False),
    ("3D grid, 64,000, 5 goals", lambda: mdps.build_multi_goal_grid(5, 40, 40, 40, seed=1), 0.95, False),
    ("river chain, 10,000", lambda: mdps.build_river_swim(10_000), 0.99, True),
    ("queue chain, 10,000", lambda: mdps.build_queue(10_000), 0.999, True),
    ("inventory, 501 x 50", lambda: mdps.build_inventory(500, 50, 20), 0.98, True),
    ("inventory, 3,001 x 30", lambda: mdps.build_inventory(3000, 30, 8), 0.99, True),
]


def measure_cpu_time(function, max_seconds=0.3):
    """Return the minimum CPU time in ms of up to 9 calls within `max_seconds`, and the result."""
    times = []
    while not times or (len(times) < 9 and sum(times) < max_seconds):
        start_time = time.process_time()
        result = function()
        times.append(time.process_time() - start_time)
    return 1000 * min(times), result


def time_quantecon(transitions, rewards, gamma, exact=False, start=None):
    from quantecon.markov import DiscreteDP

    states, actions = np.divmod(np.arange(rewards.size), rewards.shape[1])
    model = DiscreteDP(rewards.ravel(), transitions, gamma, states, actions)
    settings = [{"method": "vi"}, *({"method": "mpi", "k": k} for k in (0, 5, 20, 60))]
    if exact:
        settings.append({"method": "pi"})
    runs = [
        measure_cpu_time(lambda s=s: model.solve(v_init=start, epsilon=EPSILON, max_iter=10**6, **s).v)
        for s in settings
    ]
    return min(runs, key=lambda run: run[0])


def time_mdpsolver(transitions, rewards, gamma):
    from mdpsolver import model

    def convert_to_lists(array):
        rows = [row.tolist() for row in np.split(array, transitions.indptr[1:-1])]
        return [rows[first : first + rewards.shape[1]] for first in range(0, len(rows), rewards.shape[1])]

    parts = {
        "tranMatProbs": convert_to_lists(transitions.data),
        "tranMatColumns": convert_to_lists(transitions.indices),
    }
    times = []
    for algorithm, update, sweeps in [
        ("mpi", "standard", 5),
        ("mpi", "standard", 50),
        ("mpi", "gs", 20),
        ("vi", "gs", 1),
    ]:
        solver = model()
        solver.mdp(discount=gamma, rewards=rewards.tolist(), **parts)
        start_time = time.process_time()
        solver.solve(algorithm, EPSILON, update, parIterLim=sweeps, makeFinalCheck=False, parallel=False)
        times.append(min(1000 * (time.process_time() - start_time), solver.getRuntime()))
    return min(times)


def compare_solvers(name, create_problem, gamma, exact):
    transitions, rewards = create_problem()
    solve(transitions, rewards, gamma, TOLERANCE)
    own_ms, solution = measure_cpu_time(lambda: solve(transitions, rewards, gamma, TOLERANCE))
    quantecon_ms, values = time_quantecon(transitions, rewards, gamma, exact)
    mdpsolver_ms = time_mdpsolver(transitions, rewards, gamma)
    assert np.abs(solution.values - values).max() <= 2 * TOLERANCE
    ratio = min(quantecon_ms, mdpsolver_ms) / own_ms
    print(
        f"{name:<32}{gamma:>6}{own_ms:>9.2f}{quantecon_ms:>11.1f}{mdpsolver_ms:>11.1f}{ratio:>7.1f}  {solution.method}"
    )


def benchmark_repair(wall_count=9, gamma=0.99):
    """Time `repair` after adding a five-cell wall at a random position, against warm-started quantecon."""
    blocked, goal = mdps.generate_obstacles((200, 200))
    old_problem, rng, times, ratios = mdps.build_grid(blocked, goal), np.random.default_rng(1), [], []
    for row, column in rng.integers(5, 190, (wall_count, 2)):
        walled = blocked.copy()
        walled[row, column : column + 5] = True
        new_problem = mdps.build_grid(walled, goal)
        states = np.arange(blocked.size).reshape(blocked.shape)[row - 1 : row + 2, column - 1 : column + 6]
        solutions = [solve(*old_problem, gamma, TOLERANCE) for _ in range(9)]
        peer_ms, values = time_quantecon(*new_problem, gamma, start=solutions[0].values.copy())
        last = solutions[-1]
        own_ms, _ = measure_cpu_time(lambda s=solutions, a=new_problem, c=states: s.pop().repair(*a, c))
        assert np.abs(last.values - values).max() <= 2 * TOLERANCE
        times.append((own_ms, peer_ms))
        ratios.append(peer_ms / own_ms)
    own_ms, peer_ms = map(median, zip(*times, strict=True))
    spread = f"median of {wall_count} walls, from {min(ratios):.0f} to {max(ratios):.0f}"
    print(f"{'repair, 40,000':<32}{gamma:>6}{own_ms:>9.2f}{peer_ms:>11.1f}{'':>11}{median(ratios):>7.0f}  {spread}")


def benchmark_million_states():
    """Run in a separate process, so that the peak memory covers only the imports, the problem and the solver."""
    problem = mdps.build_goal_grid(1000, 1000)
    own_ms, _ = measure_cpu_time(lambda: solve(*problem, 0.99, TOLERANCE))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{'goal grid, 1,000,000':<32}{0.99:>6}{own_ms:>9.0f}  with a peak of {peak:.0f} MiB")


def main(filters):
    def is_selected(name):
        return not filters or any(text in name for text in filters)

    print(f"{'':<32}{'γ':>6}{'solve':>9}{'quantecon':>11}{'mdpsolver':>11}{'ratio':>7}", flush=True)
    if is_selected("million"):
        subprocess.run([sys.executable, __file__, "--million"], check=True)
    time_quantecon(*mdps.build_goal_grid(5, 5), 0.9, exact=True)  # JIT warm-up
    for name, *problem in PROBLEMS:
        if is_selected(name):
            compare_solvers(name, *problem)
    if is_selected("repair"):
        benchmark_repair()


if __name__ == "__main__":
    benchmark_million_states() if sys.argv[1:] == ["--million"] else main(sys.argv[1:])
