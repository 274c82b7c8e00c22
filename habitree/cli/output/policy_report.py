"""Formats a policy as text and as JSON data."""

from collections.abc import Mapping
from typing import Any

from habitree.cli.output.plan_report import format_step_row, serialize_plan
from habitree.common.formatting import format_columns, format_count
from habitree.domains.model.tasks import Choice
from habitree.domains.model.uncertainty import Observation
from habitree.domains.plans.policy import NodeKind, Policy, PolicyNode


def format_policy(policy: Policy) -> str:
    """Return `policy` as text: each segment's steps, and then its branches with their probabilities and costs."""
    lines, numbers = [format_policy_headline(policy)], {node: number for number, node in enumerate(policy.nodes, 1)}
    for node, number in numbers.items():
        plan = node.plan
        rows = [format_step_row(plan, index, step.agents[0]) for index, step in enumerate(plan.steps)]
        lines += ["", f"segment {number}, cost {plan.cost:g}", *format_columns(rows, left_aligned_count=4)]
        if point := node.branch_point:
            rows = [
                [
                    f"if {point.format_option(index)}:",
                    f"segment {numbers[successor]},",
                    f"probability {probability:.3g},",
                    f"expected cost {successor.expected_cost:.4g}",
                ]
                for index, (probability, successor) in enumerate(node.outcomes)
            ]
            lines += format_columns(rows, left_aligned_count=4)
        else:
            lines.append(f"  {format_ending(node)}")
    return "\n".join(lines)


def format_policy_headline(policy: Policy) -> str:
    """Return one line with the size of `policy`, its expected cost, and the probability of success if that is not 1."""
    parts = [f"a policy of {format_count(len(policy.nodes), 'segment')}", f"expected cost {policy.expected_cost:g}"]
    if policy.list_nodes(NodeKind.DEAD_END):
        parts.append(f"probability of failure {policy.root.failure_probability:.3g}")
    if frontier := policy.list_nodes(NodeKind.FRONTIER):
        parts.append(f"{len(frontier)} still to be planned")
    return ", ".join(parts + ["the least possible"] * policy.is_optimal)


def format_ending(node: PolicyNode) -> str:
    """Describe the end of `node`, which has no branch point."""
    return {NodeKind.GOAL: "done", NodeKind.DEAD_END: f"no plan: {node.reason}"}.get(node.kind, "not planned yet")


def serialize_policy(policy: Policy) -> dict[str, Any]:
    """Return the JSON data of the most likely branch of `policy`, with all segments under the key `policy`."""
    indices = {node: index for index, node in enumerate(policy.nodes)}
    summary = {"expected_cost": policy.expected_cost, "success_probability": policy.success_probability}
    return serialize_plan(policy) | {"policy": summary | {"segments": [_serialize_node(x, indices) for x in indices]}}


def _serialize_node(node: PolicyNode, indices: Mapping[PolicyNode, int]) -> dict[str, Any]:
    point, data = node.branch_point, serialize_plan(node.plan)
    del data["optimal"]
    branches = [
        _serialize_option(option)
        | {"probability": probability, "expected_cost": successor.expected_cost, "segment": indices[successor]}
        for option, (probability, successor) in zip(point.options if point else (), node.outcomes, strict=True)
    ]
    return data | {
        "end": node.kind,
        "reason": node.reason or None,
        "expected_cost": node.expected_cost,
        "success_probability": 1 - node.failure_probability,
        "branch_point": point and {"name": point.call[0], "arguments": point.call[1:], "human": point.human},
        "branches": branches,
    }


def _serialize_option(option: Choice | Observation) -> dict[str, Any]:
    if isinstance(option, Observation):
        return {"observed": [{"fact": fact[0], "arguments": fact[1:], "holds": holds} for fact, holds in option]}
    return {"method": option.method, "subtasks": [{"name": call[0], "arguments": call[1:]} for call in option.subtasks]}
