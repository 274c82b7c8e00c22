"""An asyncio driver for the simulated arm, with the skills of the `feeder` world."""

import asyncio
import cmath
import math

from habitree.common.errors import FailureError
from habitree.robots.tabletop.activity import RoutineSkill
from habitree.robots.tabletop.bodies import Robot
from habitree.robots.tabletop.geometry import CONTROL_PERIOD, Pose
from habitree.robots.tabletop.scene import Routine

TRAVEL_HEIGHT = 1.0  # metres; a held box clears the falling ones


class ArmDriver:
    """Moves `robot`, one motion at a time. `bin_pose` is where it releases a box."""

    def __init__(self, robot: Robot, bin_pose: Pose) -> None:
        self._robot = robot
        self._bin_pose = bin_pose
        self._motion: RoutineSkill | None = None

    async def close_on(self, pose: Pose) -> None:
        """Grasp the box at `pose` from above, and lift it."""
        robot = self._robot
        bearing = cmath.phase(pose.xy - robot.base_pose.xy)
        grasp = pose._replace(yaw=bearing + math.remainder(pose.yaw - bearing, math.pi / 2))
        await self._run_motion(robot.open_gripper())
        await self._run_motion(robot.move_to_height(TRAVEL_HEIGHT))
        await self._run_motion(robot.move_along_arc(grasp._replace(z=TRAVEL_HEIGHT)))
        await self._run_motion(robot.move_linear(grasp))
        await self._run_motion(robot.wait_until_settled())
        await self._run_motion(robot.close_gripper())
        await self._run_motion(robot.move_to_height(TRAVEL_HEIGHT))

    async def open_over_bin(self) -> None:
        """Carry the held box over the bin, and release it."""
        await self._run_motion(self._robot.move_to_height(TRAVEL_HEIGHT))
        await self._run_motion(self._robot.move_along_arc(self._bin_pose))
        await self._run_motion(self._robot.open_gripper())

    def run_period(self) -> None:
        """Command the arm for one control period."""
        self._robot.begin_period()
        if self._motion and self._motion.result is None:
            self._motion.advance_routine()

    async def _run_motion(self, routine: Routine) -> None:
        """Run `routine` to its end. If that is cancelled, brake, and wait until the arm is stationary."""
        motion = self._motion = RoutineSkill(routine, self._robot)
        try:
            while motion.result is None:
                await asyncio.sleep(CONTROL_PERIOD)
        except asyncio.CancelledError:
            motion.stop()
            while not motion.is_still():
                await asyncio.sleep(CONTROL_PERIOD)
            raise
        if not motion.result.succeeded:
            raise FailureError(motion.result.reason)
