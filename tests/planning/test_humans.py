"""Planning with humans' beliefs and choices, and the simulated human."""

from random import Random

import pytest

import habitree
from habitree.common.clock import SimulatedClock
from habitree.robots.simulated_human import HumanSettings, SimulatedHuman
from habitree.robots.world import WorldSetup
from habitree.robots.worlds.symbolic import SymbolicWorld
from tests.paths import EXAMPLES


@pytest.fixture
def load_tea(load_scenario):
    return lambda text="": load_scenario(
        f"include: {EXAMPLES}/social/false-belief.yaml\ndecision: {{experts: htn}}\n{text}"
    )


def list_tell_steps(plan):
    return [str(step) for step in plan.steps if step.call[0].startswith("tell")]


def test_only_facts_that_affect_human_choice_are_communicated(load_tea):
    assert list_tell_steps(load_tea().plan()) == [
        "tell_that_lies(robot, ann, sugar, shelf)",
        "tell_that_not_lies(robot, ann, sugar, table)",
    ]


def test_observed_facts_are_not_communicated(load_tea):
    assert list_tell_steps(load_tea("mission: come_in(ann), move(sugar, table, shelf), sweeten(ann)").plan()) == []


def test_false_belief_is_corrected_when_choice_depends_on_it(load_tea):
    plan = load_tea("initially: not lies(sugar, table)\nmission: come_in(ann), sweeten(ann)").plan()
    assert list_tell_steps(plan) == ["tell_that_lies(robot, ann, honey, shelf)"]


def test_human_choice_cannot_be_commanded(load_tea):
    with pytest.raises(habitree.NoPlanError, match="ann would not choose it"):
        load_tea("done: has(ann, honey)").plan()


def test_robot_changes_state_to_influence_human_choice(load_tea):
    plan = load_tea("""
actions: {hide: {params: {what: item}, effect: "all(not lies(what, where) for where in place)"}}
tasks: {prepare: {methods: {nothing: , put_away: {choose: {what: item}, do: hide(what)}}}}
mission: come_in(ann), prepare, sweeten(ann)
done: has(ann, honey)""").plan()
    assert "hide(sugar)" in map(str, plan.steps)


def test_run_communicates_and_succeeds(load_tea):
    summary = load_tea().executive().run()
    assert (summary.reward, summary.failed_actions, summary.decisions) == (1, 0, 4)


def test_simulated_human_acts_on_beliefs(load_tea):
    scenario = load_tea("initially: present(ann)")
    world = SymbolicWorld(WorldSetup(scenario.world, scenario.problem, SimulatedClock(), Random(0), lambda *_: None))
    skill = world.start(scenario.problem.create_step(("take", "ann", "honey", "shelf")), world.true_state)
    world.setup.clock.sleep()
    world.sense()
    assert skill.update()[:2] == (False, "ann believes that lies(honey, shelf) does not hold")


def run_clean_table(humans, seed=0):
    overrides = {"decision.experts": "htn", "world.humans": {"human": humans}}
    return habitree.load("clean-table", overrides=overrides).executive(seed).run()


def test_slow_human_takes_longer():
    slow, baseline = run_clean_table("slow"), run_clean_table("cooperative")
    assert slow.reward == baseline.reward == 1
    assert slow.clock_seconds == pytest.approx(baseline.clock_seconds + 8, abs=0.1)


def test_distracted_human_is_requested_again():
    summaries = [run_clean_table("distracted", seed) for seed in range(6)]
    assert all(summary.reward == 1 for summary in summaries)
    assert max(summary.clock_seconds for summary in summaries) > 25


@pytest.mark.parametrize("humans", ["refusing", {"manner": "refusing", "refuses": "pick"}])
def test_mission_succeeds_without_refusing_human(humans):
    assert run_clean_table(humans).reward == 1


def test_simulated_human_switches_between_manners():
    step = habitree.load("clean-table").problem.create_step(("pick", "human", "box3"))
    human = SimulatedHuman("human", HumanSettings(manner="cooperative, slow", switch_after=20), Random(1))
    seconds = [human.attempt_step(step, 1, now)[0] for now in range(20_000)]
    assert set(seconds) == {1, 3}
    assert 850 < sum(map(float.__ne__, map(float, seconds), map(float, seconds[1:]))) < 1100


def test_invalid_human_settings_are_reported(get_diagnostics):
    assert "unknown human 'robot'" in get_diagnostics("include: clean-table\nworld: {humans: {robot: slow}}")[0]
    assert "'slow'" in get_diagnostics("include: clean-table\nworld: {humans: {human: slwo}}")[0]
