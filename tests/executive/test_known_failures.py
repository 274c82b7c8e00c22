"""One test for each known failure mode of robot executives."""

import threading
from typing import ClassVar

import pytest

import habitree
from habitree import Progress
from tests.executive.mock_robot import HOUSE
from tests.scenario_runner import format_actions, run_scenario


def test_new_action_starts_only_after_preempted_action_is_stationary(bench):
    robot = bench(HOUSE)
    robot.braking_seconds = {"drive": 0.5}
    robot.post("drive(lab, 9)")
    robot.tick_for(1)
    robot.post("drive(dock)", priority=2)
    robot.tick_for(1)
    assert robot.list_events("start", "stop", "still")[1:] == ["stop drive lab", "still drive lab", "start drive dock"]


def test_slow_stop_does_not_block_other_intentions(bench):
    robot = bench(HOUSE)
    robot.braking_seconds = {"drive": 3}
    robot.post({"timeout": 1, "do": "drive(lab, 9)"})
    robot.post({"loop": 5, "do": "beep"})
    robot.run_until_idle()
    assert robot.list_event_times("still drive lab") == [4]
    assert robot.list_event_times("start beep") == [0, 1, 2, 3, 4]


def test_goal_withdrawn_before_admission_never_starts(bench):
    robot = bench(HOUSE)
    goal = robot.post("drive(lab)")
    goal.withdraw()
    assert robot.run_until_idle().list_started_skills() == []
    assert goal.progress is Progress.WITHDRAWN


def test_repeated_withdrawals_each_stop_the_skill(bench):
    robot = bench(HOUSE)
    for _ in range(3):
        goal = robot.post(["drive(lab, 9)", "beep"])
        robot.tick_for(1)
        goal.withdraw()
        goal.withdraw()
        robot.executive.tick()
        assert not robot.active_skills
    assert robot.run_until_idle().list_started_skills() == ["drive lab"] * 3


def test_pause_stops_robot_without_ticks_and_keeps_progress(bench):
    robot = bench(HOUSE)
    robot.braking_seconds = {"drive": 0.2}
    goal = robot.post({"timeout": 5, "do": [{"loop": 2, "do": "beep"}, "go(lab)", "grip"]})
    robot.tick_for(2.5)
    robot.executive.pause()
    assert not robot.active_skills
    robot.tick_for(20)
    assert goal.progress is Progress.SUSPENDED
    robot.executive.resume()
    assert robot.run_until_idle().list_started_skills() == ["beep", "beep", "drive lab", "drive lab", "grip"]
    assert goal.progress is Progress.SUCCEEDED


def test_pause_between_locations_allows_the_move_to_resume(start):
    def drive_to(place, facts, clock):
        facts.tell("all(not at(turtle, p) for p in place)")
        arrival_time = clock.now() + 1
        while clock.now() < arrival_time:
            yield
        facts.tell(f"at(turtle, {place})")

    def take(*_):
        yield

    def hand_over(*_):
        yield

    executive = start("include: fetch-coffee\nworld: {kind: python, sensed: at}", skills=[drive_to, take, hand_over])
    while executive.clock.now() < 0.5:
        executive.tick()
    executive.pause()
    executive.resume()
    summary = executive.run()
    assert (summary.reward, summary.failed_actions) == (1, 0)


def test_late_success_of_cancelled_skill_applies_no_effects(start):
    release = threading.Event()

    def drive(place, stop):
        assert release.wait(30)

    executive = start(HOUSE.replace(", arm: grip, speaker: beep", ""), skills=[drive])
    first = executive.post("go(lab)")
    executive.tick()
    first.withdraw()
    executive.tick()
    release.set()
    while executive.context.supervisor.jobs:
        executive.tick()
    executive.tick()
    assert executive.facts.query("at(?where)") == [{"where": "hall"}]


class BlockingExpert(habitree.Expert):
    release: ClassVar = threading.Event()

    def propose(self, situation):
        assert self.release.wait(30)
        return situation.actions()[0]


def test_triggered_procedures_run_while_expert_deliberates(start):
    def lift():
        yield

    text = f"""
        facts: {{up: , alarm: , noted: }}
        actions: {{lift: {{effect: up}}}}
        procedures: {{note: {{on: alarm, effect: noted}}}}
        done: up
        decision: {{experts: [{__name__}:BlockingExpert]}}
    """
    executive = start(text, habitree.RealClock(), skills=[lift])
    executive.tick()
    executive.facts.tell("alarm")
    for _ in range(3):
        executive.tick()
    assert executive.facts.holds("noted and not up")
    BlockingExpert.release.set()
    assert executive.run().reward == 1


CREW = """
objects: {a: robot, b: robot, c: robot}
facts: {ready: {who: robot}, wet: }
actions:
  work: {params: {who: robot}, by: who, effect: ready(who), duration: 10}
  paint: {by: b, when: not wet, effect: ready(b), duration: 10}
  polish: {by: b, effect: ready(b), duration: 4}
tasks: {finish: {methods: {paint: {do: paint}, polish: {do: polish}}}}
mission: work(a), finish
overlap: true
world: {script: [{at: 3, tell: wet}]}
"""


def test_replanning_keeps_matching_steps_and_cancels_the_others(load_scenario):
    summary, decisions = run_scenario(load_scenario(CREW))
    assert [
        (action, decision.outcome.value) for action, decision in zip(format_actions(decisions), decisions, strict=True)
    ] == [
        ("work a", "succeeded"),
        ("paint", "cancelled"),
        ("polish", "succeeded"),
    ]
    assert (summary.reward, round(summary.clock_seconds)) == (1, 10)


def test_stale_plan_runs_no_skill_whose_precondition_changed(load_scenario):
    text = CREW.replace("at: 3", "at: 0.5") + "decision: {seconds_per_effort: 0.5, budget: 100}"
    summary, decisions = run_scenario(load_scenario(text))
    assert {decision.outcome.value for decision in decisions if decision.action == ("paint",)} <= {"refused"}
    assert summary.reward == 1


class CrashingExpert(habitree.Expert):
    def propose(self, situation):
        raise KeyError("a bug")


@pytest.mark.parametrize("clock", [habitree.SimulatedClock, habitree.RealClock])
def test_expert_exception_is_not_reported_as_no_plan(clock):
    scenario = habitree.load("fetch-coffee", overrides={"decision.experts": f"{__name__}:CrashingExpert"})
    with pytest.raises(KeyError, match="a bug"):
        scenario.executive(clock=clock()).run()


def test_failed_action_applies_no_effects(bench):
    robot = bench(HOUSE)
    robot.failure_counts = {"drive lab": 1}
    robot.post("go(lab)")
    assert robot.run_until_idle().facts.query("at(?where)") == [{"where": "hall"}]


def test_error_in_unused_procedure_is_reported_before_the_run(load_scenario):
    with pytest.raises(habitree.InputError, match="did you mean 'dock'"):
        load_scenario("include: fetch-coffee\nprocedures: {rare: { do: [choice: ['reach(turtle, dokc)']]}}")
    scenario = load_scenario("include: fetch-coffee\nprocedures: {rare: { do: [behaviour: 'py_trees:Nothing']}}")
    with pytest.raises(habitree.InputError, match="cannot import py_trees:Nothing"):
        scenario.executive()


def test_timeout_uses_simulated_time(load_scenario):
    summary, _ = run_scenario(
        load_scenario("facts: {p: }\nprocedures: {w: {do: [{timeout: 86400, do: [wait: p]}]}}\nmission: w")
    )
    assert summary.clock_seconds == 86400
    assert "timed out" in str(summary.failure)


def test_observing_a_run_does_not_change_its_decisions():
    def record_decisions(is_observed):
        executive = habitree.load("clean-table", overrides={"decisions": 60, "world.failures": 0.3}).executive(seed=5)
        records = []
        executive.listeners.append(
            lambda decision: records.append((decision.time, decision.action, decision.expert, decision.outcome))
        )
        if is_observed:
            executive.tree.add_post_tick_handler(lambda _: executive.text())
        executive.run(speed=1e4 if is_observed else float("inf"))
        return records

    assert record_decisions(is_observed=True) == record_decisions(is_observed=False)


def test_independent_subtasks_of_one_robot_run_in_written_order(load_scenario):
    text = "actions: {c: , a: , b: }\ntasks: {t: {methods: {m: {do: [b, c, a, b]}}}}\nmission: t"
    assert format_actions(run_scenario(load_scenario(text))[1]) == ["b", "c", "a", "b"]


def test_earlier_subtask_can_satisfy_precondition_of_later_subtask(load_scenario):
    text = """
        facts: {open: }
        actions: {unlock: {effect: open}, enter: {when: open}, lock: {effect: not open}}
        tasks: {t: {methods: {wrong: {do: [unlock, lock, enter]}, right: {do: [unlock, enter]}}}}
        mission: t
    """
    assert format_actions(run_scenario(load_scenario(text))[1]) == ["unlock", "enter"]


def test_names_are_case_sensitive_and_may_be_python_keywords(load_scenario):
    text = "types: [Room]\nobjects: {LAB: Room, lab: Room}\nactions: {Pass: {params: {from: Room}}, pass: }\n"
    assert format_actions(run_scenario(load_scenario(text + "mission: Pass(LAB), Pass(lab), pass"))[1]) == [
        "Pass LAB",
        "Pass lab",
        "pass",
    ]
