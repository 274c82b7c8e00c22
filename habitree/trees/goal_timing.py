"""The deadline, the estimated finish time and the lateness of a goal."""

from collections.abc import Callable


class GoalTiming:
    """The times of a Goal, in seconds of the executive's clock.

    Attributes:
        post_time: When the goal was posted, or None for the mission and for a triggered procedure.
        deadline: When it is due, or None. A goal is not cancelled for being late.
        estimated_finish_time: When it is expected to end, or None if that is unknown. Once it is over, when it ended.
        is_late: Whether it has missed its deadline, or is expected to.
        robots: The robots that execute it. Before it starts, those that are expected to.
    """

    def __init__(self) -> None:
        self.post_time: float | None = None
        self.deadline: float | None = None
        self.estimated_finish_time: float | None = None
        self.is_late = False
        self.robots: tuple[str, ...] = ()
        self.on_lateness_change: Callable[[], None] = lambda: None
        self._get_time: Callable[[], float] | None = None  # set from the post until the end

    @property
    def lateness(self) -> float:
        """The seconds by which the goal has missed its deadline, or is expected to. Otherwise 0."""
        get_time, finish_time = self._get_time, self.estimated_finish_time or 0.0
        if self.deadline is None:
            return 0.0
        return max(0.0, max(finish_time, get_time() if get_time else 0.0) - self.deadline)

    def start_timing(self, get_time: Callable[[], float], seconds: float | None) -> None:
        """Record that the goal is posted now, and is due in `seconds`. For the executive's use only."""
        self._get_time, self.post_time = get_time, get_time()
        self.deadline = None if seconds is None else self.post_time + seconds

    def set_estimate(self, finish_time: float | None) -> None:
        """Set `estimated_finish_time`, unless the goal is over. For the executive's use only."""
        if self._get_time:
            self.estimated_finish_time = finish_time
            if self.deadline is not None:
                self._set_late(self._get_time() >= self.deadline or self.lateness > 0)

    def stop_timing(self) -> None:
        """Record that the goal ends now. For the executive's use only."""
        if self._get_time:
            self.estimated_finish_time, self._get_time = self._get_time(), None
            self._set_late(self.lateness > 0)

    def _set_late(self, is_late: bool) -> None:
        if is_late != self.is_late:
            self.is_late = is_late
            self.on_lateness_change()
