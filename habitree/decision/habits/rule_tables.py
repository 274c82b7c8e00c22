"""The tables in which a memory stores the rules for tasks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from habitree.common.errors import InputError
from habitree.decision.habits.audit_schedule import AuditSchedule
from habitree.decision.habits.task_rule import MethodText, Move, TaskRule
from habitree.decision.htn.static_analysis import Literal
from habitree.domains.learnt import Rows, Table, Tables
from habitree.domains.logic.state import Call
from habitree.domains.plans.plan import Branch

PART_NAME, STORAGE_KIND = "rules", "TaskRules"
RULE_COLUMNS = (
    "task", "method", "number", "order", "guard", "text", "move", "outranked", "uses", "failures", "compares_costs",
    "looks_ahead", "agreements", "countdown", "interval", "regret", "cost_ratio",
)  # fmt: skip
EXAMPLE_COLUMNS = "calls", "branches", "agreements"


class Example(NamedTuple):
    """A ground plan from a memory of format 1: its `calls`, its `branches` if known, and how often it was found."""

    calls: tuple[Call, ...]
    branches: Sequence[Branch]
    agreement_count: int


class StoredRules(NamedTuple):
    """The `rules`, the `digest` of the domain in which they were audited, and the `examples` not yet lifted."""

    rules: Sequence[TaskRule]
    digest: str
    examples: list[Example]


def serialize_rules(stored: StoredRules) -> Tables:
    """Return the tables for `stored`."""
    examples = [
        (calls, tuple(tuple(branch[:5]) for branch in branches), count) for calls, branches, count in stored.examples
    ]
    return {
        "task rules": Table(RULE_COLUMNS, list(map(_serialize_rule, stored.rules))),
        "rule domain": Table(("digest",), [(stored.digest,)]),
        "examples": Table(EXAMPLE_COLUMNS, examples),
    }


def deserialize_rules(rows: Rows) -> StoredRules:
    """Return what the `rows` of `serialize_rules` hold."""
    examples = [Example(calls, [Branch(*row) for row in rows], count) for calls, rows, count in rows["examples"]]
    digest = next((digest for (digest,) in rows["rule domain"]), "")
    return StoredRules(list(map(deserialize_rule, rows["task rules"])), digest, examples)


def deserialize_rule(row: Sequence[Any]) -> TaskRule:
    """Return the rule of a row of `RULE_COLUMNS`. Raise InputError if its cells contradict each other."""
    task, method, number, order, guard, text, move, outranked, *statistics = row
    if sorted(order) != list(range(len(text[-1]))):
        raise InputError(f"the memory is damaged: the `order` of the rule {task}.{method} does not fit its subtasks")
    blockers = {name: tuple(map(frozenset, blocker_sets)) for name, blocker_sets in outranked}
    lifted = frozenset(map(Literal._make, guard)), MethodText(*text), move and Move(*move), blockers
    return TaskRule(task, method, order, *lifted, number, *statistics[:4], AuditSchedule(*statistics[4:]))  # type: ignore[call-arg]


def _serialize_rule(rule: TaskRule) -> tuple[object, ...]:
    outranked = [(name, list(map(sorted, blocker_sets))) for name, blocker_sets in rule.outranked.items()]
    audits = rule.audits
    return (
        *(rule.task, rule.method, rule.number, rule.order, sorted(rule.guard), rule.text, rule.move, outranked),
        *(rule.use_count, rule.failure_count, rule.compares_costs, rule.looks_ahead),
        *(audits.agreement_count, audits.countdown, audits.interval, audits.regret, audits.cost_ratio),
    )
