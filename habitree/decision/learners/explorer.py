"""The `explorer` expert, whose only reward is a count-based exploration bonus."""

from habitree.decision.expert import Experience, Setup, Situation
from habitree.decision.learners.r_max import OptimisticPlanner

MAX_GAMMA = 0.99
TOLERANCE = 0.01


class Explorer(OptimisticPlanner):
    """Plans toward the least executed actions.

    An action executed n times has the reward 1 / (1 + n), and an untried action has the value 1 / (1 - γ).
    """

    storage_kind = "Explorer"
    settings_section = "explorer"
    ignores_reward = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, min_visits=1, max_reward=1.0, tolerance=TOLERANCE)
        self.gamma = min(self.gamma, MAX_GAMMA)

    def enable_output(self, output: str) -> bool:
        return output == "probabilities" and super().enable_output(output)

    def think(self, situation: Situation) -> None:
        self.observe_situation(situation)
        # The bonuses decay toward zero, so the tolerance is relative.
        self._update_values(situation.budget, 0.0, TOLERANCE * (1 - self.gamma))

    def learn(self, experience: Experience) -> None:
        row, column, target = self._get_indices(experience)
        self._record_transition(row, column, 0.0, target)
        self.table.graph.rewards[row, column] = 1 / (1 + self.table.pair_counts.item(row, column))
