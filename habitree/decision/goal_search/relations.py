"""Relations and joins on NumPy arrays, in which each object is an integer."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from habitree.decision.mdp.kernels import Array
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.logic.expressions import Variables
from habitree.domains.logic.objects import ObjectTable
from habitree.domains.logic.state import Atom, Binding

BYTES_PER_ROW = 400  # the peak memory of grounding and search, per row of the largest table
ROWS_PER_NODE = 50  # the rows that take as long to join as one search node takes to expand


class Table(NamedTuple):
    """A list of bindings.

    Attributes:
        columns: For each variable, its object in each row.
        origins: For each row, the index of the row that it extends, in the table from which it was joined.
    """

    columns: dict[str, Array]
    origins: Array

    @property
    def row_count(self) -> int:
        """The number of bindings."""
        return len(self.origins)

    def select_rows(self, rows: Array) -> "Table":
        """Return the table of `rows`, which are indices or a mask."""
        return Table({name: column[rows] for name, column in self.columns.items()}, self.origins[rows])

    def project_distinct(self, variables: Iterable[str]) -> tuple["Table", Array]:
        """Return the distinct bindings of `variables`, and the index among them of each row."""
        columns = {name: self.columns[name] for name in sorted(variables)}
        keys = encode_keys([*columns.values()], self.row_count, compute_radix(columns.values()))
        _, first_rows, inverse = np.unique(keys, return_index=True, return_inverse=True)
        return Table(columns, self.origins).select_rows(first_rows), inverse


UNIT_TABLE = Table({}, np.zeros(1, np.int32))
"""The table whose only row binds no variable."""


def compute_radix(columns: Iterable[Array]) -> int:
    """Return a radix whose largest digit occurs in none of `columns`."""
    return max((int(column.max(initial=0)) for column in columns), default=0) + 2


def encode_keys(columns: Sequence[Array], row_count: int, radix: int) -> Array:
    """Return one sortable key per row of `columns`. Objects that exceed the largest digit of `radix` become it."""
    if radix ** len(columns) >= 2**63:
        return np.column_stack(columns).astype(">u4").view(f"S{4 * len(columns)}").ravel()
    keys = np.zeros(row_count, np.int64)
    for column in columns:
        keys *= radix
        keys += np.minimum(column, radix - 1)
    return keys


class _Index(NamedTuple):
    radix: int
    keys: Array  # distinct and sorted
    starts: Array  # the index in `rows` at which each key begins
    counts: Array
    rows: Array


class Relation:
    """The atoms of one predicate, as the distinct `rows` of a matrix with one column per argument."""

    def __init__(self, rows: Array) -> None:
        self.rows = rows
        self._indexes: dict[tuple[int, ...], _Index] = {}

    def get_index(self, positions: tuple[int, ...]) -> _Index:
        """Return the index on the arguments at `positions`, which is built on first use."""
        if positions not in self._indexes:
            columns = [self.rows[:, position] for position in positions]
            radix = compute_radix(columns)
            keys = encode_keys(columns, len(self.rows), radix)
            rows = np.argsort(keys, kind="stable")
            distinct_keys, starts, counts = np.unique(keys[rows], return_index=True, return_counts=True)
            self._indexes[positions] = _Index(radix, distinct_keys, starts, counts, rows)
        return self._indexes[positions]

    def find_rows(self, columns: Sequence[Array], row_count: int) -> Array:
        """Return the index in `rows` of each of the `row_count` atoms in `columns`, or -1 where it is absent."""
        if not len(self.rows):
            return np.full(row_count, -1)
        index = self.get_index(tuple(range(len(columns))))
        slots, is_found = _find_keys(index, columns, row_count)
        return np.where(is_found, index.rows[slots], -1)


def _find_keys(index: _Index, columns: Sequence[Array], row_count: int) -> tuple[Array, Array]:
    keys = encode_keys(columns, row_count, index.radix)
    slots = np.minimum(np.searchsorted(index.keys, keys), len(index.keys) - 1)
    return slots, index.keys[slots] == keys


Constraint = tuple[Atom, Relation]
"""A pattern, and the relation that must contain it."""


class Joiner:
    """Numbers the objects, and joins tables with relations.

    Attributes:
        limits: The limits that each join checks.
        object_names: The name of each object.
    """

    def __init__(self, limits: SearchLimits, objects: ObjectTable) -> None:
        self.limits = limits
        self._objects = objects
        self.object_names: list[str] = []
        self._object_indices: dict[str, int] = {}

    def encode_objects(self, names: Sequence[str]) -> Array:
        """Return the integer of each of `names`."""
        indices = self._object_indices
        for name in dict.fromkeys(names):
            if name not in indices:
                indices[name] = len(indices)
                self.object_names.append(name)
        return np.fromiter(map(indices.__getitem__, names), np.int32, len(names))

    def decode_row(self, table: Table, row: int) -> Binding:
        """Return the binding at index `row` of `table`."""
        return {name: self.object_names[column[row]] for name, column in table.columns.items()}

    def ground_terms(self, terms: Sequence[str], table: Table) -> list[Array]:
        """Return the column of each of `terms`, which are objects or variables of `table`."""
        return [
            table.columns[term] if term in table.columns else self.encode_objects([term]).repeat(table.row_count)
            for term in terms
        ]

    def extend_table(self, table: Table, variables: Variables, constraints: Sequence[Constraint]) -> Table:
        """Extend each row of `table` with every binding of `variables` that satisfies `constraints`.

        Raises:
            LimitError: Time ran out, or a table would exceed the memory limit.
        """
        variables = self._objects.resolve_variables(variables)
        outer_columns = {name: column for name, column in table.columns.items() if name not in variables}
        table, pending = Table(outer_columns, np.arange(table.row_count, dtype=np.int32)), list(constraints)
        while pending and table.row_count:
            fanouts = [_estimate_fanout(constraint, table) for constraint in pending]
            table = self._join_relation(table, *pending.pop(fanouts.index(min(fanouts))), variables)
        for name, objects in variables.items():
            if name not in table.columns:
                table = self._join_relation(table, ("", name), Relation(self.encode_objects(objects)[:, None]), {})
        return table

    def _join_relation(self, table: Table, pattern: Atom, relation: Relation, variables: Variables) -> Table:
        terms, positions = pattern[1:], _list_bound_positions(pattern, table)
        rows = matches = np.zeros(0, np.int64)
        if len(relation.rows) and table.row_count:
            index = relation.get_index(positions)
            columns = self.ground_terms([terms[position] for position in positions], table)
            slots, is_found = _find_keys(index, columns, table.row_count)
            counts = index.counts[slots] * is_found
            match_count = int(counts.sum())
            self.limits.check_memory(match_count * BYTES_PER_ROW)
            self.limits.count_nodes(1 + match_count // ROWS_PER_NODE)
            rows = np.arange(table.row_count).repeat(counts)
            matches = index.rows[(index.starts[slots] - counts.cumsum() + counts)[rows] + np.arange(match_count)]
        table, is_valid = table.select_rows(rows), np.ones(len(rows), bool)
        for position, term in enumerate(terms):
            if position not in positions:
                column = relation.rows[matches, position]
                if term in table.columns:  # the variable occurs twice in the pattern
                    is_valid &= column == table.columns[term]
                elif term in variables:
                    members = self.encode_objects(variables[term])
                    is_valid &= np.bincount(members, minlength=len(self.object_names)).astype(bool)[column]
                table.columns[term] = column
        return table if is_valid.all() else table.select_rows(is_valid)


def _list_bound_positions(pattern: Atom, table: Table) -> tuple[int, ...]:
    return tuple(index for index, term in enumerate(pattern[1:]) if term in table.columns or not term.startswith("?"))


def _estimate_fanout(constraint: Constraint, table: Table) -> float:
    """Return the mean number of rows that the join with `constraint` makes of one row of `table`."""
    pattern, relation = constraint
    positions = _list_bound_positions(pattern, table)
    if not len(relation.rows) or len(positions) == len(pattern) - 1:
        return 0.0
    return len(relation.rows) / len(relation.get_index(positions).keys)
