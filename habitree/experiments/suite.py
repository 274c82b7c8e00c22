"""The suite file: several experiments, and the rows and plots that one report selects from their results."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from habitree.common.errors import Diagnostic, InputError, describe_unknown
from habitree.domains.formats.yaml.document import Document, KeyPath, Section, StringList
from habitree.experiments.design import WHOLE_RUN, Cell, Design, MissingDataError, find_experiment, read_settings


def _check_file_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w -]*", name):
        raise ValueError(f"{name!r} is used as a file name, so it may contain only letters, digits, spaces and hyphens")
    return name


FileName = Annotated[str, AfterValidator(_check_file_name)]


class Selection(Section):
    """Selects one cell per condition of a `part`: the cell at the grid levels listed in `at`."""

    part: str
    at: StringList = []

    def matches_cell(self, cell: Cell) -> bool:
        """Return whether `cell` is at all the selected levels."""
        return set(self.at) <= set(cell.point.values())


class TableRow(Selection):
    """A row of the tables. If `over` names a condition, values are divided by the mean of that condition."""

    period: str = WHOLE_RUN
    measure: str | None = None
    over: str | None = None


class Plot(Selection):
    """A plot of the learning curves of `conditions`, with a panel for each of `measures`."""

    title: str = ""
    conditions: StringList = Field(min_length=1)
    measures: StringList = Field(default=["reward a decision", "effort a decision"], min_length=1, max_length=4)


class SuiteFile(Section):
    """The top-level keys of a suite file."""

    include: None = None  # merged before validation
    name: str | None = None
    description: str = ""
    parts: dict[FileName, str] = Field(min_length=1)
    rows: dict[str, TableRow] = Field(min_length=1)
    tables: dict[str, StringList] = {}
    figures: dict[FileName, Plot] = {}


def is_suite(source: str | Path) -> bool:
    """Return whether `source`, a bundled name or a path, is a suite rather than a single experiment."""
    return Document([find_experiment(source, Path())]).root.get_child("parts") is not None


class Suite:
    """A validated suite.

    Args:
        source: A bundled name or the path of a suite file.
        data: The directory that replaces $DATA. Without it, the parts that use $DATA are listed in `skipped_parts`,
            and their rows and plots are omitted.
        seeds: If given, only this many seeds of each part are used.

    Raises:
        InputError: The file or a part is invalid, or every part is skipped.
    """

    def __init__(self, source: str | Path, data: str | Path | None = None, seeds: int | None = None) -> None:
        self._document = document = Document([path := find_experiment(source, Path())])
        self.settings = settings = read_settings(document, SuiteFile)
        self.name = settings.name or path.stem
        self.designs: dict[str, Design] = {}
        self.skipped_parts: list[str] = []
        for name, part in settings.parts.items():
            try:
                self.designs[name] = Design(
                    find_experiment(part, document.get_base_directory(("parts", name))), data, seeds
                )
            except MissingDataError:
                self.skipped_parts.append(name)
            except InputError as error:
                location = document.root.find_location(("parts", name))
                raise InputError(
                    *(Diagnostic(item.cause, item.location or location) for item in error.diagnostics)
                ) from None
        if not self.designs:
            raise InputError(f"every part of {self.name} reads $DATA: give --data, the directory that replaces it")
        self.rows = self._validate_selections("rows", settings.rows)
        self.figures = self._validate_selections("figures", settings.figures)
        conditions = {cell.condition: None for design in self.designs.values() for cell in design.cells}
        self.tables = settings.tables or {"": list(conditions)}
        for title, names in () if self.skipped_parts else self.tables.items():
            self._check_names(("tables", title), "condition", names, list(conditions))
        document.raise_diagnostics()

    @property
    def output_names(self) -> list[str]:
        """The names of the files that the suite's own report writes."""
        return ["report.html", "summary.csv", *(f"{name}.png" for name in self.settings.figures)]

    def list_input_paths(self) -> list[Path]:
        """Return the files that the suite and its parts read."""
        return [*self._document.files, *(path for part in self.designs.values() for path in part.list_input_paths())]

    def _validate_selections[T: TableRow | Plot](self, section: str, selections: dict[str, T]) -> dict[str, T]:
        """Report the unknown names in `selections`, and return the selections whose part is not skipped."""
        for name, selection in selections.items():
            self._check_names((section, name, "part"), "part", [selection.part], list(self.settings.parts))
            if design := self.designs.get(selection.part):
                self._check_selection((section, name), selection, design)
        return {name: selection for name, selection in selections.items() if selection.part in self.designs}

    def _check_selection(self, key_path: KeyPath, selection: TableRow | Plot, design: Design) -> None:
        levels = [level for cell in design.cells for level in cell.point.values()]
        self._check_names((*key_path, "at"), "level", selection.at, levels)
        conditions = [cell.condition for cell in design.cells if selection.matches_cell(cell)]
        if len(set(conditions)) < len(conditions):
            self._document.report_error(key_path, f"give `at` a level of each axis: {', '.join(design.axes)}")
        if isinstance(selection, TableRow):
            self._check_names((*key_path, "period"), "period", [selection.period], list(design.periods))
            self._check_names(
                (*key_path, "measure"), "measure", [selection.measure], design.list_metrics(selection.period)
            )
            self._check_names((*key_path, "over"), "condition", [selection.over], conditions)
        else:
            self._check_names((*key_path, "measures"), "measure", selection.measures, design.list_metrics(WHOLE_RUN))
            self._check_names((*key_path, "conditions"), "condition", selection.conditions, conditions)

    def _check_names(self, key_path: KeyPath, kind: str, names: Sequence[str | None], valid_names: list[str]) -> None:
        for name in names:
            if name is not None and name not in valid_names:
                self._document.report_error(key_path, describe_unknown(kind, name, dict.fromkeys(valid_names)))
