"""Optimistic planning on the posterior mean model, by incremental backups.

After n executions, an action behaves like the mean of its state's actions with weight α / (n + α), and leads to an
unknown state with a probability, its novelty, that decays exponentially with n. An unknown state has the value
`baseline` + `bonus`. Planning propagates that optimism, so it attracts the robot from a distance. In the current state
only, an upper confidence bound is added.
"""

import numpy as np

from habitree.decision.mdp import outcome_statistics as stats
from habitree.decision.mdp.incremental_backup import HEAD, NO_INDEX, Graph, UpdateQueue, dequeue_state, enqueue_state
from habitree.decision.mdp.kernels import Array, inline_kernel, kernel, no_alloc_kernel, signed
from habitree.decision.mdp.transition_model import get_outcome_span
from habitree.decision.model_based.context_model import NO_ACTION_ID, WITHDRAWN
from habitree.decision.model_based.hyperparameters import CONFIDENCE_VISITS, PRIOR_COUNT, SIMILARITY_WEIGHT
from habitree.decision.model_based.pooled_statistics import estimate_relation, find_outcome
from habitree.decision.model_based.prior import ROUNDING_ERROR

StateMeans = tuple[float, float, float, float]
"""The mean `reward`, `future_value` and `self_loop` of a state's tried actions, and the count of their outcomes."""


@no_alloc_kernel
def run_backups(
    graph: Graph, queue: UpdateQueue, statistics: Array, pair_counts: Array, pairs: Array, states: Array, values: Array,
    actions: Array, prior: Array, tolerance: float, current_row: int, max_backups: int,
) -> int:  # fmt: skip
    """Back up `current_row` and the queued states, until `queue` is empty or `max_backups` is reached.

    A change of value is propagated if it exceeds `tolerance` times |R - (1 - γ) V|, the gain of one greedy step.

    Returns:
        The backup count.
    """
    backup_count, gamma = 0, prior[0].gamma
    enqueue_state(queue, current_row)
    while queue.header[HEAD] != NO_INDEX and backup_count < max_backups:
        row = dequeue_state(queue)
        state = states[row]
        if state.is_terminal:
            continue
        means, count = _back_up_pairs(graph, statistics, pair_counts, pairs, states, values, actions, prior, row, False)
        value, step_reward, greedy_column, executed_value, executed_loop = -np.inf, 0.0, 0, -np.inf, 0.0
        for column in range(pairs.shape[1]):
            if pairs[row, column].action_id != NO_ACTION_ID and pairs[row, column].absence_count < WITHDRAWN:
                q_value, self_loop, reward = _mix_with_prior(pair_counts, pairs, actions, prior, means, row, column)
                q_value /= 1 - gamma * self_loop  # the action is repeated until it leaves the state
                if q_value > value:
                    value, step_reward, greedy_column = q_value, reward, column
                if column == state.executed_column:
                    executed_value, executed_loop = q_value, self_loop
        if value == -np.inf or (state.is_unverified and prior[0].may_explore):
            value = max(value, prior[0].baseline + prior[0].bonus)
        values[row], backup_count = value, backup_count + count
        threshold = tolerance * abs(step_reward - (1 - gamma) * value) if means[3] else 0.0
        threshold += ROUNDING_ERROR * (tolerance * prior[0].value_scale + 1e-4 * abs(value))
        is_new_choice = greedy_column != state.greedy_column and greedy_column != state.executed_column
        if is_new_choice and (value - executed_value) * (1 - gamma * executed_loop) > threshold:
            state.is_revised, state.greedy_column = True, greedy_column
        if abs(value - state.propagated_value) > threshold:
            state.propagated_value = value
            _invalidate_predecessors(graph, queue, pairs, row)
    return backup_count


@no_alloc_kernel
def enqueue_all(queue: UpdateQueue, row_count: int) -> None:
    """Enqueue the first `row_count` rows."""
    for row in range(row_count):
        enqueue_state(queue, row)


@kernel
def score_actions(
    graph: Graph, statistics: Array, pair_counts: Array, pairs: Array, states: Array, values: Array,
    actions: Array, relations: Array, prior: Array, row: int, columns: Array,
) -> tuple[Array, int]:  # fmt: skip
    """Return the upper confidence bound of each action in `columns` for the state in `row`, and the backup count."""
    record, scores = prior[0], np.empty(len(columns))
    means, backup_count = _back_up_pairs(
        graph, statistics, pair_counts, pairs, states, values, actions, prior, row, True
    )
    stay_value = record.gamma * values[row]
    for index, column in enumerate(columns):
        q_value, self_loop, _ = _mix_with_prior(pair_counts, pairs, actions, prior, means, row, column)
        scores[index] = q_value + self_loop * stay_value
    states[row].is_revised, states[row].greedy_column = False, columns[scores.argmax()]
    if not record.may_explore:
        return scores, backup_count
    radius = _compute_confidence_radius(graph, statistics, pair_counts, pairs, states, values, prior, row)
    mean_value = means[0] + means[1] + means[2] * stay_value
    for index, column in enumerate(columns):
        action_id, shift = pairs[row, column].action_id, radius * record.has_action_bonus
        for other in range(min(pairs.shape[1], len(relations)) if record.generalizes else 0):
            pair, count = pairs[row, other], pair_counts[row, other]
            if other != column and count > 0:
                excess = pair.reward - _get_reward_offset(actions, prior, pair.action_id) - mean_value
                excess += pair.future_value + pair.self_loop * stay_value
                similarity = estimate_relation(relations, action_id, pair.action_id)[0]
                shift += SIMILARITY_WEIGHT * similarity * excess * count / (count + record.concentration)
        scores[index] += shift * record.concentration / (pair_counts[row, column] + record.concentration)
    return scores, backup_count


@inline_kernel
def _back_up_pairs(
    graph: Graph, statistics: Array, pair_counts: Array, pairs: Array, states: Array, values: Array,
    actions: Array, prior: Array, row: int, includes_current: bool,
) -> tuple[StateMeans, int]:  # fmt: skip
    """Recompute the cached values of the tried pairs of `row`. Return their means, and the backup count."""
    reward_sum = future_sum = self_loop_sum = outcome_count = 0.0
    tried_count = backup_count = 0
    for column in range(pairs.shape[1]):
        pair, (start, end) = pairs[row, column], get_outcome_span(graph, row, column)
        if not pair_counts[row, column] or pair.absence_count == WITHDRAWN:
            continue
        if includes_current or not pair.is_current:
            reward = future = self_loop = 0.0
            for outcome in range(start, end):
                probability, target = graph.probabilities[outcome], graph.targets[outcome]
                reward += probability * _estimate_reward(statistics, states, prior, outcome, signed(target))
                self_loop += probability if target == row else 0.0
                future += 0.0 if target == row else probability * values[target]
            pair.reward, pair.future_value, pair.self_loop = reward, prior[0].gamma * future, self_loop
            pair.is_current, backup_count = True, backup_count + 1
        reward_sum += pair.reward - _get_reward_offset(actions, prior, pair.action_id)
        future_sum, self_loop_sum = future_sum + pair.future_value, self_loop_sum + pair.self_loop
        tried_count, outcome_count = tried_count + 1, outcome_count + end - start
    divisor = max(tried_count, 1)
    return (reward_sum / divisor, future_sum / divisor, self_loop_sum / divisor, outcome_count), backup_count


@inline_kernel
def _estimate_reward(statistics: Array, states: Array, prior: Array, outcome: int, target: int) -> float:
    """Shrink the outcome's mean reward toward that of all arrivals in `target`, unless they differ significantly."""
    difference = statistics[outcome, stats.REWARD] - states[target].arrival_reward
    signal = difference**2 * statistics[outcome, stats.SAMPLE_COUNT]
    weight = signal / (signal + 2 * prior[0].noise_variance) if signal else 0.0
    return statistics[outcome, stats.REWARD] - (1 - weight) * difference  # type: ignore[no-any-return]


@inline_kernel
def _get_reward_offset(actions: Array, prior: Array, action_id: int) -> float:
    """Return by how much the action's reward exceeds that of other actions, over all states."""
    action = actions[action_id]
    return (action.first_reward_sum - action.first_count * prior[0].first_reward) / (action.first_count + PRIOR_COUNT)  # type: ignore[no-any-return]


@inline_kernel
def _mix_with_prior(
    pair_counts: Array, pairs: Array, actions: Array, prior: Array, means: StateMeans, row: int, column: int
) -> tuple[float, float, float]:
    """Return the pair's optimistic value without the self-loop's term, that self-loop's probability, and its reward."""
    record, pair, count = prior[0], pairs[row, column], pair_counts[row, column]
    if not record.may_explore:
        return (pair.reward + pair.future_value, pair.self_loop, pair.reward) if count else (-np.inf, 0.0, 0.0)
    weight = record.concentration / (count + record.concentration) if record.generalizes or not count else 0.0
    reward = weight * (means[0] + _get_reward_offset(actions, prior, pair.action_id)) + (1 - weight) * pair.reward
    value = reward + weight * means[1] + (1 - weight) * pair.future_value
    self_loop = weight * means[2] + (1 - weight) * pair.self_loop
    novelty = np.exp(-count / record.novelty_count) if record.has_state_bonus or not count else 0.0
    novelty *= record.successor_concentration / (record.successor_concentration + means[3])
    return (1 - novelty) * value + novelty * (record.baseline + record.bonus), (1 - novelty) * self_loop, reward


@inline_kernel
def _compute_confidence_radius(
    graph: Graph, statistics: Array, pair_counts: Array, pairs: Array, states: Array, values: Array, prior: Array,
    row: int,
) -> float:  # fmt: skip
    """Return a multiple of the spread of r + γ V(s') over the actions of `row`, which grows with the visit count.

    The spread is the mean of the standard deviation and of the best outcome's excess, which a rare outcome affects.
    """
    value_sum = square_sum = visit_count = tried_count = 0.0
    best_value = -np.inf
    for column in range(pairs.shape[1]):
        start, end = get_outcome_span(graph, row, column)
        visit_count += pairs[row, column].execution_count
        tried_count += pair_counts[row, column] > 0
        for outcome in range(start, end):
            target, probability = signed(graph.targets[outcome]), graph.probabilities[outcome]
            value = _estimate_reward(statistics, states, prior, outcome, target)
            value += prior[0].gamma * values[target] - values[row]
            noise_variance = statistics[outcome, stats.SQUARED_REWARD] - statistics[outcome, stats.REWARD] ** 2
            value_sum += probability * value
            square_sum += probability * (value**2 + max(noise_variance, 0.0))
            best_value = max(best_value, value) if probability else best_value
    if not tried_count:
        return 0.0
    mean = value_sum / tried_count
    spread = (np.sqrt(max(square_sum / tried_count - mean**2, 0.0)) + best_value - mean) / 2
    return spread * np.sqrt(2 + visit_count / CONFIDENCE_VISITS)  # type: ignore[no-any-return]


@inline_kernel
def _invalidate_predecessors(graph: Graph, queue: UpdateQueue, pairs: Array, target: int) -> None:
    edge = queue.first_edge[target]
    while edge != NO_INDEX:
        row, edge = signed(queue.edges[edge, 0]), queue.edges[edge, 1]
        for column in range(pairs.shape[1] if row != target else 0):
            if find_outcome(graph, row, column, target) != NO_INDEX:
                pairs[row, column].is_current = False
                enqueue_state(queue, row)
