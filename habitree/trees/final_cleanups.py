"""Runs the `finally` blocks of the intentions that the end of a run has cancelled."""

import logging
import math
from collections.abc import Callable
from functools import partial

from py_trees.composites import Sequence

from habitree.behaviours.nodes.cleanup import Cleanup
from habitree.behaviours.runtime.context import Context
from habitree.behaviours.runtime.skill_supervisor import SkillJob
from habitree.trees.intention import Intention
from habitree.trees.intention_scheduler import IntentionScheduler

logger = logging.getLogger("habitree")


def list_unprotected_jobs(context: Context, scheduler: IntentionScheduler) -> list[SkillJob]:
    """Return the jobs to stop at the end of a run: all except those of a cleanup in progress."""
    cleanups = [node for node in scheduler.iterate() if isinstance(node, Cleanup) and node.is_due]
    protected = {getattr(node, "job", None) for cleanup in cleanups for node in cleanup.iterate()}
    return [job for job in context.supervisor.jobs if job not in protected]


def run_final_cleanups(
    context: Context, scheduler: IntentionScheduler, report_error: Callable[[Exception], None]
) -> None:
    """Tick the cancelled intentions until their cleanups have ended.

    They are aborted by a pause, since a paused robot must not move; by KeyboardInterrupt; and by a blocking condition
    such as a silent sensor. So are those that wait for an unavailable robot.

    Args:
        context: The executive's services.
        scheduler: Holds the intentions.
        report_error: Receives each exception. One from a cleanup ends only that cleanup.
    """

    def try_call(function: Callable[[], object]) -> bool:
        try:
            function()
        except Exception as error:
            report_error(error)
            return False
        return True

    def get_blocking_condition() -> str | None:
        return "the executive is paused" if scheduler.pause_reason else scheduler.get_blocking_condition()

    context.supervisor.is_shutting_down, context.episodes.max_decisions = True, math.inf
    blocking_condition = None
    try:
        while any(not intention.goal.is_over for intention in scheduler.intentions) and not (
            blocking_condition := get_blocking_condition()
        ):
            context.request_poll()
            context.clock.sleep()
            if not try_call(context.episodes.sense_world):
                try_call(context.fact_updater.apply_queued_updates)
            if blocking_condition := get_blocking_condition():
                break
            try_call(lambda: list(scheduler.tick_intentions()))
            context.fact_updater.end_events()
            for intention in filter(scheduler.waits_for_unavailable_robot, scheduler.intentions):
                try_call(partial(_skip_cleanups, intention, intention.goal.reason))
            for job in list_unprotected_jobs(context, scheduler):
                try_call(partial(context.supervisor.stop_job, job))
    finally:
        for intention in scheduler.intentions:
            try_call(partial(_skip_cleanups, intention, blocking_condition or "the shutdown was interrupted"))


def _skip_cleanups(intention: Intention, reason: str) -> None:
    for cleanup in intention.list_due_cleanups():
        statements = cleanup.children[0]
        names = ", ".join(node.name for node in (statements.children if type(statements) is Sequence else [statements]))
        logger.warning("%s: skipped `finally: %s`, because %s", intention.name, names, reason)
    intention.abort_cleanups(reason)
