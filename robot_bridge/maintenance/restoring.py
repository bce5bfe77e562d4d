"""Taking a calibration from a backup or a LeRobot file, unless it is another arm's."""

from collections.abc import Mapping

from robot_bridge.bus import registers as reg
from robot_bridge.calibration.files import read_calibration, read_calibration_json
from robot_bridge.calibration.lookup import SWEEP_REGISTERS, looks_like_a_leaders, sweep_in
from robot_bridge.calibration.model import Calibration, CalibrationError, Sweep, wrapped
from robot_bridge.errors import InputError
from robot_bridge.files import validated
from robot_bridge.maintenance import eeprom
from robot_bridge.maintenance.calibrating import Values, wanted_values
from robot_bridge.maintenance.calibration_findings import misplaced
from robot_bridge.robot.description import Robot
from robot_bridge.robot.leader import Role, role_of
from robot_bridge.types import StrPath

CALIBRATED = (reg.OPERATING_MODE, reg.PHASE, *SWEEP_REGISTERS)
SAME_STOPS = 300  # Counts: 26 degrees, more than a careless sweep is off.
MOST_REASONS = 3


def values_to_restore(path: StrPath, robot: Robot, memories: Mapping[int, bytes], force: bool, port: str) -> Values:
    """What each servo should hold. `force` takes a LeRobot file that seems to be another arm's."""
    content = read_calibration_json(path)
    if "eeprom" in content:
        return _from_backup(validated(eeprom.Backup, content, path, "EEPROM backup"), path, memories)
    if robot.kind != "arm":
        raise InputError(
            f"the {robot.title}'s servos hold no calibration, so there is nothing to restore.\n"
            "Pass its duck_config.json to other commands as `calibration`, or keep it in your home folder."
        )
    calibration = read_calibration(path, robot, port=port)
    if not force:
        _require_own(calibration, memories)
    return wanted_values(memories, calibration.sweeps or ())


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
    is_leader = role_of(calibration.robot, list(memories.values())) is Role.LEADER
    if looks_like_a_leaders(calibration.source) and not is_leader:
        reasons.insert(0, "it is named as a leader's")
    if reasons:
        raise CalibrationError(
            f"{calibration.source} seems to be another arm's: {'; '.join(reasons[:MOST_REASONS])}. Nothing was saved.\n"
            "Find this arm's file, or calibrate without `restore`. If it is this arm's, add `force=True`.",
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
