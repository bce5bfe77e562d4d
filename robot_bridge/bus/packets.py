"""Feetech's wire format: `FF FF id length code payload checksum`. The code is an instruction or a status."""

import struct
from collections.abc import Sequence
from enum import IntEnum, IntFlag
from functools import lru_cache, partial
from typing import NamedTuple

HEADER = b"\xff\xff"
BROADCAST = 254
OVERHEAD = 6  # A frame's bytes besides its payload.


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


def encode(servo: int, code: int, payload: bytes = b"") -> bytes:
    """The bytes of a request or a reply."""
    body = bytes((servo, len(payload) + 2, code)) + payload
    return HEADER + body + bytes((checksum(body),))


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


def parse_in_order(buffer: bytes, ids: Sequence[int], size: int) -> dict[int, Packet] | None:
    """`parse` for the usual case, at a fraction of its cost: one reply of `size` bytes from each of `ids`, by ID.

    Returns None unless the buffer is just that.
    """
    count, length = len(ids), size + OVERHEAD
    frames, fields, starts = _layout(tuple(ids), size)
    if len(buffer) != count * length or b"".join([buffer[byte::length] for byte in range(4)]) != starts:
        return None
    if buffer.count(HEADER) != count:  # A frame may hide another.
        return None
    if {sum(body) & 0xFF for body in frames.unpack(buffer)} != {0xFF}:
        return None
    return dict(zip(ids, map(_packet, fields.iter_unpack(buffer)), strict=True))


_packet = partial(tuple.__new__, Packet)


@lru_cache(maxsize=64)
def _layout(ids: tuple[int, ...], size: int) -> tuple[struct.Struct, struct.Struct, bytes]:
    """What each reply's checksum covers; one reply's fields; and the replies' first four bytes, column by column."""
    starts = HEADER * len(ids) + bytes(ids) + bytes([size + 2]) * len(ids)
    return struct.Struct(f"2x{size + 4}s" * len(ids)), struct.Struct(f"2xBxB{size}sx"), starts


def _end_of(buffer: bytes, start: int) -> int:
    return start + 4 + buffer[start + 3] if start + 3 < len(buffer) else start + OVERHEAD


def _is_valid(buffer: bytes, start: int, end: int) -> bool:
    whole = start + OVERHEAD <= end <= len(buffer)
    return whole and buffer[start + 2] <= BROADCAST and sum(buffer[start + 2 : end]) & 0xFF == 0xFF


def _hides_a_frame(buffer: bytes, start: int, end: int) -> bool:
    """A frame that lost bytes runs into the next one, and one time in 256 its checksum still fits."""
    inner = buffer.find(HEADER, start + 2, end + 1)
    while inner >= 0:
        if _is_valid(buffer, inner, _end_of(buffer, inner)):
            return True
        inner = buffer.find(HEADER, inner + 1, end + 1)
    return False
