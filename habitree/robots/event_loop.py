"""The asyncio event loop on which a world's `async def` skills and `sense` run."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

from habitree.common.clock import Clock
from habitree.common.errors import FailureError
from habitree.common.threads import SKILL_THREAD_NAME, run_in_thread
from habitree.robots.simulated_loop import SimulatedLoop

CLOSE_TIMEOUT = 5.0  # wall-clock seconds for the tasks that are cancelled at the end of a run
CANCEL_RETRY_INTERVAL = 0.01


class CoroutineTask:
    """Awaits `call()` in a task of `loop`. Another thread creates it, and may cancel it.

    Attributes:
        future: Receives the result or the exception. Cancellation is a FailureError.
        task: The asyncio task, once the loop has created it.
        was_cancelled: Whether `cancel` has interrupted the coroutine.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop, call: Callable[[], Awaitable[Any]]) -> None:
        self.future: Future[Any] = Future()
        self.task: asyncio.Task[None] | None = None
        self.was_cancelled = False
        self._loop = loop
        loop.call_soon_threadsafe(self._create_task, call)

    def cancel(self) -> None:
        """Raise CancelledError in the coroutine, once."""
        if not self.future.done():
            self._loop.call_soon_threadsafe(self._cancel_task)

    def _create_task(self, call: Callable[[], Awaitable[Any]]) -> None:
        self.task = self._loop.create_task(self._await_call(call))
        self.task.add_done_callback(self._report_cancellation)

    async def _await_call(self, call: Callable[[], Awaitable[Any]]) -> None:
        try:
            self.future.set_result(await call())
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # a task would let SystemExit end the loop
            self.future.set_exception(error)

    def _report_cancellation(self, _: object) -> None:
        if not self.future.done():
            self.future.set_exception(FailureError("the coroutine was cancelled"))

    def _cancel_task(self) -> None:
        assert self.task is not None
        self.was_cancelled |= not self.task.done()
        if not self.task.cancelling():
            self.task.cancel()
        elif not self.task.done():
            # A second request would interrupt its `finally`. However, `asyncio.timeout` retracts its own request.
            self._loop.call_later(CANCEL_RETRY_INTERVAL, self._cancel_task)


class EventLoopHost:
    """Runs coroutines on the user's `loop` or, by default, on a loop in a thread that starts at the first use.

    Args:
        clock: If it is simulated, the default loop follows it, and runs only during `run_ready_tasks`.
    """

    def __init__(self, clock: Clock) -> None:
        self.loop: asyncio.AbstractEventLoop | None = None
        self._clock = clock
        self._loop_thread: Future[None] | None = None  # of the default loop
        self._tasks: list[CoroutineTask] = []

    def start_task(self, call: Callable[[], Awaitable[Any]]) -> CoroutineTask:
        """Start awaiting `call()`, and return its task."""
        if self.loop is None:
            loop = self.loop = SimulatedLoop(self._clock) if self._clock.simulated else asyncio.new_event_loop()
            self._loop_thread = run_in_thread(lambda: _run_loop(loop), SKILL_THREAD_NAME)
        self._tasks = [*self._list_running_tasks(), task := CoroutineTask(self.loop, call)]
        self.run_ready_tasks()
        return task

    def run_ready_tasks(self) -> None:
        """On a simulated clock, run the default loop until all its tasks are waiting."""
        if isinstance(self.loop, SimulatedLoop):
            self.loop.run_until_idle()

    def pace_simulation(self, seconds: float) -> None:
        """Sleep for `seconds` if a task waits for real I/O, which a simulated clock would otherwise outrun."""
        if not (self._clock.simulated and self._list_running_tasks()):
            return
        if not isinstance(self.loop, SimulatedLoop) or self.loop.awaits_external_event:
            time.sleep(seconds)

    def close(self) -> None:
        """End the remaining tasks, and close the default loop. The user's loop and its other tasks are left alone."""
        loop, self.loop = self.loop, None
        if loop is None:
            return
        if isinstance(loop, SimulatedLoop):
            loop.switch_to_real_time()
        if self._loop_thread or self._list_running_tasks():
            wait([asyncio.run_coroutine_threadsafe(self._end_tasks(), loop)], CLOSE_TIMEOUT + 1)
        if self._loop_thread:
            loop.call_soon_threadsafe(loop.stop)
            wait([self._loop_thread], 1)

    def _list_running_tasks(self) -> list[CoroutineTask]:
        return [task for task in self._tasks if not task.future.done()]

    async def _end_tasks(self) -> None:
        if self._loop_thread:
            await _end_tasks(asyncio.all_tasks() - {asyncio.current_task()})
            await asyncio.get_running_loop().shutdown_asyncgens()
        else:
            await _end_tasks([running.task for running in self._list_running_tasks() if running.task])


def _run_loop(loop: asyncio.AbstractEventLoop) -> None:
    try:
        loop.run_forever()
    finally:
        loop.close()


async def _end_tasks(tasks: Collection["asyncio.Task[Any]"]) -> None:
    """Cancel `tasks`. Close the coroutines that outlast CLOSE_TIMEOUT, or have outlasted an earlier cancellation."""
    if cancelled := [task for task in tasks if not task.cancelling() and task.cancel()]:
        await asyncio.wait(cancelled, timeout=CLOSE_TIMEOUT)
    remaining = [task for task in tasks if not task.done()]
    for task in remaining:
        with suppress(Exception):
            task.get_coro().close()  # type: ignore[union-attr]
        task.cancel()
    await asyncio.gather(*remaining, return_exceptions=True)
