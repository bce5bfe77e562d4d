"""One long step each way for every joint in turn, which shows its speed limit and its torque limit.

Only a joint that gravity does not load is driven into saturation. Others get the longest step that they can follow.
"""

import numpy as np

from robot_bridge.identify.excitation.signals import MOST_DUTY
from robot_bridge.identify.excitation.stances import Stance, Workspace
from robot_bridge.motion.guard import poses_along
from robot_bridge.types import Array

SIZES = np.arange(16, 0, -1) / 10  # rad
TOP_SPEED_SIZE = 0.8  # Long enough to reach the speed limit.
SATURATING = 1.4  # The estimated duty that saturates even a strong servo.
OVERSHOOT = 0.1  # rad
SETTLE = 0.35  # s
MOST_SECONDS = 26.0


def swings(stance: Stance, workspace: Workspace, rate: float) -> Array:
    """Radians from the stance's centre, of shape (ticks, joints)."""
    joints, duty = len(stance.centre), workspace.duty
    peaks = duty.stepping(stance.centre, SIZES[:, None])
    low, high = np.array([_span(stance, workspace, joint, peaks[:, joint]) for joint in range(joints)]).T
    levels = np.array([0 * low, high, low, 0 * low])
    holds = duty.travel_time(np.abs(np.diff(levels, axis=0))) + SETTLE
    # A robot with many joints has no time for each to finish before the next begins.
    seconds = holds.sum(axis=0)
    starts = (seconds.cumsum() - seconds) * min(MOST_SECONDS / seconds.sum(), 1)
    t = np.arange(round((starts + seconds).max() * rate))[:, None] / rate
    changes = starts + holds.cumsum(axis=0) - holds
    return np.take_along_axis(levels, (t[:, None] >= changes).sum(axis=1), axis=0)


def _span(stance: Stance, workspace: Workspace, joint: int, peaks: Array) -> tuple[float, float]:
    """The ends of one joint's step, as near to either side of the centre as there is room for."""
    alone = np.eye(len(stance.centre))[joint]
    needed = SIZES[(peaks >= SATURATING) & (SIZES >= TOP_SPEED_SIZE)].min(initial=SIZES[0])
    for size, peak in zip(SIZES[needed >= SIZES], peaks[needed >= SIZES], strict=True):
        for share in (0.5, 0.3, 0.7, 0.1, 0.9):
            low, high = -share * size, (1 - share) * size
            poses = poses_along(stance.centre + np.outer([low - OVERSHOOT, high + OVERSHOOT], alone))
            if (workspace.unloaded[joint] or peak <= _spare(workspace, poses, joint)) and workspace.is_usable(poses):
                return low, high
    return 0.0, 0.0


def _spare(workspace: Workspace, poses: Array, joint: int) -> float:
    return MOST_DUTY - np.abs(workspace.duty.holding(poses)[:, joint]).max()
