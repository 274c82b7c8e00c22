"""Compares the contingent planner with a brute-force solver on generated problems."""

import json
import math
from collections import Counter

import pytest

from habitree.common.errors import NoPlanError
from habitree.decision.budget import Budget
from habitree.decision.contingent import covering, planner
from habitree.domains.plans.policy import Policy
from habitree.domains.plans.task_network import TaskNetwork
from tests.decision.contingent.brute_force import format_scenario, generate_problem, solve_problem
from tests.planning.exhaustive import generate_scenario
from tests.planning.test_against_exhaustive import find_optimal_cost

PROBLEM_COUNT = 1_000


def evaluate_planner(problem, optimal):
    try:
        plan = planner.plan_policy(problem, 60, optimal)
    except NoPlanError:
        return 0.0, None, False
    if isinstance(plan, Policy):
        return plan.success_probability, plan.expected_cost, True
    return 1.0, plan.cost, False


def test_planner_agrees_with_brute_force(load_scenario, monkeypatch):
    monkeypatch.setattr(planner, "IMPROVEMENT_NODES", 0)  # the default mode then returns its first policy
    counts = Counter()
    for seed in range(PROBLEM_COUNT):
        generated = generate_problem(seed)
        expected_probability, expected_cost = solve_problem(generated)
        problem = load_scenario(format_scenario(generated)).problem
        probability, cost, is_branching = evaluate_planner(problem, optimal=True)
        assert probability == pytest.approx(expected_probability, abs=1e-7), seed
        if expected_probability == 1:
            assert cost == pytest.approx(expected_cost), seed
        with monkeypatch.context() as patch:
            if generated["tasks"] and seed % 2:
                patch.setattr(covering, "MAX_BLIND_NODES", 0)  # the HTN planner then finds the paths
            first_probability, _, _ = evaluate_planner(problem, optimal=False)
        assert (first_probability == 1, first_probability > 0) == (expected_probability == 1, probability > 0), seed
        counts["full" if probability == 1 else "partial" if probability else "none", is_branching] += 1
    assert min(counts["full", True], counts["partial", True], counts["none", False]) > PROBLEM_COUNT / 10, counts


def test_nested_unordered_tasks_cost_as_much_as_with_the_htn_planner(load_scenario):
    for seed in range(40):
        problem = load_scenario(json.dumps(generate_scenario(seed, unordered=0.5))).problem
        network = TaskNetwork(problem.mission)
        try:
            cost = (
                planner.ContingentSearch(problem, problem.initially, Budget(60), optimal=True, network=network)
                .run()
                .cost
            )
        except NoPlanError:
            cost = math.inf
        assert cost == find_optimal_cost(problem), seed
