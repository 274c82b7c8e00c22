"""Grants the shared resources at run time: the queue of waiting steps, deferred release and deadlock detection."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

from habitree.behaviours.runtime.fact_updater import FactUpdater
from habitree.behaviours.runtime.reservation import Reservation
from habitree.behaviours.runtime.skill_supervisor import SkillJob, SkillSupervisor
from habitree.common.clock import Clock
from habitree.domains.logic.state import GroundAtom, format_atom
from habitree.domains.plans.plan import ResourceSpan
from habitree.domains.plans.resource_allocator import Lease, ResourceAllocator
from habitree.domains.plans.resource_schedule import merge_spans

MAX_OVERTAKE_COUNT = 8  # later requests that may be granted before a waiting one, whatever their priority


class PendingCleanup(Protocol):
    """The `finally` block of a statement that is running. `is_due` is true from the end of its body to its own."""

    is_due: bool


@dataclass(eq=False)
class Grant:
    """A `lease` of an intention. `agents` execute the unfinished steps that its release awaits."""

    lease: Lease
    reservation: Reservation
    agents: frozenset[str]
    stopping_jobs: list[SkillJob] = field(default_factory=list)  # those that delay its release

    @property
    def is_suspended(self) -> bool:
        """Whether one of its agents is preempted or unavailable."""
        return not self.agents.isdisjoint(self.reservation.blocks)


@dataclass(eq=False)
class _Seniority:
    """A request's position in the queue. It outlives the request, which a suspension or a new plan withdraws."""

    serial: int
    overtake_count: int = 0


class Request(NamedTuple):
    """A step's request for `lease`, last polled in the tick `update_count`, and for the first time if `is_new`."""

    lease: Lease
    reservation: Reservation
    seniority: _Seniority
    update_count: int
    is_new: bool

    @property
    def key(self) -> tuple[Reservation, str, frozenset[GroundAtom]]:
        """What identifies the request from one tick to the next."""
        return self.reservation, self.lease.holder, self.lease.resources

    @property
    def is_starving(self) -> bool:
        """Whether no further request may overtake it."""
        return self.seniority.overtake_count >= MAX_OVERTAKE_COUNT

    @property
    def precedence(self) -> tuple[bool, float, int]:
        """The sort key of the queue."""
        return not self.is_starving, 0 if self.is_starving else -self.reservation.priority, self.seniority.serial


class SharedResources:
    """Grants resources by priority and then in order of request, if the allocator finds that safe.

    A step polls its request at every tick, and leaves the queue by ceasing to.

    Args:
        allocator: Holds the leases.
        supervisor: Holds the skills that are still stopping.
        fact_updater: Counts the ticks.
        clock: The executive's clock.
    """

    def __init__(
        self, allocator: ResourceAllocator, supervisor: SkillSupervisor, fact_updater: FactUpdater, clock: Clock
    ) -> None:
        self._allocator = allocator
        self._supervisor = supervisor
        self._fact_updater = fact_updater
        self._clock = clock
        self._grants: list[Grant] = []
        self._released: list[Grant] = []  # those whose skills are still stopping
        self._restored: list[Grant] = []  # those of a journal
        self._retained: dict[Grant, Sequence[PendingCleanup]] = {}  # those of ended steps and tasks, for `finally`
        self._requests: dict[object, Request] = {}
        self._seniorities = WeakKeyDictionary[Reservation, dict[object, _Seniority]]()
        self._serials = count()
        self._update_count = -1  # of the last call of `_begin_tick`
        self._suspect: object = None  # the key of the request that was found deadlocked in that tick
        self._victim: object = None  # likewise, in the tick before it as well

    def create_request(self, reservation: Reservation, holder: str, spans: Sequence[ResourceSpan]) -> Request:
        """Enter or keep in the queue the request of `holder` for `spans`, and return it."""
        self._begin_tick()
        lease, seniorities = merge_spans(holder, spans), self._seniorities.setdefault(reservation, {})
        if (holder, lease.resources) not in seniorities:
            seniorities[holder, lease.resources] = _Seniority(next(self._serials))
        is_new = (reservation, holder, lease.resources) not in self._requests
        request = Request(lease, reservation, seniorities[holder, lease.resources], self._update_count, is_new)
        self._requests[request.key] = request
        return request

    def renew_request(self, reservation: Reservation, holder: str, spans: Sequence[ResourceSpan]) -> None:
        """Like `create_request`, but only for a request that is in the queue."""
        if (reservation, holder, merge_spans(holder, spans).resources) in self._requests:
            self.create_request(reservation, holder, spans)

    def withdraw_request(self, request: Request) -> None:
        """Take `request` out of the queue. If it is made again, it has its former position."""
        del self._requests[request.key]

    def find_wait_reason(self, request: Request) -> str | None:
        """Return what `request` must wait for, or None if it may be granted now."""
        lease, allocator = request.lease, self._allocator
        if allocator.can_grant(lease):
            if (rival := self._find_starving_rival(request) or self._find_ready_rival(request)) is None:
                return None
            return f"waits for {_format_resources(lease.resources)}, after {rival.lease.holder}"
        if request.is_new:  # it may have closed a cycle, which the next tick detects
            self._clock.wake_at(self._clock.now())
        full = [resource for resource in lease.resources if allocator.is_full(resource, lease.holder)]
        full = full or [resource for resource in lease.claims if allocator.is_full(resource, lease.holder)]
        holders = dict.fromkeys(holder for resource in sorted(full) for holder in allocator.holders[resource])
        return f"waits for {_format_resources(full or lease.resources)}, held by {', '.join(holders) or 'itself'}"

    def is_deadlocked(self, request: Request) -> bool:
        """Return whether the step of `request` must fail, to end a circular wait that no plan has foreseen."""
        return request.key == self._victim

    def grant_request(self, request: Request, spans: Sequence[ResourceSpan]) -> list[Grant]:
        """Grant `request`, and return a Grant for each of its `spans`."""
        lease, reservation = request.lease, request.reservation
        self.withdraw_request(request)
        del self._seniorities[reservation][lease.holder, lease.resources]
        for other in self._requests.values():
            is_older = other.seniority.serial < request.seniority.serial
            other.seniority.overtake_count += is_older and _competes_with(other.lease, lease)
        grants = [Grant(Lease(lease.holder, span.resources, span.claims), reservation, span.agents) for span in spans]
        for grant in grants:
            self._grants.append(grant)
            self._allocator.add_lease(grant.lease)
        return grants

    def release_grant(self, grant: Grant, cleanups: Sequence[PendingCleanup] = ()) -> None:
        """Release `grant`, as soon as the stopped skills of its agents are stationary.

        After a failure or a cancellation, `cleanups` are the enclosing `finally` blocks. The robot may still occupy the
        resource, so the release also waits for those of them that are due at the next tick.
        """
        self._retained.pop(grant, None)
        if grant in self._restored:
            self._restored.remove(grant)
        if cleanups:
            self._retained[grant] = cleanups
            self._clock.wake_at(self._clock.now())
            return
        stopping = (job for job in self._supervisor.jobs if job.stop_deadline is not None)
        grant.stopping_jobs = [job for job in stopping if any(robot in grant.agents for robot, _ in job.locks)]
        grant.lease.claims = frozenset()
        self._grants.remove(grant)
        self._released.append(grant)
        self._remove_stationary()

    def release_retained_grants(self) -> None:
        """Release the grants whose `finally` blocks have ended, or were not reached. Call this before each tick."""
        for grant, cleanups in list(self._retained.items()):
            if not any(cleanup.is_due for cleanup in cleanups):
                self.release_grant(grant)

    def release_unavailable_grants(self, reservation: Reservation, unavailable_robots: Collection[str]) -> None:
        """Release the grants that `reservation` retains for a `finally` which one of `unavailable_robots` must run."""
        for grant in list(self._retained):
            if grant.reservation is reservation and not grant.agents.isdisjoint(unavailable_robots):
                self.release_grant(grant)

    @property
    def has_idle_grants(self) -> bool:
        """Whether a grant is kept for a `finally` or since a restart, and belongs to no step or task."""
        return bool(self._retained or self._restored)

    def hand_over_grants(self, reservation: Reservation, holder: str, spans: Sequence[ResourceSpan]) -> None:
        """Release the idle grants of `reservation` for which `holder` would wait, in a `finally` that they await."""
        lease = merge_spans(holder, spans)
        for grant in [grant for grant in (*self._retained, *self._restored) if grant.reservation is reservation]:
            contested = grant.lease.resources & (lease.resources | lease.claims)
            if any(self._allocator.is_full(resource, holder) for resource in contested):
                self.release_grant(grant)
            else:
                grant.agents |= {holder}  # for the detection of deadlocks

    def list_held_resources(self, reservation: Reservation) -> list[tuple[str, list[GroundAtom]]]:
        """Return the holder and the resources of each grant of `reservation`."""
        leases = (grant.lease for grant in self._grants if grant.reservation is reservation)
        return [(lease.holder, sorted(lease.resources)) for lease in leases]

    def restore_grant(self, reservation: Reservation, holder: str, resources: Iterable[GroundAtom]) -> None:
        """Keep the `resources` that `holder` occupied before a restart, until `release_restored_grants`."""
        declared = frozenset(resource for resource in resources if resource[0] in self._allocator.capacities)
        grant = Grant(Lease(holder, declared, frozenset()), reservation, frozenset([holder]))
        self._restored.append(grant)
        self._grants.append(grant)
        self._allocator.add_lease(grant.lease)

    def release_restored_grants(
        self, reservation: Reservation, agents: Collection[str] | None = None, cleanups: Sequence[PendingCleanup] = ()
    ) -> None:
        """Release the restored grants of `agents`, whose next step has acquired what it needs, or else all of them."""
        for grant in [grant for grant in self._restored if grant.reservation is reservation]:
            if agents is None or grant.lease.holder in agents:
                self.release_grant(grant, cleanups)

    def list_holders(self, reservation: Reservation | None = None) -> set[str]:
        """Return the agents that hold a resource, for `reservation` if that is given."""
        return {grant.lease.holder for grant in self._grants if reservation in (None, grant.reservation)}

    def describe_usage(self) -> list[dict[str, Any]]:
        """Return the `name`, `capacity`, `holders` and `waiters` of each resource in use. Waiters are in order."""
        self._remove_stationary()
        holders, update_count = self._allocator.holders, self._fact_updater.update_count
        requests = [request for request in self._requests.values() if request.update_count == update_count]
        leases = [request.lease for request in sorted(requests, key=lambda request: request.precedence)]
        return [
            {
                "name": format_atom(resource),
                "capacity": self._allocator.capacities[resource[0]],
                "holders": list(holders.get(resource, ())),
                "waiters": [lease.holder for lease in leases if resource in lease.resources],
            }
            for resource in sorted(set(holders).union(*(lease.resources for lease in leases)))
        ]

    def _begin_tick(self) -> None:
        """Once in a tick: release what is due, drop the requests that are no longer polled, and look for a deadlock."""
        if (update_count := self._fact_updater.update_count) == self._update_count:
            return
        self._update_count = update_count
        self._remove_stationary()
        self._requests = {key: each for key, each in self._requests.items() if each.update_count >= update_count - 1}
        previous, self._suspect = self._suspect, self._find_deadlock()
        self._victim = self._suspect if self._suspect == previous else None
        if self._suspect:
            self._clock.wake_at(self._clock.now())

    def _remove_stationary(self) -> None:
        for grant in list(self._released):
            if not any(job in self._supervisor.jobs for job in grant.stopping_jobs):
                self._released.remove(grant)
                self._allocator.remove_lease(grant.lease)
                self._clock.wake_at(self._clock.now())

    def _list_rivals(self, request: Request) -> list[Request]:
        """Return the requests before `request` in the queue that need one of its resources, now or later."""
        earlier = (other for other in self._requests.values() if other.precedence < request.precedence)
        return [other for other in earlier if _competes_with(other.lease, request.lease)]

    def _find_starving_rival(self, request: Request) -> Request | None:
        """Return a starving request for which the resources of `request` are kept free, or None.

        They are not kept from a holder, nor while one is suspended, since the starving request may wait for it.
        """
        rival = next((other for other in self._list_rivals(request) if other.is_starving), None)
        if rival is None or any(grant.is_suspended for grant in self._grants):
            return None
        return None if request.lease.holder in self.list_holders() or self.list_holders(request.reservation) else rival

    def _find_ready_rival(self, request: Request) -> Request | None:
        """Return an earlier request for a resource of `request` that will be granted by the next tick, or None."""
        for other in self._list_rivals(request):
            is_contested = other.is_starving or not other.lease.resources.isdisjoint(request.lease.resources)
            if is_contested and self._allocator.can_grant(other.lease) and not self._find_starving_rival(other):
                self._clock.wake_at(self._clock.now())
                return other
        return None

    def _find_deadlock(self) -> object:
        """Reduce the wait-for graph, and return the key of the last request in a cycle, or None."""
        stuck = list(self._requests.values())
        while stuck:
            waiting = {(request.reservation, request.lease.holder) for request in stuck}
            reservations = {request.reservation for request in stuck}
            grants = [grant for grant in self._grants if _is_grant_stuck(grant, waiting, reservations)]
            if not grants:
                return None
            allocator = ResourceAllocator(self._allocator.capacities, (grant.lease for grant in grants))
            remaining = [request for request in stuck if not allocator.can_grant(request.lease)]
            if len(remaining) == len(stuck):
                causes = (each for each in stuck if any(_is_caused_by(grant, each) for grant in grants))
                return max(causes, key=lambda request: request.reservation.precedence, default=stuck[-1]).key
            stuck = remaining
        return None


def _is_grant_stuck(grant: Grant, waiting: Collection[tuple[Reservation, str]], stuck: Collection[Reservation]) -> bool:
    """Return whether an agent of `grant` is `waiting`, or is preempted by an intention that cannot end."""
    if any((grant.reservation, agent) in waiting for agent in grant.agents):
        return True
    return grant.is_suspended and any(blocker in stuck for blocker in _list_blockers(grant.reservation, grant.agents))


def _is_caused_by(grant: Grant, request: Request) -> bool:
    return _is_grant_stuck(grant, [(request.reservation, request.lease.holder)], [request.reservation])


def _list_blockers(reservation: Reservation, robots: Iterable[str]) -> list[Reservation]:
    """Return the reservations that preempt `reservation` on one of `robots`, directly or through one another."""
    blockers = list(
        {block.holder: None for robot in robots if (block := reservation.blocks.get(robot)) and block.holder}
    )
    for blocker in blockers:
        blockers += {block.holder for block in blocker.blocks.values() if block.holder and block.holder not in blockers}
    return blockers


def _competes_with(waiting: Lease, other: Lease) -> bool:
    return not (waiting.resources | waiting.claims).isdisjoint(other.resources)


def _format_resources(resources: Iterable[GroundAtom]) -> str:
    return ", ".join(map(format_atom, sorted(resources)))
