"""Integration with packages that a full ROS installation has. ROS_OVERLAY names a workspace that provides them."""

import math
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.ros.test_node import CANCELLED, HOUSE_SCENARIO, STRING, SUCCEEDED
from tests.ros.test_turtlebot import SimulationFixture

EXAMPLES = Path(__file__).parents[2] / "examples" / "ros"


def require_packages(*packages):
    missing = [package for package in packages if not find_spec(package)]
    return pytest.mark.skipif(bool(missing), reason=f"{', '.join(missing)} is not installed")


def start_action_server(graph, type_name, name, handle_goal):
    """Start an action server in the test's node, and return the list of the goals that it receives."""
    from rclpy.action import ActionServer

    from habitree.ros.messages import find_type

    def execute_goal(handle):
        goals.append(handle.request)
        result = find_type(type_name).Result(**handle_goal(handle.request) or {})
        handle.succeed()
        return result

    goals = []
    ActionServer(graph.node, find_type(type_name), name, execute_goal)
    return goals


@require_packages("py_trees_ros")
def test_py_trees_ros_streams_snapshots_and_the_blackboard(graph, write_file):
    from tests.ros.graph import LATCHED_QOS

    process = graph.start_habitree(write_file(HOUSE_SCENARIO.replace("stall:", "# stall:")))
    assert graph.send_task("go(lab)").wait_for_result().outcome == SUCCEEDED
    parameters = {"blackboard_data": True, "snapshot_period": 0.2}
    type_name = "py_trees_ros_interfaces/srv/OpenSnapshotStream"
    topic = graph.call_service("habitree/snapshot_streams/open", type_name, parameters=parameters).topic_name
    snapshots = graph.collect_messages("py_trees_ros_interfaces/msg/BehaviourTree", topic, LATCHED_QOS)

    def get_active_names():
        return {item.name for snapshot in snapshots[-1:] for item in snapshot.behaviours if item.is_active}

    graph.wait_until(lambda: get_active_names() == {"scenario", "sense", "learn", "intentions"})  # also while idle
    task = graph.send_task("long_action")
    graph.wait_until(lambda: {"long_action", "skill"} <= get_active_names())
    assert [(item.key, item.value) for item in snapshots[-1].blackboard_on_visited_path] == [
        ("/facts", "{'at(lab)': True}")
    ]
    task.handle.cancel_goal_async()
    graph.wait_until(lambda: "long_action" not in get_active_names())
    graph.call_service("habitree/pause")
    graph.send_task("go(hall)").wait_for_progress("waiting")
    graph.wait_until(lambda: any(item.message == "waiting: paused" for item in snapshots[-1].behaviours))
    assert "ERROR" not in process.log
    topic = graph.call_service(
        "habitree/blackboard_streams/open", "py_trees_ros_interfaces/srv/OpenBlackboardStream"
    ).topic
    graph.spin_for(0.3)  # a watcher needs several ticks to subscribe
    blackboard_messages = graph.collect_messages(STRING, topic)
    graph.create_publisher(STRING, "habitree/tell")(data="battery = 40")
    graph.wait_until(lambda: blackboard_messages and "'battery': 40" in blackboard_messages[-1].data)


@require_packages("py_trees_ros")
def test_py_trees_ros_action_client_is_cancelled_before_acceptance(graph, write_file):
    module = """
        from py_trees_ros.action_clients import FromConstant
        from test_msgs.action import Fibonacci

        def work(order):
            return FromConstant("work", Fibonacci, "work", Fibonacci.Goal(order=int(order)))
    """
    write_file(module, "mine.py")
    server = graph.start_server()
    graph.start_habitree(
        write_file("procedures: {quick: {do: [behaviour: 'mine:work(0)']}, late: {do: [behaviour: 'mine:work(4)']}}")
    )
    assert graph.send_task("quick").wait_for_result().outcome == SUCCEEDED
    task = graph.send_task("late")
    graph.wait_until(lambda: server.output.count("requested") == 2)
    task.handle.cancel_goal_async()
    assert task.wait_for_result().outcome == CANCELLED
    assert server.output.split()[-1] == "cancelled"


@require_packages("irobot_create_msgs", "turtlebot3_msgs")
@pytest.mark.usefixtures("tf2_ros")
def test_tf2_pose_and_stock_bumper_messages_are_read(graph, write_file):
    from habitree.ros.bumpers import BUMPERS
    from habitree.ros.messages import find_type

    for robot, bearings in {"burger": [0, math.pi], "turtlebot4": [0, math.pi / 6, -math.pi / 3]}.items():
        bumper = BUMPERS[robot]
        assert bumper.read_bearing(find_type(bumper.type)()) is None
        for bearing in bearings:
            bumper.write_bearing(message := find_type(bumper.type)(), bearing)
            assert bumper.read_bearing(message) == pytest.approx(bearing)
    scenario = write_file("mission: tour\nprocedures: {tour: {do: go_to(7, 3)}}\nworld: {kind: ros, robot: turtlebot4}")
    rehearsal = SimulationFixture(graph, scenario, "--ros-args", "-r", "simulator:pose:=nowhere")
    get_status = graph.watch_diagnostics()
    rehearsal.wait_until_moving()
    graph.wait_until(lambda: get_status("tf") == "fine")
    publish_hazards = graph.create_publisher("irobot_create_msgs/msg/HazardDetectionVector", "hazard_detection")
    rehearsal.simulator.send_signal(signal.SIGSTOP)
    graph.node.create_timer(0.05, lambda: publish_hazards(detections=[{"type": 4}]))
    graph.wait_until(lambda: "off the ground" in get_status("/hazard_detection"))


@require_packages("nav2_msgs")
def test_nav2_example_delivers_the_coffee(graph):
    from std_srvs.srv import Trigger

    from tests.ros.graph import LATCHED_QOS

    def drive_to_goal(goal):
        publish_pose(pose={"pose": {"position": {"x": goal.pose.pose.position.x, "y": goal.pose.pose.position.y}}})

    publish_pose = graph.create_publisher(
        "geometry_msgs/msg/PoseWithCovarianceStamped", "amcl_pose", LATCHED_QOS, wait_for_subscriber=False
    )
    publish_pose()
    goals = start_action_server(graph, "nav2_msgs/action/NavigateToPose", "navigate_to_pose", drive_to_goal)
    speech_messages = graph.collect_messages(STRING, "speech")
    graph.node.create_service(Trigger, "tray/load", lambda *_: Trigger.Response(success=True))
    assert graph.wait_for_exit(graph.start_habitree(EXAMPLES / "nav2.yaml")) == 0
    assert [(goal.pose.header.frame_id, goal.pose.pose.position.x) for goal in goals] == [("map", 4), ("map", 0.6)]
    assert goals[1].pose.pose.orientation.z == pytest.approx(math.sin(1.57 / 2))
    assert [message.data for message in speech_messages] == ["Here is your coffee."]


@require_packages("control_msgs")
@pytest.mark.parametrize("error_fields", [{}, {"error_code": -4, "error_string": "elbow is stuck"}])
def test_arm_example_succeeds_or_reports_the_controller_error(graph, error_fields):
    def move_arm(goal):
        angles.update(zip(goal.trajectory.joint_names, goal.trajectory.points[0].positions, strict=True))
        return error_fields

    angles = {"wrist": 0, "gripper": 1, "elbow": 0, "shoulder": 0}
    publish_joint_state = graph.create_publisher(
        "sensor_msgs/msg/JointState", "joint_states", wait_for_subscriber=False
    )
    graph.node.create_timer(0.05, lambda: publish_joint_state(name=list(angles), position=list(angles.values())))
    name = "joint_trajectory_controller/follow_joint_trajectory"
    goals = start_action_server(graph, "control_msgs/action/FollowJointTrajectory", name, move_arm)
    process = graph.start_habitree(EXAMPLES / "arm.yaml")
    assert (graph.wait_for_exit(process), len(goals)) == ((1, 1) if error_fields else (0, 6))
    assert goals[0].trajectory.points[0].time_from_start.sec == 2
    assert not error_fields or "(error code -4): elbow is stuck" in process.log


@require_packages("launch", "launch_ros", "launch_xml")
def test_launch_files_start_a_simulation_in_a_namespace(graph):
    code = """if True:
        import sys
        from ament_index_python import get_package_share_path
        from launch import LaunchDescription, LaunchService
        from launch.actions import IncludeLaunchDescription
        from launch.launch_description_sources import AnyLaunchDescriptionSource

        file = AnyLaunchDescriptionSource(str(get_package_share_path("habitree_ros") / "launch/rehearsal.launch.xml"))
        arguments = {"scenario": sys.argv[1], "namespace": "tb", "speed": "5"}
        service = LaunchService(noninteractive=True)
        include = IncludeLaunchDescription(file, launch_arguments=arguments.items())
        service.include_launch_description(LaunchDescription([include]))
        service.run()
    """
    commands = graph.collect_messages("geometry_msgs/msg/TwistStamped", "/tb/cmd_vel")
    launch = graph.start_process(sys.executable, "-c", code, EXAMPLES / "navigation.yaml")
    try:
        graph.wait_until(lambda: any(command.twist.linear.x for command in commands))
    finally:
        launch.send_signal(signal.SIGINT)
        graph.wait_for_exit(launch)
    graph.spin_for(0.2)
    assert (commands[-1].twist.linear.x, commands[-1].twist.angular.z) == (0, 0)
