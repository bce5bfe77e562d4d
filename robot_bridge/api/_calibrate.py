from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from robot_bridge.api._ports import PortLike, connect
from robot_bridge.api._prompts import hands_for, require_consent
from robot_bridge.bus import registers as reg
from robot_bridge.calibration.checks import checked
from robot_bridge.calibration.files import duck_text, lerobot_text, read_calibration_json
from robot_bridge.calibration.lookup import duck_config_path, read_sweeps
from robot_bridge.errors import InputError
from robot_bridge.files import fresh_path, write_atomically
from robot_bridge.maintenance import calibrating
from robot_bridge.maintenance.guide import Guide
from robot_bridge.maintenance.measuring import align_joints, sweep_arm
from robot_bridge.robot.connection import Connection
from robot_bridge.robot.description import Robot
from robot_bridge.types import Confirm, StrPath


class CalibrateResult(BaseModel):
    robot: str
    file: Path | None = Field(description="For LeRobot or the Duck's runtime; none when restoring")
    backup: Path | None = Field(description="Of the EEPROM as it was, if anything was saved")
    changed: list[int] = Field(description="The IDs of the servos that were written to")
    joints: dict[str, dict[str, int | float]]
    warnings: list[str]


class _Outcome(NamedTuple):
    values: calibrating.Values
    file: Path | None = None
    warnings: tuple[str, ...] = ()
    offsets: dict[str, float] | None = None


def calibrate(
    port: PortLike = None,
    robot: StrPath | Robot | None = None,
    *,
    out: StrPath | None = None,
    overwrite: bool = False,
    restore: StrPath | None = None,
    force: bool = False,
    guide: Guide | None = None,
    confirm: Confirm | None = None,
    notify: Callable[[str], None] = lambda message: None,
) -> CalibrateResult:
    """Zero and range the joints while a person moves the limp robot. The result is saved at the end.

    An arm's calibration goes into its servos and a LeRobot file, a Duck's into a duck_config.json. With `restore`,
    a LeRobot file or a backup is loaded into the servos instead; `force` takes one that seems to be another arm's.
    """
    if out and (restore or Path(out).is_dir() or (Path(out).exists() and not overwrite)):
        cause = "is not written when restoring" if restore else "already exists"
        raise InputError(f"{out} {cause}.\nName a new file with --out, or add --overwrite.")
    with connect(port, robot) as connection:
        bus, described = connection.driver, connection.robot
        memories = calibrating.sound_memories(bus, described)
        if restore:
            outcome = _Outcome(calibrating.values_to_restore(restore, described, memories, force))
            _go_limp(connection, memories, confirm)
        else:
            hands = hands_for(connection, guide)
            _go_limp(connection, memories, confirm)
            calibrating.enter_position_mode(bus, memories)
            outcome = (_arm if described.kind == "arm" else _duck)(connection, memories, hands, out, notify)
        backup, changed = calibrating.store(bus, memories, outcome.values)
        sweeps = dict(zip(described.joint_names, read_sweeps(bus, described), strict=True))
    return CalibrateResult(
        robot=described.name,
        file=outcome.file,
        backup=backup,
        changed=changed,
        joints={n: {"offset": outcome.offsets[n]} if outcome.offsets else sweeps[n]._asdict() for n in sweeps},
        warnings=list(outcome.warnings),
    )


def _arm(
    connection: Connection, memories: dict[int, bytes], hands: Guide, out: StrPath | None, notify: Callable[[str], None]
) -> _Outcome:
    robot = connection.robot
    sweeps = sweep_arm(connection.driver, robot, memories, hands, notify)
    warnings = checked(robot, sweeps, "the new sweep").warnings
    file = _written(out, f"{Path(robot.source).stem}.json", lerobot_text(robot, sweeps), notify)
    return _Outcome(calibrating.wanted_values(memories, sweeps), file, warnings)


def _duck(
    connection: Connection, memories: dict[int, bytes], hands: Guide, out: StrPath | None, notify: Callable[[str], None]
) -> _Outcome:
    earlier = _earlier_config(connection, out)
    offsets = align_joints(connection.driver, connection.robot, hands)
    file = _written(out, "duck_config.json", duck_text(offsets, earlier), notify)
    warnings = calibrating.seam_warnings(connection.robot, offsets)
    return _Outcome(calibrating.wanted_values(memories, None), file, warnings, offsets)


def _go_limp(connection: Connection, memories: dict[int, bytes], confirm: Confirm | None) -> None:
    powered = any(reg.TORQUE_ENABLE.get(memory) for memory in memories.values())
    what = f"The {connection.robot.title} will go limp, so support it. " * powered
    if connection.robot.kind == "arm":
        what += "The calibration in its servos will be backed up and replaced."
    if what:
        require_consent(connection, confirm, what.strip())
    calibrating.require_limp(connection.driver, connection.robot)


def _earlier_config(connection: Connection, out: StrPath | None) -> dict[str, Any]:
    """The owner's other settings, which the new file keeps."""
    for path in (out, None if connection.simulation else duck_config_path()):
        if path and Path(path).is_file():
            return read_calibration_json(path)
    return {"imu_upside_down": connection.imu_upside_down}


def _written(out: StrPath | None, name: str, text: str, notify: Callable[[str], None]) -> Path:
    """A wrong --out must not cost the sweep."""
    try:
        return write_atomically(out or fresh_path("calibration") / name, text)
    except InputError as error:
        if not out:
            raise
        notify(str(error).splitlines()[0])
        return _written(None, name, text, notify)
