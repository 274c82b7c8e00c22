"""The persistence interface through which an expert, an arbiter or a world saves and restores learnt data."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple


class Table(NamedTuple):
    """Rows under named columns.

    A column that is named `state` or ends in `_state` holds states, in the component's own representation. The same
    applies to `action`. Both may hold None. The memory translates these columns, and drops each row that the domain no
    longer allows. Any other column holds None, booleans, numbers (including NaN and infinities), strings, bytes, or
    tuples of those.
    """

    columns: Sequence[str]
    rows: Iterable[Sequence[Any]]


Tables = Mapping[str, Table]
Rows = Mapping[str, Sequence[tuple[Any, ...]]]


class Persistent:
    """A component whose learnt data persists between processes. One that learns nothing overrides neither method.

    Attributes:
        storage_kind: Identifies the component's tables in a memory. It is not inherited, and defaults to the class
            name.
    """

    storage_kind: ClassVar[str]

    def remember(self) -> Tables:
        """Return all learnt data, always with the same table names and columns, even if there are no rows.

        This method runs within a tick, and another thread reads the rows while learning continues. Copy the arrays and
        dictionaries here, which is fast, and return generators over the copies.
        """
        return {}

    def recall(self, rows: Rows) -> None:
        """Restore the learnt data. It is called at most once, before any other method.

        Args:
            rows: The rows of each table, in their saved order. Every table that `remember` returns is present, but any
                of its rows may be missing.
        """


def get_storage_kind(part_class: type[Persistent]) -> str:
    """Return the `storage_kind` that `part_class` itself declares, or else its name."""
    return str(vars(part_class).get("storage_kind", part_class.__name__))
