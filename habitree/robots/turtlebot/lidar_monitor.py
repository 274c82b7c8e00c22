"""Detection of a lidar that fails gradually, by comparing a sparse scan with the surfaces known to be in range."""

import math

import numpy as np

from habitree.robots.turtlebot.base import Point, Scan
from habitree.robots.turtlebot.mapping import CELL_SIZE, OccupancyMap
from habitree.robots.turtlebot.occupancy_grid import Array
from habitree.robots.turtlebot.scan_filter import MAX_DROP_RATIO

RANGE_MARGIN = 0.15  # metres short of range_max, for the error of the pose and of a surface's position


class LidarMonitor:
    """Predicts returns from the map's walls, and from all earlier returns, since distant ones are not mapped."""

    def __init__(self, occupancy: OccupancyMap) -> None:
        self._map = occupancy
        self._return_cells: set[complex] = set()  # x + iy in the map frame, in multiples of CELL

    def add_returns(self, points: Array) -> None:
        """Record the returns at `points`, which are rows of x and y in the map frame."""
        self._return_cells.update(np.round((points[:, 0] + 1j * points[:, 1]) / CELL_SIZE).tolist())

    def is_failing(self, scan: Scan, position: Point) -> bool:
        """Return whether `scan`, taken at `position`, has under 1 / MAX_DROP_RATIO of the predicted returns."""
        rows, columns = np.nonzero(self._map.log_odds > 0)
        walls = complex(self._map.left, self._map.bottom) + CELL_SIZE * (columns + 0.5 + 1j * (rows + 0.5))
        offsets = np.append(walls, CELL_SIZE * np.fromiter(self._return_cells, complex)) - complex(*position)
        bearings = np.angle(offsets[abs(offsets) < scan.range_max - RANGE_MARGIN])
        expected_count = len(np.unique(np.floor(bearings / (abs(scan.angle_increment) or math.tau))))
        return expected_count > MAX_DROP_RATIO * int(np.isfinite(scan.ranges).sum())
