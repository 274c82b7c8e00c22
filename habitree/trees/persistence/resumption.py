"""The restart of an executive from its journal: restores the intentions, and settles the steps that were running."""

import logging
from collections.abc import Mapping

from habitree.behaviours.nodes.step_tree import StepTree
from habitree.common.clock import CountdownTimer
from habitree.trees.executive import Executive
from habitree.trees.intention import Intention, Progress
from habitree.trees.persistence.stored_intentions import StoredIntention

logger = logging.getLogger("habitree")


class Resumption:
    """Moves the restored intentions to their positions at the first tick, and blocks all until the facts are fresh.

    Args:
        executive: The executive, which has not been ticked.
        stored: The rows of each restored intention. The mission may be added until the first call of `poll_result`.
    """

    def __init__(self, executive: Executive, stored: Mapping[Intention, StoredIntention]) -> None:
        self._context, self._scheduler, self._stored = executive.context, executive.scheduler, stored
        self._steps: list[tuple[Intention, StepTree]] | None = None
        self._timer: CountdownTimer | None = None

    def poll_result(self) -> bool:
        """Continue the resumption, after a tick's admission of intentions. Return whether it is complete."""
        context, scheduler = self._context, self._scheduler
        if self._steps is None:
            self._steps = [(each, tree) for each in list(self._stored) for tree in self._restore_intention(each)]
        scheduler.resumption_reason = None
        if any(tree.awaits_percept for _, tree in self._steps):
            if scheduler.blocking_reason:
                self._timer = None
                return False
            self._timer = self._timer or CountdownTimer(context.clock, context.settings.confirm_within)
            if not self._timer.is_expired():
                scheduler.resumption_reason = "waits for perception after the restart"
                return False
        for intention, tree in self._steps:
            if cause := tree.settle_interruption():
                self._fail_intention(intention, cause)
        return True

    def _restore_intention(self, intention: Intention) -> list[StepTree]:
        stored, reservation = self._stored[intention], intention.reservation
        if intention.goal.is_over:
            return []
        restorer, was_cancelled = stored.restore_progress(intention, self._context), "result" in stored.progress
        if (robots := stored.progress.get("robots")) and intention.is_assignable:
            self._scheduler.assign_robots(intention, reservation.candidate_robots.intersection(robots))
        if failure := stored.origin.get("failure"):  # a failed procedure, which still holds its reservation
            self._fail_intention(intention, failure)
        elif restorer.failure and was_cancelled:
            intention.abort_cleanups(f"it cannot be resumed after the restart: {restorer.failure}")
        elif restorer.failure:
            self._fail_intention(intention, f"it cannot be resumed after the restart: {restorer.failure}")
        elif stored.is_withdrawn:
            intention.goal.withdraw()
            intention.handle_withdrawal()
        is_resumed = not intention.is_ending or (was_cancelled and not restorer.failure)
        return restorer.started_steps if is_resumed else []

    def _fail_intention(self, intention: Intention, cause: str) -> None:
        logger.error("%s has failed: %s", intention.name, cause)
        intention.has_blocked_others, intention.is_aborted = True, intention.goal.is_mission
        intention.cancel(Progress.FAILED, cause)
        self._context.request_tick()
