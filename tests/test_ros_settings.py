"""The parts of the `ros` world that work without ROS: parsing, validation and expressions."""

import json
import math
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

import habitree
from habitree.ros.expressions import EvaluationError, Expression
from habitree.ros.failure_codes import FailureCode
from habitree.ros.templates import fill_template, parse_template
from tests.paths import EXAMPLES, ROOT

ROS_EXAMPLES = sorted((EXAMPLES / "ros").glob("*.yaml"))
NAN, INF = math.nan, math.inf


def create_mock_message(**fields):
    return SimpleNamespace(get_fields_and_field_types=dict, **fields)


def test_result_is_a_pair_with_or_without_a_failure_code():
    plain_result, coded_result = habitree.Result(False, "too heavy"), FailureCode.LOST.create_result("no server")
    assert (plain_result, plain_result.code) == ((False, "too heavy"), "")
    assert (coded_result, coded_result.code) == ((False, "[lost] no server"), "lost")


def test_command_prints_installation_steps_without_ros():
    code = "import sys; sys.modules['rclpy'] = None; from habitree.cli import main; main()"
    process = subprocess.run([sys.executable, "-c", code, "ros", "navigation"], capture_output=True, text=True)
    assert process.returncode == 2
    assert "rclpy is missing" in process.stderr
    assert "setup.bash" in process.stderr


@pytest.mark.parametrize("path", ROS_EXAMPLES, ids=lambda path: path.name)
def test_example_loads_without_ros_and_requires_a_node_to_run(path):
    with pytest.raises(habitree.InputError, match="run this scenario with `habitree ros`"):
        habitree.load(path).executive()


def test_documented_scenarios_are_valid(load_scenario):
    texts = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / "ros.md").read_text(), re.DOTALL)
    assert {load_scenario(text).is_runnable for text in texts} == {True}


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("spots[place].x * 2 + pi - pi", 3),
        ("spots.dock.x == 1.5 and spots.dock.code == '007' and place in spots", True),
        ("0 <= min(msg.ranges) < 1 < max(msg.ranges[1:]) if msg.flags & 2 else false", True),
        ("sum(r for r in msg.ranges[2:] if r < 2)", 1),
        ("msg.ranges[index(msg.names, 'b')]", 0),
        ("degrees(yaw(msg.turn))", 90),
        ("nearest(msg)", 1),
        ("quaternion(pi).z", 1),
        ("not spots.dock.open", True),
    ],
)
def test_expressions_read_messages_and_tables(source, value):
    msg = create_mock_message(ranges=[NAN, 0.0, 1.0, INF], range_min=0.1, range_max=8.0, names=["a", "b"], flags=b"\3")
    msg.turn = create_mock_message(x=0, y=0, z=2, w=2)
    names = {"msg": msg, "place": "dock", "spots": {"dock": {"x": "1.5", "code": "007", "open": "false"}}}
    assert Expression(source, names)(names) == pytest.approx(value)


@pytest.mark.parametrize(
    "source", ["msg.ranges[9]", "msg.ranges[0] < 1", "nearest(msg)", "1 / 0", "9 ** 9 ** 9", "'a' * 9"]
)
def test_expression_raises_if_it_cannot_be_evaluated(source):
    with pytest.raises(EvaluationError):
        Expression(source, ["msg"])({"msg": create_mock_message(ranges=[NAN, 0.0], range_min=0.1, range_max=8.0)})


@pytest.mark.parametrize(
    "source", ["msg.__class__", "open('f')", "msg.go()", "lambda: 1", "mgs", "1 +", "-" * 99 + "1"]
)
def test_expression_rejects_unsupported_syntax(source):
    with pytest.raises(habitree.InputError):
        Expression(source, ["msg"])


def test_template_evaluates_only_marked_expressions():
    source = {"a.b": "$(n + 1)", "a": {"c.d": ["$5 (or $(max(n, 3)))", "$(')')"]}, "e": "n + 1"}
    fields = fill_template(parse_template(source, ["n"]), {"n": 1.0})
    assert fields == {"a": {"b": 2, "c": {"d": ["$5 (or 3)", ")"]}}, "e": "n + 1"}


@pytest.mark.parametrize(
    ("world", "cause"),
    [
        ("skills: {go: {type: a/B}}", "exactly one of `action`, `service` and `topic`"),
        ("skills: {go: {topic: a b, type: a/B}}", "'a b' is not a ROS name"),
        ("skills: {go: {action: a, type: a/msg/B}}", "package/action/Name"),
        ("skills: {go: {action: a, type: a/B, feilds: }}", "did you mean 'fields'?"),
        ("skills: {go: {action: a, type: a/B}}", "called with 1 arguments, but its `params` are []"),
        ("skills: {go: {params: to, topic: a, type: a/B, fields: {x: $(too)}}}", "did you mean 'to'?"),
        ("skills: {go: {params: to, topic: a, type: a/B, fields: {x: '$(to'}}}", "never closed"),
        ("skills: {go: {params: to, topic: a, type: a/B, fields: {x.y: 1, x: {y: 2}}}}", "given twice"),
        ("skills: {go: {params: to, topic: a, type: geometry_msgs/Twist}}", "requires a duration in `seconds`"),
        ("skills: {go: {params: to, topic: a, type: a/B, seconds: soon}}", "expected a number"),
        ("skills: {go: {params: to, service: a, type: a/B, rate: 3}}", "`rate` is only for a topic"),
        ("skills: {og: 'my:go'}", "needs the skill 'go'"),
        ("skills: {go: 'my:go'}, topics: {t: {type: a/B, facts: {at(lap): true}}}", "did you mean 'lab'?"),
        ("skills: {go: 'my:go'}, topics: {t: {type: a/B, facts: {at: true}}}", "cannot take 0 arguments"),
        ("skills: {go: 'my:go'}, topics: {t: {type: a/B, facts: {at(lab): data}}}", "unknown name 'data'"),
        ("skills: {go: 'my:go'}, stamped: false", "this key requires a TurtleBot"),
    ],
)
def test_check_reports_an_invalid_binding(get_diagnostics, world, cause):
    domain = "types: [place]\nobjects: {lab: place}\nfacts: {at: {p: place}}\nactions: {go: {params: {p: place}}}"
    errors = get_diagnostics(f"{domain}\nworld: {{kind: ros, {world}}}")
    assert any(error.startswith("5: ") and cause in error for error in errors), errors


@pytest.mark.parametrize(("world", "cause"), [("robot: burger", "expected a goal"), ("goal: [1, 2]", "set `robot`")])
def test_navigation_requires_robot_and_goal(get_diagnostics, world, cause):
    assert cause in get_diagnostics(f"include: navigation\nworld: {{kind: ros, {world}}}")[0]


OPEN_DOMAIN = """
types: [item, place]
objects: {ada: robot, lab: place}
facts: {seen: {what: item}, near: {who: robot, what: item}}
data: {pose_of: {what: item}}
actions: {go: {params: {where: place}}}
"""


def format_detections(**keys):
    entry = {"for": "d in msg.items", "name": "box_$(d.id)", "remove_after": "never", **keys}
    return {"topics": {"t": {"type": "a/B", "objects": {entry.pop("type", "item"): entry}}}}


@pytest.mark.parametrize(
    ("world", "cause"),
    [
        ({"skills": {"go": {"params": "to", "action": "/$(too)/go", "type": "a/B"}}}, "did you mean 'to'?"),
        ({"skills": {"go": {"params": "to", "action": "/$(to)//go", "type": "a/B"}}}, "is not a ROS name"),
        ({"skills": {"go": {"params": "to", "action": "/$(now)", "type": "a/B"}}}, "unknown name 'now'"),
        (
            {"skills": {"go": {"params": "to", "topic": "t", "type": "a/B", "data": {"x": "1"}}}},
            "is only for an action",
        ),
        (
            {"skills": {"go": {"params": "to", "action": "t", "type": "a/B", "data": {"pose_of(to)": "result"}}}},
            "pose_of expects an item, but to is a place",
        ),
        ({"topics": {"/$(who)/t": {"type": "a/B"}}}, "unknown name 'who'"),
        ({"topics": {"/$(who)/t": {"type": "a/B", "params": {"who": "robbot"}}}}, "did you mean 'robot'?"),
        ({"topics": {"t": {"type": "a/B", "params": {"who": "robot"}}}}, "does not occur in the topic's name"),
        ({"topics": {"t": {"type": "a/B", "data": {"seen(?x)": "msg"}}}}, "unknown data 'seen'"),
        ({"topics": {"t": {"type": "a/B", "data": {"pose_of(?x)": "$(msg)"}}}}, "without $(...)"),
        (format_detections(type="iten"), "did you mean 'item'?"),
        (format_detections(type="robot"), "cannot be added at run time"),
        (format_detections(**{"for": "msg.items"}), "such as `detection in msg.detections`"),
        (format_detections(name="box_$(e.id)"), "unknown name 'e'"),
        (format_detections(facts={"near(item, item)": "true"}), "near expects a robot, but item is an item"),
        (format_detections(data={"pose_of(item)": {"pose": "$(e)"}}), "unknown name 'e'"),
        (format_detections(keep_while="sean(item)"), "did you mean 'seen'?"),
        (format_detections(remove_after=None), "remove_after"),
        (format_detections(lost_after=-1), "lost_after"),
    ],
)
def test_check_reports_an_invalid_template_or_detection(get_diagnostics, world, cause):
    errors = get_diagnostics(f"{OPEN_DOMAIN}world: {json.dumps({'kind': 'ros', 'skills': {'go': 'my:go'}, **world})}")
    assert any(cause in error for error in errors), errors
