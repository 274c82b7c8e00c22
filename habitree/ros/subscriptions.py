"""Subscriptions with automatic QoS matching, and the detection of stale topics."""

import math
from collections.abc import Callable
from typing import Any

from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from habitree.ros.clock import RosClock
from habitree.ros.messages import get_type_name

POLL_INTERVAL = 0.1  # seconds between two queries of the ROS graph
DISCOVERY_TIMEOUT = 3.0  # seconds after start-up that are allowed for discovery
QUEUE_DEPTH = 100


def create_sensor_qos() -> Any:
    """Return the QoS for a sensor stream: best-effort with depth 1, which matches every publisher."""
    return QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)


def create_latched_qos() -> Any:
    """Return the QoS of a latched topic: transient-local with depth 1."""
    return QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class StalenessMonitor:
    """Tracks the age of a topic's last message by arrival time, since the robot's clock may differ.

    A message that repeats the previous stamp is ignored, because a hung driver may keep publishing it.

    Args:
        clock: The node's clock.
        stale_after: The age in seconds beyond which the topic is stale.
    """

    def __init__(self, clock: RosClock, stale_after: float) -> None:
        self.last_message_time = -math.inf
        self._clock = clock
        self._stale_after = stale_after
        self._stamp = 0.0

    def record_message(self, message: Any, receipt_time: float = 0.0) -> bool:
        """Record a message's arrival.

        Args:
            message: The message.
            receipt_time: The system time at which the middleware received it, or 0 if unknown.

        Returns:
            False if it repeats the previous stamp, otherwise True.
        """
        stamp = get_stamp(message)
        if is_new := not stamp or stamp != self._stamp:
            self.last_message_time, self._stamp = self._clock.compute_arrival_time(stamp, receipt_time), stamp
        return is_new

    def get_error(self) -> str | None:
        """Return an error if the topic is stale or no message has arrived."""
        if self._clock.now() - self.last_message_time <= self._stale_after:
            return None
        return "is stale" if self.last_message_time > -math.inf else "has sent nothing"


def get_stamp(message: Any) -> float:
    """Return the header stamp of `message` in seconds, or 0 if it has no header."""
    header = getattr(message, "header", None)
    return float(header.stamp.sec + header.stamp.nanosec * 1e-9) if header else 0.0


class AdaptiveSubscription:
    """A subscription that adopts the strongest reliability and durability that all its publishers offer.

    No fixed QoS suffices: a reliable one matches no best-effort sensor, and a best-effort one may lose a single alarm.

    Args:
        clock: The node's clock.
        message_type: The message's class.
        topic: The topic name.
        callback: Called with each message.
        accepts_latched: Whether to receive a latched message. False for events, which must not arrive late.
    """

    def __init__(
        self, clock: RosClock, message_type: Any, topic: str, callback: Callable[[Any], None], accepts_latched: bool
    ) -> None:
        self.name = clock.node.resolve_topic_name(topic)
        self.mismatched_type: str | None = None  # a publisher's type, if it differs from `message_type`
        self._node, self._message_type, self._topic = clock.node, message_type, topic
        self._callback, self._accepts_latched = callback, accepts_latched
        self._type_name = get_type_name(message_type)
        self._qos_flags: tuple[bool, bool] | None = None
        self._subscription = None
        self._match_qos()
        self._poll_task = clock.call_periodically(POLL_INTERVAL, self._match_qos)

    def close(self) -> None:
        """Destroy the subscription."""
        self._poll_task.cancel()
        self._node.destroy_subscription(self._subscription)

    def _match_qos(self) -> None:
        publishers = self._node.get_publishers_info_by_topic(self.name)
        self.mismatched_type = next(
            (info.topic_type for info in publishers if info.topic_type != self._type_name), None
        )
        profiles = [publisher.qos_profile for publisher in publishers]
        is_reliable = all(profile.reliability == ReliabilityPolicy.RELIABLE for profile in profiles)
        is_latched = {profile.durability for profile in profiles} == {DurabilityPolicy.TRANSIENT_LOCAL}
        if (qos_flags := (is_reliable, is_reliable and is_latched and self._accepts_latched)) == self._qos_flags:
            return
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        qos = QoSProfile(
            depth=QUEUE_DEPTH if is_reliable else 1,
            reliability=ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if qos_flags[1] else DurabilityPolicy.VOLATILE,
        )
        no_callbacks = SubscriptionEventCallbacks(use_default_callbacks=False)
        self._qos_flags = qos_flags
        self._subscription = self._node.create_subscription(
            self._message_type, self._topic, self._callback, qos, event_callbacks=no_callbacks
        )
