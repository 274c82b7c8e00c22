"""The `random` expert: a uniformly random policy."""

from collections.abc import Hashable, Sequence

import numpy as np

from habitree.decision.expert import Situation
from habitree.decision.mdp.kernels import Array
from habitree.decision.value_expert import Valuer


class RandomPolicy(Valuer):
    """Selects each allowed action with equal probability. It serves as a baseline."""

    plans = False
    is_random = True

    def values(self, state: Hashable, actions: Sequence[Hashable]) -> Array:
        return np.zeros(len(actions))

    def propose(self, situation: Situation) -> Hashable | None:
        actions = situation.actions()
        return self.setup.random.choice(actions) if actions else None
