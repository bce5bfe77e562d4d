"""The command to type next, with which each command ends."""

import os
from pathlib import Path
from typing import NamedTuple

from robot_bridge.bus.hints import shell_command
from robot_bridge.cli.flags import flag_of


class NextStep(NamedTuple):
    """What to do next, such as "try it on the emulator", and the command that does it."""

    purpose: str
    command: str

    def __str__(self) -> str:
        """The command has a line to itself, so that it can be copied whole."""
        return f"Next, {self.purpose}:\n  {self.command}"


def next_step(purpose: str, name: str, /, *arguments: object, **options: object) -> NextStep:
    """One of our commands, quoted for the shell.

    Args:
        purpose: Completes "Next, ...".
        name: The command.
        arguments: What follows its name.
        options: By their names in Python. Those that are None, False, 0 or empty are left out, and a list is repeated.
    """
    words = [_word(argument) for argument in arguments]
    for option, given in options.items():
        for value in given if isinstance(given, list) else [given]:
            if value:
                words += [flag_of(option)] if value is True else [flag_of(option), _word(value)]
    return NextStep(purpose, shell_command(name, *words))


def _word(value: object) -> str:
    would_be_an_option = isinstance(value, Path) and str(value).startswith("-")
    return f"{os.curdir}{os.sep}{value}" if would_be_an_option else str(value)
