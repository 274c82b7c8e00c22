"""Habits in a domain without tasks: decides between the rules and the planner, and learns from the planner's plans."""

import math
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from habitree.common.errors import InvalidPlanError, LimitError, NoPlanError
from habitree.decision.config.settings import GOAL_PLANNER, DecisionSettings
from habitree.decision.goal_rules.agenda import build_goal_condition
from habitree.decision.goal_rules.completion import complete_rules
from habitree.decision.goal_rules.examples import Example
from habitree.decision.goal_rules.extraction import PlanHistory
from habitree.decision.goal_rules.interpreter import RuleStep
from habitree.decision.goal_rules.learner import RuleLearner, Search
from habitree.decision.goal_rules.rollout import Rollout
from habitree.decision.goal_rules.rules import RuleKey
from habitree.decision.goal_rules.tables import STORAGE_KIND, RuleStatistics, deserialize_rules, serialize_rules
from habitree.decision.goal_rules.training import train_rules
from habitree.decision.habits.audit_schedule import FIRST_INTERVAL, MAX_REGRET, REQUIRED_AGREEMENTS, AuditSchedule
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.checker import check_calls
from habitree.domains.learnt import Persistent, Rows, Tables
from habitree.domains.logic.state import Call, State
from habitree.domains.model.problem import Problem

MAX_AUDIT_NODES = 200_000  # for a search that only checks a plan of the rules
MAX_PART_NODES = 200_000  # for a search for one goal that no rule achieves
MAX_COMPLETION_NODES = 4_000  # for one use of the completed rules
MAX_EXPECTED_EFFORT = 1_500_000  # of the rules, or several seconds; beyond it, the planner gets half of the time first
MAX_PARTS = 8
# Below both sizes, one search for all goals is fast, and gives a cheaper plan than finishing that of the rules.
MIN_LARGE_GOAL_COUNT, MIN_LARGE_FACT_COUNT = 10, 1_000
MAX_REFINEMENT_NODES = 2_500  # in one decision


class GoalSolution(NamedTuple):
    """A checked plan: its `calls`, the key of the rule behind each one that has a rule, and whether it `is_habit`."""

    calls: list[Call]
    rule_keys: dict[Call, RuleKey]
    is_habit: bool = False

    @property
    def rule_names(self) -> tuple[str, ...]:
        """The names of the rules' actions."""
        return tuple(dict.fromkeys(call[0] for call in self.rule_keys))


class GoalHabits(Persistent):
    """The rules that `done`, posted goals and the `achieve` statements of one domain share. It is thread-safe.

    Attributes:
        learner: Holds the rules.
        statistics: The record of each rule.
    """

    storage_kind = STORAGE_KIND

    def __init__(self) -> None:
        self.learner = RuleLearner()
        self.statistics: defaultdict[RuleKey, RuleStatistics] = defaultdict(RuleStatistics)
        self._lock = threading.Lock()
        self._shortfall_count = 0  # of plans in a row that the rules have not found, or have found costlier

    def find_solution(
        self, problem: Problem, start: State, limits: SearchLimits, search: Search, audits: bool = True
    ) -> GoalSolution:
        """Plan for `problem.done` by rules, or by search where they fail, are retired, or are due for an audit.

        Args:
            problem: The problem, with the current cost estimates.
            start: The facts to plan from.
            limits: Enforces the budget, and counts the effort.
            search: Runs the planner.
            audits: Whether to compare the rules' plans with the planner's from time to time, and refine the rules.

        Raises:
            NoPlanError: The planner has proven that no plan exists.
            LimitError: Time or memory ran out before a plan was found.
        """
        example = Example(problem, start.copy())
        rollout = example.create_rollout(self.learner.rules, limits)
        rollout.max_effort = MAX_EXPECTED_EFFORT
        is_solved = _run_rollout(example, rollout)
        if not is_solved and rollout.is_slow():
            with suppress(LimitError), limits.halve_budget():
                check_calls(problem, found := search(problem, start, limits), start)
                return GoalSolution(found, {})
            rollout.max_effort = math.inf
            is_solved = _run_rollout(example, rollout)
        if not is_solved:
            is_large = len(example.goals) >= MIN_LARGE_GOAL_COUNT or len(start) >= MIN_LARGE_FACT_COUNT
            solution = (
                self._finish_rollout(example, rollout, limits, search)
                if is_large and self.learner.rules.rules
                else None
            )
            solution = solution or GoalSolution(search(problem, start, limits), {})
            check_calls(problem, solution.calls, start)
            if audits:
                self._learn_example(example, solution.calls, limits, has_failed=True)
            return solution
        schedules = [self.statistics[key].audits for key in _list_goal_keys(example, rollout.steps)]
        cost_ratio = _compute_cost_ratio(example, rollout)
        if any(schedule.is_retired or (audits and schedule.is_due(cost_ratio)) for schedule in schedules):
            calls = None
            with suppress(LimitError), limits.limit_nodes(MAX_AUDIT_NODES):
                calls = search(problem, start, limits)
            regret = 0.0 if calls is None else _compute_regret(rollout.cost, PlanHistory(problem, start, calls).cost)
            is_refined = audits and calls is not None and self._review_plan(example, calls, regret, limits)
            for schedule in schedules:
                _record_audit(schedule, regret, cost_ratio, is_refined)
            if calls is not None and regret >= 0:
                check_calls(problem, calls, start)
                return GoalSolution(calls, {})
            return self._record_uses(rollout.steps)
        for schedule in schedules:
            schedule.countdown -= 1
        return self._record_uses(rollout.steps)._replace(is_habit=True)

    def train_rules(
        self, problems: Sequence[Problem], limits: SearchLimits, search: Search
    ) -> Iterator[tuple[int, bool]]:
        """Learn from `problems`. Yield the index of each, at least once, and whether the rules solve it by then.

        Raises:
            LimitError: The timeout of `limits` has expired. What is learnt so far is kept.
        """
        counted: set[int] = set()
        for index, outcome in train_rules(self.learner, problems, search, limits):
            if outcome.is_solved and index not in counted:
                counted.add(index)
                for key, count in outcome.use_counts.items():
                    record = self.statistics[key]
                    record.use_count += count
                    record.audits = AuditSchedule(REQUIRED_AGREEMENTS, countdown=FIRST_INTERVAL)
            yield index, outcome.is_solved

    def record_failure(self, solution: GoalSolution, call: Call) -> None:
        """Count the failed execution of `call` against the rule that has put it in `solution`, if any."""
        if key := solution.rule_keys.get(call):
            self.statistics[key].failure_count += 1

    def remember(self) -> Tables:
        return serialize_rules(self.learner.rules, self.statistics)

    def recall(self, rows: Rows) -> None:
        self.learner.rules, statistics = deserialize_rules(rows)
        self.statistics.update(statistics)

    def _finish_rollout(
        self, example: Example, rollout: Rollout, limits: SearchLimits, search: Search
    ) -> GoalSolution | None:
        """Continue where `rollout` is stuck: by completed rules, or else by a search for one goal, and then by rules.

        Returns:
            The plan, or None at a dead end.
        """
        problem, steps = example.problem, list[RuleStep]()
        for _ in range(MAX_PARTS):
            steps += rollout.steps
            remainder = Example(problem, rollout.facts.state.copy())
            part = self._apply_completed_rules(remainder, limits)
            if not (part := part or self._search_part(remainder, rollout, limits, search)):
                break
            for step in part:
                remainder.start.apply_changes(step.changes)
            steps += part
            remainder = Example(problem, remainder.start)
            rollout = remainder.create_rollout(self.learner.rules, limits)
            if _run_rollout(remainder, rollout):
                return self._record_uses(steps + rollout.steps)
        return None

    def _apply_completed_rules(self, example: Example, limits: SearchLimits) -> list[RuleStep]:
        """Return the steps of the completed rules within their limit, or none unless they achieve some goal."""
        rollout = example.create_rollout(complete_rules(self.learner.rules, example.operators), limits)
        finished_count = len(rollout.list_finished_goals())
        with suppress(LimitError), limits.limit_nodes(MAX_COMPLETION_NODES):
            rollout.run_rules()
        return rollout.steps if len(rollout.list_finished_goals()) > finished_count else []

    def _search_part(self, example: Example, rollout: Rollout, limits: SearchLimits, search: Search) -> list[RuleStep]:
        """Search for the goal at which `rollout` is stuck, and learn from the plan. Return its steps, if any."""
        goals = [*rollout.list_finished_goals(), *rollout.list_unmet_goals()[:1]]
        problem, state, steps = replace(example.problem, done=build_goal_condition(goals)), example.start.copy(), []
        with suppress(LimitError, NoPlanError), limits.limit_nodes(MAX_PART_NODES):
            calls = search(problem, state, limits)
            with self._lock:
                self.learner.add_example(Example(problem, state.copy()), calls, has_failed=True)
            for call in calls:
                changes, _, cost = problem.create_step(call).compute_outcome(state)
                state.apply_changes(changes)
                steps.append(RuleStep(call, changes, cost, None))
        return steps

    def _review_plan(self, example: Example, calls: list[Call], regret: float, limits: SearchLimits) -> bool:
        """Learn from the planner's `calls`, and return whether the rules have changed because theirs were costlier."""
        if regret > MAX_REGRET:
            return self._learn_example(example, calls, limits, has_failed=False)
        with self._lock:
            self._shortfall_count = 0
            self.learner.add_example(example, calls, has_failed=False)
        return False

    def _learn_example(self, example: Example, calls: list[Call], limits: SearchLimits, has_failed: bool) -> bool:
        """Add `example`, and return whether the rules change. While refinement does not help, it becomes rarer."""
        with self._lock:
            old_rules = self.learner.rules
            self.learner.add_example(example, calls, has_failed)
            self._shortfall_count += 1
            if self._shortfall_count.bit_count() == 1:
                with limits.limit_nodes(MAX_REFINEMENT_NODES):
                    self.learner.refine_rules(limits, until_solved=example if has_failed else None)
            if has_changed := self.learner.rules != old_rules:
                self._shortfall_count = 0
            return has_changed

    def _record_uses(self, steps: Sequence[RuleStep]) -> GoalSolution:
        for step in steps:
            if step.rule:
                self.statistics[step.rule].use_count += 1
        return GoalSolution([step.call for step in steps], {step.call: step.rule for step in steps if step.rule})


def create_goal_habits(settings: DecisionSettings) -> GoalHabits | None:
    """Return empty habits if `settings` has the `planner` and `habit` experts under `auto`."""
    return GoalHabits() if settings.arbiter == "auto" and {GOAL_PLANNER, "habit"} <= {*settings.experts} else None


def _run_rollout(example: Example, rollout: Rollout) -> bool:
    """Run or continue `rollout`, and return whether the checker accepts it as a plan for `example`."""
    with suppress(InvalidPlanError):
        if rollout.sample_plans():
            check_calls(example.problem, [step.call for step in rollout.steps], example.start)
            return True
    return False


def _list_goal_keys(example: Example, steps: Iterable[RuleStep]) -> list[RuleKey]:
    """Return the keys of the rules that achieve a goal of `example`, or of all rules if a goal is compound."""
    atoms = {goal.literal and goal.literal[0] for goal in example.goals}
    return list({step.rule: None for step in steps if step.rule and (None in atoms or atoms & step.changes.keys())})


def _compute_cost_ratio(example: Example, rollout: Rollout) -> float:
    """Return the ratio of the estimated to the declared cost of `rollout`."""
    if example.problem.cost_estimates is None:
        return 1.0
    declared = replace(example.problem, cost_estimates=None)
    declared_cost = PlanHistory(declared, example.start, [step.call for step in rollout.steps]).cost
    return rollout.cost / declared_cost if declared_cost else 1.0


def _compute_regret(cost: float, reference_cost: float) -> float:
    """Return the relative excess of `cost` over `reference_cost`, between -1 and 1."""
    excess = round(cost - reference_cost, 9)
    return excess and max(-1.0, min(excess / (reference_cost or abs(excess)), 1.0))


def _record_audit(schedule: AuditSchedule, regret: float, cost_ratio: float, is_refined: bool) -> None:
    if is_refined:
        schedule.restart_audits()
    else:
        schedule.record_audit(regret, cost_ratio, REQUIRED_AGREEMENTS)
