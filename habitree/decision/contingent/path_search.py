"""Finds a weak plan: a path to a goal that assumes one outcome at each branch point."""

import heapq
from collections import deque
from collections.abc import Callable, Container
from itertools import count

from habitree.decision.contingent.evaluation import Strategy
from habitree.decision.contingent.graph import SKIP_PENALTY, AndOrGraph, Edge, Node, Sensing
from habitree.domains.logic.state import GroundAtom

GROWTH_STEP = 8  # calls by which a network must grow to be postponed, which keeps left recursion from starving the rest
DEPTH_FIRST_NODES = 2_000  # after which every other node is taken breadth-first, since a recursion may never end

Entry = tuple[Node, tuple[Node, Edge] | None]  # a node, with the node and the edge that lead to it


class PathSearch:
    """One search from `start` to a goal, or to a node of `solved`.

    It is depth-first in the domain's order if there are tasks, and otherwise breadth-first. An observation is inserted
    only for a fact that has blocked a visited node, and first where it blocks.

    Args:
        graph: The graph to search.
        start: The first node.
        solved: The nodes from which a path is known.
        is_allowed: Whether the path may contain an edge.
        blocking_facts: Unknown facts that are known to be needed. The search adds to it.
        is_shortest: Whether to search breadth-first for each call that ends, which suits free recursion.

    Attributes:
        has_met_node_again: Whether the robot could return to a visited node, as it can in a free recursion.
        visited: For each visited node, the node and the edge from which it was reached.
    """

    def __init__(
        self,
        graph: AndOrGraph,
        start: Node,
        solved: Container[Node],
        is_allowed: Callable[[Edge], bool],
        blocking_facts: set[GroundAtom],
        is_shortest: bool = False,
    ) -> None:
        self.has_met_node_again = False
        self.visited: dict[Node, tuple[Node, Edge] | None] = {}
        self._graph, self._start, self._solved, self._is_allowed = graph, start, solved, is_allowed
        self._blocking_facts = blocking_facts
        self._stack: list[tuple[tuple[int, ...], int, Entry]] = []  # a heap by rank, and then by serial
        self._queue = deque[Entry]([(start, None)])
        self._serials = count(0, 1 if is_shortest else -1)
        self._is_shortest = is_shortest
        self._min_call_counts = {start: len(start.network.calls)}  # on the path to each node
        self._postponed: dict[Node, list[Sensing] | None] = {}  # the observations that are not yet inserted

    def find_path(self) -> Strategy | None:
        """Return the edge of each node of the path, or None if there is none. After a LimitError it can continue."""
        graph = self._graph
        while self._stack or self._queue or self._insert_early_observations():
            graph.limits.tick()
            is_queue_due = self._is_queue_due()
            is_depth_first = bool(self._stack) and not is_queue_due
            node, source = self._stack[0][2] if is_depth_first else self._queue[0]
            if node.is_goal or node in self._solved:
                return self._trace_path(source)
            edges = [] if node in self.visited else self._list_edges(node)  # it may raise, so the entry stays until now
            if is_depth_first:
                heapq.heappop(self._stack)
            else:
                self._queue.popleft()
            if node not in self.visited:
                self.visited[node], self._postponed[node] = source, None
                self._push_edges(node, edges, is_stacked=bool(graph.problem.mission) and not is_queue_due)
        return None

    def _is_queue_due(self) -> bool:
        is_fair = len(self.visited) > DEPTH_FIRST_NODES and not self._is_shortest
        return is_fair and len(self.visited) % 2 == 1 and bool(self._queue)

    def _list_edges(self, node: Node) -> list[Edge]:
        edges = self._graph.list_edges(node)
        if not node.blocking_facts:
            return edges
        self._blocking_facts |= (needed := self._include_groups(set(node.blocking_facts)))
        return edges + self._list_sensing_edges(node, self._graph.list_sensing(node), needed)

    def _insert_early_observations(self) -> bool:
        """Observe the blocking facts at the latest nodes that allow it. Return whether that has queued a node."""
        for node in reversed(self._postponed) if self._blocking_facts else ():
            self._graph.limits.tick()
            sensing = self._postponed[node]
            sensing = self._graph.list_sensing(node) if sensing is None else sensing
            edges = self._list_sensing_edges(node, sensing, self._blocking_facts)
            self._postponed[node] = [each for each in sensing if self._blocking_facts.isdisjoint(each.facts)]
            self._push_edges(node, edges, is_stacked=True)
            if self._stack:
                return True
        return False

    def _include_groups(self, facts: set[GroundAtom]) -> set[GroundAtom]:
        groups = self._graph.problem.uncertainty.group_by_fact
        return facts.union(*(groups.get(fact, ()) for fact in facts))

    def _list_sensing_edges(self, node: Node, sensing: list[Sensing], facts: set[GroundAtom]) -> list[Edge]:
        edges = (
            self._graph.get_sensing_edge(node, step) for step, observed in sensing if not facts.isdisjoint(observed)
        )
        return list(filter(None, edges))

    def _push_edges(self, node: Node, edges: list[Edge], is_stacked: bool) -> None:
        """Queue the outcomes of `edges`. Of one edge, those with the fewest calls left, or the likeliest, are first."""
        entries = []
        for edge in filter(self._is_allowed, edges):
            self.has_met_node_again |= edge.branch_point is None and edge.successors[0] in self.visited
            outcomes = zip(edge.probabilities, edge.successors, strict=True)
            ranked = sorted(outcomes, key=lambda outcome: (len(outcome[1].network.calls), -outcome[0]))
            entries += [(successor, (node, edge)) for _, successor in ranked if successor not in self.visited]
        for successor, (_, edge) in entries:
            if edge.cost < SKIP_PENALTY:
                self._queue.append((successor, (node, edge)))
        for successor, (_, edge) in entries if self._is_shortest else reversed(entries):
            call_count, is_skipping = len(successor.network.calls), edge.cost >= SKIP_PENALTY
            rank: tuple[int, ...] = (max(0, call_count - len(self._start.network.calls)) // GROWTH_STEP,)
            if self._is_shortest:
                self._min_call_counts[successor] = min_count = min(call_count, self._min_call_counts[node])
                rank = is_skipping, min_count, *rank
            if is_stacked or is_skipping:
                heapq.heappush(self._stack, (rank, next(self._serials), (successor, (node, edge))))

    def _trace_path(self, source: tuple[Node, Edge] | None) -> Strategy:
        path = Strategy()
        while source is not None:
            path[source[0]] = source[1]
            source = self.visited[source[0]]
        return path
