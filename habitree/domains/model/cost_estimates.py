"""Cost estimates from execution statistics, which scale the durations and costs that the domain declares."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from habitree.domains.logic.state import Atom, Call
from habitree.domains.model.actions import Prediction, Step


class CostEstimate(NamedTuple):
    """The expected cost of one successful execution.

    Attributes:
        attempt_count: The number of attempts.
        time_factor: The total time of those attempts, as a multiple of the declared duration.
    """

    attempt_count: float = 1.0
    time_factor: float = 1.0


DECLARED_ESTIMATE = CostEstimate()


def get_group_key(step: Step) -> Atom:
    """Return the key of the group of `step`, which consists of the calls of one action by the same agents."""
    return step.call[0], *step.agents


@dataclass(frozen=True)
class CostEstimates:
    """Cost estimates `by_call`, and `by_group` for the calls that have no estimate of their own."""

    by_call: Mapping[Call, CostEstimate] = field(default_factory=dict)
    by_group: Mapping[Atom, CostEstimate] = field(default_factory=dict)

    @cached_property
    def action_names(self) -> frozenset[str]:
        """The names of the actions that have an estimate."""
        return frozenset(call[0] for call in (*self.by_call, *self.by_group))

    @cached_property
    def min_cost_factor(self) -> float:
        """A lower bound on the ratio of any step's estimated cost to its declared cost."""
        return min([1.0, *(estimate.time_factor for estimate in (*self.by_call.values(), *self.by_group.values()))])

    def get_estimate(self, step: Step) -> CostEstimate:
        """Return the estimate for `step`, or else for its group, or else `DECLARED_ESTIMATE`."""
        return self.by_call.get(step.call) or self.by_group.get(get_group_key(step), DECLARED_ESTIMATE)

    def adjust_prediction(self, step: Step, declared: Prediction) -> Prediction:
        """Return the `declared` prediction of `step`, with its duration and cost scaled by the estimate.

        An explicit cost is incurred at each attempt; otherwise the cost is the time. If the declared cost is zero, each
        failed attempt costs the declared duration, or 1 if that is zero too.
        """
        attempt_count, time_factor = self.get_estimate(step)
        retry_cost = (attempt_count - 1) * (declared.duration or 1.0)
        cost = declared.cost * (attempt_count if step.action.cost else time_factor) or retry_cost
        return declared._replace(duration=declared.duration * time_factor, cost=cost)
