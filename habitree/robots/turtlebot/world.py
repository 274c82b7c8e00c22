"""The `turtlebot` world: navigation on the simulator."""

import math
from typing import TYPE_CHECKING

from habitree.domains.formats.yaml.document import Document
from habitree.robots.mujoco_utils import require_mujoco
from habitree.robots.turtlebot.base import Pose
from habitree.robots.turtlebot.coordinates import Target, Wall, WallListField
from habitree.robots.turtlebot.navigation import NavigationWorld
from habitree.robots.turtlebot.phase import Phase
from habitree.robots.turtlebot.settings import NavigationSettings
from habitree.robots.world import Percept, WorldSetup

if TYPE_CHECKING:
    from habitree.robots.turtlebot.occupancy_grid import OccupancyGrid

CORNERS = [Target(x, y) for x in (0.45, 7.05) for y in (0.45, 3.05)]
CORRIDOR = 3.75, 1.75


class TurtlebotSettings(NavigationSettings):
    """The simulated world's settings. `map` is the arena, which the robot must map unless `knows_map` is set."""

    walls: WallListField = []
    knows_map: bool = False

    @property
    def arena(self) -> "OccupancyGrid":
        from habitree.robots.turtlebot.arenas import create_thesis_arena

        return super().arena or create_thesis_arena()

    @property
    def known_map(self) -> "OccupancyGrid | None":
        return self.arena if self.knows_map else None

    def _create_first_phase(self, starts: list[Target]) -> Phase:
        """Create the first phase. Default starts and goal are those of the bundled arena, or are derived from `map`."""
        goal, needs_goal = self.goal or None, self.has_task and self.goal is None
        if self.map is None:
            starts, goal = starts or CORNERS, CORRIDOR if needs_goal else goal
        elif self._grid is not None and (needs_goal or not starts):
            from habitree.robots.turtlebot.arenas import ConfigurationSpace

            floor, thresholded_floor = (
                ConfigurationSpace(grid.with_walls(self.walls), self.profile.radius)
                for grid in (self._grid, self._thresholded_grid)
            )
            # The thresholded cells come first, so that clearing artefacts does not move the goal of stored habits.
            if not starts:
                candidates = thresholded_floor.find_max_clearance_point(), floor.find_max_clearance_point()
                starts = [Target(*point) for point in candidates if point and not floor.check_clearance(point)][:1]
            if needs_goal and starts and not floor.check_clearance(start := starts[0].point):
                goal = None if thresholded_floor.check_clearance(start) else thresholded_floor.choose_goal(start)
                if not goal or floor.check_clearance(goal) or not floor.are_connected(start, goal):
                    goal = floor.choose_goal(start)
        return Phase(0, 0.0, starts, goal, self.walls, ("world",))

    def _validate_phases(self, document: Document) -> None:
        if not self.phases[0].starts:
            document.report_error(("world", "map"), f"the map has no free floor that is wide enough for a {self.robot}")
        elif self.model_fields_set != {"kind"}:  # the defaults are valid; skipping them avoids importing NumPy
            self._check_points(self.arena, document)


class TurtlebotWorld(NavigationWorld):
    """The simulated robot is placed at a start once, and never teleported. A wall that overlaps it is deferred."""

    Settings = TurtlebotSettings
    simulated = True

    def __init__(self, setup: WorldSetup) -> None:
        require_mujoco("turtlebot")
        from habitree.robots.turtlebot.simulator import Simulator

        settings: TurtlebotSettings = setup.settings
        first_phase = settings.phases[0]
        start, self._arena = setup.random.choice(first_phase.starts), settings.arena
        self.simulator = Simulator(
            self._arena.with_walls(first_phase.walls),
            settings.profile,
            Pose(*start.point, start.yaw or 0.0),
            setup.random.getrandbits(64),
            settings.ray_loss,
        )
        self._walls = first_phase.walls
        super().__init__(setup, self.simulator)

    @property
    def true_map(self) -> "OccupancyGrid":
        return self.simulator.arena

    def sense(self) -> Percept:
        self.simulator.advance_to(self.setup.clock.now())
        if self._walls != self.phase.walls:
            walls = [wall for wall in self.phase.walls if wall in self._walls or self._is_robot_clear_of(wall)]
            if walls != self._walls:
                self._walls = walls
                self.simulator.set_arena(self._arena.with_walls(walls))
        return super().sense()

    def _is_robot_clear_of(self, wall: Wall) -> bool:
        (x, y, _), (x0, y0, x1, y1) = self.simulator.true_pose, wall
        gaps = max(min(x0, x1) - x, 0, x - max(x0, x1)), max(min(y0, y1) - y, 0, y - max(y0, y1))
        return math.hypot(*gaps) > self.settings.profile.radius + 2 * self._arena.resolution
