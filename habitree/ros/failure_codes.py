"""Failure codes of skills that are bound to an action, a service or a topic."""

from enum import Enum

from habitree.common.errors import FailureError
from habitree.robots.world import Result


class _CodedResult(Result):
    code = ""  # an attribute, so that the tuple remains a pair


class FailureCode(Enum):
    """The values of the `cause` field in the result of `~/task`."""

    ABSENT = "absent"  # no server or subscriber appeared
    UNANSWERED = "unanswered"  # the request got no reply
    REJECTED = "rejected"
    ABORTED = "aborted"  # also cancelled by another client, or a result that reports a failure
    LOST = "lost"  # the server exited or stopped responding during the goal
    UNFIT = "unfit"  # the arguments do not produce a valid message

    def create_result(self, detail: str) -> Result:
        """Return a failed result with this code, whose reason is the code followed by `detail`."""
        result = _CodedResult(False, f"[{self.value}] {detail}")
        result.code = self.value
        return result


class InvalidArgumentsError(FailureError):
    """No valid message can be created from a skill's arguments."""

    code = FailureCode.UNFIT.value

    def __init__(self, detail: str) -> None:
        super().__init__(FailureCode.UNFIT.create_result(detail).reason)
