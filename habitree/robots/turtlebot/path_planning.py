"""Path planning on the robot's map. The search is spread over ticks, during which the robot is stationary."""

import math
from collections.abc import Generator
from heapq import heappop, heappush

from habitree.robots.turtlebot.base import ZERO_VELOCITY, Point, Velocity
from habitree.robots.turtlebot.mapping import CELL_SIZE, UNSAFE_COST, OccupancyMap

EXPANSIONS_PER_TICK = 1_500
HEURISTIC_WEIGHT = 1.3  # a path costs at most this multiple of the optimum, and is found much faster
UNOBSERVED_COST, INFLATION_WEIGHT = 0.2, 0.02


def find_path(
    grid: OccupancyMap, start: Point, goal: Point | None, cost_limit: int = UNSAFE_COST
) -> Generator[Velocity, None, list[Point] | None]:
    """Search for a path that avoids inflated cells where possible.

    Args:
        grid: The robot's map.
        start: The start position. If its cost exceeds `cost_limit`, the path first leads away from the obstacle.
        goal: The target of weighted A*, which treats unobserved cells as free. With None, Dijkstra's algorithm finds
            the nearest free cell that no place covers.
        cost_limit: The inflation cost at which a cell is impassable.

    Yields:
        Zero velocity after every EXPANSIONS_PER_TICK expansions.

    Returns:
        The cell centres from the start to the goal, or None if there is no path.
    """
    (height, width), left, bottom = grid.log_odds.shape, grid.left, grid.bottom
    log_odds, costmap, covered = (layer.ravel().data for layer in (grid.log_odds, grid.costmap, grid.covered))
    (row, column), (goal_row, goal_column) = grid.get_cell_index(start), grid.get_cell_index(goal) if goal else (-1, -1)
    start_index, goal_index = row * width + column, goal_row * width + goal_column
    weight = HEURISTIC_WEIGHT if goal else 0.0
    moves = [(dy * width + dx, dy, dx, math.hypot(dy, dx)) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx]
    frontier, costs, parents, closed = [(0.0, start_index)], {start_index: 0.0}, {start_index: start_index}, set[int]()
    while frontier:
        _, cell = heappop(frontier)
        if cell in closed:
            continue
        closed.add(cell)
        if len(closed) % EXPANSIONS_PER_TICK == 0:
            yield ZERO_VELOCITY
        inflation, (row, column) = costmap[cell], divmod(cell, width)
        if cell == goal_index if goal else log_odds[cell] < 0 and inflation < cost_limit and not covered[cell]:
            cells = [cell]
            while cells[-1] != start_index:
                cells.append(parents[cells[-1]])
            return [
                (left + (i % width + 0.5) * CELL_SIZE, bottom + (i // width + 0.5) * CELL_SIZE) for i in reversed(cells)
            ]
        if not (0 < row < height - 1 and 0 < column < width - 1):
            continue
        max_inflation, path_cost = max(inflation, cost_limit - 1), costs[cell]
        for offset, dy, dx, length in moves:
            neighbour = cell + offset
            if neighbour in closed or (next_inflation := costmap[neighbour]) > max_inflation:
                continue
            if (odds := log_odds[neighbour]) > 0 or not (goal or odds):
                continue
            penalty = INFLATION_WEIGHT * (next_inflation % UNSAFE_COST + 200 * (next_inflation >= UNSAFE_COST))
            cost = path_cost + length * (1 + penalty + UNOBSERVED_COST * (odds == 0))
            if cost < costs.get(neighbour, math.inf):
                costs[neighbour], parents[neighbour] = cost, cell
                heuristic = weight * math.hypot(row + dy - goal_row, column + dx - goal_column)
                heappush(frontier, (cost + heuristic, neighbour))
    return None
