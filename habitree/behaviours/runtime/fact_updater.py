"""Applies all changes to an executive's facts, and detects the procedures that they trigger."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter

from habitree.behaviours.runtime.skill_supervisor import SkillSupervisor
from habitree.behaviours.runtime.time_monitor import TimeMonitor
from habitree.common.change_source import attribute_changes
from habitree.common.clock import Clock
from habitree.common.errors import RefusalError
from habitree.decision.state_abstraction import StateAbstraction
from habitree.domains.fact_base import FactBase
from habitree.domains.logic.data import DataChanges
from habitree.domains.logic.expressions import Expression
from habitree.domains.logic.objects import DECLARED_OBJECTS, OBJECT_ATOM_NAMES
from habitree.domains.logic.state import Changes, GroundAtom
from habitree.domains.logic.unknown import UNKNOWN_PREFIX, build_marker, get_marked_fact, is_unknown
from habitree.domains.model.problem import Problem
from habitree.domains.model.procedures import ProcedureInstance, ProcedureLibrary
from habitree.robots.world import Percept, World

MAX_REFUSED_PERCEPTS = 100  # in a row; after them, perception counts as broken

logger = logging.getLogger("habitree")


@dataclass(eq=False)
class FactUpdater:
    """Applies percepts, queued updates and assertions, and notifies the state abstraction and the `listeners`."""

    problem: Problem
    facts: FactBase
    library: ProcedureLibrary
    world: World
    clock: Clock
    abstraction: StateAbstraction
    supervisor: SkillSupervisor

    def __post_init__(self) -> None:
        self.time_monitor = TimeMonitor(self.library, self.clock)
        self.facts.set_time_source(self.clock.now)
        self.abstraction.timestamp_names = self.facts.symbols.timestamp_names
        self.listeners: list[Callable[[Changes, bool], None]] = []  # given the changes, and whether they are a reset
        self.data_listeners: list[Callable[[DataChanges], None]] = []
        self.removed_objects: set[str] = set()  # since the last tick, including those that were added again
        self.triggered: list[ProcedureInstance] = []  # those that have not become intentions yet
        self.changed_atoms: set[GroundAtom] = set()  # the facts that have changed in this tick
        self.stale_atoms: set[GroundAtom] = set()  # kept over a reset that may have changed them, and not sensed since
        self.unreported_atoms: set[GroundAtom] = set()  # restored from a journal, and awaited from perception
        self.is_current = False  # whether the world has been sensed since a step last ended
        self.update_count = 0
        self.asserted_event_count = 0  # in this tick
        self._event_retractions: Changes = {}  # the retractions that end the events of this tick
        self._asserted: set[GroundAtom] = set()  # changed during a tick, after some nodes had read `changed_atoms`
        self._are_removals_handled = False  # the facts are also updated between ticks, while a robot stops
        self._refused_percept_count = 0
        self._scripted_events: list[tuple[float, list[str]]] = []
        self.facts.reset_state(self.problem.initially.copy(), is_indexed=False)

    def reset_facts(self) -> None:
        """Restore the initial facts, and discard the scripted events. Only a real world keeps its objects and data."""
        keeps_objects = not self.world.simulated
        if not keeps_objects:
            unhandled = () if self._are_removals_handled else self.removed_objects
            self.removed_objects, self._are_removals_handled = {*unhandled, *self.facts.state.objects.types}, False
        self.facts.reset_state(self.problem.initially.copy(), bool(self.library.procedures), keeps_objects)
        self.abstraction.restart()
        if (state := self.facts.state).objects is not DECLARED_OBJECTS:
            kept = [*(atom for atom in self.problem.initially if atom not in state), *state]
            self.abstraction.observe_changes({atom: state.get(atom) for atom in kept}, state)
        self.time_monitor.begin_episode()
        self._scripted_events = []

    def announce_initial_facts(self, triggers_procedures: bool) -> None:
        """Notify the listeners of a reset. With `triggers_procedures`, trigger those whose conditions hold."""
        initially = self.facts.state
        for listener in self.listeners:
            listener(dict(initially.items()), True)
        for data_listener in self.data_listeners:
            data_listener(dict(self.facts.data.payloads))
        if self.library.procedures and triggers_procedures:
            self.triggered = self.library.find_triggered(
                self.facts.state, dict.fromkeys(atom for atom in initially if atom[0] not in OBJECT_ATOM_NAMES)
            )

    def start_script(self, start_time: float, elapsed_seconds: float) -> None:
        """Schedule the events of `world.script` that are later than `elapsed_seconds`, counting from `start_time`."""
        events = (event for event in self.world.setup.settings.script if event.at > elapsed_seconds)
        self._scripted_events = sorted(((start_time + event.at, event.tell) for event in events), key=itemgetter(0))

    def update_facts(self) -> Percept:
        """Apply the world's percept, then the queued updates in order. Return the percept."""
        timed_triggers = self.time_monitor.advance_time(self.facts.state)
        self.triggered += [trigger for trigger in timed_triggers if trigger not in self.triggered]
        self.changed_atoms, self._asserted = self._asserted, set()
        self.update_count += 1
        self.asserted_event_count = 0
        if self._are_removals_handled:
            self.removed_objects, self._are_removals_handled = set(), False
        percept = self._sense_world()
        self.apply_changes(percept[0])
        self.clock.wake_at(self.clock.now() + self.world.period)
        self.apply_queued_updates()
        return percept

    def apply_queued_updates(self) -> None:
        """Poll the stopping skills, then apply the scripted events that are due and the queued updates."""
        self.supervisor.poll_jobs()
        while self._scripted_events and self.clock.has_reached(self._scripted_events[0][0]):
            with suppress(RefusalError), attribute_changes("world.script"):  # it may be about a removed object
                self.facts.tell(*self._scripted_events.pop(0)[1])
        if self.facts.pending_count:
            self._apply_updates()
        self.is_current = True

    def take_removals(self) -> set[str]:
        """Return `removed_objects`, which the next update then clears."""
        self._are_removals_handled = True
        return self.removed_objects

    def _sense_world(self) -> Percept:
        """Return the world's percept, or an empty one if it has not caught the refusal of an object or a payload."""
        try:
            percept = self.world.sense()
        except RefusalError as error:
            self._refused_percept_count += 1
            if self._refused_percept_count > MAX_REFUSED_PERCEPTS:
                raise
            if self._refused_percept_count == 1:
                logger.error("a call from `sense` was refused: %s", error)
            return Percept({})
        self._refused_percept_count = 0
        return percept

    def _apply_updates(self) -> None:
        """Apply the queued updates. A trigger that an object fires must still hold once its facts have followed."""
        provisional: list[ProcedureInstance] = []
        for changes, data, removed in self.facts.drain_updates():
            trigger_count = len(self.triggered)
            self.infer_changes(changes)
            if len(self.triggered) > trigger_count and any(atom[0] in OBJECT_ATOM_NAMES for atom in changes):
                provisional += self.triggered[trigger_count:]
                del self.triggered[trigger_count:]
            self.removed_objects.update(removed)
            for listener in self.data_listeners if data else ():
                listener(data or {})
        if provisional:
            fired = {procedure.ground_call(binding) for procedure, binding in self.triggered}
            for call, each in {each.procedure.ground_call(each.binding): each for each in provisional}.items():
                if call not in fired and each.procedure.condition.evaluate(self.facts.state, each.binding):
                    self.triggered.append(each)

    def infer_changes(self, changes: Changes) -> Changes:
        """Like `apply_changes`, for changes that do not come from the world, which is notified of them."""
        applied = self.apply_changes(changes)
        self.world.notify_fact_changes(applied)
        return applied

    def assert_changes(self, changes: Changes) -> None:
        """Apply the changes of an `assert` at once. Its events are queued, so that they last a whole tick."""
        events = {atom: value for atom, value in changes.items() if atom[0] in self.facts.events}
        applied = self.infer_changes({atom: value for atom, value in changes.items() if atom not in events})
        self._asserted |= self.changed_atoms & applied.keys()
        if events:
            self.asserted_event_count += len(events)
            self.facts.enqueue_changes(events)

    def apply_changes(self, changes: Changes) -> Changes:
        """Apply `changes`, and record the procedures that they trigger.

        Returns:
            The changes that had an effect, excluding events.
        """
        facts, events = self.facts, self.facts.events
        if self.problem.uncertainty.names:
            changes = self._update_knowledge(changes)
        if events and (retractions := dict.fromkeys(atom for atom in changes if atom[0] in events)):
            facts.apply_changes(retractions)  # an event that occurs twice in a tick triggers twice
            self._event_retractions.update(retractions)
        applied, undo = facts.apply_changes(changes) if changes else ({}, {})
        if self.stale_atoms:
            self.stale_atoms.difference_update(changes, applied)
        if self.unreported_atoms:
            self.unreported_atoms.difference_update(changes, applied)
        if not applied:
            return applied
        if self.library.procedures:
            self.triggered += self.library.find_triggered(facts.state, undo)
        if events:
            applied = {atom: value for atom, value in applied.items() if atom[0] not in events}
        self.changed_atoms.update(atom for atom in applied if atom[0] not in self.problem.values)
        self.abstraction.observe_changes(applied, facts.state)
        for listener in self.listeners:
            listener(applied, False)
        return applied

    def _update_knowledge(self, changes: Changes) -> Changes:
        """Return `changes` with what follows from them: a reported fact is known, and so may its `one_of` group be.

        A fact that comes with its marker is the effect of an action, or is being made unknown.
        """
        uncertainty, state = self.problem.uncertainty, self.facts.state
        atoms = (atom for atom in changes if atom[0] in uncertainty.names and build_marker(atom) not in changes)
        observed = [(atom, bool(changes[atom])) for atom in atoms if is_unknown(state, atom)]
        markers = (atom for atom, value in changes.items() if value and atom[0].startswith(UNKNOWN_PREFIX))
        forgotten = [get_marked_fact(marker) for marker in markers if not state.get(marker)]
        return {**changes, **uncertainty.resolve_facts(state, observed), **uncertainty.forget_facts(forgotten)}

    def mentions_event(self, condition: Expression) -> bool:
        """Return whether `condition` refers to an event."""
        return any(pattern[0] in self.facts.events for pattern in condition.list_patterns())

    def end_events(self) -> None:
        """Retract the events of this tick."""
        if self._event_retractions:
            self.facts.apply_changes(self._event_retractions)
            self._event_retractions = {}
