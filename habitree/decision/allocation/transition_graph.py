"""Estimates the cost of a change of configuration by shortest paths, so that it needs no call of the planner."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from habitree.common.errors import LimitError
from habitree.decision.allocation.configurations import ConfigurationSpace
from habitree.domains.logic.expressions import UndefinedError
from habitree.domains.logic.query import Query
from habitree.domains.logic.state import Call, State
from habitree.domains.model.problem import Problem

MAX_EDGES = 100_000  # beyond them, a configuration has no successor
EDGES_PER_SLICE = 20
EDGE_WORK = 25

type Transition = tuple[float, float]
"""A cost and a duration."""


class TransitionGraph:
    """The moves of one class of robots. It ignores the methods, and a move's effects on anything but the robot.

    Args:
        space: Defines the configurations and the moves.
        problem: The domain, with the cost estimates.
        robot: Any robot of the class.

    Attributes:
        bridges: By pair of regions that no path connects, the transition that the planner has found between them.
    """

    def __init__(self, space: ConfigurationSpace, problem: Problem, robot: str) -> None:
        self.bridges: dict[tuple[int, int], Transition] = {}
        self._space, self._problem, self._robot = space, problem, robot
        self._queries = {
            action.name: Query(
                {name: (robot,) if name in action.by else objects for name, objects in action.params.items()},
                action.when,
            )
            for action in space.moves
            if robot in action.possible_agents
        }
        self._explored: set[int] = set()
        self._edges: dict[tuple[int, int], Transition] = {}
        self._paths: dict[int, dict[int, Transition]] = {}

    def explore_from(self, state: State, sources: Iterable[int]) -> Iterator[int]:
        """Add the configurations that are reachable from `sources` in `state`, and their paths. Yield the work done."""
        pending, added = sorted(set(sources) - self._explored), []
        state = state.copy() if pending else state
        while pending:
            if (source := pending.pop()) not in self._explored:
                self._explored.add(source)
                added.append(source)
                self._space.set_configuration(state, self._robot, source)
                moves = islice(self._list_moves(state, source), max(0, MAX_EDGES - len(self._edges)))
                for count, (target, transition) in enumerate(moves):
                    self._edges[source, target] = min(transition, self._edges.get((source, target), transition))
                    pending += [] if target in self._explored else [target]
                    if not count % EDGES_PER_SLICE:
                        yield EDGE_WORK * EDGES_PER_SLICE
        if added:
            self._paths.clear()
            self._build_matrices()

    def find_path(self, source: int, target: int) -> Transition | None:
        """Return the least cost and the least duration from `source` to `target`, or None if there is no path."""
        return self._get_paths(source).get(target)

    def get_regions(self, source: int, target: int) -> tuple[int, int]:
        """Return the key of `bridges` for a transition. A region is named after the least number it can reach."""
        return min(self._get_paths(source)), min(self._get_paths(target))

    def _get_paths(self, source: int) -> dict[int, Transition]:
        from scipy.sparse.csgraph import dijkstra

        if source not in self._paths:
            paths = self._paths[source] = {source: (0.0, 0.0)}
            if source in self._explored:
                costs, durations = (dijkstra(matrix, indices=source).tolist() for matrix in self._matrices)
                pairs = enumerate(zip(costs, durations, strict=True))
                paths.update((target, pair) for target, pair in pairs if pair[0] < math.inf)
        return self._paths[source]

    def _build_matrices(self) -> None:
        from scipy.sparse import csr_matrix

        size = max(self._explored) + 1
        indices = [source for source, _ in self._edges], [target for _, target in self._edges]
        weights = ([float(transition[term]) for transition in self._edges.values()] for term in (0, 1))
        self._matrices = [csr_matrix((values, indices), shape=(size, size)) for values in weights]

    def _list_moves(self, state: State, source: int) -> Iterator[tuple[int, Transition]]:
        estimates = self._problem.cost_estimates
        for name, query in self._queries.items():
            with suppress(LimitError):
                for binding in query.find_bindings_bounded(state, {}):
                    step = self._problem.create_step(Call((name, *binding.values())))
                    try:
                        result = step.compute_outcome(state)
                    except UndefinedError:
                        continue
                    changes, duration, cost = estimates.adjust_prediction(step, result) if estimates else result
                    yield self._space.get_successor(source, self._robot, changes), (cost, duration)
