"""Finds a first strategy: it gives every reachable node a weak plan, and retracts the edges that risk a dead end."""

import math
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import Protocol

from habitree.common.errors import LimitError, NoPlanError
from habitree.decision.contingent.evaluation import Strategy, list_ancestors, list_visited
from habitree.decision.contingent.graph import AndOrGraph, Edge, Node
from habitree.decision.contingent.path_search import PathSearch
from habitree.decision.contingent.task_guide import TaskGuide
from habitree.domains.logic.state import GroundAtom

MAX_BRANCH_POINTS = 200  # beyond twice those of the longest path
MAX_PATH_NODES = 20_000  # for one path, except that from the root
MAX_BLIND_NODES = 1_500  # for one path, before a classical planner is asked
GUIDE_SPEEDUP = 10  # the nodes that such a planner may spend in place of one


class Guide(Protocol):
    """A classical planner that finds paths of the graph."""

    def find_path(self, node: Node) -> Strategy | None: ...


class Covering:
    """A strong cyclic strategy for `graph` if one is found, and otherwise one that fails only on some branches.

    Attributes:
        graph: The graph.
        strategy: The edges so far. A goal is reachable from each of its nodes.
        dead_ends: The nodes from which it is proven that no path reaches a goal.
        is_truncated: Whether nodes were left open because the strategy was too large.
    """

    def __init__(self, graph: AndOrGraph) -> None:
        self.strategy = Strategy()
        self.dead_ends: set[Node] = set()
        self.is_truncated = False
        self.graph = graph
        self._max_path_branch_count = 0
        self._guide: Guide | None = None
        self._risky: dict[Node, set[GroundAtom]] = {}  # the nodes with no safe path, and the facts that blocked them
        self._abandoned: set[Node] = set()  # at which the search for a path reached its limit

    def cover_nodes(self, start: Node) -> None:
        """Extend `strategy` to each node that it reaches from `start`, in order of their depth in branch points.

        Raises:
            LimitError: The graph's limits were reached. The strategy so far remains valid.
        """
        while not self._try_cover_nodes(start):
            while None in [self._add_path(node) for node in filter(self._is_open, self._retract_unsafe_edges())]:
                pass

    def _retract_unsafe_edges(self) -> list[Node]:
        """Remove the edges that newly risk a dead end, and those whose paths used them.

        Returns:
            The nodes that have lost their edge, the nearest to a risky node first.
        """
        old = self.strategy
        kept = {node: edge for node, edge in old.items() if node in self._risky or self._is_safe(edge)}
        solved = list_ancestors(kept.items(), lambda node: node.is_goal)
        self.strategy = {node: kept[node] for node in solved if node in kept}
        ancestors = list_ancestors(old.items(), self._risky.__contains__)
        return [node for node in ancestors if node in old and node not in self.strategy]

    def _try_cover_nodes(self, start: Node) -> bool:
        """Return False as soon as a node turns out to be risky."""
        if self._is_open(start) and self._add_path(start) is None:
            return False
        visited = list_visited(start, self.strategy)
        branch_count = sum(bool(self.strategy[node].branch_point) for node in visited if node in self.strategy)
        queue, seen, self.is_truncated = deque([start]), {start}, False
        while queue:
            if self._is_open(node := queue.popleft()):
                self.is_truncated = branch_count > MAX_BRANCH_POINTS + 2 * self._max_path_branch_count
                if self.is_truncated:
                    break
                if (added_count := self._add_path(node)) is None:
                    return False
                branch_count += added_count
            if edge := self.strategy.get(node):
                successors = [successor for successor in dict.fromkeys(edge.successors) if successor not in seen]
                seen.update(successors)
                (queue.extend if edge.branch_point else queue.extendleft)(successors)
        for node in filter(self._is_open, reversed(visited)):  # an early edge may cause a dead end much later
            if branch_count > 2 * (MAX_BRANCH_POINTS + self._max_path_branch_count):
                break
            if (added_count := self._add_path(node)) is None:
                return False
            branch_count += added_count
        return True

    def _is_open(self, node: Node) -> bool:
        return not (node.is_goal or node in self.strategy or node in self.dead_ends or node in self._abandoned)

    def _add_path(self, node: Node) -> int | None:
        """Add a path from `node`, if any. Return its number of branch points, or None if `node` is newly risky."""
        is_risky, path = node in self._risky, self._find_path(node)
        if path is None:
            return 0 if is_risky else None
        self.strategy |= path
        branch_count = sum(edge.branch_point is not None for edge in path.values())
        self._max_path_branch_count = max(self._max_path_branch_count, branch_count)
        return branch_count

    def _is_safe(self, edge: Edge) -> bool:
        return not any(successor in self._risky for successor in edge.successors)

    def _find_path(self, node: Node) -> Strategy | None:
        """Return a path from `node`, which is safe unless `node` is risky. Record what a failure shows."""
        graph, is_risky, blocking_facts = self.graph, node in self._risky, set[GroundAtom]()
        is_restricted = False

        def is_allowed(edge: Edge) -> bool:
            nonlocal is_restricted
            if is_risky or self._is_safe(edge):
                return True
            is_restricted = True
            blocking_facts.update(*(self._risky.get(successor, ()) for successor in edge.successors))
            return False

        create_search = partial(PathSearch, graph, node, self.strategy, is_allowed, blocking_facts)
        search = create_search()
        is_unbounded = node is graph.root and (is_risky or not self._risky)
        try:
            path = self._run_search(search, node, is_allowed, math.inf if is_unbounded else MAX_PATH_NODES)
        except NoPlanError:
            path, is_restricted = None, False
        except LimitError:
            graph.limits.check_limits()
            if is_unbounded:
                raise
            self._risky[node] = blocking_facts
            self._abandoned.update([] if is_restricted else [node])
            return None
        if path and graph.problem.mission and search.has_met_node_again:
            with suppress(LimitError), graph.limits.limit_nodes(MAX_PATH_NODES):
                path = create_search(is_shortest=True).find_path() or path
        if path is None:
            self._risky |= dict.fromkeys(visited := [node, *search.visited], blocking_facts)
            self.dead_ends.update([] if is_restricted else visited)
        return path

    def _run_search(
        self, search: PathSearch, node: Node, is_allowed: Callable[[Edge], bool], max_nodes: float
    ) -> Strategy | None:
        """Run `search` briefly, then ask the classical planner, and continue the search if its path is not allowed."""
        limits = self.graph.limits
        if self._guide is None or self.graph.problem.mission:
            with suppress(LimitError), limits.limit_nodes(MAX_BLIND_NODES):
                return search.find_path()
        self._guide = self._guide or _create_guide(self.graph)
        with suppress(LimitError), limits.limit_nodes(max_nodes * GUIDE_SPEEDUP):
            path = dict(
                takewhile(lambda item: item[0] not in self.strategy, (self._guide.find_path(node) or {}).items())
            )
            if path and all(map(is_allowed, path.values())):
                search.has_met_node_again = False
                return path
        with limits.limit_nodes(max_nodes):
            return search.find_path()


def _create_guide(graph: AndOrGraph) -> Guide:
    if graph.problem.mission:
        return TaskGuide(graph)
    from habitree.decision.contingent.goal_guide import GoalGuide  # it imports numba

    return GoalGuide(graph)
