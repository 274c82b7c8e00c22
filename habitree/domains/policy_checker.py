"""Policy validation: replays each node against the model, and checks each edge. It shares no code with the search."""

import math
from collections import defaultdict
from collections.abc import Iterator

from habitree.domains.logic.objects import OBJECT_ATOM_NAMES
from habitree.domains.logic.state import Atom, Call, GroundAtom, State, format_atom
from habitree.domains.logic.unknown import is_unknown
from habitree.domains.model.human_beliefs import compute_believed_state, is_telling
from habitree.domains.model.human_choices import has_unknown_choice, list_believed_choices
from habitree.domains.model.problem import Problem, StateAfterAction
from habitree.domains.model.read_patterns import PatternSet, ReadPatterns
from habitree.domains.model.tasks import Choice
from habitree.domains.model.uncertainty import Observation
from habitree.domains.plans.policy import Move, NodeKind, Policy, PolicyNode
from habitree.domains.plans.task_network import TaskNetwork


class PolicyValidator:
    """Validates every branch of `policy`, in time that depends on its nodes rather than on its branches.

    A node is replayed once, from its own start state. A branch may enter it in another state only if no node that it
    leads to reads an atom that differs.
    """

    def __init__(self, problem: Problem, policy: Policy) -> None:
        self._problem, self._policy = problem, policy
        self._read_patterns = ReadPatterns(problem)
        self._numbers = {node: number for number, node in enumerate(policy.nodes, 1)}
        self._reads: dict[PolicyNode, set[Atom]] = {node: set() for node in policy.nodes}
        self._differences = defaultdict[PolicyNode, set[GroundAtom]](set)  # from the states in which it is entered
        self._predecessors = defaultdict[PolicyNode, list[PolicyNode]](list)

    def find_violations(self, start: State, is_complete: bool = True) -> Iterator[str]:
        """Yield what is wrong with the policy from `start`. Only the first violation is meaningful.

        Unless `is_complete`, the root may have any task network.
        """
        nodes = self._policy.nodes
        if is_complete and nodes[0].network != TaskNetwork(self._problem.mission):
            yield "node 1: its calls are not those of the mission"
        self._differences[nodes[0]] |= start.find_differences(nodes[0].plan.start)
        for node in nodes:
            for outcome in node.outcomes:
                self._predecessors[outcome.node].append(node)
        if not self._predecessors.keys() <= self._numbers.keys():
            yield "an outcome leads to a node that the policy does not list"
        for node in nodes:
            yield from (f"node {self._numbers[node]}: {violation}" for violation in self._check_node(node))
        yield from self._check_sharing()
        ending = [node for node in nodes if not node.outcomes]
        seen = set(ending)
        for node in ending:
            ending += (new_nodes := [each for each in self._predecessors[node] if each not in seen])
            seen.update(new_nodes)
        yield from (f"node {self._numbers[node]}: no branch from it ends" for node in nodes if node not in seen)

    def _check_node(self, node: PolicyNode) -> Iterator[str]:
        problem, state, network = self._problem, node.plan.start.copy(), node.network
        observed: list[GroundAtom] = []
        if [move.call for move in node.moves if move.choice is None] != [step.call for step in node.plan.steps]:
            yield "its steps are not the actions among its moves"
        self._reads[node] |= self._read_patterns.global_patterns
        for move in node.moves:
            yield from self._check_call(node, move, network, state)
            if move.choice:
                yield from self._check_choices(move.call, [move.choice], state)
                observed = []
            else:
                observed = problem.create_step(move.call).list_observed_facts(state)
                yield from self._apply_step(move, state)
            network = self._advance_network(network, move)
        if node.kind is NodeKind.GOAL:
            yield from self._check_goal(node, network, state)
        if node.kind in (NodeKind.CHOICE, NodeKind.OBSERVATION):
            yield from self._check_branch_point(node, network, state, observed)
        elif node.outcomes:
            yield f"a {node.kind} node has outcomes"

    def _check_call(self, node: PolicyNode, move: Move, network: TaskNetwork, state: State) -> Iterator[str]:
        name, index = format_atom(move.call), move.call_index
        declared = (self._problem.tasks if move.choice else self._problem.actions).get(move.call[0])
        if declared is None or len(declared.params) != len(move.call) - 1:
            yield f"{name} is not declared"
            return
        if not all(map(state.objects.has_member, declared.params.values(), move.call[1:])):
            yield f"{name} has an argument of the wrong type"
        if index is None:
            is_free = not self._problem.mission or (self._problem.belief_model and is_telling(move.call))
            step = None if move.choice else self._problem.create_step(move.call)
            if step is None or not (is_free or (step.action.observes and step.robots)):
                yield f"no task contains {name}"
        elif index not in network.list_ready_indices() or network.calls[index] != move.call:
            yield f"{name} is not next in its task network"
        self._reads[node] |= self._read_patterns.list_patterns(move.call)

    def _apply_step(self, move: Move, state: State) -> Iterator[str]:
        step, belief_model = self._problem.create_step(move.call), self._problem.belief_model
        if (prediction := step.predict_result(state)) is None:
            yield f"{step} cannot be done: {step.explain_failure(state)}"
            return
        for human in belief_model.visibility if belief_model and not is_telling(move.call) else ():
            if human in step.agents and step.predict_result(compute_believed_state(state, human)) is None:
                yield f"{human} believes that {step} cannot be done"
        state.apply_changes(prediction.changes)

    def _check_choices(self, call: Call, choices: list[Choice], state: State) -> Iterator[str]:
        task, name = self._problem.tasks[call[0]], format_atom(call)
        for choice in set(choices).difference(task.list_choices(call, state)):
            yield f"{name} by {choice.method}: its condition does not hold for these subtasks"
        if task.chooser and has_unknown_choice(self._problem, call, state):
            yield f"{name}: an unknown fact decides what the human may choose"
        if task.chooser and set(list_believed_choices(self._problem, call, state)) != set(choices):
            yield f"{name}: the outcomes are not those that the human may choose"

    def _advance_network(self, network: TaskNetwork, move: Move) -> TaskNetwork:
        if move.call_index is None:
            return network
        if move.choice is None:
            return network.replace_call(move.call_index)
        method = self._problem.tasks[move.call[0]].get_method(move.choice.method)
        return network.replace_call(move.call_index, method, move.choice.subtasks)

    def _check_goal(self, node: PolicyNode, network: TaskNetwork, state: State) -> Iterator[str]:
        if network.calls:
            yield f"{format_atom(network.calls[0])} is left undone"
        if done := self._problem.done:
            for call in self._list_last_calls(node):
                if not done.evaluate(facts := StateAfterAction(state, call) if call else state, {}):
                    yield f"the goal does not hold at the end: {done.explain_failure(facts, {})}"

    def _list_last_calls(self, node: PolicyNode) -> set[Call | None]:
        calls, pending = set[Call | None](), [node]
        for each in pending:
            if each.plan.steps:
                calls.add(each.plan.steps[-1].call)
            else:
                calls.update([None] if each is self._policy.root else [])
                pending += [other for other in dict.fromkeys(self._predecessors[each]) if other not in pending]
        return calls

    def _check_branch_point(
        self, node: PolicyNode, network: TaskNetwork, state: State, observed: list[GroundAtom]
    ) -> Iterator[str]:
        point, probabilities = node.branch_point, [outcome.probability for outcome in node.outcomes]
        if point is None or len(point.options) != len(probabilities) or not probabilities:
            yield "it does not have one outcome for each option"
            return
        if min(probabilities) <= 0 or not math.isclose(sum(probabilities), 1):
            yield f"expected positive probabilities that sum to 1, found {probabilities}"
        choices, uncertainty = [each for each in point.options if isinstance(each, Choice)], self._problem.uncertainty
        if choices:
            yield from self._check_call(node, Move(point.call, point.call_index, choices[0]), network, state)
            if len(choices) < len(point.options) or not self._problem.tasks[point.call[0]].chooser:
                yield f"no human chooses these options for {format_atom(point.call)}"
            yield from self._check_choices(point.call, choices, state)
        elif isinstance(first := point.options[0], Observation):
            self._reads[node].update(facts := [fact for fact, _ in first])
            for fact in (fact for fact in facts if fact not in observed or not is_unknown(state, fact)):
                yield f"{format_atom(fact)} is not an unknown fact that its last step observes"
            if uncertainty.list_observations(state, facts).keys() != set(point.options):
                yield f"the outcomes are not those that {format_atom(point.call)} may observe"
        for option, (_, successor) in zip(point.options, node.outcomes, strict=True):
            later_network, undo = network, {}
            if isinstance(option, Observation):
                undo = state.apply_changes(uncertainty.resolve_facts(state, option))
            else:
                later_network = self._advance_network(network, Move(point.call, point.call_index, option))
            if successor.network != later_network:
                yield f"node {self._numbers[successor]} does not continue its task network"
            self._differences[successor] |= state.find_differences(successor.plan.start)
            state.apply_changes(undo)

    def _check_sharing(self) -> Iterator[str]:
        if not any(self._differences.values()):
            return
        pending = dict.fromkeys(self._policy.nodes)
        while pending:
            node, _ = pending.popitem()
            for predecessor in self._predecessors[node]:
                if not self._reads[node] <= self._reads[predecessor]:
                    self._reads[predecessor] |= self._reads[node]
                    pending[predecessor] = None
        for node, atoms in self._differences.items():
            reads = PatternSet(self._problem, self._reads[node])
            for atom in sorted(atom for atom in atoms if atom in reads or atom[0] in OBJECT_ATOM_NAMES):
                yield f"node {self._numbers[node]}: a branch enters it with another value of {format_atom(atom)}"
