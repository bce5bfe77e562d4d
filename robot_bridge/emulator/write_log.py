"""A record of what hosts did to the servos, for checking the rules of safe motion."""

from collections import Counter, deque
from typing import Literal, NamedTuple

KEPT_EVENTS = 20_000

EventKind = Literal[
    "goal", "goal_outside_limits", "goal_after_torque_off", "torque_on", "torque_off", "write", "eeprom_save"
]


class ServoEvent(NamedTuple):
    """One thing that a host did to a servo.

    Attributes:
        time: The robot's, in seconds.
        value: Counts for a goal, the jump in counts for `torque_on`, and an address for a write or a save.
    """

    time: float
    servo_id: int
    kind: EventKind
    value: int


class WriteLog:
    """Every goal, write, save and change of torque.

    Attributes:
        counts: Of each kind of event, over all time.
        largest_arming_jump: From a joint to its goal as its torque came on, in counts.
        released: The IDs that the present host has made limp through Torque_Enable.
    """

    def __init__(self) -> None:
        self.counts: Counter[EventKind] = Counter()
        self.largest_arming_jump = 0
        self.released: set[int] = set()
        self._events: deque[tuple[float, int, EventKind, int]] = deque(maxlen=KEPT_EVENTS)

    @property
    def events(self) -> list[ServoEvent]:
        """The latest events. Older ones are dropped, so that memory stays flat."""
        return [ServoEvent(*event) for event in self._events]

    def note(self, time: float, servo_id: int, kind: EventKind, value: int = 0) -> None:
        """Add an event."""
        self.counts[kind] += 1
        self._events.append((time, servo_id, kind, value))

    def torque_on(self, time: float, servo_id: int, jump: int) -> None:
        """Note that a servo's torque came on, with its goal `jump` counts away."""
        self.note(time, servo_id, "torque_on", jump)
        self.largest_arming_jump = max(self.largest_arming_jump, jump)
        self.released.discard(servo_id)

    def clear(self) -> None:
        """Forget everything so far."""
        for record in (self.counts, self.released, self._events):
            record.clear()
        self.largest_arming_jump = 0

    def new_host(self) -> None:
        """Another program may arm, with a goal, what the last one released."""
        self.released.clear()
