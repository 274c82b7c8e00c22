"""Cost-benefit arbiters, which weigh an expert's learning progress or certainty against its deliberation time."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from habitree.decision.arbiters.base import Arbiter, Ask, get_first_proposal
from habitree.decision.expert import Experience, Expert, Proposal, Setup, Situation
from habitree.decision.mdp.action_selection import compute_entropy, compute_probabilities, select_action
from habitree.decision.mdp.kernels import Array
from habitree.domains.learnt import Rows, Table, Tables

CHANGE_RATE, TIME_RATE = 0.2, 0.02  # low-pass filter rates of `learning-cost`
ENTROPY_RATE, TEMPERATURE = 0.6, 1 / 50  # low-pass filter rate and softmax temperature of `entropy-cost`


class LearningCost(Arbiter):
    """The thesis's chapter 8: a softmax between V = -(12 δQ + 5 T) for a habit and V = -(δP + 5 T) for a planner.

    δQ and δP are the filtered changes of values and of transition probabilities. T is the filtered deliberation time in
    seconds, which is updated only for an expert that was queried.
    """

    storage_kind = "LearningCost"
    is_timed = True

    def __init__(self, setup: Setup, experts: Mapping[str, Expert]) -> None:
        super().__init__(setup, experts)
        self._changes, self._seconds = dict.fromkeys(experts, 0.0), dict.fromkeys(experts, 0.0)

    def compute_score(self, name: str) -> float:
        """Return the score V of the expert `name`."""
        weights = self.parameters
        weight = weights.planner_weight if self.experts[name].plans else weights.habit_weight
        return -(weight * self._changes[name] + weights.time_weight * self._seconds[name])

    def decide(self, situation: Situation, ask: Ask) -> Proposal | None:
        names, draw = list(self.experts), self.setup.random.random()
        scores = np.array([self.compute_score(name) for name in names])
        index = select_action(scores, self.parameters.cost_temperature, False, 0.0, draw)
        names.insert(0, names.pop(index))
        return get_first_proposal(names, situation, ask, "sampled by learning progress and time cost")

    def thought(self, name: str, situation: Situation, seconds: float) -> None:
        self._seconds[name] += TIME_RATE * (seconds - self._seconds[name])

    def learn(self, experience: Experience) -> None:
        for name, expert in self.experts.items():
            self._changes[name] += CHANGE_RATE * (expert.change - self._changes[name])

    def remember(self) -> Tables:
        rows = [(name, change, self._seconds[name]) for name, change in self._changes.items()]
        return {"experts": Table(("expert", "change", "seconds"), rows)}

    def recall(self, rows: Rows) -> None:
        for name, change, seconds in rows["experts"]:
            self._changes[name], self._seconds[name] = change, seconds


@dataclass(slots=True)
class _Statistics:
    """The filtered action probabilities and deliberation time of one expert in one state."""

    probabilities: Array
    seconds: float = 0.0


class EntropyCost(Arbiter):
    """Dromnelle (2020): queries the expert with the highest -(H(p̄) / log2 A + exp(-κ H_habit) T / max T).

    For each state and expert, p̄ ← 0.4 p̄ + 0.6 softmax(50 Q), and T is the deliberation time under the same filter.
    All experts are queried on the first visit to a state.
    """

    storage_kind = "EntropyCost"
    is_timed = True

    def __init__(self, setup: Setup, experts: Mapping[str, Expert]) -> None:
        super().__init__(setup, experts)
        self._valuers = self.valuers("probabilities")
        self._records: dict[tuple[Hashable, int], dict[str, _Statistics]] = {}
        self._absent_expert_rows: list[tuple[Any, ...]] = []  # loaded rows of experts that are absent from this run

    def compute_scores(self, situation: Situation) -> dict[str, float]:
        """Return the score of each expert in `situation`."""
        records, max_entropy = self._get_records(situation), math.log2(len(situation.actions())) or 1.0
        entropies = {name: compute_entropy(record.probabilities) / max_entropy for name, record in records.items()}
        habit_entropies = [entropies[name] for name, expert in self.experts.items() if not expert.plans]
        weight = math.exp(-self.parameters.kappa * min(habit_entropies or entropies.values()))
        max_seconds = max([record.seconds for record in records.values()]) or 1.0
        return {name: -(entropies[name] + weight * record.seconds / max_seconds) for name, record in records.items()}

    def decide(self, situation: Situation, ask: Ask) -> Proposal | None:
        if not (actions := situation.actions()):
            return None
        is_new = (situation.state, len(actions)) not in self._records
        names = self.rank_experts(self.compute_scores(situation).__getitem__)
        for name in names[1:] if is_new else ():
            ask(name, situation)
        proposal = get_first_proposal(names, situation, ask, "best trade-off between entropy and time cost")
        for name, record in self._get_records(situation).items():
            values = self._valuers[name].values(situation.state, actions)
            latest = compute_probabilities(values, TEMPERATURE, False, 0.0)
            record.probabilities = record.probabilities + ENTROPY_RATE * (latest - record.probabilities)
        return proposal

    def thought(self, name: str, situation: Situation, seconds: float) -> None:
        if situation.actions():
            record = self._get_records(situation)[name]
            record.seconds += ENTROPY_RATE * (seconds - record.seconds)

    def remember(self) -> Tables:
        """Rows are read lazily. They stay consistent, because probability arrays are replaced and never mutated."""
        rows = (
            (state, name, tuple(record.probabilities.tolist()), record.seconds)
            for (state, _), records in dict(self._records).items()
            for name, record in list(records.items())
        )
        return {"records": Table(("state", "expert", "chances", "seconds"), chain(rows, self._absent_expert_rows))}

    def recall(self, rows: Rows) -> None:
        self._absent_expert_rows = [row for row in rows["records"] if row[1] not in self.experts]
        for state, name, distribution, seconds in rows["records"]:
            if name in self.experts:
                self._get_state_records(state, len(distribution))[name] = _Statistics(np.array(distribution), seconds)

    def _get_records(self, situation: Situation) -> dict[str, _Statistics]:
        return self._get_state_records(situation.state, len(situation.actions()))

    def _get_state_records(self, state: Hashable, action_count: int) -> dict[str, _Statistics]:
        key = state, action_count
        if key not in self._records:
            self._records[key] = {name: _Statistics(np.full(action_count, 1 / action_count)) for name in self.experts}
        return self._records[key]
