"""Hearing what a session does, without steering it."""

from robot_bridge.robot.state import State
from robot_bridge.runtime.safety.stops import Reason
from robot_bridge.types import Array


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
