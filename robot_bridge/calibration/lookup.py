"""Finding the calibration of the robot that is on the bus."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import Bus
from robot_bridge.calibration.checks import checked
from robot_bridge.calibration.files import read_calibration
from robot_bridge.calibration.model import Calibration, CalibrationError, Sweep
from robot_bridge.robot.description import Robot
from robot_bridge.types import StrPath

SWEEP_REGISTERS = (reg.HOMING_OFFSET, reg.MIN_POSITION_LIMIT, reg.MAX_POSITION_LIMIT)


def duck_config_path() -> Path:
    """Where the Duck's own runtime looks."""
    return Path.home() / "duck_config.json"


def sweep_in(memory: bytes) -> Sweep:
    return Sweep(*(register.get(memory) for register in SWEEP_REGISTERS))


def read_sweeps(bus: Bus, robot: Robot) -> list[Sweep]:
    return [sweep_in(memory) for memory in bus.read_memory(robot.ids, reg.MIN_POSITION_LIMIT, reg.HOMING_OFFSET)]


def find_calibration(
    bus: Bus, robot: Robot, path: StrPath | None = None, emulated_offsets: Mapping[str, float] | None = None
) -> Calibration:
    """An arm's is in its servos, and a file must agree with them. A Duck's is in its duck_config.json.

    `emulated_offsets` are those of an emulated Duck, which needs no file. Raises CalibrationError.
    """
    sweeps = read_sweeps(bus, robot)
    if robot.kind == "arm":
        if path is None:
            return checked(robot, sweeps, "its servos")
        return _matching(read_calibration(path, robot), sweeps)
    low, high = np.array([sweep[1:] if sweep.is_swept else (0, reg.COUNTS_PER_TURN - 1) for sweep in sweeps]).T
    return replace(_offsets(robot, path, emulated_offsets), low=low, high=high)


def looks_like_a_leaders(path: StrPath) -> bool:
    """LeRobot files a leader's calibration under teleoperators/so_leader/; the contents look like a follower's."""
    return any("leader" in name.casefold() and "follower" not in name.casefold() for name in Path(path).parts[-2:])


def _matching(calibration: Calibration, held: list[Sweep]) -> Calibration:
    robot, path = calibration.robot, calibration.source
    rows = zip(robot.joints, calibration.sweeps or (), held, strict=True)
    differing = [(joint, filed, in_servo) for joint, filed, in_servo in rows if filed != in_servo]
    if not differing:
        return calibration
    joint, filed, in_servo = differing[0]
    whose = "It is named as a leader's" if looks_like_a_leaders(path) else "It may be the leader's, or an old one"
    raise CalibrationError(
        f"{path} does not match the calibration in {len(differing)} of this arm's servos: for {joint.name} it has "
        f"{_described(filed)}, and the servo has {_described(in_servo)}. {whose}.\n"
        "Leave out --calibration to use the servos' own. If the file really is this arm's, "
        "load it with: robot-bridge calibrate --restore FILE",
        "calibration_mismatch",
        [joint.id for joint, _, _ in differing],
    )


def _described(sweep: Sweep) -> str:
    return f"offset {sweep.homing_offset} and range {sweep.range_min}-{sweep.range_max}"


def _offsets(robot: Robot, path: StrPath | None, emulated: Mapping[str, float] | None) -> Calibration:
    if path is None and emulated is not None:
        return Calibration.from_offsets(robot, emulated, "the emulator")
    if path is None and robot.kind == "bench":
        return Calibration.from_offsets(robot)
    if path is None and not duck_config_path().exists():
        raise CalibrationError(
            f"the {robot.title}'s servos hold no calibration, and {duck_config_path()} does not exist.\n"
            "Pass its file with --calibration, or run: robot-bridge calibrate"
        )
    calibration = read_calibration(path or duck_config_path(), robot)
    untouched = calibration.duck and not any(calibration.duck.joints_offsets.values())
    if untouched and emulated is None and robot.kind == "legged":
        raise CalibrationError(
            f"every offset in {calibration.source} is 0, as in the unfilled template.\nRun: robot-bridge calibrate"
        )
    return calibration
