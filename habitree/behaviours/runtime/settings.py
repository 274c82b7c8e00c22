"""The schema of a scenario's `executive` section."""

from typing import Literal

from pydantic import Field

from habitree.domains.formats.yaml.document import Section


class ExecutiveSettings(Section):
    """Timeouts, limits and options of the executive. Durations are in seconds.

    Attributes:
        patience: Step timeout beyond the expected duration, and how long a robot with no plan waits for a human.
        confirm_within: Timeout for perception to confirm a step's effects.
        stop_within: Timeout for a stopped skill to become stationary.
        cleanup_within: Timeout for each `finally` block that runs when the executive stops.
        max_failures: Consecutive failures that end a mission, a task or a loop.
        max_actions: Actions after which a mission or a task fails.
        period: Time between ticks on a real clock.
        choice: Whether procedures are selected in declaration order or by learning.
        learn_costs: Whether the planner's cost estimates follow the measured durations and failures.
        chunks: Whether habitual steps are joined into chunks.
        save_every: Wall-clock time between two checkpoints of the memory.
        stay: Whether to keep running after the mission, for external goals and facts.
    """

    patience: float = Field(default=30.0, gt=0)
    confirm_within: float = Field(default=1.0, gt=0)
    stop_within: float = Field(default=5.0, gt=0)
    cleanup_within: float = Field(default=60.0, gt=0)
    max_failures: int = Field(default=20, ge=1)
    max_actions: int = Field(default=100_000, ge=1)
    period: float = Field(default=0.01, gt=0)
    choice: Literal["order", "learn"] = "order"
    learn_costs: bool = True
    chunks: bool = True
    save_every: float = Field(default=5.0, gt=0)
    stay: bool = False

    def compute_step_timeout(self, expected_duration: float) -> float:
        """Return the seconds after which a step of `expected_duration` seconds times out."""
        return expected_duration + self.patience
