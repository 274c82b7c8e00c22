"""Occupancy grid mapping from lidar scans, with an inflation costmap."""

import math
from copy import copy

import numpy as np

from habitree.common.errors import HabitreeError
from habitree.robots.turtlebot import ray_casting
from habitree.robots.turtlebot.base import Point, Pose, format_point
from habitree.robots.turtlebot.occupancy_grid import FREE, MAX_CELLS, OCCUPIED, UNKNOWN, Array, OccupancyGrid

CELL_SIZE = 0.05  # metres
MAPPING_RANGE = 4.0  # metres beyond which a ray is not mapped
# In metres beyond the robot's radius, from the centre of an occupied cell.
MIN_MARGIN, SAFETY_MARGIN, INFLATION_MARGIN = 0.02, 0.07, 0.3
LETHAL_COST, UNSAFE_COST = 1 << 21, 1 << 13  # the minimum cost within MIN_MARGIN and within SAFETY_MARGIN


class OccupancyMap:
    """The robot's map: layers over one grid, which grows on demand. Its lower left corner is at `left`, `bottom`.

    Args:
        radius: The robot's radius, in metres.

    Attributes:
        log_odds: Positive where a cell is occupied, negative where it is free, and 0 where it is unobserved.
        costmap: The inflation cost of nearby obstacles, updated incrementally.
        covered: True for the free space near a place.
    """

    def __init__(self, radius: float) -> None:
        half_width = math.ceil((radius + INFLATION_MARGIN) / CELL_SIZE)
        distance = CELL_SIZE * np.hypot(*np.mgrid[-half_width : half_width + 1, -half_width : half_width + 1])
        proximity = np.clip((radius + INFLATION_MARGIN - distance) / (INFLATION_MARGIN - SAFETY_MARGIN), 0, 1)
        limits = UNSAFE_COST * (distance < radius + SAFETY_MARGIN) + LETHAL_COST * (distance < radius + MIN_MARGIN)
        self._inflation_kernel = (16 * proximity**2 + limits).astype(np.int32)
        self._origin_cell = 0, 0  # in cells from the frame's origin
        self.left = self.bottom = 0.0
        self.log_odds: Array = np.zeros((0, 0), np.int8)
        self.costmap: Array = np.zeros((0, 0), np.int32)
        self.covered: Array = np.zeros((0, 0), np.bool_)

    def to_cells(self, point: Point) -> Point:
        """Return the fractional column and row of `point`."""
        return (point[0] - self.left) / CELL_SIZE, (point[1] - self.bottom) / CELL_SIZE

    def get_cell_index(self, point: Point) -> tuple[int, int]:
        """Return the row and column indices of `point`."""
        return math.floor((point[1] - self.bottom) / CELL_SIZE), math.floor((point[0] - self.left) / CELL_SIZE)

    def is_near_obstacle(self, point: Point, limit: int = UNSAFE_COST) -> bool:
        """Return whether the inflation cost at `point` is at least `limit`."""
        return bool(self.costmap[self.get_cell_index(point)] >= limit)

    def has_line_of_sight(self, start: Point, end: Point) -> bool:
        """Return whether no occupied cell lies between `start` and `end`."""
        return ray_casting.has_line_of_sight(self.log_odds, *self.to_cells(start), *self.to_cells(end))

    def add_scan(self, lidar_position: Point, ends: Array) -> None:
        """Integrate the rays from `lidar_position` to `ends`, which are rows of x, y and endpoint kind."""
        self.grow_to_include(lidar_position)
        layers = self.log_odds, self.costmap, self._inflation_kernel
        ray_casting.integrate_rays(*layers, ends, self.left, self.bottom, CELL_SIZE, *lidar_position, MAPPING_RANGE)

    def clip_clear_rays(self, lidar_position: Point, ends: Array) -> Array:
        """Return `ends` with each ray that has no return stopped at the first wall, which it then cannot erase."""
        self.grow_to_include(lidar_position)
        return ray_casting.clip_clear_rays(self.log_odds, ends, self.left, self.bottom, CELL_SIZE, *lidar_position)

    def inflate_contact(self, point: Point, sign: int = 1) -> None:
        """Inflate a contact at `point`, which scans may not show, in the costmap. A `sign` of -1 removes it."""
        row, column = self.get_cell_index(point)
        ray_casting.add_kernel(self.costmap, self._inflation_kernel, column, row, sign)

    def mark_covered(self, point: Point, radius: float) -> None:
        """Mark the cells that are visible from `point` within `radius` metres as covered."""
        ray_casting.mark_visible_cells(self.log_odds, self.covered, *self.to_cells(point), radius / CELL_SIZE)

    def grow_to_include(self, point: Point) -> None:
        """Grow the grid, if necessary, to hold every cell that can be mapped from a position.

        Args:
            point: The position.

        Raises:
            HabitreeError: The grid would exceed MAX_CELLS.
        """
        (row, column), (height, width) = self.get_cell_index(point), self.log_odds.shape
        margin = round((MAPPING_RANGE + 1) / CELL_SIZE)
        if margin <= row < height - margin and margin <= column < width - margin:
            return
        if not height:
            self._origin_cell, row, column = (self._origin_cell[0] + column, self._origin_cell[1] + row), 0, 0
        below, above, before, after = (
            shortfall + 40 if shortfall > 0 else 0
            for shortfall in (margin - row, row + margin + 1 - height, margin - column, column + margin + 1 - width)
        )
        if (height + below + above) * (width + before + after) > MAX_CELLS:
            raise HabitreeError(f"a map that reaches {format_point(point)} would be over {MAX_CELLS:,} cells")
        padding = (below, above), (before, after)
        self.log_odds, self.costmap, self.covered = (
            np.pad(layer, padding) for layer in (self.log_odds, self.costmap, self.covered)
        )
        self._origin_cell = self._origin_cell[0] - before, self._origin_cell[1] - below
        self.left, self.bottom = self._origin_cell[0] * CELL_SIZE, self._origin_cell[1] * CELL_SIZE

    def merge_grid(self, known_map: OccupancyGrid, is_fixed: bool) -> None:
        """Merge another map into this one.

        Args:
            known_map: A map of any resolution and orientation.
            is_fixed: Whether scans never clear its walls, which may be glass.
        """
        known_map, wall_odds = (
            known_map.crop_unknown_border(),
            ray_casting.FIXED_LOG_ODDS if is_fixed else ray_casting.MAX_LOG_ODDS,
        )
        for corner in known_map.compute_bounds():
            self.grow_to_include(corner)
        xs = self.left + CELL_SIZE * (np.arange(self.log_odds.shape[1]) + 0.5)
        for row, odds in enumerate(self.log_odds):
            cells = known_map.get_occupancy(xs, np.full_like(xs, self.bottom + CELL_SIZE * (row + 0.5)))
            odds[(cells == FREE) & (odds == 0)] = ray_casting.MIN_LOG_ODDS
            odds[(cells == OCCUPIED) & (odds < wall_odds)] = wall_odds
        rows, columns = np.nonzero(known_map.cells == OCCUPIED)  # a wall may be thinner than CELL
        xs, ys = known_map.to_metres(columns + 0.5, rows + 0.5)
        wall_cells = ((ys - self.bottom) / CELL_SIZE).astype(int), ((xs - self.left) / CELL_SIZE).astype(int)
        self.log_odds[wall_cells] = np.maximum(self.log_odds[wall_cells], wall_odds)
        self._recompute_costmap()

    def copy_fixed_walls(self) -> "OccupancyMap":
        """Return a copy that contains only the fixed walls."""
        result = copy(self)
        result.log_odds = (self.log_odds == ray_casting.FIXED_LOG_ODDS) * np.int8(ray_casting.FIXED_LOG_ODDS)
        result._recompute_costmap()
        return result

    def _recompute_costmap(self) -> None:
        self.costmap = np.zeros(self.log_odds.shape, np.int32)
        ray_casting.inflate_obstacles(self.log_odds, self.costmap, self._inflation_kernel)

    def to_grid(self) -> OccupancyGrid:
        """Return the current map as a cropped occupancy grid."""
        cells = np.full(self.log_odds.shape, UNKNOWN, np.int8)
        cells[self.log_odds < 0], cells[self.log_odds > 0] = FREE, OCCUPIED
        return OccupancyGrid(cells, CELL_SIZE, Pose(self.left, self.bottom)).crop_unknown_border()
