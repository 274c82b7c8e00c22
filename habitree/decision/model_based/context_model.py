"""The transition model of one context. A context is a period in which the world's dynamics are stationary."""

from collections.abc import Hashable, Iterator
from copy import copy
from typing import Self

import numpy as np

from habitree.decision.mdp import outcome_statistics as stats
from habitree.decision.mdp.incremental_backup import Graph, UpdateQueue, enqueue_state
from habitree.decision.mdp.kernels import Array, grow_array
from habitree.decision.mdp.transition_model import TERMINAL, Estimator, TerminalState, TransitionModel, update_estimates

NO_ACTION_ID = 0  # of a pair that has never been allowed or executed
WITHDRAWN = np.inf  # the absence count of an action that is excluded from planning

PAIR = np.dtype(
    [
        ("action_id", "i8"),  # the same in all states
        ("execution_count", "f8"),
        ("absence_count", "f8"),  # the consecutive decisions in which the action was not allowed, or WITHDRAWN
        ("reward", "f8"),  # the posterior mean
        ("future_value", "f8"),  # γ Σ P(s') V(s'), for s' ≠ s
        ("self_loop", "f8"),  # P(s)
        ("is_current", "?"),  # whether the last three are up to date
    ],
    align=True,
)
STATE = np.dtype(
    [
        ("arrival_count", "f8"),
        ("arrival_reward", "f8"),  # the mean reward of the transitions into the state
        ("rise_score", "f8"),  # the CUSUM statistics of those rewards
        ("fall_score", "f8"),
        ("absence_score", "f8"),  # as the ABSENCE_SCORE of an outcome, over all transitions into a terminal state
        ("propagated_value", "f8"),  # the value at the last invalidation of the predecessors
        ("executed_column", "i8"),  # of the last executed action
        ("greedy_column", "i8"),  # at the last query or revision
        ("is_revised", "?"),  # whether planning has found a better action since the last query
        ("is_terminal", "?"),
        ("is_unverified", "?"),  # whether the state has not been visited since a change
    ],
    align=True,
)
PROGRESS = np.dtype(
    [
        ("step_count", "f8"),
        ("pair_count", "f8"),  # the pairs that have an action ID
        ("stagnation_count", "f8"),  # incremented by each new outcome, and halved by each new state
    ]
)


class ContextModel(TransitionModel):
    """A transition model with exponentially decaying counts.

    Args:
        memory: The time constant of the decay, in executions of a state-action pair.
        context_id: The ID of the context.

    Attributes:
        pairs: A `PAIR` record for each row and column.
        states: A `STATE` record for each row.
        progress: One `PROGRESS` record.
    """

    def __init__(self, memory: float, context_id: int = 0) -> None:
        self.pairs: Array = np.zeros((0, 0), PAIR)
        self.states: Array = np.zeros(0, STATE)
        self.progress: Array = np.zeros(1, PROGRESS)
        super().__init__(Estimator(decay=1 - 1 / memory))
        self.states["is_terminal"][TERMINAL], self.context_id = True, context_id

    def copy_context(self, context_id: int) -> Self:
        """Return an independent copy with the ID `context_id`."""
        clone = copy(self)
        for key, value in vars(self).items():
            if isinstance(value, np.ndarray | dict):
                setattr(clone, key, value.copy())
            elif isinstance(value, Graph | UpdateQueue):
                setattr(clone, key, type(value)(*map(np.copy, value)))
        clone._columns, clone.context_id = [dict(columns) for columns in self._columns], context_id
        clone._reserve_outcomes(0)
        return clone

    def add_state(self, state: Hashable, value: float) -> int:
        """Return the row of `state`. If it is new and not terminal, it gets the initial `value`."""
        if (row := self.rows.get(state)) is None:
            row, is_terminal = self.get_row(state), type(state) is TerminalState
            self.states["is_terminal"][row] = is_terminal
            self.progress["stagnation_count"] /= 2
            self.state_values[row] = self.states["propagated_value"][row] = 0.0 if is_terminal else value
        return row

    def count_absences(self, row: int, allowed_columns: Array, threshold: float) -> None:
        """Count an absence for each action of `row` outside `allowed_columns`, and withdraw it at `threshold`."""
        if len(allowed_columns) < (column_count := len(self._columns[row])):
            absences = self.pairs["absence_count"][row, :column_count]
            absences += 1
            absences[allowed_columns] = 0
            absences[absences >= threshold] = WITHDRAWN

    def get_outcomes(self, row: int, column: int) -> range:
        """Return the outcome indices of the pair (`row`, `column`)."""
        pair = row * self.graph.rewards.shape[1] + column
        return range(self.graph.starts.item(pair), self.graph.ends.item(pair))

    def iterate_incoming(self, target: int) -> Iterator[tuple[int, int, int]]:
        """Yield the row, column and outcome index of each transition into the row `target`."""
        for row in self.iterate_predecessors(target):
            for column in self._columns[row].values():
                for outcome in self.get_outcomes(row, column):
                    if self.graph.targets.item(outcome) == target and self.statistics.item(outcome, stats.WEIGHT):
                        yield row, column, outcome

    def clear_outcomes(self, row: int, column: int, outcome: int | None = None) -> None:
        """Clear the `outcome` of the pair (`row`, `column`), or by default all. A pair without any is untried."""
        self.statistics[self.get_outcomes(row, column) if outcome is None else outcome] = 0.0
        self.pair_counts[row, column] = update_estimates(self.graph, self.statistics, row, column)
        self.pairs["execution_count"][row, column] *= self.pair_counts[row, column] > 0
        enqueue_state(self.queue, row)

    def reset_values(self, value: float) -> None:
        """Set each non-terminal state to `value`, and invalidate all cached action values."""
        self.state_values[:] = self.states["propagated_value"] = np.where(self.states["is_terminal"], 0.0, value)
        self.pairs["is_current"] = False

    def _grow_arrays(self, row_count: int, column_count: int) -> None:
        super()._grow_arrays(row_count, column_count)
        self.pairs, self.states = grow_array(self.pairs, *self.values.shape), grow_array(self.states, len(self.values))
