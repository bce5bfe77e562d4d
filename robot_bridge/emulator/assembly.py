"""An emulated robot as its owner built it: which servos, how their horns sit, and what their EEPROM holds."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.calibration.files import read_calibration
from robot_bridge.calibration.model import MIDDLE, DuckConfig
from robot_bridge.emulator.encoder import SPEED_STEP, Encoder
from robot_bridge.emulator.hand_calibration import CalibratedJoint, calibrate_by_hand, calibrated_as, stops_of
from robot_bridge.emulator.motor_control import VELOCITY_MODE
from robot_bridge.emulator.options import Build, JointCalibration
from robot_bridge.emulator.servo import factory_memory
from robot_bridge.emulator.url import Setting
from robot_bridge.errors import InputError
from robot_bridge.profile.parameters import PARAMETERS
from robot_bridge.profile.profile import load_profile
from robot_bridge.profile.robot_params import RobotParams, random_params, typical_params
from robot_bridge.profile.variants import find_variant
from robot_bridge.robot.description import Joint, Robot
from robot_bridge.robot.settings import RADIANS_PER_COUNT
from robot_bridge.types import Array

ZERO_ERRORS = (-0.008, 0.012, 0.014, 0.008, -0.01, 0.0)  # Of the default arm's calibration by hand.
LARGEST_OFFSET = 1.25  # rad, of a Duck's horn
SEAM_MARGIN = 0.1  # rad that a Duck's owner leaves between a joint's range and the encoder's seam
# Up to which voltage, and ohms with the cables: a 5 V kit's adapter, a two-cell pack, and a 12 V brick.
SUPPLY_RESISTANCES = (6, 0.25), (9, 0.08), (math.inf, 0.15)
VOLTAGE_LIMITS = {7.4: 80, 12.0: 140}  # Max_Voltage_Limit, by the servo's rated voltage.
STS3250_MODEL = 2825
LEROBOT_GRIPPER = {reg.PROTECTION_CURRENT: 250, reg.OVERLOAD_TORQUE: 25}
LEADER_VARIANT, LEADER_SUPPLY = "sts3215-7.4v", 5.0
LEADER_VOLTAGE_LIMIT, LEADER_LIFT_ID = 120, 2  # Only the lift, which is geared as a follower's, has the usual 80.


class Fitting(NamedTuple):
    """One servo in its joint.

    Attributes:
        eeprom: Its saved registers.
        encoder: Its encoder, as its horn was fitted.
    """

    eeprom: bytearray
    encoder: Encoder


def build_params(robot: Robot, build: Build, settings: Sequence[Setting]) -> RobotParams:
    """The emulated robot's true parameters. Timed settings are checked, but not yet applied."""
    robot = _with_own_stops(robot, settings)
    if build.leader and not build.profile:
        defaults = {"variant": build.variant or LEADER_VARIANT, "supply": build.supply or LEADER_SUPPLY}
        build = build.model_copy(update=defaults)
    params = _measured_params(robot, build) if build.profile else typical_params(robot, build.variant, build.supply)
    if build.supply:
        params = params.changed("voltage", build.supply).changed("supply_resistance", _supply_resistance(build.supply))
    if build.seed is not None:
        params = random_params(params, build.seed)
    elif robot.kind == "arm" and not build.profile:
        params = params.changed("zero_offset", np.resize(ZERO_ERRORS, len(robot.joints)))
    for setting in settings:
        if setting.name in PARAMETERS:
            changed = params.changed(setting.name, setting.value, target=setting.target)  # This checks later ones too.
            params = changed if setting.start is None else params
    return params


def _with_own_stops(robot: Robot, settings: Sequence[Setting]) -> Robot:
    for setting in settings:
        if setting.name == "stop_span":
            joints = tuple(
                joint.model_copy(update={"stop_span": setting.value}) if setting.target in (None, joint.name) else joint
                for joint in robot.joints
            )
            robot = robot.model_copy(update={"joints": joints})
    return robot


def _measured_params(robot: Robot, build: Build) -> RobotParams:
    params = load_profile(build.profile or "").params()
    if params.robot.joint_names != robot.joint_names:
        raise InputError(
            f"{build.profile} is a profile of the {params.robot.title}, not of the {robot.title}.\n"
            f"Use sim://{params.robot.source}, or another profile."
        )
    if build.variant:
        raise InputError("a profile already says which servos the robot has.\nLeave out either variant or profile.")
    return replace(params, robot=robot)


def _supply_resistance(volts: float) -> float:
    return next(ohms for highest, ohms in SUPPLY_RESISTANCES if volts < highest)


def hard_stops(params: RobotParams) -> Array:
    """The hard stops, shape (joints, 2), in the model's radians. They lie off centre by each joint's `zero_offset`."""
    robot = params.robot
    if robot.kind != "arm":
        return robot.limits
    return np.array([stops_of(joint) for joint in robot.joints]) - params.servos["zero_offset"][:, None]


def duck_config(robot: Robot, build: Build) -> DuckConfig | None:
    """How a legged robot's horns and IMU sit, as its duck_config.json would say."""
    if robot.kind != "legged":
        if build.offsets:
            raise InputError(f"the {robot.title} keeps no offsets in a file.\nLeave out offsets.")
        return None
    offsets, upside_down = np.zeros(len(robot.joints)), build.imu_upside_down
    if build.offsets == "1":
        room = np.clip(np.pi - SEAM_MARGIN - np.abs(robot.limits).max(axis=1), 0, LARGEST_OFFSET)
        offsets = np.random.default_rng(build.seed or 0).uniform(-room, room)
    elif build.offsets and build.offsets != "0":
        calibration = read_calibration(build.offsets, robot)
        offsets = (calibration.zero - MIDDLE) * RADIANS_PER_COUNT
        upside_down |= bool(calibration.duck and calibration.duck.imu_upside_down)
    by_name = dict(zip(robot.joint_names, offsets.tolist(), strict=True))
    return DuckConfig(joints_offsets=by_name, imu_upside_down=upside_down)


def fit_servos(
    params: RobotParams, build: Build, settings: Sequence[Setting], offsets: dict[str, float] | None
) -> list[Fitting]:
    """The servo of each joint. `offsets` are a Duck's, in rad."""
    robot, fittings = params.robot, []
    calibrated = _arms_calibration(robot, build, settings) if robot.kind == "arm" else []
    for index, joint in enumerate(robot.joints):
        values = _as_made(params, index) | {reg.ID: joint.id}
        if build.leader and joint.id != LEADER_LIFT_ID:
            values[reg.MAX_VOLTAGE_LIMIT] = LEADER_VOLTAGE_LIMIT
        if build.settings == "usual":
            values[reg.MAXIMUM_ACCELERATION] = joint.settings.acceleration
        if build.settings == "usual" and not build.leader:
            values |= _as_configured(joint, robot)
        if robot.kind == "arm":
            sweep, zero = calibrated[index]
            mount = zero + sweep.homing_offset
            if build.calibrated:
                values |= dict(
                    zip((reg.HOMING_OFFSET, reg.MIN_POSITION_LIMIT, reg.MAX_POSITION_LIMIT), sweep, strict=True)
                )
        else:
            mount = MIDDLE + reg.HOMING_OFFSET.default + round((offsets or {}).get(joint.name, 0) / RADIANS_PER_COUNT)
        fittings.append(Fitting(_eeprom(values), Encoder(mount, joint.direction)))
    return fittings


def _arms_calibration(robot: Robot, build: Build, settings: Sequence[Setting]) -> list[CalibratedJoint]:
    """A profile's arm keeps the calibration that its zeros were measured under, unless a setting asks for another."""
    asks_for_another = {"seed", "calibration", *JointCalibration.model_fields} & {setting.name for setting in settings}
    stored = load_profile(build.profile).calibration if build.profile and not asks_for_another else None
    return (calibrated_as(stored) if stored else []) or calibrate_by_hand(robot, build, settings)


def fit_wheels(params: RobotParams, count: int) -> list[Fitting]:
    """Servos in velocity mode on the IDs after an arm's, as LeRobot sets up a LeKiwi's wheels."""
    first_id = max(params.robot.ids) + 1
    values = _as_made(params, 0) | {reg.OPERATING_MODE: VELOCITY_MODE, reg.HOMING_OFFSET: 0}
    return [Fitting(_eeprom(values | {reg.ID: first_id + wheel}), Encoder(MIDDLE, 1)) for wheel in range(count)]


def _eeprom(values: dict[reg.Register, int]) -> bytearray:
    eeprom = factory_memory()
    for register, value in values.items():
        eeprom[register.span] = register.encode(value)
    return eeprom


def _as_made(params: RobotParams, index: int) -> dict[reg.Register, int]:
    top_speed = round(params.servos["speed_limit"][index] / SPEED_STEP)
    return {
        reg.MODEL_NUMBER: STS3250_MODEL if params.variant == "sts3250" else reg.MODEL_NUMBER.default,
        reg.MAX_VOLTAGE_LIMIT: VOLTAGE_LIMITS[find_variant(params.variant).rated_voltage],
        reg.MAXIMUM_VELOCITY: min(top_speed, 254),
    }


def _as_configured(joint: Joint, robot: Robot) -> dict[reg.Register, int]:
    """By LeRobot on connecting, or by the Duck's one-time setup, which leaves P at the factory's."""
    settings = joint.settings
    return {
        reg.P_GAIN: reg.P_GAIN.default if robot.kind == "legged" else settings.p,
        reg.I_GAIN: settings.i,
        reg.D_GAIN: settings.d,
        reg.MAX_TORQUE_LIMIT: settings.duty_cap,
        **(LEROBOT_GRIPPER if joint.gripper else {}),
    }
