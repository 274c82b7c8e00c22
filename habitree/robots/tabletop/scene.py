"""Construction, stepping and rendering of a MuJoCo scene."""

import math
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from habitree.robots.mujoco_utils import Camera, yaw_to_quaternion
from habitree.robots.tabletop.geometry import BOX_SIZE, CONTROL_PERIOD, TABLE_HEIGHT, Footprint, Pose

BIN_WALL_HALF_THICKNESS = 0.008  # metres

Routine = Generator[None, None, None]
"""A coroutine that sets commands, yields once per control period, and raises FailureError on failure."""

BOX_COLOURS = [
    (0.89, 0.22, 0.2, 1),
    (0.2, 0.45, 0.9, 1),
    (0.98, 0.78, 0.12, 1),
    (0.25, 0.68, 0.33, 1),
    (0.6, 0.35, 0.8, 1),
    (0.95, 0.5, 0.7, 1),
]


def read_model(name: str) -> Any:
    """Parse the bundled MJCF file `name` into an `MjSpec`."""
    return mujoco.MjSpec.from_string((Path(__file__).with_name("models") / f"{name}.xml").read_text(encoding="utf-8"))


def wait_seconds(seconds: float) -> Routine:
    """Yield for `seconds` of simulated time."""
    for _ in range(round(seconds / CONTROL_PERIOD)):
        yield


class SceneBuilder:
    """Builds the `MjSpec` of a scene. Elements of an agent are prefixed with its kind, as in `robot/elbow`."""

    def __init__(self, agents: Sequence[str], boxes: Sequence[str]) -> None:
        self.spec, self.boxes = read_model("room"), boxes
        for index, name in enumerate(boxes):
            body = self.spec.worldbody.add_body(name=f"box/{name}")
            body.add_freejoint()
            colour = BOX_COLOURS[index % len(BOX_COLOURS)]
            body.add_geom(self.spec.find_default("box"), name=f"box/{name}", size=[BOX_SIZE / 2] * 3, rgba=colour)
        for kind in agents:
            agent = read_model(kind)
            self.spec.attach(agent, prefix=f"{kind}/", frame=self.spec.worldbody.add_frame())

    def add_block(self, shape: Footprint, bottom: float, top: float, rgba: Sequence[float], kind: str = "main") -> Any:
        """Add and return a static cuboid over `shape`, from height `bottom` to `top`, of MJCF default class `kind`."""
        size = [shape.half_size.real, shape.half_size.imag, (top - bottom) / 2]
        centre = [shape.center.real, shape.center.imag, (top + bottom) / 2]
        return self.spec.worldbody.add_geom(self.spec.find_default(kind), size=size, pos=centre, rgba=rgba)

    def add_table(self, shape: Footprint) -> None:
        """Add a table over `shape`. It is solid, so that no box rolls underneath."""
        self.add_block(shape, 0, TABLE_HEIGHT, (0.96, 0.95, 0.92, 1))
        top = shape._replace(half_size=shape.half_size + 0.004 + 0.004j)
        self.add_block(top, TABLE_HEIGHT - 0.04, TABLE_HEIGHT + 0.001, (0.8, 0.62, 0.42, 1), "paint")

    def add_bin(self, shape: Footprint, height: float, bottom: float = 0.01) -> None:
        """Add an open container over `shape`, with walls of `height` and its floor at height `bottom`."""
        x, y, wall, colour = shape.half_size.real, shape.half_size.imag, BIN_WALL_HALF_THICKNESS, (0.33, 0.4, 0.47, 1)
        self.add_block(shape._replace(half_size=shape.half_size - wall * (1 + 1j)), -0.1, bottom, (0.2, 0.24, 0.29, 1))
        for side in (-1, 1):
            self.add_block(Footprint(shape.center + side * (x - wall), complex(wall, y)), 0, height, colour)
            self.add_block(Footprint(shape.center + side * (y - wall) * 1j, complex(x, wall)), 0, height, colour)


class Scene:
    """A compiled model and its state. Only `reset` and `set_box_pose` teleport bodies."""

    def __init__(self, builder: SceneBuilder) -> None:
        self.model = builder.spec.compile()
        self.data = mujoco.MjData(self.model)
        self.boxes = {name: index for index, name in enumerate(builder.boxes)}  # box joints come first in qpos
        self._qpos, self._qvel = self.data.qpos, self.data.qvel
        self._substep_count = round(CONTROL_PERIOD / self.model.opt.timestep)
        self._view = mujoco.MjvCamera()
        self._camera = Camera(self.model, self._view, 640, 440)

    def render_image(self, centre: Pose, distance: float) -> NDArray[np.uint8]:
        """Render an RGB image of `centre`, seen along its yaw from `distance` metres."""
        self._view.lookat[:] = centre.xy.real, centre.xy.imag, centre.z
        self._view.distance, self._view.azimuth, self._view.elevation = distance, math.degrees(centre.yaw), -27
        return self._camera.render_image(self.data)

    def reset(self) -> None:
        """Restore the model's initial state."""
        mujoco.mj_resetData(self.model, self.data)

    def set_box_pose(self, box: str, pose: Pose) -> None:
        """Teleport `box` to `pose`."""
        start = 7 * self.boxes[box]
        self._qpos[start : start + 7] = pose.xy.real, pose.xy.imag, pose.z, *yaw_to_quaternion(pose.yaw)

    def recompute_kinematics(self) -> None:
        """Recompute derived positions and contacts without advancing time."""
        mujoco.mj_forward(self.model, self.data)

    def step(self) -> None:
        """Simulate one control period."""
        mujoco.mj_step(self.model, self.data, self._substep_count)

    def get_box_pose(self, box: str) -> Pose:
        """Return the pose of `box`. The yaw is that of a vertical face, whichever face the box rests on."""
        start = 7 * self.boxes[box]
        x, y, z, w, i, j, k = self._qpos[start : start + 7].tolist()
        x_axis = complex(1 - 2 * (j * j + k * k), 2 * (i * j + w * k))
        side = x_axis if abs(x_axis) > 0.7 else complex(2 * (i * j - w * k), 1 - 2 * (i * i + k * k))
        return Pose(complex(x, y), z, math.atan2(side.imag, side.real))

    def is_moving(self, box: str) -> bool:
        """Return whether a point of `box` may be moving faster than 2 cm/s."""
        start = 6 * self.boxes[box]
        velocities = self._qvel[start : start + 6].tolist()
        return math.hypot(*velocities[:3]) + BOX_SIZE * math.hypot(*velocities[3:]) > 0.02
