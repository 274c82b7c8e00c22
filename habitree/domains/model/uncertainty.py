"""The facts that may be unknown, and what follows from an observation of them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from habitree.domains.logic.state import Changes, Facts, GroundAtom, format_fact
from habitree.domains.logic.unknown import OVERWRITTEN_PREFIX, build_marker, is_unknown

Group = tuple[GroundAtom, ...]


class Observation(tuple[tuple[GroundAtom, bool], ...]):
    """One result of an observing action: each observed fact, with whether it holds."""

    __slots__ = ()

    def __str__(self) -> str:
        return ", ".join(format_fact(fact, holds) for fact, holds in self)


@dataclass(frozen=True)
class Uncertainty:
    """What a scenario's `unknown` and `observes` keys declare.

    Attributes:
        names: The names of the facts that may be unknown.
        groups: The `one_of` groups, which are disjoint. Exactly one member was true when the group became unknown.
    """

    names: frozenset[str] = frozenset()
    groups: tuple[Group, ...] = ()

    @cached_property
    def group_by_fact(self) -> Mapping[GroundAtom, Group]:
        """The group of each fact that has one."""
        return {fact: group for group in self.groups for fact in group}

    def forget_facts(self, facts: Iterable[GroundAtom]) -> Changes:
        """Return the changes that make `facts` unknown, together with the other members of their groups."""
        changes: Changes = {}
        for fact in facts:
            for member in self.group_by_fact.get(fact, (fact,)):
                changes |= {member: None, build_marker(member): True, build_marker(member, OVERWRITTEN_PREFIX): None}
        return changes

    def resolve_facts(self, state: Facts, observed: Iterable[tuple[GroundAtom, bool]]) -> Changes:
        """Return the changes that record the `observed` facts in `state`, and what their groups then imply."""
        values = dict(observed)
        revealed = [fact for fact in values if fact in self.group_by_fact and is_unknown(state, fact)]
        changes: Changes = {}
        for group in dict.fromkeys(self.group_by_fact[fact] for fact in revealed):
            remaining = [fact for fact in group if fact not in values and is_unknown(state, fact)]
            if any(values[fact] for fact in revealed if fact in group):
                values |= dict.fromkeys(remaining, False)
            elif len(remaining) == 1 and not _count_overwritten(state, group):
                values[remaining[0]] = True
        for fact, holds in values.items():
            changes |= {fact: True if holds else None, build_marker(fact): None}
        return changes

    def list_observations(self, state: Facts, facts: Collection[GroundAtom]) -> dict[Observation, float]:
        """Return each possible value of the `facts`, which are unknown in `state`, with its prior probability.

        A fact without a group is as likely true as false, and each candidate of a group is equally likely.
        """
        results: dict[tuple[GroundAtom, ...], float] = {(): 1.0}  # by the facts that hold
        for group in dict.fromkeys(self.group_by_fact.get(fact, (fact,)) for fact in facts):
            members = [fact for fact in facts if fact in group]
            candidate_count = 2
            if members[0] in self.group_by_fact:
                candidate_count = sum(is_unknown(state, fact) for fact in group) + _count_overwritten(state, group)
            cases: dict[Group, float] = {(fact,): 1 / candidate_count for fact in members}
            if candidate_count > len(members):
                cases[()] = 1 - len(members) / candidate_count
            results = {(*held, *more): p * q for held, p in results.items() for more, q in cases.items()}
        return {Observation((fact, fact in held) for fact in facts): prior for held, prior in results.items()}


def _count_overwritten(state: Facts, group: Sequence[GroundAtom]) -> int:
    """Return the number of members that may have been the true one before an effect set them."""
    return sum(state.get(build_marker(fact, OVERWRITTEN_PREFIX)) is not None for fact in group)
