"""Social rules, checked against an exhaustive enumeration of plans."""

from collections import Counter
from itertools import pairwise

import pytest

import habitree
from tests.paths import EXAMPLES
from tests.planning.exhaustive import enumerate_plans


def compute_schedule(problem, calls, states):
    """Compute the agent, times, cost and preceding cutter of each step. It is specific to the workshop example."""
    available_times, cuts, rows = Counter(), {}, []
    for call, state in zip(calls, (problem.initially, *states), strict=False):
        _, duration, cost = problem.create_step(call).predict_result(state)
        cutter, ready_time = cuts[call[2]] if call[0] == "sand" else (call[1], 0)
        start = max(available_times[call[1]], ready_time)
        available_times[call[1]] = start + duration
        if call[0].endswith("saw"):
            cuts[call[2]] = call[1], start + duration
        rows.append(
            {
                "name": call[0],
                "agent": call[1],
                "end": start + duration,
                "work": duration,
                "cost": cost,
                "cutter": cutter,
            }
        )
    return rows


def sum_column(rows, key, agent):
    return sum(row[key] for row in rows if row["agent"] == agent)


PENALTIES = {
    "wasted-time": lambda rows, *_: (
        max([0] + [row["end"] for row in rows if row["agent"] == "ann"]) - sum_column(rows, "work", "ann")
    ),
    "effort-balance": lambda rows, *_: 2 * abs(sum_column(rows, "work", "ann") - sum_column(rows, "work", "robot")),
    "intricacy": lambda rows, *_: sum(row["cutter"] != row["agent"] for row in rows),
    "undesirable-sequence": lambda rows, *_: (
        5 * list(pairwise(row["name"] for row in rows if row["agent"] == "robot")).count(("saw", "saw"))
    ),
    "undesirable-state": lambda rows, methods, states: (
        5 * sum(("saw_running",) in state and any(atom[0] == "sanded" for atom in state) for state in states)
    ),
    "last-resort": lambda rows, methods, states: 100 * methods.count(("cut_out", "by_machine")),
}


@pytest.mark.parametrize("rule", PENALTIES)
def test_plan_is_optimal_under_each_rule(rule):
    scenario = habitree.load(EXAMPLES / "social" / f"{rule}.yaml")
    costs = {}
    for calls, methods, states in enumerate_plans(scenario.problem):
        rows = compute_schedule(scenario.problem, calls, states)
        costs[calls] = sum(row["cost"] for row in rows), PENALTIES[rule](rows, methods, states)
    plan = scenario.plan()
    plan_costs = costs[tuple(step.call for step in plan.steps)]
    assert plan.is_optimal
    assert tuple(plan.terms.values()) == plan_costs
    assert plan.cost == min(map(sum, costs.values()))
    assert plan_costs[0] > min(
        action_cost for action_cost, _ in costs.values()
    )  # without the rule, another plan is better


@pytest.mark.parametrize("rule", PENALTIES)
def test_rule_penalty_matches_reference_for_any_plan(load_scenario, rule):
    path = EXAMPLES / "social" / f"{rule}.yaml"
    problem = habitree.load(path).problem
    for calls, _, states in list(enumerate_plans(problem))[::5]:
        mission = ", ".join(f"{call[0]}({', '.join(call[1:])})" for call in calls)
        plan = habitree.load(path, overrides={"mission": mission}).plan()
        assert list(plan.terms.values())[1] == PENALTIES[rule](compute_schedule(problem, calls, states), (), states)


def test_sequence_rule_unifies_variables_across_calls(load_scenario):
    rule = "{params: {x: part}, calls: ['saw(robot, x)', 'sand(robot, x)'], weight: 7}"
    base = f"include: {EXAMPLES}/social/workshop.yaml\n"
    base += f"social: {{undesirable_sequences: [{rule}], duration: {{weight: 2}}}}"
    plan = load_scenario(
        base + "\nmission: saw(robot, seat), saw(robot, leg), sand(robot, leg), sand(robot, seat)"
    ).plan()
    assert plan.terms == {"actions": 15, "duration": 28, "undesirable_sequences": 7}


def test_plan_output_lists_cost_terms(run_cli):
    assert "effort balance" in run_cli("plan", EXAMPLES / "social" / "effort-balance.yaml").stdout


def test_invalid_rules_are_reported(get_diagnostics):
    diagnostics = get_diagnostics("""
        include: fetch-coffee
        social:
          wasted_time: {of: custmer, weight: -1}
          effort_balance: {of: turtle}
          last_resort: [{method: reach.moove}]
          undesirable_sequences: [{calls: "reach(turtle, dock)"}]
        beliefs: {turtle: {initially: "distance(dock, dock) = 1"}}
        tasks: {reach: {chosen_by: who}}
    """)
    for expected_message in (
        "'customer'",
        "weight",
        "at least 2",
        "'reach.move'",
        "no task",
        "human 'turtle'",
        "one human",
    ):
        assert any(expected_message in diagnostic for diagnostic in diagnostics), expected_message
