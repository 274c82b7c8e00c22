"""The viewer's server: who may read and command, breakpoints, and bounded memory."""

import json
import socket
import sys
import webbrowser
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from habitree.cli.viewer_options import serve_viewer
from habitree.trees.telemetry import blocks
from habitree.trees.telemetry.frames import FramePublisher
from habitree.viewer.control import RunControl
from habitree.viewer.live_run import LiveRun
from habitree.viewer.run_history import EventFilter, RunHistory
from habitree.viewer.server import ViewerServer
from tests.viewer.scenarios import SERVICE, WORKSHOP


def send_request(viewer, path, body=None, **headers):
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    try:
        response = urlopen(Request(f"http://127.0.0.1:{viewer.server_port}/{path}", data, headers))
    except HTTPError as error:
        response = error
    with response:
        return response.status, json.load(response)


def test_command_needs_flag_token_own_origin_and_own_host(load_scenario, serve_live):
    executive = load_scenario(SERVICE).executive()
    viewer, passive_viewer = serve_live(executive, has_control=True), serve_live(executive)
    token, body = f"Bearer {viewer.control.token}", {"text": "lit"}
    assert send_request(passive_viewer, "control/tell", body, Authorization=token)[0] == 404
    for headers in (
        {},
        {"Authorization": f"{token}é"},
        {"Authorization": token, "Origin": "http://127.0.0.1:1"},
        {"Authorization": token, "Origin": "null"},
        {"Authorization": token, "Host": "elsewhere", "Origin": "http://elsewhere"},
    ):
        assert send_request(viewer, "control/tell", body, **headers)[0] == 403
    assert send_request(viewer, "control/tell?run=other", body, Authorization=token)[0] == 409
    assert send_request(viewer, "status", Host="elsewhere")[0] == 403
    assert viewer.control.token not in str(send_request(viewer, "status"))
    assert executive.facts.pending_count == 0
    assert send_request(viewer, "control/tell", body, Authorization=token) == (200, {"message": "told lit"})


def test_invalid_request_gives_its_cause(load_scenario, serve_live):
    executive = load_scenario(SERVICE).executive()
    viewer = serve_live(executive, has_control=True)
    executive.tick()
    for path, body, cause in [
        ("control/post", {"text": "fit(washer)"}, "washer"),
        ("control/post", {"text": "fit(nut)", "priority": "high"}, "priority must be a number"),
        ("control/post", {"text": 3}, "expected `text`"),
        ("control/tell", b"[", "JSON object"),
        ("control/cancel", {"id": 7}, "does not exist"),
        ("control/add_breakpoint", {"text": "fat"}, "fit"),
        ("control/add_breakpoint", {"text": "fit(arm)"}, "type part"),
        ("control/stop", {}, "stop"),
        ("moment?time=soon", None, "`time` must be a number"),
    ]:
        status, content = send_request(viewer, path, body, Authorization=f"Bearer {viewer.control.token}")
        assert (status, cause in content["error"]) == (400, True), content


def test_breakpoint_stops_each_step_once_though_pause_suspends_other_robot(load_scenario):
    text = "objects: {ada: robot, bob: robot}\nactions: {go: {params: {who: robot}, by: who, duration: 9}}\n"
    executive = load_scenario(
        text + "procedures: {w: {do: [parallel: [go(ada), follow]]}, follow: {do: [wait: 3, go(bob)]}}\nmission: w"
    ).executive()
    RunControl(executive).execute_command("add_breakpoint", {"text": "go"})
    reasons = []
    while not executive.root.final_status and len(reasons) < 5:
        if not executive.tick() and executive.scheduler.pause_reason:
            reasons.append(executive.scheduler.pause_reason)
            executive.resume()
    assert reasons == ["breakpoint before go(ada)", "breakpoint before go(bob)"]
    assert executive.summary.missions_done == 1


def test_pause_suspends_running_step_at_current_time(load_scenario):
    control = RunControl(executive := load_scenario(WORKSHOP).executive())
    executive.tick()
    control.execute_command("pause", {})
    executive.tick()
    assert (executive.clock.now(), executive.context.recent_steps[-1].outcome.value) == (0, "suspended")
    control.execute_command("resume", {})
    assert executive.run().missions_done == 1


def test_fact_history_names_callers_assertions_and_resets(load_scenario):
    executive = load_scenario(SERVICE, initially="lit").executive()
    FramePublisher(executive, (live_run := LiveRun(executive)).add_frame, rate=1)  # most frames are merged

    def read_switch():
        executive.facts.tell("not lit")

    executive.tick()
    read_switch()
    executive.post("light")
    while executive.tick():
        pass
    executive.stop()
    events = RunHistory(live_run).search_events(EventFilter(fact="lit"), 10**9)["events"]
    caller = f"read_switch (test_server.py:{read_switch.__code__.co_firstlineno + 1})"
    assert [(event["holds"], event["source"]) for event in events] == [
        (True, "assert in light"),
        (False, caller),
        (True, "initially"),
    ]


def test_stalled_client_blocks_nothing_and_old_frames_are_discarded(load_scenario, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 10_000)
    executive = load_scenario(WORKSHOP, decisions=200).executive()
    FramePublisher(executive, (live_run := LiveRun(executive, max_bytes=50_000)).add_frame)
    with ViewerServer(live_run) as viewer, socket.create_connection(viewer.server_address) as stalled_socket:
        stalled_socket.sendall(b"GET /status HTTP/1.1\r\n")
        executive.run()
        status, moment = send_request(viewer, "status")[1], send_request(viewer, "moment")[1]
    assert 0 < status["last"] - status["first"] < 50 < status["first"]
    assert "no longer in memory" in status["note"]
    assert ", ".join(name for name, *_ in moment["facts"]) == str(executive.facts.state)


def test_simulation_waits_for_browser_that_it_opens(load_scenario, monkeypatch):
    requests = []

    class Browser:
        def open(self, url):
            requests.append(url)
            urlopen(f"{url}status?ended=1").close()

    monkeypatch.setattr(webbrowser, "get", Browser)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    executive = load_scenario(WORKSHOP).executive()
    with serve_viewer(LiveRun(executive), "127.0.0.1", 0, waits_for_page=True) as viewer:
        assert (viewer.page_opened.is_set(), requests) == (True, [viewer.url])


def test_infinite_priority_is_strict_json(load_scenario, serve_live):
    executive = load_scenario(SERVICE).executive()
    viewer = serve_live(executive)
    executive.post("fit(nut)", priority=float("inf"))
    executive.tick()
    assert send_request(viewer, "moment")[1]["intentions"][0]["priority"] == "Infinity"
