"""Explains why no plan continues from a node."""

from itertools import islice

from habitree.decision.contingent.evaluation import list_reachable
from habitree.decision.contingent.graph import AndOrGraph, Node
from habitree.domains.logic.expressions import iterate_quantifier_bindings
from habitree.domains.logic.state import Call, GroundAtom, State, format_atom
from habitree.domains.model.problem import Problem

MAX_OBSERVER_BINDINGS = 10_000


def explain_dead_end(graph: AndOrGraph, node: Node) -> str:
    """Return what blocks the shortest of the known paths from the dead end `node`."""
    problem = graph.problem
    if problem.mission:
        descendants = list_reachable(node, Node.list_known_edges)
        node = next((each for each in descendants if each.edges == [] and not each.observations), node)
    state, ready_indices = graph.load_state(node), node.network.list_ready_indices()
    call = node.network.calls[ready_indices[0]] if ready_indices else None
    if node.blocking_facts and not node.edges:
        cause = _explain_sensing(problem, fact := node.blocking_facts[0], state)
        subject = format_atom(call) if call else "the goal"
        return f"{subject} depends on {format_atom(fact)}, which is unknown, and {cause}"
    if call is None:
        cause = problem.done.explain_failure(state, {}) if problem.done else ""
        return f"the goal fails at the end: {cause}" if problem.mission else f"no actions reach the goal: {cause}"
    if call in graph.avoid:
        return f"{format_atom(call)} must be avoided"
    if node.edges:
        return f"{format_atom(call)} cannot be completed"
    if call[0] in problem.tasks:
        return f"no method of {format_atom(call)} applies"
    return f"{format_atom(call)} cannot be done: {problem.create_step(call).explain_failure(state)}"


def _explain_sensing(problem: Problem, fact: GroundAtom, state: State) -> str:
    for action in problem.actions.values():
        bindings = iterate_quantifier_bindings(state, action.params, {}) if action.observes else ()
        for binding in islice(bindings, MAX_OBSERVER_BINDINGS):
            step = problem.create_step(Call((action.name, *binding.values())))
            if step.robots and fact in step.list_observed_facts(state) and not step.predict_result(state):
                return f"{step} cannot be done there: {step.explain_failure(state)}"
    return "no action of a robot observes it there"
