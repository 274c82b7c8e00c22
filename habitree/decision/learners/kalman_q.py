"""Kalman Q-learning: action values with an estimate of their uncertainty."""

from collections.abc import Hashable, Sequence

import numpy as np

from habitree.common.errors import LimitError
from habitree.decision.expert import Experience, Setup
from habitree.decision.learners.model_free_base import TabularLearner
from habitree.decision.mdp.kernels import Array, grow_array
from habitree.decision.mdp.q_table import Cell, QTable
from habitree.domains.learnt import Rows, Table, Tables

MAX_PAIRS = 2_048  # state-action pairs in a full covariance matrix


class KalmanQ(TabularLearner):
    """Q is the hidden state of a Kalman filter that observes r = Q(s,a) - γ Q(s',a*) + noise.

    a* is the best tried action. At each step, the process noise is added to the covariance P. Then, with h the
    coefficients of the observation equation and δ its error, K = P h / (h' P h + observation noise), Q += K δ and
    P -= K h' P. The diagonal form stores no covariance between values, and updates only Q(s,a); the variance of
    Q(s',a*) then counts as observation noise.
    """

    storage_kind = "KalmanQ"
    settings_section = "kalman_q"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._is_full = self.parameters.covariance == "full"
        self._prior_variance: float = self.parameters.variance  # the variance of a value that was never observed
        # P = prior variance * I - reductions. These are indexed by table cell, or by pair index in the full form.
        self._reductions = np.zeros((0, 0))
        self._pair_indices: dict[Cell, int] = {}

    def _create_table(self) -> QTable:
        return QTable(self.parameters.initial or 0.0, len(self.setup.actions))

    def variances(self, state: Hashable, actions: Sequence[Hashable]) -> Array:
        _, row, columns = self.table.register_actions(state, actions)
        reductions: Array
        if self._is_full:
            indices = [self._pair_indices.get((row, column)) for column in columns.tolist()]
            reductions = np.array([0.0 if index is None else self._reductions[index, index] for index in indices])
        else:
            reductions = self._get_diagonal()[row].take(columns)
        return self._prior_variance - reductions

    def learn(self, experience: Experience) -> None:
        state, action, reward, next_state, terminated, _, _ = experience
        table, gamma = self.table, 0.0 if terminated else self.gamma
        cell, next_value = table.get_cell(state, action), table.get_best_value(next_state)
        value, next_row = table.get_value(state, action), table.get_row(next_state)
        next_values = table.values[next_row].tolist()
        next_cell = (next_row, next_values.index(next_value)) if gamma and next_value in next_values else None
        self._prior_variance += self.parameters.process_noise
        noise = self.parameters.observation_noise + (0.0 if next_cell else gamma**2 * self._prior_variance)
        table.values[cell] = value
        update_filter = self._update_full if self._is_full else self._update_diagonal
        update_filter(cell, next_cell, gamma, reward + gamma * next_value - value, noise)
        self.change = abs(table.values.item(cell) - value)

    def remember(self) -> Tables:
        """A full covariance is stored as one row per pair, with its reductions against all pairs in index order."""
        table, indices = self.table, dict(self._pair_indices)
        if self._is_full:
            matrix = self._reductions[: len(indices), : len(indices)].copy()
            pairs = ((pair, indices.get(table.get_cell(*pair))) for pair in table.iterate_cells())
            rows = ((*pair, matrix.item(i, i), i, matrix[i].tobytes()) for pair, i in pairs if i is not None)
        else:
            rows = ((*entry, None, None) for entry in table.iterate_cells(self._get_diagonal()) if entry[2])
        reductions = Table(("state", "action", "reduction", "number", "against all"), rows)
        prior = Table(("variance",), [(self._prior_variance,)])
        return {**super().remember(), "drift": prior, "reductions": reductions}

    def recall(self, rows: Rows) -> None:
        super().recall(rows)
        [(self._prior_variance,)], stored_rows = rows["drift"] or [(self._prior_variance,)], rows["reductions"]
        cells = [self.table.get_cell(state, action) for state, action, *_ in stored_rows]
        if not self._is_full:
            for cell, row in zip(cells, stored_rows, strict=True):
                self._get_diagonal()[cell] = row[2]
            return
        tried_cells = [(row, column) for row, column in np.argwhere(~np.isnan(self.table.values)).tolist()]
        self._pair_indices = {cell: index for index, cell in enumerate(dict.fromkeys([*cells, *tried_cells]))}
        self._check_size()
        self._reductions, stored_indices = np.zeros((len(self._pair_indices),) * 2), [row[3] for row in stored_rows]
        for index, (_, _, reduction, _, row_bytes) in enumerate(stored_rows):
            if row_bytes:
                self._reductions[index, : len(stored_indices)] = np.frombuffer(row_bytes)[stored_indices]
            self._reductions[index, index] = reduction

    def _check_size(self) -> None:
        if len(self._pair_indices) > MAX_PAIRS:
            raise LimitError(f"a full covariance holds at most {MAX_PAIRS:,} values; use `covariance: diagonal`")

    def _update_diagonal(self, cell: Cell, next_cell: Cell | None, gamma: float, error: float, noise: float) -> None:
        reductions = self._get_diagonal()
        variance, coefficient = self._prior_variance - reductions.item(cell), 1 - gamma * (next_cell == cell)
        if next_cell and next_cell != cell:
            noise += gamma**2 * (self._prior_variance - reductions.item(next_cell))
        gain = variance * coefficient / (variance * coefficient**2 + noise)
        self.table.values[cell] += gain * error
        reductions[cell] += gain * coefficient * variance
        self.effort += 1

    def _update_full(self, cell: Cell, next_cell: Cell | None, gamma: float, error: float, noise: float) -> None:
        index = self._pair_indices.setdefault(cell, len(self._pair_indices))
        self._check_size()
        pair_count = len(self._pair_indices)
        self._reductions = grow_array(self._reductions, pair_count, pair_count)
        reductions, coefficients = self._reductions[:pair_count, :pair_count], np.zeros(pair_count)
        coefficients[index] = 1
        if next_cell:
            coefficients[self._pair_indices[next_cell]] -= gamma
        nonzero = np.flatnonzero(coefficients)
        covariances = self._prior_variance * coefficients - coefficients[nonzero] @ reductions[nonzero]  # P h
        gains = covariances / (covariances[nonzero] @ coefficients[nonzero] + noise)
        self.table.values[tuple(zip(*self._pair_indices, strict=True))] += gains * error
        reductions += np.outer(gains, covariances)
        self.effort += pair_count

    def _get_diagonal(self) -> Array:
        if self._reductions.shape != self.table.values.shape:
            self._reductions = grow_array(self._reductions, *self.table.values.shape)
        return self._reductions
