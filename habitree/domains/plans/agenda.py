"""The agenda of a policy in execution: the calls that remain, the tasks around them, and the finished steps."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from habitree.domains.logic.state import Call, Changes
from habitree.domains.model.problem import Problem
from habitree.domains.plans.policy import Move
from habitree.domains.plans.task_network import TaskNetwork


class StartedTask(NamedTuple):
    """A task that has been decomposed. `parent` is the index of the task around it, or None for the mission."""

    call: Call
    parent: int | None


class FinishedStep(NamedTuple):
    """A step that has succeeded, with its `changes` and their `previous_values`. `owner` is the index of its task."""

    call: Call
    changes: Changes
    previous_values: Changes
    owner: int | None = None


class Agenda(NamedTuple):
    """What a new policy must do, and must not do again. It is independent of any policy, so a journal can store it.

    Attributes:
        network: The calls that remain.
        owners: For each of them, the index in `tasks` of the task whose subtask it is, or None.
        tasks: The tasks that have been decomposed, parents first.
        history: The finished steps that `network` no longer contains.
        early_steps: The finished steps that `network` still contains, because they have left the written order.
    """

    network: TaskNetwork
    owners: tuple[int | None, ...]
    tasks: tuple[StartedTask, ...] = ()
    history: tuple[FinishedStep, ...] = ()
    early_steps: tuple[FinishedStep, ...] = ()

    @classmethod
    def from_calls(cls, calls: tuple[Call, ...]) -> "Agenda":
        """Return the agenda at the start of the mission `calls`."""
        return cls(TaskNetwork(calls), (None,) * len(calls))

    def apply_moves(self, problem: Problem, moves: Iterable[Move], steps: Iterable[FinishedStep] = ()) -> "Agenda":
        """Return the agenda after `moves`. `steps` has an entry for each action among them."""
        network, owners, tasks, history = self.network, list(self.owners), list(self.tasks), list(self.history)
        remaining_steps = iter(steps)
        for call, index, choice in moves:
            if index is None:  # an inserted step, which a new policy inserts again only if it is needed
                next(remaining_steps)
            elif choice is None:
                network = network.replace_call(index)
                history.append(next(remaining_steps)._replace(owner=owners.pop(index)))
            else:
                method = problem.tasks[call[0]].get_method(choice.method)
                network = network.replace_call(index, method, choice.subtasks)
                tasks.append(StartedTask(call, owners[index]))
                owners[index : index + 1] = [len(tasks) - 1] * len(choice.subtasks)
        return Agenda(network, tuple(owners), tuple(tasks), tuple(history), self.early_steps)

    def list_unfinished_tasks(self) -> list[int]:
        """Return the indices of the tasks with a remaining call, innermost first."""
        unfinished = set(self.owners)
        for index in reversed(range(len(self.tasks))):
            if index in unfinished:
                unfinished.add(self.tasks[index].parent)
        return sorted((index for index in unfinished if index is not None), reverse=True)

    def restart_task(self, task_index: int) -> "Agenda":
        """Return the agenda in which an unfinished task is to be decomposed anew. Its finished steps become early."""
        subtree = {task_index}
        for index in range(task_index + 1, len(self.tasks)):
            if self.tasks[index].parent in subtree:
                subtree.add(index)
        merged = [index for index, owner in enumerate(self.owners) if owner in subtree]
        call, parent = self.tasks[task_index]
        network, kept = _merge_calls(self.network, merged, call)
        owners = tuple(parent if index == merged[0] else self.owners[index] for index in kept)
        history = tuple(step for step in self.history if step.owner not in subtree)
        early_steps = (*(step for step in self.history if step.owner in subtree), *self.early_steps)
        return Agenda(network, owners, self.tasks, history, early_steps)

    def restart_mission(self, calls: tuple[Call, ...]) -> "Agenda":
        """Return the agenda in which the mission `calls` is to be decomposed anew. All finished steps become early."""
        return Agenda.from_calls(calls)._replace(early_steps=(*self.history, *self.early_steps))


def _merge_calls(network: TaskNetwork, merged: Sequence[int], call: Call) -> tuple[TaskNetwork, list[int]]:
    """Return `network` with `call` in place of the calls at `merged`, and the old index of each of its calls."""
    kept = [index for index in range(len(network.calls)) if index not in merged[1:]]
    calls = tuple(call if index == merged[0] else network.calls[index] for index in kept)
    if network.predecessors is None:
        return TaskNetwork(calls), kept
    old_bits = [sum(1 << each for each in merged) if index == merged[0] else 1 << index for index in kept]
    masks = tuple(
        sum(1 << other for other, bits in enumerate(old_bits) if network.predecessors[index] & bits and other != own)
        for own, index in enumerate(kept)
    )
    return TaskNetwork(calls, masks), kept
