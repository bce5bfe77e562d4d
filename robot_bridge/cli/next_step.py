"""The command to type next, with which each command ends."""

import os
import re
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from robot_bridge.bus.hints import shell_command
from robot_bridge.report.flags import FLAGS

DRY_RUN_SECONDS = 2
_DEVICE = re.compile(r"\d+(,|$)|/dev/")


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
                words += [FLAGS[option]] if value is True else [FLAGS[option], _word(value)]
    return NextStep(purpose, shell_command(name, *words))


def emulator_trial(
    policy: Path, profile: Path | None, robot: str, task: str | None, commands: Mapping[str, float], **options: object
) -> NextStep:
    """`run` on the emulation of the `profile`'s robot, or else of a typical `robot`, in the scene of `task`."""
    lifts = task == "lift"
    port = emulator_port(robot_source(profile, robot), profile=profile, task=task if lifts else None)
    given = [f"{name}={value:.3g}" for name, value in commands.items()]
    options |= {"allow_table": True} if lifts else {}
    purpose = "try it on the emulator (add --view to watch)"
    return next_step(purpose, "run", policy, port=port, profile=profile, commands=given, **options)


def real_dry_run(policy: Path, camera_names: Iterable[str], **options: object) -> NextStep:
    """`run --dry-run` on the attached robot. Cameras that `options` gives no device are numbered, as a guess."""
    given = options.get("cameras")
    sources = dict(map(_name_and_source, given)) if isinstance(given, list) else {}
    devices = {name: source for name, source in sources.items() if _DEVICE.match(source)}
    taken = {source.partition(",")[0].removeprefix("/dev/video") for source in devices.values()}
    free = (number for number in map(str, count()) if number not in taken)
    guessed = {name: next(free) for name in camera_names if name not in devices}
    cameras = [f"{name}={source}" for name, source in (devices | guessed).items()]
    first = "plug in the real robot, correct each camera's number," if guessed else "plug in the real robot,"
    options |= {"cameras": cameras, "duration": DRY_RUN_SECONDS, "dry_run": True}
    return next_step(f"{first} and see what it would do", "run", policy, **options)


def robot_source(profile: Path | None, otherwise: str) -> str:
    """The name or TOML file of the profile's robot."""
    from robot_bridge.profile.profile import load_profile

    return load_profile(profile).description().source if profile else otherwise


def emulator_port(robot: object, **settings: object) -> str:
    """The sim:// URL of a robot's name or TOML file, with those of the `settings` that have a value."""
    query = "&".join(f"{name}={_in_url(value)}" for name, value in settings.items() if value)
    return f"sim://{_in_url(robot)}?{query}".removesuffix("?")


def is_emulated(port: str | None) -> bool:
    """Whether `port` is a sim:// URL."""
    return bool(port and port.strip().casefold().startswith("sim:"))


def _name_and_source(camera: str) -> tuple[str, str]:
    name, _, source = camera.partition("=")
    return name.strip(), source.strip()


def _in_url(value: object) -> str:
    return re.sub(r"[%&?]", lambda match: quote(match[0]), str(value))


def _word(value: object) -> str:
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    would_be_an_option = isinstance(value, Path) and str(value).startswith("-")
    return f"{os.curdir}{os.sep}{value}" if would_be_an_option else str(value)
