"""Treatment of the unknown cells of a prior map: mapping artefacts are cleared, and the rest is fenced off."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from habitree.robots.turtlebot.base import Pose
from habitree.robots.turtlebot.occupancy_grid import FREE, OCCUPIED, UNKNOWN, OccupancyGrid

MAX_RIM_WIDTH = 0.15  # metres
MAX_SPECK_AREA = 0.01  # square metres

_EIGHT_NEIGHBOURS = np.ones((3, 3), np.bool_)


def clear_artefacts(grid: OccupancyGrid, radius: float) -> OccupancyGrid:
    """Free the unknown cells that SLAM or lossy compression leaves within mapped space.

    They are the rim between the floor and a wall, and specks that the floor surrounds. A rim is at most `radius` wide,
    so the wall still keeps the robot's centre out of it.

    Args:
        grid: A map as it was read.
        radius: The robot's radius, in metres.

    Returns:
        The map with those cells free.
    """
    is_unknown, is_free = grid.cells == UNKNOWN, grid.cells == FREE
    if not is_unknown.any():
        return grid
    if rim_cell_count := int(min(MAX_RIM_WIDTH, radius) / grid.resolution + 1e-9):
        is_near_wall = ndimage.maximum_filter(grid.cells == OCCUPIED, 2 * rim_cell_count + 1, mode="constant")
        is_free = ndimage.binary_dilation(is_free, iterations=rim_cell_count, mask=is_unknown & is_near_wall)
    labels = ndimage.label(np.pad(~is_free, 1, constant_values=True), _EIGHT_NEIGHBOURS)[0]
    is_speck = np.bincount(labels.ravel()) * grid.resolution**2 <= MAX_SPECK_AREA + 1e-9
    is_speck[labels[0, 0]] = False  # the region outside the map
    labels = labels[1:-1, 1:-1]
    is_speck[labels[grid.cells == OCCUPIED]] = False
    return replace(grid, cells=np.where(is_free | is_speck[labels], np.int8(FREE), grid.cells))


def fence_unknown_space(grid: OccupancyGrid) -> OccupancyGrid:
    """Mark as occupied each unknown cell that touches a free one, so that no path leaves the mapped floor.

    Args:
        grid: A map. All that is off it is unknown.

    Returns:
        The map, larger by a cell on each side.
    """
    cells = np.pad(grid.cells, 1, constant_values=UNKNOWN)
    cells[(cells == UNKNOWN) & ndimage.binary_dilation(cells == FREE, _EIGHT_NEIGHBOURS)] = OCCUPIED
    return OccupancyGrid(cells, grid.resolution, Pose(*grid.to_metres(-1, -1), grid.origin.yaw))
