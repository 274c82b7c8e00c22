"""Incremental Bellman backups: update the stale states, then their predecessors, until the values converge.

The solvers and the model-based experts share these data structures.
"""

from typing import NamedTuple, Self

import numpy as np

from habitree.decision.mdp.kernels import Array, grow_array, inline_kernel, no_alloc_kernel, unsigned

NO_INDEX = -1
NOT_QUEUED = -2  # the entry of `UpdateQueue.next_queued` for a state that is not in the queue
HEAD, TAIL, EDGE_COUNT = range(3)


class Graph(NamedTuple):
    """A sparse Markov decision process. Row s * A + a describes action a in state s.

    Attributes:
        starts: The index of each row's first outcome.
        ends: The index after each row's last outcome.
        targets: The next state of each outcome.
        probabilities: The probability of each outcome.
        rewards: The expected rewards, of shape (S, A); -inf where an action is unavailable.
    """

    starts: Array
    ends: Array
    targets: Array
    probabilities: Array
    rewards: Array


class UpdateQueue(NamedTuple):
    """A FIFO queue of stale states, and the predecessors of each state. Both are linked lists in arrays.

    Attributes:
        next_queued: For each state, the state that follows it in the queue.
        first_edge: For each state, the row of `edges` at which its list of predecessors starts.
        edges: Rows of (predecessor, next row of the list).
        header: The HEAD and TAIL of the queue, and the EDGE_COUNT.
    """

    next_queued: Array
    first_edge: Array
    edges: Array
    header: Array

    @classmethod
    def create_empty(cls, state_count: int, edge_count: int) -> Self:
        """Return an empty queue with capacity for `state_count` states and `edge_count` edges."""
        next_queued, first_edge = np.full(state_count, NOT_QUEUED, np.int32), np.full(state_count, NO_INDEX, np.int32)
        return cls(next_queued, first_edge, np.empty((edge_count, 2), np.int32), np.array([NO_INDEX, NO_INDEX, 0]))

    def reserve_capacity(self, state_count: int, edge_count: int) -> "UpdateQueue":
        """Return a queue with the same contents, and capacity for `state_count` states and `edge_count` edges."""
        next_queued = grow_array(self.next_queued, state_count, fill=NOT_QUEUED)
        first_edge = grow_array(self.first_edge, state_count, fill=NO_INDEX)
        return UpdateQueue(next_queued, first_edge, grow_array(self.edges, edge_count, 2), self.header)

    def clear(self) -> None:
        """Remove all queued states, and keep the edges."""
        self.next_queued[:], self.header[[HEAD, TAIL]] = NOT_QUEUED, NO_INDEX

    @property
    def edge_count(self) -> int:
        """The number of rows of `edges` that are in use."""
        return int(self.header[EDGE_COUNT])

    @property
    def is_empty(self) -> bool:
        """Whether no state is queued."""
        return bool(self.header[HEAD] == NO_INDEX)


@inline_kernel
def enqueue_state(queue: UpdateQueue, state: int) -> None:
    """Append `state` to `queue`, unless it is already queued."""
    if queue.next_queued[unsigned(state)] == NOT_QUEUED:
        queue.next_queued[unsigned(state)] = NO_INDEX
        if queue.header[HEAD] == NO_INDEX:
            queue.header[HEAD] = state
        else:
            queue.next_queued[unsigned(queue.header[TAIL])] = state
        queue.header[TAIL] = state


@inline_kernel
def dequeue_state(queue: UpdateQueue) -> int:
    """Remove and return the first state of `queue`, which must not be empty."""
    state: int = queue.header[HEAD]
    queue.header[HEAD], queue.next_queued[unsigned(state)] = queue.next_queued[unsigned(state)], NOT_QUEUED
    return state


@inline_kernel
def add_edge(queue: UpdateQueue, source: int, target: int) -> None:
    """Record `source` as a predecessor of `target`. `queue.edges` must have a free row."""
    edge = queue.header[EDGE_COUNT]
    queue.edges[unsigned(edge), 0], queue.edges[unsigned(edge), 1] = source, queue.first_edge[unsigned(target)]
    queue.first_edge[unsigned(target)], queue.header[EDGE_COUNT] = edge, edge + 1


@no_alloc_kernel
def add_edge_once(queue: UpdateQueue, source: int, target: int) -> None:
    """Record `source` as a predecessor of `target`, unless it is already recorded."""
    edge = queue.first_edge[target]
    while edge != NO_INDEX and queue.edges[edge, 0] != source:
        edge = queue.edges[edge, 1]
    if edge == NO_INDEX:
        add_edge(queue, source, target)


@inline_kernel
def compute_expectation(graph: Graph, values: Array, row: int) -> float:
    """Return Σ P(s'|s,a) V(s'), for `row` s * A + a."""
    total = 0.0
    for outcome in range(unsigned(graph.starts[unsigned(row)]), unsigned(graph.ends[unsigned(row)])):
        total += graph.probabilities[outcome] * values[graph.targets[outcome]]
    return total


@inline_kernel
def back_up_state(graph: Graph, values: Array, state: int, gamma: float) -> tuple[float, int]:
    """Return max_a R(s,a) + γ Σ P(s'|s,a) V(s') for `state`, and the best action. `values` is left unchanged.

    If the best action has a self-loop, the result is the fixed point of repeated backups of this state.
    """
    source, action_count = unsigned(state), graph.rewards.shape[1]
    old_value, previous_action, first_row = values[source], NO_INDEX, state * action_count
    for _ in range(action_count + 1):
        best_value, best_action = -np.inf, 0
        for action in range(action_count):
            value = graph.rewards[source, action] + gamma * compute_expectation(graph, values, first_row + action)
            if value > best_value:
                best_value, best_action = value, action
        self_loop, row = 0.0, unsigned(first_row + best_action)
        for outcome in range(unsigned(graph.starts[row]), unsigned(graph.ends[row])):
            self_loop += graph.probabilities[outcome] * (graph.targets[outcome] == source)
        if self_loop == 0 and previous_action == NO_INDEX:
            break
        best_value = values[source] = values[source] + (best_value - values[source]) / (1 - gamma * self_loop)
        if best_value >= old_value or best_action == previous_action:
            break
        previous_action = best_action  # the value decreased, so another action may now be better
    values[source] = old_value
    return best_value, best_action


@no_alloc_kernel
def process_queue(
    graph: Graph, queue: UpdateQueue, values: Array, policy: Array,
    gamma: float, absolute_tolerance: float, relative_tolerance: float, max_backups: int,
) -> int:  # fmt: skip
    """Back up queued states until `queue` is empty or `max_backups` is reached, and return the backup count.

    A change within `absolute_tolerance`, or within `relative_tolerance` times the value, is not applied. Once the
    queue is empty, no Bellman residual exceeds that bound.
    """
    backup_count, action_count = 0, graph.rewards.shape[1]
    while queue.header[HEAD] != NO_INDEX and backup_count < max_backups:
        state = dequeue_state(queue)
        value, policy[unsigned(state)] = back_up_state(graph, values, state, gamma)
        for row in range(state * action_count, state * action_count + action_count):
            backup_count += graph.ends[unsigned(row)] > graph.starts[unsigned(row)]
        if abs(value - values[unsigned(state)]) > max(absolute_tolerance, relative_tolerance * abs(value)):
            values[unsigned(state)], edge = value, queue.first_edge[unsigned(state)]
            while edge != NO_INDEX:  # enqueue the predecessors
                enqueue_state(queue, queue.edges[unsigned(edge), 0])
                edge = queue.edges[unsigned(edge), 1]
    return backup_count
