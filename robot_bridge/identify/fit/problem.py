"""Residuals and their Jacobian for one joint at a time, as functions of the unknowns."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from robot_bridge.identify.fit.joint_series import Track
from robot_bridge.identify.fit.kernel import CANDIDATE, CANDIDATES, LANES, simulate
from robot_bridge.identify.fit.priors import Key, Prior
from robot_bridge.physics.replay import step_bias
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.profile.variants import DUTY_PER_RADIAN
from robot_bridge.types import Array


def run_candidates(track: Track, params: RobotParams, values: Mapping[Key, float | Array]) -> Array:
    """Predicted readings, shape (rows, LANES). `values` has a number or a row of lanes; `params` gives the rest."""

    def lanes(parameter: str, target: str) -> float | Array:
        key = parameter, target
        return values[key] if key in values else params.value(parameter, target or None)

    p = params.settings[params.robot.joint_names.index(track.joint)].p
    candidates = np.zeros(1, CANDIDATES)
    candidates["torque_per_duty"] = lanes("stiffness", track.joint) / (DUTY_PER_RADIAN * p)
    for name in CANDIDATE[1:]:
        candidates[name] = lanes(name, track.joint)
    lead, lightness = step_bias(track.timestep, candidates["damping"])
    candidates["delay"] += lead
    candidates["armature"] += lightness
    causes = np.array([np.broadcast_to(lanes(*cause), LANES) for cause in track.loads.causes], np.float32)
    out = np.repeat(track.rows["angle"][:, None], LANES, axis=1)
    simulate(candidates, track.stretches, track.rows, track.loads.basis, causes, track.timestep, out)
    return out


@dataclass(frozen=True)
class Linearisation:
    """One joint's residuals in rad, and their slopes, at one guess of the unknowns."""

    columns: Array  # Which unknowns the Jacobian's columns stand for.
    residual: Array  # Predicted minus measured, for every row.
    jacobian: Array


class JointProblem:
    """One joint's least-squares problem."""

    def __init__(self, track: Track, params: RobotParams, prior: Prior) -> None:
        self.track, self._params, self._prior = track, params, prior
        own = [k for k, (name, target) in enumerate(prior.keys) if target == track.joint and name != "zero_offset"]
        spread = prior.spreads
        sway = np.abs(track.loads.basis[::16, 0]).mean(axis=0)
        shared = {
            prior.keys.index(key): size for key, size in zip(track.loads.causes, sway, strict=True) if key in prior.keys
        }
        strongest = sorted(shared, key=lambda k: -shared[k] * spread[k])
        self._columns = np.array([*own, *strongest][: LANES - 1])
        self._involved = [*own, *strongest]
        self._logarithmic, self._steps = prior.logarithmic, prior.steps

    def residuals(self, lanes: Array) -> Array:
        """Shape (rows, LANES), for unknowns of shape (unknowns, LANES)."""
        values = np.where(self._logarithmic[:, None], np.exp(lanes), lanes)
        out = run_candidates(self.track, self._params, {self._prior.keys[k]: values[k] for k in self._involved})
        out -= self.track.rows["angle"][:, None]
        return out

    def linearise(self, unknowns: Array, side: int = 1) -> Linearisation:
        """Lane 0 holds the unknowns themselves, and each further lane moves one of them by a step to that `side`."""
        count, steps = len(self._columns), side * self._steps[self._columns]
        lanes = np.repeat(unknowns[:, None], LANES, axis=1)
        lanes[self._columns, np.arange(1, count + 1)] += steps
        out = self.residuals(lanes)
        jacobian = (out[:, 1 : count + 1] - out[:, :1]) / steps.astype(np.float32)
        return Linearisation(self._columns, out[:, 0].copy(), jacobian)
