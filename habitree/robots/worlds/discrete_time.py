"""Base class of discrete-time worlds, in which each action is one atomic transition."""

import math
from abc import abstractmethod
from dataclasses import dataclass

from habitree.domains.formats.yaml.document import Document
from habitree.domains.logic.state import Changes, State
from habitree.domains.model.actions import Step
from habitree.domains.model.problem import Problem
from habitree.robots.world import Percept, Result, SimulatedSkill, Skill, World, WorldSetup


def reject_domain_keys(problem: Problem, document: Document, kind: str) -> None:
    """Report to `document` each domain key of `problem`, since a world of this `kind` would ignore it."""
    values = problem.actions, problem.tasks, problem.initially, problem.mission, problem.done, problem.rewards
    for key, value in zip(("actions", "tasks", "initially", "mission", "done", "rewards"), values, strict=True):
        if value:
            document.report_error((key,), f"a {kind} world takes its states, actions and rewards from `world`")


@dataclass(eq=False)
class _PendingAction(SimulatedSkill):
    action: str
    end_time: float


class DiscreteTimeWorld(World):
    """A world whose actions apply all effects at their end. Subclasses implement `begin_episode` and `apply_action`."""

    simulated = True
    period = math.inf

    def __init__(self, setup: WorldSetup) -> None:
        super().__init__(setup)
        self._pending_action: _PendingAction | None = None
        self._initial_changes: Changes = {}

    @abstractmethod
    def begin_episode(self) -> Changes:
        """Start an episode, and return its initial facts."""

    @abstractmethod
    def apply_action(self, action: str) -> Percept | Result:
        """Apply `action`, and return the resulting percept, or a failed `Result`."""

    def compute_end_time(self, now: float) -> float:
        """Return the end time of an action that starts at `now`."""
        return now + 1.0

    def reset(self) -> None:
        self._initial_changes = self.begin_episode()

    def start(self, step: Step, facts: State) -> Skill:
        self._pending_action = _PendingAction(step.call[0], self.compute_end_time(self.setup.clock.now()))
        self.setup.clock.wake_at(self._pending_action.end_time)
        return self._pending_action

    def sense(self) -> Percept:
        pending = self._pending_action
        if pending is None or pending.result or not self.setup.clock.has_reached(pending.end_time):
            changes, self._initial_changes = self._initial_changes, {}
            return Percept(changes)
        outcome = self.apply_action(pending.action)
        if isinstance(outcome, Result):
            pending.result = outcome
            return Percept({})
        pending.result = Result(True)
        return outcome
