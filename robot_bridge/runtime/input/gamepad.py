"""Steering with a gamepad, laid out as in the Open Duck's own runtime."""

import math
import os
from collections.abc import Callable
from typing import Any

from robot_bridge.errors import InputError, install_advice
from robot_bridge.policy.commands import Commands
from robot_bridge.robot.state import State
from robot_bridge.runtime.input.steering import WALKING, Steering

# rad at full tilt, as in the Duck's own runtime, whose makers warn that the head can break.
HEAD_REACH = {"head_pitch": (-0.3, 0.78), "head_yaw": (-0.5, 0.5), "head_roll": (-0.5, 0.5)}
LOOKING = tuple(HEAD_REACH)
DEAD_ZONE = 0.12
FULL_TRAVEL = 32767
SDL_SETTINGS = {
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",  # It goes to stdout, where --json must stand alone.
    "SDL_VIDEODRIVER": "dummy",
    "SDL_JOYSTICK_ALLOW_BACKGROUND_EVENTS": "1",
    "SDL_NO_SIGNAL_HANDLERS": "1",
}


class Gamepad(Steering):
    """Uses SDL's standard layout. Raw axis numbers differ between USB and Bluetooth, where a stick may be a trigger."""

    help = "Left stick to walk, right stick to turn, A to pause, Y to steer the head, Start to finish."
    pause_control, switch_control = "A", "the right bumper"

    def __init__(self, commands: Commands, say: Callable[[str], None]) -> None:
        super().__init__(commands, say)
        self.require_steerable(commands)
        self._steered: tuple[str, ...] = WALKING
        self._pad: Any = None

    @staticmethod
    def require_steerable(commands: Commands) -> None:
        """Raise InputError unless the sticks would change any of `commands`."""
        if not set(WALKING + LOOKING) & set(commands.names):
            raise InputError(f"the policy has none of the gamepad's commands, {', '.join(WALKING)}.\nUse the keyboard.")

    def open(self) -> None:
        os.environ.update(SDL_SETTINGS | {name: os.environ[name] for name in SDL_SETTINGS if name in os.environ})
        try:
            import pygame
            from pygame._sdl2 import controller
        except ImportError:
            raise InputError(f"a gamepad needs pygame.\n{install_advice('duck')}") from None
        self._pygame, self._sdl = pygame, controller
        pygame.display.init()  # Events come through the display module, even with no window.
        controller.init()
        pygame.event.clear(pygame.CONTROLLERBUTTONDOWN)  # They were meant for an earlier session.
        self.is_awaited = self._pad is None and not self._connect()
        if self.is_awaited:
            self.say("No gamepad is connected, so the robot waits for one. Turn it on and pair it.")

    def update(self, elapsed: float, state: State) -> None:
        pygame = self._pygame
        for event in pygame.event.get():
            if event.type == pygame.CONTROLLERBUTTONDOWN:
                self._press(event.button)
            elif event.type == pygame.CONTROLLERDEVICEADDED and self._pad is None and self._connect():
                self.say("The gamepad is connected." if self.is_awaited else "The gamepad is back.")
                self.is_awaited = False
        if self._pad is not None and not self._pad.attached():
            self.close()
            self.commands.zero()
            self.say("The gamepad was lost, so the command is zero.")
        if self._pad is not None:
            axes = pygame.CONTROLLER_AXIS_LEFTY, pygame.CONTROLLER_AXIS_LEFTX, pygame.CONTROLLER_AXIS_RIGHTX
            for name, axis in zip(self._steered, axes, strict=True):
                self._steer(name, -self._pad.get_axis(axis) / FULL_TRAVEL)

    def close(self) -> None:
        if self._pad is not None:
            self._pad.quit()
            self._pad = None

    def _connect(self) -> bool:
        found = [index for index in range(self._sdl.get_count()) if self._sdl.is_controller(index)]
        try:
            self._pad = self._sdl.Controller(found[0]) if found else None
        except self._pygame.error:
            self._pad = None
        return self._pad is not None

    def _press(self, button: int) -> None:
        self.paused ^= button == self._pygame.CONTROLLER_BUTTON_A
        self.finished |= button == self._pygame.CONTROLLER_BUTTON_START
        self.switching |= self.can_switch and button == self._pygame.CONTROLLER_BUTTON_RIGHTSHOULDER
        if button == self._pygame.CONTROLLER_BUTTON_Y:
            self._steered = LOOKING if self._steered is WALKING else WALKING
            for name in WALKING:  # The head stays where it was put, so that the robot can walk and look aside.
                self._steer(name, 0.0)

    def _steer(self, name: str, tilt: float) -> None:
        """Full tilt is the end of the trained range, or 1 if the contract gives none, within the head's reach."""
        commands = self.commands
        if name in commands.names:
            column = commands.names.index(name)
            end = commands.high[column] if tilt > 0 else commands.low[column]
            end = end if math.isfinite(end) else math.copysign(1.0, end)
            low, high = HEAD_REACH.get(name, (end, end))
            end = min(max(end, low), high)
            share = min(max(abs(tilt) - DEAD_ZONE, 0.0) / (1 - DEAD_ZONE), 1.0)
            commands.values[column] = commands.default[column] + share * (end - commands.default[column])
