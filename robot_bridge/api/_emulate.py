"""`emulate`: an emulated bus on a pty, for any client."""

import math
import signal
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack

from pydantic import BaseModel

from robot_bridge.emulator.emulator import Emulator
from robot_bridge.emulator.url import parse_settings, parse_url
from robot_bridge.errors import InputError
from robot_bridge.robot.truth import Truth
from robot_bridge.types import StrPath


class EmulateResult(BaseModel):
    """An emulated robot, as it became ready or as it was left.

    Attributes:
        robot: Its name.
        link: The path of its port.
        ids: Those of the servos that are attached.
        variant: Their type.
        voltage: Of its supply with no load, in V.
        truth: Its true state, and what clients did to it.
        interrupted: Whether Ctrl-C ended the serving.
    """

    robot: str
    link: str
    ids: list[int]
    variant: str
    voltage: float
    truth: Truth
    interrupted: bool = False


def emulate(
    robot: str,
    link: StrPath,
    settings: Mapping[str, float | str] | Sequence[str] = (),
    *,
    duration: float | None = None,
    on_ready: Callable[[EmulateResult], None] | None = None,
) -> EmulateResult:
    """Serve `robot` at `link` until `duration` seconds have passed, or Ctrl-C, SIGTERM or SIGHUP.

    Args:
        robot: A robot's name, its TOML file, or a whole sim:// URL.
        link: Where the port appears.
        settings: As in such a URL: `{"loss": 0.05, "gripper.blocked": "1@5"}`, or texts such as `loss=0.05`.
        duration: In seconds. By default it serves until stopped.
        on_ready: Called once clients can connect.
    """
    if sys.platform == "win32":
        raise InputError(
            "Windows has no ptys to serve the emulator on.\nGive commands sim://so101 as their port, or use WSL."
        )
    from robot_bridge.emulator.pty_server import PtyServer

    if duration is not None and not duration > 0:
        raise InputError(f"the duration cannot be {duration}.\nGive a number of seconds above 0.")
    description, parsed = parse_url(robot if robot.casefold().startswith("sim:") else f"sim://{robot}")
    if isinstance(settings, Mapping):
        settings = [f"{name}={value}" for name, value in settings.items()]
    parsed += parse_settings(description, settings)
    emulator = Emulator(description, parsed)
    with PtyServer(emulator, link) as server, ExitStack() as handlers:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                    handlers.callback(signal.signal, number, signal.signal(number, lambda *_: server.stop()))
        try:
            if on_ready:
                on_ready(_described(emulator, link))
            server.serve(duration or math.inf)
        except KeyboardInterrupt:
            return _described(emulator, link, interrupted=True)
    return _described(emulator, link)


def _described(emulator: Emulator, link: StrPath, interrupted: bool = False) -> EmulateResult:
    return EmulateResult(
        robot=emulator.robot.name,
        link=str(link),
        ids=[servo.id for servo in emulator.wire.servos if servo.attached],
        variant=emulator.params.variant,
        voltage=emulator.world["voltage"],
        truth=emulator.truth(),
        interrupted=interrupted,
    )
