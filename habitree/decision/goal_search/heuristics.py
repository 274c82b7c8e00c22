"""Delete-relaxation heuristics: FF for greedy search, and the admissible LM-cut for A*."""

import math
from typing import Any, NamedTuple

import numpy as np

from habitree.decision.goal_search.compilation import entry_kernel, inner_kernel
from habitree.decision.goal_search.heap import pop_entry, push_entry
from habitree.decision.goal_search.successors import TaskArrays, copy_array, get_row, is_true
from habitree.decision.mdp.kernels import Array, signed

boolean: Any = np.bool_  # numba would compile a kernel again for each literal argument

MAX_DISTANCE = 1e200  # caps additive costs, which can grow exponentially with depth
MAX_CUT_WORK = 20_000_000  # LM-cut returns the sum so far after this much work, so that a timeout is noticed


class Relaxation(NamedTuple):
    """A goal, and the working memory of the heuristics.

    Attributes:
        goals: The distinct propositions to achieve, each after its `predecessors`.
        predecessors: The adjacency list from the index of each goal to those of the goals to achieve before it.
        is_settled: Whether each goal and its predecessors were true in the last call of `count_open_goals`.
        is_goal: Whether each proposition is among `goals`.
        initial_counts: The number of preconditions of each rule, or 0 if the search must not use the rule.
        counts: The number of preconditions of each rule that have not been reached.
        triggers: The precondition of each rule that was reached last.
        residual_costs: The cost of each rule that LM-cut has not assigned to a landmark.
        is_preferred: Whether each rule is in the last relaxed plan.
        distances: The estimated cost of each proposition.
        supporters: The cheapest achiever of each proposition, or -1.
        is_marked: Working memory for each proposition.
        heap: The priority queue of propositions.
        work: One counter of the rules and propositions visited, which is a deterministic measure of time.
    """

    goals: Array
    predecessors: Array
    is_settled: Array
    is_goal: Array
    initial_counts: Array
    counts: Array
    triggers: Array
    residual_costs: Array
    is_preferred: Array
    distances: Array
    supporters: Array
    is_marked: Array
    heap: Array
    work: Array


def create_relaxation(task: TaskArrays, goals: Array, predecessors: Array, is_usable: Array) -> Relaxation:
    """Return the working memory for the distinct `goals`, in which only the rules with `is_usable` take part."""
    rule_count, proposition_count = len(task.costs), len(task.negations)
    is_goal = np.zeros(proposition_count, bool)
    is_goal[goals] = True
    return Relaxation(
        goals=goals,
        predecessors=predecessors,
        is_settled=np.empty(len(goals), bool),
        is_goal=is_goal,
        initial_counts=(np.diff(task.preconditions[: rule_count + 1]) * is_usable).astype(np.int32),
        counts=np.empty(rule_count, np.int32),
        triggers=np.empty(rule_count, np.uint32),
        residual_costs=np.empty(rule_count),
        is_preferred=np.zeros(rule_count, bool),
        distances=np.empty(proposition_count),
        supporters=np.empty(proposition_count, np.int32),
        is_marked=np.empty(proposition_count, bool),
        heap=np.empty((len(task.additions) + 2, 2)),
        work=np.zeros(1, np.int64),
    )


@entry_kernel
def count_open_goals(relaxation: Relaxation, state: Array) -> int:
    """Return the number of goals that are false in `state` or have an open predecessor. Set `is_settled`."""
    count = 0
    for index, goal in enumerate(relaxation.goals):
        relaxation.is_settled[index] = is_true(state, goal) and is_goal_ready(relaxation, index)
        count += not relaxation.is_settled[index]
    return count


@inner_kernel
def is_goal_ready(relaxation: Relaxation, index: int) -> bool:
    """Return whether every predecessor of the goal at `index` is settled."""
    is_ready = True
    for predecessor in get_row(relaxation.predecessors, index):
        is_ready &= relaxation.is_settled[predecessor]
    return is_ready


@entry_kernel
def mark_relevant_rules(task: TaskArrays, goals: Array, is_needed: Array, is_relevant: Array) -> None:
    """Set `is_needed` for `goals` and, transitively, `is_relevant` for their achievers, whose preconditions follow."""
    size = 0
    for goal in goals:
        is_needed[goal], task.stack[size] = True, goal
        size += 1
    while size:
        size -= 1
        for rule in get_row(task.achievers, task.stack[size]):
            is_relevant[rule] = True
            for proposition in get_row(task.preconditions, rule):
                if not is_needed[proposition]:
                    is_needed[proposition], task.stack[size] = True, proposition
                    size += 1


@inner_kernel
def _compute_distances(task: TaskArrays, relaxation: Relaxation, state: Array, costs: Array, is_additive: bool) -> bool:
    """Compute h_add until the goals are reached, or else h_max of every proposition. Return whether they are."""
    distances, counts, heap = relaxation.distances, relaxation.counts, relaxation.heap
    copy_array(relaxation.initial_counts, counts)
    heap[0, 0], size = 0, 0
    for proposition in range(len(distances)):
        distances[proposition], relaxation.supporters[proposition] = math.inf, -1
        relaxation.is_marked[proposition] = False
        if is_true(state, proposition):
            distances[proposition], task.stack[size] = 0.0, proposition
            size += 1
    open_goal_count, work = len(relaxation.goals), len(distances) + len(counts) // 8
    while (size or heap[0, 0]) and (open_goal_count or not is_additive):
        if size:
            size -= 1
            distance, proposition = 0.0, int(task.stack[size])
        else:
            distance, value = pop_entry(heap)
            proposition, work = int(value), work + 16
            if distance > distances[proposition]:
                continue
        open_goal_count -= relaxation.is_goal[proposition]
        consumers = get_row(task.consumers, proposition)
        work += 2 * len(consumers)
        for rule in consumers:
            counts[rule] -= 1
            if counts[rule] == 0:
                total = distance
                if is_additive:
                    total = 0.0
                    for precondition in get_row(task.preconditions, rule):
                        total += distances[precondition]
                else:
                    relaxation.triggers[rule] = proposition
                total = min(total + costs[rule], MAX_DISTANCE)
                for added in get_row(task.additions, rule):
                    if total < distances[added]:
                        distances[added], relaxation.supporters[added] = total, rule
                        push_entry(heap, total, float(added))
    relaxation.work[0] += work
    return open_goal_count == 0


@entry_kernel
def compute_ff(task: TaskArrays, relaxation: Relaxation, state: Array) -> float:
    """Return the weight of a relaxed plan from `state`, or infinity if there is none. Set `is_preferred`."""
    if not _compute_distances(task, relaxation, state, task.weights, boolean(True)):
        return math.inf
    for rule in range(len(relaxation.is_preferred)):
        relaxation.is_preferred[rule] = False
    total, size = 0.0, 0
    for goal in relaxation.goals:
        relaxation.is_marked[goal], task.stack[size] = True, goal
        size += 1
    while size:
        size -= 1
        rule = relaxation.supporters[task.stack[size]]
        if rule >= 0 and not relaxation.is_preferred[rule]:
            relaxation.is_preferred[rule] = True
            total += math.floor(16 * task.weights[rule]) / 16  # without the term that only breaks ties
            for proposition in get_row(task.preconditions, signed(rule)):
                if not relaxation.is_marked[proposition]:
                    relaxation.is_marked[proposition], task.stack[size] = True, proposition
                    size += 1
    return total


@entry_kernel
def compute_lm_cut(task: TaskArrays, relaxation: Relaxation, state: Array) -> float:
    """Return a lower bound on the cost from `state` to the goals, which is infinite if they are unreachable.

    Each round finds the goal zone, from which the most expensive goal follows at no cost. Every plan contains a rule
    that enters the zone, so the cheapest of them is added to the bound and subtracted from each.
    """
    costs, in_zone, in_cut = relaxation.residual_costs, relaxation.is_marked, relaxation.is_preferred
    copy_array(task.costs, costs)
    total, work_limit = 0.0, relaxation.work[0] + MAX_CUT_WORK
    while relaxation.work[0] < work_limit:
        if not _compute_distances(task, relaxation, state, costs, boolean(False)):
            return math.inf
        max_distance = 0.0
        for goal in relaxation.goals:
            if relaxation.distances[goal] > max_distance:
                max_distance, task.stack[0] = relaxation.distances[goal], goal
        if max_distance == 0:
            break
        in_zone[task.stack[0]], size, index = True, 1, 0
        while index < size:
            for rule in get_row(task.achievers, task.stack[index]):
                if costs[rule] == 0 and _is_reached(relaxation, rule) and not in_zone[relaxation.triggers[rule]]:
                    in_zone[relaxation.triggers[rule]], task.stack[size] = True, relaxation.triggers[rule]
                    size += 1
            index += 1
        min_cost = math.inf
        for proposition in task.stack[:size]:
            for rule in get_row(task.achievers, proposition):
                in_cut[rule] = _is_reached(relaxation, rule) and not in_zone[relaxation.triggers[rule]]
                if in_cut[rule]:
                    min_cost = min(min_cost, costs[rule])
        for proposition in task.stack[:size]:
            for rule in get_row(task.achievers, proposition):
                if in_cut[rule]:
                    in_cut[rule] = False
                    costs[rule] -= min_cost
        total += min_cost
    return total


@inner_kernel
def _is_reached(relaxation: Relaxation, rule: int) -> bool:
    return bool(relaxation.counts[rule] == 0 and relaxation.initial_counts[rule] > 0)
