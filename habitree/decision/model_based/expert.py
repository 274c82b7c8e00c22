"""The `model` expert: optimistic planning on a Bayesian model whose prior is learnt from the task."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from habitree.decision.expert import Experience, Setup, Situation
from habitree.decision.learners.model_based_base import ModelBased
from habitree.decision.mdp import outcome_statistics as stats
from habitree.decision.mdp.incremental_backup import NO_INDEX
from habitree.decision.mdp.kernels import Array, compile_kernel
from habitree.decision.mdp.transition_model import TERMINAL, TerminalState
from habitree.decision.model_based import serialization
from habitree.decision.model_based.context_model import NO_ACTION_ID, WITHDRAWN, ContextModel
from habitree.decision.model_based.context_switching import ContextLibrary, DetectedChange
from habitree.decision.model_based.observation import infer_reversals, observe_transition
from habitree.decision.model_based.planning import enqueue_all, run_backups, score_actions
from habitree.decision.model_based.pooled_statistics import PooledStatistics
from habitree.decision.model_based.prior import PRIOR, ROUNDING_ERROR, update_prior
from habitree.domains.learnt import Rows, Tables

DEFAULT_TOLERANCE = 0.75
EVALUATION_TOLERANCE = 1e-3
ABSENCE_FACTOR = 3  # an action is withdrawn after this many times the longest temporary absence


class Model(ModelBased):
    """Q(s,a) = Σ P(s'|s,a) (R(s,a,s') + γ V(s')), where an unobserved outcome has an optimistic value.

    `table` is the model of the current context.
    """

    storage_kind = "Model"
    settings_section = "model"
    table: ContextModel

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        settings, table = self.parameters, self.table
        self.is_exploratory = False  # it obeys `setup.may_explore` itself
        self.context, self.contexts, self.pooled = (
            table.context_id,
            ContextLibrary(settings.contexts),
            PooledStatistics(),
        )
        self._may_explore = setup.may_explore or setup.settings.arbiter != "auto"
        self._infers_reversals = self._may_explore and settings.analogy
        self._tolerance = settings.tolerance or DEFAULT_TOLERANCE
        self._prior: Array = np.zeros(1, PRIOR)
        flags = ["gamma", "may_explore", "has_state_bonus", "has_action_bonus", "generalizes"]
        self._prior[flags] = self.gamma, self._may_explore, settings.hope, settings.doubt, settings.analogy
        self._is_outdated = self._needs_reset = True  # `_prior`, and the values
        self._reversible: tuple[int, int, int] | None = None  # the row, column and target of the last transition
        self._cached_scores: tuple[Hashable, Sequence[Hashable], Array] | None = None  # until the values change
        self._evaluation: tuple[ContextModel, Array] | None = None  # a model and a prior for `estimate_values`
        columns, prior = np.zeros(1, np.int64), self._prior
        self._backup_kernel = compile_kernel(run_backups, *self._get_backup_arrays(table, prior), 0.0, 0, 0)
        self._score_kernel: Callable[..., Any] = compile_kernel(
            score_actions, *self._get_score_arrays(table, prior), 0, columns
        )
        self._observe_kernel: Callable[..., Any] = compile_kernel(
            observe_transition, *self._get_observation_arrays(), 0, 0, 0.0, 0, True
        )
        self._reversal_kernel = compile_kernel(infer_reversals, table.pairs, self.pooled.relations, 0, 0, columns)
        self._prior_kernel = compile_kernel(update_prior, prior, self.pooled.totals, table.progress)
        self._update_prior()

    def _create_table(self) -> ContextModel:
        return ContextModel(self.parameters.memory)

    def think(self, situation: Situation) -> None:
        table, (row, columns) = self.table, self._register_actions(situation.state, situation.actions())
        table.count_absences(row, columns, self._absence_threshold)
        if self._reversible and self._reversible[2] == row:
            self._add_reversals(*self._reversible, columns)
        self._cached_scores = self._reversible = None
        if self._is_outdated:
            self._update_prior()
        arrays = self._get_backup_arrays(table, self._prior)
        self._run_backups(situation.budget, self._backup_kernel, *arrays, self._tolerance, row)

    def values(self, state: Hashable, actions: Sequence[Hashable]) -> Array:
        """Return the value of each of `actions` in `state`, exploration bonuses included."""
        cached = self._cached_scores
        if not (cached and cached[0] == state and cached[1] is actions):
            row, columns = self._register_actions(state, actions)
            scores, backup_count = self._score_kernel(*self._get_score_arrays(self.table, self._prior), row, columns)
            self.effort += backup_count
            cached = self._cached_scores = state, actions, scores
        return cached[2]

    def estimate_values(self, situation: Situation) -> Array:
        """Plan on a copy of the model, without exploration. An untried action gets less than any tried one."""
        if self._evaluation is None:
            self._evaluation = table, prior = self.table.copy_context(0), self._prior.copy()
            prior["may_explore"] = False
            self._prior_kernel(prior, self.pooled.totals, table.progress)
            for row, column in np.argwhere((table.pairs["execution_count"] == 0) & (table.pair_counts > 0)).tolist():
                table.clear_outcomes(row, column)
            table.reset_values(prior["baseline"].item())
            enqueue_all(table.queue, len(table.rows))
            arrays, tolerance = self._get_backup_arrays(table, prior), min(self._tolerance, EVALUATION_TOLERANCE)
            self._run_backups(situation.budget, self._backup_kernel, *arrays, tolerance, TERMINAL)
        (table, prior), baseline = self._evaluation, self._evaluation[1]["baseline"].item()
        table.add_state(situation.state, baseline)
        _, row, columns = table.register_actions(situation.state, situation.actions())
        scores: Array = self._score_kernel(*self._get_score_arrays(table, prior), row, columns)[0]
        is_tried = np.isfinite(scores)
        lowest = min(baseline, np.nextafter(scores[is_tried].min(initial=np.inf), -np.inf))
        return np.where(is_tried, scores, lowest)

    def variances(self, state: Hashable, actions: Sequence[Hashable]) -> Array:
        self._register_actions(state, actions)
        return super().variances(state, actions)

    def propose(self, situation: Situation) -> Hashable | None:
        action = super().propose(situation)
        if self._may_explore or action is None:
            return action
        best_value = self.values(situation.state, situation.actions()).max()
        return action if best_value - self._unknown_value > ROUNDING_ERROR * abs(self._unknown_value) else None

    def has_revised(self, state: Hashable) -> bool:
        row = self.table.rows.get(state)
        return self._is_outdated or row is None or self.table.states["is_revised"].item(row)

    def learn(self, experience: Experience) -> None:
        state, action, reward, next_state, terminated, _, _ = experience
        arrival = TerminalState(next_state) if terminated else next_state
        row, column, target = self._locate_transition(state, action, arrival)
        outcome, is_outdated, is_early = self._observe_kernel(
            *self._get_observation_arrays(), row, column, reward, target, self.parameters.surprise
        )
        self.has_detected_change = outcome != NO_INDEX
        if self.has_detected_change:
            old_target, old_reward = (
                self.table.graph.targets.item(outcome),
                self.table.statistics.item(outcome, stats.REWARD),
            )
            change = DetectedChange(
                state, action, list(self.table.rows)[old_target], old_target != target, old_reward, reward
            )
            self.is_change_local = change.has_vanished and not isinstance(change.target, TerminalState)
            self.table = self.contexts.switch_context(change, self.table, self.pooled)
            self.context, self._needs_reset = self.table.context_id, not self.table.progress["step_count"].item()
            row, column, target = self._locate_transition(state, action, arrival)
            self._observe_kernel(*self._get_observation_arrays(), row, column, reward, target, False)
        self.change = self.table.add_sample(row, column, reward, target)
        self._is_outdated |= is_outdated
        self._reversible = (row, column, target) if is_early and row != target and self._infers_reversals else None
        self._cached_scores = self._evaluation = None

    def list_other_contexts(self) -> list[int]:
        return [context.context_id for context in self.contexts.earlier]

    def remember(self) -> Tables:
        return serialization.serialize_expert([*self.contexts.earlier, self.table], self.pooled)

    def recall(self, rows: Rows) -> None:
        *earlier, self.table = serialization.load_expert(rows, self.parameters.memory, self.pooled)
        self.contexts.earlier, self.context, self._needs_reset = earlier, self.table.context_id, True
        self._update_prior()

    def _update_prior(self) -> None:
        should_reset = self._prior_kernel(self._prior, self.pooled.totals, self.table.progress)
        baseline, bonus = self._prior["baseline"].item(), self._prior["bonus"].item()
        if should_reset or self._needs_reset:
            self.table.reset_values(baseline)
        enqueue_all(self.table.queue, len(self.table.rows))
        self._unknown_value, self._is_outdated, self._needs_reset = baseline + bonus, False, False
        self._absence_threshold = ABSENCE_FACTOR * self.pooled.totals["longest_absence"].item()

    def _register_actions(self, state: Hashable, actions: Sequence[Hashable]) -> tuple[int, Array]:
        """Record that `state` allows `actions`, and return its row and their columns."""
        table = self.table
        if (action_set := table.get_action_set(state)) and action_set[0] is actions:
            return action_set[1:]
        table.add_state(state, self._unknown_value)
        _, row, columns = table.register_actions(state, actions)
        self._assign_action_ids(row, columns, actions)
        absences = table.pairs["absence_count"][row]
        if (returned := absences[columns]).any():
            longest = max(self.pooled.totals["longest_absence"].item(), returned[returned < WITHDRAWN].max(initial=0))
            self.pooled.totals["longest_absence"], self._absence_threshold = longest, ABSENCE_FACTOR * longest
            absences[columns], table.pairs["is_current"][row] = 0.0, False
        return row, columns

    def _assign_action_ids(self, row: int, columns: Any, actions: Sequence[Hashable]) -> None:
        action_ids = self.table.pairs["action_id"][row]
        if new_count := action_ids[columns].tolist().count(NO_ACTION_ID):
            action_ids[columns] = [self.pooled.get_action_id(action) for action in actions]
            self.table.progress["pair_count"] += new_count

    def _locate_transition(self, state: Hashable, action: Hashable, arrival: Hashable) -> tuple[int, int, int]:
        """Return the row of `state`, the column of `action` and the row of `arrival`, adding them if they are new."""
        table = self.table
        row = table.add_state(state, self._unknown_value)
        if self.setup.actions and not table.get_columns(row):
            self._register_actions(state, self.setup.actions)
        column = table.get_column(row, action)
        if table.pairs["action_id"].item(row, column) == NO_ACTION_ID:
            self._assign_action_ids(row, [column], [action])
        return row, column, table.add_state(arrival, self._unknown_value)

    def _add_reversals(self, source: int, column: int, row: int, columns: Array) -> None:
        """Add a fractional transition from `row` back to `source` for each action that probably undoes `column`."""
        table, action_id = self.table, self.table.pairs["action_id"].item(source, column)
        for reverse_column, weight in self._reversal_kernel(
            table.pairs, self.pooled.relations, action_id, row, columns
        ):
            arrival_count, arrival_reward = table.states.item(source)[:2]
            if arrival_count:
                table.add_sample(row, reverse_column, arrival_reward, source, weight)
                table.pairs["is_current"][row, reverse_column] = False

    def _get_backup_arrays(self, table: ContextModel, prior: Array) -> tuple[Any, ...]:
        return (
            table.graph, table.queue, table.statistics, table.pair_counts, table.pairs, table.states,
            table.state_values, self.pooled.actions, prior,
        )  # fmt: skip

    def _get_score_arrays(self, table: ContextModel, prior: Array) -> tuple[Any, ...]:
        return (
            table.graph, table.statistics, table.pair_counts, table.pairs, table.states, table.state_values,
            self.pooled.actions, self.pooled.relations, prior,
        )  # fmt: skip

    def _get_observation_arrays(self) -> tuple[Any, ...]:
        table, pooled = self.table, self.pooled
        return (
            table.graph, table.queue, table.statistics, table.pair_counts, table.pairs, table.states, table.progress,
            pooled.totals, pooled.actions, pooled.relations, self._prior,
        )  # fmt: skip
