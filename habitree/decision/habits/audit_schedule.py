"""Audits: when a rule's plan is compared with the planner's, and whether the rule is retired."""

from dataclasses import dataclass

REQUIRED_AGREEMENTS = 3  # plans of the planner, the first included, before a rule is used
REQUIRED_COST_AGREEMENTS = 6  # likewise, where rules choose by cost and may be right by chance
FIRST_INTERVAL, INTERVAL_FACTOR, MAX_INTERVAL = 16, 4, 65_536  # plans between two audits
MAX_REGRET = 0.04  # mean relative excess over the planner's cost, above which a rule is retired
REGRET_WINDOW = 8  # audits over which the regret is averaged
MAX_COST_RATIO_GROWTH = 1.1  # of the ratio of estimated to declared cost, beyond the highest one audited


@dataclass(slots=True)
class AuditSchedule:
    """The audits of the plans that begin with the rules of one task. They become rarer while they find no cheaper plan.

    Attributes:
        agreement_count: The number of the planner's plans that have confirmed the rules.
        countdown: The number of plans before the next audit.
        interval: The value of `countdown` after the next audit that finds no cheaper plan.
        regret: The recent mean of the relative excess over the planner's cost.
        cost_ratio: The highest ratio of estimated to declared cost among the audited plans.
    """

    agreement_count: int = 1
    countdown: int = 0
    interval: int = FIRST_INTERVAL
    regret: float = 0.0
    cost_ratio: float = 1.0

    @property
    def is_retired(self) -> bool:
        """Whether the planner decides instead. Its plans are still compared, and may reinstate the rules."""
        return self.regret > MAX_REGRET

    def is_due(self, cost_ratio: float) -> bool:
        """Return whether a plan whose estimated cost is `cost_ratio` times its declared cost must be audited."""
        return self.countdown <= 0 or self.is_retired or cost_ratio > MAX_COST_RATIO_GROWTH * self.cost_ratio

    def record_audit(self, regret: float, cost_ratio: float, required_count: int) -> None:
        """Record the `regret` of a plan with `cost_ratio`. Every plan is audited until `required_count` agreements."""
        self.agreement_count += 1
        self.regret += (regret - self.regret) / min(self.agreement_count, REGRET_WINDOW)
        self.cost_ratio = max(self.cost_ratio, cost_ratio)
        if regret > 2 * MAX_REGRET or self.is_retired:
            self.restart_audits()
        elif self.agreement_count >= required_count and self.countdown <= 0:
            self.countdown, self.interval = self.interval, min(self.interval * INTERVAL_FACTOR, MAX_INTERVAL)

    def restart_audits(self) -> None:
        """Audit the next plan, and repeat the last interval."""
        self.countdown, self.interval = 0, max(FIRST_INTERVAL, self.interval // INTERVAL_FACTOR)

    def reset_results(self) -> None:
        """Discard what the audits have found, because the domain has changed."""
        self.countdown, self.interval, self.regret, self.cost_ratio = 0, FIRST_INTERVAL, 0.0, 1.0
