"""A real serial port as a transport."""

import errno
import os
import select
import sys
import time
from contextlib import suppress
from pathlib import Path

import serial

from robot_bridge.bus.adapters import PSEUDO_TERMINALS, find_adapters, holders, real_device
from robot_bridge.bus.errors import BusError, PortError, UnpluggedError
from robot_bridge.bus.transport import BITS_PER_BYTE

if sys.platform != "win32":
    import fcntl
    import termios

WRITE_TIMEOUT = 0.1
USB_PACKET = 64  # An adapter hands bytes over in packets, not one by one.
# A long reply is slept through. The nap grows when it was too short and else shrinks, so one in 20 is too short.
NAP_GROWTH, NAP_SHRINKAGE = 100e-6, 5e-6  # s
LONGEST_NAP = 1.6  # Times the reply's own time on the wire. The request and the gaps between servos are the rest.


class SerialPort:
    """A `Transport` over the serial port `name`, which is opened exclusively at `baud` bits a second.

    pyserial sets the port up; on POSIX the descriptor is then used directly, for speed.
    """

    def __init__(self, name: str, baud: int = 1_000_000) -> None:
        self.name, self.baud = name, baud
        self._naps: dict[int, float] = {}  # By the size of the reply.
        # A pty's server holds it open too, and would keep an exclusive mode alive after we were killed.
        self._is_hardware = not real_device(name).startswith(PSEUDO_TERMINALS)
        if self._is_hardware and sys.platform != "win32" and Path(name).is_char_device() and holders(name):
            raise _busy(name)  # LeRobot takes no lock, so only looking finds it.
        try:
            self._serial = serial.Serial(name, baud, timeout=0, write_timeout=WRITE_TIMEOUT, exclusive=True)
        except (OSError, ValueError) as error:
            raise _explained(name, error) from None
        if sys.platform != "win32":
            self._fd = self._serial.fileno()
            if self._is_hardware:
                with suppress(OSError, ValueError, NotImplementedError):
                    fcntl.ioctl(self._fd, termios.TIOCEXCL)
                    self._serial.set_low_latency_mode(True)  # Cuts an FTDI's 16 ms timer to 1 ms.

    def set_baud(self, baud: int) -> None:
        try:
            self._serial.baudrate = baud
        except (OSError, ValueError):
            raise BusError(f"{self.name} cannot run at {baud} baud.\nTry another adapter.") from None
        self.baud, self._naps = baud, {}

    now = staticmethod(time.perf_counter if sys.platform == "win32" else time.monotonic)

    def sleep_until(self, deadline: float) -> None:
        if (remaining := deadline - self.now()) > 0:
            time.sleep(remaining)

    def close(self) -> None:
        self._fd = -1  # The number may soon belong to another file.
        self._serial.close()

    if sys.platform == "win32":

        def write(self, data: bytes) -> None:
            try:
                self._serial.write(data)
            except OSError:
                raise UnpluggedError(self.name) from None

        def read(self, size: int, timeout: float) -> bytes:
            # Windows rounds a port's timeouts to 16 ms, but sleeps precisely.
            deadline = self.now() + timeout
            try:
                while self._serial.in_waiting < size and self.now() < deadline:
                    time.sleep(0.0005)
                return self._serial.read(size)
            except OSError:
                raise UnpluggedError(self.name) from None

        def discard_input(self) -> None:
            self._serial.reset_input_buffer()

    else:

        def write(self, data: bytes) -> None:
            try:
                while data := data[self._write_some(data) :]:
                    if not select.select((), (self._fd,), (), WRITE_TIMEOUT)[1]:
                        raise UnpluggedError(self.name)
            except OSError:
                raise UnpluggedError(self.name) from None

        def _write_some(self, data: bytes) -> int:
            try:
                return os.write(self._fd, data)
            except BlockingIOError:
                return 0

        def read(self, size: int, timeout: float) -> bytes:
            try:
                if size <= USB_PACKET or not timeout:
                    return self._read_as_it_comes(size, timeout)
                # Waking is what costs CPU, so sleep while the packets cross the wire.
                started, wire_time = self.now(), size * BITS_PER_BYTE / self.baud
                nap = self._naps.get(size, wire_time)
                time.sleep(min(nap, timeout))
                if len(data := self._read_some(size)) == size:
                    self._naps[size] = max(nap - NAP_SHRINKAGE, 0.0)
                    return data
                self._naps[size] = min(nap + NAP_GROWTH, LONGEST_NAP * wire_time)
                return data + self._read_as_it_comes(size - len(data), max(started + timeout - self.now(), 0.0))
            except (OSError, ValueError):
                raise UnpluggedError(self.name) from None

        def _read_as_it_comes(self, size: int, timeout: float) -> bytes:
            deadline, data = self.now() + timeout, b""
            while len(data) < size and select.select((self._fd,), (), (), timeout)[0]:
                try:
                    chunk = os.read(self._fd, size - len(data))
                except BlockingIOError:
                    break
                if not chunk:
                    raise UnpluggedError(self.name)
                data, timeout = data + chunk, max(0.0, deadline - self.now())
            return data

        def _read_some(self, size: int) -> bytes:
            try:
                return os.read(self._fd, size)
            except BlockingIOError:
                return b""

        def discard_input(self) -> None:
            try:
                termios.tcflush(self._fd, termios.TCIFLUSH)
            except (termios.error, ValueError):
                raise UnpluggedError(self.name) from None


def _explained(name: str, error: Exception) -> PortError:
    number = getattr(error, "errno", None)
    if number in (errno.EBUSY, errno.EAGAIN) or "PermissionError" in str(error):  # The latter is Windows' "in use".
        return _busy(name)
    if number in (errno.EACCES, errno.EPERM):
        return PortError(
            f"you have no permission to open {name}.\nReplug the adapter after running: robot-bridge udev --install\n"
            "Or join the port's group (usually: sudo usermod -aG dialout $USER) and log in again.",
            "permission",
            name,
        )
    attached = ", ".join(map(str, find_adapters())) or "none"
    cause = "is not a serial port" if sys.platform != "win32" and Path(name).exists() else "does not exist"
    return PortError(
        f"{name} {cause}. Attached adapters: {attached}.\nCheck the USB cable and the name given as `port`."
    )


def _busy(name: str) -> PortError:
    who = ", ".join(holders(name)) or "another program"
    return PortError(
        f"{name} is busy: it is in use by {who}.\nClose that program. Just after plugging in, it may be ModemManager, "
        "which lets go within 20 s; robot-bridge udev --install keeps it away.",
        "busy",
        name,
    )
