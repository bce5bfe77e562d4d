"""Replays a walking robot's goals on the floor.

With no policy to balance it, a replayed robot soon falls. So its trunk is steered to the tilt and turn rate that the
IMU recorded, and is otherwise free: the feet carry the weight, and the joints meet the loads of walking.
"""

import math
from collections.abc import Sequence
from typing import Any

import joblib
import numpy as np

from robot_bridge.logs.log import Log
from robot_bridge.physics.plants import Plants
from robot_bridge.physics.replay import first_pose, inputs_at
from robot_bridge.physics.scene import scene_spec
from robot_bridge.physics.sensors import gravity_in_frame
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Array

# N m/rad and N m s/rad for each kilogram: enough to stop a Duck tipping, and too little to carry its load.
STIFFNESS, DAMPING = 4.0, 0.15
DROP = 0.005  # m. A robot that starts in mid-stride must not start inside the floor.
MAX_BATCH = 256
ROBOTS_PER_THREAD = 16
TRUNK_ROTATION = slice(3, 6)
TILTS = 2


def replay_on_feet(
    units: Sequence[RobotParams], logs: Sequence[Log], gravity: Sequence[Any], gyro: Sequence[Any]
) -> list[Array]:
    """Robot i's prediction of log i. `gravity[i]` and `gyro[i]` have shape (rows, 3).

    A row holds the joints' angles, then the trunk's roll and pitch away from the recorded tilt.
    """
    batches = (slice(first, first + MAX_BATCH) for first in range(0, len(units), MAX_BATCH))
    return [trace for part in batches for trace in _replay(units[part], logs[part], gravity[part], gyro[part])]


def _replay(
    units: Sequence[RobotParams], logs: Sequence[Log], gravity: Sequence[Array], gyro: Sequence[Array]
) -> list[Array]:
    plants = _standing(units, logs)
    times = np.arange(int(max(log.t[-1] for log in logs) / plants.timestep) + 2) * plants.timestep
    goals = np.stack([inputs_at(log, times + plants.timestep / 2)[0] for log in logs], axis=1)
    down, turning = (
        np.stack([resampled(rows, log.t, times) for rows, log in zip(signal, logs, strict=True)], axis=1)
        for signal in (gravity, gyro)
    )
    mass = plants.model.body_mass.sum()
    plants.batch.expand("dof_damping")[:, TRUNK_ROTATION] = mass * DAMPING  # Implicit, and so stable.
    orientation, torque = plants.batch.bind("qpos")[:, 3:7], plants.batch.bind("qfrc_applied")[:, TRUNK_ROTATION]
    readings = np.empty((*goals.shape[:2], goals.shape[2] + TILTS))
    for step, goal in enumerate(goals):
        tilt_error = np.cross(down[step], gravity_in_frame(orientation))
        torque[:] = mass * (STIFFNESS * tilt_error + DAMPING * turning[step])
        plants.servos["goal"] = goal
        plants.step()
        readings[step, :, :-TILTS], readings[step, :, -TILTS:] = plants.servos["position"], tilt_error[:, :TILTS]
    return [resampled(readings[:, row], times, log.t) for row, log in enumerate(logs)]


def _standing(units: Sequence[RobotParams], logs: Sequence[Log]) -> Plants:
    threads = min(joblib.cpu_count(), math.ceil(len(units) / ROBOTS_PER_THREAD))
    plants = Plants(scene_spec(logs[0].robot), units, quantised=False, threads=threads)
    for row, log in enumerate(logs):
        plants.configure(log.settings, row)
    base = plants.batch.bind("qpos")[0, :7] + (0, 0, DROP, 0, 0, 0, 0)
    plants.reset(np.array([first_pose(log) for log in logs]), base=base)
    return plants


def resampled(rows: Array, t: Array, times: Array) -> Array:
    return np.column_stack([np.interp(times, t, column) for column in rows.T])
