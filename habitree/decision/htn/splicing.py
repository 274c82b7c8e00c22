"""Assembling a repaired plan from the branches that are kept and those that replace the others."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from habitree.domains.logic.state import Call, State
from habitree.domains.model.actions import Step
from habitree.domains.model.problem import Problem
from habitree.domains.plans.plan import Branch, ExecutedStep, Plan, StepAnalysis
from habitree.domains.plans.plan_builder import build_plan

type NodeKey = int | tuple[int | None, int]
"""The index of a branch of the old plan; or the index of a replaced task, and that of a branch of its replacement."""


class Node(NamedTuple):
    """A branch of the old plan or of a replacement.

    Attributes:
        key: Its unique key.
        parent_key: The key of its parent, or None for a call of the mission.
        branch: Its call, method and position among its siblings.
        is_started: Whether it is a task whose guard is no longer monitored.
        is_pending: Whether it is a step to execute, or a task without subtasks that is still to be reached.
        step: The step of an action.
        analysis: The analysis of a step to execute.
    """

    key: NodeKey
    parent_key: NodeKey | None
    branch: Branch
    is_started: bool
    is_pending: bool
    step: Step | None = None
    analysis: StepAnalysis | None = None


class Owner(NamedTuple):
    """The node under which an executed step is kept, and whether that node's decomposition lacks the step."""

    key: NodeKey | None
    is_abandoned: bool


def assemble_repaired_plan(
    problem: Problem, facts: State, nodes: Sequence[Node], executed: Sequence[tuple[ExecutedStep, Owner]]
) -> Plan:
    """Return the plan of the pending nodes and their ancestors.

    Args:
        problem: The problem that the plan solves.
        facts: The facts from which the pending steps work.
        nodes: The nodes in order of execution, parents before their children.
        executed: The plan's history. A step whose owner has no pending node passes to the nearest ancestor that has.
    """
    remaining: set[NodeKey | None] = set()
    for node in reversed(nodes):
        if node.is_pending or node.key in remaining:
            remaining.update((node.key, node.parent_key))
    branches: list[Branch] = []
    analysed_steps: dict[int, tuple[Step, StepAnalysis]] = {}
    started_tasks: set[int] = set()
    positions: dict[NodeKey | None, tuple[int | None, Mapping[str, Call]]] = {None: (None, {})}
    for key, parent_key, (call, _, method, _, subtask_index), is_started, _, step, analysis in nodes:
        parent, finished_tasks = positions[parent_key]
        if key not in remaining:
            positions[key] = parent, finished_tasks if step else {**finished_tasks, call[0]: call}
            continue
        if is_started:
            started_tasks.add(len(branches))
        positions[key] = len(branches), {}
        branches.append(Branch(call, parent, method, len(analysed_steps) if step else None, subtask_index))
        if step and analysis:
            analysed_steps[len(analysed_steps)] = step, analysis
    history = []
    for executed_step, (owner_key, is_abandoned) in executed:
        owner, tasks = positions[owner_key]
        tasks, is_abandoned = {**tasks, **executed_step.finished_tasks}, is_abandoned and not tasks
        history.append(executed_step._replace(owner=owner, finished_tasks=tasks, is_abandoned=is_abandoned))
    plan = build_plan(problem, facts, branches, analysed_steps=analysed_steps)
    return replace(plan, history=history, started_tasks=frozenset(started_tasks))
