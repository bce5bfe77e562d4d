"""The systemd user unit that starts a run at boot."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from robot_bridge.errors import BridgeError, InputError, Interrupted

UNIT = "robot-bridge.service"
ENABLING = (
    ("systemctl", "--user", "daemon-reload"),
    ("systemctl", "--user", "enable", UNIT),
    ("loginctl", "enable-linger"),  # Or else a user's units wait for that user to log in.
)


def units_folder() -> Path:
    """Where systemd looks for this user's units."""
    return Path.home() / ".config" / "systemd" / "user"


def unit_text(command: Sequence[str], working_folder: Path) -> str:
    """A unit that runs `command`. It tries again for a while after an error, but never after a safety stop."""
    if odd := [text for text in (*command, str(working_folder)) if not text.isprintable()]:
        raise InputError(f"a service cannot hold the name {odd[0]!r}.\nRename it with plain characters.")
    return f"""[Unit]
Description=robot-bridge: a policy, paused until the gamepad starts it
# Tries that went on for ever would stand the robot up long after, in the hands of whoever mended it.
StartLimitIntervalSec=300
StartLimitBurst=6

[Service]
WorkingDirectory={str(working_folder).replace("%", "%%")}
ExecStart={" ".join(map(_quoted, command))}
# The adapter or the servos' power may come late. A safety stop has another status, and is final.
RestartForceExitStatus={BridgeError.exit_status} {InputError.exit_status}
RestartSec=10
SuccessExitStatus={Interrupted.exit_status}

[Install]
WantedBy=default.target
"""


def require_systemd() -> None:
    """Raise InputError on a computer that has none."""
    if not all(shutil.which(program) for program, *_ in ENABLING):
        raise InputError("this computer has no systemd.\nRun this on the robot's own computer.")


def enable_unit() -> None:
    """Have the installed unit start at the next boot. It is not started now."""
    for command in ENABLING:
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise BridgeError(
                f"the service is written, but will not start at boot: {done.stderr.strip()}\n"
                f"Log in as the robot's user, without sudo, and run: {' && '.join(map(' '.join, ENABLING))}"
            )


def _quoted(word: str) -> str:
    """systemd expands % and $ even inside quotes."""
    for special, escaped in (("\\", "\\\\"), ('"', '\\"'), ("%", "%%"), ("$", "$$")):
        word = word.replace(special, escaped)
    return f'"{word}"'
