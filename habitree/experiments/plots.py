"""The plots of an experiment. Each has a panel per grid point, or per condition if the grid points are compared."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from habitree.experiments.design import WHOLE_RUN, Design
from habitree.experiments.metrics import EXPERT_SHARE_PREFIX, get_metric
from habitree.experiments.statistics import CellStatistics

MAX_PANELS, MAX_CURVES, MAX_BARS = 8, 10, 24
HABIT_SHARE = EXPERT_SHARE_PREFIX + "habit"
_STYLE = {
    "text.parse_math": False,  # labels come from users' files, and may contain `$`
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "legend.frameon": False,
}

Panels = dict[str, dict[str, CellStatistics]]
"""The cells of a plot, by panel title and label."""


def use_plot_style() -> AbstractContextManager[None]:
    """Return a context in which Matplotlib uses the style of the reports."""
    return matplotlib.rc_context(_STYLE)  # type: ignore[arg-type]


def draw_plots(design: Design, cells: Sequence[CellStatistics], directory: Path) -> dict[Path, str]:
    """Write the plots of `design`'s `cells` to `directory`, and return the caption of each file."""
    metric, panels, captions = design.settings.measure, _group_into_panels(cells), {}
    max_cell_count = max(map(len, panels.values()))
    (directory / "shares.png").unlink(missing_ok=True)

    def save_plot(figure: Figure, name: str, caption: str) -> None:
        figure.savefig(directory / name)
        captions[directory / name] = caption

    with use_plot_style():
        if max_cell_count > MAX_BARS:
            caption = f"Each point is one cell of the grid: its mean {metric}, and the standard deviation over seeds."
            save_plot(_plot_deviations(panels, metric), "means.png", caption)
        else:
            caption = f"{metric.capitalize()}: each run, and the mean with its 95% interval."
            save_plot(_plot_means(panels, list(design.settings.periods) or [WHOLE_RUN], metric), "means.png", caption)
        best_panels = {title: _select_best_cells(panel, metric) for title, panel in panels.items()}
        note = f" Only the best {MAX_CURVES} of each panel are shown." if max_cell_count > MAX_CURVES else ""
        caption = f"{metric.capitalize()} over the run, with its 95% interval.{note}"
        save_plot(_plot_curves(best_panels, metric, design.unit), "curves.png", caption)
        if mixed := {title: chosen for title, panel in best_panels.items() if (chosen := _select_mixed_cells(panel))}:
            caption = "Selection rates: the share of decisions for which the arbiter followed the habit."
            figure = _plot_curves(mixed, HABIT_SHARE, design.unit, _assign_colours(best_panels))
            save_plot(figure, "shares.png", caption)
    return captions


def _group_into_panels(cells: Sequence[CellStatistics]) -> Panels:
    by_point: Panels = {}
    by_condition: Panels = {}
    for statistics in cells:
        cell = statistics.cell
        point = ", ".join(f"{axis.rpartition('.')[2]} {level}" for axis, level in cell.point.items())
        by_point.setdefault(point, {})[cell.condition] = by_condition.setdefault(cell.condition, {})[point] = statistics
    if len(by_point) <= MAX_PANELS and (len(by_condition) > 1 or len(by_point) == 1):
        return by_point
    return by_condition if len(by_condition) <= MAX_PANELS else {"": {str(item.cell): item for item in cells}}


def _select_best_cells(panel: dict[str, CellStatistics], metric: str) -> dict[str, CellStatistics]:
    means = {
        label: estimate.mean for label, cell in panel.items() if (estimate := cell.estimate_mean(WHOLE_RUN, metric))
    }
    best_labels = sorted(means, key=lambda label: get_metric(metric).direction.value * means[label])[:MAX_CURVES]
    return {label: cell for label, cell in panel.items() if label in best_labels}


def _select_mixed_cells(panel: dict[str, CellStatistics]) -> dict[str, CellStatistics]:
    """Return the cells in which the habit made some decisions, but not all."""
    shares = {label: cell.estimate_mean(WHOLE_RUN, HABIT_SHARE) for label, cell in panel.items()}
    return {label: panel[label] for label, share in shares.items() if share and 0 < share.mean < 1}


def _assign_colours(panels: Panels) -> dict[str, str]:
    labels = dict.fromkeys(label for panel in panels.values() for label in panel)
    return {label: f"C{index}" for index, label in enumerate(labels)}


def create_panels(
    titles: Sequence[str], height: float, max_columns: int = 2, share_y: bool = True
) -> tuple[Figure, Iterator[Axes]]:
    """Create a figure with a grid of panels.

    Args:
        titles: One title per panel.
        height: The height of a row, in inches.
        max_columns: The maximum number of panels in a row.
        share_y: Whether the panels share their y axis.

    Returns:
        The figure, and its axes in the order of `titles`.
    """
    column_count = min(len(titles), max_columns)
    row_count = math.ceil(len(titles) / column_count)
    figure = Figure((10, height * row_count), dpi=130, layout="constrained")
    all_axes = figure.subplots(row_count, column_count, squeeze=False, sharey=share_y).ravel()
    for axes, title in zip(all_axes, titles, strict=False):
        axes.set_title(textwrap.shorten(title, 80))
    for unused_axes in all_axes[len(titles) :]:
        unused_axes.remove()
    return figure, iter(all_axes)


def _plot_means(panels: Panels, periods: Sequence[str], metric: str) -> Figure:
    titles = [
        ", ".join(filter(None, [title, "" if name == WHOLE_RUN else name])) for title in panels for name in periods
    ]
    height, colours = 0.9 + 0.26 * max(map(len, panels.values())), _assign_colours(panels)
    figure, all_axes = create_panels(titles, height, 3 if len(periods) % 3 == 0 else 2, share_y=False)
    for panel in panels.values():
        for period, axes in zip(periods, all_axes, strict=False):
            for y, (label, cell) in enumerate(panel.items()):
                if estimate := cell.estimate_mean(period, metric):
                    values = list(cell.samples[period, metric].values())
                    offsets = np.linspace(-0.25, 0.25, len(values) + 2)[1:-1]
                    axes.scatter(values, y + offsets, 9, colours[label], alpha=0.45, linewidths=0)
                    axes.errorbar(estimate.mean, y, None, abs(estimate.high - estimate.mean), "ko", ms=3.5, capsize=3)
            axes.set_yticks(range(len(panel)), [textwrap.shorten(label, 44) for label in panel])
            axes.set(ylim=(len(panel) - 0.5, -0.5), xlabel=metric)
            axes.grid(axis="x", alpha=0.25)
            axes.set_visible(axes.has_data())  # a panel's runs may end before the period starts
    return figure


def _plot_deviations(panels: Panels, metric: str) -> Figure:
    figure, all_axes = create_panels(list(panels), 3.4)
    for panel, axes in zip(panels.values(), all_axes, strict=False):
        estimates = [estimate for cell in panel.values() if (estimate := cell.estimate_mean(WHOLE_RUN, metric))]
        axes.scatter([e.mean for e in estimates], np.nan_to_num([e.deviation for e in estimates]), 14, alpha=0.6)
        axes.set(xlabel=f"mean {metric}", ylabel="standard deviation")
    return figure


def _plot_curves(panels: Panels, metric: str, unit: str, colours: dict[str, str] | None = None) -> Figure:
    magnitudes = [
        max((abs(estimate.mean) for cell in panel.values() for estimate in cell.curves[metric].values()), default=0)
        for panel in panels.values()
    ]
    # A shared y axis would flatten the curves of a panel with a much smaller magnitude.
    figure, all_axes = create_panels(list(panels), 3.6, share_y=max(magnitudes) <= 5 * min(magnitudes))
    colours, lines = colours or _assign_colours(panels), {}
    has_shared_legend = len(colours) <= MAX_CURVES
    for panel, axes in zip(panels.values(), all_axes, strict=False):
        for index, (label, cell) in enumerate(panel.items()):
            curve, colour = cell.curves[metric], colours[label] if has_shared_legend else f"C{index}"
            _, means, _, lows, highs = zip(*curve.values(), strict=True)
            axes.fill_between(list(curve), lows, highs, color=colour, alpha=0.15, linewidth=0)
            [lines[label]] = axes.plot(list(curve), means, ".-" if len(curve) < 3 else "-", color=colour, linewidth=1.3)
        axes.set(xlabel=unit, ylabel=metric)
        axes.grid(alpha=0.25)
        if not has_shared_legend:
            axes.legend(axes.lines, list(panel), fontsize=7, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.2))
    if has_shared_legend:
        figure.legend(list(lines.values()), [textwrap.shorten(name, 44) for name in lines], loc="outside right center")
    return figure
