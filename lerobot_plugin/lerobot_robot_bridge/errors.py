"""Shows robot-bridge's errors as its own program does: no traceback, LeRobot's flags, and the exit status."""

import re
import sys
from dataclasses import fields
from functools import cache
from types import TracebackType

from lerobot_robot_bridge.config import BridgeConfig
from robot_bridge.errors import BridgeError, Interrupted

ARGUMENT = re.compile(r"`(\w+)(=[^`\n]+)?`")
OPTIONS = {option.name: option.name for option in fields(BridgeConfig)}
OPTIONS |= {"calibration": "id", "robot": "model", "rate": "fps"}


def with_flags(message: str) -> str:
    """`message`, with each argument that it names in backquotes written as LeRobot's flag."""

    def as_flag(match: re.Match[str]) -> str:
        name, value = match.groups(default="")
        return f"--robot.{OPTIONS[name]}{value.replace('True', 'true')}" if name in OPTIONS else match[0]

    return ARGUMENT.sub(as_flag, message)


@cache
def show_errors_plainly() -> None:
    """From now on, for those that end the program. Any other error is shown as before."""
    usual_hook = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        for ours in (error, error.__cause__):  # LeRobot wraps what a robot's constructor raises.
            if isinstance(ours, BridgeError | Interrupted):
                print(with_flags(f"robot-bridge: {ours}"), *getattr(ours, "__notes__", ()), sep="\n", file=sys.stderr)
                sys.exit(ours.exit_status)
        usual_hook(kind, error, traceback)

    sys.excepthook = hook
