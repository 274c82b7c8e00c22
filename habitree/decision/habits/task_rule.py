"""A lifted rule for a task, and the bounded library of such rules."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from habitree.decision.habits.audit_schedule import AuditSchedule
from habitree.decision.htn.static_analysis import Literal
from habitree.domains.logic.state import Atom, format_atom

MAX_RULES_PER_METHOD = 8
MAX_BLOCKER_SETS = 32  # for each rule and outranked method

type Blockers = frozenset[str]
"""The text of the conditions below a method that were false when the planner did not choose it."""


class Move(NamedTuple):
    """A fact, such as a position, that a recursive rule changes from `source` to `target` before its recursive call."""

    source: Atom
    target: Atom


class MethodText(NamedTuple):
    """A description of a method, so that a rule can be printed without its domain."""

    parameters: tuple[str, ...]
    variables: tuple[str, ...]
    conditions: tuple[str, ...]
    subtasks: tuple[Atom, ...]


@dataclass(eq=False, slots=True)
class TaskRule:
    """For `task`, where the condition of `method` and `guard` hold, take that method with the matching bindings.

    Attributes:
        task: The name of the task.
        method: The name of the method.
        order: The indices of the method's subtasks, in order of execution.
        guard: The conditions that were regressed from the subtasks, over the variables of the method.
        text: The description of the method.
        move: The fact that one step of a route changes, if the rule is such a step.
        outranked: By name, the other methods that applied when the planner chose this one, with their blockers.
        number: Distinguishes the rules of one method, from 1. It is 0 for a provisional rule.
        use_count: The number of times that it has fired in a proposed plan.
        failure_count: The number of failed steps in its subtrees.
        compares_costs: Whether its firings are ranked by cost even in a domain that declares none.
        looks_ahead: Whether its firings are simulated to the end of the mission, and not of its own task.
        audits: When the planner checks the plans that begin with it. The rules of a task share this object.
    """

    task: str
    method: str
    order: tuple[int, ...]
    guard: frozenset[Literal]
    text: MethodText
    move: Move | None = None
    outranked: Mapping[str, tuple[Blockers, ...]] = field(default_factory=dict)
    number: int = 1
    use_count: int = 0
    failure_count: int = 0
    compares_costs: bool = False
    looks_ahead: bool = False
    audits: AuditSchedule = field(default_factory=AuditSchedule)

    @property
    def name(self) -> str:
        """The task, the method and, after the method's first rule, the number."""
        return f"{self.task}.{self.method}" + (f".{self.number}" if self.number > 1 else "")

    @property
    def is_provisional(self) -> bool:
        """Whether it only stands in for a method within one decision, and was not learnt."""
        return not self.number

    @property
    def is_iteration(self) -> bool:
        """Whether its last subtask is its own call."""
        subtasks = self.text.subtasks
        return bool(subtasks) and subtasks[self.order[-1]] == (self.task, *self.text.parameters)

    @property
    def failure_rate(self) -> float:
        """The failed steps per use, at most 1."""
        return min(1.0, self.failure_count / max(self.use_count, 1))

    def list_conditions(self) -> list[str]:
        """Return the conjuncts of the method's condition and of `guard`, in scenario syntax."""
        literals = sorted(self.guard, key=lambda literal: (not literal.holds, literal.pattern))
        return [*self.text.conditions, *("not " * (not holds) + format_atom(pattern) for holds, pattern in literals)]

    def can_merge(self, other: "TaskRule") -> bool:
        """Return whether the common part of both guards still constrains each variable that both constrain."""
        anchored = _find_anchors(self.guard) & _find_anchors(other.guard) & set(self.text.variables)
        return (self.method, self.order) == (other.method, other.order) and anchored <= _find_anchors(
            self.guard & other.guard
        )

    def merge_rule(self, other: "TaskRule") -> bool:
        """Generalise this rule so that it subsumes `other`. Return whether it has changed."""
        before = self.guard, self.move, self.outranked
        self.guard, self.move, self.text = self.guard & other.guard, self.move or other.move, other.text
        for method, blocker_sets in other.outranked.items():
            minimal = select_minimal_sets((*self.outranked.get(method, ()), *blocker_sets))
            self.outranked = {**self.outranked, method: minimal}
        return before != (self.guard, self.move, self.outranked)


def select_minimal_sets(blocker_sets: Iterable[Blockers]) -> tuple[Blockers, ...]:
    """Return the last `MAX_BLOCKER_SETS` of `blocker_sets` that have no proper subset among them."""
    distinct = dict.fromkeys(blocker_sets)
    return tuple(each for each in distinct if not any(other < each for other in distinct))[-MAX_BLOCKER_SETS:]


def _find_anchors(guard: Iterable[Literal]) -> set[str]:
    """Return the terms that occur in a positive literal of `guard`."""
    return {term for holds, pattern in guard if holds for term in pattern[1:]}


class RuleLibrary:
    """Rules indexed by task. No rule subsumes another, and each method has at most `MAX_RULES_PER_METHOD`.

    Attributes:
        version: Increases whenever a rule is added or generalised.
    """

    def __init__(self, rules: Iterable[TaskRule] = ()) -> None:
        self.version = 0
        self._by_task: dict[str, tuple[TaskRule, ...]] = {}  # tuples, which other threads may read at any time
        for rule in rules:
            self._by_task[rule.task] = (*self.get_rules(rule.task), rule)
            rule.audits = self._by_task[rule.task][0].audits

    def __iter__(self) -> Iterator[TaskRule]:
        return (rule for rules in list(self._by_task.values()) for rule in rules)

    def get_rules(self, task: str) -> Sequence[TaskRule]:
        """Return the rules of `task`."""
        return self._by_task.get(task, ())

    def add_rule(self, new: TaskRule) -> TaskRule:
        """Merge `new` into a rule of its method, or else add it. Return the rule that subsumes it."""
        rules = list(self.get_rules(new.task))
        siblings = [rule for rule in rules if rule.method == new.method]
        mergeable = [rule for rule in siblings if rule.can_merge(new)]
        if kept := min(mergeable, key=lambda rule: len(rule.guard - new.guard), default=None):
            if not kept.merge_rule(new):
                return kept
            for rule in siblings:
                if rule is not kept and rule.order == kept.order and kept.guard <= rule.guard:
                    kept.merge_rule(rule)
                    kept.use_count += rule.use_count
                    kept.failure_count += rule.failure_count
                    rules.remove(rule)
        else:
            if len(siblings) >= MAX_RULES_PER_METHOD:
                rules.remove(min(siblings, key=lambda rule: rule.use_count))
            new.number = next(number for number in count(1) if all(rule.number != number for rule in siblings))
            new.audits = rules[0].audits if rules else new.audits
            rules.append(kept := new)
        self._by_task[new.task] = tuple(rules)
        self.version += 1
        return kept
