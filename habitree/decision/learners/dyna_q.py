"""Dyna-Q: Q-learning that also learns from transitions simulated with a learnt model."""

import numpy as np

from habitree.decision.expert import Experience, Setup
from habitree.decision.learners.q_learning import QLearning, update_q_value
from habitree.decision.learners.serialization import load_model, serialize_model
from habitree.decision.mdp import outcome_statistics as stats
from habitree.decision.mdp.action_selection import sample_index
from habitree.decision.mdp.incremental_backup import Graph
from habitree.decision.mdp.kernels import Array, grow_array, no_alloc_kernel, signed
from habitree.decision.mdp.transition_model import TERMINAL, Estimator, TransitionModel, get_outcome_span
from habitree.domains.learnt import Rows, Tables


class DynaQ(QLearning):
    """After each real transition, simulates `steps` more: a visited pair (s,a), and a sampled outcome."""

    storage_kind = "DynaQ"
    settings_section = "dyna_q"
    table: TransitionModel

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._pairs, self._pair_count = np.zeros((16, 2), np.int64), 0
        self._random = np.random.default_rng(setup.random.getrandbits(64))

    def _create_table(self) -> TransitionModel:
        return TransitionModel(Estimator(), self.parameters.initial, len(self.setup.actions))

    def learn(self, experience: Experience) -> None:
        super().learn(experience)
        table, step_count = self.table, self.parameters.steps
        row, column = table.get_cell(experience.state, experience.action)
        if not table.pair_counts[row, column]:
            self._pairs = grow_array(self._pairs, self._pair_count + 1, 0)
            self._pairs[self._pair_count], self._pair_count = (row, column), self._pair_count + 1
        target = TERMINAL if experience.terminated else table.get_row(experience.next_state)
        table.add_sample(row, column, experience.reward, target)
        _replay_transitions(
            table.graph, table.statistics, table.values, table.action_counts, self._pairs[: self._pair_count],
            self._random.random((step_count, 2)), self.alpha, self.gamma, table.initial,
        )  # fmt: skip
        self.effort += step_count

    def remember(self) -> Tables:
        return {**super().remember(), **serialize_model(self.table)}

    def recall(self, rows: Rows) -> None:
        super().recall(rows)
        load_model(self.table, rows)
        pairs = np.argwhere(self.table.pair_counts)
        self._pairs, self._pair_count = np.vstack([pairs, self._pairs]), len(pairs)


@no_alloc_kernel
def _replay_transitions(
    graph: Graph, statistics: Array, values: Array, action_counts: Array, pairs: Array, samples: Array,
    alpha: float, gamma: float, initial: float,
) -> None:  # fmt: skip
    for step in range(len(samples)):
        pair_index = int(samples[step, 0] * len(pairs))
        row, column = pairs[pair_index, 0], pairs[pair_index, 1]
        start, end = get_outcome_span(graph, row, column)
        outcome = start + sample_index(graph.probabilities[start:end], samples[step, 1])
        reward, target = statistics[outcome, stats.REWARD], signed(graph.targets[outcome])
        update_q_value(values, action_counts, row, column, reward, target, alpha, gamma * (target != TERMINAL), initial)
