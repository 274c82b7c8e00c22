"""Compares the predicted effects and the invariant of a step with the sensed facts."""

import math

from habitree.behaviours.runtime.context import Context
from habitree.behaviours.runtime.decision_log import StepRecord
from habitree.behaviours.runtime.skill_supervisor import SkillJob
from habitree.domains.logic.expressions import ALWAYS
from habitree.domains.logic.objects import describe_removal
from habitree.domains.logic.overlay import Overlay
from habitree.domains.logic.state import Changes, GroundAtom, State, format_fact
from habitree.domains.logic.unknown import is_marker, is_unknown
from habitree.domains.model.actions import Prediction, Step
from habitree.domains.model.human_beliefs import is_belief


class StepMonitor:
    """The part of a StepTree that tells how far its skill has got, and how an interrupted one has ended.

    An interrupted skill may leave facts that violate the step's own precondition, so `previous_values` keeps their
    values from the start, until another skill uses the same resources.

    Args:
        step: The ground action.
        context: The executive's services.
    """

    def __init__(self, step: Step, context: Context) -> None:
        self.step = step
        self.context = context
        self.prediction = Prediction({}, 0.0, 0.0)
        self.record: StepRecord | None = None  # set while the step is running
        self.job: SkillJob | None = None
        self.has_skill_succeeded = False  # whether the skill of `job` has succeeded
        self.initial_values: Changes = {}  # of the atoms that it changes
        self._observed_facts: list[GroundAtom] = []
        self.is_start_recorded: bool | None = None  # in the journal; None until that is requested

    @property
    def previous_values(self) -> Changes:
        """The values at the start of the atoms that the step changes; empty once its resources have been reused."""
        if self.were_locks_reused():
            return {}
        return {atom: value for atom, value in self.initial_values.items() if self.context.facts.is_present(atom)}

    def get_previous_facts(self) -> State:
        """Return the current facts with this step's partial effects reverted."""
        if not (before := self.previous_values):
            return self.context.state
        facts = self.context.state.copy()
        facts.apply_changes(before)
        return facts

    def set_prediction(self, prediction: Prediction, facts: State) -> None:
        """Store the `prediction` for the step, and the values in `facts` of the atoms that it changes."""
        self.prediction, self.initial_values = prediction, {atom: facts.get(atom) for atom in prediction.changes}
        if self.step.action.observes:  # no plan sees the result before the step has ended
            self._observed_facts = [fact for fact in self.step.list_observed_facts(facts) if is_unknown(facts, fact)]
            atoms = self.context.problem.uncertainty.forget_facts(self._observed_facts)
            self.initial_values |= {atom: facts.get(atom) for atom in atoms}
        self.context.value_filter.record_prediction(self.context.facts.select_declared(prediction.changes))
        if self.record:
            self.record.end_time += prediction.duration
            self.record.changes = prediction.changes

    def _assume_unsensed_effects(self) -> None:
        sensed, expected = self._get_sensed_changes(), self._list_expected_changes()
        self.context.fact_updater.assert_changes({atom: value for atom, value in expected if atom not in sensed})

    @property
    def may_have_started(self) -> bool:
        """Whether its skill has started, or may do so before the journal's next transaction."""
        return self.job is not None or self.is_start_recorded is not None

    @property
    def has_succeeded_eventually(self) -> bool:
        """Whether its skill has succeeded, even if after a stop."""
        return self.has_skill_succeeded or bool(self.job and self.job.skill.succeeded_despite_stop)

    @property
    def is_finished(self) -> bool:
        """Whether its skill has succeeded and its effects are sensed, so that only the report remains."""
        return self.has_succeeded_eventually and not self.find_unconfirmed_effect()

    @property
    def awaits_percept(self) -> bool:
        """Whether it has sensed effects, of which perception has reported none since a restart."""
        atoms = self._get_sensed_changes().keys()
        return bool(atoms) and atoms <= self.context.fact_updater.unreported_atoms

    def assess_outcome(self) -> bool | None:
        """Return True if the interrupted skill has succeeded, False if it has had no effect, or None if unknown."""
        changes, state = self._get_sensed_changes(), self.context.state
        if self.has_succeeded_eventually or (changes and all(state.get(atom) == changes[atom] for atom in changes)):
            return True
        is_unchanged = all(state.get(atom) == self.initial_values[atom] for atom in changes)
        return False if changes and is_unchanged and not self.awaits_percept else None

    def settle_interruption(self) -> str | None:
        """Count the interrupted skill as successful if perception shows that. Return why the goal must fail, if so."""
        has_succeeded = self.assess_outcome()
        if has_succeeded and not self.has_succeeded_eventually:
            self.has_skill_succeeded = True
            self._assume_unsensed_effects()
        return self.describe_unknown_outcome() if has_succeeded is None and not self.step.action.is_repeatable else None

    def describe_unknown_outcome(self) -> str:
        """Return why an interrupted step that is not repeatable fails its goal."""
        return f"{self.step} was interrupted and has `repeatable: false`, and perception cannot tell how it ended"

    def _get_sensed_changes(self) -> Changes:
        world = self.context.world
        changes = ((atom, new) for atom, new in self._list_expected_changes() if not is_marker(atom))
        return {atom: new for atom, new in changes if world.simulated or world.is_atom_sensed(atom)}

    def can_skip_skill(self) -> bool:
        """Return whether this is a resumed step whose work is done and has not been undone since."""
        if self.job is None:
            return False
        has_succeeded = self.has_skill_succeeded or self.job.skill.succeeded_despite_stop
        is_undone = has_succeeded and self.were_locks_reused() and self.find_unconfirmed_effect()
        return self._are_effects_sensed() or (has_succeeded and not is_undone)

    def were_locks_reused(self) -> bool:
        return self.job is None or self.context.supervisor.were_locks_reused(self.job)

    def _list_expected_changes(self) -> list[tuple[GroundAtom, float | None]]:
        changes, is_present = self.prediction.changes.items(), self.context.facts.is_present
        return [(atom, new) for atom, new in changes if new != self.initial_values[atom] and is_present(atom)]

    def _is_confirmed(self, atom: GroundAtom, expected: float | None) -> bool:
        """Return whether the effect on `atom` is sensed. A number only has to change in the `expected` direction."""
        sensed: float | None = self.context.state.get(atom)
        previous = self.initial_values[atom]
        if sensed is None or expected is None:
            return sensed is expected
        if previous is None or math.isclose(expected, previous):
            return True
        return (sensed - previous) * (expected - previous) > 0

    def _are_effects_sensed(self) -> bool:
        expected_changes = self._list_expected_changes()
        return bool(expected_changes) and all(self.context.state.get(atom) == value for atom, value in expected_changes)

    @property
    def is_work_done(self) -> bool:
        """Whether the skill has succeeded, or all the effects have been sensed while it still runs."""
        return self.has_skill_succeeded or self._are_effects_sensed()

    def get_undo_changes(self) -> Changes:
        """Return the former values of the atoms that have changed as this step's effects declare."""
        confirmed = (atom for atom, value in self._list_expected_changes() if self._is_confirmed(atom, value))
        return {atom: self.initial_values[atom] for atom in confirmed}

    def find_removed_argument(self) -> str | None:
        """Return an argument of the step that was removed in this tick, or None."""
        removed = self.context.fact_updater.removed_objects
        return next((name for name in self.step.call[1:] if name in removed), None) if removed else None

    def _is_skill_running(self) -> bool:
        return bool(self.record and self.job and not self.has_skill_succeeded and not self.job.skill.has_ended)

    def find_invariant_violation(self) -> str | None:
        """Return why the running skill must stop, or None: an argument was removed, or the action's invariant is false.

        The step's own effects are disregarded.
        """
        if (removed := self.find_removed_argument()) and self._is_skill_running():
            return describe_removal(removed)
        invariant, binding, state = self.step.action.invariant, self.step.binding, self.context.state
        if invariant is ALWAYS or invariant.evaluate(state, binding):
            return None
        if not self._is_skill_running():
            return None
        undo_changes = self.get_undo_changes()
        for atom, previous in list(undo_changes.items()):
            expected = self.prediction.changes[atom]
            if previous is not None and expected is not None and abs(state[atom] - previous) > abs(expected - previous):
                del undo_changes[atom]  # the number has changed by more than the effect declares
        facts = Overlay(state, undo_changes)
        if invariant.evaluate(facts, binding):
            return None
        return f"its `while` condition is violated: {invariant.explain_failure(facts, binding)}"

    def find_unconfirmed_effect(self) -> str | None:
        """Return the text of an effect that has not been sensed, or None if all have been."""
        for atom, expected in self.prediction.changes.items():
            is_observable = atom[0] not in self.context.facts.events and not (is_belief(atom) or is_marker(atom))
            if is_observable and not self._is_confirmed(atom, expected) and self.context.facts.is_present(atom):
                return format_fact(atom, expected)
        unknown = (fact for fact in self._observed_facts if is_unknown(self.context.state, fact))
        return next((f"the value of {format_fact(fact, True)}" for fact in unknown), None)
