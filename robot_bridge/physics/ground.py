"""Slopes and bumps under a walker, on a model whose floor is flat."""

from collections.abc import Sequence

import mujoco
import numpy as np
from mujoco.batch import Batch
from numba import njit

from robot_bridge.physics.bodies import world_values
from robot_bridge.physics.rotations import inverse, product, rotated, tilt
from robot_bridge.profile.parameters import BUMP_SPACING, SLOPES
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Array

PATCH = 64  # Heights along each side of the square that repeats.
FOLLOWING_PERIOD = 0.02  # s. A swinging foot covers about a tenth of a bump in that time.
_HEIGHTS = np.random.default_rng(0).random((PATCH, PATCH))
_UP = np.array([0.0, 0.0, 1.0])


def floor_tilt(slopes: Array) -> Array:
    """A floor against the level, as a quaternion. `slopes` has the SLOPES along its last axis, in rad."""
    return tilt(slopes[..., 1], -slopes[..., 0])


def sloped_gravity(gravity: Array, slopes: Array) -> Array:
    """`gravity` in the frame of a floor that has these slopes."""
    return rotated(inverse(floor_tilt(slopes)), gravity)


def bumps_at(place: Array) -> tuple[Array, Array, Array]:
    """The height, from 0 to 1, at x and y in m, and its rise per metre along each.

    Random heights lie BUMP_SPACING apart, and are joined bilinearly.
    """
    height, along_x, along_y = _blended(_HEIGHTS, place.reshape(-1, 2) / BUMP_SPACING).reshape(3, *place.shape[:-1])
    return height, along_x / BUMP_SPACING, along_y / BUMP_SPACING


@njit(cache=True, nogil=True)
def _blended(heights: Array, cells: Array) -> Array:
    """Shape (3, places): the height and its two slopes. A robot whose simulation has diverged gets zeros."""
    found = np.zeros((3, len(cells)))
    for row, (x, y) in enumerate(cells):
        if np.isfinite(x + y):
            i, j, u, v = int(x % PATCH) % PATCH, int(y % PATCH) % PATCH, x % 1, y % 1
            here, ahead, left = heights[i, j], heights[(i + 1) % PATCH, j], heights[i, (j + 1) % PATCH]
            twist = heights[(i + 1) % PATCH, (j + 1) % PATCH] - ahead - left + here
            along_x, along_y = ahead - here + twist * v, left - here + twist * u
            found[0, row], found[1, row], found[2, row] = here + along_x * u + (left - here) * v, along_x, along_y
    return found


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
        self._roughness, self._origin = np.zeros((batch.nsim, 1)), np.zeros((batch.nsim, 1, 2))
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
            self._move_soles(robots, model.geom_pos[self._soles], model.geom_quat[self._soles])
        self._roughness[robots] = roughness = world_values(params, ("floor_roughness",))
        # Robots of unlike roughness start in unlike places, whichever batch they are in.
        self._origin[robots, 0] = roughness * (1e7, 1e9) % PATCH * BUMP_SPACING
        self.rough = bool(self._roughness.any() and len(self._soles))
        if self.rough:
            self._positions, self._orientations = batch.bind("xpos"), batch.bind("xquat")

    def loosen_soles(self, robots: Array) -> None:
        """Switch off MuJoCo's shortcuts that take a geom to lie still in its body."""
        if self.rough:
            robots = robots[self._roughness[robots, 0] > 0]
            self._batch.expand("geom_sameframe")[np.ix_(robots, self._soles)] = mujoco.mjtSameFrame.mjSAMEFRAME_NONE
            self._batch.expand("opt.disableflags")[robots] |= mujoco.mjtDisableBit.mjDSBL_MIDPHASE.value

    def follow_feet(self, robots: Array) -> Array:
        """Fit the soles of `robots` to the ground under them, and return its height at each one's higher foot, in m."""
        model, roughness = self._batch.model, self._roughness[robots]
        feet = robots[:, None], self._feet
        orientation, own_position = self._orientations[feet], model.geom_pos[self._soles]
        place = (self._positions[feet] + rotated(orientation, own_position))[..., :2]
        height, along_x, along_y = (roughness * value for value in bumps_at(place + self._origin[robots]))
        to_foot = inverse(orientation)
        turn = product(to_foot, product(tilt(-along_y, along_x), orientation))
        bumpy = roughness[:, 0] > 0
        position = own_position - height[..., None] * rotated(to_foot, _UP)
        self._move_soles(robots[bumpy], position[bumpy], product(turn, model.geom_quat[self._soles])[bumpy])
        return np.asarray(height.max(axis=1))

    def _move_soles(self, robots: Array, position: Array, orientation: Array) -> None:
        soles = robots[:, None], self._soles
        self._batch.expand("geom_pos")[soles], self._batch.expand("geom_quat")[soles] = position, orientation
