"""A record of what hosts did to the servos, for checking the rules of safe motion."""

from collections import Counter, deque
from typing import Literal, NamedTuple

KEPT_EVENTS = 20_000

Kind = Literal[
    "goal", "goal_outside_limits", "goal_after_torque_off", "torque_on", "torque_off", "write", "eeprom_save"
]


class Event(NamedTuple):
    """`value` is counts for a goal, the jump in counts for `torque_on`, and an address for a write or save."""

    time: float
    servo_id: int
    kind: Kind
    value: int


class Audit:
    """Counts cover all time; `events` holds the latest, so that memory stays flat."""

    def __init__(self) -> None:
        self.counts: Counter[Kind] = Counter()
        self.largest_arming_jump = 0  # Counts.
        self.released: set[int] = set()  # IDs that the present host has made limp through Torque_Enable.
        self._events: deque[tuple[float, int, Kind, int]] = deque(maxlen=KEPT_EVENTS)

    @property
    def events(self) -> list[Event]:
        return [Event(*event) for event in self._events]

    def note(self, time: float, servo_id: int, kind: Kind, value: int = 0) -> None:
        self.counts[kind] += 1
        self._events.append((time, servo_id, kind, value))

    def torque_on(self, time: float, servo_id: int, jump: int) -> None:
        self.note(time, servo_id, "torque_on", jump)
        self.largest_arming_jump = max(self.largest_arming_jump, jump)
        self.released.discard(servo_id)

    def clear(self) -> None:
        for record in (self.counts, self.released, self._events):
            record.clear()
        self.largest_arming_jump = 0

    def new_host(self) -> None:
        """Another program may arm, with a goal, what the last one released."""
        self.released.clear()
