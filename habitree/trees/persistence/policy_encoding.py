"""The JSON form of a position in a policy. A journal stores the agenda, for which a restart plans a new policy."""

from typing import Any

from habitree.common.errors import InputError, describe_unknown
from habitree.decision.contingent.repair import find_human_changes
from habitree.domains.logic.state import Call, State, format_atom
from habitree.domains.model.problem import Problem
from habitree.domains.plans.agenda import Agenda, FinishedStep, StartedTask
from habitree.domains.plans.choice_recognition import ChoiceRecognizer
from habitree.domains.plans.plan import Plan
from habitree.domains.plans.policy import NodeKind, PolicyNode
from habitree.domains.plans.progress import PlanProgress
from habitree.domains.plans.segment import PolicyPosition, create_segment
from habitree.domains.plans.task_network import TaskNetwork
from habitree.trees.persistence.plan_encoding import decode_changes, encode_changes


def encode_position(problem: Problem, progress: PlanProgress, facts: State) -> dict[str, Any]:
    """Return the agenda at the `progress` of a segment, with the values from which a human's choice is recognised."""
    position = PolicyPosition(problem, progress, facts)
    segment, agenda = position.segment, position.compute_agenda()
    values = segment.restored_values or find_human_changes(position, facts)
    if segment.choice:  # the human may act while the executive is down
        atoms = (atom for evidence in ChoiceRecognizer(position).evidence for atom in evidence.changes)
        values = {atom: position.expected_state.get(atom) for atom in atoms}
    return {
        "calls": agenda.network.calls,
        "predecessors": agenda.network.predecessors,
        "focus": [(each.start, each.stop) for each in agenda.network.focus],
        "owners": agenda.owners,
        "tasks": [(call, parent) for call, parent in agenda.tasks],
        "history": list(map(_encode_step, agenda.history)),
        "early_steps": list(map(_encode_step, agenda.early_steps)),
        "values": encode_changes(values),
    }


def decode_position(encoded: dict[str, Any], problem: Problem, facts: State) -> PlanProgress:
    """Return the progress of a segment without steps, whose repair continues the encoded agenda.

    Raises:
        InputError: `problem` has no action or task for one of the calls.
    """
    calls, masks = tuple(_decode_call(call, problem) for call in encoded["calls"]), encoded["predecessors"]
    focus = tuple(range(*bounds) for bounds in encoded["focus"])
    agenda = Agenda(
        TaskNetwork(calls, None if masks is None else tuple(masks), focus),
        tuple(encoded["owners"]),
        tuple(StartedTask(_decode_call(call, problem), parent) for call, parent in encoded["tasks"]),
        tuple(map(_decode_step, encoded["history"])),
        tuple(map(_decode_step, encoded["early_steps"])),
    )
    node = PolicyNode(NodeKind.FRONTIER, Plan([], is_restored=True), agenda.network)
    segment = create_segment(node, agenda, facts.copy(), node.plan)
    segment.restored_values.update(decode_changes(encoded["values"]))
    return PlanProgress(segment)


def _encode_step(step: FinishedStep) -> list[Any]:
    return [step.call, encode_changes(step.changes), encode_changes(step.previous_values), step.owner]


def _decode_step(encoded: list[Any]) -> FinishedStep:
    call, changes, previous_values, owner = encoded
    return FinishedStep(Call(tuple(call)), decode_changes(changes), decode_changes(previous_values), owner)


def _decode_call(call: list[str], problem: Problem) -> Call:
    if (declaration := problem.actions.get(call[0]) or problem.tasks.get(call[0])) is None:
        raise InputError(describe_unknown("action or task", call[0], [*problem.actions, *problem.tasks]))
    if len(declaration.params) != len(call) - 1:
        raise InputError(f"{format_atom((call[0], *declaration.params))} cannot take {len(call) - 1} arguments")
    return Call(tuple(call))
