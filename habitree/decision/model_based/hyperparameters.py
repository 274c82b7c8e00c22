"""The tuned constants of the `model` expert. They are not user settings, and none has the unit of a reward.

numba compiles them into the kernels, so delete `__pycache__` after an edit.
"""

PRIOR_COUNT = 4.0
"""The number of observations that the prior of each pooled estimate counts as."""

OPTIMISM = 1.5
"""The initial exploration bonus, in standard deviations of a return."""
GROWTH_EXPONENT = 3
"""The bonus grows with this power of the step count per state-action pair."""
MAX_GROWTH = 1e6
"""The upper bound of that growth: the largest assumed ratio of an undiscovered reward to the known ones."""
STAGNATION_SCALE = 18.0
"""The stagnation count that slows that growth markedly."""
NOVELTY_SCALE = 0.15
"""The execution count over which an action's novelty decays, per unit of concentration and of √(steps per pair)."""
CONFIDENCE_VISITS = 12.0
"""The number of visits to a state that add one variance to the square of its confidence radius."""

SIMILARITY_WEIGHT = 3.5
"""The coefficient by which an action's expected value follows the values of similar actions in the same state."""
REVERSAL_WEIGHT = 0.7
"""The number of executions that a certain reverse transition counts as, until its action is tried."""
MIN_REVERSAL_PROBABILITY = 0.25
"""The probability above which one action is assumed to undo another."""

RESOLUTION = 0.3
"""The relative change of a pooled estimate that causes replanning, and of a reward that can count as a change."""
FALSE_ALARM_SCALE = 100.0
"""After t steps, a change needs a likelihood ratio above FALSE_ALARM_SCALE (FALSE_ALARM_SCALE + t)."""
