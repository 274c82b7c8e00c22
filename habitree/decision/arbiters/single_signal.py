"""The arbiters of the thesis's chapter 7 that select an expert by one signal."""

from collections.abc import Mapping

from habitree.decision.arbiters.base import Arbiter, Ask, get_first_proposal
from habitree.decision.expert import Experience, Expert, Proposal, Setup, Situation
from habitree.decision.mdp.action_selection import compute_entropy
from habitree.domains.learnt import Rows, Table, Tables


class RewardTrend(Arbiter):
    """Filters the reward by r̄ ← 0.9 r̄ + 0.1 r. Selects a habit while r̄ rises, and otherwise a planner."""

    storage_kind = "RewardTrend"
    _mean_reward = 0.0
    _is_rising = False

    def decide(self, situation: Situation, ask: Ask) -> Proposal | None:
        names = self.rank_experts(lambda name: self.experts[name].plans != self._is_rising)
        reason = "the mean reward is rising" if self._is_rising else "the mean reward is not rising"
        return get_first_proposal(names, situation, ask, reason)

    def learn(self, experience: Experience) -> None:
        previous_mean = self._mean_reward
        self._mean_reward += self.parameters.trend_rate * (experience.reward - previous_mean)
        self._is_rising = self._mean_reward > previous_mean

    def remember(self) -> Tables:
        return {"trend": Table(("mean", "rising"), [(self._mean_reward, self._is_rising)])}

    def recall(self, rows: Rows) -> None:
        [(self._mean_reward, self._is_rising)] = rows["trend"] or [(0.0, False)]


class Entropy(Arbiter):
    """Selects the expert whose action distribution has the lowest entropy. Placed before, it uses cached values."""

    placement = "after"

    def __init__(self, setup: Setup, experts: Mapping[str, Expert]) -> None:
        super().__init__(setup, experts)
        self._valuers = self.valuers("probabilities")

    def decide(self, situation: Situation, ask: Ask) -> Proposal | None:
        if not (actions := situation.actions()):
            return None
        state = situation.state
        names = self.rank_experts(lambda name: -compute_entropy(self._valuers[name].probabilities(state, actions)))
        return get_first_proposal(names, situation, ask, "lowest entropy of the action distribution")
