"""Plots a plan: a Gantt chart with a lane per agent, and the decomposition tree."""

from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from habitree.cli.output.plan_report import format_branch, format_headline, list_preorder
from habitree.common.errors import InputError
from habitree.domains.plans.plan import Plan

MAX_LABELS = 60  # steps; a longer plan has no labels or arrows
MAX_ROWS = 120  # of the decomposition
WIDTH, ROW_HEIGHT, STREAM_HEIGHT = 12.0, 0.2, 0.9  # inches
ROBOT, HUMAN, JOINT, LINK = "#9ecae1", "#fdd0a2", "#c7e9c0", "#555555"  # colours
STYLE: Any = {"text.parse_math": False, "font.size": 9}


def plot_plan(plan: Plan, path: Path) -> None:
    """Plot `plan` to `path`, whose suffix selects the image format.

    Raises:
        InputError: `path` cannot be written.
    """
    rows = list_preorder(plan)
    heights = [STREAM_HEIGHT * min(len(plan.streams), 12) + 0.6, ROW_HEIGHT * min(len(rows), MAX_ROWS + 1) + 0.4]
    with rc_context(STYLE):
        figure = Figure(figsize=(WIDTH, sum(heights) + 1), layout="constrained")
        gantt_axes, tree_axes = figure.subplots(2, height_ratios=heights)
        _draw_gantt_chart(gantt_axes, plan)
        _draw_decomposition(tree_axes, plan, rows)
        save_figure(figure, path)


def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure` to `path`. Raise InputError if that fails."""
    try:
        figure.savefig(path, dpi=110)
    except OSError as error:
        raise InputError(f"--plot: cannot write {str(path)!r}: {error.strerror}") from None


def _get_colour(plan: Plan, index: int) -> str:
    step = plan.steps[index]
    return JOINT if len(step.agents) > 1 else ROBOT if step.robots else HUMAN


def _draw_gantt_chart(axes: Axes, plan: Plan) -> None:
    lanes = {agent: lane for lane, agent in enumerate(plan.streams)}
    has_labels, duration = len(plan.steps) <= MAX_LABELS, plan.duration or 1.0
    for agent, stream in plan.streams.items():
        bars = [(plan.times[index][0], plan.times[index][1] - plan.times[index][0]) for index in stream]
        colours, edge_width = [_get_colour(plan, index) for index in stream], 0.6 if has_labels else 0
        axes.broken_barh(bars, (lanes[agent] - 0.3, 0.6), facecolors=colours, edgecolor=LINK, linewidth=edge_width)
        for index, (start, length) in zip(stream, bars, strict=True) if has_labels else ():
            max_characters = int(length / duration * WIDTH * 13)
            name, *arguments = plan.steps[index].call
            lines = [f"{index + 1}.", name, ", ".join(arguments)]
            lines = lines[: 1 if len(name) > max_characters else 2 if len(lines[2]) > max_characters else 3]
            axes.text(start + length / 2, lanes[agent], "\n".join(lines), ha="center", va="center", fontsize=8)
    for successor, predecessors in enumerate(plan.predecessors) if has_labels else ():
        for predecessor in sorted(predecessors):
            if set(plan.steps[predecessor].agents).isdisjoint(plan.steps[successor].agents):
                source, target = (lanes[plan.steps[index].agents[0]] for index in (predecessor, successor))
                offset = 0.3 if target > source else -0.3
                ends = (plan.times[successor][0], target - offset), (plan.times[predecessor][1], source + offset)
                axes.annotate("", *ends, arrowprops={"arrowstyle": "->", "color": LINK, "shrinkA": 0, "shrinkB": 0})
    axes.set_yticks(list(lanes.values()), list(lanes))
    axes.set(xlabel="seconds", xlim=(0, duration * 1.005), ylim=(max(len(lanes), 1) - 0.5, -0.5))
    axes.set_title(format_headline(plan), loc="left")
    axes.spines[["top", "right"]].set_visible(False)


def _draw_decomposition(axes: Axes, plan: Plan, rows: list[tuple[int, int]]) -> None:
    drawn_rows, y_by_index = rows[:MAX_ROWS], dict[int | None, int]()
    for row, (index, depth) in enumerate(drawn_rows):
        branch, y_by_index[index] = plan.decomposition[index], row
        box = None if branch.step is None else {"facecolor": _get_colour(plan, branch.step), "linewidth": 0, "pad": 1.5}
        axes.text(depth, row, format_branch(branch), va="center", bbox=box, clip_on=True)
        if branch.parent is not None:
            axes.plot(
                [depth - 0.8, depth - 0.8, depth - 0.2], [y_by_index[branch.parent] + 0.5, row, row], LINK, lw=0.6
            )
    if len(rows) > MAX_ROWS:
        axes.text(0, MAX_ROWS, f"... and {len(rows) - MAX_ROWS:,} more", va="center")
    axes.set(xlim=(-0.2, max([30, *(depth for _, depth in drawn_rows)]) * 1.6), ylim=(len(drawn_rows) + 0.5, -1))
    axes.set_title("decomposition" if rows else "", loc="left")
    axes.set_axis_off()
