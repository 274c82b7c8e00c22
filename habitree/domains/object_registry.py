"""The objects that calls to one executive may name: those of its state, after the pending additions and removals."""

from collections import ChainMap, OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count

from habitree.common.errors import InputError, LimitError, describe_unknown
from habitree.common.formatting import add_article
from habitree.domains.formats.yaml.symbol_table import SymbolTable, find_name_error
from habitree.domains.logic.objects import ADDED, REMOVED, ObjectTable, describe_removal
from habitree.domains.logic.state import Changes, GroundAtom

MAX_OBJECTS = 50_000  # run-time objects at one time
MAX_NAME_LENGTH = 100
REMOVAL_HISTORY_SIZE = 1_024

TypeChanges = dict[str, str | None]
"""The new type of each object. None removes it."""


class ObjectRegistry(Mapping[str, str]):
    """Maps each accepted object to its type, and validates additions and removals.

    Args:
        symbols: The declarations.
        get_table: Returns the objects of the current state.

    Attributes:
        staged: The changes of the call that is being validated.
        readable: The accepted objects and the recently removed ones. A query may name those, and finds nothing.
    """

    def __init__(self, symbols: SymbolTable, get_table: Callable[[], ObjectTable]) -> None:
        self.staged: TypeChanges = {}
        self._staged_removals: dict[str, str] = {}
        self._symbols = symbols
        self._get_table = get_table
        self._pending: TypeChanges = {}
        self._pending_growth = self._staged_growth = 0  # of the number of run-time objects
        self._serials = count(1)
        self._recently_removed: OrderedDict[str, str] = OrderedDict()
        self.readable: Mapping[str, str] = ChainMap(self, self._recently_removed)  # type: ignore[arg-type]

    def __getitem__(self, name: str) -> str:
        if (type_name := self.get(name)) is None:
            raise KeyError(name)
        return type_name

    def __iter__(self) -> Iterator[str]:
        names = {**self._symbols.objects, **dict.fromkeys(self._get_table().types), **self._pending, **self.staged}
        return filter(self.get, names)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def get(self, name: str, default: None = None) -> str | None:  # type: ignore[override]
        table = self._get_table()
        current = None if name in table.removed else self._symbols.objects.get(name) or table.types.get(name)
        return self.staged.get(name, self._pending.get(name, current))

    def is_declared(self, name: str) -> bool:
        """Return whether the scenario declares the object `name`."""
        return name in self._symbols.objects

    def is_arriving(self, name: str) -> bool:
        """Return whether an addition of `name` is pending."""
        return bool(self._pending.get(name))

    def is_present(self, name: str) -> bool:
        """Return whether `name` is an object of the current state, or its addition is pending."""
        table = self._get_table()
        return name in table.types or (self.is_declared(name) and name not in table.removed) or self.is_arriving(name)

    def find_removed(self, names: Iterable[str]) -> str | None:
        """Return the first of `names` that was removed recently and has not been added again, or None."""
        return next((name for name in names if name in self._recently_removed and name not in self), None)

    def stage_addition(self, name: str, type_name: str) -> Changes:
        """Validate an addition, and return its changes. There are none if the object exists.

        Raises:
            InputError: `name` or `type_name` is invalid, or the object has another type.
            LimitError: There would be more than `MAX_OBJECTS` run-time objects.
        """
        symbols = self._symbols
        _check_string("the name of an object", name)
        _check_string("the name of a type", type_name)
        if type_name not in symbols.parents:
            raise InputError(describe_unknown("type", type_name, symbols.parents))
        if (known_type := self.get(name) or symbols.objects.get(name)) not in (None, type_name):
            raise InputError(f"{name!r} is {add_article(str(known_type))}, and cannot be {add_article(type_name)}")
        if name in self:
            return {}
        if self.is_declared(name):
            self.staged[name] = type_name
            return {GroundAtom((REMOVED, name)): None}
        if message := find_name_error(name):
            raise InputError(message)
        if name in symbols.signatures or name in symbols.parents:
            kind = symbols.signatures[name].kind if name in symbols.signatures else "type"
            raise InputError(f"{name!r} is already the name of {add_article(kind)}")
        self._check_open(name, type_name)
        if len(self._get_table().types) + self._pending_growth + self._staged_growth >= MAX_OBJECTS:
            raise LimitError(f"cannot add {name}: the limit is {MAX_OBJECTS:,} run-time objects at one time")
        self.staged[name] = type_name
        self._staged_growth += 1
        return {GroundAtom((ADDED, name, type_name)): float(next(self._serials))}

    def stage_removal(self, name: str) -> Changes:
        """Validate a removal, and return the change of the object's own atom.

        Raises:
            InputError: `name` is not an object, or is one that cannot be removed.
        """
        _check_string("the name of an object", name)
        if (type_name := self.get(name)) is None:
            is_removed = self.find_removed([name])
            raise InputError(describe_removal(name) if is_removed else describe_unknown("object", name, self))
        self._check_open(name, type_name)
        if name in self._symbols.constants:
            raise InputError(f"cannot remove {name}, because an action or a method names it")
        self.staged[name], self._staged_removals[name] = None, type_name
        if self.is_declared(name):
            return {GroundAtom((REMOVED, name)): True}
        self._staged_growth -= 1
        return {GroundAtom((ADDED, name, type_name)): None}

    def commit_staged(self) -> None:
        """Make the staged changes pending."""
        self._pending.update(self.staged)
        self._pending_growth += self._staged_growth
        self.record_removals(self._staged_removals)
        self.discard_staged()

    def discard_staged(self) -> None:
        """Forget the staged changes."""
        self.staged, self._staged_removals, self._staged_growth = {}, {}, 0

    def record_removals(self, types: Mapping[str, str]) -> None:
        """Remember the `types` of the latest removed objects."""
        for name, type_name in types.items():
            self._recently_removed[name] = type_name
            self._recently_removed.move_to_end(name)
            if len(self._recently_removed) > REMOVAL_HISTORY_SIZE:
                self._recently_removed.popitem(last=False)

    def reset_pending(self, pending: TypeChanges) -> None:
        """Replace the pending changes with `pending`, after the state's objects have changed."""
        types = self._get_table().types
        undeclared = ((name, type_name) for name, type_name in pending.items() if not self.is_declared(name))
        self._pending_growth = sum(bool(type_name) - (name in types) for name, type_name in undeclared)
        self._pending = pending

    def _check_open(self, name: str, type_name: str) -> None:
        if not self._symbols.is_open(type_name):
            cause = "agents cannot be added or removed at run time, nor objects of a type that a PDDL condition tests"
            raise InputError(f"{name!r} is {add_article(type_name)}: {cause}")


def _check_string(role: str, value: object) -> None:
    if not isinstance(value, str):
        raise InputError(f"expected {role} as a string, found a value of class {type(value).__name__}")
    if len(value) > MAX_NAME_LENGTH:
        raise InputError(f"{role} has {len(value):,} characters; the limit is {MAX_NAME_LENGTH}")
