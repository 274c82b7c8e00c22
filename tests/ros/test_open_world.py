"""Run-time objects, data, name templates and the services of the node."""

import json
from functools import partial

import pytest

from tests.ros.test_bindings import run_failing_task
from tests.ros.test_node import CANCELLED, STRING, SUCCEEDED

POSE_STAMPED = "geometry_msgs/msg/PoseStamped"


def call_executive(graph, name, **fields):
    type_name = "".join(word.capitalize() for word in name.split("_"))
    return graph.call_service(f"habitree/{name}", f"habitree_interfaces/srv/{type_name}", **fields)


def query_atoms(graph, query):
    response = call_executive(graph, "query", query=query)
    assert response.success, response.message
    return [match.atom for match in response.matches]


def test_arrivals_domain_clears_the_objects_of_a_detection_topic(graph, write_file):
    from std_srvs.srv import Trigger

    from tests.ros.mock_actions import PoseServer

    scenario = """
        include: arrivals
        executive: {stay: true, confirm_within: 100}
        world:
          kind: ros
          skills:
            close_on:
              {params: pose, action: grasp, type: nav2_msgs/NavigateToPose, fields: {pose: $(pose)}, answer_within: 100}
            open_over_bin: {service: release, type: std_srvs/Trigger, answer_within: 100}
          topics:
            detections:
              type: tf2_msgs/TFMessage
              objects:
                item:
                  for: tag in msg.transforms if tag.child_frame_id != "table"
                  name: $(identifier(tag.child_frame_id))
                  facts: {on_table(item): true}
                  data:
                    pose_of(item): {header: $(tag.header), pose.position.x: $(tag.transform.translation.x)}
                  lost_after: 0.1
                  remove_after: 1
                  keep_while: holding(item)
    """
    table, releases = {"table": 0.0, "box-1": 1.0, "7up": 9.0}, []

    def grasp_box(pose):
        del table[f"box-{pose.pose.position.x:g}"]
        return True

    def release_box(*_):
        releases.append(len(server.poses))
        return Trigger.Response(success=True)

    def publish_table():
        publish(
            transforms=[
                {"header": {"frame_id": "camera"}, "child_frame_id": name, "transform": {"translation": {"x": x}}}
                for name, x in table.items()
            ]
        )

    server, publish = PoseServer(graph, "grasp", grasp_box), None
    process = graph.start_habitree(write_file(scenario))
    get_facts, get_status = graph.watch_facts(), graph.watch_diagnostics()
    publish = graph.create_publisher("tf2_msgs/msg/TFMessage", "detections")
    graph.node.create_timer(0.1, publish_table)
    graph.wait_until(lambda: get_facts() == {"holding(box_1)": True})
    assert "refused: '7up' is not a name" in graph.wait_until(lambda: get_status("/detections"))
    graph.spin_for(1.3)
    assert query_atoms(graph, "item") == ["box_1"]  # kept beyond `remove_after`
    graph.node.create_service(Trigger, "release", release_box)
    table.update({"box-2": 2.0, "box-3": 3.0})
    graph.wait_until(lambda: len(releases) == 3 and not query_atoms(graph, "item"))
    assert releases == [1, 2, 3]
    assert [(pose.header.frame_id, pose.pose.position.x) for pose in server.poses] == [("camera", x) for x in (1, 2, 3)]
    assert (process.poll(), "failed" in process.log) == (None, False)


def test_services_apply_changes_atomically_and_manage_intentions(graph, write_file):
    from nav_msgs.srv import GetPlan

    def create_plan(request, _):
        response = GetPlan.Response()
        response.plan.poses = [request.goal] if request.goal.header.frame_id == "map" else []
        return response

    scenario = """
        types: [item, place]
        objects: {shelf: place}
        facts: {at: {what: item, where: place}}
        values: {mass: {what: item}}
        data: {pose_of: {what: item}, grip_of: {what: item}, label_of: {what: item}}
        actions:
          survey: {params: {what: item}, skill: "survey(what, pose_of(what))"}
          show: {params: {what: item}, skill: show(grip_of(what))}
          mislabel: {params: {what: item}, skill: show(label_of(what))}
        executive: {stay: true}
        world:
          kind: ros
          skills:
            survey:
              params: [what, pose]
              service: plan
              type: nav_msgs/GetPlan
              fields: {goal: $(pose)}
              data: {grip_of(what): "result.plan.poses[0]"}
              answer_within: 100
            show: {params: pose, topic: marker, type: geometry_msgs/PoseStamped, fields: $(pose), answer_within: 100}
          topics:
            labels: {type: std_msgs/String, data: {"label_of(?what)": msg.data}}
    """
    graph.node.create_service(GetPlan, "plan", create_plan)
    markers, process = graph.collect_messages(POSE_STAMPED, "marker"), graph.start_habitree(write_file(scenario))
    publish_label, update = graph.create_publisher(STRING, "labels"), partial(call_executive, graph, "update")
    publish_label(data="none")
    cup = {"add": [{"name": "cup", "type": "item"}], "tell": ["at(cup, shelf), mass(cup) = 0.25"]}
    pose = {
        "atom": "pose_of(cup)",
        "type": POSE_STAMPED,
        "value": "{header: {frame_id: map}, pose: {position: {x: 2}}}",
    }
    for invalid_part, cause in [
        ({"remove": ["mug"]}, "unknown object 'mug'"),
        ({"add": [*cup["add"], {"name": "mug", "type": "itme"}]}, "did you mean 'item'?"),
        ({"add": [*cup["add"], {"name": "cup", "type": "place"}]}, "two types"),
        ({"tell": [*cup["tell"], "at(shelf, cup)"]}, "shelf"),
        ({"data": [{**pose, "atom": "pose_of(shelf)"}]}, "unknown item 'shelf'"),
        ({"data": [{**pose, "type": "antigravity/Pose"}]}, "not an installed interface package"),
        ({"data": [{**pose, "value": "{pose: {position: {x: far}}}"}]}, "pose.position.x: expected a number"),
        ({"data": [{**pose, "value": "{pose: "}]}, "pose_of(cup): "),
    ]:
        response = update(**{**cup, **invalid_part})
        assert (response.success, cause in response.message) == (False, True), response.message
    assert query_atoms(graph, "item") == []
    assert update(**cup, data=[pose]).success
    (match,) = call_executive(graph, "query", query="at(?what, ?where)").matches
    assert (match.atom, list(match.bindings)) == ("at(cup, shelf)", ["cup", "shelf"])
    assert call_executive(graph, "query", query="mass(cup)").matches[0].value == 0.25
    assert [call_executive(graph, "query", query=f"mass(cup) {sign} 1").holds for sign in "<>"] == [True, False]
    assert "did you mean 'mass'?" in call_executive(graph, "query", query="mas(cup) > 1").message

    assert "grip_of(cup) has no data" in run_failing_task(graph, "show(cup)")[1]
    assert graph.send_task("[survey(cup), show(cup)]").wait_for_result().outcome == SUCCEEDED
    assert graph.wait_until(lambda: markers)[0].pose.position.x == 2
    (match,) = call_executive(graph, "query", query="grip_of(cup)").matches
    assert (match.data_type, json.loads(match.data)["header"]["frame_id"]) == (POSE_STAMPED, "map")
    assert update(data=[{**pose, "value": ""}]).success
    assert "/plan has no value for grip_of" in run_failing_task(graph, "survey(cup)")[1]
    publish_label(data="fragile")
    assert graph.wait_until(lambda: call_executive(graph, "query", query="label_of(cup)").matches)[0].data == "fragile"
    assert run_failing_task(graph, "mislabel(cup)")[0] == "unfit"

    task = graph.send_task("sleep: 1000", priority=3.0)
    feedback = task.wait_for_progress("running")
    (intention,) = call_executive(graph, "list_intentions").intentions
    assert (intention.id, intention.priority, intention.progress) == (feedback.id, 3, "running")
    assert call_executive(graph, "cancel_intention", id=intention.id).success
    assert task.wait_for_result().outcome == CANCELLED
    assert "has already ended" in call_executive(graph, "cancel_intention", id=intention.id).message
    assert update(remove=["cup"]).success
    assert query_atoms(graph, "at(?what, shelf)") == []
    assert process.poll() is None


def test_endpoints_of_run_time_objects_are_supervised_and_released(graph, write_file):
    from tests.ros.mock_actions import PoseServer

    scenario = """
        types: [cart]
        facts: {parked: {what: cart}}
        actions:
          tow: {params: {what: cart}, when: parked(what)}
          nudge: {params: {what: cart}}
          ring: {params: {what: cart}}
        resources: {base: [tow], belt: [nudge]}
        executive: {stay: true, stop_within: 100}
        world:
          kind: ros
          skills:
            tow: {params: what, action: /$(what)/tow, type: nav2_msgs/NavigateToPose, answer_within: 100}
            ring: {params: what, service: /$(what)/ring, type: std_srvs/Trigger, answer_within: 0.1}
            nudge:
              params: what
              topic: /$(what)/cmd_vel
              type: geometry_msgs/Twist
              fields: {linear.x: 0.1}
              seconds: 1000
              answer_within: 100
            pull: {params: what, action: /$(what)/tow, type: nav2_msgs/NavigateToPose}
          topics:
            /$(what)/brake:
              {params: {what: cart}, type: std_msgs/Bool, stale_after: 2, facts: {parked(what): msg.data}}
    """
    process, update = graph.start_habitree(write_file(scenario)), partial(call_executive, graph, "update")
    server = PoseServer(graph, "/c1/tow", lambda _: False)
    commands = graph.collect_messages("geometry_msgs/msg/Twist", "/c1/cmd_vel")
    publish_brake = graph.create_publisher("std_msgs/msg/Bool", "/c1/brake", wait_for_subscriber=False)
    graph.node.create_timer(0.1, lambda: publish_brake(data=True))

    def count_endpoints():
        subscriber_counts = map(graph.node.count_subscribers, ["/c1/brake", "/c1/tow/_action/status"])
        return sum(subscriber_counts) + graph.node.count_publishers("/c1/cmd_vel")

    def start_moving():
        goal_count, commands[:] = len(server.poses), []
        assert update(add=[{"name": "c1", "type": "cart"}]).success
        graph.wait_until(lambda: query_atoms(graph, "parked(c1)"))
        task = graph.send_task("parallel: [tow(c1), nudge(c1)]")
        graph.wait_until(lambda: len(server.poses) > goal_count and commands and commands[-1].linear.x)
        return task

    assert update(add=[{"name": name, "type": "cart"} for name in ("c2", "wagon_é")]).success
    task = start_moving()  # the other carts' topics are silent
    assert update(remove=["c1"]).success
    assert "c1 was removed" in task.wait_for_result().reason
    graph.wait_until(lambda: not count_endpoints())
    assert (server.cancel_count, commands[-1].linear.x) == (1, 0)
    assert run_failing_task(graph, "ring(c2)") == ("lost", "ring(c2) failed: [lost] /c2/brake has sent nothing")
    assert "is not a ROS name" in run_failing_task(graph, "ring(wagon_é)")[1]
    assert run_failing_task(graph, "pull(0.5)")[0] == "unfit"
    start_moving()
    process.kill()
    graph.wait_until(lambda: server.cancel_count == 2 and not commands[-1].linear.x)


def test_stored_message_is_validated_when_it_is_copied(graph):
    from geometry_msgs.msg import Pose, PoseStamped
    from sensor_msgs.msg import BatteryState
    from test_msgs.msg import Arrays, UnboundedSequences

    from habitree.domains.logic.data import Payload
    from habitree.ros.expressions import EvaluationError
    from habitree.ros.messages import convert_to_builtin, create_message

    sequences = create_message(UnboundedSequences, {"byte_values": [1], "uint8_values": b"ab", "string_values": ("a",)})
    for message in (Arrays(), sequences, BatteryState(voltage=float("inf"), cell_voltage=[3.5])):
        assert create_message(type(message), Payload(message).copy_value()) == message
    assert create_message(UnboundedSequences, convert_to_builtin(sequences)) == sequences
    pose = PoseStamped()
    pose.pose.position._x = 1  # rclpy would abort the process on this int
    assert type(create_message(PoseStamped, pose).pose.position.x) is float
    pose.header._frame_id = object()
    for payload, cause in [(pose, "header.frame_id"), (Pose(), "found a geometry_msgs/msg/Pose"), ({1: 2}, "field")]:
        with pytest.raises(EvaluationError, match=cause):
            create_message(PoseStamped, payload)
