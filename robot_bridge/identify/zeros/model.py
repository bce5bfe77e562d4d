"""The voltage that gravity and friction ask of a sliding joint. At readings q and speed v, with zeros z:

    volts = r (g(q - z) + swinging + pull + spring q + drag v + sign(v) (friction + a |g| + b |volts|))

Gravity's torque g is linear in each link's mass and first moment. Those are unknown too, and so is a payload.
"""

from typing import NamedTuple

import numpy as np

from robot_bridge.calibration.model import Calibration
from robot_bridge.identify.zeros.passes import Passes
from robot_bridge.motion.kinematics import GRAVITY, kinematics_of, lift_rates
from robot_bridge.profile.zeros import HAND_ERROR
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array

VOLTS_PER_NM = 2.1  # r of a typical STS3215, whichever its voltage.
LOADED = 0.25  # N m that gravity must be able to ask of a joint, to show its zero.
TILTING = 0.05  # N m, likewise, for a joint to say anything of the masses beyond it.
LEAST_NOISE = 0.015  # V: the typical error of a pass.
ALIKE_PASSES = 2  # Errors are shared by about this many passes.
STRIBECK_SPEED = 0.25  # rad/s
STEP, INSTANT = 1e-4, 0.01  # rad and s, for differences

# Standard deviations of what is not known beforehand.
ZERO_SPREAD = 0.35  # rad. A horn can slip, so a loaded joint gets all this even after a full sweep.
MASS_SPREAD, CENTRE_SPREAD = 0.15, 0.003  # A share of each link's mass, and m for its centre.
PAYLOAD_SPREAD, PAYLOAD_MOMENT_SPREAD = 0.08, 0.003  # kg, and kg m for its being somewhere else.
ROBOT_STRENGTH_SPREAD, SERVO_STRENGTH_SPREAD = 0.4, 0.15  # Of the logarithm of r.
TERM_SPREADS = np.array(
    [0.02, 0.005, 1.5, 0.05, 0.3, 0.3, 0.05, 0.05, 0.1]
)  # pull, spring, drag, friction, a and b, in SI units


class _PointMasses(NamedTuple):
    frames: Array  # Which frame each is fixed in.
    places: Array  # Its transform in that frame.
    values: Array  # Each one's three moments about its place and then its mass, flattened.
    spreads: Array


class GravityModel:
    """The equation above. Its unknowns are scaled to have independent priors of mean 0 and variance 1.

    They are, in order: the zeros; the robot's and each servo's strength; the masses; and each joint's terms.

    Args:
        calibration: The arm's, under which it is read.
        payload: The kilograms that it is said to carry.

    Attributes:
        size: The number of unknowns.
        loaded: Whether gravity can ask enough of each joint to show its zero.
        tilting: Whether it asks anything worth knowing. Only these joints' passes are used.
        zero_spreads: The radians for one unit of each zero's unknown.
    """

    def __init__(self, calibration: Calibration, payload: float) -> None:
        robot, joints = calibration.robot, len(calibration.robot.joints)
        self._kinematics, self._masses = kinematics_of(robot), _point_masses(robot, payload)
        low, high = robot.limits.T
        poses = np.random.default_rng(0).uniform(low, high, (256, joints))
        most_torque = np.abs(self._kinematics.gravity_torque(poses)).max(axis=0)
        self.loaded, self.tilting = most_torque > LOADED, most_torque > TILTING
        as_calibrated = np.minimum(calibration.zero_bounds + HAND_ERROR, ZERO_SPREAD)
        self.zero_spreads = np.where(self.loaded, ZERO_SPREAD, as_calibrated)
        self._each = np.eye(joints)[:, self.tilting]
        self._strengths = np.column_stack([np.full(joints, ROBOT_STRENGTH_SPREAD), SERVO_STRENGTH_SPREAD * self._each])
        sizes = [joints, self._strengths.shape[1], self._masses.values.size, self.tilting.sum() * len(TERM_SPREADS)]
        self.size, self._splits = int(sum(sizes)), np.cumsum(sizes)[:-1]

    def zeros(self, unknowns: Array) -> Array:
        """What each joint reads at its true zero, in rad."""
        return self.zero_spreads * unknowns[: len(self.zero_spreads)]

    def predict(self, passes: Passes, unknowns: Array) -> tuple[Array, Array]:
        """Volts (passes, joints), and their Jacobian (passes, joints, unknowns)."""
        _, strengths, masses, terms = np.split(unknowns, self._splits)
        pose = passes.position - self.zeros(unknowns)
        nudges = STEP * np.eye(pose.shape[1] + 1, pose.shape[1], k=-1)  # None, and then each zero in turn.
        torques_by_mass = self._torques_by_mass(pose - nudges[:, None])
        torques = torques_by_mass @ (self._masses.values + self._masses.spreads * masses)
        gravity, by_mass = torques[0], torques_by_mass[0] * self._masses.spreads
        by_zero = np.moveaxis(torques[1:] - gravity, 0, -1) / STEP * self.zero_spreads

        way = np.sign(passes.speed)
        steady = [np.ones(pose.shape), passes.position, passes.speed, passes.acceleration]
        friction = [way, way * np.abs(gravity), way * np.abs(passes.volts)]
        slowness = 1 / (1 + (passes.speed / STRIBECK_SPEED) ** 2)
        by_term = np.dstack([*steady, *friction, slowness * friction[0], slowness * friction[1]]) * TERM_SPREADS
        by_term = (by_term[:, :, None] * self._each[..., None]).reshape(*pose.shape, len(terms))
        torque = gravity + self._swinging(pose, passes.speed) + by_term @ terms
        jacobian = np.dstack([by_zero, torque[..., None] * self._strengths, by_mass, by_term])
        volts_per_nm = VOLTS_PER_NM * np.exp(self._strengths @ strengths)
        return volts_per_nm * torque, volts_per_nm[:, None] * jacobian

    def information(self, passes: Passes) -> Array:
        """What `passes` would add to the unknowns' precision matrix, on a typical arm."""
        jacobian = self.predict(passes, np.zeros(self.size))[1][passes.counts & self.tilting]
        return jacobian.T @ jacobian / (ALIKE_PASSES * LEAST_NOISE**2)

    def zero_variances(self, precision: Array) -> Array:
        """Each zero's, in rad², from the unknowns' precision matrix."""
        columns = np.linalg.solve(precision, np.eye(self.size, len(self.zero_spreads)))
        return np.diag(columns) * self.zero_spreads**2

    def _swinging(self, pose: Array, speed: Array) -> Array:
        """N m that keep the masses on their curved paths. It is the same both ways, so it would pass for gravity."""
        masses = self._masses
        frames = self._kinematics.frames(pose + INSTANT * np.array([-1, 0, 1])[:, None, None] * speed)
        before, now, after = (frames[:, :, masses.frames] @ masses.places)[..., :3, 3]
        forces = masses.values[3::4, None] * (before - 2 * now + after) / INSTANT**2
        axes, origins = frames[1, :, None, 1:, :3, 2], frames[1, :, None, 1:, :3, 3]
        levers = np.cross(axes, now[:, :, None] - origins) * self._kinematics.moved_by[masses.frames][..., None]
        return np.einsum("pmjk,pmk->pj", levers, forces)

    def _torques_by_mass(self, poses: Array) -> Array:
        """Shape (..., joints, masses): N m for a unit of each point mass's three moments, and of its mass."""
        frames, masses = self._kinematics.frames(poses), self._masses
        rises = lift_rates(frames)[..., None, :, :] @ frames[..., masses.frames, :, :] @ masses.places
        carried = rises * self._kinematics.moved_by[masses.frames][..., None]
        return GRAVITY * carried.swapaxes(-3, -2).reshape(*poses.shape, len(masses.values))


def _point_masses(robot: Robot, payload: float) -> _PointMasses:
    tree = kinematics_of(robot).tree
    points = [(place, mass, mass * CENTRE_SPREAD, mass * MASS_SPREAD) for place, mass in tree.masses if mass]
    if site := tree.sites.get(robot.payload_site or robot.tip_site or ""):
        points.append((site, payload, PAYLOAD_MOMENT_SPREAD, PAYLOAD_SPREAD))
    return _PointMasses(
        frames=np.array([place.frame for place, *_ in points]),
        places=np.array([place.transform for place, *_ in points]),
        values=np.ravel([(0, 0, 0, mass) for _, mass, *_ in points]),
        spreads=np.ravel([(moment, moment, moment, mass) for *_, moment, mass in points]),
    )
