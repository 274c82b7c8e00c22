"""Atoms, pattern matching, and the symbolic state that maps ground atoms to their values."""

import re
from collections.abc import Collection, ItemsView, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NewType, Protocol

from habitree.common.layered_dict import AnyDict, split_dict
from habitree.domains.logic.atom_index import AtomIndex
from habitree.domains.logic.objects import DECLARED_OBJECTS, OBJECT_ATOM_NAMES, ObjectTable

Atom = tuple[str, ...]
"""A name and its arguments: the common base type of ground atoms, calls and patterns."""

GroundAtom = NewType("GroundAtom", Atom)
"""A fact or a numeric value whose arguments are all objects, such as `("at", "turtle", "dock")`."""

NO_ATOM = GroundAtom(())
"""The placeholder where no atom applies."""

Call = NewType("Call", Atom)
"""An action or a task whose arguments are all objects, such as `("go", "turtle", "dock", "office")`."""

AtomPattern = NewType("AtomPattern", Atom)
"""An atom in a domain's schemas. Its arguments are objects, or variables that start with `?`."""

FactValue = bool | float
"""True for a fact that holds, or the number that a numeric value has."""

Binding = dict[str, str]
"""The object that is assigned to each variable."""

Changes = dict[GroundAtom, FactValue | None]
"""The new value of each atom. None deletes the atom."""

MAX_HISTORY_LENGTH = 1_000  # calls of `apply_changes` that a state remembers
MAX_UNINDEXED_ATOMS = 1_000  # changes after which a copy that has not used its inherited index drops it


@dataclass(slots=True, eq=False)
class _History:
    """A linked list of `length` calls of `apply_changes`: the `atoms` that the last one changed, and the `earlier`."""

    length: int = 0
    atoms: tuple[GroundAtom, ...] = ()
    earlier: "_History | None" = None


class Facts(Protocol):
    """The read-only interface of a state, against which expressions are evaluated."""

    @property
    def objects(self) -> ObjectTable:
        """The current objects."""

    def get(self, atom: GroundAtom, /) -> FactValue | None:
        """Return the value of `atom`, or None if it is false or undefined."""


def ground_pattern(pattern: Atom, binding: Binding) -> GroundAtom:
    """Return `pattern` with each variable of `binding` replaced by its object."""
    return tuple(map(binding.get, pattern, pattern))  # type: ignore[return-value]  # saves a call in inner loops


def ground_call(pattern: Atom, binding: Binding) -> Call:
    """Return the action or task that `pattern` denotes under `binding`."""
    return Call(ground_pattern(pattern, binding))


def match_pattern(pattern: Atom, atom: Atom, binding: Binding) -> bool:
    """Return whether `pattern` unifies with `atom`. `binding` is extended in place, even if the match fails."""
    return len(pattern) == len(atom) and all(
        (binding.setdefault(term, name) if term.startswith("?") else term) == name
        for term, name in zip(pattern, atom, strict=True)
    )


def filter_matching_atoms(patterns: Sequence[Atom], atoms: Iterable[GroundAtom]) -> list[GroundAtom]:
    """Return the `atoms` that match one of `patterns`. Each variable matches any object."""

    def is_match(pattern: Atom, atom: Atom) -> bool:
        return all(term == name or term.startswith("?") for term, name in zip(pattern, atom, strict=False))

    return [atom for atom in atoms if any(is_match(pattern, atom) for pattern in patterns)]


def format_atom(atom: Atom) -> str:
    """Format `atom` as `at(turtle, dock)`, or as the bare name if it has no arguments. An object is `cup: item`."""
    if atom[0] in OBJECT_ATOM_NAMES:
        return f"{atom[1]}: {atom[2] if atom[2:] else 'removed'}"
    return f"{atom[0]}({', '.join(term.lstrip('?') for term in atom[1:])})" if len(atom) > 1 else atom[0]


def parse_atom(text: str) -> Atom:
    """Parse `text` as the inverse of `format_atom`, without validation. An empty string gives an empty name."""
    return tuple(re.findall(r"[^\s(),]+", text)) or ("",)


def format_calls(calls: Sequence[Call]) -> str:
    """Format the first three of `calls`, followed by an ellipsis if there are more."""
    return ", ".join(map(format_atom, calls[:3])) + (", ..." if len(calls) > 3 else "")


def format_fact(atom: GroundAtom, value: FactValue | None) -> str:
    """Format `atom` and its `value` in the syntax of the `initially` key."""
    if value is None or value is False:
        return f"not {format_atom(atom)}"
    return format_atom(atom) if value is True or atom[0] in OBJECT_ATOM_NAMES else f"{format_atom(atom)} == {value:g}"


class State(Mapping[GroundAtom, FactValue]):
    """A closed-world state: true facts map to True, and numeric values to their number.

    An absent atom is false or undefined.

    Args:
        contents: The initial value of each atom.

    Attributes:
        fingerprint: An incrementally updated 64-bit hash of the contents. It is valid only within one process.
        objects: The current objects, which follow from the object atoms among the contents.
        data: The executive's DataStore, if any, from which a skill takes its arguments. It is not part of the contents.
    """

    get: Any  # bound directly to the dictionary's, because conditions call it in every inner loop; `copy` rebinds it

    def __init__(self, contents: Mapping[GroundAtom, FactValue | None] | None = None) -> None:
        self._values: AnyDict[GroundAtom, FactValue] = {}
        self._index: AtomIndex[GroundAtom] | None = None
        self._inherited: tuple[AtomIndex[GroundAtom], set[GroundAtom]] | None = None  # and the atoms changed since
        self._history = _History()
        self.get = self._values.get
        self.fingerprint = 0
        self.objects = DECLARED_OBJECTS
        self.data: Any = None
        if contents:
            self.apply_changes(contents)
            self._history = _History()

    def __getitem__(self, atom: GroundAtom) -> FactValue:
        return self._values[atom]

    def __iter__(self) -> Iterator[GroundAtom]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def items(self) -> ItemsView[GroundAtom, FactValue]:
        return self._values.items()

    def __reduce__(self) -> tuple[object, ...]:
        return State, (dict(self._values.items()),)  # the fingerprint and the history are valid only in this process

    def __str__(self) -> str:
        return ", ".join(format_fact(atom, value) for atom, value in sorted(self._values.items()))

    def copy(self) -> "State":
        """Return an independent copy, which brings this state's index up to date on first use."""
        duplicate = State()
        self._values, duplicate._values = split_dict(self._values)
        self.get, duplicate.get, duplicate.fingerprint = self._values.get, duplicate._values.get, self.fingerprint
        duplicate.objects, duplicate.data, self.objects.is_shared = self.objects, self.data, True
        duplicate._history = self._history
        if self._index is not None:
            duplicate._inherited = self._index.copy(), set()
        elif self._inherited is not None:
            duplicate._inherited = self._inherited[0], self._inherited[1].copy()
        return duplicate

    def apply_changes(self, changes: Mapping[GroundAtom, FactValue | None]) -> Changes:
        """Apply `changes`, and return the inverse changes, which undo them."""
        undo: Changes = {}
        for atom, value in changes.items():
            old_value = self._values.get(atom)
            if value == old_value:
                continue
            undo[atom] = old_value
            if old_value is not None:
                self.fingerprint ^= _compute_hash(atom, old_value)
            if value is None:
                del self._values[atom]
            else:
                self._values[atom] = value
                self.fingerprint ^= _compute_hash(atom, value)
            if atom[0] in OBJECT_ATOM_NAMES:
                self.objects = self.objects.apply_change(atom, value)
            elif self._index is not None:
                self._index.update_atom(atom, value is not None)
            elif self._inherited is not None:
                self._inherited[1].add(atom)
                if len(self._inherited[1]) > MAX_UNINDEXED_ATOMS:
                    self._inherited = None
        if undo:
            length = self._history.length + 1
            self._history = _History(length, tuple(undo), self._history) if length <= MAX_HISTORY_LENGTH else _History()
        return undo

    def find_atoms(self, name: str, index: int, term: str) -> Collection[GroundAtom]:
        """Return the atoms named `name` that have `term` at `index`, unordered. Index 0 is the name itself."""
        return self._get_index().find_atoms(name, index, term)

    def list_object_atoms(self, term: str) -> list[GroundAtom]:
        """Return the facts and values that have the object `term` as an argument, in sorted order."""
        return sorted(self._get_index().collect_atoms(term))

    def find_differences(self, other: "State") -> set[GroundAtom]:
        """Return the atoms whose values differ in `other`. That is fast if both are recent copies of one state."""
        candidates, first, second = set[GroundAtom](), self._history, other._history
        while first is not second:
            if first.length < second.length:
                first, second = second, first
            if first.earlier is None:
                return {atom for atom, _ in self._values.items() ^ other._values.items()}
            candidates.update(first.atoms)
            first = first.earlier
        return {atom for atom in candidates if self.get(atom) != other.get(atom)}

    def _get_index(self) -> AtomIndex[GroundAtom]:
        if self._index is None:
            if self._inherited is None:
                index = AtomIndex(atom for atom in self._values if atom[0] not in OBJECT_ATOM_NAMES)
            else:
                index = self._inherited[0].copy()
                for atom in self._inherited[1]:
                    index.update_atom(atom, atom in self._values)
            self._index = index  # assigned when complete, because another thread may read it
        return self._index


def _compute_hash(atom: GroundAtom, value: FactValue) -> int:
    # Hash a string, because the hashes of numbers and tuples are poorly mixed: hash(-1) == hash(-2).
    return hash(" ".join(atom) if value == 1 else f"{' '.join(atom)}={value + 0.0}")
