"""A transition and reward model that is learnt online, stored in the form that incremental backups use."""

from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from habitree.decision.mdp import outcome_statistics as stats
from habitree.decision.mdp.incremental_backup import NO_INDEX, Graph, UpdateQueue, add_edge_once, enqueue_state
from habitree.decision.mdp.kernels import Array, compile_kernel, grow_array, inline_kernel, no_alloc_kernel, signed
from habitree.decision.mdp.q_table import Cell, QTable

TERMINAL = 0  # the row to which terminal transitions lead; its value is 0


@dataclass(frozen=True, slots=True)
class TerminalState:
    """Termination in `state`. A model may give each terminal state its own row, since their rewards can differ."""

    state: Hashable


class Estimator(NamedTuple):
    """The rule that estimates probabilities and rewards. By default, outcomes are counted and rewards averaged.

    Attributes:
        decay: The factor applied to all outcome weights of an action at each execution.
        learning_rate: If not 0, the observed outcome gains `learning_rate` (1 - weight) instead of 1.
        window: If not 0, only this many recent executions count.
        reward: Which reward is used: the "mean" of each outcome, the "last" of the action, or the last observed on
            "arrival" in the next state.
    """

    decay: float = 1.0
    learning_rate: float = 0.0
    window: int = 0
    reward: Literal["mean", "last", "arrival"] = "mean"


class TransitionModel(QTable):
    """A Q-table with a learnt transition model. `initial` and `action_count` are as for `QTable`.

    Attributes:
        graph: The model. It has the table's rows and columns, and one extra column for `floors`.
        queue: The stale states. Recording a transition enqueues its source state.
        statistics: A row for each outcome, with the columns of `outcome_statistics`.
        pair_counts: The total weight of the outcomes of each state-action pair.
        state_values: V by row.
        policy: The greedy column by row.
    """

    def __init__(self, estimator: Estimator, initial: float | None = None, action_count: int = 0) -> None:
        super().__init__(initial, action_count)
        self.estimator = estimator
        bounds = np.zeros(0, np.uint32)
        self.graph = Graph(bounds, bounds, np.zeros(64, np.uint32), np.zeros(64), np.zeros((0, 1)))
        self.queue = UpdateQueue.create_empty(0, 64)
        self.statistics, self.pair_counts = np.zeros((64, stats.COLUMN_COUNT)), np.zeros((0, 0))
        self.state_values, self.policy = np.zeros(0), np.zeros(0, np.int64)
        self._used_slots = self._max_length = 0  # the allocated outcome slots; the most outcomes of any one pair
        self._windows: dict[Cell, deque[int]] = {}
        self._arrival_rewards: dict[int, float] = {}
        self._grow_arrays(0, 0)
        compile_kernel(_replace_arrival_reward, self.graph, self.queue, self.statistics, 0, 0.0, 0.0)
        self.floors[self.get_row(object())] = 0.0  # reserves TERMINAL
        self._record_kernel = compile_kernel(_record_outcome, *self._arrays, 0, 0, 0, 0.0, 0, 0, 0.0, 0.0, False, 0.0)
        compile_kernel(update_estimates, self.graph, self.statistics, 0, 0)

    @property
    def floors(self) -> Array:
        """A lower bound on the value of each state, independent of its actions. This is a writable view."""
        return self.graph.rewards[:, -1]

    def add_sample(self, row: int, column: int, reward: float, target: int, weight: float = 1.0) -> float:
        """Update the model with one transition.

        Args:
            row: The row of the source state.
            column: The column of the action.
            reward: The reward received.
            target: The row of the next state.
            weight: The number of observations that the transition counts as.

        Returns:
            The absolute change of the transition's probability.
        """
        decay, learning_rate, window_size, reward_mode = self.estimator
        if reward_mode == "arrival" and (old_reward := self._arrival_rewards.setdefault(target, reward)) != reward:
            _replace_arrival_reward(self.graph, self.queue, self.statistics, target, old_reward, reward)
            self._arrival_rewards[target] = reward
        if self._used_slots + 2 * self._max_length + 1 >= len(self.statistics):
            self._reserve_outcomes(self._used_slots + 2 * self._max_length + 2)
        expired_target = NO_INDEX
        if window_size:
            window = self._windows.setdefault((row, column), deque())
            window.append(target)
            expired_target = window.popleft() if len(window) > window_size else NO_INDEX
        change, self._used_slots, length = self._record_kernel(
            *self._arrays, self._used_slots, row, column, reward, target,
            expired_target, decay, learning_rate, reward_mode == "last", weight,
        )  # fmt: skip
        if length > self._max_length:
            self._max_length = length
        return change

    def iterate_predecessors(self, target: int) -> Iterator[int]:
        """Yield the rows from which a transition to the row `target` has been recorded."""
        edge = self.queue.first_edge.item(target)
        while edge != NO_INDEX:
            source, edge = self.queue.edges[edge].tolist()
            yield source

    def _reserve_outcomes(self, size: int) -> None:
        """Grow the outcome arrays to at least `size` slots."""
        targets, probabilities = grow_array(self.graph.targets, size), grow_array(self.graph.probabilities, size)
        self.graph = self.graph._replace(targets=targets, probabilities=probabilities)
        self.statistics = grow_array(self.statistics, size, 0)
        self.queue = self.queue.reserve_capacity(len(self.values), len(self.statistics))
        self._arrays = self.graph, self.queue, self.statistics, self.pair_counts

    def _grow_arrays(self, row_count: int, column_count: int) -> None:
        super()._grow_arrays(row_count, column_count)
        (row_count, column_count), graph = self.values.shape, self.graph
        old_height, old_width = graph.rewards.shape

        def resize(array: Array, fill: float) -> Array:
            """Return `array` in the new shape, with the column of the floors still last."""
            old, new = array.reshape(old_height, old_width), np.full((row_count, column_count + 1), fill, array.dtype)
            new[:old_height, : old_width - 1], new[:old_height, -1] = old[:, :-1], old[:, -1]
            return new

        starts, ends = resize(graph.starts, 0).ravel(), resize(graph.ends, 0).ravel()
        self.graph = graph._replace(starts=starts, ends=ends, rewards=resize(graph.rewards, -np.inf))
        self.pair_counts = grow_array(self.pair_counts, row_count, column_count)
        self.state_values, self.policy = grow_array(self.state_values, row_count), grow_array(self.policy, row_count)
        self._reserve_outcomes(0)


@inline_kernel
def get_outcome_span(graph: Graph, row: int, column: int) -> tuple[int, int]:
    """Return the start and end indices of the outcomes of the pair (`row`, `column`)."""
    pair = row * graph.rewards.shape[1] + column
    return signed(graph.starts[pair]), signed(graph.ends[pair])


@no_alloc_kernel
def update_estimates(graph: Graph, statistics: Array, row: int, column: int) -> float:
    """Recompute the probabilities and expected reward of a pair from `statistics`, and return its total weight."""
    start, end = get_outcome_span(graph, row, column)
    weight = reward = 0.0
    for outcome in range(start, end):
        weight += statistics[outcome, stats.WEIGHT]
        reward += statistics[outcome, stats.WEIGHT] * statistics[outcome, stats.REWARD]
    for outcome in range(start, end):
        graph.probabilities[outcome] = statistics[outcome, stats.WEIGHT] / weight if weight else 0.0
    graph.rewards[row, column] = reward / weight if weight else -np.inf
    return weight


@no_alloc_kernel
def _record_outcome(
    graph: Graph, queue: UpdateQueue, statistics: Array, pair_counts: Array, used_slots: int,
    row: int, column: int, reward: float, target: int,
    expired_target: int, decay: float, learning_rate: float, use_last_reward: bool, weight: float,
) -> tuple[float, int, int]:  # fmt: skip
    """Return the change of probability, the new `used_slots`, and the outcome count of the pair."""
    start, end = get_outcome_span(graph, row, column)
    slot, length = NO_INDEX, end - start
    for outcome in range(start, end):
        is_expired = graph.targets[outcome] == expired_target
        statistics[outcome, stats.WEIGHT] = statistics[outcome, stats.WEIGHT] * decay - is_expired
        if graph.targets[outcome] == target:
            slot = outcome
    if slot == NO_INDEX:
        if length & (length - 1) == 0:  # the pair's block is full: move it to a block of twice the size
            for offset in range(length):
                graph.targets[used_slots + offset] = graph.targets[start + offset]
                for field in range(statistics.shape[1]):
                    statistics[used_slots + offset, field] = statistics[start + offset, field]
            start, used_slots = used_slots, used_slots + max(1, 2 * length)
        slot, length, pair = start + length, length + 1, row * graph.rewards.shape[1] + column
        graph.starts[pair], graph.ends[pair], graph.targets[slot] = start, start + length, target
        add_edge_once(queue, row, target)
    old_probability, entry = graph.probabilities[slot], statistics[slot]
    entry[stats.WEIGHT] += learning_rate * (1 - entry[stats.WEIGHT]) if learning_rate else weight
    max_count = np.inf if expired_target == NO_INDEX else entry[stats.WEIGHT]
    entry[stats.SAMPLE_COUNT] = min(entry[stats.SAMPLE_COUNT] * decay + weight, max_count)
    entry[stats.REWARD] += (reward - entry[stats.REWARD]) * weight / entry[stats.SAMPLE_COUNT]
    entry[stats.SQUARED_REWARD] += (reward**2 - entry[stats.SQUARED_REWARD]) * weight / entry[stats.SAMPLE_COUNT]
    pair_counts[row, column] = update_estimates(graph, statistics, row, column)
    if use_last_reward:
        graph.rewards[row, column] = reward
    enqueue_state(queue, row)
    return abs(graph.probabilities[slot] - old_probability), used_slots, length


@no_alloc_kernel
def _replace_arrival_reward(
    graph: Graph, queue: UpdateQueue, statistics: Array, target: int, old_reward: float, new_reward: float
) -> None:
    """Give `new_reward` to every transition into `target` that has `old_reward`."""
    edge = queue.first_edge[target]
    while edge != NO_INDEX:
        source, edge = signed(queue.edges[edge, 0]), queue.edges[edge, 1]
        for column in range(graph.rewards.shape[1]):
            start, end = get_outcome_span(graph, source, column)
            for outcome in range(start, end):
                if graph.targets[outcome] == target and statistics[outcome, stats.REWARD] == old_reward:
                    statistics[outcome, stats.REWARD], statistics[outcome, stats.SAMPLE_COUNT] = new_reward, 0.0
                    update_estimates(graph, statistics, source, column)
                    enqueue_state(queue, source)
