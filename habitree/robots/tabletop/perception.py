"""Ground-truth perception: derives facts from object poses and contacts."""

import cmath
from collections.abc import Callable, Mapping
from functools import partial
from itertools import product
from typing import Any

from habitree.domains.logic.state import GroundAtom
from habitree.domains.model.problem import Problem
from habitree.robots.tabletop import geometry
from habitree.robots.tabletop.bodies import AgentBody, Robot
from habitree.robots.tabletop.geometry import BIN_HEIGHT, BOX_SIZE, TABLE_HEIGHT, Footprint, Pose
from habitree.robots.tabletop.scene import Scene
from habitree.robots.tabletop.settings import TabletopSettings
from habitree.robots.tabletop.signatures import BIN, FACT_SIGNATURES, FLOOR, TABLE, SceneNames

SETTLING_PERIOD_COUNT = 2  # periods for which a released box must be stationary
MAX_FLOOR_Z = 0.5  # objects below this height, in metres, count as on the floor


class Perception:
    """Geometric queries on the scene. Call `update` after each control period.

    `holds`, `in_bin`, `on` and `reaches` evaluate the facts of the same names.
    """

    def __init__(self, scene: Scene, agents: Mapping[str, AgentBody], settings: TabletopSettings) -> None:
        self.scene, self.agents = scene, agents
        self.table, self.bin, self.furniture = settings.table_top, settings.bin_footprint, settings.furniture
        self.spots = {name: Pose(complex(*position), TABLE_HEIGHT) for name, position in settings.spots.items()}
        self._boxes_by_geom = {scene.model.geom(f"box/{box}").id: box for box in scene.boxes}

    def reset(self) -> None:
        """Treat every box as settled, and read the scene."""
        self._settling_periods: dict[str, int] = {}
        self.update()

    def update(self) -> None:
        """Read the box poses and grasps from the simulation."""
        scene = self.scene
        self.boxes = {box: scene.get_box_pose(box) for box in scene.boxes}
        contacts = {frozenset(pair) for pair in scene.data.contact.geom.tolist()}
        self.held_boxes = {name: self._find_grasped_box(agent, contacts) for name, agent in self.agents.items()}
        for box, remaining in list(self._settling_periods.items()):
            self._settling_periods[box] = SETTLING_PERIOD_COUNT if scene.is_moving(box) else remaining - 1
            if not self._settling_periods[box]:
                del self._settling_periods[box]
        self._settling_periods.update({box: SETTLING_PERIOD_COUNT for box in self.held_boxes.values() if box})

    def build_predicates(self, problem: Problem, names: SceneNames) -> dict[GroundAtom, Callable[[], bool]]:
        """Return a predicate for each ground fact of `problem` that geometry determines."""
        predicates: dict[GroundAtom, Callable[[], bool]] = {}
        methods: dict[str, Callable[..., bool]] = {"holds": self.holds, "in_bin": self.in_bin, "on": self.on}
        methods["reaches"] = methods["near"] = self.reaches
        for name, kinds in FACT_SIGNATURES.items():
            for objects in product(*problem.facts[name].values()) if name in problem.facts else ():
                if all(argument in names.by_kind[kind] for argument, kind in zip(objects, kinds, strict=True)):
                    predicates[GroundAtom((name, *objects))] = partial(methods[name], *objects)
        return predicates

    def holds(self, agent: str, box: str) -> bool:
        """Return whether `agent` grasps `box`."""
        return self.held_boxes[agent] == box

    def is_settled(self, box: str) -> bool:
        """Return whether `box` is neither held nor still moving after its release."""
        return box not in self._settling_periods

    def in_bin(self, box: str) -> bool:
        """Return whether `box` is released and inside the bin, below its rim."""
        position, z, _ = self.boxes[box]
        is_inside = self.bin is not None and z < BIN_HEIGHT and self.bin.compute_depth(position) > 0
        return is_inside and box not in self.held_boxes.values()

    def on(self, box: str, support: str) -> bool:
        """Return whether `box` rests on `support`: the floor, the table, a spot or another box."""
        position, z, _ = self.boxes[box]
        if support == FLOOR:
            top, is_above = 0.0, not self.in_bin(box)
        elif support == TABLE:
            top, is_above = TABLE_HEIGHT, self.table.compute_depth(position) > 0
        elif support in self.spots:
            top, is_above = TABLE_HEIGHT, abs(position - self.spots[support].xy) < geometry.SPOT_RADIUS
        else:
            top, is_above = self.boxes[support].z + BOX_SIZE / 2, abs(position - self.boxes[support].xy) < BOX_SIZE / 2
        return is_above and abs(z - BOX_SIZE / 2 - top) < 0.01 and self.is_settled(box)

    def get_pose(self, target: str) -> Pose | None:
        """Return the pose at which to reach `target`, or None for a box that is held, falling or in the bin."""
        if target in self.boxes:
            return self.boxes[target] if self.is_settled(target) and not self.in_bin(target) else None
        if target in self.agents:
            return self.agents[target].base_pose._replace(z=TABLE_HEIGHT)
        return Pose(self.bin.center, BIN_HEIGHT) if self.bin and target == BIN else self.spots.get(target)

    def reaches(self, name: str, target: str) -> bool:
        """Return whether the agent called `name` can reach `target` from its current base pose."""
        agent = self.agents[name]
        if isinstance(agent, Robot):
            return bool(self.is_reachable_from(target, agent.base_pose.xy, cmath.rect(1, agent.base_pose.yaw)))
        pose = self.get_pose(target)
        return pose is not None and pose.z > MAX_FLOOR_Z and abs(pose.xy - agent.base_pose.xy) <= geometry.HUMAN_REACH

    def is_reachable_from(self, target: str, base: Any, heading: Any, margin: float = 0.0) -> Any:
        """Test whether the robot would reach `target` from the given base poses.

        Args:
            target: Name of an object, or of the human, in which case the handover range applies.
            base: Base position, or an array of them.
            heading: Unit complex number, or an array of them that broadcasts with `base`.
            margin: Required distance inside the workspace, in metres.

        Returns:
            A boolean, or a boolean array.
        """
        if (pose := self.get_pose(target)) is None:
            return abs(base * heading) < 0
        offset = (pose.xy - base) / heading
        if pose.z > MAX_FLOOR_Z:
            return (geometry.HANDOVER_REACH if target in self.agents else geometry.ARM_REACH).contains(offset, margin)
        reaches = geometry.FLOOR_REACH.contains(offset, margin)
        direction = (base - pose.xy) / (abs(offset) + 1e-9)
        for shape, distance in product(self.furniture, (0.06, 0.12, 0.2, 0.3, 0.4, 0.5)):
            width = min(geometry.ARM_WIDTH, 0.035 + distance / 4) + margin * min(1.0, distance / 0.3)
            # the descending arm must clear the furniture
            reaches = reaches & (shape.distance_to(pose.xy + distance * direction) > width)
        return reaches

    def list_obstacles(self) -> list[Footprint]:
        """Return the obstacles for a base: furniture, and boxes on the floor."""
        fallen_poses = [pose for box in self.boxes if (pose := self.get_pose(box)) and pose.z < MAX_FLOOR_Z]
        return [*self.furniture, *(Footprint(pose.xy, radius=BOX_SIZE) for pose in fallen_poses)]

    def _find_grasped_box(self, agent: AgentBody, contacts: set[frozenset[int]]) -> str | None:
        """Return the box that is between the fingers of `agent` and touches both, if any."""
        left, right = agent.finger_geom_ids
        for geom, box in self._boxes_by_geom.items():
            is_touching = frozenset((geom, left)) in contacts and frozenset((geom, right)) in contacts
            if is_touching and agent.grip_pose.distance_to(self.boxes[box]) < BOX_SIZE / 2:
                return box
        return None
