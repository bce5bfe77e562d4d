"""The law's stages joined up, for every servo of many robots at once."""

import math
from collections.abc import Sequence

import numpy as np
from numba import njit

from robot_bridge.profile.parameters import SERVO_PARAMETERS
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.profile.variants import DUTY_PER_RADIAN, find_variant
from robot_bridge.robot.settings import ACCELERATION_UNIT, RADIANS_PER_COUNT, ServoSettings
from robot_bridge.servo import law
from robot_bridge.types import Array

CONSTANTS = ("torque_per_duty", "reference_voltage", "torque_constant", "hung_mass")
INPUTS = (
    "goal",  # rad, as the encoder counts them
    "powered",  # 1 or 0
    "p",
    "i",
    "d",
    "dead_zone",  # rad
    "startup_duty",
    "duty_cap",
    "acceleration",  # rad/s^2 in force; 0 is no limit
    "speed_cap",  # rad/s from Goal_Velocity; 0 is none
    "duty_override",  # Replaces the controller's duty when `overridden` is 1: protections and PWM mode.
    "overridden",
    "supply_voltage",  # With no load.
    "supply_resistance",
    "extra_torque",  # Anything outside the law, such as a hand on the link.
)
OUTPUTS = (
    "position",  # The encoder's reading.
    "speed",  # The change of `position` over the last whole SPEED_WINDOW.
    "setpoint",
    "setpoint_speed",
    "demand",  # The controller's duty before the cap.
    "duty",  # Positive towards larger angles.
    "torque",  # The motor's, before damping and friction.
    "winding_current",
    "current",  # From the supply.
    "voltage",
)
MEMORY = ("play", "window_position", "window_error", "error_change", "error_sum")
SERVO = np.dtype([(name, np.float64) for name in (*SERVO_PARAMETERS, *CONSTANTS, *INPUTS, *OUTPUTS, *MEMORY)])


def make_servos(units: Sequence[RobotParams]) -> Array:
    """SERVO records of shape (units, joints), limp, with each unit's own settings."""
    servos = np.zeros((len(units), len(units[0].settings)), SERVO)
    for row, unit in zip(servos, units, strict=True):
        for name in SERVO_PARAMETERS:
            row[name] = unit.servos[name]
        row["torque_per_duty"] = row["stiffness"] / [DUTY_PER_RADIAN * settings.p for settings in unit.settings]
        row["hung_mass"] = unit.bench_load.mass if unit.bench_load else 0
        row["reference_voltage"] = unit.reference_voltage
        row["torque_constant"] = find_variant(unit.variant).torque_constant
        row["voltage"] = row["supply_voltage"] = unit.world["voltage"]
        row["supply_resistance"] = unit.world["supply_resistance"]
        apply_settings(row, unit, unit.settings)
    return servos


def apply_settings(servos: Array, unit: RobotParams, settings: Sequence[ServoSettings]) -> None:
    """Put register values into one robot's servos."""
    for name in ("p", "i", "d"):
        servos[name] = [getattr(joint, name) for joint in settings]
    servos["dead_zone"] = [joint.dead_zone * RADIANS_PER_COUNT for joint in settings]
    servos["startup_duty"] = [joint.startup_duty / 1000 for joint in settings]
    servos["duty_cap"] = [joint.duty_cap / 1000 for joint in settings]
    servos["acceleration"] = [acceleration_at(unit, j, joint.acceleration) for j, joint in enumerate(settings)]


def acceleration_at(unit: RobotParams, joint: int, register: int) -> float:
    """The limit in force: the unit's own at the setting where it was measured, else the register's."""
    if register == unit.settings[joint].acceleration:
        return float(unit.servos["acceleration_limit"][joint])
    return register * ACCELERATION_UNIT


@law.stage
def _whole_counts(angle: float) -> float:
    return math.floor(angle / RADIANS_PER_COUNT + 0.5) * RADIANS_PER_COUNT


@law.stage
def _counts_reached(setpoint: float, goal: float) -> float:
    """The firmware's setpoint shows a count only once it has nearly covered it."""
    return goal - _whole_counts(goal - setpoint + math.copysign(law.COUNTING_LAG, goal - setpoint))


@njit(cache=True, nogil=True, error_model="numpy")
def step_servos(
    servos: Array,
    past_setpoints: Array,
    step: int,
    dt: float,
    quantised: bool,
    addresses: Array,
    qpos: Array,
    qvel: Array,
    sensordata: Array,
    applied: Array,
    frictionloss: Array,
) -> None:
    """Advance every servo by `dt`, and write its torque and friction bound into MuJoCo's arrays.

    `past_setpoints` is a ring of shape (robots, joints, steps). `addresses` gives each joint's index in `qpos`, in
    `qvel`, and of its load in `sensordata`.
    """
    ring = past_setpoints.shape[2]
    ticks = max(round(dt / law.FIRMWARE_TICK), 1)
    window = max(round(law.SPEED_WINDOW / dt), 1)
    for robot in range(servos.shape[0]):
        drawn = 0.0
        for joint in range(servos.shape[1]):
            drawn += servos[robot, joint].current
        for joint in range(servos.shape[1]):
            s = servos[robot, joint]
            past = past_setpoints[robot, joint]
            dof = addresses[joint, 1]
            speed, load = qvel[robot, dof], sensordata[robot, addresses[joint, 2]]

            s.play = law.shift_play(s.play, speed, load, s.backlash, dt)
            position = qpos[robot, addresses[joint, 0]] + s.zero_offset + s.play
            s.position = _whole_counts(position) if quantised else position
            # The supply's capacitors smooth the sag, which also keeps this explicit loop stable.
            s.voltage += 0.2 * (max(s.supply_voltage - s.supply_resistance * drawn, 0.0) - s.voltage)

            if s.powered:
                top = min(s.speed_limit, s.speed_cap) if s.speed_cap else s.speed_limit
                for _ in range(ticks):
                    s.setpoint, s.setpoint_speed = law.advance_setpoint(
                        s.setpoint, s.setpoint_speed, s.goal, top, s.acceleration, dt / ticks
                    )
                past[step % ring] = s.setpoint
            else:
                s.setpoint, s.setpoint_speed, s.error_sum = s.position, 0.0, 0.0
                past[:] = s.position
            lag = min(s.delay / dt, ring - 2)
            newer, older = past[(step - int(lag)) % ring], past[(step - int(lag) - 1) % ring]
            setpoint = newer + (lag - int(lag)) * (older - newer)
            if quantised:
                setpoint = _counts_reached(setpoint, s.goal)
            elif s.acceleration:
                setpoint -= law.counting_lag((newer - older) / dt)

            error = law.past_dead_zone(setpoint - s.position, s.dead_zone)
            if step % window == 0:
                s.speed = (s.position - s.window_position) / (window * dt)
                s.window_position = s.position
            if not quantised:
                s.window_error, s.error_change = law.follow_error(s.window_error, s.error_change, error, dt)
            elif step % window == 0:
                s.window_error, s.error_change = error, error - s.window_error
            if s.i and s.speed == 0:
                s.error_sum = law.clip(s.error_sum + error * ticks, 125 / (DUTY_PER_RADIAN * s.i))
            duty = law.feedback_duty(error, s.error_change, s.p, s.d * s.derivative_gain)
            duty += DUTY_PER_RADIAN * s.i * s.error_sum / 125
            s.demand = law.with_startup(duty, s.startup_duty, max(s.p, 1.0)) * s.powered
            duty = s.duty_override * s.powered if s.overridden else s.demand
            s.duty = law.clip(duty, s.duty_cap)

            supply = s.voltage / s.reference_voltage
            s.torque = supply * law.motor_torque(duty, s.duty_cap, s.torque_per_duty, s.duty_droop, s.torque_limit)
            back_emf = max(s.damping - s.coast_damping, 0.0) * speed * s.powered
            s.winding_current = (s.torque - back_emf) / s.torque_constant
            s.current = abs(s.duty * s.winding_current)
            drag = s.damping if s.powered else s.coast_damping
            applied[robot, dof] = s.torque - min(drag, s.armature / dt) * speed + s.torque_bias + s.extra_torque
            loaded = law.loaded_friction(s.torque, load, s.drive_friction, s.load_friction)
            idle = s.friction + s.bearing_friction * s.hung_mass
            frictionloss[robot, dof] = law.friction_bound(
                idle, loaded, speed, s.breakaway, s.load_breakaway, s.stribeck_speed
            )
