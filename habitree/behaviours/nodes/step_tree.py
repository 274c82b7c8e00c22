"""The subtree of one step: wait for its turn, check its precondition, run its skill, and confirm its effects.

The step timeout and the action's invariant are enforced here, by `_RunSkill`.
"""

import logging
import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Protocol

from py_trees.behaviour import Behaviour
from py_trees.common import Status

from habitree.behaviours.nodes.base import FAILURE, INVALID, RUNNING, SUCCESS, Leaf, find_reservation
from habitree.behaviours.nodes.cleanup import list_enclosing_cleanups, list_running_cleanups
from habitree.behaviours.nodes.memory_sequence import MemorySequence
from habitree.behaviours.nodes.step_monitor import StepMonitor
from habitree.behaviours.runtime.context import Context
from habitree.behaviours.runtime.decision_log import Decision, Outcome, StepRecord
from habitree.behaviours.runtime.skill_supervisor import SkillJob
from habitree.behaviours.runtime.step_admission import StepAdmission
from habitree.common.clock import CountdownTimer
from habitree.common.errors import FailureError
from habitree.common.event_logging import step_logger
from habitree.domains.logic.state import Changes
from habitree.domains.model.actions import Prediction, Step
from habitree.domains.model.human_beliefs import is_belief
from habitree.robots.world import SimulatedSkill


class StepOwner(Protocol):
    """The plan executor or procedure scope on whose behalf a step runs."""

    @property
    def expert(self) -> str:
        """The name of the expert that proposed the step."""

    @property
    def rationale(self) -> str:
        """Why that expert was selected, or the name of the procedure."""

    def can_begin_step(self, tree: "StepTree") -> bool:
        """Return whether `tree` may begin now."""

    def on_step_begin(self, tree: "StepTree") -> None:
        """Handle the start of `tree`."""

    def on_step_end(self, tree: "StepTree", outcome: Outcome, reason: str) -> None:
        """Handle the end of `tree`. `reason` is empty unless `outcome` is a failure."""


class StepTree(StepMonitor, MemorySequence):
    """Executes one step and reports its outcome. A human's step is requested and monitored in the same way.

    A step whose skill has succeeded before a suspension is confirmed during the suspension. Any other suspended step
    restarts from its turn.

    Args:
        step: The ground action.
        owner: Permits the start, and is notified of the start and the end.
        context: The executive's services.
        index: The index of the step in its plan.
    """

    def __init__(self, step: Step, owner: StepOwner, context: Context, index: int = 0) -> None:
        StepMonitor.__init__(self, step, context)
        self.owner = owner
        self.index = index
        resources = context.resources.get_for_action(step.action)
        self.locks = tuple(product(step.robots, resources))
        self.admission = StepAdmission(step, context)
        self.failure_code = ""  # of its skill's last result
        self._decision: Decision | None = None
        self._pending_outcome = Outcome.CANCELLED, ""
        self.end_update_count: int | None = None  # `context.fact_updater.update_count` when it last ended
        self.unreported_status: Status | None = None  # of a step that has ended, until its parent ticks it
        self._is_resumed = False
        children: list[Behaviour] = [
            _WaitForTurn("turn", self),
            _CheckPrecondition("condition", self),
            _RunSkill("skill", self),
        ]
        if step.action.effects or step.action.observes:
            children.append(_ConfirmEffects("effects", self))
        MemorySequence.__init__(self, str(step), children)

    def tick(self) -> Iterator[Behaviour]:
        if self.unreported_status:
            self.status, self.unreported_status = self.unreported_status, None
            yield self
        else:
            yield from super().tick()

    def poll_step(self) -> None:
        """Update a step that has begun, outside its parent's tick. If it ends, the next tick reports the status."""
        if self.record:
            self.tick_once()
            self._defer_status()

    def is_completing(self, is_step_completing: Callable[["StepTree"], bool]) -> bool:
        """Return whether the step has an unreported status, or is running and satisfies `is_step_completing`."""
        return self.unreported_status is not None or (self.record is not None and is_step_completing(self))

    def _defer_status(self) -> None:
        if self.status is not RUNNING:
            self.unreported_status, self.status = self.status, RUNNING

    def initialise(self) -> None:
        self.status, self.feedback_message, self.job, self.has_skill_succeeded = RUNNING, "", None, False

    def begin_step(self) -> None:
        """Record the start of the step, and notify the listeners, the decision log and the owner."""
        context, owner, now = self.context, self.owner, self.context.clock.now()
        self._pending_outcome, self._is_resumed = (Outcome.CANCELLED, ""), self.job is not None
        self.record = StepRecord(self.step, owner.expert, owner.rationale, now, now)
        self.failure_code = ""
        step_logger.info("%s started, for %s", self.name, owner.expert)
        context.recent_steps.append(self.record)
        for listener in context.step_listeners:
            listener(self.record)
        if self.step.robots:
            log = context.decision_log
            self._decision = log.begin_decision(self.step.call, owner.expert, owner.rationale, context.episode, now)
        owner.on_step_begin(self)

    def record_observed(self, prediction: Prediction, previous_values: Changes, start_time: float) -> None:
        """Report a step that a human has executed unasked since `start_time`, and assume its unsensed effects."""
        self.prediction, self.initial_values = prediction, previous_values
        self.begin_step()
        assert self.record is not None
        self.record.start_time = start_time
        self._assume_unsensed_effects()
        self._end_step(Outcome.SUCCEEDED, "")

    def restore_start(self, changes: Changes, values: Changes, has_succeeded: bool, were_locks_reused: bool) -> None:
        """Make this a suspended step, whose skill a restart has interrupted. `values` are those before `changes`."""
        self.prediction, self.initial_values = Prediction(changes, 0.0, 0.0), values
        self._observed_facts = self.step.list_observed_facts(self.context.state)
        self.job, self.has_skill_succeeded = SkillJob(self.name, self.locks, SimulatedSkill()), has_succeeded
        self.status, self.current_child, self.feedback_message = RUNNING, self.children[0], "interrupted by a restart"
        if not were_locks_reused:
            self.context.supervisor.restore_job(self.job)
        if not (has_succeeded or self.context.world.simulated):
            self.context.fact_updater.unreported_atoms.update(self._get_sensed_changes())

    @property
    def has_just_completed(self) -> bool:
        """Whether the skill has ended, and either the step has not, or it has succeeded in the previous tick."""
        if self.record:
            return self.job is not None and not self._is_skill_running()
        return self.has_skill_succeeded and self.end_update_count == self.context.fact_updater.update_count - 1

    def record_failure(self, outcome: Outcome, reason: str) -> Status:
        """Record `outcome` and `reason` for the end of the step, and return FAILURE."""
        self._pending_outcome = outcome, reason
        verb = outcome.value if outcome is Outcome.FAILED else f"was {outcome.value}"
        self.feedback_message = f"{self.name} {verb}: {reason}"
        return FAILURE

    def suspend(self) -> None:
        """Stop the skill so that the step restarts later, unless the skill has already succeeded."""
        self.poll_step()  # the skill may have ended since its last update
        if self.record and self.job and not self.has_skill_succeeded:
            self.job.skill.is_suspended = True
        if self.record and self.has_skill_succeeded:  # no other step starts before its effects could be sensed
            self.context.fact_updater.is_current = False
            self.context.request_tick()
        elif not self.unreported_status:
            self._restart_step()

    def watch(self) -> None:
        """During a suspension, complete a step whose skill has succeeded, before or despite its stop."""
        job, supervisor = self.job, self.context.supervisor
        if job is None:
            return
        is_late_success = self.record is None and job.skill.succeeded_despite_stop and not self.has_skill_succeeded
        if is_late_success and self.context.can_start_step and not supervisor.find_holder(self.locks):
            self.has_skill_succeeded = True
            self.begin_step()
            self.current_child = self.children[2]
        if not (self.record and self.has_skill_succeeded):
            return
        effects = self.current_child
        if not (isinstance(effects, _ConfirmEffects) and self.find_unconfirmed_effect()):
            self.poll_step()
        elif effects.is_overdue():  # no failure: the step waits for its effects again when it resumes
            self._restart_step()

    def cancel_step(self) -> None:
        """Stop the skill permanently. `watch` still completes the step if the skill succeeds despite the stop."""
        self._restart_step(Outcome.CANCELLED)
        self.admission.release_resources()

    def _restart_step(self, outcome: Outcome = Outcome.SUSPENDED) -> None:
        """Stop the skill, and go back to waiting for the step's turn."""
        if self.record:
            self._pending_outcome = outcome, ""
        for child in self.children:
            child.stop(INVALID)
        self._end_step(*self._pending_outcome)
        self.status, self.current_child, self.feedback_message = RUNNING, self.children[0], outcome.value

    def terminate(self, new_status: Status) -> None:
        self.unreported_status = None
        if self.admission.has_resources:
            cleanups = () if new_status is SUCCESS else list_enclosing_cleanups(self)
            self.admission.release_resources(cleanups, has_failed=new_status is FAILURE)
        self._end_step(*((Outcome.SUCCEEDED, "") if new_status is SUCCESS else self._pending_outcome))

    def _end_step(self, outcome: Outcome, reason: str) -> None:
        context, record, self.record, self.is_start_recorded = self.context, self.record, None, None
        if record is None:
            return
        context.journal_hooks.record_progress(self)
        self.admission.release_facts()
        record.outcome, record.reason, record.end_time = outcome, reason, context.clock.now()
        level = logging.WARNING if outcome.is_failure else logging.INFO
        step_logger.log(level, "%s %s%s", self.name, outcome.value, reason and f": {reason}")
        self.end_update_count = context.fact_updater.update_count
        is_valid_sample = self.job and not self._is_resumed and self.step.call[0] in context.problem.actions
        if is_valid_sample and context.settings.learn_costs and (outcome is Outcome.SUCCEEDED or outcome.is_failure):
            statistics, seconds = context.action_statistics, record.end_time - record.start_time
            statistics.record_attempt(self.step, not outcome.is_failure, seconds, self.prediction.duration)
        if self._decision:
            context.decision_log.end_decision(self._decision, outcome, reason)
        if outcome is Outcome.SUCCEEDED:
            if context.problem.belief_model:
                beliefs = {atom: value for atom, value in self.prediction.changes.items() if is_belief(atom)}
                context.fact_updater.infer_changes(beliefs)
            context.decision_log.add_reward(context.reward_tracker.observe_action(context.state, self.step.call))
        if outcome is Outcome.SUCCEEDED or outcome.is_failure:
            context.fact_updater.is_current, self.job = False, None
        context.request_tick()
        self.owner.on_step_end(self, outcome, reason)


class ProcedureStep(StepTree):
    """Reports success after the next fact update, so that the next statement sees what the skill has reported.

    A failure is reported at once, to stop the parallel branches. The statement that handles it waits instead.
    """

    def tick(self) -> Iterator[Behaviour]:
        has_ended = self.unreported_status is not None
        visited = list(super().tick())
        if self.status is SUCCESS and not has_ended:
            self._defer_status()
        yield from visited


class _StepPhase(Leaf):
    def __init__(self, name: str, tree: StepTree) -> None:
        super().__init__(name, tree.context)
        self.tree = tree


class _WaitForTurn(_StepPhase):
    """Waits until the owner permits the step, and the skills that hold its resources have stopped.

    It then waits for the shared resources and the other robots. No timeout runs meanwhile.
    """

    def update(self) -> Status:
        tree, supervisor = self.tree, self.context.supervisor
        reservation = find_reservation(tree)
        if block := reservation.find_block(tree.locks):
            tree.feedback_message = reservation.record_wait(block.reason, is_stalled=True)
            return RUNNING
        holder = supervisor.find_holder(tree.locks)
        stop_error = supervisor.check_stop_timeout(holder) if holder else None
        tree.feedback_message = f"waits for {holder.name}" if holder else ""
        if holder and not stop_error:
            return RUNNING
        if not self.context.can_start_step:
            tree.admission.keep_queued(reservation, tree.index)
            return RUNNING
        if not tree.owner.can_begin_step(tree):
            return RUNNING
        if tree.job is None and self.context.subtree_hooks.hold_step(tree.step):
            return RUNNING
        if self.context.shared_resources.has_idle_grants and list_running_cleanups(tree):
            tree.admission.request_handover(reservation, tree.index)
        try:
            if not stop_error and (
                reason := tree.admission.try_acquire(reservation, tree.index, tree.get_previous_facts)
            ):
                tree.feedback_message = reason
                return RUNNING
        except FailureError as deadlock:
            stop_error = str(deadlock)
        tree.begin_step()
        return tree.record_failure(Outcome.FAILED, stop_error) if stop_error else SUCCESS


class _CheckPrecondition(_StepPhase):
    """Refuses a step whose precondition is false, whichever expert proposed it.

    While the journal records the step's start, it holds the step's locks.
    """

    _has_locks = False

    def update(self) -> Status:
        tree = self.tree
        if not tree.step.action.is_repeatable and (cause := self._check_repetition()):
            find_reservation(tree).abort_reason = cause
            return tree.record_failure(Outcome.REFUSED, cause)
        if not tree.can_skip_skill():
            facts = self.context.transit.get_start_facts(tree.step, tree.get_previous_facts())
            prediction = tree.step.predict_result(facts)
            if prediction is None:
                return tree.record_failure(Outcome.REFUSED, tree.step.explain_failure(facts))
            tree.set_prediction(prediction, facts)
            if tree.is_start_recorded is None:
                tree.is_start_recorded = self.context.journal_hooks.request_start(tree)
            if not tree.is_start_recorded:
                self._has_locks = True
                self.context.supervisor.reserve_locks(tree.name, tree.locks)
                return RUNNING
            self.context.transit.record_departure(prediction.changes)
        return SUCCESS

    def terminate(self, new_status: Status) -> None:
        if self._has_locks:
            self._has_locks = False
            self.context.supervisor.release_locks(self.tree.locks)

    def _check_repetition(self) -> str | None:
        """Return why the step must not start, if an earlier attempt of its intention may have had its effects."""
        tree, interrupted = self.tree, find_reservation(self.tree).interrupted_steps
        if tree.step.call not in interrupted:
            return None
        assess_outcome = interrupted.pop(tree.step.call)
        if tree.job:  # that attempt was its own
            cause = tree.settle_interruption()
            is_undone = tree.has_succeeded_eventually and not tree.can_skip_skill()
            return cause or (tree.describe_unknown_outcome() if is_undone else None)
        return None if assess_outcome and assess_outcome() is not None else tree.describe_unknown_outcome()


class _RunSkill(_StepPhase):
    """Runs the skill, with a timeout of its expected duration plus `executive.patience`."""

    _job: SkillJob | None = None

    def initialise(self) -> None:
        tree, context = self.tree, self.context
        has_duration = tree.step.call[0] in context.problem.actions  # a skill without an action has none
        timeout = context.settings.compute_step_timeout(tree.prediction.duration) if has_duration else math.inf
        self._timer = CountdownTimer(context.clock, timeout)

    def update(self) -> Status:
        tree, context = self.tree, self.context
        if self._job is None and tree.can_skip_skill():
            self._record_result()
            return SUCCESS
        if self._job and (violation := tree.find_invariant_violation()):
            return tree.record_failure(Outcome.FAILED, violation)
        try:
            if self._job is None:
                start_skill = partial(context.world.start, tree.step, tree.get_previous_facts())
                self._job = context.supervisor.start_job(tree.name, tree.locks, start_skill)
                tree.job, tree.has_skill_succeeded = self._job, False
                if not tree.step.action.is_repeatable:
                    find_reservation(tree).interrupted_steps[tree.step.call] = tree.assess_outcome
            result = self._job.skill.update()
        except FailureError as failure:
            self._record_result()
            tree.failure_code = failure.code
            return tree.record_failure(Outcome.FAILED, str(failure))
        if result is not None:
            self._record_result()
            tree.has_skill_succeeded, tree.failure_code = result.succeeded, result.code
            reason = result.reason or "no reason given"
            return SUCCESS if result.succeeded else tree.record_failure(Outcome.FAILED, reason)
        if self._timer.is_expired():
            limit = f"({tree.prediction.duration:g} s) by executive.patience ({context.settings.patience:g} s)"
            return tree.record_failure(Outcome.FAILED, f"timeout: exceeded its expected duration {limit}")
        return RUNNING

    def _record_result(self) -> None:
        self.context.journal_hooks.record_progress(self)
        if not self.tree.step.action.is_repeatable:
            find_reservation(self).interrupted_steps.pop(self.tree.step.call, None)

    def terminate(self, new_status: Status) -> None:
        job, self._job = self._job, None
        if job:
            self.context.supervisor.stop_job(job)


class _ConfirmEffects(_StepPhase):
    """Waits up to `executive.confirm_within` for the effects to be sensed."""

    def initialise(self) -> None:
        self._timer = CountdownTimer(self.context.clock, self.context.settings.confirm_within)

    def is_overdue(self) -> bool:
        return self._timer.is_expired()

    def update(self) -> Status:
        missing = self.tree.find_unconfirmed_effect()
        if missing and self.is_overdue():
            return self.tree.record_failure(Outcome.UNCONFIRMED, self.context.world.explain_unsensed(missing))
        return RUNNING if missing else SUCCESS
