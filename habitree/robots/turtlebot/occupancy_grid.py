"""An occupancy grid, whose cells are free, occupied or unknown."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from habitree.robots.turtlebot.base import Point, Pose
from habitree.robots.turtlebot.coordinates import Wall

Array = NDArray[Any]

FREE, OCCUPIED, UNKNOWN = 0, 100, -1  # as in an OccupancyGrid message
MAX_CELLS = 4096 * 4096
MAX_SIDE = 150.0  # metres


@dataclass(frozen=True, eq=False)
class OccupancyGrid:
    """An occupancy grid. Row 0 is the bottom row, and `origin` is the pose of the lower left corner."""

    cells: NDArray[np.int8]
    resolution: float
    origin: Pose

    def to_cells(self, x: Any, y: Any) -> tuple[Any, Any]:
        """Return the fractional column and row of the position `x`, `y`, which may be arrays."""
        cos, sin = math.cos(self.origin.yaw) / self.resolution, math.sin(self.origin.yaw) / self.resolution
        x, y = x - self.origin.x, y - self.origin.y
        return cos * x + sin * y, cos * y - sin * x

    def to_metres(self, column: Any, row: Any) -> tuple[Any, Any]:
        """Return the x and y of the fractional `column` and `row`, which may be arrays."""
        cos, sin = math.cos(self.origin.yaw) * self.resolution, math.sin(self.origin.yaw) * self.resolution
        return self.origin.x + cos * column - sin * row, self.origin.y + sin * column + cos * row

    def get_occupancy(self, x: Any, y: Any) -> Array:
        """Return the occupancy at the position `x`, `y`, which may be arrays. It is UNKNOWN outside the grid."""
        (height, width), (column, row) = self.cells.shape, self.to_cells(x, y)
        is_inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
        values = self.cells[np.clip(row, 0, height - 1).astype(int), np.clip(column, 0, width - 1).astype(int)]
        return np.where(is_inside, values, UNKNOWN)

    def compute_bounds(self) -> tuple[Point, Point]:
        """Return the minimum and the maximum corner of the axis-aligned bounding box."""
        height, width = self.cells.shape
        xs, ys = self.to_metres(np.array([0, width, 0, width]), np.array([0, 0, height, height]))
        return (float(xs.min()), float(ys.min())), (float(xs.max()), float(ys.max()))

    def crop_unknown_border(self) -> "OccupancyGrid":
        """Return the grid without its outer rows and columns that are entirely unknown."""
        is_known = self.cells != UNKNOWN
        rows, columns = np.flatnonzero(is_known.any(axis=1)), np.flatnonzero(is_known.any(axis=0))
        if not rows.size:
            return self
        origin = Pose(*self.to_metres(int(columns[0]), int(rows[0])), self.origin.yaw)
        return OccupancyGrid(
            self.cells[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].copy(), self.resolution, origin
        )

    def with_walls(self, walls: Iterable[Wall]) -> "OccupancyGrid":
        """Return a copy with every cell that overlaps `walls` occupied. A wall is at least one cell thick."""
        cells, (height, width) = self.cells.copy(), self.cells.shape
        cell_margin = 0.499 * self.resolution * (abs(math.cos(self.origin.yaw)) + abs(math.sin(self.origin.yaw)))
        for x0, y0, x1, y1 in walls:
            half_x, half_y = (max(abs(side) / 2, 0.01 * self.resolution) + cell_margin for side in (x1 - x0, y1 - y0))
            columns, rows = self.to_cells(np.array([x0, x0, x1, x1]), np.array([y0, y1, y0, y1]))
            left, right = np.clip([columns.min() - 2, columns.max() + 3], 0, width).astype(int)
            bottom, top = np.clip([rows.min() - 2, rows.max() + 3], 0, height).astype(int)
            x, y = self.to_metres(np.arange(left, right) + 0.5, np.arange(bottom, top)[:, None] + 0.5)
            is_covered = (abs(x - (x0 + x1) / 2) <= half_x) & (abs(y - (y0 + y1) / 2) <= half_y)
            cells[bottom:top, left:right][is_covered] = OCCUPIED
        return replace(self, cells=cells)
