"""A partial decomposition with its simulated facts and cost, which can be extended and rolled back."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from habitree.decision.habits.matcher import Poll
from habitree.decision.habits.task_rule import TaskRule
from habitree.domains.logic.state import Call, Changes, State
from habitree.domains.model.actions import Prediction, Step
from habitree.domains.model.problem import Problem, StateAfterAction
from habitree.domains.plans.plan import Branch

MAX_BRANCHES = 200_000  # beyond that, the rules are taken to loop


class DeadEndError(Exception):
    """No rule leads on from the current call."""


class Entry(NamedTuple):
    """A branch, the `cost` and `step_count` up to and including it, and for a task the `fingerprint` before it."""

    branch: Branch
    rule: TaskRule | None
    changes: Changes
    undo: Changes
    cost: float
    step_count: int
    fingerprint: int


class Simulation:
    """The branches so far, in order of execution. Methods that check a condition raise DeadEndError if it fails.

    Args:
        problem: The goal and the cost estimates.
        start: The facts before the first branch, which are not modified.
        poll: Called for each task. It may raise to enforce the budget.

    Attributes:
        entries: The branches.
        state: The facts after them.
    """

    def __init__(self, problem: Problem, start: State, poll: Poll) -> None:
        self.entries: list[Entry] = []
        self.state = start.copy()
        self._problem, self._poll = problem, poll
        self._seen: set[tuple[Call, int]] = set()  # each task's call and fingerprint, discarded ones included
        self._steps: dict[Call, Step] = {}

    @property
    def branches(self) -> list[Branch]:
        """The decomposition."""
        return [entry.branch for entry in self.entries]

    @property
    def cost(self) -> float:
        """The estimated cost of the steps, with the penalties that do not depend on their timing or sequence."""
        return self.entries[-1].cost if self.entries else 0.0

    def add_step(self, call: Call, parent: int | None, subtask_index: int) -> None:
        """Execute the action `call`, which is the subtask at `subtask_index` of the branch `parent`."""
        step, social, step_count = self._get_step(call), self._problem.social, self._count_steps()
        if not self._has_valid_types(call) or (prediction := step.predict_result(self.state)) is None:
            raise DeadEndError
        undo = self.state.apply_changes(prediction.changes)
        cost = self.cost + self._adjust_cost(step, prediction)
        cost += social.compute_state_penalty(self.state) if social.states else 0.0
        branch = Branch(call, parent, None, step_count, subtask_index)
        self.entries.append(Entry(branch, None, prediction.changes, undo, cost, step_count + 1, 0))

    def add_task(self, branch: Branch, rule: TaskRule | None) -> None:
        """Begin the task `branch`, which `rule` has decomposed, or else the planner."""
        cost = self.cost + self._problem.social.last_resort.get((branch.call[0], str(branch.method)), 0.0)
        self.entries.append(Entry(branch, rule, {}, {}, cost, self._count_steps(), self.state.fingerprint))
        self._seen.add((branch.call, self.state.fingerprint))
        self._poll()

    def add_subtree(self, branches: Iterable[Branch], parent: int | None, subtask_index: int) -> None:
        """Add the decomposition `branches` of one call, as the subtask at `subtask_index` of the branch `parent`."""
        offset = len(self.entries)
        for branch in branches:
            if branch.parent is not None:
                parent, subtask_index = offset + branch.parent, branch.subtask_index
            if branch.method is None:
                self.add_step(branch.call, parent, subtask_index)
            else:
                self.add_task(Branch(branch.call, parent, branch.method, None, subtask_index), None)

    def remove_entries(self, size: int) -> Sequence[Entry]:
        """Roll back to the first `size` entries, and return the others."""
        removed = self.entries[size:]
        del self.entries[size:]
        if undo := {atom: value for entry in reversed(removed) for atom, value in entry.undo.items()}:
            self.state.apply_changes(undo)
        return removed

    def restore_entries(self, removed: Sequence[Entry]) -> None:
        """Undo the call of `remove_entries` that returned `removed`."""
        self.state.apply_changes({atom: value for entry in removed for atom, value in entry.changes.items()})
        self.entries += removed

    def check_task(self, call: Call, parent: int | None) -> None:
        """Check the types of `call`, and that no task from the branch `parent` up has the same call and facts."""
        if len(self.entries) > MAX_BRANCHES or not self._has_valid_types(call):
            raise DeadEndError
        fingerprint = self.state.fingerprint
        while parent is not None and (call, fingerprint) in self._seen:
            entry = self.entries[parent]
            if entry.fingerprint == fingerprint and entry.branch.call == call:
                raise DeadEndError
            parent = entry.branch.parent

    def check_goal(self) -> None:
        """Check that the goal holds, if the problem has one."""
        if goal := self._problem.done:
            last_call = next((entry.branch.call for entry in reversed(self.entries) if not entry.branch.method), None)
            if not goal.evaluate(StateAfterAction(self.state, last_call) if last_call else self.state, {}):
                raise DeadEndError

    def estimate_step_cost(self, call: Call) -> float:
        """Return the cost of the action `call` in the current facts, without checking its precondition.

        Raises:
            UndefinedError: A number is undefined.
        """
        if self._problem.cost_estimates:
            return self._adjust_cost(step := self._get_step(call), step.compute_outcome(self.state))
        action = self._problem.actions[call[0]]
        cost = (action.cost or action.duration).evaluate(self.state, dict(zip(action.params, call[1:], strict=True)))
        if not cost >= 0:
            raise DeadEndError
        return float(cost)

    def _has_valid_types(self, call: Call) -> bool:
        schema = self._problem.actions.get(call[0]) or self._problem.tasks[call[0]]
        return all(map(self.state.objects.has_member, schema.params.values(), call[1:]))

    def _count_steps(self) -> int:
        return self.entries[-1].step_count if self.entries else 0

    def _get_step(self, call: Call) -> Step:
        return self._steps.get(call) or self._steps.setdefault(call, self._problem.create_step(call))

    def _adjust_cost(self, step: Step, prediction: Prediction) -> float:
        estimates = self._problem.cost_estimates
        return (estimates.adjust_prediction(step, prediction) if estimates else prediction).cost
