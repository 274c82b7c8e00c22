"""The journal's rows for objects, facts and data. Facts are stored as differences from the scenario's initial ones."""

import json
import logging
import pickle
from collections.abc import Mapping
from typing import Any

from habitree.behaviours.runtime.context import Context
from habitree.common.errors import InputError
from habitree.domains.logic.data import DataChanges, Payload
from habitree.domains.logic.objects import ADDED, OBJECT_ATOM_NAMES, REMOVED
from habitree.domains.logic.state import Changes, GroundAtom, format_atom
from habitree.domains.logic.unknown import is_marker
from habitree.domains.model.human_beliefs import is_belief

type MutableRows = dict[tuple[str, str], bytes | None]

FACT, DATA = "fact", "data"
PENDING_FACT, PENDING_DATA = "pending fact", "pending data"  # accepted before a goal, and not applied by a tick

logger = logging.getLogger("habitree")


class FactRecorder:
    """Collects the changes of an executive's facts and data since the last transaction.

    Args:
        context: The executive's services.
        stored_rows: The journal's rows, by kind and key.

    Attributes:
        is_urgent: Whether there is a change that perception would not report again after a restart.
    """

    def __init__(self, context: Context, stored_rows: Mapping[str, Mapping[str, bytes]]) -> None:
        self.is_urgent = False
        self._context = context
        self._changes: Changes = {}
        self._data: DataChanges = {}
        self._stored_facts = {_decode_atom(key) for key in stored_rows[FACT]}
        self._stored_data = {_decode_atom(key) for key in stored_rows[DATA]}
        self._pending_values: dict[tuple[str, GroundAtom], object] = {
            (kind, _decode_atom(key)): ... for kind in (PENDING_FACT, PENDING_DATA) for key in stored_rows[kind]
        }
        self._unstorable_names: set[str] = set()

    @property
    def has_changes(self) -> bool:
        """Whether `take_rows` would return a row."""
        return bool(self._changes or self._data or self._pending_values)

    def record_facts(self, changes: Changes, is_reset: bool) -> None:
        """Record `changes`. After a reset, they are all the facts."""
        if is_reset:
            initially, payloads = self._context.problem.initially, self._context.facts.data.payloads
            changes = dict.fromkeys([*initially, *self._stored_facts, *self._changes]) | changes
            self._data |= {atom: None for atom in [*self._stored_data, *self._data] if atom not in payloads}
        self._changes |= changes
        self.is_urgent = self.is_urgent or not all(map(self._context.world.is_atom_sensed, changes))

    def record_data(self, changes: DataChanges) -> None:
        """Record the new payloads. They are written with the next step, or within the journal's interval."""
        self._data |= changes

    def take_rows(self) -> MutableRows:
        """Return the rows for the recorded changes, and forget those. Call this between two ticks' fact updates."""
        rows, initially = dict[tuple[str, str], bytes | None](), self._context.problem.initially
        changes, data, self._changes, self._data, self.is_urgent = self._changes, self._data, {}, {}, False
        for atom, value in changes.items():
            if value != initially.get(atom):
                self._stored_facts.add(atom)
                rows[FACT, json.dumps(atom)] = json.dumps(value).encode()
            elif atom in self._stored_facts:
                self._stored_facts.remove(atom)
                rows[FACT, json.dumps(atom)] = None
        for atom, payload in data.items():
            content = rows[DATA, json.dumps(atom)] = self._pickle_payload(atom, payload)
            (self._stored_data.add if content else self._stored_data.discard)(atom)
        return rows | self.list_pending_rows() if self._pending_values or self._context.facts.pending_count else rows

    def list_pending_rows(self) -> MutableRows:
        """Return the rows for the accepted updates that no transaction has yet. The caller holds the facts' lock."""
        changes, data = self._context.facts.predict_updates()
        values: dict[tuple[str, GroundAtom], Any] = {
            **{(PENDING_FACT, atom): value for atom, value in (self._changes | changes).items()},
            **{(PENDING_DATA, atom): payload for atom, payload in (self._data | data).items()},
        }
        old_values, self._pending_values = self._pending_values, values
        rows: MutableRows = {(kind, json.dumps(atom)): None for kind, atom in old_values.keys() - values.keys()}
        for (kind, atom), value in values.items() - old_values.items():
            content = json.dumps(value).encode() if kind == PENDING_FACT else self._pickle_payload(atom, value)
            rows[kind, json.dumps(atom)] = content or pickle.dumps(None)
        return rows

    def _pickle_payload(self, atom: GroundAtom, payload: Payload | None) -> bytes | None:
        try:
            return pickle.dumps(payload.copy_value()) if payload else None
        except (pickle.PicklingError, AttributeError) as error:
            if atom[0] not in self._unstorable_names:
                self._unstorable_names.add(atom[0])
                logger.error("the journal cannot store %s, which a restart will lack: %s", format_atom(atom), error)
            return None


def restore_facts(context: Context, stored_rows: Mapping[str, Mapping[str, bytes]], time_offset: float) -> Changes:
    """Apply the stored objects, facts and data without triggering a procedure, and queue the pending ones.

    Args:
        context: The executive's services.
        stored_rows: The journal's rows, by kind and key.
        time_offset: The seconds to add to a value that was computed from `now`.

    Returns:
        The facts that `time_offset` has changed.

    Raises:
        InputError: The scenario does not declare a stored name, or a payload cannot be loaded.
    """
    updater, timestamp_names = context.fact_updater, context.facts.symbols.timestamp_names
    facts, pending = (
        {_decode_atom(key): json.loads(value) for key, value in stored_rows[kind].items()}
        for kind in (FACT, PENDING_FACT)
    )
    shifted: Changes = {}
    for changes in (facts, pending):
        for atom in [atom for atom, value in changes.items() if atom[0] in timestamp_names and value is not None]:
            changes[atom] += time_offset
            shifted |= {atom: changes[atom]} if changes is facts else {}
    _submit_changes(context, facts, stored_rows[DATA])
    updater.apply_queued_updates()
    updater.triggered.clear()
    updater.removed_objects.clear()
    _submit_changes(context, pending, stored_rows[PENDING_DATA])
    return shifted


def _submit_changes(context: Context, changes: Changes, data_rows: Mapping[str, bytes]) -> None:
    facts = context.facts
    serials = {atom: value for atom, value in changes.items() if atom[0] == ADDED and value}
    added = {atom[1]: atom[2] for atom in sorted(serials, key=serials.__getitem__)}
    object_changes = {atom: value for atom, value in changes.items() if atom[0] in OBJECT_ATOM_NAMES}
    absent = {atom[1] for atom, value in object_changes.items() if (atom[0] == REMOVED) == bool(value)} - added.keys()
    told = {
        atom: value
        for atom, value in changes.items()
        if not (atom in object_changes or is_belief(atom) or is_marker(atom)) and absent.isdisjoint(atom[1:])
    }
    data = {
        atom: _load_payload(atom, data_rows[key]) for key in data_rows if absent.isdisjoint(atom := _decode_atom(key))
    }
    markers = {atom: value for atom, value in changes.items() if is_marker(atom)}
    if markers:  # so that no stored fact counts as a new observation
        facts.enqueue_changes({atom: None for atom, value in markers.items() if value is None})
    facts.submit_batch(remove=sorted(filter(facts.objects.get, absent)), add=added, tell=[told], data=data)
    facts.enqueue_changes({atom: value for atom, value in changes.items() if is_belief(atom)} | markers)


def _load_payload(atom: GroundAtom, content: bytes) -> object:
    try:
        return pickle.loads(content)
    except Exception as error:  # the payload's own code may raise anything
        raise InputError(f"the data {format_atom(atom)} cannot be loaded: {error!r}") from None


def _decode_atom(key: str) -> GroundAtom:
    return GroundAtom(tuple(json.loads(key)))
