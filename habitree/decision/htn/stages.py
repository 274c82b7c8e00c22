"""Stages, the compiled steps of a method, and the reconstruction of a decomposition from executed stages."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from habitree.domains.logic.state import Atom
from habitree.domains.plans.plan import Branch

ACTION, TASK, TEST, FORK, JOIN = range(5)

Thread = tuple[int, ...]
"""A position in a task network: the subtask index within each enclosing partially ordered method."""


@dataclass(slots=True, eq=False)
class Stage:
    """One compiled step of a method.

    `run(state, env, tick)` returns `(call, env, state)`: an iterator of these if the stage `is_branching`, and
    otherwise one or None. An ACTION has been applied to the returned state. A TASK remains to be decomposed. A TEST has
    no call. A FORK has a tuple of calls that may interleave, and its `next` is the JOIN that waits for them. A variable
    is bound in the first stage that uses it, and removed from `env` after the last.
    """

    kind: int
    run: Callable[..., Any]
    is_branching: bool = False
    subtask_index: int | None = None  # among the method's subtasks; None for an action that is called as a task
    next: "Stage | None" = None
    pattern: Atom = ()  # the call of an ACTION or a TASK, with the method's variables
    is_recursive: bool = False  # whether it calls the task of its own method, after another subtask
    method: str | None = None  # set on the first stage only
    cost: float | None = 0.0  # of the action; None if it depends on the state or the arguments
    penalty: float = 0.0  # for using the method
    min_cost: float = 0.0  # lower bound for the rest of the method, including this stage
    min_size: float = 0.0  # likewise, as a count of methods and actions
    is_exclusive: bool = False  # whether other tasks must not interleave between this stage and the next
    # of a TASK, called like `run`: the mask of the facts that it must not delete, because it cannot restore them
    get_protected_mask: Callable[..., int] | None = None
    threads: "tuple[tuple[Stage, tuple[int, ...]], ...]" = ()  # of a JOIN: each subtask's stage and predecessors


Event = tuple[Stage, tuple[Any, Any, int]]
"""An executed stage, and the `(call, env, state)` that it returned."""

Trail = tuple[Any, ...] | None
"""The path to a state: (previous trail, stage, result), or (previous trail, None, trail of a finished task)."""


class Solution(NamedTuple):
    """A decomposition whose tasks do not interleave.

    Attributes:
        events: The executed stages, in order.
        cyclic_tasks: The names of its tasks that the search called again, within themselves, in an unchanged state.
    """

    events: list[Event]
    cyclic_tasks: set[str]


def flatten_trail(trail: Trail) -> list[Event]:
    """Return the events of `trail` in execution order."""
    events: list[Event] = []
    pending = [trail]
    while pending:
        trail = pending.pop()
        while trail is not None:
            trail, stage, detail = trail
            if stage is None:
                pending.append(trail)
                trail = detail
            else:
                events.append((stage, detail))
    return events[::-1]


def pass_call(state: int, call: Atom, tick: object) -> tuple[Atom, tuple[()], int]:
    """Return `call` and `state` unchanged, as the result of a stage that binds nothing."""
    return call, (), state


def build_decomposition(events: Iterable[tuple[Stage, Any, Thread]]) -> list[Branch]:
    """Return the branches of the decomposition that the executed stages in `events` form, in execution order."""
    branches: list[list[Any]] = []
    open_tasks: dict[Thread, list[int | None]] = {(): [None]}  # the unfinished tasks of each thread
    step_count = 0
    for stage, call, thread in events:
        unfinished = open_tasks[thread]
        parent = unfinished[-1] if stage.next is not None and stage.kind != FORK else unfinished.pop()
        if stage.method is not None and parent is not None:
            branches[parent][2] = stage.method
        if stage.kind == TASK:
            unfinished.append(len(branches))
            branches.append([call, parent, None, None, stage.subtask_index])
        elif stage.kind == ACTION:
            if stage.subtask_index is None and parent is not None:
                branches[parent][3] = step_count
            else:
                branches.append([call, parent, None, step_count, stage.subtask_index])
            step_count += 1
        elif stage.kind == FORK:
            open_tasks.update({(*thread, index): [parent] for index in range(len(call))})
    return list(map(Branch._make, branches))
