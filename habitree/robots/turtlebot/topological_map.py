"""The topological map: place centres that partition the free space into a learner's states."""

import math
from typing import TYPE_CHECKING

import numpy as np

from habitree.robots.turtlebot.base import Point
from habitree.robots.turtlebot.mapping import CELL_SIZE, OccupancyMap
from habitree.robots.turtlebot.occupancy_grid import Array
from habitree.robots.turtlebot.ray_casting import find_nearest_visible

if TYPE_CHECKING:
    import networkx as nx

COVERAGE_MARGIN = 0.15  # metres beyond the spacing within which free space needs no further place


class TopologicalMap:
    """The places. A point belongs to the nearest visible centre. Centres are indexed in order of creation, and fixed.

    Args:
        occupancy: The map that determines visibility.
        spacing: The minimum distance between mutually visible centres, in metres.
    """

    def __init__(self, occupancy: OccupancyMap, spacing: float) -> None:
        self.spacing = spacing
        self.centres: Array = np.empty((0, 2))
        self._map = occupancy

    def __len__(self) -> int:
        return len(self.centres)

    @staticmethod
    def format_name(index: int) -> str:
        """Return the name of the place at `index`."""
        return f"p{index}"

    def find_visible_place(self, point: Point, spacing_multiple: float = 2.0) -> int | None:
        """Return the index of the nearest centre visible from `point` within `spacing_multiple` spacings, or None."""
        grid = self._map
        index = find_nearest_visible(
            grid.log_odds, self.centres, grid.left, grid.bottom, CELL_SIZE, *point, spacing_multiple * self.spacing
        )
        return None if index < 0 else index

    def find_nearest_place(self, point: Point) -> int:
        """Return the index of the place that contains `point`, or else of the nearest centre, even if occluded."""
        index = self.find_visible_place(point)
        return int(np.hypot(*(self.centres - point).T).argmin()) if index is None else index

    def add_place(self, centre: Point) -> None:
        """Add a place at `centre`, and mark its surroundings as covered."""
        self.centres = np.vstack([self.centres, centre])
        self._map.grow_to_include(centre)
        self._map.mark_covered(centre, self.spacing + COVERAGE_MARGIN)

    def graph(self) -> "nx.Graph[str]":
        """Build the adjacency graph of the places.

        Two places are adjacent if their centres are mutually visible, and their midpoint belongs to one of them.

        Returns:
            A graph whose nodes are place names with a `centre`, and whose edges have a `length`.
        """
        import networkx as nx
        from scipy.spatial import KDTree

        graph: nx.Graph[str] = nx.Graph()
        centres = [(x, y) for x, y in self.centres.tolist()]
        graph.add_nodes_from((self.format_name(index), {"centre": centre}) for index, centre in enumerate(centres))
        for pair in sorted(KDTree(self.centres).query_pairs(2.5 * self.spacing)):
            start, end = (centres[index] for index in pair)
            midpoint = (start[0] + end[0]) / 2, (start[1] + end[1]) / 2
            if self._map.has_line_of_sight(start, end) and self.find_visible_place(midpoint) in pair:
                graph.add_edge(self.format_name(pair[0]), self.format_name(pair[1]), length=math.dist(start, end))
        return graph
