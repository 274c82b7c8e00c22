"""Ranks rules and bindings by the additive cost of their subgoals, by memoised branch and bound.

Every estimate below the `bound` argument is exact. Any other is a lower bound, and is infinite only if no rule applies.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from habitree.decision.goal_rules.compiled_rule import CompiledRule, Stage
from habitree.decision.goal_rules.conditions import list_alternatives
from habitree.decision.goal_rules.effort import EffortCounter
from habitree.decision.goal_rules.fact_index import FactIndex, LazyTable
from habitree.decision.goal_rules.operators import Literal
from habitree.decision.goal_rules.routes import RouteGraph
from habitree.domains.logic.state import Atom

MIN_SYMMETRIC_CANDIDATES = 6  # of one stage, after which interchangeable objects are skipped
MIN_HINTED_EFFORT = 1_000  # of a choice that is kept as long as it is possible, instead of being made again
CYCLE_EFFORT = 100  # for each cycle of subgoals in such a choice, since cycles defeat the memo


class Route(NamedTuple):
    """A route over `graph` from `source`, which holds, or else is achieved first by `entry_rule`."""

    graph: RouteGraph
    source: Atom
    entry_rule: CompiledRule | None = None


type Method = CompiledRule | Route

type Arrivals = tuple[Atom, ...]
"""The targets of the routes so far, in order. A later route of the same vehicle starts from there."""

type Estimate[C] = tuple[float, C | None, Arrivals]
"""A cost; and if that is below the bound, the choice that has it, and the arrivals after it."""


class Estimator:
    """Estimates costs in the current state of `facts`, with `rules`.

    Attributes:
        active: The literals that are being achieved, which cannot be their own subgoals.
        min_cost: A lower bound on the cost of a step.
    """

    def __init__(self, rules: Sequence[CompiledRule], facts: FactIndex, effort: EffortCounter) -> None:
        self._facts, self._effort = facts, effort
        self._get = facts.state.get
        self.active: set[Literal] = set()
        self.min_cost = min((rule.fixed_cost or 0.0 for rule in rules), default=0.0)
        self._rules: defaultdict[tuple[str, bool], list[CompiledRule]] = defaultdict(list)
        movement_rules = defaultdict[str, list[CompiledRule]](list)
        for rule in rules:
            (name, *_), value = rule.operator.head
            (movement_rules[name] if rule.source else self._rules[name, value]).append(rule)
        self._graphs = {name: RouteGraph(group, facts, effort.add_effort) for name, group in movement_rules.items()}
        self._entries: dict[tuple[CompiledRule, Atom], list[Atom]] = {}
        self._moves = {rule: rule.defer_subgoals(self._graphs) for rule in rules if rule.source}
        self._memo: dict[Literal, tuple[Estimate[None], bool, bool]] = {}  # with: is it exact, has it met a cycle
        self._cyclic_literals: list[Literal] = []
        self._cycle_heads: set[Literal] = set()
        self._revised: set[Literal] = set()  # each only once, or the time would be exponential
        self._cycle_count = 0
        self._hints: dict[tuple[CompiledRule, Atom], Atom] = {}
        facts.routed_names, facts.reachable = self._graphs.keys(), LazyTable(self._is_reachable)

    def invalidate_estimates(self) -> None:
        """Forget the estimates, after a change of the state or of the reservations."""
        self._memo.clear()
        self._cyclic_literals.clear()
        self._cycle_heads.clear()
        self._revised.clear()

    def is_achieved(self, literal: Literal) -> bool:
        """Return whether `literal` holds. The change of a numeric value never does."""
        return self._get(literal[0]) is (literal[1] or None)

    def estimate_literal(self, literal: Literal, bound: float) -> Estimate[None]:
        """Estimate the cost of achieving `literal`."""
        if self._get(literal[0]) is (literal[1] or None):
            return 0.0, None, ()
        if literal in self.active:
            self._cycle_count += 1
            self._cycle_heads.add(literal)
            return math.inf, None, ()
        if entry := self._memo.get(literal):
            estimate, is_exact, is_cyclic = entry
            if is_exact or estimate[0] >= bound:
                self._cycle_count += is_cyclic
                return estimate
            bound = max(bound, 2 * estimate[0])  # so that a literal is evaluated only a few times
        cycle_count, first_index = self._cycle_count, len(self._cyclic_literals)
        self.active.add(literal)
        try:
            cost, _, arrivals = self.choose_method(literal, bound)
        finally:
            self.active.discard(literal)
        if literal in self._cycle_heads:  # the estimates below it were made without it, and may be too high
            self._cycle_heads.discard(literal)
            for other in self._cyclic_literals[first_index:]:
                if self._memo[other][0][0] > cost and other not in self._revised:
                    self._revised.add(other)
                    self._memo[other] = (cost, None, ()), False, True
        if is_cyclic := self._cycle_count > cycle_count:
            self._cyclic_literals.append(literal)
        self._memo[literal] = (cost, None, arrivals), cost < bound, is_cyclic
        return cost, None, arrivals

    def estimate_conjunction(self, literals: Sequence[Literal], bound: float) -> float:
        """Return the cost of achieving all `literals`."""
        total = 0.0
        for literal in literals:
            total += self.estimate_literal(literal, bound - total)[0]
            if total >= bound:
                break
        return total

    def estimate_move(self, rule: CompiledRule, row: Atom) -> float:
        """Return the cost of a move within a route. Subgoals that are routes are left out: their start is not known."""
        return self._estimate_rule(self._moves[rule], row, math.inf)[0]

    def choose_method(self, literal: Literal, bound: float, excluded: Collection[Method] = ()) -> Estimate[Method]:
        """Choose the cheapest method outside `excluded` that achieves `literal`."""
        self._effort.add_effort(1)
        atom, value = literal
        if bound <= self.min_cost:
            return self.min_cost, None, ()
        best: Estimate[Method] = math.inf, None, ()
        if graph := value and self._graphs.get(atom[0]):
            for source in graph.find_sources(atom):
                if source not in self._facts.protected[True] and not (excluded and (graph, source, None) in excluded):
                    cost = graph.get_tree(source).get_distance(atom, bound)
                    if cost < best[0]:
                        bound, best = min(bound, cost), (cost, Route(graph, source), (atom,))
        for rule in self._rules[atom[0], value]:
            if rule not in excluded:
                cost, _, arrivals = self._estimate_rule(rule, atom, bound)
                if cost < best[0]:
                    bound, best = min(bound, cost), (cost, rule, arrivals)
        if graph and best[0] == math.inf and self._rules[atom[0], True] and graph.list_incoming_moves(atom):
            return self._choose_entry(graph, atom, bound, excluded)
        return best

    def choose_subgoal(
        self,
        rule: CompiledRule,
        index: int,
        row: Atom,
        bound: float,
        excluded: Collection[Atom],
        arrivals: Arrivals = (),
    ) -> Estimate[Atom]:
        """Choose the instance of the stage `index` of `rule`, outside `excluded`, that makes the rest cheapest."""
        if index == len(rule.stages):
            return rule.get_cost(row), None, arrivals
        if bound <= self.min_cost:
            return self.min_cost, None, ()
        stage = rule.stages[index]
        arguments = rule, index, row, bound, excluded, arrivals
        hint = self._hints.get((rule, row)) if stage.new_positions and not excluded else None
        if (
            hint
            and hint in stage.find_candidates(row)
            and (best := self._compare_instances(*arguments, [hint]))[0] < math.inf
        ):
            return best
        start_effort = self._effort.total + CYCLE_EFFORT * self._cycle_count
        best = self._compare_instances(*arguments, stage.find_candidates(row))
        effort = self._effort.total + CYCLE_EFFORT * self._cycle_count - start_effort
        if effort > MIN_HINTED_EFFORT and best[1] and best[0] < bound:
            self._hints[rule, row] = best[1]
        return best

    def _estimate_rule(self, rule: CompiledRule, row: Atom, bound: float) -> Estimate[Atom]:
        return self.choose_subgoal(rule, 0, row, bound, ()) if rule.is_applicable(row) else (math.inf, None, ())

    def _compare_instances(
        self,
        rule: CompiledRule,
        index: int,
        row: Atom,
        bound: float,
        excluded: Collection[Atom],
        arrivals: Arrivals,
        candidates: Iterable[Atom],
    ) -> Estimate[Atom]:
        """Like `choose_subgoal`, among the instances that hold after `arrivals`, and then the `candidates`."""
        stage = rule.stages[index]
        best: Estimate[Atom] = math.inf, None, ()
        later_cost, later_arrivals = rule.fixed_cost or 0.0, None
        satisfied: Iterable[Atom] = stage.find_satisfied(row)
        literal = stage.condition.literal
        graph = self._graphs.get(stage.terms[0]) if arrivals and literal and literal[1] else None
        origins = (
            {graph.get_fixed_arguments(atom): atom for atom in arrivals if atom[0] == stage.terms[0]} if graph else {}
        )
        if graph and origins:
            satisfied = [atom for atom in satisfied if graph.get_fixed_arguments(atom) not in origins]
            satisfied += [atom for atom in origins.values() if atom in stage.find_candidates(row)]
        for atom in self._skip_equivalent(stage, satisfied, excluded):
            cost, _, ends = self.choose_subgoal(rule, index + 1, row + atom, bound, (), arrivals)
            if cost < best[0]:
                bound, best = min(bound, cost), (cost, atom, ends)
            if stage.is_independent or not stage.new_positions or cost <= later_cost:
                return best
        for atom in self._skip_equivalent(stage, candidates, excluded):
            if later_cost + self.min_cost >= bound:
                return best if best[0] <= later_cost + self.min_cost else (later_cost + self.min_cost, None, ())
            cost, ends = math.inf, (atom,)
            if graph and (origin := origins.get(graph.get_fixed_arguments(atom))):
                cost = graph.get_tree(origin).get_distance(atom, bound - later_cost)
            if cost == math.inf and literal:
                cost, _, ends = self.estimate_literal((atom, literal[1]), bound - later_cost)
            elif not literal:
                cost, ends = self._estimate_compound(stage, atom, bound - later_cost), ()
            if not cost:  # it holds, and the first loop has tried it unless it is protected
                continue
            if cost + later_cost >= bound or later_arrivals is not None:
                cost, ends = cost + later_cost, arrivals + ends + (later_arrivals or ())
            else:
                arrival_count = len(arrivals + ends)
                rest, _, ends = self.choose_subgoal(rule, index + 1, row + atom, bound - cost, (), arrivals + ends)
                if stage.is_independent and (rest < bound - cost or rest == math.inf):
                    later_cost, later_arrivals = rest, ends[arrival_count:]
                cost += rest
            if cost < best[0]:
                bound, best = min(bound, cost), (cost, atom, ends)
        return best

    def _estimate_compound(self, stage: Stage, atom: Atom, bound: float) -> float:
        expression, binding = stage.condition.expression, dict(zip(stage.terms[1:], atom[1:], strict=True))
        least = math.inf
        for literals in list_alternatives(expression, binding, self._facts.state):
            least = min(least, self.estimate_conjunction(literals, min(bound, least)))
        return least

    def _choose_entry(
        self, graph: RouteGraph, target: Atom, bound: float, excluded: Collection[Method]
    ) -> Estimate[Method]:
        """Choose a route to `target` from a fact that another rule achieves, as after leaving a lift."""
        best: Estimate[Method] = math.inf, None, ()
        for rule in self._rules[target[0], True]:
            for entry in self._list_entries(graph, rule, target):
                cost = graph.get_tree(entry).get_distance(target, bound)
                if cost and (route := Route(graph, entry, rule)) not in excluded:
                    cost += self._estimate_rule(rule, entry, bound - cost)[0] if cost < bound else 0
                    if cost < best[0]:
                        bound, best = min(bound, cost), (cost, route, (target,))
        return best

    def _list_entries(self, graph: RouteGraph, rule: CompiledRule, target: Atom) -> list[Atom]:
        """Return the possible heads of `rule` that have the fixed arguments of `target`."""
        if (entries := self._entries.get(key := (rule, graph.get_fixed_arguments(target)))) is None:
            entries = self._entries[key] = rule.list_possible_heads(graph.fixed_positions, key[1])
        return entries

    def _is_reachable(self, atom: Atom) -> bool:
        graph = self._graphs[atom[0]]
        entries = [entry for rule in self._rules[atom[0], True] for entry in self._list_entries(graph, rule, atom)]
        return atom in entries or graph.is_reachable(atom) or bool(entries and graph.list_incoming_moves(atom))

    def _skip_equivalent(self, stage: Stage, atoms: Iterable[Atom], excluded: Collection[Atom]) -> Iterator[Atom]:
        """Yield each of `atoms` outside `excluded` once, and only a few whose new objects are interchangeable."""
        seen: set[object] = set(excluded)
        get_signature, skipped_count = self._facts.get_signature, 0
        for atom in atoms:
            key: object = atom
            if len(seen) >= MIN_SYMMETRIC_CANDIDATES and atom not in seen:
                key = tuple([get_signature(atom[position]) for position in stage.new_positions])
            if key in seen:
                skipped_count += 1
            else:
                seen.add(key)
                self._effort.add_effort(1 + skipped_count // 4)
                skipped_count = 0
                yield atom
            if not stage.new_positions:
                return
