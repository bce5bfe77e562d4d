"""Makes targets wait for an arm that has fallen behind them near an obstacle."""

import numpy as np

from robot_bridge.motion.guard import Guard
from robot_bridge.types import Array

TRAILING = 0.2  # rad behind its target, beyond which a joint may be off the guarded path.
ON_THE_WAY = np.array([0, 1 / 3, 2 / 3, 1])[:, None]
OVERSHOOT_TIME = 0.12  # A joint runs past its target by up to this many seconds of its speed.
WORSENING = 0.001  # m


def without_shortcuts(guard: Guard, target: Array, previous: Array, position: Array, speed: Array) -> Array:
    """`target`, except that no joint's draws further ahead while the arm could hit something on its way there."""
    if not could_cut_a_corner(guard, target, position, speed):
        return target
    return np.where(np.abs(target - position) > np.abs(previous - position), previous, target)


def could_cut_a_corner(guard: Guard, target: Array, position: Array, speed: Array) -> bool:
    """An arm that trails its targets cuts corners and overshoots, and a falling joint outruns a lifting one."""
    if not (trailing := np.abs(target - position) > TRAILING).any():
        return False
    travel = (target + OVERSHOOT_TIME * speed).clip(*guard.robot.limits.T) - position
    clearance = guard.clearance(position + np.vstack([ON_THE_WAY * travel, np.diag(travel)[trailing]]))
    return not (clearance >= np.minimum(clearance[0], 0) - WORSENING).all()
