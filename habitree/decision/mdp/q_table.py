"""A Q-table that grows as new states and actions are observed."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from habitree.decision.mdp.kernels import Array, grow_array, inline_kernel, kernel
from habitree.domains.learnt import Rows, Table, Tables

Cell = tuple[int, int]
"""The row of a state and the column of an action."""

ActionSet = tuple[Sequence[Hashable], int, Array]
"""The allowed actions of a state, the state's row, and the actions' columns."""


class QTable:
    """Action values, with a row for each state.

    Each state assigns its own column indices, so the table's width is the largest action count of any one state.

    Args:
        initial: The value of an untried action. If None, it is the best tried value in that state, and at least 0.
        action_count: The assumed number of actions in a state whose allowed actions are not yet registered; 0 if
            unknown.

    Attributes:
        values: Q by row and column; NaN for an untried action.
        action_counts: The number of allowed actions, by row.
        rows: The row of each state.
    """

    def __init__(self, initial: float | None = None, action_count: int = 0) -> None:
        self.initial = np.nan if initial is None else initial
        self._default_action_count = action_count or 2**62
        self.values = np.full((16, 1), np.nan)
        self.action_counts = np.full(16, self._default_action_count)
        self.rows: dict[Hashable, int] = {}
        self._columns: list[dict[Hashable, int]] = []
        self._action_sets: dict[Hashable, ActionSet] = {}

    def get_row(self, state: Hashable) -> int:
        """Return the row of `state`, adding one if the state is new."""
        row = self.rows.get(state)
        if row is None:
            row = self.rows[state] = len(self.rows)
            self._columns.append({})
            if row == len(self.values):
                self._grow_arrays(row + 1, 0)
        return row

    def get_column(self, row: int, action: Hashable) -> int:
        """Return the column of `action` in `row`, adding one if the action is new there."""
        columns = self._columns[row]
        column = columns.get(action)
        if column is None:
            column = columns[action] = len(columns)
            if column == self.values.shape[1]:
                self._grow_arrays(0, column + 1)
        return column

    def get_columns(self, row: int) -> Mapping[Hashable, int]:
        """Return the column of each known action in `row`."""
        return self._columns[row]

    def get_cell(self, state: Hashable, action: Hashable) -> Cell:
        """Return the row and column of `state` and `action`, adding them if they are new."""
        try:
            row = self.rows[state]
            return row, self._columns[row][action]
        except KeyError:
            row = self.get_row(state)
            return row, self.get_column(row, action)

    def get_action_set(self, state: Hashable) -> ActionSet | None:
        """Return what `register_actions` last returned for `state`, if anything."""
        return self._action_sets.get(state)

    def register_actions(self, state: Hashable, actions: Sequence[Hashable]) -> ActionSet:
        """Record that `state` allows `actions`, and return their indices, cached by the identity of `actions`."""
        action_set = self._action_sets.get(state)
        if action_set is None or action_set[0] is not actions:
            row = self.get_row(state)
            columns = np.array([self.get_column(row, action) for action in actions], np.int64)
            action_set = self._action_sets[state] = actions, row, columns
            self.action_counts[row] = len(self._columns[row])
        return action_set

    def get_values(self, state: Hashable, actions: Sequence[Hashable]) -> Array:
        """Return the value of each of `actions` in `state`."""
        _, row, columns = self.register_actions(state, actions)
        return get_action_values(self.values, row, columns, self.initial)

    def get_value(self, state: Hashable, action: Hashable) -> float:
        """Return Q(`state`, `action`)."""
        row, column = self.get_cell(state, action)
        value: float = self.values.item(row, column)
        return value if value == value else _get_untried_value(self.values, row, self.initial)

    def get_best_value(self, state: Hashable) -> float:
        """Return max_a Q(`state`, a)."""
        row = self.get_row(state)  # may reallocate the arrays
        return find_best_value(self.values, self.action_counts, row, self.initial)

    def is_best(self, state: Hashable, action: Hashable) -> bool:
        """Return whether `action` has been tried in `state`, and no tried action has a higher value."""
        row, column = self.get_cell(state, action)
        return _is_best(self.values, row, column)

    def iterate_cells(self, *arrays: Array) -> Iterator[tuple[Any, ...]]:
        """Iterate over (state, action, *entries), with an entry from each of `arrays`, which have the table's shape.

        The iterator reads a snapshot, so later updates do not affect it.
        """
        states, copies = list(self.rows), [array.copy() for array in arrays]
        column_counts = list(map(len, self._columns))
        return (
            (state, action, *(copy.item(row, column) for copy in copies))
            for row, state in enumerate(states)
            for column, action in enumerate(list(self._columns[row])[: column_counts[row]])
        )

    def remember(self) -> Tables:
        """Return the tables to store. A plain `object` key only reserves a row, and is skipped."""
        counts = zip(list(self.rows), self.action_counts.tolist(), strict=False)
        return {
            "widths": Table(("state", "allowed"), (row for row in counts if type(row[0]) is not object)),
            "values": Table(("state", "action", "value"), self.iterate_cells(self.values)),
        }

    def recall(self, rows: Rows) -> None:
        """Load the `rows` that `remember` stored."""
        for state, action_count in rows["widths"]:
            row = self.get_row(state)
            self.action_counts[row] = action_count
        for state, action, value in rows["values"]:
            cell = self.get_cell(state, action)
            self.values[cell] = value

    def _grow_arrays(self, row_count: int, column_count: int) -> None:
        self.values = grow_array(self.values, row_count, column_count, fill=np.nan)
        self.action_counts = grow_array(self.action_counts, row_count, fill=self._default_action_count)


@inline_kernel
def _find_best_tried(values: Array, row: int) -> tuple[float, int]:
    """Return the highest value among the tried actions of `row`, and their count."""
    best, tried_count = -np.inf, 0
    for column in range(values.shape[1]):
        value = values[row, column]
        best = value if value > best else best
        tried_count += not np.isnan(value)
    return best, tried_count


@kernel
def _is_best(values: Array, row: int, column: int) -> bool:
    return values[row, column] >= _find_best_tried(values, row)[0]  # type: ignore[no-any-return]


@inline_kernel
def find_best_value(values: Array, action_counts: Array, row: int, initial: float) -> float:
    """Return max_a Q(s,a) over the allowed actions of `row`. `initial` is NaN where `QTable` takes None."""
    best, tried_count = _find_best_tried(values, row)
    if np.isnan(initial):
        return best if tried_count else 0.0
    return best if tried_count and tried_count >= action_counts[row] else max(best, initial)


@inline_kernel
def _get_untried_value(values: Array, row: int, initial: float) -> float:
    return max(_find_best_tried(values, row)[0], 0.0) if np.isnan(initial) else initial


@kernel
def get_action_values(values: Array, row: int, columns: Array, initial: float) -> Array:
    """Return the values of `columns` in `row`, with the value of an untried action in place of NaN."""
    q_values = np.empty(len(columns))
    untried_value = _get_untried_value(values, row, initial)
    for index, column in enumerate(columns):
        q_values[index] = untried_value if np.isnan(values[row, column]) else values[row, column]
    return q_values


@inline_kernel
def update_value(values: Array, row: int, column: int, target: float, alpha: float, initial: float) -> float:
    """Apply Q += α (target - Q), and return the change's magnitude. If `initial` is NaN, a first update has α = 1."""
    old_value = initial if np.isnan(values[row, column]) else values[row, column]
    if np.isnan(old_value):
        old_value, alpha = 0.0, 1.0
    values[row, column] = old_value + alpha * (target - old_value)
    return abs(alpha * (target - old_value))
