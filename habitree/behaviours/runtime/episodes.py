"""Episode management: the reset before each mission, and the rewards during it."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from habitree.behaviours.runtime.decision_log import DecisionLog
from habitree.behaviours.runtime.fact_updater import FactUpdater
from habitree.behaviours.runtime.reward_tracker import RewardTracker
from habitree.behaviours.runtime.settings import ExecutiveSettings
from habitree.common.clock import Clock
from habitree.domains.fact_base import FactBase
from habitree.domains.logic.state import Changes, State
from habitree.domains.model.problem import Problem
from habitree.robots.world import World

if TYPE_CHECKING:
    from habitree.decision.meta_controller import MetaController


@dataclass(eq=False)
class EpisodeManager:
    """Resets the world, the facts and the experts for each mission, and computes rewards once the facts are fresh."""

    problem: Problem
    facts: FactBase
    world: World
    clock: Clock
    meta: "MetaController | None"
    settings: ExecutiveSettings
    fact_updater: FactUpdater
    decision_log: DecisionLog

    def __post_init__(self) -> None:
        self.episode_count = 0
        self.max_decisions: float = math.inf  # over all episodes
        self.reward_tracker = RewardTracker(self.problem)
        self.is_scored = False  # whether the facts are those of this episode, and so may complete its mission
        self.is_resuming = False  # whether the next episode continues from the current facts, which are a journal's
        self._script_start_time: float | None = None
        self._resumed_seconds = -math.inf  # of the script, which have elapsed before the restart
        self._stale_deadline = math.inf  # infinite until the world is ready
        self.fact_updater.listeners.append(self._score_changes)

    @property
    def script_seconds(self) -> float | None:
        """The seconds since the world was ready for this episode, or None before the first one."""
        if self._script_start_time is None:
            return self._resumed_seconds if self.is_resuming else None
        return self.clock.now() - self._script_start_time

    def resume_episode(self, stop_time: float, script_seconds: float) -> None:
        """Make the first episode continue one that was interrupted at `stop_time`, after `script_seconds`."""
        self.is_resuming, self._resumed_seconds = True, script_seconds
        self.fact_updater.time_monitor.begin_episode(stop_time)

    def begin_episode(self) -> None:
        """Reset the world and the facts. A real world keeps what it senses, and what no action changes."""
        previous_facts = self.facts.state
        self.episode_count += 1
        self.reward_tracker, self.is_scored, self._stale_deadline = RewardTracker(self.problem), False, math.inf
        is_resuming, self.is_resuming = self.is_resuming, False
        if not is_resuming:
            self._resumed_seconds = -math.inf
            self.fact_updater.reset_facts()
        if self.meta:
            self.meta.action_statistics.begin_mission()
            self.meta.restart()
        if is_resuming:
            self.world.resume_state(self.facts.state)
        else:
            self.world.reset()
        if self.world.is_ready:
            self.mark_world_ready()
        self.fact_updater.announce_initial_facts(triggers_procedures=not is_resuming)
        if self.episode_count > 1 and not self.world.simulated:
            self._restore_facts(previous_facts)

    def mark_world_ready(self) -> None:
        """Start `world.script`, and the timeout for fresh readings of the stale atoms."""
        self._stale_deadline = self.clock.now() + self.settings.confirm_within
        self._script_start_time = self.clock.now() - max(0.0, self._resumed_seconds)
        self.fact_updater.start_script(self._script_start_time, self._resumed_seconds)

    def sense_world(self) -> None:
        """Update the facts, and record the world's reward and whether it has ended the mission."""
        _, reward, ended, truncated = self.fact_updater.update_facts()
        if not self.is_scored and self._has_fresh_facts():
            self._discard_stale_facts()
            self.is_scored = True
            reward += self.reward_tracker.observe_facts(self.facts.state)
        self.decision_log.add_reward(reward)
        self.reward_tracker.is_done |= ended
        self.reward_tracker.is_truncated |= truncated

    def _score_changes(self, changes: Changes, is_reset: bool) -> None:
        if self.is_scored:
            self.decision_log.add_reward(self.reward_tracker.observe_facts(self.facts.state))

    def _restore_facts(self, previous_facts: State) -> None:
        fluent_names = self.problem.get_fluent_names()
        atoms = [*self.problem.initially, *previous_facts]
        retained = [atom for atom in atoms if atom[0] not in fluent_names or self.world.is_atom_sensed(atom)]
        applied = self.fact_updater.apply_changes({atom: previous_facts.get(atom) for atom in retained})
        self.fact_updater.stale_atoms = {atom for atom in applied if atom[0] in fluent_names}

    def _has_fresh_facts(self) -> bool:
        """Return whether the world is ready, and the stale atoms have been sensed or `confirm_within` has elapsed."""
        deadline = self._stale_deadline
        return deadline < math.inf and (not self.fact_updater.stale_atoms or self.clock.has_reached(deadline))

    def _discard_stale_facts(self) -> None:
        """Restore the initial values of the stale atoms that would satisfy `done` before any action."""
        updater, done, initially = self.fact_updater, self.problem.done, self.problem.initially
        stale_atoms, updater.stale_atoms = updater.stale_atoms, set()
        if stale_atoms and done and done.evaluate(self.facts.state, {}):
            names = {pattern[0] for pattern in done.list_patterns()}
            updater.apply_changes({atom: initially.get(atom) for atom in sorted(stale_atoms) if atom[0] in names})
