"""Runs the policy on every plant, from the recorded start and with the recorded commands.

Only what the robot can sense is compared: joint angles, the IMU and the foot switches.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robot_bridge.compare.result import Metric, held_against
from robot_bridge.errors import InputError
from robot_bridge.evaluate.rollout import Episode, rollout
from robot_bridge.logs.reader import Recording
from robot_bridge.logs.recording import Phase
from robot_bridge.motion.config import SafetyConfig
from robot_bridge.motion.guard import Guard
from robot_bridge.policy.commands import Commands
from robot_bridge.policy.policy import Policy
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.robot.state import has_fallen
from robot_bridge.types import Array

MAX_SECONDS = 15.0
SLOW_LOOP = 1.05  # Ticks that take this many periods make another motion than the plants'.
FALL_HORIZON = 5.0  # Plants get this much longer to fall than a robot that fell.
SENSED = ("position", "goal", "gyro", "accelerometer", "gravity", "contacts")
LIMIT_IN_DEVIATIONS = 3.5


class _Figure(NamedTuple):
    name: str
    joint: str | None
    unit: str
    value: float
    allowance: float  # In `unit`.
    share: float = 0.0  # A further allowance, as a share of the plants' median.
    lowest: float = 0.0


class PolicyRun:
    """The part of a recording in which the policy was in control."""

    def __init__(self, recording: Recording, policy: Policy, on_feet: bool) -> None:
        rows = np.flatnonzero(recording.signals["phase"] == Phase.POLICY)
        if len(rows) < 2:
            raise InputError(f"no policy ran in {recording.path}.\nLeave --policy out, to compare it by replay alone.")
        self.policy, self.settings = policy, tuple(recording.header.settings.values())
        self.rate = policy.contract.rate
        self.on_feet = on_feet
        signals = recording.signals
        self.fell = on_feet and bool(has_fallen(signals["gravity"][rows[0] : rows[-1] + 3]).any())
        self.kept_its_rate = np.median(np.diff(signals["t"][rows])) * self.rate < SLOW_LOOP
        self.whole = len(rows) <= MAX_SECONDS * self.rate
        rows = rows[: round(MAX_SECONDS * self.rate)]
        self.ticks = len(rows)
        self.signals = {name: signals[name][rows] for name in SENSED if name in signals}
        held, found = signals["goal"][max(rows[0] - 1, 0)], signals["position"][rows[0]]
        self.episode = Episode(
            duration=self.ticks / self.rate + self.fell * FALL_HORIZON,
            command_series=_commands(recording, policy, rows),
            start=np.nan_to_num(np.where(np.isfinite(held) & (rows[0] > 0), held, found)),
            scene="ground" if on_feet or recording.robot.kind != "legged" else "stand",
            guard=_guard(recording),
            safety=SafetyConfig(max_speed=recording.header.max_speed),
        )


class PolicyCheck:
    def __init__(self, run: PolicyRun, centre: RobotParams, plants: Sequence[RobotParams], errors: Array) -> None:
        self.run, self.centre, self._errors = run, centre, np.degrees(errors)
        figures = self._figures(run.signals, run.fell)
        self.metrics = [_metric(*pair) for pair in zip(figures, self._simulate(plants).T, strict=True)]

    def misfit(self, units: Sequence[RobotParams]) -> Array:
        value, low, high = np.array([(metric.value, metric.low, metric.high) for metric in self.metrics]).T
        return (LIMIT_IN_DEVIATIONS * (value - self._simulate(units)) / ((high - low) / 2))[:, None]

    def _simulate(self, units: Sequence[RobotParams]) -> Array:
        """Shape (units, figures)."""
        run = self.run
        # The ranges' pushes are for training. Nobody pushed the real robot at those moments.
        units = [replace(unit, world={**unit.world, "push": 0.0}) for unit in units]
        trace = rollout(run.policy, units, run.episode, settings=[run.settings] * len(units))
        values = []
        for index, running in enumerate(trace.running):
            ticks = min(max(running.sum(), 2), run.ticks)
            signals = {name: getattr(trace, name)[index, :ticks] for name in run.signals}
            values.append([figure.value for figure in self._figures(signals, np.isfinite(trace.fell_at[index]))])
        return np.array(values)

    def _figures(self, signals: Mapping[str, Array], fell: bool) -> list[_Figure]:
        position = np.degrees(signals["position"])
        # A gait answers the floor and the IMU, which no profile measures.
        share = 0.25 if self.centre.robot.kind == "legged" else 0.1
        tracking, mean = _rms(np.degrees(signals["goal"]) - position), _mean(position)
        swing = _rms(position - mean)
        figures = []
        for j, (joint, error) in enumerate(zip(self.centre.robot.joint_names, self._errors, strict=True)):
            figures += [
                _Figure("tracking_error", joint, "°", tracking[j], 3 * error, share),
                _Figure("mean_angle", joint, "°", mean[j], 3 * error + share * swing[j], lowest=-np.inf),
                _Figure("swing", joint, "°", swing[j], 3 * error, share),
            ]
        return figures + (_body_figures(signals, fell, self.run.rate) if self.run.on_feet else [])


def _body_figures(signals: Mapping[str, Array], fell: bool, rate: float) -> list[_Figure]:
    forward, left, up = signals["gravity"].T
    tilt = np.degrees(np.column_stack([np.arctan2(forward, -up), np.arctan2(-left, -up)]))
    lean, rocking = _mean(tilt), _rms(tilt - _mean(tilt))
    figures = [
        _Figure("fell", None, "", float(fell), 0.25),
        _Figure("mean_pitch", None, "°", lean[0], 3.0, lowest=-np.inf),
        _Figure("mean_roll", None, "°", lean[1], 3.0, lowest=-np.inf),
        _Figure("pitch_swing", None, "°", rocking[0], 0.5, 0.3),
        _Figure("roll_swing", None, "°", rocking[1], 0.5, 0.3),
    ]
    if "gyro" in signals:
        gyro = np.degrees(signals["gyro"])
        figures += [
            _Figure("turn_rate", None, "°/s", _mean(gyro)[2], 6.0, lowest=-np.inf),
            _Figure("angular_speed", None, "°/s", float(np.linalg.norm(_rms(gyro))), 5.0, 0.3),
        ]
    if "contacts" in signals:
        landings = (np.diff(signals["contacts"], axis=0) > 0).sum() * rate / len(signals["contacts"])
        figures += [
            _Figure("foot_contact", None, "%", 100 * _mean(signals["contacts"]).mean(), 15.0),
            _Figure("landings", None, "/s", landings, 1.0, 0.4),
        ]
    return figures


def _metric(figure: _Figure, plants: Array) -> Metric:
    name, joint, unit, value, allowance, share, lowest = figure
    allowance = float(np.hypot(allowance, share * np.median(plants)))
    return held_against(plants, float(value), allowance, name, "policy", joint, unit, lowest=lowest)


def _mean(values: Array) -> Array:
    """Over the rows that were read."""
    return np.nansum(values, axis=0) / np.maximum(np.isfinite(values).sum(axis=0), 1)


def _rms(values: Array) -> Array:
    return np.sqrt(_mean(values**2))


def _guard(recording: Recording) -> Guard | None:
    header = recording.header
    if recording.robot.kind != "arm":
        return None
    return Guard(
        recording.robot,
        table_height=header.table_height,
        allow_table=header.allow_table,
        voltage=header.supply_voltage,
        settings=tuple(header.settings.values()),
        payload=header.payload or 0.0,
    )


def _commands(recording: Recording, policy: Policy, rows: Array) -> Array | None:
    commands = Commands(policy.contract)
    if not commands.names:
        return None
    if missing := [name for name in commands.names if name not in recording.header.commands]:
        raise InputError(
            f"{policy.name} takes {', '.join(missing)}, which {recording.path} does not hold."
            "\nGive the policy that made this recording."
        )
    columns = [recording.header.commands.index(name) for name in commands.names]
    recorded = recording.signals["command"][rows][:, columns] if "command" in recording.signals else np.nan
    return np.where(np.isnan(recorded), np.tile(commands.default, (len(rows), 1)), recorded)
