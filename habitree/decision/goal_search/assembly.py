"""Packs ground operators and axioms into the arrays that the kernels read."""

from collections.abc import Sequence

import numpy as np

from habitree.decision.goal_search.conditions import ConditionGrounder, Pairs, concatenate_pairs
from habitree.decision.goal_search.operators import OperatorGroup
from habitree.decision.goal_search.successors import FALSE, TRUE, TaskArrays
from habitree.decision.mdp.kernels import Array

TIE_BREAKING_WEIGHT = 1 / 32  # less than the resolution of the FF heuristic


def assemble_task(groups: Sequence[OperatorGroup], grounder: ConditionGrounder, is_exact: bool) -> TaskArrays:
    """Return the arrays of the operators of `groups`, in order, and of the axioms of `grounder`.

    Args:
        groups: The operators.
        grounder: The grounder of their conditions.
        is_exact: If False, derived propositions may be true wrongly, so that they must block no axiom.
    """
    precondition_parts, effect_parts, condition_parts, operator_count = [], [], [], 0
    for group in groups:
        precondition_parts.append(Pairs(group.preconditions.rows + operator_count, group.preconditions.propositions))
        for rows, atoms, conditions, is_addition in group.effects:
            effect_parts.append(Pairs(rows + operator_count, 2 * atoms + is_addition))
            condition_parts.append(conditions)
        operator_count += len(group.costs)
    operators, codes = concatenate_pairs(effect_parts)
    order = np.argsort(2 * operators + (codes & 1), kind="stable")
    operators, codes, conditions = operators[order], codes[order], _concatenate_arrays(condition_parts)[order]
    is_conditional = conditions != TRUE
    added = np.where(codes & 1, codes >> 1, grounder.negations[codes >> 1])
    is_direct = (added != FALSE) & ~is_conditional
    addition_parts, rule_count = [Pairs(operators[is_direct], added[is_direct])], operator_count
    for heads, bodies, _ in grounder.axioms:
        precondition_parts.append(Pairs(bodies.rows + rule_count, bodies.propositions))
        addition_parts.append(Pairs(np.arange(len(heads)) + rule_count, heads))
        rule_count += len(heads)

    # A conditional effect is a free rule that requires its condition, and a marker that only its operator adds.
    is_indirect = (added != FALSE) & is_conditional
    owners, owner_indices = np.unique(operators[is_indirect], return_inverse=True)
    markers, rules = grounder.proposition_count + np.arange(len(owners)), rule_count + np.arange(len(owner_indices))
    precondition_parts += [Pairs(rules, conditions[is_indirect]), Pairs(rules, markers[owner_indices])]
    addition_parts += [Pairs(owners, markers), Pairs(rules, added[is_indirect])]
    rule_count, proposition_count = rule_count + len(rules), grounder.proposition_count + len(owners)

    required = concatenate_pairs(precondition_parts)
    unconditional = np.flatnonzero(np.bincount(required.rows, minlength=rule_count) == 0)
    required = concatenate_pairs([required, Pairs(unconditional, np.full_like(unconditional, TRUE))])
    additions = concatenate_pairs(addition_parts)
    preconditions = build_adjacency(*required, rule_count)
    consumer_counts = np.bincount(required.propositions, minlength=proposition_count)
    negations = np.pad(grounder.negations, (0, proposition_count - len(grounder.negations))).astype(np.uint32)
    removed = np.where(codes & 1, negations[codes >> 1], codes >> 1)
    damage = np.bincount(operators, consumer_counts[removed] * (removed != FALSE), rule_count)
    is_consumed = _contain_pairs(preconditions, operators, removed)
    costs = np.pad(np.concatenate([[], *(group.costs for group in groups)]), (0, rule_count - operator_count))
    is_operator = np.arange(rule_count) < operator_count
    weights = np.round(8 + 8 * costs / compute_mean_cost(costs[:operator_count])) / 16
    weights += TIE_BREAKING_WEIGHT * damage / (1 + damage.max(initial=0))
    blockers = _concatenate_arrays([axioms.blockers for axioms in grounder.axioms])
    return TaskArrays(
        preconditions=preconditions,
        additions=build_adjacency(*additions, rule_count),
        consumers=build_adjacency(required.propositions, required.rows, proposition_count),
        achievers=build_adjacency(additions.propositions, additions.rows, proposition_count),
        watchers=_build_watchers(preconditions, operator_count, consumer_counts),
        effects=build_adjacency(operators, codes, operator_count),
        effect_conditions=np.pad(conditions, (operator_count + 1, 0), constant_values=TRUE),
        is_triggered=np.empty(operator_count + 1 + len(codes), bool),
        negations=negations,
        blockers=blockers if is_exact else np.full_like(blockers, FALSE),
        costs=costs,
        weights=weights * is_operator,
        is_nondestructive=is_operator & (damage == np.bincount(operators, is_consumed, rule_count)),
        stack=np.empty(proposition_count, np.uint32),
        operator_count=operator_count,
    )


def compute_mean_cost(costs: Array) -> float:
    """Return the mean of `costs`, or 1 if none is positive."""
    return float(costs.mean()) if costs.any() else 1.0


def _concatenate_arrays(arrays: Sequence[Array]) -> Array:
    return np.concatenate([np.zeros(0, np.int32), *arrays]).astype(np.uint32)


def build_adjacency(rows: Array, values: Array, row_count: int) -> Array:
    """Return the adjacency list in which each of `rows` contains the corresponding one of `values`."""
    starts = row_count + 1 + np.bincount(rows + 1, minlength=row_count + 1).cumsum()
    return _concatenate_arrays([starts, values[np.argsort(rows, kind="stable")]])


def _contain_pairs(adjacency: Array, rows: Array, values: Array) -> Array:
    """Return whether each of `values` is in the corresponding one of the `rows` of `adjacency`, which are not empty."""
    is_found, pending, indices = np.zeros(len(rows), bool), np.arange(len(rows)), adjacency[rows]
    while len(pending):
        is_found[pending] |= adjacency[indices] == values[pending]
        has_more = indices + 1 < adjacency[rows[pending] + 1]
        pending, indices = pending[has_more], indices[has_more] + 1
    return is_found


def _build_watchers(preconditions: Array, operator_count: int, consumer_counts: Array) -> Array:
    """List each operator under the precondition with the fewest consumers."""
    propositions = preconditions[preconditions[0] : preconditions[operator_count]].astype(np.int64)
    keys = consumer_counts[propositions] << 32 | propositions
    watched = np.minimum.reduceat(keys, (preconditions[:operator_count] - preconditions[0]).astype(int)) & 0xFFFFFFFF
    return build_adjacency(watched, np.arange(operator_count), len(consumer_counts))
