"""A robot's tf tree, under either convention for a robot in a namespace.

A TurtleBot 4 publishes plain frames on `NAMESPACE/tf`. A TurtleBot 3 publishes `NAMESPACE/FRAME` on the global `/tf`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import rclpy
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time

from habitree.ros.clock import RosClock
from habitree.ros.messages import find_type
from habitree.ros.subscriptions import QUEUE_DEPTH


class TransformBuffer:
    """A tf2 buffer that is filled from the relative topics `tf` and `tf_static` of the node of `clock`."""

    def __init__(self, clock: RosClock) -> None:
        from tf2_ros import Buffer

        self._clock, self._buffer, self._prefix = clock, Buffer(), ""
        self._subscribe_to_transforms(clock.node)

    def adopt_prefix(self, robot_frame: str) -> None:
        """Adopt the prefix of `robot_frame`, if it has one, and then also read the global `/tf` and `/tf_static`.

        Without a prefix the global topics are not read, because a `base_link` there is another robot's.
        """
        prefix, node = robot_frame.lstrip("/").rpartition("/")[0], self._clock.node
        self._prefix = prefix and f"{prefix}/"
        if prefix and node.resolve_topic_name("tf") != "/tf":
            listener = rclpy.create_node(  # a separate node, to which the remapping of /tf does not apply
                f"{node.get_name()}_tf_listener",
                namespace=node.get_namespace(),
                context=node.context,
                use_global_arguments=False,
                enable_rosout=False,
                start_parameter_services=False,
            )
            self._subscribe_to_transforms(listener, root="/")
            self._clock.executor.add_node(listener)

    def add_prefix(self, frame: str) -> str:
        """Return `frame` with the robot's prefix, unless it has one. The LDS-01 driver omits it."""
        return frame if "/" in frame else self._prefix + frame

    def look_up_transform(self, parent_frame: str, child_frame: str) -> Any:
        """Return the latest TransformStamped of `child_frame` in `parent_frame`, or None if there is none."""
        if not self._buffer.can_transform(parent_frame, child_frame, Time()):
            return None
        return self._buffer.lookup_transform(parent_frame, child_frame, Time())

    def _subscribe_to_transforms(self, node: Any, root: str = "") -> None:
        message_type = find_type("tf2_msgs/msg/TFMessage")
        for topic, store, durability in (
            ("tf", self._buffer.set_transform, DurabilityPolicy.VOLATILE),
            ("tf_static", self._buffer.set_transform_static, DurabilityPolicy.TRANSIENT_LOCAL),
        ):
            qos = QoSProfile(depth=QUEUE_DEPTH, durability=durability)
            node.create_subscription(message_type, root + topic, partial(_store_transforms, store), qos)


def _store_transforms(store: Callable[[Any, str], None], message: Any) -> None:
    for transform in message.transforms:
        store(transform, "habitree")
