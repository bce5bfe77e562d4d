"""Steering from the terminal, a step for each key press."""

import math
import os
import sys
from collections.abc import Callable
from contextlib import suppress

from robot_bridge.errors import InputError
from robot_bridge.policy.commands import Commands
from robot_bridge.robot.state import State
from robot_bridge.runtime.input.steering import Steering

if sys.platform == "win32":
    import msvcrt
else:
    import select
    import termios
    import tty

KEY_PAIRS = ("ws", "ad", "qe", "rf", "tg", "yh", "uj")  # Up and down, for each command in turn.
ARROWS = {"\x1b[A": "w", "\x1b[B": "s", "\x1b[D": "q", "\x1b[C": "e"}
WINDOWS_PREFIXES, WINDOWS_ARROWS = ("\x00", "\xe0"), {"H": "w", "P": "s", "K": "q", "M": "e"}
STEPS_ACROSS_RANGE = 10
UNBOUNDED_STEP = 0.01


def from_windows_console(next_character: Callable[[], str]) -> str:
    """One key. A special one comes as a prefix and then a letter, which must not steer as that letter would."""
    character = next_character()
    return WINDOWS_ARROWS.get(next_character(), "") if character in WINDOWS_PREFIXES else character


class Keyboard(Steering):
    """Steers from the keys of a terminal."""

    pause_control, switch_control = "p", "n"

    def __init__(self, commands: Commands, say: Callable[[str], None]) -> None:
        super().__init__(commands, say)
        if not sys.stdin.isatty():
            raise InputError("steering by keyboard needs a terminal.\nRun it in one, or give a `command`.")
        pairs = list(zip(KEY_PAIRS, commands.names, strict=False))
        self.help = "Keys: " + "".join(f"{up}/{down} {name}, " for (up, down), name in pairs)  # type: ignore[str-unpack]
        self.help += "space to stand still, p to pause, x to finish."
        self._moves = {keys[side]: (column, 1 - 2 * side) for column, (keys, _) in enumerate(pairs) for side in (0, 1)}
        self._is_open = False

    def update(self, elapsed: float, state: State) -> None:
        if not self._is_open:
            return
        try:
            typed = self._typed()
        except (OSError, EOFError):
            self.close()
            self.commands.zero()
            return
        for sequence, key in ARROWS.items():
            typed = typed.replace(sequence, key)
        for key in typed.partition("\x1b")[0].lower():  # Other special keys send letters that must not steer.
            self._press(key)

    def _press(self, key: str) -> None:
        commands = self.commands
        if key == " ":
            commands.zero()
        self.paused ^= key == "p"
        self.finished |= key == "x"
        self.switching |= self.can_switch and key == "n"
        if key in self._moves:
            column, direction = self._moves[key]
            span = commands.high[column] - commands.low[column]
            step = span / STEPS_ACROSS_RANGE if math.isfinite(span) else UNBOUNDED_STEP
            commands.set({commands.names[column]: round(commands.values[column] + direction * step, 9)})

    if sys.platform == "win32":

        def open(self) -> None:
            self._is_open = True

        def _typed(self) -> str:
            return from_windows_console(msvcrt.getwch) if msvcrt.kbhit() else ""

    else:

        def open(self) -> None:
            if self._is_open:
                return
            self._fd = sys.stdin.fileno()
            self._modes = termios.tcgetattr(self._fd)
            tty.setcbreak(self._fd)  # Unlike raw mode, this leaves Ctrl-C working.
            self._is_open = True

        def _typed(self) -> str:
            if not select.select([self._fd], [], [], 0)[0]:
                return ""
            if not (typed := os.read(self._fd, 256)):
                raise EOFError
            return typed.decode(errors="ignore")

        def close(self) -> None:
            if self._is_open:
                self._is_open = False
                with suppress(termios.error):
                    termios.tcsetattr(self._fd, termios.TCSAFLUSH, self._modes)
