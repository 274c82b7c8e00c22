"""Learns a rule set from a stream of problems, with the planner as the teacher."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from habitree.common.errors import LimitError
from habitree.decision.goal_rules.examples import Example
from habitree.decision.goal_rules.extraction import PlanHistory
from habitree.decision.goal_rules.refinement import refine_rules
from habitree.decision.goal_rules.rules import RuleSet
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.logic.state import Call, State
from habitree.domains.model.problem import Problem

MAX_EXAMPLES = 6  # of each kind: those that the rules have failed on, and the others

type Search = Callable[[Problem, State, SearchLimits], list[Call]]
"""Returns a plan for the goal of a problem from a state, or raises NoPlanError or LimitError."""


class RuleLearner:
    """Holds `rules`, and the latest examples, against which it refines them."""

    def __init__(self) -> None:
        self.rules = RuleSet()
        self._hard_examples: deque[Example] = deque(maxlen=MAX_EXAMPLES)
        self._other_examples: deque[Example] = deque(maxlen=MAX_EXAMPLES)

    def add_example(self, example: Example, calls: Sequence[Call] | None, has_failed: bool) -> None:
        """Keep `example`, with the planner's plan `calls` if any. If the rules have failed on it, merge that plan's."""
        if calls is not None:
            example.set_history(PlanHistory(example.problem, example.start, calls))
        (self._hard_examples if has_failed else self._other_examples).append(example)
        if has_failed:
            self.rules = self.rules.merge_rules(example.rules)

    def refine_rules(self, limits: SearchLimits, until_solved: Example | None = None) -> None:
        """Improve `rules`, until no edit helps, `limits` are reached, or they solve the example `until_solved`."""
        examples = sorted((*self._hard_examples, *self._other_examples), key=lambda example: len(example.goals))
        with suppress(LimitError):
            if until_solved and self.can_solve(until_solved, limits):
                return
            for rules in refine_rules(self.rules, examples, limits):
                self.rules = rules
                if until_solved and self.can_solve(until_solved, limits):
                    return

    def can_solve(self, example: Example, limits: SearchLimits) -> bool:
        """Return whether `rules` solve `example`. Raise LimitError at the timeout of `limits`."""
        return example.evaluate_rules(self.rules, limits).is_solved
