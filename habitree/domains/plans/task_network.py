"""The calls that remain of a mission, with their order."""

from collections.abc import Sequence
from typing import NamedTuple

from habitree.domains.logic.state import Call
from habitree.domains.model.tasks import Method


class TaskNetwork(NamedTuple):
    """Partially ordered calls of tasks and actions.

    Attributes:
        calls: The calls, in written order.
        predecessors: For each call, a bit mask of the indices that must end before it. None means a total order.
        focus: The index ranges of the tasks that were decomposed since the last step, outermost first. The next call
            comes from the last range, so that no other task acts between a method's precondition and its first step.
    """

    calls: tuple[Call, ...] = ()
    predecessors: tuple[int, ...] | None = None
    focus: tuple[range, ...] = ()

    def list_ready_indices(self) -> Sequence[int]:
        """Return the indices of the calls that may come next."""
        if (masks := self.predecessors) is None:
            return (0,) if self.calls else ()
        return [index for index in (self.focus[-1] if self.focus else range(len(masks))) if not masks[index]]

    def replace_call(self, index: int, method: Method | None = None, subtasks: Sequence[Call] = ()) -> "TaskNetwork":
        """Return the network in which the ready call at `index` is decomposed by `method`, or else is executed."""
        calls, count = (*self.calls[:index], *subtasks, *self.calls[index + 1 :]), len(subtasks)
        is_ordered = method is None or method.ordering is None
        if self.predecessors is None and is_ordered:
            return TaskNetwork(calls)
        lower_bits, subtask_bits = (1 << index) - 1, (1 << count) - 1 << index
        masks = [
            mask & lower_bits | (subtask_bits if mask >> index & 1 else 0) | mask >> index + 1 << index + count
            for mask in self.predecessors or _build_chain(len(self.calls))
        ]
        own_masks = _build_chain(count)
        if method and not is_ordered:
            own_masks = [sum(1 << earlier for earlier in indices) for indices in method.subtask_predecessors]
        masks[index : index + 1] = [mask << index for mask in own_masks]
        if masks == _build_chain(len(masks)):
            return TaskNetwork(calls)
        focus = [range(each.start, each.stop + count - 1) for each in self.focus] if method else []
        if method and not method.has_hddl_semantics:
            focus.append(range(index, index + count))
        return TaskNetwork(calls, tuple(masks), tuple(dict.fromkeys(filter(None, focus))))


def _build_chain(call_count: int) -> list[int]:
    return [(1 << index) - 1 for index in range(call_count)]
