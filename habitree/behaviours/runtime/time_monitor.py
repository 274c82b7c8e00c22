"""Gives `now` one value for a whole tick, and detects the triggers that the passage of time makes true."""

from habitree.common.clock import Clock
from habitree.domains.logic.query import Query
from habitree.domains.logic.state import State
from habitree.domains.logic.time_expressions import Instant, call_at_time, current_instant, mentions_time
from habitree.domains.model.procedures import Invocation, ProcedureInstance, ProcedureLibrary


class TimeMonitor:
    """Advances `now` before each fact update, so that a trigger becomes true either by time or by a fact.

    Args:
        library: The procedures.
        clock: The executive's clock.
    """

    def __init__(self, library: ProcedureLibrary, clock: Clock) -> None:
        self._clock = clock
        self._instant = Instant(0.0)
        self._previous_time: float | None = None  # None at the start of an episode
        self._queries = [
            (procedure, Query(procedure.params, procedure.condition))
            for procedure in library.procedures.values()
            if procedure.invocation is Invocation.ON and mentions_time(procedure.condition)
        ]

    def publish_time(self) -> None:
        """Make the time of the last tick the value of `now` in the calling thread."""
        current_instant.set(self._instant)

    def begin_episode(self, previous_time: float | None = None) -> None:
        """Read the clock. The next `advance_time` reports every trigger that holds, but did not at `previous_time`."""
        self._read_clock()
        self._previous_time = previous_time

    def advance_time(self, state: State) -> list[ProcedureInstance]:
        """Read the clock, and return the triggers that hold in `state` now, but not at the previous time."""
        self._read_clock()
        previous_time, self._previous_time = self._previous_time, self._instant.time
        return [
            ProcedureInstance(procedure, dict(binding))
            for procedure, query in self._queries
            for binding in query.find_bindings_bounded(state, {})
            if previous_time is None or not call_at_time(previous_time, query.condition.evaluate, state, binding)
        ]

    def _read_clock(self) -> None:
        self._instant = Instant(self._clock.now(), self._clock.wake_at)
        self.publish_time()
