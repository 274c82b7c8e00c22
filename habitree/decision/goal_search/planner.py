"""Finds a plan for a goal condition: grounds the problem, finds a first plan, and improves it."""

import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache

from habitree.common.errors import LimitedResource, LimitError, NoPlanError
from habitree.decision.budget import Budget
from habitree.decision.goal_search.assembly import compute_mean_cost
from habitree.decision.goal_search.best_first import Strategy
from habitree.decision.goal_search.engine import Engine, Solution, WorkExhaustedError
from habitree.decision.goal_search.ground_task import GroundTask
from habitree.decision.goal_search.kernel_engine import KernelEngine
from habitree.decision.goal_search.model_engine import ModelEngine
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.logic.effects import Add
from habitree.domains.logic.expressions import ALWAYS, Expression, Fact
from habitree.domains.logic.state import AtomPattern, Call, State
from habitree.domains.model.actions import Action
from habitree.domains.model.problem import Problem

# A unit of work takes a few nanoseconds.
SHORTENING_WORK = 300_000_000
IMPROVEMENT_WORK = 30_000_000  # for each search after the first
HEURISTIC_WEIGHTS = (5.0, 2.0)  # of the weighted A* searches
COST_TOLERANCE = 1e-9  # the relative difference below which two costs are equal


class GoalPlanner:
    """Plans for goals in `problem`, and reuses its grounding where possible. It serves one thread at a time.

    Attributes:
        is_optimal: Whether the last plan is proven to have the least cost.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._task: GroundTask | None = None
        self.is_optimal = False

    def find_plan(
        self,
        start: State,
        goal: Expression,
        limits: SearchLimits,
        optimal: bool = False,
        avoid: Collection[Call] = (),
        improve: bool = True,
    ) -> list[Call]:
        """Find a sequence of actions that reaches `goal`. If a limit interrupts its improvement, return the best yet.

        Args:
            start: The state from which the plan starts.
            goal: The condition that must hold at the end.
            limits: The time and memory limits. The time to compile the kernels does not count.
            optimal: Whether to search until no cheaper plan can exist.
            avoid: The calls that the plan must not contain.
            improve: Whether to spend a bounded effort on cheaper plans. Redundant steps are removed in any case.

        Returns:
            The calls, in order.

        Raises:
            NoPlanError: It is proven that no plan exists.
            LimitError: Time or memory ran out, or the budget was cancelled, before the first plan was found.
        """
        with limits.pause_clock():
            compile_kernels()
        return self._run_search(start, goal, limits, optimal, avoid, improve)

    def _run_search(
        self,
        start: State,
        goal: Expression,
        limits: SearchLimits,
        optimal: bool,
        avoid: Collection[Call],
        improve: bool,
    ) -> list[Call]:
        self.is_optimal = False
        task, self._task = self._task, None  # an interrupted grounding is not reused
        try:
            if task is None or not task.covers_state(start):
                task = GroundTask(self._problem, start, limits)
            relaxation = task.prepare_goal(goal, avoid, limits)
            self._task = task
            engine: Engine = (
                KernelEngine(task.arrays, relaxation, task.encode_state(start), limits)
                if task.is_exact
                else ModelEngine(task, relaxation, start, goal, limits)
            )
            best = engine.find_solution(Strategy(has_lookahead=True), math.inf)
        except LimitError as error:
            raise LimitError(f"no plan was found {error}", resource=error.resource) from None
        except MemoryError:
            raise LimitError("no plan was found before memory ran out", resource=LimitedResource.MEMORY) from None
        if best is None:
            raise NoPlanError(f"no plan exists: {_explain_failure(goal, start)}")
        mean_cost = compute_mean_cost(task.arrays.costs[: task.arrays.operator_count])
        with suppress(LimitError, MemoryError):
            for solution in self._improve_solution(engine, best, mean_cost, optimal, improve):
                best = solution
        return [task.get_call(operator) for operator in best.operators]

    def _improve_solution(
        self, engine: Engine, best: Solution, mean_cost: float, optimal: bool, improve: bool
    ) -> Iterator[Solution]:
        """Yield ever better plans than `best`, and set `is_optimal` if the last is proven to have the least cost."""
        exact = Strategy(is_optimal=True, cost_weight=1.0)
        weighted = [Strategy(cost_weight=1 / (weight * mean_cost)) for weight in HEURISTIC_WEIGHTS]
        schedule = [(strategy, IMPROVEMENT_WORK) for strategy in (exact, *weighted)] if improve or optimal else []
        found: Solution | None = best
        for strategy, max_work in [*schedule, *[(exact, math.inf)] * optimal, (None, 0)]:
            if found is not None:
                yield (best := found)
                for best in engine.shorten_solution(found, SHORTENING_WORK):
                    yield best
            if strategy is None or self.is_optimal:
                return
            found = None
            with suppress(WorkExhaustedError):
                found = engine.find_solution(strategy._replace(cost_bound=best.cost * (1 - COST_TOLERANCE)), max_work)
                self.is_optimal = found is None or strategy.is_optimal


def _explain_failure(goal: Expression, start: State) -> str:
    return f"{goal.explain_failure(start, {})}, and no sequence of actions reaches the goal"


def find_goal_plan(
    problem: Problem, start: State, limits: SearchLimits, optimal: bool = False, avoid: Collection[Call] = ()
) -> list[Call]:
    """Return a plan from `start` to `problem.done`. See `GoalPlanner.find_plan` for the arguments and exceptions."""
    return GoalPlanner(problem).find_plan(start, problem.done or ALWAYS, limits, optimal, avoid)


@cache
def compile_kernels() -> None:
    """Compile the kernels, or load them from the disk cache, by solving a trivial problem."""
    pattern = AtomPattern(("done",))
    problem = Problem(facts={"done": {}}, actions={"finish": Action("finish", effects=(Add(pattern),))})
    GoalPlanner(problem)._run_search(State(), Fact(pattern), SearchLimits(Budget(math.inf)), False, (), True)
