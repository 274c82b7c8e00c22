"""Sequence-dependent costs from few calls of the planner.

One quote splits a goal into an approach, which depends on where the robot starts, and a service, which does not. The
approach from any other configuration is estimated by a shortest path. The planner checks only the legs of a solution.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from habitree.decision.allocation.configurations import ConfigurationSpace
from habitree.decision.allocation.quotes import Quote, QuoteService
from habitree.decision.allocation.requests import Request
from habitree.decision.allocation.routes import INFEASIBLE_COST, Leg
from habitree.decision.allocation.transition_graph import TransitionGraph
from habitree.domains.logic.objects import OBJECT_ATOM_NAMES
from habitree.domains.logic.state import State

MAX_PROFILED_CLASSES = 4  # of a new job; the other classes borrow a profile until one of their legs is checked


@dataclass(eq=False)
class RobotClass:
    """Robots that differ only in their configuration, and the `graph` of their moves."""

    graph: TransitionGraph


class Profile(NamedTuple):
    """A goal's `service`: the leg that starts in the configuration `entry`."""

    entry: int
    service: Leg


class LegTable(dict[int, Leg]):
    """The legs of one goal for one class of robots, by start configuration. A missing one is estimated.

    Attributes:
        is_borrowed: Whether `profile` comes from another class or from earlier facts.
        quotes: For each leg that the planner has checked, its quote, or None if it is infeasible.
    """

    def __init__(self, graph: TransitionGraph, profile: Profile, is_borrowed: bool) -> None:
        self.graph, self.profile, self.is_borrowed = graph, profile, is_borrowed
        self.quotes: dict[int, Quote | None] = {}

    def __missing__(self, start: int) -> Leg:
        graph, (entry, service) = self.graph, self.profile
        path = graph.find_path(start, entry)
        cost, duration = path or graph.bridges.get(graph.get_regions(start, entry), (0.0, 0.0))
        leg = Leg(cost + service.cost, duration + service.duration, service.end)
        if path:
            self[start] = leg
        return leg


class LegTables(dict[Hashable, LegTable | None]):
    """The legs of one goal by class of robots. A class without an entry borrows `profile`, the latest one."""

    profile: Profile | None = None

    def __missing__(self, robot_class: RobotClass) -> LegTable | None:
        table = self[robot_class] = self.profile and LegTable(robot_class.graph, self.profile, is_borrowed=True)
        return table


class GoalJob:
    """A held `request` with its legs.

    Attributes:
        failed_fingerprint: That of the facts in which no single robot could execute it, if none could.
    """

    def __init__(self, request: Request) -> None:
        self.request = request
        self.legs = LegTables()
        self.weight, self.due_time = 1.0, math.inf
        self.failed_fingerprint: int | None = None


class CostModel:
    """Provides the legs of jobs.

    Args:
        quotes: The planners.
        robots: The names of the robots.

    Attributes:
        space: The robots' configurations.
        classes: The class of each robot, at the last call of `classify_robots`.
        configurations: Likewise, its configuration.
    """

    def __init__(self, quotes: QuoteService, robots: Sequence[str]) -> None:
        self.space = ConfigurationSpace(quotes.problem, robots)
        self.classes: dict[str, RobotClass] = {}
        self.configurations: dict[str, int] = {}
        self._quotes, self._robots = quotes, robots
        self._classes: dict[Hashable, RobotClass] = {}
        self._graphs: dict[Hashable, TransitionGraph] = {}
        self._last_state: State | None = None

    def observe_facts(self, state: State) -> bool:
        """Discard the classes, and with them the legs, if `state` has other static facts than the last one.

        Returns:
            Whether they were discarded. Facts about robots and about objects that came or went do not count.
        """
        changed = state.find_differences(self._last_state) if self._last_state else set()
        ignored = {*self._robots, *(atom[1] for atom in changed if atom[0] in OBJECT_ATOM_NAMES)}
        names = {atom[0] for atom in changed if ignored.isdisjoint(atom[1:])} & self.space.static_inputs
        self._last_state = state
        if not self.space.move_inputs.isdisjoint(atom[0] for atom in changed):
            self._graphs.clear()
        if is_discarded := bool(names or not self._graphs):
            self._classes.clear()
        if len(self._classes) > 8 * len(self._robots):
            current = set(self.classes.values())
            self._classes = {key: each for key, each in self._classes.items() if each in current}
            graphs = {each.graph for each in current}
            self._graphs = {key: graph for key, graph in self._graphs.items() if graph in graphs}
        return is_discarded

    def classify_robots(self, state: State) -> Iterator[int]:
        """Update `classes` and `configurations` for `state`. Yield the work done."""
        problem = self._quotes.problem
        for robot in self._robots:
            class_key, graph_key = self.space.classify_robot(state, robot, problem)
            if graph_key not in self._graphs:
                self._graphs[graph_key] = TransitionGraph(self.space, problem, robot)
            if class_key not in self._classes:
                self._classes[class_key] = RobotClass(self._graphs[graph_key])
            self.classes[robot] = self._classes[class_key]
            self.configurations[robot] = self.space.get_configuration(state, robot)
            yield 25

    def explore_graphs(self, state: State, jobs: Sequence[GoalJob]) -> Iterator[int]:
        """Extend the graphs to where the robots are, and to where `jobs` end. Yield the work done."""
        ends = {job.legs.profile.service.end for job in jobs if job.legs.profile}
        for graph in dict.fromkeys(each.graph for each in self.classes.values()):
            yield from graph.explore_from(state, [*ends, *self.configurations.values()])

    def profile_job(self, job: GoalJob, state: State) -> Iterator[int]:
        """Quote `job` until a robot can execute it, and for a few more classes. Yield the work done."""
        request, job.legs = job.request, LegTables()
        members: dict[RobotClass, dict[int, str]] = {}
        for robot in self._robots:
            if robot in request.candidates:
                members.setdefault(self.classes[robot], {}).setdefault(self.configurations[robot], robot)
        for count, (robot_class, robots) in enumerate(members.items()):
            if job.legs.profile and count >= MAX_PROFILED_CLASSES:
                break
            job.legs[robot_class] = None
            for start, robot in robots.items():
                quote = self._compute_quote(request, robot, start, state)
                yield self._quotes.work
                if quote:
                    self._record_quote(job, robot, start, quote)
                    break
        if (quote := request.quote) and job.legs.profile and quote.has_team_choice and request.statement:
            joint = self._quotes.compute_quote(request.statement, state, request.candidates)
            yield self._quotes.work
            if joint and len(joint.robots) > 1 and (joint.cost, joint.duration) < (quote.cost, quote.duration):
                job.legs = LegTables()
        job.failed_fingerprint = None if job.legs.profile else state.fingerprint

    def check_leg(self, job: GoalJob, robot: str, start: int, state: State) -> Iterator[int]:
        """Replace the estimated leg of `job` for `robot` from `start` with the planner's, unless that is current."""
        robot_class = self.classes[robot]
        if (table := job.legs[robot_class]) is None:
            return
        if start in table.quotes:
            quote = table.quotes[start]
            if quote is None or _is_current(quote, state):
                return
            job.legs.clear()
        quote = self._compute_quote(job.request, robot, start, state)
        yield self._quotes.work
        if quote:
            self._record_quote(job, robot, start, quote)
            return
        entry = table.profile.entry
        if start != entry and (quote := self._compute_quote(job.request, robot, entry, state)):
            table = self._record_quote(job, robot, entry, quote)
            table[start], table.quotes[start] = Leg(INFEASIBLE_COST, 0.0, start), None
            table.graph.bridges.setdefault(table.graph.get_regions(start, entry), (INFEASIBLE_COST, 0.0))
        else:
            job.legs[robot_class] = None
        yield self._quotes.work

    def _compute_quote(self, request: Request, robot: str, start: int, state: State) -> Quote | None:
        """Return the quote for `robot` from the configuration `start`. An empty plan needs no robot, so it is none."""
        assert request.statement is not None
        state = state.copy()
        self.space.set_configuration(state, robot, start)
        quote = robot in request.candidates and self._quotes.compute_quote(request.statement, state, [robot])
        return quote if quote and quote.robots else None

    def _record_quote(self, job: GoalJob, robot: str, start: int, quote: Quote) -> LegTable:
        robot_class, end = self.classes[robot], self.space.get_successor(start, robot, quote.changes)
        approach, graph = self._find_approach(job.request, robot, start, quote), robot_class.graph
        table = job.legs.get(robot_class)
        if table is None or table.is_borrowed:
            service = Leg(max(0.0, quote.cost - approach.cost), max(0.0, quote.duration - approach.duration), end)
            job.legs.profile = Profile(approach.end, service)
            table = job.legs[robot_class] = LegTable(graph, job.legs.profile, is_borrowed=False)
        table[start], table.quotes[start] = Leg(quote.cost, quote.duration, end), quote
        graph.bridges[graph.get_regions(start, approach.end)] = approach.cost, approach.duration
        job.request.set_quote(quote)
        return table

    def _find_approach(self, request: Request, robot: str, start: int, quote: Quote) -> Leg:
        """Return the part of `quote` before its first step that works on an argument of the goal or on the robot."""
        cost = duration = 0.0
        for step, prediction in quote.steps:
            end = self.space.get_successor(start, robot, prediction.changes)
            others = (atom for atom in prediction.changes if atom[0] not in self.space.names)
            terms = {term for atom in others if atom[0] not in self._quotes.problem.values for term in atom[1:]}
            if end == start:
                terms.update(term for term in step.call[1:] if term != robot)
            if not request.arguments.isdisjoint(terms) or (end == start and robot in terms):
                break
            cost, duration, start = cost + prediction.cost, duration + prediction.duration, end
        return Leg(cost, duration, start)


def _is_current(quote: Quote, state: State) -> bool:
    """Return whether the facts that `quote` reads, other than those about its robot, are unchanged in `state`."""
    robots = quote.robots.keys()
    return all(state.get(atom) == value or not robots.isdisjoint(atom) for atom, value in quote.reads.items())
