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

if sys.platform != "win32":
    import fcntl
    import termios

WRITE_TIMEOUT = 0.1
USB_PACKET = 64  # An adapter hands bytes over in packets, not one by one.


class SerialPort:
    """A `Transport` over the serial port `name`, which is opened exclusively at `baud` bits a second.

    pyserial sets the port up; on POSIX the descriptor is then used directly, for speed.
    """

    def __init__(self, name: str, baud: int = 1_000_000) -> None:
        self.name, self.baud = name, baud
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
        self.baud = baud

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
            deadline = self.now() + timeout
            data = b""
            try:
                while select.select((self._fd,), (), (), timeout)[0]:
                    chunk = os.read(self._fd, size - len(data))
                    if not chunk:
                        raise UnpluggedError(self.name)
                    data += chunk
                    if len(data) == size:
                        break
                    # Waking is what costs CPU, so sleep while all but the last packet cross the wire.
                    self.sleep_until(min(deadline, self.now() + (size - len(data) - USB_PACKET) * 10 / self.baud))
                    timeout = max(0.0, deadline - self.now())
            except BlockingIOError:
                pass
            except (OSError, ValueError):
                raise UnpluggedError(self.name) from None
            return data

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
