"""Coordinates one plan executor with the intentions of the other robots in a fleet."""

from collections.abc import Callable, Collection, Iterable

from habitree.behaviours.runtime.context import Context
from habitree.behaviours.runtime.deliberation import DecisionResult, Deliberation
from habitree.behaviours.runtime.fact_claims import PlanClaim
from habitree.behaviours.runtime.reservation import Reservation
from habitree.decision.plan_revision import ExcludedCalls, PlanReviser
from habitree.domains.logic.state import GroundAtom, State
from habitree.domains.model.problem import Problem
from habitree.domains.plans.footprint import PlanFootprint
from habitree.domains.plans.plan import Plan
from habitree.domains.plans.progress import PlanProgress
from habitree.domains.plans.segment import Segment, get_initial_progress


class FleetCoordinator:
    """Revises the executor's plans for the robots and items that are free, and claims the facts that they rely on.

    Args:
        context: The executive's services.
        problem: The problem that the executor solves.
        reservation: That of the executor's intention.
        get_progress: Returns the progress of the executor's plan.
    """

    def __init__(
        self, context: Context, problem: Problem, reservation: Reservation, get_progress: Callable[[], PlanProgress]
    ) -> None:
        self._context = context
        self._problem = problem
        self._reservation = reservation
        self._claim = PlanClaim(reservation, get_progress)
        self._blocks, self._is_open = reservation.blocks, reservation.is_open
        self._proposed: DecisionResult | None = None  # the result that `_revision` revises
        self._revision: Deliberation | None = None
        self._awaited_claims: list[PlanClaim] | None = None  # those that were active when no plan was first found
        self._request_update_count = -1  # the tick in which robots were last requested
        context.fact_claims.set_plan(self._claim, None)

    def release_claims(self) -> None:
        """End the coordination, because the executor has ended."""
        self._context.fact_claims.remove_plan(self._claim)
        self._discard_revision()

    def poll_block_change(self) -> bool:
        """Return whether the intention's blocked robots have changed, or it was handed back, since the last call."""
        previous, self._blocks = self._blocks, self._reservation.blocks
        was_open, self._is_open = self._is_open, self._reservation.is_open
        if self._is_open and not was_open:
            return True
        if previous is self._blocks or previous.keys() == self._blocks.keys():
            return False
        robots = self._claim.footprint.robots if self._claim.footprint else self._reservation.robots
        return not robots.isdisjoint(previous.keys() ^ self._blocks.keys())

    def is_affected_by(self, atoms: Iterable[GroundAtom]) -> bool:
        """Return whether a change of one of `atoms` may invalidate the plan."""
        footprint = self._claim.footprint  # that of a segment omits the rest of its policy
        return footprint is None or isinstance(footprint.plan, Segment) or footprint.is_affected_by(atoms)

    def list_excluded_robots(self, has_failures: bool = False) -> frozenset[str]:
        """Return the robots that a plan should leave out. Unless `has_failures`, these include the unreserved ones."""
        reservation = self._reservation
        occupied = reservation.blocks if reservation.is_open else ()
        unreserved = () if has_failures else reservation.list_unreserved_robots()
        holders = self._context.shared_resources.list_holders(reservation)
        return (
            self._list_unavailable_robots()
            | reservation.candidate_robots.intersection([*occupied, *unreserved]) - holders
        )

    def poll_revision(
        self, result: DecisionResult, get_facts: Callable[[], State], has_failures: bool
    ) -> DecisionResult | None:
        """Return `result`, with a revised plan if its own needs a robot or an item that is not free. None if pending.

        Args:
            result: A planner's decision.
            get_facts: Returns a copy of the facts to plan in.
            has_failures: Whether a step has failed, so that the planner may have chosen another robot on purpose. A
                robot that holds a shared resource continues its own plan all the same, if it can.
        """
        current = self._claim.get_progress()
        progress = current if result.plan is current.plan else get_initial_progress(result.plan)
        is_holder = bool(self._context.shared_resources.list_holders(self._reservation) and current.plan.steps)
        if result is not self._proposed:
            self._discard_revision()
            self._proposed = result
            if attempts := self._list_attempts(progress, progress is not current, has_failures and not is_holder):
                self._revision = self._context.create_deliberation(PlanReviser(attempts, result.plan))
        if self._revision is None:
            return result
        revised = self._revision.poll_decision(get_facts, current if is_holder else progress, False)
        return revised and result._replace(plan=revised.plan)

    @property
    def awaits_selection(self) -> bool:
        """Whether the scheduler has yet to grant the robots of the plan, so that no step may begin."""
        return self._reservation.is_open or self._request_update_count == self._context.fact_updater.update_count

    def reserve_robots(self) -> None:
        """Ask the scheduler for the robots of the plan's remaining steps, unless they are reserved."""
        reservation, progress = self._reservation, self._claim.get_progress()
        robots = {robot for index in progress.list_remaining() for robot in progress.plan.steps[index].robots}
        if reservation.is_open or not robots.isdisjoint(reservation.list_unreserved_robots()):
            reservation.request_robots(robots)
            self._request_update_count, self._is_open = self._context.fact_updater.update_count, False

    def claim_plan(self, plan: Plan) -> None:
        """Claim the facts on which `plan` relies, instead of those of the previous plan. Reserve its robots."""
        self.reserve_robots()
        footprint, self._awaited_claims = self._claim.footprint, None
        if footprint is None or footprint.plan is not plan:
            footprint = PlanFootprint(self._problem, plan) if plan.decomposition else None
            self._context.fact_claims.set_plan(self._claim, footprint)

    def find_blocked_robot(self) -> str | None:
        """Return why a robot that the plan still needs may not be used, or None.

        Without a plan, any robot counts that another intention holds.
        """
        progress, blocks = self._claim.get_progress(), self._reservation.blocks
        if not progress.plan.steps:
            return next((block.reason for block in blocks.values() if block.holder), None)
        steps = (progress.plan.steps[index] for index in progress.list_remaining()) if blocks else ()
        return next((blocks[robot].reason for step in steps for robot in step.robots if robot in blocks), None)

    def find_awaited_plan(self) -> str | None:
        """With no plan, return the name of an intention whose plan may yet change that, or None."""
        if self._awaited_claims is None:
            self._awaited_claims = list(self._context.fact_claims.plans)
        for claim in self._awaited_claims:
            other = claim.reservation
            is_progressing = claim in self._context.fact_claims.plans and not other.is_stalled
            if is_progressing and other is not self._reservation and not (other.is_open and self._reservation.is_open):
                return other.name
        return None

    def _list_unavailable_robots(self) -> frozenset[str]:
        """Return the unavailable candidates, except the holders of a resource that a new plan would release."""
        reservation = self._reservation
        robots = frozenset(robot for robot, block in reservation.blocks.items() if not block.holder)
        return robots and (robots & reservation.candidate_robots) - self._context.shared_resources.list_holders(
            reservation
        )

    def _discard_revision(self) -> None:
        if self._revision:
            self._revision.discard_result()
        self._revision = self._proposed = None

    def _list_attempts(self, progress: PlanProgress, is_new: bool, has_failures: bool) -> list[ExcludedCalls]:
        """Return the sets of calls to leave out that the plan intersects, from the largest to the smallest."""
        context, reservation, plan = self._context, self._reservation, progress.plan
        unavailable, excluded_robots = self._list_unavailable_robots(), self.list_excluded_robots(has_failures)
        remaining = progress.list_remaining()
        robots = {robot for index in remaining for robot in plan.steps[index].robots}
        attempts = []
        may_conflict = is_new and (not robots.isdisjoint(excluded_robots) or self._threatens_plans(plan, robots))
        if may_conflict and (protected := context.fact_claims.collect_protected_facts(reservation, context.state)):
            attempts.append(ExcludedCalls(self._problem, excluded_robots, protected))
        for names in (excluded_robots, *[unavailable] * (unavailable != excluded_robots)):
            if not robots.isdisjoint(names):
                attempts.append(ExcludedCalls(self._problem, names, {}))
        return attempts

    def _threatens_plans(self, plan: Plan, robots: Collection[str]) -> bool:
        changes = {atom: value for _, prediction in plan.analyses for atom, value in prediction.changes.items()}
        context = self._context
        return any(context.fact_claims.list_threatened_plans(self._reservation, robots, changes, context.state))
