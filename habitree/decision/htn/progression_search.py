"""Progression search over whole task networks, for interleaved tasks and for cost optimisation."""

import math
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from heapq import heappop, heappush
from itertools import count
from typing import Any, NamedTuple

from habitree.decision.htn.initial_network import InitialNetwork
from habitree.decision.htn.stages import ACTION, FORK, JOIN, TASK, Stage, Thread, build_decomposition
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.logic.state import Call
from habitree.domains.plans.plan import Branch

TOLERANCE = 1e-9
INITIAL_BEAM_WIDTH = 16


class _Network:
    """The remaining tasks: `stage`, then `rest`. The `env` of a JOIN holds the network of each unfinished thread.

    Instances are interned, so equal networks are identical.
    """

    __slots__ = ("env", "min_cost", "min_size", "rest", "stage")

    def __init__(self, stage: Stage, env: Any, rest: "_Network | None") -> None:
        self.stage, self.env, self.rest = stage, env, rest
        self.min_cost: float = stage.min_cost
        self.min_size: float = stage.min_size
        for part in (rest, *env) if stage.kind == JOIN else (rest,):
            if part is not None:
                self.min_cost += part.min_cost
                self.min_size += part.min_size


class Node(NamedTuple):
    """A search node."""

    network: _Network | None
    state: int
    cost: float  # accumulated, without the penalties that depend on the whole plan
    action_count: int
    stage_count: int
    exclusive_thread: Thread  # only threads with this prefix may advance next
    history: int  # identifies the actions and human choices so far, if costs depend on them
    trail: tuple[Any, ...] | None


Priority = Callable[[Node], Any]


def rank_depth_first(node: Node) -> float:
    """Return a constant, so that the newest node is expanded first."""
    return 0.0


def rank_by_cost(node: Node) -> float:
    """Return the A* estimate. The small weight on size prevents infinite descent into a zero-cost recursion."""
    return node.cost + (node.network.min_cost + 1e-6 * node.network.min_size if node.network else 0.0)


def rank_by_layer(node: Node) -> tuple[int, float]:
    """Return the beam search priority: the action count, then the A* estimate."""
    return node.action_count, rank_by_cost(node)


def rank_by_size(node: Node) -> float:
    """Return a weighted A* estimate of the decomposition size."""
    return node.stage_count + 3 * (node.network.min_size if node.network else 0.0)


class ProgressionSearch:
    """Branch and bound over task networks. The consumer of the plans may lower `bound`.

    Args:
        mission: The initial network.
        limits: The search limits.
        counts_costs: Whether to accumulate costs.
    """

    def __init__(self, mission: InitialNetwork, limits: SearchLimits, counts_costs: bool) -> None:
        self.bound = math.inf
        self._mission = mission
        self._limits = limits
        self._counts_costs = counts_costs
        self._problem = mission.methods.domain.problem
        self._by_history = counts_costs and (self._problem.social.needs_history or bool(self._problem.belief_model))
        self._by_network = self._by_history and self._problem.has_mixed_ordering
        self._networks: dict[Any, _Network] = {}
        self._histories: dict[tuple[Any, ...], int] = {}
        self.containers = self._networks, self._histories

    def generate_plans(self, rank: Priority, width: float = math.inf) -> Generator[list[Branch] | None, None, None]:
        """Search best first, until the queue is empty.

        Args:
            rank: The priority of a node. The lowest is expanded first, and among equals the newest.
            width: The maximum number of children generated from the nodes that have the same action count.

        Yields:
            Each decomposition that may cost less than `bound`, and None at the end of each time slice.
        """
        limits, mission = self._limits, self._mission
        root = Node(self._intern_network(mission.first_stage, (), None), mission.start_state, 0.0, 0, 0, (), 0, None)
        costs: dict[Any, float] = {}
        generated_counts: Counter[int] = Counter()
        queue = [(rank(root), 0, root, self._expand_node(root))]
        with limits.track_memory(queue, costs):
            while queue:
                limits.node_count += 2  # about twice the time of a node of the tabled search
                if limits.node_count >= limits.next_check and limits.check_limits():
                    yield None
                _, _, parent, children = queue[0]
                may_expand = generated_counts[parent.action_count] < width and self._is_promising(parent)
                node = next(children, None) if may_expand else None
                if node is None:
                    heappop(queue)
                elif self._is_promising(node):
                    if node.network is None:
                        yield build_decomposition(_flatten_trail(node.trail))
                        continue
                    key = node.network, node.state, node.exclusive_thread, node.history
                    if node.cost < costs.get(key, math.inf):
                        costs[key] = node.cost - TOLERANCE
                        generated_counts[parent.action_count] += 1
                        heappush(queue, (rank(node), -limits.node_count, node, self._expand_node(node)))

    def generate_beam_plans(self) -> Generator[list[Branch] | None, None, None]:
        """Run beam searches of doubling width. They improve all of a long plan; depth-first search only its end."""
        for doubling_count in count():
            yield from self.generate_plans(rank_by_layer, INITIAL_BEAM_WIDTH << doubling_count)

    def _is_human_choice(self, call: Call) -> bool:
        task = self._problem.tasks.get(call[0])
        return task is not None and task.chooser is not None

    def _is_promising(self, node: Node) -> bool:
        remaining_cost = self._mission.min_cost_factor * node.network.min_cost if node.network else 0.0
        return node.cost + remaining_cost < self.bound - TOLERANCE

    def _intern_network(self, stage: Stage, env: Any, rest: _Network | None) -> _Network:
        key = stage, env, rest
        return self._networks.get(key) or self._networks.setdefault(key, _Network(stage, env, rest))

    def _expand_node(self, node: Node) -> Iterator[Node]:
        mission, tick = self._mission, self._limits.tick
        for thread, joins, head in _iterate_frontier(node):
            stage, is_action = head.stage, head.stage.kind == ACTION
            results, action_count = stage.run(node.state, head.env, tick), node.action_count + is_action
            for call, env, state in results if stage.is_branching else filter(None, [results]):
                cost, history, rest = node.cost, node.history, head.rest
                if is_action and call in mission.excluded_calls:
                    continue
                if self._counts_costs:
                    cost += mission.compute_stage_cost(stage, call, node.state, state, tick)
                if self._by_history and (is_action or (stage.kind == TASK and self._is_human_choice(call))):
                    # determines the ordering links
                    position = (node.network, thread) if self._by_network else None
                    history = self._histories.setdefault((history, call, position), len(self._histories) + 1)
                if stage.next is not None:
                    if stage.kind == FORK:
                        threads = zip(stage.next.threads, call, strict=True)
                        env = tuple(self._intern_network(first, subtask, None) for (first, _), subtask in threads)
                    rest = self._intern_network(stage.next, env, rest)
                exclusive_thread, trail = thread if stage.is_exclusive else (), (node.trail, stage, call, thread)
                alternatives: list[_Network | None] = [rest]
                if stage.kind == TASK:
                    alternatives = [self._intern_network(first, call[1:], rest) for first in mission[call[0]]]
                for network in alternatives:
                    root = self._replace_thread(network, thread, joins)
                    yield Node(root, state, cost, action_count, node.stage_count + 1, exclusive_thread, history, trail)

    def _replace_thread(self, network: _Network | None, thread: Thread, joins: tuple[_Network, ...]) -> _Network | None:
        for index, join in zip(reversed(thread), reversed(joins), strict=True):
            threads = (*join.env[:index], network, *join.env[index + 1 :])
            network = self._intern_network(join.stage, threads, join.rest) if any(threads) else join.rest
        return network


def _iterate_frontier(node: Node) -> Iterator[tuple[Thread, tuple[_Network, ...], _Network]]:
    """Yield each network whose first stage may run next, with its thread and its enclosing joins."""
    pending: list[Any] = [((), (), node.network)]
    while pending:
        thread, joins, network = head = pending.pop()
        if network.stage.kind != JOIN:
            yield head
            continue
        for index in node.exclusive_thread[len(thread) : len(thread) + 1] or reversed(range(len(network.env))):
            if network.env[index] and not any(network.env[other] for other in network.stage.threads[index][1]):
                pending.append(((*thread, index), (*joins, network), network.env[index]))


def _flatten_trail(trail: tuple[Any, ...] | None) -> list[tuple[Stage, Any, Thread]]:
    events = []
    while trail is not None:
        events.append(trail[1:])
        trail = trail[0]
    return events[::-1]
