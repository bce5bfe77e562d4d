"""The emulator as a transport, on virtual time."""

from robot_bridge.bus import registers as reg
from robot_bridge.bus.errors import UnpluggedError
from robot_bridge.bus.packets import Instruction
from robot_bridge.bus.transport import BITS_PER_BYTE
from robot_bridge.emulator.emulator import Emulator

GOALS = bytes((Instruction.SYNC_WRITE, reg.GOAL_POSITION.address))


class VirtualTransport:
    """A `Transport` on which time passes only while the host waits, so that runs are repeatable and quick."""

    def __init__(self, emulator: Emulator) -> None:
        self.name, self.baud = emulator.name, reg.BAUD_RATES[0]
        self.emulator = emulator
        self._wire = emulator.wire
        self._unplugs = emulator.faults.unplugs
        self._wire.arrivals.clear()
        if emulator.conditions.unplug:
            raise UnpluggedError(self.name)
        emulator.audit.new_host()

    def set_baud(self, baud: int) -> None:
        self.baud = baud

    def write(self, data: bytes) -> None:
        if data[4:6] == GOALS:
            # A host takes time to compute its goals, which a virtual clock would otherwise skip.
            arrival = self._wire.sampled_at + self.emulator.loop_latency()
            self.sleep_until(arrival - len(data) * BITS_PER_BYTE / self.baud)
        self._check_plug()
        self._wire.send(data, self.now(), self.baud)

    def read(self, size: int, timeout: float) -> bytes:
        self._check_plug()
        arrivals, deadline, data = self._wire.arrivals, self.now() + timeout, b""
        while len(data) < size and arrivals and arrivals[0][0] <= deadline:
            time, burst = arrivals.pop(0)
            data += burst
            self.sleep_until(time)
        if len(data) > size:
            arrivals.insert(0, (self.now(), data[size:]))
        elif len(data) < size:
            self.sleep_until(deadline)
        return data[:size]

    def discard_input(self) -> None:
        arrivals = self._wire.arrivals
        while arrivals and arrivals[0][0] <= self.now():
            del arrivals[0]

    def now(self) -> float:
        return self.emulator.time

    def sleep_until(self, deadline: float) -> None:
        self.emulator.advance_to(deadline)

    def close(self) -> None:
        self._wire.arrivals.clear()

    def _check_plug(self) -> None:
        """A port that has gone stays gone, even once the adapter is back."""
        if self.emulator.faults.unplugs != self._unplugs:
            raise UnpluggedError(self.name)
