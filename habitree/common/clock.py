"""Real and simulated clocks, the executive's only source of time."""

import math
import time
from abc import ABC, abstractmethod


class Clock(ABC):
    """Time source and tick scheduler.

    Code that waits for a time requests a tick with `wake_at`. Requests are cleared by each `sleep`, so they must be
    repeated at every tick.

    Attributes:
        simulated: Whether time is independent of the wall clock.
        alarm: The earliest time requested since the last `sleep`, or infinity if there is none.
    """

    simulated: bool

    def __init__(self) -> None:
        self.alarm = math.inf

    @abstractmethod
    def now(self) -> float:
        """Return the seconds since the clock was created."""

    @abstractmethod
    def _wait_until(self, target_time: float) -> None: ...

    def wake_at(self, target_time: float) -> None:
        """Request a tick no later than `target_time`, in seconds of this clock."""
        if target_time < self.alarm:
            self.alarm = target_time

    def has_reached(self, target_time: float) -> bool:
        """Return whether `target_time` has been reached. If it has not, request a tick for that time."""
        if self.now() >= target_time:
            return True
        self.wake_at(target_time)
        return False

    def sleep(self) -> None:
        """Wait until the next tick is due, and clear the alarm."""
        alarm, self.alarm = self.alarm, math.inf
        self._wait_until(alarm)


class SimulatedClock(Clock):
    """Discrete-event clock that jumps to the next alarm, so a run is deterministic and limited only by the CPU."""

    simulated = True

    def __init__(self) -> None:
        super().__init__()
        self._now = 0.0

    def now(self) -> float:
        return self._now

    def _wait_until(self, target_time: float) -> None:
        if self._now < target_time < math.inf:
            self._now = target_time


class RealClock(Clock):
    """Monotonic wall clock. Ticks occur at every multiple of `period`, and at alarms.

    Args:
        period: Maximum interval between ticks, in seconds.
    """

    simulated = False

    def __init__(self, period: float = 0.01) -> None:
        super().__init__()
        self.period = period
        self._start_time = time.monotonic()

    def now(self) -> float:
        return time.monotonic() - self._start_time

    def _wait_until(self, target_time: float) -> None:
        now = self.now()
        time.sleep(max(0.0, min(target_time - now, self.period - now % self.period)))


class CountdownTimer:
    """A timer of `seconds` on `clock` that starts at once and can be paused."""

    def __init__(self, clock: Clock, seconds: float) -> None:
        self._clock = clock
        self._remaining_seconds = seconds
        self._deadline: float | None = clock.now() + seconds

    def is_expired(self) -> bool:
        """Resume the timer if it is paused, and return whether it has expired."""
        if self._deadline is None:
            self._deadline = self._clock.now() + self._remaining_seconds
        return self._clock.has_reached(self._deadline)

    def pause(self) -> None:
        """Stop counting until the next call of `is_expired`."""
        if self._deadline is not None:
            self._remaining_seconds, self._deadline = self._deadline - self._clock.now(), None
