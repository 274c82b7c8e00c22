"""Detection of the facts that represent a robot's location."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from habitree.domains.logic.effects import Add, Delete, Effect, ForAll
from habitree.domains.logic.objects import DECLARED_OBJECTS, ObjectTable
from habitree.domains.logic.state import Atom, GroundAtom
from habitree.domains.model.problem import Problem


class PositionFacts(NamedTuple):
    """The atoms that give one robot's location: `prefix`, followed by one of the `locations` or a run-time one."""

    prefix: Atom
    locations: tuple[str, ...]

    def list_atoms(self, objects: ObjectTable = DECLARED_OBJECTS) -> list[GroundAtom]:
        """Return the atom of each location among `objects`."""
        return [GroundAtom((*self.prefix, location)) for location in objects.list_members(self.locations)]


def list_position_facts(problem: Problem) -> Iterator[PositionFacts]:
    """Yield the atoms of each fact such as `at(robot, location)` or `at(location)`, for one robot at a time.

    Such a fact is one for which each action that adds it also deletes it, and the reverse. It therefore holds for some
    location in every state of the domain, although a moving robot is sensed at none.
    """
    actions = problem.actions.values()
    robots = {agent for action in actions for agent in action.possible_agents}.difference(problem.humans)
    for name, params in problem.facts.items():
        effect_types = {frozenset(_list_effect_types(action.effects, name)) for action in actions} - {frozenset()}
        if len(params) in (1, 2) and effect_types == {frozenset([Add, Delete])}:
            *subjects, locations = params.values()
            prefixes = [(name, robot) for robot in subjects[0] if robot in robots] if subjects else [(name,)]
            yield from (PositionFacts(prefix, locations) for prefix in prefixes)


def _list_effect_types(effects: Iterable[Effect], name: str) -> Iterator[type[Effect]]:
    for effect in effects:
        if isinstance(effect, ForAll):
            yield from _list_effect_types(effect.effects, name)
        elif name in effect.get_written_names():
            yield type(effect)
