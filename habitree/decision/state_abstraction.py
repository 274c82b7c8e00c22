"""State abstraction: maps the executive's facts to a learner's state and its allowed actions."""

import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import partial
from itertools import product

from habitree.common.errors import InputError
from habitree.decision.config.settings import StateSettings
from habitree.decision.object_slots import SLOT_SEPARATOR, ObjectSlots
from habitree.decision.value_filter import ValueFilter
from habitree.domains.gymnasium_spaces import MASKED
from habitree.domains.logic.objects import DECLARED_OBJECTS
from habitree.domains.logic.state import Call, Changes, GroundAtom, State
from habitree.domains.model.problem import Problem

MAX_CACHED_STATES = 10_000  # states whose allowed actions are cached
MAX_UNMASKED_ACTIONS = 100_000

AbstractState = frozenset[tuple[GroundAtom, float]]
"""A learner's state in a process-independent form."""


def list_robot_actions(problem: Problem) -> list[Call]:
    """Return every ground action of `problem` that involves a robot, regardless of its precondition.

    Raises:
        InputError: There are more than `MAX_UNMASKED_ACTIONS`.
    """
    if (count := problem.count_robot_actions()) > MAX_UNMASKED_ACTIONS:
        raise InputError(
            f"decision.masked: {count:,} actions are too many to choose among; the limit is {MAX_UNMASKED_ACTIONS:,}"
        )
    actions = problem.actions.values()
    calls = (Call((action.name, *objects)) for action in actions for objects in product(*action.params.values()))
    return [call for call in calls if problem.create_step(call).robots]


class StateAbstraction:
    """Maintains `view`, the subset of the facts that forms a learner's state, and computes the allowed actions.

    By default the view holds the facts that actions change, and any other fact that differs from its initial value.

    Args:
        problem: The domain.
        settings: `decision.state`, which may name the facts of the view and give bin widths for values.
        value_filter: Excludes the numbers that it does not admit.
    """

    def __init__(self, problem: Problem, settings: StateSettings, value_filter: ValueFilter | None = None) -> None:
        self._problem = problem
        self._settings = settings
        self._fluent_names = problem.get_fluent_names()
        self._allowed_by_state: dict[int, Sequence[Call]] = {}
        self._interned_action_lists: dict[tuple[Call, ...], Sequence[Call]] = {}
        self.value_filter = value_filter
        self.timestamp_names: Collection[str] = ()  # of values that are not in the default view
        self.views: dict[Hashable, AbstractState] | None = None  # by visited state; None unless a memory needs them
        self._object_slots: ObjectSlots | None = None  # until an object is added or removed
        self.view = State()
        self.apply_changes(dict(problem.initially))
        self._initial_view = self.view.copy()

    def get_state(self) -> int:
        """Return the learners' current state: the fingerprint of `view`."""
        state = self.view.fingerprint
        if self.views is not None and state not in self.views:
            self.views[state] = frozenset(self.view.items())
        return state

    def restart(self) -> None:
        """Reset `view` to that of the initial facts."""
        self.view, self._object_slots = self._initial_view.copy(), None

    @property
    def slots(self) -> Mapping[str, str]:
        """The slot of each run-time object that the learners see. The mapping is never mutated."""
        return self._object_slots.slots if self._object_slots else {}

    def rename_call(self, call: Call) -> Call:
        """Return `call` as the learners know it. All calls of one action on invisible objects are the same to them."""
        if self._object_slots is None:
            return call
        return Call(self._object_slots.rename_atom(call, self.slots) or (call[0], *SLOT_SEPARATOR * (len(call) - 1)))

    def observe_changes(self, changes: Changes, facts: State) -> None:
        """Apply the executive's `changes`, which have led to `facts`. Run-time objects are replaced by their slots."""
        if facts.objects is not DECLARED_OBJECTS:
            self._object_slots = self._object_slots or ObjectSlots(self._problem.objects)
            changes = self._object_slots.rename_changes(changes, facts)
        self.apply_changes(changes)

    def apply_changes(self, changes: Changes) -> None:
        """Apply `changes` to `view`, after selection, binning and filtering."""
        selected_names, bins, initially = self._settings.only, self._settings.bins, self._problem.initially
        view_changes: Changes = {}
        for atom, value in changes.items():
            name = atom[0]
            if name == MASKED or (selected_names is not None and name not in selected_names):
                continue
            if selected_names is None and name not in self._fluent_names:
                if name in self.timestamp_names:
                    continue
                value = None if value == initially.get(atom) else False if value is None else value
            if value and name in bins and math.isfinite(value / bins[name]):
                value = math.floor(value / bins[name] + 1e-9) * bins[name]
            if self.value_filter and name in self._problem.values and value is not None and value is not False:
                value = value if self.value_filter.admit_value(atom, value) else None
            view_changes[atom] = value
        self.view.apply_changes(view_changes)

    def admit_recalled_values(self) -> None:
        """Make `value_filter` admit the numbers in the `views` that were loaded from a memory."""
        if self.value_filter and self.views:
            for view in self.views.values():
                for atom, value in view:
                    if atom[0] in self._problem.values and value is not False:
                        self.value_filter.admit_known_value(atom, value)

    def compute_view(self, facts: State) -> State:
        """Reset `view` to that of `facts`, and return it."""
        self.restart()
        self.apply_changes({**dict.fromkeys(self._problem.initially), **facts})
        return self.view

    def create_action_getter(self, facts: State) -> Callable[[], Sequence[Call]]:
        """Return a function that lazily computes the robot's allowed actions in `facts`."""
        if self._object_slots:
            return partial(self._compute_renamed_actions, facts, self._object_slots, self.slots)
        return partial(self._compute_allowed_actions, facts)

    def _compute_renamed_actions(self, facts: State, renamer: ObjectSlots, slots: Mapping[str, str]) -> Sequence[Call]:
        renamed = (renamer.rename_atom(call, slots) for call in self._compute_allowed_actions(facts))
        calls = sorted(Call(call) for call in renamed if call)
        return self._interned_action_lists.setdefault(tuple(calls), calls)

    def _compute_allowed_actions(self, facts: State) -> Sequence[Call]:
        allowed = self._allowed_by_state.get(facts.fingerprint)
        if allowed is None:
            if len(self._allowed_by_state) >= MAX_CACHED_STATES:
                self._allowed_by_state.clear()
                self._interned_action_lists.clear()
            calls = [step.call for step in self._problem.find_robot_steps(facts)]
            allowed = self._interned_action_lists.setdefault(tuple(calls), calls)
            self._allowed_by_state[facts.fingerprint] = allowed
        return allowed
