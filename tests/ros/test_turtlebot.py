"""The TurtleBot's skills over DDS, against the simulator node. benchmarks/ros.py measures the stop latencies."""

import csv
import math
import signal

import pytest

from habitree.robots.turtlebot.base import Pose
from habitree.robots.turtlebot.map_io import read_map
from habitree.robots.turtlebot.occupancy_grid import FREE
from tests.ros.test_node import CANCELLED, STOPPED, SUCCEEDED

SCENARIO = """
    actions:
      crash: {}
      hang: {}
    executive: {stay: true, stop_within: 100}
    world:
      kind: ros
      robot: turtlebot4
      starts: [[0.45, 0.45]]
      skills: {crash: "faults:crash", hang: "faults:hang"}
    resources: {wheels: go_to, other: [crash, hang]}
"""
FAULTY_SKILLS = """
    import ctypes

    def crash():
        raise ZeroDivisionError
        yield

    def hang():
        ctypes.PyDLL(None).sleep(1000)  # holds the GIL
        yield
"""
LONG_TASK = "go_to(7.05, 3.05)"


class SimulationFixture:
    def __init__(self, graph, scenario, *settings, speed=1, stamped=True):
        self.graph = graph
        self.commands = graph.collect_messages(f"geometry_msgs/msg/Twist{'Stamped' * stamped}", "cmd_vel")
        self.simulator = graph.start_habitree(scenario, "--simulator", "--speed", speed, *settings)
        graph.wait_until(lambda: graph.node.count_publishers("/clock"))
        self.executive = graph.start_habitree(scenario, *settings, sim_time=True)

    @property
    def velocities(self):
        twists = (getattr(command, "twist", command) for command in self.commands)
        return [(twist.linear.x, twist.angular.z) for twist in twists]

    def wait_until_moving(self):
        count = len(self.commands)
        self.graph.wait_until(lambda: any(map(any, self.velocities[count:])))

    def wait_until_stationary(self):
        """Wait until the last command is zero, and only zeros follow for 0.4 s."""

        def is_stationary():
            count = len(self.commands)
            self.graph.spin_for(0.4)
            return set(self.velocities[count - 1 :]) == {(0, 0)}

        self.graph.wait_until(is_stationary)

    def set_lidar(self, is_on):
        self.graph.call_service("simulator/lidar", "std_srvs/srv/SetBool", data=is_on)


@pytest.fixture
def scenario_path(write_file):
    write_file(FAULTY_SKILLS, "faults.py")
    return write_file(SCENARIO)


@pytest.mark.timeout(1200)
def test_navigation_learns_against_the_simulator(graph, write_file, tmp_path):
    """Only `world` differs from the bundled scenario. The room is small, so that mapping is short."""
    wall, inside = b"\0" * 52, b"\0" + b"\xfe" * 50 + b"\0"
    (tmp_path / "room.pgm").write_bytes(b"P5 52 32 255\n" + wall + inside * 30 + wall)
    keys = "resolution: 0.05, origin: [0, 0, 0], negate: 0, occupied_thresh: 0.65, free_thresh: 0.2"
    write_file(f"{{image: room.pgm, {keys}}}", "room.yaml")
    task = "starts: [[0.45, 0.45]], goal: [2.1, 1.1]"
    arena = write_file(f"include: navigation\nworld: {{map: room.yaml, {task}}}", "arena.yaml")
    graph.start_habitree(arena, "--simulator", "--speed", 100)
    real_scenario = write_file(
        f"include: navigation\nworld: {{kind: ros, robot: turtlebot4, save_map: built.yaml, {task}}}"
    )

    def count_goals_in_run():
        process = graph.start_habitree(
            real_scenario, "--decisions", 60, "--memory", "memory", "--trace", "trace.csv", sim_time=True
        )
        assert graph.wait_for_exit(process, 600) == 0
        rows = list(csv.DictReader((tmp_path / "trace.csv").read_text().splitlines()))
        assert all(row["state"].count("at(") == 1 for row in rows)
        return sum(float(row["reward"]) for row in rows)

    # Runs over DDS differ, so several may be needed. A random walk earns about 4.
    assert any(count_goals_in_run() >= 9 for _ in range(10))
    saved_map = read_map(tmp_path / "built.yaml").grid
    assert 0.9 < (saved_map.cells == FREE).sum() * saved_map.resolution**2 / (2.5 * 1.5) < 3


@pytest.mark.parametrize(
    ("settings", "stamped", "limits"),
    [
        (["world.robot=burger", "world.stamped=false"], False, (0.22, 2.84)),
        (["world.max_speed=0.2", "world.max_turn=99"], True, (0.2, 1.9)),
    ],
)
def test_task_drives_robot_within_velocity_limits(graph, scenario_path, settings, stamped, limits):
    poses = graph.collect_messages("geometry_msgs/msg/PoseWithCovarianceStamped", "pose")
    flags = [part for setting in settings for part in ("--set", setting)]
    simulation = SimulationFixture(graph, scenario_path, *flags, speed=20, stamped=stamped)
    assert graph.send_task("go_to(0.45, 3.05)").wait_for_result().outcome == SUCCEEDED
    simulation.wait_until_stationary()
    final_position = poses[-1].pose.pose.position
    assert math.dist((final_position.x, final_position.y), (0.45, 3.05)) < 0.2
    for commanded, limit in zip(zip(*simulation.velocities, strict=True), limits, strict=True):
        assert 0.9 * limit < max(map(abs, commanded)) <= limit


def test_cancel_pause_scan_loss_and_interrupt_each_stop_robot(graph, scenario_path):
    simulation, get_status = SimulationFixture(graph, scenario_path), graph.watch_diagnostics()
    task = graph.send_task(LONG_TASK)
    task.wait_for_progress("running", LONG_TASK)
    simulation.wait_until_moving()
    task.handle.cancel_goal_async()
    assert task.wait_for_result().outcome == CANCELLED
    simulation.wait_until_stationary()
    task = graph.send_task(LONG_TASK)
    simulation.wait_until_moving()
    assert graph.call_service("habitree/pause").success
    simulation.wait_until_stationary()
    graph.call_service("habitree/resume")
    simulation.wait_until_moving()

    from rclpy.qos import qos_profile_sensor_data

    scans = graph.collect_messages("sensor_msgs/msg/LaserScan", "scan", qos_profile_sensor_data)
    graph.wait_until(lambda: scans)
    simulation.set_lidar(False)
    graph.wait_until(lambda: get_status("/scan") == "is stale" and task.feedback[-1].reason == "/scan is stale")
    simulation.wait_until_stationary()

    stale_publisher = graph.node.create_publisher(type(scans[-1]), "scan", 1)
    graph.wait_until(lambda: stale_publisher.get_subscription_count() == 2)
    timer = graph.node.create_timer(0.05, lambda: stale_publisher.publish(scans[-1]))  # simulates a hung driver
    graph.spin_for(0.3)
    simulation.wait_until_stationary()
    timer.cancel()

    publish_empty_scan = graph.create_publisher("sensor_msgs/msg/LaserScan", "scan")
    timer = graph.node.create_timer(0.05, lambda: publish_empty_scan(range_min=0.1, range_max=8, ranges=[0] * 360))
    graph.wait_until(lambda: get_status("/scan") == "is empty")
    simulation.wait_until_stationary()
    timer.cancel()
    simulation.set_lidar(True)
    simulation.wait_until_moving()
    simulation.executive.send_signal(signal.SIGINT)
    assert task.wait_for_result().outcome == STOPPED
    assert graph.wait_for_exit(simulation.executive) == 130
    simulation.wait_until_stationary()


@pytest.mark.parametrize("fault", ["crash", "hang", "kill"])
def test_executive_failure_leaves_robot_stationary(graph, scenario_path, fault):
    simulation = SimulationFixture(graph, scenario_path)
    graph.send_task(LONG_TASK)
    simulation.wait_until_moving()
    if fault == "kill":
        simulation.executive.kill()
    else:
        graph.expected_failures.append(simulation.executive)
        graph.send_task(fault)
    assert fault != "crash" or graph.wait_for_exit(simulation.executive) == 70
    simulation.wait_until_stationary()


def test_killed_simulator_ends_task_and_run(graph, scenario_path):
    parameters = "--ros-args", "-p", "give_up_after:=8", "-p", "paused:=true"
    simulation = SimulationFixture(graph, scenario_path, "--set", "executive.stop_within=1", *parameters)
    simulator, process = simulation.simulator, simulation.executive
    reports = graph.collect_messages("diagnostic_msgs/msg/DiagnosticArray", "/diagnostics")
    graph.wait_until(lambda: reports and reports[-1].status[0].level == reports[-1].status[0].OK)
    graph.call_service("habitree/resume")  # only now, so that a slow start does not time out
    task = graph.send_task(LONG_TASK)
    simulation.wait_until_moving()
    simulator.kill()
    simulation.wait_until_stationary()
    result = task.wait_for_result()
    assert "gave up after 8 s: /clock stands still" in result.reason
    assert graph.wait_for_exit(process) == 1
    assert "may be moving" in process.log


def test_non_finite_command_is_sent_as_zero(graph):
    import rclpy
    from geometry_msgs.msg import Twist, Vector3

    from habitree.ros.clock import RosClock
    from habitree.ros.velocity_publisher import get_velocity_publisher

    commands = graph.collect_messages("geometry_msgs/msg/Twist", "cmd_vel")
    node = rclpy.create_node("driver", context=graph.node.context)
    drive = get_velocity_publisher(clock := RosClock(node, 0.01), "cmd_vel", is_stamped=False)
    graph.wait_until(
        lambda: not (drive.get_subscriber_error() or any(sensor.get_error() for sensor in clock.health_checks))
    )
    for speed, expected_speed in [(-1e300, -0.2), (math.nan, 0), (0.1, 0.1), (math.inf, 0)]:
        drive.send_command(Twist(linear=Vector3(x=speed)), 0.2, 1.0)
        graph.wait_until(
            lambda expected_speed=expected_speed: commands and commands[-1].linear.x == pytest.approx(expected_speed)
        )
    node.destroy_node()


def test_scan_age_counts_from_receipt_and_watchdog_stops_robot_when_stale(graph, monkeypatch):
    import rclpy
    from geometry_msgs.msg import Twist
    from sensor_msgs.msg import LaserScan

    from habitree.ros import command_watchdog
    from habitree.ros.base import RosBase
    from habitree.ros.clock import RosClock
    from habitree.ros.velocity_publisher import get_velocity_publisher
    from habitree.ros.world import RosSettings

    monkeypatch.setattr(
        command_watchdog, "COMMAND_TIMEOUT", 1000
    )  # so that only the scan's age can trigger the watchdog
    commands = graph.collect_messages("geometry_msgs/msg/Twist", "cmd_vel")
    clock = RosClock(node := rclpy.create_node("driver", context=graph.node.context), 0.01)
    drive = get_velocity_publisher(clock, "cmd_vel", is_stamped=False)
    base = RosBase(clock, RosSettings(kind="ros", robot="burger", stale_after=2), drive)
    monkeypatch.setattr(base, "pose", lambda: Pose(0, 0))
    graph.wait_until(lambda: not (drive.get_subscriber_error() or clock.health_checks[0].get_error()))
    scan_publisher = graph.node.create_publisher(LaserScan, "scan", 1)

    def drive_on_delayed_scan(seconds):
        """Process a scan `seconds` after its receipt, and send one command with no tick after it."""
        previous_scan = base.scan()
        clock.spin_until(lambda: False, 0.1)
        scan_publisher.publish(LaserScan(range_max=8.0, ranges=[1.0]))
        graph.spin_for(seconds)
        clock.spin_until(lambda: base.scan() is not previous_scan, 1)
        base.drive(0.1, 0)
        return base.scan() is not previous_scan

    graph.wait_until(lambda: drive_on_delayed_scan(0) and commands)
    graph.wait_until(lambda: commands[0].linear.x and commands[-1] == Twist())
    base.drive(0, 0)
    graph.wait_until(lambda: drive_on_delayed_scan(2.5) and not drive._is_moving)
    node.destroy_node()


def test_velocity_message_type_mismatch_is_diagnosed(graph, scenario_path):
    graph.collect_messages("geometry_msgs/msg/Twist", "cmd_vel")
    graph.start_habitree(scenario_path)
    get_status = graph.watch_diagnostics()
    graph.wait_until(lambda: get_status("/cmd_vel") == "is read as geometry_msgs/msg/Twist: set world.stamped to false")
