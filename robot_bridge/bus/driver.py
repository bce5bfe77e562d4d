"""Requests and replies over any transport."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from struct import pack
from typing import NamedTuple

import numpy as np

from robot_bridge.bus import packets
from robot_bridge.bus import registers as reg
from robot_bridge.bus.errors import BusError, NoReplyError
from robot_bridge.bus.hints import shell_command
from robot_bridge.bus.packets import OVERHEAD, Instruction, Packet
from robot_bridge.bus.registers import Register
from robot_bridge.bus.transport import BITS_PER_BYTE, Transport
from robot_bridge.types import Array

ATTEMPTS = 6
REPLY_GAP = 3  # Byte times that the firmware leaves between the replies to a sync read.
SPARE_SIZES = 8
FLOOD = 8192  # Bytes: more than any exchange, so something else is talking.
LATEST_REPLY = 1.0  # Seconds after which a missing reply counts as lost for good.


class Wait(NamedTuple):
    """Seconds to wait beyond the wire time: once replies have begun, and while the line is still silent."""

    rest: float
    first: float


PATIENT = Wait(0.02, 0.03)  # Outlasts an FTDI adapter's 16 ms latency timer.


class Bus:
    """The servos on one wire. Values are in register units.

    Replies carry no sequence number, so their length stands in for one: after a reply goes missing, reads ask
    for a few spare bytes, and the late reply no longer fits.
    """

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.misses: Counter[int] = Counter()  # Replies lost, late or corrupt, by ID.
        self._owed: dict[tuple[int, int], float] = {}  # When each ID last missed a reply of each size.

    @property
    def port(self) -> str:
        """The port's name."""
        return self.transport.name

    def close(self) -> None:
        """Close the port."""
        self.transport.close()

    def wire_time(self, byte_count: int) -> float:
        """The seconds that so many bytes take on the wire."""
        return byte_count * BITS_PER_BYTE / self.transport.baud

    def ping(self, servo: int) -> int | None:
        """The servo's status byte, or None if it is silent."""
        replies = self._exchange(packets.request(servo, Instruction.PING), (servo,), 0, PATIENT)
        # With the voltage flag up, a ping's reply is the very bytes of its echo. A read tells them apart.
        reply = replies.get(servo) or self.read_once(servo, reg.ID.address, 1)
        return reply.code if reply else None

    def present(self, ids: Sequence[int]) -> list[int]:
        """Those of `ids` that answer."""
        replies = self.gather(ids, reg.ID.address, 1)
        return [servo for servo in ids if servo in replies]

    def read(self, servo: int, register: Register) -> int:
        """One servo's value. Raises NoReplyError."""
        return self.read_all((servo,), register)[0]

    def read_all(self, ids: Sequence[int], register: Register) -> list[int]:
        """Each servo's value. Raises NoReplyError."""
        return [register.get(memory) for memory in self.read_memory(ids, register, register)]

    def read_memory(self, ids: Sequence[int], first: Register, last: Register) -> list[bytes]:
        """Each servo's registers from `first` to `last`, as an image for `Register.get`. Raises NoReplyError."""
        replies = self.gather(ids, first.address, last.span.stop - first.address)
        if missing := [servo for servo in ids if servo not in replies]:
            raise NoReplyError(missing, self.port)
        return [bytes(first.address) + replies[servo].payload for servo in ids]

    def read_tables(self, ids: Sequence[int], earlier: Sequence[bytes] | None = None) -> list[bytes]:
        """Each servo's whole table, as an image that ends where its table does. Raises NoReplyError.

        Finding a table's end takes several timeouts, which the `earlier` images of the same servos save.
        """
        tables = dict(zip(ids, self.read_memory(ids, reg.FIRMWARE_MAJOR, reg.PRESENT_CURRENT), strict=True))
        known = dict(zip(ids, earlier or (), strict=False))
        asked = [servo for servo in ids if servo not in known or len(known[servo]) == reg.MEMORY_SIZE]
        misses = self.misses.copy()
        ends = self.gather(asked, reg.COMMON_SIZE, reg.MEMORY_SIZE - reg.COMMON_SIZE)
        without_end = [servo for servo in asked if servo not in ends]
        if silent := [servo for servo in without_end if servo in known or not self.present([servo])]:
            raise NoReplyError(silent, self.port)
        for servo in without_end:
            self.misses[servo] = misses[servo]  # Its table is short, which is no fault of the wire.
        return [tables[servo] + (ends[servo].payload if servo in ends else b"") for servo in ids]

    def gather(self, ids: Sequence[int], address: int, size: int) -> dict[int, Packet]:
        """The replies of all that answer within a few attempts."""
        replies = self.sync_read(ids, address, size) if len(ids) > 1 else {}
        for _ in range(ATTEMPTS):
            for servo in ids:
                if servo not in replies and (reply := self.read_once(servo, address, size)):
                    replies[servo] = reply
        return replies

    def read_once(self, servo: int, address: int, size: int, wait: Wait = PATIENT) -> Packet | None:
        """One attempt at `size` bytes from one servo."""
        start, asked = self._untangled((servo,), address, size)
        replies = self._exchange(packets.read_request(servo, start, asked), (servo,), asked, wait)
        return _trimmed(replies, address - start, size, asked).get(servo)

    def sync_read(self, ids: Sequence[int], address: int, size: int, wait: Wait = PATIENT) -> dict[int, Packet]:
        """One attempt at `size` bytes from each servo. Returns the replies by ID."""
        start, asked = self._untangled(ids, address, size)
        replies = self._exchange(packets.sync_read_request(tuple(ids), start, asked), ids, asked, wait)
        return _trimmed(replies, address - start, size, asked)

    def write(self, servo: int, register: Register, value: int) -> bool:
        """One attempt. Returns whether it was acknowledged; an unacknowledged write may still have been applied."""
        request = packets.write_request(servo, register.address, register.encode(value))
        return bool(self._exchange(request, (servo,), 0, PATIENT))

    def reset_state(self, servo: int) -> bool:
        """Clear the turn counter, which may also turn torque off. Returns whether it was acknowledged."""
        request = packets.request(servo, Instruction.STATE_RESET)
        return any(self._exchange(request, (servo,), 0, PATIENT) for _ in range(ATTEMPTS))

    def sync_write(self, ids: Sequence[int], register: Register, values: Sequence[int] | Array) -> None:
        """One frame for all, with no reply and so no proof of arrival."""
        numbers = values.tolist() if isinstance(values, np.ndarray) else values
        if register.sign_bit == 15 and min(numbers) >= 0 and max(numbers) < 1 << 15:  # Every tick's goals.
            fields = [0] * (2 * len(ids))
            fields[::2], fields[1::2] = ids, numbers
            rows = pack("<" + "BH" * len(ids), *fields)
        else:
            rows = b"".join(bytes((i,)) + register.encode(int(n)) for i, n in zip(ids, numbers, strict=True))
        self.transport.write(packets.sync_write_request(register.address, register.size, rows))

    def set(self, ids: Sequence[int], register: Register, values: int | Iterable[int]) -> None:
        """Write, read back, and repeat until every servo holds its value."""
        numbers = [values] * len(ids) if isinstance(values, int) else map(int, values)
        pending = dict(zip(ids, numbers, strict=True))
        for _ in range(ATTEMPTS):
            if pending:
                self.sync_write(list(pending), register, list(pending.values()))
                held = dict(zip(pending, self.read_all(list(pending), register), strict=True))
                pending = {servo: value for servo, value in pending.items() if held[servo] != value}
        for servo, value in pending.items():
            raise BusError(
                f"servo ID {servo} keeps {register.name} at {held[servo]} when told {value}.\n"
                f"Run: {shell_command('doctor', port=self.port)}"
            )

    def _untangled(self, ids: Sequence[int], address: int, size: int) -> tuple[int, int]:
        """The address and size to ask for, so that no reply still owed can pass for this one's."""
        if not self._owed:
            return address, size
        forgotten = self.transport.now() - LATEST_REPLY
        self._owed = {debt: since for debt, since in self._owed.items() if since > forgotten}
        end = reg.COMMON_SIZE if address + size <= reg.COMMON_SIZE else reg.MEMORY_SIZE  # Spare bytes must exist.
        latest = dict.fromkeys(range(size, min(size + SPARE_SIZES, end + 1)), -math.inf)
        for (servo, owed), since in self._owed.items():
            if owed in latest and servo in ids:
                latest[owed] = max(latest[owed], since)
        asked = min(latest, key=latest.__getitem__)
        return min(address, end - asked), asked

    def _exchange(self, request: bytes, ids: Sequence[int], size: int, wait: Wait) -> dict[int, Packet]:
        """Send `request`, and return by ID the replies whose payload has `size` bytes."""
        replies: dict[int, Packet] = {}
        self.transport.discard_input()
        try:
            self.transport.write(request)
            replies = self._collect(request, ids, size, wait)
        finally:  # After Ctrl-C, too, the replies are still to come.
            if len(replies) < len(ids):
                missed = [servo for servo in ids if servo not in replies]
                self.misses.update(missed)
                self._owed |= {(servo, size): self.transport.now() for servo in missed}
        return replies

    def _collect(self, request: bytes, ids: Sequence[int], size: int, wait: Wait) -> dict[int, Packet]:
        transport, length = self.transport, size + OVERHEAD
        wire_time = self.wire_time(len(request) + len(ids) * (length + REPLY_GAP))
        due = transport.now() + wire_time
        received = transport.read(len(ids) * length, wire_time + wait.rest)
        if received != request and (replies := packets.parse_in_order(received, tuple(ids), size)):
            return replies
        replies, unfinished = _replies_in(received, request, ids, size)
        while ids[-1] not in replies:  # Servos answer in order, so nothing follows the last one's reply.
            silent = not received.removeprefix(request)
            remaining = due + (wait.first if silent else wait.rest) - transport.now()
            more = transport.read(1 if silent else max(1, length - len(unfinished)), max(remaining, 0.0))
            if not more or len(received) > FLOOD:
                break
            if silent:
                due = max(due, transport.now() + wire_time)
            received += more + transport.read(len(ids) * length, 0.0)
            replies, unfinished = _replies_in(received, request, ids, size)
        return replies


def _replies_in(received: bytes, request: bytes, ids: Sequence[int], size: int) -> tuple[dict[int, Packet], bytes]:
    found, unfinished = packets.parse(received.replace(request, b"", 1))  # Some adapters echo what they send.
    return {frame.id: frame for frame in found if len(frame.payload) == size and frame.id in ids}, unfinished


def _trimmed(replies: dict[int, Packet], skip: int, size: int, asked: int) -> dict[int, Packet]:
    if asked == size:
        return replies
    return {servo: Packet(servo, reply.code, reply.payload[skip : skip + size]) for servo, reply in replies.items()}
