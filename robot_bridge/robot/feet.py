"""Foot switches that pull a GPIO pin low while the foot is down."""

import warnings
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from robot_bridge.errors import BridgeError, install_advice
from robot_bridge.robot.description import USUAL_FOOT_PINS
from robot_bridge.types import Array


class Pins(Protocol):
    """Pulled-up inputs, on the computer's header or in the emulator."""

    def levels(self) -> Sequence[bool]:
        """Whether each pin is high."""

    def close(self) -> None:
        """Give the pins back."""


class FootSwitches:
    """The switches on `pins`, in the order of the description's feet."""

    def __init__(self, pins: Pins) -> None:
        self._pins = pins

    def read(self) -> Array:
        """1 for each foot that is down, else 0. There is no debounce, as in the gaits' training."""
        return np.array([0.0 if high else 1.0 for high in self._pins.levels()])


class HeaderPins:
    """The pins of the GPIO header that have these BCM `numbers`, through gpiozero."""

    def __init__(self, numbers: Sequence[int] = USUAL_FOOT_PINS) -> None:
        try:
            import gpiozero
        except ImportError:
            raise BridgeError(f"reading the foot switches needs gpiozero.\n{install_advice('duck')}") from None
        try:
            with warnings.catch_warnings(action="ignore", category=gpiozero.PinFactoryFallback):
                self._inputs = [gpiozero.InputDevice(number, pull_up=True) for number in numbers]
        except Exception as error:  # Each of gpiozero's back ends raises its own kind.
            raise BridgeError(
                f"cannot open the foot switches on GPIO {', '.join(map(str, numbers))}: {error}\n"
                "Run this on the robot's Raspberry Pi, with lgpio installed and no other program using the pins."
            ) from None

    def levels(self) -> list[bool]:
        return [bool(device.pin.state) for device in self._inputs]

    def close(self) -> None:
        for device in self._inputs:
            device.close()
