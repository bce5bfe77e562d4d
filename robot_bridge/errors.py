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
    """A safety rule stopped the robot."""

    exit_status = 3


def require_seed(seed: int) -> None:
    if seed < 0:
        raise InputError(f"the seed cannot be {seed}.\nGive 0 or more.")
