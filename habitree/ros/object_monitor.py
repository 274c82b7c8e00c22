"""Makes a step depend on the topics of its own objects. This module imports no ROS package."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from habitree.domains.fact_base import FactBase
from habitree.domains.model.actions import Step
from habitree.robots.world import Result, Skill
from habitree.ros.failure_codes import FailureCode

if TYPE_CHECKING:
    from habitree.ros.topic_bindings import BoundTopic


class MonitoredSkill(Skill):
    """Starts a step's skill once `topics` have had time to send a first message, and fails if one of them is stale.

    Args:
        step: The step.
        start_skill: Starts its skill.
        topics: The topics of the step's objects.
        facts: The fact base.
    """

    def __init__(
        self, step: Step, start_skill: Callable[[], Skill], topics: Sequence["BoundTopic"], facts: FactBase
    ) -> None:
        self._step, self._start_skill, self._topics, self._facts = step, start_skill, topics, facts
        self._skill: Skill | None = None
        self._has_waited = False

    @property
    def has_ended(self) -> bool:
        return self._skill is not None and self._skill.has_ended

    def update(self) -> Result | None:
        if self._skill is None and any(topic.awaits_first_message for topic in self._topics):
            self._has_waited = True
            return None
        for topic in self._topics:
            if error := topic.get_error():
                return FailureCode.LOST.create_result(f"{topic.name} {error}")
        if self._skill is None:
            if self._has_waited and not self._step.predict_result(self._facts.state):
                return Result(False, self._step.explain_failure(self._facts.state))
            self._skill = self._start_skill()
        return self._skill.update()

    def stop(self) -> None:
        if self._skill:
            self._skill.is_suspended = self.is_suspended
            self._skill.stop()

    def is_still(self) -> bool:
        if self._skill is None:
            return True
        is_still, self.succeeded_despite_stop = self._skill.is_still(), self._skill.succeeded_despite_stop
        return is_still
