"""An index of a state's atoms by name and argument, whose copies share what they have not changed."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from habitree.common.layered_dict import AnyDict, split_dict

_Key = tuple[str, int, str]


class AtomIndex[A: tuple[str, ...]]:
    """Maps a name, a term index and a term to the atoms that have them. Term index 0 is the name itself.

    Args:
        atoms: The initial atoms.
    """

    __slots__ = ("_columns", "_entries", "_owned_keys")

    def __init__(self, atoms: Iterable[A] = ()) -> None:
        entries: defaultdict[_Key, AnyDict[A, bool]] = defaultdict(dict)
        for atom in atoms:
            for index, term in enumerate(atom):
                entries[atom[0], index, term][atom] = True
        self._entries: AnyDict[_Key, AnyDict[A, bool]] = entries
        self._owned_keys: set[_Key] = set()  # of the entries that no copy shares
        self._columns = frozenset(key[:2] for key in entries)

    def copy(self) -> "AtomIndex[A]":
        """Return an independent copy."""
        duplicate: AtomIndex[A] = object.__new__(AtomIndex)
        self._entries, duplicate._entries = split_dict(self._entries)
        self._owned_keys, duplicate._owned_keys, duplicate._columns = set(), set(), self._columns
        return duplicate

    def find_atoms(self, name: str, index: int, term: str) -> Collection[A]:
        """Return the atoms named `name` that have `term` at `index`, in no defined order."""
        atoms: Collection[A] = self._entries.get((name, index, term), ())
        return atoms

    def collect_atoms(self, term: str) -> set[A]:
        """Return the atoms that have `term` as an argument."""
        return {atom for name, index in self._columns if index for atom in self.find_atoms(name, index, term)}

    def update_atom(self, atom: A, is_present: bool) -> None:
        """Add `atom` if `is_present`, and otherwise discard it."""
        entries = self._entries
        for index, term in enumerate(atom):
            key = atom[0], index, term
            if key in self._owned_keys:
                entry = entries[key]
            else:
                entry = entries[key] = split_dict(entries.get(key) or {})[1]
                self._owned_keys.add(key)
                if key[:2] not in self._columns:
                    self._columns |= {key[:2]}
            if is_present:
                entry[atom] = True
            else:
                entry.pop(atom, None)
                if not entry:
                    del entries[key]
                    self._owned_keys.remove(key)
