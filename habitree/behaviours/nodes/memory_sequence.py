"""The sequence node of steps and streams, which are ticked most often."""

from collections.abc import Iterator

from py_trees.behaviour import Behaviour
from py_trees.common import Status
from py_trees.composites import Sequence

from habitree.behaviours.nodes.base import INVALID, RUNNING, SUCCESS


class MemorySequence(Sequence):
    """A py_trees Sequence with memory, without the debug messages that it formats even when they are not shown."""

    def __init__(self, name: str, children: list[Behaviour]) -> None:
        super().__init__(name, memory=True, children=children)

    def tick(self) -> Iterator[Behaviour]:
        children = self.children
        if self.status is not RUNNING:
            self._invalidate_children()
            self.initialise()
        status = SUCCESS
        for child in children[children.index(self.current_child) :] if self.current_child else children:
            self.current_child = child
            yield from child.tick()
            if (status := child.status) is not SUCCESS:
                break
        if status is not RUNNING:
            self.stop(status)
        self.status = status
        yield self

    def stop(self, new_status: Status = INVALID) -> None:
        if new_status is INVALID:
            self._invalidate_children()
        self.terminate(new_status)
        self.status = new_status

    def _invalidate_children(self) -> None:
        self.current_child = None
        for child in self.children:
            if child.status is not INVALID:
                child.stop(INVALID)
