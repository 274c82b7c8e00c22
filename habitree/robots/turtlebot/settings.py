"""The `world` section of a navigating robot, and the problem derived from it."""

import math
import zlib
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, PrivateAttr

from habitree.common.errors import InputError, describe_unknown
from habitree.domains.formats.text_files import read_text
from habitree.domains.formats.yaml.document import Document, Section, StringList
from habitree.domains.logic.expressions import Constant
from habitree.domains.logic.state import GroundAtom
from habitree.domains.model.actions import Action
from habitree.domains.model.problem import Problem
from habitree.robots.turtlebot.base import PROFILES, Profile
from habitree.robots.turtlebot.coordinates import GoalField, Target, TargetField, TargetListField, WallListField
from habitree.robots.turtlebot.lidar import LIDARS, LidarName
from habitree.robots.turtlebot.phase import Phase
from habitree.robots.worlds.python import PythonSettings

if TYPE_CHECKING:
    from habitree.robots.turtlebot.occupancy_grid import OccupancyGrid

_COMPASS_POINTS = ("east", "north_east", "north", "north_west", "west", "south_west", "south", "south_east")
COMPASS_HEADINGS = {name: index * math.pi / 4 for index, name in enumerate(_COMPASS_POINTS)}
SKILLS = {
    **dict.fromkeys(COMPASS_HEADINGS, (0,)),
    "go_to": (1, 2, 3),
    "drive_to": (1, 2, 3),
    "explore": (0, 1),
    "return_to_start": (0,),
}
"""The allowed argument counts of each built-in skill."""
MAX_RETURN_DISTANCE = 200.0  # metres from the goal to a start; it sets the step timeout of a continuing task


class Change(Section):
    """An entry of `changes`, which applies after `at` robot actions or after `seconds` of mission time."""

    at: int | None = Field(default=None, ge=0)
    seconds: float | None = Field(default=None, ge=0)
    starts: TargetListField | None = None
    goal: GoalField = None
    walls: WallListField | None = None


class NavigationSettings(PythonSettings):
    """The navigation settings. For a real robot, `map` is its prior map."""

    robot: Literal["burger", "waffle", "turtlebot4"] = "turtlebot4"
    lidar: LidarName | None = None
    ray_loss: float = Field(default=0.0, ge=0, le=1)
    map: str | None = None
    save_map: str | None = None
    starts: TargetListField | None = None
    goal: GoalField = None
    continuing: bool = False
    changes: list[Change] = []
    named: dict[str, TargetField] = {}
    place_fact: str = "at"
    between: str | None = None
    pretend: StringList = []
    step: float = Field(default=0.5, ge=0.1, le=5)
    spacing: float = Field(default=0.57, ge=0.2, le=3)
    map_first: bool | None = None
    map_for: float = Field(default=7200, gt=0)
    _grid: Any = PrivateAttr(default=None)
    _thresholded_grid: Any = PrivateAttr(default=None)  # identifies `map` in a memory; no artefact is cleared
    _map_output_path: Path | None = PrivateAttr(default=None)
    _phases: list[Phase] = PrivateAttr(default_factory=list)
    _has_task: bool = PrivateAttr(default=False)
    _place_facts: dict[str, GroundAtom] = PrivateAttr(default_factory=dict)

    @property
    def profile(self) -> Profile:
        return PROFILES[self.robot]._replace(lidar=LIDARS[self.lidar or "rep117"])

    @property
    def phases(self) -> list[Phase]:
        return self._phases

    @property
    def has_task(self) -> bool:
        """Whether the mission is to learn to reach `goal` by compass steps: True without a domain or a mission."""
        return self._has_task

    @property
    def provides_rewards(self) -> bool:
        return self._has_task

    @property
    def place_facts(self) -> dict[str, GroundAtom]:
        """The robot's position fact for each object that is a place."""
        return self._place_facts

    @property
    def map_output_path(self) -> Path | None:
        """The absolute path of `save_map`."""
        return self._map_output_path

    @property
    def arena(self) -> "OccupancyGrid | None":
        """The map of the environment, if the settings define one."""
        grid: OccupancyGrid | None = self._grid
        return grid

    @property
    def known_map(self) -> "OccupancyGrid | None":
        """The prior map that the robot is given, if any."""
        return self.arena

    @property
    def ground(self) -> tuple[Any, ...]:
        """The environment key, equal in simulation and on a robot. Maps with equal bounds share a key."""
        corners = self._thresholded_grid.compute_bounds() if self._thresholded_grid else ()
        return self.spacing, *(round(number, 3) + 0.0 for corner in corners for number in corner)

    @property
    def skill_names(self) -> Collection[str]:
        return {*SKILLS, *self.skills, *self.pretend}

    def compute_arena_checksum(self) -> int:
        """Return the CRC-32 of the arena's thresholded cells with the initial walls, or 0 if there is no arena."""
        arena, walls = self._thresholded_grid or self.arena, self._phases[0].walls if self._phases else ()
        return zlib.crc32(arena.with_walls(walls).cells.tobytes()) if arena else 0

    def prepare_problem(self, problem: Problem, document: Document) -> Problem:
        self._has_task = not problem.actions and document.root.get_child("mission") is None
        self._read_files(document)
        self._check_names(problem, document)
        self._place_facts = dict(self._list_place_facts(problem, document))
        if self.between is not None and self.between not in (
            unpositioned := self._place_facts.keys() - self.named.keys()
        ):
            document.report_error(
                ("world", "between"), describe_unknown("place without a position", self.between, sorted(unpositioned))
            )
        starts = self.starts or [
            self.named[name] for name in self.named if problem.initially.get(self._place_facts.get(name, ()))
        ]
        self._phases = list(self._generate_phases(self._create_first_phase(starts), document))
        if not document.has_invalid_path("world") and (self.map is None or self._grid is not None):
            self._validate_phases(document)
        if not self._has_task:
            for phase in self._phases:
                if phase.goal:
                    document.report_error(
                        (*phase.path, "goal"), "a goal is for learners; a domain or a mission uses `go_to`"
                    )
            return super().prepare_problem(problem, document)
        distance = MAX_RETURN_DISTANCE if self.continuing else 2 * self.step
        duration = Constant(distance / self.profile.max_speed + math.tau / self.profile.max_turn)  # upper bound
        return replace(problem, actions={name: Action(name, duration=duration) for name in COMPASS_HEADINGS})

    def _create_first_phase(self, starts: list[Target]) -> Phase:
        return Phase(0, 0.0, starts, self.goal or None, [], ("world",))

    def _validate_phases(self, document: Document) -> None:
        """Validate the starts, goals and named places against the arena, and reject `walls`."""
        if arena := self.arena:
            self._check_points(arena, document)
        for phase in self._phases:
            if phase.walls:
                document.report_error((*phase.path, "walls"), "only a simulated world can add walls")

    def _check_points(self, arena: "OccupancyGrid", document: Document) -> None:
        from habitree.robots.turtlebot.arenas import validate_phases

        validate_phases(arena, self._phases, self.named, self.profile.radius, self.spacing, document)

    def _generate_phases(self, phase: Phase, document: Document) -> Iterator[Phase]:
        yield phase
        for index, change in sorted(enumerate(self.changes), key=lambda pair: pair[1].at or pair[1].seconds or 0):
            path = ("world", "changes", index)
            if (change.at is None) == (change.seconds is None) and not document.has_invalid_path(*path):
                document.report_error(path, "expected exactly one of `at` (a number of decisions) and `seconds`")
            elif (change.at is None) != (self.changes[0].at is None) and not document.has_invalid_path("world"):
                document.report_error(path, "give all the changes by `at`, or all by `seconds`")
            goal = phase.goal if change.goal is None else change.goal or None
            walls = phase.walls if change.walls is None else change.walls
            yield (
                phase := Phase(change.at or 0, change.seconds or 0, change.starts or phase.starts, goal, walls, path)
            )

    def _read_files(self, document: Document) -> None:
        if self.map is not None:
            from habitree.robots.turtlebot.map_io import read_map
            from habitree.robots.turtlebot.unknown_space import clear_artefacts

            key_path = ("world", "map")
            try:
                grid, thresholded_grid = read_map(
                    document.get_base_directory(key_path) / self.map,
                    document.root.find_location(key_path),
                    document.files,
                )
                self._grid = clear_artefacts(grid.crop_unknown_border(), self.profile.radius)
                self._thresholded_grid = thresholded_grid.crop_unknown_border()
            except InputError as error:
                document.diagnostics += error.diagnostics
        if self.save_map is not None:
            key_path = ("world", "save_map")
            self._map_output_path = path = (document.get_base_directory(key_path) / self.save_map).absolute()
            if path.suffix not in (".yaml", ".yml") or "\0" in self.save_map:
                document.report_error(key_path, "the name must end in .yaml")
            elif not path.parent.is_dir():
                document.report_error(key_path, f"there is no directory {str(path.parent)!r}")
            elif {path.resolve(), path.with_suffix(".pgm").resolve()} & set(document.files):
                document.report_error(key_path, "this run reads that file or its image, so it will not be overwritten")
            elif path.exists() and not _is_map_file(path):
                document.report_error(key_path, f"{path.name} exists and is not a map, so it will not be overwritten")
            else:
                document.outputs += [("world.save_map", file) for file in (path, path.with_suffix(".pgm"))]

    def _check_names(self, problem: Problem, document: Document) -> None:
        used_skills = [action.skill_name for action in problem.actions.values()]
        for name in self.pretend:
            if name not in used_skills:
                document.report_error(("world", "pretend"), describe_unknown("skill", name, used_skills))
        for name in self.named if problem.objects else ():
            if name not in problem.objects:
                document.report_error(("world", "named", name), describe_unknown("object", name, problem.objects))
        for name in SKILLS.keys() & self.skills.keys():
            document.report_error(("world", "skills", name), "this skill is built in; choose another name")

    def _list_place_facts(self, problem: Problem, document: Document) -> Iterator[tuple[str, GroundAtom]]:
        parameter_domains = list(problem.facts.get(self.place_fact, {}).values())
        if len(parameter_domains) not in (1, 2) or not self.named:
            if "place_fact" in self.model_fields_set:
                cause = "expected a fact such as at(robot, place) or at(place), whose places stand under `named`"
                document.report_error(("world", "place_fact"), cause)
            return
        agents = {agent for action in problem.actions.values() for agent in action.possible_agents}
        robots = [name for name in parameter_domains[0] if name in agents and name not in problem.humans]
        if len(parameter_domains) == 2 and len(robots) != 1:
            document.report_error(
                ("world", "kind"), f"this world has one robot, and {self.place_fact!r} has {len(robots)}"
            )
        for place in parameter_domains[-1]:
            yield place, GroundAtom((self.place_fact, *robots[: len(parameter_domains) - 1], place))


def _is_map_file(path: Path) -> bool:
    try:
        return "occupied_thresh" in read_text(path, None)
    except InputError:
        return False
