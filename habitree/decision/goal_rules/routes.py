"""Shortest paths over the graph whose edges are movement rules, so that one rule serves a route of any length."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from heapq import heappop, heappush
from itertools import count

from habitree.decision.goal_rules.compiled_rule import CompiledRule
from habitree.decision.goal_rules.fact_index import FactIndex
from habitree.domains.logic.state import Atom

MAX_CACHED_TREES = 256

type Edge = tuple[Atom, float, CompiledRule]
"""The head, the cost and the rule of one move."""

type Move = tuple[CompiledRule, Atom]
"""A movement rule with its row: the head and the source."""


class ShortestPathTree:
    """Dijkstra's algorithm from `source`, which expands only as many nodes as the queries so far have needed."""

    def __init__(self, source: Atom, list_edges: Callable[[Atom], Iterable[Edge]], min_edge_cost: float) -> None:
        self._list_edges, self._min_edge_cost = list_edges, min_edge_cost
        self._distances = {source: 0.0}
        self._parents: dict[Atom, tuple[Atom, CompiledRule]] = {}
        self._queue = [(0.0, source)]

    def get_distance(self, target: Atom, bound: float = math.inf) -> float:
        """Return the distance to `target` if that is below `bound`, and else a lower bound of at least `bound`."""
        distances, queue, parents = self._distances, self._queue, self._parents
        while queue and (lower_bound := queue[0][0] + self._min_edge_cost) < distances.get(target, math.inf):
            if lower_bound >= bound:
                return lower_bound
            distance, node = heappop(queue)
            if distance == distances[node]:
                for head, cost, rule in self._list_edges(node):
                    if distance + cost < distances.get(head, math.inf):
                        distances[head], parents[head] = distance + cost, (node, rule)
                        heappush(queue, (distance + cost, head))
        return distances.get(target, math.inf)

    def find_path(self, target: Atom) -> list[Move]:
        """Return the moves to `target`, or none if it is unreachable."""
        self.get_distance(target)
        moves = []
        while target in self._parents:
            source, rule = self._parents[target]
            moves.append((rule, target + source))
            target = source
        return moves[::-1]


class RouteGraph:
    """The graph of the movement `rules` of one predicate. Its edges satisfy the static guards.

    Attributes:
        min_edge_cost: A lower bound on the cost of an edge.
        fixed_positions: The positions of the arguments that no move changes, such as that of the vehicle.
    """

    def __init__(self, rules: Sequence[CompiledRule], facts: FactIndex, count_effort: Callable[[int], None]) -> None:
        self._rules, self._count_effort = rules, count_effort
        self.min_edge_cost = min(rule.fixed_cost or 0.0 for rule in rules)
        name, *arguments = rules[0].source
        self.fixed_positions = tuple(
            position
            for position in range(1, len(arguments) + 1)
            if all(rule.source[position] == rule.operator.head[0][position] for rule in rules)
        )
        self._sources = facts.get_index(name, self.fixed_positions)
        self._edges: dict[Atom, list[Edge]] = {}
        self._incoming_moves: dict[Atom, list[Move]] = {}
        self._trees: dict[Atom, ShortestPathTree] = {}
        self._initial_sources = {key: list(atoms) for key, atoms in self._sources.items()}

    def get_fixed_arguments(self, atom: Atom) -> Atom:
        """Return the arguments of `atom` at `fixed_positions`."""
        return tuple([atom[position] for position in self.fixed_positions])

    def find_sources(self, target: Atom) -> Collection[Atom]:
        """Return the true facts from which a route to `target` may start."""
        return self._sources.get(self.get_fixed_arguments(target), ())

    def is_reachable(self, target: Atom) -> bool:
        """Return whether a route leads to `target` from a fact that was true when the graph was created."""
        sources = self._initial_sources.get(self.get_fixed_arguments(target), ())
        return any(self.get_tree(source).get_distance(target) < math.inf for source in sources)

    def find_open_path(
        self, source: Atom, target: Atom, estimate_move: Callable[[Move], float], bound: float
    ) -> list[Move]:
        """Return the cheapest moves under `estimate_move`, or none if they cost at least `bound`.

        This is A* backward from `target`, with the static distance from `source` as the heuristic. A move is estimated
        only once it is the most promising one, so an unobstructed route costs one estimate for each move.
        """
        get_distance, serials = self.get_tree(source).get_distance, count()
        following: dict[Atom, Move | None] = {}
        queue: list[tuple[float, float, int, float, Atom, Move | None, bool]] = [(0, 0, 0, 0, target, None, True)]
        while queue and queue[0][0] < bound:
            _, distance, serial, cost, node, move, is_estimated = heappop(queue)
            self._count_effort(1)
            if node in following:
                continue
            if move and not is_estimated:
                cost += estimate_move(move)
                heappush(queue, (cost + distance, distance, serial, cost, node, move, True))
                continue
            following[node] = move
            if node == source:
                break
            for move in self.list_incoming_moves(node):
                if (previous := move[1][len(node) :]) not in following:
                    distance = get_distance(previous)
                    priority = cost + (move[0].fixed_cost or 0.0) + distance
                    heappush(queue, (priority, distance, next(serials), cost, previous, move, False))
        moves = []
        while move := following.get(source):
            moves.append(move)
            source = move[1][: len(source)]
        return moves

    def list_incoming_moves(self, node: Atom) -> list[Move]:
        """Return the moves that end at `node`."""
        if (moves := self._incoming_moves.get(node)) is None:
            moves = [(rule, node + source) for rule in self._rules for source in rule.list_sources(node)]
            self._incoming_moves[node] = moves
        self._count_effort(len(moves) // 8)
        return moves

    def _list_edges(self, node: Atom) -> list[Edge]:
        if (edges := self._edges.get(node)) is None:
            edges = [(head, cost, rule) for rule in self._rules for head, cost in rule.list_edges(node)]
            self._edges[node] = edges
        self._count_effort(1 + len(edges) // 16)
        return edges

    def get_tree(self, source: Atom) -> ShortestPathTree:
        """Return the shortest paths from `source`."""
        if (tree := self._trees.pop(source, None)) is None:
            tree = ShortestPathTree(source, self._list_edges, self.min_edge_cost)
            if len(self._trees) >= MAX_CACHED_TREES:
                del self._trees[next(iter(self._trees))]
        self._trees[source] = tree
        return tree
