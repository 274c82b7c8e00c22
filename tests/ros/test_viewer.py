"""The viewer of a ROS run, in a real browser."""

import signal

from tests.viewer.browser import open_browser, read_viewer_url

SCENARIO = """
    facts: {alarm: , parked: }
    actions: {park: {effect: parked, duration: 0.2}, patrol: {duration: 1000}}
    world:
      kind: ros
      topics: {/alarm: {type: std_msgs/msg/Bool, facts: {alarm: msg.data}}}
      skills: {park: "skills:park", patrol: "skills:patrol"}
"""
SKILLS = """
    def park():
        yield

    def patrol():
        while True:
            yield
"""


def test_page_shows_sources_controls_node_and_keeps_its_true_end(graph, write_file):
    write_file(SKILLS, "skills.py")
    process = graph.start_habitree(write_file(SCENARIO), "--control")
    graph.wait_until(lambda: "The viewer is at" in process.log)
    graph.create_publisher("std_msgs/msg/Bool", "/alarm")(data=True)
    with open_browser() as page:
        page.open_url(read_viewer_url(process.log.splitlines()))
        page.click_element("#facts li", "alarm")
        page.wait_for_text("#events", "alarmtopic /alarm")
        page.select_option("#command", "add_breakpoint")
        page.type_text("#command-text", "park\n")
        page.wait_for_text("#breakpoints", "park")
        page.select_option("#command", "post")
        page.type_text("#command-text", "park\n")
        page.wait_for_text("#reason", "breakpoint before park")
        page.click_element("#pause-run", "Resume")
        page.wait_for_text("#facts", "parked")
        page.type_text("#command-text", "patrol\n")
        page.wait_for_text("#robots .running", "patrol")
        page.click_element("#pause-run", "Pause")
        page.wait_for_text("#intentions", "suspended")
        page.wait_for_text("#state", "paused")
        process.send_signal(signal.SIGINT)
        assert graph.wait_for_exit(process) == 130
        page.wait_for_text("#note", "connection lost")
        assert (page.get_text("#state"), page.list_script_errors()) == ("interrupted", [])
