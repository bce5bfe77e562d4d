"""Watches each tick's readings for silence, heat, a failing supply and a fall."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.bus.packets import Status
from robot_bridge.robot.description import Robot
from robot_bridge.robot.sensors import SensorReading
from robot_bridge.robot.state import has_fallen
from robot_bridge.robot.supply import FLAT_CELL, battery_cells
from robot_bridge.runtime.safety.stops import Reason, Stop, named
from robot_bridge.runtime.servos import Reading, Servos
from robot_bridge.types import Array

STALE = 0.13  # With ticks at most 40 ms apart, the stop comes within 200 ms.
STALE_MISSES = 3
REPRIEVE_PERIOD = 1.0
IMU_STALE = 0.13
IMU_LAPSE = 0.03  # s beyond a read's own time. A gait that goes on with an older sample soon stumbles.
HOTTEST = 65  # °C
BELOW_CUT_OUT = 5  # °C. The firmware's own protection would drop the arm.
SENSOR_STALE = 0.5  # s, for a user's own sensor
LOWEST_VOLTAGE = 4.1
DEEPEST_SAG = 0.75  # Of the voltage at the start.
FALL_TIME, FLAG_TIME, HEAT_TIME, OVERVOLTAGE_TIME, FLAT_TIME = 0.04, 0.1, 0.3, 0.3, 1.0  # Seconds that each must last.
TIPPED = math.radians(50)
STEADY_SUPPLY = 0.25  # V that a regulated supply may lose while a walker only stands
SWITCH_TEST_TIME = 2.0  # Seconds of stepping.
STEPPING_SPEED = 0.25  # rad/s, as the mean over all joints. A slow, gentle gait has about 0.3.


@dataclass(frozen=True)
class Thresholds:
    """The readings at which a robot is stopped.

    Attributes:
        hottest: For each servo, in °C.
        highest_voltage: In V.
        lowest_voltage: In V.
        cells: The lithium cells that the supply is taken to have, or None for a mains supply.
        lowest_at_rest: For a walker that is taken to be on a mains supply, since a flat pack can read the same. In V.
    """

    hottest: Array
    highest_voltage: float
    lowest_voltage: float
    cells: int | None = None
    lowest_at_rest: float = 0.0

    @classmethod
    def of(cls, servos: Servos, voltage: float) -> Self:
        """Scaled by the `voltage` at the start, so that 5 V, 8.4 V and 12 V are all healthy."""
        hottest = np.minimum(HOTTEST, servos.register(reg.MAX_TEMPERATURE_LIMIT) - BELOW_CUT_OUT)
        cells = battery_cells(servos.robot, servos.ratings, voltage)
        lowest = cells * FLAT_CELL if cells else max(LOWEST_VOLTAGE, DEEPEST_SAG * voltage)
        at_rest = voltage - STEADY_SUPPLY if servos.robot.kind == "legged" and not cells else 0.0
        return cls(hottest, min(rating.highest for rating in servos.ratings), lowest, cells, at_rest)


class Lasting:
    """Tells when a condition has held on every sample for `seconds`, and for more samples than a glitch lasts."""

    def __init__(self, seconds: float, samples: int = 5) -> None:
        self._seconds, self._samples = seconds, samples
        self._since, self._count = math.inf, 0

    def __call__(self, holds: bool, t: float) -> bool:
        if not holds:
            self._count = 0
            return False
        if not self._count:
            self._since = t
        self._count += 1
        return self._count >= self._samples and t - self._since >= self._seconds


class ServoMonitor:
    """Stops on a servo that is silent, hot or blind, and on a supply out of bounds. Messages name the `port`."""

    def __init__(self, robot: Robot, thresholds: Thresholds, port: str | None = None) -> None:
        self._robot, self._limits = robot, thresholds
        self._doctor = robot.command("doctor", port=port)
        self._warm = thresholds.hottest.min()
        self._hot = [Lasting(HEAT_TIME) for _ in robot.joints]
        self._flagged, self._over, self._flat = Lasting(FLAG_TIME), Lasting(OVERVOLTAGE_TIME), Lasting(FLAT_TIME)
        self._was_warm = False
        self._misses = np.zeros(len(robot.joints), int)
        self._reprieved_at = np.full(len(robot.joints), -math.inf)
        self._was_complete = True

    def check(self, reading: Reading) -> Iterator[Stop]:
        """The usual tick costs a few comparisons of plain numbers; arrays come in only when something is amiss."""
        if not (reading.complete and self._was_complete):
            yield from self._silence(reading)
        is_warm = max(reading.temperature.tolist()) >= self._warm
        if is_warm or self._was_warm:
            self._was_warm = is_warm
            yield from self._heat(reading)
        flagged = any(reading.status.tolist()) and bool((reading.status & (Status.ENCODER | Status.TEMPERATURE)).any())
        if self._flagged(flagged, reading.t):
            yield self._flag(reading)
        yield from self._supply(reading)

    def check_at_rest(self, reading: Reading) -> Iterator[Stop]:
        """For a robot that has settled in its start pose."""
        if (middle := float(np.median(reading.voltage))) < self._limits.lowest_at_rest:
            cause = f"the supply fell to {middle:.1f} V while the robot only stood, as a flat battery does."
            yield Stop(Reason.FLAT_BATTERY, f"{cause}\nCharge the battery, or use a supply that gives more current.")

    def on_the_brink(self, last: Reading, now: float) -> list[int]:
        """The joints that one more miss makes stale. They may only be late, so each silence gets one reprieve."""
        if last.complete:
            return []
        is_due = (now > self._reprieved_at + REPRIEVE_PERIOD) | (last.heard_at >= self._reprieved_at)
        brink = (now - last.heard_at > STALE) & (self._misses >= STALE_MISSES - 1) & is_due
        self._reprieved_at[brink] = now
        return np.flatnonzero(brink).tolist()

    def _silence(self, reading: Reading) -> Iterator[Stop]:
        self._was_complete = reading.complete
        self._misses = np.where(reading.fresh, 0, self._misses + 1)
        # Counting the misses keeps a pause of the host from passing for silence.
        if (stale := (reading.t - reading.heard_at > STALE) & (self._misses >= STALE_MISSES)).any():
            advice = f"Check its power and cables, then run: {self._doctor}"
            yield Stop(Reason.STALE, f"{named(self._robot, stale)} stopped answering.\n{advice}")

    def _heat(self, reading: Reading) -> Iterator[Stop]:
        for joint in np.flatnonzero(reading.fresh).tolist():
            if self._hot[joint](reading.temperature[joint] >= self._limits.hottest[joint], reading.t):
                heat = f"{named(self._robot, [joint])} reached {reading.temperature[joint]:.0f} °C."
                yield Stop(Reason.OVERHEAT, f"{heat}\nLet it cool, and lighten its work.")

    def _flag(self, reading: Reading) -> Stop:
        if (blind := reading.status & Status.ENCODER > 0).any():
            return Stop(Reason.STALE, f"{named(self._robot, blind)} cannot read its encoder.\nRun: {self._doctor}")
        cut_out = named(self._robot, reading.status & Status.TEMPERATURE > 0)
        return Stop(Reason.OVERHEAT, f"{cut_out} cut its drive because of heat.\nLet it cool, and lighten its work.")

    def _supply(self, reading: Reading) -> Iterator[Stop]:
        voltage = reading.voltage if reading.complete else reading.voltage[reading.fresh]
        if not len(voltage):
            return
        middle = sorted(voltage.tolist())[len(voltage) // 2]  # No one servo's glitch or long cable decides.
        if self._over(middle > self._limits.highest_voltage, reading.t):
            yield Stop(Reason.OVERVOLTAGE, f"the supply rose to {middle:.1f} V.\nUnplug it, and check it.")
        if self._flat(middle < self._limits.lowest_voltage, reading.t):
            advice = "Charge the battery, or use a supply that gives more current."
            yield Stop(Reason.FLAT_BATTERY, f"the supply fell to {middle:.1f} V.\n{advice}")


def dead_sensors(sensed: SensorReading) -> Iterator[Stop]:
    """A stop for each of the user's own sensors that has given nothing for too long."""
    for name, outage in sensed.outages.items():
        if outage.seconds > SENSOR_STALE:
            yield Stop(Reason.STALE, f"the sensor {name!r} has no reading: {outage.cause}.\nCheck its wires and code.")


class BodyMonitor:
    """Stops on a fall or a dead sensor, and warns of a foot switch that stays the same while the legs step.

    Attributes:
        expects_steps: Whether the robot has been told to walk.
        imu_has_lapsed: Whether the IMU's sample is too old to walk by, though it may yet come back.
    """

    def __init__(
        self, robot: Robot, period: float, warn: Callable[[str], None], port: str | None, imu_read_time: float
    ) -> None:
        self.expects_steps = self.imu_has_lapsed = False
        self._oldest_sample, self._lapse = IMU_LAPSE + imu_read_time, Lasting(0.0, samples=2)
        self._doctor = robot.command("doctor", port=port)
        self._period, self._warn = period, warn
        self._fallen, self._dead = Lasting(FALL_TIME, samples=2), Lasting(0.0, samples=2)
        self._untested = dict(enumerate(robot.foot_geoms))
        self._first_contacts: Array | None = None
        self._stepped = 0.0

    def check(self, reading: Reading, sensed: SensorReading) -> Iterator[Stop]:
        """The stops that one tick's readings call for."""
        self.imu_has_lapsed = self._lapse(sensed.imu_age > self._oldest_sample, reading.t)
        if self._dead(sensed.imu_age > IMU_STALE, reading.t):
            yield Stop(Reason.IMU, f"the IMU fell silent or froze.\nCheck its wires, then run: {self._doctor}")
        if sensed.outages:
            yield from dead_sensors(sensed)
        if sensed.gravity is not None and self._fallen(bool(has_fallen(sensed.gravity)), reading.t):
            yield Stop(Reason.FALLEN, "the robot fell.\nStand it up before the next run.")
        if self.expects_steps and self._untested and sensed.contacts is not None:
            self._test_switches(reading, sensed.contacts)

    def check_at_rest(self, sensed: SensorReading) -> Iterator[Stop]:
        """For a robot that has settled in its start pose. One that has tipped onto its tail is short of a fall."""
        if sensed.gravity is not None and -sensed.gravity[2] < math.cos(TIPPED):
            yield Stop(Reason.FALLEN, "the robot has tipped over.\nHold it upright until it is in its start pose.")

    def _test_switches(self, reading: Reading, contacts: Array) -> None:
        first = self._first_contacts = contacts.copy() if self._first_contacts is None else self._first_contacts
        self._untested = {foot: name for foot, name in self._untested.items() if contacts[foot] == first[foot]}
        if sum(map(abs, reading.speed.tolist())) > STEPPING_SPEED * len(reading.speed):
            self._stepped += self._period
        if self._stepped > SWITCH_TEST_TIME:
            for foot, name in self._untested.items():
                self._warn(
                    f"The {name} switch never changed while the legs stepped: it stays "
                    f"{'closed' if first[foot] else 'open'}. Unless the robot is on a stand, check its wiring."
                )
            self._untested = {}
