"""In a domain with tasks, the habit executes only what the methods allow."""

import subprocess
import sys
import time

import pytest

import habitree
from tests.scenario_runner import format_actions, run_scenario

LIFT = """
objects: {cart: robot}
facts: {closed: , outside: , upstairs: , noise: }
values: {battery: }
actions:
  announce: {}
  enter_lift: {duration: 10}
  ride: {effect: upstairs, duration: 10}
  take_ramp: {effect: upstairs, duration: 30}
  ring: {}
tasks:
  go_up:
    methods:
      from_outside: {when: outside, do: "ring, cross"}
      from_inside: {do: "announce, cross"}
  cross:
    methods:
      by_lift: {when: not closed and battery > 10, do: "enter_lift, ride"}
      by_ramp: {when: battery > 5, do: take_ramp}
initially: battery == 50
mission: go_up
done: upstairs
"""


@pytest.fixture
def run_trained(load_scenario, tmp_path):
    """Train a memory on LIFT, and return a function that runs one mission of an edited copy with it."""

    def run_with_memory(text=LIFT, **overrides):
        executive, decisions = load_scenario(text, **overrides).executive(memory=tmp_path / "memory"), []
        executive.listeners.append(decisions.append)
        return executive.run(), decisions

    assert run_with_memory(decisions=12)[1][-1].expert == "habit"
    return run_with_memory


def create_script(time, effect):
    return {"world.script": [{"at": time, "tell": effect}]}


def test_stored_habit_leads_without_search(run_trained):
    summary, _ = run_trained()
    assert (summary.decisions_by_expert["habit"], summary.effort) == (3, 0)


def test_running_skill_is_cancelled_when_its_method_stops_applying(run_trained):
    _, decisions = run_trained(**create_script(3, "closed"))
    assert [(each.action[0], each.expert, each.outcome.value, round(each.time)) for each in decisions[1:]] == [
        ("enter_lift", "habit", "cancelled", 1),
        ("take_ramp", "htn", "succeeded", 3),
    ]


def test_running_skill_is_cancelled_when_no_plan_remains(run_trained):
    summary, decisions = run_trained(**create_script(3, "closed, battery = 0"))
    assert isinstance(summary.failure, habitree.NoPlanError)
    assert (decisions[-1].outcome.value, round(summary.clock_seconds)) == ("cancelled", 3)


def test_changed_value_is_checked_before_the_next_step(run_trained):
    assert format_actions(run_trained(**create_script(0.5, "battery = 7"))[1]) == ["announce", "take_ramp"]


def test_mission_fails_with_the_planners_reason(run_trained):
    summary, decisions = run_trained(**create_script(0, "battery = 0"))
    assert "by_ramp: battery > 5 does not hold" in str(summary.failure)
    assert not decisions


@pytest.mark.parametrize(
    ("fact", "expected"), [("outside", ["ring", "enter_lift", "ride"]), ("closed", ["announce", "take_ramp"])]
)
def test_edited_initial_facts_are_obeyed(run_trained, fact, expected):
    assert format_actions(run_trained(LIFT.replace("battery == 50", f"battery == 50, {fact}"))[1]) == expected


def test_irrelevant_change_leaves_the_habit_in_the_lead(run_trained):
    summary, decisions = run_trained(**create_script(0.5, "noise"))
    assert format_actions(decisions) == ["announce", "enter_lift", "ride"]
    assert (summary.decisions_by_expert["habit"], summary.effort) == (3, 0)


@pytest.mark.parametrize(("effect", "expected"), [("noise", ["announce", "enter_lift", "ride"]), ("battery = 0", [])])
def test_habit_of_a_narrowed_state_is_checked_against_all_facts(load_scenario, tmp_path, effect, expected):
    overrides = {"decision.state": "upstairs"}
    load_scenario(LIFT, decisions=9, **overrides).executive(memory=tmp_path / "memory").run()
    executive = load_scenario(LIFT, **overrides, **create_script(0, effect)).executive(memory=tmp_path / "memory")
    executive.listeners.append((decisions := []).append)
    executive.run()
    assert [(each.action[0], each.expert) for each in decisions] == [(name, "habit") for name in expected]


def test_repair_that_recurs_becomes_a_habit(load_scenario):
    _, decisions = run_scenario(load_scenario(LIFT, decisions=15, **create_script(3, "closed")))
    assert [each.expert for each in decisions if each.action == ("take_ramp",)] == ["htn"] * 3 + ["habit"] * 2


def test_skill_that_succeeds_despite_its_cancellation_is_not_repeated(write_file):
    calls = []

    def inject(facts):
        calls.append("inject")
        facts.tell("blocked")
        while not any(job.stop_deadline for job in executive.context.supervisor.jobs):
            time.sleep(0.001)

    def walk():
        calls.append("walk")

    text = """
        facts: {blocked: }
        actions: {inject: {}, walk: {}}
        tasks: {job: {methods: {direct: {when: not blocked, do: inject}, other: {do: "walk, inject"}}}}
        mission: job
    """
    executive = habitree.load(write_file(text), skills=[inject, walk]).executive()
    assert executive.run().missions_done == 1
    assert calls == ["inject"]


def test_value_that_never_repeats_still_decides_between_methods(load_scenario):
    text = LIFT.replace("by_ramp: {when: battery > 5, do:", "by_ramp: {do:")
    executive = load_scenario(text, decisions=260).executive()
    world_reset = executive.context.world.reset

    def reset_with_rising_battery():
        world_reset()
        executive.facts.tell(f"battery = {0.05 + executive.summary.missions_done / 10}")

    executive.context.world.reset = reset_with_rising_battery
    executive.listeners.append((decisions := []).append)
    executive.run()
    assert format_actions(decisions).count("take_ramp") == 100


def test_default_with_tasks_does_not_import_numba():
    program = "import sys, habitree; habitree.load('clean-table').executive().run(); sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
