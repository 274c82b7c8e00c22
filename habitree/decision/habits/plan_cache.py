"""A bounded cache of the planner's latest plans, for a mission that recurs in the same facts."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from habitree.decision.habits.task_rule import TaskRule
from habitree.domains.logic.state import State
from habitree.domains.model.cost_estimates import CostEstimates
from habitree.domains.model.problem import Problem
from habitree.domains.plans.plan import Plan

MAX_PLANS = 256
MAX_SIZE = 200_000  # the branches and facts of all plans together


class CachedPlan(NamedTuple):
    """A `plan`, the `rules` of its tasks, the `estimates` that it was made with, and how often it was found."""

    plan: Plan
    rules: Sequence[TaskRule]
    estimates: CostEstimates | None
    agreement_count: int

    @property
    def size(self) -> int:
        """The number of its branches and initial facts."""
        return len(self.plan.decomposition) + len(self.plan.start)


class PlanCache:
    """Evicts the least recently used plans beyond `MAX_PLANS` and `MAX_SIZE`."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, CachedPlan] = OrderedDict()
        self._size = 0

    def get_entry(self, problem: Problem, facts: State) -> CachedPlan | None:
        """Return the entry for the mission of `problem` in `facts`."""
        if entry := self._entries.get(key := _create_key(problem, facts)):
            self._entries.move_to_end(key)
        return entry

    def add_entry(self, problem: Problem, facts: State, entry: CachedPlan) -> None:
        """Store `entry` for the mission of `problem` in `facts`."""
        replaced = self._entries.pop(key := _create_key(problem, facts), None)
        self._entries[key] = entry
        self._size += entry.size - (replaced.size if replaced else 0)
        while len(self._entries) > MAX_PLANS or self._size > MAX_SIZE:
            self._size -= self._entries.popitem(last=False)[1].size


def _create_key(problem: Problem, facts: State) -> Hashable:
    return problem.mission, problem.done and problem.done.format_text({}), facts.fingerprint
