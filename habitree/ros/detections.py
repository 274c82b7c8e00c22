"""Adds an object for each detection in a topic's messages, and removes those that the messages no longer list."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from habitree.common.errors import HabitreeError
from habitree.domains.fact_base import FactBase
from habitree.domains.formats.yaml.symbol_table import SymbolTable
from habitree.domains.logic.state import GroundAtom
from habitree.ros.atom_bindings import evaluate_bindings
from habitree.ros.clock import RosClock
from habitree.ros.expressions import EvaluationError, Variables, to_text
from habitree.ros.messages import check_fields
from habitree.ros.settings import ObjectBinding, compile_entries
from habitree.ros.subscriptions import POLL_INTERVAL
from habitree.ros.templates import Placeholder, fill_template, parse_template

MAX_DETECTIONS = 1_000  # per message and entry of `objects`


class ReportIndex:
    """Counts the trackers that report each object or atom, so that one camera cannot retract what another sees."""

    def __init__(self) -> None:
        self._counts: Counter[str | GroundAtom] = Counter()

    def add_report(self, key: str | GroundAtom) -> None:
        """Record that one more tracker reports `key`."""
        self._counts[key] += 1

    def remove_report(self, key: str | GroundAtom) -> bool:
        """Undo `add_report`, and return whether no tracker reports `key` any more."""
        self._counts[key] -= 1
        if is_last := not self._counts[key]:
            del self._counts[key]
        return is_last


class DetectionParser:
    """A compiled entry of a topic's `objects`.

    Args:
        type_name: The type of the objects, which is also the variable for one of them.
        binding: The entry.
        symbols: The scenario's declarations.
        params: The type of each of the topic's parameters.
        variable_names: The variables of the topic's own expressions.
        message_type: The topic's message class.

    Raises:
        InputError: If an expression reads an unknown field.
    """

    def __init__(
        self,
        type_name: str,
        binding: ObjectBinding,
        symbols: SymbolTable,
        params: Mapping[str, str],
        variable_names: Collection[str],
        message_type: Any,
    ) -> None:
        scope, detection_names = {**params, type_name: type_name}, [*variable_names, binding.variable]
        self.type_name, self.binding = type_name, binding
        self.list_detections = binding.compile_loop(variable_names)
        self.name = parse_template(binding.name, detection_names)
        self.atom_bindings = compile_entries(binding, symbols, scope, detection_names)
        self.keep_condition = binding.compile_keep_condition(symbols, scope)
        detection_type = check_fields(Placeholder([self.list_detections]), {"msg": message_type})
        templates = [self.name, *(entry.template for entry in self.atom_bindings)]
        check_fields(templates, {"msg": message_type, binding.variable: detection_type})


@dataclass
class _Track:
    """A detected object: its reported `atoms`, and the times of their retraction and of its removal."""

    atoms: set[GroundAtom] = field(default_factory=set)
    is_missing: bool = False
    is_restored: bool = False  # from a journal, and not detected since
    loss_time: float = math.inf
    removal_time: float = math.inf


class DetectionTracker:
    """Follows the objects of one entry of `objects` on one topic. Only a message that omits one starts its timeouts.

    Args:
        parser: The entry.
        arguments: The object of each of the topic's parameters.
        facts: The fact base to update.
        clock: The node's clock.
        reports: Shared by all trackers.
    """

    def __init__(
        self,
        parser: DetectionParser,
        arguments: Mapping[str, str],
        facts: FactBase,
        clock: RosClock,
        reports: ReportIndex,
    ) -> None:
        self._parser, self._arguments, self._facts, self._clock, self._reports = (
            parser,
            arguments,
            facts,
            clock,
            reports,
        )
        self._tracks: dict[str, _Track] = {}
        self._is_closed = False
        self._poll_task = clock.call_periodically(POLL_INTERVAL, self._expire_tracks)

    def covers_atom(self, atom: GroundAtom) -> bool:
        """Return whether `atom` is one of the entry's facts, about an object that this topic has detected."""
        scopes = [{**self._arguments, self._parser.type_name: name} for name in atom[1:] if name in self._tracks]
        return any(entry.covers_atom(atom, scope) for scope in scopes for entry in self._parser.atom_bindings)

    def adopt_objects(self) -> None:
        """Track the run-time objects that a journal has restored, if the entry could have given them their names."""
        state, template = self._facts.state, self._parser.name
        text = template.substitute_expressions("\0") if isinstance(template, Placeholder) else template
        pattern = re.compile(".*".join(map(re.escape, text.split("\0"))))
        for name, type_name in state.objects.types.items():
            if type_name == self._parser.type_name and pattern.fullmatch(name) and name not in self._tracks:
                track = self._tracks[name] = _Track(is_restored=True)
                track.atoms = set(filter(self.covers_atom, state.list_object_atoms(name)))
                self._reports.add_report(name)
                for atom in track.atoms:
                    self._reports.add_report(atom)

    def process_message(self, variables: Variables) -> str | None:
        """Apply each detection in `variables["msg"]`, wholly or not at all. Return the last error, if any."""
        parser, last_error = self._parser, None
        try:
            detections = parser.list_detections(variables)
        except EvaluationError as error:
            return f"has no detections: {error}"
        if len(detections) > MAX_DETECTIONS:
            return f"has {len(detections):,} detections in a message, over the limit of {MAX_DETECTIONS:,}"
        detected_names = set()
        for detection in detections:
            detection_variables = {**variables, parser.binding.variable: detection}
            try:
                detected_names.add(name := to_text(fill_template(parser.name, detection_variables)))
                last_error = self._apply_detection(name, detection_variables) or last_error
            except (EvaluationError, HabitreeError) as error:
                last_error = f"has a detection that was refused: {error}"
        self._mark_missing(self._tracks.keys() - detected_names)
        return last_error

    def close(self) -> None:
        """Treat every object as missing, since no message will follow."""
        self._is_closed = True
        self._mark_missing(self._tracks)

    def _apply_detection(self, name: str, variables: Variables) -> str | None:
        type_name = self._parser.type_name
        readings = evaluate_bindings(self._parser.atom_bindings, self._facts, {**variables, type_name: name}, name)
        self._facts.submit_batch(add={name: type_name}, tell=[readings.changes], data=readings.data)
        if name not in self._tracks:
            self._reports.add_report(name)
        atoms = self._tracks[name].atoms if name in self._tracks else set()
        for atom in readings.changes.keys() - atoms:
            self._reports.add_report(atom)
            atoms.add(atom)
        for atom in [atom for atom in atoms - readings.changes.keys() if not self._facts.is_present(atom)]:
            self._reports.remove_report(atom)
            atoms.remove(atom)
        self._tracks[name] = _Track(atoms)
        return readings.error

    def _mark_missing(self, names: Collection[str]) -> None:
        binding, now = self._parser.binding, self._clock.now()
        for name in names:
            if not (track := self._tracks[name]).is_missing:
                track.is_missing = True
                track.loss_time, track.removal_time = now + binding.lost_after, now + binding.remove_after
                if track.is_restored and binding.lost_after < math.inf:
                    self._retract_atoms(track)

    def _retract_atoms(self, track: _Track) -> None:
        self._facts.enqueue_changes(dict.fromkeys(filter(self._reports.remove_report, sorted(track.atoms))))
        track.atoms = set()

    def _expire_tracks(self) -> None:
        facts, now = self._facts, self._clock.now()
        for name, track in [(name, track) for name, track in self._tracks.items() if track.is_missing]:
            is_present = name in facts.objects
            if is_present and self._is_kept(name):
                track.removal_time = now + self._parser.binding.remove_after
                is_expired = False
            else:
                is_expired = not is_present or now >= track.removal_time
            if track.atoms and (is_expired or now >= track.loss_time):
                self._retract_atoms(track)
            if is_expired:
                del self._tracks[name]
                if self._reports.remove_report(name) and is_present and not facts.objects.is_declared(name):
                    facts.remove_object(name)
        if self._is_closed and not self._tracks:
            self._poll_task.cancel()

    def _is_kept(self, name: str) -> bool:
        binding = {f"?{key}": value for key, value in {**self._arguments, self._parser.type_name: name}.items()}
        return bool(self._parser.keep_condition.evaluate(self._facts.state, binding))
