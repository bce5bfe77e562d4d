"""The `emulate` command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from robot_bridge.cli.next_step import next_step
from robot_bridge.cli.options import Json
from robot_bridge.cli.terminal import INTERRUPTED, console, emit, notify

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.api._emulate import EmulateResult


def emulate(
    robot: Annotated[str, Argument(help="so101, open-duck, pendulum, a robot's TOML file, or a whole sim:// URL.")],
    link: Annotated[Path, Option(help="Where the port appears.")],
    settings: Annotated[
        list[str] | None,
        Option("--set", help="A setting as in a sim:// URL, such as loss=0.05 or gripper.blocked=1@5. Repeatable."),
    ] = None,
    scenario: Annotated[str | None, Option(help="A reported fault, such as duplicate-id.")] = None,
    seed: Annotated[int | None, Option(min=0, help="Draw another robot of the same design.")] = None,
    profile: Annotated[Path | None, Option(help="Emulate the robot that this profile describes.")] = None,
    stand: Annotated[bool, Option("--stand", help="Hang a legged robot on a stand.")] = False,
    duration: Annotated[float | None, Option(help="Stop after this many seconds.")] = None,
    as_json: Json = False,
) -> None:
    """Serve an emulated robot on a virtual serial port, in real time, for any program."""
    from robot_bridge import api

    def announce(emulation: "EmulateResult") -> None:
        emit(emulation, as_json, _show, next_step("in another terminal", "doctor", port=emulation.link))
        sys.stdout.flush()  # Scripts wait for this.

    console()  # Loads Rich now, and not while the first client waits for a reply.
    shorthands = {"scenario": scenario, "seed": seed, "profile": profile, "stand": stand or None}
    given = [f"{name}={value}" for name, value in shorthands.items() if value is not None]
    result = api.emulate(robot, link, [*given, *(settings or ())], duration=duration, on_ready=announce)
    truth = result.truth
    notify(
        f"Stopped after {truth.time:.1f} s: {truth.goals_written} goals, {truth.eeprom_saves} EEPROM saves, "
        f"{sum(truth.powered)} servos left powered."
    )
    if result.interrupted:
        raise Exit(INTERRUPTED)


def _show(console: "Console", emulation: "EmulateResult") -> None:
    ids = ", ".join(map(str, emulation.ids)) or "none"
    console.print(f"Emulating {emulation.robot} on {emulation.link}: IDs {ids}, at {emulation.voltage:g} V.")
    console.print("Ctrl-C stops it.")
