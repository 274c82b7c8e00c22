"""The command watchdog: a process that publishes zero velocity when the executive freezes, crashes or is killed.

The executive writes a `HEARTBEAT` to this process's standard input with each command. When that pipe closes, the
watchdog publishes its remaining zeros and exits.
"""

import os
import select
import struct
import sys
import time
from typing import Any

import rclpy
from geometry_msgs.msg import Twist, TwistStamped
from rclpy.time import Time

from habitree.ros.watchdog_process import create_watchdog_node, report_ready

HEARTBEAT = struct.Struct("<Bqdd")
"""The zero count to publish on expiry, the node's time in ns, and the monotonic times of sending and of expiry."""
# Maximum seconds for which a command is valid without another heartbeat. DDS can delay the zero by a further 0.1 s.
COMMAND_TIMEOUT = 0.15
ZERO_INTERVAL = 0.05  # seconds between two zeros
# The zeros to publish on expiry. They are repeated for a subscriber that is best-effort or slow to discover this node.
MOVING_ZERO_COUNT, STOPPING_ZERO_COUNT, STOPPED_ZERO_COUNT = 100, 5, 0


def create_command(twist: Any, is_stamped: bool, nanoseconds: int, frame: str) -> Any:
    """Return `twist`, or if `is_stamped` a TwistStamped with the stamp `nanoseconds` and the frame ID `frame`."""
    if not is_stamped:
        return twist
    message = TwistStamped(twist=twist)
    message.header.stamp, message.header.frame_id = Time(nanoseconds=nanoseconds).to_msg(), frame
    return message


def main(namespace: str, topic: str, message_format: str, frame: str) -> None:
    """Run the command watchdog until its pipe closes.

    Args:
        namespace: The executive's namespace.
        topic: The resolved velocity topic.
        message_format: "stamped" for TwistStamped, or "plain" for Twist.
        frame: The frame ID of stamped commands.
    """
    node = create_watchdog_node(namespace)
    publisher = node.create_publisher(TwistStamped if message_format == "stamped" else Twist, topic, 1)
    while not (publisher.get_subscription_count() or select.select([sys.stdin], [], [], ZERO_INTERVAL)[0]):
        pass
    report_ready()
    zero_count, stamp, heartbeat_time, expiry_time, is_open, is_sending = 0, 0, 0.0, 0.0, True, False
    while is_open or zero_count:
        expiry_delay = expiry_time - time.monotonic() if is_open else 0.0
        timeout = max(expiry_delay, ZERO_INTERVAL if is_sending else 0.0) if zero_count else None
        if select.select([sys.stdin] if is_open else [], [], [], timeout)[0]:
            if is_open := bool(heartbeats := os.read(sys.stdin.fileno(), 1000 * HEARTBEAT.size)):
                zero_count, stamp, heartbeat_time, expiry_time = HEARTBEAT.unpack(heartbeats[-HEARTBEAT.size :])
                is_sending = False
        else:
            now = stamp + round((time.monotonic() - heartbeat_time) * 1e9)
            publisher.publish(create_command(Twist(), message_format == "stamped", now, frame))
            zero_count, is_sending = zero_count - 1, True
    rclpy.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
