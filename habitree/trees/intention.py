"""Intentions, which are the goals that the executive has adopted, and the handles with which callers monitor them."""

import logging
from collections.abc import Callable, Hashable, Iterator, Mapping, Set
from enum import Enum
from threading import Event

from py_trees.behaviour import Behaviour
from py_trees.composites import Sequence

from habitree.behaviours.nodes.base import INVALID, RUNNING, SUCCESS
from habitree.behaviours.nodes.cleanup import CleanupOwner, interrupt_subtree
from habitree.behaviours.nodes.decorators import Timeout
from habitree.behaviours.nodes.subtrees import (
    find_robot_nodes,
    get_failure_reason,
    pause_enclosing_timers,
    suspend_subtree,
    watch_subtree,
)
from habitree.behaviours.procedures.object_use import find_needed_object
from habitree.behaviours.runtime.reservation import Block, Reservation
from habitree.common.event_logging import intention_logger
from habitree.domains.logic.objects import describe_removal
from habitree.domains.model.procedures import ProcedureInstance
from habitree.domains.model.resources import Requirement
from habitree.domains.model.statements import Statement
from habitree.trees.goal_timing import GoalTiming

MISSION = "mission"

logger = logging.getLogger("habitree")


class Progress(Enum):
    """The state of a Goal. SUCCEEDED, FAILED and WITHDRAWN are final.

    Attributes:
        WAITING: The goal has not started.
        RUNNING: The goal is being executed.
        SUSPENDED: The goal has started, and is paused or preempted. It resumes from the same statement.
        SUCCEEDED: The goal's statement has succeeded.
        FAILED: The goal's statement has failed; `Goal.reason` gives the cause.
        WITHDRAWN: The goal was cancelled by `Goal.withdraw`, or by the executive, as when it stops.
    """

    WAITING = "waiting"
    RUNNING = "running"
    SUSPENDED = "suspended"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    WITHDRAWN = "withdrawn"


class Goal(GoalTiming):
    """The handle of an intention, as returned by `Executive.post`. Any thread may use it. GoalTiming has its times.

    Attributes:
        id: The number for `Executive.cancel_intention`. It counts from 1, and an executive never reuses one.
        name: The label of the goal's statement.
        priority: The goal preempts those of lower priority that need the same resources.
        is_mission: Whether the goal is the scenario's mission.
        progress: The current state.
        reason: Why the goal has failed, is waiting or suspended, or was withdrawn by the executive. Otherwise empty.
    """

    def __init__(self, name: str, priority: float, is_mission: bool = False) -> None:
        super().__init__()
        self.id = 0  # until the scheduler accepts the goal
        self.name = name
        self.priority = priority
        self.is_mission = is_mission
        self.progress = Progress.WAITING
        self.reason = ""
        self.is_withdrawal_requested = False
        self.on_change: Callable[[], None] = lambda: None  # called when it is withdrawn, cancelled or over
        self.on_withdrawal: Callable[[], None] = lambda: None  # called by `withdraw`, in the caller's thread
        self._over_event = Event()

    def __repr__(self) -> str:
        return f"<Goal {self.name}: {self.progress.value}{f' ({self.reason})' if self.reason else ''}>"

    @property
    def is_over(self) -> bool:
        """Whether `progress` is final. The goal's last skill may still be braking."""
        return self._over_event.is_set()

    def withdraw(self) -> None:
        """Cancel the goal. Its skills are stopped at the next tick; if it has not started, it never will."""
        self.is_withdrawal_requested = True
        self.on_change()
        self.on_withdrawal()

    def wait(self, timeout: float | None = None) -> bool:
        """Block until the goal is over. Another thread must tick the executive.

        Args:
            timeout: The maximum wait in seconds of wall-clock time, or None for no limit.

        Returns:
            True if the goal has succeeded; False if it has failed or was withdrawn, or if the timeout expired.
        """
        return self._over_event.wait(timeout) and self.progress is Progress.SUCCEEDED

    def set_progress(self, progress: Progress, reason: str = "") -> None:
        """Set `progress` and its `reason`, and log a change. For the executive's use only."""
        if progress is not self.progress or reason != self.reason:
            self.reason, self.progress = reason, progress
            level = logging.WARNING if progress is Progress.FAILED else logging.INFO
            message = "intention %d %s %s%s"
            intention_logger.log(level, message, self.id, self.name, progress.value, reason and f": {reason}")

    def set_result(self, progress: Progress, reason: str = "") -> None:
        """Set the final `progress` and its `reason`, and wake the waiting threads. For the executive's use only."""
        self.stop_timing()
        self.set_progress(progress, reason)
        self._over_event.set()
        self.on_change()
        self.on_change = self.on_withdrawal = lambda: None  # so that a caller's handle keeps no subtree alive


class Intention(CleanupOwner):
    """A goal with its resource reservation and the subtree that executes it.

    A cancelled intention is scheduled as before until its `finally` blocks have run. Only then is its goal over.

    Args:
        goal: The handle, which this node keeps up to date.
        requirement: The locks to reserve while the intention runs.
        create_body: Builds the subtree at the first tick.
        exclusion_key: Intentions with the same key run one after another.
        is_applicable: Checked when a blocked intention could first start. If false, the intention is cancelled.
        trigger: The triggered procedure that the intention runs, if any.
    """

    def __init__(
        self,
        goal: Goal,
        requirement: Requirement,
        create_body: Callable[[], Behaviour],
        exclusion_key: Hashable | None = None,
        is_applicable: Callable[[], bool] = lambda: True,
        trigger: ProcedureInstance | None = None,
    ) -> None:
        super().__init__(goal.name)
        self.goal = goal
        self.reservation = Reservation(goal.name, goal.priority, requirement)
        self.is_assignable = False  # whether its robots are chosen for it, so that it may be handed to others
        self.hold_reason = ""  # set while it awaits allocation, and therefore reserves nothing
        self.statement: Statement | None = None  # of a posted goal or of the mission
        self.exclusion_key = exclusion_key
        self.is_applicable = is_applicable
        self.trigger = trigger
        self.named_objects = set(trigger.binding.values() if trigger else ())  # by its statement or its trigger
        self.has_blocked_others = False  # whether another intention has waited for its resources
        self.is_aborted = False  # whether a caller, or the failure of a preempting procedure, has ended this mission
        self.body: Behaviour | None = None  # once it has started
        self.on_cancellation: Callable[[], None] = lambda: None  # called before the body is stopped
        self._create_body = create_body
        self._first_node: Behaviour | None = None
        self._result: tuple[Progress, str] | None = None  # set when the body has ended or is cancelled

    @property
    def resources(self) -> frozenset[str]:
        """The names of the resources that it reserves, on any robot."""
        return frozenset(resource for _, resource in self.reservation.locks)

    @property
    def assigned_robots(self) -> list[str]:
        """The robots that execute it or are expected to, in sorted order. There are none until they are chosen."""
        is_undecided = self.reservation.is_open or self.hold_reason
        return sorted(self.goal.robots or (() if is_undecided else self.reservation.robots))

    @property
    def is_ending(self) -> bool:
        """Whether the body has ended or is cancelled, so that only cleanups may remain."""
        return self._result is not None

    @property
    def result(self) -> tuple[Progress, str] | None:
        """The progress and the reason with which it ends after its cleanups, or None unless it `is_ending`."""
        return self._result

    @property
    def is_in_infinite_loop(self) -> bool:
        """Whether the intention is running a `loop: forever` that no timeout bounds."""
        return not self.is_ending and _has_infinite_loop(self)

    def prepend_node(self, first: Behaviour) -> None:
        """Insert the node `first`, which must succeed before the body starts."""
        self._first_node = first

    def restore_body(self) -> Behaviour:
        """Build and return the body, as that of an intention that is suspended."""
        self.status, body = RUNNING, self._build_body()
        self.goal.set_progress(Progress.SUSPENDED, "the executive has restarted")
        return body

    def _build_body(self) -> Behaviour:
        child = self.body = self._create_body()
        if self._first_node:
            child = Sequence("in turn", memory=True, children=[self._first_node, self.body])
            child.status, child.current_child = RUNNING, self._first_node  # or its start would reset a restored body
        self.add_child(child)
        return self.body

    def tick(self) -> Iterator[Behaviour]:
        goal, reservation = self.goal, self.reservation
        reservation.wait_reason, reservation.is_stalled = "", False
        if goal.progress is not Progress.RUNNING:
            goal.set_progress(Progress.RUNNING)
            self.status, self.feedback_message = RUNNING, f"priority {goal.priority:g}"
            if not self.children:
                self._build_body()
        blocked_nodes = self._list_blocked_nodes() if reservation.blocks else ()
        for node in blocked_nodes:
            watch_subtree(node)
        if not self.is_ending:
            body = self.current_child = self.children[0]
            yield from body.tick()
            if reservation.abort_reason:
                self.is_aborted = goal.is_mission
                self.cancel(Progress.FAILED, reservation.abort_reason)
            elif body.status is not RUNNING:
                is_success = body.status is SUCCESS
                self._result = (Progress.SUCCEEDED, "") if is_success else (Progress.FAILED, get_failure_reason(body))
        if self.is_ending:
            yield from self.tick_cleanups()
            self._end_if_cleaned_up()
        for node in self._list_blocked_nodes() if reservation.blocks else ():
            pause_enclosing_timers(node)
        if reservation.wait_reason != goal.reason and goal.progress is Progress.RUNNING:
            goal.set_progress(Progress.RUNNING, reservation.wait_reason)
        yield self

    def block_robots(self, blocks: Mapping[str, Block]) -> None:
        """Suspend the skills of the robots in `blocks`, and let those of all other robots run."""
        previous, self.reservation.blocks = self.reservation.blocks, blocks
        if self.goal.progress is Progress.RUNNING and (robots := blocks.keys() - previous.keys()):
            for node in list(find_robot_nodes(self, robots)):
                suspend_subtree(node)

    def block_execution(self, reason: str) -> None:
        """Block the intention for `reason`. If it is running, stop its skills and keep its position in the body."""
        goal, self.reservation.is_stalled = self.goal, True
        if goal.progress is Progress.RUNNING:
            goal.set_progress(Progress.SUSPENDED, reason)
            for child in self.children:
                suspend_subtree(child)
        watch_subtree(self)
        goal.set_progress(goal.progress, reason)
        self.feedback_message = f"{goal.progress.value}: {reason}"

    def handle_withdrawal(self) -> None:
        """Cancel the intention if its withdrawal has been requested."""
        if self.goal.is_withdrawal_requested and not self.is_ending:
            self.is_aborted |= self.goal.is_mission
            self.cancel(reason="the mission was cancelled" if self.goal.is_mission else "")

    def handle_removals(self, removed: Set[str]) -> None:
        """Fail the intention if it has yet to use one of the objects that were `removed` in this tick."""
        if self.children:
            needed = None if self.is_ending else find_needed_object(self.children[0], removed)
        else:
            needed = min(self.named_objects & removed, default=None)
        if needed:
            self.cancel(Progress.FAILED, describe_removal(needed))

    def cancel(self, progress: Progress = Progress.WITHDRAWN, reason: str = "") -> None:
        """Stop the running nodes, and end the intention with `progress` and `reason` after its cleanups."""
        if not self.is_ending:
            self.on_cancellation()
            self._result = progress, reason
            self.goal.on_change()
            try:
                for body in self.children[:1]:
                    interrupt_subtree(body)
            finally:
                self._end_if_cleaned_up()

    def abort_cleanups(self, reason: str) -> None:
        """End a cancelled intention now. Its remaining cleanups fail with `reason`."""
        try:
            while cleanups := self.list_due_cleanups():
                cleanups[0].abort_statements(reason)
        finally:
            self._set_goal_result()

    def _list_blocked_nodes(self) -> list[Behaviour]:
        return list(find_robot_nodes(self, self.reservation.blocks))

    def _end_if_cleaned_up(self) -> None:
        if not self.list_due_cleanups():
            self._set_goal_result()

    def _set_goal_result(self) -> None:
        if self._result is None or self.goal.is_over:
            return
        progress, reason = self._result
        if failures := self.list_cleanup_failures():
            progress, reason = Progress.FAILED, "; ".join(filter(None, [reason, *failures]))
            if self.goal.is_mission:  # its result may already be in the summary
                logger.error("mission: %s", "; ".join(failures))
        self.status = self.children[0].status if self.children else INVALID
        self.feedback_message = reason
        self.on_cancellation = lambda: None
        self.goal.set_result(progress, reason)


def _has_infinite_loop(node: Behaviour) -> bool:
    if node.status is not RUNNING or isinstance(node, Timeout):
        return False
    return getattr(node, "is_infinite", False) or any(map(_has_infinite_loop, node.children))
