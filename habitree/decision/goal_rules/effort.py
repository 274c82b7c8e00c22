"""Counts the work of applying rules, which is independent of the machine, and enforces its limits."""

from habitree.common.errors import LimitError
from habitree.decision.search.search_limits import SearchLimits

EFFORT_PER_NODE = 32  # units of effort that take about as long as one search node


class EffortLimitError(Exception):
    """The rules have used more than their limit of effort without progress."""


class EffortCounter:
    """Reports effort to `limits`, which raises LimitError at its timeout.

    Attributes:
        total: The effort so far. One unit is about one evaluated literal.
        limit: The total at which `add_effort` raises EffortLimitError.
    """

    def __init__(self, limits: SearchLimits) -> None:
        self.total = 0
        self.limit = 0
        self._limits = limits
        self._next_report = 0

    def add_effort(self, amount: int) -> None:
        """Add `amount` to the total."""
        self.total += amount
        if self.total >= self._next_report:
            self._next_report = self.total + EFFORT_PER_NODE
            try:
                self._limits.tick()
            except LimitError as error:
                raise LimitError(f"no plan was found {error}", resource=error.resource) from None
            if self.total > self.limit:
                raise EffortLimitError
