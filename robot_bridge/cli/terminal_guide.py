"""Steps done by hand: shown on the terminal, and finished with Enter."""

import sys
import time
from queue import Empty, SimpleQueue
from shutil import get_terminal_size
from threading import Thread
from typing import TYPE_CHECKING

from robot_bridge.cli.next_step import is_emulated
from robot_bridge.cli.terminal import CLEAR_LINE, notify
from robot_bridge.errors import InputError

if TYPE_CHECKING:
    from robot_bridge.maintenance.guide import Guide, HandStep

DOUBLE_PRESS = 0.4  # Seconds. Nobody does a step this fast, and taking it as done would record a wrong zero.


def guide_for(port: str | None) -> "Guide | None":
    """None on sim://, where an emulated owner does the steps."""
    return None if is_emulated(port) else TerminalGuide()


class TerminalGuide:
    """A `Guide`. A thread waits for the line, so that the joints are followed meanwhile."""

    def __init__(self) -> None:
        self._step: HandStep | None = None
        self._lines: SimpleQueue[str] = SimpleQueue()
        self._listening = False
        self._shown_at = 0.0

    def __call__(self, step: "HandStep", status: str) -> bool:
        if step is not self._step:
            self._step, self._shown_at = step, time.monotonic()
            notify(f"{step.instruction} {'Enter skips this.' if step.action == 'rock' else 'Then press Enter.'}")
        if not self._listening:
            self._listening = True
            Thread(target=lambda: self._lines.put(sys.stdin.readline()), daemon=True).start()
        if status and sys.stderr.isatty():
            print(CLEAR_LINE + status[: get_terminal_size().columns - 1], end="", file=sys.stderr, flush=True)
        try:
            line = self._lines.get_nowait()
        except Empty:
            return False
        self._listening = False
        if not line and step.action != "rock":
            raise InputError("nobody answered, so this step was not done.\nRun this in a terminal.")
        return not (line and sys.stdin.isatty() and time.monotonic() - self._shown_at < DOUBLE_PRESS)
