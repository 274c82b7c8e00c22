"""Simulated humans: cooperative, slow, distracted, refusing, or switching among these manners."""

import math
from collections.abc import Sequence
from random import Random
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from habitree.common.errors import describe_unknown
from habitree.domains.formats.yaml.document import Document, Section
from habitree.domains.formats.yaml.procedure_schema import Names, split_names
from habitree.domains.logic.state import State
from habitree.domains.model.actions import Step
from habitree.domains.model.problem import Problem
from habitree.domains.model.tasks import Choice
from habitree.robots.world import HumanChoice

Manner = Literal["cooperative", "slow", "distracted", "refusing"]

REFUSAL_TIME = 1.0  # seconds that a refusal takes


class HumanSettings(Section):
    """An entry of `world.humans`. A string or a list is shorthand for `manner`. `prefers` weights the methods."""

    manner: Annotated[list[Manner], split_names, Field(min_length=1)] = ["cooperative"]
    after: float = Field(default=0.0, ge=0)
    switch_after: float = Field(default=60.0, gt=0)
    slowness: float = Field(default=3.0, ge=1)
    distraction: float = Field(default=0.5, ge=0, le=1)
    distracted_for: float = Field(default=10.0, gt=0)
    refuses: Names = []
    choice: Literal["first", "random"] = "first"
    prefers: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]] = {}

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        return {"manner": value} if isinstance(value, str | list) else value

    def check_names(self, human: str, problem: Problem, document: Document) -> None:
        """Report to `document` if `human`, an action in `refuses` or a method in `prefers` is not in `problem`."""
        if human not in problem.humans:
            document.report_error(("world", "humans", human), describe_unknown("human", human, problem.humans))
        for name in self.refuses:
            if name not in problem.actions:
                document.report_error(
                    ("world", "humans", human, "refuses"), describe_unknown("action", name, problem.actions)
                )
        methods = [method.name for task in problem.tasks.values() if task.chooser for method in task.methods]
        for name in self.prefers:
            if name not in methods:
                cause = describe_unknown("method of a `chosen_by` task", name, methods)
                document.report_error(("world", "humans", human, "prefers"), cause)


class SimulatedHuman:
    """Cooperates until time `after`, then adopts the first manner and switches among the others at random times."""

    def __init__(self, name: str, settings: HumanSettings, random: Random) -> None:
        self.manner = settings.manner[0]
        self._name = name
        self._settings = settings
        self._random = random
        self._last_update_time = settings.after

    @property
    def is_predictable(self) -> bool:
        """Whether the human always takes the first option."""
        return self._settings.choice == "first" and not self._settings.prefers

    def sample_option(self, options: Sequence[Choice]) -> int:
        """Return the index of the option that the human takes. A method that `prefers` omits has the weight 1."""
        if self.is_predictable:
            return 0
        weights = [self._settings.prefers.get(option.method, 1.0) for option in options]
        return self._random.choices(range(len(options)), weights if any(weights) else None)[0]

    def make_choice(self, choice: HumanChoice, state: State) -> int:
        """Return the index of the option that the human takes, among those that are possible in `state`, if any are."""
        indices = [index for index, step in enumerate(choice.steps) if step is None or step.predict_result(state)]
        return indices[self.sample_option([choice.options[index] for index in indices])] if indices else 0

    def attempt_step(self, step: Step, seconds: float, now: float) -> tuple[float, str]:
        """Sample the human's execution of a step.

        Args:
            step: The step.
            seconds: Its nominal duration.
            now: Its start time.

        Returns:
            The actual duration, and the failure reason, which is empty on success.
        """
        settings = self._settings
        if now < settings.after:
            return seconds, ""
        self._sample_manner(now)
        if self.manner == "slow":
            return seconds * settings.slowness, ""
        if self.manner == "distracted" and self._random.random() < settings.distraction:
            return settings.distracted_for, f"{self._name} was distracted"
        if self.manner == "refusing" and (step.call[0] in settings.refuses or not settings.refuses):
            return REFUSAL_TIME, f"{self._name} refused"
        return seconds, ""

    def _sample_manner(self, now: float) -> None:
        """Sample the manner at `now`. Holding times are exponential, so one draw covers any number of switches."""
        other_manners = [manner for manner in dict.fromkeys(self._settings.manner) if manner != self.manner]
        if other_manners:
            limit_probability = len(other_manners) / (len(other_manners) + 1)
            exponent = (self._last_update_time - now) / (limit_probability * self._settings.switch_after)
            if self._random.random() < limit_probability * -math.expm1(exponent):
                self.manner = self._random.choice(other_manners)
        self._last_update_time = now
