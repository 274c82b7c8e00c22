"""The landmark-count heuristic. A landmark is a fact that every plan must achieve."""

from collections.abc import Iterator

from habitree.decision.htn.static_analysis import EQUALITY, StaticAnalysis
from habitree.decision.search.state_encoding import IndexKey, StateEncoding, build_domain
from habitree.domains.logic.effects import Add, ForAll
from habitree.domains.logic.expressions import Variables
from habitree.domains.logic.state import Atom, Binding, ground_pattern, match_pattern

MAX_EXPANDED_GOALS = 32  # with more goals, the goal count alone measures progress well enough


class LandmarkHeuristic(dict[int, int]):
    """Maps `state & mask` to the mask of the landmarks that remain to be achieved.

    Each goal fact is a landmark. So is a precondition of every action that adds a landmark, unless it holds in `start`.
    A landmark counts as achieved if it holds, or if a landmark that depends on it holds.

    Attributes:
        facts: The landmarks.
        mask: Their bits.
    """

    def __init__(self, analysis: StaticAnalysis, encoding: StateEncoding, goals: list[Atom], start: int) -> None:
        self._goals = sum({encoding[goal] for goal in goals})
        self._predecessors: dict[int, int] = {}  # the mask of each landmark's direct predecessors
        self.mask = self._goals
        self.facts = list(goals)
        for fact in self.facts if len(goals) <= MAX_EXPANDED_GOALS else ():
            achievers = [] if start & encoding[fact] else list(_iterate_achievers(analysis, encoding, fact))
            common = [atom for atom in achievers[0] if all(atom in other for other in achievers)] if achievers else []
            for precondition in common:
                if precondition[0] in encoding.fluent_names and not start & (bit := encoding[precondition]):
                    self._predecessors[encoding[fact]] = self._predecessors.get(encoding[fact], 0) | bit
                    if not self.mask & bit:
                        self.facts.append(precondition)
                    self.mask |= bit
        self._masks_by_object: dict[str, int] = {}
        for fact in self.facts:
            self._masks_by_object.update(
                {name: self._masks_by_object.get(name, 0) | encoding[fact] for name in fact[1:]}
            )

    def is_unrelated(self, call: Atom, state: int) -> bool:
        """Return whether landmarks remain in the encoded `state`, and none has an object in common with `call`."""
        remaining = self[state & self.mask]
        return bool(remaining) and not any(remaining & self._masks_by_object.get(name, 0) for name in call[1:])

    def __missing__(self, true_bits: int) -> int:
        remaining = frontier = self._goals & ~true_bits
        while frontier and self._predecessors:
            lowest_bit = frontier & -frontier
            added = self._predecessors.get(lowest_bit, 0) & ~(true_bits | remaining)
            remaining, frontier = remaining | added, frontier ^ lowest_bit | added
        self[true_bits] = remaining
        return remaining


def _iterate_achievers(analysis: StaticAnalysis, encoding: StateEncoding, fact: Atom) -> Iterator[list[Atom]]:
    """Yield the ground preconditions of each action effect that adds `fact`."""
    actions = analysis.problem.actions
    for name in analysis.get_possible_effects(True, fact[0]).keys() & actions.keys():
        for effect in actions[name].effects:
            binding: Binding = {}
            if isinstance(effect, ForAll) and fact[0] in effect.get_written_names():
                yield []
            elif isinstance(effect, Add) and match_pattern(effect.pattern, fact, binding):
                patterns = [atom for holds, atom in analysis.preconditions[name] if holds and atom[0] != EQUALITY]
                for pattern in (pattern for pattern in patterns if pattern[0] not in encoding.fluent_names):
                    _bind_unique_objects(ground_pattern(pattern, binding), actions[name].params, encoding, binding)
                preconditions = (ground_pattern(pattern, binding) for pattern in patterns)
                yield sorted(atom for atom in preconditions if not any(term.startswith("?") for term in atom))


def _bind_unique_objects(pattern: Atom, variables: Variables, encoding: StateEncoding, binding: Binding) -> None:
    """Extend `binding` with each variable of `pattern` for which the static facts allow only one object."""
    bound_indices = tuple(term_index for term_index in range(1, len(pattern)) if pattern[term_index] not in variables)
    for term_index, term in enumerate(pattern):
        if bound_indices and term in variables:
            index = encoding.get_index(IndexKey(pattern[0], bound_indices, term_index, build_domain(variables[term])))
            objects = index.get((pattern[0], *(pattern[other] for other in bound_indices)), ())
            if len(objects) == 1:
                binding[term] = objects[0]
