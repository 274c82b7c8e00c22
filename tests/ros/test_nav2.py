"""examples/ros/nav2.yaml against a mock of Nav2's navigator, and a pose topic under a Discovery Server."""

import os
import sys

import pytest

from tests.ros.test_ecosystem import EXAMPLES, require_packages
from tests.ros.test_node import FAILED, STRING, SUCCEEDED

DOCK, KITCHEN, OFFICE = (0, 0), (4, 0), (0.6, 5)
DISCOVERY_SERVER_PROFILE = """<dds xmlns="http://www.eprosima.com"><profiles>
  <transport_descriptors><transport_descriptor>
    <transport_id>udp</transport_id><type>UDPv4</type>
    <interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>
  </transport_descriptor></transport_descriptors>
  <participant profile_name="server" is_default_profile="true"><rtps>
    <prefix>44.53.00.5f.45.50.52.4f.53.49.4d.41</prefix>
    <useBuiltinTransports>false</useBuiltinTransports><userTransports><transport_id>udp</transport_id></userTransports>
    <builtin>
      <discovery_config><discoveryProtocol>SERVER</discoveryProtocol></discovery_config>
      <metatrafficUnicastLocatorList>
        <locator><udpv4><address>127.0.0.1</address><port>{port}</port></udpv4></locator>
      </metatrafficUnicastLocatorList>
    </builtin>
  </rtps></participant>
</profiles></dds>
"""


class Navigator:
    """Drives half-way to each goal. Goals whose index is in `stalling` stay there until they are cancelled."""

    def __init__(self, graph, stalling=(), aborted_targets=()):
        from nav2_msgs.action import NavigateToPose
        from rclpy.action import ActionServer, CancelResponse
        from rclpy.callback_groups import ReentrantCallbackGroup
        from std_srvs.srv import Trigger

        from tests.ros.graph import LATCHED_QOS

        self.targets, self.position = [], DOCK
        self._stalling, self._aborted_targets, self._result_type = stalling, aborted_targets, NavigateToPose.Result
        self._publish = graph.create_publisher(
            "geometry_msgs/msg/PoseWithCovarianceStamped", "amcl_pose", LATCHED_QOS, False
        )
        self._publish()
        self._node = graph.node
        self._tick_futures = []
        graph.node.create_timer(0.1, self._tick)
        graph.node.create_service(Trigger, "tray/load", lambda *_: Trigger.Response(success=True))
        graph.collect_messages(STRING, "speech")
        ActionServer(
            graph.node,
            NavigateToPose,
            "navigate_to_pose",
            self._execute,
            callback_group=ReentrantCallbackGroup(),
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )

    def _tick(self):
        while self._tick_futures:
            self._tick_futures.pop().set_result(None)

    async def _wait_for_tick(self):
        from rclpy.task import Future

        self._tick_futures.append(Future(executor=self._node.executor))
        await self._tick_futures[-1]

    def _move_to(self, x, y):
        self.position = x, y
        self._publish(pose={"pose": {"position": {"x": x, "y": y}}})

    async def _execute(self, handle):
        index, point = len(self.targets), handle.request.pose.pose.position
        self.targets.append(target := (point.x, point.y))
        self._move_to((self.position[0] + point.x) / 2, (self.position[1] + point.y) / 2)
        for _ in range(3):
            await self._wait_for_tick()
        while index in self._stalling and not handle.is_cancel_requested:
            await self._wait_for_tick()
        if handle.is_cancel_requested:
            handle.canceled()
            return self._result_type()
        if target in self._aborted_targets:
            self._move_to(2, 2)
            handle.abort()
            return self._result_type(error_code=208, error_msg="no valid path")
        self._move_to(*target)
        handle.succeed()
        return self._result_type(error_code=105, error_msg="failed to make progress")  # from before a recovery


def start_example(graph, *arguments):
    """Return the process, and a function that sets the alarm."""
    process = graph.start_habitree(EXAMPLES / "nav2.yaml", *arguments)
    publish = graph.create_publisher("std_msgs/msg/Bool", "alarm")
    return process, lambda is_on: publish(data=is_on)


@require_packages("nav2_msgs")
@pytest.mark.parametrize(
    ("index", "expected_targets"), [(0, [KITCHEN, DOCK, KITCHEN, OFFICE]), (1, [KITCHEN, OFFICE, DOCK, OFFICE])]
)
def test_alarm_between_spots_docks_the_robot_and_the_mission_resumes_after_it(graph, index, expected_targets):
    navigator, get_facts = Navigator(graph, stalling=[index]), graph.watch_facts()
    process, set_alarm = start_example(graph)
    graph.wait_until(lambda: len(navigator.targets) > index and not any("at(turtle" in name for name in get_facts()))
    set_alarm(True)
    graph.wait_until(lambda: navigator.position == DOCK or process.poll() is not None)
    graph.spin_for(1)
    assert navigator.targets == expected_targets[: index + 2]
    set_alarm(False)
    assert graph.wait_for_exit(process) == 0
    assert navigator.targets == expected_targets
    assert (process.summary["missions_done"], process.summary["failed_actions"]) == (1, 0)


@require_packages("nav2_msgs")
def test_mission_does_not_resume_while_the_alarm_holds_if_the_dock_is_unreachable(graph):
    navigator = Navigator(graph, stalling=[0], aborted_targets=[DOCK])
    process, set_alarm = start_example(graph, "--set", "executive.max_failures=2")
    graph.wait_until(lambda: navigator.targets)
    graph.spin_for(0.5)
    set_alarm(True)
    graph.wait_until(lambda: "intention make_way" in process.log and "2 times in a row" in process.log)
    graph.spin_for(2)
    assert set(navigator.targets[1:]) == {DOCK}
    assert process.poll() in (None, 1)


@require_packages("nav2_msgs")
def test_leftover_error_code_is_a_success_and_a_failure_gives_error_msg(graph):
    navigator = Navigator(graph, aborted_targets=[OFFICE])
    options = ["--set", "procedures.idle.do=[wait: alarm]", "--set", "mission=idle"]
    start_example(graph, *options, "--set", "executive.max_failures=2")
    assert graph.send_task("drive_to(kitchen)").wait_for_result().outcome == SUCCEEDED
    result = graph.send_task("reach(turtle, office)").wait_for_result()
    assert (result.outcome, result.cause) == (FAILED, "aborted")
    assert "/navigate_to_pose aborted the goal (error code 208): no valid path" in result.reason
    assert navigator.targets == [KITCHEN, OFFICE, OFFICE]


@pytest.mark.parametrize("pose_topic", ["pose", "odom"])
def test_pose_type_is_found_under_a_discovery_server(graph, write_file, pose_topic):
    port = 7400 + 250 * int(os.environ["ROS_DOMAIN_ID"]) + 200
    profile = write_file(DISCOVERY_SERVER_PROFILE.format(port=port), "server.xml")
    code = "import rclpy; rclpy.init(); rclpy.spin(rclpy.create_node('discovery_server'))"
    environment = [f"FASTRTPS_DEFAULT_PROFILES_FILE={profile}", "ROS_AUTOMATIC_DISCOVERY_RANGE=SYSTEM_DEFAULT"]
    graph.start_process("env", *environment, sys.executable, "-c", code)
    os.environ.update(ROS_DISCOVERY_SERVER=f"127.0.0.1:{port}", ROS_AUTOMATIC_DISCOVERY_RANGE="SYSTEM_DEFAULT")
    code = """if True:
        import rclpy
        from geometry_msgs.msg import PoseStamped
        from nav_msgs.msg import Odometry
        from diagnostic_msgs.msg import DiagnosticArray

        rclpy.init()
        node = rclpy.create_node("robot")
        pose, odometry = node.create_publisher(PoseStamped, "pose", 1), node.create_publisher(Odometry, "odom", 1)
        node.create_timer(0.1, lambda: (pose.publish(PoseStamped()), odometry.publish(Odometry())))
        show = lambda report: print(*(f"{each.name}={each.message}" for each in report.status), sep="\\n", flush=True)
        node.create_subscription(DiagnosticArray, "/diagnostics", show, 1)
        rclpy.spin(node)
    """
    robot = graph.start_process(sys.executable, "-c", code)
    graph.start_habitree(EXAMPLES / "navigation.yaml", "--set", f"world.pose={pose_topic}")
    graph.wait_until(lambda: f"habitree: /{pose_topic}=fine" in robot.output)
    assert not graph.node.count_publishers("/pose")  # so only the Discovery Server has connected them
