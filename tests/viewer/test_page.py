"""The viewer's page in a real browser, for live runs and replays."""

import json
import signal
from threading import Event, Thread

import pytest

import habitree
from habitree.trees.telemetry.frames import FramePublisher
from habitree.trees.telemetry.recording import Recording
from habitree.viewer import live_run
from habitree.viewer.server import ViewerServer
from tests.viewer.browser import open_browser, read_viewer_url
from tests.viewer.scenarios import ALARM, FORMAT_1_RECORDING, SERVICE, TROLLEY, WORKSHOP

MARKUP = '<img src=x onerror=top.hacked=1>"\\N&amp;'
FLEET = """
objects: {ada: robot, bob: robot, cyd: robot, dot: robot}
shared_resources: {dock: }
facts: {charged: {who: robot}}
actions:
  charge_at_the_docking_station: {params: {who: robot}, by: who, acquires: dock, effect: charged(who), duration: 10}
  rest: {params: {who: robot}, by: who, duration: 3}
tasks:
  recover: {params: {who: robot}, methods: {at_dock: {do: "charge_at_the_docking_station(who), rest(who)"}}}
executive: {stay: true}
"""


@pytest.fixture(scope="module")
def browser():
    with open_browser() as page:
        yield page


@pytest.fixture
def page(browser):
    yield browser
    browser.driver.get("about:blank")
    assert browser.list_script_errors() == []


def test_tab_shows_nothing_of_old_run_when_port_is_reused(page, load_scenario, serve_live):
    executive = load_scenario(WORKSHOP).executive()
    FramePublisher(executive, (first_run := live_run.LiveRun(executive)).add_frame)
    executive.run()
    with ViewerServer(first_run) as viewer:
        page.open_url(f"{viewer.url}#time=20")
        page.wait_for_text("#facts", "fitted(bolt)")
    page.wait_for_text("#note", "connection lost")
    assert page.get_text("#state") == "finished"
    serve_live(other := habitree.load(ALARM).executive(), port=viewer.server_port)
    other.tick()
    page.wait_for_text("#facts", "at(turtle, dock)")
    assert (page.get_text("#name"), page.get_text("#state")) == ("alarm", "live")
    assert "bolt" not in page.get_text("body")
    assert first_run.run_id not in page.get_text("#run")


def test_freeze_and_interruption_are_told_apart_in_live_run_and_replay(page, start_cli, exit_stack, tmp_path):
    process = start_cli("run", ALARM, "--view", "--speed", 0.01, "--record", "run.mcap")
    page.open_url(read_viewer_url(process.stderr))
    page.wait_for_text("#robots", "go(turtle, dock, kitchen)")
    assert page.get_text("#state") == "live"
    process.send_signal(signal.SIGSTOP)
    page.wait_for_text("#state", "connection lost")
    process.send_signal(signal.SIGCONT)
    page.wait_for_text("#state", "live")
    process.send_signal(signal.SIGINT)
    page.wait_for_text("#state", "interrupted")
    assert process.wait() == 130
    page.wait_for_text("#note", "connection lost")
    assert (page.get_text("#state"), page.list_texts(".node.RUNNING.expandable")) == ("interrupted", [])
    page.open_url(exit_stack.enter_context(ViewerServer(Recording(tmp_path / "run.mcap"))).url + "#time=1000")
    page.wait_for_text("#events", "interrupted")
    assert (page.get_text("#state"), page.list_texts(".node.FAILURE")) == ("interrupted", [])


def test_killed_run_loses_connection_and_its_replay_is_cut_short(page, start_cli, exit_stack, tmp_path):
    process = start_cli("run", TROLLEY, "--view", "--record", "run.mcap", "--decisions", 10**6)
    page.open_url(read_viewer_url(process.stderr))
    first_caption = page.wait_until("getText('#scene figcaption').startsWith('at ') && getText('#scene figcaption')")
    page.wait_until(
        "/^at /.test(getText('#scene figcaption')) && getText('#scene figcaption') != condition", first_caption
    )
    process.kill()
    page.wait_for_text("#state", "connection lost")
    page.open_url(exit_stack.enter_context(ViewerServer(Recording(tmp_path / "run.mcap"))).url + "#frame=0")
    page.wait_for_text("#scene figcaption", "at 0 s")
    assert (page.get_text("#state"), page.get_text("#note")) == ("cut short", "the recording is truncated")
    assert page.evaluate_script("document.querySelector('#scene img').naturalWidth") == 480
    assert page.evaluate_script("document.querySelector('#facts li').getBoundingClientRect().bottom") < 400


def test_clock_of_real_robot_advances_between_frames(page, load_scenario, serve_live):
    executive = load_scenario(SERVICE).executive(clock=habitree.RealClock(0.2))
    page.open_url(serve_live(executive, is_started=True).url)
    page.wait_for_text("#clock", "mission 1")
    assert page.wait_until("getText('#clock') != condition", page.get_text("#clock"))
    assert page.get_text("#position").startswith("frame 0 of 0")


def test_blocked_tick_is_shown_as_stalled(page, load_scenario, serve_live, monkeypatch):
    monkeypatch.setattr(live_run, "STALL_TIMEOUT", 0.1)
    executive, release = load_scenario(WORKSHOP).executive(), Event()
    page.open_url(serve_live(executive).url)
    executive.root.observers.append(lambda _: release.wait())
    (thread := Thread(target=executive.run)).start()
    try:
        page.wait_for_text("#state", "stalled")
    finally:
        release.set()
        thread.join()
    page.wait_for_text("#state", "finished")


def test_skill_exception_is_shown_and_page_stays_up(page, start_cli, write_file):
    write_file("def lift():\n    yield\n    raise OSError('the cable is out')", "mine.py")
    write_file("actions: {lift: }\nmission: lift\nworld: {kind: python, skills: {lift: mine:lift}}")
    process = start_cli("run", "scenario.yaml", "--view", "--json")
    url = read_viewer_url(process.stderr)
    next(line for line in process.stderr if "Press Ctrl-C" in line)
    page.open_url(url)
    page.wait_for_text("#reason", "OSError: the cable is out")
    page.click_element("#show-traceback")
    assert (page.get_text("#state"), 'mine.py", line 3' in page.find_element("#traceback").text) == ("failed", True)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 70


def test_failed_run_gives_its_reason(page, load_scenario, serve_run):
    page.open_url(serve_run(load_scenario(WORKSHOP, mission="polish(nut)").executive()))
    page.wait_for_text("#state", "failed")
    assert "polish(nut)" in page.get_text("#reason")


def test_scene_of_another_moment_is_not_presented_as_current(page, start_cli, exit_stack, tmp_path):
    start_cli("run", TROLLEY, "--record", "run.mcap", "--scene-every", 4).wait()
    page.open_url(exit_stack.enter_context(ViewerServer(Recording(tmp_path / "run.mcap"))).url + "#time=3")
    page.wait_for_text("#scene figcaption", "No image for this moment. This one is 3 s older.")
    page.type_text("#go-time", "4.1\n")
    page.wait_for_text("#scene figcaption", "at 4 s")


def test_failures_events_and_fact_history_lead_to_their_moments(page, load_scenario, serve_run):
    page.open_url(serve_run(load_scenario(WORKSHOP).executive()) + "#time=0")
    page.wait_for_text("#robots", "fit(bolt)")
    page.click_element("#next-failure")
    page.wait_for_text("#last-failure", "at 10 s: polish(bolt) refused")
    assert page.get_text("#clock") == "10 s, mission 1"
    assert "lit" in page.get_text("#events .failure small")
    assert "procedure" not in page.get_text("#events .failure")
    mark = page.evaluate_script("document.querySelector('#timeline .mark').style.left")
    assert float(mark[:-1]) == pytest.approx(100 * 10 / 35, abs=0.01)
    page.type_text("#search", "SUCCEEDED fit")
    page.wait_until("document.querySelectorAll('#events li').length == 2")
    page.click_element("#events li", "fit(nut)")
    page.wait_for_text("#clock", "20 s")
    page.click_element("#facts li", "fitted(nut)")
    page.wait_until("getText('#events') == '20 sfitted(nut)step fit(nut) · simulation'")
    page.click_element("#follow")
    page.click_element("#facts li", "lit")
    page.wait_until("getText('#events') == '30 slitworld.script'")


def test_navigation_keeps_its_position(page, load_scenario, serve_run):
    executive = load_scenario(WORKSHOP, decisions=40).executive()
    page.open_url(serve_run(executive))
    page.wait_for_text("#clock", "mission 1")  # a run that is over plays from its start
    page.type_text("#go-mission", "3\n")
    page.wait_for_text("#clock", "70 s, mission 3")
    frame_text = page.get_text("#position")
    page.click_element("#previous-frame")
    page.wait_for_text("#clock", "70 s, mission 2")
    assert page.get_text("#position") != frame_text
    page.find_element("#timeline").click()  # at its centre
    position = page.wait_until("/^17[45]/.test(getText('#clock')) && [getText('#clock'), getText('#position')]")
    page.open_url(page.driver.current_url)
    page.wait_for_text("#clock", position[0])
    assert page.get_text("#position") == position[1]
    page.select_option("#speed", "0.25")
    page.click_element("#play")
    next_clock = page.wait_until("getText('#clock') != condition && getText('#clock')", position[0])
    assert 0 < float(next_clock.split()[0]) - float(position[0].split()[0]) < 20
    page.click_element("#follow")
    page.wait_for_text("#events", "finished")
    totals, summary = (
        dict(zip(*[iter(page.list_texts("#statistics td"))] * 2, strict=True)),
        executive.summary.as_dict(),
    )
    for name in ("decisions", "reward", "effort", "missions_done", "missions_failed", "failed_actions"):
        assert float(totals[name.replace("_", " ")]) == summary[name]


def test_fleet_has_readable_tree_and_row_for_each_robot(page, load_scenario, serve_run):
    executive = load_scenario(FLEET).executive()

    def run_fleet():
        for robot in ("ada", "bob", "cyd"):
            executive.post(f"recover({robot})", deadline=100)
        while executive.tick():
            pass

    page.open_url(serve_run(executive, run_fleet) + "#time=15")
    page.wait_for_text("#robots", "held by bob (1 of 1); waiting: cyd")
    step = "charge_at_the_docking_station(cyd)"
    assert page.list_texts("#robots tr:nth-child(3) td")[:5] == [
        "cyd",
        step,
        "recover(cyd)",
        "in 85 s",
        "dock, held by bob",
    ]
    assert page.list_texts("#robots tr:nth-child(4) td")[:2] == ["dot", "idle"]
    for selector, count in {"1) .succeeded": 2, "2) .bar.running": 1, "2) .planned": 1, "5) .grant": 2}.items():
        assert len(page.list_texts(f"#robots tr:nth-child({selector}")) == count
    page.click_element("#robots tr", "recover(bob)")
    page.wait_for_text("#tree", "charge_at_the_docking_station(bob)")
    assert "(cyd)" not in page.get_text("#tree")
    assert "recover(bob) by at_dock" in page.get_text("#plans")
    measure_labels = """[...document.querySelectorAll('#tree .label, #tree small')].map((label) => {
        const [box, pane] = [label, document.getElementById('tree')].map((each) => each.getBoundingClientRect());
        const node = label.closest('.node'), scale = node.getBoundingClientRect().width / node.offsetWidth;
        const isInside = box.left >= pane.left && box.right <= pane.right && box.bottom <= pane.bottom;
        return [parseFloat(getComputedStyle(label).fontSize) * scale, isInside && node.scrollWidth <= node.offsetWidth];
    })"""
    for time in (15, 21):
        page.type_text("#go-time", f"{time}\n")
        page.wait_for_text("#clock", f"{time} s")
        assert {(round(size), is_whole) for size, is_whole in page.evaluate_script(measure_labels)} == {
            (12, True),
            (13, True),
        }

    get_root_box = "document.querySelector('#tree .node').getBoundingClientRect()"
    before = page.evaluate_script(get_root_box)
    wheel = {"type": "mouseWheel", "x": before["x"], "y": before["y"], "deltaX": 0, "deltaY": -100}
    page.driver.execute_cdp_cmd("Input.dispatchMouseEvent", wheel)
    after = page.wait_until(f"{get_root_box}.width > condition && {get_root_box}", before["width"])
    assert (after["x"], after["y"]) == pytest.approx((before["x"], before["y"]), abs=1)
    page.find_element("#tree-form option:last-child").click()
    page.wait_for_text("#tree.outline", "rest(bob)")


def test_plan_shows_habit_rules(page, serve_run):
    executive = habitree.load(ALARM, overrides={"decisions": 60, "world.script": []}).executive()
    frames = []
    FramePublisher(executive, frames.append)
    url = serve_run(executive)
    number, frame = next((i, each) for i, each in enumerate(frames) if each["plans"] and each["plans"][0]["rules"])
    page.open_url(f"{url}#frame={number}")
    page.wait_for_text("#plans", f"habit rules: {', '.join(frame['plans'][0]['rules'])}")


def test_plan_shows_branches_of_policy(page, serve_run):
    page.open_url(serve_run(habitree.load("assembly").executive()) + "#time=1")
    page.wait_for_text("#plans", "Branches at")
    assert sum(int(text.partition("%")[0]) for text in page.list_texts("#plans .branch")) == pytest.approx(100, abs=2)


def test_control_posts_tells_breaks_cancels_and_pauses(page, load_scenario, serve_live):
    executive = load_scenario(SERVICE).executive()
    viewer = serve_live(executive, has_control=True, is_started=True)
    page.open_url(viewer.url)
    page.wait_until("!document.getElementById('control').hidden && location.hash.includes('run=')")
    assert viewer.control.token not in page.driver.current_url

    def send_command(name, text, reply):
        page.select_option("#command", name)
        page.type_text("#command-text", f"{text}\n")
        page.wait_for_text("#reply", reply)

    page.type_text("#command-text", "fit(n")
    assert page.wait_until("document.querySelector('#completions option')?.value") == "fit(nut)"
    send_command("post", "fit(washer)", "washer")
    send_command("add_breakpoint", "fit(nut)", "breakpoint before fit(nut)")
    send_command("post", "fit(nut)", "posted fit(nut)")
    page.wait_for_text("#reason", "breakpoint before fit(nut)")
    assert (page.get_text("#state"), executive.context.decision_log.decision_count) == ("paused", 0)
    page.click_element("#pause-run", "Resume")
    page.wait_for_text("#facts", "fitted(nut)")
    send_command("tell", "lit", "told lit")
    page.wait_for_text("#events", "litviewer")
    goal = executive.post({"wait": "not lit"})
    page.driver.execute_script("window.confirm = () => true")
    page.click_element("#intentions button", "Cancel")
    page.wait_for_text("#events", "withdrawn")
    assert goal.is_over
    page.click_element("#pause-run", "Pause")
    page.wait_for_text("#state", "paused")


def test_page_has_no_control_without_flag(page, load_scenario, serve_live):
    page.open_url(serve_live(load_scenario(WORKSHOP).executive()).url + "#token=any")
    page.wait_for_text("#tree", "the run has no frame yet")
    assert not page.find_element("#control").is_displayed()


def test_format_1_replays(page, exit_stack):
    page.open_url(exit_stack.enter_context(ViewerServer(Recording(FORMAT_1_RECORDING))).url + "#time=1e9")
    page.wait_for_text("#facts", "holds(customer, coffee)")
    assert page.get_text("#state") == "finished"
    page.type_text("#fact-filter", "holds")
    page.wait_until("getText('#facts') == 'holds(customer, coffee)'")


def test_page_shows_markup_in_names_as_text(page, load_scenario, write_file, serve_run):
    cell = '"' + MARKUP.replace('"', '""') + '"'
    write_file(f"state,action,next_state,count\n{cell},{cell},{cell},1", "table.csv")
    world = {"kind": "table", "transitions": "table.csv", "start": [MARKUP]}
    page.open_url(
        serve_run(load_scenario(json.dumps({"name": MARKUP, "decisions": 2, "world": world})).executive()) + "#time=1.5"
    )
    for selector in ("#name", "#facts", "#events", "#robots", "#tree"):
        page.wait_for_text(selector, MARKUP)
    assert page.evaluate_script("[window.hacked, document.images.length]") == [None, 1]  # the scene's
