"""The state that a plan predicts, updated incrementally as its steps finish."""

from collections.abc import Container

from habitree.domains.logic.state import GroundAtom, State
from habitree.domains.plans.plan import Plan
from habitree.domains.plans.progress import PlanProgress


class ExpectedState:
    """The facts that `plan` predicts after the finished prefix of its steps."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._state, self._step_count = plan.start.copy(), 0
        self._deviations: set[tuple[GroundAtom, float]] = set()

    def apply_finished_steps(self, progress: PlanProgress) -> None:
        """Apply the predicted changes of the steps that have joined the finished prefix."""
        for index in range(self._step_count, progress.prefix_length):
            self._state.apply_changes(self.plan.analyses[index].prediction.changes)
        self._step_count = max(self._step_count, progress.prefix_length)

    def is_as_predicted(self, progress: PlanProgress, facts: State) -> bool:
        """Return whether only a prefix has finished, with the predicted result, so that the rest of the plan holds."""
        is_prefix = self._step_count == progress.prefix_length and not progress.out_of_order
        return is_prefix and not progress.is_complete and facts.fingerprint == self._state.fingerprint

    def update_deviations(self, facts: State, names: Container[str]) -> bool:
        """Return whether the deviation of the values `names` from the prediction has changed since the last call."""
        differing = () if facts.fingerprint == self._state.fingerprint else self._state.items() ^ facts.items()
        previous, self._deviations = self._deviations, {item for item in differing if item[0][0] in names}
        return self._deviations != previous
