"""Adapts a user's py_trees behaviour or subtree to run inside a procedure."""

from collections.abc import Callable, Iterator
from functools import partial

from py_trees.behaviour import Behaviour
from py_trees.common import Status
from py_trees.composites import Composite

from habitree.behaviours.nodes.base import FAILURE, INVALID, RUNNING, find_reservation
from habitree.behaviours.nodes.subtrees import interrupt_nodes
from habitree.behaviours.runtime.context import Context
from habitree.behaviours.runtime.skill_supervisor import SkillJob
from habitree.domains.model.resources import ResourceLock
from habitree.robots.world import Skill


class SubtreeAdapter(Composite):
    """Sets up a subtree, ticks it while holding resources as a skill does, and shuts it down.

    A suspension interrupts only the running leaves, so sequences with memory resume at the same child.

    Args:
        subtree: The user's behaviour.
        context: The executive's services.
        locks: The locks that it holds while it runs.
    """

    def __init__(self, subtree: Behaviour, context: Context, locks: tuple[ResourceLock, ...]) -> None:
        super().__init__("behaviour", [subtree])
        self._context = context
        self.locks = locks
        self.job: SkillJob | None = None
        self.end_update_count: int | None = None
        self._last_job: SkillJob | None = None
        self._is_set_up = False

    def tick(self) -> Iterator[Behaviour]:
        context, subtree = self._context, self.children[0]
        self.status, self.current_child = RUNNING, subtree
        if block := find_reservation(self).find_block(self.locks):
            self.feedback_message = block.reason
            yield self
            return
        context.request_poll()
        if not self._is_set_up:
            self._is_set_up = True
            for node in subtree.iterate():
                node.setup(**context.subtree_hooks.setup_arguments)
        holder = None if self.job else context.supervisor.find_holder(self.locks)
        self.feedback_message = f"waits for {holder.name}" if holder else ""
        if holder is None:
            start_skill = partial(_SubtreeSkill, subtree, context)
            self.job = self.job or context.supervisor.start_job(subtree.name, self.locks, start_skill)
            yield from subtree.tick()
            if subtree.status is not RUNNING:
                cause = ": ".join(filter(None, [f"{subtree.name} failed", (subtree.tip() or subtree).feedback_message]))
                self.feedback_message = cause if subtree.status is FAILURE else ""
                self.stop(FAILURE if subtree.status is INVALID else subtree.status)
        elif stop_error := context.supervisor.check_stop_timeout(holder):
            self.feedback_message = stop_error
            self.stop(FAILURE)
        yield self

    def suspend(self) -> None:
        """Stop the running leaves. The resources are released once those have stopped moving."""
        job, self.job = self.job, None
        if job:
            self._last_job = job
            self._context.supervisor.stop_job(job)

    def terminate(self, new_status: Status) -> None:
        if self.job:
            self.end_update_count = self._context.fact_updater.update_count
        self.suspend()
        if self._is_set_up:
            self._is_set_up = False
            job = self._last_job
            if job and job in self._context.supervisor.jobs and isinstance(job.skill, _SubtreeSkill):
                job.skill.on_stopped = self._shut_down_subtree
            else:
                self._shut_down_subtree()

    def _shut_down_subtree(self) -> None:
        if not self._is_set_up:  # otherwise the subtree has been restarted
            for node in self.children[0].iterate():
                node.shutdown()


class _SubtreeSkill(Skill):
    """Presents a subtree to the supervisor as a skill that can be stopped."""

    def __init__(self, subtree: Behaviour, context: Context) -> None:
        self.on_stopped: Callable[[], None] = lambda: None
        self._subtree = subtree
        self._context = context
        self._stop_checks: list[Callable[[], bool]] = []

    def update(self) -> None:
        pass

    def stop(self) -> None:
        leaves = [node for node in self._subtree.iterate() if not node.children]
        self._stop_checks = [self._context.subtree_hooks.create_stop_check(leaf) for leaf in leaves]
        interrupt_nodes(leaves)

    def is_still(self) -> bool:
        self._stop_checks = [has_stopped for has_stopped in self._stop_checks if not has_stopped()]
        if not self._stop_checks:
            self.on_stopped()
        return not self._stop_checks
