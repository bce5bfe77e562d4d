"""The steering that a run's `steer` asks for."""

from collections.abc import Callable

from robot_bridge.calibration.model import DuckConfig
from robot_bridge.errors import InputError
from robot_bridge.policy.commands import Commands
from robot_bridge.runtime.input.gamepad import Gamepad
from robot_bridge.runtime.input.keyboard import Keyboard
from robot_bridge.runtime.input.steering import CallbackSteering, CommandCallback, Steering

DEVICES: dict[str, type[Steering]] = {"keyboard": Keyboard, "gamepad": Gamepad}


def steering_for(
    steer: str | CommandCallback | None, commands: Commands, say: Callable[[str], None], duck: DuckConfig | None
) -> Steering:
    """A Duck starts paused if its config says so, and only if there is a device with which to end the pause."""
    if steer is None:
        return Steering(commands, say)
    if callable(steer):
        return CallbackSteering(commands, say, steer)
    if steer not in DEVICES:
        raise InputError(f"cannot steer by {steer!r}.\nUse 'keyboard', 'gamepad' or a function.")
    steering = DEVICES[steer](commands, say)
    steering.paused = bool(duck and duck.start_paused)
    return steering
