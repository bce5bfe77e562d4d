"""The seam between the driver and the world: bytes and a clock."""

from typing import Protocol

BITS_PER_BYTE = 10


class Transport(Protocol):
    """A serial port or the emulator. It owns the clock, so that time can be virtual."""

    name: str

    @property
    def baud(self) -> int:
        """Bits a second."""

    def set_baud(self, baud: int) -> None:
        """Change the rate. Raises BusError if the adapter cannot."""

    def write(self, data: bytes) -> None:
        """Send the bytes, without waiting for them to cross the wire."""

    def read(self, size: int, timeout: float) -> bytes:
        """Wait until `size` bytes have come or `timeout` seconds have passed, and return what came."""

    def discard_input(self) -> None:
        """Drop whatever has come and is not yet read."""

    def now(self) -> float:
        """Monotonic seconds."""

    def sleep_until(self, deadline: float) -> None:
        """Return once `now` has reached `deadline`."""

    def close(self) -> None:
        """Let go of the port."""
