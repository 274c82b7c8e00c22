"""Deliberation: running the decision layer without blocking a tick."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol, cast

from habitree.common.clock import Clock
from habitree.common.errors import HabitreeError, InvalidPlanError, LimitError, NoPlanError
from habitree.common.threads import prioritize_ticks, run_in_thread
from habitree.decision.budget import Budget
from habitree.decision.config.settings import DecisionSettings
from habitree.decision.expert import Experience, Proposal, Situation
from habitree.decision.state_abstraction import StateAbstraction
from habitree.domains.logic.state import Call, State, ground_call
from habitree.domains.model.actions import Step
from habitree.domains.model.problem import Problem
from habitree.domains.plans.plan import Plan
from habitree.domains.plans.progress import PlanProgress, StepResult

SAME_TICK_TIMEOUT = 0.001  # seconds that a tick waits for the deliberation thread, so that a habit acts at once


class DecisionMaker(Protocol):
    """The meta-controller, or the planner of one task."""

    @property
    def effort(self) -> int: ...
    def decide(self, situation: Situation) -> Proposal: ...
    def observe_step(self, result: StepResult) -> None: ...
    def learn(self, experience: Experience) -> None: ...


class DecisionResult(NamedTuple):
    """A plan, its expert and the reason for choosing that one; or an empty plan and the `error` that explains it."""

    expert: str
    reason: str
    plan: Plan
    error: HabitreeError | None = None


@dataclass(eq=False)
class Deliberation:
    """Computes one decision at a time, whose result is kept until it is discarded.

    On a real clock the decision maker runs in a thread. On a simulated clock it runs at once, and the result is
    withheld for as long as its effort would have taken.

    Attributes:
        decision_maker: Makes the decisions, and learns from their results.
        abstraction: Gives the learners' state and the allowed actions.
        problem: The problem whose actions are chosen.
        settings: The `decision` section.
        clock: The executive's clock.
        record_duration: Called with the seconds that each decision took.
    """

    decision_maker: DecisionMaker
    abstraction: StateAbstraction
    problem: Problem
    settings: DecisionSettings
    clock: Clock
    record_duration: Callable[[float], None]

    def __post_init__(self) -> None:
        self._budget = Budget(0)
        self._future: Future[tuple[DecisionResult, float]] | None = None
        self._is_requested = False
        self._result: DecisionResult | None = None
        self._ready_time = 0.0
        self._slots: Mapping[str, str] = {}  # of the run-time objects, when the decision was requested
        self._notifications: list[Callable[[], None]] = []  # notifications that wait for the running decision

    @property
    def is_running(self) -> bool:
        """Whether the deliberation thread is running."""
        return self._future is not None and not self._future.done()

    @property
    def is_pending(self) -> bool:
        """Whether a decision has been requested whose result `poll` has yet to return."""
        return self._future is not None and self._is_requested

    def poll_decision(
        self, get_facts: Callable[[], State], progress: PlanProgress | None, is_undisturbed: bool
    ) -> DecisionResult | None:
        """Return the current result. Without one, request a decision, and return None until it is available.

        Args:
            get_facts: Returns a copy of the facts to decide in.
            progress: That of the last plan that was followed in this mission, if any.
            is_undisturbed: Whether that plan is running with no failure or unexpected change of a fact.
        """
        self._collect_result()
        if self._result is None and self._future is None:
            self._request_decision(get_facts(), progress, is_undisturbed)
        return self._result if self._result and self.clock.has_reached(self._ready_time) else None

    def learn(self, experience: Experience) -> None:
        """Pass `experience` to the decision maker, as soon as no decision is running."""
        self._notifications.append(partial(self.decision_maker.learn, experience))
        self._collect_result()

    def report_step(self, result: StepResult) -> None:
        """Pass the result of a step to the decision maker, as soon as no decision is running."""
        self._notifications.append(partial(self.decision_maker.observe_step, result))
        self._collect_result()

    def discard_result(self) -> None:
        """Discard the current or pending result, because it was acted on or is out of date."""
        self._result, self._is_requested = None, False
        if self._future:
            self.cancel_search()

    def cancel_search(self) -> None:
        """Exhaust the running decision's budget. Any thread, or a signal handler, may call this."""
        self._budget.cancel()

    def wait_for_decision(self, timeout: float) -> None:
        """Wait up to `timeout` seconds for the deliberation thread."""
        if self._future:
            wait([self._future], timeout)
            self._collect_result()

    def _request_decision(self, facts: State, progress: PlanProgress | None, is_undisturbed: bool) -> None:
        is_simulated = self.clock.simulated
        self._budget = Budget(self.settings.budget, self.settings.seconds_per_effort if is_simulated else None)
        state, get_actions = self.abstraction.get_state(), self.abstraction.create_action_getter(facts)
        situation = Situation(state, get_actions, self._budget, facts, progress, is_undisturbed)
        self._is_requested, self._slots = True, self.abstraction.slots
        if is_simulated:
            self._result, seconds = self._compute_decision(situation)
            self._ready_time = self.clock.now() + seconds
            self.record_duration(seconds)
        else:
            compute_decision = prioritize_ticks()(lambda: self._compute_decision(situation))
            self._future = run_in_thread(compute_decision, "habitree-deliberation")
            self.wait_for_decision(SAME_TICK_TIMEOUT)

    def _collect_result(self) -> None:
        if self._future and self._future.done():
            future, self._future = self._future, None
            result, seconds = future.result()
            self._result = result if self._is_requested else None
            self.record_duration(seconds)
        while self._notifications and self._future is None:
            self._notifications.pop(0)()

    def _create_step(self, choice: Call) -> Step:
        """Return the step for a learner's `choice`, in which slots stand for run-time objects."""
        objects = {slot: name for name, slot in self._slots.items()}
        return self.problem.create_step(ground_call(choice, objects) if objects else choice)

    def _compute_decision(self, situation: Situation) -> tuple[DecisionResult, float]:
        effort = self.decision_maker.effort
        try:
            proposal = self.decision_maker.decide(situation)
            choice = proposal.choice
            plan = choice if isinstance(choice, Plan) else Plan([self._create_step(cast(Call, choice))])
            result = DecisionResult(proposal.expert, proposal.reason, plan)
        except (NoPlanError, LimitError, InvalidPlanError) as error:
            result = DecisionResult("", "", Plan([]), error)
        return result, situation.budget.get_elapsed_seconds(self.decision_maker.effort - effort)
