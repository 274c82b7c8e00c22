"""The subtree of a plan: one stream for each agent, synchronised at joint steps."""

from collections.abc import Callable, Iterator
from itertools import islice

from py_trees.behaviour import Behaviour
from py_trees.common import Status

from habitree.behaviours.nodes.base import RUNNING, SUCCESS, Leaf
from habitree.behaviours.nodes.memory_sequence import MemorySequence
from habitree.behaviours.runtime.context import Context
from habitree.domains.plans.progress import PlanProgress

WINDOW_SIZE = 3  # steps that a stream holds before and after its current one


def build_streams(
    get_progress: Callable[[], PlanProgress], context: Context, get_step_tree: Callable[[int], Behaviour]
) -> list[Behaviour]:
    """Return the nodes to tick in parallel for the remaining steps of a plan. A single step has no sequence around it.

    Args:
        get_progress: Returns the current progress of the plan.
        context: The executive's services.
        get_step_tree: Returns the subtree of the step at an index.
    """
    plan = (progress := get_progress()).plan
    if len(plan.steps) == 1:
        return [] if progress.is_complete else [get_step_tree(0)]
    if plan.is_chunk:
        return [_Stream(f"chunk of {len(plan.steps)} steps", map(get_step_tree, progress.list_remaining()))]

    def iterate_nodes(agent: str) -> Iterator[Behaviour]:
        for index in plan.streams[agent]:
            if not progress.is_finished(index):
                is_owner = agent == plan.steps[index].main_agent
                yield get_step_tree(index) if is_owner else _JoinNode(get_progress, index, context)

    return [_Stream(agent, iterate_nodes(agent)) for agent in plan.streams]


class _Stream(MemorySequence):
    """One agent's steps, in order. Only a window of them is built, so a tick costs the same for any length."""

    def __init__(self, agent: str, nodes: Iterator[Behaviour]) -> None:
        super().__init__(agent, list(islice(nodes, WINDOW_SIZE + 1)))
        self._remaining_nodes = nodes
        self._window_centre = self.children[0] if self.children else None
        if self.children:  # its first step may be an adopted one that is running
            self.status, self.current_child = RUNNING, self.children[0]

    def tick(self) -> Iterator[Behaviour]:
        if self.current_child is not self._window_centre and (child := self.current_child):
            self._window_centre, index = child, self.children.index(child)
            self.add_children(list(islice(self._remaining_nodes, index + WINDOW_SIZE + 1 - len(self.children))))
            for child in self.children[: max(0, index - WINDOW_SIZE)]:
                self.remove_child(child)
        yield from super().tick()


class _JoinNode(Leaf):
    """Waits for a joint step that runs in another agent's stream."""

    def __init__(self, get_progress: Callable[[], PlanProgress], index: int, context: Context) -> None:
        super().__init__(f"join {get_progress().plan.steps[index]}", context)
        self._get_progress = get_progress
        self._index = index

    def update(self) -> Status:
        return SUCCESS if self._get_progress().is_finished(self._index) else RUNNING
