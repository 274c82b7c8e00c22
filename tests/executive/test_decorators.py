"""`preserve`, `maintain` and `timeout` around a body that completes as its guard ends."""

import pytest

from habitree import Progress
from tests.executive.test_suspension import tick_until

ARM = """
facts: {holding: , stored: }
values: {charge: }
initially: holding, charge = 50
actions:
  store: {when: holding, effect: "not holding, stored", duration: 2}
  grasp: {effect: holding}
  wave: {effect: charge -= 40, duration: 4}
tasks: {put_away: {methods: {only: {do: "wave, store"}}}}
procedures:
  regrasp: {achieves: holding, do: grasp}
  put: {do: store, effect: charge = 0}
  drop: {effect: not holding}
"""


def run_goal(executive, statement):
    """Return the goal, and the name and outcome of each step."""
    goal, records = executive.post(statement), []
    executive.context.step_listeners.append(records.append)
    tick_until(executive, lambda: goal.is_over)
    return goal, [f"{record.step} {record.outcome.value}" for record in records]


@pytest.fixture(params=["symbolic", "assumed", "sensed early"])
def arm(request, start):
    def store(facts):
        yield
        if request.param == "sensed early":
            facts.tell("not holding, stored")
        yield from [None] * 3

    def grasp(facts):
        yield
        facts.tell("holding")

    def wave():
        yield

    if request.param == "symbolic":
        return start(ARM)
    sensed = "world: {sensed: [holding, stored]}" if request.param == "sensed early" else ""
    return start(ARM + sensed, skills=[store, grasp, wave])


@pytest.mark.parametrize("guard", ["preserve", "maintain"])
@pytest.mark.parametrize(
    "body",
    [
        ["wave", "store"],
        "put_away",
        "put",
        "drop",
        ["wave", {"retract": "holding"}],
        [{"timeout": 9, "do": [{"retry": 1, "do": "store"}]}],
        [{"choice": [{"test": "stored"}, "store"]}],
        [{"parallel": [{"wait": 0}, "store"]}],
        [{"preserve": "holding", "do": "store"}],
    ],
)
def test_last_statement_whose_effect_violates_the_guard_succeeds(arm, guard, body):
    goal, steps = run_goal(arm, {guard: "holding", "do": body})
    assert goal.progress is Progress.SUCCEEDED
    assert set(steps) <= {"wave succeeded", "store succeeded"}
    assert not arm.facts.holds("holding")


@pytest.mark.parametrize("next_statement", ["wave", {"assert": "charge = 1"}, {"wait": 1}])
def test_earlier_step_whose_effect_violates_preserve_succeeds_and_ends_the_body(arm, next_statement):
    goal, steps = run_goal(arm, {"preserve": "holding", "do": ["store", next_statement]})
    assert (goal.progress, steps, arm.facts.value("charge")) == (Progress.FAILED, ["store succeeded"], 50)


def test_maintain_repairs_between_two_steps(arm):
    goal, steps = run_goal(arm, {"maintain": "holding", "do": ["store", "wave"]})
    assert (goal.progress, steps) == (Progress.SUCCEEDED, ["store succeeded", "grasp succeeded", "wave succeeded"])


@pytest.mark.parametrize(
    ("condition", "action", "change"), [("holding", "store", "not holding"), ("charge > 20", "wave", "charge = 19")]
)
def test_partial_effect_stops_the_last_step_at_once(start, condition, action, change):
    executive = start(ARM + f"world: {{script: [{{at: 1, tell: {change}}}]}}")
    goal, steps = run_goal(executive, {"preserve": condition, "do": action})
    assert (goal.progress, steps, executive.clock.now()) == (Progress.FAILED, [f"{action} cancelled"], 1)


def test_own_effect_that_also_triggers_a_suspension_succeeds(start):
    executive = start(ARM + "  rest: {on: stored, priority: 9, do: [wait: 3]}")
    goal, steps = run_goal(executive, {"preserve": "holding", "do": "put_away"})
    assert (goal.progress, steps) == (Progress.SUCCEEDED, ["wave succeeded", "store succeeded"])


@pytest.mark.parametrize(("body", "progress"), [("store", Progress.SUCCEEDED), ("store, wave", Progress.FAILED)])
def test_step_that_ends_at_the_timeout_succeeds_and_ends_the_body(start, body, progress):
    goal, steps = run_goal(start(ARM), {"timeout": 2, "do": body})
    assert (goal.progress, steps) == (progress, ["store succeeded"])
