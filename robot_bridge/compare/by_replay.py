"""Sends the recorded goals to every plant, and holds each joint's measured trace against theirs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from robot_bridge.compare.causes import Change, causes_for
from robot_bridge.compare.result import Metric, held_against
from robot_bridge.compare.spread import Spread
from robot_bridge.compare.windows import Window
from robot_bridge.physics.guided import TILTS, replay_on_feet
from robot_bridge.physics.replay import replay_logs
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Array

ALLOWANCE = 3.0  # How many times its held-out error the model may be out, in the worst stretch of a run.
SIGN_ALLOWANCE = 1.5  # How much of that may take the shape of any one fault.
VISIBLE = 1.0  # A probe whose effect is under this many standard deviations cannot be seen in this motion.
# Every plant strains against a trunk that is steered to another robot's tilt. The real robot alone did not.
STEERED_SLACK = 2.0


def replay_windows(units: Sequence[RobotParams], windows: Sequence[Window]) -> list[Array]:
    """Robot i's prediction of window i."""
    units = [replace(unit, bench_load=w.log.load or unit.bench_load) for unit, w in zip(units, windows, strict=True)]
    logs = [window.log for window in windows]
    if windows[0].gravity is None:
        return replay_logs(units, logs)
    traces = replay_on_feet(units, logs, [w.gravity for w in windows], [w.gyro for w in windows])
    return [trace[:, :-TILTS] for trace in traces]


class ReplayCheck:
    """Traces have shape (joints, rows), over the judged rows of all windows. `errors` is the model's, in radians."""

    def __init__(
        self, windows: Sequence[Window], centre: RobotParams, plants: Sequence[RobotParams], errors: Array
    ) -> None:
        self.windows, self.centre = windows, centre
        self.goal = np.concatenate([window.log.goal[window.judged] for window in windows]).T
        self.measured = np.concatenate([window.log.position[window.judged] for window in windows]).T
        self._seen = np.isfinite(self.measured)
        probes = [Change(cause, cause.probe) for cause in causes_for(centre) if cause.probe]
        traces = self.simulate([centre, *(probe.applied(centre) for probe in probes), *plants])
        self.central, self.plants = traces[0], traces[1 + len(probes) :]
        self._effects = {p.cause.parameter: traces[1 + i] - self.central for i, p in enumerate(probes)}
        self._spreads = [Spread((self.plants * self._seen)[:, j], error) for j, error in enumerate(errors)]
        self._errors, self._slack = errors, 1.0 if windows[0].gravity is None else STEERED_SLACK
        self.metrics = [metric for joint in range(len(errors)) for metric in self._joint_metrics(joint)]

    def simulate(self, units: Sequence[RobotParams]) -> Array:
        """Shape (units, joints, rows)."""
        count = len(self.windows)
        predicted = replay_windows([unit for unit in units for _ in range(count)], list(self.windows) * len(units))
        judged = [
            trace[window.judged] for trace, window in zip(predicted, list(self.windows) * len(units), strict=True)
        ]
        return np.array([np.concatenate(judged[first : first + count]).T for first in range(0, len(judged), count)])

    def misfit(self, units: Sequence[RobotParams]) -> Array:
        residuals = np.nan_to_num(self.measured - self.simulate(units))
        return np.stack([spread.whiten(residuals[:, j]) for j, spread in enumerate(self._spreads)], axis=1)

    def _joint_metrics(self, joint: int) -> list[Metric]:
        name, spread, seen = self.centre.robot.joint_names[joint], self._spreads[joint], self._seen[joint]
        measured = np.where(seen, self.measured[joint], 0)

        def tracking(traces: Array) -> Array:
            return np.degrees(np.sqrt(np.mean(((traces - self.goal[joint]) * seen) ** 2, axis=-1)))

        held = partial(held_against, source="replay", joint=name, slack=self._slack)
        allowance = ALLOWANCE * np.degrees(self._errors[joint])
        plants, value = tracking(self.plants[:, joint]), float(tracking(measured))
        metrics = [held(plants, value, allowance, "tracking_error", unit="°", lowest=0)]
        value, plants = spread.distance(measured)
        distance = held(plants, value, ALLOWANCE, "distance", unit="σ", lowest=0)
        metrics.append(distance.model_copy(update={"low": 0.0, "inside": value <= distance.high}))
        for parameter, effect in self._effects.items():
            if np.linalg.norm(spread.whiten(effect[joint] * seen)) > VISIBLE:
                value, plants = spread.along(measured, effect[joint] * seen)
                metrics.append(held(plants, value, SIGN_ALLOWANCE, f"{parameter}_sign", unit="σ"))
        return metrics
