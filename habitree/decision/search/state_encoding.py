"""State encoding: a state is an integer bit set, which is cheap to store, compare and backtrack to."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, KeysView, Mapping
from operator import itemgetter
from typing import Any, NamedTuple

from habitree.domains.logic.objects import OBJECT_ATOM_NAMES, ObjectTable, get_open_types
from habitree.domains.logic.state import NO_ATOM, Atom, Binding, Changes, GroundAtom, State

Tick = Callable[..., bool]
"""`SearchLimits.tick`: counts one unit of work and returns True, or raises LimitError."""

CASES_PER_NODE = 8
VALUE_BITS = 30
_WORD_MASK = (1 << 240) - 1
_VALUE_MASK = (1 << VALUE_BITS) - 1
MIN_GARBAGE_COUNT = 64  # of removed objects whose bits are freed together
PLACEHOLDER_PREFIX = " "  # no name of an object has a space


def get_placeholder(type_name: str) -> str:
    """Return the element of a domain that stands for all run-time objects of exactly the type `type_name`."""
    return PLACEHOLDER_PREFIX + type_name


def build_domain(objects: tuple[str, ...]) -> frozenset[str]:
    """Return the declared `objects` of a variable, and the placeholders of its run-time objects."""
    return frozenset([*objects, *map(get_placeholder, get_open_types(objects))])


class IndexKey(NamedTuple):
    """The key of an index over the facts `name`, by their terms at `bound_indices`.

    If `objects` is given, the index covers only the facts that have one of them at `target_index`.
    """

    name: str
    bound_indices: tuple[int, ...]
    target_index: int = 0
    objects: frozenset[str] | None = None


class StateEncoding(dict[Atom, int]):
    """Maps each fluent fact to a bit, assigned on first use. The lowest `VALUE_BITS` index the set of numeric values.

    Args:
        fluent_names: The facts and values that actions change.
        value_names: The names of the values.
        ranks: The declaration order of the objects.

    Attributes:
        static_facts: The facts and values that no action changes, which are stored once.
        fact_counts: The number of facts of each name in the start state.
        version: Incremented when `static_facts` changes.
    """

    def __init__(self, fluent_names: set[str], value_names: Iterable[str], ranks: Mapping[str, int]) -> None:
        self.fluent_names = fluent_names
        self.static_facts: dict[GroundAtom, float] = {}
        self.fact_counts: defaultdict[str, int] = defaultdict(int)
        self.version = 0
        self._value_names = set(value_names)
        self._ranks: dict[str, float] = dict(ranks)
        self._declared_count = len(ranks)
        self._last_rank = 0.0
        self._placeholders: dict[str, str] = {}  # of each run-time object since the last garbage collection
        self._members: dict[frozenset[str], dict[str, None]] = {}
        self._is_stale = False
        self._loaded = State()
        self._start_bits = 0
        self._start_values: dict[GroundAtom, float] = {}
        self._atoms: list[GroundAtom] = [NO_ATOM] * (VALUE_BITS + 1)  # indexed by the bit length of the atom's mask
        self._atoms_by_name: defaultdict[str, dict[GroundAtom, None]] = defaultdict(dict)
        self._indexes: defaultdict[str, dict[IndexKey, dict[Any, Any]]] = defaultdict(dict)
        self._value_sets: list[dict[GroundAtom, float]] = []
        self._value_set_indices: dict[frozenset[tuple[GroundAtom, float]], int] = {}

    def __missing__(self, atom: Any) -> int:
        mask = self[atom] = 1 << (len(self._atoms) - 1)
        self._atoms.append(atom)
        self._atoms_by_name[atom[0]][atom] = None
        for index_key, index in self._indexes[atom[0]].items():
            self._add_to_index(index_key, index, [atom])
        return mask

    def load_state(self, state: State) -> int:
        """Begin a search from `state`, and return its encoding. Encoded states of earlier searches become invalid.

        Only the atoms that differ from the previously loaded state are processed.
        """
        previous, state = self._loaded, state.copy()
        atoms = sorted(state.find_differences(previous)) if previous else list(state)
        self._loaded = state
        if state.objects is not previous.objects:
            self._load_objects(previous.objects, [atom[1] for atom in atoms if atom[0] in OBJECT_ATOM_NAMES])
        static_changes: Changes = {}
        for atom in atoms:
            name, value = atom[0], state.get(atom)
            self.fact_counts[name] += (value is not None) - (previous.get(atom) is not None)
            if name not in self.fluent_names:
                if name not in OBJECT_ATOM_NAMES:
                    static_changes[atom] = value
            elif name not in self._value_names:
                self._start_bits = self.apply_changes(self._start_bits, {atom: value})
            elif value is None:
                del self._start_values[atom]
            else:
                self._start_values[atom] = value
        if static_changes:
            self._apply_static_changes(static_changes)
        if self._is_stale or len(self._placeholders) > 2 * len(state.objects.types) + MIN_GARBAGE_COUNT:
            self._collect_garbage()
        self._value_sets, self._value_set_indices = [{}], {frozenset(): 0}
        return self.apply_changes(self._start_bits, dict(self._start_values))

    @property
    def objects(self) -> ObjectTable:
        """The objects of the loaded state."""
        return self._loaded.objects

    def get_members(self, domain: frozenset[str]) -> KeysView[str]:
        """Return the objects of `domain` in order, as a view that follows the loaded state."""
        if domain not in self._members:
            self._members[domain] = dict.fromkeys(self._list_members(domain))
        return self._members[domain].keys()

    def get_mask(self, names: Iterable[str]) -> int:
        """Return the bits that the fluent facts with one of `names` have so far."""
        return sum(self[atom] for name in names for atom in self._atoms_by_name[name])

    def apply_changes(self, state: int, changes: Changes) -> int:
        """Return the encoded `state` with `changes` applied."""
        values: Changes = {}
        for atom, value in changes.items():
            if atom[0] in self._value_names:
                values[atom] = value
            elif value is not None:
                state |= self[atom]
            elif state & self.get(atom, 0):
                state ^= self[atom]
        if not values:
            return state
        merged = {a: v for a, v in {**self._value_sets[state & _VALUE_MASK], **values}.items() if v is not None}
        value_set_index = self._value_set_indices.setdefault(frozenset(merged.items()), len(self._value_sets))
        if value_set_index == len(self._value_sets):
            self._value_sets.append(merged)
        return state ^ (state & _VALUE_MASK) | value_set_index

    def get_value(self, state: int, atom: GroundAtom) -> float | None:
        """Return the value of `atom` in the encoded `state`, or None if it is false or undefined."""
        if atom[0] not in self.fluent_names:
            return self.static_facts.get(atom)
        if atom[0] in self._value_names:
            return self._value_sets[state & _VALUE_MASK].get(atom)
        return True if state & self.get(atom, 0) else None

    def estimate_state_bytes(self) -> int:
        """Return the approximate size of one encoded state, in bytes."""
        return len(self._atoms) // 7 + 150 * len(self._value_sets[-1])

    def get_index(self, index_key: IndexKey) -> dict[Any, Any]:
        """Return the index for `index_key`. Its values are masks of fluent facts, or static facts' ordered objects."""
        indexes = self._indexes[index_key.name]
        if index_key not in indexes:
            index: dict[Any, Any] = {}
            self._add_to_index(index_key, index, self._atoms_by_name[index_key.name])
            indexes[index_key] = index
        return indexes[index_key]

    def get_terms(self, mask: int, term_index: int) -> Iterable[str]:
        """Return the term at `term_index` of each fact in `mask`. The common case of one fact needs no generator."""
        is_single = mask.bit_count() == 1
        return (self._atoms[mask.bit_length()][term_index],) if is_single else self._iterate_terms(mask, term_index)

    def _iterate_terms(self, mask: int, term_index: int) -> Iterator[str]:
        """Yield the terms word by word, since an operation on the whole of a long `mask` takes linear time."""
        atoms, offset = self._atoms, 0
        while mask:
            skipped_count = (mask & -mask).bit_length() - 1
            mask >>= skipped_count
            word, offset = mask & _WORD_MASK, offset + skipped_count
            mask ^= word
            while word:
                lowest_bit = word & -word
                word ^= lowest_bit
                yield atoms[offset + lowest_bit.bit_length()][term_index]

    def sort_objects(self, objects: Iterable[str]) -> list[str]:
        """Return the distinct `objects` in order of declaration, then of arrival."""
        return sorted(dict.fromkeys(objects), key=self._ranks.__getitem__)

    def _list_members(self, domain: frozenset[str]) -> list[str]:
        table = self.objects
        declared = (name for name in domain if name[0] != PLACEHOLDER_PREFIX and name not in table.removed)
        return self.sort_objects([*declared, *(name for name in table.types if self._placeholders[name] in domain)])

    def _load_objects(self, previous: ObjectTable, names: list[str]) -> None:
        """Update the ranks and the members after a change of the objects `names`."""
        table, last_rank = self.objects, self._last_rank
        added = sorted({name for name in names if name in table.types}, key=table.serials.__getitem__)
        for name in added:
            placeholder = get_placeholder(table.types[name])
            self._is_stale |= name in self._placeholders  # the indexes have its former type and rank
            self._placeholders[name], self._ranks[name] = placeholder, self._declared_count + table.serials[name]
            self._last_rank = max(self._last_rank, self._ranks[name])
        is_appending = table.removed == previous.removed and all(self._ranks[name] > last_rank for name in added)
        for domain, members in self._members.items():
            if is_appending:
                for name in names:
                    members.pop(name, None)
                members.update({name: None for name in added if self._placeholders[name] in domain})
            else:
                members.clear()
                members.update(dict.fromkeys(self._list_members(domain)))

    def _collect_garbage(self) -> None:
        """Forget the run-time objects that are gone, free the bits of their facts, and rebuild the indexes."""
        absent = self._placeholders.keys() - set(self.objects.types)
        for name in absent:
            del self._placeholders[name], self._ranks[name]
        atoms = [atom for atom in self._atoms[VALUE_BITS + 1 :] if absent.isdisjoint(atom[1:])]
        self.clear()
        del self._atoms[VALUE_BITS + 1 :]
        for name in self.fluent_names:
            self._atoms_by_name[name] = {}
        for name in self._indexes:
            self._rebuild_indexes(name)
        masks = [self[atom] for atom in atoms]
        self._start_bits = sum(mask for atom, mask in zip(atoms, masks, strict=True) if self._loaded.get(atom))
        self._is_stale = False

    def _apply_static_changes(self, changes: Changes) -> None:
        """Update the static facts. Generated code holds references to the tables, so they are updated in place."""
        self.version += 1
        added: defaultdict[str, list[GroundAtom]] = defaultdict(list)
        shrunk_names = set()
        for atom, value in changes.items():
            if value is None:
                del self.static_facts[atom], self._atoms_by_name[atom[0]][atom]
                shrunk_names.add(atom[0])
            else:
                if atom not in self.static_facts:
                    added[atom[0]].append(atom)
                self.static_facts[atom], self._atoms_by_name[atom[0]][atom] = value, None
        for name in added.keys() - shrunk_names:
            for index_key, index in self._indexes[name].items():
                self._add_to_index(index_key, index, added[name])
        for name in shrunk_names:
            self._rebuild_indexes(name)

    def _rebuild_indexes(self, name: str) -> None:
        for index_key, index in self._indexes[name].items():
            index.clear()
            self._add_to_index(index_key, index, self._atoms_by_name[name])

    def _add_to_index(self, index_key: IndexKey, index: dict[Any, Any], atoms: Iterable[GroundAtom]) -> None:
        name, bound_indices, target_index, objects = index_key
        get_key, get_placeholder_of = itemgetter(0, *bound_indices), self._placeholders.get
        if objects is not None:
            atoms = (atom for atom in atoms if get_placeholder_of(atom[target_index], atom[target_index]) in objects)
        if name in self.fluent_names:
            for atom in atoms:
                index[get_key(atom)] = index.get(get_key(atom), 0) | self[atom]
        elif objects is None:
            index.update(dict.fromkeys(map(get_key, atoms), True))
        else:
            groups = defaultdict(list)
            for atom in atoms:
                groups[get_key(atom)].append(atom[target_index])
            index.update({key: self.sort_objects([*index.get(key, ()), *group]) for key, group in groups.items()})


class EncodedStateView:
    """Adapts an encoded state for the evaluation of expressions, and counts their loop iterations as search work."""

    __slots__ = ("_encoding", "_state", "_tick")

    def __init__(self, encoding: StateEncoding, state: int, tick: Tick) -> None:
        self._encoding, self._state, self._tick = encoding, state, tick
        tick(is_slow=True)

    @property
    def objects(self) -> ObjectTable:
        """The objects of the search's start state, which no action changes."""
        return self._encoding.objects

    def get(self, atom: GroundAtom, /) -> float | None:
        """Return the value of `atom`, or None if it is false or undefined."""
        return self._encoding.get_value(self._state, atom)

    def watch(self, cases: Iterator[Binding]) -> Iterator[Binding]:
        """Yield `cases`, and count one search node for every `CASES_PER_NODE` of them."""
        for count, case in enumerate(cases, 1):
            if not count % CASES_PER_NODE:
                self._tick()
            yield case
