"""The allocator: in each round, it routes the held goals, estimates all finish times, and releases what can start."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from random import Random

from habitree.decision.allocation.cost_model import CostModel
from habitree.decision.allocation.level_router import LevelRouter
from habitree.decision.allocation.quotes import QuoteService
from habitree.decision.allocation.requests import FleetSnapshot, Releases
from habitree.decision.allocation.timeline import Timeline
from habitree.domains.model.problem import Problem
from habitree.domains.model.procedures import ProcedureLibrary


class Allocator:
    """Keeps the costs and the routes from one round to the next. It serves one thread at a time.

    Args:
        problem: The domain.
        library: The procedures.
        robots: The names of the robots.
        seed: The seed of the route search.

    Attributes:
        quotes: The planners, which count their calls.
        releases: The requests that the last round has released.
        has_backlog: Whether the last round has left work for another.
    """

    def __init__(self, problem: Problem, library: ProcedureLibrary, robots: Sequence[str], seed: int) -> None:
        self.quotes = QuoteService(problem, library, robots)
        self.costs = CostModel(self.quotes, robots)
        self.releases: Releases = {}
        self.has_backlog = False
        self._rng = Random(seed)
        self._routers: dict[float, LevelRouter] = {}

    def run_round(self, snapshot: FleetSnapshot) -> Iterator[int]:
        """Process the priorities in descending order, so that none is delayed for a lower one. Yield the work done."""
        if snapshot.estimates is not self.quotes.problem.cost_estimates:
            self.quotes.problem = replace(self.quotes.problem, cost_estimates=snapshot.estimates)
        timeline = Timeline(snapshot, self.quotes, self.costs.space)
        routers, self._routers, self.releases, self.has_backlog = self._routers, {}, {}, False
        started = [request for request in snapshot.requests if request.running_seconds is not None]
        for priority, group in groupby(snapshot.requests, attrgetter("priority")):
            held = []
            for request in group:
                if request.is_held:
                    held.append(request)
                else:
                    yield from timeline.add_request(request)
            if held:
                if not self._routers:
                    self.costs.observe_facts(snapshot.state)
                router = self._routers[priority] = routers.get(priority) or LevelRouter(self.costs, self._rng)
                lower = (other for other in started if other.priority < priority and not other.is_held)
                preempted = {lock for other in lower for lock in other.locks}
                yield from router.route_requests(held, snapshot, timeline, preempted)
                self.releases |= router.releases
                self.has_backlog |= router.has_backlog
        self.has_backlog |= timeline.has_backlog
