"""Hearing what a session does, without steering it."""

from collections.abc import Callable
from typing import Literal

from robot_bridge.robot.state import State
from robot_bridge.runtime.safety.stops import Reason
from robot_bridge.runtime.safety.watchdog import Watchdog
from robot_bridge.types import Array

Event = Literal["on_tick", "on_stall", "on_stop", "on_hang"]


class Listener:
    """Override any of these, and pass an instance to `run`, `open_robot` or `Session.add_listener`.

    They are called between the robot's ticks, on whichever thread is driving it, so they must return at once.
    """

    def on_tick(self, state: State, target: Array) -> None:
        """The robot has been read. `target` is the last that was sent, in rad. Easing and stopping have ticks too."""

    def on_stall(self) -> None:
        """The program missed a few ticks, so a walking robot was brought to a stand. Its gait must start afresh."""

    def on_stop(self, reason: Reason) -> None:
        """The session has ended, and is about to bring the robot to its safe state."""

    def on_hang(self, error: BaseException) -> None:
        """The robot is in its safe state, while the program is still busy elsewhere. `error` says why it stopped."""


class Listeners(list[Listener]):
    """Those that hear of one session. They are users' code, so every call is under the watchdog."""

    def __init__(self, watchdog: Watchdog, warn: Callable[[str], None]) -> None:
        super().__init__()
        self._watchdog, self._warn = watchdog, warn
        self.any_hears_ticks = False

    def add(self, listener: Listener) -> None:
        """Tell this one too."""
        self.append(listener)
        self.any_hears_ticks |= getattr(listener.on_tick, "__func__", None) is not Listener.on_tick

    def tell(self, event: Event, *arguments: object) -> None:
        """Call each one's method of that name. What one raises is passed on."""
        for listener in self:
            self._watchdog.call(getattr(listener, event), *arguments)

    def tell_while_stopping(self, event: Event, *arguments: object) -> None:
        """`tell`, but one that raises is dropped with a warning, since nobody's code may break off a stop."""
        for listener in tuple(self):
            try:
                self._watchdog.call(getattr(listener, event), *arguments)
            except BaseException as error:  # Even sys.exit.
                self.remove(listener)
                self._warn(f"A listener raised {type(error).__name__} while the robot stopped: {error}")
