"""The planner learns cost estimates from the measured failures and durations of actions."""

from dataclasses import replace
from random import Random

import pytest

import habitree
from habitree.decision.action_statistics import ActionStatistics
from habitree.decision.htn.portfolio import plan_mission
from habitree.domains.model.cost_estimates import CostEstimate, CostEstimates
from habitree.experiments.design import list_bundled_experiments
from tests.paths import EXAMPLES
from tests.scenario_runner import run_scenario

WORLDS = list_bundled_experiments()["wrong-domain"].parent / "worlds"
SLIPPERY_CUP, TIRED_HELPER = WORLDS / "slippery-cup.yaml", WORLDS / "tired-helper.yaml"

TWO_METHODS = """
    objects: {rob: robot, ann: human}
    facts: {there: {}}
    actions:
      ask: {by: ann, effect: there, duration: 10}
      drive: {by: rob, effect: there, duration: 15}
      dock: {by: rob, when: there}
    tasks:
      go:
        methods:
          arrived: {when: there, do: dock}
          helped: {do: "ask, dock"}
          alone: {do: "drive, dock"}
    mission: go
    done: dock
"""


def list_episodes_with(action, decisions):
    return sorted({decision.episode for decision in decisions if decision.action[0] == action})


@pytest.mark.parametrize("world", [SLIPPERY_CUP, TIRED_HELPER], ids=["grasp", "human"])
def test_inaccurate_domain_is_near_optimal_after_twenty_episodes(world):
    decision_counts = [
        sum(20 < decision.episode <= 50 for decision in run_scenario(world, seed, decisions=340)[1])
        for seed in range(3)
    ]
    assert 3 * 30 * 6 / sum(decision_counts) > 0.95


def test_failing_method_is_tried_every_episode_without_learnt_costs():
    _, decisions = run_scenario(SLIPPERY_CUP, decisions=100, **{"executive.learn_costs": False})
    assert list_episodes_with("grasp", decisions)[:10] == list(range(1, 11))


@pytest.mark.parametrize("experts", ["htn", "htn, habit"])
def test_failing_method_is_retried_with_exponential_backoff(experts):
    _, decisions = run_scenario(SLIPPERY_CUP, decisions=450, **{"world.failures.grasp": 1, "decision.experts": experts})
    _, second, third, fourth = tried = list_episodes_with("grasp", decisions)
    assert tried[0] == 1
    assert 8 < second < 13
    assert fourth - third > 1.7 * (third - second)


def test_recovered_method_is_selected_again():
    executive = habitree.load(SLIPPERY_CUP, overrides={"decisions": 200, "world.failures.grasp": 1}).executive()
    decisions = []
    executive.listeners += [
        decisions.append,
        lambda decision: decision.episode > 3 and executive.context.world._failures.clear(),
    ]
    executive.run()
    assert max(list_episodes_with("take_tray", decisions)) < 12
    assert executive.context.action_statistics.cost_estimates is None


@pytest.mark.parametrize("seed", range(3))
def test_baseline_failures_change_no_plan(seed):
    _, decisions = run_scenario(SLIPPERY_CUP, seed, decisions=300, **{"world.failures": {"grasp": 0.1, "*": 0.1}})
    # three consecutive failures can still force one repair
    assert len(list_episodes_with("take_tray", decisions)) <= 1


@pytest.mark.parametrize(("slowness", "is_avoided"), [(1.2, False), (3, True)])
def test_slow_human_is_avoided_when_alternative_is_faster(load_scenario, slowness, is_avoided):
    scenario = load_scenario(
        TWO_METHODS, decisions=12, **{"world.humans.ann": {"manner": "slow", "slowness": slowness}}
    )
    assert list_episodes_with("drive", run_scenario(scenario)[1])[:3] == ([3, 4, 5] if is_avoided else [])


def test_task_in_procedure_is_planned_with_learnt_costs(load_scenario):
    text = TWO_METHODS.replace("mission: go", "mission: thrice").replace("done: dock", "")
    text += "\n    procedures: {thrice: {do: [go, {assert: not there}, go, {assert: not there}, go]}}"
    executive = load_scenario(text, **{"world.humans.ann": "refusing"}).executive()
    assert executive.run().missions_done == 1
    assert [record.step.call[0] for record in executive.context.recent_steps].count("ask") == 3


def test_planner_prefers_least_failing_method_when_all_fail(load_scenario):
    scenario = load_scenario(
        TWO_METHODS, decisions=150, **{"world.humans.ann": "refusing", "world.failures.drive": 0.6}
    )
    summary, _ = run_scenario(scenario)
    assert summary.missions_done > 20
    assert not summary.missions_failed


def test_unavoidable_step_is_retried_without_exhausting_budget():
    example = EXAMPLES / "hddl" / "scenario.yaml"
    summary, _ = run_scenario(example, decisions=4, **{"world.failures.Load": 1})
    assert (summary.failed_actions, summary.missions_failed) == (4, 0)
    assert summary.effort < 200_000


def test_shorter_method_is_not_preferred_in_domain_without_costs(load_scenario):
    problem = load_scenario(TWO_METHODS, **{"actions.drive.duration": 1}).problem

    def plan_first_action(prices):
        return plan_mission(replace(problem, cost_estimates=CostEstimates(prices)), 5).steps[0].call[0]

    assert plan_first_action({("dock",): CostEstimate(9, 9)}) == "ask"
    assert plan_first_action({("ask",): CostEstimate(2, 2)}) == "drive"


def test_action_faster_than_declared_is_not_pruned(load_scenario):
    problem = load_scenario(TWO_METHODS, **{"actions.dock.cost": 1}).problem
    plan = plan_mission(replace(problem, cost_estimates=CostEstimates({("drive",): CostEstimate(1, 0.2)})), 5)
    assert (plan.steps[0].call, plan.cost, plan.duration, plan.is_optimal) == (("drive",), 4, 4, True)


def test_uniformly_slow_robot_has_no_cost_estimates():
    problem, rng = habitree.load(SLIPPERY_CUP).problem, Random(0)
    record = ActionStatistics(problem)
    for _ in range(40):
        for step in (
            problem.create_step(("go", "shelf")),
            problem.create_step(("grasp",)),
            problem.create_step(("serve",)),
        ):
            record.record_attempt(step, True, rng.uniform(18, 22), 1.0)
        record.begin_mission()
        assert record.cost_estimates is None


def test_untried_call_takes_median_estimate_of_its_family():
    problem = habitree.load(SLIPPERY_CUP).problem
    record, (rack, shelf, table) = (
        ActionStatistics(problem),
        (problem.create_step(("go", to)) for to in ("rack", "shelf", "table")),
    )
    for step, tries in (rack, 1), (shelf, 4):
        for _ in range(3):
            record.record_attempt(step, False, 1.0, 1.0)
        assert record.cost_estimates.get_estimate(table).attempt_count == tries
