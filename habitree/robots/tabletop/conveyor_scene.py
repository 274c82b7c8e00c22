"""The conveyor task in MuJoCo: the facts, actions and rewards of the discrete world, slowed down for a real arm."""

import math

from habitree.domains.logic.state import State
from habitree.domains.model.actions import Step
from habitree.robots.tabletop.activity import RoutineSkill
from habitree.robots.tabletop.base import SceneWorld
from habitree.robots.tabletop.bodies import Robot
from habitree.robots.tabletop.geometry import BOX_SIZE, CONTROL_PERIOD, TABLE_HEIGHT, Footprint, Pose
from habitree.robots.tabletop.scene import Routine, Scene, SceneBuilder
from habitree.robots.tabletop.settings import BeltSettings
from habitree.robots.tabletop.speed_separation import SeparationMonitor
from habitree.robots.world import Percept, Result, Skill, WorldSetup
from habitree.robots.worlds.conveyor import CAMERA_OFFSET, TIME_STEP, ObservationHistory

TIME_SCALE = 10  # one time step of the discrete world takes 1 s
ACTION_TIME = 0.85  # seconds per time step; the remainder is available for deliberation
CELL_SIZE = 0.08  # metres
BATCH_SIZE = 8  # blocks per mission
BELT_HALF_WIDTH = 0.07  # the belt runs along x, and the arm's workspace starts at x = 0
BLOCK_Z = TABLE_HEIGHT + BOX_SIZE / 2
REST_Y, APPROACH_Y, PUSH_Y = -0.075, -0.058, 0.035  # gripper y coordinate: at rest, before contact, and after a push


class ConveyorRobot(Robot):
    """The robot, with a rest pose beside the belt and a higher acceleration limit."""

    rest_pose = Pose(0.6 + REST_Y - 0.04j, BLOCK_Z, -math.pi / 2)
    acceleration = 8.0


class ConveyorSceneWorld(SceneWorld):
    """A push targets the block that reached the arm in the last time step, and is rewarded if it leaves the belt.

    MuJoCo cannot spawn bodies, so a mission is truncated when its batch of blocks is exhausted. The next mission
    continues with a new batch and the same observation history.
    """

    def __init__(self, setup: WorldSetup) -> None:
        super().__init__(setup)
        self._belt: BeltSettings = setup.settings.belt
        self._action_count = 0
        self._pitch = self._belt.spacing * CELL_SIZE
        self.scene = _build_scene(BATCH_SIZE * self._pitch + CELL_SIZE)
        self.robot = ConveyorRobot("robot", self.scene, SeparationMonitor(self.scene))
        self._surface_velocity = self.scene.model.geom_surfacevel[self.scene.model.geom("belt").id]
        # Nominal position of the last block, ignoring disturbances. The first action starts one time step in.
        self._last_block_x = setup.random.uniform(0, self._pitch) + self._speed
        self._history = ObservationHistory(self._belt.memory, -TIME_STEP)
        self._total_seconds = self._next_action_time = 0.0  # both are counted across missions
        self._action: RoutineSkill | None = None

    @property
    def _speed(self) -> float:
        """Belt speed in m/s, which equals metres per time step."""
        return self._belt.get_speed(self._action_count) * CELL_SIZE / TIME_SCALE

    def reset(self) -> None:
        super().reset()
        first_block_x = self._speed - (self._speed - self._last_block_x) % self._pitch
        for index, block in enumerate(self.scene.boxes):
            self._last_block_x = first_block_x - index * self._pitch
            self.scene.set_box_pose(block, Pose(self._last_block_x, BLOCK_Z))
        self.robot.reset(Pose(-0.6j, 0.0, math.pi / 2))
        self.robot.set_gripper_width(0.5 * BOX_SIZE)
        self.scene.recompute_kinematics()
        self._percept = Percept(self._history.get_facts())

    def start(self, step: Step, facts: State) -> Skill:
        if self._action:
            self._action.end_routine(Result(False, "preempted by another action"))
        self._action = RoutineSkill(self._run_action(step.call[0]), self.robot)
        return self._action

    def sense(self) -> Percept:
        self._sync_with_clock()
        percept, self._percept = self._percept, Percept({})
        return percept

    def _get_camera_view(self) -> tuple[Pose, float]:
        return Pose(-0.1 - 0.1j, 0.58, -1.95), 3.3

    def _run_period(self) -> None:
        self.robot.begin_period()
        if self._action and self._action.result is None:
            self._action.advance_routine()
        self._surface_velocity[0] = self._speed
        self.scene.step()
        self._last_block_x += self._speed * CONTROL_PERIOD
        self._total_seconds += CONTROL_PERIOD

    def _run_action(self, action: str) -> Routine:
        while self._total_seconds < self._next_action_time - CONTROL_PERIOD / 2:
            yield
        start_time, self._next_action_time = self._total_seconds, self._total_seconds + TIME_STEP * TIME_SCALE
        is_seen = action == "look" and self._find_block(-CAMERA_OFFSET * CELL_SIZE, CELL_SIZE) is not None
        block = self._find_block(0.0, self._speed) if action == "push" else None
        self._action_count += 1
        if action == "push":
            yield from self._push_block(block)
        yield from self.robot.move_linear(self.robot.rest_pose.to_world(self.robot.base_pose))
        while self._total_seconds < start_time + ACTION_TIME - CONTROL_PERIOD / 2:
            yield
        is_pushed = block is not None and self.scene.get_box_pose(block).xy.imag > BELT_HALF_WIDTH
        changes = self._history.add_observation(is_seen, is_pushed, start_time / TIME_SCALE)
        is_batch_exhausted = self._last_block_x + 2 * self._speed > -CAMERA_OFFSET * CELL_SIZE
        reward = self._belt.compute_reward(action, is_pushed)
        self._percept = Percept(self._percept.changes | changes, reward, is_batch_exhausted, is_batch_exhausted)

    def _push_block(self, block: str | None) -> Routine:
        """Push `block` off the belt. If it is None, stop short of the passing blocks."""
        robot = self.robot
        x = self.scene.get_box_pose(block).xy.real + 0.3 * self._speed if block else robot.grip_pose.xy.real
        yield from robot.move_linear(Pose(complex(x, APPROACH_Y), BLOCK_Z))
        if block:
            yield from robot.move_linear(Pose(complex(x, PUSH_Y), BLOCK_Z))

    def _find_block(self, start: float, length: float) -> str | None:
        for block in self.scene.boxes:
            position, z, _ = self.scene.get_box_pose(block)
            if start <= position.real < start + length and abs(position.imag) < BELT_HALF_WIDTH and z > TABLE_HEIGHT:
                return block
        return None


def _build_scene(upstream_length: float) -> Scene:
    builder, end, grey = (
        SceneBuilder(["robot"], [str(index) for index in range(BATCH_SIZE)]),
        0.6,
        (0.72, 0.75, 0.79, 1),
    )
    belt = Footprint((end - upstream_length) / 2, complex((end + upstream_length) / 2, BELT_HALF_WIDTH))
    surface = builder.add_block(belt, TABLE_HEIGHT - 0.05, TABLE_HEIGHT, (0.17, 0.18, 0.2, 1))
    surface.name, surface.surfacevel = "belt", [1, 0, 0, 0, 0, 0]
    builder.add_block(
        belt._replace(half_size=belt.half_size + 0.004j), TABLE_HEIGHT - 0.08, TABLE_HEIGHT - 0.015, grey, "paint"
    )
    for index in range(math.ceil((end + upstream_length) / 0.9)):
        builder.add_block(Footprint(end - 0.1 - 0.9 * index, 0.02 + 0.05j), 0, TABLE_HEIGHT - 0.08, grey, "paint")
    camera_x = (0.5 - CAMERA_OFFSET) * CELL_SIZE
    builder.add_block(Footprint(complex(camera_x, 0.09), 0.008 + 0.008j), TABLE_HEIGHT - 0.08, 1.05, grey, "paint")
    builder.add_block(Footprint(complex(camera_x, 0.04), 0.025 + 0.06j), 1.03, 1.08, (0.16, 0.18, 0.22, 1), "paint")
    builder.add_bin(Footprint(0.1 + 0.33j, 0.22 + 0.25j), 0.45)  # receives pushed blocks
    builder.add_bin(Footprint(end + 0.16, 0.2 + 0.17j), 0.45)  # receives missed blocks
    [sun] = builder.spec.lights
    sun.pos[:2], sun.dir[:2] = -sun.pos[:2], -sun.dir[:2]  # keep the light behind the camera, which is reversed here
    return Scene(builder)
