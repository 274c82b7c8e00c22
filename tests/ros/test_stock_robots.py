"""The behaviours of the stock TurtleBots' drivers, which the simulator node reproduces by default."""

import math
from pathlib import Path

import numpy as np
import pytest

from habitree.robots.turtlebot.base import PROFILES, Pose
from habitree.robots.turtlebot.map_io import write_map
from tests.robots.turtlebot.fixtures import make_room
from tests.ros.test_node import SUCCEEDED
from tests.ros.test_turtlebot import SimulationFixture

SCENARIO = """
    actions:
      undock: {}
    executive: {stay: true, stop_within: 100}
    world:
      kind: ros
      robot: turtlebot4
      starts: [[1, 1]]
      skills:
        undock: {action: undock, type: irobot_create_msgs/action/Undock, answer_within: 60}
"""
SET_BOOL = "std_srvs/srv/SetBool"


@pytest.fixture
def scenario(graph, write_file):
    pytest.importorskip("irobot_create_msgs")
    pytest.importorskip("turtlebot3_msgs")
    return write_file(SCENARIO)


def listen_best_effort(graph, message_type, topic):
    from rclpy.qos import qos_profile_sensor_data

    return graph.collect_messages(message_type, topic, qos_profile_sensor_data)


@pytest.mark.parametrize(("robot", "no_return"), [("turtlebot4", math.inf), ("burger", 0.0)])
def test_robot_stops_while_lidar_is_dead(graph, scenario, robot, no_return):
    simulation, get_status = (
        SimulationFixture(graph, scenario, "--set", f"world.robot={robot}"),
        graph.watch_diagnostics(),
    )
    scans = listen_best_effort(graph, "sensor_msgs/msg/LaserScan", "scan")
    graph.send_task("go_to(7, 3)")
    simulation.wait_until_moving()
    graph.call_service("simulator/laser", SET_BOOL, data=False)
    graph.wait_until(lambda: scans and set(scans[-1].ranges) == {no_return})
    graph.wait_until(lambda: get_status("/scan") == "is empty", 20)
    simulation.wait_until_stationary()
    graph.call_service("simulator/laser", SET_BOOL, data=True)
    simulation.wait_until_moving()


def test_turtlebot3_crosses_open_floor(graph, scenario, tmp_path):
    """The speed is low, since returns that recede during skipped scans cannot be told from a lidar failure."""
    write_map(make_room(width=10, height=10), tmp_path / "hall.yaml")
    graph.start_habitree(
        scenario, "--simulator", "--speed", 3, "--set", "world.robot=burger", "--set", "world.map=hall.yaml"
    )
    graph.start_habitree(scenario, "--set", "world.robot=burger", sim_time=True)
    scans = listen_best_effort(graph, "sensor_msgs/msg/LaserScan", "scan")
    assert graph.send_task("go_to(4.5, 4.5)").wait_for_result().outcome == SUCCEEDED
    assert not any(scans[-1].ranges)


@pytest.mark.parametrize(
    ("lidar", "direction", "clock_offset"), [(None, -1, 0), (None, -1, 500), ("lds02", -1, 0), ("rep117", 1, 0)]
)
def test_scan_taken_in_turn_is_deskewed(graph, lidar, direction, clock_offset):
    """The robot turns in the centre of a square room, for which the ranges are computed here."""
    import rclpy
    from nav_msgs.msg import Odometry
    from rclpy.time import Time
    from sensor_msgs.msg import LaserScan

    from habitree.robots.turtlebot.perception import Perception
    from habitree.ros.base import RosBase
    from habitree.ros.clock import RosClock
    from habitree.ros.velocity_publisher import get_velocity_publisher
    from habitree.ros.world import RosSettings

    turn_rate, time_increment, stamp = 1.5, 0.2 / 360, 100.5
    clock = RosClock(node := rclpy.create_node("driver", context=graph.node.context), 0.01)
    settings = RosSettings(kind="ros", robot="burger", lidar=lidar, pose="pose")
    base = RosBase(clock, settings, get_velocity_publisher(clock, "cmd_vel", is_stamped=False))
    odometry_stamps = np.linspace(100, stamp + 0.2 * (direction > 0), 15)
    for odometry_stamp in odometry_stamps:
        odometry, yaw = Odometry(), turn_rate * (odometry_stamp - 100)
        odometry.header.stamp = Time(nanoseconds=round(odometry_stamp * 1e9)).to_msg()
        odometry.pose.pose.orientation.z, odometry.pose.pose.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)
        base._localiser._on_odometry(odometry)
    scan = LaserScan(angle_increment=math.tau / 360, time_increment=time_increment, range_min=0.12, range_max=3.5)
    scan.header.stamp = Time(nanoseconds=round((stamp + clock_offset) * 1e9)).to_msg()
    for index in range(360):
        ray_yaw = turn_rate * (stamp + direction * index * time_increment - 100)
        x, y, angle = Pose(0, 0, ray_yaw).compose(PROFILES["burger"].mount).compose(Pose(0, 0, math.radians(index)))
        cos, sin = math.cos(angle), math.sin(angle)
        scan.ranges.append(min((math.copysign(2, cos) - x) / cos, (math.copysign(2, sin) - y) / sin))
    base._on_scan(scan, {"received_timestamp": 0})
    perception = Perception(base, clock, 0.5)
    perception._pose_history.append((clock.now(), Pose(0, 0, yaw)))
    perception._process_scan(base.scan())
    assert np.abs(perception.ray_endpoints[:, :2]).max(axis=1) == pytest.approx(2, abs=0.005)
    node.destroy_node()


def test_missing_hazard_detection_is_reported_until_it_is_published(graph, scenario):
    simulation, get_status = SimulationFixture(graph, scenario), graph.watch_diagnostics()
    graph.send_task("go_to(7, 3)")
    simulation.wait_until_moving()
    assert graph.node.count_publishers("/hazard_detection") == 0
    graph.wait_until(lambda: "has no publisher" in get_status("/hazard_detection"), 20)
    graph.wait_until(lambda: "republisher.yaml" in simulation.executive.log)
    graph.call_service("simulator/bumper", SET_BOOL, data=True)
    graph.wait_until(lambda: get_status("/hazard_detection") == "fine")
    graph.create_publisher("irobot_create_msgs/msg/HazardDetectionVector", "hazard_detection")
    graph.call_service("simulator/bumper", SET_BOOL, data=False)
    graph.wait_until(lambda: get_status("/hazard_detection") == "is stale, so contacts are not detected")


def test_docked_robot_undocks_without_scan_and_then_navigates(graph, scenario):
    graph.start_habitree(scenario, "--simulator", "--speed", 4)
    graph.call_service("simulator/docked", SET_BOOL, data=True)
    commands = graph.collect_messages("geometry_msgs/msg/TwistStamped", "cmd_vel")
    graph.start_habitree(scenario, sim_time=True)
    get_status = graph.watch_diagnostics()
    graph.wait_until(lambda: get_status("/scan") == "has sent nothing: the lidar is off on the dock", 60)
    assert "undock it first" in graph.send_task("go_to(1, 2)").wait_for_result().reason
    assert not any(command.twist.linear.x or command.twist.angular.z for command in commands)
    undocking = graph.send_task("undock")
    assert undocking.wait_for_result().outcome == SUCCEEDED
    assert not any("/scan" in feedback.reason for feedback in undocking.feedback)
    assert graph.send_task("go_to(1, 2)").wait_for_result().outcome == SUCCEEDED
    graph.call_service("simulator/lidar", SET_BOOL, data=False)
    graph.wait_until(lambda: get_status("executive") == "/scan is stale")


@pytest.mark.usefixtures("tf2_ros")
@pytest.mark.parametrize("remappings", [[], ["-r", "/tf:=tf", "-r", "/tf_static:=tf_static"]], ids=["plain", "launch"])
@pytest.mark.parametrize(
    ("robot", "tf_topic", "base_frame"), [("burger", "/tf", "tb/base_link"), ("turtlebot4", "/tb/tf", "base_link")]
)
def test_namespaced_robot_is_localised_by_tf(graph, scenario, robot, tf_topic, base_frame, remappings):
    arguments = scenario, "--set", f"world.robot={robot}", "--ros-args", "-r", "__ns:=/tb"
    transforms = graph.collect_messages("tf2_msgs/msg/TFMessage", tf_topic)
    graph.start_habitree("--simulator", "--speed", 10, *arguments)
    graph.start_habitree(*arguments, *remappings, sim_time=True)
    get_status = graph.watch_diagnostics()
    graph.wait_until(lambda: transforms and get_status("/tb/odom") == "fine")
    assert base_frame in [transform.child_frame_id for transform in transforms[-1].transforms]
    graph.wait_until(lambda: get_status("tf") == "fine", 20)
    assert graph.send_task("go_to(1, 2)", node="tb/habitree").wait_for_result().outcome == SUCCEEDED


@pytest.mark.parametrize("robot", ["burger", "turtlebot4"])
def test_nav2_example_reads_battery_of_each_robot_as_percent(graph, scenario, robot):
    pytest.importorskip("nav2_msgs")
    graph.start_habitree(scenario, "--simulator", "--set", f"world.robot={robot}")
    graph.start_habitree(Path(__file__).parents[2] / "examples" / "ros" / "nav2.yaml", "--set", "executive.stay=true")
    get_facts = graph.watch_facts()
    assert graph.wait_until(lambda: get_facts().get("battery(turtle)")) == pytest.approx(80)
