"""The `Arbiter` interface and the `Proposal` that it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, ClassVar, Literal, Protocol

from habitree.common.errors import InputError
from habitree.decision.config.settings import format_missing_output
from habitree.decision.expert import Experience, Expert, Proposal, Setup, Situation
from habitree.decision.habits.store import HabitStore
from habitree.domains.learnt import Persistent

if TYPE_CHECKING:
    from habitree.decision.value_expert import Valuer


class Ask(Protocol):
    """Queries the expert `name` about `situation`, and returns its proposal, labelled with `reason`, or None."""

    def __call__(self, name: str, situation: Situation, reason: str = "", /) -> Proposal | None: ...


class Arbiter(Persistent, ABC):
    """Selects one of the experts, or combines their outputs.

    Args:
        setup: The settings, the problem and the random number generator.
        experts: The selectable experts by name.
    """

    placement: ClassVar[Literal["before", "after"]] = "before"
    """The default of `decision.placement`. With "before", only the experts that the arbiter queries deliberate.

    With "after", all experts deliberate first, and a query returns the cached proposal.
    """

    is_timed: ClassVar[bool] = False
    """Whether `thought` is called with the duration of each expert's deliberation."""
    habit_store: HabitStore | None = None
    """The tabular habits that it maintains, if any. Chunking uses the same store."""

    def __init__(self, setup: Setup, experts: Mapping[str, Expert]) -> None:
        self.setup = setup
        self.experts = experts
        self.parameters = setup.settings.arbitration
        self.runs_after_experts = (setup.settings.placement or self.placement) == "after"

    @abstractmethod
    def decide(self, situation: Situation, ask: Ask) -> Proposal | None:
        """Make one decision.

        Args:
            situation: The input of the decision.
            ask: Queries an expert.

        Returns:
            The proposal to execute, or None if there is none.
        """

    def thought(self, name: str, situation: Situation, seconds: float) -> None:
        """Record that the expert `name` has deliberated on `situation` for `seconds`."""

    def learn(self, experience: Experience) -> None:
        """Update the arbiter from `experience`. The experts have already learnt from it."""

    def restart(self) -> None:
        """Begin a new mission or episode."""

    def valuers(self, need: Literal["probabilities", "variances"]) -> "dict[str, Valuer]":
        """Configure every expert to provide an output.

        Args:
            need: The required output.

        Returns:
            The experts by name.

        Raises:
            InputError: An expert cannot provide that output.
        """
        from habitree.decision.value_expert import Valuer

        valuers = {}
        for name, expert in self.experts.items():
            if not (isinstance(expert, Valuer) and expert.enable_output(need)):
                raise InputError(format_missing_output(self.setup.settings.arbiter, need, name))
            valuers[name] = expert
        return valuers

    def rank_experts(self, score: Callable[[str], float]) -> list[str]:
        """Return the experts' names by descending `score`, with ties in random order."""
        draw = self.setup.random.random
        return sorted(self.experts, key=lambda name: (-score(name), draw()))


def get_first_proposal(names: Iterable[str], situation: Situation, ask: Ask, reason: str) -> Proposal | None:
    """Query the experts `names` in order, and return the first proposal, or None."""
    for name in names:
        if proposal := ask(name, situation, reason):
            return proposal
        reason = f"{name} had no proposal"
    return None
