"""The `udev` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from robot_bridge.cli.next_step import NextStep, next_step
from robot_bridge.cli.options import Json, Overwrite
from robot_bridge.cli.terminal import emit, notify

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.api._udev import UdevResult


def udev(
    install: Annotated[bool, Option("--install", help="Install the rules. This needs root.")] = False,
    name: Annotated[str | None, Option(help="Also call one adapter /dev/robot-bridge/NAME.")] = None,
    port: Annotated[str | None, Option(help="The adapter to name. Default: the one attached.")] = None,
    folder: Annotated[Path, Option(help="Where to install them.")] = Path("/etc/udev/rules.d"),
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Print or install the Linux rules that let you use the adapter without root.

    They also give it a stable name, keep ModemManager off it, and make an FTDI adapter answer sooner.
    """
    from robot_bridge import api

    result = api.udev(install=install, name=name, port=port, folder=folder, overwrite=overwrite)
    if result.installed:
        emit(result, as_json, _show, next_step("check the robot", "doctor", port=port))
        return
    emit(result, as_json, _show)
    purpose, command = next_step("install these rules", "udev", install=True, name=name, port=port, overwrite=overwrite)
    as_root = command.replace("robot-bridge", 'sudo "$(which robot-bridge)"', 1)
    notify(f"\n{NextStep(purpose, as_root)}")  # Not on stdout, which may be going to a file of rules.


def _show(out: "Console", result: "UdevResult") -> None:
    if not result.installed:
        out.print("".join(result.rules.values()), end="")
        return
    out.print(f"Installed {', '.join(map(str, result.installed))}.")
    out.print(
        "Replug the adapter." if result.reloaded else "Run sudo udevadm control --reload, then replug the adapter."
    )
