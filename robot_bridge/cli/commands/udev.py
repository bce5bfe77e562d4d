"""The `udev` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from robot_bridge.cli.options import Json, Overwrite
from robot_bridge.cli.terminal import emit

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
    """Print or install Linux rules: access without root, stable names, no ModemManager, low FTDI latency."""
    from robot_bridge import api

    emit(api.udev(install=install, name=name, port=port, folder=folder, overwrite=overwrite), as_json, _show)


def _show(out: "Console", result: "UdevResult") -> None:
    if not result.installed:
        out.print("".join(result.rules.values()), end="")
        return
    out.print(f"Installed {', '.join(map(str, result.installed))}.")
    out.print(
        "Replug the adapter." if result.reloaded else "Run sudo udevadm control --reload, then replug the adapter."
    )
