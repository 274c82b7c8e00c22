"""Grounds an action schema into operators, with their preconditions, effects and costs."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from habitree.decision.goal_search.conditions import ConditionGrounder, Pairs
from habitree.decision.goal_search.relations import UNIT_TABLE, Joiner, Table
from habitree.decision.goal_search.successors import FALSE, TRUE
from habitree.decision.mdp.kernels import Array
from habitree.domains.logic.data import DataArgument
from habitree.domains.logic.effects import Add, Delete, Effect, ForAll
from habitree.domains.logic.expressions import Term
from habitree.domains.logic.state import Call, ground_call
from habitree.domains.model.actions import Action, Prediction
from habitree.domains.model.problem import Problem


class Effects(NamedTuple):
    """Additions or deletions: the operator at each of `rows` changes one of `atoms` if one of `conditions` holds."""

    rows: Array
    atoms: Array
    conditions: Array
    is_addition: bool


class OperatorGroup:
    """The operators of `action` that may be applicable in a reachable state.

    Attributes:
        action: The schema.
        table: The binding of each operator.
        preconditions: The propositions that each operator requires, which include no constant.
        effects: The effects on facts.
        costs: The cost of each operator, or 0 if it depends on the state.
        is_exact: Whether the costs and all effects are represented.
    """

    def __init__(self, problem: Problem, action: Action, grounder: ConditionGrounder, joiner: Joiner) -> None:
        self.action, self._grounder, self._joiner = action, grounder, joiner
        self.is_exact = True
        table = joiner.extend_table(UNIT_TABLE, action.params, grounder.atoms.list_constraints(action.when))
        rows, propositions = grounder.ground_conjuncts(action.when, table)
        is_possible = np.ones(table.row_count, bool)
        is_possible[rows[propositions == FALSE]] = False
        costs = self._compute_costs(problem, table.select_rows(is_possible))
        is_possible[is_possible] = np.isfinite(costs)
        self.table, self.costs = table.select_rows(is_possible), costs[np.isfinite(costs)]
        is_kept = is_possible[rows] & (propositions != TRUE)
        self.preconditions = Pairs((is_possible.cumsum() - 1)[rows[is_kept]], propositions[is_kept])
        operators = np.arange(self.table.row_count)
        self.effects = [*self._ground_effects(action.effects, self.table, operators, np.full_like(operators, TRUE))]

    def get_call(self, row: int) -> Call:
        """Return the call of the operator at `row`."""
        return self._build_call(self.table, row)

    def match_call(self, call: Call) -> Array:
        """Return whether each operator is `call`."""
        is_match = np.full(self.table.row_count, call[0] == self.action.name)
        for name, argument in zip(self.action.params, self._joiner.encode_objects(call[1:]), strict=False):
            is_match &= self.table.columns[name] == argument
        return is_match

    def _build_call(self, table: Table, row: int) -> Call:
        return ground_call((self.action.name, *self.action.params), self._joiner.decode_row(table, row))

    def _compute_costs(self, problem: Problem, table: Table) -> Array:
        """Return the cost of each row, which is not finite if the model rejects the step."""
        action, evaluate_rows = self.action, self._grounder.evaluator.evaluate_rows
        numbers = [argument for argument in action.skill_arguments if not isinstance(argument, Term | DataArgument)]
        expressions = (action.duration, action.cost or action.duration, *numbers)
        results = [evaluate_rows(expression, table) for expression in expressions]
        self.is_exact = all(result is not None for result in results)
        durations, costs, *arguments = (np.zeros(table.row_count) if result is None else result for result in results)
        is_valid = (durations >= 0) & (durations < math.inf) & (costs >= 0) & ~np.isnan(arguments).any(axis=0)
        costs = np.where(is_valid, costs, math.inf)
        if (estimates := problem.cost_estimates) and action.name in estimates.action_names:
            for row in np.flatnonzero(np.isfinite(costs) & (self.is_exact | (costs > 0))).tolist():
                self._joiner.limits.tick()
                step = problem.create_step(self._build_call(table, row))
                costs[row] = estimates.adjust_prediction(step, Prediction({}, durations[row], costs[row])).cost
        return costs

    def _ground_effects(
        self, effects: Iterable[Effect], table: Table, operators: Array, conditions: Array
    ) -> Iterator[Effects]:
        """Ground `effects` for each row of `table`, which belongs to one of `operators` and has one of `conditions`."""
        grounder = self._grounder
        for effect in effects:
            if isinstance(effect, ForAll):
                constraints = grounder.atoms.list_constraints(effect.where)
                inner_table = self._joiner.extend_table(table, effect.over, constraints)
                own_conditions = grounder.ground_condition(effect.where, inner_table)
                combined = grounder.combine_conditions(conditions[inner_table.origins], own_conditions)
                yield from self._ground_effects(effect.effects, inner_table, operators[inner_table.origins], combined)
            elif isinstance(effect, Add | Delete):
                atoms = grounder.ground_atom(effect.pattern, table)
                is_kept = (atoms != FALSE) & (conditions != FALSE)
                yield Effects(operators[is_kept], atoms[is_kept], conditions[is_kept], isinstance(effect, Add))
            else:
                self.is_exact = False
