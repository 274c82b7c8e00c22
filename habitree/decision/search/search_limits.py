"""Search limits: counts search nodes, enforces the time and memory limits, and time-slices the strategies."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from habitree.common.errors import LimitedResource, LimitError
from habitree.decision.budget import Budget, PartialBudget
from habitree.decision.search.gc_control import Workspace

CHECK_INTERVAL = 64  # nodes between two checks of the budget
LARGE_WORKSPACE_SIZE = 5_000  # entry count above which garbage collection is suspended
ENTRY_BYTES = 700
MAX_BYTES = 3 << 30


class SearchLimits:
    """The node counter and the limits of one search. Time slices are node counts, so a search is deterministic.

    Args:
        budget: The time limit.
        max_bytes: The memory limit, which is capped at `MAX_BYTES`.
    """

    __slots__ = ("_budget", "_max_bytes", "_workspaces", "next_check", "node_count", "node_limit", "slice_end")

    def __init__(self, budget: Budget, max_bytes: float = math.inf) -> None:
        self._max_bytes = min(max_bytes, MAX_BYTES)
        self._budget = budget
        self._workspaces: list[Workspace] = []
        self.node_count = 0
        self.next_check = 0
        self.slice_end = math.inf
        self.node_limit = math.inf

    @contextmanager
    def halve_budget(self) -> Iterator[None]:
        """Within the block, treat the budget as exhausted after half of its time."""
        whole, self._budget = self._budget, PartialBudget(self._budget)
        try:
            yield
        finally:
            self._budget = whole

    @contextmanager
    def limit_nodes(self, node_count: float) -> Iterator[None]:
        """Within the block, treat the budget as exhausted after `node_count` more nodes."""
        previous_limit, self.node_limit = self.node_limit, min(self.node_limit, self.node_count + node_count)
        try:
            yield
        finally:
            self.node_limit = previous_limit

    @contextmanager
    def track_memory(self, *containers: Any) -> Iterator[None]:
        """Within the block, count `containers` toward the memory limit. Free them afterwards."""
        self._workspaces.append(workspace := Workspace(*containers))
        try:
            yield
        finally:
            self._workspaces.remove(workspace)
            workspace.release_memory()

    def begin_slice(self, node_count: int, state_bytes: int) -> None:
        """Begin a time slice of `node_count` nodes. Raise LimitError if states of `state_bytes` exceed `max_bytes`."""
        self.slice_end = self.node_count + node_count
        for workspace in self._workspaces:
            if len(workspace) > LARGE_WORKSPACE_SIZE:
                workspace.suspend_gc()
        self.check_memory(sum(map(len, self._workspaces)) * (ENTRY_BYTES + state_bytes))

    def check_memory(self, byte_count: float) -> None:
        """Raise LimitError if `byte_count` exceeds the memory limit."""
        if byte_count > self._max_bytes:
            raise LimitError(f"within {self._max_bytes / 2**30:.2g} GiB of memory", resource=LimitedResource.MEMORY)

    def pause_clock(self) -> AbstractContextManager[None]:
        """Return a context whose wall-clock time does not count toward the budget."""
        return self._budget.pause_clock()

    def count_nodes(self, node_count: int) -> None:
        """Count `node_count` nodes at once. Raise LimitError if the budget is exhausted."""
        self.node_count += node_count
        self.check_limits()

    def tick(self, is_slow: bool = False) -> bool:
        """Count one unit of work within a node, and return True. With `is_slow`, always check the budget."""
        self.node_count += 1
        # the search loop checks sooner, because only it can yield
        if is_slow or self.node_count >= self.next_check + CHECK_INTERVAL:
            self.check_limits()
            self.next_check = self.node_count
        return True

    def check_limits(self) -> bool:
        """Return whether the current time slice has ended. Raise LimitError if the budget is exhausted."""
        self.next_check = self.node_count + CHECK_INTERVAL
        if self.node_count >= self.node_limit or self._budget.is_exhausted(self.node_count):
            raise LimitError(f"within {self._budget.seconds:g} s", resource=LimitedResource.TIME)
        return self.node_count >= self.slice_end
