"""Bounds the number of learner states when a sensed value never repeats."""

from collections import defaultdict
from dataclasses import dataclass, field

from habitree.domains.logic.state import Changes, GroundAtom

MAX_UNREPEATED_MEASUREMENTS = 64
MAX_UNREPEATED_PREDICTIONS = 1_024
MAX_DISTINCT_VALUES = 4_096


@dataclass(slots=True)
class _History:
    seen: set[float] = field(default_factory=set)  # up to MAX_DISTINCT_VALUES
    unrepeated: set[float] = field(default_factory=set)  # admitted, and seen once
    predicted: float | None = None
    latest: tuple[float, bool] | None = None  # a value, and whether it was admitted

    def record_occurrence(self, value: float) -> bool:
        """Return whether `value` is admitted."""
        if value in self.seen:
            self.unrepeated.discard(value)
            return True
        if len(self.seen) >= MAX_DISTINCT_VALUES:
            return False
        self.seen.add(value)
        limit = MAX_UNREPEATED_PREDICTIONS if value == self.predicted else MAX_UNREPEATED_MEASUREMENTS
        if len(self.unrepeated) >= limit:
            return False
        self.unrepeated.add(value)
        return True


class ValueFilter:
    """Decides which numeric values are part of a learner's state.

    A value is admitted on its second occurrence. It is admitted on its first while its atom has few unrepeated values:
    MAX_UNREPEATED_PREDICTIONS if an action's effect predicted it, as for a counter, else MAX_UNREPEATED_MEASUREMENTS.
    """

    def __init__(self) -> None:
        self._histories: defaultdict[GroundAtom, _History] = defaultdict(_History)

    def record_prediction(self, changes: Changes) -> None:
        """Record the values that a starting step's effects predict."""
        for atom, value in changes.items():
            if isinstance(value, float):
                self._histories[atom].predicted = value

    def admit_known_value(self, atom: GroundAtom, value: float) -> None:
        """Admit a value that occurs in a recalled state."""
        history = self._histories[atom]
        if len(history.seen) < MAX_DISTINCT_VALUES:
            history.seen.add(value)

    def admit_value(self, atom: GroundAtom, value: float) -> bool:
        """Record that `atom` has `value`, and return whether learners see it. Consecutive equal values count once."""
        history = self._histories[atom]
        if history.latest is None or history.latest[0] != value:
            history.latest = value, history.record_occurrence(value)
        return history.latest[1]
