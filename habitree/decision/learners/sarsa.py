"""SARSA: on-policy TD control, whose values include the cost of exploration."""

from habitree.decision.expert import Experience
from habitree.decision.learners.model_free_base import TabularLearner
from habitree.decision.learners.serialization import load_pending, serialize_pending
from habitree.domains.learnt import Rows, Tables


class Sarsa(TabularLearner):
    """Q(s,a) += α (r + γ Q(s',a') - Q(s,a)), where a' is the next executed action, whichever expert chose it.

    The update is therefore deferred until the next transition. If an episode is truncated, a' is the greedy action.
    """

    storage_kind = "Sarsa"
    settings_section = "sarsa"
    _pending: Experience | None = None

    def learn(self, experience: Experience) -> None:
        if self._pending and self._pending.next_state == experience.state:
            self._apply_update(self._pending, self.table.get_value(experience.state, experience.action))
        self.restart()
        self._pending = experience
        if experience.terminated:
            self._apply_update(experience, 0.0)

    def restart(self) -> None:
        if self._pending:
            self._apply_update(self._pending, self.table.get_best_value(self._pending.next_state))

    def remember(self) -> Tables:
        return {**super().remember(), **serialize_pending([self._pending])}

    def recall(self, rows: Rows) -> None:
        super().recall(rows)
        self._pending = next(load_pending(rows), None)

    def _apply_update(self, pending: Experience, next_value: float) -> None:
        target = pending.reward + self.gamma * next_value
        self._update_value(pending.state, pending.action, target, self.parameters.alpha)
        self._pending = None
