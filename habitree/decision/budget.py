"""The time budget of one decision."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

MAX_EFFORT_PER_CHECK = 20_000  # backups between two checks of the wall clock and of cancellation


class Budget:
    """A time limit on simulated or wall-clock time.

    Args:
        seconds: The limit.
        seconds_per_effort: The simulated duration of one unit of effort, or None to use the wall clock.
    """

    def __init__(self, seconds: float, seconds_per_effort: float | None = None) -> None:
        self.seconds = seconds
        self._seconds_per_effort = seconds_per_effort
        self._start_time = time.monotonic()
        self._is_cancelled = False

    def get_elapsed_seconds(self, effort: int) -> float:
        """Return the seconds that have elapsed after `effort` units of effort."""
        if self._seconds_per_effort is None:
            return time.monotonic() - self._start_time
        return effort * self._seconds_per_effort

    def is_exhausted(self, effort: int) -> bool:
        """Return whether an expert that has spent `effort` on this decision must stop."""
        return self._is_cancelled or self.get_elapsed_seconds(effort) >= self.seconds

    def get_effort_allowance(self, effort: int) -> int:
        """Return the effort allowed after `effort` until the next check, or 0 if the budget is exhausted."""
        if self.is_exhausted(effort):
            return 0
        if self._seconds_per_effort is None:
            return MAX_EFFORT_PER_CHECK
        return max(1, math.ceil(min(MAX_EFFORT_PER_CHECK, self.seconds / self._seconds_per_effort - effort)))

    @contextmanager
    def pause_clock(self) -> Iterator[None]:
        """Exclude the wall-clock time of the block from the elapsed time."""
        pause_time = time.monotonic()
        try:
            yield
        finally:
            self._start_time += time.monotonic() - pause_time

    def cancel(self) -> None:
        """Exhaust the budget immediately. Thread-safe."""
        self._is_cancelled = True


class PartialBudget(Budget):
    """At most half of the time of the `parent` budget, and at most `max_effort` units of effort."""

    def __init__(self, parent: Budget, max_effort: float = math.inf) -> None:
        super().__init__(parent.seconds / 2)
        self._parent, self._max_effort = parent, max_effort

    def is_exhausted(self, effort: int) -> bool:
        is_timed_out = self._parent.is_exhausted(effort) or self._parent.get_elapsed_seconds(effort) >= self.seconds
        return effort >= self._max_effort or is_timed_out
