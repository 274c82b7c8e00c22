"""Quotes: the steps, the cost and the duration that the planners predict for a statement."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from habitree.common.errors import InvalidPlanError, LimitError, NoPlanError
from habitree.decision.budget import Budget
from habitree.decision.plan_revision import exclude_robots, plan_without_robots
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.goal_plans import build_goal_plan
from habitree.domains.logic.effects import Effect, compute_changes
from habitree.domains.logic.expressions import Expression, UndefinedError
from habitree.domains.logic.state import Binding, Call, Changes, State, ground_call
from habitree.domains.logic.substitution import substitute_variables
from habitree.domains.logic.time_expressions import mentions_time
from habitree.domains.model import statements as syntax
from habitree.domains.model.actions import Prediction, Step
from habitree.domains.model.cost_estimates import CostEstimates
from habitree.domains.model.problem import Problem
from habitree.domains.model.procedures import Invocation, ProcedureInstance, ProcedureLibrary
from habitree.domains.plans.plan import Plan
from habitree.domains.plans.plan_builder import analyse_step

if TYPE_CHECKING:
    from habitree.decision.goal_search.planner import GoalPlanner

MAX_QUOTE_NODES = 100_000
MAX_STATEMENTS = 1_000  # in one quote, since procedures may be recursive
MAX_DEPTH = 30  # of nested procedure calls
CALL_WORK, NODE_WORK = 500, 5


@dataclass(eq=False)
class Quote:
    """The predicted execution of a statement.

    Attributes:
        steps: Each step, with its prediction under the learnt cost estimates.
        cost: The planner's cost.
        duration: The seconds from the start to the end.
        reads: The values that its steps need at the start.
        changes: Its net effect.
        robots: The robots of its steps.
        has_team_choice: Whether its plans choose a robot more than once, so that several might share the work.
        estimates: The cost estimates that it was made with.
    """

    steps: list[tuple[Step, Prediction]] = field(default_factory=list)
    cost: float = 0.0
    duration: float = 0.0
    reads: Changes = field(default_factory=dict)
    changes: Changes = field(default_factory=dict)
    robots: dict[str, None] = field(default_factory=dict)
    has_team_choice: bool = False
    estimates: CostEstimates | None = None


class QuoteService:
    """Predicts statements by planning them. A wait, a loop, a skill without an action and user code have no quote.

    Args:
        problem: The domain. The caller replaces this attribute when the cost estimates change.
        library: The procedures.
        robots: The names of all robots.

    Attributes:
        budget: Has no time limit, and serves to cancel the searches.
        call_count: The number of quotes so far.
        work: The work of the last quote.
    """

    def __init__(self, problem: Problem, library: ProcedureLibrary, robots: Collection[str]) -> None:
        self.problem = problem
        self.budget = Budget(float("inf"))
        self.call_count = self.work = 0
        self._library = library
        self._robots = frozenset(robots)
        self._goal_planners: dict[frozenset[str], tuple[Problem, GoalPlanner]] = {}

    def compute_quote(self, statement: syntax.Statement, state: State, robots: Iterable[str]) -> Quote | None:
        """Return the quote for `statement` from `state` with only `robots`, or None if there is none."""
        self.call_count += 1
        self._quote = Quote(estimates=self.problem.cost_estimates)
        self._state, self._excluded = state.copy(), self._robots.difference(robots)
        self._limits, self._statement_count, self._choice_count = SearchLimits(self.budget), 0, 0
        try:
            with suppress(NoPlanError, LimitError, InvalidPlanError, UndefinedError):
                with self._limits.limit_nodes(MAX_QUOTE_NODES):
                    self._add_statement(statement, {}, 0)
                self._quote.has_team_choice = self._choice_count > 1
                return self._quote
            return None
        finally:
            self.work = CALL_WORK + NODE_WORK * self._limits.node_count

    def _add_statement(self, statement: syntax.Statement, binding: Binding, depth: int) -> None:
        self._statement_count += 1
        if self._statement_count > MAX_STATEMENTS or depth > MAX_DEPTH:
            raise LimitError("the statement is too long for a quote")
        state, members = self._state, statement.body
        match statement:
            case syntax.TaskCall(call):
                self._add_task(ground_call(call, binding))
            case syntax.ActionCall(call):
                prediction = self._add_step(self.problem.create_step(ground_call(call, binding)))
                self._quote.cost += prediction.cost
                self._quote.duration += prediction.duration
            case syntax.ProcedureCall(call):
                name, *arguments = ground_call(call, binding)
                procedure = self._library.procedures[name]
                bindings = procedure.find_bindings(state, dict(zip(procedure.params, arguments, strict=True)))
                self._add_procedure((ProcedureInstance(procedure, each) for each in bindings), depth)
            case syntax.Achieve(condition):
                self._add_condition(substitute_variables(condition, binding), depth)
            case syntax.Sleep(amount) if not mentions_time(amount):
                self._quote.duration += amount.evaluate(state, binding)
            case syntax.Assert(effects=effects):
                self._apply_effects(effects, binding)
            case syntax.If(condition) if not mentions_time(condition):
                members = members[:1] if condition.evaluate(state, binding) else members[1:]
            case syntax.Loop(amount) if not mentions_time(amount):
                members *= int(min(amount.evaluate(state, binding), MAX_STATEMENTS))
            case syntax.Choice():
                members = members[:1]
            case syntax.Sequence() | syntax.Finally() | syntax.Timeout() | syntax.Retry() | syntax.Post():
                pass
            case syntax.Preserve() | syntax.Maintain():
                pass
            case _:
                raise NoPlanError(f"`{statement.format_label(binding)}` has no predictable duration")
        for member in members:
            self._add_statement(member, binding, depth)

    def _add_procedure(self, instances: Iterable[ProcedureInstance], depth: int) -> None:
        if (instance := next(iter(instances), None)) is None:
            raise NoPlanError("no procedure applies")
        self._add_statement(instance.procedure.body, instance.binding, depth + 1)
        self._apply_effects(instance.procedure.effects, instance.binding)

    def _add_task(self, call: Call) -> None:
        problem = replace(self.problem, mission=(call,), done=None)
        if (plan := plan_without_robots(problem, self._state, self._excluded, self._limits)) is None:
            raise NoPlanError("no plan exists")
        methods = (branch.get_method(problem) for branch in plan.decomposition if branch.method)
        domains = (objects for method in methods for objects in method.query.variables.values())
        self._choice_count += sum(not self._robots.isdisjoint(objects) for objects in domains)
        self._add_plan(plan)

    def _add_condition(self, condition: Expression, depth: int) -> None:
        if mentions_time(condition):
            raise NoPlanError("the planner cannot achieve a condition on `now`")
        for goal in condition.get_conjuncts():
            if not goal.evaluate(self._state, {}):
                instances = self._library.find_applicable(Invocation.ACHIEVES, goal, {}, self._state)
                if instances or not self._library.has_planner:
                    self._add_procedure(instances, depth)
        if self._library.has_planner and not condition.evaluate(self._state, {}):
            self._choice_count += sum(not goal.evaluate(self._state, {}) for goal in condition.get_conjuncts())
            calls = self._get_goal_planner().find_plan(self._state, condition, self._limits)
            self._add_plan(build_goal_plan(replace(self.problem, mission=(), done=condition), self._state, calls))

    def _get_goal_planner(self) -> "GoalPlanner":
        from habitree.decision.goal_search.planner import GoalPlanner  # it imports numba

        entry = self._goal_planners.get(self._excluded)
        if entry is None or entry[0] is not self.problem:
            planner = GoalPlanner(exclude_robots(self.problem, self._excluded))
            entry = self._goal_planners[self._excluded] = self.problem, planner
        return entry[1]

    def _add_plan(self, plan: Plan) -> None:
        for step in plan.steps:
            self._add_step(step)
        self._quote.cost += plan.cost
        self._quote.duration += plan.duration

    def _add_step(self, step: Step) -> Prediction:
        analysis, quote, estimates = analyse_step(step, self._state), self._quote, self.problem.cost_estimates
        if analysis is None or not self._excluded.isdisjoint(step.robots):
            raise NoPlanError(f"{step} is not applicable")
        prediction = estimates.adjust_prediction(step, analysis.prediction) if estimates else analysis.prediction
        quote.reads.update((atom, value) for atom, value in analysis.reads.items() if atom not in quote.changes)
        quote.steps.append((step, prediction))
        quote.robots.update(dict.fromkeys(step.robots))
        self._apply_changes(prediction.changes)
        return prediction

    def _apply_effects(self, effects: Iterable[Effect], binding: Binding) -> None:
        self._apply_changes(compute_changes(effects, self._state, binding))

    def _apply_changes(self, changes: Changes) -> None:
        self._quote.changes.update(changes)
        self._state.apply_changes(changes)
