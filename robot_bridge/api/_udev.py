"""`udev`: Linux rules for servo adapters."""

import os
from pathlib import Path

from pydantic import BaseModel, Field

from robot_bridge.bus.hints import shell_command
from robot_bridge.errors import InputError
from robot_bridge.files import read_bytes
from robot_bridge.maintenance.udev_rules import RULES_FOLDER, reload_rules, rule_files
from robot_bridge.outputs import write_results
from robot_bridge.robot.adapter_choice import default_port
from robot_bridge.types import StrPath


class UdevResult(BaseModel):
    """The rules, where they are installed, and whether udev has taken them."""

    rules: dict[str, str] = Field(description="Text by file name")
    installed: list[Path] = Field(description="The files that were written")
    reloaded: bool = Field(description="Whether udev has read them")


def udev(
    *,
    install: bool = False,
    name: str | None = None,
    port: str | None = None,
    folder: StrPath = RULES_FOLDER,
    overwrite: bool = False,
) -> UdevResult:
    """The rules for access without root, stable names, keeping ModemManager away and low FTDI latency.

    Args:
        install: Put them in `folder`. Otherwise they are only returned.
        name: Also make the link /dev/robot-bridge/NAME for the adapter on `port`.
        port: The adapter to name. The default is the one attached.
        folder: Where udev looks for rules.
        overwrite: Replace installed files that differ, such as ones that were edited.
    """
    rules = rule_files(name, port or (default_port() if name else None))
    if not install:
        return UdevResult(rules=rules, installed=[], reloaded=False)
    system = Path(folder) == RULES_FOLDER
    if system and not RULES_FOLDER.parent.is_dir():
        raise InputError("this computer has no udev.\nmacOS and Windows need no rules: give the port's name as `port`.")
    if system and not os.access(RULES_FOLDER, os.W_OK):
        naming = ("--name", name) if name else ()
        arguments = shell_command("udev", "--install", *naming, port=port).removeprefix("robot-bridge ")
        raise InputError(f'only root may write to {folder}.\nRun: sudo "$(which robot-bridge)" {arguments}')
    files = {Path(folder, file): text for file, text in rules.items()}
    write_results({path: text for path, text in files.items() if not _holds(path, text)}, overwrite)
    return UdevResult(rules=rules, installed=list(files), reloaded=system and reload_rules())


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and read_bytes(path) == text.encode()
