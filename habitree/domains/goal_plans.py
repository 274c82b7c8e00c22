"""Plans that reach a goal without tasks. Their decomposition is flat: each step is a call of the mission."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from habitree.domains.checker import check_calls
from habitree.domains.logic.state import Call, State
from habitree.domains.model.problem import Problem
from habitree.domains.plans.plan import Branch, Plan
from habitree.domains.plans.plan_builder import build_plan


def build_goal_plan(
    problem: Problem, start: State, calls: Sequence[Call], poll: Callable[[], object] = lambda: None
) -> Plan:
    """Validate `calls`, and schedule them. Different agents' steps overlap unless a link orders them.

    Args:
        problem: The problem, whose `done` is the goal.
        start: The state from which the plan starts.
        calls: The actions, in an order that works.
        poll: Called at each step. It may raise to enforce a timeout.

    Returns:
        The plan.

    Raises:
        InvalidPlanError: The checker rejects `calls`.
    """
    check_calls(problem, calls, start)
    branches = [Branch(call, None, step=index, subtask_index=index) for index, call in enumerate(calls)]
    return build_plan(allow_goal_overlap(problem), start, branches, poll)


def allow_goal_overlap(problem: Problem) -> Problem:
    """Return `problem` with `overlap`, unless its goal names an action, which must then end last."""
    goal_patterns = problem.done.list_patterns() if problem.done else []
    return replace(problem, overlap=not any(pattern[0] in problem.actions for pattern in goal_patterns))
