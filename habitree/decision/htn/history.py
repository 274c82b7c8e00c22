"""Execution history: the executed steps of a plan, grouped by task."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from habitree.domains.logic.state import Call, Changes
from habitree.domains.plans.plan import Branch, ExecutedStep
from habitree.domains.plans.progress import PlanProgress


class ExecutionHistory:
    """Projects the progress of a plan onto its decomposition.

    Attributes:
        is_remaining: For each branch, whether some of it is unfinished.
        is_started: For each branch, whether some of it has finished.
    """

    def __init__(self, progress: PlanProgress) -> None:
        plan = progress.plan
        self._progress, self._branches = progress, plan.decomposition
        self.is_remaining = [False] * len(self._branches)
        self.is_started = [index in plan.started_tasks for index in range(len(self._branches))]
        passed_tasks = _find_passed_tasks(progress)
        for index in reversed(range(len(self._branches))):
            _, parent, _, step, _ = self._branches[index]
            if step is not None:
                self.is_started[index] = progress.is_finished(step)
                self.is_remaining[index] = not self.is_started[index]
            elif not plan.children[index]:
                self.is_remaining[index] = index not in passed_tasks
            if parent is not None:
                self.is_remaining[parent] |= self.is_remaining[index]
                self.is_started[parent] |= self.is_started[index]

    @cached_property
    def steps(self) -> list[ExecutedStep]:
        """The executed steps that a new decomposition must not repeat, in order.

        A task that ends with a call of itself is a loop. The steps of its finished iterations are left out,
        since the domain requires them again in each iteration.
        """
        branches, loop_starts = self._branches, self._find_loop_starts()
        owners: dict[int | None, tuple[int | None, Mapping[str, Call]]] = {None: (None, {})}
        for index, branch in enumerate(branches):
            if branch.step is None:
                owner, tasks = owners[branch.parent]
                finished_tasks = {**tasks, branch.call[0]: branch.call}
                owners[index] = (index, {}) if self.is_remaining[index] else (owner, finished_tasks)
        steps = []
        for index, step in self._iterate_executed():
            if index >= loop_starts[step.owner]:
                owner, tasks = owners[step.owner]
                steps.append(step._replace(owner=owner, finished_tasks={**tasks, **step.finished_tasks}))
        return steps

    def _iterate_executed(self) -> Iterator[tuple[int, ExecutedStep]]:
        """Yield each executed step with its branch index. One from before a repair has the index of its owner."""
        plan = self._progress.plan
        yield from ((step.owner or 0, step) for step in plan.history)
        values: Changes = dict(plan.start.items())
        for index, branch in enumerate(self._branches):
            if branch.step is not None:
                changes = plan.analyses[branch.step].prediction.changes
                if self.is_started[index]:
                    previous_values = {atom: values.get(atom) for atom in changes}
                    yield index, ExecutedStep(branch.call, changes, previous_values, branch.parent, {})
                values.update(changes)

    def _find_loop_starts(self) -> dict[int | None, int]:
        """Return for each task the branch index at which the current iteration of the loops around it begins."""
        branches, enclosing = self._branches, find_enclosing_tasks(self._branches)
        children = self._progress.plan.children
        step_indices = (index for index, branch in enumerate(branches) if branch.step is not None)
        next_step = next((index for index in step_indices if self.is_remaining[index]), len(branches))
        recursive_calls: dict[int, int] = {}
        tail_roots: list[int] = []  # by branch: the outermost task that ends with it
        for index, branch in enumerate(branches):
            parent = branch.parent
            tail_roots.append(tail_roots[parent] if parent is not None and children[parent][-1] == index else index)
            is_reached = index < next_step or self.is_started[index]
            caller = enclosing[parent].get(branch.call[0]) if is_reached else None
            if caller is not None and tail_roots[index] <= caller and branches[caller].call == branch.call:
                recursive_calls[caller] = index
        starts: dict[int | None, int] = {None: 0}
        for index, branch in enumerate(branches):
            starts[index] = max(starts[branch.parent], recursive_calls.get(index, 0))
        return starts


def _find_passed_tasks(progress: PlanProgress) -> set[int]:
    """Return the tasks without steps that execution has passed, so that their guards are no longer monitored.

    A later step that another agent finishes out of order does not pass such a task. The next step of its parent does.
    After the parent's last step, any later step does, once the parent's steps have all finished.
    """
    branches, passed = progress.plan.decomposition, set[int]()
    is_first_finished: dict[int | None, bool] = {}  # by branch: of the first step among its visited descendants
    unfinished: set[int | None] = set()
    stepless: dict[int, tuple[bool | None, bool]] = {}  # whether the parent's next step, and any later one, finished
    is_later_finished = is_in_prefix = False
    for index in reversed(range(len(branches))):
        _, parent, _, step, _ = branches[index]
        if step is not None:
            is_first_finished[index] = progress.is_finished(step)
            is_later_finished |= is_first_finished[index]
            is_in_prefix |= step < progress.prefix_length
        if index in is_first_finished:
            is_first_finished[parent] = is_first_finished[index]
            if index in unfinished or not is_first_finished[index]:
                unfinished.add(parent)
        elif is_in_prefix:
            passed.add(index)
        else:
            stepless[index] = is_first_finished.get(parent), is_later_finished
    for index, (is_next_finished, is_later_finished) in reversed(stepless.items()):
        if (parent := branches[index].parent) in stepless:
            is_passed = parent in passed
        elif is_next_finished is None:
            is_passed = is_later_finished and parent not in unfinished
        else:
            is_passed = is_next_finished
        if is_passed:
            passed.add(index)
    return passed


def find_enclosing_tasks(branches: Sequence[Branch]) -> dict[int | None, Mapping[str, int]]:
    """Return for each task, and for None, the index of the innermost task of each name around it, itself included."""
    enclosing: dict[int | None, Mapping[str, int]] = {None: {}}
    for index, branch in enumerate(branches):
        if branch.step is None:
            enclosing[index] = {**enclosing[branch.parent], branch.call[0]: index}
    return enclosing
