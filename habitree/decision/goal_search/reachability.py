"""Relaxed reachability: a superset of the atoms that can become true, by semi-naive evaluation of the actions."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator

import numpy as np

from habitree.decision.goal_search.relations import UNIT_TABLE, Constraint, Joiner, Relation, Table
from habitree.decision.mdp.kernels import Array
from habitree.domains.logic.effects import Add, Effect, ForAll
from habitree.domains.logic.expressions import And, Expression, Fact, Not, Or
from habitree.domains.logic.state import Atom, State
from habitree.domains.model.problem import Problem


def list_required_patterns(condition: Expression, is_positive: bool = True) -> list[Atom]:
    """Return facts that must be true for `condition` to have the value `is_positive`."""
    if isinstance(condition, Not):
        return list_required_patterns(condition.operands[0], not is_positive)
    if isinstance(condition, And | Or) and isinstance(condition, And) == is_positive:
        return [pattern for operand in condition.operands for pattern in list_required_patterns(operand, is_positive)]
    return [condition.pattern] if type(condition) is Fact and is_positive else []


class ReachableAtoms:
    """The atoms of `start`, and those that the actions of `problem` can add if only their required facts matter.

    Args:
        problem: The problem.
        start: The state from which atoms are reached.
        joiner: Numbers the objects and enforces the limits.

    Attributes:
        fluent_names: The names of the facts and values that an action can change.
        relations: The reachable atoms, by their name and arity.
    """

    def __init__(self, problem: Problem, start: State, joiner: Joiner) -> None:
        self.fluent_names = problem.get_fluent_names()
        self._joiner = joiner
        atoms_by_signature: defaultdict[tuple[str, int], list[Atom]] = defaultdict(list)
        for atom in sorted(start):
            atoms_by_signature[atom[0], len(atom) - 1].append(atom)
        joiner.encode_objects(problem.objects)
        self.relations: dict[tuple[str, int], Relation] = {}
        for (name, arity), atoms in atoms_by_signature.items():
            arguments = joiner.encode_objects([argument for atom in atoms for argument in atom[1:]])
            self.relations[name, arity] = Relation(arguments.reshape(len(atoms), arity))
        self._compute_fixpoint(problem)

    def get_relation(self, pattern: Atom) -> Relation:
        """Return the reachable atoms that have the name and arity of `pattern`."""
        arity = len(pattern) - 1
        return self.relations.get((pattern[0], arity)) or Relation(np.zeros((0, arity), np.int32))

    def list_constraints(self, condition: Expression, ignored_names: Container[str] = ()) -> list[Constraint]:
        """Return a constraint for each fact that `condition` requires, except those with `ignored_names`."""
        patterns = list_required_patterns(condition)
        return [(pattern, self.get_relation(pattern)) for pattern in patterns if pattern[0] not in ignored_names]

    def _compute_fixpoint(self, problem: Problem) -> None:
        new_atoms: dict[tuple[str, int], Relation] | None = None
        while new_atoms is None or new_atoms:
            additions: defaultdict[str, list[Array]] = defaultdict(list)
            for action in problem.actions.values():
                constraints = self.list_constraints(action.when)
                for variant in [constraints] if new_atoms is None else _list_delta_variants(constraints, new_atoms):
                    table = self._joiner.extend_table(UNIT_TABLE, action.params, variant)
                    for name, rows in self._list_additions(action.effects, table):
                        additions[name].append(rows)
            new_atoms = {}
            for name, matrices in additions.items():
                rows = np.concatenate(matrices)
                table = Table({f"{index:03}": column for index, column in enumerate(rows.T)}, np.arange(len(rows)))
                rows, signature = rows[table.project_distinct(table.columns)[0].origins], (name, rows.shape[1])
                new_atoms[signature] = Relation(rows)
                old_rows = self.get_relation((name, *table.columns)).rows
                self.relations[signature] = Relation(np.concatenate([old_rows, rows]))

    def _list_additions(self, effects: Iterable[Effect], table: Table) -> Iterator[tuple[str, Array]]:
        """Yield the name and the rows of the atoms that `effects` may add, and that have not been reached yet."""
        for effect in effects if table.row_count else ():
            if isinstance(effect, ForAll) and _has_addition(effect):
                constraints = self.list_constraints(effect.where, self.fluent_names)
                inner_table = self._joiner.extend_table(table, effect.over, constraints)
                yield from self._list_additions(effect.effects, inner_table)
            elif isinstance(effect, Add):
                columns = self._joiner.ground_terms(effect.pattern[1:], table)
                is_new = self.get_relation(effect.pattern).find_rows(columns, table.row_count) < 0
                if is_new.any():
                    yield effect.pattern[0], np.array(columns, np.int32).reshape(-1, table.row_count).T[is_new]


def _has_addition(effect: Effect) -> bool:
    return any(map(_has_addition, effect.effects)) if isinstance(effect, ForAll) else isinstance(effect, Add)


def _list_delta_variants(
    constraints: list[Constraint], new_atoms: dict[tuple[str, int], Relation]
) -> Iterator[list[Constraint]]:
    """Yield `constraints` once for each pattern that has `new_atoms`, with that pattern restricted to them."""
    for index, (pattern, _) in enumerate(constraints):
        if delta := new_atoms.get((pattern[0], len(pattern) - 1)):
            yield [(pattern, delta), *constraints[:index], *constraints[index + 1 :]]
