"""The kernels that update a context's records and the pooled statistics from one transition."""

from habitree.decision.mdp.incremental_backup import NO_INDEX, Graph, UpdateQueue, enqueue_state
from habitree.decision.mdp.kernels import Array, kernel, no_alloc_kernel
from habitree.decision.mdp.transition_model import get_outcome_span
from habitree.decision.model_based.change_detection import detect_change
from habitree.decision.model_based.hyperparameters import MIN_REVERSAL_PROBABILITY, PRIOR_COUNT, REVERSAL_WEIGHT
from habitree.decision.model_based.pooled_statistics import (
    estimate_relation,
    find_outcome,
    record_discovery,
    record_relations,
    record_reward,
)
from habitree.decision.model_based.prior import is_prior_outdated


@no_alloc_kernel
def observe_transition(
    graph: Graph, queue: UpdateQueue, statistics: Array, pair_counts: Array, pairs: Array, states: Array,
    progress: Array, totals: Array, actions: Array, relations: Array, prior: Array,
    row: int, column: int, reward: float, target: int, detects_changes: bool,
) -> tuple[int, bool, bool]:  # fmt: skip
    """Record a transition everywhere but in the outcome statistics, unless it reveals a change.

    Returns:
        The result of `detect_change`, whether `prior` is outdated, and whether the transition is one of the first of
        its pair.
    """
    pair, arrival, context = pairs[row, column], states[target], progress[0]
    if not pair.execution_count:  # inferred outcomes give way to observed ones
        start, end = get_outcome_span(graph, row, column)
        for outcome in range(start, end):
            graph.probabilities[outcome] = 0.0
            for field in range(statistics.shape[1]):
                statistics[outcome, field] = 0.0
        pair_counts[row, column] = 0.0
        totals[0].first_count += 1
        totals[0].first_reward_sum += reward
        actions[pair.action_id].first_count += 1
        actions[pair.action_id].first_reward_sum += reward
    elif detects_changes:
        outcome = detect_change(graph, statistics, pair_counts, states, totals, row, column, reward, target)
        if outcome != NO_INDEX:
            return outcome, True, False
    outcome, is_early = find_outcome(graph, row, column, target), pair.execution_count < PRIOR_COUNT
    record_reward(totals, statistics, outcome, reward, arrival.is_terminal)
    record_discovery(totals, graph, pair_counts[row, column], row, target, outcome == NO_INDEX)
    if is_early and not arrival.is_terminal:
        record_relations(relations, graph, pairs, row, column, target)
    context.step_count, context.stagnation_count = (
        context.step_count + 1,
        context.stagnation_count + (outcome == NO_INDEX),
    )
    pair.execution_count, pair.is_current, states[row].executed_column = pair.execution_count + 1, False, column
    arrival.arrival_count, arrival.absence_score = arrival.arrival_count + 1, 0.0
    arrival.arrival_reward += (reward - arrival.arrival_reward) / arrival.arrival_count
    if arrival.is_unverified:
        enqueue_state(queue, target)
    arrival.is_unverified = states[row].is_unverified = False
    return NO_INDEX, is_prior_outdated(prior, totals, progress), is_early


@kernel
def infer_reversals(
    pairs: Array, relations: Array, action_id: int, row: int, columns: Array
) -> list[tuple[int, float]]:
    """Return the column and the weight of each untried action in `columns` of `row` that may undo `action_id`."""
    reversals = []
    for column in columns:
        probability = estimate_relation(relations, action_id, pairs[row, column].action_id)[1]
        if probability > MIN_REVERSAL_PROBABILITY and not pairs[row, column].execution_count:
            reversals.append((column, REVERSAL_WEIGHT * probability))
    return reversals
