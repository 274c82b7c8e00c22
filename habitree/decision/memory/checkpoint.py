"""Checkpoints: matches the components that learn with the parts of a memory file, to save and load them."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from habitree.common.errors import HabitreeError, InputError
from habitree.decision.arbiters.base import Arbiter
from habitree.decision.expert import Expert
from habitree.decision.memory.contents import Contents, Part
from habitree.decision.memory.format import find_column_indices
from habitree.decision.memory.migration import RowReader, StaleRowError, StateConverter
from habitree.decision.task_expert import Htn
from habitree.domains.digest import compute_digest
from habitree.domains.learnt import Persistent, Table, get_storage_kind
from habitree.domains.logic.expressions import ALWAYS

logger = logging.getLogger("habitree")


class Member(NamedTuple):
    """A `component` that learns, with the `name` and the state conversion under which it is stored."""

    name: str
    component: Persistent
    converter: StateConverter
    kind: str = ""  # overrides the storage kind, where several classes share a table layout

    @property
    def key(self) -> tuple[str, str, str]:
        """The key of the matching `Part`."""
        return self.name, self.kind or get_storage_kind(type(self.component)), self.converter.task_digest


class Memory:
    """Saves and loads the learnt state of `members`.

    Attributes:
        unclaimed_parts: The stored parts that match no member. They are written back unchanged.
        dropped_counts: The number of rows that could not be loaded, by reason and then by member.
    """

    def __init__(self, members: Iterable[Member]) -> None:
        self.members: list[Member] = []
        self._unsaved_names: list[str] = []
        for member in members:
            if type(member.component).remember is not Persistent.remember:
                self.members.append(member)
            elif getattr(type(member.component), "learn", Expert.learn) not in (Expert.learn, Arbiter.learn, Htn.learn):
                self._unsaved_names.append(member.name)
        self.unclaimed_parts: dict[tuple[str, str, str], Part] = {}
        self.dropped_counts: dict[str, Counter[str]] = {}

    def claim_parts(self, parts: Iterable[Part]) -> dict[tuple[str, str, str], Part]:
        """Return the `parts` that match a member, and add the others to `unclaimed_parts`."""
        self.unclaimed_parts |= {part.key: part for part in parts}
        keys = [member.key for member in self.members]
        return {key: self.unclaimed_parts.pop(key) for key in keys if key in self.unclaimed_parts}

    def recall(self, parts: Iterable[Part], file_name: str) -> None:
        """Load each member's stored rows.

        Args:
            parts: The parts of the file.
            file_name: The file's name, for error messages.

        Raises:
            InputError: A member rejects its rows.
        """
        claimed = self.claim_parts(parts)
        for member in self.members:
            if stored := claimed.get(member.key):
                expected, reader = member.component.remember(), member.converter.create_reader(stored.domain)
                rows: dict[str, list[tuple[Any, ...]]] = {name: [] for name in expected}
                for name, table in stored.tables.items():
                    if name in expected and tuple(expected[name].columns) == table.columns:
                        rows[name] = list(self._filter_valid_rows(member.name, table, reader))
                    else:
                        for _ in table.rows:
                            self._count_dropped_row(member.name, f"its table {name!r} is no longer read")
                try:
                    member.component.recall(rows)
                except (HabitreeError, MemoryError):
                    raise
                except Exception as error:  # rows that contradict each other, or those of a user's own class
                    cause = f"part {member.name!r} cannot be recalled: {error!r}"
                    raise InputError(f"{file_name}: {cause}. The file was not modified.") from error

    def recall_scenario(self, contents: Contents, file_name: str, scenario_name: str = "this domain") -> None:
        """Like `recall`, but also raise InputError if `contents` are an Agent's or an unrelated scenario's."""
        if "scenario" not in contents.metadata:
            cause = "expected a scenario's memory, found an Agent's"
            raise InputError(f"{file_name}: {cause}. The file was not modified.")
        stored_name = contents.metadata["scenario"]["name"]
        stored_actions = _collect_actions(part.domain for part in contents.parts)
        actions = _collect_actions(member.converter.domain for member in self.members)
        if stored_name != scenario_name and stored_actions.isdisjoint(actions):
            cause = f"learnt in {stored_name}, which shares no action with {scenario_name}"
            raise InputError(f"{file_name}: {cause}. The file was not modified.")
        self.recall(contents.parts, file_name)

    def create_snapshot(self, metadata: Mapping[str, Any]) -> Contents:
        """Return the current contents. Rows are converted lazily, and may be read once, from any thread."""
        while self._unsaved_names:
            logger.warning("%s has no `remember` method, so what it learns is not saved", self._unsaved_names.pop())
        parts = []
        for member in self.members:
            converter, tables = member.converter, member.component.remember().items()
            serialized = {name: Table(table.columns, _serialize_rows(table, converter)) for name, table in tables}
            parts.append(Part(*member.key, converter.domain, serialized))
        return Contents(metadata, [*parts, *self.unclaimed_parts.values()])

    def _filter_valid_rows(self, member: str, table: Table, reader: RowReader) -> Iterator[tuple[Any, ...]]:
        """Yield the rows that are still valid. Only the column `action` is checked against the column `state`."""
        columns = table.columns
        state_indices, action_indices = find_column_indices(columns, "state"), find_column_indices(columns, "action")
        state_index = columns.index("state") if "state" in columns else None
        for stored in table.rows:
            row = list(stored)
            try:
                for index in state_indices:
                    row[index] = None if stored[index] is None else reader.deserialize_state(stored[index])
                for index in action_indices:
                    if stored[index] is not None:
                        has_state = state_index is not None and columns[index] == "action"
                        reader.check_action(stored[index], stored[state_index or 0] if has_state else None)
            except StaleRowError as error:
                self._count_dropped_row(member, str(error))
            else:
                yield tuple(row)

    def _count_dropped_row(self, member: str, reason: str) -> None:
        self.dropped_counts.setdefault(reason, Counter())[member] += 1

    def report_dropped_rows(self, file_name: str, remark: str = "") -> None:
        """Log a warning about the rows of `file_name` that were dropped, with `remark` and one line for each reason."""
        lines = "".join(
            f"\n  {reason}: {', '.join(f'{count:,} of {member}' for member, count in counts.items())}"
            for reason, counts in self.dropped_counts.items()
        )
        if lines:
            logger.warning("%s: these rows no longer match the domain, and were dropped.%s%s", file_name, remark, lines)


def _serialize_rows(table: Table, converter: StateConverter) -> Iterator[Sequence[Any]]:
    state_indices = find_column_indices(table.columns, "state")
    for row in map(list, table.rows):
        for index in state_indices:
            row[index] = None if row[index] is None else converter.serialize_state(row[index])
        yield row


def _collect_actions(domains: Iterator[Mapping[str, Any]]) -> set[tuple[str, str]]:
    """Return the name of each action in `domains`, once with its effects, and once with its precondition if any."""
    actions = (item for domain in domains for item in domain.get("actions", {}).items())
    return {(name, digest) for name, digests in actions for digest in digests if digest != compute_digest(ALWAYS)}
