"""The interface of the two search engines."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from habitree.decision.goal_search.best_first import Strategy

WORK_PER_NODE = 2_000  # the kernels' units of work that count as one search node


class Solution(NamedTuple):
    """A plan, as its `operators` and their total `cost`."""

    operators: list[int]
    cost: float


class WorkExhaustedError(Exception):
    """A search has done the work that it was allowed, and has neither a plan nor a proof that there is none."""


class Engine(Protocol):
    """Searches from one state to one goal. Each method raises LimitError if time or memory runs out."""

    def find_solution(self, strategy: Strategy, max_work: float) -> Solution | None:
        """Return a plan within the strategy's cost bound, or None if none exists.

        Raises:
            WorkExhaustedError: The search has done `max_work` without a result.
        """

    def shorten_solution(self, solution: Solution, max_work: float) -> Iterator[Solution]:
        """Yield ever shorter plans that cost no more than `solution`, until none is found or `max_work` is done."""
