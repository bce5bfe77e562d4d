"""A robot's servos in SI units: one read and one write a tick."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import Bus
from robot_bridge.bus.errors import NoReplyError
from robot_bridge.bus.poller import Poller
from robot_bridge.bus.registers import AMPERES_PER_STEP
from robot_bridge.bus.torque_off import make_limp
from robot_bridge.calibration.model import LAST_COUNT, MIDDLE, Calibration
from robot_bridge.robot.supply import ratings_of
from robot_bridge.runtime.session_registers import speed_unit
from robot_bridge.types import Array

FIRST_READ_ATTEMPTS = 10
DUTY_PER_STEP = 0.001


@dataclass(slots=True)
class Reading:
    """What the servos report in one tick. Arrays have shape (joints,).

    Attributes:
        t: When they were asked, in s.
        complete: Whether all of them answered.
        fresh: Whether each did. One that did not keeps the values that it sent at `heard_at`.
        status: Each one's fault flags.
        position: In rad.
        speed: In rad/s.
        duty: From -1 to 1, positive towards larger angles.
        voltage: In V.
        temperature: In °C.
        setpoint: Where the servo's own trajectory has got to, in rad. Only in a wide reading.
        current: From the supply, in A. Only in a wide reading.
    """

    t: float
    complete: bool
    fresh: Array
    heard_at: Array
    status: Array
    position: Array
    speed: Array
    duty: Array
    voltage: Array
    temperature: Array
    setpoint: Array | None = None
    current: Array | None = None


class Servos:
    """A robot's servos, read and written in SI units. A `wide` reading adds the setpoint and the current.

    Attributes:
        found: Each servo's registers as they were before we changed any.
        ratings: The supply that each takes.
        was_powered: Whether each had its torque on then.
        live: The indices of the joints that goals reach.
        unconfirmed: The IDs of those that were told to go limp, and did not say that they had.
    """

    def __init__(self, bus: Bus, calibration: Calibration, wide: bool = False) -> None:
        self.bus, self.calibration, self.robot = bus, calibration, calibration.robot
        self.ids = self.robot.ids
        self.live: set[int] = set()
        self.unconfirmed: list[int] = []
        self.found: list[bytes] = []
        self.survey()
        self.ratings = ratings_of(self.found)
        self._duty_unit = -DUTY_PER_STEP * self.robot.directions  # The load is negative towards higher counts.
        self._poller = Poller(bus, self.ids, detailed=wide)
        self._speed_unit = calibration.to_speed(np.array([speed_unit(memory) for memory in self.found]))
        self._window = np.zeros(len(self.ids), int)

    @property
    def latency(self) -> float:
        """Of the adapter and the computer, in s."""
        return self._poller.latency

    @property
    def uses_sync_read(self) -> bool:
        """Whether the servos answer a read of all of them at once."""
        return self._poller.uses_sync_read

    def command(self, name: str) -> str:
        """A shell command for this robot on this port."""
        return self.robot.command(name, port=self.bus.port)

    def survey(self) -> None:
        """Read `found` afresh."""
        self.found = self.bus.read_tables(self.ids, self.found)
        self.was_powered = self.register(reg.TORQUE_ENABLE) == 1

    def register(self, register: reg.Register) -> Array:
        """Each joint's value, as found."""
        return np.array([register.get(memory) for memory in self.found])

    def read(self, last_chance: Sequence[int] = ()) -> Reading:
        """Joints on their `last_chance` are waited for at length if they miss their turn."""
        raw = self._poller.poll([self.ids[joint] for joint in last_chance] if last_chance else ())
        reading = Reading(
            raw.t,
            raw.complete,
            raw.fresh,
            raw.heard_at,
            raw.status,
            self._angles(raw.position),
            raw.speed * self._speed_unit,
            raw.load * self._duty_unit,
            raw.voltage,
            raw.temperature,
        )
        if raw.setpoint is not None and raw.current is not None:
            reading.setpoint, reading.current = self._angles(raw.setpoint), np.abs(raw.current) * AMPERES_PER_STEP
        return reading

    def read_every_joint(self) -> Reading:
        """A reading in which no value is older than this call."""
        asked_at = self.bus.transport.now()
        for _ in range(FIRST_READ_ATTEMPTS):
            reading = self.read(range(len(self.ids)))
            if (reading.heard_at >= asked_at).all():
                return reading
        raise NoReplyError(np.compress(reading.heard_at < asked_at, self.ids).tolist(), self.bus.port)

    def send(self, target: Array) -> None:
        """Give the live joints these goals, in rad."""
        counts = self.calibration.to_counts(target)
        if self.live:  # A robot that gets no goals may be anywhere.
            self._window = counts - MIDDLE
        if len(self.live) == len(self.ids):
            self.bus.sync_write(self.ids, reg.GOAL_POSITION, counts)
        elif joints := sorted(self.live):
            self.bus.sync_write([self.ids[joint] for joint in joints], reg.GOAL_POSITION, counts[joints])

    def go_limp(self) -> None:
        """End the goals for good, since one would turn torque back on."""
        self.live.clear()
        self.unconfirmed = make_limp(self.bus, self.ids)

    def _angles(self, counts: Array) -> Array:
        """Within half a turn of the goal, so that neither a turn counter nor an overshoot of the seam shows."""
        return self.calibration.to_radians(((counts - self._window) & LAST_COUNT) + self._window)
