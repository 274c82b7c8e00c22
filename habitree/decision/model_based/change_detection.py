"""Change detection: sequential tests that distinguish a change of the world's dynamics from noise.

Each test accumulates a log likelihood ratio. Its threshold rises with the step count, so a long run has hardly more
false alarms than a short one.
"""

import numpy as np

from habitree.decision.mdp import outcome_statistics as stats
from habitree.decision.mdp.incremental_backup import NO_INDEX, Graph
from habitree.decision.mdp.kernels import Array, inline_kernel
from habitree.decision.mdp.transition_model import get_outcome_span
from habitree.decision.model_based.hyperparameters import FALSE_ALARM_SCALE, RESOLUTION
from habitree.decision.model_based.prior import ROUNDING_ERROR


@inline_kernel
def detect_change(
    graph: Graph, statistics: Array, pair_counts: Array, states: Array, totals: Array,
    row: int, column: int, reward: float, target: int,
) -> int:  # fmt: skip
    """Test a transition before it is recorded. Return the outcome that has vanished or changed reward, or NO_INDEX.

    An outcome's ABSENCE_SCORE is the negative log predictive probability of its current run of absences.
    """
    (start, end), total, changed_outcome = get_outcome_span(graph, row, column), totals[0], NO_INDEX
    threshold = np.log(FALSE_ALARM_SCALE * (FALSE_ALARM_SCALE + total.step_count))
    for outcome in range(start, end):
        entry = statistics[outcome]
        if graph.targets[outcome] != target:
            evidence = -np.log1p(-entry[stats.WEIGHT] / (pair_counts[row, column] + total.concentration))
            entry[stats.ABSENCE_SCORE] += evidence
            if states[graph.targets[outcome]].is_terminal and entry[stats.SAMPLE_COUNT] > 1:  # seen in this context
                states[graph.targets[outcome]].absence_score += evidence
            score = max(entry[stats.ABSENCE_SCORE], states[graph.targets[outcome]].absence_score) if evidence else 0.0
        else:
            entry[stats.ABSENCE_SCORE] = 0.0
            score = _update_cusum(entry, states, target, reward, total.reward_deviation)
        if score > threshold:
            changed_outcome = outcome
    return changed_outcome


@inline_kernel
def _update_cusum(entry: Array, states: Array, target: int, reward: float, reward_deviation: float) -> float:
    """Add `reward` to the two-sided CUSUM test of the arrivals in `target`, and return the higher statistic.

    The residual z is standardised by a variance that includes `reward`. Its evidence is that of a Gaussian shift by one
    standard deviation, but at most log(1 + z²), which holds for any distribution by Cantelli's inequality.
    """
    count, mean, state = entry[stats.SAMPLE_COUNT], entry[stats.REWARD], states[target]
    residual = (reward - mean) * count / (count + 1)
    variance = (count * max(entry[stats.SQUARED_REWARD] - mean**2, 0.0) + residual * (reward - mean)) / (count + 1)
    variance += (RESOLUTION * reward_deviation) ** 2 / (count + 1) + (ROUNDING_ERROR * mean) ** 2
    z_score = residual / np.sqrt(variance) if residual and variance else 0.0
    state.rise_score = max(0.0, state.rise_score + min(z_score - 0.5, np.log1p(z_score**2)))
    state.fall_score = max(0.0, state.fall_score + min(-z_score - 0.5, np.log1p(z_score**2)))
    return max(state.rise_score, state.fall_score)  # type: ignore[no-any-return]
