"""Predicts a walk on the floor from its goals, half a second at a time. Without its policy, a walker soon falls."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from robot_bridge.identify.fit.screening import gap_rows
from robot_bridge.identify.walk.body import Body, values_of
from robot_bridge.identify.walk.loads import Walker, resampled
from robot_bridge.logs.log import Log
from robot_bridge.physics.mjcf_actuators import mjcf_params
from robot_bridge.physics.replay import replay_in
from robot_bridge.physics.scene import scene_spec
from robot_bridge.physics.vector_sim import VectorSim
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Array, Progress, no_progress

WINDOW = 0.5  # s: about a stride.
SINKING = 0.0003  # m by which a loaded sole sinks into MuJoCo's floor.


class _Start(NamedTuple):
    """The measured state on each row. The trunk's vectors are in its own frame, and those of motion the IMU's."""

    readings: Array
    speeds: Array
    setpoints: Array
    down: Array
    height: Array
    velocity: Array
    spin: Array


class FloorReplay:
    """Logs that have an IMU, cut into windows that each start from the measured motion.

    `measured` gives the zeros and the IMU's tilt and delay with which that motion is read.
    """

    def __init__(self, logs: Sequence[Log], measured: RobotParams) -> None:
        self._robot, walker = measured.robot, Walker(measured.robot)
        self._windows: dict[Log, list[Log]] = {log: [] for log in logs}
        self._starts: dict[Log, _Start] = {}
        for log in logs:
            starts = _starts(Body(log, walker), measured)
            even = np.searchsorted(log.t, np.arange(0, log.t[-1], WINDOW))
            for first, end in pairwise(np.unique([*even, *gap_rows(log), len(log.t)])):
                self._windows[log].append(window := log.rows(slice(first, end)))
                self._starts[window] = _Start(*(signal[first] for signal in starts))

    def by_law(
        self, params: Sequence[RobotParams], logs: Sequence[Log], progress: Progress = no_progress
    ) -> list[Array]:
        """Robot i's prediction of log i, in rad, shape (rows, joints), on a smooth floor."""
        smooth = [own.changed("floor_roughness", 0.0) for own in params]
        return self._predict(scene_spec(self._robot), smooth, logs, progress, law=True)

    def by_mjcf(self, spec: mujoco.MjSpec, logs: Sequence[Log], progress: Progress = no_progress) -> list[Array]:
        """Each log's prediction by the position actuators of a model that has a floor."""
        stated = mjcf_params(spec, self._robot).changed("sample_lag", 0.0)
        return self._predict(spec, [stated] * len(logs), logs, progress, law=False)

    def _predict(
        self, spec: mujoco.MjSpec, params: Sequence[RobotParams], logs: Sequence[Log], progress: Progress, law: bool
    ) -> list[Array]:
        windows = [window for log in logs for window in self._windows[log]]
        robots = [own for own, log in zip(params, logs, strict=True) for _ in self._windows[log]]
        parts = iter(replay_in(spec, robots, windows, progress, law, self._start))
        return [np.concatenate([next(parts) for _ in self._windows[log]]) for log in logs]

    def _start(self, sim: VectorSim, windows: Sequence[Log]) -> None:
        start = _Start(*map(np.array, zip(*(self._starts[window] for window in windows), strict=True)))
        x, y, z = -start.down.T
        turn = Rotation.from_euler("xy", np.column_stack([np.arctan2(y, z), np.arctan2(-x, np.hypot(y, z))]))
        imu = np.array(sim.model.site(self._robot.imu_site).pos)
        position = np.outer(start.height - SINKING, [0, 0, 1]) - turn.apply(imu)
        sim.reset(start.readings, setpoint=start.setpoints, trunk=np.hstack([position, np.roll(turn.as_quat(), 1, 1)]))
        assert sim.trunk is not None
        sim.trunk.velocity[:], sim.trunk.spin[:] = turn.apply(start.velocity - np.cross(start.spin, imu)), start.spin
        sim.qvel[:, sim.joints.dofs] = start.speeds


def _starts(body: Body, measured: RobotParams) -> _Start:
    """The lowest corner of a sole is on the floor, and at rest."""
    log, values = body.log, values_of(measured)
    t, signals, rows = log.t, body.signals(values), np.arange(len(log.t))
    spin, down = (resampled(signal, t, t + values["imu_delay", ""]) for signal in (signals.gyro, signals.gravity))
    corners = body.walker.soles(t, body.angles(values)).corners.reshape(len(t), -1, 3)
    depths = (corners @ down[..., None])[..., 0]
    lowest = depths.argmax(axis=1)
    velocity = -np.cross(spin, corners[rows, lowest]) - np.asarray(np.gradient(corners, t, axis=0))[rows, lowest]
    setpoints = log.goal[np.maximum(rows - 1, 0)]
    speeds = np.gradient(body.readings, t, axis=0)
    return _Start(body.readings, speeds, setpoints, down, depths.max(axis=1), velocity, spin)
