"""The `gating` arbiter, after Dollé (2010)."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

from habitree.decision.arbiters.base import Arbiter, Ask, get_first_proposal
from habitree.decision.expert import Experience, Expert, Proposal, Setup, Situation
from habitree.decision.learners.q_learning import QLearning
from habitree.domains.learnt import Rows, Table, Tables


class _Gate(QLearning):
    settings_section = "gating"


class Gating(Arbiter):
    """A Q-learner whose actions are the experts: it learns which one to follow in each state.

    Its backup counts as effort of the expert that was followed.
    """

    storage_kind = "Gating"

    def __init__(self, setup: Setup, experts: Mapping[str, Expert]) -> None:
        super().__init__(setup, experts)
        self._names = tuple(experts)
        self.gate = _Gate(replace(setup, actions=self._names))
        self._absent_expert_rows: list[tuple[Any, ...]] = []  # loaded rows of experts that are absent from this run

    def decide(self, situation: Situation, ask: Ask) -> Proposal | None:
        selected_name = self.gate.propose(Situation(situation.state, lambda: self._names, situation.budget))
        names = sorted(self._names, key=lambda name: name != selected_name)
        return get_first_proposal(names, situation, ask, "selected by the gating learner")

    def learn(self, experience: Experience) -> None:
        if experience.expert is not None and experience.expert in self.experts:
            self.gate.learn(experience._replace(action=experience.expert))
            self.experts[experience.expert].effort += 1

    def remember(self) -> Tables:
        rows = self.gate.table.iterate_cells(self.gate.table.values)
        return {"gate": Table(("state", "expert", "value"), chain(rows, self._absent_expert_rows))}

    def recall(self, rows: Rows) -> None:
        self._absent_expert_rows = [row for row in rows["gate"] if row[1] not in self.experts]
        self.gate.table.recall({"widths": (), "values": [row for row in rows["gate"] if row[1] in self.experts]})
