"""Selects one of the procedures that apply to a goal, by declaration order or by reinforcement learning."""

import re
from collections.abc import Callable, Sequence
from typing import cast

from habitree.decision.budget import Budget
from habitree.decision.config.settings import DecisionSettings
from habitree.decision.expert import Experience, Situation
from habitree.domains.logic.state import Atom, ground_pattern
from habitree.domains.model.problem import Problem


def lift_options(goal: str, options: Sequence[Atom], is_declared: Callable[[str], bool]) -> tuple[str, list[Atom]]:
    """Return `goal` and its `options` with their run-time objects numbered, so that learning generalises."""
    names = dict.fromkeys(name for option in options for name in option[1:] if not is_declared(name))
    numbers = {name: f"#{index}" for index, name in enumerate(names)}
    lifted_goal = re.sub(r"[\w-]+", lambda word: numbers.get(word[0], word[0]), goal) if numbers else goal
    return lifted_goal, [(option[0], *ground_pattern(option[1:], numbers)) for option in options]


class ProcedureSelector:
    """Selects the first option, or delegates to experts under a separate meta-controller.

    The learning state is the goal with its options. An option that succeeds after t seconds has reward 1 / (1 + t), and
    one that fails has reward 0, so the experts learn to prefer reliable and fast procedures.

    Args:
        settings: Configures the experts.
        seed: Seeds the experts.
        is_learning: Whether to use the experts.
    """

    def __init__(self, settings: DecisionSettings, seed: int, is_learning: bool) -> None:
        self.meta = None
        self._budget = Budget(settings.budget, settings.seconds_per_effort)
        if is_learning:
            from habitree.decision.meta_controller import MetaController, has_symbolic_planner

            experts = [] if has_symbolic_planner(settings.experts) else settings.experts
            settings = settings.model_copy(update={"experts": experts, "explore": True})
            self.meta = MetaController(settings, Problem(), seed)

    @property
    def effort(self) -> int:
        """The backups and search nodes that the experts have used."""
        return self.meta.effort if self.meta else 0

    def select_option(self, goal: str, options: Sequence[Atom]) -> tuple[Atom, str | None]:
        """Return one of the `options` for `goal`, and the name of the expert that selected it, if any."""
        if self.meta is None or len(options) == 1:
            return options[0], None
        proposal = self.meta.decide(Situation((goal, tuple(options)), lambda: options, self._budget))
        return cast(Atom, proposal.choice), proposal.expert

    def learn_outcome(
        self, goal: str, options: Sequence[Atom], selected: Atom, expert: str | None, seconds: float | None
    ) -> None:
        """Update the experts with the outcome of a selection.

        Args:
            goal: As passed to `select_option`.
            options: As passed to `select_option`.
            selected: The option that was run.
            expert: The expert that selected it. Nothing is learnt if this is None.
            seconds: The time that the option took to succeed, or None if it failed.
        """
        if self.meta and expert:
            state, reward = (goal, tuple(options)), 0.0 if seconds is None else 1 / (1 + seconds)
            self.meta.learn(Experience(state, selected, reward, state, True, expert, seconds is None))
