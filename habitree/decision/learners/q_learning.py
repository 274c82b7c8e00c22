"""Tabular Q-learning, and the `habit` expert: model-free, cheap per decision, and slow to adapt."""

from habitree.decision.expert import Experience, Setup
from habitree.decision.learners.model_free_base import TabularLearner
from habitree.decision.mdp.kernels import Array, compile_kernel, no_alloc_kernel
from habitree.decision.mdp.q_table import find_best_value, update_value


class QLearning(TabularLearner):
    """Q(s,a) += α (r + γ max Q(s',·) - Q(s,a))."""

    storage_kind = "QLearning"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.alpha: float = self.parameters.alpha
        arrays = self.table.values, self.table.action_counts
        self._kernel = compile_kernel(update_q_value, *arrays, 0, 0, 0.0, 0, 0.0, 0.0, 0.0)

    def learn(self, experience: Experience) -> None:
        state, action, reward, next_state, terminated, _, _ = experience
        table, alpha = self.table, self.alpha
        (row, column), next_row = table.get_cell(state, action), table.get_row(next_state)
        gamma = 0.0 if terminated else self.gamma
        change = self._kernel(
            table.values, table.action_counts, row, column, reward, next_row, alpha, gamma, table.initial
        )
        self._record_change(state, action, change, alpha)
        self.effort += 1


class Habit(QLearning):
    """Q-learning that is invariant to the reward scale: its softmax is relative, and its first update uses α = 1."""

    storage_kind = "Habit"
    settings_section = "habit"


@no_alloc_kernel
def update_q_value(
    values: Array, action_counts: Array, row: int, column: int, reward: float, next_row: int,
    alpha: float, gamma: float, initial: float,
) -> float:  # fmt: skip
    """Apply the Q-learning update to `values[row, column]`, and return the magnitude of the change."""
    target = reward + gamma * find_best_value(values, action_counts, next_row, initial)
    return update_value(values, row, column, target, alpha, initial)
