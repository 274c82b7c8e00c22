"""Revises a plan so that it leaves out some robots, and the items that other robots' plans have taken."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple, cast

from habitree.common.errors import InvalidPlanError, LimitError, NoPlanError
from habitree.decision.contingent.repair import PolicyRepair
from habitree.decision.expert import Experience, Proposal, Situation
from habitree.decision.htn.agent_guards import guard_agents
from habitree.decision.htn.portfolio import HtnSearch
from habitree.decision.htn.repair import PlanRepair
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.goal_plans import build_goal_plan
from habitree.domains.logic.effects import compute_changes
from habitree.domains.logic.expressions import ALWAYS, UndefinedError
from habitree.domains.logic.state import Call, Changes, State
from habitree.domains.model.problem import Problem
from habitree.domains.plans.plan import Plan
from habitree.domains.plans.progress import PlanProgress, StepResult
from habitree.domains.plans.segment import Segment

MIN_GUARDED_ROBOTS = 8  # with fewer excluded robots, rejecting their steps is fast enough
MAX_REVISION_NODES = 50_000  # the search for a plan that does not exist may not terminate


class ExcludedCalls(NamedTuple):
    """The calls of `problem` that one of `robots` executes, or that would change one of `protected_facts`."""

    problem: Problem
    robots: Collection[str]
    protected_facts: Changes

    def includes_call(self, facts: State, call: Call) -> bool:
        """Return whether `call` is excluded, with its effects evaluated in `facts`."""
        if call[0] not in self.problem.actions:
            return False
        step = self.problem.create_step(call)
        if any(robot in self.robots for robot in step.robots):
            return True
        with suppress(UndefinedError):
            changes = compute_changes(step.action.effects, facts, step.binding) if self.protected_facts else {}
            return any(self.protected_facts.get(atom, value) != value for atom, value in changes.items())
        return False


@dataclass(frozen=True)
class _CallContainer:
    """Adapts the predicate `includes_call` to the `avoid` parameter of the HTN planner."""

    includes_call: Callable[[Call], bool]

    def __contains__(self, call: object) -> bool:
        return call is not None and self.includes_call(cast(Call, call))  # None is a step of the search itself


def plan_without_robots(problem: Problem, facts: State, robots: Collection[str], limits: SearchLimits) -> Plan | None:
    """Return a plan for the mission of `problem` from `facts` in which none of `robots` acts, or None."""
    avoid = _CallContainer(partial(ExcludedCalls(problem, robots, {}).includes_call, facts))
    with suppress(LimitError), limits.limit_nodes(MAX_REVISION_NODES):
        is_large_fleet = len(robots) >= MIN_GUARDED_ROBOTS and not problem.belief_model
        if is_large_fleet and (plan := HtnSearch(*guard_agents(problem, facts, robots), limits, avoid).find_plan()):
            return replace(plan, start=facts.copy())
        return HtnSearch(problem, facts, limits, avoid).find_plan()
    return None


class PlanReviser:
    """The decision maker that revises the plan in progress, or returns `fallback` if none of `attempts` succeeds.

    It reports no effort, so no simulated time passes in which another plan could take the same robot or item.

    Args:
        attempts: The calls to leave out, in order of preference.
        fallback: The planner's own plan.
    """

    effort = 0

    def __init__(self, attempts: Sequence[ExcludedCalls], fallback: Plan) -> None:
        self._attempts = attempts
        self._fallback = fallback

    def decide(self, situation: Situation) -> Proposal:
        progress, facts, limits = situation.progress, situation.facts, SearchLimits(situation.budget)
        assert progress is not None
        assert facts is not None
        for excluded in self._attempts:
            revise_plan = (
                _repair_tasks if excluded.problem.mission or isinstance(progress.plan, Segment) else _plan_for_goal
            )
            with suppress(LimitError, NoPlanError, InvalidPlanError), limits.limit_nodes(MAX_REVISION_NODES):
                if plan := revise_plan(progress, facts, excluded, limits):
                    return Proposal("", plan)
        return Proposal("", self._fallback)

    def observe_step(self, result: StepResult) -> None:
        pass

    def learn(self, experience: Experience) -> None:
        pass


def exclude_robots(problem: Problem, robots: Collection[str]) -> Problem:
    """Return `problem` without the groundings of its actions that one of `robots` executes."""
    actions = {}
    for name, action in problem.actions.items():
        agents = {
            term: tuple(agent for agent in action.params.get(term, (term,)) if agent not in robots)
            for term in action.by
        }
        if all(agents.values()):
            params = {term: agents.get(term, domain) for term, domain in action.params.items()}
            actions[name] = replace(action, params=params)
    return replace(problem, actions=actions)


def _repair_tasks(progress: PlanProgress, facts: State, excluded: ExcludedCalls, limits: SearchLimits) -> Plan | None:
    avoid = _CallContainer(cache(partial(excluded.includes_call, facts)))
    if isinstance(progress.plan, Segment):
        return PolicyRepair(excluded.problem, facts, limits, avoid=avoid).run(progress)
    return PlanRepair(excluded.problem, progress, facts, limits, avoid).run()


def _plan_for_goal(progress: PlanProgress, facts: State, excluded: ExcludedCalls, limits: SearchLimits) -> Plan | None:
    """Plan for `done` without the excluded robots' actions, and without the excluded calls of the old plan."""
    from habitree.decision.goal_search.planner import GoalPlanner  # it imports numba

    problem, planner = excluded.problem, GoalPlanner(exclude_robots(excluded.problem, excluded.robots))
    steps = (step for step in progress.plan.steps if not any(robot in excluded.robots for robot in step.robots))
    avoid = [step.call for step in steps if excluded.includes_call(facts, step.call)]
    calls = planner.find_plan(facts, problem.done or ALWAYS, limits, avoid=avoid)
    return build_goal_plan(problem, facts, calls)
