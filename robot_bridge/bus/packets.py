"""Feetech's wire format: `FF FF id length code payload checksum`. The code is an instruction or a status."""

from enum import IntEnum, IntFlag
from functools import lru_cache, partial
from struct import Struct
from typing import NamedTuple

HEADER = b"\xff\xff"
BROADCAST = 254
OVERHEAD = 6  # A frame's bytes besides its payload.
RIGHT_SUMS = frozenset(range(0xFF, 1 << 17, 0x100))  # Of a frame's bytes from the ID to the checksum.


class Instruction(IntEnum):
    """What a request asks a servo to do."""

    PING = 0x01
    READ = 0x02
    WRITE = 0x03
    REG_WRITE = 0x04
    ACTION = 0x05
    RESTORE = 0x06
    REBOOT = 0x08
    BACKUP = 0x09
    STATE_RESET = 0x0A
    RECALIBRATE = 0x0B
    SYNC_READ = 0x82
    SYNC_WRITE = 0x83


class Status(IntFlag):
    """A servo's health. A flagged reply is still valid, and a flagged write was still applied."""

    VOLTAGE = 0x01
    ENCODER = 0x02
    TEMPERATURE = 0x04
    CURRENT = 0x08
    OVERLOAD = 0x20


class Packet(NamedTuple):
    """One packet on the wire: the servo's ID, the instruction or status, and the bytes that follow."""

    id: int
    code: int
    payload: bytes


def checksum(body: bytes) -> int:
    """Of the bytes from the ID to the end of the payload."""
    return ~sum(body) & 0xFF


_CHECKSUMS = [bytes((checksum(bytes((total,))),)) for total in range(256)]


def encode(servo: int, code: int, payload: bytes = b"") -> bytes:
    """The bytes of a request or a reply."""
    body = bytes((servo, len(payload) + 2, code)) + payload
    return HEADER + body + _CHECKSUMS[sum(body) & 0xFF]


def request(servo: int, instruction: Instruction, payload: bytes = b"") -> bytes:
    """The bytes of a request. Raises ValueError for one that a servo would misread."""
    frame = encode(servo, instruction, payload)
    if frame.find(HEADER, 1) >= 0:
        raise ValueError(f"FF FF inside a request restarts the servo's parser: {frame.hex(' ')}")
    return frame


def read_request(servo: int, address: int, size: int) -> bytes:
    """Asks one servo for `size` bytes from `address` on."""
    return request(servo, Instruction.READ, bytes((address, size)))


def write_request(servo: int, address: int, data: bytes) -> bytes:
    """Tells one servo, or all, to hold `data` from `address` on."""
    return request(servo, Instruction.WRITE, bytes((address,)) + data)


@lru_cache(maxsize=64)
def sync_read_request(ids: tuple[int, ...], address: int, size: int) -> bytes:
    """Asks each of `ids` in turn for `size` bytes from `address` on."""
    return request(BROADCAST, Instruction.SYNC_READ, bytes((address, size, *ids)))


def sync_write_request(address: int, size: int, rows: bytes) -> bytes:
    """`rows` holds, for each servo, its ID and then `size` bytes."""
    return request(BROADCAST, Instruction.SYNC_WRITE, bytes((address, size)) + rows)


def parse(buffer: bytes) -> tuple[list[Packet], bytes]:
    """The valid frames among any noise, and the tail that more bytes might yet make into one."""
    frames = []
    unfinished = None
    after_last = 0
    start = buffer.find(HEADER)
    while start >= 0:
        end = _end_of(buffer, start)
        if _is_valid(buffer, start, end) and not _hides_a_frame(buffer, start, end):
            frames.append(Packet(buffer[start + 2], buffer[start + 4], buffer[start + 5 : end - 1]))
            unfinished, after_last = None, end
        elif end > len(buffer) and unfinished is None and buffer[start + 2 : start + 3] != b"\xff":
            unfinished = start
        start = buffer.find(HEADER, max(start + 1, after_last))
    if unfinished is None:
        return frames, b"\xff" if buffer[after_last:].endswith(b"\xff") else b""
    return frames, buffer[unfinished:]


def parse_in_order(buffer: bytes, ids: tuple[int, ...], size: int) -> dict[int, Packet] | None:
    """`parse` for the usual case, at a fraction of its cost: one reply of `size` bytes from each of `ids`, by ID.

    Returns None unless the buffer is just that.
    """
    starts, right_starts, bodies, fields = _layout(ids, size)
    if len(buffer) != starts.size or starts.unpack(buffer) != right_starts:
        return None
    if buffer.count(HEADER) != len(ids):  # A frame may hide another.
        return None
    if not RIGHT_SUMS.issuperset(map(sum, bodies.unpack(buffer))):
        return None
    return dict(zip(ids, map(_packet, fields.iter_unpack(buffer)), strict=True))


_packet = partial(tuple.__new__, Packet)


@lru_cache(maxsize=64)
def _layout(ids: tuple[int, ...], size: int) -> tuple[Struct, tuple[bytes, ...], Struct, Struct]:
    """The replies' first four bytes and what they should be; what their checksums cover; and one reply's fields."""
    right_starts = tuple(HEADER + bytes((servo, size + 2)) for servo in ids)
    starts, bodies = Struct(f"4s{size + 2}x" * len(ids)), Struct(f"2x{size + 4}s" * len(ids))
    return starts, right_starts, bodies, Struct(f"2xBxB{size}sx")


def _end_of(buffer: bytes, start: int) -> int:
    return start + 4 + buffer[start + 3] if start + 3 < len(buffer) else start + OVERHEAD


def _is_valid(buffer: bytes, start: int, end: int) -> bool:
    whole = start + OVERHEAD <= end <= len(buffer)
    return whole and buffer[start + 2] <= BROADCAST and sum(buffer[start + 2 : end]) in RIGHT_SUMS


def _hides_a_frame(buffer: bytes, start: int, end: int) -> bool:
    """A frame that lost bytes runs into the next one, and one time in 256 its checksum still fits."""
    inner = buffer.find(HEADER, start + 2, end + 1)
    while inner >= 0:
        if _is_valid(buffer, inner, _end_of(buffer, inner)):
            return True
        inner = buffer.find(HEADER, inner + 1, end + 1)
    return False
