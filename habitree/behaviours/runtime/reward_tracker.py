"""Computes the rewards of a mission, and detects when its goal is reached."""

from collections.abc import Iterator
from typing import NamedTuple

from habitree.domains.logic.expressions import Aggregate, Expression, Not, Or, iterate_bindings
from habitree.domains.logic.objects import ObjectTable, Variables
from habitree.domains.logic.state import Binding, Call, Facts
from habitree.domains.model.problem import Problem, StateAfterAction


class _Conjunct(NamedTuple):
    """A `condition` under one `binding` of the quantified `variables`. It is void once such an object is removed."""

    condition: Expression
    binding: Binding
    variables: Variables

    def is_false(self, facts: Facts) -> bool:
        is_false = not self.condition.evaluate(facts, self.binding)
        return is_false and not facts.objects.find_absent(self.variables, self.binding.values())


class _GoalMonitor:
    """Evaluates a condition incrementally, starting from the conjunct that was false last time.

    `all(delivered(x) for x in item)` therefore does not re-evaluate the delivered items at each change.
    """

    def __init__(self, condition: Expression) -> None:
        self._condition = condition
        self._conjuncts: Iterator[_Conjunct] = iter(())
        self._false_conjunct: _Conjunct | None = None

    def is_satisfied(self, facts: Facts) -> bool:
        if self._false_conjunct and self._false_conjunct.is_false(facts):
            return False
        if self._advance_to_false_conjunct(facts):
            return False
        self._conjuncts = self._iterate_conjuncts(facts.objects)
        return not self._advance_to_false_conjunct(facts)

    def _advance_to_false_conjunct(self, facts: Facts) -> bool:
        false_conjuncts = (conjunct for conjunct in self._conjuncts if conjunct.is_false(facts))
        self._false_conjunct = next(false_conjuncts, None)
        return self._false_conjunct is not None

    def _iterate_conjuncts(self, objects: ObjectTable) -> Iterator[_Conjunct]:
        for conjunct in self._condition.get_conjuncts():
            if isinstance(conjunct, Aggregate) and conjunct.symbol == "all":
                body, guard = conjunct.operands
                implication = Or((Not((guard,)), body))
                for binding in iterate_bindings(objects.resolve_variables(conjunct.over), {}):
                    yield _Conjunct(implication, binding, conjunct.over)
            else:
                yield _Conjunct(conjunct, {}, {})


class RewardTracker:
    """Tracks the reward conditions and the `done` condition during one mission."""

    def __init__(self, problem: Problem) -> None:
        self.is_done = False
        self.is_truncated = False  # whether the world ended the mission at a time limit
        self._problem = problem
        self._goal = _GoalMonitor(problem.done) if problem.done else None
        self._previous_truths = self._evaluate_conditions(problem.initially)

    def observe_facts(self, facts: Facts) -> float:
        """Return the reward for the change to `facts`."""
        truths = self._evaluate_conditions(facts)
        total = self._compute_reward(facts, truths)
        self._previous_truths = truths
        return total

    def observe_action(self, facts: Facts, call: Call) -> float:
        """Return the reward for the successful action `call`, which has led to `facts`."""
        after = StateAfterAction(facts, call)
        return self._compute_reward(after, self._evaluate_conditions(after))

    def complete_mission(self) -> float:
        """Mark the mission as done. Return 1 the first time, unless the problem defines its own rewards, else 0."""
        total = 0.0 if self.is_done or self._problem.rewards else 1.0
        self.is_done = True
        return total

    def _evaluate_conditions(self, facts: Facts) -> list[bool]:
        return [reward.when.evaluate(facts, {}) for reward in self._problem.rewards]

    def _compute_reward(self, facts: Facts, truths: list[bool]) -> float:
        total = 0.0
        for reward, is_true, was_true in zip(self._problem.rewards, truths, self._previous_truths, strict=True):
            total += reward.amount if is_true and not was_true else 0.0
        if self._goal and self._goal.is_satisfied(facts):
            total += self.complete_mission()
        return total
