"""The plan executors of the mission, and of a task or a goal in a procedure."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from random import Random

from habitree.behaviours.plans.plan_executor import PlanExecutor
from habitree.behaviours.runtime.context import Context
from habitree.behaviours.runtime.decision_log import PROCEDURE, PROCEDURE_HABIT
from habitree.behaviours.runtime.deliberation import DecisionResult, Deliberation
from habitree.decision.arbiters.auto_htn import format_habit_reason
from habitree.decision.budget import PartialBudget
from habitree.decision.config.settings import EXPERTS, GOAL_PLANNER
from habitree.decision.expert import Expert, Proposal, Setup, Situation
from habitree.decision.goal_expert import Planner
from habitree.decision.plan_revision import plan_without_robots
from habitree.decision.search.search_limits import SearchLimits
from habitree.decision.task_expert import Htn
from habitree.domains.logic.expressions import Expression
from habitree.domains.logic.state import Call, format_atom
from habitree.domains.model.human_choices import may_branch
from habitree.domains.model.problem import Problem
from habitree.domains.plans.plan import Plan


class MissionExecutor(PlanExecutor):
    """Executes the meta-controller's decisions until `done` holds or, without `done`, until the plan has finished."""

    def __init__(self, context: Context) -> None:
        deliberation = context.deliberation
        assert deliberation is not None
        super().__init__("decide and act", context, lambda: deliberation)
        self.ends_with_plan = bool(context.problem.mission) and context.problem.done is None
        self.waits_for_human = bool(context.problem.humans)

    def is_goal_reached(self) -> bool:
        return self.context.reward_tracker.is_done

    def announce_plan(self, plan: Plan) -> None:
        self.context.world.notify_plan(plan)


class TaskExecutor(PlanExecutor):
    """Executes the HTN planner's plan for `call`. `reason` names the calling procedure."""

    def __init__(self, call: Call, context: Context, reason: str) -> None:
        problem = replace(context.problem, mission=(call,), done=None)
        self._excluded_robots: Collection[str] = ()  # from the first plan; the deliberation thread reads it

        def create_deliberation() -> Deliberation:
            planner = _SubproblemPlanner("htn", problem, context, reason, lambda: self._excluded_robots)
            return context.create_deliberation(planner)

        super().__init__(format_atom(call), context, create_deliberation)
        self.problem = problem

    def poll_decision(self) -> DecisionResult | None:
        if self._fleet and not self.plan.steps:
            self._excluded_robots = self._fleet.list_excluded_robots()
        return super().poll_decision()


class GoalExecutor(PlanExecutor):
    """Executes the `planner` expert's plans until the ground condition `goal` holds. `reason` names the procedure."""

    ends_with_plan = False

    def __init__(self, goal: Expression, context: Context, reason: str) -> None:
        name, problem = f"plan for {goal.format_text({})}", replace(context.problem, mission=(), done=goal)
        create_planner = partial(_SubproblemPlanner, GOAL_PLANNER, problem, context, reason)
        super().__init__(name, context, lambda: context.create_deliberation(create_planner()))
        self.problem, self._goal = problem, goal

    def is_goal_reached(self) -> bool:
        return self.context.has_current_facts and bool(self._goal.evaluate(self.context.state, {}))

    def _is_complete(self) -> bool:
        return self.is_goal_reached() and not any(tree.record for tree in self.started.trees)


class _SubproblemPlanner:
    """The decision maker of one task or goal: a new instance of the expert `name`, for `problem`.

    A task is first planned without the robots that `get_excluded_robots` returns, if there are any.
    """

    def __init__(
        self,
        name: str,
        problem: Problem,
        context: Context,
        reason: str,
        get_excluded_robots: Callable[[], Collection[str]] = tuple,
    ) -> None:
        context.action_statistics.begin_mission()
        rng, statistics = Random(context.seed), context.action_statistics
        setup = Setup(name, context.decision_settings, problem, rng, (), statistics, True, context.choice_statistics)
        self._expert = EXPERTS.load_class(name, Expert)(setup)
        if isinstance(self._expert, Htn | Planner):
            self._expert.policy_habits = context.policy_habits
        if isinstance(self._expert, Htn):
            self._expert.habits = context.task_habits
        elif isinstance(self._expert, Planner):
            self._expert.habits = context.goal_habits
        self._context = context
        self._problem = problem
        self._reason = reason
        self._get_excluded_robots = get_excluded_robots
        self.learn, self.observe_step = self._expert.learn, self._expert.observe_step

    @property
    def effort(self) -> int:
        return self._expert.effort

    def decide(self, situation: Situation) -> Proposal:
        initial_effort = self.effort
        try:
            plan = self._plan_for_free_robots(situation) or self._expert.propose(situation)
            if isinstance(plan, Plan) and plan.is_habit:
                self._context.effort.habit_effort += self.effort - initial_effort
                return Proposal(PROCEDURE_HABIT, plan, f"{self._reason}: {format_habit_reason(plan)}")
            return Proposal(PROCEDURE, plan, self._reason)
        finally:
            self._context.effort.task_effort += self.effort - initial_effort

    def _plan_for_free_robots(self, situation: Situation) -> Plan | None:
        if situation.progress or situation.facts is None or not (robots := self._get_excluded_robots()):
            return None
        if may_branch(self._problem, situation.facts):  # the fleet revises the policy instead
            return None
        problem = replace(self._problem, cost_estimates=self._context.action_statistics.cost_estimates)
        limits = SearchLimits(PartialBudget(situation.budget))
        search, habits = (
            partial(plan_without_robots, problem, situation.facts, robots, limits),
            self._context.task_habits,
        )
        plan = (
            habits.find_plan(problem, situation.facts, limits, search, None, frozenset(robots)) if habits else search()
        )
        self._expert.effort += limits.node_count
        return plan
