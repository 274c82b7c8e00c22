"""The rules for tasks, as text and as JSON data."""

from collections.abc import Iterable
from typing import Any

from habitree.common.formatting import format_count
from habitree.decision.habits.task_rule import TaskRule
from habitree.domains.logic.state import format_atom


def serialize_task_rule(rule: TaskRule) -> dict[str, Any]:
    """Return `rule` as JSON data, with its conditions and calls in scenario syntax."""
    return {
        "name": rule.name,
        "task": format_atom((rule.task, *rule.text.parameters)),
        "method": rule.method,
        "choose": [name.lstrip("?") for name in rule.text.variables],
        "when": rule.list_conditions(),
        "do": [format_atom(rule.text.subtasks[index]) for index in rule.order],
        "moves": rule.move and list(map(format_atom, rule.move)),
        "outranks": {name: sorted(map(sorted, blocker_sets)) for name, blocker_sets in rule.outranked.items()},
        "uses": rule.use_count,
        "success_rate": 1 - rule.failure_rate if rule.use_count else None,
        "looks_ahead": rule.looks_ahead,
        "retired": rule.audits.is_retired,
        "regret": rule.audits.regret,
    }


def format_task_rules(rules: Iterable[TaskRule]) -> list[str]:
    """Return the lines of a report of `rules`, each after an empty line."""
    lines = []
    for rule in map(serialize_task_rule, rules):
        notes = [f"used {format_count(rule['uses'], 'time')}"]
        notes += [f"{rule['success_rate']:.0%} successful"] if rule["uses"] else []
        notes += ["looks ahead"] * rule["looks_ahead"]
        notes += [f"retired, since its plans cost {rule['regret']:.0%} more than the planner's"] * rule["retired"]
        fields = [
            ("for", rule["task"]),
            ("choose", ", ".join(rule["choose"])),
            ("when", " and ".join(rule["when"])),
            ("do", ", ".join(rule["do"]) or "nothing"),
            ("moves", " to ".join(rule["moves"] or ())),
            *(("outranks", _format_rival(name, blocker_sets)) for name, blocker_sets in rule["outranks"].items()),
        ]
        lines += ["", f"rule {rule['name']}: {', '.join(notes)}"]
        lines += [f"  {label:<9}{text}" for label, text in fields if text]
    return lines


def _format_rival(method: str, blocker_sets: list[list[str]]) -> str:
    alternatives = "; or ".join(", ".join(blockers) for blockers in blocker_sets)
    return f"{method}, where these are false: {alternatives}" if alternatives else method
