"""Tells messages and reports which flag sets each argument."""

import inspect
from collections.abc import Callable
from typing import get_args

from typer.models import OptionInfo

from robot_bridge.report.flags import FLAGS


def learn_flags(command: Callable[..., None]) -> None:
    """Note the flag of each of a command's options, under the option's name and under the flag's own."""
    for name, parameter in inspect.signature(command).parameters.items():
        for option in get_args(parameter.annotation):
            if isinstance(option, OptionInfo):
                # Inside Annotated, Typer takes an option's first argument as its flag.
                flag = option.default if isinstance(option.default, str) else "--" + name.replace("_", "-")
                FLAGS[name] = FLAGS[flag.removeprefix("--").replace("-", "_")] = flag
