"""Runs the policy on every simulated robot, from the recorded start and with the recorded commands.

Only what the robot can sense is compared: joint angles, the IMU and the foot switches.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robot_bridge.compare.comparison import Expected
from robot_bridge.compare.diagnosis import ERROR_ALLOWANCE
from robot_bridge.compare.metrics import held_against
from robot_bridge.compare.policy_run import SHORTEST_POLICY, PolicyRun
from robot_bridge.compare.prediction import LEAST_WALKING_ERROR
from robot_bridge.compare.result import Metric
from robot_bridge.evaluate.rollout import rollout
from robot_bridge.types import Array

FEWEST_TICKS = 2
JOINT_SHARE = 0.1  # Share of a joint's figure that is allowed on top of the model's error.
WALKING_JOINT_SHARE = 0.25  # The same for a gait, which answers a floor and an IMU that nobody measured.


class Allowance(NamedTuple):
    """What a figure may be off by, for what no simulated robot models: `amount` in `unit`, and a `share` of itself."""

    unit: str
    amount: float
    share: float = 0.0
    lowest: float = 0.0  # That the figure can be.


BODY_ALLOWANCES = {  # Guessed: no run of a physical walker has been compared.
    "fell": Allowance("", 0.25),
    "mean_pitch": Allowance("°", 3.0, lowest=-np.inf),
    "mean_roll": Allowance("°", 3.0, lowest=-np.inf),
    "pitch_swing": Allowance("°", 0.5, 0.3),
    "roll_swing": Allowance("°", 0.5, 0.3),
    "turn_rate": Allowance("°/s", 6.0, lowest=-np.inf),
    "angular_speed": Allowance("°/s", 5.0, 0.3),
    "foot_contact": Allowance("%", 15.0),
    "landings": Allowance("/s", 1.0, 0.4),
}


class _Figure(NamedTuple):
    name: str
    joint: str | None
    value: float
    allowance: Allowance


def policy_metrics(run: PolicyRun, expected: Expected) -> list[Metric]:
    """A few figures of the whole closed loop: the policy, the limiter and the robot."""
    # The ranges' pushes are for training. Nobody pushed the real robot at those moments.
    robots = [replace(params, world={**params.world, "push": 0.0}) for params in expected.robots]
    trace = rollout(run.policy, robots, run.episode, settings=[run.settings] * len(robots))
    simulated = []
    # A robot that `run` would have stopped as blocked goes on, so that its figures cover as long as the run's.
    for index, ended in enumerate(np.minimum(trace.fell_at, trace.faulted_at)):
        ticks = min(max((trace.t <= ended).sum(), FEWEST_TICKS), run.ticks)
        signals = {  # Readings that the real robot lost are left out of every robot's figures.
            name: np.where(np.isnan(real[:ticks]), np.nan, getattr(trace, name)[index, :ticks])
            for name, real in run.signals.items()
        }
        simulated.append([one.value for one in _figures(run, expected, signals, np.isfinite(trace.fell_at[index]))])
    figures = _figures(run, expected, run.signals, run.fell)
    metrics = [_metric(figure, values) for figure, values in zip(figures, np.array(simulated).T, strict=True)]
    return [metric for metric in metrics if metric.name == "fell" or run.ticks >= SHORTEST_POLICY * run.rate]


def _figures(run: PolicyRun, expected: Expected, signals: Mapping[str, Array], fell: bool) -> list[_Figure]:
    robot, position = expected.params.robot, np.degrees(signals["position"])
    share = WALKING_JOINT_SHARE if robot.kind == "legged" else JOINT_SHARE
    errors = ERROR_ALLOWANCE * np.degrees(np.maximum(expected.errors, LEAST_WALKING_ERROR * run.on_feet))
    tracking, mean = _rms(np.degrees(signals["goal"]) - position), _mean(position)
    swing = _rms(position - mean)
    figures = []
    for j, (joint, error) in enumerate(zip(robot.joint_names, errors, strict=True)):
        figures += [
            _Figure("tracking_error", joint, tracking[j], Allowance("°", error, share)),
            _Figure("mean_angle", joint, mean[j], Allowance("°", error + share * swing[j], lowest=-np.inf)),
            _Figure("swing", joint, swing[j], Allowance("°", error, share)),
        ]
    if run.on_feet:
        body = _body_figures(signals, fell, run.rate)
        figures += [_Figure(name, None, value, BODY_ALLOWANCES[name]) for name, value in body.items()]
    return figures


def _body_figures(signals: Mapping[str, Array], fell: bool, rate: float) -> dict[str, float]:
    forward, left, up = signals["gravity"].T
    tilt = np.degrees(np.column_stack([np.arctan2(forward, -up), np.arctan2(-left, -up)]))
    figures = {"fell": float(fell)}
    figures["mean_pitch"], figures["mean_roll"] = _mean(tilt)
    figures["pitch_swing"], figures["roll_swing"] = _rms(tilt - _mean(tilt))
    if "gyro" in signals:
        gyro = np.degrees(signals["gyro"])
        figures["turn_rate"], figures["angular_speed"] = _mean(gyro)[2], float(np.linalg.norm(_rms(gyro)))
    if "contacts" in signals:
        contacts = signals["contacts"]
        figures["foot_contact"] = 100 * _mean(contacts).mean()
        figures["landings"] = (np.diff(contacts, axis=0) > 0).sum() * rate / len(contacts)
    return figures


def _metric(figure: _Figure, simulated: Array) -> Metric:
    unit, amount, share, lowest = figure.allowance
    allowance = float(np.hypot(amount, share * np.median(simulated)))
    value = float(figure.value)
    return held_against(simulated, value, allowance, figure.name, "policy", figure.joint, unit, lowest=lowest)


def _mean(values: Array) -> Array:
    """Over the rows that were read."""
    return np.nansum(values, axis=0) / np.maximum(np.isfinite(values).sum(axis=0), 1)


def _rms(values: Array) -> Array:
    return np.sqrt(_mean(values**2))
