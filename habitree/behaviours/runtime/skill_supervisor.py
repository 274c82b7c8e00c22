"""Supervises the running skills: resource locks, stop requests and stop timeouts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from habitree.behaviours.runtime.settings import ExecutiveSettings
from habitree.common.clock import Clock
from habitree.domains.model.resources import ResourceLock
from habitree.robots.world import SimulatedSkill, Skill


@dataclass(eq=False, slots=True)
class SkillJob:
    """A started skill, with the locks that it holds until it is stationary."""

    name: str
    locks: tuple[ResourceLock, ...]
    skill: Skill
    stop_deadline: float | None = None  # set when the stop is requested


class SkillSupervisor:
    """Grants each lock to one job, from the start of its skill until it is stationary. Stops each skill once."""

    def __init__(self, clock: Clock, settings: ExecutiveSettings) -> None:
        self.jobs: list[SkillJob] = []
        self.stop_errors: list[str] = []  # messages about the skills that raised an exception while stopping
        self.is_draining = False  # while true, nodes report their results, and no statement or step starts
        self.is_shutting_down = False  # true once the run has ended, and only cleanups may start skills
        self._clock = clock
        self._settings = settings
        self._holders: dict[ResourceLock, SkillJob] = {}
        self._last_holders: dict[ResourceLock, SkillJob] = {}

    def find_holder(self, locks: Iterable[ResourceLock]) -> SkillJob | None:
        """Return a job that holds one of `locks`, or None if all are free."""
        return next(filter(None, map(self._holders.get, locks)), None) if self._holders else None

    def start_job(self, name: str, locks: tuple[ResourceLock, ...], start_skill: Callable[[], Skill]) -> SkillJob:
        """Call `start_skill`, and return its job, named `name`. The job acquires `locks`, which must be free."""
        assert self.find_holder(locks) is None
        job = SkillJob(name, locks, start_skill())
        self.jobs.append(job)
        for lock in locks:
            self._holders[lock] = self._last_holders[lock] = job
        return job

    def reserve_locks(self, name: str, locks: tuple[ResourceLock, ...]) -> None:
        """Hold the free `locks` for the step `name`, whose skill is about to start, until `release_locks`."""
        self._holders |= dict.fromkeys(locks, SkillJob(name, locks, SimulatedSkill()))

    def release_locks(self, locks: Iterable[ResourceLock]) -> None:
        """Free `locks`, which a job or `reserve_locks` holds."""
        for lock in locks:
            del self._holders[lock]

    def restore_job(self, job: SkillJob) -> None:
        """Make `job`, which a restart has interrupted, the last holder of its locks."""
        self._last_holders |= dict.fromkeys(job.locks, job)

    def stop_job(self, job: SkillJob) -> None:
        """Request the stop of `job`, unless that has been done. Its locks are released when it is stationary."""
        if job.stop_deadline is None:
            job.stop_deadline = self._clock.now() + self._settings.stop_within
            try:
                job.skill.stop()
            except BaseException:
                self.stop_errors.append(f"{job.name} raised an exception in its stop method")
                raise
            self._poll_stopping_job(job)

    def poll_jobs(self) -> None:
        """Release the locks of the stopped skills that have become stationary."""
        for job in [job for job in self.jobs if job.stop_deadline is not None]:
            self._poll_stopping_job(job)

    def were_locks_reused(self, job: SkillJob) -> bool:
        """Return whether a later job has acquired any lock of `job`."""
        return any(self._last_holders.get(lock) is not job for lock in job.locks)

    def check_stop_timeout(self, job: SkillJob) -> str | None:
        """Return an error message if `job` has exceeded the `executive.stop_within` timeout, else None."""
        if job.stop_deadline is None or not self._clock.has_reached(job.stop_deadline):
            return None
        return f"{job.name} has not stopped within {self._settings.stop_within:g} s"

    def _remove_job(self, job: SkillJob) -> None:
        self.jobs.remove(job)
        self.release_locks(job.locks)

    def _poll_stopping_job(self, job: SkillJob) -> None:
        try:
            is_stationary = job.skill.is_still()
        except BaseException:
            self.stop_errors.append(f"{job.name} raised an exception while stopping")
            self._remove_job(job)
            raise
        if is_stationary:
            self._remove_job(job)
        if is_stationary or not self.check_stop_timeout(job):
            self._clock.wake_at(self._clock.now() + (0 if is_stationary else self._settings.period))
