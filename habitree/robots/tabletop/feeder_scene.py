"""A table on which boxes keep arriving. Perception adds each as an object, with its pose as data."""

import cmath
import math
from collections import deque
from itertools import count

from habitree.domains.logic.state import State
from habitree.domains.model.actions import Step
from habitree.robots.event_loop import EventLoopHost
from habitree.robots.skill_adapters import start_skill
from habitree.robots.tabletop.arm_driver import TRAVEL_HEIGHT, ArmDriver
from habitree.robots.tabletop.base import SceneWorld
from habitree.robots.tabletop.bodies import Robot
from habitree.robots.tabletop.geometry import BIN_HEIGHT, BIN_SIDE, BOX_SIZE, TABLE_HEIGHT, Footprint, Pose
from habitree.robots.tabletop.scene import Scene, SceneBuilder
from habitree.robots.tabletop.speed_separation import SeparationMonitor
from habitree.robots.world import Percept, Skill, WorldSetup

BODY_COUNT = 8  # MuJoCo cannot spawn bodies, so the feeder reuses the one that was discarded first
BASE_POSE = Pose(-0.65j, 0.0, math.pi / 2)
TABLE = Footprint(0j, 0.6 + 0.3j)
BIN = Footprint(-0.6 - 0.62j, BIN_SIDE / 2 * (1 + 1j))
MIN_SPACING = 0.19  # metres from a new box to another or to the gripper
REST_Z = TABLE_HEIGHT + BOX_SIZE / 2
DROP_HEIGHT = 0.04


class FeederSceneWorld(SceneWorld):
    """Every fact is sensed. An item is added when its box is at rest on the table, and removed when it rests below."""

    def __init__(self, setup: WorldSetup) -> None:
        super().__init__(setup)
        assert setup.facts is not None
        self._facts = setup.facts
        self.scene = _build_scene()
        self.robot = Robot("robot", self.scene, SeparationMonitor(self.scene))
        self._driver = ArmDriver(self.robot, Pose(BIN.center, TRAVEL_HEIGHT - 0.1, math.pi))
        self._event_loop = EventLoopHost(setup.clock)
        self._item_names = (f"item_{number}" for number in count(1))

    def reset(self) -> None:
        super().reset()
        self._spare_boxes, self._falling_boxes = deque(self.scene.boxes), list[str]()
        self._boxes_by_item: dict[str, str] = {}
        self._arrival_count, self._next_arrival_time = 0, 0.0
        for index, box in enumerate(self.scene.boxes):
            self.scene.set_box_pose(box, Pose(complex(index * 0.2, -12), BOX_SIZE / 2))  # behind the camera
        self.robot.reset(BASE_POSE)
        self.scene.recompute_kinematics()

    def is_fact_sensed(self, name: str) -> bool:
        return True

    def sense(self) -> Percept:
        self._sync_with_clock()
        self._event_loop.run_ready_tasks()
        self._detect_arrivals()
        for item, box in list(self._boxes_by_item.items()):
            self._track_item(item, box)
        self._facts.tell({"feeding": self._arrival_count < self.setup.settings.count or bool(self._falling_boxes)})
        return Percept({})

    def start(self, step: Step, facts: State) -> Skill:
        name, arguments = step.skill(facts)
        code = getattr(self._driver, name)
        return start_skill(code, arguments, self._facts, self.setup.clock, self.period, self._event_loop)

    def close(self) -> None:
        self._event_loop.close()

    def _get_camera_view(self) -> tuple[Pose, float]:
        return Pose(-0.15 - 0.35j, 0.55, 0.75), 3.4

    def _run_period(self) -> None:
        self._driver.run_period()
        is_due = self._arrival_count < self.setup.settings.count and self.mission_time >= self._next_arrival_time
        if is_due and self._spare_boxes:
            self._try_feed_box()
        self.scene.step()

    def _try_feed_box(self) -> None:
        """Drop a box at a random point within the arm's reach, if that is clear."""
        rng, boxes = self.setup.random, [*self._boxes_by_item.values(), *self._falling_boxes]
        point = BASE_POSE.xy + cmath.rect(rng.uniform(0.55, 0.85), BASE_POSE.yaw + rng.uniform(-0.6, 0.6))
        obstacles = [self.robot.grip_pose, *map(self.scene.get_box_pose, boxes)]
        if all(abs(point - obstacle.xy) >= MIN_SPACING for obstacle in obstacles):
            self._falling_boxes.append(box := self._spare_boxes.popleft())
            self.scene.set_box_pose(box, Pose(point, REST_Z + DROP_HEIGHT, rng.uniform(0, math.tau)))
            self._arrival_count += 1
            self._next_arrival_time = self.mission_time + self.setup.settings.interval

    def _detect_arrivals(self) -> None:
        for box in [box for box in self._falling_boxes if not self.scene.is_moving(box)]:
            self._falling_boxes.remove(box)
            self._boxes_by_item[item := next(self._item_names)] = box
            self._facts.add_object(item, "item")

    def _track_item(self, item: str, box: str) -> None:
        pose, is_moving = self.scene.get_box_pose(box), self.scene.is_moving(box)
        is_known = item in self._facts.objects  # another caller may have removed it
        if not is_known or (pose.z < BIN_HEIGHT and not is_moving):
            self._spare_boxes.append(self._boxes_by_item.pop(item))
            self._facts.submit_batch(remove=[item] if is_known else [])
            return
        is_held = self.robot.is_gripper_closed and pose.distance_to(self.robot.grip_pose) < BOX_SIZE / 2
        is_on_table = not is_held and abs(pose.z - REST_Z) < 0.01 and TABLE.distance_to(pose.xy) == 0
        self._facts.tell({("holding", item): is_held, ("on_table", item): is_on_table})
        known_pose = self._facts.get_data(("pose_of", item))
        if is_on_table and (known_pose is None or known_pose.distance_to(pose) > 0.002):
            self._facts.set_data(("pose_of", item), pose)


def _build_scene() -> Scene:
    builder = SceneBuilder(["robot"], [str(index) for index in range(BODY_COUNT)])
    builder.add_table(TABLE)
    builder.add_bin(BIN, BIN_HEIGHT)
    return Scene(builder)
