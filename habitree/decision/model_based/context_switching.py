"""Context switching: after a detected change, restore a matching earlier context or create a new one."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from habitree.decision.mdp import outcome_statistics as stats
from habitree.decision.mdp.transition_model import TerminalState
from habitree.decision.model_based.context_model import ContextModel
from habitree.decision.model_based.hyperparameters import PRIOR_COUNT
from habitree.decision.model_based.pooled_statistics import PooledStatistics

MAX_CONTEXTS = 8  # the current one included


class DetectedChange(NamedTuple):
    """The outcome `target` of `action` in `source` `has_vanished`, or else its reward is now about `new_reward`."""

    source: Hashable
    action: Hashable
    target: Hashable
    has_vanished: bool
    old_reward: float
    new_reward: float

    def is_predicted_by(self, context: ContextModel) -> bool:
        """Return whether `context` already models this change."""
        row, target = context.rows.get(self.source), context.rows.get(self.target)
        if row is None:
            return False
        column = context.get_columns(row).get(self.action)
        incoming = [] if target is None else list(context.iterate_incoming(target))
        if self.has_vanished:
            is_tried = column is not None and context.pairs["execution_count"][row, column] > 0
            return is_tried and all(each[:2] != (row, column) for each in incoming)
        outcomes = [each[2] for each in incoming if each[:2] == (row, column)] or [each[2] for each in incoming]
        error = np.abs(context.statistics[outcomes, stats.REWARD] - self.new_reward).min(initial=np.inf)
        return bool(2 * error < abs(self.old_reward - self.new_reward))


class ContextLibrary:
    """The contexts that can be restored.

    Args:
        can_restore: If False, every change creates a new context.

    Attributes:
        earlier: The models of earlier contexts, the most recent last.
    """

    def __init__(self, can_restore: bool) -> None:
        self.earlier: list[ContextModel] = []
        self._can_restore = can_restore
        self._changes: list[DetectedChange] = []  # since the last lasting context
        self._start_step = 0.0  # the step count of the current context when it became current

    def switch_context(self, change: DetectedChange, current: ContextModel, pooled: PooledStatistics) -> ContextModel:
        """Return the most recent context that predicts the recent changes, or else a fork of `current`.

        Changes belong together if they are fewer steps apart than there are state-action pairs.
        """
        step_count, pair_count, _ = current.progress.item(0)
        self._changes = [*(self._changes if step_count - self._start_step < pair_count else ()), change]
        current.statistics[:, stats.ABSENCE_SCORE] = current.states[["rise_score", "fall_score", "absence_score"]] = 0.0
        candidates = self.earlier if self._can_restore else []
        if matches := [model for model in candidates if all(each.is_predicted_by(model) for each in self._changes)]:
            self.earlier.remove(context := matches[-1])
        else:
            context = current.copy_context(1 + max(model.context_id for model in (current, *self.earlier)))
            _discount_evidence(context, pooled)
            _apply_change(context, change)
        if step_count >= pair_count:
            self.earlier = [*self.earlier, current][1 - MAX_CONTEXTS :]
        self._start_step = context.progress["step_count"].item()
        return context


def _discount_evidence(model: ContextModel, pooled: PooledStatistics) -> None:
    """Reduce the counts to the weight of a prior, and make each state worth a visit.

    The next arrival in a state sets the reward of all its incoming outcomes, except those that differed from the rest.
    """
    max_count = PRIOR_COUNT * pooled.totals["concentration"].item()
    for row, column in np.argwhere(model.pair_counts > max_count).tolist():
        model.statistics[model.get_outcomes(row, column), stats.WEIGHT] *= max_count / model.pair_counts[row, column]
        model.pair_counts[row, column] = max_count
    differences = model.statistics[:, stats.REWARD] - model.states["arrival_reward"][model.graph.targets]
    model.statistics[:, stats.SAMPLE_COUNT] = np.abs(differences) > pooled.totals["reward_deviation"]
    model.pairs["execution_count"] = np.minimum(model.pairs["execution_count"], PRIOR_COUNT)
    model.states["is_unverified"], model.states["arrival_count"] = True, 0
    model.progress["step_count"] = 0


def _apply_change(model: ContextModel, change: DetectedChange) -> None:
    """Forget what `change` contradicts. A wall blocks all actions of a state, and a goal moves for all states."""
    cell, target = model.get_cell(change.source, change.action), model.get_row(change.target)
    for row, column, outcome in list(model.iterate_incoming(target)):
        if not change.has_vanished:
            model.statistics[outcome, stats.SAMPLE_COUNT] *= (row, column) != cell
        elif isinstance(change.target, TerminalState):
            model.clear_outcomes(row, column)
        elif row == cell[0]:
            model.clear_outcomes(row, column, outcome)
    if not change.has_vanished and target != cell[0]:  # a former goal may no longer reset the robot
        for column in model.get_columns(target).values():
            model.clear_outcomes(target, column)
