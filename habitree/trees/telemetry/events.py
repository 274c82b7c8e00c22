"""Collects the events of a run: ended steps, fact changes with their sources, and log messages."""

import inspect
import logging
from collections import deque
from pathlib import Path
from typing import Any

from habitree.behaviours.runtime.decision_log import StepRecord
from habitree.common.change_source import change_source
from habitree.common.errors import HabitreeError
from habitree.common.event_logging import call_logger
from habitree.domains.fact_base import FactBase
from habitree.domains.logic.data import DataChanges
from habitree.domains.logic.objects import ADDED
from habitree.domains.logic.state import Changes, FactValue, GroundAtom, format_atom
from habitree.domains.model.human_beliefs import is_belief
from habitree.trees.executive import Executive
from habitree.trees.intention import Goal, Intention, Progress
from habitree.trees.telemetry.activity import serialize_step

Event = dict[str, Any]
"""Has `kind` (step, fact, log or resource), `time`, and the fields of that kind's schema."""

type _Value = FactValue | str | None  # a string describes a payload

_LOGGERS = logging.getLogger("habitree"), call_logger
_WORLD_SOURCES = "sensor", "simulation"  # of a percept, by whether the world is simulated
_FACT_BASE_MODULES = FactBase.__module__, "contextlib", __name__


class EventCollector:
    """Listens to an executive, and hands over the events and the net fact changes since the previous frame."""

    def __init__(self, executive: Executive) -> None:
        context = self._context = executive.context
        self._clock = context.clock
        self._events: deque[Event] = deque()  # any thread may log
        self._values: dict[GroundAtom, _Value] = {}
        self._changes: dict[str, _Value] = {}
        self._is_reset = False
        self._open_steps = list(context.recent_steps)  # those that are not among the events yet
        self._ended_steps: list[StepRecord] = []  # in the last tick, whose effects may be sensed only now
        context.step_listeners.append(self._open_steps.append)
        context.fact_updater.listeners.append(self._record_changes)
        context.fact_updater.data_listeners.append(self._record_data)
        context.facts.describe_caller = _describe_caller
        executive.scheduler.admission_listeners.append(self._record_admission)
        executive.scheduler.listeners.append(self._record_goal_end)
        executive.mission_loop.result_listeners.append(self._record_mission_end)
        for logger in _LOGGERS:
            logger.addFilter(self._record_log)  # a handler would stop Python from printing the warnings

    @property
    def has_events(self) -> bool:
        """Whether `take_events` or `take_changes` would return anything."""
        return bool(self._events or self._is_reset)

    @property
    def running_steps(self) -> list[StepRecord]:
        """The steps that had not ended at the last call of `collect_steps`."""
        return self._open_steps

    def collect_steps(self) -> None:
        """Turn the steps that have ended into events. Call it after each tick."""
        self._ended_steps = [step for step in self._open_steps if step.outcome]
        if self._ended_steps:
            self._open_steps[:] = [step for step in self._open_steps if not step.outcome]
            self._events += (
                {"kind": "step", "time": step.end_time, **serialize_step(step)} for step in self._ended_steps
            )

    def take_events(self) -> list[Event]:
        """Return the events since the previous call."""
        return [self._events.popleft() for _ in range(len(self._events))]

    def take_changes(self) -> tuple[dict[str, _Value], bool]:
        """Return the net fact changes since the previous call, and whether they replace all facts."""
        changes, is_reset, self._changes, self._is_reset = self._changes, self._is_reset, {}, False
        return changes, is_reset

    def add_log(self, name: str, message: str, level: int = logging.INFO) -> None:
        """Add a log event from the component `name`. The `level` ERROR marks a failure."""
        event = {"kind": "log", "time": self._clock.now(), "level": min(level // 10, 5), "name": name}
        self._events.append({**event, "message": message})

    def close(self) -> None:
        """Stop listening to the process's loggers."""
        for logger in _LOGGERS:
            logger.removeFilter(self._record_log)

    def _record_log(self, record: logging.LogRecord) -> bool:
        self.add_log(record.name, record.getMessage(), record.levelno)
        return True

    def _record_admission(self, intention: Intention) -> None:
        if not intention.goal.is_mission:
            self.add_log("goal", f"{intention.name} was {'triggered' if intention.trigger else 'posted'}")

    def _record_goal_end(self, goal: Goal) -> None:
        if not goal.is_mission:
            lateness = f", {goal.lateness:.1f} s late" if goal.is_late else ""
            message = f"{goal.name} {goal.progress.value}{lateness}{goal.reason and f': {goal.reason}'}"
            level = logging.WARNING if lateness else logging.INFO
            self.add_log("goal", message, logging.ERROR if goal.progress is Progress.FAILED else level)

    def _record_mission_end(self, _: Intention, failure: HabitreeError | None) -> None:
        message = f"mission {self._context.episode} {f'failed: {failure}' if failure else 'succeeded'}"
        self.add_log("mission", message, logging.ERROR if failure else logging.INFO)

    def _record_changes(self, changes: Changes, is_reset: bool) -> None:
        if is_reset:
            removals: Changes = {atom: None for atom in self._values if atom not in changes}
            for atom, value in (removals | changes).items():
                if self._values.get(atom) != value:
                    self._record_change(atom, value, "reset" if self._context.episode > 1 else "initially")
            self._changes = {format_atom(atom): _simplify_value(atom, value) for atom, value in changes.items()}
            self._is_reset = True
            return
        source = self._get_source()
        for atom, value in changes.items():
            step, origin = self._find_step(atom, value), source
            if source in _WORLD_SOURCES and is_belief(atom):
                origin = "belief model"
            elif source in _WORLD_SOURCES and not step and len(steps := self._ended_steps or self._open_steps) == 1:
                origin = f"{source}, during {steps[0].step}"
            self._record_change(atom, value, origin, step)

    def _record_data(self, changes: DataChanges) -> None:
        for atom, payload in changes.items():
            self._record_change(atom, payload.text if payload else None, self._get_source())

    def _record_change(self, atom: GroundAtom, value: _Value, source: str, step: str = "") -> None:
        self._values[atom] = value
        if value is None:
            del self._values[atom]
        name, value = format_atom(atom), _simplify_value(atom, value)
        self._changes[name] = value
        self._events.append(create_fact_event(self._clock.now(), name, value, source, step))

    def _get_source(self) -> str:
        return self._context.facts.update_source or change_source.get() or _WORLD_SOURCES[self._context.world.simulated]

    def _find_step(self, atom: GroundAtom, value: FactValue | None) -> str:
        """Return the running or just ended step whose effects predict this change, or an empty string."""
        for record in (*self._ended_steps, *self._open_steps):
            predicted = record.changes or {}
            if atom in predicted and (predicted[atom] is None) == (value is None):
                return str(record.step)
        return ""


def create_fact_event(time: float, name: str, value: _Value, source: str = "", step: str = "") -> Event:
    """Return the event of a fact change. A number is in `value`, and the description of a payload in `text`."""
    event = {"kind": "fact", "time": time, "name": name, "holds": value is not None, "source": source, "step": step}
    if value is not None and value is not True:
        event["text" if isinstance(value, str) else "value"] = value
    return event


def _simplify_value(atom: GroundAtom, value: _Value) -> _Value:
    """Return `value`, without the serial number of a run-time object."""
    return True if value and atom[0] == ADDED else value


def _describe_caller() -> str:
    """Return the declared source of the current fact update, or else the code that has called the fact base."""
    if source := change_source.get():
        return source
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") in _FACT_BASE_MODULES:
        frame = frame.f_back
    return f"{frame.f_code.co_name} ({Path(frame.f_code.co_filename).name}:{frame.f_lineno})" if frame else "caller"
