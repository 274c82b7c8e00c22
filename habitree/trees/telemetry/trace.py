"""Writes the trace of a run: one CSV row per decision."""

import csv
import re
from typing import TextIO

from habitree.behaviours.runtime.decision_log import Decision
from habitree.domains.logic.state import format_atom

COLUMNS = ("decision", "state", "action", "expert", "reward", "effort", "episode", "time", "outcome", "reason", "why")


class TraceWriter:
    """A decision listener that writes CSV to `file`, which must be opened with `newline=""`."""

    def __init__(self, file: TextIO) -> None:
        self._writer = csv.writer(file, lineterminator="\n")
        self._writer.writerow(COLUMNS)

    def __call__(self, decision: Decision) -> None:
        """Write the row of `decision`."""
        labels = map(_escape_formula, (str(decision.state), format_atom(decision.action), decision.expert))
        numbers = f"{decision.reward:.12g}", decision.effort, decision.episode, f"{decision.time:.6f}"
        outcome = decision.outcome.value if decision.outcome else ""
        reasons = map(_escape_formula, (decision.reason, decision.why))
        self._writer.writerow((decision.number, *labels, *numbers, outcome, *reasons))


def _escape_formula(cell: str) -> str:
    """Prefix `cell` with an apostrophe if a spreadsheet would interpret it as a formula."""
    return f"'{cell}" if cell.startswith(tuple("=+-@\t\r")) and not re.fullmatch(r"-[\d.]+", cell) else cell
