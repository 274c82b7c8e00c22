"""Runs a round of the allocator without stalling a tick."""

from collections.abc import Iterator
from concurrent.futures import Future, wait

from habitree.behaviours.runtime.context import Context
from habitree.common.threads import prioritize_ticks, run_in_thread

WORK_PER_TICK = 400  # about as many microseconds
MAX_ESTIMATE_TICKS = 16  # that a round requests while no goal waits for it


class RoundRunner:
    """On a real clock, it runs a round in a thread. On a simulated one, each tick does a fixed amount of its work.

    No simulated time passes while a goal waits for a round, so the result does not depend on the speed of the computer.
    A long round that only estimates finish times continues in the ticks that occur anyway.

    Args:
        context: The executive's services.
        work: The round, which yields the work that it has done.
    """

    def __init__(self, context: Context, work: Iterator[int]) -> None:
        self._context, self._work, self._is_cancelled = context, work, False
        self._future: Future[None] | None = None
        self._tick_count = 0
        if not context.clock.simulated:
            self._future = run_in_thread(self._run_to_end, "habitree-allocation")

    def poll_round(self, is_awaited: bool) -> bool:
        """Advance the round, for which a goal waits if `is_awaited`. Return whether it has ended, or raise."""
        if self._future:
            return self._future.done() and self._future.result() is None
        total = 0
        for amount in self._work:
            if (total := total + amount) >= WORK_PER_TICK:
                self._tick_count += 1
                if is_awaited or self._tick_count <= MAX_ESTIMATE_TICKS:
                    self._context.request_tick()
                return False
        return True

    def cancel_round(self) -> None:
        """End the round, and wait up to `executive.stop_within` for its thread."""
        self._is_cancelled = True
        if self._future:
            wait([self._future], self._context.settings.stop_within)

    def _run_to_end(self) -> None:
        with prioritize_ticks():
            for _ in self._work:
                if self._is_cancelled:
                    return
