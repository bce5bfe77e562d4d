"""The one block read that a control loop makes each tick."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import sub
from struct import Struct

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import REPLY_GAP, Bus, Wait
from robot_bridge.bus.packets import OVERHEAD, Packet
from robot_bridge.bus.registers import COUNTS_PER_TURN
from robot_bridge.types import Array

ADDRESS = reg.PRESENT_POSITION.address
SLACK = 0.002  # Seconds that a reply may take beyond the adapter's usual latency.
SILENCE = 0.008  # The same for a wholly silent line, where the likelier cause is a busy host.
RECOVERY = 0.02  # How much of the way back a raised latency goes with each prompt read.
TRIALS = 8
FAILURES_PER_TICK = 3
LAST_TRIES = 3
LONGEST_APART = 256
UNKNOWN_FLAGS = 0xD0
POSSIBLE_STATUSES = frozenset(status for status in range(256) if not status & UNKNOWN_FLAGS)
VOLTS = [tenths / 10 for tenths in range(256)]
JITTER, FASTEST_TURN = 256, 13_000  # Counts, and counts/s: four times a servo's top speed.


@dataclass(slots=True)
class Feedback:
    """Arrays have shape (servos,). A servo that is not `fresh` keeps the values that it sent at `heard_at`."""

    t: float
    complete: bool
    fresh: Array
    heard_at: Array
    status: Array
    position: Array  # Counts.
    speed: Array  # Counts/s.
    load: Array  # Duty in 0.1 %, negative when driving towards higher counts.
    voltage: Array  # Volts.
    temperature: Array  # Degrees Celsius.
    setpoint: Array | None = None  # Counts.
    current: Array | None = None  # Steps of 6.5 mA.


_BASIC = "HHHBB"  # Position, speed, load, voltage and temperature.
_DETAILED = _BASIC + "3xHH"  # Also the setpoint and the current.


def _signed(words: Sequence[int], sign_bit: int) -> Sequence[int]:
    if max(words) < (sign := 1 << sign_bit):
        return words
    return [-(word & sign - 1) if word & sign else word & sign - 1 for word in words]


class Poller:
    """Reads every servo's state in bounded time. `detailed` adds the setpoint and the current.

    A servo that the sync read misses is read by itself for a while, and all are if it fails its trial at the start.
    `latency` is the adapter's and the host's, in seconds. It rises if replies turn out to be late, not lost.
    """

    def __init__(self, bus: Bus, ids: Sequence[int], detailed: bool = False) -> None:
        self.bus, self.ids, self.detailed = bus, tuple(ids), detailed
        layout = _DETAILED if detailed else _BASIC
        self._size, self._layout = Struct("<" + layout).size, Struct("<" + layout * len(self.ids))
        self._as_arrays = Struct(f"{2 * len(self.ids)}q{5 * len(self.ids)}d")
        self._latest = {servo: Packet(servo, 0, bytes(self._size)) for servo in self.ids}
        self._last_said: dict[int, tuple[int, float]] = {}
        self._all_said: tuple[Sequence[int], float] | None = None  # Newer than that: the last poll, if it was sound.
        self._heard_at = [-math.inf] * len(self.ids)
        self._all_fresh = np.ones(len(self.ids), bool)
        self._all_fresh.flags.writeable = False
        self._apart: dict[int, int] = {}  # By ID, the single reads to go before it rejoins the sync read.
        self._penalties: dict[int, int] = {}
        self._failures = dict.fromkeys(self.ids, 0)  # Of single reads, in a row.
        self.latency, self.uses_sync_read = self._try_bus()
        self._usual_latency = self.latency

    def poll(self, last_chance: Sequence[int] = ()) -> Feedback:
        """Those of `last_chance` that stay silent are asked again: a busy host or a lossy line can look the same."""
        t = self.bus.transport.now()
        replies = self._read()
        if missing := [servo for servo in last_chance if servo not in replies]:
            replies |= self._insist(missing)
        if self._all_said and tuple(replies) == self.ids:  # The usual tick, on which nothing is in doubt.
            status, words = self._unpacked(replies)
            turns = map(sub, words[:: len(words) // len(status)], self._all_said[0])
            if POSSIBLE_STATUSES.issuperset(status) and max(map(abs, turns)) <= JITTER:
                self._latest = replies
                return self._feedback(t, replies, status, words)
        self._latest.update(replies := self._believable(replies, t))
        return self._feedback(t, replies, *self._unpacked(self._latest))

    def _insist(self, ids: Sequence[int]) -> dict[int, Packet]:
        """One patient read for replies that are late, and a few quick ones for those that are lost."""
        replies, latency = self._timed(ids)
        if len(replies) == len(ids):
            self.latency = max(self.latency, latency)
        wait = Wait(self.latency + SLACK, self.latency + SLACK)
        for _ in range(LAST_TRIES):
            replies |= self._read_singly([servo for servo in ids if servo not in replies], wait)
        return replies

    def _unpacked(self, replies: dict[int, Packet]) -> tuple[Sequence[int], Sequence[int]]:
        """Each servo's status, and the registers' values of one servo after another."""
        _, status, payloads = zip(*replies.values(), strict=True)
        return status, self._layout.unpack(b"".join(payloads))

    def _feedback(self, t: float, heard: dict[int, Packet], status: Sequence[int], words: Sequence[int]) -> Feedback:
        """Plain numbers until the end, since each kind of NumPy call is slow on a processor that has just woken."""
        count = len(status)
        each = len(words) // count
        if complete := len(heard) == count:
            fresh, self._heard_at, self._all_said = self._all_fresh, [t] * count, (words[::each], t)
        else:
            fresh = np.array([servo in heard for servo in self.ids])
            self._heard_at = np.where(fresh, t, self._heard_at).tolist()
        position, speed, load = _signed(words[::each], 15), _signed(words[1::each], 15), _signed(words[2::each], 10)
        volts, heat = map(VOLTS.__getitem__, words[3::each]), words[4::each]
        packed = bytearray(self._as_arrays.pack(*status, *position, *self._heard_at, *speed, *load, *volts, *heat))
        whole = np.ndarray((2, count), np.int64, packed)
        real = np.ndarray((5, count), float, packed, whole.nbytes)
        feedback = Feedback(t, complete, fresh, real[0], whole[0], whole[1], real[1], real[2], real[3], real[4])
        if self.detailed:
            feedback.setpoint, feedback.current = np.array([_signed(words[5::each], 15), _signed(words[6::each], 15)])
        return feedback

    def _believable(self, replies: dict[int, Packet], t: float) -> dict[int, Packet]:
        """A reply that lost bytes runs into the next, and one in 256 of those passes the checksum.

        So one with flags that do not exist counts as lost, and so does a leap of the position until the next agrees.
        """
        if self._all_said:
            (positions, said_at), self._all_said = self._all_said, None
            self._last_said = {servo: (position, said_at) for servo, position in zip(self.ids, positions, strict=True)}
        believed = {}
        for servo, reply in replies.items():
            position = reply.payload[0] | reply.payload[1] << 8
            last_position, last_time = self._last_said.get(servo, (position, t))
            self._last_said[servo] = position, t
            turn = (position - last_position) % COUNTS_PER_TURN
            is_near = min(turn, COUNTS_PER_TURN - turn) <= JITTER + FASTEST_TURN * (t - last_time)
            if reply.code in POSSIBLE_STATUSES and (is_near or self._is_near_last_believed(servo, position)):
                believed[servo] = reply
            else:
                self.bus.misses[servo] += 1
        return believed

    def _is_near_last_believed(self, servo: int, position: int) -> bool:
        """The reply after a false one leaps back."""
        turn = (position - int.from_bytes(self._latest[servo].payload[:2], "little")) % COUNTS_PER_TURN
        return min(turn, COUNTS_PER_TURN - turn) <= JITTER

    def _read(self) -> dict[int, Packet]:
        start, wait = self.bus.transport.now(), Wait(self.latency + SLACK, self.latency + SILENCE)
        if not self.uses_sync_read:
            return self._read_singly(self.ids, wait)
        apart = list(self._apart)
        together = [servo for servo in self.ids if servo not in apart] if apart else self.ids
        replies = self.bus.sync_read(together, ADDRESS, self._size, wait) if together else {}
        if self.latency > self._usual_latency and replies and len(replies) == len(together):
            self.latency += RECOVERY * (self._latency_since(start, together) - self.latency)
        if self._penalties or len(replies) < len(together):
            # Utter silence is a busy host, or at most the first servo's fault. Single reads would only add to it.
            self._set_apart(together if replies else together[:1], replies)
        if apart:
            replies |= self._read_singly(apart, Wait(wait.rest, wait.rest) if together else wait)
        return replies

    def _set_apart(self, asked: Sequence[int], replies: dict[int, Packet]) -> None:
        """A miss doubles the single reads that a servo must answer before its next sync read; a hit halves them."""
        for servo in asked:
            penalty = self._penalties.pop(servo, 0)
            if servo not in replies:
                self._apart[servo] = self._penalties[servo] = min(2 * penalty or 1, LONGEST_APART)
            elif penalty > 1:
                self._penalties[servo] = penalty // 2

    def _read_singly(self, ids: Sequence[int], wait: Wait) -> dict[int, Packet]:
        """Likeliest first, and giving up early, so that silent servos cannot use up the tick."""
        replies, failed = {}, 0
        for servo in sorted(ids, key=self._failures.__getitem__):
            if reply := self.bus.read_once(servo, ADDRESS, self._size, wait):
                replies[servo], self._failures[servo] = reply, 0
                if (left := self._apart.pop(servo, 0) - 1) > 0:
                    self._apart[servo] = left
                wait = Wait(wait.rest, wait.rest)
                continue
            self._failures[servo] += 1
            failed += 1
            if self._failures[servo] > 1 or failed == FAILURES_PER_TICK or wait.first > wait.rest:
                break
        return replies

    def _read_patiently(self, ids: Sequence[int]) -> dict[int, Packet]:
        if len(ids) > 1:
            return self.bus.sync_read(ids, ADDRESS, self._size)
        reply = self.bus.read_once(ids[0], ADDRESS, self._size)
        return {reply.id: reply} if reply else {}

    def _try_bus(self) -> tuple[float, bool]:
        """The adapter's latency in seconds, and whether sync reads work about as well as single ones."""
        losses = dict.fromkeys(self.ids, 0)
        latencies = []
        for _ in range(TRIALS):
            replies, latency = self._timed(self.ids)
            losses = {servo: lost + (servo not in replies) for servo, lost in losses.items()}
            if len(replies) == len(self.ids):
                latencies.append(latency)
            if len(latencies) == 3:
                return float(np.median(latencies)), True
        worst = max(self.ids, key=losses.__getitem__)
        best = min(self.ids, key=losses.__getitem__)
        singles = [self._timed((worst,)) for _ in range(TRIALS)]
        sync_is_worse = losses[worst] - sum(not replies for replies, _ in singles) >= TRIALS // 2
        latencies += [latency for replies, latency in (*singles, self._timed((best,))) if replies]
        return float(np.median(latencies or [0.0])), not sync_is_worse

    def _timed(self, ids: Sequence[int]) -> tuple[dict[int, Packet], float]:
        """The replies to one patient read, and its latency."""
        start = self.bus.transport.now()
        return self._read_patiently(ids), self._latency_since(start, ids)

    def _latency_since(self, start: float, ids: Sequence[int]) -> float:
        """How long a read of `ids` took beyond its wire time."""
        wire_time = self.bus.wire_time(OVERHEAD + 2 + len(ids) * (1 + OVERHEAD + self._size + REPLY_GAP))
        return max(0.0, self.bus.transport.now() - start - wire_time)
