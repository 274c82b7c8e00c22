"""Settings of the `tabletop` world, and their validation against the domain and the scene layout."""

from collections.abc import Collection, Iterator
from itertools import combinations
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from habitree.common.errors import describe_unknown
from habitree.domains.formats.yaml.document import Document, KeyPath, Section, StringList
from habitree.domains.logic.state import Call
from habitree.domains.model.human_beliefs import is_telling
from habitree.domains.model.problem import Problem
from habitree.robots.ground_truth import check_truth
from habitree.robots.simulated_human import HumanSettings
from habitree.robots.tabletop import geometry
from habitree.robots.tabletop.geometry import BIN_SIDE, BOX_SIZE, Footprint
from habitree.robots.tabletop.signatures import BIN, FACT_SIGNATURES, FLOOR, SKILL_SIGNATURES, TABLE, SceneNames
from habitree.robots.world import WorldSettings
from habitree.robots.worlds.conveyor import ConveyorParameters
from habitree.robots.worlds.discrete_time import reject_domain_keys

MAX_COORDINATE = 5.0  # metres; also limits the table's side length
MAX_BOXES = 12


def _validate_pair(value: Any) -> Any:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("expected two numbers in metres, as in [0.3, -0.2]")
    return value


Point = Annotated[list[Annotated[float, Field(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]], BeforeValidator(_validate_pair)]
Size = Annotated[list[Annotated[float, Field(ge=0.3, le=MAX_COORDINATE)]], BeforeValidator(_validate_pair)]


class ScriptedWalk(Section):
    """`at` seconds into each mission, the human abandons the current step and walks to the point `to`."""

    at: float = Field(ge=0)
    to: Point


class BeltSettings(ConveyorParameters):
    """Conveyor settings, restricted to the range that the arm can handle."""

    speed: float = Field(default=8.0, gt=0, le=20)
    shifted_speed: float = Field(default=13.2, gt=0, le=20)
    spacing: int = Field(default=4, ge=3, le=10)


class TabletopSettings(WorldSettings):
    """Points are [x, y] in metres from the centre of the table. `belt` replaces the table and excludes its keys."""

    table: Size = [1.2, 0.8]
    robot: Point | None = None
    human: Point | None = None
    bin: Point | None = None
    boxes: dict[str, Point] = {}
    spots: dict[str, Point] = {}
    scatter: float = Field(default=0.02, ge=0, le=0.1)
    slip: float = Field(default=0.0, ge=0, le=1)
    walks: list[ScriptedWalk] = []
    humans: dict[str, HumanSettings] = {}
    truth: StringList | None = None
    belt: BeltSettings | None = None

    @property
    def skill_names(self) -> Collection[str]:
        return () if self.belt else SKILL_SIGNATURES.keys()

    @property
    def ends_missions(self) -> bool:
        return self.belt is not None

    @property
    def table_top(self) -> Footprint:
        return Footprint(0j, complex(*self.table) / 2)

    @property
    def bin_footprint(self) -> Footprint | None:
        return geometry.make_bin_footprint(complex(*self.bin)) if self.bin else None

    @property
    def furniture(self) -> list[Footprint]:
        """Footprints of the table and, if there is one, the bin."""
        return list(filter(None, [self.table_top, self.bin_footprint]))

    @property
    def robot_start(self) -> complex:
        """Initial base position: `robot`, or by default the table's -y side."""
        return complex(*self.robot) if self.robot else -1j * (self.table[1] / 2 + 0.38)

    def get_scene_names(self, problem: Problem) -> SceneNames:
        """Return the names of the agents of `problem` and of the scene's objects."""
        agents = dict.fromkeys(agent for action in problem.actions.values() for agent in action.possible_agents)
        robots = [agent for agent in agents if agent not in problem.humans]
        return SceneNames(robots or ["robot"], problem.humans, self.boxes, self.spots, [BIN] if self.bin else [])

    def prepare_problem(self, problem: Problem, document: Document) -> Problem:
        if self.belt:
            reject_domain_keys(problem, document, "conveyor")
            for key in self.model_fields_set - {"belt", *WorldSettings.model_fields}:
                document.report_error(("world", key), "this key applies to a table, and cannot be combined with `belt`")
            return self.belt.build_problem()
        if not document.diagnostics:
            for human, settings in self.humans.items():
                settings.check_names(human, problem, document)
            check_truth(self.truth, problem, document)
            errors = list(self._check_names(problem)) or [*self._check_layout(), *self._check_domain(problem)]
            for path, cause in errors:
                document.report_error(path, cause)
        return problem

    def _check_names(self, problem: Problem) -> Iterator[tuple[KeyPath, str]]:
        scene_names = self.get_scene_names(problem)
        for kind, names in (("robot", scene_names.robots), ("human", scene_names.humans)):
            if len(names) > 1:
                yield ("world", "kind"), f"a tabletop supports one {kind}, found {' and '.join(names)}"
        if scene_names.humans and not self.human:
            yield ("world", "human"), f"missing the position of {scene_names.humans[0]}, as in [0.9, 0]"
        for key, value in (("human", self.human), ("walks", self.walks)):
            if value and not scene_names.humans:
                yield ("world", key), "there is no human among the `objects`"
        if len(self.boxes) > MAX_BOXES:
            yield ("world", "boxes"), f"expected at most {MAX_BOXES} boxes, found {len(self.boxes)}"
        used_names = {*scene_names.robots, *scene_names.humans, BIN, TABLE, FLOOR}
        for key, points in (("boxes", self.boxes), ("spots", self.spots)):
            for name in points:
                if name not in problem.objects:
                    yield ("world", key, name), describe_unknown("object", name, problem.objects)
                elif name in used_names:
                    yield ("world", key, name), f"{name!r} already names another element of the scene"
                used_names.add(name)

    def _check_layout(self) -> Iterator[tuple[KeyPath, str]]:
        table, radius = self.table_top, 0.71 * BOX_SIZE + self.scatter
        for key, points in (("boxes", self.boxes), ("spots", self.spots)):
            for name, point in points.items():
                if table.compute_depth(complex(*point)) < radius:
                    yield ("world", key, name), f"must be on the table, and {radius:.2f} m or more from its edge"
                elif not geometry.has_free_base_position(complex(*point), self.scatter, self.furniture):
                    cause = "no collision-free base position is within reach; move it closer to a free table edge"
                    yield ("world", key, name), cause
        for (first_name, first_point), (second_name, second_point) in combinations(self.boxes.items(), 2):
            if abs(complex(*first_point) - complex(*second_point)) < 2 * radius:
                yield ("world", "boxes", second_name), f"must be {2 * radius:.2f} m or more from {first_name}"
        if self.bin and Footprint(0j, table.half_size + (1 + 1j) * BIN_SIDE / 2).compute_depth(complex(*self.bin)) > 0:
            yield ("world", "bin"), f"the bin, which is {BIN_SIDE} m wide, overlaps the table"
        human_positions: dict[KeyPath, Any] = {("walks", index, "to"): walk.to for index, walk in enumerate(self.walks)}
        human_positions[("human",)] = self.human
        bodies = [(path, complex(*point), geometry.HUMAN_RADIUS) for path, point in human_positions.items() if point]
        bodies.append((("robot",), self.robot_start, geometry.ROBOT_RADIUS))
        for path, position, base_radius in bodies:
            for name, shape in zip((TABLE, BIN), self.furniture, strict=False):
                if shape.distance_to(position) < base_radius + 0.03:
                    yield ("world", *path), f"must be {base_radius + 0.03:.2f} m or more from the {name}"
        if self.human and abs(complex(*self.human) - self.robot_start) < geometry.MIN_BASE_DISTANCE:
            yield ("world", "human"), f"must start {geometry.MIN_BASE_DISTANCE} m or more from the robot"

    def _check_domain(self, problem: Problem) -> Iterator[tuple[KeyPath, str]]:
        scene_names = self.get_scene_names(problem)
        for name, kinds in FACT_SIGNATURES.items():
            if name in problem.facts and len(problem.facts[name]) != len(kinds):
                yield ("facts", name), f"a tabletop senses this as {name}({', '.join(kinds)})"
        for name, action in problem.actions.items():
            if action.skill is None:
                candidates = list(action.params.values())
            else:
                texts = (
                    argument.get_free_variables() or {argument.format_text({})} for argument in action.skill_arguments
                )
                candidates = [action.params.get(text := min(terms), (text,)) for terms in texts]
            cause = scene_names.find_call_error(action.skill_name, action.possible_agents, candidates)
            if cause and not is_telling(Call((name,))):
                yield ("actions", name), cause
