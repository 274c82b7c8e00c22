"""Exports habits as editable procedures that run without a learner."""

from collections.abc import Iterator, Mapping
from typing import Any

from habitree.common.errors import InputError
from habitree.decision.config.settings import StateSettings
from habitree.decision.memory.habit_reader import StoredHabits
from habitree.decision.memory.migration import FactStateConverter, StaleRowError, expand_view
from habitree.decision.state_abstraction import AbstractState, StateAbstraction
from habitree.domains.logic.state import Atom, Call, GroundAtom, State, format_atom
from habitree.domains.logic.unknown import is_marker
from habitree.domains.model.human_beliefs import is_belief
from habitree.domains.model.problem import Problem

MISSION_NAME = "follow_habits"
RETRIES = 5
MAX_HABITS = 2_000
MAX_SEARCHED_STATES = 2_000  # states, in the search for the humans' steps


def export_procedures(habits: StoredHabits, problem: Problem, settings: StateSettings) -> dict[str, Any]:
    """Convert habits to the `procedures` section of a scenario.

    Args:
        habits: The habits of a memory.
        problem: The domain in which they were learnt.
        settings: `decision.state`.

    Returns:
        A procedure for each habit and each chunk, and a mission that repeatedly runs an applicable one.

    Raises:
        InputError: There are more than `MAX_HABITS` habits, or the domain has changed.
    """
    if len(habits.steps) > MAX_HABITS:
        raise InputError(f"{len(habits.steps):,} habits are too many to export; the limit is {MAX_HABITS:,}")
    _check_domain(habits, problem, settings)
    chunks, humans, fluent_names = habits.chunks, _HumanStepSearch(problem, settings), problem.get_fluent_names()
    states = [*(state for chunk in chunks for state in chunk), *habits.unchunked_states]
    names = {state: f"habit_{index}_{habits.steps[state].action[0]}" for index, state in enumerate(states, 1)}
    bodies: dict[AbstractState, list[Any]] = {}
    for state in states:
        habit, facts = habits.steps[state], expand_view(state, problem, fluent_names)
        if prediction := problem.create_step(habit.action).predict_result(facts):
            facts.apply_changes(prediction.changes)
        bodies[state] = [format_atom(habit.action), *map(_create_retry, humans.find_calls(facts, {habit.next_state}))]
    if initial_calls := humans.find_calls(problem.initially, set(states)):
        start = frozenset(humans.abstraction.compute_view(problem.initially).items())
        names[start], bodies[start] = "habit_opening", list(map(_create_retry, initial_calls))
    guards = _GuardBuilder(list(names), settings.bins)
    sequences = {f"chunk_{index}": {"do": [names[state] for state in chunk]} for index, chunk in enumerate(chunks, 1)}
    choice = {"retry": RETRIES, "do": [{"choice": [*sequences, *names.values()]}]}
    steps = {name: {"when": guards.build_guard(state), "do": bodies[state]} for state, name in names.items()}
    return {MISSION_NAME: {"do": [{"loop": "forever", "do": [choice]}]}, **sequences, **steps}


def _create_retry(call: Atom) -> dict[str, Any]:
    """Return a statement that retries a human's `call`, because no habit starts in the state before it."""
    return {"retry": RETRIES, "do": format_atom(call)}


def _check_domain(habits: StoredHabits, problem: Problem, settings: StateSettings) -> None:
    converter = FactStateConverter(problem, settings, {}, "")
    reader = converter.create_reader(domain := habits.part.domain if habits.part else converter.domain)
    try:
        if domain["changing"] != converter.domain["changing"]:
            raise StaleRowError("its actions change other facts")
        for state, habit in habits.steps.items():
            reader.deserialize_state(state)
            reader.check_action(habit.action, state)
    except StaleRowError as error:
        advice = "pass the original scenario with --scenario, or first run the edited one with this memory"
        raise InputError(f"the domain has changed since the habits were learnt ({error}); {advice}") from None


class _GuardBuilder:
    """Builds each state's guard: its facts except those common to all states, and negations that make it unique."""

    def __init__(self, states: list[AbstractState], bins: Mapping[str, float]) -> None:
        self._states = [
            {atom: value for atom, value in state if not (is_belief(atom) or is_marker(atom))} for state in states
        ]
        self._common = frozenset.intersection(*states) if len(states) > 1 else frozenset()
        self._bins = bins

    def build_guard(self, state: AbstractState) -> list[str]:
        facts = {atom: value for atom, value in state if not (is_belief(atom) or is_marker(atom))}
        supersets = [other.keys() - facts.keys() for other in self._states if other.items() > facts.items()]
        texts = [self._format_fact(*item) for item in sorted(facts.items()) if item not in self._common]
        while supersets:
            atom = max(sorted(supersets[0]), key=lambda atom: sum(atom in superset for superset in supersets))
            value = next(other[atom] for other in self._states if atom in other)
            is_fact, text = isinstance(value, bool), format_atom(atom)
            texts.append(self._format_fact(atom, not value) if is_fact else f"not {text} == {text}")  # undefined
            supersets = [superset for superset in supersets if atom not in superset]
        return texts or ["true"]

    def _format_fact(self, atom: GroundAtom, value: float) -> str:
        text = format_atom(atom)
        if isinstance(value, bool):
            return text if value else f"not {text}"
        if width := self._bins.get(atom[0]):
            return f"{text} >= {value:.12g} and {text} < {value + width:.12g}"
        return f"{text} == {value!r}"


class _HumanStepSearch:
    """Infers the steps that humans took on their own initiative, which a procedure must request explicitly."""

    def __init__(self, problem: Problem, settings: StateSettings) -> None:
        self._problem = problem
        self.abstraction = StateAbstraction(problem, settings)

    def find_calls(self, facts: State, goals: set[Any]) -> list[Call]:
        """Return the shortest sequence of human-only calls from `facts` to one of `goals`, or [] if none is found."""
        queue, visited = [(facts, list[Call]())], {facts.fingerprint}
        for state, calls in queue if self._problem.humans else ():
            if frozenset(self.abstraction.compute_view(state).items()) in goals:
                return calls
            for call, successor in self._iterate_successors(state) if len(visited) < MAX_SEARCHED_STATES else ():
                if successor.fingerprint not in visited:
                    visited.add(successor.fingerprint)
                    queue.append((successor, [*calls, call]))
        return []

    def _iterate_successors(self, state: State) -> Iterator[tuple[Call, State]]:
        for action in self._problem.actions.values():
            for binding in action.query.find_bindings(state, {}):
                step = self._problem.create_step(Call((action.name, *binding.values())))
                if not step.robots and (prediction := step.predict_result(state)):
                    (successor := state.copy()).apply_changes(prediction.changes)
                    yield step.call, successor
