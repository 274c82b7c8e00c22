"""A read-only view of facts with changes applied, which avoids copying the state."""

from typing import NamedTuple

from habitree.domains.logic.objects import OBJECT_ATOM_NAMES, ObjectTable
from habitree.domains.logic.state import Changes, Facts, GroundAtom


class Overlay(NamedTuple):
    """The facts of `base` after `changes`."""

    base: Facts
    changes: Changes

    @property
    def objects(self) -> ObjectTable:
        """The objects of `base`."""
        return self.base.objects

    def get(self, atom: GroundAtom, /) -> float | None:
        """Return the value of `atom`, or None if it is false or undefined."""
        return self.changes[atom] if atom in self.changes else self.base.get(atom)


class ObjectOverlay(Overlay):
    """An overlay whose `changes` may also add and remove objects."""

    @property
    def objects(self) -> ObjectTable:
        """The objects of `base` after `changes`."""
        return self.base.objects.derive_table(item for item in self.changes.items() if item[0][0] in OBJECT_ATOM_NAMES)
