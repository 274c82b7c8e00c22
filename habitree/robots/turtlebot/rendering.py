"""Top-down rendering of the walls, the robot's map, its places, its scan and the robot."""

import math
from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw

from habitree.robots.turtlebot.base import Point, Pose
from habitree.robots.turtlebot.coordinates import Target
from habitree.robots.turtlebot.occupancy_grid import FREE, OCCUPIED, UNKNOWN, Array, OccupancyGrid
from habitree.robots.turtlebot.perception import Perception
from habitree.robots.turtlebot.ray_casting import HIT

WIDTH, HEIGHT, BORDER = 720, 360, 8
_BASIS_PIXELS = (0, 0), (1, 0), (0, 1)  # the origin pixel, and its right and lower neighbours
UNKNOWN_COLOUR, FLOOR_COLOUR, WALL_COLOUR = (205, 210, 216), (252, 252, 250), (52, 60, 70)
PLACE_COLOUR, GOAL_COLOUR, SCAN_COLOUR, ROBOT_COLOUR = "#4c8fd6", "#2da44e", "#e5484d", "#f0a030"


def render_scene(
    perception: Perception, true_map: OccupancyGrid | None, goal: Point | None, named: Mapping[str, Target]
) -> Array:
    """Render the scene.

    Args:
        perception: The robot's map, places, scan and pose.
        true_map: The ground-truth map, to which the view is fitted. With None, the robot's map is used.
        goal: The goal position, if any.
        named: The named places.

    Returns:
        An RGB image of HEIGHT rows and WIDTH columns.
    """
    robot_map = perception.map.to_grid()
    if not robot_map.cells.size:
        robot_map = OccupancyGrid(np.full((1, 1), UNKNOWN, np.int8), 1.0, perception.pose)
    (left, bottom), (right, top) = (true_map or robot_map).compute_bounds()
    scale = min((WIDTH - 2 * BORDER) / (right - left), (HEIGHT - 2 * BORDER) / (top - bottom))
    left, top = (left + right - WIDTH / scale) / 2, (bottom + top + HEIGHT / scale) / 2

    def render_mask(grid: OccupancyGrid, occupancy: int) -> Image.Image:
        corner, across, down = (np.array(grid.to_cells(left + x / scale, top - y / scale)) for x, y in _BASIS_PIXELS)
        matrix = np.column_stack([across - corner, down - corner, corner]).ravel().tolist()
        return Image.fromarray(grid.cells == occupancy).transform((WIDTH, HEIGHT), Image.Transform.AFFINE, matrix)

    def to_pixel(point: Point) -> Point:
        return (point[0] - left) * scale, (top - point[1]) * scale

    def draw_disc(point: Point, radius: float, fill: str | None, outline: str | None = None) -> None:
        x, y = to_pixel(point)
        canvas.ellipse((x - radius, y - radius, x + radius, y + radius), fill, outline, 2)

    image = Image.new("RGB", (WIDTH, HEIGHT), UNKNOWN_COLOUR)
    image.paste(FLOOR_COLOUR, mask=render_mask(robot_map, FREE))
    image.paste(WALL_COLOUR, mask=render_mask(true_map or robot_map, OCCUPIED))
    canvas, pose, radius = ImageDraw.Draw(image), perception.pose, perception.profile.radius
    if goal:
        draw_disc(goal, max(5, 0.2 * scale), GOAL_COLOUR)
    for centre in perception.places.centres.tolist():
        draw_disc(centre, max(1.2, 0.035 * scale), PLACE_COLOUR)
    for name, target in named.items():
        draw_disc(target.point, max(5, 0.15 * scale), None, GOAL_COLOUR)
        canvas.text(to_pixel((target.x + 0.2, target.y + 0.1)), name, WALL_COLOUR)
    for x, y, kind in perception.ray_endpoints.tolist():
        if kind == HIT:
            draw_disc((x, y), 1, SCAN_COLOUR)
    if perception.first_pose:
        draw_disc(pose.point, max(4, math.ceil(radius * scale)), ROBOT_COLOUR, "#343c46")
        canvas.line([to_pixel(pose.point), to_pixel(pose.compose(Pose(radius, 0)).point)], WALL_COLOUR, 2)
    return np.asarray(image)
