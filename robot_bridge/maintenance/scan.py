"""Finding servos at any ID and baud rate. Only reads are sent."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from robot_bridge.bus import packets
from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import PATIENT, Bus, Wait
from robot_bridge.bus.errors import BusError
from robot_bridge.bus.packets import OVERHEAD
from robot_bridge.bus.shared_ids import TURNAROUND
from robot_bridge.types import Progress, no_progress

ALL_IDS = range(packets.BROADCAST)
USUAL_BAUD = reg.BAUD_RATES[0]
BRIEF = Wait(0.005, 0.02)


class Address(NamedTuple):
    """Where a servo answers: its ID and its baud rate."""

    id: int
    baud: int


@contextmanager
def at_baud(bus: Bus, baud: int) -> Iterator[None]:
    """Switch the port to `baud` for the block."""
    before = bus.transport.baud
    try:
        if baud != before:
            bus.transport.set_baud(baud)
        yield
    finally:
        if bus.transport.baud != before:
            bus.transport.set_baud(before)


def other_bauds(bus: Bus) -> list[int]:
    """The servos' other rates, as far as this adapter can do them."""
    usable = []
    for baud in reg.BAUD_RATES[1:]:
        with suppress(BusError), at_baud(bus, baud):
            usable.append(baud)
    return usable


def responders(bus: Bus, ids: Sequence[int]) -> list[int]:
    """Those of `ids` that answer. The requests go out in a row, so that a silent ID costs no timeout."""
    transport = bus.transport
    requests = [packets.read_request(servo, reg.ID.address, 1) for servo in ids]
    transport.discard_input()
    received = b""
    for request in requests:
        transport.write(request)
        transport.sleep_until(transport.now() + bus.wire_time(len(request) + OVERHEAD + 1) + TURNAROUND)
        received += transport.read(256, 0.0)
    received += transport.read(256, PATIENT.first)
    for request in requests:
        received = received.replace(request, b"", 1)
    # A garbled reply may still start with its servo's ID.
    heard = {part.lstrip(b"\xff")[:1] for part in received.split(packets.HEADER)[1:]}
    return bus.present([servo for servo in ids if bytes((servo,)) in heard])


def scan(bus: Bus, expected: Sequence[int] = (), progress: Progress = no_progress) -> list[Address]:
    """Every servo at the usual baud rate. The slow other rates are searched only for what seems to be missing."""
    likely = [*expected, *({reg.ID.default} - set(expected))]
    ids = set(responders(bus, ALL_IDS))
    for _ in range(3):  # A reply can be lost, or be talked over by the next request.
        ids.update(servo for servo in likely if servo not in ids and bus.read_once(servo, reg.ID.address, 1, BRIEF))
    found = [Address(servo, USUAL_BAUD) for servo in sorted(ids)]
    if ids and ids >= set(expected):
        return found
    bauds = other_bauds(bus)
    if ids and all(_answers_at(bus, min(ids), baud) for baud in bauds[:2]):
        return found  # A virtual port, which ignores the rate.
    for baud in bauds:
        with at_baud(bus, baud):
            found += [Address(servo, baud) for servo in responders(bus, likely)]
    for index, baud in enumerate([] if found else bauds):
        progress("Searching every ID at every baud rate", index / len(bauds))
        with at_baud(bus, baud):
            found += [Address(servo, baud) for servo in responders(bus, ALL_IDS)]
    return found


def _answers_at(bus: Bus, servo: int, baud: int) -> bool:
    with at_baud(bus, baud):
        return bool(bus.present((servo,)))


def echoes(bus: Bus) -> bool:
    """Whether the adapter hears its own bytes. No servo answers a sync read of nobody."""
    request = packets.sync_read_request((), reg.ID.address, 1)
    bus.transport.discard_input()
    bus.transport.write(request)
    return request in bus.transport.read(len(request), PATIENT.first)
