"""The dock of the simulator node's TurtleBot 4: `dock_status`, the `undock` action and the power saver."""

import math
from typing import TYPE_CHECKING, Any

from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.qos import qos_profile_sensor_data
from rclpy.task import Future

from habitree.ros.dock import DOCK_STATUS
from habitree.ros.messages import find_type

if TYPE_CHECKING:
    from habitree.robots.turtlebot.simulator import Simulator

REVERSE_SPEED, REVERSE_DURATION = 0.1, 2.0  # of the undocking's first part, in m/s and seconds
TURN_DURATION = 3.0  # seconds of the half turn that follows
LIDAR_START_DURATION = 3.0  # seconds from leaving the dock to the first scan
STATUS_PERIOD = 1.0  # seconds


class SimulatedDock:
    """A dock without collision geometry, located wherever the robot is when `set_docked` is called.

    Args:
        node: The simulator's node.
        robot: The simulated robot.
    """

    def __init__(self, node: Any, robot: "Simulator") -> None:
        self._robot, self._is_docked = robot, False
        self._docked_time = self._status_time = self._goal_time = -math.inf
        self._goal: tuple[Any, Any] | None = None  # the handle, and a future that completes when the motion ends
        self._publisher = node.create_publisher(find_type(DOCK_STATUS), "dock_status", qos_profile_sensor_data)
        self._action_type = find_type("irobot_create_msgs/action/Undock")
        ActionServer(
            node,
            self._action_type,
            "undock",
            self._execute_undock,
            goal_callback=lambda _: GoalResponse.ACCEPT if self._is_docked and not self._goal else GoalResponse.REJECT,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
            callback_group=ReentrantCallbackGroup(),
        )

    @property
    def is_lidar_off(self) -> bool:
        return self._robot.time - self._docked_time < LIDAR_START_DURATION

    def set_docked(self, is_docked: bool) -> None:
        """Put the robot on the dock or take it off, and publish the change at the next update."""
        self._is_docked, self._status_time = is_docked, -math.inf

    def update(self) -> None:
        """Advance the undocking and publish the status. Call it before each step of the physics."""
        now = self._robot.time
        if self._goal:
            self._advance_undocking(*self._goal, now - self._goal_time)
        if self._is_docked:
            self._docked_time = now
        if now - self._status_time >= STATUS_PERIOD:
            self._status_time = now
            self._publisher.publish(self._publisher.msg_type(is_docked=self._is_docked))

    def _advance_undocking(self, handle: Any, finished: Any, elapsed: float) -> None:
        if handle.is_cancel_requested or elapsed >= REVERSE_DURATION + TURN_DURATION:
            self._robot.drive(0.0, 0.0)
            self._goal = None
            finished.set_result(None)
        elif elapsed < REVERSE_DURATION:
            self._robot.drive(-REVERSE_SPEED, 0.0)
            if self._is_docked and elapsed > 0:
                self.set_docked(False)
        else:
            self._robot.drive(0.0, math.pi / TURN_DURATION)

    async def _execute_undock(self, handle: Any) -> Any:
        finished = Future()
        self._goal, self._goal_time = (handle, finished), self._robot.time
        await finished
        (handle.canceled if handle.is_cancel_requested else handle.succeed)()
        return self._action_type.Result(is_docked=self._is_docked)
