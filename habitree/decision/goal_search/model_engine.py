"""The search engine for tasks with changing numbers. The model computes successors, and the kernels only guide it."""

import heapq
import math
from collections.abc import Hashable, Iterator
from functools import cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from habitree.decision.goal_search.best_first import Strategy
from habitree.decision.goal_search.engine import WORK_PER_NODE, Solution, WorkExhaustedError
from habitree.decision.goal_search.ground_task import GroundTask
from habitree.decision.goal_search.heuristics import Relaxation, compute_ff, compute_lm_cut, count_open_goals
from habitree.decision.goal_search.lookahead import create_lookahead, run_lookahead
from habitree.decision.goal_search.numeric_analysis import Refill, find_unread_values
from habitree.decision.goal_search.successors import list_applicable
from habitree.decision.mdp.kernels import Array
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.logic.expressions import Expression, UndefinedError
from habitree.domains.logic.overlay import Overlay
from habitree.domains.logic.state import Changes, Facts, GroundAtom, State
from habitree.domains.model.problem import StateAfterAction

WORK_PER_STEP = 5 * WORK_PER_NODE  # for one successor or one evaluation
BYTES_PER_ATOM = 150
MEMORY_CHECK_INTERVAL = 256  # successors

_ALL, _PREFERRED, _LOOKAHEAD, _OLDEST = range(4)  # the queues; `_OLDEST` keeps the search complete in an infinite space
_SCHEDULE = (_LOOKAHEAD, _PREFERRED, _LOOKAHEAD, _ALL, _LOOKAHEAD, _PREFERRED, _ALL, _OLDEST)


class _Node(NamedTuple):
    fluents: Changes  # without false atoms
    cost: float
    is_goal: bool
    operator: int = -1
    parent: "_Node | None" = None
    checked_fluents: Changes = {}  # of the last ancestor for which `is_depleted` was computed
    is_depleted: bool = False  # whether some resource could not be refilled

    def build_solution(self) -> Solution:
        operators, node = [], self
        while node.parent is not None:
            operators.append(node.operator)
            node = node.parent
        return Solution(operators[::-1], self.cost)


class _Frontier:
    """Priority queues of nodes, each with an operator to apply or -1. Every successor is in the queue `_ALL`."""

    def __init__(self, root: _Node) -> None:
        self.queues: list[list[Any]] = [[], [], [], []]
        self.turn = 0
        self._serials = count()
        self.push_entry(_ALL, (0.0,), root)

    def push_entry(self, queue: int, priority: tuple[float, ...], node: _Node, operator: int = -1) -> None:
        heapq.heappush(self.queues[queue], (priority, next(self._serials), node, operator))

    def pop_entry(self) -> tuple[_Node, int]:
        self.turn += 1
        _, _, node, operator = heapq.heappop(self.queues[_SCHEDULE[self.turn % len(_SCHEDULE)]] or self.queues[_ALL])
        return node, operator


class ModelEngine:
    """An `Engine` that searches from `start` to `goal` within `limits`. `task` and `relaxation` give the heuristics."""

    def __init__(
        self, task: GroundTask, relaxation: Relaxation, start: State, goal: Expression, limits: SearchLimits
    ) -> None:
        self._task, self._relaxation, self._goal, self._limits = task, relaxation, goal, limits
        fluents: Changes = {atom: value for atom, value in start.items() if atom[0] in task.fluent_names}
        self._root = _Node(fluents, 0.0, self._test_goal(start))
        self._lookahead = create_lookahead(task.encode_state(fluents), len(relaxation.goals))
        self._unread_names = find_unread_values(task.problem, goal)
        self._get_step = cache(lambda operator: task.problem.create_step(task.get_call(operator)))
        self._applicable = np.empty(task.arrays.operator_count, np.uint32)
        self._step_count = 0
        self._refills: dict[GroundAtom, list[Refill]] = {}
        for refill in task.refills:
            if refill.resource[0] in task.problem.condition_values:
                self._refills.setdefault(refill.resource, []).append(refill)

    def find_solution(self, strategy: Strategy, max_work: float) -> Solution | None:
        frontier = _Frontier(self._root)
        costs: dict[Hashable, float] = {}
        end_work, state_bytes = self._get_work() + max_work, BYTES_PER_ATOM * len(self._root.fluents)
        with self._limits.track_memory(costs, *frontier.queues):
            while frontier.queues[_ALL]:
                if self._get_work() >= end_work:
                    raise WorkExhaustedError
                if frontier.turn % MEMORY_CHECK_INTERVAL == 0:
                    self._limits.begin_slice(0, state_bytes * len(costs) // (len(costs) + len(frontier.queues[_ALL])))
                parent, operator = frontier.pop_entry()
                node = parent if operator < 0 else self._create_successor(parent, operator)
                if node is None or node.cost >= strategy.cost_bound:
                    continue
                if node.is_goal and (operator < 0 or not strategy.is_optimal):
                    return node.build_solution()
                if node.is_goal:  # its priority did not include a cost that depends on the state
                    frontier.push_entry(_ALL, (node.cost, -math.inf), node)
                    continue
                key = frozenset(item[0] if item[0][0] in self._unread_names else item for item in node.fluents.items())
                if key not in costs or (strategy.cost_weight and node.cost < costs[key]):
                    costs[key] = node.cost
                    self._expand_node(node, strategy, frontier)
        return None

    def shorten_solution(self, solution: Solution, max_work: float) -> Iterator[Solution]:
        end_work, node, index = self._get_work() + max_work, self._root, 0
        while index < len(solution.operators) and self._get_work() < end_work:
            trial = self._apply_steps(node, solution.operators[index + 1 :])
            if trial.is_goal and trial.cost <= solution.cost:
                yield (solution := trial.build_solution())
            else:
                node, index = self._apply_steps(node, [solution.operators[index]]), index + 1

    def _get_work(self) -> int:
        return int(self._relaxation.work[0]) + WORK_PER_STEP * self._step_count

    def _evaluate_node(self, node: _Node, relaxation: Relaxation, is_optimal: bool = False) -> tuple[float, Array]:
        """Return the heuristic value of `node`, and a superset of its applicable operators."""
        task, state, old_work = self._task.arrays, self._task.encode_state(node.fluents), self._get_work()
        estimate = (compute_lm_cut if is_optimal else compute_ff)(task, relaxation, state)
        self._step_count += 1
        self._limits.count_nodes((self._get_work() - old_work) // WORK_PER_NODE)
        operator_count = list_applicable(task, state, relaxation.initial_counts, self._applicable)
        return estimate, self._applicable[:operator_count].copy()

    def _expand_node(self, node: _Node, strategy: Strategy, frontier: _Frontier) -> None:
        estimate, operators = self._evaluate_node(node, self._relaxation, strategy.is_optimal)
        if estimate == math.inf or (strategy.is_optimal and node.cost + estimate >= strategy.cost_bound):
            return
        costs, is_preferred = self._task.arrays.costs[operators], self._relaxation.is_preferred[operators]
        if strategy.has_lookahead:
            node = self._look_ahead(node, estimate, operators, frontier)
        for operator, cost, is_helpful in zip(operators.tolist(), costs.tolist(), is_preferred.tolist(), strict=True):
            if strategy.is_optimal:
                frontier.push_entry(_ALL, (node.cost + max(estimate, cost), estimate), node, operator)
                continue
            key = strategy.cost_weight * (node.cost + cost) + estimate
            frontier.push_entry(_ALL, (key, not is_helpful), node, operator)
            frontier.push_entry(_OLDEST, (), node, operator)
            if is_helpful:
                frontier.push_entry(_PREFERRED, (node.is_depleted, key), node, operator)

    def _look_ahead(self, node: _Node, estimate: float, operators: Array, frontier: _Frontier) -> _Node:
        """Queue the results of the kernel's lookahead, and of refilling each resource that has changed.

        Returns:
            `node`, with `is_depleted` updated.
        """
        task, relaxation, lookahead = self._task.arrays, self._relaxation, self._lookahead
        lookahead.state[:] = self._task.encode_state(node.fluents)
        open_goal_count = count_open_goals(relaxation, lookahead.state)
        steps = lookahead.steps[: run_lookahead(task, relaxation, lookahead, operators)].tolist()
        changed = [
            resource for resource in self._refills if node.checked_fluents.get(resource) != node.fluents.get(resource)
        ]
        results = [self._refill_resource(node, resource) for resource in changed]
        node = node._replace(
            checked_fluents=node.fluents, is_depleted=not all(results) if results else node.is_depleted
        )
        for refilled in filter(None, results):
            frontier.push_entry(_LOOKAHEAD, (False, open_goal_count, estimate + 1), refilled)
        end = self._apply_steps(node, steps)
        open_goal_count = count_open_goals(relaxation, self._task.encode_state(end.fluents))
        frontier.push_entry(_LOOKAHEAD, (node.is_depleted, open_goal_count, estimate), end)
        return node

    def _refill_resource(self, node: _Node, resource: GroundAtom) -> _Node | None:
        return next(filter(None, (self._follow_refill(node, refill) for refill in self._refills[resource])), None)

    def _apply_steps(self, node: _Node, operators: list[int]) -> _Node:
        """Return the node after those of `operators` that are applicable in turn."""
        for operator in operators:
            node = self._create_successor(node, operator) or node
        return node

    def _follow_refill(self, node: _Node, refill: Refill) -> _Node | None:
        """Follow preferred operators to `refill`, and return the node after it, or None if that fails."""
        is_goal = np.zeros_like(self._relaxation.is_goal)
        is_goal[refill.proposition] = True
        relaxation = self._relaxation._replace(goals=np.array([refill.proposition], np.uint32), is_goal=is_goal)
        old_estimate = math.inf
        while True:
            estimate, operators = self._evaluate_node(node, relaxation)
            if estimate >= old_estimate:
                return None
            candidates = operators[
                relaxation.is_preferred[operators] if estimate else np.isin(operators, refill.operators)
            ]
            successor = next(filter(None, (self._create_successor(node, each) for each in candidates.tolist())), None)
            if not estimate:
                return successor or node  # a full resource may not be refillable
            if successor is None:
                return None
            node, old_estimate = successor, estimate

    def _create_successor(self, node: _Node, operator: int) -> _Node | None:
        self._step_count += 1
        self._limits.count_nodes(WORK_PER_STEP // WORK_PER_NODE)
        step, static_state = self._get_step(operator), self._task.static_state
        if (prediction := step.predict_result(Overlay(static_state, node.fluents))) is None:
            return None
        if estimates := self._task.problem.cost_estimates:
            prediction = estimates.adjust_prediction(step, prediction)
        fluents = node.fluents | prediction.changes
        for atom, value in prediction.changes.items():
            if value is None:
                del fluents[atom]
        is_goal = self._test_goal(StateAfterAction(Overlay(static_state, fluents), step.call))
        return _Node(
            fluents, node.cost + prediction.cost, is_goal, operator, node, node.checked_fluents, node.is_depleted
        )

    def _test_goal(self, state: Facts) -> bool:
        try:
            return bool(self._goal.evaluate(state, {}))
        except UndefinedError:
            return False
