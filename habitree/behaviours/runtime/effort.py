"""Counts the deliberation effort of one executive."""

from typing import TYPE_CHECKING

from habitree.behaviours.runtime.procedure_selection import ProcedureSelector

if TYPE_CHECKING:
    from habitree.decision.meta_controller import MetaController


class EffortCounter:
    """Sums the effort of the experts, of procedure selection, and of planning the tasks that procedures call."""

    def __init__(self, meta: "MetaController | None", procedure_selector: ProcedureSelector) -> None:
        self.task_effort = 0
        self.habit_effort = 0  # the part of `task_effort` that went into plans by habit rules
        self.deliberation_seconds = 0.0
        self._meta = meta
        self._procedure_selector = procedure_selector

    def get_total(self) -> int:
        """Return the number of backups and search nodes so far."""
        return (self._meta.effort if self._meta else 0) + self.task_effort + self._procedure_selector.effort

    def add_deliberation_time(self, seconds: float) -> None:
        """Add `seconds` of wall-clock time to `deliberation_seconds`."""
        self.deliberation_seconds += seconds
