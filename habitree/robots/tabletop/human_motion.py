"""Motion of the simulated human outside task steps: walking away, yielding to the robot, and returning."""

import cmath
import math
from itertools import chain
from random import Random

import numpy as np

from habitree.common.errors import FailureError
from habitree.domains.logic.state import State
from habitree.domains.model.actions import Step
from habitree.robots.simulated_human import HumanSettings, SimulatedHuman
from habitree.robots.tabletop import geometry
from habitree.robots.tabletop.activity import RoutineSkill
from habitree.robots.tabletop.bodies import HUMAN_STOP_DISTANCE, OPEN_WIDTH, AgentBody, Human
from habitree.robots.tabletop.grasp_planning import create_path_planner
from habitree.robots.tabletop.perception import Perception
from habitree.robots.tabletop.scene import Routine, wait_seconds
from habitree.robots.tabletop.settings import TabletopSettings
from habitree.robots.tabletop.skills import Skills, retract_from_gripper
from habitree.robots.world import HumanChoice

BLOCKED_TIMEOUT = 1.5  # seconds of blocking, by either agent, after which the human yields
SIDESTEP_SEPARATION = 0.03  # metres at which a cornered human passes a robot that has stopped
WALK_AWAY_DISTANCE = 1.6  # metres from both the robot and the home position


class HumanController:
    """Controls the human's own motions, and applies their configured manner to task steps.

    Attributes:
        motion: The running motion outside the task, or None if the human is available for a step.
    """

    def __init__(
        self, human: Human, robot: AgentBody, perception: Perception, settings: TabletopSettings, random: Random
    ) -> None:
        self._human, self._robot, self._perception, self._random = human, robot, perception, random
        self._settings = settings
        self._human_settings = settings.humans.get(human.name) or HumanSettings()
        self._behaviour = SimulatedHuman(human.name, self._human_settings, random)
        self._nominal_speed = human.speed
        self.motion: RoutineSkill | None = None

    def reset(self) -> None:
        """Cancel the running motion, and take the current position as the home position."""
        if self.motion:
            self.motion.stop()
        self.motion = None
        self._home_position = self._human.base_pose.xy
        self._walks = sorted(self._settings.walks, key=lambda walk: walk.at)
        self._return_time = math.inf
        self._now = 0.0

    def poll_interruption(self, now: float) -> str | None:
        """Start a scripted walk or a yielding motion that is due at `now`, and return the reason, or else None."""
        self._now, name = now, self._human.name
        if self._walks and self._walks[0].at <= now:
            self._home_position, self._return_time = complex(*self._walks.pop(0).to), math.inf
            self._start_motion(self._walk_to(self._home_position))
            return f"{name} walked away"
        if self.motion is None and max(self._robot.blocked_seconds, self._human.blocked_seconds) > BLOCKED_TIMEOUT:
            self._start_motion(self._walk_away())
            return f"{name} made way for the robot"
        return None

    def advance_motion(self, is_free: bool) -> None:
        """Advance the running motion by one period. If `is_free` of steps, start the return home when it is due."""
        if self.motion is None and is_free and self._now >= self._return_time:
            is_home_occupied = abs(self._robot.base_pose.xy - self._home_position) < geometry.MIN_BASE_DISTANCE
            self._return_time = self._now + BLOCKED_TIMEOUT if is_home_occupied else math.inf
            if not is_home_occupied:
                self._start_motion(self._walk_to(self._home_position))
        if self.motion:
            self.motion.advance_routine()
            if self.motion.result:
                self.motion, self._human.is_walking = None, False

    def attempt_step(self, step: Step, routine: Routine, now: float) -> Routine:
        """Run the `routine` of `step`, starting at `now`, with the human's speed, refusals and distractions."""
        duration, failure_reason = self._behaviour.attempt_step(step, 1.0, now)
        if failure_reason and self._behaviour.manner == "distracted":
            self._start_motion(self._walk_away())
        elif failure_reason:
            yield from wait_seconds(duration)
        if failure_reason:
            raise FailureError(failure_reason)
        self._human.speed = self._nominal_speed / duration
        try:
            yield from routine
        finally:
            self._human.speed = self._nominal_speed

    def make_choice(self, choice: HumanChoice, facts: State) -> int:
        """Return the index of the option of `choice` that the human takes."""
        return self._behaviour.make_choice(choice, facts)

    def recover_from_interruption(self) -> None:
        """Retract the hand after an interrupted step."""
        if self.motion is None:
            self._start_motion(self._retract_hand())

    def _start_motion(self, routine: Routine) -> None:
        if self.motion:
            self.motion.stop()
        self.motion = RoutineSkill(routine, None)

    def _retract_hand(self) -> Routine:
        """Retract the hand. If both agents hold the same box, release it to the robot."""
        human, robot = self._human, self._robot
        yield from wait_seconds(0.3)  # let the fingers finish closing or opening
        if (
            self._perception.held_boxes[human.name] == self._perception.held_boxes[robot.name]
            and robot.is_gripper_closed
        ):
            yield from human.open_gripper(OPEN_WIDTH)
        if (
            human.grip_pose.distance_to(robot.grip_pose) < 2 * geometry.HANDOVER_Z_OFFSET
            and human.grip_pose.z < robot.grip_pose.z + geometry.BOX_SIZE / 2
        ):
            with human.allow_approach():
                yield from retract_from_gripper(human, robot)
        yield from self._run_until_blocked(Skills(human, self._perception).move_to_rest())

    def _walk_away(self) -> Routine:
        planner = create_path_planner(self._perception, self._human)
        distances = np.minimum(
            abs(planner.points - self._home_position), abs(planner.points - self._robot.base_pose.xy)
        )
        cost = planner.distances + 100 * (np.maximum(0, WALK_AWAY_DISTANCE - distances) + (planner.clearance < 0.3))
        candidates = np.flatnonzero(cost < cost.min() + 0.3)
        yield from self._walk_to(complex(planner.points[self._random.choice(candidates.tolist())]))
        self._return_time = self._now + self._human_settings.distracted_for

    def _walk_to(self, goal: complex) -> Routine:
        """Walk to `goal`. If blocked, retry without turning, then sidestep the robot, and finally stop."""
        human = self._human
        human.is_walking = True
        yield from self._retract_hand()
        for attempt in range(3):
            route = create_path_planner(self._perception, human, goal).plan_route(goal)
            motion = self._run_until_blocked(self._follow_route(route, faces_waypoints=not attempt))
            is_cornered = attempt == 2 and self._robot.blocked_seconds > BLOCKED_TIMEOUT
            yield from self._sidestep_robot(motion) if is_cornered else motion
            if abs(human.base_pose.xy - goal) < 0.01:
                break

    def _sidestep_robot(self, motion: Routine) -> Routine:
        """Run `motion` with a reduced minimum separation, only while the robot is blocked."""
        routine = chain(self._turn_away(), motion)
        while True:
            with self._human.allow_approach(
                SIDESTEP_SEPARATION if self._robot.blocked_seconds else HUMAN_STOP_DISTANCE
            ):
                if next(routine, "ended"):
                    return
            yield

    def _turn_away(self) -> Routine:
        """Turn away from the robot, in whichever direction leaves clearance for the arm."""
        human = self._human
        away_heading = cmath.phase(human.base_pose.xy - self._robot.base_pose.xy)
        for side in (1, -1):
            for heading in (away_heading + side * math.pi / 2, away_heading):
                yield from self._run_until_blocked(human.drive_route([], heading))
            if math.cos(human.base_pose.yaw - away_heading) > 0.99:
                return

    def _follow_route(self, route: list[complex], faces_waypoints: bool) -> Routine:
        human = self._human
        for waypoint in route:
            if faces_waypoints and abs(waypoint - human.base_pose.xy) > 0.3:
                yield from human.turn_towards(waypoint)
            yield from human.drive_route([waypoint], human.base_pose.yaw)
        yield from human.turn_towards(0j)

    def _run_until_blocked(self, routine: Routine) -> Routine:
        for _ in routine:
            yield
            if self._human.blocked_seconds > BLOCKED_TIMEOUT / 2:
                yield
                return
