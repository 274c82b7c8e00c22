"""The public interface of the executive: goals, pause and stop, and the tick loop."""

import asyncio
import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from numbers import Real
from typing import Any, Self

from py_trees.trees import BehaviourTree

from habitree.behaviours.procedures.python_statements import check_statement
from habitree.behaviours.runtime.context import Context
from habitree.common.errors import InputError
from habitree.common.event_logging import call_logger, log_refusal
from habitree.common.threads import run_in_thread
from habitree.domains.model.statements import Statement
from habitree.trees.allocation.deadline_monitor import DeadlineMonitor, parse_deadline
from habitree.trees.allocation.dispatcher import Dispatcher
from habitree.trees.intention import Goal, Intention
from habitree.trees.intention_scheduler import IntentionScheduler
from habitree.trees.mission_loop import MissionLoop
from habitree.trees.root import Root
from habitree.trees.snapshot import format_dot, format_text, serialize_tree
from habitree.trees.summary import Summary

POLL_INTERVAL = 0.02  # seconds between checks for external input while a simulated run waits
MAX_GOAL_DEPTH = 50  # of nested statements


class _HaltingTree(BehaviourTree):
    """Halts its root when a tick handler or a visitor raises."""

    root: Root

    def tick(self, *handlers: Any, **named_handlers: Any) -> None:
        try:
            super().tick(*handlers, **named_handlers)
        except BaseException as error:
            self.root.end_run(fault=error)
            raise


class Executive:
    """Runs a scenario: senses, decides, executes and learns. Create one with `Scenario.executive`.

    Any thread may call `post`, `list_intentions`, `cancel_intention`, `pause`, `resume`, `stop`, `text` and `dot`, and
    use `facts`. As a context manager, it calls `stop` on exit.

    Args:
        name: The scenario's name.
        context: The executive's services.
        procedure: The mission, if it is a procedure statement.
        max_decisions: Missions are repeated until this many decisions are made. None runs one mission.

    Attributes:
        facts: The FactBase.
        clock: The clock on which all timeouts and durations are measured.
        summary: The totals of the run so far.
        listeners: Functions that are called with each Decision after it has ended.
        root: The whole executive as one py_trees behaviour, which can be a child in another tree.
        tree: The py_trees BehaviourTree that holds `root`, for visitors and tick handlers.
        context: The services that the nodes share, including `world`.
    """

    def __init__(self, name: str, context: Context, procedure: Statement | None, max_decisions: int | None) -> None:
        self.context = context
        self.clock = context.clock
        self.facts = context.facts
        self.summary = Summary(name, max_decisions, list(context.meta.expert_names) if context.meta else [])
        self.scheduler = IntentionScheduler(context)
        DeadlineMonitor(context.clock, self.scheduler, self.summary)
        self.dispatcher = Dispatcher(context, self.scheduler)
        context.subtree_hooks.post_goal = self.post
        self.mission_loop = MissionLoop(context, self.scheduler, self.summary, procedure, max_decisions)
        self.root = Root(name, context, self.scheduler, self.mission_loop)
        self.tree: BehaviourTree = _HaltingTree(self.root)
        self.listeners = context.decision_log.listeners
        self.listeners.append(self.summary.add_decision)
        self._is_interrupted = False
        self._event_loop: asyncio.AbstractEventLoop | None = None  # the application's
        self.facts.is_internal_caller = self.root.is_internal_thread

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def is_interrupted(self) -> bool:
        """Whether a signal, or the cancellation of `run_async`, has requested the end of the run."""
        return self._is_interrupted

    @log_refusal("post")
    def post(self, goal: Any, priority: float = 1, deadline: float | None = None) -> Goal:
        """Submit a goal, which starts as soon as its resources are free.

        Args:
            goal: Any procedure statement with the same structure as in YAML, such as `"deliver(tea, ann)"` or
                `{"achieve": "lit"}`, or a list of them. A condition such as `"lit"` is achieved.
            priority: A goal preempts those of lower priority that need the same resources. The mission has 0.
            deadline: The seconds from now within which it is due. It guides allocation, and never cancels the goal.

        Returns:
            The handle with which to monitor or withdraw the goal. After `stop`, it is withdrawn with that reason. With
            a journal, the goal is on the disk by then.

        Raises:
            InputError: `goal`, `priority` or `deadline` is invalid.
            LimitError: 1,000 posted goals are already open.
        """
        intention = self.create_intention(goal, priority, deadline)
        self.scheduler.post_intention(intention, goal)
        if self.root.final_status:
            intention.cancel(reason="the executive has stopped")
        return intention.goal

    def create_intention(self, goal: Any, priority: float, deadline: float | None) -> Intention:
        """Validate the arguments of `post`, and return their intention. For the executive's use only."""
        if not isinstance(priority, Real) or not (abs(priority) <= sys.float_info.max or abs(priority) == math.inf):
            raise InputError(f"priority must be a number, found {priority!r}")
        seconds = parse_deadline(deadline)
        statement = self.context.reader.parse_goal(goal)
        if (depth := _measure_depth(statement)) > MAX_GOAL_DEPTH:
            raise InputError(f"the goal nests statements {depth} deep; the limit is {MAX_GOAL_DEPTH}")
        check_statement(statement, (), self.context)
        intention = self.scheduler.create_intention(statement, priority)
        intention.goal.start_timing(self.clock.now, seconds)
        return intention

    def list_intentions(self) -> list[Goal]:
        """List the mission, the posted goals and the triggered procedures that are not over. It never waits for a tick.

        Returns:
            Their handles, by descending priority and then by age.
        """
        return self.scheduler.goals.list_open_goals()

    @log_refusal("cancel_intention")
    def cancel_intention(self, intention_id: int) -> Goal:
        """Cancel an intention. Its skills are stopped at the next tick; if it has not started, it never will.

        Cancelling the mission fails it.

        Args:
            intention_id: The `id` of a Goal from `post` or `list_intentions`.

        Returns:
            The handle, as the acknowledgement. Its `wait` blocks until the intention is over.

        Raises:
            InputError: No intention has this id, or it has already ended.
        """
        goal = self.scheduler.goals.get_open_goal(intention_id)
        goal.withdraw()
        return goal

    @log_refusal("set_robot_availability")
    def set_robot_availability(self, robot: str, is_available: bool, reason: str = "") -> None:
        """Isolate a robot that has failed or is silent, or end its isolation. It never waits for a tick.

        At the next tick its skills are stopped, and its goals go to other robots where the domain allows.

        Args:
            robot: The name of the robot.
            is_available: Whether it may act.
            reason: Why it is unavailable, for the `reason` of the goals that wait for it.

        Raises:
            InputError: `robot` is not a robot of the scenario.
        """
        self.context.availability.set_availability(robot, is_available, reason)

    def pause(self) -> None:
        """Suspend all intentions, and return when the robot is stationary. Ticks continue to update the facts.

        A call from a skill, a tick or the skills' event loop returns at once, and takes effect after the tick.

        Raises:
            HabitreeError: A skill has not stopped within `executive.stop_within`.
        """
        self.scheduler.pause_reason = "paused"
        self._run_between_ticks(lambda: self.root.suspend_and_wait("paused"))

    def resume(self) -> None:
        """End a pause. The suspended intentions resume at the next tick, and restart their interrupted steps."""
        with self._get_tree_lock():
            if self.root.final_status:
                call_logger.warning("resume refused: the executive has stopped")
            self.scheduler.pause_reason = None
            self.context.request_tick()

    def stop(self) -> None:
        """End the run permanently: stop all skills, withdraw all goals, and return when the robot is stationary.

        The `finally` blocks of the procedures run first, unless the executive is paused. A call from a skill, a tick or
        the skills' event loop returns at once, and takes effect after the tick. A skill that does not stop within
        `executive.stop_within` is reported in `summary.failure`.
        """
        self._run_between_ticks(self.root.end_run)

    def run(self, speed: float = math.inf) -> Summary:
        """Tick until the run ends.

        However it ends, all skills are stopped and `summary` is complete. An exception from a skill, an expert or a
        listener is raised again after that.

        Args:
            speed: The maximum ratio of simulated time to wall-clock time. It has no effect on a real clock.

        Returns:
            The totals of the run.

        Raises:
            KeyboardInterrupt: The main thread received SIGINT, SIGTERM or SIGHUP, which ends the run between two ticks.
        """
        self._check_tick_thread()
        start_time = time.perf_counter()
        with self._defer_signals():
            try:
                while not self._is_interrupted and (self.tick() or self._expects_external_input()):
                    self._wait_for_next_tick(speed)
                if not (self.root.final_status or self._is_interrupted):
                    self.mission_loop.record_deadlock()
            finally:
                self.stop()
                self.summary.seconds += time.perf_counter() - start_time
        if self._is_interrupted:
            raise KeyboardInterrupt
        return self.summary

    async def run_async(self, speed: float = math.inf) -> Summary:
        """Await `run`, which ticks in another thread. On a real clock, `async def` skills run on the caller's loop.

        Args:
            speed: As for `run`.

        Returns:
            The totals of the run.

        Raises:
            asyncio.CancelledError: The caller was cancelled. It is raised after the executive has stopped.
            KeyboardInterrupt: The process received SIGINT, SIGTERM or SIGHUP, for which it had no handler.
        """
        if not (self._event_loop or self.clock.simulated or self.context.episode):
            self.use_event_loop(asyncio.get_running_loop())
        cancellation = None
        with self._defer_signals(overrides_handlers=False):
            result = asyncio.wrap_future(run_in_thread(partial(self.run, speed), "habitree-ticks"))
            while not result.done():
                try:
                    await asyncio.wait([result])
                except asyncio.CancelledError as error:
                    cancellation = error
                    self._interrupt_run()
        if cancellation and not isinstance(result.exception(), Exception):
            raise cancellation
        return result.result()

    def use_event_loop(self, loop: asyncio.AbstractEventLoop) -> None:
        """Run `async def` skills and `sense` on the application's loop, instead of a loop of the executive's own.

        Args:
            loop: It must run, in another thread than `run` or `tick`, until the executive has stopped.

        Raises:
            InputError: `loop` is not an open event loop, or the executive has already been ticked.
        """
        if not isinstance(loop, asyncio.AbstractEventLoop) or loop.is_closed():
            raise InputError(f"expected an open asyncio event loop, found {loop!r}")
        if self.context.episode:
            raise InputError("use_event_loop must be called before the first tick")
        self._event_loop = loop
        self.context.world.use_event_loop(loop)

    def tick(self) -> bool:
        """Tick the tree once. A simulated clock first advances to the next scheduled event.

        Returns:
            False if the run has ended, or if a simulation has no event left to wait for. Otherwise True.
        """
        self._check_tick_thread()
        tree = self.tree
        with self.root.lock:
            if tree.visitors or tree.pre_tick_handlers or tree.post_tick_handlers:
                tree.tick()
            else:  # BehaviourTree.tick traverses all nodes again, even without visitors
                self.root.tick_once()
                tree.count += 1
        return not self.root.final_status and not (self.clock.simulated and self._is_idle())

    def text(self) -> str:
        """Return the current tree as indented text, with each node's status and feedback message."""
        with self._get_tree_lock():
            return format_text(serialize_tree(self.root))

    def dot(self) -> str:
        """Return the current tree in Graphviz DOT format."""
        with self._get_tree_lock():
            return format_dot(serialize_tree(self.root))

    def _run_between_ticks(self, function: Callable[[], None]) -> None:
        """Call `function`, which waits for the skills. Do not wait for it if the caller may be running one."""
        if self._event_loop and self._is_event_loop_thread():
            self._event_loop.run_in_executor(None, function)
        elif self.root.is_internal_thread():
            self.root.deferred_calls.append(function)
        else:
            with self.root.lock:
                function()

    def _get_tree_lock(self) -> AbstractContextManager[object]:
        """Return the tick's lock, or no lock for a skill, since the lock's holder may be waiting for that skill."""
        return nullcontext() if self.root.is_internal_thread() or self._is_event_loop_thread() else self.root.lock

    def _is_event_loop_thread(self) -> bool:
        try:
            return self._event_loop is not None and asyncio.get_running_loop() is self._event_loop
        except RuntimeError:
            return False

    def _check_tick_thread(self) -> None:
        if self._event_loop and self._is_event_loop_thread():
            raise InputError("a tick would block the event loop of the skills; use `await executive.run_async()`")

    def _interrupt_run(self) -> None:
        self._is_interrupted = True
        for deliberation in list(self.context.deliberations):
            deliberation.cancel_search()

    def _is_idle(self) -> bool:
        return self.clock.alarm == math.inf and not self.facts.pending_count and not self.root.has_external_input()

    def _expects_external_input(self) -> bool:
        """Return whether another thread is expected to wake this idle simulation."""
        return not self.root.final_status and bool(self.scheduler.pause_reason or self.context.settings.stay)

    def _wait_for_next_tick(self, speed: float) -> None:
        if not self.clock.simulated:
            self.clock.sleep()
        elif speed < math.inf or self.clock.alarm == math.inf:
            delay = self.clock.alarm - self.clock.now()
            deadline = time.monotonic() + (delay / speed if delay < math.inf else POLL_INTERVAL)
            while (remaining := deadline - time.monotonic()) > 0:
                if self._is_interrupted or self.root.has_external_input():
                    break
                time.sleep(min(remaining, POLL_INTERVAL))

    @contextmanager
    def _defer_signals(self, overrides_handlers: bool = True) -> Iterator[None]:
        """Make the first signal request an orderly stop. A second interrupts a blocked tick, but never the stop."""

        def handle_signal(*_: Any) -> None:
            if self._is_interrupted and self.root.is_ticking:
                raise KeyboardInterrupt
            self._interrupt_run()

        signal_numbers = [signal.SIGINT, signal.SIGTERM]
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
            signal_numbers.append(signal.SIGHUP)
        if threading.current_thread() is not threading.main_thread():
            signal_numbers = []  # only the main thread may install handlers
        if not overrides_handlers:
            default_handlers = signal.SIG_DFL, signal.default_int_handler
            signal_numbers = [signum for signum in signal_numbers if signal.getsignal(signum) in default_handlers]
        old_handlers = {signum: signal.signal(signum, handle_signal) for signum in signal_numbers}
        try:
            yield
        finally:
            for signum, handler in old_handlers.items():
                signal.signal(signum, handler)


def _measure_depth(statement: Statement) -> int:
    return 1 + max(map(_measure_depth, statement.body), default=0)
