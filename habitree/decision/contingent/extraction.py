"""Turns a strategy into a Policy: cuts it into segments at its branch points, and evaluates them."""

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

from habitree.decision.contingent.evaluation import FAILURE, SUCCESS, Strategy, evaluate_chain
from habitree.decision.contingent.explanation import explain_dead_end
from habitree.decision.contingent.graph import AndOrGraph, Node
from habitree.domains.goal_plans import allow_goal_overlap
from habitree.domains.logic.state import Call
from habitree.domains.model.problem import Problem
from habitree.domains.model.uncertainty import Observation
from habitree.domains.plans.plan import Plan
from habitree.domains.plans.policy import BranchPoint, Move, NodeKind, Outcome, Policy, PolicyNode
from habitree.domains.plans.segment_builder import Frame, apply_move, build_segment


class _Transition(NamedTuple):
    cost: float
    successors: Sequence[PolicyNode]
    probabilities: Sequence[float]


def extract_nodes(graph: AndOrGraph, strategy: Strategy, is_dead_end: Callable[[Node], bool]) -> list[PolicyNode]:
    """Return the segments of `strategy`, breadth-first. Unless `is_dead_end`, an open node is frontier."""
    problem, segments = _select_overlap(graph.problem), dict[Node, PolicyNode]()
    pending: list[tuple[Node, Sequence[Frame], PolicyNode | None, float]]
    pending = [(graph.root, _list_root_frames(graph.root.network.calls), None, 1.0)]
    for first, frames, parent, probability in pending:
        if first not in segments:
            node, moves = first, list[Move]()
            while (edge := strategy.get(node)) is not None:
                moves += edge.moves
                if edge.branch_point:
                    break
                node = edge.successors[0]
            plan, frames = build_segment(problem, graph.load_state(first), frames, moves)
            segment = segments[first] = PolicyNode(NodeKind.GOAL, plan, first.network, moves)
            if edge and (point := edge.branch_point):
                segment.kind, segment.branch_point = NodeKind.CHOICE if point.human else NodeKind.OBSERVATION, point
                for index, successor in enumerate(edge.successors):
                    event = _get_event(point, index)
                    later_frames = apply_move(frames, event) if isinstance(event, Move) else frames
                    pending.append((successor, later_frames, segment, edge.probabilities[index]))
            elif is_dead_end(node) and not node.is_goal:
                segment.kind, segment.reason = NodeKind.DEAD_END, explain_dead_end(graph, node)
            elif not node.is_goal:
                segment.kind = NodeKind.FRONTIER
        if parent:
            parent.outcomes.append(Outcome(probability, segments[first]))
    return list(segments.values())


def build_policy(problem: Problem, nodes: Sequence[PolicyNode], is_optimal: bool) -> Policy:
    """Return the policy of `nodes`, whose expected costs and probabilities of failure it sets."""
    chain = {node: _build_transition(problem, node) for node in nodes if node.outcomes}
    final_values = {
        node: (FAILURE if node.kind is NodeKind.DEAD_END else SUCCESS)._replace(cost=node.plan.cost)
        for node in nodes
        if not node.outcomes
    }
    values = evaluate_chain(chain, final_values)
    for node in nodes:
        node.failure_probability, node.expected_cost = values[node]
    for node, transition in chain.items():
        for outcome in node.outcomes:
            if outcome.node.kind is NodeKind.FRONTIER:
                outcome.node.expected_cost = node.expected_cost - transition.cost
    plan = nodes[0].plan
    if chain:
        frames, events = _list_root_frames(nodes[0].network.calls), _list_likeliest_events(nodes[0])
        plan, _ = build_segment(_select_overlap(problem), plan.start, frames, events)
    attributes: dict[str, Any] = {field.name: getattr(plan, field.name) for field in fields(Plan)}
    attributes["is_optimal"] = is_optimal
    return Policy(**attributes, nodes=nodes)


def _build_transition(problem: Problem, node: PolicyNode) -> _Transition:
    """Return the transition of `node`, in which a frontier counts as the mean of the other outcomes."""
    point, cost = node.branch_point, node.plan.cost
    assert point is not None
    for option, outcome in zip(point.options, node.outcomes, strict=True):
        if not isinstance(option, Observation):
            cost += outcome.probability * problem.social.last_resort.get((point.call[0], option.method), 0.0)
    outcomes = [outcome for outcome in node.outcomes if outcome.node.kind is not NodeKind.FRONTIER]
    total = sum(outcome.probability for outcome in outcomes)
    return _Transition(cost, [each.node for each in outcomes], [each.probability / total for each in outcomes])


def _list_likeliest_events(root: PolicyNode) -> list[Move | Observation]:
    """Return the events of the most probable path to a goal. Of equal paths, it has the earliest options."""
    queue: list[tuple[float, tuple[int, ...], PolicyNode]] = [(0.0, (), root)]
    seen = set[PolicyNode]()
    while (entry := heapq.heappop(queue))[2].kind is not NodeKind.GOAL:
        surprisal, indices, node = entry
        for index, outcome in enumerate(node.outcomes if node not in seen else ()):
            heapq.heappush(
                queue, (round(surprisal - math.log(outcome.probability), 9), (*indices, index), outcome.node)
            )
        seen.add(node)
    node, events = root, list[Move | Observation](root.moves)
    for index in entry[1]:
        assert node.branch_point is not None
        events.append(_get_event(node.branch_point, index))
        node = node.outcomes[index].node
        events += node.moves
    return events


def _get_event(point: BranchPoint, index: int) -> Move | Observation:
    option = point.options[index]
    return option if isinstance(option, Observation) else Move(point.call, point.call_index, option)


def _list_root_frames(calls: Sequence[Call]) -> list[Frame]:
    return [Frame(call, index) for index, call in enumerate(calls)]


def _select_overlap(problem: Problem) -> Problem:
    return problem if problem.mission else allow_goal_overlap(problem)
