"""A differential-drive robot in MuJoCo, with a lidar, a bumper and odometry. It runs without an executive."""

import math
from collections import deque
from itertools import pairwise

import mujoco
import numpy as np

from habitree.robots.mujoco_utils import yaw_to_quaternion
from habitree.robots.turtlebot.base import Base, Bump, Pose, Profile, Scan, wrap_angle
from habitree.robots.turtlebot.lidar import compute_ray_offsets
from habitree.robots.turtlebot.occupancy_grid import FREE, OccupancyGrid
from habitree.robots.turtlebot.ray_casting import find_nearby_blocks, simulate_sweep
from habitree.robots.turtlebot.scan_filter import ScanFilter

TIMESTEP = 0.025
STEPS_PER_SCAN, RAY_COUNT = 8, 360  # 5 Hz
TIME_INCREMENT = STEPS_PER_SCAN * TIMESTEP / RAY_COUNT  # seconds between two rays of a real lidar
STEPS_PER_BATCH = 4  # between updates of the wall blocks and the bumper
COMMAND_TIMEOUT = 0.5  # seconds, after which the wheels stop
RANGE_NOISE, POSE_NOISE = 0.01, Pose(0.01, 0.01, 0.005)  # standard deviations
POSE_NOISE_TIME_CONSTANT = 3.0  # seconds
WHEEL_ERROR = 0.005  # relative standard deviation of the wheel radii that the odometry assumes
BLOCK_COUNT, BLOCK_UPDATE_DISTANCE = 10, 0.1  # wall collision bodies, and the metres between their updates


def _build_mjcf(profile: Profile) -> str:
    """Build the model. The shell is a sphere that collides only with walls; wheels and casters only with the floor."""
    radius, wheel_radius, half_track = profile.radius, profile.wheel_radius, profile.track / 2
    mass, rotor_inertia = 4.0, 0.02  # a geared motor's inertia, which also keeps the controller stable at this timestep
    torque = 2.5 * (rotor_inertia / wheel_radius + mass * wheel_radius / 2)  # for 2.5 m/s²
    block = (
        '<body mocap="true" pos="0 0 -9"><geom type="box" size="1 1 1" contype="2" conaffinity="0" condim="1"/></body>'
    )
    wheels = "".join(
        f"""<body pos="0 {y} 0"><joint name="{name}" axis="0 1 0" armature="{rotor_inertia}"/>
              <geom size="{wheel_radius}" mass="0.1" condim="3" friction="1"/></body>"""
        for name, y in (("left", half_track), ("right", -half_track))
    )
    return f"""
    <mujoco>
      <option timestep="{TIMESTEP}"><flag island="disable" midphase="disable"/></option>
      <default>
        <geom contype="0" conaffinity="1" condim="1" solref="{2 * TIMESTEP} 1"/>
        <velocity kv="{rotor_inertia / 0.04}" forcerange="{-torque} {torque}"/>
      </default>
      <worldbody>
        <geom type="plane" size="0 0 1" contype="1" conaffinity="0"/>
        <body name="robot" pos="0 0 {wheel_radius}">
          <freejoint/>
          <inertial pos="{-0.1 * radius} 0 {-wheel_radius / 2}" mass="{mass}"
                    diaginertia="{f"{mass * radius**2 / 4} " * 3}"/>
          <geom size="{radius}" conaffinity="2"/>
          <geom size="0.01" pos="{-0.8 * radius} 0 {0.01 - wheel_radius}"/>
          <geom size="0.01" pos="{0.8 * radius} 0 {0.012 - wheel_radius}"/>
          {wheels}
        </body>
        {block * BLOCK_COUNT}
      </worldbody>
      <actuator><velocity joint="left"/><velocity joint="right"/></actuator>
    </mujoco>"""


class Simulator(Base):
    """A simulated base. Torque-limited motors drive the wheels, which move the robot by friction.

    Rays are cast in the arena's grid. Only the wall blocks near the robot are collision bodies, so the cost of a step
    is independent of the arena. `pose` is the ground truth plus a time-correlated error, like a localiser's. With a
    `profile.lidar`, the robot moves during a sweep, and `raw_scan` is what that lidar's driver would publish.

    Args:
        arena: The map. Every cell that is not free is solid.
        profile: The robot's limits and dimensions.
        start: The initial pose.
        seed: The seed of the sensor noise.
        ray_loss: The probability that a ray has no return.
    """

    def __init__(self, arena: OccupancyGrid, profile: Profile, start: Pose, seed: int, ray_loss: float = 0.0) -> None:
        self.profile, self.ray_loss = profile, ray_loss
        self.bump_count = 0  # contacts begun so far
        self._model = model = mujoco.MjModel.from_xml_string(_build_mjcf(profile))
        self._data = data = mujoco.MjData(model)
        self._qpos, self._qvel, self._ctrl = data.qpos, data.qvel, data.ctrl
        self._qpos[:2], self._qpos[3:7] = start.point, yaw_to_quaternion(start.yaw)
        self._first_block_index = model.ngeom - BLOCK_COUNT
        self._random = np.random.default_rng(seed)
        self._wheel_radii = profile.wheel_radius * self._random.normal(1, WHEEL_ERROR, 2)
        self._step_count = self._last_scan_step = 0
        self._last_command_time = -math.inf
        self._pose_error = [0.0, 0.0, 0.0]
        self._odometry, self._wheel_angles = start, (0.0, 0.0)
        self._bump: Bump | None = None
        self._is_touching = False
        self.true_pose = start
        self._history = deque([(0.0, start)], maxlen=STEPS_PER_SCAN + 1)  # of time and truth, over at least one sweep
        self._scan_filter = ScanFilter()
        self.set_arena(arena)
        self._simulate_scan()

    @property
    def time(self) -> float:
        return self._step_count * TIMESTEP

    @property
    def velocity(self) -> tuple[float, float]:
        """The true linear and angular velocity."""
        x, y, _, _, _, turn = self._qvel[:6].tolist()
        return x * math.cos(self.true_pose.yaw) + y * math.sin(self.true_pose.yaw), turn

    def set_arena(self, arena: OccupancyGrid) -> None:
        """Replace the map with `arena`."""
        self.arena, self._solid = arena, (arena.cells != FREE).view(np.int8)
        self._data.mocap_quat[:] = yaw_to_quaternion(arena.origin.yaw)
        self._update_blocks()

    def advance_to(self, time: float) -> None:
        """Step the physics to `time`, rounded down to a multiple of TIMESTEP."""
        final_step = int(time / TIMESTEP + 1e-6)
        while self._step_count < final_step:
            if self.time - self._last_command_time > COMMAND_TIMEOUT:
                self._ctrl[:] = 0
            batch_size = min(final_step - self._step_count, STEPS_PER_BATCH)
            mujoco.mj_step(self._model, self._data, batch_size)
            self._step_count += batch_size
            x, y, _, w, _, _, z, left, right = self._qpos.tolist()
            self.true_pose = Pose(x, y, wrap_angle(2 * math.atan2(z, w)))
            self._history.append((self.time, self.true_pose))
            self._update_odometry(left, right)
            self._detect_contacts()
            if math.dist((x, y), self._blocks_centre) > BLOCK_UPDATE_DISTANCE:
                self._update_blocks()
        if self._step_count - self._last_scan_step >= STEPS_PER_SCAN:
            self._simulate_scan()

    def drive(self, speed: float, turn: float) -> None:
        profile = self.profile
        speed, turn = profile.clamp_velocity(speed, turn)
        wheel_speed_offset = turn * profile.track / 2
        self._ctrl[0], self._ctrl[1] = (
            (speed - wheel_speed_offset) / profile.wheel_radius,
            (speed + wheel_speed_offset) / profile.wheel_radius,
        )
        self._last_command_time = self.time

    def scan(self) -> Scan:
        return self._scan

    def pose(self) -> Pose:
        (x, y, yaw), (dx, dy, turn) = self.true_pose, self._pose_error
        return Pose(x + dx, y + dy, wrap_angle(yaw + turn))

    def get_odometry(self) -> Pose:
        """Return the pose by wheel odometry, which drifts."""
        return self._odometry

    def bump(self) -> Bump | None:
        return self._bump

    def is_still(self) -> bool:
        speed, turn = self.velocity
        return abs(speed) < 0.01 and abs(turn) < 0.05

    def _update_odometry(self, left: float, right: float) -> None:
        (old_left, old_right), self._wheel_angles = self._wheel_angles, (left, right)
        left_radius, right_radius = self._wheel_radii.tolist()
        left, right = (left - old_left) * left_radius, (right - old_right) * right_radius
        distance, turn = (left + right) / 2, (right - left) / self.profile.track
        self._odometry = self._odometry.compose(
            Pose(distance * math.cos(turn / 2), distance * math.sin(turn / 2), turn)
        )

    def _detect_contacts(self) -> None:
        was_touching, self._is_touching = self._is_touching, False
        if not self._has_blocks:
            return
        contacts = self._data.contact
        for index, geoms in enumerate(contacts.geom.tolist()):
            if max(geoms) >= self._first_block_index:
                (x, y, _), truth = contacts.pos[index], self.true_pose
                self._bump = Bump(self.time, wrap_angle(math.atan2(y - truth.y, x - truth.x) - truth.yaw))
                self._is_touching = True
        self.bump_count += self._is_touching and not was_touching

    def _update_blocks(self) -> None:
        arena, model, first_index = self.arena, self._model, self._first_block_index
        self._blocks_centre = self.true_pose.point
        cell_radius = math.ceil((self.profile.radius + BLOCK_UPDATE_DISTANCE + 0.05) / arena.resolution)
        blocks = find_nearby_blocks(self._solid, *arena.to_cells(*self._blocks_centre), cell_radius, BLOCK_COUNT)
        self._has_blocks = len(blocks) > 0
        positions, sizes = self._data.mocap_pos, model.geom_size
        positions[:, 2] = -9
        for index, (column, row, half_x, half_y) in enumerate(blocks.tolist()):
            positions[index] = *arena.to_metres(column, row), 0
            sizes[first_index + index, :2] = half_x * arena.resolution, half_y * arena.resolution

    def _simulate_scan(self) -> None:
        arena, profile = self.arena, self.profile
        noise = self._random.standard_normal(RAY_COUNT + 3)
        decay = math.exp((self._last_scan_step - self._step_count) * TIMESTEP / POSE_NOISE_TIME_CONSTANT)
        self._pose_error = [
            decay * old + math.sqrt(1 - decay**2) * deviation * new
            for old, deviation, new in zip(self._pose_error, POSE_NOISE, noise[:3].tolist(), strict=True)
        ]
        lidar = profile.lidar
        limits = lidar.limits if lidar else (profile.range_min, profile.range_max)
        offsets = compute_ray_offsets(lidar, TIME_INCREMENT * (RAY_COUNT - 1)) if lidar else [0.0]
        poses = [self._interpolate_truth(self.time + offset).compose(profile.mount) for offset in offsets]
        grid_poses = np.array([(*arena.to_cells(x, y), yaw - arena.origin.yaw) for x, y, yaw in poses], np.float64)
        ranges = simulate_sweep(self._solid, grid_poses, arena.resolution, *limits, RANGE_NOISE * noise[3:])
        if self.ray_loss:
            ranges[self._random.random(RAY_COUNT) < self.ray_loss] = math.nan
        scan = Scan(
            ranges, 0.0, math.tau / RAY_COUNT, *(lidar.reported_limits if lidar else limits), self.time, profile.mount
        )
        self._scan, self.raw_scan, self._last_scan_step = scan, scan, self._step_count
        if lidar:
            ranges[~np.isfinite(ranges)] = lidar.no_return
            trajectory = tuple(map(self.true_pose.invert().compose, poses))
            self._scan = self._scan_filter.convert_scan(scan._replace(trajectory=trajectory), self._odometry.point)

    def _interpolate_truth(self, time: float) -> Pose:
        if time >= self.time:
            return self.true_pose
        for (end_time, end), (start_time, start) in pairwise(reversed(self._history)):
            if start_time <= time:
                return start.interpolate(end, (time - start_time) / (end_time - start_time))
        return self._history[0][1]
