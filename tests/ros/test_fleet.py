"""Several robots behind one node, each in a namespace of its own."""

from functools import partial
from pathlib import Path

from tests.ros.test_node import INVALID, SUCCEEDED

HOSPITAL = Path(__file__).parents[2] / "examples" / "ros" / "hospital.yaml"


def test_hospital_shares_orders_among_namespaces_and_reports_lateness(graph, write_file):
    from std_srvs.srv import Trigger

    from tests.ros.mock_actions import PoseServer

    scenario = f"""
        include: {HOSPITAL}
        procedures: {{take_orders: {{do: [{{post: "deliver(linen, clinic)"}}]}}}}
        executive: {{stay: true}}
    """
    robots, calls = ("ada", "bob", "cyd", "dot"), []

    def record_call(robot, name, *_):
        calls.append((robot, name))
        return Trigger.Response(success=True)

    process, servers = graph.start_habitree(write_file(scenario)), {}
    for robot in robots:
        servers[robot] = PoseServer(graph, f"/{robot}/navigate_to_pose")
        for name in ("ride_to_landing", "load", "unload"):
            graph.node.create_service(Trigger, f"/{robot}/{name}", partial(record_call, robot, name))
        graph.node.create_timer(0.2, graph.create_publisher("nav_msgs/msg/Odometry", f"/{robot}/odom"))
    start_time = graph.node.get_clock().now().to_msg().sec
    late_task = graph.send_task("deliver(meals, ward_3)", deadline=0.001)
    timely_task = graph.send_task("deliver(drugs, ward_2)", deadline=10_000.0)
    assert graph.send_task("deliver(drugs, ward_2)", deadline=float("nan")).wait_for_result().outcome == INVALID
    assert [task.wait_for_result().outcome for task in (late_task, timely_task)] == [SUCCEEDED] * 2
    graph.wait_until(lambda: sum(name == "unload" for _, name in calls) == 3)
    positions = [servers[robot].poses[-1].pose.position for robot, name in calls if name == "unload"]
    assert sorted((position.x, position.y) for position in positions) == [(16, -16), (32, 0), (32, 0)]
    assert len({robot for robot, _ in calls}) > 1
    assert late_task.feedback[-1].is_late
    assert late_task.feedback[-1].lateness > 0
    assert not any(feedback.is_late for feedback in timely_task.feedback)
    finish_time = max(feedback.estimated_finish.sec for feedback in timely_task.feedback)
    assert start_time < finish_time < start_time + 10_000
    assert "intention deliver(meals, ward_3) is late" in process.log


def test_silent_or_absent_robot_is_isolated_until_it_returns(graph, write_file):
    from tests.ros.mock_actions import PoseServer

    scenario = """
        types: [ward]
        objects: {ada: robot, bob: robot, east: ward, west: ward}
        facts: {served: {where: ward}}
        values: {battery: {who: robot}}
        actions:
          drive: {params: {who: robot, where: ward}, by: who, effect: served(where)}
        tasks:
          serve:
            params: {where: ward}
            methods: {by_any_robot: {choose: {who: robot}, do: "drive(who, where)"}}
        executive: {stay: true, stop_within: 100}
        world:
          kind: ros
          skills:
            drive:
              params: [who, where]
              action: /$(who)/navigate_to_pose
              type: nav2_msgs/NavigateToPose
              fields: {pose.header.frame_id: $(where)}
              answer_within: 3
          topics:
            /$(who)/battery:
              {params: {who: robot}, type: std_msgs/Float32, stale_after: 1.5, facts: {battery(who): msg.data}}
    """
    process, get_status, reached_wards = graph.start_habitree(write_file(scenario)), graph.watch_diagnostics(), set()
    timers = {}
    for robot in ("ada", "bob"):
        publish = graph.create_publisher("std_msgs/msg/Float32", f"/{robot}/battery")
        timers[robot] = graph.node.create_timer(0.1, lambda publish=publish: publish(data=50))
    ada = PoseServer(graph, "/ada/navigate_to_pose", lambda pose: pose.header.frame_id in reached_wards)

    assert graph.send_task("drive(bob, west)").wait_for_result().cause == "absent"
    graph.wait_until(lambda: "no server" in get_status("/bob/navigate_to_pose"))
    task = graph.send_task("serve(east)")
    task.wait_for_progress("running", "drive(ada, east)")
    bob = PoseServer(graph, "/bob/navigate_to_pose")
    graph.wait_until(lambda: ada.poses and get_status("/bob/navigate_to_pose") == "fine")

    timers["ada"].cancel()
    assert task.wait_for_result().outcome == SUCCEEDED
    assert (ada.cancel_count, [pose.header.frame_id for pose in bob.poses]) == (1, ["east"])
    task = graph.send_task("drive(ada, west)")
    graph.wait_until(lambda: task.feedback and "/ada/battery is stale" in task.feedback[-1].reason)
    reached_wards.add("west")
    timers["ada"].reset()
    assert task.wait_for_result().outcome == SUCCEEDED
    assert process.poll() is None
