"""Plots a policy: a box for each segment, in rows by depth, and an arrow for each branch."""

import textwrap
from itertools import accumulate
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from habitree.cli.output.plan_plot import HUMAN, JOINT, LINK, ROBOT, STYLE, save_figure
from habitree.cli.output.policy_report import format_ending, format_policy_headline
from habitree.domains.logic.state import format_atom
from habitree.domains.model.uncertainty import Observation
from habitree.domains.plans.policy import BranchPoint, NodeKind, Policy, PolicyNode

MAX_NODES, MAX_ROW_NODES, MAX_STEPS, MAX_CHARACTERS = 45, 8, 8, 42
BOX_WIDTH, COLUMN_WIDTH, LINE_HEIGHT, ROW_GAP, MIN_WIDTH = 2.9, 3.3, 0.16, 1.1, 8.0  # inches
COLOURS = {NodeKind.CHOICE: HUMAN, NodeKind.OBSERVATION: ROBOT, NodeKind.GOAL: JOINT, NodeKind.DEAD_END: "#fcbba1"}


def plot_policy(policy: Policy, path: Path) -> None:
    """Plot the first `MAX_NODES` segments of `policy` to `path`, whose suffix selects the image format.

    Raises:
        InputError: `path` cannot be written.
    """
    rows = _arrange_rows(policy)
    numbers = {node: number for number, node in enumerate(policy.nodes, 1)}
    texts = {node: _list_lines(node, numbers[node]) for row in rows for node in row}
    heights = {node: LINE_HEIGHT * (len(lines) + 1) for node, lines in texts.items()}
    tops = list(accumulate((max(map(heights.__getitem__, row)) + ROW_GAP for row in rows), initial=0.6))
    width = max(MIN_WIDTH, COLUMN_WIDTH * max(map(len, rows)) + 1)
    boxes = {
        node: Rectangle(((index + 0.5) * width / len(row) - BOX_WIDTH / 2, top), BOX_WIDTH, heights[node])
        for row, top in zip(rows, tops, strict=False)
        for index, node in enumerate(row)
    }
    with rc_context(STYLE):
        figure = Figure(figsize=(width, height := tops[-1] - ROW_GAP + 0.5))
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
        axes.set_axis_off()
        omitted = f"; the first {len(boxes)} are drawn" if len(boxes) < len(policy.nodes) else ""
        axes.text(0.2, 0.3, format_policy_headline(policy) + omitted, fontsize=11)
        for node, box in boxes.items():
            box.set(facecolor=COLOURS.get(node.kind, "#eeeeee"), edgecolor=LINK, linewidth=0.6)
            axes.add_patch(box)
            axes.text(box.get_x() + 0.08, box.get_center()[1], "\n".join(texts[node]), va="center", fontsize=8)
        for node in boxes:
            _draw_branches(axes, node, boxes)
        save_figure(figure, path)


def _arrange_rows(policy: Policy) -> list[list[PolicyNode]]:
    rows, seen = [[policy.root]], {policy.root}
    while len(seen) < MAX_NODES:
        successors = dict.fromkeys(outcome.node for node in rows[-1] for outcome in node.outcomes)
        if not (row := [node for node in successors if node not in seen][: min(MAX_ROW_NODES, MAX_NODES - len(seen))]):
            break
        rows.append(row)
        seen.update(row)
    return rows


def _list_lines(node: PolicyNode, number: int) -> list[str]:
    steps, point = node.plan.steps, node.branch_point
    lines = [f"segment {number}, expected cost {node.expected_cost:.4g}"]
    lines += [f"{index}. {step}" for index, step in enumerate(steps[:MAX_STEPS], 1)]
    lines += [f"... and {len(steps) - MAX_STEPS} more"] * (len(steps) > MAX_STEPS)
    if point is None or point.human:
        lines.append(f"{point.human} chooses for {format_atom(point.call)}" if point else format_ending(node))
    return [part for line in lines for part in textwrap.wrap(line, MAX_CHARACTERS, subsequent_indent="    ")]


def _draw_branches(axes: Axes, node: PolicyNode, boxes: dict[PolicyNode, Rectangle]) -> None:
    """Draw one arrow to each successor of `node`. One that does not lead to a later row is curved."""
    labels: dict[PolicyNode, list[str]] = {}
    for index, (probability, successor) in enumerate(node.outcomes):
        if node.branch_point and successor in boxes:
            labels.setdefault(successor, []).append(f"{_format_label(node.branch_point, index)}: {probability:.3g}")
    source = boxes[node]
    for successor, lines in labels.items():
        target = boxes[successor]
        x0, y0, x1, y1 = source.get_center()[0], source.get_y() + source.get_height(), *target.get_center()
        if target.get_y() > source.get_y():
            y1, curvature = target.get_y(), 0.0
            fraction = 0.68
            position = x0 + fraction * (x1 - x0), y0 + fraction * (y1 - y0)
        else:
            x1, y1, curvature = target.get_x() + BOX_WIDTH * 0.9, target.get_y() + target.get_height(), 0.5
            position = (x0 + x1) / 2, max(y0, y1) + 0.2
        style = {"arrowstyle": "->", "color": LINK, "connectionstyle": f"arc3,rad={curvature}"}
        axes.annotate("", (x1, y1), (x0, y0), arrowprops=style)
        background = {"facecolor": "white", "linewidth": 0, "pad": 1}
        axes.text(*position, "\n".join(lines), ha="center", va="center", fontsize=8, bbox=background, zorder=4)


def _format_label(point: BranchPoint, index: int) -> str:
    option = point.options[index]
    return textwrap.fill(str(option) if isinstance(option, Observation) else point.format_choice(option), 28)
