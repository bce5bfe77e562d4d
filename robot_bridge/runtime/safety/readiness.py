"""What must hold before any torque."""

from typing import NamedTuple

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.bus.packets import Status
from robot_bridge.bus.shared_ids import sample_replies, shared_among
from robot_bridge.calibration.checks import recalibration
from robot_bridge.calibration.lookup import looks_like_a_leaders
from robot_bridge.calibration.model import LAST_COUNT
from robot_bridge.robot.leader import Role, leader_refusal, role_of
from robot_bridge.robot.sensors import SensorReading, Sensors
from robot_bridge.robot.state import has_fallen
from robot_bridge.robot.supply import flat_battery
from robot_bridge.runtime.control_cycle import NO_SENSORS
from robot_bridge.runtime.safety.monitors import IMU_STALE, Thresholds, dead_sensors
from robot_bridge.runtime.safety.stops import Reason, Stop, named
from robot_bridge.runtime.servos import Servos
from robot_bridge.types import Array

SAMPLES, MOST_SAMPLES, SAMPLE_PERIOD = 9, 120, 0.018  # Outlasts a glitch, and shows a frozen IMU.
GLITCH, GLITCHY_SAMPLES = 10, 27  # °C between two samples; a servo that glitches often could outvote fewer.
STILL = 0.1  # rad/s
PAST_CALIBRATION = 0.25  # rad: a sweep by hand stops a little short of the ends.
SITTING_TURN = 0.3  # rad from home. A joint whose rest is further than this folds as a walker sits.
FOLDED = 0.9  # Of the way from home to rest. A hip that only dangles gets three quarters of it.
PAST_MODEL = 0.45  # rad: a robot's own stops lie a little beyond its model's.


class RestingReadings(NamedTuple):
    """Each servo's voltage and temperature with glitches taken out, and the sensors' last reading."""

    voltage: Array
    temperature: Array
    sensed: SensorReading


def survey(servos: Servos, sensors: Sensors | None) -> RestingReadings:
    """Read the robot for a moment, and a limp arm until it lies still. Then refresh `servos.found`."""
    transport, readings, sensed, needed = servos.bus.transport, [], NO_SENSORS, SAMPLES
    for count in range(1, MOST_SAMPLES):
        readings.append(reading := servos.read_every_joint())
        sensed = sensors.read(reading.t) if sensors else NO_SENSORS
        is_sinking = servos.robot.kind == "arm" and (np.abs(reading.speed) > STILL).any() and not reading.duty.any()
        if np.abs(reading.temperature - readings[0].temperature).max() > GLITCH:
            needed = GLITCHY_SAMPLES
        if count >= needed and not is_sinking:
            break
        transport.sleep_until(reading.t + SAMPLE_PERIOD)
    servos.survey()
    voltage, temperature = np.median([(r.voltage, r.temperature) for r in readings[-needed:]], axis=0)
    return RestingReadings(voltage, temperature, sensed)


def require_ready(servos: Servos, found: RestingReadings, thresholds: Thresholds, allow_leader: bool = False) -> None:
    """Raise Stop unless torque may go on. With `allow_leader`, it may on an arm that looks like a leader."""
    _require_sound_servos(servos)
    _require_supply(servos, found.voltage, thresholds)
    if not allow_leader:
        _require_no_leader(servos)
    if (hot := found.temperature >= thresholds.hottest).any():
        raise Stop(
            Reason.OVERHEAT,
            f"{named(servos.robot, hot)} is at {found.temperature.max():.0f} °C, too hot to start.\n"
            f"Let it cool with its torque off: {servos.command('release')}",
        )
    _require_sensors(servos, found.sensed)
    _require_within_range(servos)
    _require_not_sitting(servos)


def require_own_ids(servos: Servos) -> None:
    """Two servos on one ID both obey, so the one that we did not hear would leap. Raises Stop."""
    bus, ids = servos.bus, servos.ids
    worst, best = max(ids, key=bus.misses.__getitem__), min(ids, key=bus.misses.__getitem__)
    stats_by_id = {servo: sample_replies(bus, servo) for servo in {worst, best} if bus.misses[worst]}
    if shared := shared_among(stats_by_id, none_missing=True):
        raise Stop(
            Reason.REFUSED,
            f"{named(servos.robot, np.isin(ids, shared))} answers as if two servos shared its ID.\n"
            f"Run: {servos.command('doctor')}",
        )


def _require_no_leader(servos: Servos) -> None:
    robot, source = servos.robot, servos.calibration.source
    if role_of(robot, servos.found) is Role.LEADER:
        raise Stop(Reason.REFUSED, leader_refusal(robot))
    if robot.has_leader and looks_like_a_leaders(source):
        raise Stop(Reason.REFUSED, leader_refusal(robot, f"its servos hold the calibration in {source}"))


def _require_sensors(servos: Servos, sensed: SensorReading) -> None:
    for stop in dead_sensors(sensed):
        raise stop
    if sensed.imu_age > IMU_STALE:
        raise Stop(Reason.IMU, f"the IMU is silent or frozen.\nCheck its wires, then run: {servos.command('doctor')}")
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
        (np.array([reg.runs_away(memory) for memory in servos.found]), "would run away: its Phase is wrong"),
        (servos.register(reg.MAX_TORQUE_LIMIT) == 0, "has a Max_Torque_Limit of 0"),
    ):
        if faulty.any():
            raise Stop(Reason.REFUSED, f"{named(servos.robot, faulty)} {fault}.\nRun: {servos.command('doctor')}")


def _require_supply(servos: Servos, voltage: Array, thresholds: Thresholds) -> None:
    robot, ratings = servos.robot, servos.ratings
    joint = int((voltage - [rating.highest for rating in ratings]).argmax())
    if voltage[joint] > ratings[joint].highest:
        raise Stop(Reason.OVERVOLTAGE, f"{named(robot, [joint])}: {ratings[joint].fault(voltage[joint])}")
    best_fed = int(voltage.argmax())
    if fault := ratings[best_fed].fault(voltage[best_fed]) or flat_battery(thresholds.cells, float(np.median(voltage))):
        raise Stop(Reason.FLAT_BATTERY, fault)
    if voltage.max() < thresholds.lowest_voltage:
        raise Stop(
            Reason.FLAT_BATTERY,
            f"the supply gives {voltage.max():.1f} V, and the {robot.title} needs at least "
            f"{thresholds.lowest_voltage:.1f} V.\nCharge the battery, or check the supply.",
        )


def _require_within_range(servos: Servos) -> None:
    robot, calibration = servos.robot, servos.calibration
    angles = _found_angles(servos)
    ranges = [(calibration.travel, PAST_CALIBRATION)]
    if robot.kind != "arm":
        ranges.append((robot.limits, PAST_MODEL))
    for bounds, tolerance in ranges:
        excess = np.abs(angles - angles.clip(*bounds.T))
        if excess.max() > tolerance:
            joint = int(excess.argmax())
            low, high = np.degrees(bounds[joint])
            raise Stop(
                Reason.REFUSED,
                f"{named(robot, [joint])} reads {np.degrees(angles[joint]):.0f}°, far outside its range of {low:.0f}° "
                f"to {high:.0f}°.\nIf it really is there, move it back by hand. If not, the calibration from "
                f"{calibration.source} is wrong. Run: {recalibration(robot, [robot.joints[joint]], servos.bus.port)}",
            )


def _require_not_sitting(servos: Servos) -> None:
    """A biped that straightens its legs while it sits only rolls onto its back."""
    robot = servos.robot
    way = robot.rest - robot.home
    if len(robot.foot_geoms) != 2 or not (folding := np.abs(way) > SITTING_TURN).any():
        return
    if np.median((_found_angles(servos) - robot.home)[folding] / way[folding]) > FOLDED:
        advice = "Make it limp if it is not, lift it, and bend its legs by hand until it could stand."
        raise Stop(Reason.REFUSED, f"the {robot.title} is folded up as it sits, and cannot rise by itself.\n{advice}")


def _found_angles(servos: Servos) -> Array:
    return servos.calibration.to_radians(servos.register(reg.PRESENT_POSITION) & LAST_COUNT)
