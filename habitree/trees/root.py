"""The root of the behaviour tree: the tick cycle, suspension, and the shutdown that stops every skill."""

import atexit
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from threading import RLock, current_thread, get_ident
from typing import Any

from py_trees.behaviour import Behaviour
from py_trees.common import ParallelPolicy, Status
from py_trees.composites import Parallel

from habitree.behaviours.nodes.base import FAILURE, INVALID, RUNNING, SUCCESS, Leaf
from habitree.behaviours.runtime.context import Context
from habitree.common.errors import HabitreeError, LimitError
from habitree.common.threads import SKILL_THREAD_NAME
from habitree.trees.final_cleanups import list_unprotected_jobs, run_final_cleanups
from habitree.trees.intention_scheduler import IntentionScheduler
from habitree.trees.mission_loop import MissionLoop

MAX_ZERO_TIME_TICKS = 100_000

logger = logging.getLogger("habitree")

_busy_roots: set["Root"] = set()  # those that had a running skill after their last tick


@atexit.register
def _halt_busy_roots() -> None:
    """Stop the skills that a program leaves running, as when its own tick loop raises between two ticks."""
    with ExitStack() as stack:
        for root in list(_busy_roots):
            stack.callback(root.end_run)


class Root(Parallel):
    """The whole executive as one py_trees behaviour. Each tick senses, learns, and ticks the intentions.

    It is RUNNING until the missions are over, and then succeeds or fails. If a parent interrupts it, it suspends all
    intentions and waits until the robot is stationary; the next tick resumes them. The end of the run, an exception,
    `shutdown` or `halt` stops every skill and sets `final_status` permanently.
    """

    def __init__(self, name: str, context: Context, scheduler: IntentionScheduler, mission_loop: MissionLoop) -> None:
        children = [_SenseWorld("sense", context), _LearnFromDecisions("learn", context), scheduler]
        super().__init__(name, ParallelPolicy.SuccessOnAll(), children)
        self.lock = RLock()  # held during a tick, so that other threads act between ticks
        self.ticking_thread: int | None = None
        self.final_status: Status | None = None
        self.deferred_calls: list[Callable[[], None]] = []  # requested from within a tick, and run after it
        self.observers: list[Callable[[list[Behaviour]], None]] = []  # called after a tick with the visited nodes
        self.stop_listeners: list[
            Callable[[], None]
        ] = []  # called when the run ends, before any intention is cancelled
        self._context = context
        self._scheduler = scheduler
        self._mission_loop = mission_loop
        self._own_update_count = 0  # the number of fact updates that the last tick itself queued
        self._zero_time_ticks = 0

    @property
    def is_ticking(self) -> bool:
        """Whether a tick is in progress."""
        return self.ticking_thread is not None

    def is_internal_thread(self) -> bool:
        """Return whether the caller is code that a tick runs, or a skill in its own thread."""
        return self.ticking_thread == get_ident() or current_thread().name == SKILL_THREAD_NAME

    def setup(self, **kwargs: Any) -> None:
        """Store `kwargs`, such as a ROS node, for the setup of the users' behaviours in procedures."""
        self._context.subtree_hooks.setup_arguments = kwargs

    def tick(self) -> Iterator[Behaviour]:
        visited: list[Behaviour] = []
        with self.lock:
            if self.final_status is None:
                self._tick_or_halt(visited)
            self._run_deferred()
            self.status = self.final_status or RUNNING
            (_busy_roots.add if self._context.supervisor.jobs and not self.final_status else _busy_roots.discard)(self)
        yield from visited
        yield self

    def tip(self) -> Behaviour | None:
        """Return this node if a blocked intention has no tip, since py_trees_ros treats a missing tip as an error."""
        return super().tip() or (None if self.status is INVALID else self)

    def has_external_input(self) -> bool:
        """Return whether a fact update, a goal, a withdrawal or another call has arrived since the last tick."""
        has_update = self._context.facts.pending_count > self._own_update_count
        return has_update or bool(self.deferred_calls) or self._scheduler.has_input

    def stop(self, new_status: Status = INVALID) -> None:
        if self.status is RUNNING:
            self.suspend_and_wait("interrupted by its parent")
        self.status = new_status

    def shutdown(self) -> None:
        self.end_run()

    def suspend_and_wait(self, reason: str) -> None:
        """Suspend all intentions for `reason`, and return when the robot is stationary.

        Raises:
            HabitreeError: A skill has not stopped within `executive.stop_within`.
        """
        with self.lock:
            if self.final_status:
                return
            try:
                self._call_as_tick(self._scheduler.block_all, reason)
                stop_errors = self._wait_until_stationary(self._context.episodes.sense_world)
            except BaseException as fault:
                self.end_run(fault=fault)
                raise
            self._context.request_tick()
            self._notify_observers([])
            self._run_deferred()
        if stop_errors:
            raise HabitreeError("; ".join(stop_errors))

    def end_run(self, final_status: Status = FAILURE, fault: BaseException | None = None) -> None:
        """End the run: stop the skills, then run the cleanups. An exception in one stage does not prevent the others.

        Args:
            final_status: The status of this node from now on. It is FAILURE if a skill could not be stopped.
            fault: The exception that ends the run, which the caller raises. If None, the first exception during the
                shutdown is raised at the end.
        """
        context, summary = self._context, self._mission_loop.summary

        def report_error(error: BaseException) -> None:
            summary.fault = summary.fault or error
            if repr(summary.fault) != repr(error):
                logger.error("while stopping: %r", error)

        def try_call(function: Callable[[], Any]) -> bool:
            try:
                function()
            except BaseException as error:
                report_error(error)
                return False
            return True

        with self.lock:
            if self.final_status:
                return
            self.status = self.final_status = final_status
            summary.fault = fault
            _busy_roots.discard(self)
            for job in list_unprotected_jobs(context, self._scheduler):
                try_call(partial(context.supervisor.stop_job, job))
            for listener in self.stop_listeners:
                try_call(listener)
            for intention in self._scheduler.list_open_intentions():
                try_call(partial(intention.cancel, reason="the executive has stopped"))
            try_call(partial(self._call_as_tick, run_final_cleanups, context, self._scheduler, report_error))
            for job in list(context.supervisor.jobs):
                try_call(partial(context.supervisor.stop_job, job))
            for deliberation in list(context.deliberations):
                deliberation.discard_result()
            timeouts = self._wait_until_stationary(
                lambda: try_call(context.episodes.sense_world) or try_call(context.supervisor.poll_jobs)
            )
            if stop_errors := [*context.supervisor.stop_errors, *timeouts]:
                summary.hazard = HabitreeError(f"{'; '.join(stop_errors)}, so the robot may be moving")
                logger.error("%s", summary.hazard)
                self.status = self.final_status = FAILURE
            for hook in self._scheduler.shutdown_hooks:
                try_call(hook)
            try_call(context.facts.close_queue)
            try_call(self._scheduler.remove_finished)
            try_call(self._mission_loop.close)
            try_call(partial(self._notify_observers, []))
        if summary.fault and not fault:
            raise summary.fault

    def _tick_or_halt(self, visited: list[Behaviour]) -> None:
        context = self._context
        self.status, self.current_child, self.ticking_thread = RUNNING, self._scheduler, get_ident()
        try:
            if context.clock.simulated:
                self._advance_clock()
            self._mission_loop.before_tick()
            for child in self.children:
                visited += child.tick()
            context.fact_updater.end_events()
            is_over = self._mission_loop.after_tick()
            self._own_update_count = context.facts.pending_count
            if self.observers:
                self._notify_observers([*visited, self])
        except BaseException as error:
            self.ticking_thread = None
            self.end_run(fault=error)
            raise
        self.ticking_thread = None
        if is_over:
            self.end_run(FAILURE if self._mission_loop.summary.failure else SUCCESS)

    def _call_as_tick(self, function: Callable[..., None], *arguments: Any) -> None:
        """Call a `function` that updates skills, so that their calls of `pause` and `stop` are deferred."""
        self.ticking_thread = get_ident()
        self._context.fact_updater.time_monitor.publish_time()
        try:
            function(*arguments)
        finally:
            self.ticking_thread = None

    def _run_deferred(self) -> None:
        while self.deferred_calls:
            self.deferred_calls.pop(0)()

    def _advance_clock(self) -> None:
        clock, start_time = self._context.clock, self._context.clock.now()
        has_input = self.has_external_input()
        is_self_driven = clock.alarm <= start_time and not has_input  # callers may tick, tell and post without limit
        if has_input:
            clock.wake_at(start_time)
        clock.sleep()
        # Each asserted event counts as a tick, so that procedures that multiply their events reach the limit soon.
        tick_count = max(1, self._context.fact_updater.asserted_event_count)
        self._zero_time_ticks = self._zero_time_ticks + tick_count if is_self_driven else 0
        if self._zero_time_ticks > MAX_ZERO_TIME_TICKS and self._scheduler.intentions:
            names = ", ".join(intention.name for intention in self._scheduler.intentions[:4])
            raise LimitError(f"livelock: the clock has not advanced for {MAX_ZERO_TIME_TICKS:,} ticks, in {names}")

    def _wait_until_stationary(self, sense: Callable[[], object]) -> list[str]:
        """Call `sense` until each skill is stationary or has timed out. Return the messages of the timeouts."""
        supervisor = self._context.supervisor
        while not all(stop_errors := [supervisor.check_stop_timeout(job) for job in supervisor.jobs]):
            self._context.request_poll()
            self._context.clock.sleep()
            sense()
        return [str(error) for error in stop_errors]

    def _notify_observers(self, visited: list[Behaviour]) -> None:
        for observer in self.observers:
            observer(visited)


class _SenseWorld(Leaf):
    """Updates the facts, and records the procedures that they trigger."""

    def update(self) -> Status:
        self.context.episodes.sense_world()
        return RUNNING


class _LearnFromDecisions(Leaf):
    """Passes the ended decisions to the experts for learning."""

    def update(self) -> Status:
        if not self.context.reward_tracker.is_done:
            self.context.decision_log.learn_if_ready()
        return RUNNING
