"""The planner agrees with a brute-force enumeration on random problems."""

import json
import math
import os
import random

import networkx as nx
import pytest

import habitree
from habitree.decision.budget import Budget
from habitree.decision.htn.portfolio import plan_mission
from habitree.decision.htn.repair import PlanRepair
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.formats.hddl.files import build_hddl
from habitree.domains.formats.hddl_writer import HddlWriter
from habitree.domains.formats.s_expressions import parse_definition
from habitree.domains.plans.progress import PlanProgress
from tests.planning.exhaustive import enumerate_plans, generate_scenario

SEEDS = range(int(os.environ.get("HABITREE_SEEDS", "40")))


def compute_min_cost(problem):
    costs = (
        sum(
            problem.create_step(call).predict_result(state).cost
            for call, state in zip(calls, (problem.initially, *after), strict=False)
        )
        for calls, _, after in enumerate_plans(problem)
    )
    return min(costs, default=math.inf)


def find_plan(problem, **options):
    try:
        return plan_mission(problem, 60, **options)
    except habitree.NoPlanError:
        return None


def find_optimal_cost(problem):
    plan = find_plan(problem, optimal=True)
    assert plan is None or plan.is_optimal
    return plan.cost if plan else math.inf


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("options", [{}, {"unordered": 0.5}, {"unordered": 0.2, "choices": 0.3}], ids=str)
def test_optimal_cost_matches_enumeration(load_scenario, seed, options):
    problem = load_scenario(json.dumps(generate_scenario(seed, **options))).problem
    assert find_optimal_cost(problem) == compute_min_cost(problem)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("unordered", [0, 0.5])
def test_hddl_export_preserves_optimal_cost(load_scenario, seed, unordered):
    scenario = load_scenario(json.dumps(generate_scenario(seed, unordered)))
    texts = HddlWriter(scenario.name, scenario.problem, scenario.settings).format_files()
    native, exported = (
        find_optimal_cost(scenario.problem),
        find_optimal_cost(build_hddl(*(parse_definition(t, k) for k, t in texts.items()))),
    )
    # HDDL lets other tasks interleave between a method's selection and its first step
    assert exported <= native if unordered else exported == native


@pytest.mark.parametrize("seed", SEEDS)
def test_every_topological_order_is_executable(load_scenario, seed):
    scenario = generate_scenario(seed)
    scenario.update(mission=[f"{task}({x})" for task in ("high", "low", "other") for x in "abc"], done=[])
    for action in scenario["actions"].values():
        del action["cost"]
    for task in scenario["tasks"].values():
        task["methods"]["give_up"] = {}
    problem = load_scenario(json.dumps(scenario)).problem
    plan, final_states = find_plan(problem), set()
    for order, _ in zip(nx.all_topological_sorts(plan.graph), range(200), strict=False):
        state = problem.initially.copy()
        for index in order:
            state.apply_changes(plan.steps[index].predict_result(state).changes)
        final_states.add(str(state))
    assert len(final_states) == 1
    assert all(plan.times[link.before][1] <= plan.times[link.after][0] for link in plan.links)


@pytest.mark.parametrize("seed", SEEDS)
def test_repairs_after_random_disturbances_are_valid(load_scenario, seed):
    """The plan checker validates each repaired plan. Without a disturbance, all remaining steps are preserved."""
    rng, scenario = random.Random(seed), generate_scenario(seed, unordered=0.3)
    scenario.update(mission=[f"{task}({x})" for task in ("high", "low") for x in "ab"], done=[])
    for task in scenario["tasks"].values():
        task["methods"]["give_up"] = {}
        scenario.setdefault("social", {"last_resort": []})
    scenario["social"]["last_resort"] = [{"method": f"{name}.give_up", "weight": 20} for name in scenario["tasks"]]
    problem = load_scenario(json.dumps(scenario)).problem
    plan, state = find_plan(problem), problem.initially.copy()
    for _ in range(4):
        progress = PlanProgress(plan)
        for index in progress.list_remaining()[: rng.randint(0, 2)]:
            state.apply_changes(plan.steps[index].predict_result(state).changes)
            progress = progress.with_finished(index)
        rebuilt = PlanRepair(problem, progress, state, SearchLimits(Budget(60))).run(must_rebuild=True)
        assert [step.call for step in rebuilt.steps] == [plan.steps[index].call for index in progress.list_remaining()]
        state.apply_changes({(rng.choice("pq"), rng.choice("abc")): rng.choice([True, None]) for _ in range(3)})
        plan = PlanRepair(problem, progress, state, SearchLimits(Budget(60))).run(must_rebuild=True)
        assert plan is not None


@pytest.mark.parametrize("seed", SEEDS)
def test_recursive_search_terminates_and_is_complete(load_scenario, seed):
    scenario = generate_scenario(seed, recursive=True)
    for action in scenario["actions"].values():
        del action["cost"]
    problem = load_scenario(json.dumps(scenario)).problem
    assert find_plan(problem) or next(enumerate_plans(problem, max_method_count=4), None) is None
