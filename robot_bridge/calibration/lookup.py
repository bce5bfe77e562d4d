"""Finding the calibration of the robot that is on the bus."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import Bus
from robot_bridge.calibration.checks import checked, unknown_zeros
from robot_bridge.calibration.files import read_arm_sweeps, read_calibration
from robot_bridge.calibration.model import LAST_COUNT, Calibration, CalibrationError, Sweep
from robot_bridge.robot.description import Joint, Robot
from robot_bridge.types import StrPath

SWEEP_REGISTERS = (reg.HOMING_OFFSET, reg.MIN_POSITION_LIMIT, reg.MAX_POSITION_LIMIT)


def duck_config_path() -> Path:
    """Where the Duck's own runtime looks."""
    return Path.home() / "duck_config.json"


def sweep_in(memory: bytes) -> Sweep:
    """The calibration that one servo's registers hold."""
    return Sweep(*(register.get(memory) for register in SWEEP_REGISTERS))


def read_sweeps(bus: Bus, robot: Robot) -> list[Sweep]:
    """The calibration that each of the robot's servos holds."""
    return [sweep_in(memory) for memory in bus.read_memory(robot.ids, reg.MIN_POSITION_LIMIT, reg.HOMING_OFFSET)]


def find_calibration(
    bus: Bus, robot: Robot, path: StrPath | None = None, emulated_offsets: Mapping[str, float] | None = None
) -> Calibration:
    """The calibration of the robot on `bus`. Raises CalibrationError.

    An arm's is in its servos, and a Duck's in its duck_config.json.

    Args:
        path: An arm's LeRobot file, which must agree with the servos, or a Duck's file.
        emulated_offsets: Those of an emulated Duck, which needs no file.
    """
    port = bus.transport.name
    memories = bus.read_memory(robot.ids, reg.MIN_POSITION_LIMIT, reg.PRESENT_POSITION)
    sweeps = [sweep_in(memory) for memory in memories]
    if robot.kind != "arm":
        low, high = np.array([sweep.limits for sweep in sweeps]).T
        return replace(_offsets(robot, path, emulated_offsets, port), low=low, high=high)
    if path is not None:
        _require_match(path, robot, sweeps, port)
    calibration = checked(robot, sweeps, "its servos" if path is None else str(path), port)
    angles = calibration.to_radians(np.array([reg.PRESENT_POSITION.get(memory) & LAST_COUNT for memory in memories]))
    return replace(calibration, warnings=(*calibration.warnings, *unknown_zeros(calibration, angles.tolist(), port)))


def looks_like_a_leaders(path: StrPath) -> bool:
    """LeRobot files a leader's calibration under teleoperators/so_leader/; the contents look like a follower's."""
    name, folder = Path(path).name.casefold(), Path(path).parent.name.casefold()
    is_named_so = "leader" in name or folder.endswith("_leader")
    return is_named_so and "follower" not in name and not folder.endswith("_follower")


def _require_match(path: StrPath, robot: Robot, held: list[Sweep], port: str) -> None:
    """A file of two arms matches if either does."""

    def differences(sweeps: list[Sweep]) -> list[tuple[Joint, Sweep, Sweep]]:
        rows = zip(robot.joints, sweeps, held, strict=True)
        return [(joint, filed, in_servo) for joint, filed, in_servo in rows if filed != in_servo]

    differing = min(map(differences, read_arm_sweeps(path, robot, port).values()), key=len)
    if not differing:
        return
    joint, filed, in_servo = differing[0]
    whose = "It is named as a leader's" if looks_like_a_leaders(path) else "It may be the leader's, or an old one"
    raise CalibrationError(
        f"{path} does not match the calibration in {len(differing)} of this arm's servos: for {joint.name} it has "
        f"{_described(filed)}, and the servo has {_described(in_servo)}. {whose}.\n"
        "Leave out `calibration` to use the servos' own. If the file really is this arm's, "
        f"load it with: {robot.command('calibrate', '--restore', path, port=port)}",
        "calibration_mismatch",
        [joint.id for joint, _, _ in differing],
    )


def _described(sweep: Sweep) -> str:
    return f"offset {sweep.homing_offset} and range {sweep.range_min}-{sweep.range_max}"


def _offsets(robot: Robot, path: StrPath | None, emulated: Mapping[str, float] | None, port: str) -> Calibration:
    calibrate = robot.command("calibrate", port=port)
    if path is None and emulated is not None:
        return Calibration.from_offsets(robot, emulated, "the emulator")
    if path is None and robot.kind == "bench":
        return Calibration.from_offsets(robot)
    if path is None and not duck_config_path().exists():
        raise CalibrationError(
            f"the {robot.title}'s servos hold no calibration, and {duck_config_path()} does not exist.\n"
            f"Give its file as `calibration`, or run: {calibrate}"
        )
    calibration = read_calibration(path or duck_config_path(), robot, port=port)
    untouched = calibration.duck and not any(calibration.duck.joints_offsets.values())
    if untouched and emulated is None and robot.kind == "legged":
        raise CalibrationError(
            f"every offset in {calibration.source} is 0, as in the unfilled template.\nRun: {calibrate}"
        )
    return calibration
