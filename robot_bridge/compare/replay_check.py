"""Sends the recorded goals to every simulated robot, and holds each joint's measured trace against theirs."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from robot_bridge.compare.cause_search import Explanation, search_causes
from robot_bridge.compare.causes import Adjustment, causes_for
from robot_bridge.compare.joint_gaussian import JointGaussian
from robot_bridge.compare.limits import held_against
from robot_bridge.compare.predictors import Predictors
from robot_bridge.compare.result import Metric
from robot_bridge.compare.thresholds import ERROR_ALLOWANCE, SIGN_ALLOWANCE, STEERED_SLACK, VISIBLE
from robot_bridge.compare.windows import replay_windows
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Array


class ReplayCheck:
    """Judges each joint on its own. Traces are in rad, of shape (joints, rows), over the judged rows of all windows.

    Attributes:
        goal: The recorded goals.
        measured: The real run's trace.
        central: The central robot's.
        simulated: Each drawn robot's, shape (robots, joints, rows).
    """

    def __init__(self, predictors: Predictors) -> None:
        self._windows, self._centre = windows, centre = predictors.windows, predictors.centre
        self._errors = predictors.errors_with_footfalls
        self._slack = STEERED_SLACK if predictors.run.on_feet else 1.0
        self.goal = np.concatenate([window.log.goal[window.judged] for window in windows]).T
        self.measured = np.concatenate([window.measured for window in windows]).T
        self._seen = np.isfinite(self.measured)

        probes = {cause.parameter: Adjustment(cause, cause.probe) for cause in causes_for(centre) if cause.probe}
        traces = self._simulate([centre, *(probe.applied(centre) for probe in probes.values()), *predictors.robots])
        self.central, probed, self.simulated = traces[0], traces[1 : 1 + len(probes)], traces[1 + len(probes) :]
        self._effects = dict(zip(probes, probed - self.central, strict=True))
        seen_traces = self.simulated * self._seen
        self._gaussians = [JointGaussian(seen_traces[:, joint], error) for joint, error in enumerate(self._errors)]
        self.metrics = [metric for joint in range(len(self._errors)) for metric in self._joint_metrics(joint)]

    def explanations(self) -> list[Explanation]:
        """The single changes that bring the central robot's traces nearest to the run's, best first."""
        return search_causes(self._misfit, self._centre)

    def _simulate(self, robots: Sequence[RobotParams]) -> Array:
        """Shape (robots, joints, rows)."""
        count = len(self._windows)
        parts = replay_windows([params for params in robots for _ in range(count)], list(self._windows) * len(robots))
        return np.array([np.concatenate(parts[first : first + count]).T for first in range(0, len(parts), count)])

    def _misfit(self, robots: Sequence[RobotParams]) -> Array:
        residuals = np.nan_to_num(self.measured - self._simulate(robots))
        return np.stack([gaussian.whiten(residuals[:, j]) for j, gaussian in enumerate(self._gaussians)], axis=1)

    def _joint_metrics(self, joint: int) -> list[Metric]:
        name, gaussian, seen = self._centre.robot.joint_names[joint], self._gaussians[joint], self._seen[joint]
        measured = np.where(seen, self.measured[joint], 0)

        def tracking(traces: Array) -> Array:
            return np.degrees(np.sqrt(np.mean(((traces - self.goal[joint]) * seen) ** 2, axis=-1)))

        held = partial(held_against, source="replay", joint=name, slack=self._slack)
        allowance = ERROR_ALLOWANCE * np.degrees(self._errors[joint])
        value, simulated = float(tracking(measured)), tracking(self.simulated[:, joint])
        metrics = [held(simulated, value, allowance, "tracking_error", unit="°", lowest=0)]

        value, simulated = gaussian.distance(measured)
        distance = held(simulated, value, ERROR_ALLOWANCE, "distance", unit="σ", lowest=0)
        metrics.append(distance.model_copy(update={"low": 0.0, "inside": value <= distance.high}))  # One-sided.

        for parameter, effect in self._effects.items():
            if np.linalg.norm(gaussian.whiten(effect[joint] * seen)) > VISIBLE:
                value, simulated = gaussian.along(measured, effect[joint] * seen)
                metrics.append(held(simulated, value, SIGN_ALLOWANCE, f"{parameter}_sign", unit="σ"))
        return metrics
