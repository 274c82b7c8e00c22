"""Plans a problem that has a goal and no mission, outside the executive."""

from dataclasses import replace

from habitree.common.threads import prioritize_ticks
from habitree.decision.budget import Budget
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.goal_plans import build_goal_plan
from habitree.domains.logic.state import Call, State
from habitree.domains.model.problem import Problem
from habitree.domains.plans.plan import Plan


def search_calls(problem: Problem, limits: SearchLimits, optimal: bool = False) -> tuple[list[Call], bool]:
    """Return the unchecked calls that reach `problem.done` from the initial facts, and whether they are optimal."""
    from habitree.decision.goal_search.planner import GoalPlanner  # it imports numba

    assert problem.done is not None
    planner = GoalPlanner(problem)
    return planner.find_plan(problem.initially, problem.done, limits, optimal), planner.is_optimal


def search_goal(problem: Problem, start: State, limits: SearchLimits) -> list[Call]:
    """Return the unchecked calls that reach `problem.done` from `start`."""
    return search_calls(replace(problem, initially=start), limits)[0]


@prioritize_ticks()
def plan_goal(problem: Problem, timeout: float, optimal: bool = False) -> Plan:
    """Plan for `problem.done` from the initial facts, with the actions alone.

    Args:
        problem: The domain and the goal.
        timeout: The limit in wall-clock seconds.
        optimal: Whether to search until the sum of the actions' costs is proven minimal.

    Returns:
        The cheapest plan found.

    Raises:
        NoPlanError: No plan exists.
        LimitError: Time or memory ran out before the first plan was found.
    """
    calls, is_optimal = search_calls(problem, SearchLimits(Budget(timeout)), optimal)
    return mark_optimal(build_goal_plan(problem, problem.initially, calls), is_optimal)


def mark_optimal(plan: Plan, are_actions_optimal: bool) -> Plan:
    """Return `plan`, marked as optimal if its actions are. The search ignores social rules, so none may add a cost."""
    return replace(plan, is_optimal=are_actions_optimal and plan.cost == plan.terms["actions"])
