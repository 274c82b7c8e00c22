"""Speed and separation monitoring: the robot-human distance, and the speed limit that follows from it."""

import math
from itertools import product
from typing import Any

import mujoco

from habitree.robots.tabletop.scene import Scene

SLOWDOWN_DISTANCE, STOP_DISTANCE = 0.5, 0.1  # metres
MIN_SPEED = 0.08  # m/s
BOUNDING_GEOM_GROUP = 3  # MuJoCo group of the geoms that enclose an agent


class SeparationMonitor:
    """Measures the distance between the agents' bounding geoms, which are slightly larger than their bodies."""

    def __init__(self, scene: Scene) -> None:
        model = self._model = scene.model
        self._data, self._scratch_data = scene.data, mujoco.MjData(model)
        bounding_geoms: dict[str, list[int]] = {"robot": [], "human": []}
        for geom in range(model.ngeom):
            if model.geom_group[geom] == BOUNDING_GEOM_GROUP:
                bounding_geoms[model.body(model.geom_bodyid[geom]).name.partition("/")[0]].append(geom)
        self._pairs = list(product(*bounding_geoms.values()))

    def get_distance(self) -> float:
        """Return the current separation in metres, capped at SLOWDOWN_DISTANCE, or infinity if there is no human."""
        return self._compute_distance(self._data)

    def would_increase(self, joints: slice, before: Any, after: Any) -> bool:
        """Return whether the separation increases if `joints` move from positions `before` to `after`."""
        distances = []
        for positions in (before, after):
            self._scratch_data.qpos[:] = self._data.qpos
            self._scratch_data.qpos[joints] = positions
            mujoco.mj_kinematics(self._model, self._scratch_data)
            distances.append(self._compute_distance(self._scratch_data))
        return distances[1] > distances[0]

    def _compute_distance(self, data: Any) -> float:
        distances = (mujoco.mj_geomDistance(self._model, data, *pair, SLOWDOWN_DISTANCE, None) for pair in self._pairs)
        return float(min(distances, default=math.inf))


def compute_safe_speed(separation: float, max_speed: float) -> float:
    """Interpolate `separation` linearly from MIN_SPEED at STOP_DISTANCE to `max_speed` at SLOWDOWN_DISTANCE."""
    fraction = min(1.0, max(0.0, separation - STOP_DISTANCE) / (SLOWDOWN_DISTANCE - STOP_DISTANCE))
    return MIN_SPEED + fraction * (max_speed - MIN_SPEED)
