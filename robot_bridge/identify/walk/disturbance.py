"""The loads that nobody measured, such as footfalls and the legs' strain, and the errors of angle that they explain."""

from dataclasses import replace

import numpy as np
from scipy.linalg import cholesky_banded
from scipy.linalg.lapack import dtbtrs

from robot_bridge.identify.fit.joint_series import KNOWN_LOAD, Track
from robot_bridge.identify.fit.kernel import LANES
from robot_bridge.identify.fit.link_torques import COUPLING, JointLoads
from robot_bridge.identify.fit.priors import Key
from robot_bridge.identify.fit.problem import run_candidates
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Array

MEMORY = 16  # Rows for which a joint shows a passing load.
EVERY = 2  # Rows from one reading that is fitted to the next.
TAP = 0.15  # N m for one row: enough to cross stick-slip.
assert 2 * MEMORY <= LANES


def under_loads(track: Track, loads: Array, others: dict[Key, Array] | None = None) -> Track:
    """The joint under these N m on each row, and under `others` times their causes' values."""
    columns = {KNOWN_LOAD: loads, **(others or {})}
    basis = np.zeros((len(loads), 4, len(columns)), np.float32)
    basis[:, COUPLING] = np.column_stack(list(columns.values()))
    return replace(track, loads=JointLoads(list(columns), basis))


def tap_response(track: Track, loads: Array, params: RobotParams, values: dict[Key, float]) -> Array:
    """Shape (rows, MEMORY): how far each N m more on a row moves the joint, so many rows later.

    Each lane taps every MEMORY-th row, so one run of the kernel gives all rows' responses.
    """
    rows, ages, lanes = np.arange(len(loads))[:, None], np.arange(MEMORY), np.eye(LANES)
    combs = {("tap", str(phase)): TAP * (rows[:, 0] % MEMORY == phase) for phase in range(MEMORY)}
    signs = {key: lanes[phase] - lanes[MEMORY + phase] for phase, key in enumerate(combs)}
    moved = run_candidates(under_loads(track, loads, combs), params, values | signs)
    slopes = np.pad(moved[:, :MEMORY] - moved[:, MEMORY : 2 * MEMORY], ((0, MEMORY), (0, 0))) / (2 * TAP)
    return np.asarray(slopes[rows + ages, rows % MEMORY], float)


class Disturbance:
    """Unknown loads, as they show in every EVERY-th row of readings.

    Args:
        response: Each joint's `tap_response`, shape (rows, MEMORY, joints).
        covariance: Of the loads on each row, in (N m)², shape (rows, joints, joints).
        noise: The variance of each of those readings apart from that, in rad², shape (readings, joints).
    """

    def __init__(self, response: Array, covariance: Array, noise: Array) -> None:
        self._covariance, (count, joints) = covariance, noise.shape
        # For each reading and age: the row whose load it shows, and how strongly.
        sources = EVERY * np.arange(count)[:, None] - np.arange(MEMORY)
        self._sources = sources.clip(min=0)
        self._gains = response[self._sources, np.arange(MEMORY)] * (sources >= 0)[..., None]
        reach = MEMORY // EVERY
        blocks = np.zeros((count, reach + 1, joints, joints))  # Each reading's covariance with the later ones.
        for later in range(min(reach, count)):
            ages, own = slice(MEMORY - later * EVERY), slice(count - later)
            pairs = self._gains[own, ages], covariance[self._sources[own, ages]], self._gains[later:, later * EVERY :]
            blocks[own, later] = np.einsum("rai,raij,raj->rij", *pairs)
        blocks[:, 0] += noise[..., None] * np.eye(joints)
        by_reading = blocks.swapaxes(1, 2).reshape(count, joints, -1)
        bands = np.stack([by_reading[:, joint, joint : joint + reach * joints] for joint in range(joints)], axis=1)
        self._root = cholesky_banded(bands.reshape(count * joints, -1).T, lower=True)

    def moved_by(self, loads: Array) -> Array:
        """What loads of shape (rows, joints) add to the readings."""
        return np.asarray((self._gains * loads[self._sources]).sum(axis=1))

    def whitened(self, errors: Array) -> Array:
        """Errors of shape (readings, joints, columns) as independent ones of size 1: shape (values, columns)."""
        return np.asarray(dtbtrs(self._root, errors.reshape(-1, errors.shape[-1]), uplo="L")[0])

    def likeliest(self, whitened: Array) -> Array:
        """The loads, shape (rows, joints), that best explain one column of whitened errors."""
        pulls = dtbtrs(self._root, whitened[:, None], uplo="L", trans="T")[0].reshape(len(self._gains), 1, -1)
        by_row = np.zeros(self._covariance.shape[:2])
        np.add.at(by_row, self._sources, self._gains * pulls)
        return np.asarray((self._covariance @ by_row[..., None])[..., 0])
