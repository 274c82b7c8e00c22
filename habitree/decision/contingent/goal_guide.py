"""Finds weak plans for a goal with the classical planner, in a determinisation where it selects each observation."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from habitree.decision.contingent.evaluation import Strategy, extend_path
from habitree.decision.contingent.graph import AndOrGraph, Edge, Node
from habitree.decision.goal_search.planner import GoalPlanner
from habitree.domains.logic import effects as fx
from habitree.domains.logic import expressions as ex
from habitree.domains.logic.state import AtomPattern, GroundAtom
from habitree.domains.logic.unknown import OVERWRITTEN_PREFIX, UNKNOWN_PREFIX, build_marker, list_unknown_facts
from habitree.domains.model.actions import Action
from habitree.domains.model.uncertainty import Observation

SEEN_PREFIX = "seen "


class GoalGuide:
    """Plans from the nodes of `graph`, whose problem has no mission."""

    def __init__(self, graph: AndOrGraph) -> None:
        self._graph = graph
        self._assumptions: dict[str, tuple[GroundAtom, bool]] = {}  # by the name of the action that makes it
        actions = {
            name: replace(action, effects=(*action.effects, *map(_mark_seen, action.observes)))
            for name, action in graph.problem.actions.items()
        }
        for fact in list_unknown_facts(graph.load_state(graph.root)):
            for holds, when, effects in self._list_assumptions(fact):
                name = f"assume {len(self._assumptions)}"
                self._assumptions[name] = fact, holds
                actions[name] = Action(name, when=when, effects=effects, duration=ex.Constant(0.0))
        self._planner = GoalPlanner(replace(graph.problem, actions=actions))

    def find_path(self, node: Node) -> Strategy | None:
        """Return the edges of a path from `node` to a goal, or None if the graph does not allow the planner's path.

        Raises:
            NoPlanError: No outcomes lead to a goal.
            LimitError: The graph's limits were reached.
        """
        graph, path = self._graph, Strategy()
        assert graph.problem.done is not None
        calls = self._planner.find_plan(graph.load_state(node).copy(), graph.problem.done, graph.limits, improve=False)
        assumed = dict(self._assumptions[call[0]] for call in calls if call[0] in self._assumptions)
        for call in (call for call in calls if call[0] not in self._assumptions):
            if node.is_goal:
                break
            edge = next((edge for edge in graph.list_edges(node) if edge.moves[-1].call == call), None)
            if edge is None or (successor := self._select_successor(node, edge, assumed)) is None:
                return None
            node = extend_path(path, node, edge, successor)
        return path if node.is_goal else None

    def _select_successor(self, node: Node, edge: Edge, assumed: Mapping[GroundAtom, bool]) -> Node | None:
        if edge.branch_point is None:
            return edge.successors[0]
        state = self._graph.load_state(node)
        for option, successor in zip(edge.branch_point.options, edge.successors, strict=True):
            assert isinstance(option, Observation)
            changes = self._graph.problem.uncertainty.resolve_facts(state, option)
            if all(assumed[fact] == bool(changes[fact]) for fact in assumed.keys() & changes.keys()):
                return successor
        return None

    def _list_assumptions(self, fact: GroundAtom) -> Iterator[tuple[bool, ex.Expression, tuple[fx.Effect, ...]]]:
        """Yield the value, the precondition and the effects of each way in which `fact` may become known."""
        others = [other for other in self._graph.problem.uncertainty.group_by_fact.get(fact, ()) if other != fact]
        is_open, is_seen = (ex.Fact(AtomPattern(build_marker(fact, each))) for each in (UNKNOWN_PREFIX, SEEN_PREFIX))
        deletions = tuple(fx.Delete(AtomPattern(build_marker(each))) for each in (fact, *others))
        markers = (build_marker(other, prefix) for other in others for prefix in (UNKNOWN_PREFIX, OVERWRITTEN_PREFIX))
        has_rival = ex.Or(tuple(ex.Fact(AtomPattern(marker)) for marker in markers))
        yield True, ex.And((is_open, is_seen)), (fx.Add(AtomPattern(fact)), *deletions)
        yield False, ex.And((is_open, is_seen, has_rival if others else ex.ALWAYS)), deletions[:1]
        if others:
            yield True, ex.And((is_open, ex.Not((has_rival,)))), (fx.Add(AtomPattern(fact)), *deletions)


def _mark_seen(effect: fx.Effect) -> fx.Effect:
    if isinstance(effect, fx.ForAll):
        return replace(effect, effects=tuple(map(_mark_seen, effect.effects)))
    assert isinstance(effect, fx.Add)
    return fx.Add(AtomPattern(build_marker(effect.pattern, SEEN_PREFIX)))
