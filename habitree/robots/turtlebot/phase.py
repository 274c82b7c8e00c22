"""One phase of a navigation task."""

from typing import NamedTuple

from habitree.domains.formats.yaml.document import KeyPath
from habitree.robots.turtlebot.base import Point
from habitree.robots.turtlebot.coordinates import Target, Wall


class Phase(NamedTuple):
    """The task between two entries of `changes`.

    Attributes:
        at: The action count at which the phase begins.
        seconds: The mission time at which the phase begins.
        starts: The start poses.
        goal: The position that is rewarded, if any.
        walls: The walls added to the arena.
        path: The phase's key path in the scenario, for diagnostics.
    """

    at: int
    seconds: float
    starts: list[Target]
    goal: Point | None
    walls: list[Wall]
    path: KeyPath
