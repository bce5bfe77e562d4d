"""Where a policy's commands come from while it runs."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from numpy.typing import ArrayLike

from robot_bridge.errors import InputError
from robot_bridge.policy.commands import Commands
from robot_bridge.robot.state import State

WALKING = "vx", "vy", "wz"

CommandValues: TypeAlias = Mapping[str, ArrayLike]
CommandCallback: TypeAlias = Callable[[float, State], CommandValues | None]
"""Called each tick with the seconds since the policy started and the state. Returns the commands to change."""


class Steering:
    """Leaves the commands as they are. Others override `update`, and may pause or finish the run.

    Attributes:
        help: Its controls, in words. `pause_control` and `switch_control` name two of them.
        is_awaited: Whether its device has yet to be connected.
        can_switch: Whether there is another policy to switch to.
        switching: Whether the owner has asked for it.
    """

    help = pause_control = switch_control = ""

    def __init__(self, commands: Commands, say: Callable[[str], None]) -> None:
        self.commands, self.say = commands, say
        self.paused = self.finished = False
        self.is_awaited = self.can_switch = self.switching = False

    def open(self) -> None:
        """Called after the user's go-ahead, and before any torque. A second call does no harm."""

    def update(self, elapsed: float, state: State) -> None:
        """Called each tick, so it must not wait."""

    def catch_up(self, state: State) -> None:
        """Take what was pressed while the robot moved by itself. That may pause or finish it, but never start it."""
        was_paused = self.paused
        self.update(0.0, state)
        self.paused |= was_paused

    def close(self) -> None:
        """Undo `open`."""


class CallbackSteering(Steering):
    """Steers by a function of the user's."""

    def __init__(self, commands: Commands, say: Callable[[str], None], callback: CommandCallback) -> None:
        super().__init__(commands, say)
        self._callback = callback

    def update(self, elapsed: float, state: State) -> None:
        values = self._callback(elapsed, state)
        if values is None:
            return
        if not isinstance(values, Mapping):
            raise InputError(f"the callback returned {values!r:.60}.\nReturn a dict such as {{'vx': 0.1}}, or None.")
        for note in self.commands.set(values):
            self.say(note)
