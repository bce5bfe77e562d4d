"""Replays a walking robot's goals on the floor.

With no policy to balance it, a replayed robot soon falls. So its trunk is steered to the tilt and turn rate that the
IMU recorded, and is otherwise free: the feet carry the weight, and the joints meet the loads of walking.
"""

import math
from collections.abc import Sequence

import joblib
import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.logs.log import Log
from robot_bridge.physics.free_body import FreeBody
from robot_bridge.physics.replay import first_pose, inputs_at
from robot_bridge.physics.scene import scene_spec
from robot_bridge.physics.sensors import gravity_in_frame
from robot_bridge.physics.vector_sim import VectorSim
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Array

# N m/rad and N m s/rad for each kilogram: enough to stop a Duck tipping, and too little to carry its load.
STIFFNESS, DAMPING = 4.0, 0.15
DROP = 0.005  # m. A robot that starts in mid-stride must not start inside the floor.
MAX_BATCH = 256
ROBOTS_PER_THREAD = 16
TILTS = 2  # Roll and pitch.


def replay_on_feet(
    params: Sequence[RobotParams], logs: Sequence[Log], gravity: Sequence[Array], gyro: Sequence[Array]
) -> list[Array]:
    """Robot i's prediction of log i. `gravity[i]` and `gyro[i]` have shape (rows, 3).

    A row holds the joints' angles, then the trunk's roll and pitch away from the recorded tilt.
    """
    batches = (slice(first, first + MAX_BATCH) for first in range(0, len(params), MAX_BATCH))
    return [trace for part in batches for trace in _replay(params[part], logs[part], gravity[part], gyro[part])]


def _replay(
    params: Sequence[RobotParams], logs: Sequence[Log], gravity: Sequence[Array], gyro: Sequence[Array]
) -> list[Array]:
    sim, trunk = _standing(params, logs)
    times = np.arange(int(max(log.t[-1] for log in logs) / sim.timestep) + 2) * sim.timestep
    goals = np.stack([inputs_at(log, times + sim.timestep / 2)[0] for log in logs], axis=1)
    down, turning = (
        np.stack([resampled(rows, log.t, times) for rows, log in zip(signal, logs, strict=True)], axis=1)
        for signal in (gravity, gyro)
    )
    mass = sim.model.body_subtreemass[sim.root_body]
    sim.batch.expand("dof_damping")[:, trunk.spin_dofs] = mass * DAMPING  # Implicit, and so stable.
    position = sim.servos["position"]
    readings = np.empty((*goals.shape[:2], goals.shape[2] + TILTS))
    for step, goal in enumerate(goals):
        tilt_error = np.cross(down[step], gravity_in_frame(trunk.orientation))
        trunk.torque[:] = mass * (STIFFNESS * tilt_error + DAMPING * turning[step])
        sim.send(goal)
        sim.step()
        readings[step, :, :-TILTS], readings[step, :, -TILTS:] = position, tilt_error[:, :TILTS]
    return [resampled(readings[:, row], times, log.t) for row, log in enumerate(logs)]


def _standing(params: Sequence[RobotParams], logs: Sequence[Log]) -> tuple[VectorSim, FreeBody]:
    threads = min(joblib.cpu_count(), math.ceil(len(params) / ROBOTS_PER_THREAD))
    sim = VectorSim(scene_spec(logs[0].robot), params, quantised=False, threads=threads)
    if sim.trunk is None:
        raise InputError(f"the {sim.robot.title} cannot move about.\nGive its trunk a free joint.")
    for index, log in enumerate(logs):
        sim.configure(log.settings, index)
    lifted = sim.trunk.pose[0] + (0, 0, DROP, 0, 0, 0, 0)
    sim.reset(np.array([first_pose(log) for log in logs]), trunk=lifted)
    return sim, sim.trunk


def resampled(rows: Array, t: Array, times: Array) -> Array:
    """`rows`, which were taken at `t`, interpolated at `times`."""
    return np.column_stack([np.interp(times, t, column) for column in rows.T])
