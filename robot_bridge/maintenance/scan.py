"""Finding servos at any ID and baud rate, and listening to how cleanly each one answers. Only reads are sent."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from robot_bridge.bus import frames
from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import PATIENT, Bus, Wait
from robot_bridge.bus.errors import BusError
from robot_bridge.bus.frames import OVERHEAD
from robot_bridge.types import Progress, no_progress

ALL_IDS = range(frames.BROADCAST)
USUAL_BAUD = reg.BAUD_RATES[0]
TURNAROUND = 0.0004  # Seconds for a servo to start answering, with room for USB jitter.
LIVE_SIZE = reg.PRESENT_CURRENT.span.stop - reg.PRESENT_POSITION.address
BRIEF = Wait(0.005, 0.02)
FEW_READS, MANY_READS = 25, 200
COLLIDING = 0.15  # Two servos on one ID spoil about 40 % of their replies, and one alone none.


class Address(NamedTuple):
    id: int
    baud: int


@dataclass
class Hearing:
    """What came of reading one ID's live registers many times."""

    reads: int = 0
    lost: int = 0
    garbled: int = 0
    doubled: int = 0
    memories: list[bytes] = field(default_factory=list)  # Of each clean reply.
    round_trips: list[float] = field(default_factory=list)

    @property
    def errors(self) -> int:
        return self.lost + self.garbled + self.doubled

    @property
    def collision_rate(self) -> float:
        return (self.garbled + self.doubled) / self.reads

    @property
    def is_doubled(self) -> bool:
        """A late reply also doubles a later one, but is first counted as lost."""
        return self.doubled >= self.lost + 2


@contextmanager
def at_baud(bus: Bus, baud: int) -> Iterator[None]:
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


def sweep(bus: Bus, ids: Sequence[int]) -> list[int]:
    """Those of `ids` that answer. The requests go out in a row, so that a silent ID costs no timeout."""
    transport = bus.transport
    requests = [frames.read_request(servo, reg.ID.address, 1) for servo in ids]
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
    heard = {part.lstrip(b"\xff")[:1] for part in received.split(frames.HEADER)[1:]}
    return bus.present([servo for servo in ids if bytes((servo,)) in heard])


def scan(bus: Bus, expected: Sequence[int] = (), progress: Progress = no_progress) -> list[Address]:
    """Every servo at the usual baud rate. The slow other rates are searched only for what seems to be missing."""
    likely = [*expected, *({reg.ID.default} - set(expected))]
    ids = set(sweep(bus, ALL_IDS))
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
            found += [Address(servo, baud) for servo in sweep(bus, likely)]
    for index, baud in enumerate([] if found else bauds):
        progress("Searching every ID at every baud rate", index / len(bauds))
        with at_baud(bus, baud):
            found += [Address(servo, baud) for servo in sweep(bus, ALL_IDS)]
    return found


def _answers_at(bus: Bus, servo: int, baud: int) -> bool:
    with at_baud(bus, baud):
        return bool(bus.present((servo,)))


def echoes(bus: Bus) -> bool:
    """Whether the adapter hears its own bytes. No servo answers a sync read of nobody."""
    request = frames.sync_read_request((), reg.ID.address, 1)
    bus.transport.discard_input()
    bus.transport.write(request)
    return request in bus.transport.read(len(request), PATIENT.first)


def listen(bus: Bus, servo: int, reads: int = FEW_READS) -> Hearing:
    """Read one servo at least `reads` times, and more often if anything goes wrong."""
    transport, hearing = bus.transport, Hearing()
    request = frames.read_request(servo, reg.PRESENT_POSITION.address, LIVE_SIZE)
    length = OVERHEAD + LIVE_SIZE
    while hearing.reads < (MANY_READS if hearing.errors else reads) and hearing.lost < FEW_READS:
        transport.discard_input()
        start = transport.now()
        transport.write(request)
        received = transport.read(length, bus.wire_time(len(request) + length) + PATIENT.first)
        if received.startswith(request):
            received = received.removeprefix(request) + transport.read(len(request), PATIENT.rest)
        round_trip = transport.now() - start
        received += transport.read(2 * length, bus.wire_time(length) + TURNAROUND)  # Any second voice.
        _note(hearing, servo, received, round_trip)
    return hearing


def _note(hearing: Hearing, servo: int, received: bytes, round_trip: float) -> None:
    heard = frames.parse(received)[0]
    replies = [frame for frame in heard if frame.id == servo and len(frame.payload) == LIVE_SIZE]
    hearing.reads += 1
    if len(replies) > 1:
        hearing.doubled += 1
    elif replies:
        hearing.memories.append(bytes(reg.PRESENT_POSITION.address) + replies[0].payload)
        hearing.round_trips.append(round_trip)
    elif len(received) >= OVERHEAD + LIVE_SIZE and not heard:
        hearing.garbled += 1
    else:
        hearing.lost += 1
