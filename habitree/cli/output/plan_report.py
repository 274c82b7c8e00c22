"""Formats a plan as text and as JSON data."""

from typing import Any

from habitree.common.formatting import format_columns, format_count
from habitree.domains.logic.state import format_atom
from habitree.domains.plans.plan import Branch, Plan

MAX_INDENT = 20  # levels of the decomposition


def format_plan(plan: Plan) -> str:
    """Return `plan` as text: each agent's steps with their times and dependencies, then any decomposition."""
    lines = [format_headline(plan)]
    if len(plan.terms) > 1:
        lines += format_columns([[term.replace("_", " "), f"{amount:g}"] for term, amount in plan.terms.items()])
    for agent, stream in plan.streams.items():
        lines += [
            "",
            agent,
            *format_columns([format_step_row(plan, index, agent) for index in stream], left_aligned_count=4),
        ]
    lines += ["", "decomposition"] if plan.decomposition else []
    lines += [
        "  " * min(depth + 1, MAX_INDENT) + format_branch(plan.decomposition[i]) for i, depth in list_preorder(plan)
    ]
    return "\n".join(lines)


def format_headline(plan: Plan) -> str:
    """Return one line with the length, duration and cost of `plan`."""
    optimality_note = ", the least possible" if plan.is_optimal else ""
    return f"{format_count(len(plan.steps), 'action')}, {plan.duration:g} s, cost {plan.cost:g}{optimality_note}"


def list_preorder(plan: Plan) -> list[tuple[int, int]]:
    """Return the index and depth of each node of `plan`'s decomposition, in pre-order."""
    children: dict[int | None, list[int]] = {}
    for index, branch in enumerate(plan.decomposition):
        children.setdefault(branch.parent, []).append(index)
    rows, stack = [], [(index, 0) for index in reversed(children.get(None, []))]
    while stack:
        rows.append(row := stack.pop())
        stack += [(child, row[1] + 1) for child in reversed(children.get(row[0], []))]
    return rows


def format_branch(branch: Branch) -> str:
    """Return `branch` as a task with its method, or as an action with its step number."""
    text = format_atom(branch.call)
    return f"{text} by {branch.method}" if branch.step is None else f"{branch.step + 1}. {text}"


def format_step_row(plan: Plan, index: int, agent: str) -> list[str]:
    """Return a step's number, time span and call, and the other agents and steps that `agent` synchronises with."""
    step, (start, end) = plan.steps[index], plan.times[index]
    partners = [other for other in step.agents if other != agent]
    predecessors = [str(i + 1) for i in sorted(plan.predecessors[index]) if agent not in plan.steps[i].agents]
    notes = [f"{label} {', '.join(names)}" for label, names in (("with", partners), ("after", predecessors)) if names]
    return [f"{index + 1}.", f"{start:g}-{end:g} s", str(step), "; ".join(notes)]


def serialize_plan(plan: Plan) -> dict[str, Any]:
    """Return `plan` as the JSON data of `habitree plan --format json`."""
    return {
        "cost": plan.cost,
        "terms": plan.terms,
        "optimal": plan.is_optimal,
        "duration": plan.duration,
        "steps": [
            {"action": step.call[0], "arguments": step.call[1:], "agents": step.agents, "start": start, "end": end}
            for step, (start, end) in zip(plan.steps, plan.times, strict=True)
        ],
        "streams": plan.streams,
        "links": [{"before": k.before, "after": k.after, "kind": k.kind, "fact": k.fact} for k in plan.links],
        "decomposition": [
            {"name": b.call[0], "arguments": b.call[1:], "parent": b.parent, "method": b.method, "step": b.step}
            for b in plan.decomposition
        ],
    }
