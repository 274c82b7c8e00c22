"""What is learnt: goal rules and goal orderings. They name no object, and refer to the domain only by text."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from habitree.domains.logic.state import Atom

type RuleKey = tuple[str, str]
"""The `head` and the `call` of a rule."""


class GoalRule(NamedTuple):
    """To achieve `head` where `guards` hold: achieve `subgoals` in order, and execute `call` if `checks` then hold.

    The three groups partition the precondition of the action. Each condition is in scenario syntax.

    Attributes:
        head: One effect of the action.
        call: The action with its parameters.
        guards: The conditions that must hold already. They bind the variables.
        subgoals: The conditions that other rules achieve.
        checks: The conditions that hold as a side effect of achieving `subgoals`.
        source: The condition that the action replaces with `head`, or "". With one, the rule is an edge of a graph,
            and is repeated along a shortest path.
        is_batched: Whether other goals may proceed after this rule, while its result is reserved.
        is_retired: Whether the rule is no longer used.
    """

    head: str
    call: str
    guards: tuple[str, ...] = ()
    subgoals: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    source: str = ""
    is_batched: bool = False
    is_retired: bool = False

    @property
    def key(self) -> RuleKey:
        """The key of the rule. A rule set has one rule for each key."""
        return self.head, self.call

    def generalise_with(self, other: "GoalRule") -> "GoalRule":
        """Return the rule that subsumes this one and `other`, which has the same key."""
        if self.source != other.source:
            return self.demote_source().generalise_with(other.demote_source())
        subgoals = list(self.subgoals)
        for index, subgoal in reversed(list(enumerate(other.subgoals))):
            if subgoal not in subgoals:
                subgoals.insert(min(map(subgoals.index, other.subgoals[index + 1 :]), default=len(subgoals)), subgoal)
        conditions = (*other.guards, *other.checks, *other.subgoals)  # `other` is from the current domain
        return self._replace(
            subgoals=tuple(text for text in subgoals if text in conditions),
            checks=tuple(text for text in conditions if text not in subgoals and text in self.checks + other.checks),
            guards=tuple(text for text in other.guards if text not in subgoals and text not in self.checks),
            is_retired=False,
        )

    def demote_source(self) -> "GoalRule":
        """Return the rule with its source as its first subgoal, so that it is no longer a movement rule."""
        return self._replace(subgoals=(self.source, *self.subgoals), source="") if self.source else self


class GoalOrdering(NamedTuple):
    """A goal that matches `first` precedes one that matches `second`, if `present` matches a fact and `absent` none.

    Either of `present` and `absent` may be empty, which stands for no condition.
    """

    first: Atom
    second: Atom
    present: Atom = ()
    absent: Atom = ()


@dataclass(frozen=True)
class RuleSet:
    """The `rules`, in order of preference among equal costs, and the `orderings` of one domain."""

    rules: tuple[GoalRule, ...] = ()
    orderings: tuple[GoalOrdering, ...] = ()

    def merge_rules(self, rules: Iterable[GoalRule]) -> "RuleSet":
        """Return a copy that subsumes `rules`."""
        merged = {rule.key: rule for rule in self.rules}
        for rule in rules:
            merged[rule.key] = merged.get(rule.key, rule).generalise_with(rule)
        return replace(self, rules=tuple(merged.values()))
