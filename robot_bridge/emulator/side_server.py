"""The server's half of the side channel."""

import json
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any

from robot_bridge.emulator.emulator import Emulator
from robot_bridge.errors import InputError

MAX_CLIENTS, MAX_LINE = 16, 65536


class SideServer:
    """Answers calls on the socket at `path`. It never blocks: a client that stops reading its answers is dropped."""

    def __init__(self, emulator: Emulator, path: Path, device: Callable[[], str | None]) -> None:
        self._emulator, self._device = emulator, device
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(path))
        self._listener.listen()
        self._unfinished: dict[socket.socket, bytes] = {}
        self._calls: dict[str, Callable[..., Any]] = {
            "hello": self._hello,
            "truth": lambda: emulator.truth().model_dump(),
            "mark": emulator.mark,
            "inject": emulator.inject,
            "read_i2c": emulator.i2c.read_i2c_block_data,
            "write_i2c": emulator.i2c.write_byte_data,
            "pins": emulator.pins.levels,
        }

    @property
    def sockets(self) -> list[socket.socket]:
        """Those to wait on."""
        return [self._listener, *self._unfinished]

    def serve(self, ready: socket.socket) -> None:
        """Accept or answer on a socket that is ready to be read."""
        if ready is self._listener:
            ready = self._listener.accept()[0]
            ready.setblocking(False)
            self._unfinished[ready] = b""
            keep = len(self._unfinished) <= MAX_CLIENTS
        else:
            keep = self._answer(ready)
        if not keep:
            del self._unfinished[ready]
            ready.close()

    def close(self) -> None:
        """Drop every client, and stop listening."""
        for open_socket in self.sockets:
            open_socket.close()

    def _answer(self, client: socket.socket) -> bool:
        try:
            received = client.recv(MAX_LINE)
            *lines, self._unfinished[client] = (self._unfinished[client] + received).split(b"\n")
            for line in lines:
                client.sendall(json.dumps(self._result(*json.loads(line))).encode() + b"\n")
        except (OSError, ValueError, TypeError, LookupError, AttributeError, RecursionError):  # Gone, or not a client.
            return False
        return bool(received) and len(self._unfinished[client]) < MAX_LINE

    def _result(self, number: int, call: str, arguments: list[Any]) -> tuple[int, Any, str | None]:
        try:
            return number, self._calls[call](*arguments), None
        except InputError as error:
            return number, None, str(error)
        except OSError as error:
            return number, None, error.strerror

    def _hello(self) -> dict[str, Any]:
        emulator = self._emulator
        emulator.audit.new_host()
        return {
            "device": self._device() or "",
            "robot": emulator.robot.source,
            "joint_offsets": emulator.joint_offsets,
            "imu_upside_down": emulator.imu_upside_down,
        }
