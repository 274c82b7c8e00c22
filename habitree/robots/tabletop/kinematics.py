"""Inverse kinematics of an agent's arm, in the base frame."""

from typing import Any

import mink
import numpy as np

from habitree.robots.mujoco_utils import yaw_to_quaternion
from habitree.robots.tabletop.geometry import CONTROL_PERIOD, Pose
from habitree.robots.tabletop.scene import read_model

NON_ARM_JOINTS = ("x", "y", "heading", "left", "right")


class Kinematics:
    """Differential inverse kinematics, subject to joint limits and `max_joint_speed` in rad/s.

    A redundant arm (more than six joints) is regularised towards the `posture` defined in its model.
    """

    def __init__(self, kind: str, max_joint_speed: float) -> None:
        spec = read_model(kind)
        for element in [*spec.actuators, *map(spec.joint, NON_ARM_JOINTS)]:
            spec.delete(element)
        model = spec.compile()
        self.posture = model.numeric("posture").data.copy()
        self._configuration = mink.Configuration(model)
        self._grip_task = mink.FrameTask("grip", "site", position_cost=1.0, orientation_cost=0.3, lm_damping=0.01)
        self._tasks = [self._grip_task]
        if model.nv > 6:
            self._tasks.append(mink.PostureTask(model, cost=[0.02, 0, 0, 0.01, 0, 0, 0]))
            self._tasks[-1].set_target(self.posture)
        velocity_limits = {model.joint(index).name: max_joint_speed for index in range(model.njnt)}
        self._limits = [mink.ConfigurationLimit(model), mink.VelocityLimit(model, velocity_limits)]

    def step(self, joints: Any, goal: Pose) -> Any:
        """Return the joint positions one period after `joints`, moving the gripper towards `goal`."""
        self._grip_task.set_target(
            mink.SE3(np.array([*yaw_to_quaternion(goal.yaw), goal.xy.real, goal.xy.imag, goal.z]))
        )
        self._configuration.update(joints)
        return joints + CONTROL_PERIOD * mink.solve_ik(
            self._configuration, self._tasks, CONTROL_PERIOD, "daqp", limits=self._limits
        )

    def solve(self, goal: Pose) -> Any:
        """Return joint positions for `goal`, by iterating from `posture`."""
        joints = self.posture
        for _ in range(30):
            joints = self.step(joints, goal)
        return joints
