"""The JSON form of a plan in a journal."""

from dataclasses import replace
from typing import Any

from habitree.common.errors import InputError, describe_unknown
from habitree.domains.logic.state import Call, Changes, GroundAtom, State, format_atom
from habitree.domains.model.actions import Prediction, Step
from habitree.domains.model.problem import Problem
from habitree.domains.plans.plan import Branch, ExecutedStep, Link, LinkKind, Plan, StepAnalysis


def encode_changes(changes: Changes) -> list[Any]:
    """Return `changes` as pairs of an atom and its value."""
    return list(changes.items())


def decode_changes(pairs: list[Any]) -> Changes:
    """Return the inverse of `encode_changes`."""
    return {GroundAtom(tuple(atom)): value for atom, value in pairs}


def encode_plan(plan: Plan) -> dict[str, Any]:
    """Return what a repair needs of `plan`. Of its start state, that is only the atoms that its steps use."""
    atoms = (atom for reads, prediction in plan.analyses for atom in (*reads, *prediction.changes))
    return {
        "start": encode_changes({atom: plan.start.get(atom) for atom in atoms}),
        "steps": [
            (step.call, encode_changes(reads), encode_changes(prediction.changes), prediction.duration, prediction.cost)
            for step, (reads, prediction) in zip(plan.steps, plan.analyses, strict=True)
        ],
        "times": plan.times,
        "links": [(link.before, link.after, link.kind.value, link.atom, link.value) for link in plan.links],
        "branches": [(b.call, b.parent, b.method, b.step, b.subtask_index) for b in plan.decomposition],
        "history": [
            (
                step.call, encode_changes(step.changes), encode_changes(step.previous_values),
                step.owner, dict(step.finished_tasks), step.is_abandoned,
            )
            for step in plan.history
        ],
        "started_tasks": sorted(plan.started_tasks),
    }  # fmt: skip


def decode_plan(encoded: dict[str, Any], problem: Problem, facts: State) -> Plan:
    """Return the plan that `encode_plan` has encoded. `facts` supplies the rest of its start state.

    Raises:
        InputError: `problem` lacks one of its actions, tasks or methods, or a method has other subtasks.
    """
    start = facts.copy()
    start.apply_changes(decode_changes(encoded["start"]))
    plan = Plan(
        steps=[decode_step(step[0], problem) for step in encoded["steps"]],
        links=[
            Link(before, after, LinkKind(kind), GroundAtom(tuple(atom)), value)
            for before, after, kind, atom, value in encoded["links"]
        ],
        times=[(start_time, end_time) for start_time, end_time in encoded["times"]],
        decomposition=[Branch(Call(tuple(call)), *fields) for call, *fields in encoded["branches"]],
        start=start,
        analyses=[
            StepAnalysis(decode_changes(reads), Prediction(decode_changes(changes), duration, cost))
            for _, reads, changes, duration, cost in encoded["steps"]
        ],
        history=[
            ExecutedStep(
                Call(tuple(call)), decode_changes(changes), decode_changes(previous_values), owner,
                {name: Call(tuple(task)) for name, task in tasks.items()}, is_abandoned,
            )
            for call, changes, previous_values, owner, tasks, is_abandoned in encoded["history"]
        ],
        started_tasks=frozenset(encoded["started_tasks"]),
    )  # fmt: skip
    _check_methods(plan, problem)
    return replace(plan, is_restored=True)


def decode_step(call: list[str], problem: Problem) -> Step:
    """Return the step of `call`, or raise InputError if `problem` has no such action."""
    if (action := problem.actions.get(call[0])) is None:
        raise InputError(describe_unknown("action", call[0], problem.actions))
    if len(action.params) != len(call) - 1:
        raise InputError(f"{format_atom((action.name, *action.params))} cannot take {len(call) - 1} arguments")
    return problem.create_step(Call(tuple(call)))


def _check_methods(plan: Plan, problem: Problem) -> None:
    for branch, children in zip(plan.decomposition, plan.children, strict=True):
        if branch.step is not None:
            continue
        if (task := problem.tasks.get(branch.call[0])) is None or len(task.params) != len(branch.call) - 1:
            raise InputError(f"there is no task for {format_atom(branch.call)}")
        subtasks = next((method.subtasks for method in task.methods if method.name == branch.method), None)
        names = dict(enumerate(pattern[0] for pattern in subtasks or ()))
        if subtasks is None or any(
            names.get(child.subtask_index) != child.call[0] for child in map(plan.decomposition.__getitem__, children)
        ):
            raise InputError(f"the method {branch.method} of {task.name} has changed")
