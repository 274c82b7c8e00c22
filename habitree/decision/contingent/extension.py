"""Extends a policy beyond one of its frontier nodes."""

from dataclasses import dataclass

from habitree.decision.contingent.planner import ContingentSearch
from habitree.decision.expert import Experience, Proposal, Situation
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.model.problem import Problem
from habitree.domains.plans.policy import PolicyNode, ProbabilityModel
from habitree.domains.plans.progress import StepResult


@dataclass
class PolicyExtender:
    """The decision maker that proposes a policy for `node.network`, from the facts that it is given."""

    problem: Problem
    node: PolicyNode
    probabilities: ProbabilityModel
    effort: int = 0

    def decide(self, situation: Situation) -> Proposal:
        facts, limits = situation.facts, SearchLimits(situation.budget)
        assert facts is not None
        try:
            search = ContingentSearch(self.problem, facts, limits, self.probabilities, network=self.node.network)
            return Proposal("", search.run())
        finally:
            self.effort += limits.node_count

    def observe_step(self, result: StepResult) -> None:
        pass

    def learn(self, experience: Experience) -> None:
        pass
