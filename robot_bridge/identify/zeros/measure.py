"""Finds the zeros at which gravity explains the voltages of slow passes.

Their bounds come from the joint Gaussian posterior of all that is unknown, so they hold whichever mix of payload,
masses, friction and servo strength fits the passes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robot_bridge.calibration.model import Calibration
from robot_bridge.identify.zeros.model import ALIKE_PASSES, LEAST_NOISE, ZERO_SPREAD, GravityModel
from robot_bridge.identify.zeros.passes import ArmSignals, Passes, slow_passes
from robot_bridge.profile.profile import MeasuredZero
from robot_bridge.types import Array

LEAST_PASSES = 16
OUTLIER = 2.5  # Typical errors, beyond which a pass counts less: the arm may have been touched.
MOST_NOISE = 0.07  # V. A typical error above this means that the arm leant on something.
DEVIATIONS = 3.0  # Standard deviations in a bound.
WIDEST_BOUND = np.radians(12)  # Any wider is no measurement.
WITHIN_ONE_DEVIATION = 0.68
ROUNDS = 12


class Zeros(NamedTuple):
    """What gravity says of an arm's zeros.

    Attributes:
        measured: By joint, those that it truly shows.
        likeliest: For every joint, what it most likely reads at its true zero, in rad. No safety rule may rest on it.
    """

    measured: dict[str, MeasuredZero]
    likeliest: Array


def measure_zeros(calibration: Calibration, motions: Sequence[ArmSignals], payload: float = 0.0) -> Zeros:
    """The zeros of an arm that made `motions` under `calibration`, and is said to carry `payload` kg."""
    names, model, passes = calibration.robot.joint_names, GravityModel(calibration, payload), slow_passes(motions)
    passes = passes._replace(counts=passes.counts & model.tilting)
    nothing = Zeros({}, np.zeros(len(names)))
    seen = model.loaded & (passes.counts.sum(axis=0) >= LEAST_PASSES)
    if not seen.any():
        return nothing
    unknowns, precision, noise = _solve(model, passes)
    offsets, bounds = model.zeros(unknowns), DEVIATIONS * np.sqrt(model.zero_variances(precision))
    if not (noise.max() < MOST_NOISE and np.abs(offsets).max() < DEVIATIONS * ZERO_SPREAD):
        return nothing
    shown = np.flatnonzero(seen & (bounds < WIDEST_BOUND))
    measured = {names[joint]: MeasuredZero(offset=offsets[joint], bound=bounds[joint]) for joint in shown}
    return Zeros(measured, offsets) if measured else nothing


def _solve(model: GravityModel, passes: Passes) -> tuple[Array, Array, Array]:
    """Gauss-Newton with Cauchy weights. Returns the unknowns, their precision and each joint's typical error in V."""
    counts, unknowns = passes.counts, np.zeros(model.size)
    for _ in range(ROUNDS):
        volts, jacobian = model.predict(passes, unknowns)
        errors = (passes.volts - volts) * counts
        noise = np.array([_typical(error[counted]) for error, counted in zip(errors.T, counts.T, strict=True)])
        weights = 1 / (ALIKE_PASSES * (noise**2 + (errors / OUTLIER) ** 2))
        weighted = jacobian[counts].T * weights[counts]
        precision = weighted @ jacobian[counts] + np.eye(model.size)
        unknowns = unknowns + np.linalg.solve(precision, weighted @ errors[counts] - unknowns)
    return unknowns, precision, noise


def _typical(errors: Array) -> float:
    """A standard deviation that leaves out the few passes in which a link fell across its gears' play."""
    return max(float(np.quantile(np.abs(errors), WITHIN_ONE_DEVIATION)), LEAST_NOISE) if len(errors) else LEAST_NOISE
