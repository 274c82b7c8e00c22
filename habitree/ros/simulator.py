"""The MuJoCo TurtleBot as a node, with a stock robot's topics and `/clock`."""

import time
from array import array
from collections.abc import Callable
from functools import partial
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped, TransformStamped, Twist, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import BatteryState, LaserScan
from std_srvs.srv import SetBool

from habitree.robots.mujoco_utils import require_mujoco
from habitree.robots.turtlebot.arenas import create_thesis_arena
from habitree.robots.turtlebot.base import PROFILES, Pose, Scan
from habitree.robots.turtlebot.lidar import LIDARS, STOCK_LIDARS
from habitree.robots.turtlebot.settings import NavigationSettings
from habitree.robots.turtlebot.world import CORNERS
from habitree.ros.bumpers import BOOL_BUMPER, BUMPERS
from habitree.ros.expressions import create_quaternion
from habitree.ros.messages import find_type, is_installed
from habitree.ros.simulated_dock import SimulatedDock
from habitree.ros.subscriptions import create_sensor_qos
from habitree.scenario.loader import Scenario

STEP_DURATION, FAST_STEP_DURATION = 0.05, 0.1  # simulated seconds between two odometry messages
BATTERY_CHARGE = 0.8


class SimulatorNode:
    """A simulated TurtleBot. `pose`, and tf if it is installed, replace a localiser.

    Above real time it takes one step per command, in lockstep with its controller. Otherwise it runs in real time.

    Args:
        node: The rclpy node.
        scenario: A scenario whose world has a TurtleBot.
        seed: The simulation's random seed.
        speed: The maximum real-time factor.

    Raises:
        InputError: If the scenario's world has no TurtleBot.
    """

    def __init__(self, node: Any, scenario: Scenario, seed: int, speed: float) -> None:
        settings = scenario.world
        if not (isinstance(settings, NavigationSettings) and settings.robot):
            raise scenario.make_error("the simulator needs a `turtlebot` world, or a `ros` world with a `robot`")
        require_mujoco("turtlebot")
        from habitree.robots.turtlebot.simulator import TIME_INCREMENT, Simulator

        first_phase = settings.phases[0]
        start = (first_phase.starts or CORNERS)[0]
        arena = (settings.arena or create_thesis_arena()).with_walls(first_phase.walls)
        profile = PROFILES[settings.robot]._replace(lidar=LIDARS[settings.lidar or STOCK_LIDARS[settings.robot]])
        self.robot = Simulator(arena, profile, Pose(*start.point, start.yaw or 0.0), seed, settings.ray_loss)
        self._node, self._speed, self._ray_loss = node, speed, settings.ray_loss
        self._time_increment = TIME_INCREMENT if profile.lidar else 0.0
        self._is_turtlebot4 = is_turtlebot4 = settings.robot == "turtlebot4"
        self._frame_prefix = "" if is_turtlebot4 else f"{node.get_namespace()}/".lstrip("/")
        self._scan_frame = "rplidar_link" if is_turtlebot4 else "base_scan"
        self._odom_frame = self.robot.get_odometry().invert()  # a real robot's odometry starts from zero
        self._bumper = BUMPERS[settings.robot] if is_installed(BUMPERS[settings.robot].package) else BOOL_BUMPER
        self._clock_publisher = node.create_publisher(Clock, "/clock", 1)
        self._scan_publisher = node.create_publisher(LaserScan, "scan", qos_profile_sensor_data)
        self._odom_publisher = node.create_publisher(Odometry, "odom", qos_profile_sensor_data)
        self._pose_publisher = node.create_publisher(PoseWithCovarianceStamped, "pose", 1)
        self._battery_publisher = node.create_publisher(BatteryState, "battery_state", 1)
        self._bumper_publisher: Any = None
        self._enable_bumper(False)
        self._tf_publisher = is_installed("tf2_msgs") and node.create_publisher(
            find_type("tf2_msgs/msg/TFMessage"), "tf" if is_turtlebot4 else "/tf", 100
        )
        self._dock = SimulatedDock(node, self.robot) if is_turtlebot4 and is_installed("irobot_create_msgs") else None
        command_type = TwistStamped if getattr(settings, "stamped", True) else Twist
        node.create_subscription(command_type, "cmd_vel", self._on_command, create_sensor_qos())
        switches = {"lidar": self._enable_lidar, "laser": self._enable_laser, "bumper": self._enable_bumper}
        for name, switch in (switches | ({"docked": self._dock.set_docked} if self._dock else {})).items():
            node.create_service(SetBool, f"~/{name}", partial(_on_switch_request, switch))
        self._last_scan: Scan | None = None
        self._is_lidar_on = True
        self._is_commanded = False

    def run(self) -> None:
        """Step the simulation and publish the sensors, until interrupted."""
        executor = SingleThreadedExecutor(context=self._node.context)
        executor.add_node(self._node)
        step, last_step_time = FAST_STEP_DURATION if self._speed > 1 else STEP_DURATION, time.monotonic()
        while True:
            executor.spin_once(0)
            while (remaining := (deadline := last_step_time + step / self._real_time_factor) - time.monotonic()) > 0:
                executor.spin_once(remaining)
            last_step_time = deadline if remaining > -step / self._real_time_factor else time.monotonic()
            self._is_commanded = False
            previous_time = self.robot.time
            if self._dock:
                self._dock.update()
            self.robot.advance_to(previous_time + step)
            self._publish_sensors(previous_time)

    @property
    def _real_time_factor(self) -> float:
        return self._speed if self._is_commanded else min(self._speed, 1.0)

    def _on_command(self, message: Any) -> None:
        twist, self._is_commanded = getattr(message, "twist", message), True
        self.robot.drive(twist.linear.x, twist.angular.z)

    def _enable_lidar(self, is_enabled: bool) -> None:
        self._is_lidar_on = is_enabled

    def _enable_laser(self, is_enabled: bool) -> None:
        self.robot.ray_loss = self._ray_loss if is_enabled else 1.0

    def _enable_bumper(self, is_enabled: bool) -> None:
        """Disabled, as on a stock robot, a TurtleBot 4 lacks the topic and a TurtleBot 3 never reports a contact."""
        self._has_bumper = is_enabled
        if self._bumper_publisher:
            self._node.destroy_publisher(self._bumper_publisher)
            self._bumper_publisher = None
        if is_enabled or not self._is_turtlebot4:
            self._bumper_publisher = self._node.create_publisher(find_type(self._bumper.type), self._bumper.topic, 10)

    def _publish_sensors(self, previous_time: float) -> None:
        robot = self.robot
        stamp = Time(nanoseconds=round(robot.time * 1e9)).to_msg()
        odometry_pose = self._odom_frame.compose(robot.get_odometry())
        odom_frame, base_frame = f"{self._frame_prefix}odom", f"{self._frame_prefix}base_link"
        odometry = _fill_pose_message(Odometry(child_frame_id=base_frame), stamp, odom_frame, odometry_pose)
        odometry.twist.twist.linear.x, odometry.twist.twist.angular.z = robot.velocity
        self._odom_publisher.publish(odometry)
        is_scanning = not (self._dock and self._dock.is_lidar_off)
        if (scan := robot.raw_scan) is not self._last_scan and scan.time and is_scanning:  # a localiser needs scans
            self._last_scan = scan
            self._pose_publisher.publish(_fill_pose_message(PoseWithCovarianceStamped(), stamp, "map", robot.pose()))
            if self._tf_publisher:
                transforms = [
                    _create_transform(stamp, "map", odom_frame, robot.pose().compose(odometry_pose.invert())),
                    _create_transform(stamp, odom_frame, base_frame, odometry_pose),
                    _create_transform(stamp, base_frame, self._frame_prefix + self._scan_frame, scan.mount),
                ]
                self._tf_publisher.publish(self._tf_publisher.msg_type(transforms=transforms))
            if self._is_lidar_on:
                self._scan_publisher.publish(_create_laser_scan(stamp, self._scan_frame, scan, self._time_increment))
        if self._bumper_publisher:
            contact, bump = self._bumper_publisher.msg_type(), robot.bump()
            if self._has_bumper and bump and bump.time > previous_time:
                self._bumper.write_bearing(contact, bump.bearing)
            self._bumper_publisher.publish(contact)
        if int(robot.time) > int(previous_time):  # a TurtleBot 3 reports 0 to 100, where BatteryState defines 0 to 1
            percentage = BATTERY_CHARGE * (1 if self._is_turtlebot4 else 100)
            self._battery_publisher.publish(BatteryState(percentage=percentage))
        self._clock_publisher.publish(Clock(clock=stamp))  # last, so that a tick at this time has the readings


def _on_switch_request(switch: Callable[[bool], None], request: Any, response: Any) -> Any:
    switch(request.data)
    response.success = True
    return response


def _fill_pose_message(message: Any, stamp: Any, frame: str, pose: Pose) -> Any:
    message.header.stamp, message.header.frame_id = stamp, frame
    _write_pose(message.pose.pose.position, message.pose.pose.orientation, pose)
    return message


def _create_transform(stamp: Any, parent: str, child: str, pose: Pose) -> Any:
    transform = TransformStamped(child_frame_id=child)
    transform.header.stamp, transform.header.frame_id = stamp, parent
    _write_pose(transform.transform.translation, transform.transform.rotation, pose)
    return transform


def _write_pose(position: Any, orientation: Any, pose: Pose) -> None:
    rotation = create_quaternion(pose.yaw)
    position.x, position.y, orientation.z, orientation.w = float(pose.x), float(pose.y), rotation["z"], rotation["w"]


def _create_laser_scan(stamp: Any, frame: str, scan: Scan, time_increment: float) -> Any:
    message = LaserScan(
        angle_min=scan.angle_min,
        angle_max=scan.angle_min + (len(scan.ranges) - 1) * scan.angle_increment,
        angle_increment=scan.angle_increment,
        time_increment=time_increment,
        scan_time=time_increment * len(scan.ranges),
        range_min=scan.range_min,
        range_max=scan.range_max,
        ranges=array("f", scan.ranges.tolist()),
    )
    message.header.stamp, message.header.frame_id = stamp, frame
    return message
