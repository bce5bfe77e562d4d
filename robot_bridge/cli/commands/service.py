"""The `service` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from robot_bridge.cli.next_step import NextStep, next_step
from robot_bridge.cli.options import Calibration, Json, Overwrite, Port
from robot_bridge.cli.terminal import emit, notify

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.api._service import ServiceResult


def service(
    policy: Annotated[Path, Argument(help="The ONNX file to start with.")],
    port: Port = None,
    robot: Annotated[str, Option(help="A built-in robot's name or a TOML file.")] = "open-duck",
    contract: Annotated[str | None, Option(help="A contract file or a built-in's name. Default: the policy's.")] = None,
    switch_to: Annotated[list[Path] | None, Option(help="Another policy to switch to. Repeatable.")] = None,
    calibration: Calibration = None,
    imu_calibration: Annotated[Path | None, Option(help="The Duck's imu_calib_data.pkl.")] = None,
    listener: Annotated[Path | None, Option(help="A Python file that defines LISTENER, for eyes or sounds.")] = None,
    install: Annotated[bool, Option("--install", help="Install the service, for the next boot.")] = False,
    folder: Annotated[Path | None, Option(help="Install it here instead, without enabling it.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Print or install a service that starts a Duck's policy at boot, paused, for its gamepad."""
    from robot_bridge import api

    result = api.service(
        policy,
        port,
        robot=robot,
        contract=contract,
        switch_to=switch_to or (),
        calibration=calibration,
        imu_calibration=imu_calibration,
        listener=listener,
        install=install,
        folder=folder,
        overwrite=overwrite,
    )
    if result.enabled:
        emit(
            result,
            as_json,
            _show,
            NextStep("reboot, and then see how it started", "systemctl --user status robot-bridge"),
        )
        return
    emit(result, as_json, _show)
    then = next_step(
        "install it for the next boot",
        "service",
        policy,
        port=port,
        robot=robot,
        contract=contract,
        switch_to=switch_to,
        calibration=calibration,
        imu_calibration=imu_calibration,
        listener=listener,
        install=True,
    )
    notify(f"\n{then}")  # Not on stdout, which may be going to a unit's file.


def _show(out: "Console", result: "ServiceResult") -> None:
    if not result.installed:
        out.print(result.unit, end="", soft_wrap=True)
        return
    out.print(f"Installed {result.installed}.")
    if result.enabled:
        out.print("At every boot the robot will move to its start pose, and wait there for A on the gamepad.")
        out.print("To undo: systemctl --user disable --now robot-bridge")
