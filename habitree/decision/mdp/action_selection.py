"""Action selection by softmax and epsilon-greedy, numerically stable at any temperature and magnitude of values."""

import numpy as np

from habitree.decision.mdp.kernels import Array, kernel, no_alloc_kernel

NEGLIGIBLE_RATIO = 1e-3  # of the best value's magnitude to the worst value's


@no_alloc_kernel
def apply_softmax(scores: Array, temperature: float, relative: bool, epsilon: float) -> None:
    """Convert action values to probabilities in place: P(a) = ε / A + (1 - ε) exp(Q(a) / τ) / Σ exp(Q(b) / τ).

    Args:
        scores: The action values, which are overwritten.
        temperature: τ. At 0, the best actions share the second term equally.
        relative: Whether τ is `temperature` times the magnitude of the best value, which makes it invariant to the
            reward scale. If the best value is negligible, τ is the magnitude of the worst; otherwise a cost-free
            no-op would stop all exploration.
        epsilon: ε, the probability of a uniformly random action.
    """
    best, worst, total = -np.inf, np.inf, 0.0
    for score in scores:
        best, worst = max(best, score), min(worst, score)
    tau = temperature * abs(best) if relative else temperature
    if relative and temperature > 0 and worst > -np.inf and abs(best) < -NEGLIGIBLE_RATIO * worst:
        tau = -worst
    for index, score in enumerate(scores):
        scores[index] = 1.0 if score == best else np.exp((score - best) / tau) if tau > 0 else 0.0
        total += scores[index]
    uniform_term, scale = epsilon / len(scores), (1 - epsilon) / total
    for index in range(len(scores)):
        scores[index] = uniform_term + scale * scores[index]


@kernel
def compute_probabilities(values: Array, temperature: float, relative: bool, epsilon: float) -> Array:
    """Return the selection probability of each action, given their `values`. See `apply_softmax`."""
    distribution = values.copy()
    apply_softmax(distribution, temperature, relative, epsilon)
    return distribution


@no_alloc_kernel
def sample_index(weights: Array, uniform_sample: float) -> int:
    """Return an index drawn in proportion to `weights`, given a sample from [0, 1). Zero weights are never drawn."""
    remainder, selected = 0.0, 0
    for weight in weights:
        remainder += weight
    remainder *= uniform_sample
    for index, weight in enumerate(weights):
        if weight > 0:
            remainder, selected = remainder - weight, index
            if remainder < 0:
                break
    return selected


@kernel
def select_action(values: Array, temperature: float, relative: bool, epsilon: float, uniform_sample: float) -> int:
    """Return the index of an action drawn from the distribution that `apply_softmax` gives for `values`."""
    return sample_index(compute_probabilities(values, temperature, relative, epsilon), uniform_sample)


@kernel
def compute_entropy(distribution: Array) -> float:
    """Return the entropy of `distribution` in bits: -Σ p log2 p."""
    total = 0.0
    for probability in distribution:
        total -= probability * np.log2(probability) if probability > 0 else 0.0
    return total
