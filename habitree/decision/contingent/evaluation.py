"""Evaluates a strategy: its probability of failure and its expected cost from each node."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from habitree.decision.contingent.graph import Edge, Node

Strategy = dict[Node, Edge]
"""The edge that is taken at each node. Execution ends at a node that has none."""


class Value(NamedTuple):
    """The probability of failure, and the expected cost until execution ends. The lesser tuple is the better."""

    failure: float
    cost: float


SUCCESS, FAILURE = Value(0.0, 0.0), Value(1.0, 0.0)


class Transition[N](Protocol):
    """A step of a Markov chain, which has a `cost`, and leads to each of `successors` with its probability."""

    @property
    def cost(self) -> float: ...
    @property
    def successors(self) -> Sequence[N]: ...
    @property
    def probabilities(self) -> Sequence[float]: ...


def compute_expectation[N](transition: Transition[N], values: Mapping[N, Value]) -> Value:
    """Return the value of taking `transition`. A successor that `values` lacks is a failure."""
    failure, cost = 0.0, transition.cost
    for probability, successor in zip(transition.probabilities, transition.successors, strict=True):
        value = values.get(successor, FAILURE)
        failure += probability * value.failure
        cost += probability * value.cost
    return Value(failure, cost)


def evaluate_chain[N: Hashable](chain: Mapping[N, Transition[N]], final_values: Mapping[N, Value]) -> dict[N, Value]:
    """Return the exact value of each node, successors first where the chain has no cycle.

    Args:
        chain: The transition of each node. Execution must end with probability 1.
        final_values: The values of the nodes without a transition. The default is `FAILURE`.
    """
    predecessors, open_counts = defaultdict[N, list[N]](list), dict.fromkeys(chain, 0)
    for node, transition in chain.items():
        for successor in transition.successors:
            if successor in chain:
                predecessors[successor].append(node)
                open_counts[node] += 1
    values, ready = dict(final_values), [node for node, count in open_counts.items() if not count]
    for node in ready:
        values[node] = compute_expectation(chain[node], values)
        for predecessor in predecessors[node]:
            open_counts[predecessor] -= 1
            if not open_counts[predecessor]:
                ready.append(predecessor)
    if cyclic := [node for node, count in open_counts.items() if count]:
        values |= _solve_cycles(chain, cyclic, values)
    return values


def _solve_cycles[N: Hashable](
    chain: Mapping[N, Transition[N]], nodes: Sequence[N], known: Mapping[N, Value]
) -> dict[N, Value]:
    """Solve the linear equations of `nodes`, whose other successors have `known` values."""
    import numpy
    from scipy import sparse
    from scipy.sparse.linalg import splu

    indices = {node: index for index, node in enumerate(nodes)}
    entries = [(1.0, index, index) for index in indices.values()]
    for node, index in indices.items():
        pairs = zip(chain[node].probabilities, chain[node].successors, strict=True)
        entries += [(-probability, index, indices[other]) for probability, other in pairs if other in indices]
    coefficients, rows, columns = zip(*entries, strict=True)
    outside = {**known, **dict.fromkeys(nodes, SUCCESS)}
    constants = numpy.array([compute_expectation(chain[node], outside) for node in nodes])
    matrix = sparse.csc_array((coefficients, (rows, columns)))
    solution = splu(matrix, diag_pivot_thresh=0.0).solve(constants)  # without pivoting, an exact zero stays zero
    return {node: Value(*row) for node, row in zip(nodes, solution.tolist(), strict=True)}


def extend_path(path: Strategy, node: Node, edge: Edge, successor: Node) -> Node:
    """Append `edge` from `node` to `path`, and erase the loop that `successor` may close. Return `successor`."""
    path[node] = edge
    while successor in path:
        path.popitem()
    return successor


def list_reachable(root: Node, list_edges: Callable[[Node], Iterable[Edge]]) -> list[Node]:
    """Return the nodes that `list_edges` reaches from `root`, in breadth-first order."""
    nodes, seen = [root], {root}
    for node in nodes:
        for edge in list_edges(node):
            for successor in edge.successors:
                if successor not in seen:
                    seen.add(successor)
                    nodes.append(successor)
    return nodes


def list_visited(root: Node, strategy: Strategy) -> list[Node]:
    """Return the nodes that `strategy` may visit from `root`."""
    return list_reachable(root, lambda node: (strategy[node],) if node in strategy else ())


def list_ancestors(edges: Iterable[tuple[Node, Edge]], is_target: Callable[[Node], bool]) -> list[Node]:
    """Return the targets, and then the nodes from which `edges` may lead to one, nearest first."""
    predecessors = defaultdict[Node, list[Node]](list)
    for node, edge in edges:
        for successor in edge.successors:
            predecessors[successor].append(node)
    nodes = list(filter(is_target, predecessors))
    seen = set(nodes)
    for node in nodes:
        for predecessor in predecessors.get(node, ()):
            if predecessor not in seen:
                seen.add(predecessor)
                nodes.append(predecessor)
    return nodes
