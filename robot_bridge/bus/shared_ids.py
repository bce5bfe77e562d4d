"""Listening to how cleanly an ID answers, which shows two servos that share it. Only reads are sent."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import median

from robot_bridge.bus import frames
from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import PATIENT, Bus
from robot_bridge.bus.frames import OVERHEAD

TURNAROUND = 0.0004  # Seconds for a servo to start answering, with room for USB jitter.
LIVE_SIZE = reg.PRESENT_CURRENT.span.stop - reg.PRESENT_POSITION.address
FEW_READS, MANY_READS = 25, 200
COLLIDING = 0.15  # Two servos on one ID spoil about 40 % of their replies, and one alone none.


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


def shared_among(hearings: Mapping[int, Hearing], none_missing: bool) -> list[int]:
    """Doubled replies prove it. Garbled ones may be noise, the more so if others suffer too or none is missing."""
    least = 2 * COLLIDING if none_missing else COLLIDING

    def is_shared(servo: int) -> bool:
        others = median([hearing.collision_rate for other, hearing in hearings.items() if other != servo] or [0.0])
        return hearings[servo].is_doubled or hearings[servo].collision_rate >= max(least, 3 * others)

    return [servo for servo in hearings if is_shared(servo)]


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
