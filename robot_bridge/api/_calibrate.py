"""`calibrate`: zero and range a robot's joints by hand."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from robot_bridge.api._ports import PortLike, connect
from robot_bridge.api._prompts import hands_for
from robot_bridge.bus import registers as reg
from robot_bridge.calibration.checks import checked
from robot_bridge.calibration.files import duck_offsets, duck_text, lerobot_text, read_calibration_json
from robot_bridge.calibration.lookup import duck_config_path, read_sweeps, sweep_in
from robot_bridge.calibration.model import CalibrationError
from robot_bridge.errors import InputError
from robot_bridge.maintenance import calibrating, eeprom, preflight
from robot_bridge.maintenance.guide import Guide
from robot_bridge.maintenance.measuring import align_joints, sweep_arm
from robot_bridge.maintenance.restoring import values_to_restore
from robot_bridge.outputs import require_free, results_folder, write_result
from robot_bridge.robot.connection import Connection
from robot_bridge.robot.description import Joint, Robot
from robot_bridge.robot.model_check import check_model
from robot_bridge.runtime.consent import require_consent
from robot_bridge.types import Confirm, StrPath

logger = logging.getLogger(__name__)


class CalibrateResult(BaseModel):
    """What `calibrate` measured, and where it went."""

    robot: str
    measured: list[str] = Field(description="The joints that were calibrated; the others are as they were")
    file: Path | None = Field(description="For LeRobot or the Duck's runtime; none when restoring")
    backup: Path | None = Field(description="Of the EEPROM as it was, if anything was saved")
    undo_command: str | None = Field(description="What loads that backup again")
    changed: list[int] = Field(description="The IDs of the servos that were written to")
    joints: dict[str, dict[str, int | float]] = Field(description="An arm's sweeps in counts, or offsets in rad")
    warnings: list[str]


class _Measurement(NamedTuple):
    """What is to be saved to the servos, and what to a file."""

    values: calibrating.Values
    file_name: str = ""
    text: str = ""
    warnings: tuple[str, ...] = ()
    offsets: dict[str, float] | None = None


def calibrate(
    port: PortLike = None,
    robot: StrPath | Robot | None = None,
    *,
    joints: Sequence[str] | None = None,
    all_joints: bool = False,
    out: StrPath | Literal[False] | None = None,
    overwrite: bool = False,
    restore: StrPath | None = None,
    force: bool = False,
    guide: Guide | None = None,
    confirm: Confirm | None = None,
) -> CalibrateResult:
    """Zero and range the joints while a person moves the limp robot. The result is saved at the end.

    An arm's calibration goes into its servos and a LeRobot file, and a Duck's into a duck_config.json. Before any
    servo is written to, its EEPROM is backed up in ./out.

    Args:
        port: A serial port or a sim:// URL. The default is the one attached adapter.
        robot: A built-in robot's name or a TOML file. The default is the robot whose IDs answer.
        joints: Calibrate only these, and leave the others as they are. The default is the joints of an arm that are
            at fault, or every joint if none is.
        all_joints: Calibrate every joint, even if only some are at fault.
        out: The file to write, or False for none. The default is a new one in ./out.
        overwrite: Let `out` replace a file.
        restore: Load this LeRobot file or backup into the servos, in place of measuring.
        force: Restore a file that seems to be another arm's.
        guide: Asks a person for each step. A real robot needs one.
        confirm: Asked before a real robot goes limp or is written to.
    """
    _check_options(joints, all_joints, out, overwrite, restore)
    with connect(port, robot) as connection:
        bus, described = connection.driver, connection.robot
        check_model(described)
        memories = preflight.sound_memories(bus, described)
        chosen: list[Joint] = []
        if restore:
            measured = _Measurement(values_to_restore(restore, described, memories, force, bus.port))
            _go_limp(connection, memories, described.joints, confirm)
        else:
            hands, chosen = hands_for(connection, guide), _chosen_joints(described, memories, joints, all_joints)
            earlier = {} if described.kind == "arm" else _earlier_config(connection, chosen, out)
            _go_limp(connection, memories, chosen, confirm)
            calibrating.enter_position_mode(bus, described, memories, chosen)
            if described.kind == "arm":
                measured = _sweep(connection, memories, chosen, hands)
            else:
                measured = _align(connection, memories, chosen, hands, earlier)
        file = None if restore or out is False else _write(measured, out, overwrite)
        backup, changed = calibrating.store(bus, described, memories, measured.values)
        sweeps = dict(zip(described.joint_names, read_sweeps(bus, described), strict=True))
    offsets = measured.offsets
    return CalibrateResult(
        robot=described.name,
        measured=[joint.name for joint in chosen],
        file=file,
        backup=backup,
        undo_command=described.command("calibrate", "--restore", backup, port=bus.port) if backup else None,
        changed=changed,
        joints={name: {"offset": offsets[name]} if offsets else sweep._asdict() for name, sweep in sweeps.items()},
        warnings=list(measured.warnings),
    )


def _check_options(
    joints: Sequence[str] | None,
    all_joints: bool,
    out: StrPath | Literal[False] | None,
    overwrite: bool,
    restore: StrPath | None,
) -> None:
    if restore and (out or joints):
        raise InputError("restoring loads a whole file, and writes none.\nLeave out `out` and `joints`.")
    if joints and all_joints:
        raise InputError("`joints` and `all_joints=True` contradict each other.\nLeave one out.")
    eeprom.require_room_for_backup()
    if out:
        require_free([out], overwrite)


def _chosen_joints(
    robot: Robot, memories: dict[int, bytes], names: Sequence[str] | None, all_joints: bool
) -> list[Joint]:
    if names:
        named = [robot.joint_named(name) for name in ([names] if isinstance(names, str) else names)]
        return [joint for joint in robot.joints if joint in named]
    if robot.kind == "arm" and not all_joints and (at_fault := calibrating.joints_at_fault(robot, memories)):
        logger.info(
            "At fault: %s. The other joints are sound and are left as they are, unless you add `all_joints=True`.",
            ", ".join(joint.name for joint in at_fault),
        )
        return at_fault
    return list(robot.joints)


def _go_limp(
    connection: Connection, memories: dict[int, bytes], joints: Sequence[Joint], confirm: Confirm | None
) -> None:
    robot, sentences = connection.robot, []
    if any(reg.TORQUE_ENABLE.get(memory) for memory in memories.values()):
        sentences.append(f"The {robot.title} will go limp, so support it.")
    if robot.kind == "arm":
        which = "every joint" if len(joints) == len(robot.joints) else ", ".join(joint.name for joint in joints)
        sentences.append(f"The calibration of {which} will be backed up, and then replaced in the servos.")
    if sentences:
        require_consent(connection, confirm, " ".join(sentences))
    preflight.require_limp(connection.driver, robot)


def _sweep(connection: Connection, memories: dict[int, bytes], joints: list[Joint], hands: Guide) -> _Measurement:
    robot, chosen = connection.robot, {joint.id: memories[joint.id] for joint in joints}
    swept = sweep_arm(connection.driver, joints, memories, hands)
    by_id = {servo: sweep_in(memory) for servo, memory in memories.items()} | dict(zip(chosen, swept, strict=True))
    sweeps = [by_id[servo] for servo in robot.ids]
    try:
        warnings = checked(robot, sweeps, "its servos", connection.name).warnings
    except CalibrationError as error:  # A joint that was left out is still at fault.
        warnings = (str(error),)
    values = calibrating.wanted_values(chosen, swept)
    return _Measurement(values, f"{Path(robot.source).stem}.json", lerobot_text(robot, sweeps), warnings)


def _align(
    connection: Connection, memories: dict[int, bytes], joints: list[Joint], hands: Guide, earlier: dict[str, Any]
) -> _Measurement:
    robot = connection.robot
    kept = earlier["joints_offsets"] if len(joints) < len(robot.joints) else {}
    offsets = kept | align_joints(connection.driver, joints, hands)
    values = calibrating.wanted_values({joint.id: memories[joint.id] for joint in joints})
    warnings = calibrating.seam_warnings(robot, offsets)
    return _Measurement(values, "duck_config.json", duck_text(offsets, earlier), warnings, offsets)


def _earlier_config(
    connection: Connection, joints: list[Joint], out: StrPath | Literal[False] | None
) -> dict[str, Any]:
    """The owner's other settings, and the offsets of the joints that are left out, which the new file keeps."""
    robot, candidates = connection.robot, (out, None if connection.simulation else duck_config_path())
    path = next((path for path in candidates if path and Path(path).is_file()), None)
    earlier = read_calibration_json(path) if path else {"imu_upside_down": connection.imu_upside_down}
    if len(joints) == len(robot.joints):
        return earlier
    offsets = duck_offsets(path, robot, connection.name) if path else connection.joint_offsets
    is_template = path is not None and not any((offsets or {}).values())
    if not offsets or is_template:
        raise InputError(f"the other joints have no offsets in {path or duck_config_path()}.\nLeave out `joints`.")
    return earlier | {"joints_offsets": offsets}


def _write(measured: _Measurement, out: StrPath | None, overwrite: bool) -> Path:
    """A place that has turned bad meanwhile must not cost the owner's work."""
    if out:
        try:
            return write_result(out, measured.text, overwrite)
        except InputError as error:
            logger.warning(str(error).splitlines()[0])
    with results_folder(None, "calibration", [measured.file_name]) as folder:
        return write_result(folder / measured.file_name, measured.text)
