"""R-max: optimism in the face of uncertainty. An unknown action is assumed to have the maximum possible value."""

from collections.abc import Hashable, Sequence

import numpy as np

from habitree.decision.budget import Budget
from habitree.decision.expert import Experience, Setup, Situation
from habitree.decision.learners.model_based_base import ModelBased, compute_q_value
from habitree.decision.learners.serialization import load_model, serialize_model
from habitree.decision.mdp.incremental_backup import Graph, enqueue_state, process_queue
from habitree.decision.mdp.kernels import Array, compile_kernel, kernel
from habitree.decision.mdp.transition_model import TERMINAL
from habitree.domains.learnt import Rows, Table, Tables


class OptimisticPlanner(ModelBased):
    """Plans as if an action executed fewer than `min_visits` times had the value `max_reward` / (1 - γ)."""

    def __init__(self, setup: Setup, min_visits: int, max_reward: float, tolerance: float) -> None:
        super().__init__(setup)
        self.observes_situations = not setup.actions
        self._min_visits, self._max_reward, self._tolerance = min_visits, max_reward, tolerance
        self._known_counts: dict[int, int] = {TERMINAL: 0}  # the number of known actions, by row
        arrays = self.table.graph, self.table.queue, self.table.state_values, self.table.policy
        self._backup_kernel = compile_kernel(process_queue, *arrays, 0.0, 0.0, 0.0, 0)

    @property
    def _max_value(self) -> float:
        return max(self._max_reward, self._max_reward / (1 - self.gamma))

    def observe_situation(self, situation: Situation) -> None:
        self._update_floor(self.table.register_actions(situation.state, situation.actions())[1])

    def think(self, situation: Situation) -> None:
        self.observe_situation(situation)
        self._update_values(situation.budget, self._tolerance * (1 - self.gamma) * (abs(self._max_value) or 1), 0.0)

    def values(self, state: Hashable, actions: Sequence[Hashable]) -> Array:
        table, (_, row, columns) = self.table, self.table.register_actions(state, actions)
        arrays = table.graph, table.pair_counts, table.state_values
        values, backup_count = _compute_q_values(*arrays, row, columns, self.gamma, self._min_visits, self._max_value)
        self.effort += backup_count
        return values

    def remember(self) -> Tables:
        max_reward = Table(("reward",), [(self._max_reward,)])
        return {**self.table.remember(), **serialize_model(self.table), "best": max_reward}

    def recall(self, rows: Rows) -> None:
        self.table.recall(rows)
        load_model(self.table, rows)
        self._max_reward = max([self._max_reward, *(reward for (reward,) in rows["best"])])
        is_known = self.table.pair_counts[: len(self.table.rows)] >= self._min_visits
        self._known_counts = dict(enumerate(is_known.sum(1).tolist()))
        for row in range(len(is_known)):
            self._update_floor(row)

    def _update_values(self, budget: Budget, absolute_tolerance: float, relative_tolerance: float) -> None:
        """Back up the stale states and, transitively, their predecessors."""
        arrays = self.table.graph, self.table.queue, self.table.state_values, self.table.policy
        self._run_backups(budget, self._backup_kernel, *arrays, self.gamma, absolute_tolerance, relative_tolerance)

    def _record_transition(self, row: int, column: int, reward: float, target: int) -> None:
        self.change = self.table.add_sample(row, column, reward, target)
        became_known = self.table.pair_counts.item(row, column) == self._min_visits
        self._known_counts[row] = self._known_counts.get(row, 0) + became_known
        stale_rows = [row, target]
        if reward > self._max_reward:
            self._max_reward, stale_rows = reward, [*self._known_counts, target]
        for stale_row in stale_rows:
            self._update_floor(stale_row)

    def _update_floor(self, row: int) -> None:
        """Give the state in `row` the maximum value while any of its actions is unknown."""
        table, known_count = self.table, self._known_counts.setdefault(row, 0)
        floor = self._max_value if not known_count or known_count < table.action_counts.item(row) else -np.inf
        if row != TERMINAL and floor != table.floors.item(row):
            table.floors[row] = floor
            enqueue_state(table.queue, row)


class RMax(OptimisticPlanner):
    """An action is known after `visits` executions, and its model is then frozen.

    R-max is the larger of `max_reward` and the largest observed reward.
    """

    storage_kind = "RMax"
    settings_section = "r_max"

    def __init__(self, setup: Setup) -> None:
        settings = setup.settings.r_max
        super().__init__(setup, settings.visits, settings.max_reward, settings.tolerance)

    def learn(self, experience: Experience) -> None:
        row, column, target = self._get_indices(experience)
        self.change = 0.0
        if self.table.pair_counts.item(row, column) < self._min_visits:
            self._record_transition(row, column, experience.reward, target)


@kernel
def _compute_q_values(
    graph: Graph, counts: Array, values: Array, row: int, columns: Array,
    gamma: float, min_visits: int, max_value: float,
) -> tuple[Array, int]:  # fmt: skip
    q_values, backup_count = np.full(len(columns), max_value), 0
    for index, column in enumerate(columns):
        if counts[row, column] >= min_visits:
            q_values[index], backup_count = compute_q_value(graph, values, row, column, gamma), backup_count + 1
    return q_values, backup_count
