"""The decision log: records each robot action with its outcome, reward and effort, and passes it to the learners."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

from habitree.decision.decision_loop import DecisionLoop
from habitree.decision.expert import Experience
from habitree.decision.state_abstraction import StateAbstraction
from habitree.domains.logic.state import Call, Changes, State
from habitree.domains.model.actions import Step

PROCEDURE = "procedure"
"""The expert name that is recorded for an action that a procedure calls."""


class _ProcedureExpert(str):
    """An expert's name on an action of a procedure, which the mission's learners must not take for their own choice."""


PROCEDURE_HABIT = _ProcedureExpert("habit")
"""The expert name that is recorded where habit rules have planned a task or a goal of a procedure."""


class Outcome(Enum):
    """How a step ended."""

    SUCCEEDED = "succeeded"
    REFUSED = "refused"  # the precondition was false, so no skill ran
    FAILED = "failed"  # the skill failed or timed out
    UNCONFIRMED = "unconfirmed"  # the skill reported success, but the effects were not sensed
    SUSPENDED = "suspended"  # preempted or paused, and to be resumed
    CANCELLED = "cancelled"  # stopped permanently

    @property
    def is_failure(self) -> bool:
        """Whether the step was refused, failed or unconfirmed."""
        return self in (Outcome.REFUSED, Outcome.FAILED, Outcome.UNCONFIRMED)


@dataclass(slots=True)
class Decision:
    """One action of a robot, as passed to `Executive.listeners`.

    Attributes:
        number: The position in the run, from 1.
        episode: The number of the mission, from 1.
        time: The start time on the executive's clock, in seconds.
        state: The learners' state at the start.
        action: The action's name and arguments.
        expert: The expert that proposed the action, or PROCEDURE.
        why: Why that expert was selected, or the name of the procedure.
        outcome: How the action ended, or None while it runs.
        reason: The cause of a failure.
        reward: The reward since the previous decision.
        effort: The backups and search nodes since the previous decision.
    """

    number: int
    episode: int
    time: float
    state: State
    action: Call
    expert: str
    why: str = ""
    outcome: Outcome | None = None
    reason: str = ""
    reward: float = 0.0
    effort: int = 0


@dataclass(slots=True)
class StepRecord:
    """The timing and outcome of a robot's or human's step. While `outcome` is None, `end_time` is an estimate."""

    step: Step
    expert: str
    rationale: str
    start_time: float
    end_time: float
    outcome: Outcome | None = None
    reason: str = ""
    changes: Changes | None = None  # the predicted ones, once the precondition has held


class DecisionLog:
    """Passes each ended decision to the experts for learning, and then to the `listeners`.

    A DecisionLoop determines when a decision is learnt from.

    Args:
        abstraction: Provides the learners' state.
        learn: Passes an experience to the experts.
        get_total_effort: Returns the cumulative deliberation effort.
    """

    def __init__(
        self, abstraction: StateAbstraction, learn: Callable[[Experience], None], get_total_effort: Callable[[], int]
    ) -> None:
        self.listeners: list[Callable[[Decision], None]] = []
        self.decision_count = 0
        self.counts_by_expert: Counter[str] = Counter()
        self.running_count = 0
        self.total_reward = 0.0
        self._learn_experience = learn
        self._abstraction = abstraction
        self._loop = DecisionLoop[Decision](self._learn_decision, get_total_effort, lambda decision: decision.outcome)
        self._unpublished: Decision | None = None  # learnt from, but unpublished because late rewards may follow
        self._pending_reward = 0.0
        self._renamed_actions: dict[int, Call] = {}  # by the number of a decision that has not been learnt from

    def add_reward(self, amount: float) -> None:
        """Add `amount` to the reward of the current decision."""
        self._pending_reward += amount
        self.total_reward += amount

    def begin_decision(self, action: Call, expert: str, why: str, episode: int, time: float) -> Decision:
        """Record the start of `action`, and return its Decision. The parameters are fields of that class."""
        self._loop.begin_action(self._abstraction.get_state())
        self._publish_with_late_rewards()
        self.decision_count += 1
        self.counts_by_expert[expert] += 1
        self.running_count += 1
        decision = Decision(self.decision_count, episode, time, self._abstraction.view.copy(), action, expert, why)
        decision.effort = self._loop.take_effort()
        self._loop.pending.append(decision)
        self._renamed_actions[decision.number] = self._abstraction.rename_call(action)
        return decision

    def end_decision(self, decision: Decision, outcome: Outcome, reason: str) -> None:
        """Record the `outcome` of `decision`, and the `reason` for a failure."""
        decision.outcome, decision.reason = outcome, reason
        self.running_count -= 1

    def learn_if_ready(self) -> None:
        """Learn from the ended decisions now, if the robot has acted in the current state before."""
        self._loop.observe_state(self._abstraction.view.fingerprint)

    def end_episode(self, terminated: bool) -> None:
        """Learn from and publish the last decisions of a mission. `terminated` is false if it was truncated."""
        self._loop.learn_pending(terminated)
        if self._unpublished:
            self._unpublished.effort += self._loop.take_effort()
        self._publish_with_late_rewards()

    def _learn_decision(self, decision: Decision, terminated: bool) -> None:
        pending = self._loop.pending
        if not (pending and pending[0].outcome):  # the last of the ended decisions gets the reward
            decision.reward, self._pending_reward = self._pending_reward, 0.0
        self._publish_decision()
        action = self._renamed_actions.pop(decision.number)
        if decision.outcome is not Outcome.SUSPENDED:  # a suspension is no evidence about the action
            state, next_state = decision.state.fingerprint, self._abstraction.get_state()
            expert = None if decision.expert == PROCEDURE or decision.expert is PROCEDURE_HABIT else decision.expert
            failed = bool(decision.outcome and decision.outcome.is_failure)
            experience = Experience(state, action, decision.reward, next_state, terminated, expert, failed)
            self._learn_experience(experience)
        decision.effort += self._loop.take_effort()
        self._unpublished = decision

    def _publish_with_late_rewards(self) -> None:
        if self._unpublished and not self._loop.pending:
            self._unpublished.reward, self._pending_reward = self._unpublished.reward + self._pending_reward, 0.0
        self._publish_decision()

    def _publish_decision(self) -> None:
        if decision := self._unpublished:
            self._unpublished = None
            for listener in self.listeners:
                listener(decision)
