"""Compiled ray casting and grid kernels. Positions are in fractional cells, unless stated otherwise.

Each kernel is compiled on import, so that no tick waits for the compiler.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from habitree.common.jit import compile_cached
from habitree.robots.turtlebot.occupancy_grid import Array

NO_READING, HIT, CLEAR, TOO_NEAR, MAPPED = range(5)  # endpoint kinds; MAPPED is a mapped wall without a return
MIN_LOG_ODDS, MAX_LOG_ODDS, HIT_WEIGHT = -4, 12, 2  # a cell's log-odds, in units of one ray that passes through
FIXED_LOG_ODDS = 127  # the log-odds of a wall that no ray may clear


def _compile_kernel[F: Callable[..., Any]](signature: str) -> Callable[[F], F]:
    return lambda function: compile_cached(function, signature, error_model="numpy")


@_compile_kernel("f8(i1[:, ::1], f8, f8, f8, f8, f8)")
def cast_ray(cells: Array, x: float, y: float, cos: float, sin: float, limit: float) -> float:
    """Return the distance at which a ray enters a positive cell or leaves the grid, or infinity beyond `limit`."""
    column, row = math.floor(x), math.floor(y)
    column_step, row_step = abs(1 / cos), abs(1 / sin)
    next_column = column_step * (column + 1 - x if cos >= 0 else x - column)
    next_row = row_step * (row + 1 - y if sin >= 0 else y - row)
    distance = 0.0
    while distance <= limit:
        if not (0 <= row < cells.shape[0] and 0 <= column < cells.shape[1]) or cells[row, column] > 0:
            return distance
        if next_column < next_row:
            distance, next_column, column = next_column, next_column + column_step, column + (1 if cos >= 0 else -1)
        else:
            distance, next_row, row = next_row, next_row + row_step, row + (1 if sin >= 0 else -1)
    return math.inf


@_compile_kernel("UniTuple(f8, 3)(f8[:, ::1], i8, i8)")
def interpolate_pose(poses: Array, ray_index: int, ray_count: int) -> tuple[float, float, float]:
    """Return the lidar's x, y and yaw at `ray_index`, from its `poses` at evenly spaced rays."""
    if len(poses) == 1 or ray_count == 1:
        return poses[0, 0], poses[0, 1], poses[0, 2]
    position = ray_index * (len(poses) - 1) / (ray_count - 1)
    index = min(int(position), len(poses) - 2)
    start, end, fraction = poses[index], poses[index + 1], position - index
    rotation = (end[2] - start[2] + math.pi) % math.tau - math.pi
    x, y = start[0] + fraction * (end[0] - start[0]), start[1] + fraction * (end[1] - start[1])
    return x, y, start[2] + fraction * rotation


@_compile_kernel("f8[::1](i1[:, ::1], f8[:, ::1], f8, f8, f8, f8[::1])")
def simulate_sweep(
    cells: Array, poses: Array, resolution: float, range_min: float, range_max: float, noise: Array
) -> Array:
    """Simulate one revolution of a lidar.

    Args:
        cells: The grid, positive where it is solid.
        poses: The lidar's poses at evenly spaced rays.
        resolution: The cell size, in metres.
        range_min: The minimum range, in metres.
        range_max: The maximum range, in metres.
        noise: The range error of each ray, in metres.

    Returns:
        The ranges in metres, as REP 117 defines them.
    """
    ranges = np.empty(len(noise))
    for ray_index in range(len(noise)):
        x, y, yaw = interpolate_pose(poses, ray_index, len(noise))
        angle = yaw + ray_index * math.tau / len(noise)
        distance = cast_ray(cells, x, y, math.cos(angle), math.sin(angle), range_max / resolution) * resolution
        distance += noise[ray_index]
        ranges[ray_index] = -math.inf if distance < range_min else math.inf if distance > range_max else distance
    return ranges


@_compile_kernel("b1(i1[:, ::1], f8, f8, f8, f8)")
def has_line_of_sight(cells: Array, x: float, y: float, to_x: float, to_y: float) -> bool:
    """Return whether no positive cell lies between `x`, `y` and `to_x`, `to_y`."""
    length = math.hypot(to_x - x, to_y - y)
    return length == 0 or cast_ray(cells, x, y, (to_x - x) / length, (to_y - y) / length, length) > length


@_compile_kernel("i8(i1[:, ::1], f8[:, ::1], f8, f8, f8, f8, f8, f8)")
def find_nearest_visible(
    cells: Array, points: Array, left: float, bottom: float, resolution: float, x: float, y: float, max_distance: float
) -> int:
    """Return the index of the nearest of `points` that is visible from `x`, `y` within `max_distance`, or -1.

    All arguments are in metres, and the grid's corner is at `left`, `bottom`.
    """
    best_index, column, row = -1, (x - left) / resolution, (y - bottom) / resolution
    for index in range(len(points)):
        to_x, to_y = points[index, 0], points[index, 1]
        distance = math.sqrt((to_x - x) ** 2 + (to_y - y) ** 2)
        to_column, to_row = (to_x - left) / resolution, (to_y - bottom) / resolution
        if distance < max_distance and has_line_of_sight(cells, column, row, to_column, to_row):
            best_index, max_distance = index, distance
    return best_index


@_compile_kernel("void(i1[:, ::1], b1[:, ::1], f8, f8, f8)")
def mark_visible_cells(cells: Array, marks: Array, x: float, y: float, radius: float) -> None:
    """Set `marks` for each cell that is visible from `x`, `y` within `radius`."""
    for row in range(max(0, int(y - radius)), min(cells.shape[0], int(y + radius) + 1)):
        for column in range(max(0, int(x - radius)), min(cells.shape[1], int(x + radius) + 1)):
            if math.hypot(column + 0.5 - x, row + 0.5 - y) <= radius and has_line_of_sight(
                cells, x, y, column + 0.5, row + 0.5
            ):
                marks[row, column] = True


@_compile_kernel("void(i4[:, ::1], i4[:, ::1], i8, i8, i8)")
def add_kernel(layer: Array, kernel: Array, column: int, row: int, sign: int) -> None:
    """Add `sign` times the square `kernel` to `layer`, centred at `column`, `row`."""
    half_width = len(kernel) // 2
    for y in range(max(0, row - half_width), min(layer.shape[0], row + half_width + 1)):
        for x in range(max(0, column - half_width), min(layer.shape[1], column + half_width + 1)):
            layer[y, x] += sign * kernel[y - row + half_width, x - column + half_width]


@_compile_kernel("void(i1[:, ::1], i4[:, ::1], i4[:, ::1])")
def inflate_obstacles(log_odds: Array, costmap: Array, kernel: Array) -> None:
    """Add `kernel` to `costmap` at every occupied cell of `log_odds`."""
    for row in range(log_odds.shape[0]):
        for column in range(log_odds.shape[1]):
            if log_odds[row, column] > 0:
                add_kernel(costmap, kernel, column, row, 1)


@_compile_kernel("void(i1[:, ::1], i4[:, ::1], i4[:, ::1], f8[:, ::1], f8, f8, f8, f8, f8, f8)")
def integrate_rays(
    log_odds: Array, costmap: Array, kernel: Array, ends: Array,
    left: float, bottom: float, resolution: float, x: float, y: float, limit: float,
) -> None:  # fmt: skip
    """Decrease `log_odds` along each ray from `x`, `y` to `ends`, increase them at each hit, and update `costmap`.

    All arguments are in metres. The grid must extend one cell beyond `limit`. Log-odds of 0 are reserved for unobserved
    cells.
    """
    for ray_index in range(len(ends)):
        kind, length = ends[ray_index, 2], math.sqrt((ends[ray_index, 0] - x) ** 2 + (ends[ray_index, 1] - y) ** 2)
        if (kind != HIT and kind != CLEAR) or not 0 < length < math.inf:
            continue
        cos, sin = (ends[ray_index, 0] - x) / length, (ends[ray_index, 1] - y) / length
        from_x, from_y = (x - left) / resolution, (y - bottom) / resolution
        steps = min(length, limit) / resolution + 0.4
        last_column, last_row = int(from_x + steps * cos), int(from_y + steps * sin)  # just inside the wall
        for step in range(int(steps)):
            column, row = int(from_x + step * cos), int(from_y + step * sin)
            old_odds = log_odds[row, column]
            if MIN_LOG_ODDS < old_odds < FIXED_LOG_ODDS and (column != last_column or row != last_row):
                log_odds[row, column] = old_odds - 1 or -1
                if old_odds == 1:
                    add_kernel(costmap, kernel, column, row, -1)
        if kind == HIT and length <= limit and log_odds[last_row, last_column] < FIXED_LOG_ODDS:
            old_odds = log_odds[last_row, last_column]
            log_odds[last_row, last_column] = min(old_odds + HIT_WEIGHT, MAX_LOG_ODDS) or 1
            if old_odds <= 0 < log_odds[last_row, last_column]:
                add_kernel(costmap, kernel, last_column, last_row, 1)


@_compile_kernel("Tuple((f8[:, ::1], i8))(f8[::1], f8[:, ::1], f8, f8, f8, f8, f8)")
def compute_endpoints(
    ranges: Array, poses: Array, angle_min: float, increment: float, range_min: float, range_max: float, horizon: float
) -> tuple[Array, int]:
    """Convert ranges to endpoints.

    Args:
        ranges: The ranges in metres, as REP 117 defines them.
        poses: The lidar's poses at evenly spaced rays, in metres.
        angle_min: The angle of the first ray.
        increment: The angle between rays.
        range_min: The minimum valid range.
        range_max: The maximum valid range.
        horizon: The maximum length of a ray without a return.

    Returns:
        One row of x, y and endpoint kind per ray, and the number of rays with a reading.
    """
    ends, reading_count = np.zeros((len(ranges), 3)), 0
    for ray_index in range(len(ranges)):
        x, y, yaw = interpolate_pose(poses, ray_index, len(ranges))
        length, angle = ranges[ray_index], yaw + angle_min + ray_index * increment
        if length == math.inf:
            kind, length = CLEAR, min(range_max, horizon)
        elif length == -math.inf:
            kind, length = TOO_NEAR, range_min
        elif range_min <= length <= range_max and length > 0:
            kind = HIT
        else:
            continue
        ends[ray_index, 0], ends[ray_index, 1] = x + length * math.cos(angle), y + length * math.sin(angle)
        ends[ray_index, 2] = kind
        reading_count += 1
    return ends, reading_count


@_compile_kernel("f8[:, ::1](i1[:, ::1], f8[:, ::1], f8, f8, f8, f8, f8)")
def clip_clear_rays(
    log_odds: Array, ends: Array, left: float, bottom: float, resolution: float, x: float, y: float
) -> Array:
    """Return a copy of `ends` in which each CLEAR ray from x, y stops at the first occupied cell, as MAPPED.

    All arguments are in metres, and the grid's corner is at `left`, `bottom`.
    """
    clipped, column, row = ends.copy(), (x - left) / resolution, (y - bottom) / resolution
    for ray_index in range(len(ends)):
        dx, dy = ends[ray_index, 0] - x, ends[ray_index, 1] - y
        length = math.hypot(dx, dy)
        if ends[ray_index, 2] == CLEAR and length > 0:
            cos, sin = dx / length, dy / length
            distance = resolution * cast_ray(log_odds, column, row, cos, sin, length / resolution)
            if distance < math.inf:
                clipped[ray_index, 0], clipped[ray_index, 1] = x + distance * cos, y + distance * sin
                clipped[ray_index, 2] = MAPPED
    return clipped


@_compile_kernel("Tuple((f8, f8, b1))(f8[:, ::1], f8, f8, f8, f8, f8)")
def measure_clearance(
    ends: Array, x: float, y: float, yaw: float, body_radius: float, radius: float
) -> tuple[float, float, bool]:
    """Measure the clearance ahead of a disc. All arguments are in metres.

    Args:
        ends: The rays' endpoints and kinds.
        x: The disc's x.
        y: The disc's y.
        yaw: The direction of travel.
        body_radius: The distance within which a hit is on the robot itself, and is ignored.
        radius: The disc's radius.

    Returns:
        The free straight-line distance, the mean range on the left minus that on the right, and whether any ray ahead
        has a reading.
    """
    cos, sin = math.cos(yaw), math.sin(yaw)
    clearance, has_reading, left_sum, right_sum, left_count, right_count = math.inf, False, 0.0, 0.0, 1e-9, 1e-9
    for ray_index in range(len(ends)):
        kind, dx, dy = ends[ray_index, 2], ends[ray_index, 0] - x, ends[ray_index, 1] - y
        forward, lateral = cos * dx + sin * dy, cos * dy - sin * dx
        if kind == NO_READING or forward <= 0:
            continue
        distance = math.sqrt(dx * dx + dy * dy)
        if kind in (HIT, MAPPED) and distance < body_radius:
            continue
        has_reading |= kind != MAPPED and abs(lateral) < 0.3 * forward
        if kind != CLEAR and abs(lateral) < radius:
            clearance = min(clearance, forward - math.sqrt(radius * radius - lateral * lateral))
        if lateral > 0:
            left_sum, left_count = left_sum + min(distance, 2.0), left_count + 1
        else:
            right_sum, right_count = right_sum + min(distance, 2.0), right_count + 1
    return clearance, left_sum / left_count - right_sum / right_count, has_reading


@_compile_kernel("f8[:, ::1](i1[:, ::1], f8, f8, i8, i8)")
def find_nearby_blocks(cells: Array, x: float, y: float, radius: int, max_count: int) -> Array:
    """Return the `max_count` nearest rectangles that cover positive and off-grid cells: centres and half sides."""
    side, left, bottom = 2 * radius + 1, math.floor(x) - radius, math.floor(y) - radius
    is_solid = np.ones((side, side), np.bool_)
    for row in range(max(0, bottom), min(cells.shape[0], bottom + side)):
        for column in range(max(0, left), min(cells.shape[1], left + side)):
            is_solid[row - bottom, column - left] = cells[row, column] > 0
    blocks, distances, block_count = np.empty((max_count, 4)), np.empty(max_count), 0
    for row in range(side):
        for column in range(side):
            if not is_solid[row, column]:
                continue
            right, top = column + 1, row + 1
            while right < side and is_solid[row, right]:
                right += 1
            while top < side and is_solid[top, column:right].all():
                top += 1
            is_solid[row:top, column:right] = False
            half_x, half_y = (right - column) / 2, (top - row) / 2
            centre_x, centre_y = left + column + half_x, bottom + row + half_y
            distance = math.hypot(max(0.0, abs(centre_x - x) - half_x), max(0.0, abs(centre_y - y) - half_y))
            block_index = block_count if block_count < max_count else distances.argmax()
            if block_count < max_count or distance < distances[block_index]:
                blocks[block_index] = centre_x, centre_y, half_x, half_y
                distances[block_index], block_count = distance, min(block_count + 1, max_count)
    return blocks[:block_count]
