"""When the facts that a skill reports, or that a statement asserts, are seen by other statements."""

import pytest

import habitree
from habitree import Progress
from tests.executive.test_suspension import tick_until
from tests.scenario_runner import format_actions, run_scenario

GATE = """
facts: {jammed: , open: , locked: , ping: }
values: {holders: , peak: }
events: ping
initially: holders = 0, peak = 0
procedures:
  force: {achieves: open, when: not jammed, do: push}
  oil: {achieves: open, when: jammed, effect: open}
"""


def push(facts):
    yield
    facts.tell("jammed")
    return False


def inspect(facts):
    yield
    facts.tell("jammed")


def recover(facts):
    try:
        yield "push"
    except habitree.FailureError:
        return facts.holds("jammed")
    return False


@pytest.mark.parametrize(
    "statement",
    [
        {"choice": ["push", {"test": "jammed"}]},
        {"choice": [{"sequence": [{"parallel": ["push", {"wait": 9}]}]}, {"test": "jammed"}]},
        {"retry": 1, "do": [{"choice": [{"test": "jammed"}, "push"]}]},
        {"achieve": "open"},
        "recover",
        ["inspect", {"test": "jammed"}],
        ["inspect", {"retract": "jammed"}, {"test": "not jammed"}],
    ],
)
def test_next_statement_sees_what_the_skill_reported(start, statement):
    executive = start(GATE, skills=[push, inspect], procedures=[recover])
    goal = executive.post(statement)
    tick_until(executive, lambda: goal.is_over)
    assert (goal.progress, goal.reason) == (Progress.SUCCEEDED, "")


def test_choice_tests_all_its_branches_within_the_tick_of_an_event(start):
    executive = start(GATE, skills=[push])
    goal = executive.post([{"wait": "ping"}, {"choice": [{"test": "jammed"}, {"test": "ping"}]}])
    executive.facts.tell("ping")
    executive.tick()
    assert goal.progress is Progress.SUCCEEDED


CRITICAL_SECTION = [
    {"wait": "not locked"},
    {"assert": "locked"},
    {"assert": "holders += 1"},
    {"choice": [{"test": "holders <= peak"}, {"assert": "peak = holders"}]},
    {"wait": 1},
    {"assert": "holders -= 1, not locked"},
]


@pytest.mark.parametrize("statements", [[CRITICAL_SECTION] * 4, [{"parallel": [{"sequence": CRITICAL_SECTION}] * 4}]])
def test_wait_and_assert_provide_mutual_exclusion(start, statements):
    executive = start(GATE, skills=[push])
    goals = [executive.post(statement) for statement in statements]
    tick_until(executive, lambda: all(goal.is_over for goal in goals))
    assert (executive.facts.value("peak"), round(executive.clock.now())) == (1, 4)


def test_asserted_event_reaches_an_intention_that_is_ticked_earlier(start):
    executive = start(GATE, skills=[push])
    waiter = executive.post({"wait": "ping"}, priority=9)
    executive.post({"assert": "ping"})
    tick_until(executive, lambda: waiter.is_over)
    assert waiter.progress is Progress.SUCCEEDED


SHELF = """
types: [book]
objects: {first: book, second: book, third: book}
facts: {visible: {what: book}}
actions:
  open_door:
  remove: {params: {what: book}, when: visible(what), effect: not visible(what)}
tasks:
  empty:
    methods:
      more: {choose: {what: book}, when: visible(what), do: "remove(what), empty"}
      none: {when: not any(visible(what) for what in book)}
  clear: {methods: {only: {do: "open_door, empty"}}}
procedures: {tidy: {do: clear}}
initially: visible(first)
"""


@pytest.mark.parametrize("mission", ["clear", "open_door, empty", "tidy"])
@pytest.mark.parametrize("clock_class", [habitree.SimulatedClock, habitree.RealClock])
def test_work_that_the_last_step_discovers_is_planned(start, mission, clock_class):
    calls = []

    def open_door():
        calls.append("door")
        yield

    def remove(what, facts):
        calls.append(what)
        yield
        if next_book := {"first": "second", "second": "third"}.get(what):
            facts.tell(f"visible({next_book})")

    summary = start(SHELF + f"mission: {mission}", clock_class(), skills=[open_door, remove]).run()
    assert (calls, summary.missions_done) == (["door", "first", "second", "third"], 1)


@pytest.mark.parametrize("mission", ["clear", "tidy"])
def test_mission_that_ends_with_the_last_allowed_decision_is_counted(load_scenario, mission):
    text = SHELF.replace("{do: clear}", "{do: clear, effect: visible(third)}")
    summary, decisions = run_scenario(load_scenario(text + f"mission: {mission}", decisions=2))
    assert (format_actions(decisions), summary.missions_done) == (["open_door", "remove first"], 1)
