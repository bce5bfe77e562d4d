"""Brings an armed robot to the safe state that the cause of its stop calls for. See docs/safety.md."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from robot_bridge.bus.errors import BusError, NoReplyError
from robot_bridge.bus.packets import Status
from robot_bridge.logs.recording import Phase
from robot_bridge.motion.limiter import Limiter
from robot_bridge.runtime import session_registers
from robot_bridge.runtime.control_cycle import ControlCycle
from robot_bridge.runtime.easing import HOMING_SPEED, Easing
from robot_bridge.runtime.messages import Messages
from robot_bridge.runtime.safety import arming, letting_go
from robot_bridge.runtime.safety.monitors import STALE
from robot_bridge.runtime.safety.stops import ENDINGS, Ending, Outcome, Reason, Stop, named
from robot_bridge.runtime.session_registers import RegisterValues
from robot_bridge.types import Array

LANDING_SPEED, PARKING_SPEED, HURRIED_SPEED = 0.8, 1.2, 1.8  # rad/s
SITTING_TIME, RELIEF_TIME, CALMING_TIME = 1.8, 0.15, 0.3  # s
RELIEF_SPEED = 15.0  # rad/s, of a goal that only comes back to its joint
RELIEF_ROUNDS = 3  # Easing one joint can shift the strain to another.
LOOK_TIME, STEADY_TILT = 0.4, 0.02  # s, and the rad by which a walker may tip in that time
FEWEST_LOOKS, MOST_LOOKS = 2, 10  # Two are enough to see a joint strain, before leaving the robot alone.
RESTART_TIME = 1.5
AT_REST = 0.25  # rad
PRESSES_TO_ABANDON = 3


class Abandoned(Exception):
    """The user insists that all motion end now."""


class CameDown(Exception):
    """An arm has sunk onto its table, so that folding it would drag it along."""


@dataclass(frozen=True)
class ParkingPlace:
    """Where a robot ends.

    Attributes:
        rest: The pose in which it can go limp, in rad.
        stands: Whether it is on its feet. If so it holds its standing pose instead, where it can.
        register_values: The settings to give back to servos that restart.
    """

    rest: Array
    stands: bool
    register_values: Sequence[RegisterValues]


class Parking:
    """One stop, from its cause to the robot's safe state. It supervises the control cycle meanwhile.

    Args:
        cycle: The armed robot's.
        limiter: Its limits.
        place: Where it is to end.
        messages: For the owner.
        after_read: Called with each tick.

    Attributes:
        later_stops: What else went wrong on the way.
    """

    def __init__(
        self,
        cycle: ControlCycle,
        limiter: Limiter,
        place: ParkingPlace,
        messages: Messages,
        after_read: Callable[[], None],
    ) -> None:
        self._cycle, self._limiter, self._easing = cycle, limiter, Easing(cycle, limiter)
        self._place, self._messages, self._after_read = place, messages, after_read
        self._servos, self._robot = cycle.servos, cycle.servos.robot
        self.later_stops: list[Stop] = []
        self._is_going_limp = self._lies_on_table = False
        self._put_off: Stop | None = None  # Heat or a bad supply, which showed while the robot had to hold.
        self._is_jaw = self._robot.is_gripper
        self._stays = np.zeros_like(self._is_jaw)  # The joints that are left where they are.

    def run(self, reason: Reason, signals: list[str]) -> Outcome:
        """Returns the state that was aimed at. A graver cause on the way takes over. `signals` grows as they arrive."""
        self._signals, self._answered = signals, len(signals)
        self._ending = ENDINGS[reason]
        self._cycle.hand_over(self)
        self._cycle.enter_phase(Phase.PARKING)
        self._cycle.ticker.resume()
        outcome = self._follow_through()
        if self._put_off:
            self.later_stops.append(self._put_off)
            if outcome is Outcome.HOLDING and self._ending is Ending.HOLD and self._can_be_put_down():
                self._ending = Ending.POWER_DOWN
                return self._follow_through()
        return outcome

    def _follow_through(self) -> Outcome:
        while True:
            try:
                return self._end() if self._cycle.armed else self._after_failed_arming()
            except Abandoned:
                return Outcome.HOLDING
            except CameDown:
                self._ending, self._lies_on_table = Ending.GO_LIMP, True
            except Stop as stop:
                self.later_stops.append(stop)
                if ENDINGS[stop.reason] <= self._ending:
                    return Outcome.HOLDING
                self._ending = ENDINGS[stop.reason]
            except BusError as error:
                self.later_stops.append(Stop(Reason.STALE, str(error)))
                return Outcome.UNKNOWN if self._is_going_limp else Outcome.HOLDING

    def before_write(self) -> None:
        """A second Ctrl-C is often a slip, and must not cut the stop short. A third holds an arm where it is."""
        is_arm_parking = self._ending <= Ending.POWER_DOWN and not self._place.stands
        if is_arm_parking and self._signals.count("SIGINT") >= PRESSES_TO_ABANDON:
            raise Abandoned
        if self._ending is Ending.POWER_DOWN and self._has_come_down():
            raise CameDown
        if len(self._signals) > self._answered:
            self._answered = len(self._signals)
            hint = " A third Ctrl-C holds it where it is." if is_arm_parking else ""
            self._messages.say(f"Stopping safely.{hint}")

    def after_read(self) -> None:
        """Listeners hear a stop's ticks too. A supply that rises far always brings a stop."""
        if self._ending is Ending.POWER_DOWN:
            self._limiter.grip.follow_supply(float(np.median(self._cycle.reading.voltage)))
        self._after_read()

    def heeds(self, stop: Stop) -> bool:
        """Only a graver cause changes a stop that is under way."""
        if self._place.stands and self._ending is Ending.POWER_DOWN:  # Holding on would ruin a servo or the battery.
            return stop.reason in (Reason.FALLEN, Reason.BLOCKED)
        if stop.reason is Reason.STALE and (self._stays & self._is_jaw).any() and self._is_only_the_jaw_silent():
            return False
        if ENDINGS[stop.reason] is Ending.POWER_DOWN and self._ending > Ending.POWER_DOWN:
            self._put_off = self._put_off or stop
        return ENDINGS[stop.reason] > self._ending

    def _can_be_put_down(self) -> bool:
        """Whether every joint but a jaw obeys. A walker needs no IMU to sit down."""
        reading = self._cycle.reading
        obeys = np.isin(np.arange(len(self._is_jaw)), list(self._servos.live))
        obeys &= (reading.t - reading.heard_at <= STALE) & (reading.status & Status.ENCODER == 0)
        return bool((obeys | self._is_jaw).all())

    def _has_come_down(self) -> bool:
        """Whether heat has cut out the shoulder, and it has let the arm down to its table."""
        guard, reading = self._limiter.guard, self._cycle.reading
        if guard is None or not (cut_out := reading.status & Status.TEMPERATURE > 0).any():
            return False
        sag, joint = guard.sag(reading.position), guard.model.shoulder
        has_sunk = (self._cycle.target - reading.position)[joint] * np.sign(sag[joint]) > AT_REST
        return bool(cut_out[joint] and has_sunk and guard.reaches_table(reading.position))

    def _after_failed_arming(self) -> Outcome:
        """Nothing has moved yet, so the robot is left limp or powered, as it was found."""
        return Outcome.HOLDING if self._servos.was_powered.any() else self._go_limp()

    def _end(self) -> Outcome:
        if self._ending is Ending.GO_LIMP:
            return self._let_down() if self._lies_on_table else self._go_limp()
        if self._ending is Ending.RELIEVE:
            return self._relieve()
        if self._place.stands and self._ending is Ending.POWER_DOWN:
            return self._sit_down()
        if self._place.stands or self._ending is Ending.HOLD:
            return self._hold()
        return self._park() if self._ending is Ending.PARK else self._park_with_a_second_try()

    def _sit_down(self) -> Outcome:
        try:
            self._stand(HOMING_SPEED)
            self._easing.hurry(self._easing.nearest(self._robot.rest), PARKING_SPEED, SITTING_TIME)
        except Stop as stop:
            if stop.reason is not Reason.BLOCKED:
                raise
            self.later_stops.append(stop)
        return self._let_down()

    def _park_with_a_second_try(self) -> Outcome:
        """Holding on would ruin a servo or the battery, so an arm folds without a silent jaw or a blocked base."""
        try:
            return self._park()
        except Stop as stop:
            if stop.reason is Reason.STALE and self._is_only_the_jaw_silent():
                self._stays |= self._is_jaw
            elif stop.reason is Reason.BLOCKED:  # Perhaps only by the policy's last target.
                self._ending = Ending.RELIEVE
                self._relieve()
                self._ending = Ending.POWER_DOWN
                self._stays |= self._limiter.guard is not None and self._limiter.guard.model.turntables
            else:
                raise
            self.later_stops.append(stop)
        return self._park()

    def _is_only_the_jaw_silent(self) -> bool:
        reading = self._cycle.reading
        is_unheard = reading.t - reading.heard_at > STALE
        return bool(is_unheard.any() and not (is_unheard & ~self._is_jaw).any())

    def _park(self) -> Outcome:
        cycle, easing = self._cycle, self._easing
        stays = self._stays | self._limiter.grip.gripping[0]  # What it holds comes down too.
        rest = np.where(stays, cycle.target, self._place.rest)
        is_there = np.abs(rest - cycle.target).max() < AT_REST  # It never left, or is nearly back.
        route = [] if is_there else easing.route(easing.above(rest))
        if route is None:
            advice = "Support the arm, release it, and fold it by hand."
            self.later_stops.append(Stop(Reason.BLOCKED, f"there is no clear way back to the rest pose.\n{advice}"))
            return self._hold()
        try:
            if self._ending is Ending.PARK:
                for waypoint in route:
                    easing.move(waypoint, PARKING_SPEED)
                easing.move(rest, LANDING_SPEED, wait_for_arm=False)
            else:
                for waypoint in route:
                    easing.hurry(waypoint, HURRIED_SPEED, wait_for_arm=True)
                easing.hurry(rest, LANDING_SPEED)
            easing.rest(CALMING_TIME)
        except Stop as stop:
            if stop.reason is not Reason.BLOCKED or self._away_from(rest).any():  # Or else it has merely landed.
                raise
        if (away := self._away_from(rest)).any() and self._ending is Ending.PARK:
            raise Stop(Reason.BLOCKED, f"{named(self._robot, away)} did not reach the rest pose.\nClear its way.")
        return self._let_down()

    def _away_from(self, rest: Array) -> Array:
        return np.asarray((np.abs(self._cycle.reading.position - rest) > AT_REST) & ~self._is_jaw)

    def _hold(self) -> Outcome:
        """A silent servo may be restarting, so it is waited for. Otherwise it would come back limp."""
        cycle = self._cycle
        if self._place.stands and cycle.is_stepping and cycle.monitors.restarts.restarted:
            self._easing.set_out_to_stand(arming.PROBE_TIME)  # The legs must not wait in mid-stride.
        self._revive()
        self._stand(HOMING_SPEED)
        deadline = cycle.reading.t + RESTART_TIME
        while len(self._servos.live) < len(self._robot.joints) and cycle.reading.t < deadline:
            cycle.tick(cycle.target)
            self._revive()
        self._stand(PARKING_SPEED)
        self._watch_until_steady()
        if any(cycle.monitors.restarts.audit_all()):  # None may be left holding with the wrong settings.
            self._revive()
        overloaded = cycle.monitors.overload_timers.counting_down(cycle.reading)
        has_eased = letting_go.cancel_countdown(self._servos, cycle.reading, overloaded, self._place.register_values)
        if has_eased and self._place.stands:
            self._watch_until_steady()
        return Outcome.HOLDING

    def _watch_until_steady(self) -> None:
        """A walker that is still tipping must be seen to fall, or it would be left straining on the floor."""
        cycle = self._cycle
        for look in range(1, MOST_LOOKS + 1):
            before = cycle.sensed.gravity
            for _ in range(math.ceil(LOOK_TIME / cycle.period)):
                self._easing.rest(cycle.period)
                self._revive()
            now = cycle.sensed.gravity
            is_tipping = before is not None and now is not None and np.linalg.norm(now - before) > STEADY_TILT
            if look >= FEWEST_LOOKS and not (is_tipping and self._place.stands):
                return

    def _stand(self, speed: float) -> None:
        if self._place.stands:
            self._easing.stand(speed, is_urgent=self._ending is not Ending.PARK)

    def _revive(self) -> None:
        """Servos that have restarted get their settings back, and hold wherever they have sunk to."""
        cycle, calibration, restarts = self._cycle, self._servos.calibration, self._cycle.monitors.restarts
        if joints := sorted(restarts.restarted):
            self.later_stops.append(restarts.stop())
            counts = calibration.to_counts(cycle.target)
            counts[joints] = arming.arm(
                self._servos, joints, self._place.register_values, self._limiter.safety.max_speed
            )
            cycle.rearmed(calibration.to_radians(counts), joints)
            restarts.restarted.clear()
            any(restarts.audit_all())  # One that restarted again meanwhile must get no goal until it is armed anew.

    def _relieve(self) -> Outcome:
        cycle = self._cycle
        overloaded = cycle.monitors.overload_timers.counting_down(cycle.reading)
        for _ in range(RELIEF_ROUNDS):
            self._easing.hurry(cycle.monitors.blocks.relieved(cycle.target, cycle.reading), RELIEF_SPEED, RELIEF_TIME)
            self._easing.rest(CALMING_TIME)
            self._revive()
        letting_go.cancel_countdown(self._servos, cycle.reading, overloaded, self._place.register_values)
        return Outcome.HOLDING

    def _let_down(self) -> Outcome:
        self._is_going_limp = True
        with suppress(NoReplyError):  # The others must go limp all the same.
            letting_go.sink(self._servos)
        return self._go_limp()

    def _go_limp(self) -> Outcome:
        servos, self._is_going_limp = self._servos, True
        servos.go_limp()
        limp = [joint for joint, servo in enumerate(servos.ids) if servo not in servos.unconfirmed]
        try:
            session_registers.put_back(servos.bus, [servos.ids[j] for j in limp], [servos.found[j] for j in limp])
        except BusError:  # They were never saved.
            self._messages.warn("The servos could not be given their own settings back. Switch their power off and on.")
        return Outcome.LIMP
