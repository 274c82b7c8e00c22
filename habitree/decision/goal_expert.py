"""The `planner` expert."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from habitree.common.errors import InvalidPlanError, LimitError, NoPlanError
from habitree.decision.action_statistics import ActionStatistics
from habitree.decision.budget import Budget, PartialBudget
from habitree.decision.contingent.habits import PolicyHabits
from habitree.decision.contingent.planner import ContingentSearch
from habitree.decision.contingent.repair import begin_policy, is_policy_valid
from habitree.decision.expert import Expert, Setup, Situation
from habitree.decision.goal_rules.goal_habits import GoalHabits, GoalSolution
from habitree.decision.htn.expected_state import ExpectedState
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.goal_plans import build_goal_plan
from habitree.domains.logic.state import Call, State
from habitree.domains.model.human_choices import may_branch
from habitree.domains.model.problem import Problem
from habitree.domains.plans.plan import Plan
from habitree.domains.plans.progress import PlanProgress, StepResult
from habitree.domains.plans.segment import Segment

if TYPE_CHECKING:
    from habitree.decision.goal_search.planner import GoalPlanner


class Planner(Expert):
    """Plans for `done` with the actions alone, continues the plan while it holds, and plans again otherwise.

    It plans with the learnt cost estimates, and avoids the calls that keep failing if that is possible.

    Attributes:
        habits: The rules that it applies instead of searching, if any. The `auto` arbiter sets this.
        policy_habits: Likewise, the habits for the policies that it plans while a fact is unknown.
    """

    is_symbolic = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.habits: GoalHabits | None = None
        self.policy_habits: PolicyHabits | None = None
        self._solution = GoalSolution([], {})  # the last one
        self._statistics = setup.action_statistics or ActionStatistics(setup.problem)
        self._problem = replace(setup.problem, mission=())  # with the current cost estimates
        self._search: GoalPlanner | None = None  # which keeps its grounding of `_problem`
        self.restart()

    def restart(self) -> None:
        self._expected: ExpectedState | None = None  # of its last plan
        self._failure_counts: Counter[Call] = Counter()

    def propose(self, situation: Situation) -> Plan:
        facts, running = situation.facts, situation.progress
        assert facts is not None
        if running is None:
            self.restart()
        elif self._expected and self._expected.plan is running.plan:
            self._expected.apply_finished_steps(running)
            names = self._problem.condition_values  # the executive reports only the changes of facts
            if situation.is_undisturbed and not (names and self._expected.update_deviations(facts, names)):
                return running.plan
        if (estimates := self._statistics.cost_estimates) is not self._problem.cost_estimates:
            self._problem, self._search = replace(self._problem, cost_estimates=estimates), None
        failing = self._list_failing_calls()
        plan = self._continue_plan(running, facts) if running else None
        if plan is None or any(step.call in failing for step in plan.steps):
            budget = situation.budget
            plan = self._avoid_calls(failing, facts, budget) or plan or self._find_plan(facts, budget)
        if self._expected is None or self._expected.plan is not plan:
            self._expected = ExpectedState(plan)
        return plan

    def observe_step(self, result: StepResult) -> None:
        call = cast(Call, result.call)
        if result.succeeded:
            self._failure_counts.pop(call, None)
        else:
            self._failure_counts[call] += 1
            if self.habits:
                self.habits.record_failure(self._solution, call)

    def _list_failing_calls(self) -> list[Call]:
        """Return the calls that have reached their retry limit, by descending failure count."""
        get_limit = self._statistics.get_retry_limit
        return [call for call, count in self._failure_counts.most_common() if count >= get_limit(call)]

    def _avoid_calls(self, failing: list[Call], facts: State, budget: Budget) -> Plan | None:
        """Return a plan without the longest prefix of `failing` that can be avoided, if there is one."""
        for count in range(len(failing), 0, -1):
            with suppress(NoPlanError, LimitError):
                return self._find_plan(facts, PartialBudget(budget), avoid=set(failing[:count]))
        return None

    def _continue_plan(self, progress: PlanProgress, facts: State) -> Plan | None:
        """Return the remaining steps if they reach the goal from `facts`, as the same plan if its links hold."""
        plan, remaining = progress.plan, progress.list_remaining()
        if isinstance(plan, Segment):
            return plan if is_policy_valid(self._problem, progress, facts) else None
        if not (remaining and plan.decomposition):
            return None
        try:
            rebuilt = build_goal_plan(self._problem, facts, [plan.steps[index].call for index in remaining])
        except InvalidPlanError:
            return None
        if rebuilt.analyses == [plan.analyses[index] for index in remaining]:
            return plan
        return replace(rebuilt, is_habit=plan.is_habit, rules=plan.rules)

    def _find_plan(self, facts: State, budget: Budget, avoid: Collection[Call] = ()) -> Plan:
        limits = SearchLimits(budget)
        try:
            if self.setup.settings.contingent and may_branch(self._problem, facts):
                self._solution, habits = GoalSolution([], {}), None if avoid else self.policy_habits
                probabilities = self.setup.choice_statistics.estimate_probabilities
                search = ContingentSearch(self._problem, facts, limits, probabilities, avoid=avoid, habits=habits)
                return begin_policy(self._problem, search.run(), facts)
            if self.habits and not avoid:
                solution = self.habits.find_solution(self._problem, facts, limits, self._search_calls)
            else:
                solution = GoalSolution(self._search_calls(self._problem, facts, limits, avoid), {})
        finally:
            self.effort += limits.node_count
        self._solution, plan = solution, build_goal_plan(self._problem, facts, solution.calls)
        return replace(plan, is_habit=solution.is_habit, rules=solution.rule_names)

    def _search_calls(
        self, problem: Problem, facts: State, limits: SearchLimits, avoid: Collection[Call] = ()
    ) -> list[Call]:
        """Search for calls that reach `problem.done`. In every other respect, `problem` is the expert's own."""
        from habitree.decision.goal_search.planner import GoalPlanner  # it imports numba

        assert problem.done is not None
        self._search = self._search or GoalPlanner(problem)
        return self._search.find_plan(facts, problem.done, limits, avoid=avoid)
