"""Background threads, and interpreter tuning that keeps tick latency low while they run."""

import gc
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Lock, Thread

SWITCH_INTERVAL = 0.001
SKILL_THREAD_NAME = "habitree-skill"

_lock = Lock()
_saved_settings: list[tuple[tuple[int, int, int], float]] = []  # one copy of the original settings per active caller


def run_in_thread[T](function: Callable[[], T], name: str) -> "Future[T]":
    """Run a function in a new daemon thread. Unlike a pool, this never queues and never delays process exit.

    Args:
        function: The function to call.
        name: Name of the thread.

    Returns:
        A future of the function's result or exception.
    """
    future: Future[T] = Future()

    def run_function() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run_function, name=name, daemon=True).start()
    return future


@contextmanager
def prioritize_ticks() -> Iterator[None]:
    """Within the block, shorten the GIL switch interval and disable full garbage collections.

    A full collection stalls every thread for 50 ms or more.
    """
    with _lock:
        threshold0, threshold1, _ = thresholds = gc.get_threshold()
        _saved_settings.append(_saved_settings[0] if _saved_settings else (thresholds, sys.getswitchinterval()))
        gc.set_threshold(threshold0, threshold1, 2**30)
        sys.setswitchinterval(SWITCH_INTERVAL)
    try:
        yield
    finally:
        with _lock:
            thresholds, interval = _saved_settings.pop()
            if not _saved_settings:
                gc.set_threshold(*thresholds)
                sys.setswitchinterval(interval)
