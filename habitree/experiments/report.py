"""The report of an experiment: one self-contained HTML page, with a summary table and embedded plots."""

import math
from base64 import b64encode
from collections.abc import Sequence
from html import escape
from pathlib import Path
from string import Template

from habitree.experiments.design import WHOLE_RUN, Design
from habitree.experiments.metrics import REGRET, get_metric
from habitree.experiments.plots import draw_plots
from habitree.experiments.policy_map import MAX_MAPS, draw_policy_maps
from habitree.experiments.result_store import ResultStore
from habitree.experiments.statistics import CellStatistics

MAX_ROWS = 40  # with more cells than this, the table lists only the best of each condition
MIN_ROWS_PER_CONDITION = 5

Table = list[list[str]]
"""Rows of formatted cells, the header first."""


def write_report(design: Design, store: ResultStore, cells: Sequence[CellStatistics], directory: Path) -> Table:
    """Write the plots and report.html of an experiment.

    Args:
        design: The experiment.
        store: Its runs, from which the policy maps are read.
        cells: The statistics of all its cells.
        directory: The output directory.

    Returns:
        The report's table.
    """
    listed_cells = cells if len(cells) <= MAX_ROWS else _select_best_cells(design, cells)
    table = _build_table(design, listed_cells, cells)
    captions = {**_write_policy_maps(design, store, directory), **draw_plots(design, cells, directory)}
    notes = [f"Means of {len(design.seeds):,} seeds, ± their 95% confidence interval (Student's t)."]
    if design.settings.baseline:
        notes.append("Differences are paired by seed; * marks an interval that excludes zero, with no correction "
                     "for multiple comparisons.")  # fmt: skip
    notes += list_seed_notes(design)
    if listed_cells is not cells:
        notes.append(f"These are the best cells of each condition; summary.csv holds all {len(cells):,}.")
    links = [f'<a href="{name}">{name}</a>' for name in ("runs.csv", "summary.csv", "curves.csv")]
    note = f"{escape(' '.join(notes))} The data are in {links[0]}, {links[1]} and {links[2]}."
    write_page(directory, design.name, design.settings.description, {"": table}, note, captions)
    return table


def write_page(
    directory: Path, name: str, description: str, tables: dict[str, Table], note_html: str, captions: dict[Path, str]
) -> None:
    """Write report.html.

    Args:
        directory: The output directory.
        name: The page's title.
        description: The paragraph below the title.
        tables: The tables, by heading.
        note_html: The note below the tables. It is the only argument that is not escaped.
        captions: The caption of each PNG file to embed.
    """
    page = Template(Path(__file__).with_name("report.html").read_text(encoding="utf-8")).substitute(
        name=escape(name),
        description=escape(description),
        tables="\n".join(_format_html_table(title, table) for title, table in tables.items()),
        note=note_html,
        figures="\n".join(
            f'<figure><img alt="{escape(caption)}" src="data:image/png;base64,{b64encode(path.read_bytes()).decode()}">'
            f"<figcaption>{escape(caption)}</figcaption></figure>"
            for path, caption in captions.items()
        ),
    )
    (directory / "report.html").write_text(page, encoding="utf-8")


def _format_html_table(title: str, table: Table) -> str:
    header = "".join(f"<th>{escape(text)}</th>" for text in table[0])
    rows = "\n".join(f"<tr>{''.join(f'<td>{escape(text)}</td>' for text in row)}</tr>" for row in table[1:])
    heading = f"<h2>{escape(title)}</h2>\n" if title else ""
    body = f"<thead><tr>{header}</tr></thead>\n<tbody>\n{rows}\n</tbody>"
    return f'{heading}<div class="table"><table>\n{body}\n</table></div>'


def list_seed_notes(design: Design) -> list[str]:
    """Return a sentence for each seed count below that of `design`, naming the conditions that use it."""
    conditions_by_count: dict[int, dict[str, None]] = {}
    for cell in design.cells:
        if len(cell.seeds) < len(design.seeds):
            conditions_by_count.setdefault(len(cell.seeds), {})[cell.condition] = None
    return [f"Only {seed_count} for {', '.join(names)}." for seed_count, names in conditions_by_count.items()]


def _write_policy_maps(design: Design, store: ResultStore, directory: Path) -> dict[Path, str]:
    (path := directory / "maps.png").unlink(missing_ok=True)
    policy_maps = {
        str(cell): store.get_results(cell.digest, design.seeds[0])["atlas"] for cell in design.cells[:MAX_MAPS]
    }
    policy_maps = {title: policy_map for title, policy_map in policy_maps.items() if policy_map}
    return {path: draw_policy_maps(policy_maps, path)} if policy_maps else {}


def _select_best_cells(design: Design, cells: Sequence[CellStatistics]) -> list[CellStatistics]:
    """Return the best cells of each condition, ranked by their mean and then by the lowest standard deviation."""
    metric = design.settings.measure

    def get_rank(statistics: CellStatistics) -> tuple[float, float]:
        estimate = statistics.estimate_mean(WHOLE_RUN, metric)
        return (get_metric(metric).direction.value * estimate.mean, estimate.deviation) if estimate else (math.inf, 0.0)

    rankings: dict[str, list[CellStatistics]] = {statistics.cell.condition: [] for statistics in cells}
    for statistics in sorted(cells, key=get_rank):
        rankings[statistics.cell.condition].append(statistics)
    row_count = max(MIN_ROWS_PER_CONDITION, MAX_ROWS // 4 // len(rankings))
    return [statistics for ranking in rankings.values() for statistics in ranking[:row_count]]


def _build_table(design: Design, listed_cells: Sequence[CellStatistics], all_cells: Sequence[CellStatistics]) -> Table:
    metric, baseline, periods = design.settings.measure, design.settings.baseline, design.settings.periods
    baseline_cells = {str(item.cell.point): item for item in all_cells if item.cell.condition == baseline}
    informative = {name for item in listed_cells for _, name in item.samples if _is_informative(item, name)}
    shares = sorted(name for name in informative if get_metric(name).is_expert_share)[:-1]  # the last is the remainder
    standard_metrics = ["reward", *([REGRET] if design.settings.optimum else []), "effort a decision"]
    other_metrics = [name for name in (*standard_metrics, *shares) if name != metric]
    axes = [axis.removeprefix("decision.").replace(".", " ") for axis in design.axes]
    table = [["condition", *axes, metric, *([f"against {baseline}"] if baseline else []), *periods, *other_metrics]]
    for item in listed_cells:
        row = [*item.cell.list_labels(design.axes), _format_estimate(item, WHOLE_RUN, metric)]
        if baseline:
            other = baseline_cells.get(str(item.cell.point))
            difference = item.estimate_difference(other, WHOLE_RUN, metric) if other and other is not item else None
            mark = " *" if difference and (difference.low > 0 or difference.high < 0) else ""
            row.append(difference.format_interval("+") + mark if difference else "")
        row += [_format_estimate(item, period, metric) for period in periods]
        row += [
            _format_estimate(item, WHOLE_RUN, name) if _is_informative(item, name) else "" for name in other_metrics
        ]
        table.append(row)
    return table


def _is_informative(statistics: CellStatistics, metric: str) -> bool:
    """Return False for an expert's share if one expert, or an ensemble, made every decision."""
    values = statistics.samples.get((WHOLE_RUN, metric), {}).values()
    return not get_metric(metric).is_expert_share or any(0 < value < 1 for value in values)


def _format_estimate(statistics: CellStatistics, period: str, metric: str) -> str:
    return estimate.format_interval() if (estimate := statistics.estimate_mean(period, metric)) else ""
