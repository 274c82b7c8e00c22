"""The keys of a `ros` world that configure a TurtleBot. They are read and checked without ROS."""

from typing import Literal

from pydantic import Field

from habitree.robots.turtlebot.base import PROFILES, Profile
from habitree.robots.turtlebot.lidar import LIDARS, STOCK_LIDARS
from habitree.robots.turtlebot.settings import NavigationSettings
from habitree.ros.settings import RosName, Seconds


class RobotSettings(NavigationSettings):
    """The TurtleBot keys of a `ros` world. `lidar` defaults to the robot's stock lidar."""

    robot: Literal["burger", "waffle", "turtlebot4"] | None = None  # type: ignore[assignment]
    stamped: bool = True
    pose: RosName | None = None
    map_frame: str = "map"
    base_frame: str = "base_link"
    stale_after: Seconds = 0.25
    max_speed: float | None = Field(default=None, gt=0)
    max_turn: float | None = Field(default=None, gt=0)

    @property
    def profile(self) -> Profile:
        """The robot's profile, whose limits `max_speed` and `max_turn` can only lower."""
        stock = PROFILES[str(self.robot)]._replace(lidar=LIDARS[self.lidar or STOCK_LIDARS[str(self.robot)]])
        speed, turn = self.max_speed or stock.max_speed, self.max_turn or stock.max_turn
        return stock._replace(max_speed=min(speed, stock.max_speed), max_turn=min(turn, stock.max_turn))
