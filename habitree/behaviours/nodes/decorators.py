"""The decorators of the `timeout`, `preserve` and `maintain` statements."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from py_trees.behaviour import Behaviour
from py_trees.common import Status
from py_trees.composites import Composite
from py_trees.decorators import Decorator

from habitree.behaviours.nodes.base import FAILURE, INVALID, RUNNING, SUCCESS
from habitree.behaviours.nodes.step_tree import StepTree
from habitree.behaviours.nodes.subtrees import get_failure_reason, is_completing, suspend_subtree, watch_subtree
from habitree.behaviours.runtime.context import Context
from habitree.common.clock import CountdownTimer
from habitree.domains.logic.state import State


class ConditionCheck(Protocol):
    """Checks a condition whose variables are bound."""

    def __call__(self, facts: State | None = None) -> str | None:
        """Return why a condition does not hold in `facts`, by default the current ones, or None if it does."""


class Timeout(Decorator):
    """Fails its body after `seconds` on the executive's clock. Time in suspension does not count."""

    def __init__(self, name: str, body: Behaviour, context: Context, seconds: float) -> None:
        super().__init__(name, body)
        self._context = context
        self._timer = CountdownTimer(context.clock, seconds)
        self._seconds = seconds
        self._is_expired = False

    def initialise(self) -> None:
        self.status = RUNNING

    def tick(self) -> Iterator[Behaviour]:
        yield from _drain_tick(super().tick(), self._context) if self._is_expired else super().tick()

    def update(self) -> Status:
        self._is_expired = self.decorated.status is RUNNING and self._timer.is_expired()
        if self._is_expired and not is_completing(self.decorated):
            self.feedback_message = f"{self.decorated.name} timed out after {self._seconds:g} s"
            return FAILURE
        return self.decorated.status

    def pause_timer(self) -> None:
        """Pause the timer until the next tick."""
        self._timer.pause()

    def suspend(self) -> None:
        """Pause the timer, and suspend the body."""
        self._timer.pause()
        suspend_subtree(self.decorated)


class Preserve(Decorator):
    """Fails its body when the condition becomes false, even during a suspension, unless the body's work is done."""

    def __init__(self, name: str, body: Behaviour, check_condition: ConditionCheck, context: Context) -> None:
        super().__init__(name, body)
        self._check_condition = check_condition
        self._context = context

    def watch(self) -> None:
        """Record the first violation of the condition."""
        self.feedback_message = self.feedback_message or self._check_condition() or ""

    def tick(self) -> Iterator[Behaviour]:
        if self.status is not RUNNING:
            self.status, self.feedback_message = RUNNING, ""
        self.watch()
        if not self.feedback_message:
            yield from super().tick()
            return
        body = self.decorated
        was_running = body.status is RUNNING
        visited, is_body_completing = _complete_body(body, self._check_condition, self._context)
        yield from visited
        if was_running and body.status is SUCCESS:
            self.feedback_message = ""
            self.stop(SUCCESS)
        elif not is_body_completing:
            self.stop(FAILURE)
        yield self

    def update(self) -> Status:
        return self.decorated.status


class Maintain(Composite):
    """When the condition becomes false, suspends its body, runs `repair`, and then resumes the body.

    It fails if `repair` fails, or after `executive.max_failures` violations with no successful step in between.
    """

    def __init__(
        self, name: str, body: Behaviour, repair: Behaviour, check_condition: ConditionCheck, context: Context
    ) -> None:
        super().__init__(name, [repair, body])
        self._check_condition = check_condition
        self._context = context

    def initialise(self) -> None:
        self.status, self.feedback_message, self._violation_count = RUNNING, "", 0

    def tick(self) -> Iterator[Behaviour]:
        if self.status is not RUNNING:
            self.initialise()
        repair, body = self.children
        if repair.status is RUNNING:
            yield from self._tick_repair()
        elif violation := self._check_condition():
            was_running = body.status is RUNNING
            visited, is_body_completing = _complete_body(body, self._check_condition, self._context)
            yield from self._count_progress(visited)
            if was_running and body.status is not RUNNING:
                self._finish_with_child(body)
            elif is_body_completing:
                pass  # the body reports its result at the next tick
            elif self._suspend_for_repair(body):
                yield from self._tick_repair()
            else:
                self._set_result(
                    FAILURE, f"{violation}, {self._violation_count} times with no successful step in between"
                )
        else:
            self.current_child = body
            yield from self._count_progress(body.tick())
            if body.status is not RUNNING:
                self._finish_with_child(body)
        yield self

    def _tick_repair(self) -> Iterator[Behaviour]:
        repair, body = self.children
        self.current_child = repair
        watch_subtree(body)
        yield from repair.tick()
        if repair.status is FAILURE:
            self._finish_with_child(repair)
        elif repair.status is SUCCESS:
            self._context.request_tick()

    def _count_progress(self, visited: Iterable[Behaviour]) -> Iterator[Behaviour]:
        for node in visited:
            if node.status is SUCCESS and isinstance(node, StepTree):
                self._violation_count = 0
            yield node

    def _finish_with_child(self, child: Behaviour) -> None:
        self._set_result(child.status, "" if child.status is SUCCESS else get_failure_reason(child))

    def _suspend_for_repair(self, body: Behaviour) -> bool:
        """Suspend `body`, count the violation, and return whether a repair may be attempted."""
        suspend_subtree(body)
        self._violation_count += 1
        return self._violation_count < self._context.settings.max_failures

    def _set_result(self, status: Status, message: str) -> None:
        self.feedback_message = message
        for child in self.children:
            if child.status is RUNNING:
                child.stop(INVALID)
        self.stop(status)


def _complete_body(body: Behaviour, check_condition: ConditionCheck, context: Context) -> tuple[list[Behaviour], bool]:
    """While the condition is false, let `body` report the work that is done, and start nothing new.

    That work is a statement that has ended, or a step whose declared effects made the condition false.

    Returns:
        The nodes that were ticked, and whether `body` needs another tick to complete.
    """
    causing_steps = _find_causing_steps(body, check_condition, context)
    if not is_completing(body, causing_steps.__contains__):
        for step in causing_steps:
            step.poll_step()
        return [], False
    visited = _drain_tick(body.tick(), context)
    return visited, is_completing(body, lambda step: step in causing_steps and step.is_work_done)


def _find_causing_steps(body: Behaviour, check_condition: ConditionCheck, context: Context) -> list[StepTree]:
    """Return the running steps whose effects have been sensed, if the condition would hold without these."""
    running = (node for node in body.iterate() if isinstance(node, StepTree) and node.record)
    undo_changes = {step: changes for step in running if (changes := step.get_undo_changes())}
    if not undo_changes or not check_condition():
        return []
    facts = context.state.copy()
    for changes in undo_changes.values():
        facts.apply_changes(changes)
    return [] if check_condition(facts) else list(undo_changes)


def _drain_tick(tick: Iterator[Behaviour], context: Context) -> list[Behaviour]:
    """Run `tick` while the supervisor `is_draining`, and return the nodes that it visits."""
    was_draining, context.supervisor.is_draining = context.supervisor.is_draining, True
    try:
        return list(tick)
    finally:
        context.supervisor.is_draining = was_draining
