"""Base classes of the model-free learners."""

from collections.abc import Hashable, Sequence

import numpy as np

from habitree.decision.expert import Setup, Situation
from habitree.decision.mdp.action_selection import apply_softmax, sample_index
from habitree.decision.mdp.kernels import Array, compile_kernel, kernel
from habitree.decision.mdp.q_table import QTable, get_action_values, update_value
from habitree.decision.value_expert import Valuer
from habitree.domains.learnt import Rows, Table, Tables


class ModelFree(Valuer):
    """A learner that selects actions without backups, and so can serve as an arbiter's habit.

    If the arbiter needs variances, it tracks (1 + Σ δ²) / (1 + n)² for each action: the variance of the mean of n
    targets with the observed TD errors δ, and a prior of one error of 1.
    """

    plans = False
    _errors: dict[tuple[Hashable, Hashable], tuple[int, float]] | None = None
    _loaded_errors: dict[tuple[Hashable, Hashable], tuple[int, float]] = {}  # saved again even if not tracked

    def is_best(self, state: Hashable, action: Hashable) -> bool:
        """Return whether `action` has been tried in `state`, and no other action has a higher value."""
        raise NotImplementedError

    def enable_output(self, output: str) -> bool:
        if output == "variances":
            self._errors = {}
        return True

    def variances(self, state: Hashable, actions: Sequence[Hashable]) -> Array:
        assert self._errors is not None
        errors = (self._errors.get((state, action), (1, 1.0)) for action in actions)
        return np.array([square_sum / count**2 for count, square_sum in errors])

    def remember(self) -> Tables:
        errors = dict(self._errors or self._loaded_errors).items()
        return {"errors": Table(("state", "action", "count", "squares"), ((*pair, *sums) for pair, sums in errors))}

    def recall(self, rows: Rows) -> None:
        self._loaded_errors = {(state, action): (count, total) for state, action, count, total in rows["errors"]}
        if self._errors is not None:
            self._errors = self._loaded_errors

    def _record_change(self, state: Hashable, action: Hashable, change: float, alpha: float) -> None:
        """Record that Q(`state`, `action`) has changed by `change`, with the learning rate `alpha`."""
        self.change = change
        if self._errors is not None:
            count, square_sum = self._errors.get((state, action), (1, 1.0))
            self._errors[state, action] = count + 1, square_sum + (change / alpha) ** 2


class TabularLearner(ModelFree):
    """Stores Q in `table`. If untried actions have an initial value, it observes which actions each state allows."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.table = self._create_table()
        self.observes_situations = self.parameters.initial is not None and not setup.actions
        arguments = self.table.values, 0, np.zeros(1, np.int64), 0.0, *self.selection_rule, 0.0
        self._select_kernel = compile_kernel(_select_index, *arguments)

    def _create_table(self) -> QTable:
        return QTable(self.parameters.initial, len(self.setup.actions))

    def observe_situation(self, situation: Situation) -> None:
        self.table.register_actions(situation.state, situation.actions())

    def values(self, state: Hashable, actions: Sequence[Hashable]) -> Array:
        return self.table.get_values(state, actions)

    def is_best(self, state: Hashable, action: Hashable) -> bool:
        return self.table.is_best(state, action)

    def propose(self, situation: Situation) -> Hashable | None:
        actions = situation.actions()
        if not actions:
            return None
        table, (temperature, relative, epsilon) = self.table, self.selection_rule
        (_, row, columns), sample = table.register_actions(situation.state, actions), self.setup.random.random()
        index = self._select_kernel(table.values, row, columns, table.initial, temperature, relative, epsilon, sample)
        return actions[index]

    def remember(self) -> Tables:
        return {**super().remember(), **self.table.remember()}

    def recall(self, rows: Rows) -> None:
        super().recall(rows)
        self.table.recall(rows)

    def _update_value(self, state: Hashable, action: Hashable, target: float, alpha: float) -> None:
        """Apply one backup: Q(s,a) += α (target - Q(s,a))."""
        row, column = self.table.get_cell(state, action)
        change = update_value(self.table.values, row, column, target, alpha, self.table.initial)
        self._record_change(state, action, change, alpha)
        self.effort += 1


@kernel
def _select_index(
    values: Array, row: int, columns: Array, initial: float,
    temperature: float, relative: bool, epsilon: float, sample: float,
) -> int:  # fmt: skip
    scores = get_action_values(values, row, columns, initial)
    apply_softmax(scores, temperature, relative, epsilon)
    return sample_index(scores, sample)
