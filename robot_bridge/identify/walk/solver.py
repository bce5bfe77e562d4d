"""Gauss-Newton over a walker's unknowns, with the loads that nobody measured estimated alongside."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from robot_bridge.identify.fit.joint_series import Track
from robot_bridge.identify.fit.kernel import LANES
from robot_bridge.identify.fit.problem import JointProblem, Linearisation, run_candidates
from robot_bridge.identify.fit.solver import Solution, pooled_variance, typical_error
from robot_bridge.identify.walk.body import Body, loads_of
from robot_bridge.identify.walk.disturbance import EVERY, Disturbance, tap_response, under_loads
from robot_bridge.profile.parameters import MASS
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Array

PASSES, ROUNDS = 3, 4  # The body's loads are worked out anew for each pass of so many rounds.
WORTH = 4.0  # s. A gait repeats its errors, so the longest walk counts only as much as this.
LOAD_ERROR = 0.03  # N m: σ of each joint's load on one row, beyond what the body's motion leaves open.
NOISE = 2.0  # Typical errors by which a reading may be off by itself.
TOLERANCE = 2.5  # σ, beyond which a reading's error counts less and less.
SURPRISE = 25.0  # σ² of a row's unmeasured loads, at which their variance is doubled.
IGNORED = 1e6  # rad²: the variance of a reading that must not count.
LONGEST_STEP = 6  # In finite-difference steps.
STRIDES = np.linspace(0, 1.3, LANES)  # Shares of a step that are tried.
CHANGE = "change", ""


class _Step(NamedTuple):
    """A change of the unknowns, and those of the loads that go with it, shape (rows, joints)."""

    unknowns: Array
    unmeasured: Array
    loads: Array


class WalkFit:
    """Improves `solution` on the pieces of a walk, and gives it the information that they hold.

    Args:
        bodies: One for each piece.
        tracks: One for each joint, with the pieces end to end.
        params: The values that are not among the unknowns.
        solution: Where to start. Its prior has the servos, the links and the body.

    Attributes:
        loads: The likeliest load on each joint, in N m, shape (rows, joints).
    """

    def __init__(
        self, bodies: Sequence[Body], tracks: Sequence[Track], params: RobotParams, solution: Solution
    ) -> None:
        self._bodies, self._tracks, self._params, self._solution = bodies, tracks, params, solution
        self._usable = np.column_stack([track.usable for track in tracks])[::EVERY]
        seconds = self._usable.any(axis=1).sum() * EVERY * tracks[0].row_interval
        self._weight = WORTH / (WORTH + seconds)
        masses = bodies[0].walker.link_masses
        self._masses = np.array([masses[target] if name == MASS else 0 for name, target in solution.prior.keys])
        self._unmeasured = np.zeros((len(tracks[0].rows), len(tracks)))

    def solve(self, advance: Callable[[], None]) -> None:
        """Take every round, and call `advance` after each."""
        for _ in range(PASSES):
            self._body = loads_of(self._bodies, self._solution.values, self._params.world["payload"])
            self._body_columns = [self._solution.prior.keys.index(key) for key in self._body.slopes]
            self.loads = self._body.loads + self._unmeasured
            for _ in range(ROUNDS):
                self._improve()
                advance()

    def _improve(self) -> None:
        solution, pairs = self._solution, list(zip(self._tracks, self.loads.T, strict=True))
        problems = [JointProblem(under_loads(*pair), self._params, solution.prior) for pair in pairs]
        fits = [problem.linearise(solution.unknowns) for problem in problems]
        residual = np.column_stack([fit.residual[::EVERY] for fit in fits])
        noise = NOISE * np.array([typical_error(own[use]) for own, use in zip(residual.T, self._usable.T, strict=True)])
        covariance = self._covariance()
        disturbance = Disturbance(
            np.stack([tap_response(*pair, self._params, solution.values) for pair in pairs], axis=-1),
            covariance,
            np.where(self._usable, noise**2 + (residual / TOLERANCE) ** 2, IGNORED),
        )
        undisturbed = residual - disturbance.moved_by(self._unmeasured)
        whitened = disturbance.whitened(np.dstack([undisturbed, self._slopes(fits, disturbance)]))
        errors, slopes = whitened[:, 0], whitened[:, 1:]

        move, belief_costs = self._move(errors, slopes)
        wanted = -disturbance.likeliest(errors + slopes @ move) - self._unmeasured
        unmeasured = wanted + (move @ self._mass_shares()) * self._unmeasured
        by_body = np.tensordot(move[self._body_columns], list(self._body.slopes.values()), 1)
        step = _Step(move, unmeasured, unmeasured + by_body)
        resisted = np.linalg.solve(covariance, wanted[..., None])[..., 0]
        load_costs = _along_strides((resisted * self._unmeasured).sum(), (resisted * wanted).sum())
        stride = STRIDES[np.nanargmin(belief_costs + self._weight * (load_costs + self._reading_costs(step, noise)))]
        solution.unknowns = solution.unknowns + stride * step.unknowns
        self._unmeasured += stride * step.unmeasured
        self.loads = self.loads + stride * step.loads

    def _covariance(self) -> Array:
        """Of the unmeasured loads. It is wider where they have turned out large, as under a push or a scuffing foot."""
        covariance = self._body.covariance + LOAD_ERROR**2 * np.eye(len(self._tracks))
        surprise = self._unmeasured * np.linalg.solve(covariance, self._unmeasured[..., None])[..., 0]
        return np.asarray(covariance * (1 + surprise.sum(axis=1) / SURPRISE)[:, None, None])

    def _mass_shares(self) -> Array:
        """For each unknown that is a link's mass, its share of the robot's. For the others, 0."""
        masses = self._masses * np.exp(self._solution.unknowns)
        return np.asarray(masses / masses.sum())

    def _slopes(self, fits: Sequence[Linearisation], disturbance: Disturbance) -> Array:
        """Of the readings with each unknown, shape (readings, joints, unknowns)."""
        prior, unknowns = self._solution.prior, self._solution.unknowns
        slopes = np.zeros((*self._usable.shape, len(unknowns)))
        for joint, fit in enumerate(fits):
            slopes[:, joint, fit.columns] = fit.jacobian[::EVERY]
        slopes[..., self._body_columns] = np.dstack([disturbance.moved_by(own) for own in self._body.slopes.values()])
        # Unmeasured loads grow with the robot's weight, so no motion can tell a heavier robot from a weaker one.
        return np.asarray(slopes - (slopes @ prior.torque_scale(unknowns))[..., None] * self._mass_shares())

    def _move(self, errors: Array, slopes: Array) -> tuple[Array, Array]:
        """The Gauss-Newton step of the unknowns, and what each of STRIDES of it costs against the prior."""
        solution = self._solution
        prior, unknowns, evidence = solution.prior, solution.unknowns, solution.evidence
        solution.information, gradient = self._weight * slopes.T @ slopes, self._weight * errors @ slopes
        if prior.may_stand_out.any():
            solution.cause_variance = pooled_variance(solution, solution.information, gradient)
        precision = np.linalg.inv(solution.prior_covariance)
        curvature = precision + evidence.information
        pull = precision @ (unknowns - prior.centre) + evidence.information @ unknowns - evidence.pull
        move = -np.linalg.solve(solution.information + curvature, gradient + pull)
        move /= max(np.abs(move / prior.steps).max() / LONGEST_STEP, 1)
        move = np.clip(unknowns + move, prior.low, prior.high) - unknowns
        return move, _along_strides(pull @ move, move @ curvature @ move)

    def _reading_costs(self, step: _Step, noise: Array) -> Array:
        """The Cauchy loss of the readings, simulated at each of STRIDES of `step`."""
        prior, costs = self._solution.prior, np.zeros(LANES)
        points = self._solution.unknowns + STRIDES[:, None] * step.unknowns
        lanes = dict(zip(prior.keys, prior.values(points).T, strict=True)) | {CHANGE: STRIDES}
        for joint, track in enumerate(self._tracks):
            loaded = under_loads(track, self.loads[:, joint], {CHANGE: step.loads[:, joint]})
            misses = (run_candidates(loaded, self._params, lanes) - track.rows["angle"][:, None])[::EVERY]
            costs += self._usable[:, joint] @ np.log1p((misses / (TOLERANCE * noise[joint])) ** 2)
        return costs * TOLERANCE**2 / 2


def _along_strides(slope: float, curvature: float) -> Array:
    return STRIDES * slope + STRIDES**2 / 2 * curvature
