"""Non-blocking skills that send an action goal, call a service or publish on a topic.

Their timeouts use the wall clock, as the middleware does.
"""

import math
import time
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from action_msgs.msg import GoalStatus

from habitree.common.clock import CountdownTimer
from habitree.robots.world import Result, Skill
from habitree.ros.connections import REQUEST_INTERVAL, ActionConnection, Connection, TopicConnection
from habitree.ros.failure_codes import FailureCode
from habitree.ros.goal_watchdog import ARRIVAL_TIMEOUT

DISCOVERY_DELAY = 0.3  # seconds for a newly discovered server to discover the client; earlier replies are dropped
MIN_BACKOFF, MAX_BACKOFF = 0.25, 2.0  # seconds before a rejected goal is sent again; doubled at each rejection


@dataclass
class CallOptions:
    """How a skill treats its peer's responses.

    Attributes:
        response_timeout: The seconds allowed for discovery and for each response.
        process_result: Called once with a result message. Returns the failure reason, or None for a success.
    """

    response_timeout: float
    process_result: Callable[[Any], str | None]


class _Call[C: Connection](Skill):
    """A skill that waits for the discovery of its server or subscriber, with a response timeout."""

    def __init__(self, connection: C, options: CallOptions) -> None:
        self._connection, self._options = connection, options
        self._last_response_time = time.monotonic()
        self._has_succeeded = self._is_finished = False
        self._processed_result: Result | None = None
        self._earliest_send_time = connection.creation_time + 3 * DISCOVERY_DELAY
        connection.call_count += 1

    def update(self) -> Result | None:
        result = self._poll_call()
        self._has_succeeded = bool(result and result.succeeded)
        if result and result.code in (FailureCode.ABSENT.value, FailureCode.LOST.value):
            self._connection.report_loss("has no server or subscriber that responds")
        return result

    def is_still(self) -> bool:
        if not self._is_finished and self._poll_stop():
            self._is_finished = True
            self._connection.call_count -= 1
        return self._is_finished

    def _poll_stop(self) -> bool:
        return True

    @abstractmethod
    def _poll_call(self) -> Result | None: ...

    def _poll_after_stop(self) -> Result | None:
        """Poll after a stop, and set `succeeded_despite_stop` for a success that has not been reported."""
        result = self._poll_call()
        self.succeeded_despite_stop = bool(result and result.succeeded) and not self._has_succeeded
        return result

    def _reset_timeout(self, *_: Any) -> None:
        self._last_response_time = time.monotonic()

    def _may_send(self, is_discovered: bool) -> bool:
        if is_discovered:
            self._reset_timeout()
        else:
            self._earliest_send_time = time.monotonic() + DISCOVERY_DELAY
        return time.monotonic() >= self._earliest_send_time

    def _watch_future(self, future: Any) -> Any:
        future.add_done_callback(self._reset_timeout)
        future.add_done_callback(lambda _: self._connection.clock.wake())
        return future

    def _check_timeout(self, code: FailureCode, description: str) -> Result | None:
        if time.monotonic() - self._last_response_time <= self._options.response_timeout:
            return None
        return code.create_result(f"{self._connection.name} {description} within {self._options.response_timeout:g} s")

    def _convert_result(self, result: Any) -> Result:
        if self._processed_result is None:
            if (error := self._options.process_result(result)) is None:
                self._processed_result = Result(True)
            else:
                reason = _append_error_details(f"{self._connection.name} {error}", result)
                self._processed_result = FailureCode.ABORTED.create_result(reason)
        return self._processed_result


class ServiceCall(_Call[Connection]):
    """A service request. It cannot be cancelled, so a stop holds its resources until the reply or the timeout."""

    def __init__(self, connection: Connection, options: CallOptions, request: Any) -> None:
        super().__init__(connection, options)
        self._request = request
        self._reply_future: Any = None

    def _poll_call(self) -> Result | None:
        if self._reply_future is None:
            if not self._may_send(self._connection.client.service_is_ready()):
                return self._check_timeout(FailureCode.ABSENT, "found no server")
            self._reply_future = self._watch_future(self._connection.client.call_async(self._request))
        if self._reply_future.done():
            return self._convert_result(self._reply_future.result())
        return self._check_timeout(FailureCode.UNANSWERED, "did not reply")

    def stop(self) -> None:
        pass

    def _poll_stop(self) -> bool:
        if self._reply_future is None:
            return True
        if result := self._poll_after_stop():
            self._connection.client.remove_pending_request(self._reply_future)
        return result is not None


class ActionCall(_Call[ActionConnection]):
    """An action goal. A stop is complete when the result has arrived or the server has left the graph.

    DDS takes 20 s to detect a killed server. The liveness probe therefore requests the result of a nonexistent goal,
    which a live server answers immediately. The client chooses the goal's ID, so it can cancel before the acceptance.

    A managed node's server rejects every goal until it is active, and gives no reason. A rejected goal is therefore
    created and sent again, with exponential backoff.

    Args:
        connection: The action.
        options: The timeout, and the handler of the result.
        create_goal: Creates the goal message for each attempt.
        accept_within: The seconds for which a rejected goal is retried.
    """

    def __init__(
        self, connection: ActionConnection, options: CallOptions, create_goal: Callable[[], Any], accept_within: float
    ) -> None:
        super().__init__(connection, options)
        self._create_goal, self._tracker, self._accept_within = create_goal, connection.tracker, accept_within
        self._backoff, self._retry_deadline = MIN_BACKOFF, math.inf
        self._goal_handle: Any = None
        self._goal_future: Any = None
        self._result_futures: list[Any] = []
        self._probe_future: Any = None
        self._cancel_future: Any = None
        self._last_probe_time = self._last_cancel_time = -math.inf
        self._stop_time = math.inf
        self._is_accepted = False  # set by the goal response or, if that is lost, by feedback or a cancel response
        self._server_ids: set[bytes] = set()

    def _poll_call(self) -> Result | None:
        client, name = self._connection.client, self._connection.name
        if self._goal_future is None:
            if not self._may_send(client.server_is_ready()):
                return self._check_timeout(FailureCode.ABSENT, "found no server")
            message = self._create_goal()
            self._goal_handle = self._connection.create_handle(self._tracker.register_goal(name))
            future = client.send_goal_async(message, self._mark_accepted, self._goal_handle.goal_id)
            self._goal_future = self._watch_future(future)
        if self._goal_future.done() and not self._is_accepted:
            if not self._goal_future.result().accepted:
                return self._handle_rejection()
            self._mark_accepted()
        if not self._is_accepted:
            return self._check_timeout(FailureCode.UNANSWERED, "neither accepted nor rejected the goal")
        if (reply := self._poll_result()) is None:
            return self._check_timeout(FailureCode.LOST, "did not answer a liveness probe")
        if reply.status == GoalStatus.STATUS_SUCCEEDED:
            return self._convert_result(reply.result)
        if reply.status == GoalStatus.STATUS_UNKNOWN:
            return FailureCode.LOST.create_result(f"{name} does not know the goal, and may have restarted")
        outcome = "cancelled" if reply.status == GoalStatus.STATUS_CANCELED else "aborted"
        return FailureCode.ABORTED.create_result(_append_error_details(f"{name} {outcome} the goal", reply.result))

    def stop(self) -> None:
        self._stop_time = time.monotonic()  # `is_still` is called next, and sends the cancel requests

    def _poll_stop(self) -> bool:
        if self._goal_future is None:
            return True
        if not self._cancel_until_ended():
            return False
        release_goal = self._tracker.unregister_goal if self._is_end_confirmed() else self._tracker.abandon_goal
        release_goal(self._connection.name, bytes(self._goal_handle.goal_id.uuid))
        return True

    def _is_end_confirmed(self) -> bool:
        """Return whether the server has rejected the goal or sent its result."""
        is_rejected = self._goal_future.done() and not self._is_accepted
        return is_rejected or any(future.done() for future in self._result_futures)

    def _handle_rejection(self) -> Result | None:
        """Schedule another attempt, or return the failure."""
        name, now = self._connection.name, time.monotonic()
        is_first = self._retry_deadline == math.inf
        self._retry_deadline = min(self._retry_deadline, now + self._accept_within)
        if now >= self._retry_deadline or self._stop_time < math.inf:
            duration = f" for {self._accept_within:g} s" if self._accept_within else ""
            return FailureCode.REJECTED.create_result(f"{name} rejected the goal{duration}")
        if is_first:
            message = f"{name} rejected the goal, and may be inactive: retrying for {self._accept_within:g} s"
            self._connection.clock.node.get_logger().warning(message)
        self._tracker.unregister_goal(name, bytes(self._goal_handle.goal_id.uuid))
        self._goal_future, self._earliest_send_time = None, min(now + self._backoff, self._retry_deadline)
        self._backoff = min(2 * self._backoff, MAX_BACKOFF)
        return None

    def _cancel_until_ended(self) -> bool:
        now, reply = time.monotonic(), self._cancel_future.result() if self._cancel_future else None
        is_unknown = bool(reply and reply.return_code == reply.ERROR_UNKNOWN_GOAL_ID)
        is_known = reply and (reply.goals_canceling or reply.return_code == reply.ERROR_GOAL_TERMINATED)
        if is_known and not self._is_accepted:
            self._mark_accepted()
        self._poll_after_stop()
        if self._is_end_confirmed():
            return True
        if is_unknown and not self._is_accepted and now - self._stop_time > ARRIVAL_TIMEOUT:
            return True
        if now - self._last_cancel_time > REQUEST_INTERVAL and not (reply and reply.goals_canceling):
            self._cancel_future, self._last_cancel_time = self._goal_handle.cancel_goal_async(), now
        return not self._connection.client.server_is_ready()

    def _mark_accepted(self, *_: Any) -> None:
        self._reset_timeout()
        if not self._is_accepted:
            self._is_accepted, self._last_cancel_time = True, -math.inf  # resend a premature cancel request

    def _poll_result(self) -> Any:
        """Return the result response, or None. It is also requested from each newly discovered server."""
        reply = next((future.result() for future in self._result_futures if future.done()), None)
        if reply is None and time.monotonic() - self._last_probe_time > REQUEST_INTERVAL:
            self._last_probe_time = time.monotonic()
            publishers = self._connection.clock.node.get_publishers_info_by_topic(
                f"{self._connection.name}/_action/status"
            )
            server_ids = {bytes(publisher.endpoint_gid) for publisher in publishers}
            if is_new := not self._result_futures or bool(server_ids - self._server_ids):
                self._result_futures.append(self._watch_future(self._goal_handle.get_result_async()))
                self._server_ids |= server_ids
            if is_new or self._probe_future.done():
                self._probe_future = self._connection.send_probe()
                self._probe_future.add_done_callback(self._reset_timeout)
        return reply


class Publication(_Call[TopicConnection]):
    """One message, or a message repeated for a duration.

    Args:
        connection: The topic.
        options: The timeout.
        send: Publishes one message.
        on_stop: Called when the skill ends for any reason, if a message has been published.
        duration: The seconds for which to publish.
        rate: The maximum number of messages per second.
    """

    def __init__(
        self,
        connection: TopicConnection,
        options: CallOptions,
        send: Callable[[], None],
        on_stop: Callable[[], None],
        duration: float,
        rate: float,
    ) -> None:
        super().__init__(connection, options)
        self._send, self._on_stop, self._duration, self._interval = send, on_stop, duration, 1 / rate
        self._countdown: CountdownTimer | None = None
        self._next_send_time = -math.inf

    def _poll_call(self) -> Result | None:
        clock = self._connection.clock
        if not self._connection.client.get_subscription_count():
            if self._countdown:
                return FailureCode.LOST.create_result(f"{self._connection.name} lost its last subscriber")
            return self._check_timeout(FailureCode.ABSENT, "found no subscriber")
        if (not self._countdown and not self._may_send(is_discovered=True)) or self._connection.is_starting:
            return None
        if clock.now() >= self._next_send_time:
            self._countdown = self._countdown or CountdownTimer(clock, self._duration)
            self._next_send_time = clock.now() + self._interval
            self._send()
        return Result(True) if self._countdown and self._countdown.is_expired() else None

    def stop(self) -> None:
        if self._countdown:
            self._on_stop()


def _append_error_details(reason: str, result: Any) -> str:
    """Return `reason` followed by the error code and error text of `result`, under their conventional field names."""
    error_code = getattr(result, "error_code", 0)  # MoveIt's is a message, with `val` and `message`
    fields = ("message", "error_msg", "error_string")
    texts = [getattr(part, field, "") for part in (result, error_code) for field in fields]
    code = f" (error code {getattr(error_code, 'val', error_code)})" if error_code else ""
    return ": ".join([reason + code, *(text for text in texts if text and isinstance(text, str))])
