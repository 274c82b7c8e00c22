"""Turns the rules' decomposition of a mission into a checked plan."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from habitree.common.errors import LimitError
from habitree.decision.habits.composition import Composer
from habitree.decision.habits.rule_domain import RuleDomain
from habitree.decision.habits.task_rule import RuleLibrary, TaskRule
from habitree.decision.htn.portfolio import MIN_SAVING, HtnSearch, compute_relative_cost
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.checker import check_plan
from habitree.domains.logic.state import Call, State
from habitree.domains.model.problem import Problem
from habitree.domains.model.tasks import ROOT_TASK
from habitree.domains.plans.plan import Branch, Plan
from habitree.domains.plans.plan_builder import build_plan

MAX_PART_SEARCHES = 3  # tasks that the planner solves alone, before it plans the whole mission instead
MAX_PART_NODES = 200_000


class RulePlanner:
    """One attempt to plan a mission by rules. The planner decomposes the few tasks for which no rule works.

    Args:
        domain: The domain.
        library: The rules.
        problem: The mission, the goal and the cost estimates.
        facts: The facts to plan from.
        limits: Enforces the budget, and counts the effort.
        learn_plan: Receives each plan that the planner has made for a task.
        excluded_robots: The robots that may not act in the plan.

    Attributes:
        fired_rules: The rules of the plan, by branch index.
        contested_rules: The rules that have matched where another firing did too.
        search_count: The number of tasks that the planner was asked for.
        is_exact: Whether the plan is meant to equal the planner's, because the order of methods has selected it.
    """

    def __init__(
        self,
        domain: RuleDomain,
        library: RuleLibrary,
        problem: Problem,
        facts: State,
        limits: SearchLimits,
        learn_plan: Callable[[Plan], object],
        excluded_robots: frozenset[str] = frozenset(),
    ) -> None:
        self.fired_rules: dict[int, TaskRule] = {}
        self.contested_rules: set[TaskRule] = set()
        self.search_count = 0
        self.is_exact = False
        self._domain, self._library, self._problem, self._facts = domain, library, problem, facts
        self._limits, self._learn_plan, self.excluded_robots = limits, learn_plan, excluded_robots

    @property
    def has_new_method(self) -> bool:
        """Whether the plan takes a method that has no rule yet."""
        return any(rule.is_provisional and rule.task != ROOT_TASK for rule in self.fired_rules.values())

    def find_plan(self) -> Plan | None:
        """Return a plan that the independent checker accepts, or None if the rules loop or reach a dead end.

        It uses at most half of the budget, so that the planner has the rest.
        """
        with suppress(LimitError), self._limits.halve_budget():
            return self._select_plan()
        return None

    def refine_rules(self, has_plan: bool) -> bool:
        """Make the contested rules choose more carefully, and return whether that was still possible.

        Args:
            has_plan: Whether they made a costlier plan than the planner's, as opposed to none.
        """
        rules = [rule for rule in self.contested_rules if not rule.is_provisional]
        may_compare = has_plan and not (self._domain.is_ordered or self._problem.has_costs)
        if may_compare and not all(rule.compares_costs for rule in rules):
            for rule in rules:
                rule.compares_costs = True
            return True
        is_changed = not all(rule.looks_ahead for rule in rules)
        for rule in rules:
            rule.looks_ahead = True
        return is_changed

    def _select_plan(self) -> Plan | None:
        if not any(self._library.get_rules(call[0]) or call[0] == ROOT_TASK for call in self._problem.mission):
            return None
        plan, composer = self._compose_plan(self._domain.is_ordered)
        if plan and self._domain.is_ordered and plan.terms.get("experience", 0) > MIN_SAVING * plan.cost:
            cheapest, other_composer = self._compose_plan(is_ordered=False)
            costs = (compute_relative_cost(self._problem, plan, each) for each in (cheapest or plan, plan))
            if not cheapest or next(costs) < next(costs):
                plan, composer = cheapest, other_composer
        self.fired_rules = composer.fired_rules
        self.is_exact = self._domain.is_ordered and not (composer.has_route or self._problem.cost_estimates)
        return plan

    def _compose_plan(self, is_ordered: bool) -> tuple[Plan | None, Composer]:
        excluded = self.excluded_robots
        composer = Composer(self._domain, self._library, self._problem, self._facts, self._limits, is_ordered, excluded)
        is_complete = composer.compose_mission(self._solve_task)
        self._limits.node_count += composer.effort
        self.contested_rules |= composer.contested_rules
        if is_complete:
            with suppress(ValueError):
                plan = build_plan(self._problem, self._facts, composer.branches)
                check_plan(self._problem, plan, self._facts)
                if excluded.isdisjoint(plan.streams):
                    return plan, composer
        return None, composer

    def _solve_task(self, call: Call, state: State, is_last: bool) -> Sequence[Branch] | None:
        is_whole_mission = self._problem.mission == (call,) and state.fingerprint == self._facts.fingerprint
        if is_whole_mission or self.search_count >= MAX_PART_SEARCHES:
            return None
        self.search_count += 1
        part = replace(self._problem, mission=(call,), done=self._problem.done if is_last else None)
        with suppress(LimitError), self._limits.limit_nodes(MAX_PART_NODES):
            if plan := HtnSearch(part, state.copy(), self._limits).find_plan():
                self._learn_plan(plan)
                return plan.decomposition
        return None
