"""An asyncio event loop whose time is a simulated clock's, and whose thread alternates with the tick's."""

import asyncio
import selectors
import time
from collections.abc import Callable
from threading import Event, Semaphore
from typing import Any

from habitree.common.clock import Clock

MAX_ITERATIONS = 100  # of the loop in one turn, so that polling with `asyncio.sleep(0)` cannot stall the clock
TIME_RESOLUTION = time.get_clock_info("monotonic").resolution  # asyncio runs the timers that are due within it
BLOCKED_LOOP_TIMEOUT = 0.01


class _LockstepSelector(selectors.DefaultSelector):
    """Where the loop would wait for I/O or a timer, it waits for its next turn instead."""

    def __init__(self) -> None:
        super().__init__()
        self.is_lockstep = True
        self.idle_event = Event()
        self.turns = Semaphore(0)
        self.timer_delay: float | None = None  # seconds to the next timer, or None if there is none
        self._iteration_count = MAX_ITERATIONS

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if not self.is_lockstep:
            return super().select(timeout)
        self._iteration_count += 1
        is_ready = (timeout is not None and timeout <= TIME_RESOLUTION) or super().select(0)
        if not is_ready or self._iteration_count > MAX_ITERATIONS:
            self.timer_delay, self._iteration_count = timeout, 0
            self.idle_event.set()
            self.turns.acquire()
        return super().select(0)


class SimulatedLoop(asyncio.SelectorEventLoop):
    """Runs only during `run_until_idle`, with the time of `clock`. So `asyncio.sleep` is exact and repeatable."""

    def __init__(self, clock: Clock) -> None:
        self._get_time: Callable[[], float] = clock.now
        self._lockstep = _LockstepSelector()
        super().__init__(self._lockstep)
        self._simulated_clock = clock
        self._own_file_count = len(self._lockstep.get_map())
        self._executor_call_count = 0
        self._is_wait_interrupted = False

    @property
    def awaits_external_event(self) -> bool:
        """Whether a thread or a file is awaited, or there is no timer that could resume a task."""
        has_files = len(self._lockstep.get_map()) > self._own_file_count
        return has_files or self._executor_call_count > 0 or self._lockstep.timer_delay is None

    def time(self) -> float:
        return self._get_time()

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> "asyncio.Future[Any]":  # type: ignore[override]
        future = super().run_in_executor(executor, func, *args)
        self._executor_call_count += 1
        future.add_done_callback(self._end_executor_call)
        return future

    def run_until_idle(self) -> None:
        """From the tick's thread, give the loop one turn, and request a tick for its next timer."""
        idle_event = self._lockstep.idle_event
        if not idle_event.wait(BLOCKED_LOOP_TIMEOUT if self._is_wait_interrupted else None):
            return  # a coroutine has been blocking since before a KeyboardInterrupt
        idle_event.clear()
        self._is_wait_interrupted = True
        self._lockstep.turns.release()
        idle_event.wait()
        self._is_wait_interrupted = False
        if (delay := self._lockstep.timer_delay) and delay > TIME_RESOLUTION:
            self._simulated_clock.wake_at(self.time() + delay)

    def switch_to_real_time(self) -> None:
        """Let the loop run freely from now on, at the rate of the wall clock."""
        offset = self.time() - time.monotonic()
        self._get_time, self._lockstep.is_lockstep = lambda: time.monotonic() + offset, False
        self._lockstep.turns.release()

    def _end_executor_call(self, _: object) -> None:
        self._executor_call_count -= 1
