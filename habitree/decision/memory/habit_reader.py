"""Reads the rules, habits and chunks of a memory file, for display and export."""

from pathlib import Path
from typing import Any, cast

from habitree.common.errors import InputError
from habitree.decision.goal_rules import tables
from habitree.decision.goal_rules.operators import build_operators
from habitree.decision.goal_rules.rules import RuleSet
from habitree.decision.habits.chunking import Chunker
from habitree.decision.habits.rule_domain import RuleDomain
from habitree.decision.habits.rule_tables import RULE_COLUMNS, STORAGE_KIND, deserialize_rule
from habitree.decision.habits.store import STEP_COLUMNS, HabitStep, HabitStore, trace_chunk
from habitree.decision.memory.file import read_memory
from habitree.decision.state_abstraction import AbstractState
from habitree.domains.model.problem import Problem


class StoredHabits:
    """The `task_rules` and `goal_rules` of a memory, and the active habit `steps` of one mission by their states.

    Args:
        path: The memory file.
        task_digest: The task digest of the mission. The default is the last mission that used the file.

    Raises:
        InputError: The file is invalid, or belongs to an Agent.
    """

    def __init__(self, path: str | Path, task_digest: str | None = None) -> None:
        contents = read_memory(path)
        if "scenario" not in contents.metadata:
            raise InputError(f"{path}: the memory belongs to an Agent, which has values but no chunks; use Agent.load")
        self.scenario: dict[str, str] = contents.metadata["scenario"]
        key = "chunks", Chunker.storage_kind, task_digest or self.scenario["purpose"]
        self.part = next((part for part in contents.parts if part.key == key), None)
        table = self.part.tables.get("habits") if self.part else None
        store = HabitStore()
        store.load_steps(table.rows if table and table.columns == STEP_COLUMNS else ())  # a run drops any other layout
        self.steps = {cast(AbstractState, state): step for state, step in store.steps.items() if step.is_active}
        rule_tables = (part.tables.get("task rules") for part in contents.parts if part.kind == STORAGE_KIND)
        rows = (row for table in rule_tables if table and table.columns == RULE_COLUMNS for row in table.rows)
        self.task_rules = sorted(map(deserialize_rule, rows), key=lambda rule: (rule.task, -rule.use_count))
        goal_tables = next((part.tables for part in contents.parts if part.kind == tables.STORAGE_KIND), {})
        self.goal_rules, self.goal_statistics = tables.deserialize_rules(
            {
                name: list(map(tuple, table.rows))
                if (table := goal_tables.get(name)) and table.columns == columns
                else []
                for name, (columns, _) in tables.serialize_rules(RuleSet(), {}).items()
            }
        )

    def has_rules_for(self, problem: Problem) -> bool:
        """Return whether most of the rules fit the domain of `problem`."""
        fit_count = sum(map(RuleDomain(problem).is_valid_rule, self.task_rules))
        fit_count += len(build_operators(problem).keys() & self.goal_statistics.keys())
        return 2 * fit_count > len(self.task_rules) + len(self.goal_rules.rules)

    @property
    def chunks(self) -> list[list[AbstractState]]:
        """The states of each chunk. Chunks are disjoint: one ends where it meets another, and a cycle is cut once."""
        remaining: dict[Any, HabitStep] = dict(self.steps)
        successors = {step.next_state for step in remaining.values() if step.is_chained}
        chunks: list[Any] = []
        for state in sorted(remaining, key=lambda state: state in successors):
            if state in remaining:
                chunks.append(states := trace_chunk(remaining, state))
                for chunk_state in states:
                    del remaining[chunk_state]
        return [states for states in chunks if len(states) > 1]

    @property
    def unchunked_states(self) -> list[AbstractState]:
        """The states that belong to no chunk."""
        chunked = {state for states in self.chunks for state in states}
        return [state for state in self.steps if state not in chunked]
