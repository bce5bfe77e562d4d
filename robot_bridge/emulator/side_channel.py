"""The way to a served robot's sensors and ground truth, which no servo bus carries.

It is a Unix socket named after the link. Each line is JSON: `[number, call, arguments]`, answered by
`[number, result, error]`. This, the client's half, imports no simulator.
"""

import errno
import json
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from robot_bridge.bus.errors import BusError
from robot_bridge.errors import InputError
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.truth import Truth
from robot_bridge.types import StrPath

SENSOR_TIMEOUT, TIMEOUT = 0.1, 5.0


def socket_beside(link: StrPath) -> Path:
    """Where the side channel of the emulator at `link` is."""
    return Path(f"{link}.sock")


class SideChannel:
    """A client of a running `emulate`. It serves as the robot's I²C bus, its pins and its `Simulation`."""

    def __init__(self, connected: socket.socket) -> None:
        self._socket, self._received, self._calls = connected, b"", 0
        hello = self._ask("hello")
        self.device, self.robot = Path(hello["device"]), load_robot(hello["robot"])
        self.joint_offsets, self.imu_upside_down = hello["joint_offsets"], hello["imu_upside_down"]

    @classmethod
    def find(cls, link: StrPath) -> Self | None:
        """The channel of the `emulate` that serves `link`, if one does."""
        path = socket_beside(link)
        if sys.platform == "win32" or not path.is_socket():
            return None
        connected = socket.socket(socket.AF_UNIX)
        with suppress(OSError):
            connected.connect(str(path.resolve()))
            channel = cls(connected)
            if channel.device == Path(link).resolve():
                return channel
        connected.close()
        return None

    def truth(self) -> Truth:
        """As `Emulator.truth`."""
        return Truth.model_validate(self._ask("truth"))

    def mark(self) -> None:
        """As `Emulator.mark`."""
        self._ask("mark")

    def inject(self, settings: str) -> None:
        """As `Emulator.inject`."""
        self._ask("inject", settings)

    def read_i2c_block_data(self, address: int, register: int, length: int) -> list[int]:
        """As in smbus2."""
        return self._call(SENSOR_TIMEOUT, OSError, "read_i2c", address, register, length)

    def write_byte_data(self, address: int, register: int, value: int) -> None:
        """As in smbus2."""
        self._call(TIMEOUT, OSError, "write_i2c", address, register, value)

    def levels(self) -> list[bool]:
        """Each foot switch's pin."""
        try:
            return self._call(SENSOR_TIMEOUT, OSError, "pins")
        except OSError:
            return [True] * len(self.robot.foot_geoms)  # As pulled-up pins read when their wires are off.

    def close(self) -> None:
        """Hang up."""
        self._socket.close()

    def _ask(self, call: str, *arguments: Any) -> Any:
        try:
            return self._call(TIMEOUT, InputError, call, *arguments)
        except OSError:
            raise BusError("the emulator no longer answers.\nStart robot-bridge emulate again.") from None

    def _call(self, timeout: float, refusal: type[Exception], call: str, *arguments: Any) -> Any:
        self._calls += 1
        self._socket.settimeout(timeout)
        self._socket.sendall(json.dumps([self._calls, call, arguments]).encode() + b"\n")
        number = None
        while number != self._calls:  # Answers to calls that timed out come first.
            number, result, error = json.loads(self._next_line())
        if error:
            raise OSError(errno.EIO, error) if refusal is OSError else refusal(error)
        return result

    def _next_line(self) -> bytes:
        while b"\n" not in self._received:
            if not (more := self._socket.recv(65536)):
                raise ConnectionResetError(errno.ECONNRESET, "the emulator has stopped")
            self._received += more
        line, _, self._received = self._received.partition(b"\n")
        return line
