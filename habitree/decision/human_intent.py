"""Human intent: predicts the step that a cooperative human takes without a request."""

from habitree.common.errors import LimitError, NoPlanError
from habitree.decision.budget import Budget
from habitree.decision.config.settings import DecisionSettings
from habitree.decision.htn.portfolio import HtnSearch
from habitree.domains.logic.state import State
from habitree.domains.model.actions import Step
from habitree.domains.model.problem import Problem

MAX_CACHED_STATES = 10_000


class HumanIntentModel:
    """Models a human who knows the mission and plans it from the current state. This search counts as no effort.

    Args:
        problem: The domain and the mission.
        settings: The `decision` section, which gives the search budget.
    """

    def __init__(self, problem: Problem, settings: DecisionSettings) -> None:
        self._problem = problem
        self._settings = settings
        self._first_steps: dict[int, list[Step]] = {}

    def predict_step(self, state: State, human: str) -> Step | None:
        """Return the plan's step that `human` can start in `state` without a robot, or None."""
        if state.fingerprint not in self._first_steps:
            if len(self._first_steps) >= MAX_CACHED_STATES:
                self._first_steps.clear()
            self._first_steps[state.fingerprint] = self._plan_first_steps(state)
        return next((step for step in self._first_steps[state.fingerprint] if human in step.agents), None)

    def _plan_first_steps(self, state: State) -> list[Step]:
        budget = Budget(self._settings.budget, self._settings.seconds_per_effort)
        try:
            plan = HtnSearch(self._problem, state, budget).run()
        except (NoPlanError, LimitError):
            return []
        return [step for index, step in enumerate(plan.steps) if not step.robots and not plan.predecessors[index]]
