"""A robot's configuration, such as its location and its tool: what one goal leaves behind for the next."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

from habitree.domains.logic.effects import Add, Assign, Delete, Effect, ForAll, Increase
from habitree.domains.logic.expressions import Expression
from habitree.domains.logic.state import Atom, Changes, FactValue, GroundAtom, State
from habitree.domains.model.actions import Action
from habitree.domains.model.problem import Problem

SELF = "?"  # replaces the robot in an atom, so that the atoms of different robots can be compared

type RobotFacts = frozenset[tuple[Atom, FactValue]]


class ConfigurationSpace:
    """Numbers the configurations, and groups the robots that the planner cannot tell apart.

    A configuration consists of the facts about a robot that a single action both deletes and adds, and of the values
    about it that actions assign but never increase. It does not name the robot.

    Args:
        problem: The domain.
        robots: The names of the robots.

    Attributes:
        names: The facts and values that make up a configuration.
        moves: The actions of a single agent that change a configuration.
        move_inputs: The static facts and values that those actions read.
        static_inputs: The static facts and values that any action or method reads.
    """

    def __init__(self, problem: Problem, robots: Sequence[str]) -> None:
        self._problem = problem
        self._ids: dict[RobotFacts, int] = {}
        self._configurations: list[RobotFacts] = []
        actions = problem.actions.values()
        writes = {action.name: set(_list_writes(action.effects)) for action in actions}
        all_writes = set().union(*writes.values())
        replaced = {name for own in writes.values() for name, kind in own if kind is Add and (name, Delete) in own}
        assigned = {name for name, kind in all_writes if kind is Assign and (name, Increase) not in all_writes}
        params = {**problem.facts, **problem.values}
        self.names = frozenset(
            name for name in replaced | assigned if any({*robots} & {*objects} for objects in params[name].values())
        )
        self.moves = [
            action
            for action in actions
            if len(action.by) == 1 and any(name in self.names for name, _ in writes[action.name])
        ]
        methods = [method for task in problem.tasks.values() for method in task.methods]
        fluents = problem.get_fluent_names()
        self._inputs = _collect_inputs(actions) | _collect_names(
            part for method in methods for part in (method.query.condition, method.order_by)
        )
        self.static_inputs, self.move_inputs = self._inputs - fluents, _collect_inputs(self.moves) - fluents
        domains = [
            *(objects for action in actions for objects in action.params.values()),
            *(objects for method in methods for objects in method.query.variables.values()),
            *(objects for task in problem.tasks.values() for objects in task.params.values()),
        ]
        agent_sets = list({frozenset(robots).intersection(objects): None for objects in domains})
        named = {term for action in actions for term in action.by}
        named.update(term for method in methods for call in method.subtasks for term in call)
        self._types = {
            robot: robot if robot in named else tuple(robot in agents for agents in agent_sets) for robot in robots
        }

    def get_configuration(self, state: State, robot: str) -> int:
        """Return the number of the configuration that `robot` has in `state`."""
        return self._intern_facts(_abstract_facts(state, robot, self._list_atoms(state, robot)))

    def get_successor(self, configuration: int, robot: str, changes: Changes) -> int:
        """Return the configuration of `robot` after `changes`."""
        facts = dict(self._configurations[configuration])
        for atom, value in changes.items():
            if atom[0] in self.names and robot in atom:
                if value is None:
                    facts.pop(_replace_term(atom, robot, SELF), None)
                else:
                    facts[_replace_term(atom, robot, SELF)] = value
        return self._intern_facts(frozenset(facts.items()))

    def set_configuration(self, state: State, robot: str, configuration: int) -> Changes:
        """Give `robot` the `configuration` in `state`, and return the changes that undo that."""
        changes: Changes = dict.fromkeys(self._list_atoms(state, robot))
        for atom, value in self._configurations[configuration]:
            changes[GroundAtom(_replace_term(atom, SELF, robot))] = value
        return state.apply_changes(changes)

    def project_changes(self, state: State, robots: Iterable[str], changes: Changes) -> None:
        """Apply `changes` to `state`. They may assume another configuration of `robots`, which they then replace."""
        for robot in robots:
            if names := {atom[0] for atom, value in changes.items() if value is True and robot in atom} & self.names:
                state.apply_changes(dict.fromkeys(atom for atom in self._list_atoms(state, robot) if atom[0] in names))
        state.apply_changes(changes)

    def classify_robot(self, state: State, robot: str, problem: Problem) -> tuple[Hashable, Hashable]:
        """Return a key that is equal for robots whose plans cost the same, and such a key for their moves alone.

        Args:
            state: The facts.
            robot: The robot.
            problem: The domain, with the current cost estimates.
        """
        atoms = [atom for atom in state.list_object_atoms(robot) if atom[0] in self._inputs - self.names]
        facts, estimates = _abstract_facts(state, robot, atoms), problem.cost_estimates
        entries = [*estimates.by_call.items(), *estimates.by_group.items()] if estimates else []
        own = frozenset((_replace_term(call, robot, SELF), estimate) for call, estimate in entries if robot in call)
        move_facts = frozenset(fact for fact in facts if fact[0][0] in self.move_inputs)
        return frozenset([self._types[robot], own, facts]), frozenset([self._types[robot], own, move_facts])

    def _list_atoms(self, state: State, robot: str) -> list[GroundAtom]:
        return [atom for atom in state.list_object_atoms(robot) if atom[0] in self.names]

    def _intern_facts(self, facts: RobotFacts) -> int:
        if (number := self._ids.setdefault(facts, len(self._ids))) == len(self._configurations):
            self._configurations.append(facts)
        return number


def _abstract_facts(state: State, robot: str, atoms: Iterable[GroundAtom]) -> RobotFacts:
    return frozenset((_replace_term(atom, robot, SELF), state[atom]) for atom in atoms)


def _replace_term(atom: Atom, old: str, new: str) -> Atom:
    return atom[0], *[new if term == old else term for term in atom[1:]]


def _list_writes(effects: Iterable[Effect]) -> Iterator[tuple[str, type[Effect]]]:
    for effect in effects:
        if isinstance(effect, ForAll):
            yield from _list_writes(effect.effects)
        else:
            yield from ((name, type(effect)) for name in effect.get_written_names())


def _collect_inputs(actions: Iterable[Action]) -> set[str]:
    return _collect_names(part for action in actions for part in (action.when, action.duration, action.cost))


def _collect_names(expressions: Iterable[Expression | None]) -> set[str]:
    return {pattern[0] for expression in expressions if expression for pattern in expression.list_patterns()}
