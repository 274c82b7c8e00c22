"""Estimates which goals should be achieved before others, as the bottom of a stack is. It only guides the search."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache

import numpy as np

from habitree.decision.goal_search.assembly import build_adjacency
from habitree.decision.goal_search.successors import TaskArrays, get_row
from habitree.decision.mdp.kernels import Array

SAMPLE_SIZE = 8  # achievers that are examined for each proposition


def order_goals(task: TaskArrays, goals: list[int]) -> tuple[Array, Array]:
    """Return `goals` in a topological order, and the adjacency list from each index to those of its predecessors.

    A goal precedes another if it requires, within two steps, an atom that the other goal alone always deletes. The
    orderings in and after a cycle are dropped.
    """

    @cache
    def find_required(proposition: int) -> set[int]:
        return _intersect_achievers(task, proposition, lambda rule: get_row(task.preconditions, rule).tolist())

    def list_deleted(rule: int) -> list[int]:
        effects = get_row(task.effects, rule).tolist() if rule < task.operator_count else []
        return [effect >> 1 for effect in effects if not effect & 1]

    deleters: defaultdict[int, list[int]] = defaultdict(list)
    for goal in goals:
        for atom in _intersect_achievers(task, goal, list_deleted):
            deleters[atom].append(goal)
    successors: dict[int, set[int]] = {}
    predecessors: dict[int, list[int]] = {goal: [] for goal in goals}
    for goal in goals:
        required = find_required(goal).union(*map(find_required, find_required(goal)))
        successors[goal] = {deleters[atom][0] for atom in required if len(deleters[atom]) == 1} - {goal}
        for successor in successors[goal]:
            predecessors[successor].append(goal)
    open_counts = {goal: len(predecessors[goal]) for goal in goals}
    ordered = [goal for goal in goals if not open_counts[goal]]
    for goal in ordered:
        for successor in sorted(successors[goal]):
            open_counts[successor] -= 1
            if not open_counts[successor]:
                ordered.append(successor)
    indices = {goal: index for index, goal in enumerate(ordered)}
    edges = np.array([(indices[goal], indices[each]) for goal in ordered for each in predecessors[goal]], int).reshape(
        -1, 2
    )
    ordered += [goal for goal in goals if open_counts[goal]]
    return np.array(ordered, np.uint32), build_adjacency(edges[:, 0], edges[:, 1], len(goals))


def _intersect_achievers(task: TaskArrays, proposition: int, list_items: Callable[[int], list[int]]) -> set[int]:
    """Return the items that are common to a sample of the achievers of `proposition`."""
    rules = get_row(task.achievers, proposition)
    sample = [*rules[:: 1 + len(rules) // SAMPLE_SIZE].tolist(), *rules[-1:].tolist()]
    return set.intersection(*(set(list_items(rule)) for rule in sample)) if sample else set()
