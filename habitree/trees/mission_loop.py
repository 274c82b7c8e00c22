"""The mission loop: starts each mission, detects its end, and decides whether the run continues."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from habitree.behaviours.nodes.base import FAILURE
from habitree.behaviours.nodes.generator_composite import GeneratorComposite
from habitree.behaviours.nodes.subtrees import is_completing
from habitree.behaviours.nodes.world_setup import PrepareWorld
from habitree.behaviours.plans.task_executors import MissionExecutor
from habitree.behaviours.runtime.context import Context
from habitree.common.errors import HabitreeError, LimitError
from habitree.domains.model.statements import Statement
from habitree.trees.intention import MISSION, Goal, Intention, Progress
from habitree.trees.intention_scheduler import IntentionScheduler
from habitree.trees.summary import Summary


@dataclass(eq=False)
class MissionLoop:
    """Posts the mission as an intention of priority 0, and repeats it after a reset of the world.

    When a mission ends, the other intentions run to completion before the reset.

    Attributes:
        context: The executive's services.
        scheduler: Runs the intentions.
        summary: Receives the result of each mission.
        procedure: The mission as a statement. If None, the experts execute the mission. If there are none, there is no
            mission and the executive only reacts.
        max_decisions: Missions are repeated until this many decisions are made. None runs one mission.
    """

    context: Context
    scheduler: IntentionScheduler
    summary: Summary
    procedure: Statement | None
    max_decisions: int | None

    def __post_init__(self) -> None:
        self.result_listeners: list[Callable[[Intention, HabitreeError | None], None]] = []  # given each failure
        self._is_skipped = False
        self._executor = MissionExecutor(self.context) if self.context.meta else None
        self._mission: Intention | None = None
        self.context.episodes.max_decisions = self.max_decisions or math.inf
        self._is_episode_due = True  # whether the next tick begins an episode
        self._is_finishing = False
        self._initial_decision_count = 0
        self._has_flushed_updates = False
        self._requirement = self.context.resources.infer_for_mission()
        self.scheduler.listeners.append(self._record_goal_failure)

    def skip_mission(self, failure: HabitreeError | None) -> None:
        """Do not post the mission, which has ended before a restart, with `failure` or in success."""
        self._is_skipped = True
        self.summary.end_mission(failure)

    def before_tick(self) -> None:
        """Begin an episode and post its mission, if one is due."""
        if not self._is_episode_due:
            return
        context = self.context
        self._is_episode_due = self._is_finishing = self._has_flushed_updates = False
        self._initial_decision_count = context.decision_log.decision_count
        context.episodes.begin_episode()
        if self._is_skipped:
            self._is_finishing = True
        elif self.procedure:
            self._mission = self.scheduler.create_intention(self.procedure, 0, is_mission=True)
        elif executor := self._executor:
            executor.parent = None  # the node is reused from the previous mission
            self._mission = Intention(Goal(MISSION, 0, is_mission=True), self._requirement, lambda: executor)
        if self._mission:
            if context.fact_updater.stale_atoms or not context.world.is_ready:
                self._mission.prepend_node(PrepareWorld(context, self._mission.reservation.locks))
            self.scheduler.post_mission(self._mission)

    def after_tick(self) -> bool:
        """Handle the end of the mission, if it has ended. Return whether the run is over."""
        context, decision_log = self.context, self.context.decision_log
        if not context.has_current_facts:
            return False
        if self._mission and (context.reward_tracker.is_done or self._mission.goal.is_over):
            self._end_mission(self._mission)
        if decision_log.decision_count >= context.episodes.max_decisions:
            return not (decision_log.running_count or (self._mission and is_completing(self._mission)))
        if not self._is_finishing:
            return False
        if self.scheduler.has_pending_triggers or any(
            map(self._delays_episode_end, self.scheduler.iterate_open_intentions())
        ):
            return False
        others = self.scheduler.list_open_intentions()
        can_repeat = context.world.can_repeat and (context.world.simulated or not self.summary.abort)
        if self.max_decisions is None or decision_log.decision_count == self._initial_decision_count or not can_repeat:
            self._is_finishing = False
            return not context.settings.stay
        for intention in others:
            intention.cancel(reason="the mission has ended")
        if not all(intention.goal.is_over for intention in others):  # their cleanups are running
            return False
        if any(context.supervisor.check_stop_timeout(job) is None for job in context.supervisor.jobs):
            return False
        # The last skills' updates belong to this episode.
        if context.facts.pending_count and not self._has_flushed_updates:
            self._has_flushed_updates = True
        else:
            decision_log.end_episode(terminated=False)
            self._is_episode_due = True
        context.request_tick()
        return False

    def record_deadlock(self) -> None:
        """Record a deadlock if an intention is still waiting although the simulation has no event left."""
        scheduler = self.scheduler
        for intention in scheduler.list_open_intentions():
            goal = intention.goal
            is_waiting = scheduler.waits_for_unavailable_robot(intention)
            if is_waiting or (goal.progress is Progress.RUNNING and not intention.is_in_infinite_loop):
                location = f"{intention.name} is stuck at `{(intention.tip() or intention).name}`"
                cause = goal.reason or "deadlock, the simulation has no event left"
                self.summary.deadlock = HabitreeError(f"{location}: {cause}")
                if self._mission:
                    self.summary.end_mission(self.summary.deadlock)
                return
        if blocked := list(filter(scheduler.find_failed_blocks, scheduler.list_open_intentions())):
            self.summary.deadlock = HabitreeError(f"{blocked[0].name} cannot resume: {blocked[0].goal.reason}")

    def close(self) -> None:
        """End the run, even during a mission: complete the summary and close the world."""
        context, summary = self.context, self.summary
        self._mission = None
        for deliberation in list(context.deliberations):
            deliberation.wait_for_decision(context.settings.stop_within)
        context.decision_log.end_episode(terminated=False)
        summary.reward = context.decision_log.total_reward
        summary.count_effort(context)
        summary.clock_seconds = context.clock.now()
        context.world.close()

    def _delays_episode_end(self, intention: Intention) -> bool:
        """Return whether `intention` must end first. A cleanup that an infinite loop has preempted never would."""
        is_preempted = intention.goal.progress is Progress.SUSPENDED and not self.scheduler.blocking_reason
        return not (intention.is_in_infinite_loop or (intention.is_ending and is_preempted))

    def _end_mission(self, mission: Intention) -> None:
        context, goal = self.context, mission.goal
        failure: HabitreeError | None = None
        if goal.progress is Progress.SUCCEEDED and context.problem.done is None:
            context.decision_log.add_reward(context.reward_tracker.complete_mission())
        elif not context.reward_tracker.is_done:
            cause = goal.reason or "the mission's procedure has ended, but `done` does not hold"
            has_executor_failed = goal.progress is Progress.FAILED and not mission.is_aborted
            executor_error = self._executor.error if self._executor and has_executor_failed else None
            failed = (node for node in mission.iterate() if node.status is FAILURE)
            is_over_limit = any(isinstance(node, GeneratorComposite) and node.has_exceeded_limit for node in failed)
            failure = executor_error or (LimitError if is_over_limit else HabitreeError)(cause)
        mission.cancel(Progress.SUCCEEDED)
        is_truncated = context.reward_tracker.is_truncated or mission.is_aborted or isinstance(failure, LimitError)
        context.decision_log.end_episode(terminated=not is_truncated)
        self.summary.end_mission(failure, mission.is_aborted)
        for listener in self.result_listeners:
            listener(mission, failure)
        self._mission, self._is_finishing = None, True

    def _record_goal_failure(self, goal: Goal) -> None:
        if goal.progress is Progress.FAILED and not goal.is_mission:
            self.summary.record_failure(goal.name, goal.reason)
