"""The bundled arena, and clearance and reachability checks for the points of an arena."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from habitree.domains.formats.yaml.document import Document, KeyPath
from habitree.robots.turtlebot.base import Point, Pose, format_point
from habitree.robots.turtlebot.coordinates import Target
from habitree.robots.turtlebot.occupancy_grid import FREE, OCCUPIED, UNKNOWN, Array, OccupancyGrid
from habitree.robots.turtlebot.phase import Phase

CLEARANCE_MARGIN = 0.08  # metres that the robot needs on each side to pass
GOAL_DISTANCE = 4.0  # metres from the start to a goal that is chosen by default


def create_thesis_arena() -> OccupancyGrid:
    """Create the bundled arena of 7.5 m by 3.5 m: a corridor between two blocks, and a partition at each corner."""
    cells = np.full((74, 154), OCCUPIED, np.int8)
    cells[2:-2, 2:-2] = FREE
    blocks = [(x, 1.0, x + 0.4, 2.5) for x in (2.8, 4.3)]
    partitions = [(x, y, x + 0.1, y + 1.2) for x in (1.6, 5.8) for y in (0.0, 2.3)]
    return OccupancyGrid(cells, 0.05, Pose(-0.1, -0.1)).with_walls(blocks + partitions)


class ConfigurationSpace:
    """The configuration space of a disc robot in an arena. Every cell that is not free is an obstacle.

    Args:
        arena: The map.
        radius: The robot's radius, in metres.
    """

    def __init__(self, arena: OccupancyGrid, radius: float) -> None:
        self._arena, self._min_clearance = arena, radius + CLEARANCE_MARGIN
        cell_distances = ndimage.distance_transform_edt(np.pad(arena.cells == FREE, 1))[1:-1, 1:-1]
        self._clearance: Array = (cell_distances - 0.5) * arena.resolution
        self._is_passable = self._clearance >= self._min_clearance - 1e-9
        self._regions: Array = ndimage.label(self._is_passable, np.ones((3, 3)))[0]

    def check_clearance(self, point: Point) -> str | None:
        """Return the reason why the robot does not fit at `point`, or None if it fits."""
        occupancy = self._arena.get_occupancy(*point)
        if occupancy == OCCUPIED:
            return "is inside a wall"
        if occupancy == UNKNOWN:
            (left, bottom), (right, top) = self._arena.compute_bounds()
            return f"is off the map's known floor, which lies within x {left:g} to {right:g}, y {bottom:g} to {top:g}"
        if not self._is_passable[cell := self._to_cell(point)]:
            return f"is {self._clearance[cell]:.2f} m from a wall, and the robot needs {self._min_clearance:.2f} m"
        return None

    def are_connected(self, start: Point, end: Point) -> bool:
        """Return whether `start` and `end`, which both have enough clearance, are in one connected region."""
        return bool(self._regions[self._to_cell(start)] == self._regions[self._to_cell(end)])

    def find_max_clearance_point(self) -> Point | None:
        """Return the point of maximum clearance in the largest connected region, or None if there is no region."""
        if not self._is_passable.any():
            return None
        largest_region = np.bincount(self._regions[self._is_passable]).argmax()
        return self._to_point(np.where(self._regions == largest_region, self._clearance, 0).argmax())

    def choose_goal(self, start: Point) -> Point:
        """Return a point with high clearance that is reachable from `start`, about GOAL_DISTANCE away."""
        row, column = self._to_cell(start)
        cell_indices = np.flatnonzero(self._regions == self._regions[row, column])
        rows, columns = np.unravel_index(cell_indices, self._regions.shape)
        distance_errors = abs(np.hypot(rows - row, columns - column) * self._arena.resolution - GOAL_DISTANCE)
        return self._to_point(
            cell_indices[(distance_errors - 2 * np.minimum(self._clearance[rows, columns], 0.6)).argmin()]
        )

    def _to_cell(self, point: Point) -> tuple[int, int]:
        column, row = self._arena.to_cells(*point)
        return math.floor(row), math.floor(column)

    def _to_point(self, index: np.intp) -> Point:
        row, column = divmod(int(index), self._regions.shape[1])
        x, y = self._arena.to_metres(column + 0.5, row + 0.5)
        return round(x, 4), round(y, 4)


def validate_phases(
    arena: OccupancyGrid,
    phases: list[Phase],
    named: dict[str, Target],
    radius: float,
    spacing: float,
    document: Document,
) -> None:
    """Report each start, goal or named place that lacks clearance or is unreachable, and each wall off the map.

    Args:
        arena: The map, without the phases' walls.
        phases: The phases to check.
        named: The named places, which are checked in the first phase only.
        radius: The robot's radius, in metres.
        spacing: The minimum distance from a start to the goal, in metres.
        document: Receives the diagnostics.
    """
    floor, walls, reported = None, None, set[object]()
    for phase in phases:
        if floor is None or phase.walls != walls:
            floor, walls = ConfigurationSpace(arena.with_walls(phase.walls), radius), phase.walls
        named_targets = named if phase is phases[0] else {}  # a later wall may block one intentionally
        for path, point, cause in _find_invalid_points(floor, phase, named_targets, spacing):
            if (point, cause) not in reported:
                document.report_error((*phase.path, *path), f"{format_point(point)} {cause}")
            reported.add((point, cause))
        for wall in phase.walls:
            (left, bottom), (right, top) = arena.compute_bounds()
            if min(wall[::2]) > right or max(wall[::2]) < left or min(wall[1::2]) > top or max(wall[1::2]) < bottom:
                document.report_error((*phase.path, "walls"), f"{list(wall)} is off the map")


def _find_invalid_points(
    floor: ConfigurationSpace, phase: Phase, named: dict[str, Target], spacing: float
) -> Iterator[tuple[KeyPath, Point, str]]:
    points: list[tuple[KeyPath, Point]] = [(("starts", index), start.point) for index, start in enumerate(phase.starts)]
    points += [(("goal",), phase.goal)] if phase.goal else []
    points += [(("named", name), target.point) for name, target in named.items()]
    first_start = phase.starts[0].point if phase.starts and not floor.check_clearance(phase.starts[0].point) else None
    for path, point in points:
        if cause := floor.check_clearance(point):
            yield path, point, cause
        elif first_start and not floor.are_connected(first_start, point):
            yield path, point, f"is unreachable from the start at {format_point(first_start)}: no gap is wide enough"
        elif path == ("goal",) and any(math.dist(point, start.point) < spacing for start in phase.starts):
            yield path, point, f"is within {spacing:g} m of a start, so the two would be one place"
