"""The seam between the driver and the world: bytes and a clock."""

from typing import Protocol


class Transport(Protocol):
    """A serial port or the emulator. It owns the clock, so that time can be virtual."""

    name: str

    @property
    def baud(self) -> int: ...

    def set_baud(self, baud: int) -> None: ...

    def write(self, data: bytes) -> None: ...

    def read(self, size: int, timeout: float) -> bytes:
        """Wait until `size` bytes have come or `timeout` seconds have passed, and return what came."""

    def discard_input(self) -> None: ...

    def now(self) -> float:
        """Monotonic seconds."""

    def sleep_until(self, deadline: float) -> None: ...

    def close(self) -> None: ...
