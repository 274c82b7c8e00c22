"""Mini-golf on a field of 10 m by 5 m: estimate a model by sampling, solve it, and play on the real field.

A cell of 0.25 m aggregates many ball positions, so the same shot from one cell can end in several cells.
After G. Passault's reinforcement learning course.
"""

import numpy as np
from scipy import sparse

from habitree.decision.solvers import solve

FIELD_SIZE, CELL_SIZE = np.array([10.0, 5.0]), 0.25
GRID_SHAPE = (40, 20)
HOLE, HOLE_RADIUS = np.array([8.5, 2.5]), 0.2
ANGLE_COUNT, SHOT_LENGTH = 16, 1.5  # a shot rolls SHOT_LENGTH metres, and bounces off the edges
HOLED = 800  # the terminal state, indexed after the 800 cells


def get_cells(balls):
    return np.ravel_multi_index((balls // CELL_SIZE).astype(int).T, GRID_SHAPE, mode="clip")


def simulate_shots(balls, actions):
    """Return the final position of each ball, and whether each one passed over the hole."""
    angles = 2 * np.pi * actions / ANGLE_COUNT
    headings, is_holed = np.stack([np.cos(angles), np.sin(angles)], axis=-1), np.zeros(len(balls), bool)
    for distance in np.linspace(0, SHOT_LENGTH, 16)[1:]:
        positions = FIELD_SIZE - np.abs(FIELD_SIZE - np.abs(balls + distance * headings))
        is_holed |= np.hypot(*(positions - HOLE).T) < HOLE_RADIUS
    return positions, is_holed


def estimate_model(rng, sample_count=30):
    rows = np.repeat(np.arange(HOLED * ANGLE_COUNT), sample_count)
    corners = np.stack(np.unravel_index(rows // ANGLE_COUNT, GRID_SHAPE), axis=-1)
    positions, is_holed = simulate_shots((corners + rng.random(corners.shape)) * CELL_SIZE, rows % ANGLE_COUNT)
    targets = np.where(is_holed, HOLED, get_cells(positions))
    shots = sparse.csr_array((np.full(len(rows), 1 / sample_count), (rows, targets)), (HOLED * ANGLE_COUNT, HOLED + 1))
    absorbing_rows = sparse.csr_array(np.eye(HOLED + 1)[[HOLED] * ANGLE_COUNT])
    rewards = np.full((HOLED + 1, ANGLE_COUNT), -1.0)
    rewards[HOLED] = 0
    return sparse.vstack([shots, absorbing_rows]), rewards


def count_shots(policy, balls, max_shots=50):
    """Return the number of shots that each ball takes."""
    shots, is_in_play = np.zeros(len(balls)), np.ones(len(balls), bool)
    for _ in range(max_shots):
        balls, is_holed = simulate_shots(balls, policy[get_cells(balls)])
        shots += is_in_play
        is_in_play &= ~is_holed
    return shots


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    solution = solve(*estimate_model(rng), gamma=1)
    balls = rng.random((2000, 2)) * FIELD_SIZE
    print(f"the model expects {-solution.values[get_cells(balls)].mean():.2f} shots from a random position")
    print(f"on the field it takes {count_shots(solution.policy, balls).mean():.2f}")
