"""The statistics of a goal rule, and the tables in which a memory stores the rules and the orderings."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, field

from habitree.decision.goal_rules.rules import GoalOrdering, GoalRule, RuleKey, RuleSet
from habitree.decision.habits.audit_schedule import AuditSchedule
from habitree.domains.learnt import Rows, Table, Tables

PART_NAME, STORAGE_KIND = "goal rules", "GoalRules"
RULE_COLUMNS = (
    *GoalRule._fields, "uses", "failures", "agreements", "countdown", "interval", "regret", "cost_ratio",
)  # fmt: skip


@dataclass(slots=True)
class RuleStatistics:
    """The record of one rule.

    Attributes:
        use_count: The number of steps that it has planned.
        failure_count: The number of those whose execution has failed.
        audits: The audits of the plans in which it achieves a goal.
    """

    use_count: int = 0
    failure_count: int = 0
    audits: AuditSchedule = field(default_factory=AuditSchedule)

    @property
    def success_rate(self) -> float:
        """The share of the uses that have not failed."""
        return max(0.0, 1 - self.failure_count / (self.use_count or 1))


def serialize_rules(rules: RuleSet, statistics: Mapping[RuleKey, RuleStatistics]) -> Tables:
    """Return the tables for `rules` and their `statistics`."""
    records = ((rule, statistics.get(rule.key) or RuleStatistics()) for rule in rules.rules)
    rows = [(*rule, record.use_count, record.failure_count, *astuple(record.audits)) for rule, record in records]
    return {"goal rules": Table(RULE_COLUMNS, rows), "goal orderings": Table(GoalOrdering._fields, rules.orderings)}


def deserialize_rules(rows: Rows) -> tuple[RuleSet, dict[RuleKey, RuleStatistics]]:
    """Return the rules and the statistics that the `rows` of `serialize_rules` hold."""
    rules, statistics = {}, {}
    for row in rows["goal rules"]:
        rule = GoalRule._make(row[: len(GoalRule._fields)])
        use_count, failure_count, *audits = row[len(rule) :]
        rules[rule.key], statistics[rule.key] = rule, RuleStatistics(use_count, failure_count, AuditSchedule(*audits))
    return RuleSet(tuple(rules.values()), tuple(map(GoalOrdering._make, rows["goal orderings"]))), statistics
