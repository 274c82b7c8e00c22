"""The navigation skills by name, over one occupancy map and one topological map."""

import logging
import math
import zlib
from collections.abc import Mapping, Sequence
from random import Random

import numpy as np

from habitree.common.clock import Clock
from habitree.common.errors import FailureError, InputError, describe_unknown
from habitree.domains.learnt import Rows, Table, Tables
from habitree.robots.turtlebot.base import Base, Pose, format_point
from habitree.robots.turtlebot.compass import drive_compass_step
from habitree.robots.turtlebot.coordinates import MAX_COORDINATE, Target
from habitree.robots.turtlebot.mapping import CELL_SIZE, MAPPING_RANGE, OccupancyMap
from habitree.robots.turtlebot.motion import Motion, MotionSkill
from habitree.robots.turtlebot.occupancy_grid import OccupancyGrid
from habitree.robots.turtlebot.path_following import explore_map, go_to
from habitree.robots.turtlebot.perception import Perception
from habitree.robots.turtlebot.ray_casting import HIT
from habitree.robots.turtlebot.settings import COMPASS_HEADINGS, NavigationSettings
from habitree.robots.turtlebot.unknown_space import fence_unknown_space

MAX_MISMATCH_FRACTION = 0.4  # of a scan's hits against a stored map; eight boxes in the arena cause up to 0.25
MIN_HIT_COUNT = 30  # fewer hits are weak evidence

logger = logging.getLogger("habitree")


class Navigator(Perception):
    """Creates and runs navigation skills. If `starts` is empty, the start is the robot's first known pose.

    Args:
        base: The simulated or real robot.
        clock: The executive's clock.
        settings: The `world` section.
        random: Selects among the starts.
    """

    def __init__(self, base: Base, clock: Clock, settings: NavigationSettings, random: Random) -> None:
        super().__init__(base, clock, settings.spacing)
        self.starts: Sequence[Target] = ()
        self.is_mapped = False
        self._settings, self._random = settings, random
        self._drive: MotionSkill | None = None
        self._mapping_deadline: float | None = None
        self._unverified_map: OccupancyGrid | None = None  # a stored map to verify against the first scan
        self._arena_checksum = settings.compute_arena_checksum()
        if known_map := settings.known_map:
            self.map.merge_grid(fence_unknown_space(known_map), is_fixed=True)

    @property
    def is_driving(self) -> bool:
        return self._drive is not None and not self._drive.is_stopped

    def update(self) -> None:
        """Process the latest pose and scan.

        Raises:
            InputError: The first valid scan contradicts the map that was restored from a memory.
        """
        super().update()
        if self._unverified_map and not self.sensor_fault:
            stored_map, self._unverified_map = self._unverified_map, None
            if (mismatch := self._compute_mismatch(stored_map)) > MAX_MISMATCH_FRACTION:
                raise InputError(
                    f"at {format_point(self.pose.point)}, {mismatch:.0%} of the scan contradicts the map in the "
                    "memory, so its places are invalid here. Localise the robot in that map, or use another memory."
                )

    def run(self, motion: Motion) -> MotionSkill:
        """Create the skill that executes a motion.

        Args:
            motion: The source of velocity commands.

        Returns:
            The skill, which has exclusive use of the wheels until it is stopped.

        Raises:
            FailureError: Another skill is driving.
        """
        if self.is_driving:
            raise FailureError("the wheels are in use by another skill")
        self._drive = MotionSkill(self, motion)
        return self._drive

    def create_motion(self, name: str, arguments: Sequence[str | float]) -> Motion:
        """Create the motion of a built-in skill.

        Args:
            name: A key of SKILLS.
            arguments: The skill's arguments: a place name, coordinates, or a duration in seconds.

        Returns:
            The motion, not yet started.

        Raises:
            FailureError: A place is unknown, or an argument is not a valid number.
        """
        if name in COMPASS_HEADINGS:
            return drive_compass_step(self, COMPASS_HEADINGS[name], self._settings.step)
        if name == "return_to_start":
            return self.return_to_start()
        if name != "explore" and len(arguments) == 1:
            target = self._resolve_target(str(arguments[0]))
        elif any(isinstance(number, str) or not abs(number) <= MAX_COORDINATE for number in arguments):
            raise FailureError(f"{name} expected numbers, not {', '.join(map(str, arguments))}")
        elif name == "explore":
            return explore_map(self, float(arguments[0]) if arguments else self._settings.map_for)
        else:
            target = Target(*map(float, arguments))
        return go_to(self, target.point, target.yaw)

    def build_map(self) -> Motion:
        """Yield commands that explore, unless the map is complete. A resumed exploration keeps its deadline."""
        if not self.is_mapped:
            self._mapping_deadline = self._mapping_deadline or self.time + self._settings.map_for
            yield from explore_map(self, self._mapping_deadline - self.time)
            self.is_mapped = True

    def return_to_start(self) -> Motion:
        """Yield commands that drive to a random start, trying the other starts if it is unreachable."""
        starts = self.starts or [Target(*(self.first_pose or self.pose))]
        *others, last = self._random.sample(starts, len(starts))
        for start in others:
            try:
                return (yield from go_to(self, start.point, start.yaw))
            except FailureError:
                continue
        return (yield from go_to(self, last.point, last.yaw))

    def remember(self) -> Tables:
        """Return the place centres and the occupancy map as memory tables."""
        grid = self.map.to_grid()
        row = self._arena_checksum, self.is_mapped, grid.origin.x, grid.origin.y, grid.cells.shape[1]
        maps = ((*row, zlib.compress(cells.tobytes())) for cells in [grid.cells] if cells.size)
        return {
            "places": Table(("x", "y"), self.places.centres.tolist()),
            "map": Table(("arena", "is_whole", "x", "y", "width", "cells"), maps),
        }

    def recall(self, rows: Rows) -> None:
        """Restore the places and the map. Places keep their indices, so that stored states keep their meaning.

        An arena with another checksum is mapped again. A real robot without a `map` has checksum 0 and could be on any
        floor, so the stored map is then verified against the first scan.

        Args:
            rows: The rows of the tables that `remember` returned.
        """
        for checksum, is_complete, x, y, width, compressed_cells in rows["map"]:
            grid = OccupancyGrid(
                np.frombuffer(zlib.decompress(compressed_cells), np.int8).reshape(-1, width), CELL_SIZE, Pose(x, y)
            )
            self._unverified_map = None if checksum and self._arena_checksum else grid
            if checksum and not self._arena_checksum:
                logger.warning("the memory's map and places were made in simulation, and are taken for this floor's")
            if self._arena_checksum in (checksum, 0):
                self.map.merge_grid(grid, is_fixed=False)
                self.is_mapped = bool(is_complete)
        for x, y in rows["places"]:
            self.places.add_place((x, y))

    def _compute_mismatch(self, grid: OccupancyGrid) -> float:
        """Return the fraction of hits in free space or behind a wall of `grid`, among the hits that it can verify."""
        stored_map, position = OccupancyMap(self.profile.radius), self.pose.point
        stored_map.merge_grid(grid, is_fixed=False)
        stored_map.grow_to_include(position)
        hits = [
            (x, y)
            for x, y, kind in self.ray_endpoints.tolist()
            if kind == HIT and math.dist(position, (x, y)) < MAPPING_RANGE
        ]
        unmatched_hits = [hit for hit in hits if not stored_map.is_near_obstacle(hit)]
        mismatch_count = sum(
            bool(stored_map.log_odds[stored_map.get_cell_index(hit)] < 0)
            or not stored_map.has_line_of_sight(position, hit)
            for hit in unmatched_hits
        )
        return mismatch_count / max(MIN_HIT_COUNT, mismatch_count + len(hits) - len(unmatched_hits))

    def _resolve_target(self, name: str) -> Target:
        learnt_targets = {
            self.places.format_name(index): Target(*centre) for index, centre in enumerate(self.places.centres.tolist())
        }
        targets: Mapping[str, Target] = {**learnt_targets, **self._settings.named}
        if name not in targets:
            raise FailureError(f"{describe_unknown('place', name, self._settings.named)} (under world.named)")
        return targets[name]
