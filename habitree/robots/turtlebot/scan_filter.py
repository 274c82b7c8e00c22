"""Conversion of a real driver's scans to REP 117: separates open space from lost rays and from a dead lidar."""

import math

import numpy as np

from habitree.robots.turtlebot.base import Point, Scan
from habitree.robots.turtlebot.occupancy_grid import Array

MIN_SECTOR = math.radians(10)  # narrowest sector without a return that counts as open space
MAX_DROP_RATIO = 4  # of the expected return count to that of a sparse scan
FAR_FRACTION = 0.9  # of range_max: a surface beyond it may be out of range in the next scan
MAX_FAR_SECTOR = math.radians(60)  # total angle of such surfaces that may leave the range between two scans
MAX_EMPTY_DISTANCE = 10.0  # metres from the last return, within which scans without any are accepted


def is_sparse(scan: Scan) -> bool:
    """Return whether a converted scan lacks returns, and those that it has cover less than MIN_SECTOR in total."""
    return_count = int(np.isfinite(scan.ranges).sum())
    return return_count < max(1, len(scan.ranges)) and return_count * abs(scan.angle_increment) < MIN_SECTOR


class ScanFilter:
    """Interprets the rays without a return, in the consecutive scans of one lidar.

    A wide sector of them becomes +inf, and a narrow one NaN. One scan cannot distinguish a dead lidar from a floor
    with nothing in range, so a sparse scan is accepted only if the returns receded out of range gradually.
    """

    def __init__(self) -> None:
        self._expected_count = math.inf  # returns of the last accepted scan that must still be in range
        self._last_return_position: Point = 0.0, 0.0

    def convert_scan(self, scan: Scan, position: Point) -> Scan:
        """Convert the next scan.

        Args:
            scan: The driver's scan, with a finite `angle_increment`.
            position: The robot's position by odometry.

        Returns:
            The scan with REP 117 ranges. All are NaN if the lidar appears to be dead.
        """
        raw = scan.ranges
        is_return = np.isfinite(raw) & (raw > 0) & (raw >= scan.range_min) & (raw <= scan.range_max)
        is_too_near = (raw == -math.inf) | ((raw > 0) & (raw < scan.range_min))
        ranges = np.where(is_return, raw, math.nan)
        scan = scan._replace(ranges=ranges, is_ambiguous=True)
        if self._accept_scan(scan, ranges[is_return], position):
            ranges[_measure_runs(~is_return & ~is_too_near) * abs(scan.angle_increment) >= MIN_SECTOR] = math.inf
            ranges[raw == -math.inf] = -math.inf
        else:
            ranges[:] = math.nan
        return scan

    def _accept_scan(self, scan: Scan, returns: Array, position: Point) -> bool:
        if is_sparse(scan) and self._expected_count > MAX_DROP_RATIO * len(returns):
            return False
        if len(returns):
            self._last_return_position = position
        is_receding = len(returns) * abs(scan.angle_increment) <= MAX_FAR_SECTOR
        self._expected_count = int((returns < FAR_FRACTION * scan.range_max).sum()) if is_receding else len(returns)
        return math.dist(position, self._last_return_position) <= MAX_EMPTY_DISTANCE


def _measure_runs(mask: Array) -> Array:
    """Return the length of the run of true elements that each element is in, or 0. The mask is circular."""
    run_indices = np.cumsum(~mask)
    run_indices[run_indices == (~mask).sum()] = 0  # the last run continues in the first
    lengths: Array = np.bincount(run_indices, mask)[run_indices] * mask
    return lengths
