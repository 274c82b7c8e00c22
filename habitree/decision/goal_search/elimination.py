"""The kernel of action elimination, which removes the steps and detours that a plan does not need."""

import math

from habitree.decision.goal_search.compilation import entry_kernel, inner_kernel
from habitree.decision.goal_search.heuristics import Relaxation
from habitree.decision.goal_search.successors import TaskArrays, apply_operator, are_true, copy_array, get_row
from habitree.decision.mdp.kernels import Array, signed

MAX_REPLACEMENTS = 2  # steps that are replaced in one trial
MAX_CANDIDATES = 4096  # achievers that are examined for one replacement


@entry_kernel
def remove_step(
    task: TaskArrays, relaxation: Relaxation, state: Array, plan: Array, trial: Array, result: Array
) -> int:
    """Try to do without the first step of `plan`, which reaches the goals from `state`.

    The later steps that become inapplicable are dropped too. If that fails, the first few of them are replaced by
    other achievers of their effect instead, which merges two moves into one.

    Args:
        task: The task.
        relaxation: The goals, the usable operators and the work counter.
        state: The state before `plan`.
        plan: The operators.
        trial: Working memory for a state.
        result: Receives the shorter plan, which costs no more.

    Returns:
        The length of the shorter plan, or -1 if there is none.
    """
    for max_replacements in (0, MAX_REPLACEMENTS):
        copy_array(state, trial)
        count, replacement_count, saving = 0, 0, task.costs[plan[0]]
        for step in plan[1:]:
            operator = signed(step)
            if not are_true(trial, get_row(task.preconditions, step)):
                saving, operator = saving + task.costs[step], -1
                if replacement_count < max_replacements:
                    operator = _find_replacement(task, relaxation, trial, step)
                    replacement_count += 1
                    saving -= task.costs[operator] if operator >= 0 else 0.0
            if operator >= 0:
                apply_operator(task, trial, signed(operator))
                result[count] = operator
                count += 1
        relaxation.work[0] += len(plan) * (10 + 2 * len(task.blockers)) + len(state)
        if saving >= 0 and are_true(trial, relaxation.goals):
            return count
    return -1


@inner_kernel
def _find_replacement(task: TaskArrays, relaxation: Relaxation, state: Array, operator: int) -> int:
    """Return the cheapest operator that applies in `state` and adds the last atom that `operator` adds, or -1."""
    effects, best_rule, min_cost = get_row(task.effects, operator), -1, math.inf
    if len(effects) and effects[-1] & 1:
        candidates = get_row(task.achievers, effects[-1] >> 1)[:MAX_CANDIDATES]
        relaxation.work[0] += 2 * len(candidates)
        for rule in candidates:
            is_usable = rule < task.operator_count and relaxation.initial_counts[rule] > 0
            if is_usable and task.costs[rule] < min_cost and are_true(state, get_row(task.preconditions, rule)):
                best_rule, min_cost = rule, task.costs[rule]
    return best_rule
