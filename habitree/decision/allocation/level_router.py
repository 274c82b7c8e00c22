"""Routes the held goals of one priority, starting from the routes of the previous round."""

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from random import Random
from statistics import fmean

from habitree.decision.allocation.cost_model import CostModel, GoalJob, LegTables
from habitree.decision.allocation.quotes import Quote
from habitree.decision.allocation.requests import UNKNOWN_DELAY, FleetSnapshot, Releases, Request
from habitree.decision.allocation.route_search import improve_routes, insert_jobs, reassign_first_jobs
from habitree.decision.allocation.routes import INFEASIBLE_COST, Leg, Route, Vehicle
from habitree.decision.allocation.timeline import Timeline
from habitree.domains.model.resources import ResourceLock

MAX_PROFILED_JOBS = 100  # in one round, so that robots start before a long backlog is quoted
MAX_RETRIED_JOBS = 10  # in one round, of those that no single robot could execute
CHECKED_LEG_COUNT = 24  # the earliest legs, which the planner checks, besides each robot's first
MAX_ESTIMATE_ERROR = 0.02  # relative; a greater one causes another pass
MAX_PASSES = 3  # of optimisation and checking in one round
WORK_PER_CHANGE, MAX_SEARCH_WORK = 5_000, 300_000
THROUGHPUT_WEIGHT = 3.0  # added to the weight of a cost for each further job that a robot has on average
AGEING_JOB_COUNT = 10  # a job's weight grows by 1 in this many mean durations, so that none starves
DEADLINE_MARGIN = 0.1  # the fraction of the time until a deadline that a route should leave unused
PREEMPTION_FACTOR = 0.9  # of the mean duration of a job
JOBS_PER_SLICE = 100


class LevelRouter:
    """The routes of one priority.

    Args:
        costs: Provides the legs.
        rng: Drives the route search.

    Attributes:
        releases: The requests that the last round has released.
        has_backlog: Whether the last round has left work for another.
    """

    def __init__(self, costs: CostModel, rng: Random) -> None:
        self.releases: Releases = {}
        self.has_backlog = False
        self._costs, self._rng = costs, rng
        self._jobs: dict[Request, GoalJob] = {}
        self._routes: dict[str, Route[GoalJob]] = {}

    def route_requests(
        self, requests: Sequence[Request], snapshot: FleetSnapshot, timeline: Timeline, preempted: set[ResourceLock]
    ) -> Iterator[int]:
        """Route the held `requests`, set their results, and add the routes to `timeline`. Yield the work done.

        Args:
            requests: In order of rank.
            snapshot: The input of the round.
            timeline: Holds the other intentions of this priority, and all of a higher one.
            preempted: The locks of the started intentions of a lower priority.
        """
        self._snapshot, self._timeline, self.releases, self.has_backlog = snapshot, timeline, {}, False
        self._jobs = {request: self._jobs.get(request) or GoalJob(request) for request in requests}
        self._locks: dict[str, list[ResourceLock]] = {}
        for lock in sorted(frozenset[ResourceLock]().union(*{request.locks for request in requests})):
            self._locks.setdefault(lock[0], []).append(lock)
        yield from self._costs.classify_robots(timeline.state)
        yield from self._profile_jobs()
        jobs: list[GoalJob] = []
        blockers: dict[Request, Request] = {}
        yield from self._select_jobs(jobs, blockers)
        if jobs:
            yield from self._optimize_routes(jobs, preempted)
        else:
            self._routes = {}
        yield from self._record_routes(requests[0].rank)
        for request, blocker in blockers.items():
            request.finish_delay = blocker.finish_delay + (request.quote.duration if request.quote else 0.0)
        self._release_unroutable_jobs(blockers)

    def _profile_jobs(self) -> Iterator[int]:
        state = self._timeline.state
        lacking = [job for job in self._jobs.values() if job.legs.profile is None]
        new = sorted((job for job in lacking if job.failed_fingerprint is None), key=lambda job: job.request.deadline)
        failed = (job for job in lacking if job.failed_fingerprint not in (None, state.fingerprint))
        self.has_backlog = len(new) > MAX_PROFILED_JOBS
        yield from self._costs.explore_graphs(state, [])
        for job in [*new[:MAX_PROFILED_JOBS], *islice(failed, MAX_RETRIED_JOBS)]:
            yield from self._costs.profile_job(job, state)

    def _select_jobs(self, jobs: list[GoalJob], blockers: dict[Request, Request]) -> Iterator[int]:
        """Add the jobs to route to `jobs`. Map those that must follow another request to it in `blockers`."""
        claimants, current_classes = self._timeline.claimants, set(self._costs.classes.values())
        for count, (request, job) in enumerate(self._jobs.items(), 1):
            request.finish_delay, request.robots = UNKNOWN_DELAY, ()
            if len(job.legs) > 2 * len(current_classes) + 8:
                for robot_class in job.legs.keys() - current_classes:
                    del job.legs[robot_class]
            for claim in request.claims:
                if claim in claimants:
                    blockers[request] = claimants[claim]
                claimants[claim] = request
            if job.legs.profile and request not in blockers:
                jobs.append(job)
            if not count % JOBS_PER_SLICE:
                yield JOBS_PER_SLICE

    def _optimize_routes(self, jobs: list[GoalJob], preempted: Collection[ResourceLock]) -> Iterator[int]:
        yield from self._costs.explore_graphs(self._timeline.state, jobs)
        vehicles = self._create_vehicles(jobs, preempted)
        previous = {robot: route.vehicle.ready_time >= UNKNOWN_DELAY for robot, route in self._routes.items()}
        has_returned = any(previous.get(robot) and each.ready_time < UNKNOWN_DELAY for robot, each in vehicles.items())
        for pass_index in range(MAX_PASSES):
            routes: list[Route[GoalJob]] = []
            unrouted = dict.fromkeys(jobs)
            for robot, vehicle in vehicles.items():
                is_kept = robot in self._routes and vehicle.ready_time < UNKNOWN_DELAY
                route = Route(vehicle, [job for job in self._routes[robot].jobs if job in unrouted] if is_kept else ())
                routes.append(route := _drop_infeasible_jobs(route))
                for job in route.jobs:
                    del unrouted[job]
                yield 5 + len(route.jobs)
            yield from insert_jobs(routes, unrouted)
            change_count = 0.5 + len(unrouted) + len(routes) * (has_returned and not pass_index)
            yield from improve_routes(routes, min(MAX_SEARCH_WORK, int(WORK_PER_CHANGE * change_count)), self._rng)
            yield from reassign_first_jobs(routes)
            self._routes = dict(zip(vehicles, map(_drop_infeasible_jobs, routes), strict=True))
            inexact: list[GoalJob] = []
            yield from self._check_legs(inexact)
            if not inexact:
                break
        routed = {job for route in self._routes.values() for job in route.jobs}
        for robot, route in self._routes.items() if inexact else ():
            self._routes[robot] = _drop_infeasible_jobs(Route(route.vehicle, route.jobs))
            self.has_backlog |= len(self._routes[robot].jobs) < len(route.jobs)
        for job in jobs:
            if job not in routed:
                job.legs, job.failed_fingerprint = LegTables(), self._timeline.state.fingerprint

    def _create_vehicles(self, jobs: Sequence[GoalJob], preempted: Collection[ResourceLock]) -> dict[str, Vehicle]:
        """Return the robots as vehicles, and set the weights and the due times of `jobs`."""
        legs: list[Leg | Quote] = [leg for route in self._routes.values() for leg in route.legs[:2]]
        quotes = legs or [job.request.quote for job in jobs[:JOBS_PER_SLICE] if job.request.quote]
        mean_duration = fmean(each.duration for each in quotes) or 1.0
        seconds_per_cost = mean_duration / (fmean(each.cost for each in quotes) or 1.0)
        cost_weight = seconds_per_cost * (1 + THROUGHPUT_WEIGHT * max(0.0, len(jobs) / len(self._locks) - 1))
        now, ageing_seconds = self._snapshot.time, AGEING_JOB_COUNT * mean_duration
        for job in jobs:
            job.weight = 1 + (now - job.request.post_time) / ageing_seconds
            job.due_time = (1 - DEADLINE_MARGIN) * (job.request.deadline - now)
        return {
            robot: Vehicle(
                self._costs.classes[robot],
                self._costs.configurations[robot],
                self._timeline.get_ready_time(locks) + UNKNOWN_DELAY * (robot in self._snapshot.isolated_robots),
                PREEMPTION_FACTOR * mean_duration * any(lock in preempted for lock in locks),
                cost_weight,
            )
            for robot, locks in self._locks.items()
        }

    def _check_legs(self, inexact: list[GoalJob]) -> Iterator[int]:
        """Have the planner check the earliest legs. Add the jobs whose estimate was wrong to `inexact`."""
        depth = max(1, CHECKED_LEG_COUNT // max(1, sum(bool(route.jobs) for route in self._routes.values())))
        for robot, route in self._routes.items():
            for job, start, estimate in zip(route.jobs[:depth], route.configurations, route.legs, strict=False):
                yield from self._costs.check_leg(job, robot, start, self._timeline.state)
                table = job.legs[route.vehicle.robot_class]
                if table is None or not _is_accurate(estimate, table[start]):
                    inexact.append(job)
            yield 10 * depth

    def _record_routes(self, oldest_rank: float) -> Iterator[int]:
        timeline = self._timeline
        for robot, route in self._routes.items():
            if not route.jobs:
                continue
            own_robots = (robot,)
            for job, end_time in zip(route.jobs, route.times[1:], strict=True):
                job.request.finish_delay, job.request.robots = end_time, own_robots
            self._try_release_job(route, robot, oldest_rank)
            timeline.occupy_locks(route.jobs[0].request, self._locks[robot], route.times[-1])
            if self._snapshot.requests[-1].priority < route.jobs[0].request.priority:
                self._costs.space.set_configuration(timeline.state, robot, route.configurations[-1])
            yield 10 + len(route.jobs) // 4

    def _try_release_job(self, route: Route[GoalJob], robot: str, oldest_rank: float) -> None:
        """Release the first job of `route` if `robot` is free, or if a newer goal that names it would take it first."""
        request, timeline = route.jobs[0].request, self._timeline
        table = route.jobs[0].legs[route.vehicle.robot_class]
        quote = None if table is None else table.quotes.get(route.configurations[0])
        if quote is None or robot in self._snapshot.isolated_robots:
            return
        occupants = {other for lock in self._locks[robot] for other in timeline.occupants.get(lock, ())}
        waiting = [other for other in occupants if other.running_seconds is None]
        if occupants and not (waiting and all(_is_overtaking(other, request, oldest_rank) for other in waiting)):
            return
        for atom, value in quote.reads.items():
            provider = timeline.providers.get(atom)
            is_pending = provider and provider not in occupants and self._snapshot.state.get(atom) != value
            if is_pending and robot not in atom and not request.arguments.isdisjoint(atom):
                return
        request.set_quote(quote)
        request.is_quoted = True
        self.releases[request] = robot

    def _release_unroutable_jobs(self, blockers: Collection[Request]) -> None:
        """Release the jobs that no single robot can execute, once no older one is expected to start."""
        for request, job in self._jobs.items():
            if job.legs.profile is None and job.failed_fingerprint is not None and request not in blockers:
                self.releases[request] = None
            elif request not in self.releases and (job.legs.profile is None or request.finish_delay < UNKNOWN_DELAY):
                return


def _is_accurate(estimate: Leg, leg: Leg) -> bool:
    pairs = (estimate.cost, leg.cost), (estimate.duration, leg.duration)
    return estimate.end == leg.end and all(math.isclose(*pair, rel_tol=MAX_ESTIMATE_ERROR) for pair in pairs)


def _is_overtaking(waiting: Request, held: Request, oldest_rank: float) -> bool:
    """Return whether `waiting`, which names its robot, would start before a held goal that is older."""
    return (
        not (waiting.is_held or waiting.is_assigned)
        and waiting.priority == held.priority
        and waiting.rank > oldest_rank
    )


def _drop_infeasible_jobs(route: Route[GoalJob]) -> Route[GoalJob]:
    while route.objective > INFEASIBLE_COST * route.vehicle.cost_weight / 2:
        index = next((index for index, leg in enumerate(route.legs) if leg.cost >= INFEASIBLE_COST), None)
        if index is None:
            break
        route = Route(route.vehicle, route.jobs[:index] + route.jobs[index + 1 :])
    return route
