"""A test fixture that connects the simulator and the navigator, without an executive."""

from random import Random

import numpy as np
from scipy import ndimage

from habitree.common.clock import SimulatedClock
from habitree.robots.turtlebot.base import Pose
from habitree.robots.turtlebot.navigator import Navigator
from habitree.robots.turtlebot.occupancy_grid import FREE, OCCUPIED, OccupancyGrid
from habitree.robots.turtlebot.settings import NavigationSettings
from habitree.robots.turtlebot.simulator import Simulator


def make_room(*walls, width=6.0, height=4.0, resolution=0.05, yaw=0.0):
    cells = np.zeros((round(height / resolution), round(width / resolution)), np.int8)
    return OccupancyGrid(cells, resolution, Pose(0, 0, yaw)).with_walls(walls)


def measure_wall_coverage(arena, robot_map):
    """Return the fraction of the arena's wall faces that have an occupied cell of `robot_map` within one cell."""
    is_free = arena.cells == FREE
    rows, columns = np.nonzero(~is_free & ndimage.binary_dilation(is_free))
    neighbours = [
        robot_map.get_occupancy(*arena.to_metres(columns + x, rows + y))
        for x in (-0.5, 0.5, 1.5)
        for y in (-0.5, 0.5, 1.5)
    ]
    return np.any(np.array(neighbours) == OCCUPIED, axis=0).mean()


class FaultySimulator(Simulator):
    """A simulator with fault injection: `corrupt_scan` transforms each scan, and `is_pose_lost` withholds the pose."""

    corrupt_scan = None
    is_pose_lost = False

    def scan(self):
        return self.corrupt_scan(super().scan()) if self.corrupt_scan else super().scan()

    def pose(self):
        return None if self.is_pose_lost else super().pose()


class NavigationFixture:
    def __init__(self, arena, start, robot="turtlebot4", seed=0, corrupt_scan=None, lidar=None, ray_loss=0.0):
        settings = NavigationSettings(robot=robot, lidar=lidar)
        self.clock, self.base = SimulatedClock(), FaultySimulator(arena, settings.profile, Pose(*start), seed, ray_loss)
        self.base.corrupt_scan = corrupt_scan
        self.navigator = Navigator(self.base, self.clock, settings, Random(seed))
        self.navigator.update()
        self.velocities = []

    def start_skill(self, name, *arguments):
        self.skill = self.navigator.run(self.navigator.create_motion(name, arguments))

    def tick(self):
        self.clock.wake_at(self.clock.now() + 0.1)
        self.clock.sleep()
        self.base.advance_to(self.clock.now())
        self.navigator.update()
        self.velocities.append(self.base.velocity)

    def continue_skill(self, seconds=600):
        """Run the skill, and return its result, or None if it is still running after `seconds`."""
        for _ in range(round(seconds * 10)):
            if result := self.skill.update():
                self.skill.stop()
                return result
            self.tick()
        return None

    def run_skill(self, name, *arguments):
        self.start_skill(name, *arguments)
        return self.continue_skill()
