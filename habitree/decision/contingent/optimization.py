"""Improves a strategy: policy iteration, on a graph that grows by rollouts, and then by LAO* in doubling rounds."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import chain

from habitree.common.errors import LimitError
from habitree.decision.contingent.covering import Covering
from habitree.decision.contingent.evaluation import (
    FAILURE,
    SUCCESS,
    Strategy,
    Value,
    compute_expectation,
    evaluate_chain,
    list_ancestors,
    list_reachable,
    list_visited,
)
from habitree.decision.contingent.graph import Edge, Node

TOLERANCE = 1e-10  # the relative difference below which two probabilities or costs are equal
MIN_ROUND_NODES = 300
MAX_ROLLOUT_NODES = 12_000


class StrategyOptimizer:
    """Minimises the probability of failure of the strategy of `covering`, and then its expected cost.

    Attributes:
        is_optimal: Whether the strategy is proven to be the best.
    """

    def __init__(self, covering: Covering) -> None:
        self.is_optimal = False
        self._covering, self._graph = covering, covering.graph
        self._expanded: set[Node] = set()

    def improve_strategy(self) -> None:
        """Replace the strategy with ever better ones, until it is optimal.

        Raises:
            LimitError: The graph's limits were reached.
        """
        frontier = self._run_round([self._graph.root])
        if frontier:
            self._roll_out_alternatives()
        while frontier:
            frontier = self._run_round(frontier)

    def _run_round(self, frontier: list[Node]) -> list[Node]:
        """Expand `frontier`, and return the open nodes of the strategy that is best if they cost nothing."""
        graph = self._graph
        self._expand_nodes(frontier, max(2 * len(graph), MIN_ROUND_NODES))
        bound = self._solve_graph(lambda node: node.is_goal or node not in self._expanded)
        frontier = list(filter(self._is_open, list_visited(graph.root, bound)))
        self._covering.strategy = self._solve_graph(_is_goal) if frontier else bound
        self.is_optimal = not frontier
        return frontier

    def _roll_out_alternatives(self) -> None:
        """Find a strategy after each alternative to the current edges, and adopt the best, until no node is new.

        That scales with the size of the strategy, where LAO* scales with that of the graph.
        """
        graph, covering, tried = self._graph, self._covering, set[Node]()
        with suppress(LimitError), graph.limits.limit_nodes(MAX_ROLLOUT_NODES):
            while nodes := [node for node in list_visited(graph.root, covering.strategy) if node not in tried]:
                tried.update(nodes)
                for node in (node for node in nodes if not node.is_goal):
                    for edge in (*graph.list_edges(node), *self._list_imminent_sensing(node)):
                        for successor in edge.successors:
                            if successor not in covering.strategy:
                                covering.cover_nodes(successor)
                covering.strategy = self._solve_graph(_is_goal)
        covering.strategy = self._solve_graph(_is_goal)

    def _list_imminent_sensing(self, node: Node) -> list[Edge]:
        """Return the edges that observe a fact on which one of the next calls may depend."""
        graph, network = self._graph, node.network
        reads = graph.relevance.find_relevant_atoms(tuple(network.calls[i] for i in network.list_ready_indices()))
        steps = [step for step, facts in graph.list_sensing(node) if any(fact in reads for fact in facts)]
        return [edge for step in steps if (edge := graph.get_sensing_edge(node, step))]

    def _is_open(self, node: Node) -> bool:
        return not (node.is_goal or node in self._expanded)

    def _expand_nodes(self, frontier: list[Node], node_count: int) -> None:
        """Expand `frontier`, and then its descendants and any other nodes, until the graph has `node_count` nodes."""
        graph, required = self._graph, set(frontier)
        for queue in (deque(frontier), deque(list_reachable(graph.root, Node.list_known_edges))):
            while queue and (len(graph) < node_count or queue[0] in required):
                if self._is_open(node := queue.popleft()):
                    graph.list_edges(node)
                    for sensing in graph.list_sensing(node):
                        graph.get_sensing_edge(node, sensing.step)
                    self._expanded.add(node)
                    queue += (successor for edge in node.list_known_edges() for successor in edge.successors)

    def _solve_graph(self, is_target: Callable[[Node], bool]) -> Strategy:
        """Return the best strategy over the edges that exist, if the mission ends at each target."""
        nodes = list_reachable(self._graph.root, lambda node: () if is_target(node) else node.list_known_edges())
        edges = {node: node.list_known_edges() for node in nodes if not is_target(node)}
        order = list_ancestors(((node, edge) for node in edges for edge in edges[node]), is_target)
        final_values = dict.fromkeys(filter(is_target, order), SUCCESS)
        values, strategy, is_improved = dict(final_values), Strategy(), True
        while is_improved:  # strict improvements never close a loop from which no branch leaves
            self._graph.limits.check_limits()
            is_improved = False
            for node in order:
                for edge in edges.get(node, ()):
                    if is_better(value := compute_expectation(edge, values), values.get(node, FAILURE)):
                        values[node], strategy[node], is_improved = value, edge, True
            if is_improved:
                values = evaluate_chain(strategy, final_values)
                order = list(dict.fromkeys(chain(values, order)))
        earliest = {node: _find_first_equal(edges[node], best, values) for node, best in strategy.items()}
        solved = list_ancestors(earliest.items(), is_target)  # edges without a cost may form an endless loop
        return strategy | {node: earliest[node] for node in solved if node in earliest}


def _find_first_equal(edges: list[Edge], best: Edge, values: dict[Node, Value]) -> Edge:
    best_value = compute_expectation(best, values)
    return next(edge for edge in edges if not is_better(best_value, compute_expectation(edge, values)))


def is_better(first: Value, second: Value) -> bool:
    """Return whether `first` fails less often than `second`, or as often at a lower cost."""
    if abs(first.failure - second.failure) > TOLERANCE * second.failure:
        return first.failure < second.failure
    return first.cost < second.cost * (1 - TOLERANCE) - TOLERANCE


def _is_goal(node: Node) -> bool:
    return node.is_goal
