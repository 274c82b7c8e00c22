"""The base class of the model-based experts, which plan with a learnt transition model."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from habitree.decision.budget import Budget
from habitree.decision.expert import Experience, Setup
from habitree.decision.mdp import outcome_statistics as stats
from habitree.decision.mdp.incremental_backup import Graph, compute_expectation
from habitree.decision.mdp.kernels import Array, inline_kernel, kernel
from habitree.decision.mdp.transition_model import TERMINAL, Estimator, TransitionModel, get_outcome_span
from habitree.decision.value_expert import Valuer


class ModelBased(Valuer):
    """`learn` updates only the transition model in `table`. The values are updated by the next call of `think`."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.table = self._create_table()

    def _create_table(self) -> TransitionModel:
        return TransitionModel(Estimator(), None, len(self.setup.actions))

    def enable_output(self, output: str) -> bool:
        """If no temperature is set, use the habit's softmax, so that the two experts' probabilities are comparable."""
        if output == "probabilities" and "temperature" not in self.parameters.model_fields_set:
            self.selection_rule = self.setup.settings.habit.temperature, self.setup.settings.habit.relative, 0.0
        return True

    def variances(self, state: Hashable, actions: Sequence[Hashable]) -> Array:
        """Return the variance of the sample mean of r + γ V(s'), with a prior error of 1, plus `planner_noise`."""
        table, (_, row, columns) = self.table, self.table.register_actions(state, actions)
        noise = self.setup.settings.arbitration.planner_noise
        return _compute_variances(table.graph, table.statistics, table.state_values, row, columns, self.gamma) + noise

    def search_action_value(self, state: Hashable, action: Hashable, depth: int) -> float | None:
        """Return the value of `action` in `state` over a horizon of `depth` steps, or None if it is untried there."""
        table, (row, column) = self.table, self.table.get_cell(state, action)
        if not table.pair_counts.item(row, column):
            return None
        value, backup_count = _search_to_depth(table.graph, row, column, depth, self.gamma)
        self.effort += backup_count
        return value

    def _run_backups(self, budget: Budget, backup_kernel: Callable[..., int], *arguments: Any) -> None:
        """Call `backup_kernel(*arguments, max_backups)` until it returns a lower count or `budget` is spent."""
        total = 0
        while max_backups := budget.get_effort_allowance(total):
            backup_count = backup_kernel(*arguments, max_backups)
            total += backup_count
            if backup_count < max_backups:
                break
        self.effort += total

    def _get_indices(self, experience: Experience) -> tuple[int, int, int]:
        """Return the table indices of `experience`: the state's row, the action's column, and the next state's row."""
        row, column = self.table.get_cell(experience.state, experience.action)
        return row, column, TERMINAL if experience.terminated else self.table.get_row(experience.next_state)


@inline_kernel
def compute_q_value(graph: Graph, values: Array, row: int, column: int, gamma: float) -> float:
    """Return Q(s,a) = R(s,a) + γ Σ P(s'|s,a) V(s'), for the state in `row` and the action in `column`."""
    reward: float = graph.rewards[row, column]
    return reward + gamma * compute_expectation(graph, values, row * graph.rewards.shape[1] + column)


@kernel
def _compute_variances(graph: Graph, statistics: Array, values: Array, row: int, columns: Array, gamma: float) -> Array:
    variances = np.empty(len(columns))
    for index, column in enumerate(columns):
        start, end = get_outcome_span(graph, row, column)
        mean = mean_square = sample_count = 0.0
        for outcome in range(start, end):
            value = statistics[outcome, stats.REWARD] + gamma * values[graph.targets[outcome]]
            mean += graph.probabilities[outcome] * value
            mean_square += graph.probabilities[outcome] * value**2
            sample_count += statistics[outcome, stats.SAMPLE_COUNT]
        variances[index] = (1 + sample_count * max(mean_square - mean**2, 0.0)) / (1 + sample_count) ** 2
    return variances


@kernel
def _search_to_depth(graph: Graph, row: int, column: int, depth: int, gamma: float) -> tuple[float, int]:
    """Collect the reachable states breadth first, then apply backward induction. Return the value and backup count."""
    state_count, action_count, size = len(graph.rewards), graph.rewards.shape[1] - 1, 0
    reached, visited = np.empty(state_count, np.int64), np.zeros(state_count, np.bool_)
    level_ends = np.zeros(depth, np.int64)
    for level in range(1, depth):
        for state in np.array([row]) if level == 1 else reached[level_ends[level - 2] : level_ends[level - 1]]:
            for action in range(column, column + 1) if level == 1 else range(action_count):
                start, end = get_outcome_span(graph, state, action)
                for target in graph.targets[start:end]:
                    if not visited[target]:
                        reached[size], visited[target], size = target, True, size + 1
        level_ends[level] = size
    values, backup_count = np.zeros(state_count), 1
    for level in range(depth - 1, 0, -1):
        next_values, values = values, np.zeros(state_count)
        for state in reached[: level_ends[level]]:
            best_value = -np.inf
            for action in range(action_count):
                if graph.rewards[state, action] > -np.inf:
                    best_value = max(best_value, compute_q_value(graph, next_values, state, action, gamma))
                    backup_count += 1
            values[state] = best_value if best_value > -np.inf else 0.0
    return compute_q_value(graph, values, row, column, gamma), backup_count
