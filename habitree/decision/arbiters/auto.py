"""The `auto` arbiter without the `htn` expert: a planner trains a tabular habit, which then replaces it."""

import math
from collections.abc import Mapping
from functools import cached_property

from habitree.common.errors import NoPlanError
from habitree.decision.arbiters.base import Arbiter, Ask, get_first_proposal
from habitree.decision.arbiters.recovery_search import RecoverySearch
from habitree.decision.expert import Experience, Expert, Proposal, Setup, Situation
from habitree.decision.habits.store import HabitStore, Response
from habitree.decision.learners.model_free_base import ModelFree
from habitree.decision.learners.q_learning import Habit
from habitree.domains.digest import compute_digest
from habitree.domains.learnt import Rows, Table, Tables

MIN_EXECUTIONS = 3  # after this many executions of an action, the habit may use it once between checks
DOUBLING_EXECUTIONS = 1.5  # exponential backoff: the further executions that double those uses
MAX_USES_PER_EXECUTION = 8  # upper bound on those uses, divided by the execution count
NO_HABIT = "no reliable habit exists for this state"
EXPLORATION_DISABLED = (
    "no path to a reward is known from this state, and exploration is disabled, as it is by default with a human or "
    "a real robot; to enable it, set decision.explore to true"
)


class Auto(Arbiter):
    """Caches the planner's action for each state as a habit, and checks it less often as its execution count grows.

    The planner also decides wherever it has revised its plan. When it detects a change, the responses are discarded,
    or replaced with the stored ones if it recognises the context. After a local change, each is instead checked once.

    The habit is the expert named `habit`, or else the first model-free learner, whose greedy action must then agree.
    The other experts count as planners, and are queried in order until one has a proposal.
    """

    storage_kind = "Auto"
    habit_store: HabitStore

    def __init__(self, setup: Setup, experts: Mapping[str, Expert]) -> None:
        super().__init__(setup, experts)
        learners = {name: expert for name, expert in experts.items() if isinstance(expert, ModelFree)}
        self._habit_name = "habit" if "habit" in learners else next(iter(learners), "")
        self._habit = learners.get(self._habit_name)
        others = [name for name in experts if name != self._habit_name]
        names = [name for name in others if setup.may_explore or not experts[name].is_exploratory]
        self._planners = {name: experts[name] for name in names if not experts[name].ignores_reward or len(names) == 1}
        self._recovery = RecoverySearch(setup, experts, self._habit_name)
        self.habit_store = HabitStore()
        self._has_planned = False

    def decide(self, situation: Situation, ask: Ask) -> Proposal | None:
        response = self.habit_store.responses.get(situation.state)
        reason = self._find_planning_reason(situation, response) if response else NO_HABIT
        if response and not reason:
            return Proposal(self._habit_name, response.action, "the habit is reliable, and no change was detected")
        if proposal := get_first_proposal(self._planners, situation, ask, reason):
            self._has_planned = True
            return proposal
        if self._has_planned and (proposal := self._recovery.propose(situation, ask)):
            return proposal
        if not self.setup.may_explore and situation.actions():
            raise NoPlanError(EXPLORATION_DISABLED)
        return None

    def learn(self, experience: Experience) -> None:
        state, action, expert = experience.state, experience.action, experience.expert
        is_recovery = self._recovery.learn(experience)
        has_changed = False
        for planner in self._planners.values():
            if planner.has_detected_change:
                has_changed = True
                self._synchronize_context(planner)
        if self._habit is None or has_changed or is_recovery:
            return
        responses = self.habit_store.responses
        response = responses.get(state) or responses.setdefault(state, Response())
        count = response.execution_counts[action] = response.execution_counts.get(action, 0) + (not experience.failed)
        if expert == self._habit_name:
            response.remaining_uses = max(response.remaining_uses - 1, 0)
        elif expert in self._planners:
            response.action, response.remaining_uses = action, self._compute_allowed_uses(count)

    def restart(self) -> None:
        self._recovery.restart()

    def remember(self) -> Tables:
        row = self.habit_store.context, self._methods_digest, self.setup.may_explore
        context = Table(("context", "methods", "explored"), [row])
        return {"responses": self.habit_store.serialize_responses(), "context": context}

    def recall(self, rows: Rows) -> None:
        """Load the responses. Each needs a check if the methods have changed, or if exploration has been disabled."""
        context, methods_digest, has_explored = next(iter(rows["context"]), (0, None, True))
        must_check = methods_digest != self._methods_digest or (has_explored and not self.setup.may_explore)
        self.habit_store.load_responses(rows["responses"], context, must_check)
        self._has_planned = bool(self.habit_store.responses)
        for planner in self._planners.values():  # a planner and this arbiter may have been trained in different runs
            if planner.context not in (None, self.habit_store.context):
                self._synchronize_context(planner)

    @cached_property
    def _methods_digest(self) -> str:
        return compute_digest(self.setup.problem.tasks, self.setup.problem.social)

    def _compute_allowed_uses(self, execution_count: int) -> float:
        max_uses = MAX_USES_PER_EXECUTION * execution_count
        exponent = min((execution_count - MIN_EXECUTIONS) / DOUBLING_EXECUTIONS, math.log2(max_uses + 1))
        use_count = min(math.floor(2**exponent), max_uses)
        return use_count if self.parameters.checks or not use_count else math.inf

    def _find_planning_reason(self, situation: Situation, response: Response) -> str:
        """Return the reason to query a planner instead of using `response`, or "" if there is none."""
        state, action = situation.state, response.action
        if not response.remaining_uses:
            is_reliable = self._compute_allowed_uses(response.execution_counts.get(action, 0))
            return "the habit is due for a check in this state" if is_reliable else NO_HABIT
        for planner in self._planners.values():
            if planner.has_revised(state):
                return "the planner has revised its plan for this state"
            if planner.has_detected_change and planner.context is None:
                return "a change of the environment was detected"
        if action not in situation.actions():
            return "the habit's action is not allowed in this state"
        if self._habit and not (isinstance(self._habit, Habit) or self._habit.is_best(state, action)):
            return f"the habit's action is not yet the greedy action of {self._habit_name}"
        return ""

    def _synchronize_context(self, planner: Expert) -> None:
        """Switch the habit store to the context of `planner`, or clear it if `planner` tracks no contexts."""
        if planner.context is None:
            self.habit_store.clear_responses()
        else:
            if planner.is_change_local:
                self.habit_store.fork_context(planner.context)
            self.habit_store.switch_context(planner.context, planner.list_other_contexts())
