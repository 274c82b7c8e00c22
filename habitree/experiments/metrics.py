"""The metrics of an experiment, computed over a sequence of decisions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import accumulate
from typing import NamedTuple

from habitree.domains.logic.state import Call

BASIC_METRICS = ("reward", "reward a decision", "effort", "effort a decision")
REWARD_RATIO, REGRET, RECOVERY = OPTIMUM_METRICS = "reward against the best", "regret", "decisions to recover"
EXPERT_SHARE_PREFIX, ACTION_RATE_PREFIX = "share of ", "rate of "
RECOVERY_FRACTION, RECOVERY_WINDOW = 0.8, 100  # recovery: this fraction of the optimal reward, over so many decisions

MetricValues = dict[str, float]
"""Values by metric name."""


class DecisionRow(NamedTuple):
    """One decision. `optimal_reward` is the optimal policy's expected reward for it, if that is known."""

    action: Call
    expert: str
    reward: float
    effort: int
    episode: int
    optimal_reward: float | None = None


class Direction(Enum):
    """Which values of a metric are better. The value is the sign that sorts them first."""

    MAXIMIZE = -1
    MINIMIZE = 1


@dataclass(frozen=True)
class Metric:
    """How the values of a metric are ranked and displayed."""

    direction: Direction = Direction.MAXIMIZE
    is_percentage: bool = False
    is_logarithmic: bool = False
    is_expert_share: bool = False


_METRICS = {
    **dict.fromkeys(("effort", "effort a decision"), Metric(Direction.MINIMIZE, is_logarithmic=True)),
    **dict.fromkeys((REGRET, RECOVERY), Metric(Direction.MINIMIZE)),
    REWARD_RATIO: Metric(is_percentage=True),
}


def get_metric(name: str) -> Metric:
    """Return the metric called `name`. Rewards and action rates have the default properties."""
    is_share = name.startswith(EXPERT_SHARE_PREFIX)
    return _METRICS.get(name) or Metric(is_percentage=is_share, is_expert_share=is_share)


def compute_metrics(
    rows: Sequence[DecisionRow], experts: Sequence[str], actions: Sequence[str], optimal_rate: float | None = None
) -> MetricValues:
    """Compute all metrics over `rows`.

    Args:
        rows: At least one decision.
        experts: The experts whose shares of the decisions are measured.
        actions: The action names whose rates are measured.
        optimal_rate: The optimal reward per decision. It replaces each row's `optimal_reward`.

    Returns:
        The values by metric name. Those that compare with the optimal policy are included if its reward is known.
    """
    calls, row_experts, rewards, efforts, _, optimal_rewards = zip(*rows, strict=True)
    action_counts, row_count, reward, effort = Counter(call[0] for call in calls), len(rows), sum(rewards), sum(efforts)
    measures = {
        **dict(zip(BASIC_METRICS, (reward, reward / row_count, effort, effort / row_count), strict=True)),
        **{EXPERT_SHARE_PREFIX + expert: row_experts.count(expert) / row_count for expert in experts},
        **{ACTION_RATE_PREFIX + action: action_counts[action] / row_count for action in actions},
    }
    optimal_rewards = optimal_rewards if optimal_rate is None else (optimal_rate,) * row_count
    if optimal_rewards[0] is not None:
        measures[REGRET] = (optimal_total := sum(optimal_rewards)) - reward
        if optimal_total > 0:  # a ratio to a negative total has no meaning
            measures |= {
                REWARD_RATIO: reward / optimal_total,
                RECOVERY: compute_recovery_time(rewards, optimal_rewards),
            }
    return measures


def compute_recovery_time(rewards: Sequence[float], optimal_rewards: Sequence[float]) -> int:
    """Return the number of decisions until recovery, or `len(rewards)` if there is none.

    Recovery is the first positive reward after which the next RECOVERY_WINDOW decisions earn RECOVERY_FRACTION of
    their `optimal_rewards`.
    """
    pairs = zip(rewards, optimal_rewards, strict=True)
    surplus = list(accumulate(reward - RECOVERY_FRACTION * optimal for reward, optimal in pairs))
    for index in range(len(rewards) - RECOVERY_WINDOW):
        if rewards[index] > 0 and surplus[index + RECOVERY_WINDOW] >= surplus[index]:
            return index + 1
    return len(rewards)
