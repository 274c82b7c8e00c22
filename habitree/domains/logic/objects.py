"""The objects of a state: those that the problem declares, and those that were added or removed at run time.

A problem never changes, so the changes are atoms of the state. `(":object", name, type)` has the serial number of a
run-time object as its value, and `(":removed", name)` is true for a declared object that was removed.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from habitree.common.layered_dict import AnyDict, split_dict

ADDED = ":object"
REMOVED = ":removed"
OBJECT_ATOM_NAMES = frozenset([ADDED, REMOVED])
MAX_APPENDED = 64  # additions after which a cached list of members is dropped, unless it is read

Variables = Mapping[str, tuple[str, ...]]
"""The declared candidate objects of each variable, in declaration order. `ObjectTable` gives the current ones."""


class TypedObjects(tuple[str, ...]):
    """The declared objects of the type `type_name`.

    Attributes:
        open_types: That type and its subtypes, as far as their objects may be added and removed at run time.
    """

    type_name: str
    open_types: frozenset[str] = frozenset()

    @cached_property
    def ranks(self) -> dict[str, int]:
        """The index of each object."""
        return {name: rank for rank, name in enumerate(self)}


def get_open_types(domain: tuple[str, ...]) -> frozenset[str]:
    """Return the types whose run-time objects belong to `domain`."""
    return domain.open_types if isinstance(domain, TypedObjects) else TypedObjects.open_types


def describe_removal(name: str) -> str:
    """Return the failure reason of whatever uses the removed object `name`."""
    return f"{name} was removed"


class _Members(NamedTuple):
    """The cached objects of `domain`: the `listed` ones, and then those `appended` since."""

    domain: tuple[str, ...]
    listed: tuple[str, ...]
    appended: tuple[str, ...] = ()


class ObjectTable:
    """An index over the object atoms of one state. Copies of a state share it until one of them changes an object.

    Attributes:
        types: The type of each run-time object.
        serials: The serial number of each run-time object, which orders them after the declared ones.
        removed: The declared objects that were removed.
        is_shared: Whether the table is immutable, because several states may refer to it.
    """

    def __init__(self, is_shared: bool = False) -> None:
        self.types: AnyDict[str, str] = {}
        self.serials: AnyDict[str, float] = {}
        self.removed: set[str] = set()
        self.is_shared = is_shared
        self._members: dict[int, _Members] = {}  # by the id of a domain
        self._last_serial = 0.0

    def apply_change(self, atom: tuple[str, ...], value: float | None) -> "ObjectTable":
        """Apply the new `value` of an object `atom`, and return the table: this one, or a copy if this is shared."""
        table, name = self._copy_table() if self.is_shared else self, atom[1]
        is_append = atom[0] == ADDED and name not in table.types and (value or 0) > table._last_serial
        if atom[0] == REMOVED:
            (table.removed.discard if value is None else table.removed.add)(name)
        elif value is not None:
            table.types[name], table.serials[name] = atom[2], value
            table._last_serial = max(table._last_serial, value)
        elif table.types.get(name) == atom[2]:
            del table.types[name], table.serials[name]
        for key, (domain, listed, appended) in list(table._members.items()):
            if atom[0] == REMOVED or atom[2] in get_open_types(domain):
                del table._members[key]
                if is_append and len(appended) < MAX_APPENDED:
                    table._members[key] = _Members(domain, listed, (*appended, name))
        return table

    def derive_table(self, changes: Iterable[tuple[tuple[str, ...], float | None]]) -> "ObjectTable":
        """Return the table after the `changes` of object atoms, without modifying this one."""
        table = self
        for atom, value in changes:
            table = (self._copy_table() if table is self else table).apply_change(atom, value)
        return table

    def list_members(self, domain: tuple[str, ...]) -> tuple[str, ...]:
        """Return the current objects of `domain`: the declared ones, then the others in order of arrival."""
        if self is DECLARED_OBJECTS or not (open_types := get_open_types(domain)):
            return domain
        if (entry := self._members.get(id(domain))) is None:
            declared = [name for name in domain if name not in self.removed] if self.removed else domain
            added = [name for name, type_name in self.types.items() if type_name in open_types]
            entry = _Members(domain, tuple(declared), tuple(sorted(added, key=self.serials.__getitem__)))
        self._members[id(domain)] = entry = _Members(domain, entry.listed + entry.appended)
        return entry.listed

    def resolve_variables(self, variables: Variables) -> Variables:
        """Return the current objects of each of `variables`."""
        if self is DECLARED_OBJECTS:
            return variables
        return {name: self.list_members(domain) for name, domain in variables.items()}

    def has_member(self, domain: tuple[str, ...], name: str) -> bool:
        """Return whether `name` is currently an object of `domain`."""
        if not isinstance(domain, TypedObjects):
            return name in domain
        return name not in self.removed if name in domain.ranks else self.types.get(name) in domain.open_types

    def find_absent(self, params: Variables, arguments: Iterable[str]) -> str | None:
        """Return the first of the `arguments` for `params` that is no longer an object, or None."""
        if self is not DECLARED_OBJECTS:
            for domain, name in zip(params.values(), arguments, strict=True):
                if get_open_types(domain) and not self.has_member(domain, name):
                    return name
        return None

    def _copy_table(self) -> "ObjectTable":
        table = ObjectTable()
        self.types, table.types = split_dict(self.types)
        self.serials, table.serials = split_dict(self.serials)
        table.removed, table._members = self.removed.copy(), self._members.copy()
        table._last_serial = self._last_serial
        return table


DECLARED_OBJECTS = ObjectTable(is_shared=True)
"""The table of a state in which no object has ever been added or removed."""
