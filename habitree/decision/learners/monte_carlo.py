"""First-visit Monte Carlo control."""

from collections import Counter
from collections.abc import Hashable

from habitree.decision.expert import Experience, Setup
from habitree.decision.learners.model_free_base import TabularLearner
from habitree.decision.learners.serialization import load_pending, serialize_pending
from habitree.domains.learnt import Rows, Table, Tables


class MonteCarlo(TabularLearner):
    """Q(s,a) is the mean of the returns Σ γ^k r that followed the first (s,a) of each episode.

    An episode that is truncated, or reaches `horizon` steps, bootstraps from the best value of its last state.
    """

    storage_kind = "MonteCarlo"
    settings_section = "monte_carlo"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._episode: list[Experience] = []
        self._return_counts: Counter[tuple[Hashable, Hashable]] = Counter()

    def learn(self, experience: Experience) -> None:
        if self._episode and self._episode[-1].next_state != experience.state:
            self.restart()
        self._episode.append(experience)
        if experience.terminated or len(self._episode) >= self.parameters.horizon:
            self.restart()

    def restart(self) -> None:
        if not self._episode:
            return
        episode, self._episode = self._episode, []
        discounted_return = 0.0 if episode[-1].terminated else self.table.get_best_value(episode[-1].next_state)
        first_returns = {}
        for step in reversed(episode):
            discounted_return = first_returns[step.state, step.action] = step.reward + self.gamma * discounted_return
        for pair, first_return in first_returns.items():
            self._return_counts[pair] += 1
            self._update_value(*pair, first_return, max(1 / self._return_counts[pair], self.parameters.alpha))

    def remember(self) -> Tables:
        counts = dict(self._return_counts).items()
        returns = Table(("state", "action", "count"), ((*pair, count) for pair, count in counts))
        return {**super().remember(), **serialize_pending(self._episode), "returns": returns}

    def recall(self, rows: Rows) -> None:
        super().recall(rows)
        self._return_counts.update({(state, action): count for state, action, count in rows["returns"]})
        for experience in load_pending(rows):
            self.learn(experience)
