"""The summary of a run: rewards, decision counts, effort and failures."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from habitree.behaviours.runtime.decision_log import PROCEDURE, Decision
from habitree.common.errors import HabitreeError
from habitree.decision.habits.chunking import HABIT

if TYPE_CHECKING:
    from habitree.behaviours.runtime.context import Context


class Summary:
    """The totals of a run.

    Args:
        name: The scenario's name.
        max_decisions: The planned length of the run, which defines its quarters.
        experts: The names of the experts.

    Attributes:
        decisions: The number of robot actions.
        first_quarter: Decisions by expert in the first quarter of the run.
        last_quarter: Decisions by expert in the last quarter of the run.
        seconds: Wall-clock time in `Executive.run`.
        clock_seconds: The time on the executive's clock at the end.
        thinking_seconds: Wall-clock time spent on deliberation.
        failed_intentions: The number of failures by goal or procedure name, excluding the mission.
        last_reasons: The reason for the last failure of each of those.
        goals_done: The number of posted goals that have succeeded.
        goals_late: The number of posted goals that have missed their deadline, or are now expected to.
        mean_goal_seconds: The mean time from the post of a goal to its success.
        max_lateness: The most seconds by which a goal has succeeded after its deadline.
        fault: The exception that ended the run.
        hazard: Set if a skill could not be stopped, so the robot may be moving.
        deadlock: Set if a simulation ran out of events while an intention was waiting.
        abort: Set if a failed procedure aborted the last mission.
    """

    def __init__(self, name: str, max_decisions: int | None, experts: Sequence[str]) -> None:
        self.name = name
        self.decisions = 0
        self.reward = 0.0
        self.missions_done = 0
        self.missions_failed = 0
        self.failed_actions = 0
        self.decisions_by_expert = Counter(dict.fromkeys(experts, 0))
        self.effort_by_expert = dict.fromkeys(experts, 0)
        self.first_quarter: Counter[str] = Counter()
        self.last_quarter: Counter[str] = Counter()
        self.seconds = self.clock_seconds = self.thinking_seconds = 0.0
        self._last_mission_failure: HabitreeError | None = None
        self.failed_intentions: Counter[str] = Counter()
        self.last_reasons: dict[str, str] = {}
        self.goals_done = self.goals_late = 0
        self.mean_goal_seconds = self.max_lateness = 0.0
        self.fault: BaseException | None = None
        self.hazard: HabitreeError | None = None
        self.deadlock: HabitreeError | None = None
        self.abort: HabitreeError | None = None
        self._max_decisions = max_decisions or 0

    def __repr__(self) -> str:
        return f"Summary({', '.join(f'{key}={value!r}' for key, value in self.as_dict().items())})"

    @property
    def effort(self) -> int:
        """The total number of backups and search nodes."""
        return sum(self.effort_by_expert.values())

    @property
    def failure(self) -> HabitreeError | None:
        """Why the run failed: a hazard, an abort, a deadlock, or a failure with no mission done. Otherwise None."""
        if error := self.hazard or self.abort or self.deadlock:
            return error
        if self.missions_done or self._last_mission_failure:
            return None if self.missions_done else self._last_mission_failure
        return next((HabitreeError(f"{name} failed: {reason}") for name, reason in self.last_reasons.items()), None)

    def add_decision(self, decision: Decision) -> None:
        """Add an ended `decision` to the totals."""
        self.decisions += 1
        self.reward += decision.reward
        self.decisions_by_expert[decision.expert] += 1
        self.failed_actions += bool(decision.outcome and decision.outcome.is_failure)
        if 4 * decision.number <= self._max_decisions:
            self.first_quarter[decision.expert] += 1
        elif self._max_decisions and 4 * decision.number > 3 * self._max_decisions:
            self.last_quarter[decision.expert] += 1

    def end_mission(self, failure: HabitreeError | None, is_aborted: bool = False) -> None:
        """Count a mission, which has succeeded if `failure` is None. `is_aborted` means that a procedure ended it."""
        self.abort = failure if is_aborted else None
        self.missions_done += failure is None
        self.missions_failed += failure is not None
        self._last_mission_failure = failure or self._last_mission_failure

    def add_done_goal(self, seconds: float, lateness: float) -> None:
        """Count a posted goal that has succeeded `seconds` after its post, and `lateness` after its deadline."""
        self.goals_done += 1
        self.mean_goal_seconds += (seconds - self.mean_goal_seconds) / self.goals_done
        self.max_lateness = max(self.max_lateness, lateness)

    def record_failure(self, intention: str, reason: str) -> None:
        """Count a failure of the intention named `intention`, and store its `reason`."""
        name = intention.partition("(")[0]
        self.failed_intentions[name] += 1
        self.last_reasons[name] = reason

    def count_effort(self, context: "Context") -> None:
        """Copy the effort of each expert, and the deliberation time, from `context`."""
        experts = context.meta.experts if context.meta else {}
        names = context.meta.expert_names if context.meta else []
        own_efforts = {name: expert.effort - expert.habit_effort for name, expert in experts.items()}
        self.effort_by_expert = dict.fromkeys(names, 0) | own_efforts
        if habit_effort := context.effort.habit_effort + sum(expert.habit_effort for expert in experts.values()):
            self.effort_by_expert[HABIT] = self.effort_by_expert.get(HABIT, 0) + habit_effort
        if procedure_effort := context.effort.get_total() - self.effort:
            self.effort_by_expert[PROCEDURE] = procedure_effort
        self.thinking_seconds = context.effort.deliberation_seconds

    def as_dict(self) -> dict[str, Any]:
        """Return the totals under the keys of `habitree run --json`."""
        return {
            "scenario": self.name,
            "decisions": self.decisions,
            "reward": self.reward,
            "effort": self.effort,
            "seconds": self.seconds,
            "decisions_by_expert": dict(self.decisions_by_expert),
            "effort_by_expert": self.effort_by_expert,
            "missions_done": self.missions_done,
            "missions_failed": self.missions_failed,
            "failed_actions": self.failed_actions,
            "failed_intentions": dict(self.failed_intentions),
            "goals_done": self.goals_done,
            "goals_late": self.goals_late,
            "mean_goal_seconds": self.mean_goal_seconds,
            "max_lateness": self.max_lateness,
            "clock_seconds": self.clock_seconds,
            "thinking_seconds": self.thinking_seconds,
            "may_be_moving": self.hazard is not None,
            "failure": repr(self.fault) if self.fault else str(self.failure) if self.failure else None,
        }
