"""The `cache` arbiter: a plan cache, as a baseline for habits."""

from collections.abc import Hashable, Mapping

from habitree.decision.arbiters.base import Arbiter, Ask, get_first_proposal
from habitree.decision.expert import Experience, Expert, Proposal, Setup, Situation
from habitree.domains.learnt import Rows, Table, Tables

CACHE = "cache"


class PlanCache(Arbiter):
    """On a positive reward, caches the last action of each state on the trajectory. A failure evicts the action."""

    storage_kind = "Cache"

    def __init__(self, setup: Setup, experts: Mapping[str, Expert]) -> None:
        super().__init__(setup, experts)
        self._planners = sorted(experts, key=lambda name: not experts[name].plans)
        self._actions: dict[Hashable, Hashable] = {}
        self._trajectory: dict[Hashable, Hashable] = {}

    def decide(self, situation: Situation, ask: Ask) -> Proposal | None:
        if situation.state in self._actions and self._actions[situation.state] in situation.actions():
            return Proposal(CACHE, self._actions[situation.state], "the cached action has led to a reward")
        return get_first_proposal(self._planners, situation, ask, "cache miss")

    def learn(self, experience: Experience) -> None:
        if experience.failed:
            self._actions.pop(experience.state, None)
            return
        self._trajectory[experience.state] = experience.action
        if experience.reward > 0:
            self._actions.update(self._trajectory)
            self.restart()

    def restart(self) -> None:
        self._trajectory = {}

    def remember(self) -> Tables:
        return {"kept": Table(("state", "action"), list(self._actions.items()))}

    def recall(self, rows: Rows) -> None:
        self._actions = dict(rows["kept"])
