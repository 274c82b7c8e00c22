"""Grounds conditions: turns an expression and a table of bindings into one proposition per row."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from habitree.decision.goal_search.reachability import ReachableAtoms
from habitree.decision.goal_search.relations import Joiner, Table
from habitree.decision.goal_search.static_evaluation import StaticEvaluator
from habitree.decision.goal_search.successors import FALSE, TRUE
from habitree.decision.mdp.kernels import Array
from habitree.domains.logic.derived import DerivedFact, Stratum
from habitree.domains.logic.expressions import Aggregate, And, Comparison, Expression, Fact, Not, Or, Term
from habitree.domains.logic.state import Atom, State
from habitree.domains.model.problem import Problem


class Pairs(NamedTuple):
    """A sparse relation, in which each of `rows` is paired with the proposition at the same index."""

    rows: Array
    propositions: Array


def concatenate_pairs(parts: list[Pairs]) -> Pairs:
    """Return the union of `parts`."""
    empty = np.zeros(0, np.int32)
    return Pairs(*(np.concatenate(arrays, dtype=np.int32) for arrays in zip((empty, empty), *parts, strict=True)))


class Axioms(NamedTuple):
    """Rules that each derive one of `heads` if its `bodies` are true and its entry of `blockers` is false."""

    heads: Array
    bodies: Pairs
    blockers: Array


class ConditionGrounder:
    """Allocates propositions for atoms, and derives those of compound conditions by axioms in negation normal form.

    Args:
        problem: The problem.
        start: The state that gives the static facts, and from which the atoms are reached.
        joiner: Numbers the objects and enforces the limits.

    Attributes:
        atoms: The reachable atoms.
        evaluator: Evaluates the expressions that are not logical.
        proposition_count: The number of propositions so far.
        negations: The negation of each atom's proposition, or `FALSE` if no condition has needed it.
        axioms: The axioms so far. A blocker depends only on axioms that precede its own.
        is_exact: False once a condition was assumed to hold, because it reads changing numbers or the last action.
    """

    def __init__(self, problem: Problem, start: State, joiner: Joiner) -> None:
        self.atoms = ReachableAtoms(problem, start, joiner)
        self._joiner = joiner
        self._opaque_names = (problem.actions.keys() - problem.facts.keys()) | (
            self.atoms.fluent_names & {*problem.values}
        )
        self.evaluator = StaticEvaluator(start, self.atoms.fluent_names | self._opaque_names, joiner)
        self.proposition_count = TRUE + 1
        self._offsets: dict[tuple[str, int], int] = {}
        for signature, relation in self.atoms.relations.items():
            if signature[0] in self.atoms.fluent_names and signature[0] not in problem.values:
                self._offsets[signature] = self.proposition_count
                self.proposition_count += len(relation.rows)
        self.negations = np.full(self.proposition_count, FALSE, np.int32)
        self.axioms: list[Axioms] = []
        self.is_exact = True
        self._recursive_atoms: dict[str, dict[tuple[int, ...], int]] = {}  # by name, then by arguments
        self._pending_atoms: dict[str, list[tuple[int, ...]]] = {}  # the proposition and arguments, without axioms yet

    def ground_atom(self, pattern: Atom, table: Table) -> Array:
        """Return the proposition of `pattern` in each row. It is a constant if the atom is static or unreachable."""
        columns = self._joiner.ground_terms(pattern[1:], table)
        rows = self.atoms.get_relation(pattern).find_rows(columns, table.row_count)
        offset = self._offsets.get((pattern[0], len(columns)))
        return np.where(rows < 0, FALSE, TRUE if offset is None else offset + rows).astype(np.int32)

    def ground_conjuncts(self, condition: Expression, table: Table) -> Pairs:
        """Return the propositions that `condition` requires in each row of `table`. They may be constants."""
        return concatenate_pairs([*self._ground_operands(condition, table, True, True)])

    def ground_condition(self, condition: Expression, table: Table, is_positive: bool = True) -> Array:
        """Return, for each row of `table`, a proposition that is true if `condition` has the value `is_positive`."""
        if not table.row_count:
            return np.zeros(0, np.int32)
        match condition:
            case Not():
                return self.ground_condition(condition.operands[0], table, not is_positive)
            case Fact(pattern) if pattern[0] in self._recursive_atoms:
                return self._request_atoms(pattern, table)
            case Fact(pattern) if pattern[0] not in self._opaque_names:
                propositions = self.ground_atom(pattern, table)
                return propositions if is_positive else self._negate_atoms(propositions)
            case Comparison((Term(left), Term(right)), "==" | "!=" as symbol):
                is_equal = np.equal(*self._joiner.ground_terms((left, right), table))
                return np.where(is_equal == ((symbol == "==") == is_positive), TRUE, FALSE).astype(np.int32)
        table, inverse = table.project_distinct(condition.get_free_variables())
        if isinstance(condition, DerivedFact):
            propositions = self._ground_derived(condition, table, is_positive)
        elif (is_conjunction := _is_conjunction(condition, is_positive)) is not None:
            operands = concatenate_pairs([*self._ground_operands(condition, table, is_positive, is_conjunction)])
            propositions = self.create_gates(operands, table.row_count, is_conjunction)
        elif (values := self.evaluator.evaluate_rows(condition, table)) is None or np.isnan(values).any():
            propositions, self.is_exact = np.full(table.row_count, TRUE, np.int32), False
        else:
            propositions = np.where((values != 0) == is_positive, TRUE, FALSE).astype(np.int32)
        return propositions[inverse]

    def combine_conditions(self, first: Array, second: Array) -> Array:
        """Return a proposition for the conjunction of each entry of `first` with that of `second`."""
        rows = np.arange(len(first))
        return self.create_gates(concatenate_pairs([Pairs(rows, first), Pairs(rows, second)]), len(first), True)

    def _ground_operands(
        self, condition: Expression, table: Table, is_positive: bool, is_conjunction: bool
    ) -> Iterator[Pairs]:
        """Yield the operands of `condition` as a conjunction or a disjunction, with nested ones flattened."""
        is_same_junction = _is_conjunction(condition, is_positive) == is_conjunction
        if isinstance(condition, Not):
            yield from self._ground_operands(condition.operands[0], table, not is_positive, is_conjunction)
        elif isinstance(condition, And | Or) and is_same_junction:
            for operand in condition.operands:
                yield from self._ground_operands(operand, table, is_positive, is_conjunction)
        elif (
            isinstance(condition, Aggregate) and is_same_junction and {*table.columns} <= condition.get_free_variables()
        ):
            body, where = condition.operands
            witness = And((where, body if condition.symbol == "any" else Not((body,))))  # all(p) is not any(not p)
            constraints = self.atoms.list_constraints(witness, self._opaque_names | self._recursive_atoms.keys())
            inner_table = self._joiner.extend_table(table, condition.over, constraints)
            for rows, propositions in self._ground_operands(witness, inner_table, not is_conjunction, is_conjunction):
                yield Pairs(inner_table.origins[rows], propositions)
        else:
            yield Pairs(np.arange(table.row_count), self.ground_condition(condition, table, is_positive))

    def create_gates(self, operands: Pairs, row_count: int, is_conjunction: bool) -> Array:
        """Return a proposition for the conjunction or disjunction of the `operands` of each row."""
        neutral, absorbing = (TRUE, FALSE) if is_conjunction else (FALSE, TRUE)
        gates = np.full(row_count, neutral, np.int32)
        gates[operands.rows[operands.propositions == absorbing]] = absorbing
        is_open = (operands.propositions != neutral) & (gates[operands.rows] == neutral)
        rows, propositions = operands.rows[is_open], operands.propositions[is_open]
        gates[rows] = propositions
        is_compound = np.bincount(rows, minlength=row_count) > 1
        gates[is_compound] = heads = self._allocate_propositions(int(is_compound.sum()))
        rows, propositions = rows[is_compound[rows]], propositions[is_compound[rows]]
        if is_conjunction:
            self._add_axioms(heads, Pairs(is_compound.cumsum()[rows] - 1, propositions))
        else:
            self._add_axioms(gates[rows], Pairs(np.arange(len(rows)), propositions))
        return gates

    def _negate_atoms(self, propositions: Array) -> Array:
        missing = np.unique(propositions[(propositions > TRUE) & (self.negations[propositions] == FALSE)])
        self.negations[missing] = self._allocate_propositions(len(missing))
        return np.where(propositions == FALSE, TRUE, self.negations[propositions]).astype(np.int32)

    def _ground_derived(self, fact: DerivedFact, table: Table, is_positive: bool) -> Array:
        """Ground a derived predicate. One that is not recursive is replaced by its definition."""
        params, definition = fact.stratum.rules[fact.pattern[0]]
        if not any(pattern[0] in fact.stratum.rules for pattern in definition.list_patterns()):
            columns = dict(zip(params, self._joiner.ground_terms(fact.pattern[1:], table), strict=True))
            return self.ground_condition(definition, Table(columns, table.origins), is_positive)
        for name in fact.stratum.rules:
            self._recursive_atoms.setdefault(name, {})
        propositions = self._request_atoms(fact.pattern, table)
        self._define_pending_atoms(fact.stratum)
        if is_positive:
            return propositions
        heads = self._allocate_propositions(table.row_count)
        self._add_axioms(heads, Pairs(np.arange(len(heads)), np.full(len(heads), TRUE)), propositions)
        return heads

    def _request_atoms(self, pattern: Atom, table: Table) -> Array:
        """Return the proposition of the recursive `pattern` in each row. The definitions of new atoms are deferred."""
        known, propositions = self._recursive_atoms[pattern[0]], []
        columns = self._joiner.ground_terms(pattern[1:], table)
        self._joiner.limits.count_nodes(table.row_count // 16)
        for row in zip(table.origins.tolist(), *(column.tolist() for column in columns), strict=True):
            if row[1:] not in known:
                known[row[1:]] = self.proposition_count
                self._pending_atoms.setdefault(pattern[0], []).append((self.proposition_count, *row[1:]))
                self.proposition_count += 1
            propositions.append(known[row[1:]])
        return np.array(propositions, np.int32)

    def _define_pending_atoms(self, stratum: Stratum) -> None:
        while name := next((name for name in stratum.rules if name in self._pending_atoms), None):
            params, definition = stratum.rules[name]
            heads, *columns = np.array(self._pending_atoms.pop(name), np.int32).T
            table = Table(dict(zip(params, columns, strict=True)), np.arange(len(heads)))
            self._add_axioms(heads, Pairs(table.origins, self.ground_condition(definition, table)))

    def _allocate_propositions(self, count: int) -> Array:
        self.proposition_count += count
        return np.arange(self.proposition_count - count, self.proposition_count, dtype=np.int32)

    def _add_axioms(self, heads: Array, bodies: Pairs, blockers: Any = FALSE) -> None:
        if len(heads):
            self.axioms.append(Axioms(heads, bodies, np.broadcast_to(blockers, len(heads))))


def _is_conjunction(condition: Expression, is_positive: bool) -> bool | None:
    """Return whether `condition`, negated unless `is_positive`, is a conjunction or a disjunction; None if neither."""
    if isinstance(condition, And | Or):
        return isinstance(condition, And) == is_positive
    if isinstance(condition, Aggregate) and condition.symbol != "sum":
        return (condition.symbol == "all") == is_positive
    return None
