"""The `Expert` interface and its inputs: `Setup`, `Situation` and `Experience`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import ClassVar, NamedTuple

from habitree.decision.action_statistics import ActionStatistics
from habitree.decision.budget import Budget
from habitree.decision.choice_statistics import ChoiceStatistics
from habitree.decision.config.settings import DecisionSettings
from habitree.domains.learnt import Persistent
from habitree.domains.logic.state import State
from habitree.domains.model.problem import Problem
from habitree.domains.plans.plan import Plan
from habitree.domains.plans.progress import PlanProgress, StepResult


@dataclass(frozen=True)
class Setup:
    """The constructor argument of experts and arbiters.

    Attributes:
        name: The expert's name, or "arbiter".
        settings: The `decision` section.
        problem: The domain and the mission. It is empty for an `Agent`.
        random: This component's own random number generator.
        actions: All actions, if they are known in advance, as for an `Agent`.
        action_statistics: The action statistics, which the executive updates.
        may_explore: Whether `auto` may select exploratory actions.
        choice_statistics: The statistics of choices and observations, which the executive updates.
    """

    name: str
    settings: DecisionSettings
    problem: Problem
    random: Random
    actions: Sequence[Hashable] = ()
    action_statistics: ActionStatistics | None = None
    may_explore: bool = True
    choice_statistics: ChoiceStatistics = field(default_factory=ChoiceStatistics)


class Situation(NamedTuple):
    """The input of one decision. Learners need only `state` and `actions`.

    Attributes:
        state: The learners' state.
        actions: Returns the actions that the domain allows.
        budget: The time budget of this decision.
        facts: The executive's facts.
        progress: The progress of the last plan that the executive has followed in this mission.
        is_undisturbed: Whether that plan has run without a failure or an unexpected change of a fact.
    """

    state: Hashable
    actions: Callable[[], Sequence[Hashable]]
    budget: Budget
    facts: State | None = None
    progress: PlanProgress | None = None
    is_undisturbed: bool = False


@dataclass(slots=True)
class Proposal:
    """The result of a decision.

    Attributes:
        expert: The name of the proposing expert.
        choice: An action or a whole plan.
        reason: The arbiter's reason for selecting that expert.
    """

    expert: str
    choice: Hashable | Plan
    reason: str = ""


class Experience(NamedTuple):
    """One transition.

    Attributes:
        state: The state before the action.
        action: The executed action.
        reward: The received reward.
        next_state: The state after the action.
        terminated: Whether `next_state` is terminal.
        expert: The name of the expert that proposed the action, if any.
        failed: Whether the action was rejected or failed.
    """

    state: Hashable
    action: Hashable
    reward: float
    next_state: Hashable
    terminated: bool
    expert: str | None = None
    failed: bool = False


class Expert(Persistent, ABC):
    """Proposes actions or plans, and learns from every executed action, whichever expert proposed it.

    An expert adds each of its state-action backups and search nodes to `effort`.

    Args:
        setup: The settings, the problem and the random number generator.
    """

    needs_done: ClassVar[bool] = True
    """Whether it needs the `done` condition to detect the end of a mission. One that proposes whole plans does not."""

    plans: ClassVar[bool] = True
    """Whether it plans when it is queried. Arbiters treat any other expert as a habit."""
    is_symbolic: ClassVar[bool] = False
    """Whether it finds whole plans in the domain's model, and therefore holds the habits under `auto`."""
    ignores_reward: ClassVar[bool] = False
    """Whether it only seeks novelty. Beside another planner, `auto` uses it only in a recovery search."""
    is_random: ClassVar[bool] = False
    """Whether it chooses at random and learns nothing, so that it cannot serve as the habit."""

    is_exploratory = False
    """Whether it explores regardless of `Setup.may_explore`, so that `auto` must exclude it if that is false."""

    observes_situations = False
    """Whether `observe_situation` must be called at every decision, even if the expert is not queried."""

    change = 0.0
    """The size of the last update: the change of a value or of a transition probability."""

    has_detected_change = False
    """Whether it detected a change of the environment in the last transition."""

    is_change_local = False
    """Whether the last detected change affects only the transitions of one state, and neither a goal nor a reward."""

    context: int | None = None
    """The identifier of the current context, or None if it does not track contexts."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.effort = 0
        self.habit_effort = 0  # the part of `effort` that went into plans by habit rules

    def list_other_contexts(self) -> Sequence[int]:
        """Return the identifiers of the other contexts that it can recognise."""
        return ()

    def has_revised(self, state: Hashable) -> bool:
        """Return whether its last proposal in `state` may be obsolete, so that a habit must not repeat it."""
        return False

    def observe_situation(self, situation: Situation) -> None:
        """Observe `situation` before any expert is queried."""

    @abstractmethod
    def propose(self, situation: Situation) -> Hashable | Plan | None:
        """Propose what to do.

        Args:
            situation: The input of the decision.

        Returns:
            One of `situation.actions()`, a whole plan, or None.

        Raises:
            NoPlanError: No plan exists.
            LimitError: The budget ran out before a plan was found.
        """

    def observe_step(self, result: StepResult) -> None:
        """Receive the `result` of a robot's or a human's step of the mission, before the next decision."""

    def learn(self, experience: Experience) -> None:
        """Update the expert from `experience`."""

    def restart(self) -> None:
        """Begin a new mission or episode."""
