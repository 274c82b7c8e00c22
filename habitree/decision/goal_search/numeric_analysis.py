"""Analyses how actions use numeric values: which replenish a resource, and which values are only accumulated."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from habitree.decision.goal_search.conditions import ConditionGrounder, Pairs
from habitree.decision.goal_search.operators import OperatorGroup
from habitree.decision.goal_search.relations import Joiner
from habitree.decision.mdp.kernels import Array
from habitree.domains.logic.effects import Assign, Effect, ForAll, Increase
from habitree.domains.logic.expressions import Expression
from habitree.domains.logic.external_functions import ExternalFunction
from habitree.domains.logic.state import GroundAtom, ground_pattern
from habitree.domains.model.problem import Problem


class Refill(NamedTuple):
    """The `operators` of one action that replenish `resource`, such as a battery. No relaxed plan needs them.

    `proposition` is true where one of them may apply.
    """

    resource: GroundAtom
    proposition: int
    operators: Array


def list_refills(
    group: OperatorGroup, first_operator: int, grounder: ConditionGrounder, joiner: Joiner
) -> Iterator[Refill]:
    """Yield a refill for each value that the operators of `group` assign, or change while they change no fact."""
    action = group.action
    for effect in action.effects:
        if isinstance(effect, Assign) or (isinstance(effect, Increase) and not group.effects):
            bindings, inverse = group.table.project_distinct(action.params.keys() & effect.pattern)
            operands = Pairs(inverse, grounder.ground_condition(action.when, group.table))
            propositions = grounder.create_gates(operands, bindings.row_count, is_conjunction=False)
            operators = np.split(first_operator + np.argsort(inverse, kind="stable"), np.bincount(inverse).cumsum())
            for row, proposition in enumerate(propositions.tolist()):
                resource = ground_pattern(effect.pattern, joiner.decode_row(bindings, row))
                yield Refill(resource, proposition, operators[row])


def find_unread_values(problem: Problem, goal: Expression) -> set[str]:
    """Return the names of the values that are only accumulated. They do not distinguish states, which stay finite."""
    expressions = [goal]
    for action in problem.actions.values():
        expressions += [action.when, action.duration, action.cost or action.duration, *action.skill_arguments]
        expressions += _list_expressions(action.effects)
    if any(isinstance(expression, ExternalFunction) for expression in expressions):
        return set()
    return problem.values.keys() - {pattern[0] for expression in expressions for pattern in expression.list_patterns()}


def _list_expressions(effects: Iterable[Effect]) -> Iterator[Expression]:
    for effect in effects:
        if isinstance(effect, ForAll):
            yield from (effect.where, *_list_expressions(effect.effects))
        elif isinstance(effect, Assign | Increase):
            yield effect.amount
