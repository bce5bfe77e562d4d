"""What may be sent to the servos: targets within range and rate, and clear of the table and the arm."""

import math

import numpy as np
from numpy.typing import ArrayLike

from robot_bridge.calibration.model import Calibration
from robot_bridge.motion.guard import Guard
from robot_bridge.motion.limiter import limited
from robot_bridge.motion.pacing import without_shortcuts
from robot_bridge.runtime.safety.stops import Reason, Stop, named
from robot_bridge.runtime.servos import Reading
from robot_bridge.types import Array

HOVER = 0.3  # rad
END_MARGIN = 0.02  # rad kept from each end of the calibrated range, which is a hard stop or the encoder's seam.


class Limits:
    """`range` has shape (joints, 2)."""

    def __init__(self, calibration: Calibration, guard: Guard | None) -> None:
        self._robot, self.guard = calibration.robot, guard
        margin = np.array([0.0 if joint.gripper else END_MARGIN for joint in self._robot.joints])[:, None]
        self.range = self._robot.limits.clip(calibration.travel[:, :1] + margin, calibration.travel[:, 1:] - margin)
        self._low, self._high = self.range.T.copy()
        self.guarded_ticks = 0

    def checked(self, target: ArrayLike) -> Array:
        """`target` as one finite angle a joint. Raises Stop."""
        angles = np.asarray(target, float)
        if angles.shape != self._low.shape:
            wanted = f"one angle for each of the {len(self._low)} joints"
            raise Stop(Reason.POLICY_FAULT, f"a target has shape {angles.shape}.\nGive {wanted}.")
        if not math.isfinite(sum(angles.tolist())) and (bad := ~np.isfinite(angles)).any():
            advice = "Check the policy and its inputs with: robot-bridge run --dry-run"
            raise Stop(Reason.POLICY_FAULT, f"the target for {named(self._robot, bad)} is NaN or infinite.\n{advice}")
        return angles

    def next_target(self, wanted: Array, previous: Array, reading: Reading, max_step: float) -> Array:
        """An infinite `max_step` is for a true step in a motion that was checked beforehand."""
        target = limited(wanted, previous, self._low, self._high, max_step)
        if self.guard is None:
            return target
        paced = target
        if max_step != math.inf:
            paced = without_shortcuts(self.guard, target, previous, reading.position, reading.speed)
        safe = self.guard.limit(previous, paced)
        self.guarded_ticks += safe is not target
        return safe

    def nearest(self, pose: Array) -> Array:
        """`pose` if it may be held, or else the last one that may on the way to it from home."""
        pose = pose.clip(self._low, self._high)
        if self.guard is None or self.guard.is_clear(pose):
            return pose
        return self.guard.limit(self._robot.home, pose)

    def above(self, rest: Array) -> Array:
        """A pose one short move from `rest`, from which the arm comes straight down instead of scraping along."""
        if self.guard is None:
            return rest
        moves = HOVER * np.vstack([np.zeros(len(rest)), np.eye(len(rest)), -np.eye(len(rest))])
        poses = (rest + moves).clip(np.minimum(self._low, rest), np.maximum(self._high, rest))
        table, itself = self.guard.clearance(poses).T
        return poses[np.where(itself >= min(itself[0], 0), table, -np.inf).argmax()]

    def route(self, start: Array, goal: Array) -> list[Array] | None:
        return [goal] if self.guard is None else self.guard.route(start, goal)
