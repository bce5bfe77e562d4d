"""Puts the library's messages into the command line's words: `allow_table=True` becomes --allow-table."""

import inspect
import re
from collections.abc import Callable
from typing import get_args

from typer.models import OptionInfo

_ARGUMENT = re.compile(r"`(\w+)(?:=([^`\n]+))?`")
_flags: dict[str, str] = {}


def learn_flags(command: Callable[..., None]) -> None:
    """Note the flag of each of a command's options, under the option's name and under the flag's own."""
    for name, parameter in inspect.signature(command).parameters.items():
        for option in get_args(parameter.annotation):
            if isinstance(option, OptionInfo):
                # Inside Annotated, Typer takes an option's first argument as its flag.
                flag = option.default if isinstance(option.default, str) else "--" + name.replace("_", "-")
                _flags[name] = _flags[flag.removeprefix("--").replace("-", "_")] = flag


def flag_of(name: str) -> str:
    """The flag that sets the argument `name`."""
    return _flags[name]


def with_flags(message: str) -> str:
    """`message`, with each argument that it names in backquotes written as the flag that sets it."""
    return _ARGUMENT.sub(_as_flag, message)


def _as_flag(match: re.Match[str]) -> str:
    name, value = match.groups()
    if name not in _flags:
        return match[0]
    if value in (None, "True"):
        return _flags[name]
    if value == "False":
        return _flags[name].replace("--", "--no-", 1)
    unquoted = value.strip("\"'")
    return f"{_flags[name]} {unquoted}"
