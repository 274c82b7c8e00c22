"""The journal of the node."""

from tests.ros.test_open_world import call_executive, query_atoms


def test_killed_node_resumes_an_accepted_task_and_checks_restored_detections(graph, write_file, tmp_path):
    scenario = """
        types: [item]
        facts: {seen: {what: item}, go: {}, finished: {}}
        data: {pose_of: {what: item}}
        procedures: {idle: {do: [{sleep: 0}]}}
        mission: idle
        executive: {stay: true}
        world:
          kind: ros
          topics:
            boxes:
              type: nav_msgs/Path
              objects:
                item:
                  for: box in msg.poses
                  name: box_$(box.header.frame_id)
                  facts: {seen(item): true}
                  data: {pose_of(item): box}
                  remove_after: 0.1
    """
    arguments = write_file(scenario), "--ros-args", "-p", "journal:=auto"
    process, get_facts = graph.start_habitree(*arguments), graph.watch_facts()
    publish = graph.create_publisher("nav_msgs/msg/Path", "boxes")
    boxes = [{"header": {"frame_id": name}} for name in "ab"]
    timer = graph.node.create_timer(0.1, lambda: publish(poses=boxes))
    graph.wait_until(lambda: "seen(box_b)" in get_facts() and "succeeded" in process.log)
    assert call_executive(graph, "update", add=[{"name": "cup", "type": "item"}]).success
    task = graph.send_task("[{wait: go}, {assert: finished}]")
    goal_id = task.wait_for_progress("running").id
    timer.cancel()
    process.kill()
    process.wait()

    process = graph.start_habitree(*arguments)
    graph.wait_until(lambda: "running" in process.log or "waiting" in process.log)
    assert [intention.id for intention in call_executive(graph, "list_intentions").intentions] == [goal_id]
    assert call_executive(graph, "query", query="pose_of(box_b)").matches[0].data_type.endswith("/PoseStamped")
    del boxes[1]
    timer.reset()
    graph.wait_until(lambda: query_atoms(graph, "item") == ["box_a", "cup"])
    assert call_executive(graph, "update", tell=["go"]).success
    graph.wait_until(lambda: "finished" in get_facts())
    assert list((tmp_path / "habitree").iterdir())
    process.terminate()
    graph.wait_for_exit(process)
    assert not list((tmp_path / "habitree").iterdir())
