"""The nodes of the `finally` statement, whose cleanup outlives the cancellation of its subtree.

py_trees stops a subtree in one call, whereas a cleanup takes many ticks. So a cancelled CleanupScope moves its cleanups
to the nearest CleanupOwner above it, which reports its own result only after it has run them.
"""

from collections.abc import Callable, Iterator

from py_trees.behaviour import Behaviour
from py_trees.common import Status
from py_trees.composites import Composite

from habitree.behaviours.nodes.base import FAILURE, INVALID, RUNNING, SUCCESS
from habitree.behaviours.nodes.subtrees import get_failure_reason, interrupt_nodes
from habitree.behaviours.runtime.context import Context
from habitree.behaviours.runtime.skill_supervisor import SkillJob
from habitree.common.clock import CountdownTimer


class Cleanup(Composite):
    """One run of the `statements` of a `finally`. It starts when the stopped skills are stationary.

    Attributes:
        is_due: Whether it has yet to run to its end. While it is due, `stop` has no effect.
    """

    def __init__(self, statements: Behaviour, context: Context) -> None:
        super().__init__("cleanup", [statements])
        self.is_due = False
        self._context = context
        self._stopping_jobs: list[SkillJob] | None = None
        self._shutdown_timer: CountdownTimer | None = None

    def mark_due(self) -> None:
        """Require one run of the statements."""
        self.is_due = True
        self._context.request_tick()

    def tick(self) -> Iterator[Behaviour]:
        statements = self.current_child = self.children[0]
        self.status = RUNNING
        try:
            visited = list(statements.tick()) if self._can_start() else []
        except BaseException as error:
            self.abort_statements(f"it raised {error!r}")
            raise
        if statements.status in (SUCCESS, FAILURE):
            self.is_due, self.status = False, statements.status
            self.feedback_message = get_failure_reason(statements) if self.status is FAILURE else ""
        elif self._is_overdue():
            self.abort_statements(f"it exceeded executive.cleanup_within ({self._context.settings.cleanup_within:g} s)")
        if not self.is_due:
            self._context.request_tick()  # to release the shared resources that were kept for it
        yield from visited
        yield self

    def stop(self, new_status: Status = INVALID) -> None:
        if not self.is_due:
            super().stop(new_status)

    def abort_statements(self, reason: str) -> None:
        """Stop the statements, and fail with `reason`."""
        self.is_due, self.status, self.feedback_message = False, FAILURE, reason
        interrupt_subtree(self.children[0])

    def _can_start(self) -> bool:
        """Return whether the skills that were stopping at the first tick are stationary, and their reports applied."""
        supervisor = self._context.supervisor
        if self._stopping_jobs is None:
            self._stopping_jobs = [job for job in supervisor.jobs if job.stop_deadline is not None]
            self._context.request_tick()
            return False
        return all(job not in supervisor.jobs or supervisor.check_stop_timeout(job) for job in self._stopping_jobs)

    def _is_overdue(self) -> bool:
        context = self._context
        if context.supervisor.is_shutting_down and self._shutdown_timer is None:
            self._shutdown_timer = CountdownTimer(context.clock, context.settings.cleanup_within)
        return self._shutdown_timer is not None and self._shutdown_timer.is_expired()


class CleanupOwner(Composite):
    """Base class of the nodes whose children are a body, followed by the cleanups to run after it."""

    def list_due_cleanups(self) -> list[Cleanup]:
        """Return the cleanups that have yet to end, innermost first."""
        return [child for child in self.children[1:] if isinstance(child, Cleanup) and child.is_due]

    def tick_cleanups(self) -> Iterator[Behaviour]:
        """Tick the due cleanups in order, up to the first that is still running. A failure does not skip the rest."""
        while cleanups := self.list_due_cleanups():
            self.current_child = cleanups[0]
            yield from cleanups[0].tick()
            if cleanups[0].is_due:
                return

    def list_cleanup_failures(self) -> list[str]:
        """Return a message for each cleanup that has failed."""
        failed = (child for child in self.children[1:] if child.status is FAILURE)
        return [f"`finally` failed: {cleanup.feedback_message}" for cleanup in failed]

    def adopt_cleanup(self, cleanup: Cleanup) -> None:
        """Move `cleanup` from its parent to the end of this node's children, without stopping it."""
        assert cleanup.parent is not None
        cleanup.parent.children.remove(cleanup)
        cleanup.parent = None
        self.add_child(cleanup)


class CleanupScope(CleanupOwner):
    """Runs `body`, then the cleanups that it has cancelled, then its own. It fails if any of these fails.

    Args:
        name: The node's name.
        body: The subtree to run.
        context: The executive's services.
        build_statements: Builds the statements of a `finally`. None for a statement that only cancels others.
    """

    def __init__(
        self, name: str, body: Behaviour, context: Context, build_statements: Callable[[], Behaviour] | None = None
    ) -> None:
        super().__init__(name, [body])
        self._context = context
        self._build_statements = build_statements
        self._has_started = self._is_body_running = False
        self._own_cleanup: Cleanup | None = None  # until it is due
        self.last_cleanup: Cleanup | None = None  # its own, whether or not it is due
        self._reset_cleanups()

    def tick(self) -> Iterator[Behaviour]:
        if self.status is not RUNNING:
            self._reset_cleanups()
            self.status, self.feedback_message = RUNNING, ""
        body = self.children[0]
        if self._is_body_running or not self._has_started:
            if not self._has_started and self._context.supervisor.is_draining:
                yield self
                return
            self.start_body()
            self.current_child = body
            yield from body.tick()
            if body.status is not RUNNING:
                self._end_body()
        if not self._is_body_running:
            yield from self.tick_cleanups()
            if not self.list_due_cleanups():
                reasons = [get_failure_reason(body)] if body.status is FAILURE else []
                self.feedback_message = "; ".join(reasons + self.list_cleanup_failures())
                self.stop(FAILURE if self.feedback_message else SUCCESS)
        yield self

    def start_body(self) -> None:
        """Count the body as started, so that the cleanup will run."""
        self.status, self._has_started, self._is_body_running = RUNNING, True, True

    def skip_to_cleanup(self, failure_reason: str | None) -> Cleanup:
        """End the body without running it, in success or with `failure_reason`. Return the cleanup, which is due."""
        assert self.last_cleanup is not None
        body = self.children[0]
        body.status, body.feedback_message = SUCCESS if failure_reason is None else FAILURE, failure_reason or ""
        self.start_body()
        self._end_body()
        self.last_cleanup.status = RUNNING
        return self.last_cleanup

    def stop(self, new_status: Status = INVALID) -> None:
        try:
            super().stop(new_status)
        finally:
            self._end_body()
            for cleanup in self.list_due_cleanups():
                self._find_outer_owner().adopt_cleanup(cleanup)

    def _reset_cleanups(self) -> None:
        self._has_started = False
        del self.children[1:]
        if self._build_statements:
            self._own_cleanup = self.last_cleanup = self._own_cleanup or Cleanup(
                self._build_statements(), self._context
            )
            self._own_cleanup.parent = None
            self.add_child(self._own_cleanup)

    def _end_body(self) -> None:
        if self._is_body_running and self._own_cleanup:
            self._own_cleanup.mark_due()
            self.adopt_cleanup(self._own_cleanup)
            self._own_cleanup = None
        self._is_body_running = False

    def _find_outer_owner(self) -> CleanupOwner:
        node = self.parent
        while not (isinstance(node, CleanupOwner) and node.status is RUNNING):
            assert node is not None  # an intention is running until its cleanups have ended
            node = node.parent
        return node


def list_enclosing_cleanups(node: Behaviour) -> list[Cleanup]:
    """Return the cleanups of the `finally` statements above `node`, whether or not they are due."""
    cleanups = []
    while node.parent:
        node = node.parent
        if isinstance(node, CleanupScope) and node.last_cleanup:
            cleanups.append(node.last_cleanup)
    return cleanups


def list_running_cleanups(node: Behaviour) -> list[Cleanup]:
    """Return the cleanups of which `node` is a part, with those that are queued behind them."""
    cleanups = []
    while node.parent:
        if isinstance(node, Cleanup) and isinstance(node.parent, CleanupOwner):
            cleanups += node.parent.list_due_cleanups()
        node = node.parent
    return cleanups


def interrupt_subtree(root: Behaviour) -> None:
    """Stop the running nodes below `root`, except due cleanups.

    Leaves come first, because py_trees would miss those below a tick that raised.
    """

    def iterate_nodes(node: Behaviour) -> Iterator[Behaviour]:
        if not (isinstance(node, Cleanup) and node.is_due):
            for child in node.children:
                yield from iterate_nodes(child)
            yield node

    interrupt_nodes(list(iterate_nodes(root)))
