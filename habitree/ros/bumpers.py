"""Reads and writes each robot's bumper message."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from habitree.robots.turtlebot.base import wrap_angle
from habitree.ros.messages import find_type

BEARINGS = {"bump_right": -60, "bump_front_right": -30, "bump_front_center": 0, "bump_front_left": 30, "bump_left": 60}
"""The bearing of each bumper zone of a Create 3, in degrees."""
BUMP, CLIFF, WHEEL_DROP = 1, 2, 4  # HazardDetection types of a Create 3
FORWARD, BACKWARD = 1, 2  # bits of a TurtleBot 3's `SensorState.bumper`


class Bumper(NamedTuple):
    """A robot's bumper interface.

    Attributes:
        topic: The relative topic name.
        type: The message type's name.
        read_bearing: Returns the bearing of a message's contact in radians, or None if there is no contact.
        write_bearing: Writes a contact at a bearing into an empty message.
        missing_publisher_hint: What the user should do if the topic has no publisher.
    """

    topic: str
    type: str
    read_bearing: Callable[[Any], float | None]
    write_bearing: Callable[[Any, float], None]
    missing_publisher_hint: str = ""

    @property
    def package(self) -> str:
        return self.type.partition("/")[0]


def _read_hazards(message: Any) -> float | None:
    """Return the mean bearing of the bumps and cliffs, since the robot reverses from both."""
    frames = [hazard.header.frame_id for hazard in message.detections if hazard.type in (BUMP, CLIFF)]
    bearings = [BEARINGS.get(frame, 0) for frame in frames]
    return math.radians(sum(bearings) / len(bearings)) if bearings else None


def _write_hazards(message: Any, bearing: float) -> None:
    if abs(bearing) <= math.pi / 2:  # there is no rear bumper
        hazard = find_type("irobot_create_msgs/msg/HazardDetection")(type=BUMP)
        hazard.header.frame_id = min(
            BEARINGS, key=lambda frame: abs(wrap_angle(math.radians(BEARINGS[frame]) - bearing))
        )
        message.detections = [hazard]


def is_lifted(message: Any) -> bool:
    """Return whether a bumper `message` reports a wheel drop."""
    return any(hazard.type == WHEEL_DROP for hazard in getattr(message, "detections", ()))


BOOL_BUMPER = Bumper(
    "bumper",
    "std_msgs/msg/Bool",
    lambda message: 0.0 if message.data else None,
    lambda message, bearing: setattr(message, "data", abs(bearing) <= math.pi / 2),
)
_TURTLEBOT_3 = Bumper(
    "sensor_state",
    "turtlebot3_msgs/msg/SensorState",
    lambda message: 0.0 if message.bumper & FORWARD else math.pi if message.bumper & BACKWARD else None,
    lambda message, bearing: setattr(message, "bumper", FORWARD if abs(bearing) <= math.pi / 2 else BACKWARD),
    "start turtlebot3_node",
)
_TURTLEBOT_4 = Bumper(
    "hazard_detection",
    "irobot_create_msgs/msg/HazardDetectionVector",
    _read_hazards,
    _write_hazards,
    "uncomment hazard_detection in turtlebot4_bringup's config/republisher.yaml",
)
BUMPERS = {"burger": _TURTLEBOT_3, "waffle": _TURTLEBOT_3, "turtlebot4": _TURTLEBOT_4}
