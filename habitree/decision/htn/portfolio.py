"""The HTN planner: a portfolio of time-sliced strategies finds a plan, and branch and bound improves it."""

import math
from collections import deque
from collections.abc import Callable, Container, Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import count, cycle
from random import Random
from typing import Any

from habitree.common.errors import LimitError, NoPlanError
from habitree.common.threads import prioritize_ticks
from habitree.decision.budget import Budget
from habitree.decision.htn.compiler import CompiledDomain
from habitree.decision.htn.failure_explanation import FailureExplainer
from habitree.decision.htn.initial_network import InitialNetwork
from habitree.decision.htn.progression_search import ProgressionSearch, rank_by_cost, rank_by_size, rank_depth_first
from habitree.decision.htn.shortening import PlanShortener
from habitree.decision.htn.stages import Solution, build_decomposition
from habitree.decision.htn.tabling import (
    CALL_NOVELTY,
    GLOBAL_NOVELTY,
    MIN_DEPTH,
    TASK_NOVELTY,
    UNGUIDED,
    run_tabled_search,
)
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.checker import check_plan
from habitree.domains.logic.objects import describe_removal
from habitree.domains.logic.state import Call, State, format_calls
from habitree.domains.model.problem import Problem
from habitree.domains.plans.plan import Branch, Plan
from habitree.domains.plans.plan_builder import build_plan

SLICE_NODES = 5_000  # nodes in a time slice
HEAD_START_NODES = 300_000  # nodes reserved for the written method order, if that order is a preference
MAX_CONSECUTIVE_SLICES = 8  # consecutive time slices for a strategy that makes progress
RESTART_MODES = UNGUIDED, TASK_NOVELTY, GLOBAL_NOVELTY
IMPROVEMENT_NODES = 50_000  # nodes for branch and bound, unless the plan must be optimal
# fraction of the cost that a plan must save to override the method order of a domain without costs
MIN_SAVING = 0.1

Strategy = Generator[bool, None, Solution | list[Branch] | None]


class HtnSearch:
    """One search for a plan of `problem.mission`.

    The first plan is improved if the domain has costs, or if the learnt cost estimates have raised its cost.

    Args:
        problem: The domain and the mission.
        start: The start state.
        budget: The time limit, or the limits of an enclosing search.
        avoid: The calls that the plan must not contain.
        optimal: Whether to improve the plan until it is proven optimal, instead of for `IMPROVEMENT_NODES` nodes.
    """

    def __init__(
        self,
        problem: Problem,
        start: State,
        budget: Budget | SearchLimits,
        avoid: Container[Hashable] = (),
        optimal: bool = False,
    ) -> None:
        self._best_plan: Plan | None = None
        self._checked_plan: Plan | None = None
        self._problem = problem
        self._start = start
        self._avoid = avoid
        self._optimal = optimal
        self._limits = budget if isinstance(budget, SearchLimits) else SearchLimits(budget)
        self._poll: Callable[[], object] = self._limits.check_limits

    @property
    def best_plan(self) -> Plan | None:
        """The cheapest plan so far, which the plan checker has accepted."""
        return self._best_plan and self._check_plan(self._best_plan)

    @property
    def node_count(self) -> int:
        """The number of search nodes so far."""
        return self._limits.node_count

    @property
    def may_improve(self) -> bool:
        """Whether the first plan may be improved."""
        return self._optimal or self._problem.has_costs or bool(self._problem.cost_estimates)

    def run(self) -> Plan:
        """Find, schedule and improve a plan.

        Returns:
            The cheapest plan found.

        Raises:
            NoPlanError: No plan exists.
            LimitError: Time or memory ran out before the first plan was found.
        """
        return self.finalize_plan(self.find_decomposition())

    def find_plan(self) -> Plan | None:
        """As `run`, but return None if no plan exists."""
        branches = self.try_find_decomposition()
        return None if branches is None else self.finalize_plan(branches)

    def finalize_plan(self, branches: Sequence[Branch]) -> Plan:
        """Return the scheduled plan of the decomposition `branches`, or a cheaper plan if costs apply."""
        try:
            self._best_plan = self._build_plan(branches)
        except LimitError as error:
            raise LimitError(f"a plan was found, but could not be scheduled {error}", resource=error.resource) from None
        is_costlier = self._best_plan.terms.get("experience", 0) > MIN_SAVING * self._best_plan.cost
        node_limit = math.inf if self._optimal else IMPROVEMENT_NODES
        if self._optimal or self._problem.has_costs or is_costlier:
            with suppress(LimitError, MemoryError), self._limits.limit_nodes(node_limit):
                self._improve_plan(self._best_plan)
        return self._check_plan(self._best_plan)

    def find_decomposition(self) -> list[Branch]:
        """Return the decomposition of the first plan found. Raise NoPlanError, with an explanation, if none exists."""
        if absent := self._problem.find_absent_object(self._problem.mission, self._start):
            raise NoPlanError(f"no plan for {format_calls(self._problem.mission)}: {describe_removal(absent)}")
        if (branches := self.try_find_decomposition()) is None:
            explainer = FailureExplainer(self._problem, self._avoid, self._decompose_call, self._limits)
            raise NoPlanError(explainer.format_message(self._start))
        return branches

    def try_find_decomposition(self) -> list[Branch] | None:
        """As `find_decomposition`, but return None if no plan exists."""
        if self._problem.find_absent_object(self._problem.mission, self._start):
            return None
        try:
            result = self._run_portfolio()
        except LimitError as error:
            message = f"no plan for {format_calls(self._problem.mission)} was found {error}; one may still exist"
            raise LimitError(message, resource=error.resource) from None
        if not isinstance(result, Solution):
            return result
        shortener = PlanShortener(self._mission, self._limits, result)
        try:
            shortener.shorten_tasks()
        except (LimitError, MemoryError):
            self._poll = lambda: None  # the plan that exists must still be scheduled
        return build_decomposition((stage, call, ()) for stage, (call, _, _) in shortener.list_events())

    def _decompose_call(self, call: Call, state: State) -> list[Branch] | None:
        problem = replace(self._problem, mission=(call,), done=None)
        return HtnSearch(problem, state, self._limits, self._avoid).try_find_decomposition()

    def _run_portfolio(self) -> Solution | list[Branch] | None:
        """Run the strategies round robin. The `ordered` ones share a search space, so one exhausts it for all.

        A strategy that reports progress keeps its turn, for at most `MAX_CONSECUTIVE_SLICES` time slices. While
        the written order progresses, no other strategy does so.
        """
        self._domain = CompiledDomain.get_cached(self._problem)
        self._encoded_start = self._domain.load_state(self._start)
        mission = self._mission = self._create_network(interleaved=False)
        ordered = [
            run_tabled_search(mission, self._limits, UNGUIDED),
            self._search_network(mission.sort_methods_by_size, TASK_NOVELTY),
            run_tabled_search(mission, self._limits, GLOBAL_NOVELTY),
            self._search_network(mission.sort_methods_by_size, CALL_NOVELTY),
            self._search_network(mission.sort_methods_by_size, MIN_DEPTH),
            self._search_with_restarts(mission),
        ]
        strategies, consecutive_slices, interleaved = deque(ordered), 0, self._search_interleaved()
        if self._domain.may_interleave(self._problem.mission):
            strategies += interleaved, self._search_network(mission.add_subtask_orders, GLOBAL_NOVELTY)
        is_written_order_progressing = False
        head_start = self.node_count + HEAD_START_NODES if mission.has_preferred_order else 0
        with _close_on_exit(strategies):
            while strategies:
                self._begin_slice()
                try:
                    is_progressing = next(strategies[0])
                    if strategies[0] is ordered[0]:
                        is_written_order_progressing = is_progressing
                    elif is_written_order_progressing:
                        is_progressing = False
                    consecutive_slices = consecutive_slices + 1 if is_progressing else 0
                    if self.node_count > head_start and not consecutive_slices % MAX_CONSECUTIVE_SLICES:
                        strategies.rotate(-1)
                except StopIteration as stop:
                    result: Solution | list[Branch] | None = stop.value
                    if result is not None or strategies[0] is interleaved:
                        return result
                    for strategy in ordered if strategies[0] in ordered else [strategies[0]]:
                        strategies.remove(strategy)
                        strategy.close()
        return None

    def _search_network(self, create_network: Callable[[], InitialNetwork], guidance: int) -> Strategy:
        """Run a tabled search on a network that is created only if the strategy gets a time slice."""
        return (yield from run_tabled_search(create_network(), self._limits, guidance))

    def _create_network(self, interleaved: bool) -> InitialNetwork:
        return InitialNetwork(self._domain.get_methods(interleaved), self._problem, self._encoded_start, self._avoid)

    def _begin_slice(self) -> None:
        self._limits.begin_slice(SLICE_NODES, self._domain.encoding.estimate_state_bytes())

    def _search_with_restarts(self, mission: InitialNetwork) -> Strategy:
        """Run short randomised searches, for domains in which an early choice causes a dead end much later."""
        rng = Random(0)
        for attempt in count(1):
            with closing(
                run_tabled_search(mission, self._limits, RESTART_MODES[attempt % len(RESTART_MODES)], rng)
            ) as search:
                try:
                    for _ in range(attempt & -attempt):  # 1, 2, 1, 4, 1, 2, 1, 8, ... time slices
                        next(search)
                        yield False
                except StopIteration as stop:
                    solution: Solution | None = stop.value
                    return solution
        return None

    def _create_progression_search(self, counts_costs: bool) -> ProgressionSearch:
        """Return a progression search over every order that the mission's methods allow."""
        may_interleave = self._domain.may_interleave(self._problem.mission)
        network = self._create_network(interleaved=True) if may_interleave else self._mission
        return ProgressionSearch(network, self._limits, counts_costs)

    def _search_interleaved(self) -> Strategy:
        search = self._create_progression_search(counts_costs=False)
        with self._limits.track_memory(*search.containers), closing(search.generate_plans(rank_by_size)) as plans:
            for branches in plans:
                if branches is not None:
                    return branches
                yield False
        return None

    def _improve_plan(self, best: Plan) -> None:
        """Run depth-first and beam search, which improve plans quickly, and A*, which proves optimality."""
        search = self._create_progression_search(counts_costs=True)
        cost = (lambda plan: plan.cost) if self._optimal else partial(compute_relative_cost, self._problem, best)
        search.bound = cost(best)
        depth_first, a_star = search.generate_plans(rank_depth_first), search.generate_plans(rank_by_cost)
        strategies = [depth_first, search.generate_beam_plans(), a_star]
        with self._limits.track_memory(*search.containers), _close_on_exit(strategies):
            for strategy in cycle(strategies):
                self._begin_slice()
                for branches in strategy:
                    if branches is None:
                        break
                    self._limits.node_count += 2 * len(branches)
                    self._best_plan = best = min(best, self._build_plan(branches), key=cost)
                    search.bound = cost(best)
                else:
                    self._best_plan = replace(best, is_optimal=self._optimal or self._problem.has_costs)
                    return

    def _check_plan(self, plan: Plan) -> Plan:
        if plan is not self._checked_plan:
            check_plan(self._problem, plan, self._start)
            self._checked_plan = plan
        return plan

    def _build_plan(self, branches: Sequence[Branch]) -> Plan:
        return build_plan(self._problem, self._start, branches, self._poll)


def compute_relative_cost(problem: Problem, baseline: Plan, plan: Plan) -> float:
    """Return the cost of `plan` for a comparison with the `baseline` plan.

    If `problem` has no costs, the method order is a preference, so a plan gains nothing by being shorter.
    """
    if problem.has_costs:
        return plan.cost
    if plan is baseline:
        return (1 - MIN_SAVING) * plan.cost
    return plan.cost + max(0.0, baseline.terms["actions"] - plan.terms["actions"])


@contextmanager
def _close_on_exit(strategies: Iterable[Generator[Any, None, Any]]) -> Iterator[None]:
    try:
        yield
    finally:
        for strategy in strategies:
            strategy.close()


@prioritize_ticks()  # full garbage collections would take half the time of a long search
def plan_mission(problem: Problem, timeout: float, optimal: bool = False) -> Plan:
    """Plan the mission from the initial facts.

    Args:
        problem: The domain and the mission.
        timeout: The limit in wall-clock seconds.
        optimal: Whether to search until the plan is proven optimal.

    Returns:
        The cheapest plan found.

    Raises:
        NoPlanError: No plan exists.
        LimitError: Time or memory ran out before the first plan was found.
    """
    return HtnSearch(problem, problem.initially, Budget(timeout), optimal=optimal).run()
