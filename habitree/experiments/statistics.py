"""Means over seeds with their confidence intervals, and the tidy CSV files of an experiment."""

import csv
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from scipy.special import stdtrit

from habitree.experiments.design import Cell, Design
from habitree.experiments.result_store import ResultStore


class Estimate(NamedTuple):
    """A mean with its standard deviation and 95% interval (Student's t). For a single run, the last three are NaN.

    The field names are CSV columns.
    """

    runs: int
    mean: float
    deviation: float
    low: float
    high: float

    @classmethod
    def from_sample(cls, sample: Sequence[float]) -> Self:
        """Return the estimate from a non-empty `sample`."""
        size, mean = len(sample), math.fsum(sample) / len(sample)
        deviation = math.sqrt(math.fsum((x - mean) ** 2 for x in sample) / (size - 1)) if size > 1 else math.nan
        margin = float(stdtrit(size - 1, 0.975)) * deviation / math.sqrt(size)
        return cls(size, mean, deviation, mean - margin, mean + margin)

    def format_interval(self, sign: str = "") -> str:
        """Return `mean ± margin`, rounded to two significant digits of the margin. `sign` is a format option."""
        margin = self.high - self.mean
        if not margin > 1e-9 * abs(self.mean):  # also true for NaN
            return f"{self.mean:{sign},{'.0f' if abs(self.mean) >= 1000 else '.4g'}}"
        decimals = min(max(0, 1 - math.floor(math.log10(margin))), 12)
        return f"{self.mean:{sign},.{decimals}f} ± {margin:,.{decimals}f}"


@dataclass
class CellStatistics:
    """The results of one cell.

    Attributes:
        samples: The value for each seed, by period and metric.
        curves: The learning curves, by metric and the last decision or episode of each window.
    """

    cell: Cell
    samples: dict[tuple[str, str], dict[int, float]]
    curves: dict[str, dict[int, Estimate]]

    def estimate_mean(self, period: str, metric: str) -> Estimate | None:
        """Return the mean of `metric` in `period`, or None if no run has a value."""
        sample = self.samples.get((period, metric))
        return Estimate.from_sample(list(sample.values())) if sample else None

    def estimate_difference(self, other: "CellStatistics", period: str, metric: str) -> Estimate | None:
        """Return the difference from `other` in `metric` over `period`, paired by seed, or None without a pair."""
        sample, other_sample = (statistics.samples.get((period, metric), {}) for statistics in (self, other))
        differences = [value - other_sample[seed] for seed, value in sample.items() if seed in other_sample]
        return Estimate.from_sample(differences) if differences else None


def aggregate_runs(design: Design, store: ResultStore, directory: Path) -> list[CellStatistics]:
    """Return the statistics of `design`'s runs in `store`, and write the three CSV files to `directory`."""
    all_statistics, columns = [], ["condition", *design.axes]
    with (
        open_csv(directory / "runs.csv", *columns, "seed", "period", "measure", "value") as write_run,
        open_csv(directory / "curves.csv", *columns, design.unit, "measure", *Estimate._fields) as write_curve,
        open_csv(directory / "summary.csv", *columns, "period", "measure", *Estimate._fields) as write_summary,
    ):
        for cell in design.cells:
            statistics, labels = CellStatistics(cell, {}, {}), cell.list_labels(design.axes)
            window_samples: dict[tuple[str, int], list[float]] = {}
            for seed in cell.seeds:
                results = store.get_results(cell.digest, seed)
                for period, values in results["periods"].items():
                    for metric, value in values.items():
                        statistics.samples.setdefault((period, metric), {})[seed] = value
                        write_run(*labels, seed, period, metric, value)
                for window_end, values in results["windows"]:
                    for metric, value in values.items():
                        window_samples.setdefault((metric, window_end), []).append(value)
            for (metric, window_end), sample in sorted(window_samples.items()):
                statistics.curves.setdefault(metric, {})[window_end] = estimate = Estimate.from_sample(sample)
                write_curve(*labels, window_end, metric, *estimate)
            for (period, metric), values_by_seed in statistics.samples.items():
                write_summary(*labels, period, metric, *Estimate.from_sample(list(values_by_seed.values())))
            all_statistics.append(statistics)
    return all_statistics


@contextmanager
def open_csv(path: Path, *columns: str) -> Iterator[Callable[..., object]]:
    """Create the CSV file `path` with the header `columns`, and yield a function that writes its arguments as a row."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_escape_csv_value, columns))
        yield lambda *values: writer.writerow(map(_escape_csv_value, values))


def _escape_csv_value(value: Any) -> Any:
    """Quote text that a spreadsheet would evaluate as a formula, and replace NaN with an empty string."""
    if not isinstance(value, str):
        return "" if value != value else value
    is_number = value.lstrip("+-").replace(".", "", 1).isdigit()
    return f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) and not is_number else value
