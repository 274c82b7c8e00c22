"""The `htn` expert."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Protocol

from habitree.common.errors import LimitError, NoPlanError
from habitree.decision.action_statistics import ActionStatistics
from habitree.decision.budget import Budget, PartialBudget
from habitree.decision.contingent.habits import PolicyHabits
from habitree.decision.contingent.planner import ContingentSearch, has_open_choice
from habitree.decision.contingent.repair import PolicyRepair, begin_policy, is_policy_valid
from habitree.decision.expert import Experience, Expert, Setup, Situation
from habitree.decision.htn.expected_state import ExpectedState
from habitree.decision.htn.portfolio import HtnSearch, compute_relative_cost
from habitree.decision.htn.repair import PlanRepair
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.logic.state import State, format_calls
from habitree.domains.model.cost_estimates import CostEstimates
from habitree.domains.model.human_choices import may_branch
from habitree.domains.model.problem import Problem
from habitree.domains.plans.plan import Plan
from habitree.domains.plans.progress import PlanProgress, StepResult
from habitree.domains.plans.segment import Segment, get_initial_progress

MAX_ALTERNATIVE_NODES = 50_000  # for a plan that avoids a step, plus ten times the largest node count so far


class Habits(Protocol):
    """Rules that replace a search where they can, and learn from it elsewhere."""

    def find_plan[P: Plan | None](
        self, problem: Problem, facts: State, limits: SearchLimits, search: Callable[[], P]
    ) -> P | Plan: ...
    def record_failure(self, plan: Plan, call: object) -> None: ...


class Htn(Expert):
    """Plans the mission, continues the plan at no cost while it holds, and repairs it otherwise.

    It plans with the learnt cost estimates, and sets `has_detected_change` when they change a plan. Where a plan
    may branch, it plans a policy and proposes its first segment.

    Attributes:
        habits: The rules that it tries before it searches, if any. The `auto` arbiter sets this.
        policy_habits: Likewise, the habits for plans that branch.
    """

    needs_done = False
    is_symbolic = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.habits: Habits | None = None
        self.policy_habits: PolicyHabits | None = None
        self._estimate_probabilities = setup.choice_statistics.estimate_probabilities
        self._statistics = setup.action_statistics or ActionStatistics(setup.problem)
        self._problem = setup.problem  # with the cost estimates of the current plan
        self._expected: ExpectedState | None = None
        self._has_changed_plan = False
        self._max_node_count = 0
        self.restart()

    def restart(self) -> None:
        self._progress: PlanProgress | None = None  # of its last plan, which another expert's action may interrupt
        self._external_calls: list[Hashable] = []  # the other experts' actions since `_progress`
        self._failure_counts: Counter[Hashable] = Counter()

    def propose(self, situation: Situation) -> Plan:
        facts, budget, running = situation.facts, situation.budget, situation.progress
        assert facts is not None
        if running is None:
            self.restart()
        elif not running.plan.decomposition:
            running = None
        elif situation.is_undisturbed and not self._has_value_deviated(running, facts):
            return running.plan
        old_estimates, estimates = self._problem.cost_estimates or CostEstimates(), self._statistics.cost_estimates
        if estimates is not self._problem.cost_estimates:
            self._problem = replace(self._problem, cost_estimates=estimates)
        if progress := running or self._include_external_actions(budget):
            plan = self._continue_plan(progress, facts, budget, old_estimates, is_running=running is not None)
        else:
            plan = self._plan_mission(facts, budget, None if self._external_calls else self.habits)
        self._progress = running if running and running.plan is plan else get_initial_progress(plan)
        self._external_calls = []
        return plan

    def observe_step(self, result: StepResult) -> None:
        if result.progress.plan.decomposition:
            self._progress, self._external_calls = result.progress, []
        elif result.succeeded:
            self._external_calls.append(result.call)
        if result.succeeded:
            self._failure_counts.pop(result.call, None)
        else:
            self._failure_counts[result.call] += 1
            if self.habits:
                self.habits.record_failure(result.progress.plan, result.call)

    def learn(self, experience: Experience) -> None:
        self.has_detected_change, self._has_changed_plan = self._has_changed_plan, False

    def _has_value_deviated(self, progress: PlanProgress, facts: State) -> bool:
        """Return whether a numeric value has newly deviated from the plan. The executive reports only facts."""
        names = self.setup.problem.condition_values
        return bool(names) and self._get_expected_state(progress).update_deviations(facts, names)

    def _get_expected_state(self, progress: PlanProgress) -> ExpectedState:
        if self._expected is None or self._expected.plan is not progress.plan:
            self._expected = ExpectedState(progress.plan)
        self._expected.apply_finished_steps(progress)
        return self._expected

    def _include_external_actions(self, budget: Budget) -> PlanProgress | None:
        """Return the progress of its last plan, advanced by the other experts' actions that match its next steps."""
        progress = self._progress
        if progress is None and self._external_calls:  # they may be a prefix of its own plan
            with suppress(NoPlanError):
                progress = get_initial_progress(self._plan_mission(self.setup.problem.initially, budget, None))
        for call in self._external_calls:
            progress = progress and progress.with_external_action(call)
        return progress

    def _plan_mission(self, facts: State, budget: Budget, habits: Habits | None) -> Plan:
        problem, limits = self._problem, SearchLimits(budget)

        def predict_plan(search: Callable[[], Plan]) -> Plan:
            return habits.find_plan(problem, facts, limits, search) if habits else search()

        try:
            if self._may_branch(facts):
                search = ContingentSearch(
                    problem, facts, limits, self._estimate_probabilities, habits=self.policy_habits
                )
                plan = begin_policy(problem, search.run(predict_plan), facts)
            else:
                plan = predict_plan(HtnSearch(problem, facts, limits).run)
        finally:
            self.effort += limits.node_count
        self.habit_effort += limits.node_count * plan.is_habit
        self._max_node_count = max(self._max_node_count, limits.node_count)
        return plan

    def _may_branch(self, facts: State) -> bool:
        return self.setup.settings.contingent and may_branch(self._problem, facts)

    def _continue_plan(
        self, progress: PlanProgress, facts: State, budget: Budget, old_estimates: CostEstimates, is_running: bool
    ) -> Plan:
        """Return a plan for the rest of the mission. It avoids the calls that keep failing, if that is possible."""
        repair = partial(
            self._repair_plan, progress, facts, must_rebuild=not is_running and bool(progress.list_finished())
        )
        get_limit = self._statistics.get_retry_limit
        failing = [call for call, count in self._failure_counts.most_common() if count >= get_limit(call)]
        for count in range(len(failing), 0, -1):  # if not all can be avoided, prefer the highest failure counts
            with suppress(LimitError, NoPlanError):
                if plan := repair(self._limit_budget(budget), avoid=set(failing[:count])):
                    return plan
        plan = repair(budget)
        if plan is None:
            HtnSearch(self._problem, facts, budget).find_decomposition()  # raises NoPlanError with the reasons
            raise NoPlanError(f"no plan for {format_calls(self._problem.mission)}: each would repeat a finished action")
        if plan is not progress.plan or failing or isinstance(plan, Segment):
            return plan
        if cheaper := self._find_cheaper_plan(progress, facts, budget, old_estimates):
            plan, self._has_changed_plan = cheaper, True
        return plan

    def _find_cheaper_plan(
        self, progress: PlanProgress, facts: State, budget: Budget, old_estimates: CostEstimates
    ) -> Plan | None:
        """Return a plan without the steps whose cost estimates have risen, if that costs less."""
        estimates = self._problem.cost_estimates
        if estimates is None or estimates == old_estimates:
            return None
        steps = (progress.plan.steps[index] for index in progress.list_remaining())
        get_new, get_old = estimates.get_estimate, old_estimates.get_estimate
        costlier = {step.call for step in steps if get_new(step).time_factor > get_old(step).time_factor}
        with suppress(LimitError):
            repair = partial(self._repair_plan, progress, facts, must_rebuild=True)
            alternative = repair(self._limit_budget(budget), avoid=costlier) if costlier else None
            if alternative and (baseline := repair(budget)):
                compute_cost = partial(compute_relative_cost, self._problem, baseline)
                return alternative if compute_cost(alternative) < compute_cost(baseline) else None
        return None

    def _limit_budget(self, budget: Budget) -> Budget:
        """Return the budget for a plan that avoids some calls. If none exists, that search may not terminate."""
        return PartialBudget(budget, MAX_ALTERNATIVE_NODES + 10 * self._max_node_count)

    def _repair_plan(
        self, progress: PlanProgress, facts: State, budget: Budget, must_rebuild: bool, avoid: Collection[Hashable] = ()
    ) -> Plan | None:
        if isinstance(progress.plan, Segment):
            is_valid = not (must_rebuild or avoid) and is_policy_valid(self._problem, progress, facts)
            return progress.plan if is_valid else self._repair_policy(progress, facts, budget, avoid)
        plan = self._repair_linear_plan(progress, facts, budget, must_rebuild, avoid)
        if plan is not progress.plan and self._may_branch(facts):
            if plan is None:
                with suppress(NoPlanError):
                    return self._repair_policy(progress, facts, budget, avoid)
            elif has_open_choice(self._problem, plan):
                return self._repair_policy(PlanProgress(plan), facts, budget, avoid)
        return plan

    def _repair_policy(self, progress: PlanProgress, facts: State, budget: Budget, avoid: Collection[Hashable]) -> Plan:
        limits = SearchLimits(budget)
        try:
            return PolicyRepair(self._problem, facts, limits, self._estimate_probabilities, avoid).run(progress)
        finally:
            self.effort += limits.node_count

    def _repair_linear_plan(
        self, progress: PlanProgress, facts: State, budget: Budget, must_rebuild: bool, avoid: Collection[Hashable]
    ) -> Plan | None:
        must_rebuild |= progress.plan.is_restored
        if not (must_rebuild or avoid) and self._get_expected_state(progress).is_as_predicted(progress, facts):
            return progress.plan
        limits, plan, rules = SearchLimits(budget), None, list(progress.plan.rules)

        def decompose_task(problem: Problem, start: State, limits: SearchLimits) -> Plan | None:
            search = HtnSearch(problem, start, limits, avoid).find_plan
            part = self.habits.find_plan(problem, start, limits, search) if self.habits and not avoid else search()
            rules.extend(part.rules if part else ())
            return part

        try:
            plan = PlanRepair(self._problem, progress, facts, limits, avoid, decompose_task).run(must_rebuild)
        finally:
            self.effort += 0 if plan is progress.plan else limits.node_count
        return replace(plan, rules=tuple(dict.fromkeys(rules))) if plan and plan is not progress.plan else plan
