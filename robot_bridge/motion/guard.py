"""Which poses and routes are clear of the table, and of the robot itself."""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import product

import numpy as np

from robot_bridge.calibration.model import Calibration
from robot_bridge.motion.clearance import SPINNING_BOUND, ZERO_SCATTER, ClearanceModel
from robot_bridge.motion.config import SafetyConfig
from robot_bridge.motion.kinematics import kinematics_of
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.types import Array

WEAK_STIFFNESS = 0.06  # N m/rad for each volt and unit of P: a fifth below a typical STS3215.
PATH_STEP = 0.04  # rad between the poses that are checked along a move
ROUTE_SLACK = 0.002  # m. The shapes are too coarse to tell smaller changes of overlap.
CHUNK = 256
SAMPLED_POSES = 2048
OPEN_MARGINS = 0.02, 0.002  # m, to the table and to the arm itself
FOLDED_OVERLAP = 0.06, 0.03  # Likewise: the most that the shapes show for an arm at rest.


class Guard:
    """Judges poses and finds routes for one robot, allowing for its sag and for the doubt about its zeros.

    Args:
        calibration: The robot's, or `Calibration.typical`.
        safety: Where the table is, and what the wrist carries.
        voltage: The supply, by default the robot's usual one. With `settings`, it sets the sag.
        settings: Each servo's, by default the robot's own.
        offsets: What each joint reads at its true zero, in rad, if the calibration has not been corrected for that.
    """

    def __init__(
        self,
        calibration: Calibration,
        safety: SafetyConfig | None = None,
        *,
        voltage: float | None = None,
        settings: Sequence[ServoSettings] | None = None,
        offsets: Array | None = None,
    ) -> None:
        self.robot = robot = calibration.robot
        self._calibration, self._offsets = calibration, offsets
        self.safety = safety or SafetyConfig()
        self.model = ClearanceModel(calibration, self.safety, offsets)
        gains = np.array([joint.p for joint in settings or robot.settings])
        self._stiffness = WEAK_STIFFNESS * (voltage or robot.supply_voltage) * gains
        self._checked, self._clearances_there = robot.home, self._clearances(robot.home[None])[0]

    def clearance(self, poses: Array) -> Array:
        """Metres to the table, and to the robot itself: (..., 2). Infinite where there is nothing to hit."""
        each = self._clearances(np.reshape(poses, (-1, len(self.robot.joints))))
        nearest = [part.min(axis=1, initial=np.inf) for part in np.hsplit(each, [self.model.table_checks])]
        return np.column_stack(nearest).reshape(*np.shape(poses)[:-1], 2)

    def reaches_table(self, pose: Array) -> bool:
        """Whether the arm may be touching its table at `pose`, be that allowed or not."""
        return bool((self.model.measure(pose[None], self._stiffness).before_touch <= 0).any())

    def is_clear(self, poses: Array) -> Array:
        """Whether each of `poses` (..., joints) may be held."""
        return np.asarray((self.clearance(poses) >= 0).all(axis=-1))

    def obstacle(self, pose: Array) -> str | None:
        """What would hit what at `pose`, in words."""
        clearances = self._clearances(pose[None])[0]
        return None if (clearances >= 0).all() else self.model.describe(int(clearances.argmin()))

    def allows_move(self, start: Array, end: Array) -> bool:
        """Whether the straight move is clear, or at least adds nothing to the overlap at `start`."""
        strayed = np.maximum(np.abs(start - self._checked), np.abs(end - self._checked))
        if (self.model.steepness @ strayed <= self._clearances_there).all():
            return True
        clearances = self._clearances(poses_along(np.array([start, end])))
        self._checked, self._clearances_there = end.copy(), clearances[-1]
        return bool((clearances >= np.minimum(clearances[0], 0)).all())

    def sag(self, pose: Array) -> Array:
        """The most that each joint hangs below its target near `pose`, in rad."""
        return np.asarray(kinematics_of(self.robot).gravity_torque(pose, self.safety.payload) / self._stiffness)

    @cached_property
    def open_pose(self) -> Array:
        """The home pose if it is clear. With wide bounds or a high table, the clear pose that is nearest to it."""
        home = self.robot.home
        if self.is_clear(home):
            return home
        low, high = self.robot.limits.T
        poses = np.random.default_rng(0).uniform(low, high, (SAMPLED_POSES, len(home)))
        poses = np.where(self.model.steepness[: self.model.table_checks].any(axis=0), poses, home)
        overlap = np.maximum(OPEN_MARGINS - self.clearance(poses), 0).sum(axis=1)
        return np.array(poses[np.lexsort((np.abs(poses - home).sum(axis=1), overlap))[0]])

    def most_raised(self, poses: Array) -> Array:
        """That of `poses` which is surest to rise from the first with no more overlap, on any arm that is possible."""
        sure, errors = self._possible_arms
        clearances = sure.clearance(poses[:, None] - errors)
        if (could_be := (-clearances[0] <= FOLDED_OVERLAP).all(axis=1)).any():
            clearances = clearances[:, could_be]
        table, itself = np.moveaxis(clearances, -1, 0)
        harmless = (itself >= np.minimum(itself[0], 0)).all(axis=1)
        return np.array(poses[np.where(harmless, (table - table[0]).min(axis=1), -np.inf).argmax()])

    def least_pressed(self, poses: Array) -> Array:
        """That of `poses` in which the worst possible arm overlaps itself least. The first wins a near tie."""
        sure, errors = self._possible_arms
        worst = np.minimum(sure.clearance(poses[:, None] - errors)[..., 1].min(axis=1), 0)
        return np.array(poses[np.argmax(worst >= worst.max() - ROUTE_SLACK)])

    def route(self, start: Array, goal: Array) -> list[Array] | None:
        """Waypoints that end at `goal`, or None. Overlap only shrinks from `start`, and only grows into `goal`'s."""
        if self._passable([start, goal]):
            return [goal]
        out, back = self._way_home(start), self._way_home(goal)
        return None if out is None or back is None else [*out, self.open_pose, *back, goal]

    def _way_home(self, pose: Array) -> list[Array] | None:
        return next((via for via in self._detours(pose) if self._passable([pose, *via, self.open_pose])), None)

    def _detours(self, pose: Array) -> Iterator[list[Array]]:
        """None; then one joint home first, or last; then seeded random sidesteps."""
        yield []
        home, joints = self.open_pose, np.eye(len(pose), dtype=bool)
        yield from ([np.where(chosen, home, pose)] for chosen in (*joints, *~joints))
        low, high = np.minimum(self.robot.limits[:, 0], pose), np.maximum(self.robot.limits[:, 1], pose)
        for sidestep in np.random.default_rng(0).normal(0, 0.6, (60, len(pose))):
            yield [np.clip(pose + sidestep, low, high)]

    def _passable(self, waypoints: list[Array]) -> bool:
        """Whether overlap first only shrinks and then only grows, on every arm that could be at both ends.

        The allowance for a doubtful zero grows as an arm unfolds, though no real arm gets any nearer. So each arm
        within the bounds is judged by itself.
        """
        poses = poses_along(np.array(waypoints))
        if self.is_clear(poses).all():
            return True
        sure, errors = self._possible_arms
        overlap = np.maximum(-sure.clearance(poses[:, None] - errors), 0)
        if (could_be := (overlap[[0, -1]] <= FOLDED_OVERLAP).all(axis=(0, 2))).any():
            overlap = overlap[:, could_be]
        least_before, least_after = np.minimum.accumulate(overlap), np.minimum.accumulate(overlap[::-1])[::-1]
        return bool((overlap <= np.maximum(least_before, least_after) + ROUTE_SLACK).all())

    @cached_property
    def _possible_arms(self) -> tuple["Guard", Array]:
        """A guard that is sure of the zeros which tilt the arm, and the errors that they could have: (arms, joints)."""
        bounds = self._calibration.zero_bounds
        tilts = self.model.steepness[: self.model.table_checks].any(axis=0)
        is_jaw = self.robot.is_gripper
        doubts = np.where(tilts & ~is_jaw & (bounds > ZERO_SCATTER) & (bounds < SPINNING_BOUND), bounds, 0.0)
        sure = copy(self)
        sure.model = ClearanceModel(replace(self._calibration, zero_bounds=bounds - doubts), self.safety, self._offsets)
        return sure, np.array(list(product(*[(0.0, -doubt, doubt) if doubt else (0.0,) for doubt in doubts])))

    def _clearances(self, poses: Array) -> Array:
        chunks = np.split(poses, range(CHUNK, len(poses), CHUNK))
        return np.vstack([self.model.measure(chunk, self._stiffness).clearances for chunk in chunks]).astype(float)


def poses_along(waypoints: Array) -> Array:
    """Evenly spaced poses on the straight legs between `waypoints`, close enough for nothing to hide between them."""
    travelled = np.append(0, np.abs(np.diff(waypoints, axis=0)).max(axis=1).cumsum())
    stops = np.linspace(0, travelled[-1], math.ceil(travelled[-1] / PATH_STEP) + 1)
    return np.column_stack([np.interp(stops, travelled, angles) for angles in waypoints.T])
