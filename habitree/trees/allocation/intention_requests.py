"""Describes intentions to the allocator."""

import math
from collections.abc import Iterator

from py_trees.behaviour import Behaviour

from habitree.behaviours.nodes.base import RUNNING
from habitree.behaviours.plans.plan_executor import PlanExecutor
from habitree.behaviours.runtime.context import Context
from habitree.decision.allocation.requests import Request, RunningPlan
from habitree.domains.model import statements as syntax
from habitree.domains.model.procedures import Invocation, Procedure
from habitree.trees.intention import Intention

_ROBOT_NEUTRAL_STATEMENTS = (
    *(syntax.TaskCall, syntax.ProcedureCall, syntax.Achieve, syntax.Sequence, syntax.Choice, syntax.If, syntax.Loop),
    *(syntax.Retry, syntax.Timeout, syntax.Finally, syntax.Preserve, syntax.Assert, syntax.Sleep, syntax.Post),
)


def create_request(intention: Intention, context: Context) -> Request:
    """Return the request for the admitted `intention`."""
    goal, statement = intention.goal, None if intention.goal.is_mission else intention.statement
    if trigger := intention.trigger:
        statement = syntax.ProcedureCall(trigger.procedure.ground_call(trigger.binding))
    is_one_plan = isinstance(statement, syntax.TaskCall)
    if isinstance(statement, syntax.Achieve):
        is_one_plan = not _list_procedures(statement, context)
    return Request(
        statement,
        frozenset(intention.named_objects),
        intention.reservation.candidate_robots,
        goal.priority,
        goal.post_time or 0.0,
        math.inf if goal.deadline is None else goal.deadline,
        is_one_plan=is_one_plan,
    )


def leaves_robot_open(intention: Intention, context: Context) -> bool:
    """Return whether `intention` is a posted goal whose robot only the planners choose, among several."""
    reservation, statement = intention.reservation, intention.statement
    if statement is None or intention.goal.post_time is None or len(reservation.robots) < 2:
        return False
    if isinstance(statement, syntax.TaskCall):
        return reservation.is_open
    robots = reservation.candidate_robots
    return robots.isdisjoint(intention.named_objects) and _is_robot_neutral(statement, context)


def list_running_plans(node: Behaviour, now: float) -> Iterator[RunningPlan]:
    """Yield the planners' plans that are being executed below `node` at the time `now`."""
    for child in node.children:
        if child.status is RUNNING and not isinstance(child, PlanExecutor):
            yield from list_running_plans(child, now)
        elif isinstance(child, PlanExecutor) and child.status is RUNNING and child.plan.decomposition:
            elapsed = {tree.index: now - tree.record.start_time for tree in child.started.trees if tree.record}
            yield RunningPlan(child.progress, elapsed)


def _list_procedures(statement: syntax.Statement, context: Context) -> list[Procedure]:
    """Return the procedures that `statement` itself may call."""
    if isinstance(statement, syntax.ProcedureCall):
        return [context.library.procedures[statement.call[0]]]
    goals = statement.condition.get_conjuncts() if isinstance(statement, syntax.Achieve) else ()
    return [procedure for goal in goals for procedure in context.library.find_relevant(Invocation.ACHIEVES, goal)]


def _is_robot_neutral(root: syntax.Statement, context: Context) -> bool:
    """Return whether all steps that `root` may lead to come from a planner, so that no procedure selects a robot."""
    robots = set(context.resources.robots)
    pending, visited = [root], set[str]()
    while pending:
        for statement in pending.pop().walk_statements():
            procedures = _list_procedures(statement, context)
            choices = (objects for procedure in procedures for objects in procedure.choose.values())
            if not isinstance(statement, _ROBOT_NEUTRAL_STATEMENTS) or not all(map(robots.isdisjoint, choices)):
                return False
            pending += [procedure.body for procedure in procedures if procedure.name not in visited]
            visited.update(procedure.name for procedure in procedures)
    return True
