"""Habits for missions that branch: the decisions of a policy, with the mission's arguments as variables."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from habitree.decision.contingent.evaluation import Strategy, list_ancestors, list_visited
from habitree.decision.contingent.graph import AndOrGraph, Edge, Node
from habitree.domains.digest import compute_digest
from habitree.domains.learnt import Persistent, Rows, Table, Tables
from habitree.domains.logic.state import Atom, Call, ground_pattern
from habitree.domains.model.problem import Problem
from habitree.domains.model.tasks import Choice
from habitree.domains.model.uncertainty import Observation

PART_NAME, STORAGE_KIND = "policies", "PolicyRules"
MAX_DECISIONS = 100_000  # of all habits together
MAX_PROBABILITY_CHANGE = 0.1  # of an outcome, beyond which another policy may be better


class Decision(NamedTuple):
    """The edge that a habit takes at one node.

    Attributes:
        edge_digest: That of the edge's lifted moves and options, or an empty string at a goal or a dead end.
        successors: For each outcome, the index of the next decision.
        probabilities: Those for which the edge was selected.
    """

    edge_digest: str
    successors: Sequence[int]
    probabilities: Sequence[float]


class PolicyHabits(Persistent):
    """Replays a policy where the calls and all relevant facts equal those it was found for, except for the arguments.

    It is thread-safe, and evicts the least recently used habits beyond `MAX_DECISIONS`.
    """

    storage_kind = STORAGE_KIND

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._habits: dict[tuple[str, str], Sequence[Decision]] = {}  # by the digests of the calls and the situation
        self._domain_digest: tuple[object, str] = None, ""  # with the actions of the problem that it is for

    def __len__(self) -> int:
        return len(self._habits)

    def has_calls(self, calls: Sequence[Call]) -> bool:
        """Return whether some habit is for `calls`, with any arguments."""
        digest = _Lifter(calls).calls_digest
        with self._lock:
            return any(digest == calls_digest for calls_digest, _ in self._habits)

    def replay_strategy(self, graph: AndOrGraph) -> Strategy | None:
        """Return the strategy of the matching habit, or None if there is none or its probabilities have changed."""
        lifter = _Lifter(graph.root.network.calls)
        key = self._create_key(graph, lifter)
        with self._lock:
            if (decisions := self._habits.pop(key, None)) is None:
                return None
            self._habits[key] = decisions
        strategy, pending, seen = Strategy(), [(graph.root, 0)], {graph.root}
        for node, index in pending:
            if index >= len(decisions):
                return None
            digest, successors, probabilities = decisions[index]
            if not digest or node.is_goal:
                continue
            edge = next((each for each in _iterate_edges(graph, node) if lifter.digest_edge(each) == digest), None)
            if edge is None or not len(edge.successors) == len(successors) == len(probabilities):
                return None
            if any(abs(a - b) > MAX_PROBABILITY_CHANGE for a, b in zip(edge.probabilities, probabilities, strict=True)):
                return None
            strategy[node] = edge
            pending += [pair for pair in zip(edge.successors, successors, strict=True) if pair[0] not in seen]
            seen.update(edge.successors)
        solved = list_ancestors(strategy.items(), lambda node: node.is_goal)
        return strategy if strategy and strategy.keys() <= set(solved) else None

    def learn_strategy(self, graph: AndOrGraph, strategy: Strategy) -> None:
        """Keep `strategy` as the habit for the root of `graph`."""
        lifter = _Lifter(graph.root.network.calls)
        indices = {node: index for index, node in enumerate(list_visited(graph.root, strategy))}
        decisions = [
            Decision(lifter.digest_edge(edge), tuple(map(indices.__getitem__, edge.successors)), (*edge.probabilities,))
            if (edge := strategy.get(node))
            else Decision("", (), ())
            for node in indices
        ]
        key = self._create_key(graph, lifter)
        with self._lock:
            self._habits.pop(key, None)
            self._habits[key] = decisions
            while sum(map(len, self._habits.values())) > MAX_DECISIONS:
                del self._habits[next(iter(self._habits))]

    def remember(self) -> Tables:
        with self._lock:
            habits = list(self._habits.items())
        rows = ((*key, tuple(map(tuple, decisions))) for key, decisions in habits)
        return {"policies": Table(("mission", "situation", "decisions"), rows)}

    def recall(self, rows: Rows) -> None:
        self._habits = {(calls, state): list(map(Decision._make, each)) for calls, state, each in rows["policies"]}

    def _create_key(self, graph: AndOrGraph, lifter: "_Lifter") -> tuple[str, str]:
        problem, network = graph.problem, graph.root.network
        state, relevant = graph.load_state(graph.root), graph.relevance.find_relevant_atoms(network.calls)
        facts = {(lifter.lift_atom(atom), value) for atom, value in state.items() if atom in relevant}
        parts = self._get_domain_digest(problem), problem.done, problem.cost_estimates, network.predecessors, facts
        return lifter.calls_digest, compute_digest(*parts, set(state.objects.types) - lifter.variables.keys())

    def _get_domain_digest(self, problem: Problem) -> str:
        actions, digest = self._domain_digest
        if actions is not problem.actions:
            digest = compute_digest(problem.actions, problem.tasks, problem.social, problem.objects)
            self._domain_digest = problem.actions, digest
        return digest


class _Lifter:
    """Replaces each argument of `calls` with a variable."""

    def __init__(self, calls: Sequence[Call]) -> None:
        arguments = dict.fromkeys(argument for call in calls for argument in call[1:])
        self.variables = {argument: f"?{index}" for index, argument in enumerate(arguments)}
        self.calls_digest = compute_digest(*map(self.lift_atom, calls))

    def lift_atom(self, atom: Atom) -> Atom:
        return atom[0], *ground_pattern(atom[1:], self.variables)

    def digest_edge(self, edge: Edge) -> str:
        moves = [
            (self.lift_atom(call), index, choice and self._lift_option(choice)) for call, index, choice in edge.moves
        ]
        point = edge.branch_point
        return compute_digest(moves, point and (point.call_index, *map(self._lift_option, point.options)))

    def _lift_option(self, option: Choice | Observation) -> list[Any]:
        if isinstance(option, Observation):
            return [(self.lift_atom(fact), holds) for fact, holds in option]
        return [option.method, *map(self.lift_atom, option.subtasks)]


def _iterate_edges(graph: AndOrGraph, node: Node) -> Iterator[Edge]:
    yield from graph.list_edges(node)
    yield from filter(None, (graph.get_sensing_edge(node, step) for step, _ in graph.list_sensing(node)))
