import os
from pathlib import Path

from pydantic import BaseModel, Field

from robot_bridge.bus.adapters import only_adapter
from robot_bridge.errors import InputError
from robot_bridge.files import write_atomically
from robot_bridge.maintenance.udev_rules import RULES_FOLDER, reload_rules, rule_files
from robot_bridge.types import StrPath


class UdevResult(BaseModel):
    rules: dict[str, str] = Field(description="Text by file name")
    installed: list[Path]
    reloaded: bool


def udev(
    *, install: bool = False, name: str | None = None, port: str | None = None, folder: StrPath = RULES_FOLDER
) -> UdevResult:
    """The rules for access without root, stable names, ModemManager and FTDI latency; `install` puts them in `folder`.

    `name` adds the link /dev/robot-bridge/NAME for the adapter on `port`.
    """
    rules = rule_files(name, port or (only_adapter() if name else None))
    if not install:
        return UdevResult(rules=rules, installed=[], reloaded=False)
    system = Path(folder) == RULES_FOLDER
    if system and not RULES_FOLDER.parent.is_dir():
        raise InputError("this computer has no udev.\nmacOS and Windows need no rules: pass the port's name as --port.")
    if system and not os.access(RULES_FOLDER, os.W_OK):
        raise InputError(f'only root may write to {folder}.\nRun it again as: sudo "$(which robot-bridge)" udev ...')
    installed = [write_atomically(Path(folder, file), text) for file, text in rules.items()]
    return UdevResult(rules=rules, installed=installed, reloaded=system and reload_rules())
