"""Habits in a domain with tasks: decides between the rules and the planner, and learns from the planner's plans."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from habitree.common.errors import LimitError, NoPlanError
from habitree.decision.budget import Budget
from habitree.decision.config.settings import DecisionSettings
from habitree.decision.habits.audit_schedule import (
    FIRST_INTERVAL,
    REQUIRED_AGREEMENTS,
    REQUIRED_COST_AGREEMENTS,
    AuditSchedule,
)
from habitree.decision.habits.plan_cache import CachedPlan, PlanCache
from habitree.decision.habits.regression import regress_rules
from habitree.decision.habits.rule_domain import RuleDomain
from habitree.decision.habits.rule_planner import RulePlanner
from habitree.decision.habits.rule_tables import STORAGE_KIND, Example, StoredRules, deserialize_rules, serialize_rules
from habitree.decision.habits.task_rule import RuleLibrary, TaskRule
from habitree.decision.htn.portfolio import HtnSearch
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.learnt import Persistent, Rows, Tables
from habitree.domains.logic.state import State
from habitree.domains.model.problem import Problem
from habitree.domains.model.tasks import ROOT_TASK
from habitree.domains.plans.plan import Branch, Plan

MAX_AUDIT_NODES = 200_000  # for a search that only checks a plan of the rules
MAX_UNFIT_RULES = 10_000
MIN_REGRET = 0.01  # relative excess over the planner's cost, above which the rules are refined


class TaskHabits(Persistent):
    """The rules that all missions, posted goals and procedures of one domain share. It is thread-safe.

    Attributes:
        library: The rules.
    """

    storage_kind = STORAGE_KIND

    def __init__(self) -> None:
        self.library = RuleLibrary()
        self._lock = threading.Lock()
        self._domain: RuleDomain | None = None
        self._stored_digest = ""  # of the domain in which the rules were last audited
        self._examples: list[Example] = []  # from a memory of format 1, until they are lifted
        self._unfit_rules: list[TaskRule] = []  # of another version of the domain, which are saved but not used
        self._cache = PlanCache()

    def find_plan[P: Plan | None](
        self,
        problem: Problem,
        facts: State,
        limits: SearchLimits,
        search: Callable[[], P],
        audits: bool | None = None,
        excluded_robots: frozenset[str] = frozenset(),
    ) -> P | Plan:
        """Return the rules' plan with `is_habit`, or else a plan that needed the planner, which is learnt from.

        Args:
            problem: The problem to plan, with the current cost estimates.
            facts: The facts to plan from.
            limits: Enforces the budget, and counts the effort.
            search: Runs the planner for the whole mission, under `limits`.
            audits: Whether to compare the rules' plan with the planner's. If None, the rules' schedules decide.
            excluded_robots: The robots that may not act in the plan. `search` must leave them out too.
        """
        with self._lock:
            domain = self._bind_domain(problem)
            cached = None if excluded_robots else self._cache.get_entry(problem, facts)
        is_known = cached and cached.agreement_count >= REQUIRED_AGREEMENTS and not audits
        if cached and is_known and cached.estimates == problem.cost_estimates:
            return _record_uses(cached.plan, cached.rules, is_habit=True)
        attempt = RulePlanner(
            domain, self.library, problem, facts, limits, partial(self._learn_plan, domain), excluded_robots
        )
        proposal = attempt.find_plan()
        schedules = _list_root_schedules(proposal.decomposition, attempt.fired_rules) if proposal else []
        if proposal is None:
            plan = search()
        else:
            is_due = not attempt.search_count and any(each.is_due(_get_cost_ratio(proposal)) for each in schedules)
            needs_planner = attempt.has_new_method or any(each.is_retired for each in schedules)
            if not (needs_planner or (is_due if audits is None else audits)):
                for schedule in schedules:
                    schedule.countdown -= 1
                return _record_uses(proposal, attempt.fired_rules.values(), is_habit=not attempt.search_count)
            plan = _run_audit(search, limits) or proposal  # type: ignore[assignment]
        if plan is None:
            return plan
        return self._review_plan(domain, problem, plan, proposal, attempt, cached)

    def plan_mission(self, problem: Problem, timeout: float) -> Plan:
        """Plan the mission from the initial facts: by rules, and by search where they fail or are retired.

        Args:
            problem: The domain and the mission.
            timeout: The limit in wall-clock seconds.

        Returns:
            The plan, which `is_habit` if it needed no search.

        Raises:
            NoPlanError: No plan exists.
            LimitError: Time or memory ran out before a plan was found.
        """
        return self._plan_offline(problem, timeout, audits=False)

    def train_rules(self, problem: Problem, timeout: float) -> Plan:
        """Like `plan_mission`, but always run the planner, learn from its plan, and audit the rules against it."""
        return self._plan_offline(problem, timeout, audits=True)

    def record_failure(self, plan: Plan, call: object) -> None:
        """Count a failure for each rule of `plan` above its first step that is `call`."""
        branches, failed = plan.decomposition, set[TaskRule]()
        parent = next((branch.parent for branch in branches if branch.call == call), None) if plan.rules else None
        while parent is not None:
            rules = self.library.get_rules(branches[parent].call[0])
            failed.update(rule for rule in rules if rule.method == branches[parent].method and rule.name in plan.rules)
            parent = branches[parent].parent
        for rule in failed:
            rule.failure_count += 1

    def remember(self) -> Tables:
        digest = self._domain.digest if self._domain else self._stored_digest
        return serialize_rules(StoredRules([*self.library, *self._unfit_rules], digest, list(self._examples)))

    def recall(self, rows: Rows) -> None:
        rules, self._stored_digest, self._examples = deserialize_rules(rows)
        self.library = RuleLibrary(rules)

    def _plan_offline(self, problem: Problem, timeout: float, audits: bool) -> Plan:
        limits = SearchLimits(Budget(timeout))
        return self.find_plan(
            problem, problem.initially, limits, HtnSearch(problem, problem.initially, limits).run, audits
        )

    def _bind_domain(self, problem: Problem) -> RuleDomain:
        """Return the analysis of `problem`. If its domain is new, set aside the rules that do not fit it."""
        if (old := self._domain) and old.problem.tasks is problem.tasks and old.problem.actions is problem.actions:
            return old
        domain = self._domain = RuleDomain(problem)
        self._cache = PlanCache()
        rules = [*self.library, *self._unfit_rules]
        self._unfit_rules = [rule for rule in rules if not domain.is_valid_rule(rule)][:MAX_UNFIT_RULES]
        self.library = RuleLibrary(filter(domain.is_valid_rule, rules))
        if self._stored_digest and self._stored_digest != domain.digest:
            for rule in self.library:
                rule.audits.reset_results()
                rule.text = domain.describe_method(rule.task, rule.method)
        self._stored_digest = ""
        for example in [example for example in self._examples if example.branches]:
            self._examples.remove(example)
            with suppress(LookupError, ValueError):  # the domain has been edited since
                _confirm_rules(self._add_rules(domain, example.branches, None).values(), example.agreement_count)
        return domain

    def _learn_plan(self, domain: RuleDomain, plan: Plan) -> Mapping[int, TaskRule]:
        with self._lock:
            return self._add_rules(domain, plan.decomposition, plan.start)

    def _add_rules(self, domain: RuleDomain, branches: Sequence[Branch], start: State | None) -> dict[int, TaskRule]:
        lifted = regress_rules(domain, branches, start).items()
        return {index: self.library.add_rule(rule) for index, rule in lifted if domain.is_valid_rule(rule)}

    def _review_plan(
        self,
        domain: RuleDomain,
        problem: Problem,
        plan: Plan,
        proposal: Plan | None,
        attempt: RulePlanner,
        cached: CachedPlan | None,
    ) -> Plan:
        """Learn from the planner's `plan`, and refine or audit the rules that made `proposal`. Return the better."""
        version, calls = self.library.version, _list_calls(plan)
        repeated = cached if cached and cached.plan.decomposition == plan.decomposition else None
        rules = repeated.rules if repeated else list(self._learn_plan(domain, plan).values())
        agreement_count = repeated.agreement_count + 1 if repeated else 1
        regret = _compute_regret(proposal, plan, attempt.is_exact) if proposal else 1.0
        has_learnt = self.library.version > version
        is_refined = regret > MIN_REGRET and (has_learnt or attempt.refine_rules(has_plan=proposal is not None))
        if proposal:
            schedules = _list_root_schedules(proposal.decomposition, attempt.fired_rules)
            if any(schedule.agreement_count >= REQUIRED_COST_AGREEMENTS for schedule in schedules):
                agreement_count = max(agreement_count, REQUIRED_AGREEMENTS)
            is_certain = attempt.is_exact or not attempt.contested_rules or agreement_count >= REQUIRED_AGREEMENTS
            required_count = REQUIRED_AGREEMENTS if is_certain else REQUIRED_COST_AGREEMENTS
            for schedule in schedules:
                if is_refined:
                    schedule.restart_audits()
                else:
                    schedule.record_audit(regret, _get_cost_ratio(proposal), required_count)
            proposed_rules = self._learn_plan(domain, proposal) if attempt.has_new_method else attempt.fired_rules
            if regret < 0:
                plan, rules = proposal, list(proposed_rules.values())
        with self._lock:
            if example := next((each for each in self._examples if each.calls == calls), None):
                self._examples.remove(example)
                _confirm_rules(rules, agreement_count := example.agreement_count)
                plan = _record_uses(plan, rules, is_habit=True)
            if domain is self._domain and not attempt.excluded_robots:
                entry = CachedPlan(plan, rules, problem.cost_estimates, agreement_count)
                self._cache.add_entry(problem, plan.start, entry)
        return plan


def create_task_habits(settings: DecisionSettings, problem: Problem) -> TaskHabits | None:
    """Return empty habits if `problem` has tasks, and `settings` has the `habit` expert under `auto`."""
    has_habit = settings.arbiter == "auto" and "habit" in settings.list_experts(problem)
    return TaskHabits() if has_habit and problem.tasks else None


def _run_audit(search: Callable[[], Plan | None], limits: SearchLimits) -> Plan | None:
    with suppress(LimitError, NoPlanError), limits.limit_nodes(MAX_AUDIT_NODES):
        return search()
    return None


def _compute_regret(proposal: Plan, plan: Plan, is_exact: bool) -> float:
    """Return the relative excess of the cost of `proposal`; or if `is_exact`, 1 for any difference from `plan`."""
    if is_exact:
        return float(_list_calls(proposal) != _list_calls(plan))
    excess = round(proposal.cost - plan.cost, 9)
    return excess and max(-1.0, min(excess / (plan.cost or abs(excess)), 1.0))


def _confirm_rules(rules: Iterable[TaskRule], agreement_count: int) -> None:
    for rule in rules:
        rule.audits.agreement_count = max(rule.audits.agreement_count, agreement_count)
        if agreement_count >= REQUIRED_AGREEMENTS:
            rule.audits.countdown = FIRST_INTERVAL


def _list_root_schedules(branches: Sequence[Branch], rules: Mapping[int, TaskRule]) -> list[AuditSchedule]:
    """Return the audit schedules of the rules that decompose the calls of the mission."""
    roots = (
        rule
        for index, rule in rules.items()
        if (parent := branches[index].parent) is None or branches[parent].call[0] == ROOT_TASK
    )
    return list({rule.task: rule.audits for rule in roots if not rule.is_provisional}.values())


def _record_uses(plan: Plan, rules: Iterable[TaskRule], is_habit: bool) -> Plan:
    """Count a use of each of `rules`. Return a copy of `plan` that names them; the executive compares identities."""
    learnt = [rule for rule in rules if not rule.is_provisional]
    for rule in learnt:
        rule.use_count += 1
    return replace(plan, is_habit=is_habit, rules=tuple(rule.name for rule in dict.fromkeys(learnt)))


def _get_cost_ratio(plan: Plan) -> float:
    experience = plan.terms.get("experience", 0.0)
    return plan.cost / ((plan.cost - experience) or 1.0) if experience else 1.0


def _list_calls(plan: Plan) -> tuple[object, ...]:
    return tuple(step.call for step in plan.steps)
