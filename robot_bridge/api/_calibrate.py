"""`calibrate`: zero and range a robot's joints by hand."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from robot_bridge.api._ports import PortLike, connect
from robot_bridge.api._prompts import hands_for
from robot_bridge.calibration.lookup import read_sweeps
from robot_bridge.errors import InputError
from robot_bridge.maintenance import calibrating, eeprom, preflight
from robot_bridge.maintenance.calibration_steps import (
    HandMeasurement,
    chosen_joints,
    earlier_config,
    go_limp,
    measure_offsets,
    measure_sweeps,
)
from robot_bridge.maintenance.guide import Guide
from robot_bridge.maintenance.restoring import values_to_restore
from robot_bridge.outputs import require_free, results_folder, write_result
from robot_bridge.robot.description import Joint, Robot
from robot_bridge.robot.model_check import check_model
from robot_bridge.types import Confirm, StrPath

logger = logging.getLogger(__name__)


class CalibrateResult(BaseModel):
    """What `calibrate` measured, and where it went."""

    robot: str = Field(description="The robot's name")
    measured: list[str] = Field(description="The joints that were calibrated; the others are as they were")
    file: Path | None = Field(description="For LeRobot or the Duck's runtime; none when restoring")
    backup: Path | None = Field(description="Of the EEPROM as it was, if anything was saved")
    undo_command: str | None = Field(description="What loads that backup again")
    changed: list[int] = Field(description="The IDs of the servos that were written to")
    joints: dict[str, dict[str, int | float]] = Field(description="An arm's sweeps in counts, or offsets in rad")
    warnings: list[str] = Field(description="What looks doubtful in the result")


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
            measured = HandMeasurement(values_to_restore(restore, described, memories, force, bus.port))
            go_limp(connection, memories, described.joints, confirm)
        else:
            hands, chosen = hands_for(connection, guide), chosen_joints(described, memories, joints, all_joints)
            earlier = {} if described.kind == "arm" else earlier_config(connection, chosen, out)
            go_limp(connection, memories, chosen, confirm)
            calibrating.enter_position_mode(bus, described, memories, chosen)
            if described.kind == "arm":
                measured = measure_sweeps(connection, memories, chosen, hands)
            else:
                measured = measure_offsets(connection, memories, chosen, hands, earlier)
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


def _write(measured: HandMeasurement, out: StrPath | None, overwrite: bool) -> Path:
    """A place that has turned bad meanwhile must not cost the owner's work."""
    if out:
        try:
            return write_result(out, measured.text, overwrite)
        except InputError as error:
            logger.warning(str(error).splitlines()[0])
    with results_folder(None, "calibration", [measured.file_name]) as folder:
        return write_result(folder / measured.file_name, measured.text)
