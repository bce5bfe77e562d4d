"""What the load, current, voltage and setpoint registers say, beyond the positions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robot_bridge.identify.priors import Key, Prior
from robot_bridge.identify.solver import Evidence
from robot_bridge.logs.log import Log
from robot_bridge.profile.unit import Unit
from robot_bridge.profile.variants import DUTY_PER_RADIAN, find_variant
from robot_bridge.types import Array

TORQUE_PER_AMPERE_SPREAD = 0.25  # Published fits of one servo type differ by this much.
CURRENT_SENSOR_SPREAD = 0.04
SETPOINT_SPREAD = 0.015
LEAST_ROWS = 12


@dataclass(frozen=True)
class Supply:
    voltage: float  # With no load.
    resistance: float

    def under(self, log: Log) -> Array:
        """The voltage at each row."""
        assert log.current is not None
        return self.voltage - self.resistance * np.nansum(log.current, axis=1)


def measure_supply(log: Log) -> Supply | None:
    """The line through voltage against total current, if the log has both and the current varies."""
    if log.voltage is None or log.current is None:
        return None
    current, voltage = log.current.sum(axis=1), np.median(log.voltage, axis=1)
    rows = np.isfinite(current + voltage)
    if rows.sum() < 100 or np.ptp(current[rows]) < 0.3:
        return None
    intercept, slope = _robust_fit(np.column_stack([np.ones(rows.sum()), current[rows]]), voltage[rows])[0]
    return Supply(float(intercept), max(-float(slope), 0.0)) if 3 < intercept < 20 and slope > -5 else None


def register_evidence(logs: Sequence[Log], unit: Unit, prior: Prior) -> Evidence:
    """Gaussian observations of the logarithms of stiffness and the setpoint's limits."""
    observed: dict[Key, tuple[float, float]] = {}
    for j, joint in enumerate(unit.robot.joint_names):
        if stall := _current_at_unit_duty(logs, j, unit.reference_voltage):
            torque_per_duty = stall[0] * find_variant(unit.variant).torque_constant
            spread = np.hypot(stall[1], CURRENT_SENSOR_SPREAD)
            observed["stiffness", joint] = torque_per_duty * DUTY_PER_RADIAN * unit.settings[j].p, spread
        same = [log for log in logs if log.settings[j].acceleration == unit.settings[j].acceleration]
        for parameter, value in _setpoint_limits(same, j).items():
            observed[parameter, joint] = value, SETPOINT_SPREAD
    keys = [key for key in observed if key in prior.keys]
    picks = np.eye(len(prior.keys))[[prior.keys.index(key) for key in keys]]
    values, spreads = np.array([observed[key] for key in keys]).reshape(-1, 2).T
    shared = TORQUE_PER_AMPERE_SPREAD * np.array([parameter == "stiffness" for parameter, _ in keys])
    weighted = picks.T @ np.linalg.inv(np.diag(spreads**2) + np.outer(shared, shared))
    return Evidence(weighted @ picks, weighted @ np.log(values))


def _current_at_unit_duty(logs: Sequence[Log], joint: int, reference_voltage: float) -> tuple[float, float] | None:
    """`a` and its relative error in: current = duty (a duty voltage - b speed).

    Currents compare one servo's strength with its siblings', even on joints that gravity never loads.
    """
    parts = []
    for log in logs:
        if log.duty is not None and log.current is not None and len(log.t) > 2:
            supply = 1.0 if log.voltage is None else log.voltage[:, joint] / reference_voltage
            duty, speed = log.duty[:, joint], np.gradient(log.position[:, joint], log.t)
            rows = np.column_stack([duty**2 * supply, -duty * speed, log.current[:, joint]])
            # Speed is only known where it changes slowly, and the current's sign only well away from zero.
            steady = (np.abs(np.gradient(speed)) < 0.15) & (np.abs(duty) > 0.04) & (np.abs(duty) < 0.7)
            parts.append(rows[steady & np.isfinite(rows).all(axis=1) & (rows[:, 2] > 0.01) & (duty * speed >= 0)])
    rows = np.concatenate(parts) if parts else np.zeros((0, 3))
    if len(rows) < 5 * LEAST_ROWS:
        return None
    (a, _), errors = _robust_fit(rows[:, :2], rows[:, 2])
    return (float(a), float(3 * errors[0] / a)) if a > 0 and np.isfinite(errors[0]) else None


def _setpoint_limits(logs: Sequence[Log], joint: int) -> dict[str, float]:
    """Top speed and acceleration, read off the setpoint while it is far from a goal that stands still."""
    speeds, accelerations = [], []
    for log in logs:
        if log.setpoint is None or len(log.t) < 5:
            continue
        setpoint, goal, dt = log.setpoint[:, joint], log.goal[:, joint], np.diff(log.t)
        speed = np.diff(setpoint) / dt
        change = np.abs(np.diff(speed)) / dt[1:]
        far = (goal[1:-1] == goal[:-2]) & (np.abs(goal[1:-1] - setpoint[2:]) > 0.02) & (np.abs(speed[:-1]) > 0.3)
        far &= np.isfinite(change)
        speeds.append(np.abs(speed[1:][far & (change < 0.05 * np.abs(speed[1:]) / dt[1:])]))
        accelerations.append(change[far & (change > 3)])
    found = {}
    for parameter, parts in (("speed_limit", speeds), ("acceleration_limit", accelerations)):
        values = np.concatenate(parts) if parts else np.zeros(0)
        alike = values[np.abs(values / np.median(values) - 1) < 0.2] if len(values) else values
        # With a limit as low as the factory's, the setpoint's speed only seems to be steady.
        slow = any(0 < log.settings[joint].acceleration < 150 for log in logs)
        if len(alike) >= max(LEAST_ROWS, 0.6 * len(values)) and not slow:
            found[parameter] = float(alike.mean())
    return found


def _robust_fit(design: Array, target: Array) -> tuple[Array, Array]:
    """Coefficients and their standard errors, with spikes weighted down."""
    weights = np.ones(len(target))
    for _ in range(5):
        inverse = np.linalg.pinv((design.T * weights) @ design)
        coefficients = inverse @ (design.T @ (weights * target))
        residual = target - design @ coefficients
        scale = 1.25 * np.abs(residual).mean() + 1e-9
        weights = 1 / (1 + (residual / (3 * scale)) ** 2)
    return coefficients, scale * np.sqrt(np.diag(inverse))
