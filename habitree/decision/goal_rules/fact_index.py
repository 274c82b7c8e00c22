"""The state on which rules are matched: ordered indexes, an undo trail, and the literals that must stay true."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from habitree.decision.goal_rules.operators import Literal
from habitree.domains.logic.objects import OBJECT_ATOM_NAMES
from habitree.domains.logic.state import Atom, Changes, State

type Index = defaultdict[Atom, dict[Atom, None]]
"""The atoms of one predicate, by their terms at some positions. Unlike a set, it iterates in a repeatable order."""


class LazyTable(dict[Atom, bool]):
    """The results of `compute`, each of which is computed on first use."""

    def __init__(self, compute: Callable[[Atom], bool]) -> None:
        self._compute = compute

    def __missing__(self, atom: Atom) -> bool:
        return self.setdefault(atom, self._compute(atom))


class FactIndex:
    """A copy of `start` that keeps its indexes current.

    Attributes:
        state: The current facts.
        atoms_by_name: The true atoms of each predicate.
        atoms_by_object: The true atoms that contain each object.
        protected: For False and for True, the atoms that must keep that value, each with a reference count.
        trail: The inverse of each applied change.
        routed_names: The predicates that have movement rules.
        reachable: For each atom of those, False if no sequence of rules can ever achieve it.
    """

    def __init__(self, start: State) -> None:
        self.state = start.copy()
        self.atoms_by_name: defaultdict[str, dict[Atom, None]] = defaultdict(dict)
        self.atoms_by_object: defaultdict[str, dict[Atom, None]] = defaultdict(dict)
        self.protected: tuple[dict[Atom, int], dict[Atom, int]] = {}, {}
        self.trail: list[Changes] = []
        self.routed_names: Collection[str] = ()
        self.reachable = LazyTable(bool)
        self._indexes: defaultdict[str, dict[tuple[int, ...], Index]] = defaultdict(dict)
        self._members: dict[int, dict[str, None]] = {}
        self._signatures: dict[str, int] = {}
        for atom in sorted(atom for atom in start if atom[0] not in OBJECT_ATOM_NAMES):
            self.atoms_by_name[atom[0]][atom] = None
            for name in atom[1:]:
                self.atoms_by_object[name][atom] = None

    def get_index(self, name: str, positions: tuple[int, ...]) -> Index:
        """Return the index of the predicate `name` on `positions`, which is built on first use."""
        if positions not in (indexes := self._indexes[name]):
            index = indexes[positions] = defaultdict(dict)
            for atom in self.atoms_by_name[name]:
                index[tuple([atom[position] for position in positions])][atom] = None
        return indexes[positions]

    def get_members(self, domain: tuple[str, ...]) -> dict[str, None]:
        """Return the objects of a variable whose declared objects are `domain`, as an ordered set."""
        if (members := self._members.get(id(domain))) is None:
            members = self._members[id(domain)] = dict.fromkeys(self.state.objects.list_members(domain))
        return members

    def get_signature(self, name: str) -> int:
        """Return a hash of the facts about the object `name`. Objects with equal signatures are interchangeable."""
        if (signature := self._signatures.get(name)) is None:
            protected, get_value = self.protected[True], self.state.get
            signature = self._signatures[name] = hash(
                frozenset(
                    (atom in protected, get_value(atom), *[term != name and term for term in atom])
                    for atom in self.atoms_by_object[name]
                )
            )
        return signature

    def apply_changes(self, changes: Changes) -> None:
        """Apply `changes`, and record their inverse on the trail."""
        self.trail.append(self._update_indexes(changes))

    def undo_changes(self, trail_length: int) -> None:
        """Restore the state in which the trail had `trail_length` entries."""
        while len(self.trail) > trail_length:
            self._update_indexes(self.trail.pop())

    def protect_literals(self, literals: Iterable[Literal], increment: int = 1) -> None:
        """Add `increment` to the reference count of each of `literals`; -1 releases them."""
        for atom, value in literals:
            counts = self.protected[value]
            if count := counts.pop(atom, 0) + increment:
                counts[atom] = count
            for name in atom[1:]:
                self._signatures.pop(name, None)

    def violates_protection(self, changes: Changes) -> bool:
        """Return whether `changes` would falsify a protected literal."""
        return any(atom in self.protected[value is None] for atom, value in changes.items())

    def _update_indexes(self, changes: Changes) -> Changes:
        undo = self.state.apply_changes(changes)
        for atom in undo:
            buckets = [self.atoms_by_name[atom[0]]]
            for name in atom[1:]:
                buckets.append(self.atoms_by_object[name])
                self._signatures.pop(name, None)
            for positions, index in self._indexes[atom[0]].items():
                buckets.append(index[tuple([atom[position] for position in positions])])
            if changes[atom] is None:
                for bucket in buckets:
                    bucket.pop(atom, None)
            else:
                for bucket in buckets:
                    bucket[atom] = None
        return undo
