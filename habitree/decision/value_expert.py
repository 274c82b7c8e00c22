"""The base class of experts that estimate action values, and so can give probabilities to an arbiter."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar

import numpy as np

from habitree.decision.expert import Expert, Setup, Situation
from habitree.decision.mdp.action_selection import compute_probabilities, select_action
from habitree.decision.mdp.kernels import Array, compile_kernel


class Valuer(Expert):
    """An expert that samples an action from its action values. A subclass implements `values`, and `think` if it plans.

    Attributes:
        parameters: The expert's subsection of the `decision` settings.
        gamma: The discount factor.
        selection_rule: The temperature, whether it is relative, and epsilon, as `apply_softmax` takes them.
    """

    settings_section: ClassVar[str] = "q_learning"
    """The subsection of `decision` that holds the parameters. An expert named `habit` always reads `habit`."""

    is_exploratory = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        parameters = getattr(setup.settings, "habit" if setup.name == "habit" else self.settings_section)
        self.parameters: Any = parameters
        self.gamma: float = setup.settings.gamma if parameters.gamma is None else parameters.gamma
        self.selection_rule = float(parameters.temperature), bool(parameters.relative), float(parameters.epsilon)
        compile_kernel(select_action, np.zeros(1), *self.selection_rule, 0.0)

    def think(self, situation: Situation) -> None:
        """Update the action values by planning, within `situation.budget`."""

    @abstractmethod
    def values(self, state: Hashable, actions: Sequence[Hashable]) -> Array:
        """Return the current value of each of `actions` in `state`, without planning."""

    def estimate_values(self, situation: Situation) -> Array:
        """Plan, and return the value of each allowed action for evaluation, as opposed to action selection."""
        self.think(situation)
        return self.values(situation.state, situation.actions())

    def probabilities(self, state: Hashable, actions: Sequence[Hashable]) -> Array:
        """Return the probability of selecting each of `actions` in `state`."""
        return compute_probabilities(self.values(state, actions), *self.selection_rule)

    def enable_output(self, output: str) -> bool:
        """Enable `output`, either "probabilities" or "variances", and return whether this expert supports it."""
        return output == "probabilities"

    def variances(self, state: Hashable, actions: Sequence[Hashable]) -> Array:
        """Return the variance of the value estimate of each of `actions` in `state`."""
        raise NotImplementedError

    def propose(self, situation: Situation) -> Hashable | None:
        actions = situation.actions()
        if not actions:
            return None
        self.think(situation)
        values = self.values(situation.state, actions)
        return actions[select_action(values, *self.selection_rule, self.setup.random.random())]
