"""Builds the plan of consecutive moves of a policy, whose tasks may have begun before them and may end after them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from habitree.domains.logic.overlay import Overlay
from habitree.domains.logic.state import Call, State
from habitree.domains.model.actions import Step
from habitree.domains.model.human_beliefs import is_telling
from habitree.domains.model.problem import Problem
from habitree.domains.model.uncertainty import Observation
from habitree.domains.plans.ordering import Indices
from habitree.domains.plans.plan import Branch, Plan, StepAnalysis
from habitree.domains.plans.plan_builder import analyse_step, schedule_steps
from habitree.domains.plans.policy import Move


@dataclass(frozen=True, eq=False)
class Frame:
    """A call in a decomposition: subtask number `subtask_index` of `parent`, which `parent_method` decomposes."""

    call: Call
    subtask_index: int
    parent: "Frame | None" = None
    parent_method: str | None = None


def apply_move(frames: Sequence[Frame], move: Move) -> Sequence[Frame]:
    """Return the frames of a task network's calls after `move`."""
    if (index := move.call_index) is None:
        return frames
    method, subtasks = move.choice or (None, ())
    children = (Frame(call, subtask_index, frames[index], method) for subtask_index, call in enumerate(subtasks))
    return (*frames[:index], *children, *frames[index + 1 :])


def build_segment(
    problem: Problem, start: State, frames: Sequence[Frame], events: Iterable[Move | Observation]
) -> tuple[Plan, Sequence[Frame]]:
    """Build and schedule the plan of `events`.

    Args:
        problem: The problem that the policy solves.
        start: The state before the first event.
        frames: The frames of the task network before the first event.
        events: The moves. An observation counts among the changes of the step before it.

    Returns:
        The plan, and the frames after it.

    Raises:
        ValueError: A step is not applicable.
    """
    branches, indices, started = list[Branch](), dict[Frame | None, int](), set[int]()
    steps, analyses, values = list[Step](), list[StepAnalysis](), Overlay(start, {})
    inserted_steps: dict[int, Indices] = {}

    def add_branch(frame: Frame, method: str | None, step_index: int | None) -> None:
        chain = [(frame, method, step_index)]
        while (parent := chain[-1][0].parent) and parent not in indices:
            chain.append((parent, chain[-1][0].parent_method, None))
        started.update(range(len(branches), len(branches) + len(chain) - 1))
        for each, name, index in reversed(chain):
            indices[each] = len(branches)
            branches.append(Branch(each.call, indices.get(each.parent), name, index, each.subtask_index))

    for event in events:
        if isinstance(event, Observation):
            changes = problem.uncertainty.resolve_facts(values, event)
            analyses[-1].prediction.changes.update(changes)
            values.changes.update(changes)
            continue
        if event.call_index is not None:
            method = event.choice and event.choice.method
            add_branch(frames[event.call_index], method, None if event.choice else len(steps))
            frames = apply_move(frames, event)
        elif problem.mission or (problem.belief_model and is_telling(event.call)):
            inserted_steps[len(branches)] = (*inserted_steps.get(len(branches), ()), len(steps))
        else:
            add_branch(Frame(event.call, len(branches)), None, len(steps))
        if event.choice is None:
            steps.append(step := problem.create_step(event.call))
            if (analysis := analyse_step(step, values)) is None:
                raise ValueError(f"{step} cannot be done: {step.explain_failure(values)}")
            analyses.append(analysis)
            values.changes.update(analysis.prediction.changes)
    plan = schedule_steps(problem, start, branches, steps, analyses, inserted_steps)
    terms = dict(plan.terms)
    for index in started if "last_resort" in terms else ():  # an earlier segment has paid for these methods
        terms["last_resort"] -= problem.social.last_resort.get(
            (branches[index].call[0], str(branches[index].method)), 0
        )
    return replace(plan, terms=terms, started_tasks=frozenset(started)), frames
