"""The command and goal watchdogs, and the transport that keeps them independent of the executive."""

import os
import signal
import sys
from pathlib import Path

import pytest

from tests.ros.test_bindings import ACCEPT_LATE, ACTION_SCENARIO, RUN_FOREVER, SUCCEED
from tests.ros.test_node import SUCCEEDED

VELOCITY_SCENARIO = (
    ACTION_SCENARIO
    + "        drive: {topic: cmd_vel, type: geometry_msgs/Twist, fields: {linear.x: 0.1}, seconds: 1000}\n"
)
USER_PROFILE = """<dds xmlns="http://www.eprosima.com"><profiles>
  <participant profile_name="mine" is_default_profile="true">
    <rtps><participantID>21</participantID></rtps>
  </participant>
</profiles></dds>
"""


def list_watchdogs(process):
    """Return the process IDs of the watchdogs of `process`."""
    pids = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return [int(pid) for pid in pids if "habitree.ros." in Path(f"/proc/{pid}/cmdline").read_text()]


def list_udp_ports(pid):
    sockets = {path.readlink().name for path in Path(f"/proc/{pid}/fd").iterdir()}
    rows = [line.split() for line in Path(f"/proc/{pid}/net/udp").read_text().splitlines()[1:]]
    return {int(row[1].split(":")[1], 16) for row in rows if f"socket:[{row[9]}]" in sockets}


def get_base_port():
    """Return the RTPS port for multicast discovery in the test's domain."""
    return 7400 + 250 * int(os.environ["ROS_DOMAIN_ID"])


def kill_with_watchdogs(process):
    """Kill `process` and its watchdogs, as when a container is killed."""
    for pid in [*list_watchdogs(process), process.pid]:
        os.kill(pid, signal.SIGKILL)
    process.wait()


def send_foreign_goal(graph):
    """Send a goal from the test's own client, and return a function that gives its status."""
    from rclpy.action import ActionClient
    from test_msgs.action import Fibonacci

    from tests.ros.graph import LATCHED_QOS

    messages = graph.collect_messages("action_msgs/msg/GoalStatusArray", "work/_action/status", LATCHED_QOS)
    client = ActionClient(graph.node, Fibonacci, "work")
    graph.wait_until(client.server_is_ready)
    client.send_goal_async(Fibonacci.Goal(order=RUN_FOREVER))
    graph.wait_until(lambda: messages)
    foreign_goal_id = messages[0].status_list[0].goal_info.goal_id
    return lambda: next(goal.status for goal in messages[-1].status_list if goal.goal_info.goal_id == foreign_goal_id)


def test_executive_and_watchdogs_use_neither_shared_memory_nor_multicast_on_localhost(graph, write_file):
    commands, process = (
        graph.collect_messages("geometry_msgs/msg/Twist", "cmd_vel"),
        graph.start_habitree(write_file(VELOCITY_SCENARIO)),
    )
    graph.send_task("drive")
    graph.wait_until(lambda: commands)
    pids = [process.pid, *list_watchdogs(process)]
    assert ["/dev/shm/fast" in Path(f"/proc/{pid}/maps").read_text() for pid in pids] == [False] * 3
    assert [get_base_port() in list_udp_ports(pid) for pid in pids] == [False] * 3
    assert "XMLPARSER" not in process.output + process.log
    assert "shared memory" not in process.log


def test_user_profile_is_applied_and_its_shared_memory_is_reported(graph, write_file):
    os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(write_file(USER_PROFILE, "profile.xml"))
    process = graph.start_habitree(write_file("executive: {stay: true}\nworld: {kind: ros}"))
    graph.wait_until(lambda: "enables shared memory" in process.log)
    ports = list_udp_ports(process.pid)
    assert get_base_port() + 10 + 2 * 21 in ports  # the discovery port of participant 21
    assert get_base_port() not in ports


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, {"FASTDDS_BUILTIN_TRANSPORTS": "UDPv4"}),
        ({"ROS_AUTOMATIC_DISCOVERY_RANGE": "OFF"}, {"FASTDDS_BUILTIN_TRANSPORTS": "UDPv4"}),
        ({"ROS_LOCALHOST_ONLY": "1", "ROS_DISTRO": "kilted"}, {"FASTDDS_BUILTIN_TRANSPORTS": "UDPv4"}),
        ({"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "FASTDDS_BUILTIN_TRANSPORTS": "LARGE_DATA"}, {}),
    ],
)
def test_discovery_range_and_user_transports_are_kept(graph, tmp_path, environment, expected):
    from habitree.ros.transport import configure_udp

    assert configure_udp(environment, tmp_path / "profile.xml") == expected


def test_static_peers_are_resolved_into_the_profile(graph, tmp_path):
    from habitree.ros.transport import configure_udp

    environment = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": "127.0.0.2;localhost"}
    profile = Path(configure_udp(environment, tmp_path / "profile.xml")["FASTDDS_DEFAULT_PROFILES_FILE"]).read_text()
    assert (profile.count(">127.0.0.2<"), profile.count(">127.0.0.1<")) == (1, 2)


@pytest.mark.parametrize("order", [RUN_FOREVER, ACCEPT_LATE])
def test_watchdog_cancels_the_goal_of_a_killed_executive_and_no_other(graph, write_file, order):
    from action_msgs.msg import GoalStatus

    server, process = graph.start_server(), graph.start_habitree(write_file(ACTION_SCENARIO))
    get_foreign_status = send_foreign_goal(graph)
    graph.send_task(f"work({order})")
    graph.wait_until(lambda: server.output.count("requested" if order == ACCEPT_LATE else "working") == 2)
    [watchdog_pid] = list_watchdogs(process) or [None]
    process.kill()
    graph.wait_until(lambda: "cancelled" in server.output, 30)
    command_line = Path(f"/proc/{watchdog_pid}/cmdline")
    graph.wait_until(lambda: not (command_line.exists() and command_line.read_text()))
    assert (server.output.count("cancelled"), get_foreign_status()) == (1, GoalStatus.STATUS_EXECUTING)


def test_restarted_node_cancels_its_predecessors_goal_before_it_reports_a_stop(graph, write_file):
    from action_msgs.msg import GoalStatus

    server, scenario = graph.start_server("--slow-stop"), write_file(ACTION_SCENARIO)
    get_foreign_status = send_foreign_goal(graph)
    mission = ["--set", f"procedures.job.do=work({RUN_FOREVER})", "--set", "mission=job"]
    predecessor = graph.start_habitree(scenario, *mission)
    other_robot = graph.start_habitree(scenario, *mission, "--ros-args", "-r", "__node:=other")
    graph.wait_until(lambda: server.output.count("working") == 3)
    graph.spin_for(0.2)
    kill_with_watchdogs(predecessor)
    kill_with_watchdogs(other_robot)
    successor = graph.start_habitree(scenario)
    graph.wait_until(
        lambda: graph.node.count_subscribers("habitree/tell") == 2 or "previous executive" in successor.log
    )
    assert graph.call_service("habitree/pause").success
    assert server.output.count("cancelled") == 1
    assert "which a previous executive left running" in successor.log
    graph.call_service("habitree/resume")
    assert graph.send_task(f"work({SUCCEED})").wait_for_result().outcome == SUCCEEDED
    assert (server.output.count("cancelled"), get_foreign_status()) == (1, GoalStatus.STATUS_EXECUTING)


def test_goal_of_a_live_node_with_the_same_name_is_not_cancelled(graph, write_file):
    server, scenario = graph.start_server(), write_file(ACTION_SCENARIO)
    graph.start_habitree(scenario, "--set", f"procedures.job.do=work({RUN_FOREVER})", "--set", "mission=job")
    graph.wait_until(lambda: "working" in server.output)
    options = ["--set", f"procedures.job.do=work({SUCCEED})", "--set", "mission=job", "--set", "executive.stay=false"]
    assert graph.wait_for_exit(graph.start_habitree(scenario, *options)) == 0
    assert "cancelled" not in server.output


def test_goal_that_outlives_a_network_outage_is_cancelled(graph, write_file):
    launcher = """
        from pathlib import Path
        from rclpy.action import ActionClient
        from rclpy.action.client import ClientGoalHandle
        from rclpy.task import Future
        from habitree.cli import main

        is_ready = ActionClient.server_is_ready
        ActionClient.server_is_ready = lambda client: is_ready(client) and not Path("outage").exists()
        ClientGoalHandle.cancel_goal_async = lambda _: Future()  # the request is lost
        main()
    """
    server = graph.start_server()
    process = graph.start_process(
        sys.executable, write_file(launcher, "launcher.py"), "ros", write_file(ACTION_SCENARIO)
    )
    task = graph.send_task(f"work({RUN_FOREVER})")
    graph.wait_until(lambda: "working" in server.output)
    write_file("", "outage")
    task.handle.cancel_goal_async()
    graph.wait_until(lambda: "cancelled" in server.output, 30)
    assert "which a lost connection left running" in process.log


def test_watchdog_cancels_the_goal_of_a_killed_executive_whose_forked_child_survives(graph, write_file):
    module = """
        import os
        import time

        def fork_worker():
            if not (pid := os.fork()):
                time.sleep(200)
                os._exit(0)
            print(pid, flush=True)
    """
    write_file(module, "worker.py")
    server, process = (
        graph.start_server(),
        graph.start_habitree(write_file(ACTION_SCENARIO + "        fork: worker:fork_worker\n")),
    )
    assert graph.send_task("fork").wait_for_result().outcome == SUCCEEDED
    worker_pid = int(process.output)
    try:
        graph.send_task(f"work({RUN_FOREVER})")
        graph.wait_until(lambda: "working" in server.output)
        process.kill()
        graph.wait_until(lambda: "cancelled" in server.output, 30)
    finally:
        os.kill(worker_pid, signal.SIGKILL)
