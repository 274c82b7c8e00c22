"""The adapter that calls a user's `sense` function, which may be an `async def`."""

import inspect
from collections.abc import Callable
from typing import Any

from habitree.common.clock import Clock, CountdownTimer
from habitree.common.errors import InputError
from habitree.domains.fact_base import FactBase
from habitree.robots.event_loop import CoroutineTask, EventLoopHost

FIRST_REPORT_TIMEOUT = 1.0  # seconds, for a coroutine that only reports when something happens


class SenseAdapter:
    """Calls `sense(facts)` at each tick. If it gives a coroutine, the next call follows the end of that coroutine.

    Attributes:
        awaits_first_report: Whether the first coroutine is running, and has told no fact yet.
    """

    def __init__(self, sense: Callable[..., Any], facts: FactBase, clock: Clock, event_loop: EventLoopHost) -> None:
        self.awaits_first_report = False
        self._sense = sense
        self._facts = facts
        self._clock = clock
        self._event_loop = event_loop
        self._task: CoroutineTask | None = None
        self._first_report_timer: CountdownTimer | None = None

    def poll_sensors(self) -> None:
        """Call `sense` unless it is still running. Raise the exception that its last coroutine ended with, if any."""
        pending_count = 0 if self._first_report_timer else self._facts.pending_count  # told by others before the run
        if self._task and self._task.future.done():
            future, self._task, self.awaits_first_report = self._task.future, None, False
            future.result()
        if self._task is None:
            self._call_sense()
        if self.awaits_first_report and self._first_report_timer:
            has_reported = self._facts.pending_count > pending_count
            self.awaits_first_report = not (has_reported or self._first_report_timer.is_expired())

    def _call_sense(self) -> None:
        result = self._sense(self._facts)
        if inspect.isasyncgen(result):
            raise InputError(f"world.sense returned {result!r}, an asynchronous generator; use `await`, not `yield`")
        if inspect.isawaitable(result):
            self._task = self._event_loop.start_task(lambda: result)
            if self._first_report_timer is None:
                self._first_report_timer = CountdownTimer(self._clock, FIRST_REPORT_TIMEOUT)
                self.awaits_first_report = not self._task.future.done()
