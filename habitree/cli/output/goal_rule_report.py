"""The rules for goals, as text and as JSON data."""

from collections.abc import Mapping
from typing import Any

from habitree.common.formatting import format_count
from habitree.decision.goal_rules.rules import GoalOrdering, GoalRule, RuleKey, RuleSet
from habitree.decision.goal_rules.tables import RuleStatistics
from habitree.domains.logic.state import format_atom


def serialize_goal_rule(rule: GoalRule, statistics: RuleStatistics) -> dict[str, Any]:
    """Return `rule` and its `statistics` as JSON data, with the conditions and the call in scenario syntax."""
    return {
        "achieves": rule.head,
        "moves_from": rule.source or None,
        "when": list(rule.guards),
        "subgoals": list(rule.subgoals),
        "checks": list(rule.checks),
        "do": rule.call,
        "batched": rule.is_batched,
        "uses": statistics.use_count,
        "success_rate": statistics.success_rate,
        "retired": rule.is_retired or statistics.audits.is_retired,
        "regret": statistics.audits.regret,
    }


def format_goal_ordering(ordering: GoalOrdering) -> str:
    """Return `ordering` as one line."""
    first, second, present, absent = ordering
    conditions = [format_atom(present)] if present else []
    conditions += [f"not {format_atom(absent)}"] if absent else []
    return f"{format_atom(first)} before {format_atom(second)}{', where ' * bool(conditions)}{' and '.join(conditions)}"


def format_goal_rules(rules: RuleSet, statistics: Mapping[RuleKey, RuleStatistics]) -> list[str]:
    """Return the lines of a report of `rules`, each after an empty line, and then of their orderings."""
    lines = []
    for rule in rules.rules:
        record = statistics[rule.key]
        notes = [f"used {format_count(record.use_count, 'time')}"]
        notes += [f"{record.success_rate:.0%} successful"] if record.use_count else []
        notes += ["batched"] * rule.is_batched
        if rule.is_retired:
            notes.append("retired, since plans are better without it")
        elif record.audits.is_retired:
            notes.append(f"retired, since its plans cost {record.audits.regret:.0%} more than the planner's")
        fields = [
            ("from", rule.source and f"{rule.source}, along a shortest path"),
            ("when", " and ".join(rule.guards)),
            ("achieve", ", then ".join(rule.subgoals)),
            ("check", " and ".join(rule.checks)),
            ("do", rule.call),
        ]
        lines += ["", f"rule for {rule.head}: {', '.join(notes)}"]
        lines += [f"  {label:<9}{text}" for label, text in fields if text]
    lines += ["", "order of goals"] if rules.orderings else []
    return lines + [f"  {format_goal_ordering(ordering)}" for ordering in rules.orderings]
