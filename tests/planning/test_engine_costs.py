"""The unified-planning engine accepts a cost table that lacks entries."""

import pytest

DOMAIN = """
    (define (domain roads) (:requirements :typing :hierarchy :action-costs) (:types town)
      (:predicates (at ?t - town))
      (:functions (toll ?from ?to - town) - number (total-cost) - number)
      (:task reach :parameters (?to - town))
      (:method direct :parameters (?from ?to - town) :task (reach ?to) :subtasks (drive ?from ?to))
      (:method indirect :parameters (?from ?via ?to - town) :task (reach ?to)
        :ordered-subtasks (and (drive ?from ?via) (drive ?via ?to)))
      (:action drive :parameters (?from ?to - town) :precondition (at ?from)
        :effect (and (not (at ?from)) (at ?to) (increase (total-cost) (toll ?from ?to)))))
"""
PROBLEM = """
    (define (problem trip) (:domain roads) (:objects a b c - town) (:htn :subtasks (reach c))
      (:init (at a) (= (total-cost) 0) {tolls}) (:metric minimize (total-cost)))
"""


@pytest.mark.filterwarnings("error::UserWarning")  # the library warns if a named engine does not support the problem
@pytest.mark.parametrize(
    ("tolls", "expected_actions"),
    [
        ({"a b": 2, "b c": 3, "a c": 4}, ["drive(a, c)"]),
        ({"a b": 2, "b c": 3, "a c": 6}, ["drive(a, b)", "drive(b, c)"]),
        ({"a b": 2, "b c": 3}, ["drive(a, b)", "drive(b, c)"]),
        ({"a b": 2}, None),
    ],
)
def test_action_with_undefined_cost_is_inapplicable(write_file, tolls, expected_actions):
    pytest.importorskip("unified_planning")
    from unified_planning.io import PDDLReader
    from unified_planning.shortcuts import OneshotPlanner

    from habitree.decision.htn.engine import HabitreeEngine

    entries = " ".join(f"(= (toll {road}) {toll})" for road, toll in tolls.items())
    problem = PDDLReader().parse_problem(
        write_file(DOMAIN, "d.hddl"), write_file(PROBLEM.format(tolls=entries), "p.hddl")
    )
    assert problem.kind.has_undefined_initial_numeric()
    assert HabitreeEngine.supports(problem.kind)
    with OneshotPlanner(name="habitree", params={"optimal": True}) as planner:
        result = planner.solve(problem)
    assert result.status.name == ("SOLVED_OPTIMALLY" if expected_actions else "UNSOLVABLE_PROVEN"), result.log_messages
    assert (result.plan and list(map(str, result.plan.action_plan.actions))) == expected_actions
