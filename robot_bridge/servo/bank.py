"""The law's stages joined up, for every servo of many robots at once."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numba import njit

from robot_bridge.profile.parameters import SERVO_PARAMETERS
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.profile.variants import DUTY_PER_RADIAN, find_variant
from robot_bridge.robot.settings import ACCELERATION_UNIT, RADIANS_PER_COUNT, ServoSettings
from robot_bridge.servo import law
from robot_bridge.types import Array

CONSTANTS = ("torque_per_duty", "reference_voltage", "torque_constant", "hung_mass", "hung_inertia")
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
MEMORY = ("steps", "play", "looseness", "window_position", "window_error", "error_change", "error_sum")
SERVO = np.dtype([(name, np.float64) for name in (*SERVO_PARAMETERS, *CONSTANTS, *INPUTS, *OUTPUTS, *MEMORY)])

DUTY_REGISTER_SCALE = 1000  # Duty registers count in 0.1 % of full duty.
INTEGRAL_DIVISOR = 125  # Of the firmware's I term, against its P term.
SUPPLY_SMOOTHING = 0.2  # The share of a change in the supply's sag that its capacitors pass on in one step.
QPOS, DOF, LOAD = range(3)  # The columns of `addresses`.


def apply_params(servos: Array, params: RobotParams) -> None:
    """Put one robot's parameters into its SERVO records, of shape (joints,). Their motion is left as it is."""
    for name in SERVO_PARAMETERS:
        servos[name] = params.servos[name]
    servos["torque_per_duty"] = servos["stiffness"] / [DUTY_PER_RADIAN * settings.p for settings in params.settings]
    servos["hung_mass"] = params.bench_load.mass if params.bench_load else 0
    servos["hung_inertia"] = params.bench_load.inertia if params.bench_load else 0
    servos["reference_voltage"] = params.reference_voltage
    servos["torque_constant"] = find_variant(params.variant).torque_constant
    servos["supply_voltage"] = params.world["voltage"]
    servos["supply_resistance"] = params.world["supply_resistance"]


def law_inputs(
    p: float, i: float, d: float, dead_zone: float, startup_duty: float, duty_cap: float
) -> dict[str, float]:
    """Register values, named as in `ServoSettings`, in the law's units: radians, and duty from 0 to 1."""
    return {
        "p": p,
        "i": i,
        "d": d,
        "dead_zone": dead_zone * RADIANS_PER_COUNT,
        "startup_duty": startup_duty / DUTY_REGISTER_SCALE,
        "duty_cap": min(duty_cap / DUTY_REGISTER_SCALE, 1.0),
    }


@cache
def inputs_of(settings: ServoSettings) -> Mapping[str, float]:
    """`law_inputs` of one servo's settings."""
    return law_inputs(settings.p, settings.i, settings.d, settings.dead_zone, settings.startup_duty, settings.duty_cap)


def apply_settings(servos: Array, params: RobotParams, settings: Sequence[ServoSettings]) -> None:
    """Put register values into one robot's SERVO records."""
    inputs = [inputs_of(joint) for joint in settings]
    for name in inputs[0]:
        servos[name] = [joint[name] for joint in inputs]
    servos["acceleration"] = [acceleration_at(params, j, joint.acceleration) for j, joint in enumerate(settings)]


def acceleration_at(params: RobotParams, joint: int, register: int) -> float:
    """The limit in force, in rad/s²: the robot's own at the setting where it was measured, else the register's."""
    if register == params.settings[joint].acceleration:
        return float(params.servos["acceleration_limit"][joint])
    return register * ACCELERATION_UNIT


@law.stage
def _whole_counts(angle: float) -> float:
    return math.floor(angle / RADIANS_PER_COUNT + 0.5) * RADIANS_PER_COUNT


@law.stage
def _counts_reached(setpoint: float, goal: float) -> float:
    """The firmware's setpoint shows a count only once it has nearly covered it."""
    return goal - _whole_counts(goal - setpoint + math.copysign(law.COUNTING_LAG, goal - setpoint))


@law.stage
def _encoder_angle(servo: Any, joint_angle: float, play: float, quantised: bool) -> float:
    angle = joint_angle + servo.zero_offset + play
    return _whole_counts(angle) if quantised else angle


@njit(cache=True, nogil=True, error_model="numpy")
def read_encoders(
    servos: Array, dt: float, lead: float, quantised: bool, addresses: Array, qpos: Array, qvel: Array
) -> Array:
    """What the encoders read `lead` seconds after the last physics step, in rad, shape (robots, joints).

    The law's own `position` and `play` date from before that step, so both are brought along at the joint's speed.
    """
    readings = np.empty(servos.shape)
    for robot in range(servos.shape[0]):
        for joint in range(servos.shape[1]):
            s = servos[robot, joint]
            angle, speed = qpos[robot, addresses[joint, QPOS]], qvel[robot, addresses[joint, DOF]]
            play = law.clip(s.play - speed * (dt + lead), s.backlash / 2)
            readings[robot, joint] = _encoder_angle(s, angle + speed * lead, play, quantised)
    return readings


@njit(inline="always")
def step_counts(dt: float) -> tuple[int, int]:
    """The firmware's ticks in a physics step of `dt` s, and the physics steps in its speed window."""
    return max(round(dt / law.FIRMWARE_TICK), 1), max(round(law.SPEED_WINDOW / dt), 1)


@njit(inline="always", error_model="numpy")
def step_servo(
    s: Any, past: Any, motion: tuple[float, float, float], drawn: float, timing: tuple[float, int, int], quantised: bool
) -> tuple[float, float]:
    """Advance one servo by a physics step. Returns the torque on its joint, and the most that friction holds, in N m.

    Args:
        s: The servo's parameters, inputs, outputs and memory, as attributes.
        past: A ring of its past setpoints.
        motion: The joint's angle and speed, and the load on its shaft.
        drawn: What all servos draw from the supply, in A.
        timing: The step in s, and its `step_counts`.
        quantised: Whether the encoder and the setpoint move in whole counts.
    """
    (angle, speed, load), (dt, ticks, window), ring = motion, timing, len(past)
    step = int(s.steps)  # Since this robot's last reset.
    s.steps += 1

    s.play = law.shift_play(s.play, speed, load, s.backlash, s.play_friction, dt)
    s.position = _encoder_angle(s, angle, s.play, quantised)
    # The supply's capacitors smooth the sag, which also keeps this explicit loop stable.
    s.voltage += SUPPLY_SMOOTHING * (max(s.supply_voltage - s.supply_resistance * drawn, 0.0) - s.voltage)

    if s.powered:
        top = min(s.speed_limit, s.speed_cap) if s.speed_cap else s.speed_limit
        strides = ticks if s.acceleration else 1  # At a steady speed, one long stride ends where the short ones do.
        for _ in range(strides):
            s.setpoint, s.setpoint_speed = law.advance_setpoint(
                s.setpoint, s.setpoint_speed, s.goal, top, s.acceleration, dt / strides
            )
        past[step % ring] = s.setpoint
    else:
        s.setpoint, s.setpoint_speed, s.error_sum = s.position, 0.0, 0.0
        for age in range(ring):
            past[age] = s.position
    lag = min(s.delay / dt, ring - 2)
    newer, older = past[(step - int(lag)) % ring], past[(step - int(lag) - 1) % ring]
    setpoint = newer + (lag - int(lag)) * (older - newer)
    if quantised:
        setpoint = _counts_reached(setpoint, s.goal)
    elif s.acceleration:
        setpoint -= law.counting_lag((newer - older) / dt)

    error = law.past_dead_zone(setpoint - s.position + s.feedback_lag * speed, s.dead_zone)
    if step % window == 0:
        s.speed = (s.position - s.window_position) / (window * dt)
        s.window_position = s.position
    if not quantised:
        s.window_error, s.error_change = law.follow_error(s.window_error, s.error_change, error, dt)
    elif step % window == 0:
        s.window_error, s.error_change = error, error - s.window_error
    if s.i and s.speed == 0:
        s.error_sum = law.clip(s.error_sum + error * ticks, INTEGRAL_DIVISOR / (DUTY_PER_RADIAN * s.i))
    duty = law.feedback_duty(error, s.error_change, s.p, s.d * s.derivative_gain)
    duty += DUTY_PER_RADIAN * s.i * s.error_sum / INTEGRAL_DIVISOR
    s.demand = law.with_startup(duty, s.startup_duty, max(s.p, 1.0)) * s.powered
    duty = s.duty_override * s.powered if s.overridden else s.demand
    s.duty = law.clip(duty, s.duty_cap)

    supply = s.voltage / s.reference_voltage
    s.torque = supply * law.motor_torque(duty, s.duty_cap, s.torque_per_duty, s.duty_droop, s.torque_limit)
    back_emf = max(s.damping - s.coast_damping, 0.0) * speed * s.powered
    s.winding_current = (s.torque - back_emf) / s.torque_constant
    s.current = abs(s.duty * s.winding_current)
    drag = (s.damping if s.powered else s.coast_damping) + s.bearing_damping * s.hung_inertia
    loaded = law.loaded_friction(s.torque, load, s.drive_friction, s.load_friction)
    idle = s.friction + s.bearing_friction * s.hung_mass
    s.looseness = law.loosened(s.looseness, speed, s.stribeck_speed, s.breakaway_time, dt)
    bound = law.friction_bound(idle, loaded, s.looseness, s.breakaway, s.load_breakaway)
    torque = s.torque - law.stall_loss(s.torque, drag * speed, bound, supply * s.stall_torque)
    return torque - min(drag, s.armature / dt) * speed + s.torque_bias + s.extra_torque, bound


@njit(cache=True, nogil=True, error_model="numpy")
def step_servos(
    servos: Array,
    past_setpoints: Array,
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
    ticks, window = step_counts(dt)
    for robot in range(servos.shape[0]):
        drawn = 0.0
        for joint in range(servos.shape[1]):
            drawn += servos[robot, joint].current
        for joint in range(servos.shape[1]):
            dof = addresses[joint, DOF]
            motion = qpos[robot, addresses[joint, QPOS]], qvel[robot, dof], sensordata[robot, addresses[joint, LOAD]]
            applied[robot, dof], frictionloss[robot, dof] = step_servo(
                servos[robot, joint], past_setpoints[robot, joint], motion, drawn, (dt, ticks, window), quantised
            )
