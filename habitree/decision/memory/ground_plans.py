"""Upgrades the ground plans that format 1 stores for each mission to examples, from which rules are lifted."""

from collections.abc import Sequence

from habitree.decision.habits.audit_schedule import REQUIRED_AGREEMENTS
from habitree.decision.habits.rule_tables import EXAMPLE_COLUMNS, PART_NAME, STORAGE_KIND
from habitree.decision.memory.contents import Part
from habitree.domains.learnt import Table


def convert_ground_plans(parts: Sequence[Part]) -> Sequence[Part]:
    """Replace the parts of the `htn` expert by one part of examples. A row of `plans` has no decomposition."""
    planner_parts = [part for part in parts if part.kind == "Htn"]
    tables = (table for part in planner_parts for table in part.tables.values() if "calls" in table.columns)
    records = (dict(zip(table.columns, row, strict=True)) for table in tables for row in table.rows)
    rows = [(each["calls"], each.get("branches", ()), each.get("agreements", REQUIRED_AGREEMENTS)) for each in records]
    kept = [part for part in parts if part.kind != "Htn"]
    if not rows:
        return kept
    return [
        *kept,
        Part(PART_NAME, STORAGE_KIND, "", planner_parts[-1].domain, {"examples": Table(EXAMPLE_COLUMNS, rows)}),
    ]
