"""Base class of the table and conveyor worlds: keeps the MuJoCo simulation synchronised with the clock."""

from abc import abstractmethod

import numpy as np
from numpy.typing import NDArray

from habitree.robots.tabletop.geometry import CONTROL_PERIOD, Pose
from habitree.robots.tabletop.scene import Scene
from habitree.robots.world import World


class SceneWorld(World):
    """A world that simulates a `scene`, with two control periods per tick."""

    simulated = True
    period = 2 * CONTROL_PERIOD
    scene: Scene

    @abstractmethod
    def _run_period(self) -> None:
        """Advance the routines and the physics by one control period."""

    @abstractmethod
    def _get_camera_view(self) -> tuple[Pose, float]:
        """Return the camera's look-at pose, whose yaw is the viewing direction, and its distance in metres."""

    def picture(self) -> NDArray[np.uint8]:
        return self.scene.render_image(*self._get_camera_view())

    @property
    def mission_time(self) -> float:
        """Simulated seconds since the start of the mission."""
        return self._period_count * CONTROL_PERIOD

    def reset(self) -> None:
        self._start_time, self._period_count = self.setup.clock.now(), 0
        self.scene.reset()

    def _sync_with_clock(self) -> None:
        """Simulate up to the clock's time, and schedule the next tick on a control period boundary."""
        clock = self.setup.clock
        while self._start_time + self.mission_time + CONTROL_PERIOD <= clock.now() + 1e-6:
            self._run_period()
            self._period_count += 1
        clock.wake_at(self._start_time + (self._period_count // 2 + 1) * self.period)
