"""The prior under which the `model` expert plans, derived from the pooled statistics.

Its reference is the pooled model: a single state with the mean reward and the termination rate of all steps. The mean
and the standard deviation of that model's return give the origin and the unit of optimism, so that neither the scale
of rewards nor, in a continuing task, their offset affects a decision.
"""

import numpy as np

from habitree.decision.mdp.kernels import Array, inline_kernel, no_alloc_kernel
from habitree.decision.model_based.hyperparameters import (
    GROWTH_EXPONENT,
    MAX_GROWTH,
    NOVELTY_SCALE,
    OPTIMISM,
    PRIOR_COUNT,
    RESOLUTION,
    STAGNATION_SCALE,
)
from habitree.decision.model_based.pooled_statistics import estimate_noise_variance

ROUNDING_ERROR = 1e-9  # a smaller relative difference between rewards or values is ignored

PRIOR = np.dtype(
    [
        ("gamma", "f8"),
        ("may_explore", "?"),
        ("has_state_bonus", "?"),
        ("has_action_bonus", "?"),
        ("generalizes", "?"),  # whether actions and outcomes share evidence
        ("baseline", "f8"),  # the value of the pooled model or, without exploration, of idling forever
        ("value_scale", "f8"),  # the standard deviation of the pooled model's return
        ("bonus", "f8"),  # the assumed excess of an unknown state's value over `baseline`
        ("novelty_count", "f8"),  # an action's novelty is exp(-execution count / `novelty_count`)
        ("concentration", "f8"),
        ("successor_concentration", "f8"),
        ("noise_variance", "f8"),
        ("first_reward", "f8"),  # the mean of the first executions of all pairs
    ],
    align=True,
)


@inline_kernel
def _estimate_optimism(prior: Array, totals: Array, progress: Array) -> tuple[float, float, float, float]:
    """Return the current estimates of `baseline`, `value_scale`, `bonus` and `novelty_count`."""
    gamma, total, context = prior[0].gamma, totals[0], progress[0]
    termination = total.terminal_count / max(total.step_count, 1.0)
    horizon = 1 / (1 - gamma * (1 - termination))
    baseline = total.reward_mean * horizon
    scale = np.sqrt((total.reward_deviation**2 + termination * baseline**2) / (1 - gamma**2 * (1 - termination)))
    if scale <= ROUNDING_ERROR * abs(baseline):  # all rewards are equal, so any unit gives the same decisions
        scale = abs(baseline) if baseline else 1.0
    if not prior[0].may_explore:
        return total.idle_reward / (1 - gamma) if total.idle_reward > -np.inf else 0.0, scale, 0.0, 1.0
    steps_per_pair = context.step_count / max(context.pair_count, 1.0)
    growth = min(
        (steps_per_pair / (2**0.5 + context.stagnation_count / STAGNATION_SCALE) ** 2) ** GROWTH_EXPONENT, MAX_GROWTH
    )
    unit = scale / np.sqrt(max(total.concentration, 1 / PRIOR_COUNT))  # a deterministic outcome is cheaper to learn
    unit += np.sqrt(estimate_noise_variance(totals)) * horizon
    novelty_count = NOVELTY_SCALE * total.concentration * np.sqrt(PRIOR_COUNT + steps_per_pair)
    return baseline, scale, OPTIMISM * unit * (1 + growth) * prior[0].has_state_bonus, novelty_count


@inline_kernel
def is_prior_outdated(prior: Array, totals: Array, progress: Array) -> bool:
    """Return whether the estimates have moved from `prior` by more than RESOLUTION."""
    old, (baseline, scale, bonus, novelty_count) = prior[0], _estimate_optimism(prior, totals, progress)
    if not old.may_explore:
        return baseline != old.baseline or scale < RESOLUTION * old.value_scale  # type: ignore[no-any-return]
    if not old.has_state_bonus:
        return abs(baseline - old.baseline) > RESOLUTION * min(scale, old.value_scale)  # type: ignore[no-any-return]
    has_moved = abs(baseline + bonus - old.baseline - old.bonus) > RESOLUTION * min(bonus, old.bonus)
    return has_moved or abs(novelty_count - old.novelty_count) > RESOLUTION * min(novelty_count, old.novelty_count)  # type: ignore[no-any-return]


@no_alloc_kernel
def update_prior(prior: Array, totals: Array, progress: Array) -> bool:
    """Set `prior` to the current estimates. Return whether values converge faster from `baseline` than as they are."""
    record, total = prior[0], totals[0]
    old_baseline, old_span = record.baseline, record.bonus
    record.baseline, record.value_scale, record.bonus, record.novelty_count = _estimate_optimism(
        prior, totals, progress
    )
    record.concentration, record.successor_concentration = total.concentration, total.successor_concentration
    record.noise_variance = estimate_noise_variance(totals) * record.generalizes
    record.first_reward = total.first_reward_sum / max(total.first_count, 1.0)
    return record.bonus < RESOLUTION * old_span or abs(record.baseline - old_baseline) > old_span  # type: ignore[no-any-return]
