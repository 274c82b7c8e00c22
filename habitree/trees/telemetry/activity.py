"""Serializes what the robots are doing: their steps, intentions and plans."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from py_trees.behaviour import Behaviour

from habitree.behaviours.nodes.base import RUNNING
from habitree.behaviours.nodes.step_tree import StepTree
from habitree.behaviours.plans.plan_executor import PlanExecutor
from habitree.behaviours.runtime.context import Context
from habitree.behaviours.runtime.decision_log import StepRecord
from habitree.domains.logic.state import format_atom
from habitree.domains.plans.plan import Plan
from habitree.trees.intention import Intention, Progress

MAX_PLANNED_STEPS = 24  # of one plan
FINISHED_STEP_COUNT = 4  # in the excerpt of a decomposition
MAX_DEPTH = 8  # of the tasks above a step in that excerpt

Json = dict[str, Any]


def serialize_step(record: StepRecord) -> Json:
    """Return `record` as JSON. `why` is the reason for its expert, and `reason` the cause of its failure."""
    return {
        "name": str(record.step),
        "agents": record.step.agents,
        "is_decision": bool(record.step.robots),
        "expert": record.expert,
        "why": record.rationale,
        "start": record.start_time,
        "end": record.end_time,
        "outcome": record.outcome.value if record.outcome else None,
        "reason": record.reason,
    }


def serialize_intention(intention: Intention) -> Json:
    """Return the state of `intention` as JSON."""
    goal = intention.goal
    return {
        "id": goal.id,
        "name": intention.name,
        "priority": goal.priority,
        "progress": goal.progress.value,
        "reason": goal.reason,
        "resources": sorted(intention.resources),
        "robots": intention.assigned_robots,
        "deadline": goal.deadline,
        "is_late": goal.is_late,
    }


def describe_activity(context: Context, intentions: Sequence[Intention]) -> Json:
    """Return the `robots`, `plans`, `branch_points` and `planned` steps of a frame. `intentions` are in tick order."""
    rows: dict[str, Json] = {robot: {"name": robot} for robot in context.resources.robots}
    plans, branch_points, planned, now = list[Json](), list[Json](), list[Json](), context.clock.now()
    for intention in (each for each in intentions if each.goal.progress is Progress.RUNNING):
        for node in _iterate_running(intention):
            if isinstance(node, StepTree):
                for row in (rows[robot] for robot in node.step.robots if robot in rows):
                    if "step" not in row or (node.record and not row["is_running"]):
                        row.update(_describe_goal(intention), **_describe_step(node))
            elif isinstance(node, PlanExecutor) and hasattr(node, "progress"):
                plans.append(_serialize_plan(node, intention))
                if node.selector:
                    branch_points.append({**node.selector.describe_branches(), "robots": intention.assigned_robots})
                planned += _list_planned_steps(node, now)
    idle_rows = {robot: row for robot, row in rows.items() if "goal" not in row}
    open_intentions = (each for each in intentions if not each.goal.is_over)
    for intention in sorted(open_intentions, key=lambda each: each.goal.progress is not Progress.RUNNING):
        for robot in idle_rows.keys() & intention.assigned_robots if idle_rows else ():
            idle_rows.pop(robot).update(_describe_goal(intention), waits_for=_describe_wait(intention))
    for robot, reason in context.availability.reasons.items():
        rows[robot]["waits_for"] = reason
    return {"robots": list(rows.values()), "plans": plans, "branch_points": branch_points, "planned": planned}


def _iterate_running(node: Behaviour) -> Iterator[Behaviour]:
    yield node
    if not isinstance(node, StepTree):
        for child in node.children:
            if child.status is RUNNING:
                yield from _iterate_running(child)


def _describe_goal(intention: Intention) -> Json:
    goal = intention.goal
    return {"goal": goal.name, "deadline": goal.deadline, "is_late": goal.is_late}


def _describe_step(tree: StepTree) -> Json:
    is_confirming = tree.record is not None and tree.has_skill_succeeded
    effect = tree.find_unconfirmed_effect() if is_confirming else None
    turn = "" if tree.unreported_status else tree.feedback_message or "waits for an earlier step"
    return {
        "step": tree.name,
        "is_running": tree.record is not None,
        "expert": tree.owner.expert,
        "why": tree.owner.rationale,
        "waits_for": f"waits to sense {effect}" if effect else "" if tree.record else turn,
    }


def _describe_wait(intention: Intention) -> str:
    """Return why `intention` runs no step: its reason, or else the node at which it stands."""
    *_, node = _iterate_running(intention)
    if isinstance(node, PlanExecutor) and not intention.goal.reason:
        return "waits for the next decision"
    if intention.goal.reason or node is intention or isinstance(node, StepTree):
        return intention.goal.reason or (f"waits for {node.name}" if node is not intention else "")
    return f"{node.name}: {node.feedback_message}" if node.feedback_message else node.name


def _iterate_unfinished(executor: PlanExecutor) -> Iterator[int]:
    return (index for index in range(len(executor.plan.steps)) if not executor.progress.is_finished(index))


def _list_planned_steps(executor: PlanExecutor, now: float) -> Iterator[Json]:
    """Yield the next steps of the plan, each at the earliest start that its predecessors allow."""
    plan = executor.plan
    end_times = {tree.index: max(now, tree.record.end_time) for tree in executor.started.trees if tree.record}
    pending = (index for index in _iterate_unfinished(executor) if index not in end_times)
    for index in islice(pending if plan.times else (), MAX_PLANNED_STEPS):
        start = max([now, *(end_times.get(earlier, now) for earlier in plan.predecessors[index])])
        end_times[index] = start + plan.times[index][1] - plan.times[index][0]
        yield serialize_step(StepRecord(plan.steps[index], executor.expert, "", start, end_times[index]))


def _serialize_plan(executor: PlanExecutor, intention: Intention) -> Json:
    return {
        "goal": intention.name,
        "robots": intention.assigned_robots,
        "expert": executor.expert,
        "why": executor.rationale,
        "rules": executor.plan.rules,
        "step_count": len(executor.plan.steps),
        "decomposition": _list_decomposition(executor),
    }


@lru_cache(32)
def _index_actions(plan: Plan) -> Mapping[int, int]:
    """Return the index in the decomposition of each step of `plan`."""
    return {branch.step: index for index, branch in enumerate(plan.decomposition) if branch.step is not None}


def _list_decomposition(executor: PlanExecutor) -> list[Json]:
    """Return the steps around the current one, in depth-first order with the tasks that contain them."""
    plan, progress = executor.plan, executor.progress
    running = {tree.index for tree in executor.started.trees if tree.record}
    first = max(0, next(_iterate_unfinished(executor), len(plan.steps)) - FINISHED_STEP_COUNT)
    branch_indices = _index_actions(plan) if plan.decomposition else {}
    roots: dict[Any, Any] = {}  # nested by the branch index of a task; a step's key is its index in a tuple
    for index in sorted({*range(first, min(first + MAX_PLANNED_STEPS, len(plan.steps))), *running}):
        ancestors, position = [], branch_indices.get(index)
        while position is not None and (position := plan.decomposition[position].parent) is not None:
            ancestors.append(position)
        level = roots
        for ancestor in reversed(ancestors[:MAX_DEPTH]):
            level = level.setdefault(ancestor, {})
        level[index,] = "done" if progress.is_finished(index) else "running" if index in running else "planned"

    def iterate_rows(level: dict[Any, Any], depth: int) -> Iterator[Json]:
        for key, content in level.items():
            if isinstance(key, tuple):
                yield {"depth": depth, "name": str(plan.steps[key[0]]), "status": content}
            else:
                task = plan.decomposition[key]
                yield {"depth": depth, "name": format_atom(task.call), "method": task.method or ""}
                yield from iterate_rows(content, depth + 1)

    return list(iterate_rows(roots, 0))
