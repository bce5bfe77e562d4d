"""Where an arm truly was, by MuJoCo's own collision detection. It shares nothing with the guard but the MJCF."""

from functools import cache
from typing import NamedTuple

import mujoco
import numpy as np

from robot_bridge.physics.scene import NO_MASS, PAYLOAD, raise_table, scene_spec
from robot_bridge.robot.description import Robot, load_robot
from robot_bridge.robot.mjcf import FLOOR
from robot_bridge.types import Array

SIGHT = 0.005  # m. Gaps wider than this are given as this.
TABLE, ITSELF = 0, 1


class Poses(NamedTuple):
    """What is known of each of a robot's poses.

    Attributes:
        gaps: Shape (poses, 2), in m: to the `TABLE` and to `ITSELF`. Below 0 is contact.
        nearest: Shape (poses, 2): the two shapes that have each gap, in words.
        gravity_torque: Shape (poses, joints), in N m: what holds the pose.
    """

    gaps: Array
    nearest: Array
    gravity_torque: Array


def examine(robot: Robot, angles: Array, payload: float, table_height: float) -> Poses:
    """`angles` have shape (poses, joints). Only an arm is examined; other robots touch nothing and weigh nothing."""
    poses = Poses(np.full((len(angles), 2), SIGHT), np.full((len(angles), 2), "", object), np.zeros(angles.shape))
    if robot.kind != "arm":
        return poses
    model, data = _model_of(robot.source, table_height)
    model.body(PAYLOAD).mass = max(payload, NO_MASS)
    floor, names = model.geom(FLOOR).id, [model.geom(geom).name for geom in range(model.ngeom)]
    for row, pose in enumerate(angles):
        data.qpos = pose
        mujoco.mj_fwdPosition(model, data)
        mujoco.mj_rne(model, data, 0, poses.gravity_torque[row])
        for gap, (first, second) in zip(data.contact.dist.tolist(), data.contact.geom.tolist(), strict=True):
            kind = TABLE if floor in (first, second) else ITSELF
            if gap < poses.gaps[row, kind]:
                poses.gaps[row, kind], poses.nearest[row, kind] = gap, f"{names[second]} on {names[first]}"
    return poses


@cache
def _model_of(source: str, table_height: float) -> tuple[mujoco.MjModel, mujoco.MjData]:
    robot = load_robot(source)
    spec = scene_spec(robot)
    raise_table(spec, robot, table_height)
    for geom in spec.geoms:
        geom.margin = SIGHT
    model = spec.compile()
    return model, mujoco.MjData(model)
