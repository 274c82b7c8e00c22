"""Statistics that are pooled over all states and contexts, from which the priors are estimated (empirical Bayes)."""

from collections.abc import Hashable

import numpy as np

from habitree.decision.mdp import outcome_statistics as stats
from habitree.decision.mdp.incremental_backup import NO_INDEX, Graph
from habitree.decision.mdp.kernels import Array, grow_array, inline_kernel
from habitree.decision.mdp.transition_model import get_outcome_span
from habitree.decision.model_based.hyperparameters import PRIOR_COUNT

MAX_RELATED_ACTIONS = 64  # bounds the table of relations, whose size is quadratic

TOTAL_FIELDS = (  # these names, and those of ACTION and RELATION, are columns of the file format
    "step_count",
    "terminal_count",
    "reward_mean",
    "reward_square_sum",  # of the deviations from `reward_mean`
    "reward_deviation",  # the highest standard deviation so far
    "idle_reward",  # the highest non-positive reward of a non-terminal step, or -inf
    "noise_count",
    "noise_square_sum",  # of the deviations of rewards from the mean of their outcome
    "first_count",
    "first_reward_sum",  # of the first execution of each pair
    "outcome_discoveries",  # repeated executions that had a new outcome
    "outcome_exposure",  # their expected number per unit of `concentration`
    "concentration",  # α: after n executions, an action has a new outcome with probability α / (n + α)
    "successor_discoveries",  # new outcomes that were new successors of their state
    "successor_exposure",
    "successor_concentration",  # θ: after k outcomes in a state, the next is a new successor with θ / (k + θ)
    "longest_absence",  # of an action that returned before it was withdrawn
)
TOTALS = np.dtype([(name, "f8") for name in TOTAL_FIELDS])
ACTION = np.dtype([("first_count", "f8"), ("first_reward_sum", "f8")])
RELATION = np.dtype([(f"{name}_{part}", "f8") for name in ("similarity", "reversal") for part in ("count", "sum")])


class PooledStatistics:
    """The records from which the priors are estimated.

    Attributes:
        action_ids: The ID of each action, from 1.
        totals: One `TOTALS` record.
        actions: An `ACTION` record for each action ID.
        relations: A `RELATION` record for each two of the first action IDs. The similarity is the excess probability
            that they have the same outcome in a state, and the reversal the probability that one undoes the other.
    """

    def __init__(self) -> None:
        self.action_ids: dict[Hashable, int] = {}
        self.totals: Array = np.zeros(1, TOTALS)
        self.totals["concentration"] = self.totals["successor_concentration"] = PRIOR_COUNT
        self.totals["idle_reward"], self.totals["longest_absence"] = -np.inf, 1
        self.actions: Array = np.zeros(8, ACTION)
        self.relations: Array = np.zeros((MAX_RELATED_ACTIONS, MAX_RELATED_ACTIONS), RELATION)

    def get_action_id(self, action: Hashable) -> int:
        """Return the ID of `action`, assigning one if it is new."""
        action_id = self.action_ids.setdefault(action, len(self.action_ids) + 1)
        if action_id == len(self.actions):
            self.actions = grow_array(self.actions, action_id + 1)
        return action_id


@inline_kernel
def find_outcome(graph: Graph, row: int, column: int, target: int) -> int:
    """Return the index of the outcome `target` of the pair (`row`, `column`), or NO_INDEX if it has no weight."""
    start, end = get_outcome_span(graph, row, column)
    for outcome in range(start, end):
        if graph.targets[outcome] == target and graph.probabilities[outcome] > 0:
            return outcome
    return NO_INDEX


@inline_kernel
def estimate_noise_variance(totals: Array) -> float:
    """Return the variance of a reward given its outcome. The prior is that all variation of rewards is noise."""
    total = totals[0]
    return (total.noise_square_sum + total.reward_deviation**2) / (total.noise_count + 1)  # type: ignore[no-any-return]


@inline_kernel
def record_reward(totals: Array, statistics: Array, outcome: int, reward: float, terminated: bool) -> None:
    """Add `reward` to `totals`. `outcome` is the index of the transition in `statistics`, or NO_INDEX if it is new."""
    total = totals[0]
    deviation = reward - total.reward_mean
    total.step_count, total.terminal_count = total.step_count + 1, total.terminal_count + terminated
    total.reward_mean += deviation / total.step_count
    total.reward_square_sum += deviation * (reward - total.reward_mean)
    total.reward_deviation = max(total.reward_deviation, np.sqrt(total.reward_square_sum / total.step_count))
    if reward <= 0 and not terminated:
        total.idle_reward = max(total.idle_reward, reward)
    count = 0.0 if outcome == NO_INDEX else statistics[outcome, stats.SAMPLE_COUNT]
    if count > 0:
        total.noise_square_sum += (reward - statistics[outcome, stats.REWARD]) ** 2 * count / (count + 1)
        total.noise_count += 1


@inline_kernel
def record_discovery(totals: Array, graph: Graph, count: float, row: int, target: int, is_new: bool) -> None:
    """Update the two concentrations with a transition, which `is_new` or not, of a pair with the weight `count`."""
    total = totals[0]
    if count > 0:
        total.outcome_discoveries += is_new
        total.outcome_exposure += 1 / (count + total.concentration)
        total.concentration = (total.outcome_discoveries + PRIOR_COUNT) / (total.outcome_exposure + 1)
    outcome_count, is_known_successor = 0, target == row
    for column in range(graph.rewards.shape[1] if is_new else 0):
        start, end = get_outcome_span(graph, row, column)
        for outcome in range(start, end):
            if graph.probabilities[outcome] > 0:
                outcome_count += 1
                is_known_successor |= graph.targets[outcome] == target
    if outcome_count:
        total.successor_discoveries += not is_known_successor
        total.successor_exposure += 1 / (outcome_count + total.successor_concentration)
        total.successor_concentration = (total.successor_discoveries + PRIOR_COUNT) / (total.successor_exposure + 1)


@inline_kernel
def record_relations(relations: Array, graph: Graph, pairs: Array, row: int, column: int, target: int) -> None:
    """Relate the action of a transition to the other tried actions of `row`, and to those of `target`."""
    action_id, probability_sum, tried_count = pairs[row, column].action_id, 0.0, 0
    if action_id >= MAX_RELATED_ACTIONS:
        return
    for other in range(pairs.shape[1]):
        if other != column and pairs[row, other].execution_count:
            probability_sum, tried_count = (
                probability_sum + _get_probability(graph, row, other, target),
                tried_count + 1,
            )
    for other in range(pairs.shape[1]):
        sibling, reverse = pairs[row, other], pairs[target, other]
        if tried_count > 1 and other != column and sibling.execution_count and sibling.action_id < len(relations):
            excess = _get_probability(graph, row, other, target) - probability_sum / tried_count
            relation = relations[min(action_id, sibling.action_id), max(action_id, sibling.action_id)]
            relation.similarity_count, relation.similarity_sum = (
                relation.similarity_count + 1,
                relation.similarity_sum + excess,
            )
        if target != row and reverse.execution_count and reverse.action_id < len(relations):
            relation = relations[min(action_id, reverse.action_id), max(action_id, reverse.action_id)]
            relation.reversal_count += 1
            relation.reversal_sum += _get_probability(graph, target, other, row)


@inline_kernel
def estimate_relation(relations: Array, first_id: int, second_id: int) -> tuple[float, float]:
    """Return the similarity of two actions, and the probability that one undoes the other."""
    if max(first_id, second_id) >= len(relations):
        return 0.0, 0.0
    relation = relations[min(first_id, second_id), max(first_id, second_id)]
    similarity = relation.similarity_sum / (relation.similarity_count + PRIOR_COUNT)
    return similarity, relation.reversal_sum / (relation.reversal_count + 2)


@inline_kernel
def _get_probability(graph: Graph, row: int, column: int, target: int) -> float:
    outcome = find_outcome(graph, row, column, target)
    return 0.0 if outcome == NO_INDEX else graph.probabilities[outcome]
