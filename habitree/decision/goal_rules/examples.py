"""Training examples: small problems on which candidate rule sets are scored."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

from habitree.decision.goal_rules.agenda import Goal, find_ordered_pairs, split_goal
from habitree.decision.goal_rules.extraction import PlanHistory, extract_rules
from habitree.decision.goal_rules.fact_index import FactIndex
from habitree.decision.goal_rules.operators import build_operators
from habitree.decision.goal_rules.rollout import Rollout
from habitree.decision.goal_rules.rules import GoalOrdering, GoalRule, RuleKey, RuleSet
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.logic.expressions import ALWAYS
from habitree.domains.logic.state import Atom, State
from habitree.domains.model.problem import Problem

FAILURE_SCORE = 20.0
MAX_RELATED_GOALS = 60  # from which orderings are proposed
MAX_CACHED_OUTCOMES = 1_000


class Outcome(NamedTuple):
    """The result of a rule set on an example.

    Attributes:
        cost: The cost of the plan, which is infinite if the rules fail.
        score: The logarithm of the cost, or a larger number that grows with the share of unmet goals.
        effort: The work of applying the rules.
        use_counts: The number of steps of each rule.
    """

    cost: float
    score: float
    effort: int
    use_counts: Counter[RuleKey]

    @property
    def is_solved(self) -> bool:
        """Whether the rules reach the goal."""
        return self.cost < math.inf


class Example:
    """The goal of `problem`, from the state `start`.

    Attributes:
        history: The planner's plan, if there is one.
        rules: The rules of that plan.
    """

    def __init__(self, problem: Problem, start: State) -> None:
        self.problem, self.start = problem, start
        self.operators = build_operators(problem)
        self.history: PlanHistory | None = None
        self.rules: list[GoalRule] = []
        self._outcomes: dict[RuleSet, Outcome] = {}

    @cached_property
    def goals(self) -> list[Goal]:
        """The conjuncts of the goal."""
        return split_goal(self.problem.done or ALWAYS, self.start)

    def set_history(self, history: PlanHistory) -> None:
        """Record the planner's plan."""
        self.history = history
        self.rules = extract_rules(self.goals, self.operators, history)

    @cached_property
    def liberal_rules(self) -> list[GoalRule]:
        """The rules of the planner's plan, with as many subgoals as it allows."""
        return extract_rules(self.goals, self.operators, self.history, is_liberal=True) if self.history else []

    def create_rollout(self, rules: RuleSet, limits: SearchLimits) -> Rollout:
        """Return a rollout of `rules` that has not started."""
        return Rollout(rules, self.operators, self.problem, self.start, limits)

    def evaluate_rules(self, rules: RuleSet, limits: SearchLimits) -> Outcome:
        """Return the result of `rules`. Raise LimitError at the timeout of `limits`."""
        if rules not in self._outcomes:
            limits.check_limits()
            rollout = self.create_rollout(rules, limits)
            if rollout.run_rules():
                cost, score = rollout.cost, math.log(rollout.cost + 1e-9)
            else:
                cost, score = math.inf, FAILURE_SCORE * (2 + len(rollout.list_unmet_goals()) / len(self.goals) / 10)
            if len(self._outcomes) >= MAX_CACHED_OUTCOMES:
                self._outcomes.clear()
            use_counts = Counter(step.rule for step in rollout.steps if step.rule)
            self._outcomes[rules] = Outcome(cost, score, rollout.effort.total, use_counts)
        return self._outcomes[rules]

    @cached_property
    def orderings(self) -> list[GoalOrdering]:
        """Each ordering that relates two goals by a shared object, by a static fact, or by their predicates."""
        atoms = [goal.literal[0] for goal in self.goals[:MAX_RELATED_GOALS] if goal.literal and goal.literal[1]]
        fluent_names, facts_by_object = self.problem.get_fluent_names(), defaultdict[str, list[Atom]](list)
        for fact, value in sorted(self.start.items()):
            if value is True and fact[0] in self.problem.facts and fact[0] not in fluent_names:
                for name in fact[1:]:
                    facts_by_object[name].append(fact)
        pairs = permutations(atoms, 2)
        return list({found: None for pair in pairs for found in _relate_goals(*pair, facts_by_object)})

    def count_agreements(self, ordering: GoalOrdering) -> tuple[int, int]:
        """Return how many pairs of goals the planner's plan achieves in the order of `ordering`, and against it."""
        if self.history is None:
            return 0, 0
        end = len(self.history.steps)
        times = [self.history.find_last_write(goal.literal and goal.literal[0], end)[0] for goal in self.goals]
        pairs = list(find_ordered_pairs(ordering, self.goals, self._facts))
        return sum(times[i] < times[j] for i, j in pairs), sum(times[i] > times[j] for i, j in pairs)

    @cached_property
    def _facts(self) -> FactIndex:
        return FactIndex(self.start)


def _relate_goals(first: Atom, second: Atom, facts_by_object: defaultdict[str, list[Atom]]) -> Iterator[GoalOrdering]:
    first_pattern, second_pattern = _lift_atom(first, "a"), _lift_atom(second, "b")
    if first[0] != second[0]:
        yield GoalOrdering(first_pattern, second_pattern)
    for i, name in enumerate(first[1:], 1):
        for j, other in enumerate(second[1:], 1):
            variables = {name: first_pattern[i], other: second_pattern[j]}
            if name == other:
                if (first[0], i) != (second[0], j):
                    yield GoalOrdering(first_pattern, (*second_pattern[:j], first_pattern[i], *second_pattern[j + 1 :]))
                continue
            for fact in facts_by_object[name]:
                link = tuple(map(variables.get, ("", *fact[1:]), _lift_atom(fact, "c")))
                if other in fact[1:]:
                    yield GoalOrdering(first_pattern, second_pattern, link)
                elif (
                    len(fact) == 2
                    and (first[0], i) == (second[0], j)
                    and (fact[0], other) not in facts_by_object[other]
                ):
                    yield GoalOrdering(first_pattern, second_pattern, link, (fact[0], second_pattern[j]))


def _lift_atom(atom: Atom, prefix: str) -> Atom:
    return atom[0], *(f"?{prefix}{position}" for position in range(1, len(atom)))
