"""`emulate`: an emulated bus on a pty, for any client."""

import math
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from pydantic import BaseModel

from robot_bridge.emulator.emulator import Emulator
from robot_bridge.emulator.url import parse_settings, parse_url
from robot_bridge.errors import InputError
from robot_bridge.robot.truth import Truth
from robot_bridge.types import StrPath


class EmulateResult(BaseModel):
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
    settings: Sequence[str] = (),
    *,
    duration: float | None = None,
    on_ready: Callable[[EmulateResult], None] | None = None,
) -> EmulateResult:
    """Serve `robot` at `link` until `duration` seconds have passed, or Ctrl-C, SIGTERM or SIGHUP.

    `robot` is a name, a TOML file or a whole sim:// URL, and each of `settings` is NAME=VALUE as in such a URL.
    """
    if sys.platform == "win32":
        raise InputError("Windows has no ptys to serve the emulator on.\nUse --port sim://so101, or WSL.")
    from robot_bridge.emulator.pty_server import PtyServer

    if duration is not None and not duration > 0:
        raise InputError(f"the duration cannot be {duration}.\nGive a number of seconds above 0.")
    description, parsed = parse_url(robot if robot.casefold().startswith("sim:") else f"sim://{robot}")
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
        ids=[servo.id for servo in emulator.servos if servo.attached],
        variant=emulator.unit.variant,
        voltage=emulator.world["voltage"],
        truth=emulator.truth(),
        interrupted=interrupted,
    )
