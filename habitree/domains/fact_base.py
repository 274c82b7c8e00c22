"""The fact base: the executive's blackboard of objects, facts, values and data, with a thread-safe update queue."""

import logging
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from threading import RLock
from typing import Any, NamedTuple

from habitree.common.errors import InputError, LimitError, RefusedInputError, RefusedLimitError
from habitree.common.event_logging import log_refusal
from habitree.domains.fact_parser import FactParser, FactUpdate
from habitree.domains.formats.yaml.symbol_table import SymbolTable
from habitree.domains.logic.data import MAX_DATA_BYTES, DataChanges, DataStore, Payload
from habitree.domains.logic.expressions import UndefinedError
from habitree.domains.logic.objects import ADDED, DECLARED_OBJECTS, OBJECT_ATOM_NAMES, REMOVED
from habitree.domains.logic.overlay import ObjectOverlay, Overlay
from habitree.domains.logic.state import Atom, Binding, Changes, Facts, GroundAtom, State, match_pattern
from habitree.domains.object_registry import ObjectRegistry, TypeChanges

MAX_PENDING_UPDATES = 100_000
LAST_SERIAL = 2**52  # orders a pending object after all that have arrived

logger = logging.getLogger("habitree")


class Update(NamedTuple):
    """The result of a queued call: `changes` of the state, changes of `data`, and the `removed` objects."""

    changes: Changes
    data: DataChanges | None = None
    removed: Sequence[str] = ()


@dataclass(slots=True)
class _Batch:
    """Updates that are applied in one tick, or not at all. `types` and `changes` are predicted."""

    updates: list[Callable[[Facts], Update]] = field(default_factory=list)
    changes: Changes = field(default_factory=dict)
    types: TypeChanges = field(default_factory=dict)
    data: DataChanges = field(default_factory=dict)
    report_error: Callable[[str], object] = logger.error
    future: "Future[None] | None" = None
    source: str = ""


@contextmanager
def _refuse_errors(call_name: str) -> Iterator[None]:
    """Log the errors of a call, and raise them as refusals, which do not end the run."""
    with log_refusal(call_name):
        try:
            yield
        except InputError as error:
            raise RefusedInputError(*error.diagnostics) from None
        except LimitError as error:
            raise RefusedLimitError(str(error)) from None


class FactBase:
    """The objects, facts, values and data that an executive believes, available as `executive.facts`.

    Any thread may call its methods. Updates take effect at the next tick, in the order of the calls, and a call may
    name the objects of earlier ones.

    Args:
        symbols: The declared names, against which all input is validated.
        functional: Names of the facts whose last argument is determined by the others. A new atom replaces the old one.
        events: Names of the facts that hold for one tick only.
    """

    def __init__(self, symbols: SymbolTable, functional: Collection[str] = (), events: Collection[str] = ()) -> None:
        self.state = State()
        self.data = self.state.data = DataStore()
        self.events = frozenset(events)
        self.objects = ObjectRegistry(symbols, lambda: self.state.objects)
        self.is_internal_caller: Callable[[], bool] = lambda: False  # exempts from MAX_PENDING_UPDATES
        self.on_pending_change: Callable[[], None] = lambda: None  # called by an update that will change something
        self.describe_caller: Callable[[], str] = lambda: ""  # called by each update, for `update_source`
        self.update_source = ""  # the caller of the update that is being applied
        self.has_object_changes = False  # whether an object has ever been added or removed
        self._parser = FactParser(symbols, self.objects, self.objects.find_removed)
        self._query_parser = FactParser(symbols, self.objects.readable, lambda _: None)
        self.symbols = self._parser.symbols
        self._functional = frozenset(functional)
        self.lock = RLock()
        self._is_closed = False
        self._pending: deque[_Batch] = deque()
        self._predicted_changes: Changes = {}  # of all pending batches
        self._pending_data = DataStore()  # the latest pending payloads
        self._outdated_data: set[GroundAtom] = set()  # the data atoms that a pending batch replaces or deletes
        self._pending_bytes = 0  # of all pending payloads

    @log_refusal("tell")
    def tell(self, *updates: FactUpdate) -> None:
        """Queue updates of facts and values for the next tick.

        If an error is raised, none of `updates` is applied. Effects that can no longer be evaluated at the next tick
        are logged and skipped.

        Args:
            *updates: Each is a string of effects, such as `"alarm(), battery(turtle) = 40"`, or a mapping from atoms to
                True, False, `"unknown"`, a number or None. An atom is a string or a tuple of names.

        Raises:
            InputError: An update is invalid, or reads a value that is undefined after the earlier updates.
            LimitError: More than 100,000 updates would be pending.
        """
        self._queue_updates(updates, logger.error)

    def try_tell(self, text: str, report_error: Callable[[str], object]) -> None:
        """Queue the effects in `text`, which is external input. Pass errors, now or later, to `report_error`."""
        try:
            self._queue_updates([text], report_error)
        except (InputError, LimitError) as error:
            report_error(str(error))

    def add_object(self, name: str, type_name: str) -> None:
        """Add an object at the next tick. Nothing changes if it exists with that type.

        Args:
            name: Letters, digits and `_`, at most 100 characters.
            type_name: A declared type that is not an agent.

        Raises:
            InputError: `name` or `type_name` is invalid, or the object exists with another type.
            LimitError: There would be more than 50,000 run-time objects.
        """
        with _refuse_errors("add_object"), self._stage_batch() as batch:
            self._stage_addition(batch, name, type_name)

    def remove_object(self, name: str) -> None:
        """Remove an object at the next tick, with its facts and data. The steps and goals that use it then fail.

        Args:
            name: A declared or a run-time object.

        Raises:
            InputError: `name` is not an object, is an agent, or is named by an action or a method.
        """
        with _refuse_errors("remove_object"), self._stage_batch() as batch:
            self._stage_removal(batch, name)

    def set_data(self, atom: str | Atom, payload: object) -> None:
        """Store a copy of `payload`, which skills receive from the next tick on.

        Args:
            atom: A name under `data` and its arguments, as `"pose_of(cup)"` or `("pose_of", "cup")`.
            payload: Any value that `pickle` can copy. None deletes the stored one.

        Raises:
            InputError: `atom` is invalid, or `payload` cannot be copied.
            LimitError: `payload` is larger than 4 MiB or 100,000 items, or all data would be larger than 256 MiB.
        """
        with _refuse_errors("set_data"):
            snapshot = None if payload is None else Payload(payload)
            with self._stage_batch() as batch:
                self._stage_data(batch, [(atom, snapshot)])

    def get_data(self, atom: str | Atom) -> Any:
        """Read the latest payload that was set, even before the next tick.

        Args:
            atom: As for `set_data`.

        Returns:
            A new copy of the payload, or None if there is none.

        Raises:
            InputError: `atom` is invalid.
        """
        with _refuse_errors("get_data"), self.lock:
            key = self._query_parser.parse_atom(atom, "data")
            payload = (self._pending_data if key in self._outdated_data else self.data).payloads.get(key)
        return payload and payload.copy_value()

    def submit_batch(
        self,
        *,
        remove: Iterable[str] = (),
        add: Mapping[str, str] | None = None,
        tell: Iterable[FactUpdate] = (),
        data: Mapping[Any, object] | None = None,
    ) -> "Future[None]":
        """Queue several changes, which are applied in one tick in the order of the parameters, or not at all.

        Args:
            remove: The objects to remove.
            add: The type of each object to add.
            tell: Updates of facts and values, as for `tell`.
            data: The payload of each data atom, as for `set_data`.

        Returns:
            A future that is done once the batch has been applied. It has an InputError if an effect can no longer be
            evaluated at that tick, or if the executive has stopped.

        Raises:
            InputError: A change is invalid.
            LimitError: A change exceeds a limit.
        """
        with _refuse_errors("submit_batch"):
            if not (isinstance(add or {}, Mapping) and isinstance(data or {}, Mapping)):
                raise InputError("expected `add` and `data` as mappings")
            snapshots = [(atom, None if value is None else Payload(value)) for atom, value in (data or {}).items()]
            future: Future[None] = Future()
            future.set_running_or_notify_cancel()  # later calls may depend on the batch, so it cannot be cancelled
            with self._stage_batch() as batch:
                if self._is_closed:
                    raise InputError("the executive has stopped")
                batch.future, batch.report_error = future, lambda cause: future.set_exception(RefusedInputError(cause))
                for name in _list_items(remove):
                    self._stage_removal(batch, name)
                for name, type_name in (add or {}).items():
                    self._stage_addition(batch, name, type_name)
                for update in _list_items(tell):
                    self._stage_update(batch, update, batch.changes)
                self._stage_data(batch, snapshots)
            return future

    def holds(self, condition: str) -> bool:
        """Evaluate a condition on the current facts.

        Args:
            condition: An expression without free variables, such as `"alarm and battery < 20"`.

        Returns:
            Whether the condition is true.

        Raises:
            InputError: `condition` is malformed or has an unknown name.
        """
        with self.lock:
            return self._query_parser.evaluate_condition(condition, self.state)

    def value(self, atom: str | Atom) -> float | None:
        """Read a numeric value.

        Args:
            atom: The value's name and arguments, as `"battery(turtle)"` or `("battery", "turtle")`.

        Returns:
            The current value, or None if it is undefined.

        Raises:
            InputError: `atom` is not a declared value with valid arguments.
        """
        with self.lock:
            value: float | None = self.state.get(self._query_parser.parse_atom(atom, "value"))
            return value

    def query(self, pattern: str | Atom) -> list[dict[str, str]]:
        """Find the current facts or values that match a pattern.

        Args:
            pattern: An atom in which `?name` is a variable, such as `"at(?who, office)"`.

        Returns:
            For each matching atom, in sorted order, a mapping from variable names (without `?`) to objects.

        Raises:
            InputError: `pattern` is not a declared fact or value with valid arguments.
        """
        with self.lock:
            name, *terms = self._query_parser.parse_atom(pattern, "fact", "value", allows_variables=True)
            constants = [(0, name), *((index, term) for index, term in enumerate(terms, 1) if term[0] != "?")]
            candidates = min((self.state.find_atoms(name, *key) for key in constants), key=len)
            atoms = sorted(candidates)
        bindings: list[Binding] = [{} for _ in atoms]
        pairs = zip(atoms, bindings, strict=True)
        matches = (binding for atom, binding in pairs if match_pattern((name, *terms), atom, binding))
        return [{variable[1:]: term for variable, term in binding.items()} for binding in matches]

    # Only the executive's thread may use the members below.

    @property
    def pending_count(self) -> int:
        """The number of queued updates that have not been applied."""
        return len(self._pending)

    def predict_updates(self) -> tuple[Changes, DataChanges]:
        """Return the changes of objects and facts, and of data, that are pending. The caller must hold `lock`."""
        types, changes = {name: kind for batch in self._pending for name, kind in batch.types.items()}, Changes()
        for serial, (name, type_name) in enumerate(types.items(), LAST_SERIAL):
            changes[GroundAtom((ADDED, name, type_name) if type_name else (REMOVED, name))] = serial
        data = {atom: self._pending_data.payloads.get(atom) for atom in self._outdated_data}
        return changes | self._predicted_changes, data

    def enqueue_changes(self, changes: Changes) -> None:
        """Queue `changes` without validation. Those about an object that is removed by then are dropped."""
        with self.lock:
            self._enqueue_batch(_Batch([lambda _: Update(changes)], changes))

    def reset_state(self, state: State, is_indexed: bool, keeps_objects: bool = False) -> None:
        """Replace the facts with `state`, which has the declared objects.

        Args:
            state: The new facts.
            is_indexed: Whether to build its index now, instead of during a later tick.
            keeps_objects: Whether the current objects and data stay.
        """
        with self.lock:
            table = self.state.objects
            if not keeps_objects:
                self.data = DataStore()
                self.objects.record_removals(table.types)
                self._parser.clear_cache()
            elif table is not DECLARED_OBJECTS:
                state.apply_changes({atom: value for atom, value in self.state.items() if atom[0] in OBJECT_ATOM_NAMES})
                state.apply_changes({atom: None for name in table.removed for atom in state.list_object_atoms(name)})
            if is_indexed or self.has_object_changes:
                state.find_atoms("", 0, "")
            self.state, state.data = state, self.data
            self._recompute_predictions()

    def drain_updates(self) -> Iterator[Update]:
        """Yield each pending update. The caller must apply its `changes` before it takes the next."""
        if not self._pending:
            return
        applied: list[Future[None]] = []
        with self.lock:  # no other thread reads a part of a batch
            for _ in range(len(self._pending)):
                batch = self._pending[0]
                try:
                    update = self._merge_updates(batch)
                except UndefinedError as error:
                    batch.report_error(f"skipped the told effects, which can no longer be evaluated: {error}")
                else:
                    self.data.apply_changes(update.data or {})
                    self.update_source = batch.source
                    yield update
                    self.update_source = ""
                    applied += filter(None, [batch.future])
                self._pending.popleft()
            self._recompute_predictions()
        for future in applied:
            future.set_result(None)

    def apply_changes(self, changes: Changes) -> tuple[Changes, Changes]:
        """Apply `changes` immediately, except for those about a removed object.

        Returns:
            The changes that had an effect, and the changes that would revert them.
        """
        with self.lock:
            if self.has_object_changes:
                changes = {atom: value for atom, value in changes.items() if value is None or self.is_present(atom)}
            if self._functional:
                replaced = (old for new, value in changes.items() for old in self._find_replaced(new, value))
                changes = {**dict.fromkeys(replaced), **changes}
            undo = self.state.apply_changes(changes)
        return {atom: changes[atom] for atom in undo}, undo

    def set_time_source(self, get_time: Callable[[], float]) -> None:
        """Make `get_time` give the value of `now` in the callers' expressions."""
        self._parser.get_time = self._query_parser.get_time = get_time

    def select_declared(self, changes: Changes) -> Changes:
        """Return the `changes` of facts and values whose arguments are all declared objects."""
        if not self.has_object_changes:
            return changes
        is_declared = self.objects.is_declared
        atoms = (atom for atom in changes if atom[0] not in OBJECT_ATOM_NAMES and all(map(is_declared, atom[1:])))
        return {atom: changes[atom] for atom in atoms}

    def is_arriving(self, names: Iterable[str]) -> bool:
        """Return whether one of `names` has been added, and is an object only from the next tick on."""
        return any(map(self.objects.is_arriving, names))

    def close_queue(self) -> None:
        """Refuse the batches whose callers wait for a tick, now and later, because the run has ended."""
        with self.lock:
            self._is_closed = True
            for batch in [batch for batch in self._pending if batch.future]:
                self._pending.remove(batch)
                batch.report_error("the executive has stopped")

    def is_present(self, atom: GroundAtom) -> bool:
        """Return whether no argument of `atom` is a removed object."""
        return (
            not self.has_object_changes or atom[0] in OBJECT_ATOM_NAMES or all(map(self.objects.is_present, atom[1:]))
        )

    def _find_replaced(self, atom: GroundAtom, value: float | None) -> list[GroundAtom]:
        """Return the atoms that `atom` replaces when it is set to `value`, if it is a functional fact."""
        if value is None or atom[0] not in self._functional:
            return []
        index = min(1, len(atom) - 2)
        candidates = self.state.find_atoms(atom[0], index, atom[index])
        return [old for old in candidates if old[:-1] == atom[:-1] and old != atom]

    def _queue_updates(self, updates: Collection[FactUpdate], report_error: Callable[[str], object]) -> None:
        """Queue a batch for each of `updates`, or none."""
        with self.lock:
            self._check_capacity(len(updates))
            batches, earlier_changes = [_Batch(report_error=report_error) for _ in updates], Changes()
            for batch, update in zip(batches, updates, strict=True):
                self._stage_update(batch, update, earlier_changes)
                earlier_changes.update(batch.changes)
            for batch in batches:
                self._enqueue_batch(batch)

    def _check_capacity(self, batch_count: int) -> None:
        if len(self._pending) + batch_count > MAX_PENDING_UPDATES and not self.is_internal_caller():
            raise LimitError(f"tell is refused: the limit is {MAX_PENDING_UPDATES:,} items between two ticks")

    @contextmanager
    def _stage_batch(self) -> Iterator[_Batch]:
        """Yield a batch to fill, and queue it unless the block raises."""
        with self.lock:
            self._check_capacity(1)
            try:
                yield (batch := _Batch())
            except BaseException:
                if self.objects.staged:
                    self._parser.clear_cache()
                self.objects.discard_staged()
                raise
            batch.types = self.objects.staged
            self.objects.commit_staged()
            self.has_object_changes |= bool(batch.types)
            if batch.updates or batch.future:
                self._enqueue_batch(batch)

    def _stage_addition(self, batch: _Batch, name: str, type_name: str) -> None:
        if changes := self.objects.stage_addition(name, type_name):
            batch.updates.append(lambda _: Update(changes))
            self.state.find_atoms("", 0, "")  # builds the index, which the planners' copies then inherit

    def _stage_removal(self, batch: _Batch, name: str) -> None:
        changes = self.objects.stage_removal(name)
        self._parser.clear_cache()
        batch.updates.append(partial(self._compute_removal, name, changes))
        batch.changes.update(dict.fromkeys(self.state.list_object_atoms(name)))
        batch.data.update(dict.fromkeys([*self.data.list_atoms(name), *self._pending_data.list_atoms(name)]))

    def _compute_removal(self, name: str, changes: Changes, _: Facts) -> Update:
        retractions: Changes = dict.fromkeys(self.state.list_object_atoms(name))
        return Update(retractions | changes, dict.fromkeys(self.data.list_atoms(name)), [name])

    def _stage_update(self, batch: _Batch, update: FactUpdate, earlier_changes: Changes) -> None:
        compute_changes = self._parser.compile_update(update)
        try:
            batch.changes.update(
                compute_changes(Overlay(Overlay(self.state, self._predicted_changes), earlier_changes))
            )
        except UndefinedError as error:
            raise InputError(f"cannot evaluate {update!r}: {error}") from None
        batch.updates.append(lambda facts: Update(compute_changes(facts)))

    def _stage_data(self, batch: _Batch, snapshots: Iterable[tuple[Any, Payload | None]]) -> None:
        data = {self._parser.parse_atom(atom, "data"): payload for atom, payload in snapshots}
        replaced = [self.data.payloads.get(atom) for atom in {*batch.data, *data} if atom not in self._outdated_data]
        growth = _sum_sizes(data.values()) - _sum_sizes(replaced)
        if growth > 0 and self.data.size + self._pending_bytes + growth > MAX_DATA_BYTES:
            raise LimitError(f"the stored and pending data would be larger than the limit of {MAX_DATA_BYTES:,} bytes")
        if data:
            batch.data.update(data)
            batch.updates.append(lambda _: Update({}, {atom: data[atom] for atom in data if self.is_present(atom)}))

    def _enqueue_batch(self, batch: _Batch) -> None:
        batch.source = self.describe_caller()
        self._pending.append(batch)
        self._record_predictions(batch)
        is_changing = any(self.state.get(atom) != value for atom, value in batch.changes.items())
        if is_changing or batch.types or batch.data or batch.future:
            self.on_pending_change()

    def _record_predictions(self, batch: _Batch) -> None:
        self._predicted_changes.update(batch.changes)
        if batch.data:
            replaced = (self.data.payloads.get(atom) for atom in batch.data if atom not in self._outdated_data)
            self._pending_bytes += _sum_sizes(batch.data.values()) - _sum_sizes(replaced)
            self._pending_data.apply_changes(batch.data)
            self._outdated_data.update(batch.data)

    def _recompute_predictions(self) -> None:
        self._predicted_changes = {}
        if self._outdated_data:
            self._pending_data, self._outdated_data, self._pending_bytes = DataStore(), set(), 0
        for batch in self._pending:
            self._record_predictions(batch)
        if self.has_object_changes:
            self.objects.reset_pending({name: kind for batch in self._pending for name, kind in batch.types.items()})

    def _merge_updates(self, batch: _Batch) -> Update:
        """Return the net result of `batch`, so that no trigger or goal sees a part of it."""
        if len(batch.updates) == 1:
            return batch.updates[0](self.state)
        changes, data, removed = Changes(), DataChanges(), list[str]()
        functional_atoms: dict[Atom, GroundAtom] = {}  # the last one added, by its other arguments
        for compute_update in batch.updates:
            update = compute_update(ObjectOverlay(self.state, changes))
            for atom, value in update.changes.items() if self._functional else ():
                if value is not None and atom[0] in self._functional:
                    changes |= dict.fromkeys([*self._find_replaced(atom, value), functional_atoms.get(atom[:-1], atom)])
                    functional_atoms[atom[:-1]] = atom
            changes |= update.changes
            data |= update.data or {}
            removed += update.removed
        return Update(changes, data, removed)


def _list_items(argument: Any) -> list[Any]:
    """Return the items of a collection, or else `argument` as the only item."""
    return list(argument) if isinstance(argument, Iterable) and not isinstance(argument, str | Mapping) else [argument]


def _sum_sizes(payloads: Iterable[Payload | None]) -> int:
    return sum(payload.size for payload in payloads if payload)
