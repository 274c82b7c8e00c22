"""TD(0) on-policy evaluation, and the actor-critic method that uses it as the critic."""

import math
from collections.abc import Hashable

from habitree.common.errors import InputError
from habitree.decision.expert import Experience, Setup
from habitree.decision.learners.model_free_base import TabularLearner
from habitree.domains.learnt import Rows, Table, Tables


class TdZero:
    """TD(0) policy evaluation: V(s) += α δ, with the TD error δ = r + γ V(s') - V(s).

    Args:
        alpha: Learning rate, in (0, 1].
        gamma: Discount factor, in [0, 1].

    Attributes:
        values: V for each state from which a transition has been observed.

    Raises:
        InputError: `alpha` or `gamma` is out of range.
    """

    def __init__(self, alpha: float = 0.1, gamma: float = 0.95) -> None:
        if not (0 < alpha <= 1 and 0 <= gamma <= 1):
            raise InputError(f"alpha must be in (0, 1] and gamma in [0, 1], not {alpha} and {gamma}")
        self.alpha, self.gamma = alpha, gamma
        self.values: dict[Hashable, float] = {}

    def learn(self, state: Hashable, reward: float, next_state: Hashable, terminated: bool = False) -> float:
        """Update the value of `state` from one transition.

        Args:
            state: The state before the transition.
            reward: The reward received.
            next_state: The state after the transition.
            terminated: Whether `next_state` is terminal, and so has the value 0.

        Returns:
            The TD error δ.

        Raises:
            InputError: `reward` is not finite.
        """
        if not math.isfinite(reward):
            raise InputError(f"a reward must be finite, not {reward}")
        value = self.values.get(state, 0.0)
        td_error = reward + (0.0 if terminated else self.gamma * self.values.get(next_state, 0.0)) - value
        self.values[state] = value + self.alpha * td_error
        return td_error


class ActorCritic(TabularLearner):
    """The critic is TD(0). The actor samples from a softmax of its preferences, updated by p(s,a) += β δ."""

    storage_kind = "ActorCritic"
    settings_section = "actor_critic"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.critic = TdZero(self.parameters.alpha, self.gamma)

    def enable_output(self, output: str) -> bool:
        return output == "probabilities"  # preferences are not value estimates, so they have no variance

    def learn(self, experience: Experience) -> None:
        state, action = experience.state, experience.action
        td_error = self.critic.learn(state, experience.reward, experience.next_state, experience.terminated)
        self._update_value(state, action, self.table.get_value(state, action) + self.parameters.beta * td_error, 1.0)

    def remember(self) -> Tables:
        return {**super().remember(), "critic": Table(("state", "value"), dict(self.critic.values).items())}

    def recall(self, rows: Rows) -> None:
        super().recall(rows)
        self.critic.values.update(dict(rows["critic"]))
