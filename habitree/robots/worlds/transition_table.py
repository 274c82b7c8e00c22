"""Tabular MDP world, defined by transition counts such as those measured on a robot."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pydantic import BeforeValidator, Field, PrivateAttr

from habitree.common.errors import InputError, describe_unknown
from habitree.domains.digest import register_encoding
from habitree.domains.formats.yaml.document import Document, KeyPath, Section, StringList
from habitree.domains.logic.expressions import ALWAYS, Expression
from habitree.domains.logic.state import Binding, Changes, Facts, GroundAtom, State
from habitree.domains.model.actions import Action
from habitree.domains.model.problem import Problem
from habitree.robots.world import Percept, Result, WorldSettings, WorldSetup
from habitree.robots.worlds.discrete_time import DiscreteTimeWorld, reject_domain_keys
from habitree.robots.worlds.transition_counts import TransitionCounts, normalize_name, read_counts

Labels = Annotated[StringList, BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value)]
InlineCounts = dict[str, dict[str, Annotated[dict[str, Annotated[float, Field(gt=0)]], Field(min_length=1)]]]


class Phase(NamedTuple):
    """The MDP that applies from action number `at` until the next change."""

    at: int
    counts: TransitionCounts
    start: list[str]
    terminal: list[str]
    rewards: dict[str, float]


class ChangeSection(Section):
    """An entry of `world.changes`: the keys that are replaced from action number `at`."""

    at: int = Field(ge=0)
    transitions: str | None = None
    counts: InlineCounts | None = Field(default=None, min_length=1)
    start: Labels | None = Field(default=None, min_length=1)
    terminal: Labels | None = None
    rewards: dict[str, float] | None = None


class TableSettings(WorldSettings):
    """Settings of the `table` world. Counts come from the CSV file `transitions`, or inline from `counts`."""

    transitions: str | None = None
    counts: InlineCounts | None = Field(default=None, min_length=1)
    start: Labels = Field(min_length=1)
    terminal: Labels = []
    rewards: dict[str, float] = {}
    changes: list[ChangeSection] = []
    _phases: list[Phase] = PrivateAttr(default_factory=list)

    @property
    def phases(self) -> list[Phase]:
        return self._phases

    @property
    def states(self) -> list[str]:
        """All states of all phases."""
        return list({state: None for phase in self._phases for state in _list_states(phase.counts)})

    @property
    def ends_missions(self) -> bool:
        return any(phase.terminal for phase in self._phases)

    def prepare_problem(self, problem: Problem, document: Document) -> Problem:
        """Read the counts, and return a problem with one fact per state and the actions of the rows."""
        reject_domain_keys(problem, document, "table")
        if self.transitions is None and self.counts is None and not document.has_invalid_path("world"):
            document.report_error(
                ("world", "transitions"), "this key is missing; or write the table out under `counts`"
            )
        initial_section = ChangeSection(at=0, **self.model_dump(include=set(ChangeSection.model_fields)))
        sections: list[tuple[KeyPath, ChangeSection]] = [
            (("world", "changes", index), change) for index, change in enumerate(self.changes)
        ]
        phase = Phase(0, {}, [], [], {})
        for path, section in [(("world",), initial_section), *sorted(sections, key=lambda pair: pair[1].at)]:
            phase = _apply_change(phase, section, path, document)
            self._phases.append(phase)
        return Problem(actions=_build_actions(self._phases))


def _list_states(counts: TransitionCounts) -> dict[str, None]:
    next_states = (state for actions in counts.values() for row in actions.values() for state in row)
    return dict.fromkeys([*counts, *next_states])


def _normalise_keys(values: dict[str, float]) -> dict[str, float]:
    return {normalize_name(state): value for state, value in values.items()}


def _apply_change(phase: Phase, section: ChangeSection, path: KeyPath, document: Document) -> Phase:
    """Return `phase` with the keys that `section` sets replaced, and report inconsistencies to `document`."""
    counts = phase.counts
    if section.counts is not None:
        counts = {
            normalize_name(state): {normalize_name(action): _normalise_keys(row) for action, row in actions.items()}
            for state, actions in section.counts.items()
            if actions
        }
        if section.transitions is not None:
            document.report_error((*path, "counts"), "give `transitions` or `counts`, not both")
    elif section.transitions is not None:
        key_path = (*path, "transitions")
        file = document.get_base_directory(key_path) / section.transitions
        document.files.append(file.resolve())
        try:
            counts = read_counts(file, document.root.find_location(key_path))
        except InputError as error:
            document.diagnostics += error.diagnostics
            counts = {}
    phase = Phase(
        section.at,
        counts,
        phase.start if section.start is None else [normalize_name(state) for state in section.start],
        phase.terminal if section.terminal is None else [normalize_name(state) for state in section.terminal],
        phase.rewards if section.rewards is None else _normalise_keys(section.rewards),
    )
    states = _list_states(counts)
    for key in ("start", "terminal", "rewards") if counts else ():
        for state in getattr(phase, key):
            if state not in states:
                document.report_error((*path, key), describe_unknown("state", state, states))
    if dead_end_states := [state for state in states if state not in counts and state not in phase.terminal]:
        cause = f"no row leads out of state {', '.join(dead_end_states[:8])}; add rows, or list it under `terminal`"
        document.report_error((*path, "transitions"), cause)
    if terminal_starts := [state for state in phase.start if state in phase.terminal]:
        document.report_error(
            (*path, "start"), f"state {terminal_starts[0]} is terminal, so a mission cannot start there"
        )
    return phase


@dataclass(frozen=True, slots=True)
class _InAnyState(Expression):
    """Precondition that the current state is one of `states`."""

    states: frozenset[str]

    def evaluate(self, state: Facts, binding: Binding) -> bool:
        assert isinstance(state, State)
        return any(name in self.states for (name,) in state)

    def format_text(self, binding: Binding) -> str:
        return "being in a state that has this action"


register_encoding(_InAnyState, "_InOneOf", lambda condition: (condition.states,))


def _build_actions(phases: list[Phase]) -> dict[str, Action]:
    states = {state for phase in phases for state in phase.counts}
    states_by_action: dict[str, set[str]] = {}
    for phase in phases:
        for state, actions in phase.counts.items():
            for name in actions:
                states_by_action.setdefault(name, set()).add(state)
    return {
        name: Action(name, when=ALWAYS if action_states == states else _InAnyState(frozenset(action_states)))
        for name, action_states in states_by_action.items()
    }


class TableWorld(DiscreteTimeWorld):
    """Samples each next state in proportion to the counts. A state's reward is received on arrival."""

    Settings = TableSettings

    def __init__(self, setup: WorldSetup) -> None:
        super().__init__(setup)
        self.phases = self._create_phases()
        self._phase, *self._future_phases = self.phases
        self._action_count = 0
        self._state = ""

    def begin_episode(self) -> Changes:
        self._update_phase()
        self._state = self.setup.random.choice(self._phase.start)
        return {GroundAtom((self._state,)): True}

    def apply_action(self, action: str) -> Percept | Result:
        self._update_phase()
        self._action_count += 1
        phase, previous_state = self._phase, self._state
        row = phase.counts.get(previous_state, {}).get(action)
        if row is None:
            return Result(False, f"the table has no row for action {action} in state {previous_state}")
        [self._state] = self.setup.random.choices(list(row), list(row.values()))
        changes: Changes = {GroundAtom((previous_state,)): None, GroundAtom((self._state,)): True}
        return Percept(changes, phase.rewards.get(self._state, 0.0), self._state in phase.terminal)

    def _create_phases(self) -> list[Phase]:
        return list(self.setup.settings.phases)

    def _update_phase(self) -> None:
        while self._future_phases and self._future_phases[0].at <= self._action_count:
            self._phase = self._future_phases.pop(0)
