"""Path following by pure pursuit with replanning, and frontier exploration."""

import math
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial

from habitree.common.errors import FailureError, HabitreeError
from habitree.robots.turtlebot.base import ZERO_VELOCITY, Point, Pose, Velocity, format_point, wrap_angle
from habitree.robots.turtlebot.mapping import CELL_SIZE, LETHAL_COST, UNSAFE_COST, OccupancyMap
from habitree.robots.turtlebot.motion import Motion, back_away, compute_turn_rate, get_speed_limit, turn_to
from habitree.robots.turtlebot.path_planning import find_path
from habitree.robots.turtlebot.perception import Perception

GOAL_TOLERANCE = 0.06  # metres
LOOKAHEAD, MONITORED_CELLS = 6, 30  # in path cells: the steering target, and the stretch that must stay clear
STALL_TIMEOUT = 2.0  # seconds without progress, in addition to the time for a half turn and the lookahead
MAX_FAILURE_COUNT = 4  # stalls, bumps and failed searches within a metre, above which the skill fails
GOAL_TIMEOUT = 3600.0  # seconds


def go_to(perception: Perception, goal: Point, yaw: float | None = None) -> Motion:
    """Drive to a goal, replanning when the map changes.

    If that fails, it is retried once on an empty map, because a door may have opened out of sensor range.

    Args:
        perception: The robot's sensor state and map.
        goal: The target position.
        yaw: The final heading, if any.

    Yields:
        The velocity command for each tick.

    Raises:
        FailureError: The goal is unreachable, the robot is stuck, or a timeout expired.
    """
    try:
        perception.map.grow_to_include(goal)
    except HabitreeError as error:
        raise FailureError(str(error)) from None
    try:
        yield from _PathFollower(perception, perception.map, goal).run()
    except FailureError:
        perception.retry_map = perception.map.copy_fixed_walls()
        yield from _hold_position(perception, 1.0)
        yield from _PathFollower(perception, perception.retry_map, goal).run()
    finally:
        perception.retry_map = None
    if yaw is not None:
        yield from turn_to(perception, yaw, tolerance=0.05)


def explore_map(perception: Perception, seconds: float) -> Motion:
    """Drive repeatedly to the nearest free cell that no place covers, until there is none.

    Args:
        perception: The robot's sensor state and map.
        seconds: The time limit.

    Yields:
        The velocity command for each tick.
    """
    grid, deadline = perception.map, perception.time + seconds

    def is_obsolete(target: Point) -> bool:
        return (
            bool(grid.covered[grid.get_cell_index(target)])
            or grid.is_near_obstacle(target)
            or perception.time >= deadline
        )

    perception.is_exploring = True
    try:
        yield from _hold_position(perception, 1.0)  # for the first scans
        while perception.time < deadline and (path := (yield from find_path(grid, perception.pose.point, None))):
            with suppress(FailureError):
                yield from _PathFollower(perception, grid, path[-1], partial(is_obsolete, path[-1])).run(path)
            if not is_obsolete(path[-1]):  # it is unreachable, or too near a place to become one
                grid.mark_covered(path[-1], perception.places.spacing / 2)
            yield ZERO_VELOCITY
    finally:
        perception.is_exploring = False


class _PathFollower:
    """Plans and follows paths on `grid`, until the robot reaches `goal` or `is_obsolete` returns True."""

    def __init__(
        self, perception: Perception, grid: OccupancyMap, goal: Point, is_obsolete: Callable[[], bool] = lambda: False
    ) -> None:
        self._perception, self._grid, self._goal, self._is_obsolete = perception, grid, goal, is_obsolete
        self._cost_limit = UNSAFE_COST  # of the inflation on the current path
        self._contact_points: list[Point] = []

    def run(self, path: list[Point] | None = None) -> Motion:
        perception, goal_text = self._perception, format_point(self._goal)
        failure_count, failure_position, deadline = 0, perception.pose.point, perception.time + GOAL_TIMEOUT
        try:
            while not self._is_finished():
                if math.dist(perception.pose.point, failure_position) > 1:
                    failure_count, failure_position = 0, perception.pose.point
                if path := path or (yield from self._plan_path()):
                    cause = f"the robot is stuck on its way to {goal_text}"
                    failure_count += not (yield from self._follow_path([*path[:-1], self._goal]))
                    yield ZERO_VELOCITY
                else:
                    cause = f"no path leads to {goal_text}"
                    if self._grid.is_near_obstacle(self._goal, LETHAL_COST):
                        cause = f"{goal_text} is in a wall, or too near one"
                    failure_count += 2
                    yield from _hold_position(perception, 1.0)  # the obstacle may move
                if failure_count > MAX_FAILURE_COUNT or perception.time > deadline:
                    raise FailureError(cause)
                path = None
        finally:
            for point in self._contact_points:
                self._grid.inflate_contact(point, -1)

    def _is_finished(self) -> bool:
        return math.dist(self._perception.pose.point, self._goal) <= GOAL_TOLERANCE or self._is_obsolete()

    def _plan_path(self) -> Generator[Velocity, None, list[Point] | None]:
        """Plan with the safety margin, and with the minimum margin only if that fails."""
        grid, goal, position = self._grid, self._goal, self._perception.pose.point
        grid.grow_to_include(position)
        for self._cost_limit in (UNSAFE_COST, LETHAL_COST):
            if not grid.is_near_obstacle(goal, self._cost_limit) and (
                path := (yield from find_path(grid, position, goal, self._cost_limit))
            ):
                return path
        return None

    def _follow_path(self, path: list[Point]) -> Generator[Velocity, None, bool]:
        """Follow `path` by pure pursuit until it ends or becomes blocked. Return False after a bump or a stall."""
        perception, profile, last_index = self._perception, self._perception.profile, len(path) - 1
        is_blocked = partial(self._grid.is_near_obstacle, limit=self._cost_limit)
        index, start_time, progress_time, lookahead = 0, perception.clock.now(), perception.time, LOOKAHEAD
        stall_timeout = STALL_TIMEOUT + math.pi / profile.max_turn + LOOKAHEAD * CELL_SIZE / profile.max_speed
        first_clear_index = next((i for i, point in enumerate(path) if not is_blocked(point)), last_index)
        while not self._is_finished():
            position = perception.pose.point
            while index < last_index and math.dist(position, path[index + 1]) <= math.dist(position, path[index]):
                index, progress_time, lookahead = index + 1, perception.time, min(lookahead + 1, LOOKAHEAD)
            if bump := perception.get_bump_since(start_time):
                self._mark_contact(bump.bearing)
                yield from back_away(perception, bump)
                return False
            if perception.time - progress_time > stall_timeout:
                return False
            if any(map(is_blocked, path[max(index, first_clear_index) + 2 : index + MONITORED_CELLS : 3])):
                return True
            x, y = path[min(index + lookahead, last_index)]
            heading, clearance = math.atan2(y - position[1], x - position[0]), perception.get_clearance()
            heading_error = abs(wrap_angle(heading - perception.pose.yaw))
            speed = get_speed_limit(perception, clearance) * (1 - heading_error / 0.8)
            speed = min(speed, 2 * math.dist(position, self._goal), 2 * clearance.distance)
            if clearance.distance < 0.02 and heading_error < 0.2:  # the robot was cutting a corner
                lookahead = max(2, lookahead - 1)
            yield max(0.0, speed), compute_turn_rate(perception, heading)
        return True

    def _mark_contact(self, bearing: float) -> None:
        contact_pose = Pose(0, 0, bearing).compose(Pose(self._perception.profile.radius + 0.03, 0))
        self._contact_points.append(self._perception.pose.compose(contact_pose).point)
        self._grid.inflate_contact(self._contact_points[-1])


def _hold_position(perception: Perception, seconds: float) -> Motion:
    deadline = perception.time + seconds
    while perception.time < deadline:
        yield ZERO_VELOCITY
