"""The parameters of each learner and of the arbiters: the subsections of `decision`."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from habitree.domains.formats.yaml.document import Section


class ChoiceSettings(Section):
    """Action selection: a softmax at `temperature`, and a uniformly random action with probability `epsilon`.

    A `relative` temperature is a fraction of the best value. If only one of `temperature` and `epsilon` is set, the
    other is 0. `gamma` overrides `decision.gamma`.
    """

    gamma: float | None = Field(default=None, ge=0, le=1)
    temperature: float = Field(default=0.0, ge=0)
    relative: bool = False
    epsilon: float = Field(default=0.0, ge=0, le=1)

    @model_validator(mode="before")
    @classmethod
    def _disable_unset_rule(cls, data: Any) -> Any:
        if isinstance(data, dict):
            for key, other_key in (("temperature", "epsilon"), ("epsilon", "temperature")):
                if data.get(key) is not None and data.get(other_key) is None:
                    return {**data, other_key: 0}
        return data


class TableSettings(ChoiceSettings):
    """A tabular learner: the learning rate `alpha`, and the `initial` value of an untried action."""

    epsilon: float = Field(default=0.1, ge=0, le=1)
    alpha: float = Field(default=0.1, gt=0, le=1)
    initial: float | None = 0.0


class QSettings(TableSettings):
    """Q-learning. `network` replaces the table with a linear function, which has a `bias` input by default."""

    network: bool = False
    bias: bool = True


class KalmanSettings(TableSettings):
    """Kalman Q-learning: the form of the `covariance`, the prior `variance`, and the two noise variances."""

    covariance: Literal["diagonal", "full"] = "diagonal"
    variance: float = Field(default=1.0, gt=0)
    process_noise: float = Field(default=1e-4, ge=0)
    observation_noise: float = Field(default=0.05, gt=0)


class HabitSettings(QSettings, KalmanSettings):
    """The `habit` expert, whose defaults are invariant to the reward scale."""

    temperature: float = Field(default=0.02, ge=0)
    relative: bool = True
    epsilon: float = Field(default=0.0, ge=0, le=1)
    alpha: float = Field(default=0.3, gt=0, le=1)
    initial: float | None = None


class MonteCarloSettings(TableSettings):
    """Monte Carlo control. An episode is truncated after `horizon` steps."""

    alpha: float = Field(default=0.0, ge=0, le=1)  # the minimum weight of a new return
    horizon: int = Field(default=1000, ge=1)


class ActorCriticSettings(TableSettings):
    """Actor-critic. `alpha` is the learning rate of the critic, and `beta` that of the actor."""

    temperature: float = Field(default=1.0, ge=0)
    epsilon: float = Field(default=0.0, ge=0, le=1)
    beta: float = Field(default=1.0, gt=0)


class DynaSettings(TableSettings):
    """Dyna-Q, with `steps` simulated transitions per real one."""

    steps: int = Field(default=10, ge=0, le=1_000_000)


class SweepingSettings(ChoiceSettings):
    """Prioritized sweeping: up to `steps` states per transition, among those with a priority above `threshold`."""

    epsilon: float = Field(default=0.1, ge=0, le=1)
    initial: float = 0.0
    steps: int = Field(default=10, ge=1, le=1_000_000)
    threshold: float = Field(default=1e-4, ge=0)


class RMaxSettings(ChoiceSettings):
    """R-max. An action is known after `visits` executions."""

    visits: int = Field(default=5, ge=1)
    max_reward: float = 1.0
    tolerance: float = Field(default=1e-4, gt=0, lt=1)


class ModelSettings(ChoiceSettings):
    """The `model` expert.

    `hope` and `doubt` enable the state and action exploration bonuses, `analogy` the action priors, `surprise` change
    detection, and `contexts` the recognition of earlier contexts.
    """

    relative: bool = True
    planning: Literal["repair", "passes"] | None = None
    estimate: Literal["fading", "strength", "window"] = "fading"
    memory: float = Field(default=300, ge=1)
    alpha: float = Field(default=0.5, gt=0, le=1)
    window: int = Field(default=6, ge=1)
    reward: Literal["mean", "last", "arrival"] = "mean"
    tolerance: float | None = Field(default=None, gt=0, lt=1)
    initial: float = 0.0
    backup: Literal["sum", "max"] = "sum"
    focus: bool = False
    keep: bool = True
    hope: bool = True
    doubt: bool = True
    analogy: bool = True
    surprise: bool = True
    contexts: bool = True

    @property
    def uses_value_iteration(self) -> bool:
        """Whether the thesis's value iteration is selected, by `planning` or by setting one of its variants."""
        variants = self.estimate, self.reward, self.initial, self.backup, self.focus, self.keep
        return self.planning == "passes" or variants != ("fading", "mean", 0, "sum", False, True)

    @model_validator(mode="after")
    def _check_planning_variants(self) -> Self:
        if self.planning == "repair" and self.uses_value_iteration:
            raise ValueError("`estimate`, `reward`, `initial`, `backup`, `focus` and `keep` need `planning: passes`")
        return self


class ArbitrationSettings(Section):
    """The parameters of the built-in arbiters."""

    checks: bool = True
    vote_temperature: float = Field(default=1.0, ge=0)
    cost_temperature: float = Field(default=0.1, ge=0)
    plan_every: int = Field(default=10, ge=1)
    trend_rate: float = Field(default=0.1, gt=0, le=1)
    habit_weight: float = Field(default=12, ge=0)
    planner_weight: float = Field(default=1, ge=0)
    time_weight: float = Field(default=5, ge=0)
    kappa: float = Field(default=7, ge=0)
    search_time: float = Field(default=0.08, ge=0)
    depth: int = Field(default=3, ge=1, le=1000)
    planner_noise: float = Field(default=0.005, ge=0)
