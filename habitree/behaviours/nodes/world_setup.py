"""The node that prepares the world for a mission, for example by returning the robot to its start."""

from collections.abc import Iterable

from py_trees.common import Status

from habitree.behaviours.nodes.base import INVALID, RUNNING, SUCCESS, Leaf, find_reservation
from habitree.behaviours.runtime.context import Context
from habitree.behaviours.runtime.skill_supervisor import SkillJob
from habitree.common.errors import HabitreeError
from habitree.domains.model.resources import ResourceLock


class NotReadyError(HabitreeError):
    """The world's setup has failed. The run ends between two missions, so the experts' state is consistent."""


class PrepareWorld(Leaf):
    """Runs the world's setup skill, then waits until the facts are those of the new episode.

    The skill holds the mission's `locks`, and is suspended and stopped like any other.
    """

    def __init__(self, context: Context, locks: Iterable[ResourceLock]) -> None:
        super().__init__("get ready", context)
        self.locks = tuple(sorted(locks))
        self._job: SkillJob | None = None
        self._is_world_ready = context.world.is_ready

    def update(self) -> Status:
        context = self.context
        if self._is_world_ready:
            return SUCCESS if context.episodes.is_scored else RUNNING
        if find_reservation(self).find_block(self.locks):
            return RUNNING
        if self._job is None:
            if holder := context.supervisor.find_holder(self.locks):
                if stop_error := context.supervisor.check_stop_timeout(holder):
                    raise HabitreeError(stop_error)
                return RUNNING
            self._job = context.supervisor.start_job(self.name, self.locks, context.world.start_preparation)
        result = self._job.skill.update()
        if result is None:
            return RUNNING
        if not result.succeeded:
            raise NotReadyError(f"mission {context.episode} cannot begin: {result.reason}")
        context.episodes.mark_world_ready()
        context.fact_updater.is_current = False
        context.request_tick()
        self._is_world_ready = True
        self.terminate(SUCCESS)
        return RUNNING

    def suspend(self) -> None:
        """Stop the setup skill. It restarts at the next tick."""
        self.terminate(INVALID)

    def terminate(self, new_status: Status) -> None:
        job, self._job = self._job, None
        if job:
            self.context.supervisor.stop_job(job)
