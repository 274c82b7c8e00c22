"""The node's lifecycle, its log and its idle state."""

from tests.ros.test_bindings import ABORT, ACTION_SCENARIO, RUN_FOREVER
from tests.ros.test_node import FAILED, HOUSE_SCENARIO, INVALID, STOPPED, STRING, SUCCEEDED


def get_state(graph):
    return graph.call_service("habitree/get_state", "lifecycle_msgs/srv/GetState").current_state.label


def change_state(graph, **transition):
    return graph.call_service("habitree/change_state", "lifecycle_msgs/srv/ChangeState", transition=transition).success


def test_node_autostarts_and_deactivation_waits_for_the_stop(graph, write_file):
    server, process, get_status = (
        graph.start_server(),
        graph.start_habitree(write_file(ACTION_SCENARIO)),
        graph.watch_diagnostics(),
    )
    task = graph.send_task(f"work({RUN_FOREVER})")
    graph.wait_until(lambda: "working" in server.output)
    assert get_state(graph) == "active"
    assert not change_state(graph, id=1)  # `configure`, which an active node does not have
    assert change_state(graph, label="deactivate")
    assert (server.output.split(), get_state(graph)) == (["requested", "working", "cancelled"], "inactive")
    graph.call_service("habitree/resume")  # which does not activate it
    graph.wait_until(lambda: get_status("executive") == "the node is not active")
    graph.send_task("sleep: 1")
    graph.wait_until(lambda: "refused task 'sleep: 1': the node is not active" in process.log)
    assert server.output.count("requested") == 1
    assert change_state(graph, label="activate")
    graph.wait_until(lambda: server.output.count("working") == 2)
    assert change_state(graph, label="shutdown")
    assert server.output.count("cancelled") == 2
    assert (task.wait_for_result().outcome, graph.wait_for_exit(process)) == (STOPPED, 0)


def test_without_autostart_the_mission_waits_for_activation_and_keeps_a_pause(graph, write_file):
    scenario = write_file(HOUSE_SCENARIO.replace("stall:", "# stall:"))
    parameters = ["autostart:=false", "give_up_after:=0.1"]
    arguments = [part for parameter in parameters for part in ("-p", parameter)]
    process, get_facts = (
        graph.start_habitree(scenario, "--set", "mission=go(lab)", "--ros-args", *arguments),
        graph.watch_facts(),
    )
    assert get_state(graph) == "unconfigured"
    graph.spin_for(1)
    assert graph.call_service("habitree/pause").success
    assert change_state(graph, label="configure")
    assert change_state(graph, label="activate")
    graph.spin_for(1)
    assert graph.wait_until(get_facts) == {"at(hall)": True}
    graph.call_service("habitree/resume")
    assert (graph.wait_for_exit(process), process.summary["missions_done"]) == (0, 1)


def test_deactivation_fails_and_holds_the_intentions_if_the_robot_does_not_stop(graph, write_file):
    server = graph.start_server("--slow-stop")
    graph.start_habitree(write_file(ACTION_SCENARIO), "--set", "executive.stop_within=0.5")
    graph.send_task(f"work({RUN_FOREVER})")
    graph.wait_until(lambda: "working" in server.output)
    assert not change_state(graph, label="deactivate")
    graph.wait_until(lambda: "cancelled" in server.output)
    graph.spin_for(1)
    assert (get_state(graph), server.output.count("requested")) == ("unconfigured", 1)


def test_intentions_failures_and_refusals_reach_rosout(graph, write_file):
    records = graph.collect_messages("rcl_interfaces/msg/Log", "/rosout")
    graph.start_server()
    graph.start_habitree(
        write_file(ACTION_SCENARIO + "    facts: {lit: }\n    actions: {dim: {when: lit, skill: checked}}\n")
    )
    outcomes = [
        graph.send_task(text).wait_for_result().outcome for text in ("sleep: 0.3", f"work({ABORT})", "dim", "wrok")
    ]
    assert outcomes == [SUCCEEDED, FAILED, FAILED, INVALID]
    graph.wait_until(lambda: any("wrok" in record.msg for record in records))
    for level, prefix in [
        (20, "intention sleep 0.3 running"),
        (20, "intention sleep 0.3 succeeded"),
        (30, "work(2) failed: [aborted] /work aborted the goal"),
        (40, "intention work failed: "),
        (30, "dim refused: "),
        (30, "refused task 'wrok': "),
    ]:
        assert [record.level for record in records if record.msg.startswith(prefix)] == [level], prefix


def test_idle_node_ticks_rarely_and_still_reacts(graph, write_file):
    scenario = """
        facts: {near: {}, seen: {}}
        procedures: {watch: {do: [{wait: near}, {sleep: 0.5}, {assert: seen}, {wait: not near}]}}
        mission: watch
        world: {kind: ros, topics: {range: {type: std_msgs/Float64, facts: {near: msg.data < 1}}}}
    """
    process, get_facts = graph.start_habitree(write_file(scenario)), graph.watch_facts()
    publish = graph.create_publisher("std_msgs/msg/Float64", "range")
    timer = graph.node.create_timer(0.02, lambda: publish(data=5))
    graph.wait_until(lambda: "intention mission running" in process.log)
    reports = graph.collect_messages("diagnostic_msgs/msg/DiagnosticArray", "/diagnostics")
    graph.wait_until(lambda: len(reports) >= 4)
    (first_time, first_count), (last_time, last_count) = (
        (report.header.stamp.sec + report.header.stamp.nanosec * 1e-9, int(report.status[1].values[0].value))
        for report in (reports[1], reports[3])
    )
    assert last_count - first_count <= 5 * (last_time - first_time) + 3
    timer.cancel()
    publish(data=0)
    graph.wait_until(lambda: get_facts().get("seen"))
    graph.create_publisher(STRING, "habitree/tell")(data="not near")
    assert graph.wait_for_exit(process) == 0
