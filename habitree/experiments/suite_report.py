"""The report of a suite: tables with a row per selected metric and a column per condition, and learning curves."""

from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from urllib.parse import quote

from matplotlib.figure import Figure

from habitree.experiments.metrics import get_metric
from habitree.experiments.plots import use_plot_style
from habitree.experiments.report import Table, list_seed_notes, write_page
from habitree.experiments.statistics import CellStatistics, Estimate, open_csv
from habitree.experiments.suite import Plot, Selection, Suite, TableRow

PartStatistics = Mapping[str, Sequence[CellStatistics]]
"""The statistics of each part's cells, by part name."""


def write_suite_report(suite: Suite, parts: PartStatistics, directory: Path) -> Table:
    """Write the report, plots and summary.csv of `suite`'s `parts` to `directory`. Return the tables, concatenated."""
    metrics = {name: row.measure or suite.designs[row.part].settings.measure for name, row in suite.rows.items()}
    rows = {name: _estimate_row(row, metrics[name], parts) for name, row in suite.rows.items()}
    with open_csv(directory / "summary.csv", "row", "condition", *Estimate._fields) as write_row:
        for name, row in rows.items():
            for condition, estimate in row.items():
                write_row(name, condition, *estimate)

    def format_cell(name: str, condition: str) -> str:
        if (estimate := rows[name].get(condition)) is None:
            return ""
        if not (suite.rows[name].over or get_metric(metrics[name]).is_percentage):
            return estimate.format_interval()
        return Estimate(estimate.runs, *(100 * value for value in estimate[1:])).format_interval() + "%"

    tables, captions = {}, {}
    for title, conditions in suite.tables.items():
        names = [name for name in rows if rows[name].keys() & (conditions[1:] or conditions)]
        tables[title] = [["", *conditions], *([name, *(format_cell(name, c) for c in conditions)] for name in names)]
    for name, plot in suite.figures.items():
        with use_plot_style():
            _plot_curves(plot, suite.designs[plot.part].unit, parts).savefig(path := directory / f"{name}.png")
        captions[path] = f"{plot.title or name}: means, with their 95% intervals."
    write_page(directory, suite.name, suite.settings.description, tables, _format_note(suite), captions)
    column_count = max(len(table[0]) for table in tables.values())
    all_rows = [line for title, table in tables.items() for line in ([], [title, *table[0][1:]], *table[1:])]
    return [line + [""] * (column_count - len(line)) for line in all_rows[1:]]


def _select_cells(selection: Selection, parts: PartStatistics) -> dict[str, CellStatistics]:
    return {item.cell.condition: item for item in parts[selection.part] if selection.matches_cell(item.cell)}


def _estimate_row(row: TableRow, metric: str, parts: PartStatistics) -> dict[str, Estimate]:
    cells = _select_cells(row, parts)
    samples = {name: cell.samples.get((row.period, metric), {}).values() for name, cell in cells.items()}
    divisor = sum(samples[row.over]) / (len(samples[row.over]) or 1) if row.over else 1.0
    return {
        name: Estimate.from_sample([x / divisor for x in sample])
        for name, sample in samples.items()
        if sample and divisor
    }


def _format_note(suite: Suite) -> str:
    lines = ['Means ± their 95% confidence interval, also in <a href="summary.csv">summary.csv</a>. The parts:']
    for name, design in suite.designs.items():
        seed_note = " ".join([f"{len(design.seeds):,} seeds.", *list_seed_notes(design)])
        lines.append(f'<a href="{quote(name)}/report.html">{escape(name)}</a>: {escape(seed_note)}')
    if suite.skipped_parts:
        lines.append(escape(f"Skipped without --data: {', '.join(suite.skipped_parts)}."))
    return "<br>\n".join(lines)


def _plot_curves(plot: Plot, unit: str, parts: PartStatistics) -> Figure:
    """Plot a panel per metric. The first condition is drawn thicker, and on top."""
    figure, cells, lines = Figure((9, 3.1), dpi=110, layout="constrained"), _select_cells(plot, parts), {}
    for metric, axes in zip(plot.measures, figure.subplots(1, len(plot.measures), squeeze=False)[0], strict=True):
        for index, name in enumerate(plot.conditions):
            if curve := cells[name].curves.get(metric):
                _, means, _, lows, highs = zip(*curve.values(), strict=True)
                style = {"color": f"C{index}", "zorder": 2 if index else 3}
                axes.fill_between(list(curve), lows, highs, alpha=0.13, linewidth=0, **style)
                [lines[name]] = axes.plot(list(curve), means, linewidth=1.1 if index else 2.2, **style)
        if get_metric(metric).is_logarithmic:
            axes.set_yscale("symlog", linthresh=1)
            axes.set_ylim(bottom=0)
            axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.set(xlabel=unit, title=metric, xlim=(0, None))
        axes.grid(alpha=0.25)
    figure.suptitle(plot.title, fontweight="bold", fontsize=10)
    figure.legend(list(lines.values()), list(lines), loc="outside lower center", ncols=min(len(lines), 6))
    return figure
