"""The kernel of best-first search with deferred evaluation: greedy search, weighted A* and A*."""

import math
from typing import NamedTuple

import numpy as np

from habitree.decision.goal_search.compilation import entry_kernel, inner_kernel
from habitree.decision.goal_search.heap import pop_entry, push_entry
from habitree.decision.goal_search.heuristics import Relaxation, compute_ff, compute_lm_cut, count_open_goals
from habitree.decision.goal_search.lookahead import MAX_STEPS, Lookahead, run_lookahead
from habitree.decision.goal_search.successors import (
    TRUE,
    TaskArrays,
    apply_operator,
    are_true,
    copy_array,
    is_true,
    list_applicable,
)
from habitree.decision.mdp.kernels import Array, signed

PAUSED, EXHAUSTED, NEEDS_MEMORY = -1, -2, -3  # the results of `expand_nodes` other than a goal node
QUEUE_COUNT = 5
ALL = 0  # every successor, by estimate
PREFERRED = 1  # the operators of the relaxed plan
FEWEST_GOALS = 2  # the same, by the number of open goals
NOVEL = 3  # the successors of a state in which some proposition has its least estimate so far
RARE_TYPE = 4  # one pseudo-random successor, by how often its estimate and depth have occurred
GOAL_WEIGHT = 1e6  # of an open goal in the priorities of `FEWEST_GOALS`, where the estimate only breaks ties
TYPE_COUNT = 4093  # the size of the hash table of types
NODE_COUNT, INDEXED_COUNT, MIN_OPEN_GOALS = range(3)  # the counters
PREFERRED_BOOST = 1000  # the extra turns of the queues of preferred operators after progress
NODE_RESERVE = MAX_STEPS + 2  # the nodes that one expansion may create

_INTEGER_FIELDS = [(name, "i4") for name in ("parent", "operator", "depth", "next")]
NODE = np.dtype([("cost", "f8"), ("hash", "i8"), *_INTEGER_FIELDS, ("is_closed", "?")], align=True)


class Strategy(NamedTuple):
    """The configuration of a search.

    Attributes:
        is_optimal: Whether to run A* with LM-cut. Otherwise the heuristic is FF, and the queues alternate.
        cost_weight: The factor of the path cost in a node's priority; 0 for greedy search, which never reopens a node.
        has_lookahead: Whether each expansion of greedy search also generates the result of lookahead.
        cost_bound: Only cheaper plans are sought.
    """

    is_optimal: bool = False
    cost_weight: float = 0.0
    has_lookahead: bool = False
    cost_bound: float = math.inf


class SearchSpace(NamedTuple):
    """The memory of a search.

    Attributes:
        states: The state of each node.
        nodes: A `NODE` record for each node; `next` chains those in one bucket.
        buckets: The first node for each hash, or -1. The length is a power of two.
        queues: The heaps, whose values encode a node and an operator to apply to it, or none.
        queue_uses: The number of entries taken from each queue, less its boosts.
        counters: The numbers of nodes and of nodes in `buckets`, and the least number of open goals so far.
        min_estimates: For each proposition, the least heuristic value of a state that contains it.
        type_counts: The number of expanded nodes for each hash of an estimate and a depth.
        applicable: Working memory with an entry for each operator.
    """

    states: Array
    nodes: Array
    buckets: Array
    queues: tuple[Array, ...]
    queue_uses: Array
    counters: Array
    min_estimates: Array
    type_counts: Array
    applicable: Array


@entry_kernel
def expand_nodes(
    task: TaskArrays,
    relaxation: Relaxation,
    lookahead: Lookahead,
    space: SearchSpace,
    strategy: Strategy,
    max_work: int,
) -> int:
    """Expand nodes until `relaxation.work` reaches `max_work`. Return a goal node, or the reason for stopping."""
    nodes, queues, stride = space.nodes, space.queues, task.operator_count + 1
    while space.counters[INDEXED_COUNT] < space.counters[NODE_COUNT]:
        _index_next_node(space)
    while relaxation.work[0] < max_work:
        if not queues[ALL][0, 0]:
            return EXHAUSTED
        if space.counters[NODE_COUNT] + NODE_RESERVE > len(nodes):
            return NEEDS_MEMORY
        queue = ALL
        for other in range(QUEUE_COUNT):
            if queues[other][0, 0] + stride >= len(queues[other]):
                return NEEDS_MEMORY
            if queues[other][0, 0] and space.queue_uses[other] < space.queue_uses[queue]:
                queue = other
        space.queue_uses[queue] += 1
        relaxation.work[0] += 100 + space.states.shape[1] + 4 * len(task.blockers)
        node, slot = divmod(int(abs(pop_entry(queues[queue])[1])), stride)
        if slot:
            node = _add_successor(task, space, strategy, node, slot - 1)
        state, cost = space.states[node], nodes[node].cost
        if nodes[node].is_closed or cost >= strategy.cost_bound:
            continue
        nodes[node].is_closed = True
        if are_true(state, relaxation.goals):
            return node
        if strategy.is_optimal:
            estimate = compute_lm_cut(task, relaxation, state)
        else:
            estimate = compute_ff(task, relaxation, state)
        if estimate == math.inf or (strategy.is_optimal and cost + estimate >= strategy.cost_bound):
            continue
        applicable = space.applicable[: list_applicable(task, state, relaxation.initial_counts, space.applicable)]
        relaxation.work[0] += 20 * len(applicable)
        _push_successors(task, relaxation, space, strategy, node, estimate, applicable)
        if strategy.has_lookahead:
            copy_array(state, lookahead.state)
            for operator in lookahead.steps[: run_lookahead(task, relaxation, lookahead, applicable)]:
                node = _add_successor(task, space, strategy, node, signed(operator))
            if not nodes[node].is_closed:
                goal_key = GOAL_WEIGHT * count_open_goals(relaxation, lookahead.state)
                for queue in (ALL, PREFERRED, FEWEST_GOALS):
                    key = estimate - 0.5 + goal_key * (queue == FEWEST_GOALS)
                    push_entry(queues[queue], key, float(node * stride))
    return PAUSED


@inner_kernel
def _push_successors(
    task: TaskArrays,
    relaxation: Relaxation,
    space: SearchSpace,
    strategy: Strategy,
    node: int,
    estimate: float,
    applicable: Array,
) -> None:
    """Queue the `applicable` operators of `node`, with priorities from its own `estimate`."""
    queues, uses, cost = space.queues, space.queue_uses, space.nodes[node].cost
    first_value = node * (task.operator_count + 1) + 1.0
    if strategy.is_optimal:
        for operator in applicable:  # the negative value breaks ties in favour of the newest node
            push_entry(queues[ALL], cost + max(estimate, task.costs[operator]), -first_value - operator)
        return
    open_goal_count, is_novel = count_open_goals(relaxation, space.states[node]), False
    if estimate < space.min_estimates[TRUE] or open_goal_count < space.counters[MIN_OPEN_GOALS]:
        space.counters[MIN_OPEN_GOALS] = min(open_goal_count, space.counters[MIN_OPEN_GOALS])
        uses[PREFERRED] = uses[FEWEST_GOALS] = uses[ALL] - PREFERRED_BOOST
    for proposition in range(len(space.min_estimates)):
        if is_true(space.states[node], proposition) and estimate < space.min_estimates[proposition]:
            space.min_estimates[proposition], is_novel = estimate, True
    for operator in applicable:
        key = strategy.cost_weight * (cost + task.costs[operator]) + estimate
        push_entry(queues[ALL], key, first_value + operator)
        if is_novel:
            push_entry(queues[NOVEL], key, first_value + operator)
        if relaxation.is_preferred[operator]:
            push_entry(queues[PREFERRED], key, first_value + operator)
            if not strategy.cost_weight:
                push_entry(queues[FEWEST_GOALS], key + GOAL_WEIGHT * open_goal_count, first_value + operator)
    if len(applicable) and not strategy.cost_weight:
        node_type, noise = (int(estimate) * 101 + space.nodes[node].depth) % TYPE_COUNT, space.nodes[node].hash >> 40
        space.type_counts[node_type] += 1
        key = space.type_counts[node_type] + noise / 2**24
        push_entry(queues[RARE_TYPE], key, first_value + applicable[noise % len(applicable)])


@inner_kernel
def _add_successor(task: TaskArrays, space: SearchSpace, strategy: Strategy, parent: int, operator: int) -> int:
    """Return the node that `operator` leads to from `parent`. Create it, or update it if this path is cheaper."""
    nodes, new_node = space.nodes, space.counters[NODE_COUNT]
    state = space.states[new_node]
    copy_array(space.states[parent], state)
    apply_operator(task, state, operator)
    state_hash = compute_hash(state)
    node = int(space.buckets[state_hash & (len(space.buckets) - 1)])
    while node >= 0 and not (nodes[node].hash == state_hash and _are_equal(space.states[node], state)):
        node = nodes[node].next
    if node < 0:
        node = new_node
        nodes[node].hash, nodes[node].cost, nodes[node].is_closed = state_hash, math.inf, False
        space.counters[NODE_COUNT] += 1
        _index_next_node(space)
    cost = nodes[parent].cost + task.costs[operator]
    if cost < nodes[node].cost:
        nodes[node].cost, nodes[node].parent, nodes[node].operator = cost, parent, operator
        nodes[node].depth = nodes[parent].depth + 1
        if strategy.cost_weight:
            nodes[node].is_closed = False
    return node


@entry_kernel
def compute_hash(state: Array) -> int:
    """Return a 64-bit hash of `state`."""
    result = 0
    for word in state:
        result = (result ^ word) * 0x2545F4914F6CDD1D
        result ^= result >> 32 & 0xFFFFFFFF
    return result


@inner_kernel
def _are_equal(first: Array, second: Array) -> bool:
    difference = 0
    for index in range(len(first)):
        difference |= first[index] ^ second[index]
    return difference == 0


@inner_kernel
def _index_next_node(space: SearchSpace) -> None:
    node = space.counters[INDEXED_COUNT]
    bucket = space.nodes[node].hash & (len(space.buckets) - 1)
    space.nodes[node].next, space.buckets[bucket] = space.buckets[bucket], node
    space.counters[INDEXED_COUNT] += 1
