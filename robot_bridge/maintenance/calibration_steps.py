"""The steps of `calibrate` before anything is saved: choosing the joints, going limp and measuring."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from robot_bridge.bus import registers as reg
from robot_bridge.calibration.checks import ZERO_MOVES, checked
from robot_bridge.calibration.files import duck_offsets, duck_text, lerobot_text, read_calibration_json
from robot_bridge.calibration.lookup import duck_config_path, sweep_in
from robot_bridge.calibration.model import CalibrationError
from robot_bridge.errors import InputError
from robot_bridge.maintenance import calibrating, preflight
from robot_bridge.maintenance.guide import Guide
from robot_bridge.maintenance.measuring import align_joints, sweep_arm
from robot_bridge.robot.connection import Connection
from robot_bridge.robot.description import Joint, Robot
from robot_bridge.runtime.consent import require_consent
from robot_bridge.types import Confirm, StrPath

logger = logging.getLogger(__name__)


class HandMeasurement(NamedTuple):
    """What is to be saved to the servos, and what to a file."""

    values: calibrating.Values
    file_name: str = ""
    text: str = ""
    warnings: tuple[str, ...] = ()
    offsets: dict[str, float] | None = None


def chosen_joints(
    robot: Robot, memories: dict[int, bytes], names: Sequence[str] | None, all_joints: bool
) -> list[Joint]:
    """The joints that are named, or else an arm's faulty ones, or else all."""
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


def go_limp(
    connection: Connection, memories: dict[int, bytes], joints: Sequence[Joint], confirm: Confirm | None
) -> None:
    """Ask the owner, and then turn every servo's torque off."""
    robot, sentences = connection.robot, []
    if any(reg.TORQUE_ENABLE.get(memory) for memory in memories.values()):
        sentences.append(f"The {robot.title} will go limp, so support it.")
    if robot.kind == "arm":
        which = "every joint" if len(joints) == len(robot.joints) else ", ".join(joint.name for joint in joints)
        sentences.append(f"The calibration of {which} will be backed up, and then replaced in the servos.")
        sentences.append(ZERO_MOVES)
    if sentences:
        require_consent(connection, confirm, " ".join(sentences))
    preflight.require_limp(connection.driver, robot)


def measure_sweeps(
    connection: Connection, memories: dict[int, bytes], joints: list[Joint], hands: Guide
) -> HandMeasurement:
    """An arm's ranges, from `joints` moved to both of their stops."""
    robot, chosen = connection.robot, {joint.id: memories[joint.id] for joint in joints}
    swept = sweep_arm(connection.driver, joints, memories, hands)
    by_id = {servo: sweep_in(memory) for servo, memory in memories.items()} | dict(zip(chosen, swept, strict=True))
    sweeps = [by_id[servo] for servo in robot.ids]
    try:
        warnings = checked(robot, sweeps, "its servos", connection.name).warnings
    except CalibrationError as error:  # A joint that was left out is still at fault.
        warnings = (str(error),)
    values = calibrating.wanted_values(chosen, swept)
    return HandMeasurement(values, f"{Path(robot.source).stem}.json", lerobot_text(robot, sweeps), warnings)


def measure_offsets(
    connection: Connection, memories: dict[int, bytes], joints: list[Joint], hands: Guide, earlier: dict[str, Any]
) -> HandMeasurement:
    """Another robot's zeros, from `joints` held at them. The others keep their `earlier` offsets."""
    robot = connection.robot
    kept = earlier["joints_offsets"] if len(joints) < len(robot.joints) else {}
    offsets = kept | align_joints(connection.driver, joints, hands)
    values = calibrating.wanted_values({joint.id: memories[joint.id] for joint in joints})
    warnings = calibrating.seam_warnings(robot, offsets)
    return HandMeasurement(values, "duck_config.json", duck_text(offsets, earlier), warnings, offsets)


def earlier_config(connection: Connection, joints: list[Joint], out: StrPath | Literal[False] | None) -> dict[str, Any]:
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
