"""The node of the `choice` statement: a fallback."""

from collections.abc import Iterator, Sequence

from py_trees.behaviour import Behaviour
from py_trees.composites import Selector

from habitree.behaviours.nodes.base import FAILURE, INVALID, RUNNING
from habitree.behaviours.nodes.subtrees import has_unsensed_result
from habitree.behaviours.runtime.context import Context


class Choice(Selector):
    """A selector with memory. After a skill fails, the next branch starts one tick later, on updated facts."""

    def __init__(self, name: str, context: Context, branches: Sequence[Behaviour]) -> None:
        super().__init__(name, memory=True, children=branches)
        self._context = context
        self.index = 0

    def tick(self) -> Iterator[Behaviour]:
        if self.status is not RUNNING:
            self.stop(INVALID)
            self.index = 0
        self.status, status = RUNNING, FAILURE
        while status is FAILURE and self.index < len(self.children):
            branch = self.current_child = self.children[self.index]
            yield from branch.tick()
            status = branch.status
            self.index += status is FAILURE
            if status is FAILURE and self.index < len(self.children) and has_unsensed_result(branch, self._context):
                status = RUNNING
        if status is not RUNNING:
            self.stop(status)
        yield self
