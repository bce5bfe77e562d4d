"""The half-duplex wire: who hears a request, when the replies arrive, and what befalls them on the way."""

import math
from bisect import insort
from collections.abc import Callable, Sequence
from functools import lru_cache

from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import REPLY_GAP
from robot_bridge.bus.packets import BROADCAST, OVERHEAD, Instruction, Packet, encode
from robot_bridge.bus.transport import BITS_PER_BYTE
from robot_bridge.emulator.instructions import carry_out, split_request
from robot_bridge.emulator.servo import EmulatedServo
from robot_bridge.emulator.surroundings import Surroundings

ADAPTER_LATENCY = 0.0002  # From a reply's last byte to the host having it.
COLLISION_SHARE = 0.4  # Of the replies from two servos with one ID, as measured.
BAD_SYNC_READ_SHARE = 0.8
HOST_BUFFER = 256  # Unread bursts that the host's driver keeps.

Slot = tuple[int, list[tuple[EmulatedServo, bytes]]]
"""The byte times from the request's end to a reply's end, and each servo that speaks then, with its frame."""


class Wire:
    """The bus between a host and the servos.

    Args:
        servos: In the order of the chain.
        run_to: Brings the robot to a time.
        shaft_angles: Gives each servo's angle at this instant, in rad.

    Attributes:
        arrivals: The bytes on their way to the host, each with its time, in order.
        sampled_at: When a sync read last took the positions.
    """

    def __init__(
        self,
        servos: Sequence[EmulatedServo],
        surroundings: Surroundings,
        run_to: Callable[[float], None],
        shaft_angles: Callable[[], list[float]],
    ) -> None:
        self.servos = servos
        self.arrivals: list[tuple[float, bytes]] = []
        self.sampled_at = -math.inf
        self._surroundings, self._run_to, self._shaft_angles = surroundings, run_to, shaft_angles
        self._unfinished = b""
        self._free_at = -math.inf

    def send(self, data: bytes, now: float, baud: int) -> None:
        """The host starts to send `data` at `now`."""
        byte_time, conditions = BITS_PER_BYTE / baud, self._surroundings.conditions
        sent_at = self._free_at = max(now, self._free_at) + len(data) * byte_time
        if conditions.echo:
            self._deliver(sent_at, data)
        request, self._unfinished = split_request(self._unfinished + data)
        while request:
            self._run_to(self._free_at)
            if not (conditions.request_loss and self._happens(conditions.request_loss)):
                self._answer(self._slots(request, self._listeners(baud)), byte_time)
            if not self._unfinished:
                break
            request, self._unfinished = split_request(self._unfinished)

    def _listeners(self, baud: int) -> dict[int, list[int]]:
        """By ID, the places in the chain of the servos that can hear."""
        now, chain = self._surroundings.time, self.servos[: self._surroundings.conditions.cut]
        return _places_by_id(*[servo.id_heard_at(baud, now) for servo in chain])

    def _slots(self, request: Packet, listeners: dict[int, list[int]]) -> list[Slot]:
        if request.id == BROADCAST and request.code == Instruction.SYNC_READ:
            return self._sync_read(request.payload, listeners)
        if request.id == BROADCAST and request.code == Instruction.SYNC_WRITE:
            self._sync_write(request.payload, listeners)
            return []
        slots, angles = [], self._shaft_angles()
        for servo_id in sorted(listeners) if request.id == BROADCAST else (request.id,):
            speakers = []
            for index in listeners.get(servo_id, ()):
                servo = self.servos[index]
                baud, payload = servo.baud, carry_out(servo, request, angles[index], self._surroundings.time)
                if payload is not None and (servo.baud == baud or self._surroundings.conditions.baud_ack):
                    speakers.append((servo, encode(servo_id, servo.protections.status, payload)))
            if speakers:
                turn = 1 + servo_id if request.id == BROADCAST else 1
                slots.append((turn * (len(speakers[0][1]) + REPLY_GAP), speakers))
        return slots

    def _sync_read(self, parameters: bytes, listeners: dict[int, list[int]]) -> list[Slot]:
        """Each servo waits on a timer, so a silent one leaves a gap."""
        if len(parameters) < 3:
            return []
        address, size, slots, angles = parameters[0], parameters[1], [], self._shaft_angles()
        if address == reg.PRESENT_POSITION.address:
            self.sampled_at = self._free_at
        for turn, servo_id in enumerate(parameters[2:], 1):
            speakers = []
            for index in listeners.get(servo_id, ()):
                servo = self.servos[index]
                if not servo.has_register(address):
                    continue
                frame = encode(servo_id, servo.protections.status, servo.read(address, size, angles[index]))
                spoilt = servo.conditions.bad_sync_read and self._happens(BAD_SYNC_READ_SHARE)
                speakers.append((servo, self._flip_a_bit(frame) if spoilt else frame))
            if speakers:
                slots.append((turn * (size + OVERHEAD + REPLY_GAP), speakers))
            elif self._surroundings.conditions.sync_read == "stall":
                break
        return slots

    def _sync_write(self, parameters: bytes, listeners: dict[int, list[int]]) -> None:
        size = parameters[1] if len(parameters) > 1 else 0
        for row in range(2, len(parameters) - size, size + 1):
            for index in listeners.get(parameters[row], ()):
                self.servos[index].write(parameters[0], parameters[row + 1 : row + 1 + size])

    def _answer(self, slots: list[Slot], byte_time: float) -> None:
        """An adapter hands over a run of replies in one burst."""
        if not slots:
            return
        start, burst, surroundings = self._free_at, [], self._surroundings
        for byte_times, speakers in slots:
            self._free_at = start + byte_times * byte_time
            servo, frame = speakers[0]
            faults = servo.conditions
            if len(speakers) > 1 and self._happens(COLLISION_SHARE):
                frame = self._collide(frame, speakers[1][1])
            if faults.corrupt and self._happens(faults.corrupt):
                frame = self._flip_a_bit(frame)
            if faults.loss and self._happens(faults.loss):
                frame = self._lose_bytes(frame)
            if surroundings.conditions.noise and self._happens(surroundings.conditions.noise):
                frame = (
                    bytes(surroundings.random.choices(b"\x00\xff\xfe\x55", k=surroundings.random.randint(1, 4))) + frame
                )
            if faults.late and self._happens(faults.late):
                self._deliver(self._free_at + surroundings.conditions.late_by, frame)
            else:
                burst.append(frame)
        self._deliver(self._free_at, b"".join(burst))

    def _deliver(self, time: float, data: bytes) -> None:
        if data and len(self.arrivals) < HOST_BUFFER:
            insort(self.arrivals, (time + ADAPTER_LATENCY, data))

    def _happens(self, share: float) -> bool:
        return bool(share) and self._surroundings.random.random() < share

    def _flip_a_bit(self, frame: bytes) -> bytes:
        spoilt = bytearray(frame)
        spoilt[self._surroundings.random.randrange(len(frame))] ^= 1 << self._surroundings.random.randrange(8)
        return bytes(spoilt)

    def _lose_bytes(self, frame: bytes) -> bytes:
        """Half the time the whole reply, else a run of its bytes."""
        first, last = sorted(self._surroundings.random.sample(range(len(frame) + 1), 2))
        return b"" if self._happens(0.5) else frame[:first] + frame[last:]

    def _collide(self, frame: bytes, other: bytes) -> bytes:
        """Doubled, or garbled where the two overlap."""
        if self._happens(0.25):
            return frame + other
        shift = self._surroundings.random.randint(1, len(frame) - 1)
        return bytes(a & b for a, b in zip(frame + b"\xff" * shift, b"\xff" * shift + other, strict=False))


@lru_cache(maxsize=16)
def _places_by_id(*ids: int | None) -> dict[int, list[int]]:
    return {own: [place for place, other in enumerate(ids) if other == own] for own in ids if own is not None}
