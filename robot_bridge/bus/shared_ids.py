"""Listening to how cleanly an ID answers, which shows two servos that share it. Only reads are sent."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import median

from robot_bridge.bus import packets
from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import PATIENT, Bus
from robot_bridge.bus.packets import OVERHEAD

TURNAROUND = 0.0004  # Seconds for a servo to start answering, with room for USB jitter.
LIVE_SIZE = reg.PRESENT_CURRENT.span.stop - reg.PRESENT_POSITION.address
FEW_READS, MANY_READS = 25, 200
DOUBLING = 0.025  # Of the reads. Two servos on one ID double about a tenth.
COLLIDING = 0.15  # Two servos on one ID spoil about 40 % of their replies, and one alone none.


@dataclass
class ReplyStats:
    """What came of reading one ID's live registers many times."""

    reads: int = 0
    lost: int = 0
    garbled: int = 0
    doubled: int = 0
    memories: list[bytes] = field(default_factory=list)  # Of each clean reply.
    round_trips: list[float] = field(default_factory=list)

    @property
    def errors(self) -> int:
        """The reads that got no clean reply."""
        return self.lost + self.garbled + self.doubled

    @property
    def collision_rate(self) -> float:
        """The share of reads whose replies were garbled or doubled."""
        return (self.garbled + self.doubled) / self.reads

    @property
    def is_doubled(self) -> bool:
        """Whether two servos answer. A late reply also doubles a later one, but is most often counted as lost."""
        return self.doubled >= self.lost + max(DOUBLING * self.reads, 2)


def shared_among(stats_by_id: Mapping[int, ReplyStats], none_missing: bool) -> list[int]:
    """The IDs that two servos share.

    Doubled replies prove it. Garbled ones may be noise, the more so if others suffer too or none is missing.
    """
    least = 2 * COLLIDING if none_missing else COLLIDING

    def is_shared(servo: int) -> bool:
        others = median([stats.collision_rate for other, stats in stats_by_id.items() if other != servo] or [0.0])
        return stats_by_id[servo].is_doubled or stats_by_id[servo].collision_rate >= max(least, 3 * others)

    return [servo for servo in stats_by_id if is_shared(servo)]


def sample_replies(bus: Bus, servo: int, reads: int = FEW_READS) -> ReplyStats:
    """Read one servo at least `reads` times, and more often if anything goes wrong."""
    transport, stats = bus.transport, ReplyStats()
    request = packets.read_request(servo, reg.PRESENT_POSITION.address, LIVE_SIZE)
    length = OVERHEAD + LIVE_SIZE
    while stats.reads < (MANY_READS if stats.errors else reads) and stats.lost < FEW_READS:
        transport.discard_input()
        start = transport.now()
        transport.write(request)
        received = transport.read(length, bus.wire_time(len(request) + length) + PATIENT.first)
        if received.startswith(request):
            received = received.removeprefix(request) + transport.read(len(request), PATIENT.rest)
        round_trip = transport.now() - start
        received += transport.read(2 * length, bus.wire_time(length) + TURNAROUND)  # Any second voice.
        _note(stats, servo, received, round_trip)
    return stats


def _note(stats: ReplyStats, servo: int, received: bytes, round_trip: float) -> None:
    heard = packets.parse(received)[0]
    replies = [frame for frame in heard if frame.id == servo and len(frame.payload) == LIVE_SIZE]
    stats.reads += 1
    if len(replies) > 1:
        stats.doubled += 1
    elif replies:
        stats.memories.append(bytes(reg.PRESENT_POSITION.address) + replies[0].payload)
        stats.round_trips.append(round_trip)
    elif len(received) >= OVERHEAD + LIVE_SIZE and not heard:
        stats.garbled += 1
    else:
        stats.lost += 1
