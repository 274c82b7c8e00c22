"""The AND/OR graph of a contingent problem, which is expanded on demand."""

import math
from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from habitree.common.errors import InputError
from habitree.decision.contingent.relevance import Relevance
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.logic.overlay import Overlay
from habitree.domains.logic.state import Call, Changes, Facts, FactValue, GroundAtom, State
from habitree.domains.logic.unknown import is_unknown, list_unknown_facts
from habitree.domains.model.actions import Prediction, Step
from habitree.domains.model.human_beliefs import is_telling
from habitree.domains.model.human_choices import (
    find_choice_corrections,
    find_step_corrections,
    has_unknown_choice,
    list_believed_choices,
)
from habitree.domains.model.problem import Problem, StateAfterAction
from habitree.domains.plans.policy import BranchPoint, Move, ProbabilityModel
from habitree.domains.plans.task_network import TaskNetwork

MIN_PROBABILITY = 1e-4  # an option that has never occurred still needs a plan
SKIP_PENALTY = 1e6  # for an empty method in place of an earlier one, where the method order is a preference
CALLS_PER_NODE = 4  # by which a network must have grown for its node to count once more
NODE_BYTES = 2_000
MAX_OBSERVED_FACTS = 12  # that one action may branch on, with 2 ** n outcomes


@dataclass(slots=True, eq=False)
class Node:
    """An OR node: a state and a task network, from which the robot selects an edge.

    Attributes:
        changes: The atoms whose values differ from those of the start state.
        network: The calls that remain.
        last_call: The last action, if the goal reads it.
        is_goal: Whether the mission has ended.
        edges: The moves of the task network, or None until they are listed.
        observations: The edges of the inserted observing actions that have been created.
        blocking_facts: The unknown facts that the next calls or the goal read, once `edges` is set.
    """

    changes: Changes
    network: TaskNetwork
    last_call: Call | None = None
    is_goal: bool = False
    edges: "list[Edge] | None" = None
    observations: "dict[Call, Edge]" = field(default_factory=dict)
    blocking_facts: list[GroundAtom] = field(default_factory=list)

    def list_known_edges(self) -> "list[Edge]":
        """Return the edges that have been created."""
        return [*(self.edges or ()), *self.observations.values()]


@dataclass(slots=True, eq=False)
class Edge:
    """An AND node: after `moves`, each of `successors` follows with its probability.

    Attributes:
        branch_point: The choice or observation, if there are several successors.
    """

    moves: Sequence[Move]
    cost: float
    successors: Sequence[Node]
    probabilities: Sequence[float] = (1.0,)
    branch_point: BranchPoint | None = None


class Sensing(NamedTuple):
    """An observing `step` that no task contains, and the relevant unknown `facts` that it reveals."""

    step: Step
    facts: Sequence[GroundAtom]


class AndOrGraph:
    """The subproblems of `problem` that are reachable from `start`. Equal subproblems are one node.

    Args:
        problem: The domain and the goal. Without a mission, every applicable action is an edge.
        start: The start state.
        network: The calls to decompose.
        limits: Counts the nodes, and enforces the budget.
        probabilities: Gives the weights of a branch point's options. The default is their priors.
        avoid: The calls that no edge may contain.
        prefers_order: Whether an empty method is only a last resort.

    Attributes:
        relevance: The relevance analysis of `problem`.
        has_branched: Whether any edge so far has several successors.
        has_skip_penalty: Whether the cost of any edge so far includes `SKIP_PENALTY`.
    """

    def __init__(
        self,
        problem: Problem,
        start: State,
        network: TaskNetwork,
        limits: SearchLimits,
        probabilities: ProbabilityModel | None = None,
        avoid: Container[Hashable] = (),
        prefers_order: bool = False,
    ) -> None:
        self.problem, self.limits, self.avoid = problem, limits, avoid
        self.has_branched = self.has_skip_penalty = False
        self._start, self._state, self._loaded_changes = start, start.copy(), Changes()
        self._estimate_weights, self._prefers_order = probabilities, prefers_order
        self.relevance = Relevance(problem)
        self._nodes: dict[Hashable, Node] = {}
        self._unknown_facts = list_unknown_facts(start)
        self._observers = [action for action in problem.actions.values() if action.observes]
        goal_patterns = problem.done.list_patterns() if problem.done else []
        self._reads_last_call = any(pattern[0] in problem.actions for pattern in goal_patterns)
        self._root_call_count = len(network.calls)
        self.root = self._get_node({}, network, None)

    def __len__(self) -> int:
        return len(self._nodes)

    def load_state(self, node: Node) -> State:
        """Return the state of `node`. It is shared, and valid until the next call of any method."""
        return self._load_changes(node.changes)

    def list_edges(self, node: Node) -> list[Edge]:
        """Return the edges of `node` in the domain's order, without inserted observations."""
        if node.edges is None:
            self.limits.check_memory(len(self._nodes) * NODE_BYTES)
            calls: list[Call | None] = [node.network.calls[index] for index in node.network.list_ready_indices()]
            if unknown_facts := self.list_open_facts(node):
                reads = [self.relevance.find_direct_reads(call) for call in calls or [None]]
                node.blocking_facts = [fact for fact in unknown_facts if any(fact in each for each in reads)]
                if node.blocking_facts:  # an observing action may itself depend on an unknown fact
                    node.blocking_facts += [fact for fact in unknown_facts if fact in self.relevance.free_reads]
            node.edges = list(self._generate_edges(node))
        return node.edges

    def find_branch_point(self) -> None:
        """Expand the nodes breadth-first, until `has_branched` is true or none is left."""
        nodes, seen = [self.root], {self.root}
        for node in nodes:
            for edge in () if node.is_goal else self.list_edges(node):
                nodes += [successor for successor in edge.successors if successor not in seen]
                seen.update(edge.successors)
            if self.has_branched:
                return

    def list_sensing(self, node: Node) -> list[Sensing]:
        """Return the robots' observing steps that can be inserted at `node`, and reveal a fact that matters there."""
        if not (self.problem.mission and self.list_open_facts(node)):
            return []
        state, relevant = self.load_state(node), self.relevance.find_relevant_atoms(node.network.calls)
        found = []
        for action in self._observers:
            for binding in action.query.find_bindings(state, {}, self.limits.tick):
                self.limits.tick()
                step = self.problem.create_step(Call((action.name, *binding.values())))
                facts = [
                    each for each in step.list_observed_facts(state) if is_unknown(state, each) and each in relevant
                ]
                if facts and step.robots and step.call not in self.avoid:
                    found.append(Sensing(step, facts))
        return found

    def get_sensing_edge(self, node: Node, step: Step) -> Edge | None:
        """Return the edge that inserts `step` at `node`, or None if its effects leave nothing to observe."""
        if step.call not in node.observations:
            edge = self.create_step_edge(node, step, None)
            if edge is None or edge.branch_point is None:
                return None
            node.observations[step.call] = edge
        return node.observations[step.call]

    def create_step_edge(self, node: Node, step: Step, index: int | None) -> Edge | None:
        """Return the edge that executes `step`, which is at `index` of the network, or None if it is not applicable."""
        state = self.load_state(node)
        if step.call in self.avoid or not (prediction := step.predict_result(state)):
            return None
        edge, changes = Edge([], 0.0, ()), node.changes
        for human in step.agents if self.problem.belief_model else ():
            calls = find_step_corrections(self.problem, step, human, self._load_changes(changes))
            changes = self._add_corrections(edge, calls, changes)
        if edge.moves:
            prediction = step.compute_outcome(self._load_changes(changes))
        observed = step.list_observed_facts(state) if step.action.observes else []
        changes = self._add_step(edge, Move(step.call, index), step, prediction, changes)
        network = node.network if index is None else node.network.replace_call(index)
        last_call = step.call if self._reads_last_call else None
        if observed:
            state, relevant = self._load_changes(changes), self.relevance.find_relevant_atoms(network.calls)
            observed = [fact for fact in observed if is_unknown(state, fact) and fact in relevant]
        if not observed:
            edge.successors = (self._get_node(changes, network, last_call),)
            return edge
        uncertainty = self.problem.uncertainty
        if (fact_count := sum(fact not in uncertainty.group_by_fact for fact in observed)) > MAX_OBSERVED_FACTS:
            raise InputError(
                f"{step} observes {fact_count} unknown facts that matter, and the limit is {MAX_OBSERVED_FACTS}; "
                "let it observe fewer at once"
            )
        priors = uncertainty.list_observations(state, observed)
        results = [self._merge_changes(changes, uncertainty.resolve_facts(state, each)) for each in priors]
        self._add_branch_point(edge, BranchPoint(step.call, None, list(priors), list(priors.values())), state)
        edge.successors = [self._get_node(result, network, last_call) for result in results]
        return edge

    def list_open_facts(self, node: Node) -> list[GroundAtom]:
        """Return the facts that are unknown at `node`."""
        state = self.load_state(node)
        return [fact for fact in self._unknown_facts if is_unknown(state, fact)]

    def _generate_edges(self, node: Node) -> Iterator[Edge]:
        problem = self.problem
        if not problem.mission:
            for step in self._list_applicable_steps(node):
                yield from filter(None, [self.create_step_edge(node, step, None)])
        for index in node.network.list_ready_indices():
            call = node.network.calls[index]
            if call in self.avoid or not self._has_valid_arguments(call):
                continue
            if (task := problem.tasks.get(call[0])) is None:
                yield from filter(None, [self.create_step_edge(node, problem.create_step(call), index)])
            elif task.chooser:
                yield from self._generate_choice_edge(node, index)
            else:
                for rank, choice in enumerate(task.list_choices(call, self.load_state(node), self.limits.tick)):
                    is_skipping = self._prefers_order and rank > 0 and not choice.subtasks
                    self.has_skip_penalty |= is_skipping
                    cost = problem.social.last_resort.get((task.name, choice.method), 0.0) + SKIP_PENALTY * is_skipping
                    network = node.network.replace_call(index, task.get_method(choice.method), choice.subtasks)
                    successor = self._get_node(node.changes, network, node.last_call)
                    yield Edge([Move(call, index, choice)], cost, (successor,))

    def _has_valid_arguments(self, call: Call) -> bool:
        params = (self.problem.actions.get(call[0]) or self.problem.tasks[call[0]]).params
        return all(map(self._start.objects.has_member, params.values(), call[1:]))

    def _list_applicable_steps(self, node: Node) -> list[Step]:
        state, steps = self.load_state(node), []
        for action in self.problem.actions.values():
            if not (self.problem.belief_model and is_telling(Call((action.name,)))):
                for binding in action.query.find_bindings(state, {}, self.limits.tick):
                    self.limits.tick()
                    steps.append(self.problem.create_step(Call((action.name, *binding.values()))))
        return steps

    def _generate_choice_edge(self, node: Node, index: int) -> Iterator[Edge]:
        problem, call, state = self.problem, node.network.calls[index], self.load_state(node)
        if node.blocking_facts and has_unknown_choice(problem, call, state):
            return
        edge, task = Edge([], 0.0, ()), problem.tasks[call[0]]
        changes = self._add_corrections(edge, find_choice_corrections(problem, call, state), node.changes)
        choices = list_believed_choices(problem, call, state := self._load_changes(changes), self.limits.tick)
        if len(choices) == 1:
            edge.moves = [*edge.moves, Move(call, index, choices[0])]
        elif choices:
            priors = [1 / len(choices)] * len(choices)
            self._add_branch_point(edge, BranchPoint(call, task.get_chooser(call), choices, priors, index), state)
        else:
            return
        penalties = (problem.social.last_resort.get((task.name, choice.method), 0.0) for choice in choices)
        edge.cost += math.sumprod(edge.probabilities, penalties)
        networks = [node.network.replace_call(index, task.get_method(method), calls) for method, calls in choices]
        edge.successors = [self._get_node(changes, each, node.last_call) for each in networks]
        yield edge

    def _add_branch_point(self, edge: Edge, point: BranchPoint, state: State) -> None:
        weights = self._estimate_weights(point, state) if self._estimate_weights else point.priors
        edge.branch_point, edge.probabilities = point, normalize_weights(point, weights)
        self.has_branched = True

    def _add_corrections(self, edge: Edge, calls: Sequence[Call], changes: Changes) -> Changes:
        for step in map(self.problem.create_step, calls):
            prediction = step.compute_outcome(self._load_changes(changes))
            changes = self._add_step(edge, Move(step.call), step, prediction, changes)
        return changes

    def _add_step(self, edge: Edge, move: Move, step: Step, prediction: Prediction, changes: Changes) -> Changes:
        """Append `move` and its cost to `edge`. Return `changes` with those of `prediction`."""
        estimates, social = self.problem.cost_estimates, self.problem.social
        changes = self._merge_changes(changes, prediction.changes)
        edge.moves = [*edge.moves, move]
        edge.cost += (estimates.adjust_prediction(step, prediction) if estimates else prediction).cost
        if social.states:
            edge.cost += social.compute_state_penalty(self._load_changes(changes))
        return changes

    def _merge_changes(self, changes: Changes, later: Mapping[GroundAtom, FactValue | None]) -> Changes:
        merged = {**changes, **later}
        for atom, value in later.items():
            if value == self._start.get(atom):
                del merged[atom]
        return merged

    def _load_changes(self, changes: Changes) -> State:
        if changes is not self._loaded_changes:
            undone = {atom: self._start.get(atom) for atom in self._loaded_changes.keys() - changes.keys()}
            self._state.apply_changes(undone | dict(changes.items() - self._loaded_changes.items()))
            self._loaded_changes = changes
        return self._state

    def _get_node(self, changes: Changes, network: TaskNetwork, last_call: Call | None) -> Node:
        """Return the node for the arguments. Its state may differ in atoms that are never read."""
        self.limits.node_count += max(0, len(network.calls) - self._root_call_count) // CALLS_PER_NODE
        self.limits.tick()
        relevant = self.relevance.find_relevant_atoms(network.calls)
        items = frozenset([item for item in changes.items() if item[0] in relevant])
        if (node := self._nodes.get(key := (items, network, last_call))) is None:
            node = self._nodes[key] = Node(changes, network, last_call, is_goal=not network.calls)
            if node.is_goal and self.problem.done:
                facts: Facts = Overlay(self._start, changes)
                node.is_goal = self.problem.done.evaluate(
                    StateAfterAction(facts, last_call) if last_call else facts, {}
                )
        return node


def normalize_weights(point: BranchPoint, weights: Sequence[float]) -> list[float]:
    """Return the probabilities of the options of `point`, which are proportional to `weights` but never zero.

    Raises:
        ValueError: `weights` has the wrong length, or a number that is negative or not finite.
    """
    if len(weights) != len(point.options) or not all(0 <= weight < math.inf for weight in weights):
        raise ValueError(f"expected {len(point.options)} finite, non-negative weights, found {list(weights)}")
    floor = MIN_PROBABILITY * sum(weights) or 1.0
    floored = [weight or floor for weight in weights]
    total = sum(floored)
    return [weight / total for weight in floored]
