"""Brings an armed robot to the safe state that the cause of its stop calls for. See docs/safety.md."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import StrEnum

import numpy as np

from robot_bridge.bus.errors import BusError
from robot_bridge.runtime import tuning
from robot_bridge.runtime.control_cycle import ControlCycle
from robot_bridge.runtime.limits import Limits
from robot_bridge.runtime.safety import arming
from robot_bridge.runtime.safety.stops import ENDINGS, Ending, Reason, Stop, named
from robot_bridge.runtime.tuning import Tuning
from robot_bridge.types import Array

LANDING_SPEED, PARKING_SPEED, HURRIED_SPEED, HOMING_SPEED = 0.8, 1.2, 1.8, 3.0  # rad/s
HOMING_TIME, CROUCHING_TIME, RELIEF_TIME = 0.2, 1.0, 0.15
SETTLING_TIME = 0.3
WATCHING_TIME = 0.8  # Long enough to see a joint strain or the robot topple, before leaving it alone.
RESTART_TIME = 1.5
AT_REST = 0.25  # rad
PRESSES_TO_ABANDON = 3
RELEASE = "To make it limp, support it and run: robot-bridge release"


class Outcome(StrEnum):
    UNTOUCHED = "untouched"
    LIMP = "limp"
    HOLDING = "holding"


class Abandoned(Exception):
    """The user insists that all motion end now."""


class Parking:
    """`rest` is where the robot can go limp. One that `stands` cannot, and holds its home pose instead."""

    def __init__(
        self,
        drive: ControlCycle,
        limits: Limits,
        tunings: Sequence[Tuning],
        rest: Array,
        stands: bool,
        say: Callable[[str], None],
    ) -> None:
        self._drive, self._limits, self._tunings = drive, limits, tunings
        self._rest, self._stands, self._say = rest, stands, say
        self._servos, self._robot = drive.servos, drive.servos.robot
        self.later_stops: list[Stop] = []

    def run(self, reason: Reason, signals: list[str]) -> Outcome:
        """A graver cause that comes up on the way takes over. `signals` grows as they arrive."""
        self._signals, self._answered = signals, len(signals)
        self._drive.before_tick = self._heed_signals
        self._ending = ENDINGS[reason]
        self._drive.raises = self._is_graver
        while True:
            try:
                return self._end() if self._drive.armed else self._after_failed_arming()
            except Abandoned:
                return self._holding()
            except Stop as stop:
                self.later_stops.append(stop)
                if ENDINGS[stop.reason] <= self._ending:
                    return self._holding()
                self._ending = ENDINGS[stop.reason]
            except BusError as error:
                self.later_stops.append(Stop(Reason.STALE, str(error)))
                return self._holding()

    def _heed_signals(self) -> None:
        """A second Ctrl-C is often a slip, and must not cut the stop short. A third holds the robot where it is."""
        if self._signals.count("SIGINT") >= PRESSES_TO_ABANDON and self._ending is Ending.PARK and not self._stands:
            raise Abandoned
        if len(self._signals) > self._answered:
            self._answered = len(self._signals)
            self._say("Stopping safely." + " A third Ctrl-C holds the arm where it is." * (not self._stands))

    def _after_failed_arming(self) -> Outcome:
        """Nothing has moved yet, so the robot is left limp or powered, as it was found."""
        return self._holding() if self._servos.was_powered.any() else self._go_limp()

    def _is_graver(self, stop: Stop) -> bool:
        if self._stands and self._ending is Ending.POWER_DOWN:  # Holding on would only ruin the servo or the battery.
            return stop.reason is Reason.FALLEN
        return ENDINGS[stop.reason] > self._ending

    def _end(self) -> Outcome:
        if self._ending is Ending.GO_LIMP:
            return self._go_limp()
        if self._ending is Ending.RELIEVE:
            return self._relieve()
        if self._stands and self._ending is Ending.POWER_DOWN:
            self._ease_home()
            self._drive.ease(self._limits.nearest(self._robot.rest), PARKING_SPEED, CROUCHING_TIME)
            return self._go_limp()
        if self._stands or self._ending is Ending.HOLD:
            return self._hold()
        return self._park()

    def _park(self) -> Outcome:
        drive, rest = self._drive, self._rest.copy()
        gripping = list(drive.monitors.effort.grips)
        rest[gripping] = drive.target[gripping]  # What it holds is carried down, not dropped.
        route = self._limits.route(drive.target, self._limits.above(rest))
        if np.abs(rest - drive.target).max() < AT_REST:  # It never left, or is nearly back.
            route = []
        if route is None:
            self._say("There is no clear way back to the rest pose.")
            return self._hold()
        try:
            for waypoint in route:
                drive.ease(waypoint, PARKING_SPEED if self._ending is Ending.PARK else HURRIED_SPEED)
            drive.ease(rest, LANDING_SPEED)
            drive.hold(SETTLING_TIME)
        except Stop as stop:
            if stop.reason is not Reason.BLOCKED or self._away_from(rest).any():  # Or else it has merely landed.
                raise
        if (away := self._away_from(rest)).any() and self._ending is Ending.PARK:
            raise Stop(Reason.BLOCKED, f"{named(self._robot, away)} did not reach the rest pose.\nClear its way.")
        return self._go_limp()

    def _away_from(self, rest: Array) -> Array:
        return (np.abs(self._drive.reading.position - rest) > AT_REST) & [not j.gripper for j in self._robot.joints]

    def _hold(self) -> Outcome:
        """A silent servo may be restarting, so it is waited for. Otherwise it would come back limp."""
        drive = self._drive
        self._revive()
        self._ease_home()
        deadline = drive.reading.t + RESTART_TIME
        while len(self._servos.live) < len(self._robot.joints) and drive.reading.t < deadline:
            drive.tick(drive.target)
            self._revive()
        self._ease_home(PARKING_SPEED)
        for _ in range(math.ceil(WATCHING_TIME / drive.period)):
            drive.hold(drive.period)
            self._revive()
        return self._holding()

    def _ease_home(self, speed: float = HOMING_SPEED) -> None:
        if self._stands:
            self._drive.ease(self._limits.nearest(self._robot.home), speed, HOMING_TIME)

    def _revive(self) -> None:
        """Servos that have restarted get their settings back, and hold wherever they have sunk to."""
        drive, calibration, resets = self._drive, self._servos.calibration, self._drive.monitors.resets
        if joints := sorted(resets.restarted):
            self.later_stops.append(resets.stop())
            counts = calibration.to_counts(drive.target)
            counts[joints] = arming.arm(self._servos, joints, self._tunings)
            drive.target = calibration.to_radians(counts)
            resets.restarted.clear()

    def _relieve(self) -> Outcome:
        drive = self._drive
        for _ in range(3):  # Easing one joint can shift the strain to another.
            relieved = drive.monitors.effort.relieved(drive.target, drive.reading)
            drive.ease(relieved, HOMING_SPEED, RELIEF_TIME)
            drive.hold(SETTLING_TIME)
            self._revive()
        return self._holding()

    def _holding(self) -> Outcome:
        self._say(f"The {self._robot.title} is holding its pose. {RELEASE}")
        return Outcome.HOLDING

    def _go_limp(self) -> Outcome:
        servos = self._servos
        unconfirmed = servos.go_limp()
        limp = [joint for joint, servo in enumerate(servos.ids) if servo not in unconfirmed]
        with suppress(BusError):  # The settings were never saved, so a power cycle also puts them back.
            tuning.put_back(servos.bus, [servos.ids[j] for j in limp], [servos.found[j] for j in limp])
        if unconfirmed:
            silent = named(self._robot, np.isin(servos.ids, unconfirmed))
            self._say(f"{silent} did not confirm that its torque is off. Turn the power off.")
        return Outcome.LIMP
