"""Slots: the reusable names under which tabular learners see run-time objects, so that their tables stay bounded."""

from collections import OrderedDict, defaultdict
from collections.abc import Collection, Mapping

from habitree.domains.logic.objects import ADDED, REMOVED
from habitree.domains.logic.state import Atom, Changes, GroundAtom, State

SLOT_COUNT = 8  # for each type; later objects are invisible until a slot is free
SLOT_SEPARATOR = "#"


def is_slot(name: str) -> bool:
    """Return whether `name` is a slot, such as `cup#0`."""
    return SLOT_SEPARATOR in name


class ObjectSlots:
    """Assigns the run-time objects to slots in order of arrival.

    Args:
        declared: The declared objects, which keep their names.

    Attributes:
        slots: The slot of each object that has one. It is replaced and never mutated, so any thread may read it.
    """

    def __init__(self, declared: Collection[str]) -> None:
        self.slots: Mapping[str, str] = {}
        self._declared = frozenset(declared)
        self._waiting: defaultdict[str, OrderedDict[str, None]] = defaultdict(OrderedDict)  # for a slot, by type

    def rename_atom(self, atom: Atom, slots: Mapping[str, str]) -> Atom | None:
        """Return `atom` with each run-time object replaced from `slots`, or None if one has no slot."""
        terms = [term if term in self._declared else slots.get(term, "") for term in atom[1:]]
        return (atom[0], *terms) if all(terms) else None

    def rename_changes(self, changes: Changes, facts: State) -> Changes:
        """Return `changes`, which have led to `facts`, in terms of slots. An object that gets one brings its facts."""
        renamed = self._rename_all(changes)
        object_changes = [(atom, value) for atom, value in changes.items() if atom[0] == ADDED]
        for (_, name, type_name), value in object_changes:
            self._waiting[type_name].pop(name, None)
            if slot := self.slots.get(name):  # it was removed, and perhaps added again
                renamed |= dict.fromkeys(atom for atom in renamed if slot in atom)
                renamed |= self._rename_all(dict.fromkeys(facts.list_object_atoms(name)))
                renamed[GroundAtom((ADDED, slot, type_name))] = None
                self.slots = {other: each for other, each in self.slots.items() if other != name}
            if value is not None:
                self._waiting[type_name][name] = None
        for type_name in dict.fromkeys(atom[2] for atom, _ in object_changes):
            for slot in (f"{type_name}{SLOT_SEPARATOR}{index}" for index in range(SLOT_COUNT)):
                if self._waiting[type_name] and slot not in self.slots.values():
                    name, _ = self._waiting[type_name].popitem(last=False)
                    self.slots = {**self.slots, name: slot}
                    renamed[GroundAtom((ADDED, slot, type_name))] = True
                    renamed |= self._rename_all({atom: facts[atom] for atom in facts.list_object_atoms(name)})
        return renamed

    def _rename_all(self, changes: Changes) -> Changes:
        atoms = (atom for atom in changes if atom[0] not in (ADDED, REMOVED))
        return {GroundAtom(new): changes[atom] for atom in atoms if (new := self.rename_atom(atom, self.slots))}
