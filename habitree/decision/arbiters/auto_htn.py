"""The `auto` arbiter with the `htn` or `planner` expert: every action belongs to a plan of the mission."""

from collections.abc import Mapping

from habitree.decision.arbiters.base import Arbiter, Ask, get_first_proposal
from habitree.decision.config.settings import EXPERTS
from habitree.decision.contingent.habits import PolicyHabits
from habitree.decision.expert import Experience, Expert, Proposal, Setup, Situation
from habitree.decision.goal_expert import Planner
from habitree.decision.goal_rules.goal_habits import GoalHabits
from habitree.decision.habits.task_habits import TaskHabits
from habitree.decision.task_expert import Htn
from habitree.domains.plans.plan import Plan

MAX_NAMED_RULES = 6  # in the reason for a decision


def format_habit_reason(plan: Plan) -> str:
    """Return the reason for following `plan`, which names the first of its rules."""
    names = ", ".join(plan.rules[:MAX_NAMED_RULES]) + ", ..." * (len(plan.rules) > MAX_NAMED_RULES)
    return f"by the rules {names}" if names else "the planner has confirmed this plan"


class HtnAuto(Arbiter):
    """Makes the planner try rules before it searches. The steps of a plan by rules are attributed to the habit.

    A built-in learner chooses an action only where `htn` has no plan and `decision.explore` is set to true. A user's
    own planner is queried in its listed order.

    Attributes:
        task_habits: The rules of `htn`, or None if there is no habit or no `htn`.
        goal_habits: Likewise, the rules of `planner`.
        policy_habits: The habits of both for plans that branch, or None if there is no habit.
    """

    def __init__(self, setup: Setup, experts: Mapping[str, Expert]) -> None:
        super().__init__(setup, experts)
        names = setup.settings.list_experts(setup.problem)
        learners = [name for name, expert in experts.items() if not (expert.plans or expert.is_random)]
        self._habit_name = "habit" if "habit" in names else next(iter(learners), "")
        symbolic_planners = [name for name, expert in experts.items() if expert.is_symbolic]
        self.task_habits: TaskHabits | None = None
        self.goal_habits: GoalHabits | None = None
        self.policy_habits = PolicyHabits() if self._habit_name else None
        for planner in map(experts.__getitem__, symbolic_planners if self._habit_name else ()):
            if isinstance(planner, Htn | Planner):
                planner.policy_habits = self.policy_habits
            if isinstance(planner, Htn):
                planner.habits = self.task_habits = self.task_habits or TaskHabits()
            elif isinstance(planner, Planner):
                planner.habits = self.goal_habits = self.goal_habits or GoalHabits()
        allowed = [name for name in experts if setup.may_explore or not experts[name].is_exploratory]
        planners = [name for name in allowed if name not in learners]
        self._planners = [name for name in planners if name in symbolic_planners or name not in EXPERTS.built_in]
        self._fallbacks = [name for name in planners if not (name in self._planners or experts[name].ignores_reward)]
        self._recovery = None
        if setup.settings.explore and setup.problem.done:
            from habitree.decision.arbiters.recovery_search import RecoverySearch  # it imports numba

            self._recovery = RecoverySearch(setup, experts, self._habit_name)

    def decide(self, situation: Situation, ask: Ask) -> Proposal | None:
        proposal = get_first_proposal(self._planners, situation, ask, "no confirmed rule applies, or an audit is due")
        if proposal is None and self._recovery:
            fallback = get_first_proposal(self._fallbacks, situation, ask, f"{' or '.join(self._planners)} has no plan")
            return fallback or self._recovery.propose(situation, ask)
        if proposal and isinstance(proposal.choice, Plan) and proposal.choice.is_habit:
            return Proposal(self._habit_name, proposal.choice, format_habit_reason(proposal.choice))
        return proposal

    def learn(self, experience: Experience) -> None:
        if self._recovery:
            self._recovery.learn(experience)

    def restart(self) -> None:
        if self._recovery:
            self._recovery.restart()
