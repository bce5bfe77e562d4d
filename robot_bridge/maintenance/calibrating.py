"""`calibrate`: what each servo should hold, and putting it there."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import Bus
from robot_bridge.bus.errors import NoReplyError
from robot_bridge.bus.registers import Register
from robot_bridge.bus.torque_off import make_limp
from robot_bridge.calibration.files import read_calibration, read_calibration_json
from robot_bridge.calibration.lookup import SWEEP_REGISTERS, looks_like_a_leaders, sweep_in
from robot_bridge.calibration.model import Calibration, CalibrationError, Sweep
from robot_bridge.errors import BridgeError, InputError
from robot_bridge.files import fresh_path, validated
from robot_bridge.maintenance import eeprom
from robot_bridge.maintenance.calibration_findings import misplaced
from robot_bridge.maintenance.measuring import wrapped
from robot_bridge.maintenance.scan import USUAL_BAUD, Address
from robot_bridge.maintenance.survey import survey
from robot_bridge.maintenance.wiring_checks import shared_ids
from robot_bridge.robot.description import Robot
from robot_bridge.robot.supply import supply_fault
from robot_bridge.types import StrPath

CALIBRATED = (reg.OPERATING_MODE, reg.PHASE, *SWEEP_REGISTERS)
SAME_STOPS = 300  # Counts: 26 degrees, more than a careless sweep is off.

Values = dict[int, dict[Register, int]]
"""By servo ID."""


def sound_memories(bus: Bus, robot: Robot) -> dict[int, bytes]:
    """Each servo's memory, once all are known to be present, distinct and properly supplied."""
    servos = survey(bus, [Address(servo, USUAL_BAUD) for servo in bus.present(robot.ids)], robot)
    if shared := shared_ids(servos, robot):
        raise BridgeError(f"two or more servos share ID {shared[0]}.\nNumber them first: robot-bridge setup")
    if missing := sorted(set(robot.ids) - {servo.id for servo in servos}):
        raise NoReplyError(missing)
    for servo in servos:
        if servo[reg.MODEL_NUMBER] not in reg.STS_MODELS:
            raise BridgeError(f"{servo} is not an STS3215 or STS3250.\nRun: robot-bridge doctor")
        if fault := supply_fault(servo.voltage, servo.voltage_limit):
            raise BridgeError(f"{servo}: {fault}")
    return {servo.id: servo.memory for servo in servos}


def require_limp(bus: Bus, robot: Robot) -> None:
    if still_on := make_limp(bus, robot.ids):
        raise NoReplyError(still_on)


def wanted_values(memories: Mapping[int, bytes], sweeps: Sequence[Sweep] | None) -> Values:
    """Position mode and single-turn feedback, and for an arm its sweeps. A Duck's offsets stay out of its servos."""
    values = {
        servo: {reg.OPERATING_MODE: 0, reg.PHASE: reg.PHASE.get(memory) & ~reg.MULTI_TURN_BIT}
        for servo, memory in memories.items()
    }
    for servo, sweep in zip(values, sweeps or (), strict=False):
        values[servo] |= dict(zip(SWEEP_REGISTERS, sweep, strict=True))
    return values


def store(bus: Bus, memories: Mapping[int, bytes], values: Values) -> tuple[Path | None, list[int]]:
    """Save what differs to limp servos. Returns the backup, if there was anything to save, and the IDs changed."""
    changes = {servo: eeprom.differences(memories[servo], wanted) for servo, wanted in values.items()}
    changed = [servo for servo in changes if changes[servo]]
    backup = eeprom.back_up(memories, fresh_path("eeprom-backup", ".json")) if changed else None
    try:
        for servo in changed:
            eeprom.save(bus, servo, changes[servo])
            bus.reset_state(servo)  # A turn counted under the old offset would make the next goal a full turn away.
    except (BridgeError, KeyboardInterrupt) as error:
        raise BridgeError(
            f"saving stopped part of the way: {str(error).partition(chr(10))[0] or 'interrupted.'}\n"
            f"Run calibrate again, or go back with: robot-bridge calibrate --restore {backup}"
        ) from None
    bus.set(list(memories), reg.LOCK, 1)
    return backup, changed


def enter_position_mode(bus: Bus, memories: Mapping[int, bytes]) -> None:
    """Before measuring, because in other modes a reading may leave out the homing offset."""
    store(bus, memories, {servo: {reg.OPERATING_MODE: 0} for servo in memories})


def values_to_restore(path: StrPath, robot: Robot, memories: Mapping[int, bytes], force: bool) -> Values:
    """From one of our backups or a LeRobot file."""
    content = read_calibration_json(path)
    if "eeprom" in content:
        return _from_backup(validated(eeprom.Backup, content, path, "EEPROM backup"), path, memories)
    if robot.kind != "arm":
        raise InputError(
            f"the {robot.title}'s servos hold no calibration, so there is nothing to restore.\n"
            "Pass its duck_config.json to other commands with --calibration, or keep it in your home folder."
        )
    calibration = read_calibration(path, robot)
    if not force:
        _require_own(calibration, memories)
    return wanted_values(memories, calibration.sweeps)


def _from_backup(backup: eeprom.Backup, path: StrPath, memories: Mapping[int, bytes]) -> Values:
    try:
        values = {servo: {r: backup.eeprom[servo][r.name] for r in CALIBRATED} for servo in memories}
        for held in values.values():
            for register, value in held.items():
                register.encode(value)
    except (KeyError, ValueError):
        raise InputError(f"{path} is not a whole backup of this robot.\nUse one that calibrate wrote for it.") from None
    return values


def _require_own(calibration: Calibration, memories: Mapping[int, bytes]) -> None:
    """With another arm's offsets, the pose that this arm is in would lie beyond its stops."""
    counts = [
        reg.PRESENT_POSITION.get(memory) + reg.HOMING_OFFSET.get(memory) - sweep.homing_offset
        for memory, sweep in zip(memories.values(), calibration.sweeps or (), strict=True)
    ]
    reasons = [f"with it, {fault}" for fault in misplaced(calibration, counts).values()]
    if moved := _stops_elsewhere(calibration, memories):
        reasons.append(f"it puts the stops of {', '.join(moved)} far from where the servos' calibration has them")
    if looks_like_a_leaders(calibration.source):
        reasons.insert(0, "it is named as a leader's")
    if reasons:
        raise CalibrationError(
            f"{calibration.source} seems to be another arm's: {'; '.join(reasons[:3])}. Nothing was saved.\n"
            "Find this arm's file, or run calibrate without --restore. If it is this arm's, add --force.",
            "calibration_mismatch",
        )


def _stops_elsewhere(calibration: Calibration, memories: Mapping[int, bytes]) -> list[str]:
    """Two calibrations of one arm find the same stops. The servos' own is a witness only if it fits the pose."""
    robot, held = calibration.robot, [sweep_in(memory) for memory in memories.values()]
    positions = [reg.PRESENT_POSITION.get(memory) for memory in memories.values()]
    if misplaced(Calibration.from_sweeps(robot, held, "the servos"), positions):
        return []

    def raw_middle(sweep: Sweep) -> int:
        return sweep.homing_offset + (sweep.range_min + sweep.range_max) // 2

    return [
        joint.name
        for joint, ours, filed in zip(robot.joints, held, calibration.sweeps or (), strict=True)
        if ours.is_swept and filed.is_swept and abs(wrapped(raw_middle(ours) - raw_middle(filed))) > SAME_STOPS
    ]


def seam_warnings(robot: Robot, offsets: Mapping[str, float]) -> tuple[str, ...]:
    """A servo never crosses its encoder's seam, so a horn fitted far from zero costs its joint some range."""
    lost = np.abs(Calibration.from_offsets(robot, offsets).limits - robot.limits).max(axis=1)
    return tuple(
        f"{name} loses {np.degrees(angle):.0f}° of its range to the encoder's seam. Refit its horn nearer to zero."
        for name, angle in zip(robot.joint_names, lost, strict=True)
        if angle > np.radians(1)
    )
