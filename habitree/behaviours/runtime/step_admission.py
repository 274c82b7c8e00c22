"""What a step acquires before it begins, besides its robot's locks: shared resources, and claims on facts."""

from collections.abc import Callable, Sequence

from habitree.behaviours.runtime.context import Context
from habitree.behaviours.runtime.fact_claims import StepClaim
from habitree.behaviours.runtime.reservation import Reservation
from habitree.behaviours.runtime.shared_resources import Grant, PendingCleanup
from habitree.behaviours.runtime.task_grants import TaskGrants
from habitree.common.errors import FailureError
from habitree.domains.logic.state import State, ground_pattern
from habitree.domains.model.actions import Step
from habitree.domains.plans.plan import ResourceSpan
from habitree.domains.plans.plan_builder import read_precondition


class StepAdmission:
    """Acquires and releases for one step.

    Args:
        step: The ground action.
        context: The executive's services.

    Attributes:
        task_grants: Those of the step's plan executor, if it has one.
    """

    def __init__(self, step: Step, context: Context) -> None:
        self.task_grants: TaskGrants | None = None
        self._step = step
        self._context = context
        self._claim: StepClaim | None = None  # while the step is running
        self._grant: Grant | None = None  # for the action's own `acquires`, also while the step is suspended

    def keep_queued(self, reservation: Reservation, step_index: int) -> None:
        """Keep the step at `step_index` in the queue of its resources, in a tick in which no step may begin."""
        if spans := self._list_missing_spans(step_index):
            self._context.shared_resources.renew_request(reservation, self._step.main_agent, spans)

    def request_handover(self, reservation: Reservation, step_index: int) -> None:
        """For a step of a `finally`, have its intention release what it keeps for another robot and the step needs."""
        if spans := self._list_missing_spans(step_index):
            self._context.shared_resources.hand_over_grants(reservation, self._step.main_agent, spans)

    def try_acquire(self, reservation: Reservation, step_index: int, get_facts: Callable[[], State]) -> str | None:
        """Acquire all that the step needs and return None, or acquire nothing and return what it waits for.

        Args:
            reservation: That of the step's intention.
            step_index: The index of the step in its plan.
            get_facts: Returns the facts from which the step starts.

        Raises:
            FailureError: The step is part of a deadlock, which its failure is to end.
        """
        shared, spans = self._context.shared_resources, self._list_missing_spans(step_index)
        request = shared.create_request(reservation, self._step.main_agent, spans) if spans else None
        if request and (reason := shared.find_wait_reason(request)):
            if shared.is_deadlocked(request):
                shared.withdraw_request(request)
                raise FailureError(f"deadlock: it {reason}, which cannot be released before it ends")
            return reservation.record_wait(reason, is_stalled=True)
        if self._context.resources.is_fleet and (rival := self._try_claim_facts(reservation, get_facts())):
            if request:
                shared.withdraw_request(request)
            return reservation.record_wait(f"waits for {rival}", is_stalled=False)
        if request:
            grants = shared.grant_request(request, spans)
            if spans[-1].call == self._step.call:
                self._grant, spans = grants.pop(), spans[:-1]
            if self.task_grants:
                self.task_grants.add_grants(spans, grants)
        return None

    def release_facts(self) -> None:
        """Release the step's claim on facts, because it no longer runs."""
        if claim := self._claim:
            self._claim = None
            self._context.fact_claims.remove_step(claim)

    @property
    def has_resources(self) -> bool:
        """Whether the step holds what its action `acquires`."""
        return self._grant is not None

    def release_resources(self, cleanups: Sequence[PendingCleanup] = (), has_failed: bool = False) -> None:
        """Release the resources of the action, because the step will not resume.

        Args:
            cleanups: The `finally` blocks around a step that has failed or is cancelled, which the release awaits.
            has_failed: Whether it has failed, so that its plan executor first tries a repair.
        """
        grant, self._grant = self._grant, None
        if grant and cleanups and has_failed and self.task_grants:
            self.task_grants.add_failed_grant(grant)
        elif grant:
            self._context.shared_resources.release_grant(grant, cleanups)

    def _list_missing_spans(self, step_index: int) -> list[ResourceSpan]:
        """Return the spans that begin with the step: those of its tasks, and last that of its action."""
        if not self._context.problem.capacities:
            return []
        step, tasks = self._step, self.task_grants
        enclosing = tasks.list_enclosing_spans(step_index) if tasks else []
        spans = [span for span in enclosing if tasks and not tasks.is_granted(span)]
        resources = frozenset(ground_pattern(pattern, step.binding) for pattern in step.action.acquires)
        if self._grant is None and (resources := resources.difference(*(span.resources for span in enclosing))):
            spans.append(ResourceSpan(-1, step.call, resources, frozenset(), (step_index,), frozenset(step.agents)))
        return spans

    def _try_claim_facts(self, reservation: Reservation, facts: State) -> Step | str | None:
        """Claim the facts of the step and return None, or return the step or the intention that it must wait for.

        The holder of a shared resource waits for no plan, since that plan may need the resource.
        """
        context, step, claims = self._context, self._step, self._context.fact_claims
        if (prediction := step.predict_result(facts)) is None:
            return None
        claim = StepClaim(reservation, step, read_precondition(step, facts), prediction.changes)
        if rival := claims.find_exclusive_step(claim, context.state):
            return rival
        for plan in claims.list_threatened_plans(reservation, step.robots, claim.changes, context.state):
            is_earlier = plan.reservation.precedence < reservation.precedence
            if is_earlier and step.main_agent not in context.shared_resources.list_holders():
                return plan.reservation.name
        self._claim = claim
        claims.add_step(claim)
        return None
