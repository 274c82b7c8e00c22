"""The thesis's goal-directed expert: value iteration on a learnt model, under a time budget."""

from collections.abc import Hashable, Sequence

import numpy as np

from habitree.decision.expert import Experience, Setup, Situation
from habitree.decision.learners.model_based_base import ModelBased
from habitree.decision.learners.serialization import load_model, serialize_model
from habitree.decision.mdp.action_selection import compute_entropy
from habitree.decision.mdp.incremental_backup import Graph, compute_expectation
from habitree.decision.mdp.kernels import Array, compile_kernel, grow_array, kernel, no_alloc_kernel
from habitree.decision.mdp.q_table import find_best_value
from habitree.decision.mdp.transition_model import TERMINAL, Estimator, TransitionModel
from habitree.domains.learnt import Rows, Table, Tables

DEFAULT_TOLERANCE = 0.02
FOCUS_MIDPOINT, FOCUS_STEEPNESS = 50, 0.25  # S0 and σ of the thesis's equation 6.10


class ValueIteration(ModelBased):
    """Q(s,a) = R(s,a) + γ Σ P(s'|s,a) max Q(s',·), or with `backup: max` the larger of the two terms.

    Sweeps continue until no value changes by more than `tolerance`, or until the budget, which is checked between
    sweeps, is spent. With `focus`, they cover only the most visited states. Without `keep`, the values are reset after
    each decision.
    """

    storage_kind = "GoalDirected"
    settings_section = "model"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.observes_situations = not setup.actions
        self._visit_counts = np.zeros(16)
        self._has_values = False
        table, rows = self.table, np.zeros(1, np.int64)
        compile_kernel(select_most_visited, self._visit_counts, False)
        arrays = table.graph, table.values, table.action_counts, table.state_values, rows
        self._sweep_kernel = compile_kernel(_run_sweeps, *arrays, 0.0, 0.0, False, 0.0, 0)

    def _create_table(self) -> TransitionModel:
        settings = self.parameters
        estimator = {
            "fading": Estimator(decay=1 - 1 / settings.memory, reward=settings.reward),
            "strength": Estimator(learning_rate=settings.alpha, reward=settings.reward),
            "window": Estimator(window=settings.window, reward=settings.reward),
        }[settings.estimate]
        return TransitionModel(estimator, settings.initial, len(self.setup.actions))

    def observe_situation(self, situation: Situation) -> None:
        self.table.register_actions(situation.state, situation.actions())

    def think(self, situation: Situation) -> None:
        table, settings, backup_count = self.table, self.parameters, 0
        if len(self._visit_counts) < len(table.rows):
            self._visit_counts = grow_array(self._visit_counts, len(table.rows))
        rows, has_converged = select_most_visited(self._visit_counts[: len(table.rows)], settings.focus), False
        tolerance = settings.tolerance or DEFAULT_TOLERANCE
        while not has_converged and (max_backups := situation.budget.get_effort_allowance(backup_count)):
            new_backups, has_converged = self._sweep_kernel(
                table.graph, table.values, table.action_counts, table.state_values, rows,
                self.gamma, table.initial, settings.backup == "max", tolerance, max_backups,
            )  # fmt: skip
            backup_count += new_backups
        self.effort += backup_count
        self._has_values = True

    def values(self, state: Hashable, actions: Sequence[Hashable]) -> Array:
        return self.table.get_values(state, actions)

    def learn(self, experience: Experience) -> None:
        table, (row, column, target) = self.table, self._get_indices(experience)
        self.change = table.add_sample(row, column, experience.reward, target)
        if row >= len(self._visit_counts):
            self._visit_counts = grow_array(self._visit_counts, row + 1)
        self._visit_counts[row] += 1
        if self._has_values and not self.parameters.keep:
            table.values.fill(np.nan)
            self._has_values = False

    def remember(self) -> Tables:
        visits = zip(list(self.table.rows)[1:], self._visit_counts[1:].tolist(), strict=False)
        return {**self.table.remember(), **serialize_model(self.table), "visits": Table(("state", "count"), visits)}

    def recall(self, rows: Rows) -> None:
        self.table.recall(rows)
        load_model(self.table, rows)
        self._visit_counts, self._has_values = grow_array(self._visit_counts, len(self.table.rows)), True
        for state, count in rows["visits"]:
            self._visit_counts[self.table.get_row(state)] = count


@kernel
def select_most_visited(visits: Array, focus: bool) -> Array:
    """Return the rows to back up, in ascending order. `visits` has a count for each row, the terminal row included.

    With `focus`, these are the N most visited of the n states: N = ((1 - ω) + ω Rc) n, where
    Rc = H(visit frequencies) / log2 n and ω = 1 / (1 + exp(-σ (n - S0))).
    """
    state_count, row_count, total = len(visits) - 1, len(visits) - 1, visits.sum()
    if focus and state_count > 1 and total > 0:
        weight = 1 / (1 + np.exp(-FOCUS_STEEPNESS * (state_count - FOCUS_MIDPOINT)))
        fraction = 1 - weight + weight * compute_entropy(visits / total) / np.log2(state_count)
        row_count = min(state_count, max(1, round(fraction * state_count)))
    low, high = 0, int(total) + 1  # bisect for the highest visit count that `row_count` states reach
    while high - low > 1 and row_count < state_count:
        middle = (low + high) // 2
        low, high = (middle, high) if _count_at_least(visits, middle) >= row_count else (low, middle)
    rows, size, tie_count = np.empty(row_count, np.int64), 0, row_count - _count_at_least(visits, low + 1)
    for row in range(1, state_count + 1):
        if visits[row] > low or (visits[row] == low and tie_count > 0):
            rows[size], size, tie_count = row, size + 1, tie_count - (visits[row] == low)
    return rows


@no_alloc_kernel
def _count_at_least(visits: Array, threshold: int) -> int:
    count = 0
    for row in range(len(visits)):
        count += visits[row] >= threshold
    return count


@no_alloc_kernel
def _run_sweeps(
    graph: Graph, values: Array, action_counts: Array, state_values: Array, rows: Array,
    gamma: float, initial: float, use_max: bool, tolerance: float, max_backups: int,
) -> tuple[int, bool]:  # fmt: skip
    """Run whole sweeps until `max_backups` is reached. Return the backup count, and whether the values converged."""
    for row in range(TERMINAL + 1, len(values)):
        state_values[row] = find_best_value(values, action_counts, row, initial)
    backup_count, stride = 0, graph.rewards.shape[1]
    while backup_count < max_backups:
        max_change = 0.0
        for row in rows:
            for column in range(stride - 1):
                reward = graph.rewards[row, column]
                if reward > -np.inf:
                    future = gamma * compute_expectation(graph, state_values, row * stride + column)
                    value, old_value = max(reward, future) if use_max else reward + future, values[row, column]
                    max_change = max(max_change, abs(value - (initial if np.isnan(old_value) else old_value)))
                    values[row, column], backup_count = value, backup_count + 1
            state_values[row] = find_best_value(values, action_counts, row, initial)
        if max_change <= tolerance:
            return backup_count, True
    return backup_count, False
