"""Infers the acceleration register of logs that did not record it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from robot_bridge.identify.fit.joint_series import Track
from robot_bridge.identify.fit.kernel import LANES, OWN_ACCELERATION
from robot_bridge.identify.fit.priors import Key
from robot_bridge.identify.fit.problem import run_candidates
from robot_bridge.logs.log import Log
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.robot.settings import ACCELERATION_UNIT
from robot_bridge.types import Array

REGISTERS = (254, 0, 120, 50, 20)  # LeRobot's, none, and the factory's 50 between two others.
DELAY_SHIFTS = (0.0, -0.004, 0.006, 0.015, 0.03, 0.055)
DECISIVE = 0.93  # A log overrules the rest only if another setting cuts its error to this share, at any delay.
TIE = 0.98
ERROR_CAP = 0.1  # rad, so that collisions do not decide.


@dataclass(frozen=True)
class InferredAcceleration:
    """The Acceleration register that logs behave as if they had, and the seconds of delay that go with it."""

    stated: int  # The profile's setting: the robot's usual one if any log shows it, else the best for all logs.
    by_log: dict[int, int]
    delay_shift: float


def infer_acceleration(
    tracks: Sequence[Track], parents: Array, logs: Sequence[Log], params: RobotParams, values: Mapping[Key, float]
) -> InferredAcceleration:
    """Try each setting with several delays, since a limit and a delay look alike. `parents` maps stretches to logs."""
    registers, shifts = (np.resize(grid, LANES) for grid in np.meshgrid(REGISTERS, DELAY_SHIFTS))
    errors = np.zeros((len(logs), LANES))
    for track in tracks:
        trial = track.coarse().with_acceleration(np.full(len(parents), OWN_ACCELERATION))
        delay = values.get(("delay", track.joint), params.value("delay", track.joint))
        lanes = {
            ("acceleration_limit", track.joint): registers * ACCELERATION_UNIT,
            ("delay", track.joint): delay + shifts,
        }
        residuals = run_candidates(trial, params, {**values, **lanes}) - track.rows["angle"][:, None]
        misses = np.minimum(np.abs(residuals), np.float32(ERROR_CAP)) * track.usable[:, None]
        np.add.at(errors, parents, np.add.reduceat(misses, track.stretches["first"]))
    grid = errors[:, : len(DELAY_SHIFTS) * len(REGISTERS)].reshape(len(logs), len(DELAY_SHIFTS), len(REGISTERS))
    shift = int(np.argmin(grid.min(axis=2).sum(axis=0)))
    by_setting = grid[:, shift]

    default = logs[0].settings[0].acceleration
    usual = int(np.argmin(by_setting.sum(axis=0)))
    if default in REGISTERS:
        rows = by_setting[:, own := REGISTERS.index(default)]
        shown = (rows < DECISIVE * by_setting[:, usual]) & (rows == by_setting.min(axis=1))
        if shown.any() or rows.sum() * TIE < by_setting[:, usual].sum():
            usual = own
    by_log = {
        index: REGISTERS[int(row.argmin()) if row.min() < DECISIVE * grid[index, :, usual].min() else usual]
        for index, row in enumerate(by_setting)
        if not logs[index].acceleration_recorded
    }
    return InferredAcceleration(REGISTERS[usual], by_log, DELAY_SHIFTS[shift])


def describe(inference: InferredAcceleration, logs: Sequence[Log]) -> str:
    """Which logs behave as if they had which setting, in words."""

    def words(register: int) -> str:
        return f"{register} ({register * ACCELERATION_UNIT:.0f} rad/s²)" if register else "0 (no limit)"

    parts = []
    for register, count in Counter(inference.by_log.values()).most_common():
        names = [logs[index].name for index, found in inference.by_log.items() if found == register]
        parts.append(f"{words(register)} for {', '.join(names) if count <= 6 else f'{count} logs'}")
    return f"The acceleration setting was not logged. It was inferred as {'; '.join(parts)}."
