"""A dictionary whose copies take time in proportion to its recent changes, instead of its size."""

from collections.abc import ItemsView, Iterator, MutableMapping
from typing import Any

MIN_LAYERED_SIZE = 2_000  # a smaller dictionary is faster to copy whole
CHANGE_RATIO = 32  # the size of the base over the number of changes at which they are merged


class LayeredDict[K, V](MutableMapping[K, V]):
    """A shared `base`, which is never modified, and private changes. None is not a valid value."""

    __slots__ = ("_base", "_changes", "_size")

    def __init__(self, base: dict[K, V]) -> None:
        self._base, self._size = base, len(base)
        self._changes: dict[K, V | None] = {}

    def get(self, key: K, default: Any = None, /) -> Any:
        changes = self._changes  # read first: a merge by another thread replaces the base, and then the changes
        value = changes[key] if key in changes else self._base.get(key)
        return default if value is None else value

    def __contains__(self, key: Any) -> bool:
        return self.get(key) is not None

    def __getitem__(self, key: K) -> V:
        value: V | None = self.get(key)
        if value is None:
            raise KeyError(key)
        return value

    def __setitem__(self, key: K, value: V) -> None:
        self._size += key not in self
        self._record_change(key, value)

    def __delitem__(self, key: K) -> None:
        if key not in self:
            raise KeyError(key)
        self._size -= 1
        self._record_change(key, None)

    def __iter__(self) -> Iterator[K]:
        return iter(self._merge_layers())

    def __len__(self) -> int:
        return self._size

    def items(self) -> ItemsView[K, V]:
        return self._merge_layers().items()

    def copy(self) -> "LayeredDict[K, V]":
        """Return an independent copy."""
        duplicate = LayeredDict(self._base)
        duplicate._changes, duplicate._size = self._changes.copy(), self._size
        return duplicate

    def _record_change(self, key: K, value: V | None) -> None:
        self._changes[key] = value
        if len(self._changes) * CHANGE_RATIO > max(len(self._base), MIN_LAYERED_SIZE):
            self._base = self._merge_layers()
            self._changes = {}

    def _merge_layers(self) -> dict[K, V]:
        if not (changes := self._changes.copy()):
            return self._base
        merged = self._base.copy()
        for key, value in changes.items():
            if value is None:
                merged.pop(key, None)
            else:
                merged[key] = value
        return merged


type AnyDict[K, V] = dict[K, V] | LayeredDict[K, V]


def split_dict[K, V](original: AnyDict[K, V]) -> tuple[AnyDict[K, V], AnyDict[K, V]]:
    """Return two independent dictionaries with the contents of `original`, the first of which replaces it."""
    if isinstance(original, dict) and len(original) >= MIN_LAYERED_SIZE:
        original = LayeredDict(original)
    return original, original.copy()
