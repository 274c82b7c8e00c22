"""Converts states between their in-process and stored forms, and migrates stored rows after edits of the domain."""

from collections.abc import Container, Hashable, Mapping
from functools import cache
from typing import Any

from habitree.decision.config.settings import StateSettings
from habitree.decision.object_slots import is_slot
from habitree.decision.state_abstraction import AbstractState, StateAbstraction
from habitree.domains.digest import compute_digest
from habitree.domains.logic.expressions import Variables
from habitree.domains.logic.state import Atom, Call, State, format_atom
from habitree.domains.logic.unknown import is_marker
from habitree.domains.model.human_beliefs import is_belief
from habitree.domains.model.problem import Problem


class StaleRowError(Exception):
    """A stored row is no longer valid. The message gives the reason."""


class StateConverter:
    """The identity conversion, for states and actions that are plain values and have no domain."""

    def __init__(self, task_digest: str = "") -> None:
        self.task_digest = task_digest
        self.domain: Mapping[str, Any] = {}

    def serialize_state(self, state: Hashable) -> Hashable:
        """Return the stored form of `state`."""
        return state

    def create_reader(self, domain: Mapping[str, Any]) -> "RowReader":
        """Return the reader for rows that were learnt in `domain`."""
        return RowReader()


class RowReader:
    """Converts and validates stored terms. Each method raises StaleRowError for a term that is no longer valid."""

    def deserialize_state(self, stored: Any) -> Any:
        """Return the in-process form of the state `stored`."""
        return stored

    def check_action(self, action: Any, stored_state: Any) -> None:
        """Check that `action` is unchanged, and still allowed in `stored_state` unless that is None."""


class FactStateConverter(StateConverter):
    """Stores an executive's state, a fingerprint, as the facts of its view. `views` maps the one to the other."""

    def __init__(
        self, problem: Problem, settings: StateSettings, views: dict[Hashable, AbstractState], task_digest: str
    ) -> None:
        super().__init__(task_digest)
        self.problem, self.settings, self.views = problem, settings, views
        signatures = {(name, *map(frozenset, params.values())) for name, params in _get_signatures(problem).items()}
        actions = {
            name: [compute_digest(action.when), compute_digest(action.by, set(map(compute_digest, action.effects)))]
            for name, action in problem.actions.items()
        }
        fluent_names = sorted(problem.get_fluent_names())
        self.domain = {"changing": fluent_names, "words": compute_digest(signatures), "actions": actions}

    def serialize_state(self, state: Hashable) -> Hashable:
        return self.views[state]

    def create_reader(self, domain: Mapping[str, Any]) -> RowReader:
        return _FactReader(self, domain)


def compute_task_digest(
    problem: Problem, settings: StateSettings, world_kind: str, environment_key: tuple[Any, ...]
) -> str:
    """Return the digest of the mission, the goal and the state abstraction, for which habits are valid.

    If no action has an effect, the world generates the states, so `environment_key` identifies the task. With neither
    that key nor declared facts, `world_kind` does.
    """
    has_effects = any(action.effects for action in problem.actions.values())
    task = environment_key if environment_key and not has_effects else () if problem.facts else (world_kind,)
    return compute_digest(problem.mission, problem.done, set(settings.only or ()), settings.bins, task)


def expand_view(view: AbstractState, problem: Problem, fluent_names: Container[str]) -> State:
    """Return the full state: `view`, plus the initial facts whose names are not in `fluent_names`."""
    static_facts = {atom: value for atom, value in problem.initially.items() if atom[0] not in fluent_names}
    return State(static_facts | {atom: None if value is False else value for atom, value in view})


class _FactReader(RowReader):
    def __init__(self, current: FactStateConverter, stored_domain: Mapping[str, Any]) -> None:
        self._current, self._stored_domain, self._problem = current, stored_domain, current.problem
        self._signatures = _get_signatures(current.problem)
        self._abstraction = StateAbstraction(current.problem, current.settings)
        self._states: dict[AbstractState, Hashable] = {}
        self._stored_views: dict[Hashable, AbstractState] = {}
        self._get_stale_reason = cache(self._find_stale_reason)

    def deserialize_state(self, stored: AbstractState) -> Hashable:
        if (state := self._states.get(stored)) is not None:
            return state
        for atom, _ in sorted(stored) if self._stored_domain["words"] != self._current.domain["words"] else ():
            if not (is_belief(atom) or is_marker(atom)) and (
                reason := _find_signature_mismatch(atom, self._signatures.get(atom[0]))
            ):
                raise StaleRowError(reason)
        view = State(dict(stored))
        if self._stored_domain["changing"] != self._current.domain["changing"]:
            view = self._abstraction.compute_view(self._expand_view(stored))
        if self._stored_views.setdefault(view.fingerprint, stored) != stored:
            raise StaleRowError("two stored states map to the same state")
        self._current.views[view.fingerprint] = frozenset(view.items())
        return self._states.setdefault(stored, view.fingerprint)

    def check_action(self, action: Call, stored_state: AbstractState | None) -> None:
        if reason := self._get_stale_reason(action):
            raise StaleRowError(reason)
        settings, name = self._current.settings, action[0]
        is_fully_observed = settings.only is None and not settings.bins
        has_changed = self._stored_domain["actions"][name][0] != self._current.domain["actions"][name][0]
        if stored_state is not None and is_fully_observed and has_changed:
            step = self._problem.create_step(action)
            if not step.predict_result(self._expand_view(stored_state)):
                raise StaleRowError(f"the condition of {name} has changed, and does not hold in the stored state")

    def _find_stale_reason(self, call: Call) -> str:
        action = self._problem.actions.get(name := call[0])
        if reason := _find_signature_mismatch(call, action.params if action else None):
            return reason
        is_same = self._stored_domain["actions"].get(name, "  ")[1] == self._current.domain["actions"][name][1]
        return "" if is_same else f"the effects or the agents of {name} have changed"

    def _expand_view(self, stored: AbstractState) -> State:
        return expand_view(stored, self._problem, self._stored_domain["changing"])


def _get_signatures(problem: Problem) -> dict[str, Variables]:
    return {**problem.facts, **problem.values}


def _find_signature_mismatch(call: Atom, params: Variables | None) -> str:
    """Return the reason why `call` does not fit the declared `params`, or "" if it does."""
    if params is None:
        return f"{call[0]} is no longer declared"
    if len(params) != len(call) - 1:
        return f"{call[0]} is now {format_atom((call[0], *params))}"
    for name, objects in zip(call[1:], params.values(), strict=True):
        if name not in objects and not is_slot(name):
            return f"the object {name} was removed or has another type"
    return ""
