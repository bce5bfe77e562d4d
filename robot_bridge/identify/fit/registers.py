"""What the load, current, voltage and setpoint registers say, beyond the positions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from robot_bridge.identify.fit.duty_caps import EARLY
from robot_bridge.identify.fit.priors import Key, Prior
from robot_bridge.identify.fit.regression import robust_fit
from robot_bridge.identify.fit.solver import Evidence
from robot_bridge.logs.log import Log
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.profile.variants import DUTY_PER_RADIAN, find_variant
from robot_bridge.robot.settings import ACCELERATION_UNIT, RADIANS_PER_COUNT
from robot_bridge.types import Array

TORQUE_PER_AMPERE_SPREAD = 0.25  # Published fits of one servo type differ by this much.
CURRENT_SENSOR_SPREAD = 0.04
SETPOINT_SPREAD = 0.015
LEAST_ROWS = 12
SLOW_ACCELERATION = 150 * ACCELERATION_UNIT
SLOW_SPAN = 0.04  # s. Over less, such an acceleration drowns in the setpoint's whole counts.


@dataclass(frozen=True)
class Supply:
    """A power supply: its volts, and the ohms by which it sags."""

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
    intercept, slope = robust_fit(np.column_stack([np.ones(rows.sum()), current[rows]]), voltage[rows])
    return Supply(float(intercept), max(-float(slope), 0.0)) if 3 < intercept < 20 and slope > -5 else None


def register_evidence(logs: Sequence[Log], params: RobotParams, prior: Prior, values: Mapping[Key, float]) -> Evidence:
    """Gaussian observations of the logarithms of stiffness and the setpoint's limits.

    `values` are from a rough fit. Without them the currents are not used.
    """
    observed: dict[Key, tuple[float, float]] = {}
    for j, joint in enumerate(params.robot.joint_names):
        if ("damping", joint) in values and (stall := _stall_current(logs, j, params, values)):
            torque_per_duty = stall * find_variant(params.variant).torque_constant
            observed["stiffness", joint] = (
                torque_per_duty * DUTY_PER_RADIAN * params.settings[j].p,
                CURRENT_SENSOR_SPREAD,
            )
        # With a limit as low as the factory's, the setpoint's speed only seems to be steady.
        if not 0 < params.value("acceleration_limit", joint) < SLOW_ACCELERATION:
            for parameter, value in _setpoint_limits(logs, j, params).items():
                observed[parameter, joint] = value, SETPOINT_SPREAD
    keys = [key for key in observed if key in prior.keys]
    picks = np.eye(len(prior.keys))[[prior.keys.index(key) for key in keys]]
    means, spreads = np.array([observed[key] for key in keys]).reshape(-1, 2).T
    shared = TORQUE_PER_AMPERE_SPREAD * np.array([parameter == "stiffness" for parameter, _ in keys])
    weighted = picks.T @ np.linalg.inv(np.diag(spreads**2) + np.outer(shared, shared))
    return Evidence(weighted @ picks, weighted @ np.log(means))


def _stall_current(logs: Sequence[Log], j: int, params: RobotParams, values: Mapping[Key, float]) -> float | None:
    """The `a` in: current = a duty (duty - back-EMF), with voltages as shares of the reference.

    Currents compare one servo's strength with its siblings', even on joints that gravity never loads.
    """
    stiffness, damping, coast, droop = (
        values[name, params.robot.joint_names[j]] for name in ("stiffness", "damping", "coast_damping", "duty_droop")
    )
    emf_per_speed = (damping - coast) * DUTY_PER_RADIAN * params.settings[j].p / stiffness
    reach = values["torque_limit", params.robot.joint_names[j]] * DUTY_PER_RADIAN * params.settings[j].p / stiffness
    # Past an early ceiling, a motor's current says nothing of its gain.
    most_duty = 0.9 * (reach * params.settings[j].duty_cap / 1000 if reach < EARLY else 1)
    parts = [np.zeros((0, 2))]
    for log in logs:
        if log.duty is not None and log.current is not None and len(log.t) > 2:
            supply = 1.0 if log.voltage is None else log.voltage[:, j] / params.reference_voltage
            duty, emf = log.duty[:, j], emf_per_speed * np.gradient(log.position[:, j], log.t)
            drive = duty * supply * (1 - droop * np.abs(duty))
            rows = np.column_stack([np.abs(duty * (drive - emf)), log.current[:, j]])
            # Speeds are rough, so use only rows where the back-EMF is the smaller part.
            # Just after a start or a reversal, the rotor crosses the gears' play unseen.
            most_emf = np.abs(emf) + emf_per_speed * RADIANS_PER_COUNT / np.gradient(log.t)
            clear = (most_emf < 0.6 * np.abs(drive)) & (np.abs(duty) > 0.08) & (np.abs(duty) < most_duty)
            clear &= (np.roll(emf, 2) * duty > 0) | (np.abs(np.roll(duty, 5) - duty) < 0.01)
            parts.append(rows[clear & np.isfinite(rows[:, 1])])
    expected, measured = np.concatenate(parts).T
    return float(measured.sum() / expected.sum()) if np.count_nonzero(measured) >= LEAST_ROWS else None


def with_shown_acceleration(params: RobotParams, logs: Sequence[Log]) -> RobotParams:
    """`params` with each acceleration limit that the setpoints put further from its register than the solver can go."""
    ratios = {}
    for j, joint in enumerate(params.robot.joint_names):
        found = _setpoint_limits(logs, j, params) | _setpoint_limits(logs, j, params, SLOW_SPAN)
        if (stated := params.value("acceleration_limit", joint)) and "acceleration_limit" in found:
            ratios[joint] = found["acceleration_limit"] / stated
    usual = float(np.median([*ratios.values()] or [1]))
    for joint in params.robot.joint_names:
        if not 0.7 < (ratio := ratios.get(joint, usual)) < 1 / 0.7:
            params = params.changed("acceleration_limit", ratio, "scale", joint)
    return params


def _setpoint_limits(logs: Sequence[Log], joint: int, params: RobotParams, span: float = 0.0) -> dict[str, float]:
    """Top speed and acceleration, read off the setpoint while it is far from a goal that stands still.

    Rows are taken about `span` seconds apart.
    """
    speeds, accelerations, register = [], [], params.settings[joint].acceleration
    for log in logs:
        if log.setpoint is None or len(log.t) < 5 or log.settings[joint].acceleration != register:
            continue
        rows = slice(None, None, max(round(span / log.row_interval), 1))
        setpoint, goal, dt = log.setpoint[rows, joint], log.goal[rows, joint], np.diff(log.t[rows])
        speed = np.diff(setpoint) / dt
        change = np.abs(np.diff(speed)) / dt[1:]
        far = (goal[1:-1] == goal[:-2]) & (np.abs(goal[1:-1] - setpoint[2:]) > 0.02) & (np.abs(speed[:-1]) > 0.3)
        far &= np.isfinite(change)
        speeds.append(np.abs(speed[1:][far & (change < 0.05 * np.abs(speed[1:]) / dt[1:])]))
        changes = change[far & (change > 3)]
        if len(changes) and np.median(changes) > 1.5 * RADIANS_PER_COUNT / np.median(dt) ** 2:  # Else mere rounding.
            accelerations.append(changes)
    found = {}
    for parameter, parts in (("speed_limit", speeds), ("acceleration_limit", accelerations)):
        values = np.concatenate(parts) if parts else np.zeros(0)
        alike = values[np.abs(values / np.median(values) - 1) < 0.2] if len(values) else values
        if len(alike) >= max(LEAST_ROWS, 0.6 * len(values)):
            found[parameter] = float(alike.mean())
    return found
