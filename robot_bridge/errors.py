"""Failures that users can act on. Each message names the cause and the next step.

A message names an argument in backquotes, as Python spells it: `allow_table=True`. The command line shows its flag.
"""


class BridgeError(Exception):
    """A check found a problem with the robot, the bus or a result."""

    exit_status = 1


class InputError(BridgeError):
    """An option or a file is wrong. Nothing has moved and nothing is lost."""

    exit_status = 2


class SafetyError(BridgeError):
    """A safety rule stopped the robot, or would not let it start. `reason` is the rule's `stop_reason`."""

    exit_status = 3
    reason: str


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or another signal ended a motion. The robot is in its safe state."""

    exit_status = 130


def install_advice(extra: str) -> str:
    """The next step for a missing extra. It gives a path, since the project is not on PyPI."""
    return f'In your clone of robot-bridge, run: pip install ".[{extra}]"'


def require_seed(seed: int) -> None:
    """Raise InputError for a seed that NumPy would refuse."""
    if seed < 0:
        raise InputError(f"the seed cannot be {seed}.\nGive 0 or more.")
