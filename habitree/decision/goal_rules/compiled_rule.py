"""A goal rule, compiled to joins on one state.

A rule's variables are bound in stages, one for each subgoal. A row is the ground head, followed by the ground source
of a movement rule, and by each subgoal that is bound so far.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from habitree.decision.goal_rules.fact_index import FactIndex
from habitree.decision.goal_rules.joins import Join, compile_join
from habitree.decision.goal_rules.operators import Condition, Operator
from habitree.decision.goal_rules.rules import GoalRule
from habitree.domains.logic.expressions import Constant, UndefinedError
from habitree.domains.logic.state import Atom, Call, Facts, ground_pattern
from habitree.domains.model.actions import Prediction, Step
from habitree.domains.model.problem import Problem

MIN_COST = 1e-6  # of a free action, so that it is not executed needlessly
MAX_COMPARED_CALLS = 32  # of one row, if their costs may differ


class Stage(NamedTuple):
    """The choice of the objects of one subgoal.

    Attributes:
        condition: The subgoal.
        terms: Its pattern; for a compound condition, an empty name and the free variables.
        new_positions: The positions in `terms` of the variables that this stage binds.
        find_satisfied: Yields the instances of `terms` for which the guards and the subgoal hold.
        find_candidates: Yields those for which the guards hold, unless a subgoal is then out of reach.
        is_independent: Whether the choice has no influence on the later stages.
    """

    condition: Condition
    terms: Atom
    new_positions: tuple[int, ...]
    find_satisfied: Join
    find_candidates: Join
    is_independent: bool


class CompiledRule:
    """`rule`, for `operator` in `problem`, matched on `facts`. Each join is compiled on first use.

    Attributes:
        source: The pattern of the rule's source, or () if it is not a movement rule.
        fixed_cost: The cost of every call of the action, or None if it varies.
    """

    def __init__(self, rule: GoalRule, operator: Operator, problem: Problem, facts: FactIndex) -> None:
        self.rule, self.operator = rule, operator
        self._problem, self._facts = problem, facts
        action, conditions = operator.action, operator.conditions
        self.source = operator.source if rule.source else ()
        self._head_terms = operator.head[0] + self.source
        self._call_terms = (action.name, *action.params)
        self._subgoals = [conditions[text] for text in rule.subgoals if text in conditions]
        later = (*rule.subgoals, *rule.checks, rule.source)
        self._guards = [condition for text, condition in conditions.items() if text not in later]
        self._static_guards = [condition for condition in self._guards if not condition.is_fluent]
        cost, estimates = action.cost or action.duration, problem.cost_estimates
        is_fixed = not (estimates and action.name in estimates.action_names)
        self.fixed_cost = max(cost.value, MIN_COST) if is_fixed and isinstance(cost, Constant) else None
        self._costs: dict[Atom, float] = {}
        self._find_possible_heads: Join | None = None

    def is_applicable(self, row: Atom) -> bool:
        """Return whether the head `row` matches, and the guards that constrain no subgoal hold."""
        for join in self._guard_joins:  # noqa: SIM110 - twice as fast as all()
            if next(join(row), None) is None:
                return False
        return True

    def get_cost(self, row: Atom) -> float:
        """Return the least cost of the calls that the complete `row` allows."""
        if self.fixed_cost:
            return self.fixed_cost
        if (cost := self._costs.get(row)) is None:
            cost = self._costs[row] = self._compute_cost(self._find_possible_calls(row))
        return cost

    def list_edges(self, source: Atom) -> list[tuple[Atom, float]]:
        """Return the heads that the static guards of a movement rule allow after `source`, each with its cost."""
        heads = dict.fromkeys(self._find_heads(source))
        if self.fixed_cost:
            return [(head, self.fixed_cost) for head in heads]
        return [(head, self._compute_cost(self._find_edge_calls(head + source))) for head in heads]

    def list_sources(self, head: Atom) -> list[Atom]:
        """Return the sources from which the static guards of a movement rule allow `head`."""
        return list(dict.fromkeys(self._find_sources(head)))

    def defer_subgoals(self, names: Collection[str]) -> "CompiledRule":
        """Return a copy of the rule in which the subgoals with a predicate in `names` are only checks."""
        deferred = [part.expression.format_text({}) for part in self._subgoals if _get_terms(part)[0] in names]
        subgoals = tuple(text for text in self.rule.subgoals if text not in deferred)
        rule = self.rule._replace(subgoals=subgoals, checks=(*self.rule.checks, *deferred))
        return CompiledRule(rule, self.operator, self._problem, self._facts) if deferred else self

    def list_possible_heads(self, positions: Sequence[int], arguments: Atom) -> list[Atom]:
        """Return the heads with `arguments` at `positions` that the static guards allow. `positions` never changes."""
        head = self.operator.head[0]
        if self._find_possible_heads is None:
            inputs = tuple(head[position] for position in positions)
            self._find_possible_heads = self._compile_join(inputs, self._static_guards, head)
        return list(dict.fromkeys(self._find_possible_heads(arguments)))

    def choose_step(self, row: Atom) -> tuple[Call, Prediction] | None:
        """Return the cheapest applicable call for the complete `row` that respects the protections, if there is one."""
        best: tuple[Call, Prediction] | None = None
        for call in map(Call, islice(self._find_applicable_calls(row), MAX_COMPARED_CALLS)):
            step = self._problem.create_step(call)
            prediction = step.predict_result(self._facts.state)
            if prediction and not self._facts.violates_protection(prediction.changes):
                prediction = adjust_prediction(self._problem, step, prediction)
                if best is None or prediction.cost < best[1].cost:
                    best = call, prediction
                if self.fixed_cost:
                    break
        return best

    def list_consumed_atoms(self, row: Atom) -> list[Atom]:
        """Return the true facts that the action will delete, as far as `row` determines them."""
        binding = dict(zip(self._row_terms, row, strict=False))
        atoms = (ground_pattern(pattern, binding) for pattern in self.operator.consumed)
        return [atom for atom in atoms if self._facts.state.get(atom)]

    @cached_property
    def stages(self) -> list[Stage]:
        """One stage for each subgoal."""
        stages, inputs = [], self._head_terms
        for index, subgoal in enumerate(self._subgoals):
            terms = _get_terms(subgoal)
            new_variables = self._get_unbound(terms, inputs)
            guards = self._find_connected_guards(new_variables, inputs)
            later_terms = [term for later in self._subgoals[index + 1 :] for term in _get_terms(later)]
            bound = inputs + terms
            for guard in self._find_connected_guards(self._get_unbound(later_terms, bound), bound):
                later_terms += _get_terms(guard)
            literals = (later.literal for later in self._subgoals[index:] if new_variables)
            reachable = [part[0] for part in literals if part and part[1] and not self._get_unbound(part[0], bound)]
            stages.append(
                Stage(
                    subgoal,
                    terms,
                    tuple(position for position, term in enumerate(terms) if term in new_variables),
                    self._compile_join(inputs, [subgoal, *guards], terms),
                    self._compile_join(inputs, guards, terms, reachable),
                    bool(self.fixed_cost) and new_variables.isdisjoint(later_terms),
                )
            )
            inputs = bound
        return stages

    @cached_property
    def _row_terms(self) -> Atom:
        return sum(map(_get_terms, self._subgoals), self._head_terms)

    @cached_property
    def _guard_joins(self) -> list[Join]:
        """One join for the guards on the head alone, and one for each independent group of other guards."""
        inputs = self._head_terms
        staged = self._find_connected_guards(self._get_unbound(self._row_terms, inputs), inputs)
        remaining = [guard for guard in self._guards if guard not in staged]
        groups: list[list[Condition]] = [[]]
        for guard in remaining:
            if not (variables := self._get_unbound(_get_terms(guard), inputs)):
                groups[0].append(guard)
            elif not any(guard in group for group in groups):
                groups.append(self._find_connected_guards(variables, inputs))
        return [self._compile_join(inputs, group) for group in groups]

    @cached_property
    def _find_applicable_calls(self) -> Join:
        return self._compile_join(self._row_terms, list(self.operator.conditions.values()), self._call_terms)

    @cached_property
    def _find_possible_calls(self) -> Join:
        return self._compile_join(self._row_terms, self._static_guards, self._call_terms)

    @cached_property
    def _find_edge_calls(self) -> Join:
        return self._compile_join(self._head_terms, self._static_guards, self._call_terms)

    @cached_property
    def _find_heads(self) -> Join:
        return self._compile_join(self.source, self._static_guards, self.operator.head[0])

    @cached_property
    def _find_sources(self) -> Join:
        return self._compile_join(self.operator.head[0], self._static_guards, self.source)

    def _compile_join(
        self, inputs: Atom, conditions: Sequence[Condition], outputs: Atom = (), reachable: Sequence[Atom] = ()
    ) -> Join:
        return compile_join(self._facts, self.operator, inputs, conditions, outputs, reachable)

    def _compute_cost(self, calls: Iterator[Atom]) -> float:
        steps = (self._problem.create_step(Call(call)) for call in islice(calls, MAX_COMPARED_CALLS))
        return min((_estimate_step_cost(self._problem, step, self._facts.state) for step in steps), default=math.inf)

    def _get_unbound(self, terms: Sequence[str], bound: Atom) -> set[str]:
        return {term for term in terms if term in self.operator.variables and term not in bound}

    def _find_connected_guards(self, variables: Collection[str], bound: Atom) -> list[Condition]:
        """Return the guards that contain one of `variables`, or share an unbound variable with such a guard."""
        reached = set(variables)
        while True:
            guards = [guard for guard in self._guards if not reached.isdisjoint(_get_terms(guard))]
            extended = reached.union(*(self._get_unbound(_get_terms(guard), bound) for guard in guards))
            if extended == reached:
                return guards
            reached = extended


def adjust_prediction(problem: Problem, step: Step, prediction: Prediction) -> Prediction:
    """Return `prediction`, scaled by the measured durations and failures that `problem` has for `step`."""
    return problem.cost_estimates.adjust_prediction(step, prediction) if problem.cost_estimates else prediction


def _estimate_step_cost(problem: Problem, step: Step, state: Facts) -> float:
    try:
        return max(adjust_prediction(problem, step, step.compute_outcome(state)).cost, MIN_COST)
    except UndefinedError:
        return math.inf


def _get_terms(condition: Condition) -> Atom:
    return condition.literal[0] if condition.literal else ("", *sorted(condition.expression.get_free_variables()))
