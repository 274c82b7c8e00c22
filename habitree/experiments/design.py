"""The experiment file. Its conditions and parameter grids expand into cells, each with a validated scenario."""

import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, cast

from pydantic import BeforeValidator, ConfigDict, Field

from habitree.common.errors import Diagnostic, InputError, describe_unknown
from habitree.common.plugins import find_source_files
from habitree.domains.bundled import find_scenario
from habitree.domains.formats.yaml.document import Document, KeyPath, Override, Section, StringList
from habitree.experiments.metrics import ACTION_RATE_PREFIX, BASIC_METRICS, EXPERT_SHARE_PREFIX, OPTIMUM_METRICS
from habitree.scenario.loader import Scenario, load

MAX_CELLS, MAX_RUNS = 10_000, 1_000_000
WHOLE_RUN = "all"  # the name of the period that covers the whole run
DATA_PLACEHOLDER = "$DATA"
_KEY_COLUMNS = ("condition", "seed", "period", "decision", "episode", "measure")
_RESERVED_COLUMNS = (*_KEY_COLUMNS, "value", "runs", "mean", "deviation", "low", "high")

Grid = dict[str, Any]
"""Each axis is a scenario's dotted key with a list of values, or any name with named levels that each set keys."""

_Axes = dict[str, dict[str, dict[str, Any]]]
"""The scenario overrides of a grid, by axis and level."""


def _parse_seeds(value: Any) -> list[int] | int:
    try:
        return [int(seed) for seed in value] if isinstance(value, list) else int(value)
    except (TypeError, ValueError):
        raise ValueError(f"expected a count or a list of integers, got {value!r}") from None


class Period(Section):
    """The decisions or episodes `start:stop`, as in a Python slice. `best` is their optimal reward per decision."""

    start: int | None = None
    stop: int | None = None
    unit: Literal["decisions", "episodes"] = "decisions"
    best: float | None = None


class Condition(Section):
    """One experimental condition. Any other key overrides that key of the scenario."""

    model_config = ConfigDict(extra="allow")

    scenario: str | None = None
    grid: Grid = {}
    seeds: int | None = Field(default=None, ge=1)


class ExperimentFile(Section):
    """The top-level keys of an experiment file."""

    include: None = None  # merged before validation
    name: str | None = None
    description: str = ""
    scenario: str | None = None
    set: dict[str, Any] = {}
    conditions: dict[str, Condition] = {}
    grid: Grid = {}
    seeds: Annotated[list[int] | int, BeforeValidator(_parse_seeds)] = 10
    baseline: str | None = None
    periods: dict[str, Period] = {}
    actions: StringList = []
    measure: str = "reward a decision"
    window: int | None = Field(default=None, ge=1)
    episodes: int | None = Field(default=None, ge=1)
    optimum: bool = False


@dataclass(frozen=True)
class Cell:
    """One condition at one `point` of the grid. `digest` hashes every input that could change the cell's results."""

    condition: str
    point: dict[str, str]
    scenario: Scenario
    digest: str
    seeds: Sequence[int]

    def __str__(self) -> str:
        return ", ".join([self.condition, *(f"{axis} {level}" for axis, level in self.point.items())])

    def list_labels(self, axes: Sequence[str]) -> list[str]:
        """Return the condition and the level on each of `axes`, which is empty for an axis that the cell lacks."""
        return [self.condition, *(self.point.get(axis, "") for axis in axes)]


def list_bundled_experiments() -> dict[str, Path]:
    """Return the path of each bundled experiment, by name."""
    return {path.stem: path for path in sorted(Path(__file__).with_name("studies").glob("*.yaml"))}


def find_experiment(source: str | Path, directory: Path) -> Path:
    """Return the path of `source`, a bundled name or a path relative to `directory`.

    Raises:
        InputError: `source` has no suffix, and is neither a bundled name nor a file.
    """
    bundled_paths = list_bundled_experiments()
    path = bundled_paths.get(str(source), directory / source)
    if not path.suffix and not path.is_file():
        raise InputError(describe_unknown("experiment", str(source), bundled_paths))
    return path


def read_settings[Settings: Section](document: Document, schema: type[Settings]) -> Settings:
    """Return `document` validated against `schema`, or raise InputError with all its diagnostics."""
    settings = document.validate_section(schema)
    document.raise_diagnostics()
    assert settings is not None
    return settings


class MissingDataError(InputError):
    """The experiment uses $DATA, but no data directory was given."""


class Design:
    """A validated experiment, expanded into `cells`.

    Args:
        source: A bundled name or the path of an experiment file.
        data: The directory that replaces $DATA in the file.
        seeds: If given, only this many of the file's seeds are used.

    Raises:
        InputError: The file or the scenario of a cell is invalid.
    """

    def __init__(self, source: str | Path, data: str | Path | None = None, seeds: int | None = None) -> None:
        self.path = path = find_experiment(source, Path())
        self.source = str(source) if str(source) in list_bundled_experiments() else str(path.resolve())
        self.data_directory = None if data is None else str(Path(data).resolve())
        self._document = Document([path])
        self.settings = settings = read_settings(self._document, ExperimentFile)
        self.name = settings.name or path.stem
        self.periods = {WHOLE_RUN: Period(), **settings.periods}
        self.seeds = range(settings.seeds) if isinstance(settings.seeds, int) else settings.seeds
        conditions = settings.conditions or {self.name: Condition()}
        grids = {
            name: self._parse_grid(settings.grid) | self._parse_grid(condition.grid, "conditions", name)
            for name, condition in conditions.items()
        }
        self._check_settings(conditions, sum(math.prod(map(len, grid.values())) for grid in grids.values()))
        self.seeds = self.seeds[:seeds]
        self.cells = [cell for name in conditions for cell in self._build_cells(name, conditions[name], grids[name])]
        self.axes = list({axis: None for cell in self.cells for axis in cell.point})
        self.unit = "episode" if settings.episodes else "decision"
        self._check_metrics()

    def list_input_paths(self) -> list[Path]:
        """Return the files that the experiment and its scenarios read."""
        scenario_paths = {path for cell in self.cells for path in cell.scenario.document.list_input_paths()}
        return [*self._document.list_input_paths(), *scenario_paths]

    def list_metrics(self, period: str) -> list[str]:
        """Return the names of the metrics computed for `period`. Learning curves have those of the whole run."""
        scenarios = [cell.scenario for cell in self.cells]
        experts = {name for scenario in scenarios for name in scenario.settings.decision.list_experts(scenario.problem)}
        has_optimum = self.settings.optimum or self.periods.get(period, Period()).best is not None
        rates = [ACTION_RATE_PREFIX + action for action in self.settings.actions]
        shares = [EXPERT_SHARE_PREFIX + expert for expert in sorted(experts)]
        return [*BASIC_METRICS, *rates, *shares, *(OPTIMUM_METRICS if has_optimum else ())]

    def _parse_grid(self, grid: Grid, *parent_path: str) -> _Axes:
        axes = {}
        for axis, levels in grid.items():
            if isinstance(levels, list):
                axes[axis] = {v if isinstance(v, str) else json.dumps(v).replace('"', ""): {axis: v} for v in levels}
            elif isinstance(levels, dict) and all(isinstance(level, dict | None) for level in levels.values()):
                axes[axis] = {name: level or {} for name, level in levels.items()}
            key_path = (*parent_path, "grid", axis)
            if not levels or len(axes.get(axis, ())) != len(levels):
                self._document.report_error(
                    key_path, "expected a list of distinct values, or named levels that set keys"
                )
            if axis in _RESERVED_COLUMNS:
                self._document.report_error(key_path, f"{axis!r} is reserved for a column of the results")
        return axes

    def _check_settings(self, conditions: dict[str, Condition], cell_count: int) -> None:
        settings, report = self.settings, self._document.report_error
        run_count = cell_count * (settings.seeds if isinstance(settings.seeds, int) else len(settings.seeds))
        if cell_count > MAX_CELLS or run_count > MAX_RUNS:
            limits = f"{MAX_CELLS:,} and {MAX_RUNS:,}"
            report(("grid",), f"{cell_count:,} cells and {run_count:,} runs; the limits are {limits}")
        elif not self.seeds or len(set(self.seeds)) < len(self.seeds):
            report(("seeds",), f"expected a positive count or a list of distinct seeds, got {settings.seeds}")
        if WHOLE_RUN in settings.periods:
            report(("periods", WHOLE_RUN), f"{WHOLE_RUN!r} is reserved for the whole run; choose another name")
        if settings.baseline is not None and settings.baseline not in conditions:
            report(("baseline",), describe_unknown("condition", settings.baseline, conditions))
        self._document.raise_diagnostics()

    def _build_cells(self, name: str, condition: Condition, axes: _Axes) -> Iterator[Cell]:
        for level_names in product(*axes.values()):
            point = dict(zip(axes, level_names, strict=True))
            key_path, source = self._get_scenario(name, condition, point, axes)
            path = find_scenario(source, self._document.get_base_directory(key_path))
            origin = cast(str, self.path)  # a Path as the origin also resolves the overrides' relative paths
            overrides = [
                Override.from_value(key, self._substitute_data(value))._replace(flag=origin)
                for layer in (self.settings.set, condition.model_extra or {}, *(axes[a][point[a]] for a in axes))
                for key, value in layer.items()
                if key != "scenario"
            ]
            try:
                scenario = load(path if path.suffix else source, overrides=overrides)
            except InputError as error:
                raise InputError(
                    *(self._locate_diagnostic(item, name, key_path) for item in error.diagnostics)
                ) from None
            if not scenario.settings.decisions:
                self._document.report_error(("set",), f"{name} needs a number of `decisions`; give it under `set`")
            if self.settings.optimum and scenario.settings.world.kind not in ("table", "arena", "gymnasium"):
                self._document.report_error(
                    ("optimum",), "needs a table, arena or gymnasium world; give periods a `best`"
                )
            yield Cell(name, point, scenario, self._compute_digest(scenario), self.seeds[: condition.seeds])

    def _get_scenario(self, name: str, condition: Condition, point: dict[str, str], axes: _Axes) -> tuple[KeyPath, str]:
        """Return the key path and value of a cell's `scenario`. A grid level overrides the condition and the file."""
        sources: dict[KeyPath, Any] = {(): self.settings.scenario, ("conditions", name): condition.scenario}
        for axis, level in point.items():
            parent_path = ("conditions", name) if axis in condition.grid else ()
            sources[*parent_path, "grid", axis, level] = axes[axis][level].get("scenario")
        for key_path, source in reversed(sources.items()):
            if source:
                return (*key_path, "scenario"), self._substitute_data(str(source))
        raise InputError(Diagnostic("scenario: this key is missing", self._document.root.find_location(("scenario",))))

    def _substitute_data(self, value: Any) -> Any:
        """Return `value` with a leading $DATA replaced in each of its strings."""
        if isinstance(value, dict):
            return {key: self._substitute_data(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._substitute_data(item) for item in value]
        if not (isinstance(value, str) and value.startswith(DATA_PLACEHOLDER)):
            return value
        if self.data_directory is None:
            raise MissingDataError(f"{self.name} reads {value}: give --data, the directory that replaces $DATA")
        return self.data_directory + value.removeprefix(DATA_PLACEHOLDER)

    def _locate_diagnostic(self, diagnostic: Diagnostic, name: str, scenario_key_path: KeyPath) -> Diagnostic:
        """Locate a scenario's `diagnostic` at the line that sets the key it mentions, or else at condition `name`."""
        root, condition, cause = self._document.root, self.settings.conditions.get(name, Condition()), diagnostic.cause
        if diagnostic.location is None:
            return Diagnostic(cause, root.find_location(scenario_key_path))
        key_paths = [
            *(("conditions", name, "grid", key) for key in condition.grid),
            *(("grid", key) for key in self.settings.grid),
            *(("conditions", name, key) for key in condition.model_extra or ()),
            *(("set", key) for key in self.settings.set),
        ]
        matches = (path for path in key_paths if path[-1] in cause or repr(path[-1].split(".")[-1]) in cause)
        is_override = diagnostic.location.source == self.path
        location = root.find_location(next(matches, ("conditions", name))) if is_override else diagnostic.location
        return Diagnostic(f"in condition {name}: {cause}" if self.settings.conditions else cause, location)

    def _check_metrics(self) -> None:
        report, settings = self._document.report_error, self.settings
        actions = {name: None for cell in self.cells for name in cell.scenario.problem.actions}
        for action in settings.actions:
            if action not in actions:
                report(("actions",), describe_unknown("action", action, actions))
        if settings.measure not in (metric_names := self.list_metrics(WHOLE_RUN)):
            report(("measure",), describe_unknown("measure", settings.measure, metric_names))
        longest_run = range(max(cell.scenario.settings.decisions or 0 for cell in self.cells))
        for name, period in settings.periods.items():
            if longest_run and period.unit == "decisions" and not longest_run[period.start : period.stop]:
                report(("periods", name), f"the period contains none of the {len(longest_run):,} decisions")
        self._document.raise_diagnostics()

    def _compute_digest(self, scenario: Scenario) -> str:
        metric_settings = self.settings.model_dump(include={"periods", "actions", "window", "episodes", "optimum"})
        content = json.dumps([scenario.document.root.to_python(), metric_settings])
        digest = hashlib.sha256(content.encode())
        data_paths = [path for path in scenario.document.files if path not in scenario.document.sources]
        directories = {path.parent for path in [self.path.resolve(), *scenario.document.files]}
        for path in [*data_paths, *find_source_files(content, directories)]:
            digest.update(path.read_bytes())
        return hashlib.sha256(digest.digest() + _compute_code_digest()).hexdigest()


@cache
def _compute_code_digest() -> bytes:
    """Hash the source of habitree, so that any edit invalidates the stored results."""
    paths = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()
