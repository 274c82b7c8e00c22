"""Lookahead: executes a repaired relaxed plan goal by goal, so that one heuristic evaluation yields many steps."""

import math
from typing import NamedTuple

import numpy as np

from habitree.decision.goal_search.compilation import entry_kernel, inner_kernel
from habitree.decision.goal_search.heuristics import Relaxation, count_open_goals, is_goal_ready
from habitree.decision.goal_search.successors import TaskArrays, apply_operator, are_true, copy_array, get_row, is_true
from habitree.decision.mdp.kernels import Array, signed

MAX_STEPS = 512
MAX_DEPTH = 256
WORK_PER_GOAL = 30_000_000  # the work of one evaluation per goal above which an evaluation serves several goals
COSTLIEST_FIRST, CHEAPEST_FIRST, MOST_SPECIFIC_FIRST = range(3)  # the orders of achieving preconditions


class Lookahead(NamedTuple):
    """The working memory of lookahead.

    Attributes:
        state: The state after `steps`.
        backup: The state before the current goal.
        steps: The operators applied.
        subgoals: The stack of propositions to achieve, each with the number of attempts at it.
        is_tried: Whether each goal has been attempted.
    """

    state: Array
    backup: Array
    steps: Array
    subgoals: Array
    is_tried: Array


def create_lookahead(state: Array, goal_count: int) -> Lookahead:
    """Return the working memory for states of the size of `state`."""
    steps, subgoals = np.empty(MAX_STEPS, np.uint32), np.empty((MAX_DEPTH, 2), np.uint32)
    return Lookahead(state.copy(), state.copy(), steps, subgoals, np.empty(goal_count, bool))


@entry_kernel
def run_lookahead(task: TaskArrays, relaxation: Relaxation, lookahead: Lookahead, applicable: Array) -> int:
    """Advance `lookahead.state`, which FF has just evaluated, towards the nearest goals. Return the number of steps.

    First come the `applicable` operators that delete nothing that another requires. Each goal is then attempted with
    every order of preconditions, and the shortest attempt that leaves the fewest goals open is kept.
    """
    state, goals, count = lookahead.state, relaxation.goals, signed(0)
    for operator in applicable:
        count = _apply_if_nondestructive(task, relaxation, lookahead, operator, count)
    for index in range(len(goals)):
        lookahead.is_tried[index] = False
    for attempt in range(1 + len(task.costs) * len(goals) // WORK_PER_GOAL):
        nearest, min_distance, open_goal_count = -1, math.inf, count_open_goals(relaxation, state)
        for index, goal in enumerate(goals):
            is_candidate = is_goal_ready(relaxation, index) and not (lookahead.is_tried[index] or is_true(state, goal))
            if is_candidate and relaxation.distances[goal] < min_distance:
                nearest, min_distance = index, relaxation.distances[goal]
        if nearest < 0:
            break
        lookahead.is_tried[nearest] = True
        copy_array(state, lookahead.backup)
        best_order, best_score = signed(-1), open_goal_count * 2 * MAX_STEPS if attempt else 1 << 62
        for order in range(3):
            end = _achieve_goal(task, relaxation, lookahead, goals[nearest], order, count)
            score = count_open_goals(relaxation, state) * 2 * MAX_STEPS + end
            if end > count and score < best_score:
                best_order, best_score = order, score
            copy_array(lookahead.backup, state)
        if best_order >= 0:
            count = _achieve_goal(task, relaxation, lookahead, goals[nearest], best_order, count)
    return int(count)


@inner_kernel
def _achieve_goal(
    task: TaskArrays, relaxation: Relaxation, lookahead: Lookahead, goal: int, order: int, count: int
) -> int:
    """Append steps by means-ends analysis until `goal` holds or a subgoal fails. Return the new `count` of steps."""
    state, subgoals, depth = lookahead.state, lookahead.subgoals, 0
    subgoals[0, 0], subgoals[0, 1] = goal, 0
    for _ in range(8 * MAX_STEPS):
        if depth < 0 or depth == MAX_DEPTH - 1 or count == MAX_STEPS:
            break
        if is_true(state, subgoals[depth, 0]):
            depth -= 1
            continue
        rule = _choose_achiever(task, relaxation, state, subgoals[depth, 0])
        subgoals[depth, 1] += 1
        if rule < 0 or subgoals[depth, 1] > 2 * len(get_row(task.preconditions, rule)) + 2:
            break
        chosen, min_key = -1, math.inf
        for proposition in get_row(task.preconditions, rule):
            key = relaxation.distances[proposition] * (-1 if order == COSTLIEST_FIRST else 1)
            if order == MOST_SPECIFIC_FIRST:
                key = len(get_row(task.consumers, proposition))
            if key < min_key and not is_true(state, proposition):
                chosen, min_key = proposition, key
        if chosen >= 0:
            depth += 1
            subgoals[depth, 0], subgoals[depth, 1] = chosen, 0
        elif rule < task.operator_count:
            apply_operator(task, state, rule)
            relaxation.work[0] += 50 + 4 * len(task.blockers)
            lookahead.steps[count], index = rule, count
            count, depth = count + 1, depth - 1
            while index < count:
                for added in get_row(task.additions, lookahead.steps[index]):
                    for consumer in get_row(task.consumers, added):
                        if task.is_nondestructive[consumer]:
                            count = _apply_if_nondestructive(task, relaxation, lookahead, consumer, count)
                    relaxation.work[0] += len(get_row(task.consumers, added))
                index += 1
        else:
            break
    return count


@inner_kernel
def _choose_achiever(task: TaskArrays, relaxation: Relaxation, state: Array, subgoal: int) -> int:
    """Return the cheapest achiever of `subgoal` whose open preconditions are no further than it, or -1."""
    best_rule, min_cost, distances = -1, math.inf, relaxation.distances
    for rule in get_row(task.achievers, subgoal):
        cost = task.weights[rule] if relaxation.initial_counts[rule] else math.inf
        for proposition in get_row(task.preconditions, rule):
            if not is_true(state, proposition):
                is_closer = distances[proposition] + task.weights[rule] / 2 <= distances[subgoal]
                cost += max(distances[proposition], 1.0) if is_closer else math.inf
        if cost < min_cost:
            best_rule, min_cost = rule, cost
    relaxation.work[0] += 4 * len(get_row(task.achievers, subgoal))
    return best_rule


@inner_kernel
def _apply_if_nondestructive(
    task: TaskArrays, relaxation: Relaxation, lookahead: Lookahead, rule: int, count: int
) -> int:
    """Append `rule` if it is nondestructive, applies, adds something and deletes no goal. Return the new `count`."""
    state = lookahead.state
    if count == MAX_STEPS or not task.is_nondestructive[rule] or not relaxation.initial_counts[rule]:
        return count
    if not are_true(state, get_row(task.preconditions, rule)) or are_true(state, get_row(task.additions, rule)):
        return count
    for effect in get_row(task.effects, rule):
        if relaxation.is_goal[task.negations[effect >> 1] if effect & 1 else effect >> 1]:
            return count
    apply_operator(task, state, signed(rule))
    lookahead.steps[count] = rule
    return count + 1
