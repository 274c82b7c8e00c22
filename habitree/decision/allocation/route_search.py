"""Optimises routes: cheapest insertion, an optimal assignment of their first jobs, and ruin and recreate.

The functions modify the list of routes in place. They are generators that yield the work done, so that the caller can
time-slice them. A unit of work takes about a microsecond.
"""

import math
from collections.abc import Iterable, Iterator
from random import Random

from habitree.decision.allocation.routes import Job, Route

MAX_STRING_LENGTH = 3  # of consecutive jobs that are removed from one route
MAX_RUINED_ROUTES = 3
MAX_UNREPORTED_WORK = 200
MAX_REASSIGNED_LENGTH = 4  # of the prefix of a route on which a new first job is evaluated
TEMPERATURE = 0.04  # at the start of the annealing, as a fraction of the mean weighted cost of a leg


def insert_jobs[J: Job](routes: list[Route[J]], jobs: Iterable[J]) -> Iterator[int]:
    """Insert each of `jobs` where the objective increases least. A job that no vehicle can execute is left out."""
    for job in jobs:
        insertions, work = [], 0
        for route in routes:
            insertions.append(route.find_insertion(job))
            if (work := work + len(route.times) + 2) > MAX_UNREPORTED_WORK:
                yield work
                work = 0
        increase, index = best = min(insertions)
        if increase < math.inf:
            route_index = insertions.index(best)
            routes[route_index] = routes[route_index].with_job(job, index)
        yield work


def reassign_first_jobs[J: Job](routes: list[Route[J]]) -> Iterator[int]:
    """Permute the first jobs of `routes` by a linear assignment, if that lowers the objective."""
    from scipy.optimize import linear_sum_assignment

    first_jobs = [route.jobs[0] for route in routes if route.jobs]
    if len(first_jobs) < 2:
        return
    increases = []
    for route in routes:
        vehicle, rest = route.vehicle, route.jobs[1 : min(MAX_REASSIGNED_LENGTH, 1 + 500 // len(routes) ** 2)]
        base = Route(vehicle, rest).objective
        options = (Route(vehicle, [job, *rest]) for job in first_jobs)
        increases.append([option.objective - base if len(option.jobs) > len(rest) else math.inf for option in options])
        yield 3 * len(first_jobs) * (len(rest) + 1)
    route_indices, job_indices = linear_sum_assignment(increases)
    assigned = {row: [first_jobs[column]] for row, column in zip(route_indices, job_indices, strict=True)}
    candidate = routes.copy()
    for row, route in enumerate(routes):
        if (first := assigned.get(row, [])) != route.jobs[:1]:
            candidate[row] = Route(route.vehicle, first + route.jobs[1:])
            yield 5 + len(route.jobs)
    if _sum_objectives(candidate) < _sum_objectives(routes):
        routes[:] = candidate


def improve_routes[J: Job](routes: list[Route[J]], max_work: int, rng: Random) -> Iterator[int]:
    """Remove strings of jobs and reinsert them, with simulated annealing, until `max_work` is spent."""
    costs = sorted(route.vehicle.cost_weight * leg.cost for route in routes for leg in route.legs[:MAX_STRING_LENGTH])
    job_count = sum(len(route.jobs) for route in routes)
    current, work = routes.copy(), 0
    best_objective = current_objective = _sum_objectives(routes)
    for _ in range(2 * job_count**2):
        candidate = current.copy()
        removed = _remove_strings(candidate, rng)
        for amount in insert_jobs(candidate, removed):
            work += amount
            yield amount
        objective = _sum_objectives(candidate)
        temperature = TEMPERATURE * costs[len(costs) // 2] * max(0.0, 1 - work / max_work)
        if objective < current_objective + temperature * rng.expovariate():
            current, current_objective = candidate, objective
            if objective < best_objective:
                routes[:], best_objective = candidate, objective
        if work >= max_work:
            return


def _remove_strings[J: Job](routes: list[Route[J]], rng: Random) -> list[J]:
    """Remove consecutive jobs from a few routes, preferably long ones, and return them in random order."""
    removed: list[J] = []
    lengths = [len(route.jobs) for route in routes]
    for route_index in dict.fromkeys(rng.choices(range(len(routes)), lengths, k=rng.randint(1, MAX_RUINED_ROUTES))):
        vehicle, jobs = routes[route_index].vehicle, routes[route_index].jobs
        start = rng.randrange(len(jobs))
        end = start + rng.randint(1, MAX_STRING_LENGTH)
        removed += jobs[start:end]
        routes[route_index] = Route(vehicle, jobs[:start] + jobs[end:])
    rng.shuffle(removed)
    return removed


def _sum_objectives[J: Job](routes: list[Route[J]]) -> float:
    return sum(route.objective for route in routes)
