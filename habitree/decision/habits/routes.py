"""Routes: the cheapest sequence of firings of a recursive task's rules, as a shortest path over their guards."""

from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from functools import cache, partial
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from habitree.decision.habits.matcher import Poll
from habitree.decision.habits.rule_domain import RuleDomain
from habitree.decision.habits.task_rule import TaskRule
from habitree.domains.logic.state import (
    Atom,
    Binding,
    Call,
    Changes,
    FactValue,
    GroundAtom,
    State,
    ground_call,
    ground_pattern,
)

RANK_PENALTY = 1e6  # where the order of methods is a preference, the cost of passing over a recursive method


class Firing(NamedTuple):
    """A rule, and the object of each of its variables."""

    rule: TaskRule
    binding: Binding


class Edge(NamedTuple):
    """The `cost` of a firing without its recursive call, and its `changes` if it was simulated."""

    cost: float
    changes: Changes


class _Node(NamedTuple):
    """A call of the task, in the current facts with `origin` replaced by `position`, and with `preparation` applied."""

    call: Call
    origin: GroundAtom | None = None
    position: GroundAtom | None = None
    preparation: tuple[tuple[GroundAtom, FactValue | None], ...] = ()

    @property
    def changes(self) -> Changes:
        move: Changes = {self.origin: None, self.position: True} if self.origin and self.position else {}
        return move | dict(self.preparation)


type _Predecessor = tuple[_Node, Firing] | None


class RouteFinder:
    """Runs Dijkstra's algorithm over the one fact, or the arguments, that a recursion changes at each step.

    A step is an edge, and a node is a destination if a non-recursive rule matches there. One firing of a rule that only
    repeats the call, such as opening a door, may prepare each step. All other facts are taken as constant, so the route
    is only a proposal, each firing of which is matched again when it is due.

    Args:
        domain: The domain.
        state: The current facts. They are changed during a call, and restored before it returns.
        is_ordered: Whether the order of the methods is a preference. It does not apply among those that move a fact.
        compute_edge: Evaluates a firing for a call, by simulation if its third argument is true. None means failure.
        poll: Enforces the budget.
    """

    def __init__(
        self,
        domain: RuleDomain,
        state: State,
        is_ordered: bool,
        compute_edge: Callable[[Call, Firing, bool], Edge | None],
        poll: Poll,
    ) -> None:
        self._domain, self._state, self._is_ordered = domain, state, is_ordered
        self._compute_edge, self._poll = compute_edge, poll
        self._edges: dict[Hashable, Edge | None] = {}
        self._list_cost_variables = cache(partial(_list_cost_variables, domain))
        self._find_step_call = cache(partial(find_step_call, domain))

    def is_step(self, rule: TaskRule) -> bool:
        """Return whether `rule` is a step of a route."""
        return self._find_step_call(rule) is not None

    def is_preparation(self, rule: TaskRule) -> bool:
        """Return whether `rule` is no step, and ends with its own call."""
        return rule.is_iteration and not self.is_step(rule)

    def find_route(self, call: Call, rules: Sequence[TaskRule]) -> list[Firing]:
        """Return the firings of the cheapest route for `call` by `rules`, the last one first, or [] if none exists."""
        exits = [rule for rule in rules if not self._domain.find_recursion(rule.task, rule.method)]
        steps, preparations = list(filter(self.is_step, rules)), list(filter(self.is_preparation, rules))
        penalties = self._compute_penalties(steps, exits)
        serial, settled = count(1), dict[_Node | None, _Predecessor]()
        queue: list[tuple[float, int, _Node | None, _Predecessor]] = [(0.0, 0, _Node(call), None)]
        while queue and exits:
            distance, _, node, predecessor = heappop(queue)
            if node in settled:
                continue
            if node is None:
                route = []
                while predecessor:
                    route.append(predecessor[1])
                    predecessor = settled[predecessor[0]]
                return route
            settled[node] = predecessor
            self._poll()
            undo = self._state.apply_changes(node.changes)
            try:
                usable = [*exits, *steps, *(() if node.preparation else preparations)]
                for successor, firing, cost in self._generate_edges(node, usable, settled):
                    total = distance + cost + penalties.get(firing.rule, 0.0)
                    heappush(queue, (total, next(serial), successor, (node, firing)))
            finally:
                self._state.apply_changes(undo)
        return []

    def _compute_penalties(self, steps: Sequence[TaskRule], exits: Sequence[TaskRule]) -> dict[TaskRule, float]:
        ranks = {rule: self._domain.method_ranks[rule.task, rule.method] for rule in (*steps, *exits)}
        first_rank = min(ranks[rule] for rule in steps)
        ranked = [rule for rule in ranks if self._is_ordered and not rule.move]
        return {rule: RANK_PENALTY * max(0, ranks[rule] - first_rank) for rule in ranked}

    def _generate_edges(
        self, node: _Node, rules: Sequence[TaskRule], settled: Container[_Node | None]
    ) -> Iterator[tuple[_Node | None, Firing, float]]:
        """Yield the edges from `node` to the nodes that are not `settled`. None is the node after the last firing."""
        arguments = self._domain.problem.tasks[node.call[0]].bind_arguments(node.call)
        for rule in rules:
            recursive_call, is_preparation = self._find_step_call(rule), self.is_preparation(rule)
            for binding in list(self._domain.match_rule(rule, self._state, arguments, self._poll)):
                origin, position = node.origin, node.position
                if rule.move:
                    source = ground_pattern(rule.move.source, binding)
                    if position not in (None, source):
                        continue
                    origin, position = origin or source, ground_pattern(rule.move.target, binding)
                successor = _Node(ground_call(recursive_call, binding), origin, position) if recursive_call else None
                firing = Firing(rule, binding)
                if successor not in settled and (edge := self._get_edge(node.call, firing, is_preparation)):
                    if is_preparation:
                        successor = node._replace(preparation=tuple(edge.changes.items()))
                    yield successor, firing, edge.cost

    def _get_edge(self, call: Call, firing: Firing, needs_changes: bool) -> Edge | None:
        """Evaluate `firing`. A success is cached for the decision, although other facts may change meanwhile."""
        key = firing.rule, *map(firing.binding.get, self._list_cost_variables(firing.rule))
        if (edge := self._edges.get(key)) is None:
            edge = self._edges[key] = self._compute_edge(call, firing, needs_changes)
        return edge


def _list_cost_variables(domain: RuleDomain, rule: TaskRule) -> list[str]:
    """Return the variables of the move and of the non-recursive subtasks of `rule`."""
    patterns = [call for call in domain.methods[rule.task, rule.method].subtasks if call[0] != rule.task]
    return sorted({term for pattern in (*patterns, *(rule.move or ())) for term in pattern if term.startswith("?")})


def find_step_call(domain: RuleDomain, rule: TaskRule) -> Atom | None:
    """Return the recursive call of `rule`, or None if it is not a step of a route.

    A step changes a fact or an argument on which the end of its recursion depends.
    """
    method, parameters = domain.methods[rule.task, rule.method], domain.problem.tasks[rule.task].params
    calls = [method.subtasks[index] for index in domain.find_recursion(rule.task, rule.method)]
    if len(calls) != 1 or calls[0][0] != rule.task or domain.has_fixed_order(rule):
        return None
    changed = {name for name, term in zip(parameters, calls[0][1:], strict=True) if name != term}
    return calls[0] if rule.move or not changed.isdisjoint(domain.find_exit_terms(rule.task)) else None
