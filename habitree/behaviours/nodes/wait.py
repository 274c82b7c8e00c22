"""The leaves of the `wait` and `sleep` statements."""

from py_trees.common import Status

from habitree.behaviours.nodes.base import RUNNING, SUCCESS, Leaf
from habitree.behaviours.nodes.decorators import ConditionCheck
from habitree.behaviours.runtime.context import Context
from habitree.common.clock import CountdownTimer


class Wait(Leaf):
    """Runs until a condition holds.

    Args:
        name: The node's name.
        context: The executive's services.
        check_condition: Returns why the condition is false, or None.
        is_event: Whether the condition refers to an event. An occurrence during a suspension then counts.
    """

    def __init__(self, name: str, context: Context, check_condition: ConditionCheck, is_event: bool) -> None:
        super().__init__(name, context)
        self._check_condition = check_condition
        self._is_event = is_event
        self._has_occurred = False  # a node that a journal restores is not initialised

    def initialise(self) -> None:
        self._has_occurred = False

    def watch(self) -> None:
        """Latch an event that occurs during a suspension."""
        self._has_occurred |= self._is_event and self._check_condition() is None

    def update(self) -> Status:
        self.feedback_message = "" if self._has_occurred else self._check_condition() or ""
        return RUNNING if self.feedback_message or self.context.supervisor.is_draining else SUCCESS


class Sleep(Leaf):
    """Runs for `seconds` on the executive's clock. Time in suspension does not count."""

    def __init__(self, context: Context, seconds: float) -> None:
        super().__init__(f"{seconds:g} s", context)
        self._timer = CountdownTimer(context.clock, seconds)

    def update(self) -> Status:
        return SUCCESS if self._timer.is_expired() else RUNNING

    def suspend(self) -> None:
        """Pause the timer."""
        self._timer.pause()
