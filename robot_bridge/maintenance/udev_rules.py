"""The udev rules for servo adapters: the shipped ones, and names of the user's own."""

import re
import shutil
import subprocess
from pathlib import Path

from robot_bridge.bus.adapters import adapter_on
from robot_bridge.errors import InputError
from robot_bridge.files import read_text, shipped

RULES_FOLDER = Path("/etc/udev/rules.d")
GENERAL = "70-robot-bridge.rules"
PLAIN = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)  # Nothing that udev would take for syntax.


def rule_files(name: str | None, device: str | None) -> dict[str, str]:
    """Text by file name. With `name`, the adapter on `device` also becomes /dev/robot-bridge/NAME."""
    files = {GENERAL: read_text(shipped("udev", GENERAL))}
    if name is None or device is None:
        return files
    if not PLAIN.fullmatch(name):
        raise InputError(f"{name!r} cannot name a port.\nUse letters, digits, dots, dashes and underscores.")
    adapter = adapter_on(device)
    if adapter is None:
        raise InputError(
            f"{device} is not an attached USB servo adapter.\nPlug it in, and check the name given as `port`."
        )
    if not PLAIN.fullmatch(adapter.serial_number or ""):
        raise InputError(
            f"the {adapter.chip} on {device} has no usable serial number.\n"
            "Keep it in one USB socket, and use its link under /dev/serial/by-path/."
        )
    rule = f'SUBSYSTEM=="tty", ATTRS{{serial}}=="{adapter.serial_number}", SYMLINK+="robot-bridge/{name}"\n'
    return files | {f"71-robot-bridge-{name}.rules": rule}


def reload_rules() -> bool:
    """Whether udev took the new rules, and applied them to what is plugged in."""
    commands = ["control", "--reload"], ["trigger", "--subsystem-match=tty", "--subsystem-match=usb-serial"]
    udevadm = shutil.which("udevadm")
    return udevadm is not None and all(
        subprocess.run([udevadm, *arguments], capture_output=True, check=False).returncode == 0
        for arguments in commands
    )
