"""The node of the `race` statement."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from py_trees.behaviour import Behaviour
from py_trees.common import ParallelPolicy
from py_trees.composites import Parallel

from habitree.behaviours.nodes.base import INVALID, RUNNING
from habitree.behaviours.nodes.subtrees import is_completing


class Race(Parallel):
    """Ticks its branches in order. The first that ends decides the status, and the others are cancelled."""

    def __init__(self, name: str, branches: Sequence[Behaviour]) -> None:
        super().__init__(name, ParallelPolicy.SuccessOnOne(), branches)

    def tick(self) -> Iterator[Behaviour]:
        if self.status is not RUNNING:
            self.stop(INVALID)
            self.status = RUNNING
        for branch in self.children:
            self.current_child = branch
            yield from branch.tick()
            if branch.status is not RUNNING:
                self.stop(branch.status)
                break
        yield self

    def is_completing(self, is_step_completing: Callable[[Any], bool]) -> bool:
        """Return whether any branch has only to report its result."""
        return any(is_completing(branch, is_step_completing) for branch in self.children)
