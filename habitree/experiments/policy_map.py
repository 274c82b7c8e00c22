"""The policy map of a navigation run: the occupancy grid, the topological map, the policy and the habit's share."""

import math
import textwrap
import zlib
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import mode
from typing import TYPE_CHECKING, Any, TypedDict

from habitree.behaviours.runtime.decision_log import Decision
from habitree.robots.turtlebot.base import Point
from habitree.robots.turtlebot.navigation import NavigationWorld
from habitree.robots.turtlebot.settings import COMPASS_HEADINGS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_MAPS = 12


class PolicyMap(TypedDict):
    """A policy map, as JSON data.

    `cells` is the compressed occupancy grid in Base64. `centres` and `links` are the nodes and edges of the topological
    map. `habits` holds (x, y, heading, the habit's share) for each node visited in the last quarter of the run.
    """

    cells: str
    width: int
    bounds: tuple[Point, Point]
    centres: list[Point]
    links: list[tuple[Point, Point]]
    starts: list[Point]
    goal: Point | None
    habits: list[tuple[float, float, float, float]]


def build_policy_map(world: NavigationWorld, decisions: Sequence[Decision]) -> PolicyMap:
    """Return the policy map of `world` at the end of a run, from the last quarter of `decisions`."""
    grid, graph = world.navigator.map.to_grid(), world.navigator.places.graph()
    centres: dict[str, Point] = {name: graph.nodes[name]["centre"] for name in graph}
    decisions_by_centre: defaultdict[Point, list[Decision]] = defaultdict(list)
    for decision in decisions[len(decisions) * 3 // 4 :]:
        for atom in decision.state:
            if atom[-1] in centres and decision.action[0] in COMPASS_HEADINGS:
                decisions_by_centre[centres[atom[-1]]].append(decision)
    habits = []
    for centre, visits in decisions_by_centre.items():
        heading = COMPASS_HEADINGS[mode(decision.action[0] for decision in visits)]
        habits.append((*centre, heading, sum(decision.expert == "habit" for decision in visits) / len(visits)))
    return {
        "cells": b64encode(zlib.compress(grid.cells.tobytes())).decode(),
        "width": grid.cells.shape[1],
        "bounds": grid.compute_bounds(),
        "centres": list(centres.values()),
        "links": [(centres[source], centres[target]) for source, target in graph.edges],
        "starts": [start.point for start in world.phase.starts],
        "goal": world.phase.goal,
        "habits": habits,
    }


def draw_policy_maps(policy_maps: dict[str, PolicyMap], path: Path) -> str:
    """Plot `policy_maps`, keyed by panel title, to `path`, and return the caption."""
    from habitree.experiments.plots import create_panels, use_plot_style

    with use_plot_style():
        figure, all_axes = create_panels([textwrap.shorten(title, 60) for title in policy_maps], 2.4, share_y=False)
        markers = [_draw_policy_map(*pair) for pair in zip(policy_maps.values(), all_axes, strict=False)]
        label = "the habit's share of the decisions at each node"
        figure.colorbar(markers[0], ax=figure.axes, location="bottom", shrink=0.4, aspect=30, pad=0.02, label=label)
        figure.savefig(path)
    return (
        "The robot's occupancy grid and topological map, in metres, for the first seed. Each arrow is the most "
        "frequent action at its node in the last quarter of the run. Squares are starts; the star is the final goal."
    )


def _draw_policy_map(policy_map: PolicyMap, axes: "Axes") -> Any:
    """Draw one panel, and return the markers to which the colour bar refers."""
    import numpy as np
    from matplotlib.collections import LineCollection

    cells = np.frombuffer(zlib.decompress(b64decode(policy_map["cells"])), np.int8).reshape(-1, policy_map["width"])
    (left, bottom), (right, top) = policy_map["bounds"]
    grey_levels = np.select([cells < 0, cells > 0], [0.82, 0.2], 1.0)  # unknown, occupied, free
    axes.imshow(grey_levels, "gray", vmin=0, vmax=1, origin="lower", extent=(left, right, bottom, top))
    axes.add_collection(LineCollection(policy_map["links"], colors="0.85", linewidths=0.6, zorder=1))
    size = min(1.0, 60 / len(policy_map["centres"]))
    axes.plot(*np.transpose(policy_map["centres"]), ".", color="0.6", markersize=6 * math.sqrt(size), zorder=1)
    axes.plot(*np.reshape(policy_map["starts"], (-1, 2)).T, "s", color="0.3", fillstyle="none", markersize=8, zorder=1)
    if goal := policy_map["goal"]:
        axes.plot(*goal, "*", color="#2da44e", markersize=13, zorder=4)
    x, y, heading, share = np.reshape(policy_map["habits"], (-1, 4)).T
    arrow_style = {"angles": "xy", "scale_units": "xy", "scale": 2.6, "width": 0.005 * math.sqrt(size)}
    axes.quiver(x, y, np.cos(heading), np.sin(heading), zorder=2, **arrow_style)  # type: ignore[arg-type]
    return axes.scatter(x, y, 70 * size, share, cmap="coolwarm", vmin=0, vmax=1, edgecolors="0.2", lw=0.5, zorder=3)
