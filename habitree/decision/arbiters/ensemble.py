"""The four ensemble methods of Wiering and van Hasselt (2008), which sample an action from all experts' outputs."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from functools import reduce

import numpy as np

from habitree.decision.arbiters.base import Arbiter, Ask
from habitree.decision.expert import Expert, Proposal, Setup, Situation
from habitree.decision.mdp.action_selection import compute_probabilities, sample_index
from habitree.decision.mdp.kernels import Array, kernel

FUSED = "fused"


class ValuePooling(Arbiter):
    """Base class of the arbiters that read the values of every expert.

    With `placement: before`, each planner is queried once in `plan_every` decisions, and its cached values are used in
    between.
    """

    placement = "after"
    _decision_count = 0

    def _query_due_planners(self, situation: Situation, ask: Ask) -> None:
        if not self.runs_after_experts:
            for offset, name in enumerate(name for name, expert in self.experts.items() if expert.plans):
                if (self._decision_count - offset) % self.parameters.plan_every == 0:
                    ask(name, situation)
            self._decision_count += 1


class Ensemble(ValuePooling):
    """Base class of the ensemble methods: samples an action in proportion to `compute_weights`."""

    def __init__(self, setup: Setup, experts: Mapping[str, Expert]) -> None:
        super().__init__(setup, experts)
        self._valuers = list(self.valuers("probabilities").values())

    def decide(self, situation: Situation, ask: Ask) -> Proposal | None:
        if not (actions := situation.actions()):
            return None
        self._query_due_planners(situation, ask)
        index = sample_index(self.compute_weights(situation.state, actions), self.setup.random.random())
        return Proposal(FUSED, actions[index], "sampled from the combined preferences of all experts")

    @abstractmethod
    def compute_weights(self, state: Hashable, actions: Sequence[Hashable]) -> Array:
        """Return the unnormalised probability of each of `actions` in `state`."""


class Majority(Ensemble):
    """Each expert votes for its best action, and splits its vote in a tie. Then a softmax of the votes."""

    def compute_weights(self, state: Hashable, actions: Sequence[Hashable]) -> Array:
        votes = [compute_probabilities(expert.values(state, actions), 0.0, False, 0.0) for expert in self._valuers]
        return compute_probabilities(reduce(np.add, votes), self.parameters.vote_temperature, False, 0.0)


class Rank(Ensemble):
    """An expert's best of A actions scores A, the next A - 1, and so on; ties share. Then a softmax of the sums."""

    def compute_weights(self, state: Hashable, actions: Sequence[Hashable]) -> Array:
        scores = [_compute_ranks(expert.values(state, actions)) for expert in self._valuers]
        return compute_probabilities(reduce(np.add, scores), self.parameters.vote_temperature, False, 0.0)


class BoltzmannAdd(Ensemble):
    """P(a) ∝ Σ P_e(a)."""

    def compute_weights(self, state: Hashable, actions: Sequence[Hashable]) -> Array:
        return reduce(np.add, [expert.probabilities(state, actions) for expert in self._valuers])


class BoltzmannMultiply(BoltzmannAdd):
    """P(a) ∝ Π P_e(a). If every product is zero, the sum is used."""

    def compute_weights(self, state: Hashable, actions: Sequence[Hashable]) -> Array:
        product = reduce(np.multiply, [expert.probabilities(state, actions) for expert in self._valuers])
        return product if np.count_nonzero(product) else super().compute_weights(state, actions)


@kernel
def _compute_ranks(values: Array) -> Array:
    ranks = np.full(len(values), 0.5)
    for index, value in enumerate(values):
        for other in values:
            ranks[index] += (other < value) + 0.5 * (other == value)
    return ranks
