"""Intrinsic reward: a count-based novelty bonus."""

from collections import Counter
from collections.abc import Hashable

from habitree.decision.expert import Experience
from habitree.domains.learnt import Persistent, Rows, Table, Tables


class NoveltyBonus(Persistent):
    """Adds `scale` / √n to the reward that the experts receive for the nth visit to a state."""

    storage_kind = "Novelty"

    def __init__(self, scale: float) -> None:
        self._scale = scale
        self._visit_counts: Counter[Hashable] = Counter()

    def add_bonus(self, experience: Experience) -> Experience:
        """Count a visit to the next state, and return `experience` with the bonus added to its reward."""
        self._visit_counts[experience.next_state] += 1
        bonus = self._scale / self._visit_counts[experience.next_state] ** 0.5
        return experience._replace(reward=experience.reward + bonus)

    def remember(self) -> Tables:
        return {"arrivals": Table(("state", "count"), dict(self._visit_counts).items())}

    def recall(self, rows: Rows) -> None:
        self._visit_counts.update(dict(rows["arrivals"]))
