"""Publishes velocity commands, and sends heartbeats to the command watchdog."""

import math
import time
from typing import Any

from geometry_msgs.msg import Twist, TwistStamped

from habitree.common.errors import HabitreeError, InputError
from habitree.ros import command_watchdog
from habitree.ros.clock import HealthCheck, RosClock
from habitree.ros.watchdog_process import WatchdogProcess

MIN_COMMAND_INTERVAL = 0.04  # minimum seconds between two commands, except for a start or a stop
REAP_INTERVAL = 0.5  # seconds between two checks whether a released watchdog has exited
ZERO_REPEAT_DURATION = 0.5  # seconds for which zero is repeated; the topic is then free for others, such as a joystick


class VelocityPublisher:
    """A clamping velocity publisher. Its command watchdog stops the robot if commands cease before a zero.

    Args:
        clock: The node's clock.
        topic: The velocity topic.
        is_stamped: Whether to publish TwistStamped instead of Twist.
        frame: The frame ID of stamped commands.
        robot: The robot that the topic belongs to, if there are several.
        blocks_start: Whether the executive waits for the watchdog to start. Otherwise each skill must.

    Attributes:
        use_count: The number of users that have not called `release_use`.
    """

    def __init__(
        self, clock: RosClock, topic: str, is_stamped: bool, frame: str, robot: str | None, blocks_start: bool
    ) -> None:
        node = clock.node
        self.publisher = node.create_publisher(TwistStamped if is_stamped else Twist, topic, 1)
        self._clock, self._is_stamped, self._frame = clock, is_stamped, frame
        self.use_count, self._blocks_start = 0, blocks_start
        self._is_moving = False
        self.last_motion_time = -math.inf  # when the last nonzero command ended
        self._last_publish_time = self._zero_deadline = -math.inf
        arguments = [self.publisher.topic_name, "stamped" if is_stamped else "plain", frame]
        self._watchdog = WatchdogProcess(node, command_watchdog.__name__, arguments)
        self._check = HealthCheck(f"the guard of {self.publisher.topic_name}", self._get_watchdog_error, robot=robot)
        clock.health_checks.append(self._check)
        self._zero_task = clock.call_periodically(clock.period, self._repeat_zero)
        clock.idle_checks.append(self._has_sent_zeros)

    @property
    def is_idle(self) -> bool:
        """Whether the last command was zero, and is no longer repeated."""
        return not self._is_moving and self._has_sent_zeros()

    def release_use(self) -> None:
        """End one use while `is_idle`. After the last, destroy the publisher and end its watchdog."""
        clock, watchdog, self.use_count = self._clock, self._watchdog, self.use_count - 1
        if self.use_count:
            return
        clock.health_checks.remove(self._check)
        clock.idle_checks.remove(self._has_sent_zeros)
        self._zero_task.cancel()
        del clock.velocity_publishers[self.publisher.topic_name]
        clock.node.destroy_publisher(self.publisher)
        watchdog.request_exit()

        def reap_watchdog() -> None:
            if watchdog.has_exited:
                reap_task.cancel()

        reap_task = clock.call_periodically(REAP_INTERVAL, reap_watchdog)

    def send_command(self, twist: Any, max_speed: float, max_turn: float, timeout: float = math.inf) -> None:
        """Publish a command. One that exceeds a limit is scaled uniformly, which preserves its curvature.

        Args:
            twist: The command, which is modified in place. A non-finite one stops the robot.
            max_speed: The limit of the linear speed, in m/s.
            max_turn: The limit of the angular speed, in rad/s.
            timeout: The wall-clock seconds after which the command expires, if less than `COMMAND_TIMEOUT`.

        Raises:
            HabitreeError: If the command watchdog has exited.
        """
        components = [(vector, axis) for vector in (twist.linear, twist.angular) for axis in "xyz"]
        values = [getattr(*component) for component in components]
        scale_divisor = max(1.0, math.hypot(*values[:3]) / max_speed, math.hypot(*values[3:]) / max_turn)
        if not (any(values) and all(map(math.isfinite, values))) or self.is_watchdog_starting():
            self.stop()
            return
        for (vector, axis), value, limit in zip(components, values, [max_speed] * 3 + [max_turn] * 3, strict=True):
            setattr(vector, axis, max(-limit, min(value / scale_divisor, limit)))
        if not self._send_heartbeat(command_watchdog.MOVING_ZERO_COUNT, timeout):
            self.stop()
            raise HabitreeError(f"the command watchdog of {self.publisher.topic_name} has exited")
        now = self.last_motion_time = self._clock.now()
        if not self._is_moving or now - self._last_publish_time >= MIN_COMMAND_INTERVAL:
            self._is_moving = True
            self._publish_twist(twist)

    def stop(self) -> None:
        """Start publishing zeros. The watchdog stays armed until they end, so that an exit cannot lose the stop."""
        if self._is_moving:
            self._is_moving, self.last_motion_time = False, self._clock.now()
            self._zero_deadline = self.last_motion_time + ZERO_REPEAT_DURATION
            self._publish_twist(Twist())
            self._send_heartbeat(command_watchdog.STOPPING_ZERO_COUNT)

    def get_subscriber_error(self) -> str | None:
        """Return an error if the topic has no subscriber, and name a Twist/TwistStamped mismatch."""
        if self.publisher.get_subscription_count():
            return None
        subscriptions = self._clock.node.get_subscriptions_info_by_topic(self.publisher.topic_name)
        other_type = "geometry_msgs/msg/Twist" if self._is_stamped else "geometry_msgs/msg/TwistStamped"
        if any(subscription.topic_type == other_type for subscription in subscriptions):
            return f"is read as {other_type}: set world.stamped to {str(not self._is_stamped).lower()}"
        return "has no subscriber"

    def is_watchdog_starting(self) -> bool:
        """Return whether the watchdog has yet to discover an existing subscriber."""
        return not self._watchdog.is_ready and bool(self.publisher.get_subscription_count())

    def _repeat_zero(self) -> None:
        if self._is_moving or self._has_sent_zeros():
            return
        now = self._clock.now()
        if now - self._last_publish_time >= MIN_COMMAND_INTERVAL:
            self._publish_twist(Twist())
        if now > self._zero_deadline:
            self._zero_deadline = -math.inf
        self._send_heartbeat(
            command_watchdog.STOPPING_ZERO_COUNT if now <= self._zero_deadline else command_watchdog.STOPPED_ZERO_COUNT
        )

    def _publish_twist(self, twist: Any) -> None:
        self._last_publish_time = self._clock.now()
        self.publisher.publish(command_watchdog.create_command(twist, self._is_stamped, self._get_stamp(), self._frame))

    def _send_heartbeat(self, zero_count: int, timeout: float = math.inf) -> bool:
        now = time.monotonic()
        expiry_time = now + min(timeout, command_watchdog.COMMAND_TIMEOUT)
        return self._watchdog.write_record(
            command_watchdog.HEARTBEAT.pack(zero_count, self._get_stamp(), now, expiry_time)
        )

    def _get_stamp(self) -> int:
        return int(self._clock.node.get_clock().now().nanoseconds)

    def _has_sent_zeros(self) -> bool:
        return self._zero_deadline == -math.inf

    def _get_watchdog_error(self) -> str | None:
        if self._watchdog.has_exited:
            return "has ended"
        return "is starting" if self._blocks_start and self.is_watchdog_starting() else None


def get_velocity_publisher(
    clock: RosClock,
    topic: str,
    is_stamped: bool,
    frame: str = "base_link",
    *,
    robot: str | None = None,
    blocks_start: bool = True,
) -> VelocityPublisher:
    """Get or create a topic's only publisher, so that one skill's zeros cannot interleave with the next skill.

    Args:
        clock: The node's clock, which holds the publishers.
        topic: The velocity topic.
        is_stamped: Whether to publish TwistStamped instead of Twist.
        frame: The frame ID of stamped commands.
        robot: The robot that the topic belongs to, if there are several.
        blocks_start: Whether the executive waits for the watchdog to start.

    Returns:
        The topic's publisher.

    Raises:
        InputError: If the topic is already published with the other type.
    """
    publishers: dict[str, VelocityPublisher] = clock.velocity_publishers
    name = clock.node.resolve_topic_name(topic)
    if name not in publishers:
        publishers[name] = VelocityPublisher(clock, topic, is_stamped, frame, robot, blocks_start)
    if publishers[name].publisher.msg_type is not (TwistStamped if is_stamped else Twist):
        raise InputError(f"{name} cannot be both a Twist and a TwistStamped")
    publishers[name].use_count += 1
    return publishers[name]
