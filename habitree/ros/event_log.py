"""Writes the progress of intentions, and failed or refused steps, to the ROS log."""

import logging
from typing import Any

from habitree.behaviours.runtime.decision_log import StepRecord
from habitree.common.event_logging import EVENT_LOGGER_NAME
from habitree.trees.executive import Executive
from habitree.trees.intention import Goal, Progress


class EventLog(logging.Handler):
    """Logs each change after the tick that made it, and forwards the records of Python's `habitree` logger.

    Args:
        executive: The executive to observe.
        logger: The node's logger.
    """

    def __init__(self, executive: Executive, logger: Any) -> None:
        super().__init__()
        self._scheduler, self._logger = executive.scheduler, logger
        self._logged_progress: dict[Goal, Progress] = {}
        self._late_goals: set[Goal] = set()
        self._running_steps: list[StepRecord] = []
        executive.context.step_listeners.append(self._running_steps.append)
        executive.root.observers.append(self._log_changes)
        executive.scheduler.listeners.append(self._log_progress)
        self.addFilter(lambda record: not record.name.startswith(EVENT_LOGGER_NAME))  # the node logs these itself
        logging.getLogger("habitree").addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR:  # rclpy allows one severity for each call site
            self._logger.error(record.getMessage())
        else:
            self._logger.warning(record.getMessage())

    def _log_changes(self, _: Any) -> None:
        for record in self._running_steps:
            if record.outcome and record.outcome.is_failure:
                self._logger.warning(f"{record.step} {record.outcome.value}: {record.reason}")
            elif record.outcome:
                self._logger.debug(f"{record.step} {record.outcome.value}")
        self._running_steps[:] = [record for record in self._running_steps if record.outcome is None]
        goals = [intention.goal for intention in self._scheduler.intentions]
        for goal in goals:
            self._log_progress(goal)
        self._logged_progress = {goal: goal.progress for goal in goals}
        late_goals = [goal for goal in goals if goal.is_late]
        for goal in (goal for goal in late_goals if goal not in self._late_goals):
            self._logger.warning(f"intention {goal.name} is late, or is expected to be")
        self._late_goals = set(late_goals)

    def _log_progress(self, goal: Goal) -> None:
        if self._logged_progress.get(goal) is goal.progress:
            return
        self._logged_progress[goal] = goal.progress
        message = ": ".join(filter(None, [f"intention {goal.name} {goal.progress.value}", goal.reason]))
        if goal.progress is Progress.FAILED:
            self._logger.error(message)
        else:
            self._logger.info(message)
