"""The search engine for exact tasks. It owns the kernels' memory, and checks the limits between kernel calls."""

import math
from collections.abc import Iterator

import numpy as np

from habitree.decision.goal_search.best_first import (
    ALL,
    EXHAUSTED,
    INDEXED_COUNT,
    NEEDS_MEMORY,
    NODE,
    NODE_COUNT,
    NODE_RESERVE,
    QUEUE_COUNT,
    TYPE_COUNT,
    SearchSpace,
    Strategy,
    compute_hash,
    expand_nodes,
)
from habitree.decision.goal_search.elimination import remove_step
from habitree.decision.goal_search.engine import WORK_PER_NODE, Solution, WorkExhaustedError
from habitree.decision.goal_search.heuristics import Relaxation
from habitree.decision.goal_search.lookahead import create_lookahead
from habitree.decision.goal_search.successors import TaskArrays, apply_operator
from habitree.decision.mdp.kernels import Array
from habitree.decision.search.search_limits import SearchLimits

INITIAL_CAPACITY = 1024  # nodes; a power of two
WORK_PER_CALL = 2_000_000  # a few milliseconds


class KernelEngine:
    """An `Engine` that searches `task` from the bit set `start` to the goals of `relaxation`, within `limits`."""

    def __init__(self, task: TaskArrays, relaxation: Relaxation, start: Array, limits: SearchLimits) -> None:
        self._task, self._relaxation, self._start, self._limits = task, relaxation, start, limits
        self._counted_nodes = 0

    def find_solution(self, strategy: Strategy, max_work: float) -> Solution | None:
        task, relaxation = self._task, self._relaxation
        space, lookahead = self._create_space(), create_lookahead(self._start, len(relaxation.goals))
        end_work = self._check_work() + max_work
        while (work := self._check_work()) < end_work:
            result = expand_nodes(
                task, relaxation, lookahead, space, strategy, int(min(work + WORK_PER_CALL, end_work))
            )
            if result == EXHAUSTED:
                return None
            if result == NEEDS_MEMORY:
                space = self._grow_space(space)
            elif result >= 0:
                operators = []
                while result:
                    operators.append(int(space.nodes["operator"][result]))
                    result = space.nodes["parent"][result]
                return self._create_solution(operators[::-1])
        raise WorkExhaustedError

    def shorten_solution(self, solution: Solution, max_work: float) -> Iterator[Solution]:
        plan, end_work = np.array(solution.operators, np.uint32), self._check_work() + max_work
        trial, result, old_length = self._start.copy(), plan.copy(), math.inf
        while len(plan) < old_length:
            state, index, old_length = self._start.copy(), 0, len(plan)
            while index < len(plan) and self._check_work() < end_work:
                if (count := remove_step(self._task, self._relaxation, state, plan[index:], trial, result)) >= 0:
                    plan = np.concatenate([plan[:index], result[:count]])
                    yield self._create_solution(plan.tolist())
                else:
                    apply_operator(self._task, state, int(plan[index]))
                    index += 1

    def _create_solution(self, operators: list[int]) -> Solution:
        return Solution(operators, float(self._task.costs[operators].sum()))

    def _check_work(self) -> int:
        """Report the work so far to the limits, and return it."""
        work = int(self._relaxation.work[0])
        new_nodes, self._counted_nodes = work // WORK_PER_NODE - self._counted_nodes, work // WORK_PER_NODE
        self._limits.count_nodes(new_nodes)
        return work

    def _create_space(self) -> SearchSpace:
        capacity, operator_count = INITIAL_CAPACITY, self._task.operator_count
        space = SearchSpace(
            states=np.empty((capacity, len(self._start)), np.int64),
            nodes=np.zeros(capacity, NODE),
            buckets=np.full(capacity, -1, np.int32),
            queues=tuple(np.zeros((capacity + operator_count, 2)) for _ in range(QUEUE_COUNT)),
            queue_uses=np.zeros(QUEUE_COUNT, np.int64),
            counters=np.array([1, 0, len(self._relaxation.goals)]),
            min_estimates=np.full(len(self._task.negations), math.inf),
            type_counts=np.zeros(TYPE_COUNT, np.int64),
            applicable=np.empty(operator_count, np.uint32),
        )
        space.states[0], space.nodes["hash"][0] = self._start, compute_hash(self._start)
        space.queues[ALL][0, 0] = 1  # the entry of node 0
        return space

    def _grow_space(self, space: SearchSpace) -> SearchSpace:
        """Return `space` with twice the capacity in each array that the next expansion could overflow."""
        for index, queue in enumerate(space.queues):
            if queue[0, 0] + self._task.operator_count + 1 >= len(queue):
                queue = self._double_array(space, queue, int(queue[0, 0]) + 1)
                space = space._replace(queues=(*space.queues[:index], queue, *space.queues[index + 1 :]))
        if (node_count := space.counters[NODE_COUNT]) + NODE_RESERVE > len(space.nodes):
            space = space._replace(nodes=self._double_array(space, space.nodes, node_count))
            space = space._replace(states=self._double_array(space, space.states, node_count))
            space = space._replace(buckets=np.full(2 * len(space.buckets), -1, np.int32))
            space.counters[INDEXED_COUNT] = 0
        return space

    def _double_array(self, space: SearchSpace, array: Array, used_count: int) -> Array:
        """Return an array of twice the length of `array`, with its first `used_count` rows."""
        arrays = (*self._task, *self._relaxation, *space, *space.queues)
        self._limits.check_memory(sum(old.nbytes for old in arrays if isinstance(old, np.ndarray)) + 2 * array.nbytes)
        doubled = np.empty((2 * len(array), *array.shape[1:]), array.dtype)
        doubled[:used_count] = array[:used_count]
        return doubled
