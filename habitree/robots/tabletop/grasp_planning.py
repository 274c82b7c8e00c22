"""Geometric planning of base placements, grasps and placement poses."""

import cmath
import math
from collections.abc import Mapping
from itertools import product

import numpy as np

from habitree.common.errors import FailureError
from habitree.robots.tabletop import geometry
from habitree.robots.tabletop.bodies import OPEN_WIDTH, AgentBody, Human
from habitree.robots.tabletop.geometry import BOX_SIZE, TABLE_HEIGHT, Footprint, Pose, unwrap_angle
from habitree.robots.tabletop.path_planning import GridPlanner
from habitree.robots.tabletop.perception import Perception

CARRY_CLEARANCE = 0.025  # between a carried box and the boxes below it, in metres
HUMAN_EXCLUSION_RADIUS = 0.8  # kept free around the human by the robot's base, in metres
HEADINGS = np.exp(1j * np.linspace(0, math.tau, 72, endpoint=False))


def create_path_planner(perception: Perception, agent: AgentBody, *extra_points: complex) -> GridPlanner:
    """Return a path planner from the base position of `agent`, whose grid also covers `extra_points`."""
    others = [other for other in perception.agents.values() if other is not agent]
    if isinstance(agent, Human):
        [robot] = others
        zones = [Footprint(robot.base_pose.xy, radius=0.6), Footprint(robot.grip_pose.xy, radius=0.4)]
        return GridPlanner(agent.base_pose.xy, geometry.HUMAN_RADIUS, perception.list_obstacles(), zones, *extra_points)
    zones = [Footprint(other.base_pose.xy, radius=HUMAN_EXCLUSION_RADIUS) for other in others]
    return GridPlanner(agent.base_pose.xy, geometry.ROBOT_RADIUS, perception.list_obstacles(), zones, *extra_points)


def plan_base_pose(
    perception: Perception, robot: AgentBody, target: str, expected_reachability: Mapping[str, bool]
) -> tuple[list[complex], float]:
    """Choose the nearest base pose that reaches `target` and satisfies the most of `expected_reachability`.

    Args:
        perception: Current state of the scene.
        robot: The agent that drives.
        target: Name of the object or human to reach.
        expected_reachability: For other objects, whether each should be reachable from the new pose.

    Returns:
        The waypoints and the final heading.

    Raises:
        FailureError: No collision-free base pose reaches `target`.
    """
    goal, base_pose = perception.get_pose(target), robot.base_pose
    assert goal is not None
    planner = create_path_planner(perception, robot)
    cells = np.flatnonzero(planner.is_collision_free & (abs(planner.points - goal.xy) < geometry.HANDOVER_REACH.outer))
    for margin in (0.04, 0.005):
        rows, columns = np.nonzero(perception.is_reachable_from(target, planner.points[cells, None], HEADINGS, margin))
        if rows.size:
            break
    else:
        raise FailureError(f"no collision-free base position is within reach of {target}")
    cells, headings = cells[rows], HEADINGS[columns]
    bases = planner.points[cells]
    cost = planner.distances[cells] + 0.3 * abs(np.angle(headings / cmath.rect(1, base_pose.yaw)))
    cost += 0.6 * abs(np.angle((goal.xy - bases) / headings))  # prefer facing the target
    cost += 2000 * (planner.clearance[cells] < 0)  # inside the exclusion zone: the human would have to yield
    for name, is_expected in expected_reachability.items():
        cost += 1000 * (
            perception.is_reachable_from(name, bases, headings, 0.03 if is_expected else -0.03) != is_expected
        )
    return planner.plan_route(complex(bases[cost.argmin()])), cmath.phase(headings[cost.argmin()])


def compute_carry_height(perception: Perception, agent: AgentBody) -> float:
    """Return the height at which a box carried by `agent` clears all resting boxes."""
    heights = (
        pose.z + BOX_SIZE + CARRY_CLEARANCE for box, pose in perception.boxes.items() if perception.is_settled(box)
    )
    return max([agent.rest_pose.z, *heights])


def align_to_agent(agent: AgentBody, pose: Pose) -> Pose:
    """Return the box pose equivalent to `pose`, modulo 90 degrees, whose yaw best faces `agent`."""
    return pose._replace(yaw=unwrap_angle(pose.yaw, cmath.phase(pose.xy - agent.base_pose.xy), math.pi / 2))


def plan_grasp(perception: Perception, agent: AgentBody, box: str) -> Pose:
    """Return the grasp pose for `box`. Of the two orientations, the robot uses the one with more finger clearance."""
    pose = align_to_agent(agent, perception.boxes[box])
    if isinstance(agent, Human):
        return pose
    others = (other for name, other in perception.boxes.items() if name != box and other.z > pose.z - BOX_SIZE / 2)
    obstacles = [Footprint(other.xy, radius=0.7 * BOX_SIZE) for other in others]
    obstacles += perception.furniture if pose.z < TABLE_HEIGHT else []

    def compute_clearance(yaw: float) -> float:
        fingertips = [pose.xy + cmath.rect(side * OPEN_WIDTH / 2, yaw) for side in (-1, 1)]
        return float(min([0.03, *(shape.distance_to(fingertip) for shape in obstacles for fingertip in fingertips)]))

    return pose._replace(yaw=max(pose.yaw, pose.yaw + math.pi / 2, key=compute_clearance))


def compute_grip_pose(perception: Perception, holder: AgentBody, box: str, goal: Pose) -> Pose:
    """Return the gripper pose of `holder` that puts the held `box` at `goal`."""
    grip, box_pose = holder.grip_pose, perception.boxes[box]
    return Pose(-box_pose.to_local(grip).xy, goal.z + grip.z - box_pose.z).to_world(goal)


def find_free_position(perception: Perception, agent: AgentBody) -> Pose:
    """Find a reachable table position, clear of boxes and spots, as close to straight ahead as possible.

    Args:
        perception: Current state of the scene.
        agent: The agent that places a box.

    Returns:
        The pose on the table surface.

    Raises:
        FailureError: No such position exists.
    """
    others = [pose.xy for name in (*perception.boxes, *perception.spots) if (pose := perception.get_pose(name))]
    radii = (0.55, 0.45) if isinstance(agent, Human) else (0.6, 0.7, 0.5, 0.8)
    for angle_index, radius in product(sorted(range(-8, 9), key=abs), radii):
        position = agent.base_pose.xy + cmath.rect(radius, agent.base_pose.yaw + 0.15 * angle_index)
        if perception.table.compute_depth(position) > BOX_SIZE and all(
            abs(position - other) > 2.2 * BOX_SIZE for other in others
        ):
            return Pose(position, TABLE_HEIGHT)
    raise FailureError(f"{agent.name} has no free table position within reach")


def find_drop_pose(perception: Perception, rim: Pose) -> Pose:
    """Return a pose above the quadrant of the bin at `rim` with the fewest boxes, so that they do not pile up."""
    box_positions = [pose.xy for box, pose in perception.boxes.items() if perception.in_bin(box)]
    quadrants = [rim.xy + 0.055 * complex(x, y) for x, y in product((1, -1), repeat=2)]
    emptiest = min(quadrants, key=lambda position: sum(abs(position - other) < BOX_SIZE for other in box_positions))
    return Pose(emptiest, TABLE_HEIGHT + BOX_SIZE)
