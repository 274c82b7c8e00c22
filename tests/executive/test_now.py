import pytest

import habitree
from habitree import InputError, Progress
from tests.executive.mock_robot import HOUSE

LAMP = """
types: [room]
objects: {hall: room, lab: room}
facts: {lit: }
values: {due: {where: room}, stamp: , count: }
actions: {switch: {effect: lit}, visit: {params: {where: room}}}
initially: count = 0
"""


def list_starts(executive):
    executive.run()
    return [(str(step.step), round(step.start_time, 3)) for step in executive.context.recent_steps]


@pytest.mark.parametrize(
    ("condition", "start_time"),
    [
        ("now >= 86400", 86400),
        ("now > 86400", 86400),
        ("now == 86400", 86400),
        ("now-stamp > 600", 600.3),
        ("2 * (now - stamp) / 60 >= 1", 30.3),
        ("lit or not now < 50", 50),
        ("any(now > due(where) for where in room)", 70),
    ],
)
def test_simulated_clock_jumps_to_time_at_which_wait_ends(start, condition, start_time):
    body = [{"wait": 0.3}, {"assert": "stamp = now, due(lab) = 70"}, {"wait": condition}, "switch"]
    executive = start(LAMP, overrides={"procedures.main.do": body, "mission": "main"})
    assert list_starts(executive) == [("switch", start_time)]
    assert executive.tree.count < 20


def test_nonlinear_condition_is_polled(start):
    body = [{"wait": "now * now > 3.99"}, "switch"]
    assert list_starts(start(LAMP, overrides={"procedures.main.do": body, "mission": "main"})) == [("switch", 2)]


def test_trigger_fires_once_each_time_that_time_or_fact_makes_it_true(start):
    procedure = {"params": {"where": "room"}, "on": "now >= due(where)", "do": "visit(where)"}
    script = [
        {"at": 0, "tell": "due(hall) = 100, due(lab) = 900"},
        {"at": 200, "tell": "due(hall) = 300, due(lab) = 5"},
    ]
    executive = start(LAMP, overrides={"procedures.patrol": procedure, "world.script": script})
    assert list_starts(executive) == [("visit(hall)", 100), ("visit(lab)", 200), ("visit(hall)", 300)]


@pytest.mark.parametrize(("trigger", "start_time"), [("now > 5", 5), ("now < 5", 0), ("count == 0 and now < 5", 0)])
def test_trigger_on_time_alone_or_true_initially_fires_once(start, trigger, start_time):
    executive = start(LAMP, overrides={"procedures.light": {"on": trigger, "do": "switch"}})
    assert list_starts(executive) == [("switch", start_time)]


def test_preserve_fails_at_deadline_and_callers_can_use_now(bench):
    robot = bench(HOUSE, **{"executive.stay": True})
    goal = robot.post({"preserve": "now < 2", "do": "drive(lab, 5)"})
    robot.run_until_idle()
    assert (goal.progress, robot.list_event_times("stop drive lab")) == (Progress.FAILED, [2])
    bench(HOUSE).tick_for(0.1)  # another executive, with another time
    assert robot.facts.holds("2 <= now < 3")
    robot.facts.tell("bumps = now")
    robot.executive.tick()
    assert robot.facts.value("bumps") == pytest.approx(2, abs=0.1)


def test_time_and_timestamps_are_not_in_learners_state(start):
    body = [{"loop": 3, "do": [{"assert": "stamp = now"}, "visit(hall)"]}]
    executive, states = start(LAMP, overrides={"procedures.main.do": body, "mission": "main"}), []
    executive.listeners.append(lambda decision: states.append(dict(decision.state)))
    executive.run()
    assert states == [{}] * 3
    assert set(executive.facts.state) == {("count",), ("stamp",)}


@pytest.mark.parametrize(
    ("declarations", "condition"),
    [
        ({"values.now": {}, "initially": "now = 9"}, "now == 9"),
        ({"facts.now": {}, "initially": "now"}, "now"),
        ({"objects.now": "room", "initially": "due(now) = 1"}, "now != hall and due(now) == 1"),
    ],
)
def test_declared_name_takes_precedence_over_now(load_scenario, declarations, condition):
    scenario = load_scenario(LAMP, mission="main", **{"procedures.main.do": [{"test": condition}]}, **declarations)
    assert scenario.executive(clock=habitree.SimulatedClock()).run().missions_done == 1


@pytest.mark.parametrize("key", ["actions.switch.when", "actions.switch.while", "done"])
def test_now_is_refused_in_what_planners_read(load_scenario, key):
    with pytest.raises(InputError, match="planners have no clock"):
        load_scenario(LAMP, **{key: "now < 5"})
