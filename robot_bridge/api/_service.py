"""`service`: start a Duck's policy, paused, at every boot."""

import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from pydantic import BaseModel, Field

from robot_bridge.calibration.files import read_calibration
from robot_bridge.calibration.lookup import duck_config_path
from robot_bridge.errors import InputError, install_advice
from robot_bridge.maintenance.systemd_unit import UNIT, enable_unit, require_systemd, unit_text, units_folder
from robot_bridge.outputs import write_result
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.loading import load_policy
from robot_bridge.robot.bno055 import load_imu_calibration
from robot_bridge.robot.description import Robot, load_robot
from robot_bridge.runtime.input.gamepad import Gamepad
from robot_bridge.types import StrPath

DUCK_MODULES = "pygame", "smbus2", "gpiozero"


class ServiceResult(BaseModel):
    """The service, where it is installed, and whether it will start at boot."""

    command: list[str] = Field(description="What it runs, in the folder where it was made")
    unit: str = Field(description="The text of its systemd unit")
    installed: Path | None
    enabled: bool


def service(
    policy: StrPath,
    port: str | None = None,
    *,
    robot: StrPath = "open-duck",
    contract: StrPath | None = None,
    switch_to: Sequence[StrPath] = (),
    calibration: StrPath | None = None,
    imu_calibration: StrPath | None = None,
    listener: StrPath | None = None,
    install: bool = False,
    folder: StrPath | None = None,
    overwrite: bool = False,
) -> ServiceResult:
    """A systemd user service that runs a policy at boot: paused, steered by gamepad, and with no recording.

    It runs in the present working folder, so paths mean what they mean now. No robot is opened.

    Args:
        policy: As for `run`, like `port`, `robot`, `contract`, `switch_to`, `calibration` and `imu_calibration`.
        listener: A Python file that defines `LISTENER`.
        install: Write the unit and enable it. Otherwise it is only returned.
        folder: Write it there instead of in ~/.config/systemd/user, and do not enable it.
        overwrite: Whether it may replace an earlier one.
    """
    described = load_robot(robot)
    for path, its_contract in [(policy, contract), *((other, None) for other in switch_to)]:
        commands = Controller(load_policy(path, its_contract, robot=described), described).commands
        commands.require()
        Gamepad.require_steerable(commands)
    files = {"--calibration": calibration, "--imu-calibration": imu_calibration, "--listener": listener}
    if missing := [file for file in files.values() if file and not Path(file).is_file()]:
        raise InputError(f"there is no file {missing[0]}.\nCheck the path.")
    options = [("--port", port), ("--robot", robot), ("--contract", contract), *files.items()]
    options += [("--switch-to", other) for other in switch_to]
    command = [sys.executable, "-m", "robot_bridge", "run", str(Path(policy).absolute())]
    command += ["--gamepad", "--paused", "--yes", "--no-record"]
    command += [f"{flag}={value}" for flag, value in options if value]
    unit = unit_text(command, Path.cwd())
    install, enables = install or folder is not None, install and folder is None
    if enables:
        require_systemd()
        _require_startable(described, calibration, imu_calibration)
    installed = write_result(Path(folder or units_folder(), UNIT), unit, overwrite) if install else None
    if enables:
        enable_unit()
    return ServiceResult(command=command, unit=unit, installed=installed, enabled=enables)


def _require_startable(robot: Robot, calibration: StrPath | None, imu_calibration: StrPath | None) -> None:
    """At boot nobody sees an error, so find now those that need no robot."""
    if missing := [module for module in DUCK_MODULES if find_spec(module) is None]:
        raise InputError(f"the service needs {', '.join(missing)}.\n{install_advice('duck')}")
    if robot.kind == "legged":
        if calibration is None and not duck_config_path().exists():
            raise InputError(
                f"the service needs the {robot.title}'s calibration, and {duck_config_path()} does not exist.\n"
                f"Give its file as `calibration`, or run: {robot.command('calibrate', port=None)}"
            )
        read_calibration(calibration or duck_config_path(), robot)
    if imu_calibration:
        load_imu_calibration(imu_calibration)
