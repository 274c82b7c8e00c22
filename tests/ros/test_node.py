"""The executive as a node: its action, services, topics and parameters."""

import json
import re
import signal
import sys
from urllib.request import urlopen

import pytest

SUCCEEDED, FAILED, CANCELLED, INVALID, STOPPED = range(5)
STRING = "std_msgs/msg/String"

HOUSE_SCENARIO = """
    types: [place]
    objects: {hall: place, lab: place, roof: place}
    facts: {at: {where: place}, alarm: {}}
    values: {battery: {}}
    functional: at
    initially: at(hall)
    actions:
      go: {params: {there: place}, when: there != roof, effect: at(there), duration: 0.2}
      long_action: {duration: 1000}
    procedures:
      flee: {on: alarm, priority: 5, do: [go(hall), {wait: not alarm}]}
      stall: {do: [{behaviour: "slow:Slow"}]}
"""
SLOW_BEHAVIOUR = """
    import time
    import py_trees

    class Slow(py_trees.behaviour.Behaviour):
        def __init__(self):
            super().__init__("slow")

        def setup(self, node):
            node.get_logger().info(f"set up in {node.get_name()}")

        def update(self):
            time.sleep(0.1)
            return py_trees.common.Status.SUCCESS
"""


@pytest.fixture
def scenario_path(write_file):
    write_file(SLOW_BEHAVIOUR, "slow.py")
    return write_file(HOUSE_SCENARIO)


def test_task_action_reports_feedback_preemption_and_cancellation(graph, scenario_path):
    process, get_facts = graph.start_habitree(scenario_path), graph.watch_facts()
    assert graph.send_task("go(lab)").wait_for_result().outcome == SUCCEEDED
    graph.wait_until(lambda: get_facts() == {"at(lab)": True})
    for _ in range(2):  # cancellation also works a second time
        long_task = graph.send_task("long_action")
        long_task.wait_for_progress("running", "long_action")
        urgent_task = graph.send_task("{timeout: 1000, do: long_action}", priority=3.0)
        assert "waits for" in long_task.wait_for_progress("suspended").reason
        urgent_task.handle.cancel_goal_async()
        assert urgent_task.wait_for_result().outcome == CANCELLED
        long_task.wait_for_progress("running", "long_action")
        long_task.handle.cancel_goal_async()
        assert long_task.wait_for_result().outcome == CANCELLED
    failed_result = graph.send_task("go(roof)").wait_for_result()
    assert (failed_result.outcome, failed_result.cause) == (FAILED, "")
    assert "go(roof) was refused" in failed_result.reason
    remaining_task = graph.send_task("long_action")
    remaining_task.wait_for_progress("running")
    process.send_signal(signal.SIGINT)
    assert remaining_task.wait_for_result().outcome == STOPPED
    assert graph.wait_for_exit(process) == 130


def test_invalid_tasks_and_facts_are_reported_and_the_node_continues(graph, scenario_path, tmp_path):
    process, get_facts = graph.start_habitree(scenario_path), graph.watch_facts()
    for text, cause in [
        ("go(lap)", "did you mean 'lab'"),
        ("", "between 1 and"),
        ("{wait: [", "not valid YAML"),
        ("{wiat: 3}", "did you mean 'wait'"),
        ("~", "empty"),
        ("x" * 10_001, "10,000"),
        ("{loop: 1, do: [{behaviour: 'slow:Slow'}]}", "cannot name Python code"),
    ]:
        result = graph.send_task(text).wait_for_result()
        assert result.outcome == INVALID
        assert cause in result.reason
    assert graph.send_task("go(lab)", priority=1.0).wait_for_result().outcome == SUCCEEDED
    for text in ("assert: battery = battery + 1", "sleep: battery"):
        assert graph.send_task(text).wait_for_result().outcome == FAILED
    unknown_handle = graph.send_task("go(hall)").handle
    unknown_handle.goal_id.uuid = [0] * 16
    assert graph.send_with_retry(unknown_handle.get_result_async).result.outcome == FAILED
    publish_effects = graph.create_publisher(STRING, "habitree/tell")
    for text in ("alram", "battery = battery + 1", "((", "battery = 40"):
        publish_effects(data=text)
    graph.wait_until(lambda: get_facts().get("battery") == 40)
    assert process.log.count("message ignored") == 3


def test_fact_topics_and_control_services_work_during_a_task(graph, scenario_path):
    process, get_facts, get_status = graph.start_habitree(scenario_path), graph.watch_facts(), graph.watch_diagnostics()
    changes = graph.collect_messages(STRING, "habitree/changes")
    task = graph.send_task("[go(lab), long_action]")
    task.wait_for_progress("running", "long_action")
    publish_effects = graph.create_publisher(STRING, "habitree/tell")
    publish_effects(data="alarm")
    graph.wait_until(lambda: get_facts() == {"alarm": True, "at(hall)": True})
    graph.wait_until(lambda: {"at(lab)": None, "at(hall)": True} in [json.loads(message.data) for message in changes])
    publish_effects(data="not alarm")
    task.wait_for_progress("running", "long_action")
    assert graph.call_service("habitree/pause").success
    assert task.wait_for_progress("suspended").reason == "paused"
    graph.wait_until(lambda: get_status("executive") == "paused")
    assert graph.call_service("habitree/resume").success
    task.wait_for_progress("running", "long_action")
    reports = graph.collect_messages("diagnostic_msgs/msg/DiagnosticArray", "/diagnostics")
    graph.wait_until(lambda: reports)
    assert graph.send_task("stall", priority=9.0).wait_for_result().outcome == SUCCEEDED

    def reports_overrun(tick_status):
        return "over the period" in tick_status.message and float(tick_status.values[-1].value) >= 0.1

    graph.wait_until(lambda: any(reports_overrun(report.status[1]) for report in reports))
    assert "set up in habitree" in process.log
    assert graph.call_service("habitree/stop").success
    assert task.wait_for_result().outcome == STOPPED
    assert graph.wait_for_exit(process) == 0


def test_ros_arguments_set_name_namespace_and_scenario_keys(graph, scenario_path, write_file):
    parameters_path = write_file(
        f"/**:\n  ros__parameters: {{scenario: {scenario_path}, paused: true, executive: {{stay: true}}}}", "p.yaml"
    )
    remappings = ["-r", "__ns:=/two", "-r", "__node:=boss"]
    arguments = [*remappings, "--params-file", parameters_path, "-p", "mission:=go(lab)", "-p", "sed:=1"]
    process = graph.start_habitree("--ros-args", *arguments, "--", "--seed", "7", "--view", "--record", "run.mcap")
    get_facts = graph.watch_facts("/two/boss")
    graph.wait_until(lambda: get_facts() == {"at(hall)": True})
    values = graph.call_service(
        "/two/boss/get_parameters", "rcl_interfaces/srv/GetParameters", names=["seed", "mission"]
    ).values
    assert (values[0].integer_value, values[1].string_value) == (7, "go(lab)")
    assert "unknown parameter 'sed'; did you mean 'seed'?" in process.log
    assert get_facts() == {"at(hall)": True}
    graph.call_service("/two/boss/resume")
    graph.wait_until(lambda: get_facts() == {"at(lab)": True})
    with urlopen(re.search(r"http://127\S+", process.log)[0]) as page:
        assert b"habitree" in page.read()
    process.terminate()
    assert graph.wait_for_exit(process) == 130
    assert process.summary["missions_done"] == 1
    assert b"go(lab)" in scenario_path.with_name("run.mcap").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name a SCENARIO"),
        (["fetch-coffee", "--ros-args", "-p", "seed:=x"], "the parameter seed"),
        (["fetch-coffee", "--ros-args", "-p", "decision.gamma:=7"], "the parameter decision.gamma"),
        (["fetch-coffee", "--ros-args", "-r", "__ns:=/a b"], "cannot start a ROS node"),
        (["fetch-coffee", "--simulator"], "needs a `turtlebot` world"),
    ],
)
def test_invalid_arguments_are_rejected(graph, arguments, cause):
    process = graph.start_habitree(*arguments)
    assert graph.wait_for_exit(process) == 2
    assert cause in process.log


def test_sleep_follows_simulated_time_across_a_clock_reset(graph, scenario_path):
    graph.start_habitree(scenario_path, sim_time=True)
    task = graph.send_task("sleep: 3600")
    assert "/clock has sent nothing" in graph.wait_until(lambda: task.feedback and task.feedback[-1].reason)
    publish, tick_indices = graph.create_publisher("rosgraph_msgs/msg/Clock", "/clock"), iter(range(1, 10**6))
    timer = graph.node.create_timer(0.01, lambda: publish(clock=5000 + 0.001 * next(tick_indices)))
    task.wait_for_progress("running")
    timer.cancel()
    assert task.wait_for_progress("suspended").reason == "/clock stands still"
    minutes = iter(range(1, 10**6))
    graph.node.create_timer(0.01, lambda: publish(clock=60 * next(minutes)))
    assert task.wait_for_result().outcome == SUCCEEDED
    assert next(minutes) >= 60


def test_node_runs_without_optional_packages(graph):
    hide_packages = "import sys; sys.modules.update(dict.fromkeys(['habitree_interfaces', 'py_trees_ros', 'tf2_ros']))"
    code = f"{hide_packages}; from habitree.cli import main; main()"
    options = ["--set", "mission=reach(turtle, dock)", "--set", "done=at(turtle, dock)"]
    process = graph.start_process(sys.executable, "-c", code, "ros", "fetch-coffee", "--json", *options)
    assert graph.wait_for_exit(process) == 0
    assert "there is no ~/task action" in process.log


def test_installed_executable_runs_with_the_default_parameters(graph, scenario_path):
    from ament_index_python import get_package_prefix, get_package_share_path

    parameters = get_package_share_path("habitree_ros") / "config" / "executive.yaml"
    executable = f"{get_package_prefix('habitree_ros')}/lib/habitree_ros/executive"
    process = graph.start_process(
        executable, scenario_path, "--set", "mission=go(lab)", "--ros-args", "--params-file", parameters
    )
    get_facts = graph.watch_facts()
    graph.wait_until(lambda: get_facts() == {"at(lab)": True})
    assert graph.send_task("go(hall)").wait_for_result().outcome == SUCCEEDED  # `stay` has kept it running
    assert "unknown parameter" not in process.log
