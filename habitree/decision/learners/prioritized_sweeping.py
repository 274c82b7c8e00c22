"""Prioritized sweeping: backups in the order of their expected effect on the values."""

import numpy as np

from habitree.decision.expert import Experience, Setup
from habitree.decision.learners.model_free_base import TabularLearner
from habitree.decision.learners.serialization import load_model, serialize_model
from habitree.decision.mdp.incremental_backup import NO_INDEX, Graph, UpdateQueue
from habitree.decision.mdp.kernels import Array, grow_array, no_alloc_kernel
from habitree.decision.mdp.q_table import find_best_value
from habitree.decision.mdp.transition_model import TERMINAL, Estimator, TransitionModel, get_outcome_span
from habitree.domains.learnt import Rows, Table, Tables


class PrioritizedSweeping(TabularLearner):
    """After each transition, backs up at most `steps` states in a count-based model, starting with the source state.

    When the value of s changes by Δ, each predecessor s̄ gets at least the priority max_a P(s|s̄,a) |Δ|. States with a
    priority above `threshold` are pending, and the highest priority is backed up first.
    """

    storage_kind = "PrioritizedSweeping"
    settings_section = "prioritized_sweeping"
    table: TransitionModel

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._priorities, self._pending, self._pending_count = np.zeros(0), np.zeros(0, np.int64), 0

    def _create_table(self) -> TransitionModel:
        return TransitionModel(Estimator(), self.parameters.initial, len(self.setup.actions))

    def learn(self, experience: Experience) -> None:
        table, (state, action, reward, next_state, terminated, _, _) = self.table, experience
        (row, column), old_value = table.get_cell(state, action), table.get_value(state, action)
        table.add_sample(row, column, reward, TERMINAL if terminated else table.get_row(next_state))
        self._reserve_capacity()
        self._pending_count, backup_count = _run_prioritized_backups(
            table.graph, table.queue, table.values, table.action_counts, self._priorities, self._pending,
            self._pending_count, row, self.parameters.steps, self.gamma, self.parameters.threshold, table.initial,
        )  # fmt: skip
        change = abs(table.get_value(state, action) - old_value)
        self._record_change(state, action, change, 1 / table.pair_counts.item(row, column))
        self.effort += backup_count

    def remember(self) -> Tables:
        states, rows = list(self.table.rows), self._pending[: self._pending_count].tolist()
        pending = Table(("state", "priority"), [(states[row], self._priorities.item(row)) for row in rows])
        return {**super().remember(), **serialize_model(self.table), "waiting": pending}

    def recall(self, rows: Rows) -> None:
        super().recall(rows)
        load_model(self.table, rows)
        self._reserve_capacity()
        for state, priority in rows["waiting"]:
            row = self._pending[self._pending_count] = self.table.get_row(state)
            self._priorities[row], self._pending_count = priority, self._pending_count + 1

    def _reserve_capacity(self) -> None:
        if len(self._priorities) < (size := len(self.table.values)):
            self._priorities, self._pending = grow_array(self._priorities, size), grow_array(self._pending, size)


@no_alloc_kernel
def _run_prioritized_backups(
    graph: Graph, queue: UpdateQueue, values: Array, action_counts: Array, priorities: Array, pending: Array,
    pending_count: int, row: int, max_steps: int, gamma: float, threshold: float, initial: float,
) -> tuple[int, int]:  # fmt: skip
    """Back up `row`, then pending rows by priority. Return the new `pending_count`, and the backup count."""
    if priorities[row] == 0:
        pending[pending_count], pending_count = row, pending_count + 1
    priorities[row], backup_count = np.inf, 0
    for _ in range(max_steps):
        if not pending_count:
            break
        top_index = 0
        for index in range(pending_count):
            top_index = index if priorities[pending[index]] > priorities[pending[top_index]] else top_index
        row, pending_count = pending[top_index], pending_count - 1
        pending[top_index], priorities[row] = pending[pending_count], 0.0
        old_value = find_best_value(values, action_counts, row, initial)
        for column in range(values.shape[1]):
            (start, end), value = get_outcome_span(graph, row, column), graph.rewards[row, column]
            for outcome in range(start, end):
                if graph.targets[outcome] != TERMINAL:
                    next_value = find_best_value(values, action_counts, graph.targets[outcome], initial)
                    value += gamma * graph.probabilities[outcome] * next_value
            if end > start:
                values[row, column], backup_count = value, backup_count + 1
        change, edge = abs(find_best_value(values, action_counts, row, initial) - old_value), queue.first_edge[row]
        while edge != NO_INDEX and change > threshold:
            source, edge = queue.edges[edge, 0], queue.edges[edge, 1]
            priority = change * _find_max_probability(graph, source, row)
            if priority > max(threshold, priorities[source]):
                if priorities[source] == 0:
                    pending[pending_count], pending_count = source, pending_count + 1
                priorities[source] = priority
    return pending_count, backup_count


@no_alloc_kernel
def _find_max_probability(graph: Graph, source: int, target: int) -> float:
    """Return max_a P(`target` | `source`, a)."""
    probability = 0.0
    for column in range(graph.rewards.shape[1]):
        start, end = get_outcome_span(graph, source, column)
        for outcome in range(start, end):
            if graph.targets[outcome] == target:
                probability = max(probability, graph.probabilities[outcome])
    return probability
