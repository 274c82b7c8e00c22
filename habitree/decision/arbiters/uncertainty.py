"""Uncertainty-based arbiters, which use the variances of the experts' action values."""

import math
from collections.abc import Hashable, Mapping, Sequence

from habitree.common.errors import InputError
from habitree.decision.arbiters.base import Arbiter, Ask
from habitree.decision.arbiters.ensemble import ValuePooling
from habitree.decision.expert import Experience, Expert, Proposal, Setup, Situation
from habitree.decision.learners.model_based_base import ModelBased
from habitree.decision.mdp.action_selection import select_action
from habitree.decision.mdp.kernels import Array
from habitree.decision.value_expert import Valuer
from habitree.domains.learnt import Rows, Table, Tables

REWARD_RATE = 0.02


def _select_by_variance(
    experts: Mapping[str, Valuer], state: Hashable, actions: Sequence[Hashable]
) -> tuple[Array, Array, list[str]]:
    """Return, for each action, the value with the lowest variance, that variance, and the name of its expert."""
    (first_name, expert), *others = experts.items()
    values, variances = expert.values(state, actions).copy(), expert.variances(state, actions).copy()
    expert_names = [first_name] * len(actions)
    for name, expert in others:
        other_values, other_variances = expert.values(state, actions), expert.variances(state, actions)
        for index in (other_variances < variances).nonzero()[0].tolist():
            values[index], variances[index], expert_names[index] = other_values[index], other_variances[index], name
    return values, variances, expert_names


class Uncertainty(ValuePooling):
    """After Daw (2005): each action takes the value of the expert with the lowest variance for it.

    The action is sampled with the first expert's selection rule, and attributed to the expert that gave its value.
    """

    def __init__(self, setup: Setup, experts: Mapping[str, Expert]) -> None:
        super().__init__(setup, experts)
        self._valuers = self.valuers("variances")
        self._rule = next(iter(self._valuers.values())).selection_rule

    def decide(self, situation: Situation, ask: Ask) -> Proposal | None:
        if not (actions := situation.actions()):
            return None
        self._query_due_planners(situation, ask)
        values, _, expert_names = _select_by_variance(self._valuers, situation.state, actions)
        index = select_action(values, *self._rule, self.setup.random.random())
        return Proposal(expert_names[index], actions[index], "lowest variance of this action's value")


def compute_information_values(means: list[float], variances: list[float]) -> list[float]:
    """Return the value of perfect information of each action, from the `means` and `variances` of the action values.

    VPI = d Φ(d/σ) + σ φ(d/σ), where d is μ2 - μ1 for the best action, and μ - μ1 for the others.
    """
    if len(means) < 2:
        return [0.0] * len(means)
    *_, second, best = sorted(means)
    gains = []
    for mean, variance in zip(means, variances, strict=True):
        gap, deviation = (second if mean == best else mean) - best, math.sqrt(max(variance, 0.0))
        z = max(gap / deviation, -40.0) if deviation else -40.0
        gains.append(gap * math.erfc(-z / math.sqrt(2)) / 2 + deviation * math.exp(-z * z / 2) / math.sqrt(math.tau))
    return gains


class Vpi(Arbiter):
    """Keramati (2011): where the value of perfect information is at least τ R̄, a search replaces the habit's mean.

    R̄ ← 0.98 R̄ + 0.02 r, and τ is the duration of a search. The action is sampled with the habit's selection rule, and
    attributed to the planner if any search ran. With more experts, an action's value comes from the habit with the
    lowest variance, or from the first model that has tried the action.
    """

    storage_kind = "Vpi"
    _mean_reward = 0.0

    def __init__(self, setup: Setup, experts: Mapping[str, Expert]) -> None:
        super().__init__(setup, experts)
        valuers = self.valuers("variances")
        self._planners = {name: expert for name, expert in valuers.items() if isinstance(expert, ModelBased)}
        self._habits = {name: expert for name, expert in valuers.items() if name not in self._planners}
        if not (self._planners and self._habits):
            raise InputError("the vpi arbiter needs a model to search, and a learner such as habit")
        self._rule = next(iter(self._habits.values())).selection_rule

    def decide(self, situation: Situation, ask: Ask) -> Proposal | None:
        if not (actions := situation.actions()):
            return None
        values, variances, expert_names = _select_by_variance(self._habits, situation.state, actions)
        cost, planner_name = self.parameters.search_time * self._mean_reward, None
        for index, gain in enumerate(compute_information_values(values.tolist(), variances.tolist())):
            for name, planner in self._planners.items() if gain >= cost else ():
                value = planner.search_action_value(situation.state, actions[index], self.parameters.depth)
                if value is not None:
                    values[index], planner_name = value, name
                    break
        index = select_action(values, *self._rule, self.setup.random.random())
        if planner_name:
            return Proposal(planner_name, actions[index], "the value of information justified a search")
        return Proposal(expert_names[index], actions[index], "the value of information did not justify a search")

    def learn(self, experience: Experience) -> None:
        self._mean_reward += REWARD_RATE * (experience.reward - self._mean_reward)

    def remember(self) -> Tables:
        return {"reward": Table(("mean",), [(self._mean_reward,)])}

    def recall(self, rows: Rows) -> None:
        [(self._mean_reward,)] = rows["reward"] or [(0.0,)]
