"""The node's clock, which also spins the ROS executor: callbacks run between ticks, on the tick thread."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rclpy.clock import Clock as NodeClock
from rclpy.clock import ClockType
from rclpy.executors import SingleThreadedExecutor

from habitree.common.clock import Clock

MAX_PERIOD = 0.04  # seconds; short enough to detect a stale scan and to keep the command watchdog from expiring
IDLE_PERIOD = 0.2  # seconds between two ticks while nothing needs polling
STALL_TIMEOUT = 0.5  # wall-clock seconds without a new `/clock` value, after which simulated time is stalled


@dataclass(eq=False)
class HealthCheck:
    """A check of a sensor or another dependency, which is reported on `/diagnostics`.

    Attributes:
        name: The name of the diagnostic status.
        get_error: Returns None, or an error phrase that follows `name` in a sentence.
        is_critical: Whether an error suspends the intentions.
        robot: The only robot that a critical error affects, or None if it affects all.
    """

    name: str
    get_error: Callable[[], str | None]
    is_critical: bool = True
    robot: str | None = None


@dataclass
class TickStatistics:
    """Timing statistics of the ticks.

    Attributes:
        count: The number of ticks.
        overrun_count: The number of ticks that took longer than the period.
        max_duration: The duration of the longest tick, in seconds.
    """

    count: int = 0
    overrun_count: int = 0
    max_duration: float = 0.0


@dataclass(eq=False)
class PeriodicTask:
    """A function that is called every `interval` wall-clock seconds."""

    interval: float
    function: Callable[[], object]
    next_time: float = -math.inf

    def cancel(self) -> None:
        """Prevent any further call."""
        self.next_time = math.inf


class RosClock(Clock):
    """A monotonic clock that follows the wall clock, or `/clock` under `use_sim_time`.

    Ticks occur every `period` of wall-clock time, and at alarms. While all `idle_checks` hold and no alarm is near,
    they occur every `IDLE_PERIOD`, and immediately on `wake`. While `/clock` is stalled, intentions are suspended and
    this clock advances at the wall-clock rate, so that the timeouts of a stop still expire.

    Args:
        node: The rclpy node.
        period: The tick period in seconds. It is limited to `MAX_PERIOD`.
    """

    simulated = False

    def __init__(self, node: Any, period: float) -> None:
        super().__init__()
        self.node = node
        self.period = period = min(period, MAX_PERIOD)
        self.health_checks: list[HealthCheck] = []
        self.on_health_change: Callable[[], None] = lambda: None
        # By name, checks that are true while something other than a skill may be moving the robot.
        self.motion_checks: dict[str, Callable[[], object]] = {}
        self.velocity_publishers: dict[str, Any] = {}  # by resolved topic name
        self.idle_checks: list[Callable[[], bool]] = []
        self.tick_statistics = TickStatistics()
        self.callback_error: Exception | None = None  # raised at the next tick, so that it cannot interrupt a stop
        self.is_sim_time = bool(node.get_parameter("use_sim_time").value)
        self.executor = SingleThreadedExecutor(context=node.context)
        self.executor.add_node(node)
        self._tasks: list[PeriodicTask] = []
        self._start_time = self._last_sync_time = time.monotonic()
        self._tick_start_time = self._sim_update_time = -math.inf
        self._last_round_time = self._last_drain_time = self._start_time
        self._sim_time = self._now = 0.0
        self._is_tick_due = self._is_idle = self._is_tick_requested = False
        self._thread = threading.current_thread()
        self._interrupt_guard = node.create_guard_condition(lambda: None)
        # rclpy runs timers, then subscriptions, then guard conditions, so a tick sees all received messages.
        self._round_end_guard = node.create_guard_condition(self._end_round)
        steady_clock = NodeClock(clock_type=ClockType.STEADY_TIME)
        self._fast_timer = node.create_timer(period, self._round_end_guard.trigger, clock=steady_clock)
        node.create_timer(IDLE_PERIOD, self._round_end_guard.trigger, clock=steady_clock)
        if self.is_sim_time:
            self.health_checks.append(HealthCheck("/clock", self._get_clock_error))

    def now(self) -> float:
        return self._now if self.is_sim_time else time.monotonic() - self._start_time

    def compute_arrival_time(self, stamp: float, receipt_time: float) -> float:
        """Compute when a message arrived.

        Args:
            stamp: Its header stamp in seconds, which may be one simulation step ahead of `/clock`.
            receipt_time: The system time at which the middleware received it, or 0. A tick may have delayed it since.

        Returns:
            The arrival time on this clock.
        """
        if not self.is_sim_time:
            return self.now() - (max(0.0, time.time() - receipt_time) if receipt_time else 0.0)
        lead_time = stamp - self._sim_time
        return self.now() + (lead_time if 0 < lead_time < STALL_TIMEOUT else 0.0)

    def call_periodically(self, interval: float, function: Callable[[], object]) -> PeriodicTask:
        """Schedule a periodic call, at most once per tick and independent of `/clock`.

        All tasks share the tick timer, since a wake-up of rclpy's executor costs more than most of them.

        Args:
            interval: The wall-clock seconds between two calls.
            function: The function to call.

        Returns:
            The task, which can be cancelled.
        """
        self._tasks.append(PeriodicTask(interval, function))
        return self._tasks[-1]

    def add_failing_check(self, check: HealthCheck) -> None:
        """Add `check`, whose error takes effect at once instead of at the next poll."""
        self.health_checks.append(check)
        self.on_health_change()

    def wake(self) -> None:
        """Request an immediate tick. Call it from a callback."""
        self._is_tick_due = True

    def request_tick(self) -> None:
        """Request a tick within one `period`, even if the node is idle. It is thread-safe."""
        self._is_tick_requested = True
        if threading.current_thread() is not self._thread and self.node.context.ok():
            self._interrupt_guard.trigger()

    def spin_until(self, condition: Callable[[], object], timeout: float) -> bool:
        """Run callbacks outside any tick.

        Args:
            condition: Ends the wait when it returns a true value.
            timeout: The maximum wait, in wall-clock seconds.

        Returns:
            Whether `condition` held.
        """
        deadline = time.monotonic() + timeout
        while not (is_satisfied := condition()) and time.monotonic() < deadline:
            self._spin_once()
        return bool(is_satisfied)

    def _wait_until(self, moment: float) -> None:
        start_time = time.monotonic()
        if (tick_duration := start_time - self._tick_start_time) < math.inf:
            self.tick_statistics.count += 1
            self.tick_statistics.overrun_count += tick_duration > self.period
            self.tick_statistics.max_duration = max(self.tick_statistics.max_duration, tick_duration)
        if start_time - self._last_drain_time > 2 * self.period:  # consecutive ticks must not starve the callbacks
            self._round_end_guard.trigger()
            while self._last_drain_time < start_time:
                self._spin_once()
        while not (self._is_tick_due or self.now() >= moment):
            is_tick_near = self._is_tick_requested or moment - self.now() <= IDLE_PERIOD
            self._set_idle(not is_tick_near and all(check() for check in self.idle_checks))
            self._spin_once()
            if self._is_idle:
                self._last_drain_time = time.monotonic()
        self._is_tick_due, self._is_tick_requested, self._tick_start_time = False, False, time.monotonic()

    def _set_idle(self, is_idle: bool) -> None:
        if is_idle != self._is_idle:
            self._is_idle = is_idle
            (self._fast_timer.cancel if is_idle else self._fast_timer.reset)()

    def _spin_once(self) -> None:
        try:
            self.executor.spin_once()  # no timeout: a varying one makes rclpy restart its round of callbacks
        except Exception as error:
            self.callback_error, self._is_tick_due = self.callback_error or error, True
            self._last_round_time = self._last_drain_time = time.monotonic()
        if self.is_sim_time:
            self._sync_sim_time()

    def _end_round(self) -> None:
        now = self._last_round_time = self._last_drain_time = time.monotonic()
        self._is_tick_due = True
        self._tasks = [task for task in self._tasks if task.next_time < math.inf]
        for task in list(self._tasks):
            if now >= task.next_time:
                task.next_time = now + task.interval - self.period / 2
                task.function()

    def _sync_sim_time(self) -> None:
        sim_time, wall_time = self.node.get_clock().now().nanoseconds * 1e-9, time.monotonic()
        if sim_time != self._sim_time:
            # Add a nanosecond, so that rounding cannot leave the time just short of an alarm.
            self._now += max(0.0, sim_time - self._sim_time) + 1e-9 if self._sim_time else 0.0
            self._sim_time, self._sim_update_time = sim_time, wall_time
        elif self._last_round_time - self._sim_update_time > STALL_TIMEOUT:
            self._now += wall_time - self._last_sync_time
        self._last_sync_time = wall_time

    def _get_clock_error(self) -> str | None:
        if self._last_round_time - self._sim_update_time <= STALL_TIMEOUT:
            return None
        return "stands still" if self._sim_time else "has sent nothing, though use_sim_time is set"
