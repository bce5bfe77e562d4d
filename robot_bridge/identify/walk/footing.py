"""Tells a walk from motion on a stand, whichever sensors a log has."""

import numpy as np

from robot_bridge.identify.walk.loads import BodySignals, Walker
from robot_bridge.logs.log import Log
from robot_bridge.motion.kinematics import GRAVITY
from robot_bridge.profile.parameters import MASS
from robot_bridge.profile.robot_params import typical_params
from robot_bridge.types import Array

# Shares of its weight that the legs must seem to carry: by themselves, and if a switch or the gyro says so too.
CARRYING, CONFIRMING = 0.35, 0.1


def is_on_its_feet(log: Log) -> bool:
    """Whether the floor took part. A foot switch can be stuck and a stand can sway, but loaded knees always sag."""
    robot = log.robot
    if robot.kind != "legged" or not (robot.imu_site and robot.foot_geoms):
        return log.on_its_feet
    shares = carried_shares(log)
    known = shares[np.isfinite(shares)]
    return bool(len(known) and known.mean() > (CONFIRMING if log.on_its_feet else CARRYING))


def carried_shares(log: Log) -> Array:
    """On each row: 0 if the joints sag as hanging ones do, 1 as standing ones, and NaN if it is limp or lost.

    Only their mean over a few strides tells, since a goal's lead cancels in that.
    """
    rows = np.isfinite(log.position + log.goal).all(axis=1) & (True if log.powered is None else log.powered.all(axis=1))
    if not rows.any():
        return np.full(len(rows), np.nan)
    robot = log.robot
    typical = typical_params(robot, log.variant, log.supply_voltage)
    gains = [own.p / usual.p for own, usual in zip(log.settings, robot.settings, strict=True)]
    torques = typical.servos["stiffness"] * gains * (log.goal - log.position)
    walker, still = Walker(robot), np.ones((3, 1))

    def loads(down: float) -> Array:
        up = still * [0, 0, 1.0]
        body = BodySignals(0 * up, GRAVITY * up, -up, np.full((3, len(robot.foot_geoms)), down))
        found = walker.loads(np.arange(3.0), still * log.position[rows].mean(axis=0), body, delay=0.0)
        return np.asarray(found.basis[1] @ [name == MASS for name, _ in found.causes])

    hanging = loads(0.0)
    weight = loads(1.0) - hanging
    return np.where(rows, (torques - hanging) @ weight / (weight @ weight + 1e-9), np.nan)
