"""The emulator on a pseudo-terminal, in real time. POSIX only."""

import array
import fcntl
import gc
import math
import os
import select
import socket
import sys
import tempfile
import termios
import time
import tty
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import serial

from robot_bridge.bus.registers import BAUD_RATES
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.emulator.side_channel import SideChannel, socket_beside
from robot_bridge.emulator.side_server import SideServer
from robot_bridge.errors import InputError
from robot_bridge.types import StrPath

IDLE_WAIT = 0.01  # Keeps the physics close behind the clock, so that a request has little to catch up on.


class PtyAdapter:
    """A pty that `link` points to. Holding its far end open lets clients come and go."""

    def __init__(self, link: Path) -> None:
        self.fd, self._far_end = os.openpty()
        self.device = os.ttyname(self._far_end)
        self._link = link
        tty.setraw(self._far_end)
        os.set_blocking(self.fd, False)
        if sys.platform == "linux":
            serial.Serial(self.device, BAUD_RATES[0]).close()  # For clients that set no rate.
        link.symlink_to(self.device)

    @property
    def baud(self) -> int:
        """What the client has set. Other systems' ptys do not take these rates, so they stay at the default."""
        if sys.platform != "linux":
            return BAUD_RATES[0]
        termios2 = array.array("i", [0] * 16)
        fcntl.ioctl(self.fd, serial.serialposix.TCGETS2, termios2)
        return max(termios2[10], 1)

    def send(self, data: bytes) -> None:
        """Pass bytes to the client."""
        try:
            os.write(self.fd, data)
        except BlockingIOError:  # Nobody is reading.
            termios.tcflush(self._far_end, termios.TCIFLUSH)

    def close(self) -> None:
        """Remove the pty and its link."""
        self._link.unlink(missing_ok=True)
        os.close(self.fd)
        os.close(self._far_end)


class PtyServer:
    """Serves an emulator on a pty. `link` appears once the robot is ready, and goes on closing."""

    def __init__(self, emulator: Emulator, link: StrPath) -> None:
        self.emulator, self.link = emulator, Path(link).absolute()
        self.adapter: PtyAdapter | None = None
        self._stopping = False
        emulator.wait(emulator.body.sim.timestep)  # Compiles the law, if need be, before anyone waits for a reply.
        with ExitStack() as resources:
            gc.freeze()  # A full collection of everything imported outlasts feetech-servo-sdk's timeout.
            resources.callback(gc.unfreeze)
            try:
                self._open(resources)
            except OSError as error:
                raise InputError(f"cannot make {link}: {error.strerror}.\nChoose another `link`.") from None
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._resources.close()

    def stop(self) -> None:
        """Make `serve` return. Safe from another thread or a signal handler."""
        self._stopping = True

    def serve(self, duration: float = math.inf) -> None:
        """Answer clients for `duration` seconds, or until `stop`."""
        emulator, arrivals = self.emulator, self.emulator.wire.arrivals
        epoch, end = time.monotonic() - emulator.time, emulator.time + duration
        while not self._stopping and emulator.time < end:
            due = arrivals[0][0] + epoch - time.monotonic() if arrivals else IDLE_WAIT
            watched: list[socket.socket | int] = [*self._side.sockets, *([self.adapter.fd] if self.adapter else [])]
            ready = select.select(watched, (), (), min(max(due, 0), IDLE_WAIT))[0]
            emulator.advance_to(time.monotonic() - epoch)
            self._follow_plug()
            for source in ready:
                if not isinstance(source, int):
                    self._side.serve(source)
                elif self.adapter:
                    with suppress(BlockingIOError):
                        emulator.wire.send(os.read(source, 4096), emulator.time, self.adapter.baud)
            while arrivals and arrivals[0][0] <= emulator.time:
                data = arrivals.pop(0)[1]
                if self.adapter:
                    self.adapter.send(data)

    def _open(self, resources: ExitStack) -> None:
        _clear_leftovers(self.link)
        self.link.parent.mkdir(parents=True, exist_ok=True)
        # A socket's own path may have only about 100 bytes, so the one beside the link is a symlink.
        private = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="robot-bridge-"))) / "side"
        self._side = SideServer(self.emulator, private, lambda: self.adapter.device if self.adapter else None)
        resources.callback(self._side.close)
        socket_beside(self.link).symlink_to(private)
        resources.callback(socket_beside(self.link).unlink, missing_ok=True)
        resources.callback(self._unplug)
        self._follow_plug()

    def _follow_plug(self) -> None:
        if self.emulator.conditions.unplug:
            self._unplug()
        elif self.adapter is None:
            self.adapter = PtyAdapter(self.link)

    def _unplug(self) -> None:
        if self.adapter:
            self.adapter.close()
            self.adapter = None


def _clear_leftovers(link: Path) -> None:
    """Remove the two symlinks of an emulator that was killed, and nothing else."""
    beside = socket_beside(link)
    if channel := SideChannel.find(link):
        channel.close()
        raise InputError(f"another emulator is serving {link}.\nStop it, or choose another `link`.")
    if beside.is_symlink() and beside.readlink().parent.name.startswith("robot-bridge-"):
        beside.unlink()
        if link.is_symlink() and str(link.readlink()).startswith(("/dev/pts/", "/dev/ttys")):
            link.unlink()
    for path in (link, beside):
        if os.path.lexists(path):
            raise InputError(f"{path} already exists.\nRemove it, or choose another `link`.")
