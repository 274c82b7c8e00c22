"""The execution state of a plan."""

from collections.abc import Hashable
from typing import NamedTuple

from habitree.domains.plans.plan import Plan


class PlanProgress(NamedTuple):
    """Which steps of `plan` have finished. It is immutable, so a planner in another thread may read it.

    Attributes:
        plan: The plan.
        prefix_length: The steps with a lower index have all finished.
        out_of_order: The indices of the other finished steps.
    """

    plan: Plan
    prefix_length: int = 0
    out_of_order: frozenset[int] = frozenset()

    @property
    def is_complete(self) -> bool:
        """Whether every step has finished."""
        return self.prefix_length == len(self.plan.steps)

    def is_finished(self, index: int) -> bool:
        """Return whether the step at `index` has finished."""
        return index < self.prefix_length or index in self.out_of_order

    def is_ready(self, index: int) -> bool:
        """Return whether every predecessor of the step at `index` has finished."""
        return index <= self.prefix_length or all(map(self.is_finished, self.plan.predecessors[index]))

    def list_finished(self) -> list[int]:
        """Return the indices of the finished steps, in ascending order."""
        return [*range(self.prefix_length), *sorted(self.out_of_order)]

    def list_remaining(self) -> list[int]:
        """Return the indices of the unfinished steps, in ascending order."""
        return [index for index in range(self.prefix_length, len(self.plan.steps)) if index not in self.out_of_order]

    def with_finished(self, index: int) -> "PlanProgress":
        """Return the progress after the unfinished step at `index` has finished."""
        prefix_length, out_of_order = self.prefix_length, {index, *self.out_of_order}
        while prefix_length in out_of_order:
            out_of_order.remove(prefix_length)
            prefix_length += 1
        return PlanProgress(self.plan, prefix_length, frozenset(out_of_order))

    def with_external_action(self, call: Hashable) -> "PlanProgress":
        """Return the progress after `call` was executed outside the plan.

        If `call` is the next step of a robot, that step is finished, and so are the humans' steps that precede it.
        """
        steps, progress = self.plan.steps, self
        next_indices = (
            next((index for index in stream if steps[index].robots and not self.is_finished(index)), None)
            for stream in self.plan.streams.values()
        )
        pending = [index for index in next_indices if index is not None and steps[index].call == call][:1]
        while pending:
            if not progress.is_finished(index := pending.pop()):
                progress = progress.with_finished(index)
                pending += [other for other in self.plan.predecessors[index] if not steps[other].robots]
        return progress


class StepResult(NamedTuple):
    """The success or failure of one step, a robot's or a human's, and the `progress` of its plan afterwards."""

    call: Hashable
    succeeded: bool
    progress: PlanProgress
