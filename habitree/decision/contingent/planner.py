"""The contingent planner. It returns the HTN planner's plan if that does not branch, and otherwise a policy."""

import math
from collections.abc import Callable, Container, Hashable
from contextlib import suppress
from dataclasses import replace

from habitree.common.errors import LimitError, NoPlanError
from habitree.common.threads import prioritize_ticks
from habitree.decision.budget import Budget
from habitree.decision.contingent.covering import Covering
from habitree.decision.contingent.evaluation import Strategy
from habitree.decision.contingent.explanation import explain_dead_end
from habitree.decision.contingent.extraction import build_policy, extract_nodes
from habitree.decision.contingent.graph import AndOrGraph, Node
from habitree.decision.contingent.habits import PolicyHabits
from habitree.decision.contingent.optimization import StrategyOptimizer
from habitree.decision.contingent.relevance import Relevance
from habitree.decision.htn.portfolio import HtnSearch
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.checker import check_plan
from habitree.domains.logic.objects import describe_removal
from habitree.domains.logic.state import State, format_calls
from habitree.domains.logic.unknown import list_unknown_facts
from habitree.domains.model.human_choices import list_believed_choices
from habitree.domains.model.problem import Problem
from habitree.domains.plans.plan import Plan
from habitree.domains.plans.policy import NodeKind, Policy, ProbabilityModel
from habitree.domains.plans.task_network import TaskNetwork

PREDICTION_NODES = 100_000  # for the HTN planner, which never ends if a human's first choice recurs without bound
PROBE_NODES = 20_000  # within which a branch point must be met, or else the HTN planner's result stands
IMPROVEMENT_NODES = 15_000  # for better policies, unless the policy must be optimal


class ContingentSearch:
    """One search for a plan that allows for every choice of a human and every observation.

    Args:
        problem: The domain, with a mission or a goal.
        start: The start state.
        budget: The time limit, or the limits of an enclosing search.
        probabilities: Gives the weights of the options at a branch point. The default is their priors.
        optimal: Whether to improve the policy until it is proven optimal, instead of for `IMPROVEMENT_NODES` nodes.
        network: The calls to plan in place of the mission, such as those of a frontier node.
        avoid: The calls that the plan must not contain.
        habits: The policies to try before the search. They learn its result.
    """

    def __init__(
        self,
        problem: Problem,
        start: State,
        budget: Budget | SearchLimits,
        probabilities: ProbabilityModel | None = None,
        optimal: bool = False,
        network: TaskNetwork | None = None,
        avoid: Container[Hashable] = (),
        habits: PolicyHabits | None = None,
    ) -> None:
        self._problem, self._start, self._network, self._avoid = problem, start, network, avoid
        self._limits = budget if isinstance(budget, SearchLimits) else SearchLimits(budget)
        self._probabilities, self._optimal = probabilities, optimal
        self._habits = None if avoid else habits

    def run(self, predict: Callable[[Callable[[], Plan]], Plan] = lambda search: search()) -> Plan:
        """Find a plan, which the checker has accepted.

        Args:
            predict: Given the HTN planner, returns a plan in which each human takes their first choice. Habit rules
                may make it instead.

        Returns:
            A `Policy` if a branch point lies ahead or `network` was given, and otherwise a plain plan.

        Raises:
            NoPlanError: No branch reaches the goal.
            LimitError: Time or memory ran out before one branch was found.
            InputError: An action observes too many facts at once.
        """
        problem, limits = self._problem, self._limits
        if habit_plan := self._replay_habit():
            return habit_plan
        if self._network is not None or not problem.mission or self._has_relevant_unknown():
            return self._search_policy(Covering(self._create_graph()))
        predicted: Plan | NoPlanError | None = None
        try:
            predicted = predict(self._predict_plan)
        except NoPlanError as error:
            predicted = error
        except LimitError:
            limits.check_limits()
        is_branching = isinstance(predicted, Plan) and has_open_choice(problem, predicted)
        if isinstance(predicted, Plan) and not (is_branching or self._optimal):
            return predicted
        covering = Covering(graph := self._create_graph())
        if not is_branching:
            with suppress(LimitError), limits.limit_nodes(PROBE_NODES):
                graph.find_branch_point()
        if is_branching or graph.has_branched:
            try:
                plan = self._search_policy(covering)
            except NoPlanError:
                if not isinstance(predicted, NoPlanError):
                    raise
            else:
                return (
                    predicted
                    if isinstance(predicted, Plan) and not (is_branching or _is_cheaper(plan, predicted))
                    else plan
                )
        if isinstance(predicted, NoPlanError):
            raise predicted
        return predicted or predict(HtnSearch(problem, self._start, limits, self._avoid, self._optimal).run)

    def _replay_habit(self) -> Plan | None:
        if not (
            self._habits and self._habits.has_calls(self._network.calls if self._network else self._problem.mission)
        ):
            return None
        strategy = self._habits.replay_strategy(graph := self._create_graph())
        return replace(self._build_policy(graph, strategy, lambda _: True, False), is_habit=True) if strategy else None

    def _predict_plan(self) -> Plan:
        search = HtnSearch(self._problem, self._start, self._limits, self._avoid, self._optimal)
        with self._limits.limit_nodes(PREDICTION_NODES):
            branches = search.find_decomposition()
        return search.finalize_plan(branches)

    def _has_relevant_unknown(self) -> bool:
        facts = list_unknown_facts(self._start) if self._problem.uncertainty.names else []
        relevant = Relevance(self._problem).find_relevant_atoms(self._problem.mission) if facts else ()
        return any(fact in relevant for fact in facts)

    def _create_graph(self) -> AndOrGraph:
        problem, network = self._problem, self._network
        network = TaskNetwork(problem.mission) if network is None else network
        if absent := problem.find_absent_object(network.calls, self._start):
            raise NoPlanError(f"no plan for {format_calls(network.calls)}: {describe_removal(absent)}")
        prefers_order = not (self._optimal or problem.has_costs)
        return AndOrGraph(problem, self._start, network, self._limits, self._probabilities, self._avoid, prefers_order)

    def _search_policy(self, covering: Covering) -> Plan:
        graph = covering.graph
        subject = format_calls(graph.root.network.calls) or "the goal"
        optimizer = StrategyOptimizer(covering)
        try:
            covering.cover_nodes(graph.root)
            if graph.root in covering.dead_ends:
                raise NoPlanError(f"no plan for {subject}: {explain_dead_end(graph, graph.root)}")
            if self._optimal or not covering.is_truncated:
                with suppress(LimitError), self._limits.limit_nodes(math.inf if self._optimal else IMPROVEMENT_NODES):
                    optimizer.improve_strategy()
                if not optimizer.is_optimal:
                    covering.cover_nodes(graph.root)
        except LimitError as error:
            if not (graph.root.is_goal or graph.root in covering.strategy):
                message = f"no plan for {subject} was found {error}; one may still exist"
                raise LimitError(message, resource=error.resource) from None
        is_optimal = optimizer.is_optimal
        plan = self._build_policy(graph, covering.strategy, lambda x: is_optimal or x in covering.dead_ends, is_optimal)
        if self._habits is not None and not (isinstance(plan, Policy) and plan.list_nodes(NodeKind.FRONTIER)):
            with suppress(LimitError):
                self._limits.check_limits()  # a timeout may have cut the improvement short
                self._habits.learn_strategy(graph, covering.strategy)
        return plan

    def _build_policy(
        self, graph: AndOrGraph, strategy: Strategy, is_dead_end: Callable[[Node], bool], is_optimal: bool
    ) -> Plan:
        problem, nodes = self._problem, extract_nodes(graph, strategy, is_dead_end)
        is_optimal &= not problem.social.needs_history and not graph.has_skip_penalty
        policy = build_policy(problem, nodes, is_optimal)
        check_plan(problem, policy, self._start, is_complete=self._network is None)
        if len(nodes) == 1 and self._network is None:
            return replace(policy.root.plan, is_optimal=is_optimal)
        return policy


def _is_cheaper(plan: Plan, linear_plan: Plan) -> bool:
    """Return whether `plan` is a policy with no dead end, whose expected cost is below the cost of `linear_plan`."""
    return isinstance(plan, Policy) and not plan.root.failure_probability and plan.expected_cost < linear_plan.cost


def has_open_choice(problem: Problem, plan: Plan) -> bool:
    """Return whether a human may decompose one of the tasks of `plan` in more than one way."""
    state, step_count, calls = plan.start.copy(), 0, []
    for branch in (*plan.decomposition, None):
        if branch and branch.step is None:
            calls += [branch.call] if problem.tasks[branch.call[0]].chooser else []
            continue
        step_index = len(plan.steps) if branch is None or branch.step is None else branch.step
        for analysis in plan.analyses[step_count:step_index] if calls else ():
            state.apply_changes(analysis.prediction.changes)
        if any(len(list_believed_choices(problem, call, state)) > 1 for call in calls):
            return True
        step_count, calls = step_index if calls else step_count, []
    return False


@prioritize_ticks()
def plan_policy(
    problem: Problem, timeout: float, optimal: bool = False, probabilities: ProbabilityModel | None = None
) -> Plan:
    """Plan from the initial facts within `timeout` seconds. See `ContingentSearch` for the rest."""
    return ContingentSearch(problem, problem.initially, Budget(timeout), probabilities, optimal).run()
