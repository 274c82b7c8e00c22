"""Human beliefs (theory of mind). A false belief is stored as a fact, so planners handle it like any other fact.

`("believes at", "ann", "cup", "desk")` means that Ann believes that `at(cup, desk)` is true, and `("doubts at", ...)`
that she believes that it is false. If the state has neither, her belief is correct.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from habitree.domains.logic.effects import Effect
from habitree.domains.logic.expressions import Expression
from habitree.domains.logic.state import Atom, Binding, Call, Changes, Facts, GroundAtom, State, ground_pattern

_VERBS = {True: "believes", False: "doubts"}


def build_belief_atom(human: str, fact: Atom, holds: bool) -> GroundAtom:
    """Return the atom which states that `human` believes `fact` to be true if `holds`, or else false."""
    return GroundAtom((f"{_VERBS[holds]} {fact[0]}", human, *fact[1:]))


def is_belief(atom: GroundAtom) -> bool:
    """Return whether `atom` is a belief. Beliefs are inferred from actions, and no sensor confirms them."""
    return atom[0].startswith(("believes ", "doubts "))


def get_telling_action_name(name: str, holds: bool) -> str:
    """Return the name of the action that tells a human that the fact `name` is true if `holds`, or else false."""
    return f"tell_that_{name}" if holds else f"tell_that_not_{name}"


def is_telling(call: Call) -> bool:
    """Return whether `call` is an action that corrects a belief."""
    return call[0].startswith("tell_that_")


def compute_believed_state(state: State, human: str) -> State:
    """Return a copy of `state` in which the false beliefs of `human` replace the true facts."""
    view = state.copy()
    for atom in state:
        if is_belief(atom) and atom[1] == human:
            verb, name = atom[0].split()
            view.apply_changes({atom: None, GroundAtom((name, *atom[2:])): True if verb == _VERBS[True] else None})
    return view


@dataclass(frozen=True)
class BeliefModel:
    """The model of what humans observe.

    Attributes:
        visibility: For each human who can have false beliefs, the condition under which they observe others' actions.
        teller: The robot that corrects false beliefs.
    """

    visibility: Mapping[str, Expression]
    teller: str

    def find_corrections(self, state: State, human: str, predict_behaviour: Callable[[State], Any]) -> list[Call]:
        """Find a minimal set of corrections after which `human` behaves as they would with correct beliefs.

        Args:
            state: The true facts and the beliefs.
            human: The human to inform.
            predict_behaviour: Returns what the human does, given the state that they believe.

        Returns:
            The calls of the actions that tell the corrections.
        """
        if not any(is_belief(atom) and atom[1] == human for atom in state):
            return []
        view, expected = compute_believed_state(state, human), predict_behaviour(state)
        if predict_behaviour(view) == expected:
            return []
        false_beliefs = {atom: view.get(atom) for atom in sorted({*state} ^ {*view}) if not is_belief(atom)}
        view.apply_changes({atom: state.get(atom) for atom in false_beliefs})
        calls = []
        for atom, believed_value in false_beliefs.items():
            undo = view.apply_changes({atom: believed_value})
            if predict_behaviour(view) != expected:
                view.apply_changes(undo)
                name = get_telling_action_name(atom[0], believed_value is None)
                calls.append(Call((name, self.teller, human, *atom[1:])))
        return calls


@dataclass(frozen=True, slots=True)
class BeliefUpdate(Effect):
    """The last effect of each action, which updates beliefs about the `facts` that the action changes.

    A human who is among its `agents` or observes it learns the changes. Other humans keep their previous beliefs.
    """

    belief_model: BeliefModel
    agents: tuple[str, ...]
    facts: Collection[str]

    def collect_changes(self, state: Facts, binding: Binding, changes: Changes) -> None:
        written = [(atom, value is not None) for atom, value in changes.items() if atom[0] in self.facts]
        for human, visibility in self.belief_model.visibility.items() if written else ():
            is_witness = human in ground_pattern(self.agents, binding) or visibility.evaluate(state, {})
            for atom, holds in written:
                true_belief = build_belief_atom(human, atom, holds)
                false_belief = build_belief_atom(human, atom, not holds)
                if state.get(true_belief):
                    changes[true_belief] = None
                elif is_witness and state.get(false_belief):
                    changes[false_belief] = None
                elif not is_witness and (state.get(atom) is not None) != holds:
                    changes[false_belief] = True

    def get_written_names(self) -> set[str]:
        return {build_belief_atom("", (name,), holds)[0] for name in self.facts for holds in _VERBS}
