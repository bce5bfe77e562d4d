"""Slopes and bumps under a walker, on a model whose floor is flat."""

from collections.abc import Sequence

import mujoco
import numpy as np
from mujoco.batch import Batch
from numba import njit

from robot_bridge.physics.bodies import world_values
from robot_bridge.physics.rotations import (
    inverse,
    inverse_parts,
    product_parts,
    rotated,
    rotated_parts,
    tilt,
    tilt_parts,
)
from robot_bridge.profile.parameters import BUMP_SPACING, SLOPES
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Array

PATCH = 64  # Heights along each side of the square that repeats.
FOLLOWING_PERIOD = 0.02  # s. A swinging foot covers about a tenth of a bump in that time.
_HEIGHTS = np.random.default_rng(0).random((PATCH, PATCH))

Pose = tuple[Array, Array]  # A position and a quaternion, or a row of each for every robot.


def floor_tilt(slopes: Array) -> Array:
    """A floor against the level, as a quaternion. `slopes` has the SLOPES along its last axis, in rad."""
    return tilt(slopes[..., 1], -slopes[..., 0])


def sloped_gravity(gravity: Array, slopes: Array) -> Array:
    """`gravity` in the frame of a floor that has these slopes."""
    return rotated(inverse(floor_tilt(slopes)), gravity)


@njit(cache=True, nogil=True)
def bump_at(x: float, y: float) -> tuple[float, float, float]:
    """The height, from 0 to 1, at x and y in m, and its rise per metre along each.

    Random heights lie BUMP_SPACING apart, and are joined bilinearly. A robot whose simulation has diverged gets zeros.
    """
    if not np.isfinite(x + y):
        return 0.0, 0.0, 0.0
    x, y = x / BUMP_SPACING, y / BUMP_SPACING
    i, j, u, v = int(x % PATCH) % PATCH, int(y % PATCH) % PATCH, x % 1, y % 1
    here, ahead, left = _HEIGHTS[i, j], _HEIGHTS[(i + 1) % PATCH, j], _HEIGHTS[i, (j + 1) % PATCH]
    twist = _HEIGHTS[(i + 1) % PATCH, (j + 1) % PATCH] - ahead - left + here
    along_x, along_y = ahead - here + twist * v, left - here + twist * u
    return here + along_x * u + (left - here) * v, along_x / BUMP_SPACING, along_y / BUMP_SPACING


@njit(cache=True, nogil=True)
def _fit_sole(robots: Array, roughness: Array, origin: Array, own: Pose, feet: Pose, soles: Pose) -> Array:
    """Write into `soles` where one sole, whose `own` pose is given, lies in its foot. Returns the ground's heights."""
    (own_place, own_orientation), (places, orientations), (sole_places, sole_orientations) = own, feet, soles
    heights = np.zeros(len(robots))
    for row, robot in enumerate(robots):
        scale = roughness[robot]
        if scale == 0:
            continue
        place, orientation = places[robot], orientations[robot]
        x, y, _ = rotated_parts(orientation, own_place)
        height, along_x, along_y = bump_at(place[0] + x + origin[robot, 0], place[1] + y + origin[robot, 1])
        heights[row], to_foot = scale * height, inverse_parts(orientation)
        for axis, up in enumerate(rotated_parts(to_foot, (0.0, 0.0, 1.0))):
            sole_places[robot, axis] = own_place[axis] - heights[row] * up
        turn = product_parts(to_foot, product_parts(tilt_parts(-scale * along_y, scale * along_x), orientation))
        for axis, part in enumerate(product_parts(turn, own_orientation)):
            sole_orientations[robot, axis] = part
    return heights


class Ground:
    """The ground under each robot of a batch.

    A slope turns gravity instead of the floor, so that heights and distances stay those along the floor. A bump moves
    the sole instead of the floor: down by the bump's height, and tipped against its slope. That lets each robot have
    its own roughness at the cost of a plane, where a height field is several times slower. Only soles feel bumps.

    Args:
        batch: The simulations.
        soles: The IDs of the geoms that the robots stand on.

    Attributes:
        rough: Whether any robot has bumps, so that `follow_feet` must be called every `stride` physics steps.
    """

    def __init__(self, batch: Batch, soles: Array) -> None:
        self._batch, self._soles, self._feet = batch, soles, batch.model.geom_bodyid[soles]
        self._roughness, self._origin = np.zeros(batch.nsim), np.zeros((batch.nsim, 2))
        self._sloped = self.rough = False
        self.stride = max(round(FOLLOWING_PERIOD / batch.model.opt.timestep), 1)

    def set_params(self, robots: Array, params: Sequence[RobotParams]) -> None:
        """Give each of `robots` the ground of new parameters. Call the batch's `set_const`, and then `loosen_soles`."""
        batch, model = self._batch, self._batch.model
        slopes = world_values(params, SLOPES)
        self._sloped = self._sloped or bool(slopes.any())
        if self._sloped:
            batch.expand("opt.gravity")[robots] = sloped_gravity(model.opt.gravity, slopes)
        if self.rough:
            for own, built in zip(self._geoms, (model.geom_pos, model.geom_quat), strict=True):
                own[np.ix_(robots, self._soles)] = built[self._soles]
        roughness = world_values(params, ("floor_roughness",))
        # Robots of unlike roughness start in unlike places, whichever batch they are in.
        self._roughness[robots], self._origin[robots] = roughness[:, 0], roughness * (1e7, 1e9) % PATCH * BUMP_SPACING
        self.rough = bool(self._roughness.any() and len(self._soles))
        if self.rough:
            self._bodies: Pose = batch.bind("xpos"), batch.bind("xquat")
            self._geoms: Pose = batch.expand("geom_pos"), batch.expand("geom_quat")

    def loosen_soles(self, robots: Array) -> None:
        """Switch off MuJoCo's shortcuts that take a geom to lie still in its body."""
        if self.rough:
            robots = robots[self._roughness[robots] > 0]
            self._batch.expand("geom_sameframe")[np.ix_(robots, self._soles)] = mujoco.mjtSameFrame.mjSAMEFRAME_NONE
            self._batch.expand("opt.disableflags")[robots] |= mujoco.mjtDisableBit.mjDSBL_MIDPHASE.value

    def follow_feet(self, robots: Array) -> Array:
        """Fit the soles of `robots` to the ground under them, and return its height at each one's higher foot, in m."""
        model, heights = self._batch.model, []
        (places, orientations), (own_places, own_orientations) = self._bodies, self._geoms
        for foot, sole in zip(self._feet.tolist(), self._soles.tolist(), strict=True):
            own, feet = (model.geom_pos[sole], model.geom_quat[sole]), (places[:, foot], orientations[:, foot])
            soles = own_places[:, sole], own_orientations[:, sole]
            heights.append(_fit_sole(robots, self._roughness, self._origin, own, feet, soles))
        return np.asarray(np.max(heights, axis=0))
