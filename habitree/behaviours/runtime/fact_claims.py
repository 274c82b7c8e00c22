"""Concurrency control between the intentions of different robots, through claims on the facts that they rely on."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

from habitree.behaviours.runtime.reservation import Reservation
from habitree.domains.logic.overlay import Overlay
from habitree.domains.logic.state import Changes, GroundAtom, State
from habitree.domains.model.actions import Step
from habitree.domains.plans.footprint import PlanFootprint
from habitree.domains.plans.progress import PlanProgress


@dataclass(eq=False, slots=True)
class StepClaim:
    """A step, with the atoms that its precondition `reads` and the `changes` that it makes."""

    reservation: Reservation
    step: Step
    reads: Changes
    changes: Changes


@dataclass(eq=False, slots=True)
class PlanClaim:
    """The activity of a plan executor. `footprint` is None until it has a plan."""

    reservation: Reservation
    get_progress: Callable[[], PlanProgress]
    footprint: PlanFootprint | None = None

    def is_protecting(self, atom: GroundAtom, state: State) -> bool:
        """Return whether an unfinished step relies on the value that `atom` has in `state`."""
        if self.footprint is None or self.reservation.is_stalled:
            return False
        return self.footprint.relies_on_value(atom, state.get(atom), self.get_progress())


class _AtomIndex[Claim](dict[GroundAtom, dict[Claim, None]]):
    """The claims on each atom, in order of insertion."""

    def add_claim(self, claim: Claim, atoms: Iterable[GroundAtom]) -> None:
        for atom in atoms:
            self.setdefault(atom, {})[claim] = None

    def remove_claim(self, claim: Claim, atoms: Iterable[GroundAtom]) -> None:
        for atom in atoms:
            del self[atom][claim]
            if not self[atom]:
                del self[atom]

    def list_claims(self, atoms: Iterable[GroundAtom]) -> list[Claim]:
        return list({claim: None for atom in atoms for claim in self.get(atom, ())})


class FactClaims:
    """Keeps two robots from taking the same item, and from undoing each other's work forever.

    A step waits for a running step with which it is mutually exclusive. It also waits while it would falsify a fact on
    which the plan of an earlier intention relies. That order is total, so the first intention always advances.

    Attributes:
        plans: The claims of the running plan executors.
    """

    def __init__(self) -> None:
        self.plans: dict[PlanClaim, None] = {}
        self._readers, self._writers = _AtomIndex[StepClaim](), _AtomIndex[StepClaim]()
        self._plan_readers = _AtomIndex[PlanClaim]()

    def add_step(self, claim: StepClaim) -> None:
        """Record the `claim` of a step that starts."""
        self._readers.add_claim(claim, claim.reads)
        self._writers.add_claim(claim, claim.changes)

    def remove_step(self, claim: StepClaim) -> None:
        """Remove the `claim` of a step that has ended."""
        self._readers.remove_claim(claim, claim.reads)
        self._writers.remove_claim(claim, claim.changes)

    def set_plan(self, claim: PlanClaim, footprint: PlanFootprint | None) -> None:
        """Record `claim`, with the `footprint` of its executor's current plan."""
        if claim.footprint:
            self._plan_readers.remove_claim(claim, claim.footprint.required_atoms)
        self.plans[claim], claim.footprint = None, footprint
        if footprint:
            self._plan_readers.add_claim(claim, footprint.required_atoms)

    def remove_plan(self, claim: PlanClaim) -> None:
        """Remove the `claim` of an executor that has ended."""
        self.set_plan(claim, None)
        del self.plans[claim]

    def find_exclusive_step(self, claim: StepClaim, state: State) -> Step | None:
        """Return another robot's running step that would falsify the precondition of `claim`, or the reverse.

        A step of higher priority waits only if both steps compete for a fact.
        """
        priority = claim.reservation.priority
        writers = [other for other in self._writers.list_claims(claim.reads) if _is_rival(claim, other)]
        if writers and not _holds_after(claim, _merge_changes(writers), state):
            for other in writers:
                if other.reservation.priority >= priority or not claim.changes.keys().isdisjoint(other.reads):
                    return other.step
        for other in self._readers.list_claims(claim.changes):
            is_protected = other.reservation.priority >= priority and _is_rival(claim, other)
            if is_protected and not _holds_after(other, claim.changes, state):
                return other.step
        return None

    def list_threatened_plans(
        self, reservation: Reservation, robots: Collection[str], changes: Changes, state: State
    ) -> Iterator[PlanClaim]:
        """Yield the plans of other intentions and other `robots` that rely on a fact that `changes` would falsify."""
        for atom, value in changes.items():
            for claim in self._plan_readers.get(atom, ()) if value != state.get(atom) else ():
                is_rival = (
                    claim.reservation is not reservation
                    and claim.footprint
                    and claim.footprint.robots.isdisjoint(robots)
                )
                if is_rival and claim.is_protecting(atom, state):
                    yield claim

    def collect_protected_facts(self, reservation: Reservation, state: State) -> Changes:
        """Return the facts on which other plans rely, except those of a lower priority than `reservation`."""
        return {
            atom: state.get(atom)
            for atom, claims in self._plan_readers.items()
            for claim in claims
            if claim.reservation is not reservation and claim.reservation.priority >= reservation.priority
            if claim.is_protecting(atom, state)
        }


def _is_rival(claim: StepClaim, other: StepClaim) -> bool:
    return other.reservation is not claim.reservation and set(claim.step.agents).isdisjoint(other.step.agents)


def _holds_after(claim: StepClaim, changes: Changes, state: State) -> bool:
    return bool(claim.step.action.when.evaluate(Overlay(state, claim.reads | changes), claim.step.binding))


def _merge_changes(claims: Iterable[StepClaim]) -> Changes:
    """Return the joint result of `claims`. Their changes of a number that they also read add up."""
    merged: Changes = {}
    for claim in claims:
        for atom, value in claim.changes.items():
            previous, current = claim.reads.get(atom), merged.get(atom)
            if value is None or previous is None or current is None or value is True:
                merged[atom] = value
            else:
                merged[atom] = current + value - previous
    return merged
