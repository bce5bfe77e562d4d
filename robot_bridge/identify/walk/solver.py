"""Gauss-Newton over a walker's unknowns, with the loads that nobody measured estimated alongside."""

from collections.abc import Callable, Sequence

import numpy as np

from robot_bridge.identify.fit.joint_series import Track
from robot_bridge.identify.fit.kernel import LANES
from robot_bridge.identify.fit.priors import Prior
from robot_bridge.identify.fit.problem import JointProblem, run_candidates
from robot_bridge.identify.fit.solver import Solution, pooled_variance, typical_error
from robot_bridge.identify.walk.body import Body, loads_of
from robot_bridge.identify.walk.disturbance import EVERY, Disturbance, tap_response, under_loads
from robot_bridge.profile.parameters import MASS
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Array

PASSES, ROUNDS = 3, 4  # The body's loads are worked out anew for each pass of so many rounds.
WORTH = 4.0  # s. A gait repeats its errors, so a longer walk counts only as much as this.
LOAD_ERROR = 0.03  # N m: σ of each joint's load on one row, beyond what the body's motion leaves open.
NOISE = 2.0  # Typical errors that a reading may be off by itself.
TOLERANCE = 2.5  # σ, beyond which an error counts less and less.
LONGEST_STEP = 6  # In finite-difference steps.
STRIDES = np.linspace(0, 1.3, LANES)  # Shares of a step that are tried.
CHANGE = "change", ""


class WalkProblem:
    """The pieces of a walk, end to end.

    Attributes:
        loads: The likeliest load on each joint, in N m, shape (rows, joints).
    """

    def __init__(self, bodies: Sequence[Body], tracks: Sequence[Track], params: RobotParams, prior: Prior) -> None:
        self._bodies, self._tracks, self._params, self._prior = bodies, tracks, params, prior
        self._usable = np.column_stack([track.usable for track in tracks])[::EVERY]
        seconds = self._usable.any(axis=1).sum() * EVERY * tracks[0].row_interval
        self._weight = WORTH / (WORTH + seconds)
        masses = bodies[0].walker.link_masses
        self._masses = np.array([masses[target] if name == MASS else 0 for name, target in prior.keys])
        self._unmeasured = np.zeros((len(tracks[0].rows), len(tracks)))

    def solve(self, solution: Solution, advance: Callable[[], None]) -> None:
        """Improve `solution`, and give it the information that the walk holds."""
        for _ in range(PASSES):
            self._body = loads_of(self._bodies, solution.values, self._params.world["payload"])
            self.loads = self._body.loads + self._unmeasured
            for _ in range(ROUNDS):
                self._improve(solution)
                advance()

    def _improve(self, solution: Solution) -> None:
        prior, unknowns, values = self._prior, solution.unknowns, solution.values
        pairs = list(zip(self._tracks, self.loads.T, strict=True))
        fits = [JointProblem(under_loads(*pair), self._params, prior).linearise(unknowns) for pair in pairs]
        residual = np.column_stack([fit.residual[::EVERY] for fit in fits])
        noise = NOISE * np.array(
            [typical_error(own[rows]) for own, rows in zip(residual.T, self._usable.T, strict=True)]
        )
        variance = np.where(self._usable, noise**2 + (residual / TOLERANCE) ** 2, 1e6)
        covariance = self._covariance()
        response = np.stack([tap_response(*pair, self._params, values) for pair in pairs], axis=-1)
        disturbance = Disturbance(response, covariance, variance)

        slopes = np.zeros((*residual.shape, len(unknowns)))
        for joint, fit in enumerate(fits):
            slopes[:, joint, fit.columns] = fit.jacobian[::EVERY]
        columns = [prior.keys.index(key) for key in self._body.slopes]
        slopes[..., columns] = np.stack([disturbance.moved_by(own) for own in self._body.slopes.values()], axis=-1)
        # Unknown loads grow with the robot's weight, so that no motion can tell a heavier robot from a weaker one.
        weighed = np.flatnonzero(self._masses)
        shares = self._masses[weighed] * np.exp(unknowns[weighed])
        slopes[..., weighed] -= (slopes @ prior.torque_scale(unknowns))[..., None] * shares / shares.sum()
        errors = residual - disturbance.moved_by(self._unmeasured)
        whitened = disturbance.whitened(np.dstack([errors, slopes]))
        errors, slopes = whitened[:, 0], whitened[:, 1:]

        solution.information = self._weight * slopes.T @ slopes
        gradient = self._weight * errors @ slopes
        if prior.may_stand_out.any():
            solution.cause_variance = pooled_variance(solution, solution.information, gradient)
        precision, evidence = np.linalg.inv(solution.prior_covariance), solution.evidence
        curvature = precision + evidence.information
        pull = precision @ (unknowns - prior.centre) + evidence.information @ unknowns - evidence.pull
        step = -np.linalg.solve(solution.information + curvature, gradient + pull)
        step /= max(np.abs(step / prior.steps).max() / LONGEST_STEP, 1)
        step = np.clip(unknowns + step, prior.low, prior.high) - unknowns
        unknown_change = -disturbance.likeliest(errors + slopes @ step) - self._unmeasured
        growth = step[weighed] @ shares / shares.sum()
        change = unknown_change + growth * self._unmeasured
        body_change = np.tensordot(step[columns], list(self._body.slopes.values()), 1)

        points = unknowns[:, None] + step[:, None] * STRIDES
        lanes = dict(zip(prior.keys, prior.values(points.T).T, strict=True)) | {CHANGE: STRIDES}
        costs = np.zeros(LANES)
        for joint, (track, loads) in enumerate(pairs):
            moved = run_candidates(
                under_loads(track, loads, {CHANGE: (change + body_change)[:, joint]}), self._params, lanes
            )
            misses = (moved - track.rows["angle"][:, None])[::EVERY] / (TOLERANCE * noise[joint])
            costs += self._usable[:, joint] @ np.log1p(misses**2) * TOLERANCE**2 / 2
        held = np.linalg.solve(covariance, unknown_change[..., None])[..., 0]
        costs += STRIDES * (held * self._unmeasured).sum() + STRIDES**2 / 2 * (held * unknown_change).sum()
        costs = self._weight * costs + STRIDES * (pull @ step) + STRIDES**2 / 2 * (step @ curvature @ step)
        stride = STRIDES[np.nanargmin(costs)]
        solution.unknowns = unknowns + stride * step
        self._unmeasured += stride * change
        self.loads = self.loads + stride * (change + body_change)

    def _covariance(self) -> Array:
        """Wider where the loads have turned out larger than it allows, as under a push or a scuffing foot."""
        own = np.eye(len(self._tracks))
        covariance = self._body.covariance + LOAD_ERROR**2 * own
        surprise = self._unmeasured * np.linalg.solve(covariance, self._unmeasured[..., None])[..., 0]
        return np.asarray(covariance * (1 + surprise.sum(axis=1) / (4 * TOLERANCE**2))[:, None, None])
