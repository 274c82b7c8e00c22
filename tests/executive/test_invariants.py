import pytest

import habitree

CELL = """
objects: {welder: robot, porter: robot}
facts: {closed: , welded: , loaded: }
values: {charge: }
actions:
  weld: {by: welder, while: [closed, charge > 10], effect: [welded, charge -= 15], duration: 5}
  open_gate: {by: porter, effect: not closed}
  close_gate: {by: porter, effect: closed}
tasks:
  make: {methods: {direct: {do: weld}, prepared: {do: [close_gate, weld]}}}
procedures:
  seam: {do: weld}
initially: closed, charge = 50
"""


def run_steps(executive):
    executive.run()
    return [(str(step.step), step.outcome.value, step.end_time, step.reason) for step in executive.context.recent_steps]


def test_planner_requires_invariant_at_start(load_scenario):
    plan = load_scenario(CELL.replace("initially: closed,", "initially:"), mission="make").plan()
    assert list(map(str, plan.steps)) == ["close_gate", "weld"]


def test_overlapping_step_that_breaks_invariant_is_ordered_after_it(load_scenario):
    plan = load_scenario(CELL, mission="weld, open_gate", overlap=True).plan()
    assert plan.times == [(0, 5), (5, 6)]


@pytest.mark.parametrize("mission", ["seam", "weld", "make"])
def test_violation_fails_step_at_once_with_cause(start, mission):
    executive = start(CELL, overrides={"mission": mission, "world.script": [{"at": 2, "tell": "not closed"}]})
    assert run_steps(executive)[0] == ("weld", "failed", 2, "its `while` condition is violated: closed does not hold")
    assert executive.summary.missions_done == (mission == "make")


def test_skill_that_ends_with_violation_succeeds(start):
    executive = start(CELL, overrides={"mission": "seam", "world.script": [{"at": 5, "tell": "not closed"}]})
    assert run_steps(executive) == [("weld", "succeeded", 5, "")]


@pytest.mark.parametrize(("sensed_charge", "outcome"), [(8, "succeeded"), (5, "succeeded"), (2, "failed")])
def test_own_effect_does_not_violate_invariant_within_declared_amount(start, sensed_charge, outcome):
    updates = []

    def weld(facts):
        facts.tell({"charge": sensed_charge})
        for index in range(3):
            updates.append(index)
            yield

    def move_gate():
        yield

    overrides = {"mission": "seam", "actions.open_gate.skill": "move_gate", "actions.close_gate.skill": "move_gate"}
    executive = start(CELL.replace("= 50", "= 20"), skills=[weld, move_gate], overrides=overrides)
    assert run_steps(executive)[0][1] == outcome
    assert len(updates) == (3 if outcome == "succeeded" else 1)


def test_invalid_invariant_is_reported_on_load(get_diagnostics, load_scenario):
    assert "actions.weld.while: unknown fact 'closd'" in get_diagnostics(CELL.replace("[closed,", "[closd,"))[0]
    assert "did you mean 'while'" in get_diagnostics(CELL.replace("while:", "whle:"))[0]
    assert isinstance(load_scenario(CELL, **{"actions.weld.while": None}), habitree.Scenario)
