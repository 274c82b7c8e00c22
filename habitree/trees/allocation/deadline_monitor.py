"""Detects missed deadlines, and reports lateness in the log and in the summary."""

import heapq
import math
import sys
from functools import partial
from numbers import Real
from typing import Any

from habitree.common.clock import Clock
from habitree.common.errors import InputError
from habitree.common.event_logging import intention_logger
from habitree.trees.goal_registry import MAX_POSTED_GOALS
from habitree.trees.intention import Goal, Intention, Progress
from habitree.trees.intention_scheduler import IntentionScheduler
from habitree.trees.summary import Summary


def parse_deadline(seconds: Any) -> float | None:
    """Return the `deadline` argument of a post as seconds, or None if there is no deadline.

    Raises:
        InputError: `seconds` is neither None nor a number.
    """
    if seconds is None:
        return None
    is_number = not isinstance(seconds, bool) and isinstance(seconds, Real)
    if not (is_number and (abs(seconds) <= sys.float_info.max or seconds == math.inf)):
        raise InputError(f"deadline must be a number of seconds from now, found {seconds!r}")
    return None if seconds == math.inf else float(seconds)


class DeadlineMonitor:
    """Keeps the posted goals' deadlines in a heap, so that a tick checks only the earliest.

    Args:
        clock: The executive's clock.
        scheduler: Admits the goals.
        summary: Receives the counts of the posted goals.
    """

    def __init__(self, clock: Clock, scheduler: IntentionScheduler, summary: Summary) -> None:
        self._clock = clock
        self._summary = summary
        self._heap: list[tuple[float, int, Goal]] = []
        scheduler.admission_listeners.append(self._add_deadline)
        scheduler.admission_hooks.append(self._check_deadlines)
        scheduler.listeners.append(self._record_result)

    def _add_deadline(self, intention: Intention) -> None:
        goal = intention.goal
        if goal.deadline is not None and not goal.is_over:
            goal.on_lateness_change = partial(self._report_lateness, goal)
            heapq.heappush(self._heap, (goal.deadline, goal.id, goal))
            if len(self._heap) > 2 * MAX_POSTED_GOALS:
                self._heap = sorted(entry for entry in self._heap if not entry[2].is_over)

    def _check_deadlines(self) -> None:
        """Mark the goals whose deadline has passed, and request a tick for the next deadline."""
        heap = self._heap
        while heap and (heap[0][2].is_over or self._clock.has_reached(heap[0][0])):
            goal = heapq.heappop(heap)[2]
            goal.set_estimate(goal.estimated_finish_time)

    def _record_result(self, goal: Goal) -> None:
        """Add `goal`, which is over, to the summary if it was posted and has succeeded."""
        if goal.post_time is not None and goal.progress is Progress.SUCCEEDED:
            self._summary.add_done_goal((goal.estimated_finish_time or 0.0) - goal.post_time, goal.lateness)

    def _report_lateness(self, goal: Goal) -> None:
        self._summary.goals_late += 1 if goal.is_late else -1
        if not goal.is_late:
            intention_logger.info("intention %d %s is no longer late", goal.id, goal.name)
        elif self._clock.now() >= (goal.deadline or 0.0):
            intention_logger.warning("intention %d %s is late: it has missed its deadline", goal.id, goal.name)
        else:
            intention_logger.warning("intention %d %s will be late by %.1f s", goal.id, goal.name, goal.lateness)
