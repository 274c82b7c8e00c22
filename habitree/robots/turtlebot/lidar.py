"""How the TurtleBots' lidar drivers deviate from REP 117 and from the LaserScan definition.

Each driver has one value for every ray without a return, whether the surface was too far, too near or too dark. Each
lidar spins clockwise, and its driver reverses the rays and stamps the scan when the sweep ends. So index 0 is the
newest ray, where the LaserScan definition makes it the oldest.
"""

import math
from typing import Literal, NamedTuple

TRAJECTORY_POSES = 5  # per sweep: one every 50 ms at 5 Hz, which is the period of the robots' odometry


class Lidar(NamedTuple):
    """A lidar and its ROS driver.

    Attributes:
        no_return: The range that the driver reports for a ray without a return.
        limits: The minimum and maximum range that the device measures, in metres.
        reported_limits: The `range_min` and `range_max` of the driver's messages.
    """

    no_return: float
    limits: tuple[float, float]
    reported_limits: tuple[float, float]


LidarName = Literal["rplidar", "lds01", "lds02", "lds03", "rep117"]

LIDARS: dict[LidarName, Lidar | None] = {
    "rplidar": Lidar(math.inf, (0.15, 12.0), (0.15, 12.0)),  # rplidar_ros
    "lds01": Lidar(0.0, (0.12, 3.5), (0.12, 3.5)),  # hls_lfcd_lds_driver
    "lds02": Lidar(math.nan, (0.16, 8.0), (0.0, 100.0)),  # ld08_driver
    "lds03": Lidar(math.nan, (0.15, 12.0), (0.1, 100.0)),  # coin_d4_driver
    "rep117": None,
}
STOCK_LIDARS: dict[str, LidarName] = {"burger": "lds01", "waffle": "lds01", "turtlebot4": "rplidar"}


def compute_ray_offsets(lidar: Lidar | None, duration: float) -> list[float]:
    """Compute when evenly spaced rays of a scan were measured.

    Args:
        lidar: The scan's source, or None for a driver that follows the LaserScan definition.
        duration: The scan's `time_increment` times one less than its ray count, in seconds.

    Returns:
        TRAJECTORY_POSES offsets in seconds from the scan's stamp, from the first index to the last.
    """
    last_offset = -abs(duration) if lidar else duration
    return [last_offset * index / (TRAJECTORY_POSES - 1) for index in range(TRAJECTORY_POSES)]
