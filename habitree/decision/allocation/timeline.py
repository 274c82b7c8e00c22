"""Projects the intentions whose robots are settled: when each lock will be free, and what the facts will be."""

from collections.abc import Iterable, Iterator

from habitree.decision.allocation.configurations import ConfigurationSpace
from habitree.decision.allocation.quotes import QuoteService
from habitree.decision.allocation.requests import UNKNOWN_DELAY, FleetSnapshot, Request
from habitree.domains.logic.state import Atom, Changes, GroundAtom
from habitree.domains.model.resources import ResourceLock

MAX_PROJECTED_REQUESTS = 100  # of those that wait; the later ones keep their quotes, and their effects are ignored
MAX_REQUOTES = 20  # in one round
MAX_NEW_QUOTES = 200


class Timeline:
    """The projection of one round. Times are in seconds from the snapshot.

    Args:
        snapshot: The input of the round.
        quotes: The planners.
        space: The robots' configurations.

    Attributes:
        state: The facts after the requests that were added.
        occupants: Those requests, by each lock that they reserve.
        claimants: The last of them with each claim.
        providers: The last of them that changes each atom.
        has_backlog: Whether a request was left without a quote, to bound the work.
    """

    def __init__(self, snapshot: FleetSnapshot, quotes: QuoteService, space: ConfigurationSpace) -> None:
        self.state = snapshot.state.copy()
        self.occupants: dict[ResourceLock, list[Request]] = {}
        self.claimants: dict[Atom, Request] = {}
        self.providers: dict[GroundAtom, Request] = {}
        self.has_backlog = False
        self._isolated_robots, self._quotes, self._space = snapshot.isolated_robots, quotes, space
        self._is_alone = sum(request.statement is not None for request in snapshot.requests) == 1
        self._ready_times: dict[ResourceLock, float] = {}
        self._waiting_count = self._requote_count = self._new_count = 0

    def get_ready_time(self, locks: Iterable[ResourceLock]) -> float:
        """Return when all of `locks` will be free."""
        return max([0.0, *(self._ready_times.get(lock, 0.0) for lock in locks)])

    def occupy_locks(self, request: Request, locks: Iterable[ResourceLock], end_time: float) -> None:
        """Record that `request` holds `locks` until `end_time`."""
        for lock in locks:
            self._ready_times[lock] = end_time
            self.occupants.setdefault(lock, []).append(request)

    def add_request(self, request: Request) -> Iterator[int]:
        """Schedule `request`, which is not held, after the earlier ones, and set its result. Yield the work done."""
        robots = {robot for robot, _ in request.locks}
        is_stranded = bool(robots) and robots.issubset(self._isolated_robots)
        self._waiting_count += request.running_seconds is None
        is_projected = request.running_seconds is not None or self._waiting_count <= MAX_PROJECTED_REQUESTS
        if self._needs_quote(request, is_projected):
            assert request.statement is not None
            request.is_quoted, request.quote = True, None
            if quote := self._quotes.compute_quote(request.statement, self.state, robots or request.candidates):
                request.set_quote(quote)
            yield self._quotes.work
        busy_seconds, is_known = _estimate_remaining_seconds(request)
        end_time = self.get_ready_time(request.locks) + busy_seconds + UNKNOWN_DELAY * is_stranded
        request.finish_delay = end_time if is_known else UNKNOWN_DELAY
        self.occupy_locks(request, request.locks, end_time)
        self.claimants.update(dict.fromkeys(request.claims, request))
        if is_projected:
            self._project_request(request, robots, is_stranded)
        yield 40 if is_projected else 5

    def _project_request(self, request: Request, reserved_robots: set[str], is_stranded: bool) -> None:
        changes, quote = Changes(), request.quote
        if request.plans:
            steps = (step for plan in request.plans for step in plan.progress.plan.steps)
            request.robots = tuple({robot: None for step in steps for robot in step.robots})
            for plan in request.plans:
                changes |= plan.collect_changes()
        else:
            request.robots = tuple(quote.robots if quote else reserved_robots if len(reserved_robots) == 1 else ())
        if quote and not (request.plans and request.is_one_plan):
            changes |= quote.changes
        if not is_stranded:
            self._space.project_changes(self.state, request.robots, changes)
            self.providers.update(dict.fromkeys(changes, request))

    def _needs_quote(self, request: Request, is_projected: bool) -> bool:
        if request.statement is None or (request.plans and request.is_one_plan):
            return False
        if not request.is_quoted:
            if request.is_one_plan and self._is_alone:
                return False  # its own plan will follow, so a quote would only search twice
            self._new_count += 1
            self.has_backlog |= self._new_count > MAX_NEW_QUOTES
            return self._new_count <= MAX_NEW_QUOTES
        if request.running_seconds is not None or not is_projected or self._requote_count >= MAX_REQUOTES:
            return False
        quote, get_value = request.quote, self.state.get
        is_stale = not quote or quote.estimates is not self._quotes.problem.cost_estimates
        is_stale = is_stale or any(get_value(atom) != value for atom, value in (quote.reads if quote else {}).items())
        self._requote_count += is_stale
        return is_stale


def _estimate_remaining_seconds(request: Request) -> tuple[float, bool]:
    """Return how long `request` will keep its robots once it may run, and whether it is known to end then."""
    plan_seconds = max((plan.compute_remaining_seconds() for plan in request.plans), default=None)
    if plan_seconds is not None and request.is_one_plan:
        return plan_seconds, True
    if request.quote:
        return max(plan_seconds or 0.0, request.quote.duration - (request.running_seconds or 0.0)), True
    return UNKNOWN_DELAY if plan_seconds is None else plan_seconds, False
