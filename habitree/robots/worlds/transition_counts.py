"""Reader of transition counts in CSV format."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from habitree.common.errors import Diagnostic, InputError, Location, find_closest_name
from habitree.domains.formats.text_files import read_text
from habitree.domains.formats.yaml.document import MAX_DIAGNOSTICS, create_input_error

COLUMNS = ("state", "action", "next_state", "count")
SEPARATORS = ",;\t|"
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")

TransitionCounts = dict[str, dict[str, dict[str, float]]]
"""Transition counts, indexed by state, action and next state."""


def normalize_name(text: str) -> str:
    """Normalise a state or action name: strip whitespace, and turn a spreadsheet's `18.0` into `18`."""
    match = _WHOLE_NUMBER.fullmatch(text := text.strip())
    return match[1] if match else text


def read_counts(path: Path, named_at: Location) -> TransitionCounts:
    """Read a CSV file that has the four `COLUMNS`, in any order.

    Args:
        path: The file.
        named_at: Location that refers to the file, for error messages.

    Returns:
        The counts. Duplicate rows are summed, and the result does not depend on row order.

    Raises:
        InputError: The file is unreadable or malformed.
    """
    totals: dict[tuple[str, ...], float] = {}
    spellings: dict[tuple[bool, str], str] = {}  # normalised name to first spelling
    diagnostics: list[Diagnostic] = []
    for location, (*names, text) in _read_rows(path, read_text(path, named_at)):
        key, count = tuple(map(normalize_name, names)), _parse_count(text)
        for column, name in zip(COLUMNS, key, strict=False) if key not in totals else ():
            folded = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", name))).casefold().rstrip(".")
            if (first := spellings.setdefault((column == "action", folded), name)) != name:
                cause = f"{name!r} may be {first!r}; use one spelling, or clearly distinct names"
                diagnostics.append(Diagnostic(cause, location))
        if "" in key:
            diagnostics.append(Diagnostic(f"{COLUMNS[key.index('')]} is empty", location))
        elif count is None:
            diagnostics.append(Diagnostic(f"count must be a plain number, zero or more, found {text!r}", location))
        elif count > 0:
            totals[key] = totals.get(key, 0.0) + count
        if len(diagnostics) > MAX_DIAGNOSTICS:
            break
    if diagnostics or not totals:
        raise create_input_error(diagnostics or [Diagnostic("no row has a count above zero", Location(path))])
    counts: TransitionCounts = {}
    for (state, action, next_state), count in sorted(totals.items(), key=lambda row: [(len(n), n) for n in row[0]]):
        counts.setdefault(state, {}).setdefault(action, {})[next_state] = count
    return counts


def _parse_count(text: str) -> float | None:
    try:
        return float(text) if 0 <= float(text) < math.inf else None
    except ValueError:
        return None


def _read_rows(path: Path, text: str) -> Iterator[tuple[Location, list[str]]]:
    """Yield the location and the cells of each data row, in the order of `COLUMNS`."""
    header_line, separator, header = _find_header(path, text)
    indices = [header.index(column) for column in COLUMNS]
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            location, cells = Location(path, reader.line_num), [cell.strip() for cell in row]
            if reader.line_num <= header_line or not any(cells) or cells[0].startswith("#"):
                continue
            if any(cells[len(header) :]):
                raise InputError(Diagnostic(f"this row has {len(cells)} cells, but the header {len(header)}", location))
            *names, count = (cells[index] if index < len(cells) else "" for index in indices)
            if separator == ";" and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", count):
                raise InputError(Diagnostic(f"is the count {count} in thousands? Write it with no separator", location))
            yield location, [*names, count]
    except csv.Error as error:
        raise InputError(Diagnostic(f"not valid CSV: {error}", Location(path, reader.line_num))) from None


def _find_header(path: Path, text: str) -> tuple[int, str, list[str]]:
    """Return the line number, separator and column names of the best header candidate in the first 20 lines."""
    candidates = [
        (line_number, separator, [re.sub(r"[\s_-]+", "_", cell.strip(' "').lower()) for cell in line.split(separator)])
        for line_number, line in enumerate(text.split("\n", 20)[:20], start=1)
        for separator in SEPARATORS
    ]
    line_number, separator, header = max(candidates, key=lambda candidate: len(set(COLUMNS) & set(candidate[2])))
    causes = [f"the column {column!r} is repeated" for column in COLUMNS if header.count(column) > 1]
    for column in COLUMNS:
        if column not in header:
            match = find_closest_name(column, set(header) - set(COLUMNS))
            causes.append(f"the header has no column {column!r}{f'; it has {match!r}' if match else ''}")
    if causes:
        raise InputError(*(Diagnostic(cause, Location(path, line_number)) for cause in causes))
    return line_number, separator, header
