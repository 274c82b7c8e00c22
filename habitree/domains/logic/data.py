"""Data: opaque payloads that skills pass to one another. No condition reads them, and they are not part of a state."""

import io
import pickle
import reprlib
from collections import defaultdict
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from habitree.common.errors import FailureError, InputError, LimitError
from habitree.domains.logic.expressions import Expression
from habitree.domains.logic.state import AtomPattern, Binding, Facts, GroundAtom, format_atom, ground_pattern

MAX_PAYLOAD_BYTES = 4 * 2**20
MAX_PAYLOAD_ITEMS = 100_000  # Python objects in one payload, which bound the time to copy it
MAX_DATA_BYTES = 256 * 2**20  # of all payloads of one executive
MAX_TEXT_LENGTH = 120
MAX_FORMATTED_BYTES = 4_096  # a larger payload is described by its class, because its `repr` may be slow

_SHORT_REPR = reprlib.Repr(maxlevel=3, maxlist=8, maxtuple=8, maxdict=8, maxstring=120, maxother=120)


class _BoundedBuffer(io.BytesIO):
    def write(self, chunk: Any, /) -> int:
        if self.tell() + memoryview(chunk).nbytes > MAX_PAYLOAD_BYTES:
            raise LimitError(f"the payload is larger than the limit of {MAX_PAYLOAD_BYTES:,} bytes")
        return super().write(chunk.raw() if isinstance(chunk, pickle.PickleBuffer) else chunk)


class _Writer(pickle.Pickler):
    """Refers to classes and functions by identity instead of by name, so that they need not be importable."""

    def __init__(self, buffer: _BoundedBuffer) -> None:
        super().__init__(buffer, pickle.HIGHEST_PROTOCOL)
        self.references: list[object] = []
        self._item_count = 0

    def persistent_id(self, item: Any) -> str | None:
        self._item_count += 1
        if self._item_count > MAX_PAYLOAD_ITEMS:
            raise LimitError(f"the payload has more than the limit of {MAX_PAYLOAD_ITEMS:,} items; use an array")
        if not isinstance(item, type | FunctionType):
            return None
        self.references.append(item)
        return str(len(self.references) - 1)


class _Reader(pickle.Unpickler):
    references: list[object]

    def persistent_load(self, index: str) -> object:
        return self.references[int(index)]


class Payload:
    """An immutable snapshot of a value.

    Args:
        value: Any value that `pickle` can copy.

    Attributes:
        text: A description of at most `MAX_TEXT_LENGTH` characters.

    Raises:
        InputError: `value` cannot be copied.
        LimitError: `value` exceeds `MAX_PAYLOAD_BYTES` or `MAX_PAYLOAD_ITEMS`.
    """

    __slots__ = ("_content", "_references", "text")

    def __init__(self, value: object) -> None:
        writer = _Writer(buffer := _BoundedBuffer())
        try:
            writer.dump(value)
            self._content, self._references = buffer.getvalue(), writer.references
            self.text = self._format_text(self.copy_value())
        except LimitError:
            raise
        except Exception as error:  # the payload's own code may raise anything
            raise InputError(f"a payload of class {type(value).__name__} cannot be copied: {error}") from None

    @property
    def size(self) -> int:
        """The size of the snapshot in bytes."""
        return len(self._content)

    def copy_value(self) -> Any:
        """Return a new copy of the value."""
        reader = _Reader(io.BytesIO(self._content))
        reader.references = self._references
        return reader.load()

    def _format_text(self, value: object) -> str:
        if self.size > MAX_FORMATTED_BYTES and not isinstance(value, str):
            return f"<{type(value).__name__} of {self.size:,} bytes>"[:MAX_TEXT_LENGTH]
        has_repr = type(value).__repr__ is not object.__repr__  # the default has an address, which is not repeatable
        text = " ".join(_SHORT_REPR.repr(value).split()) if has_repr else f"<{type(value).__name__}>"
        return text if len(text) <= MAX_TEXT_LENGTH else f"{text[: MAX_TEXT_LENGTH - 3]}..."


DataChanges = dict[GroundAtom, Payload | None]
"""The new payload of each data atom. None deletes it."""


class DataStore:
    """The payloads of one executive, indexed by object.

    Attributes:
        payloads: The payload of each data atom.
        size: Their total size in bytes.
    """

    def __init__(self) -> None:
        self.payloads: dict[GroundAtom, Payload] = {}
        self.size = 0
        self._atoms_by_object: defaultdict[str, set[GroundAtom]] = defaultdict(set)

    def apply_changes(self, changes: DataChanges) -> None:
        """Store or delete the payloads of `changes`."""
        for atom, payload in changes.items():
            if old_payload := self.payloads.pop(atom, None):
                self.size -= old_payload.size
            if payload:
                self.payloads[atom] = payload
                self.size += payload.size
            for name in atom[1:]:
                atoms = self._atoms_by_object[name]
                (atoms.add if payload else atoms.discard)(atom)
                if not atoms:
                    del self._atoms_by_object[name]

    def list_atoms(self, name: str) -> list[GroundAtom]:
        """Return the data atoms that have the object `name` as an argument, in sorted order."""
        return sorted(self._atoms_by_object.get(name, ()))


@dataclass(frozen=True, slots=True)
class DataArgument(Expression):
    """A skill's argument that evaluates to a copy of the payload of the grounded `pattern`.

    It is evaluated only when the skill starts, and raises FailureError if there is no payload.
    """

    pattern: AtomPattern

    def evaluate(self, state: Facts, binding: Binding) -> Any:
        store: DataStore | None = getattr(state, "data", None)
        if payload := store and store.payloads.get(ground_pattern(self.pattern, binding)):
            return payload.copy_value()
        raise FailureError(f"{self.format_text(binding)} has no data")

    def format_text(self, binding: Binding) -> str:
        return format_atom(ground_pattern(self.pattern, binding))

    def get_free_variables(self) -> set[str]:
        return {term for term in self.pattern if term.startswith("?")}
