"""The `random` arbiter."""

from habitree.decision.arbiters.base import Arbiter, Ask, get_first_proposal
from habitree.decision.expert import Proposal, Situation


class RandomChoice(Arbiter):
    """Selects an expert uniformly at random. If it has no proposal, another is selected."""

    def decide(self, situation: Situation, ask: Ask) -> Proposal | None:
        names = self.setup.random.sample(list(self.experts), len(self.experts))
        return get_first_proposal(names, situation, ask, "selected at random")
