"""What must hold before any torque."""

from collections.abc import Sized
from typing import NamedTuple

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.bus.frames import Status
from robot_bridge.bus.shared_ids import listen, shared_among
from robot_bridge.calibration.model import LAST_COUNT
from robot_bridge.errors import InputError
from robot_bridge.profile.parameters import WORLD_PARAMETERS
from robot_bridge.robot.connection import Connection
from robot_bridge.robot.sensors import SensorReading, Sensors
from robot_bridge.robot.state import has_fallen
from robot_bridge.robot.supply import highest_voltage, supply_fault
from robot_bridge.runtime.control_cycle import NO_SENSORS
from robot_bridge.runtime.safety.monitors import IMU_STALE, Thresholds
from robot_bridge.runtime.safety.stops import Reason, Stop, named
from robot_bridge.runtime.servos import Servos
from robot_bridge.types import Array

SAMPLES, MOST_SAMPLES, SAMPLE_PERIOD = 9, 120, 0.018  # Outlasts a glitch, and shows a frozen IMU.
BYTES_PER_TICK, BYTES_PER_JOINT = 16, 21  # Of one read and one write.
HEAVIEST = WORLD_PARAMETERS["payload"].highest
STILL = 0.1  # rad/s
PAST_CALIBRATION = 0.25  # rad: a sweep by hand stops a little short of the ends.
PAST_MODEL = 0.45  # rad: a robot's own stops lie a little beyond its model's.


class Survey(NamedTuple):
    """Each servo's voltage and temperature with glitches taken out, and the sensors' last reading."""

    voltage: Array
    temperature: Array
    sensed: SensorReading


def require_options(connection: Connection, rate: float, settings: Sized | None, payload: float) -> None:
    """Raises InputError."""
    joints = len(connection.robot.joints)
    fastest = 1 / connection.driver.wire_time(BYTES_PER_TICK + BYTES_PER_JOINT * joints)
    if not 1 <= rate <= fastest:
        raise InputError(f"the rate cannot be {rate:g} Hz.\nThe bus to {joints} servos allows 1 to {fastest:.0f} Hz.")
    if settings and len(settings) != joints:
        raise InputError(f"there are settings for {len(settings)} servos.\nGive one for each of the {joints} joints.")
    if not 0 <= payload <= HEAVIEST:
        raise InputError(f"the payload cannot be {payload:g} kg.\nGive 0 to {HEAVIEST:g} kg: a 40 g camera is 0.04.")


def survey(servos: Servos, sensors: Sensors | None) -> Survey:
    """Read the robot for a moment, and a limp arm until it lies still. Then refresh `servos.found`."""
    transport, readings, sensed = servos.bus.transport, [], NO_SENSORS
    for count in range(1, MOST_SAMPLES):
        readings.append(reading := servos.read_every_joint())
        sensed = sensors.read(reading.t) if sensors else NO_SENSORS
        is_sinking = servos.robot.kind == "arm" and (np.abs(reading.speed) > STILL).any() and not reading.duty.any()
        if count >= SAMPLES and not is_sinking:
            break
        transport.sleep_until(reading.t + SAMPLE_PERIOD)
    servos.survey()
    voltage, temperature = np.median([(r.voltage, r.temperature) for r in readings[-SAMPLES:]], axis=0)
    return Survey(voltage, temperature, sensed)


def require_ready(servos: Servos, found: Survey, thresholds: Thresholds) -> None:
    """Raises Stop."""
    _require_sound_servos(servos)
    _require_supply(servos, found.voltage, thresholds)
    if (hot := found.temperature >= thresholds.hottest).any():
        raise Stop(
            Reason.OVERHEAT,
            f"{named(servos.robot, hot)} is at {found.temperature.max():.0f} °C, too hot to start.\n"
            "Let it cool with its torque off: robot-bridge release",
        )
    _require_upright(found.sensed)
    _require_within_range(servos)


def require_own_ids(servos: Servos) -> None:
    """Two servos on one ID both obey, so the one that we did not hear would leap. Raises Stop."""
    bus, ids = servos.bus, servos.ids
    worst, best = max(ids, key=bus.misses.__getitem__), min(ids, key=bus.misses.__getitem__)
    hearings = {servo: listen(bus, servo) for servo in {worst, best} if bus.misses[worst]}
    if shared := shared_among(hearings, none_missing=True):
        raise Stop(
            Reason.REFUSED,
            f"{named(servos.robot, np.isin(ids, shared))} answers as if two servos shared its ID.\n"
            "Run: robot-bridge doctor",
        )


def _require_upright(sensed: SensorReading) -> None:
    if sensed.imu_age > IMU_STALE:
        raise Stop(Reason.IMU, "the IMU is silent or frozen.\nCheck its wires, then run: robot-bridge doctor")
    if sensed.gravity is not None and has_fallen(sensed.gravity):
        raise Stop(
            Reason.FALLEN,
            "the IMU says that the robot is lying down.\n"
            "Stand it up. If it is upright, correct imu_upside_down in its duck_config.json.",
        )


def _require_sound_servos(servos: Servos) -> None:
    mode = servos.register(reg.OPERATING_MODE)
    for faulty, fault in (
        (~np.isin(servos.register(reg.MODEL_NUMBER), reg.STS_MODELS), "is not an STS3215 or STS3250"),
        (servos.register(reg.STATUS) & Status.ENCODER > 0, "cannot read its encoder"),
        (servos.was_powered & (mode != 0), "is running in a mode other than position control"),
        (np.bitwise_count(servos.register(reg.PHASE) & reg.POLARITY_BITS) == 1, "would run away: its Phase is wrong"),
        (servos.register(reg.MAX_TORQUE_LIMIT) == 0, "has a Max_Torque_Limit of 0"),
    ):
        if faulty.any():
            raise Stop(Reason.REFUSED, f"{named(servos.robot, faulty)} {fault}.\nRun: robot-bridge doctor")


def _require_supply(servos: Servos, voltage: Array, thresholds: Thresholds) -> None:
    robot, limits = servos.robot, servos.register(reg.MAX_VOLTAGE_LIMIT) / 10
    joint = int((voltage - limits).argmax())
    if voltage[joint] > highest_voltage(limits[joint]):
        raise Stop(Reason.OVERVOLTAGE, f"{named(robot, [joint])}: {supply_fault(voltage[joint], limits[joint])}")
    if fault := supply_fault(voltage.max(), limits.max()):
        raise Stop(Reason.FLAT_BATTERY, fault)
    if voltage.max() < thresholds.lowest_voltage:
        raise Stop(
            Reason.FLAT_BATTERY,
            f"the supply gives {voltage.max():.1f} V, and the {robot.title} needs at least "
            f"{thresholds.lowest_voltage:.1f} V.\nCharge the battery, or check the supply.",
        )


def _require_within_range(servos: Servos) -> None:
    robot, calibration = servos.robot, servos.calibration
    angles = calibration.to_radians(servos.register(reg.PRESENT_POSITION) & LAST_COUNT)
    ranges = [(calibration.travel, PAST_CALIBRATION)] + [(robot.limits, PAST_MODEL)] * (robot.kind != "arm")
    for bounds, tolerance in ranges:
        excess = np.abs(angles - angles.clip(*bounds.T))
        if excess.max() > tolerance:
            joint = int(excess.argmax())
            low, high = np.degrees(bounds[joint])
            raise Stop(
                Reason.REFUSED,
                f"{named(robot, [joint])} reads {np.degrees(angles[joint]):.0f}°, far outside its range of {low:.0f}° "
                f"to {high:.0f}°.\nIf it really is there, move it back by hand. If not, the calibration from "
                f"{calibration.source} is wrong: run robot-bridge calibrate",
            )
