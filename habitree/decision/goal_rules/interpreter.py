"""Applies rules: reduces a goal to subgoals, depth first, and simulates each action that this leads to."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import partial
from random import Random
from typing import NamedTuple

from habitree.decision.goal_rules.compiled_rule import CompiledRule
from habitree.decision.goal_rules.conditions import ground_literal, is_satisfied, list_alternatives
from habitree.decision.goal_rules.effort import EffortCounter
from habitree.decision.goal_rules.estimator import Estimate, Estimator, Method, Route
from habitree.decision.goal_rules.fact_index import FactIndex
from habitree.decision.goal_rules.operators import Literal
from habitree.decision.goal_rules.routes import Move, RouteGraph
from habitree.decision.goal_rules.rules import RuleKey
from habitree.domains.logic.expressions import Expression
from habitree.domains.logic.state import Atom, Binding, Call, Changes

MAX_ATTEMPTS = 3  # of one choice: a method, the objects of a subgoal, or an alternative of a compound condition
MAX_REROUTES = 24
DEVIATION_PROBABILITY = 0.2
BOUND_FACTORS = 6, 24, math.inf  # iterative deepening, in multiples of the least cost of a step


class RuleStep(NamedTuple):
    """A step of a plan: its `call`, `changes` and `cost`, and the key of the `rule` that chose it, if any."""

    call: Call
    changes: Changes
    cost: float
    rule: RuleKey | None


class SuspendedError(Exception):
    """A batched rule has ended. `reservations` are the literals that the unfinished goal relies on."""

    def __init__(self, literal: Literal) -> None:
        self.reservations = [literal]


class CostLimitError(Exception):
    """The plan's cost has reached `Interpreter.cost_limit`."""


class Interpreter:
    """Extends a plan with `rules`, and keeps `facts` at the state after that plan.

    Each `achieve_` method returns whether it succeeds. After a failure or an exception, the caller undoes the steps.

    Attributes:
        steps: The plan so far.
        cost: Its cost.
        cost_limit: The cost at which CostLimitError is raised.
        allows_suspension: Whether a batched rule raises SuspendedError.
        random: Draws the deviations from the greedy choices, if any.
    """

    def __init__(self, rules: Sequence[CompiledRule], facts: FactIndex, effort: EffortCounter) -> None:
        self._facts, self._effort = facts, effort
        self.estimator = Estimator(rules, facts, effort)
        self.steps: list[RuleStep] = []
        self.cost = 0.0
        self.cost_limit = math.inf
        self.allows_suspension = True
        self.random: Random | None = None
        self._costs: list[float] = []  # before each step

    def draw_deviation(self) -> bool:
        """Return whether to pass over the best option of the current choice. That never happens without `random`."""
        return self.random is not None and self.random.random() < DEVIATION_PROBABILITY

    def append_step(self, step: RuleStep) -> None:
        """Add `step` to the plan."""
        self._facts.apply_changes(step.changes)
        self.estimator.invalidate_estimates()
        self.steps.append(step)
        self._costs.append(self.cost)
        self.cost += step.cost

    def undo_steps(self, step_count: int) -> None:
        """Shorten the plan to `step_count` steps."""
        if step_count < len(self.steps):
            self._facts.undo_changes(step_count)
            self.estimator.invalidate_estimates()
            self.cost = self._costs[step_count]
            del self.steps[step_count:], self._costs[step_count:]

    def achieve_condition(self, expression: Expression, binding: Binding) -> bool:
        """Make `expression` true under `binding`."""
        if literal := ground_literal(expression, binding):
            return self.achieve_literal(literal)
        state, visited = self._facts.state, set()
        while not is_satisfied(expression, binding, state):
            if state.fingerprint in visited:
                return False
            visited.add(state.fingerprint)
            alternatives = list_alternatives(expression, binding, state)
            costs = [self.estimator.estimate_conjunction(literals, math.inf) for literals in alternatives]
            ranked = sorted((cost, index) for index, cost in enumerate(costs) if 0 < cost < math.inf)
            step_count = len(self.steps)
            for _, index in ranked[:MAX_ATTEMPTS]:
                if self._achieve_conjunction(alternatives[index]):
                    break
                self.undo_steps(step_count)
        return True

    def achieve_literal(self, literal: Literal) -> bool:
        """Make the ground `literal` true."""
        estimator, step_count = self.estimator, len(self.steps)
        if estimator.is_achieved(literal) or literal in estimator.active:
            return estimator.is_achieved(literal)
        estimator.active.add(literal)
        try:
            tried: list[Method] = []
            while len(tried) < MAX_ATTEMPTS and (
                method := self._deepen_search(estimator.choose_method, literal, tried)
            ):
                if isinstance(method, Route):
                    if self._follow_route(method, literal[0]):
                        return True
                elif self._apply_rule(method, literal, literal[0]):
                    if method.rule.is_batched and self.allows_suspension and len(estimator.active) > 1:
                        raise SuspendedError(literal)
                    return True
                self.undo_steps(step_count)
                tried.append(method)
            return False
        finally:
            estimator.active.discard(literal)

    def _achieve_conjunction(self, literals: Sequence[Literal]) -> bool:
        """Achieve `literals` in order. One may undo another, which the caller then achieves again."""
        return all(self.achieve_literal(literal) for literal in literals)

    def _apply_rule(
        self, rule: CompiledRule, head: Literal, row: Atom, index: int = 0, achieved: tuple[Literal, ...] = ()
    ) -> bool:
        """Achieve the subgoals of `rule` from `index` on without undoing those `achieved`, and execute its action."""
        estimator, facts = self.estimator, self._facts
        if estimator.is_achieved(head):
            return True
        if index == len(rule.stages):
            return self._execute_action(rule, row)
        stage, step_count = rule.stages[index], len(self.steps)
        tried: list[Atom] = []
        while len(tried) < MAX_ATTEMPTS:
            facts.protect_literals(achieved)
            try:
                atom = self._deepen_search(partial(estimator.choose_subgoal, rule, index), row, tried)
                if atom is None:
                    return False
                if stage.new_positions and not tried and self.draw_deviation():
                    atom = self._deepen_search(partial(estimator.choose_subgoal, rule, index), row, [atom]) or atom
                binding = dict(zip(stage.terms[1:], atom[1:], strict=True))
                subgoal = stage.condition.literal and (atom, stage.condition.literal[1])
                is_achieved = (
                    self.achieve_literal(subgoal)
                    if subgoal
                    else self.achieve_condition(stage.condition.expression, binding)
                )
            except SuspendedError as suspension:
                suspension.reservations += achieved
                suspension.reservations += [(fact, True) for fact in rule.list_consumed_atoms(row + (atom or ()))]
                raise
            finally:
                facts.protect_literals(achieved, -1)
            if not (is_achieved or tried) and subgoal and achieved:
                self.undo_steps(step_count)
                is_achieved = self._achieve_before(subgoal, achieved)
            kept = (*achieved, subgoal) if subgoal else achieved
            if is_achieved and self._apply_rule(rule, head, row + atom, index + 1, kept):
                return True
            self.undo_steps(step_count)
            tried.append(atom)
        return False

    def _achieve_before(self, subgoal: Literal, earlier: Sequence[Literal]) -> bool:
        """Achieve `subgoal` even if that undoes the `earlier` subgoals, and then achieve those again."""
        allows_suspension, self.allows_suspension = self.allows_suspension, False
        achieved = []
        try:
            for literal in (subgoal, *earlier):
                self.estimator.invalidate_estimates()
                if not self.achieve_literal(literal):
                    return False
                achieved.append(literal)
                self._facts.protect_literals([literal])
            return True
        finally:
            self._facts.protect_literals(achieved, -1)
            self.allows_suspension = allows_suspension

    def _execute_action(self, rule: CompiledRule, row: Atom) -> bool:
        self._effort.add_effort(4)
        if not (choice := rule.choose_step(row)):
            return False
        call, prediction = choice
        if self.cost + prediction.cost >= self.cost_limit:
            raise CostLimitError
        self.append_step(RuleStep(call, prediction.changes, prediction.cost, rule.rule.key))
        return True

    def _follow_route(self, route: Route, target: Atom) -> bool:
        """Move to `target`. After a move that fails, start again on a route without it."""
        graph, source, entry_rule = route
        if entry_rule and not self._apply_rule(entry_rule, (source, True), source):
            return False
        step_count = len(self.steps)
        blocked: set[Move] = set()
        while len(blocked) < MAX_REROUTES and (moves := self._find_route(graph, source, target, blocked)):
            for move in moves:
                rule, row = move
                if not self._apply_rule(rule, (row[: len(target)], True), row):
                    blocked.add(move)
                    break
            else:
                return True
            self.undo_steps(step_count)
        return False

    def _find_route(self, graph: RouteGraph, source: Atom, target: Atom, blocked: Collection[Move]) -> list[Move]:
        """Return the static shortest path if it is free, and else the shortest one under the current facts."""

        def estimate_move(move: Move) -> float:
            return math.inf if move in blocked else self.estimator.estimate_move(*move)

        tree = graph.get_tree(source)
        moves, distance = tree.find_path(target), tree.get_distance(target)
        if self.cost + distance >= self.cost_limit:
            raise CostLimitError
        if sum(map(estimate_move, moves)) <= distance * (1 + 1e-9):
            return moves
        return graph.find_open_path(source, target, estimate_move, self.cost_limit - self.cost)

    def _deepen_search[S, C](
        self, choose: Callable[[S, float, Collection[C]], Estimate[C]], subject: S, excluded: Collection[C]
    ) -> C | None:
        """Return the cheapest choice for `subject` outside `excluded`, by iterative deepening of the bound."""
        cost = 0.0
        for factor in BOUND_FACTORS:
            if cost < (bound := factor * self.estimator.min_cost if self.estimator.min_cost else math.inf):
                cost, choice, _ = choose(subject, bound, excluded)
                if cost < bound:
                    return choice
        return None
