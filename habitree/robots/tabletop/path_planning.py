"""Grid path planning for a circular base: Dijkstra's algorithm on a cost map, followed by path shortcutting."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from habitree.robots.tabletop.geometry import CELL_SIZE, MARGIN, Footprint

GRID_PADDING = 1.5  # metres of grid beyond the outermost obstacle
OBSTACLE_WEIGHT = 20  # cost of penetrating an obstacle, relative to a zone
PENETRATION_PENALTY = 100.0  # increase of the path cost factor per metre of penetration


class GridPlanner:
    """Shortest paths from `start` to every grid point, for a circular base of the given `radius`.

    `obstacles` are soft constraints, so that a base that starts too close to one can leave. `zones`, which surround the
    other agent, cost less because that agent can yield.

    Attributes:
        points: Positions of the grid cells.
        is_collision_free: Per cell, whether the base clears all obstacles.
        clearance: Per cell, the weighted clearance from obstacles and zones. Negative values are penetrations.
        distances: Per cell, the path cost from `start`.
    """

    def __init__(
        self, start: complex, radius: float, obstacles: list[Footprint], zones: list[Footprint], *extra_points: complex
    ) -> None:
        self._radius, self._obstacles, self._zones = radius + MARGIN, obstacles, zones
        corners = [shape.center + side * shape.half_size for shape in (*obstacles, *zones) for side in (-1, 1)]
        offsets = (np.array([start, *extra_points, *corners]) - start) / CELL_SIZE
        x, y = (
            np.arange(round(axis.min() - GRID_PADDING / CELL_SIZE), round(axis.max() + GRID_PADDING / CELL_SIZE) + 1)
            for axis in (offsets.real, offsets.imag)
        )
        self.points = start + CELL_SIZE * (x[:, None] + 1j * y).ravel()
        self.is_collision_free = self._compute_clearance(self.points) >= 0
        self.clearance = self._compute_weighted_clearance(self.points)
        cells = np.arange(self.points.size).reshape(x.size, y.size)
        neighbours = [(cells[1:], cells[:-1]), (cells[:, 1:], cells[:, :-1])]
        neighbours += [(cells[1:, 1:], cells[:-1, :-1]), (cells[1:, :-1], cells[:-1, 1:])]
        sources, targets = (np.concatenate(ends, axis=None).astype(np.int32) for ends in zip(*neighbours, strict=True))
        cell_costs = 1 + PENETRATION_PENALTY * np.maximum(0, -self.clearance)
        lengths = abs(self.points[sources] - self.points[targets]) * (cell_costs[sources] + cell_costs[targets]) / 2
        graph = csr_array((lengths, (sources, targets)), shape=(cells.size, cells.size))
        start_cell = self._find_nearest_cell(start)
        self.distances, self._predecessors = dijkstra(graph, False, start_cell, return_predecessors=True)

    def plan_route(self, goal: complex) -> list[complex]:
        """Return the waypoints to `goal`, shortcut wherever a straight segment has no less clearance."""
        cells = [self._find_nearest_cell(goal)]
        while self._predecessors[cells[-1]] >= 0:
            cells.append(self._predecessors[cells[-1]])
        path, clearance = self.points[cells[::-1]], self.clearance[cells[::-1]]
        waypoints, index = [], 0
        while index < len(path) - 1:
            lines = path[index] + np.outer(path[index + 1 :] - path[index], np.linspace(0, 1, 2 * len(path)))
            min_clearance = np.minimum(0, np.minimum.accumulate(clearance[index:])[1:]) - MARGIN / 4
            is_clear = self._compute_weighted_clearance(lines).min(axis=1) >= min_clearance
            index += 1 + int(np.flatnonzero(is_clear).max(initial=0))
            waypoints.append(complex(path[index]))
        return [*waypoints[:-1], goal]

    def _find_nearest_cell(self, point: complex) -> int:
        return int(abs(self.points - point).argmin())

    def _compute_clearance(self, points: Any) -> Any:
        return np.min([shape.distance_to(points) for shape in self._obstacles], axis=0) - self._radius

    def _compute_weighted_clearance(self, points: Any) -> Any:
        """Return the clearance at `points`, with obstacle penetration multiplied by OBSTACLE_WEIGHT."""
        clearance = self._compute_clearance(points)
        zones = [zone.distance_to(points) - self._radius for zone in self._zones]
        return np.min([clearance, OBSTACLE_WEIGHT * clearance, *zones], axis=0)
