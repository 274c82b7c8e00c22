"""Skills and facts that are bound in YAML, against servers and publishers on the graph."""

import signal

import pytest

from tests.ros.test_node import CANCELLED, FAILED, STOPPED, STRING, SUCCEEDED

SUCCEED, REJECT, ABORT, RUN_FOREVER, ACCEPT_LATE = range(5)

ACTION_SCENARIO = """
    executive: {stay: true, stop_within: 100}
    world:
      kind: ros
      skills:
        work: {params: order, action: work, type: test_msgs/Fibonacci, fields: {order: $(order)}, answer_within: 100}
        # Long enough for a slow discovery, and well short of the 20 s in which DDS notices a kill.
        short_timeout:
          {params: order, action: work, type: test_msgs/Fibonacci, fields: {order: $(order)}, answer_within: 8}
        checked: {action: work, type: test_msgs/Fibonacci, succeeds: "result.sequence[-1] == 3", answer_within: 100}
        missing: {action: missing, type: test_msgs/Fibonacci, answer_within: 0.2}
"""


def run_failing_task(graph, task_text):
    result = graph.send_task(task_text).wait_for_result()
    assert result.outcome == FAILED
    return result.cause, result.reason


def test_action_failures_have_distinct_codes(graph, write_file):
    graph.start_server("--ros-args", "-r", "__ns:=/arm")
    graph.start_habitree(
        write_file(ACTION_SCENARIO), "--set", "world.skills.work.accept_within=0", "--ros-args", "-r", "work:=/arm/work"
    )
    assert graph.send_task(f"work({SUCCEED})").wait_for_result().outcome == SUCCEEDED
    assert run_failing_task(graph, f"work({REJECT})") == (
        "rejected",
        "work(1) failed: [rejected] /arm/work rejected the goal",
    )
    assert run_failing_task(graph, f"work({ABORT})")[0] == "aborted"
    assert "without `result.sequence[-1] == 3`" in run_failing_task(graph, "checked")[1]
    assert run_failing_task(graph, "missing") == (
        "absent",
        "missing failed: [absent] /missing found no server within 0.2 s",
    )
    assert run_failing_task(graph, "work(0.5)")[0] == run_failing_task(graph, "work(3e9)")[0] == "unfit"
    assert "called with 2 arguments" in graph.send_task("work(1, 2)").wait_for_result().reason


def test_goal_is_retried_with_backoff_until_an_inactive_server_accepts_it(graph, write_file, tmp_path):
    server, process = graph.start_server("--inactive"), graph.start_habitree(write_file(ACTION_SCENARIO))
    task = graph.send_task(f"work({SUCCEED})")
    graph.wait_until(lambda: "requested" in server.output)
    graph.spin_for(2)
    (tmp_path / "activate").touch()
    assert task.wait_for_result().outcome == SUCCEEDED
    assert 2 <= server.output.count("requested") <= 10
    assert process.log.count("may be inactive") == 1
    rejected_task = graph.send_task(f"work({REJECT})")
    graph.wait_until(lambda: process.log.count("may be inactive") == 2)
    rejected_task.handle.cancel_goal_async()
    assert rejected_task.wait_for_result().outcome == CANCELLED


def test_rejections_fail_the_skill_after_accept_within(graph, write_file):
    server = graph.start_server()
    graph.start_habitree(write_file(ACTION_SCENARIO), "--set", "world.skills.work.accept_within=1")
    assert run_failing_task(graph, f"work({REJECT})") == (
        "rejected",
        "work(1) failed: [rejected] /work rejected the goal for 1 s",
    )
    assert server.output.count("requested") <= 4


def test_cancel_before_acceptance_takes_effect_before_the_next_goal(graph, write_file):
    server, process = graph.start_server(), graph.start_habitree(write_file(ACTION_SCENARIO))
    task = graph.send_task(f"work({ACCEPT_LATE})")
    graph.wait_until(lambda: "requested" in server.output)
    task.handle.cancel_goal_async()
    next_task = graph.send_task(f"work({RUN_FOREVER})")
    assert task.wait_for_result().outcome == CANCELLED
    assert "cancelled" in server.output
    graph.wait_until(lambda: server.output.count("working") == 2)
    process.send_signal(signal.SIGINT)
    assert next_task.wait_for_result().outcome == STOPPED
    assert graph.wait_for_exit(process) == 130
    assert server.output.split() == ["requested", "working", "cancelled"] * 2


def test_goal_is_cancelled_if_its_response_is_lost(graph, write_file):
    server = graph.start_server("--drop-responses")
    graph.wait_until(lambda: graph.node.count_publishers("work/_action/status"))
    graph.start_habitree(write_file(ACTION_SCENARIO))
    cause, reason = run_failing_task(graph, f"short_timeout({RUN_FOREVER})")
    assert (cause, server.output.split()) == ("unanswered", ["requested", "working", "cancelled"])
    assert "may be moving" not in reason


def test_goal_fails_as_lost_if_the_server_is_killed_or_restarted(graph, write_file, tmp_path):
    server, standby_server = graph.start_server(), graph.start_server("--standby")
    graph.start_habitree(write_file(ACTION_SCENARIO), "--set", "executive.stop_within=1")
    task = graph.send_task(f"work({RUN_FOREVER})")
    graph.wait_until(lambda: "working" in server.output and "standby" in standby_server.output)
    server.kill()
    server.wait()
    server = standby_server
    (tmp_path / "failover").touch()
    assert "[lost] /work does not know the goal" in task.wait_for_result().reason
    task = graph.send_task(f"short_timeout({RUN_FOREVER})")
    graph.wait_until(lambda: "working" in server.output)
    graph.spin_for(9)
    assert task.feedback[-1].progress == "running"  # a live server without feedback has not failed
    server.kill()
    result = task.wait_for_result()
    assert (result.outcome, result.cause) == (FAILED, "lost")
    assert "did not answer a liveness probe within 8 s" in result.reason
    assert "may be moving" in result.reason


def test_planned_mission_reports_the_failure_code_of_its_skill(graph, write_file):
    scenario = """
        include: fetch-coffee
        executive: {max_failures: 3}
        world:
          kind: ros
          skills:
            drive_to: {params: to, action: work, type: test_msgs/Fibonacci, fields: {order: 3}, answer_within: 8}
            take: {params: [a, b, c], topic: a, type: std_msgs/Empty}
            hand_over: {params: [a, b, c, d], topic: a, type: std_msgs/Empty}
    """
    server = graph.start_server()
    graph.wait_until(lambda: graph.node.count_publishers("work/_action/status"))
    process = graph.start_habitree(write_file(scenario), "--set", "executive.stop_within=1")
    graph.wait_until(lambda: "working" in server.output)
    server.kill()
    assert graph.wait_for_exit(process) == 1
    assert "go(turtle, dock, kitchen) failed: [lost] /work did not answer a liveness probe" in process.log
    assert process.summary["may_be_moving"]
    assert server.output.count("requested") == 1


def test_robot_skill_is_not_run_for_a_human(graph, write_file):
    scenario = """
        objects: {ann: human, bob: human, turtle: robot}
        facts: {away: {who: agent}}
        actions: {leave: {params: {who: agent}, by: who, effect: away(who)}}
        world:
          kind: ros
          skills: {leave: {params: who, topic: go, type: std_msgs/String, fields: {data: $(who)}, answer_within: 100}}
          topics: {door: {type: std_msgs/Bool, facts: {away(ann): msg.data}}}
    """
    messages = graph.collect_messages(STRING, "go")
    graph.start_habitree(write_file(scenario))
    task = graph.send_task("[leave(ann), leave(turtle)]")
    task.wait_for_progress("running", "leave(ann)")
    graph.create_publisher("std_msgs/msg/Bool", "door")(data=True)
    assert task.wait_for_result().outcome == SUCCEEDED  # no topic senses the robot's effect, so it is assumed
    assert "nothing senses" in run_failing_task(graph, "leave(bob)")[1]
    assert graph.wait_until(lambda: [message.data for message in messages]) == ["turtle"]


def test_service_and_topic_bindings_run_as_skills(graph, write_file):
    from rclpy.callback_groups import ReentrantCallbackGroup
    from rclpy.task import Future
    from std_srvs.srv import SetBool

    async def block_forever(*_):
        await Future()

    graph.node.create_service(
        SetBool, "lamp", lambda request, _: SetBool.Response(success=request.data, message="it is stuck")
    )
    graph.node.create_service(SetBool, "mute", block_forever, callback_group=ReentrantCallbackGroup())
    speech_messages, commands = (
        graph.collect_messages(STRING, "speech"),
        graph.collect_messages("geometry_msgs/msg/Twist", "cmd_vel"),
    )
    scenario = """
        objects: {ann: human}
        facts: {click: {}}
        values: {clicks: {}}
        events: click
        initially: clicks == 0
        actions: {light: {effect: click, skill: lamp(1)}}
        procedures: {count: {on: click, do: [{assert: clicks = clicks + 1}]}}
        world:
          kind: ros
          tables: {rooms: {ann: "007"}}
          skills:
            lamp: {params: n, service: lamp, type: std_srvs/SetBool, fields: {data: $(n > 0)}, answer_within: 100}
            mute: {service: mute, type: std_srvs/SetBool, answer_within: 3}
            shout: {topic: void, type: std_msgs/String, answer_within: 0.2}
            greet:
              params: who
              topic: speech
              type: std_msgs/String
              fields:
                data: Grüß Gott, $(who) (of room $(rooms[who]))!
              then: {data: no}
              answer_within: 100
            rush:
              topic: cmd_vel
              type: geometry_msgs/Twist
              fields: {linear.x: 3, angular.z: 1}
              seconds: 0.3
              answer_within: 100
    """
    graph.start_habitree(write_file(scenario))
    assert graph.send_task("[light, greet(ann), rush]").wait_for_result().outcome == SUCCEEDED
    graph.wait_until(lambda: len(speech_messages) == 2 and commands and not commands[-1].linear.x)
    assert [message.data for message in speech_messages] == ["Grüß Gott, ann (of room 007)!", "no"]
    velocities = {(round(message.linear.x, 3), round(message.angular.z, 3)) for message in commands}
    assert velocities == {(0.22, 0.073), (0, 0)}
    assert run_failing_task(graph, "lamp(0)") == (
        "aborted",
        "lamp(0) failed: [aborted] /lamp reported a failure: it is stuck",
    )
    assert graph.wait_until(graph.watch_facts()) == {"clicks": 1}  # the effect is applied once
    assert run_failing_task(graph, "mute")[0] == "unanswered"
    assert run_failing_task(graph, "shout")[0] == "absent"


def test_facts_follow_latched_reliable_and_best_effort_topics(graph, write_file):
    from rclpy.qos import qos_profile_sensor_data
    from sensor_msgs.msg import LaserScan

    from tests.ros.graph import LATCHED_QOS

    graph.create_publisher(STRING, "room", LATCHED_QOS, wait_for_subscriber=False)(data="lab")
    graph.create_publisher("std_msgs/msg/Bool", "bell", LATCHED_QOS, wait_for_subscriber=False)(
        data=True
    )  # latched, so it is not an event
    graph.create_publisher(STRING, "battery", wait_for_subscriber=False)
    scenario = """
        types: [place]
        objects: {hall: place, lab: place}
        facts: {at: {where: place}, bell: {}, blocked: {}}
        values: {room: {}, rings: {}, battery: {}}
        events: bell
        initially: at(hall), rings == 0
        procedures:
          count: {on: bell, do: [{assert: rings = rings + 1}]}
        world:
          kind: ros
          topics:
            room: {type: std_msgs/String, facts: {"at(?place)": msg.data == place}}
            bell: {type: std_msgs/Bool, facts: {bell: msg.data}}
            battery: {type: sensor_msgs/BatteryState, facts: {battery: msg.percentage}}
            scan: {type: sensor_msgs/LaserScan, stale_after: 1, facts: {room: nearest(msg), blocked: nearest(msg) < 1}}
    """
    graph.start_habitree(write_file(scenario))
    get_facts, get_status, nan, inf = graph.watch_facts(), graph.watch_diagnostics(), float("nan"), float("inf")
    graph.wait_until(
        lambda: get_status("/scan") == "has sent nothing" and "published as std_msgs" in get_status("/battery")
    )
    scan_publisher, ranges = graph.node.create_publisher(LaserScan, "scan", qos_profile_sensor_data), []
    timer = graph.node.create_timer(
        0.05, lambda: scan_publisher.publish(LaserScan(range_min=0.1, range_max=8.0, ranges=ranges))
    )
    for ranges[:], expected in [
        ([nan, 0.0, 2.0, 9.0], {"room": 2}),
        ([inf, nan], {"room": 8}),
        ([3.0, -inf], {"room": 0, "blocked": True}),
        ([nan], {"blocked": True}),
    ]:
        graph.wait_until(lambda expected=expected: get_facts() == {"at(lab)": True, "rings": 0, **expected})
    ranges[:] = [2.0]
    graph.wait_until(lambda: get_status("executive") == "running")
    publish_bell = graph.create_publisher("std_msgs/msg/Bool", "bell")
    for is_ringing in (True, False):
        publish_bell(data=is_ringing)
    graph.wait_until(lambda: get_facts()["rings"] == 1)
    task = graph.send_task("sleep: 1000")
    task.wait_for_progress("running")
    timer.cancel()
    assert task.wait_for_progress("suspended").reason == "/scan is stale"
    timer.reset()
    task.wait_for_progress("running")


@pytest.mark.parametrize(
    ("world", "cause"),
    [
        ("skills: {a: {topic: t, type: no_msgs/Thing}}", "world.skills.a: no_msgs/msg/Thing is not installed"),
        ("skills: {a: {topic: t, type: std_msgs/Strng}}", "did you mean 'String'?"),
        ("skills: {a: {topic: t, type: geometry_msgs/Pose, fields: {positon.x: $(1)}}}", "did you mean 'position'?"),
        (
            "topics: {t: {type: geometry_msgs/Pose, facts: {lit: false and msg.position.q}}}",
            "unknown field of Point 'q'",
        ),
    ],
)
def test_unknown_type_or_field_is_rejected_at_startup(graph, write_file, world, cause):
    process = graph.start_habitree(
        write_file(f"facts: {{lit: }}\nexecutive: {{stay: true}}\nworld: {{kind: ros, {world}}}")
    )
    assert graph.wait_for_exit(process) == 2
    assert cause in process.log


def test_message_fields_are_converted_or_rejected(graph):
    from rclpy.serialization import deserialize_message, serialize_message
    from test_msgs.msg import Arrays, BasicTypes, BoundedSequences, Builtins, Strings

    from habitree.ros.expressions import EvaluationError
    from habitree.ros.messages import create_message

    def round_trip_message(message_type, **fields):
        return deserialize_message(serialize_message(create_message(message_type, fields)), message_type)

    basic = round_trip_message(
        BasicTypes, bool_value="false", byte_value="7", char_value=65, uint64_value=str(2**64 - 1), int8_value=-3.0
    )
    assert (basic.bool_value, basic.byte_value, basic.uint64_value, basic.int8_value) == (False, b"\7", 2**64 - 1, -3)
    arrays = round_trip_message(Arrays, float32_values=["1", 2, 0.5], byte_values=[1, 2, 3])
    assert list(arrays.float32_values) == [1, 2, 0.5]
    assert round_trip_message(Builtins, duration_value="-1.25").duration_value.nanosec == 750_000_000
    for message_type, fields in [
        (BasicTypes, {"bool_value": "maybe"}),
        (BasicTypes, {"uint8_value": "256"}),
        (BasicTypes, {"int32_value": "nan"}),
        (BasicTypes, {"float32_value": "1e39"}),
        (BasicTypes, {"float64_value": ["1"]}),
        (Arrays, {"int32_values": [1, 2]}),
        (BoundedSequences, {"int32_values": [1] * 4}),
        (BoundedSequences, {"basic_types_values": [None]}),
        (Builtins, {"time_value": "1e12"}),
        (Strings, {"bounded_string_value": "é" * 12}),
    ]:
        with pytest.raises(EvaluationError, match=next(iter(fields))):
            create_message(message_type, fields)
