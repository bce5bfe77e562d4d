"""The one way in which anything here moves a robot. Leaving the block, for any cause, ends in a safe state."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from robot_bridge.bus import registers as reg
from robot_bridge.calibration.lookup import find_calibration
from robot_bridge.calibration.model import Calibration
from robot_bridge.errors import InputError
from robot_bridge.logs.recorder import Recorder
from robot_bridge.logs.recording import Phase
from robot_bridge.motion.control_rate import require_rate
from robot_bridge.motion.guard import Guard
from robot_bridge.motion.limiter import Limiter
from robot_bridge.motion.servo_batch import ServoBatch
from robot_bridge.robot.connection import Connection
from robot_bridge.robot.model_check import check_model
from robot_bridge.robot.state import State
from robot_bridge.runtime.config import SessionConfig
from robot_bridge.runtime.control_cycle import ControlCycle, Monitors, reads_per_tick
from robot_bridge.runtime.easing import EASING_SPEED, SETTLING_TIME, Easing
from robot_bridge.runtime.listener import Listener, Listeners
from robot_bridge.runtime.messages import Messages
from robot_bridge.runtime.safety import arming, readiness
from robot_bridge.runtime.safety.blocked import BlockMonitor
from robot_bridge.runtime.safety.caretaker import PATIENCE, VIRTUAL_PATIENCE, Caretaker
from robot_bridge.runtime.safety.monitors import BodyMonitor, ServoMonitor, Thresholds
from robot_bridge.runtime.safety.overload_timer import OverloadTimers
from robot_bridge.runtime.safety.parking import ParkingPlace
from robot_bridge.runtime.safety.restarts import RestartMonitor
from robot_bridge.runtime.safety.stopper import Stopper
from robot_bridge.runtime.safety.stops import Outcome, Reason, Stop, disk_stop
from robot_bridge.runtime.safety.watchdog import POLL, Watchdog, long_move
from robot_bridge.runtime.servos import Reading, Servos
from robot_bridge.runtime.session_registers import register_values_for
from robot_bridge.runtime.targets import TargetFilter
from robot_bridge.types import Array


class Session:
    """A robot in our charge. Entering only reads; `arm` turns it on, and leaving brings it to its safe state.

    Once it is armed, call `step` or `send` at least every `patience` seconds, or else `hold`. Any call may raise
    SafetyError or Interrupted, by which time the robot is in its safe state.

    Attributes:
        end: Why it ended, and in what state it left the robot.
        voltage: The supply at the start, in V.
    """

    def __init__(self, connection: Connection, config: SessionConfig | None = None) -> None:
        self.config = config = config or SessionConfig()
        self.connection, self.robot = connection, (robot := connection.robot)
        self.rate, self.safety, self.dry_run = config.rate, config.safety, config.dry_run
        self.settings = tuple(config.settings or robot.settings)
        check_model(robot)
        require_rate(robot, config.rate)
        if len(self.settings) != len(robot.joints):
            raise InputError(
                f"there are settings for {len(self.settings)} servos.\n"
                f"Give one for each of the {len(robot.joints)} joints."
            )
        self.messages = Messages()
        patience = config.patience or (VIRTUAL_PATIENCE if connection.virtual else PATIENCE)
        self.watchdog = Watchdog(self._attend_on_wall_clock, longest_call=patience)
        self.on_stand, self._driven_at = False, math.inf
        self._listeners = Listeners(self.watchdog, self.messages.warn)

        calibration = config.calibration
        if not isinstance(calibration, Calibration):
            calibration = find_calibration(connection.driver, robot, calibration, connection.joint_offsets)
        self.calibration = calibration
        self._servos = servos = Servos(connection.driver, calibration, config.wide)
        self._sensors = connection.open_sensors(
            (calibration.duck or connection).imu_upside_down, config.imu_calibration
        )
        if sensors := self._sensors:
            sensors.extra = {name: partial(self.watchdog.call, read) for name, read in sensors.extra.items()}
        self._survey = readiness.survey(servos, self._sensors)
        self.voltage = max(float(np.median(self._survey.voltage)), 0.1)
        self._thresholds = Thresholds.of(servos, self.voltage)
        self._register_values = [register_values_for(*pair) for pair in zip(self.settings, servos.found, strict=True)]
        self.limiter = Limiter(calibration, self.safety, self._servo_batch())
        self.cycle = ControlCycle(servos, self._sensors, self._monitors(), self.rate, self)
        self.targets = TargetFilter(self.limiter, self.cycle, self.messages.warn)
        self._easing = Easing(self.cycle, self.limiter)
        self._caretaker = Caretaker(self.cycle, self._easing, self.watchdog, config.patience, lambda: self.stands)
        self._stopper = Stopper(
            self.cycle, self.limiter, self.watchdog, self._listeners, self.messages, self._parking_place, self.dry_run
        )
        self.end = self._stopper.end

    def _parking_place(self) -> ParkingPlace:
        return ParkingPlace(self._rest, self.stands, self._register_values)

    def _servo_batch(self) -> ServoBatch:
        """As the servos will really be set, since a duty cap never goes above their own maximum."""
        settings = [
            joint.model_copy(update={"duty_cap": values[reg.TORQUE_LIMIT]})
            for joint, values in zip(self.settings, self._register_values, strict=True)
        ]
        return ServoBatch(self.robot, 1, self.voltage, settings, self._servos.register(reg.OVERLOAD_TORQUE) / 100)

    def _monitors(self) -> Monitors:
        period, port = 1 / (self.rate * reads_per_tick(self.rate)), self.connection.driver.port
        return Monitors(
            ServoMonitor(self.robot, self._thresholds, port),
            BodyMonitor(self.robot, period, self.messages.warn, port, self.connection.imu_read_time),
            BlockMonitor(self.limiter, self._servos.command("doctor")),
            RestartMonitor(self._servos, self._register_values),
            OverloadTimers(self._servos, self._register_values),
        )

    @property
    def reason(self) -> Reason | None:
        """Why the session ended, or None while it goes on."""
        return self.end.reason

    @property
    def message(self) -> str:
        """What ended it and what to do; empty if it finished."""
        return self.end.message

    @property
    def outcome(self) -> Outcome:
        """The state that it left the robot in."""
        return self.end.outcome

    @property
    def was_limp(self) -> bool:
        """Whether the robot was found with no torque."""
        return not self._servos.was_powered.any()

    @property
    def stands(self) -> bool:
        """Whether the robot is on its own feet."""
        return self.robot.kind == "legged" and not self.on_stand

    @property
    def capped_joints(self) -> list[int]:
        """Once armed, those whose servos cannot be given the acceleration of their settings."""
        pairs = enumerate(zip(self.settings, self._register_values, strict=True))
        return [joint for joint, (wanted, values) in pairs if values[reg.ACCELERATION] != wanted.acceleration]

    @property
    def state(self) -> State:
        """The last reading, as a policy sees it."""
        return self.cycle.state

    @property
    def reading(self) -> Reading:
        """All that the servos last reported."""
        return self.cycle.reading

    @property
    def target(self) -> Array:
        """The last goal that was sent, in rad."""
        return self.cycle.target.copy()

    @property
    def limits(self) -> Array:
        """The angles that targets keep within, (joints, 2)."""
        return self.limiter.range

    @property
    def guard(self) -> Guard | None:
        """An arm's."""
        return self.limiter.guard

    @property
    def recorder(self) -> Recorder | None:
        """Where ticks go. Its owner closes it, after the session."""
        return self.cycle.recorder

    def record_to(self, recorder: Recorder | None, command: Array | None = None) -> None:
        """Record every tick from now on, or none. `command` is an array whose values go into each row."""
        self.cycle.recorder, self.cycle.command = recorder, command

    def enter_phase(self, phase: Phase) -> None:
        """Mark the recording's rows from now on."""
        self.cycle.enter_phase(phase)

    def add_listener(self, listener: Listener) -> None:
        """Tell `listener` of each tick, and of the stop."""
        self._listeners.add(listener)

    def set_on_stand(self, on_stand: bool) -> None:
        """Say whether a legged robot hangs on a stand, where it can go limp at the end."""
        self.on_stand = on_stand
        self.cycle.monitors.restarts.is_on_its_feet = self.stands

    def learn_zeros(self, offsets: Array, bounds: Array) -> None:
        """Guard an arm as if each joint read `offsets` at its true zero, within `bounds`. No angle changes."""
        with self.watchdog:
            self.limiter.learn_zeros(offsets, bounds)

    def __enter__(self) -> Self:
        for warning in self.calibration.warnings:
            self.messages.warn(warning)
        self.messages.flush()
        try:
            if not self.dry_run:
                readiness.require_own_ids(self._servos)
                readiness.require_ready(self._servos, self._survey, self._thresholds, self.config.allow_leader)
        except Stop as refusal:
            self._stopper.stop(refusal)
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        ended_before = self.reason is not None
        try:
            with self.watchdog:
                self._stopper.stop(error)
        finally:
            self.watchdog.stop()
            if (emulator := self.connection.emulator) and self.end.was_armed:
                emulator.waiters.remove(self._attend_on_virtual_clock)
            self.messages.flush()
        if error is None and not ended_before and self.end.error:
            raise self.end.error

    def arm(self) -> State:
        """Apply the settings and take charge of every servo where it is. Arming twice does nothing."""
        if self.watchdog.is_running or self.reason:
            return self.state
        servos = self._servos
        with long_move():
            if not self.dry_run:  # The user may have taken a while to say yes.
                found = readiness.survey(servos, self._sensors)
                readiness.require_ready(servos, found, self._thresholds, self.config.allow_leader)
            self._rest = self._easing.usual_rest()
            self.watchdog.start()
            if emulator := self.connection.emulator:
                emulator.waiters.append(self._attend_on_virtual_clock)
            with self._in_control():
                if self.dry_run:
                    self.cycle.begin(servos.read_every_joint().position, armed=False)
                    return self.state
                joints, speed = range(len(servos.ids)), self.safety.max_speed
                counts = arming.arm(servos, joints, self._register_values, speed, self.cycle.watch_arming)
                goals = self.calibration.to_radians(counts)
                self._rest = self._easing.resting_place(goals, self._rest) if self.was_limp else self._rest
                self.cycle.begin(goals, armed=True)
                return self.state

    def ease_to(self, pose: ArrayLike, speed: float = EASING_SPEED) -> State:
        """Move smoothly to `pose`, or as near to it as is safe, by a clear route. `speed` is in rad/s."""
        with long_move(), self._in_control():
            goal = self._easing.nearest(self.targets.checked(pose))
            if (route := self._easing.route(goal)) is None:
                raise Stop(Reason.REFUSED, "there is no clear way to the next pose.\nStart with the arm folded.")
            if self.dry_run:
                self.cycle.tick(goal)
            else:
                move = self._easing.lean if self.stands else self._easing.move
                for waypoint in route:
                    move(waypoint, speed)
            return self.state

    def start_at(self, pose: ArrayLike) -> None:
        """Ease to `pose` and settle there."""
        with long_move(), self._in_control():
            self.enter_phase(Phase.EASING)
            self.ease_to(pose)
            if not self.dry_run:
                self._easing.rest(SETTLING_TIME)
                self.cycle.check_at_rest()
            self.enter_phase(Phase.WAITING)

    def step(self, target: ArrayLike) -> State:
        """Send what is safe of `target`, wait for the next deadline, and return the new state."""
        with self._in_control():
            if not self._resumed():
                self.cycle.tick(self.targets.limit(target, self.cycle.period))
            return self.state

    def jump(self, target: ArrayLike) -> State:
        """`step` with no limit on the speed, for a true step in a motion that was checked beforehand."""
        with self._in_control():
            self.cycle.tick(self.targets.jump(target))
            return self.state

    def read(self) -> State:
        """Read the robot now, under the same safety rules as `step` once it is armed."""
        if not self.watchdog.is_running and not self.reason:
            return self.cycle.read_unwatched()
        with self._in_control(drives=False):
            self.cycle.read()
            return self.state

    def send(self, target: ArrayLike, period: float | None = None) -> Array:
        """Send what is safe of `target` now, without waiting, and return what was sent.

        The speed limit goes by the time since the last target, and counts one `period` at most: by default the rate's.
        """
        with self._in_control():
            cycle, now = self.cycle, self.connection.transport.now()
            if not self._resumed():
                if cycle.is_answered or now - cycle.reading.t > cycle.period:  # No target goes out unwatched.
                    cycle.read()
                cycle.write(self.targets.limit(target, min(now - cycle.written_at, period or cycle.period)))
            return self.target

    def wait(self) -> State:
        """Sleep until the next deadline, read the robot, and return its state. `step` is `send` and then this."""
        with self._in_control(drives=False):
            self.cycle.wait()
            return self.state

    def hold(self) -> None:
        """Keep the present target until the next one, however long that takes. A walker comes to a stand first.

        The watchdog does not take this for a hang, and watches over heat, supply and the rest meanwhile.
        """
        with self._in_control():
            self._caretaker.hold()

    @contextmanager
    def holding(self) -> Iterator[None]:
        """`hold`, for the length of a block."""
        self.hold()
        yield
        with self._in_control():
            self.cycle.read()

    def before_write(self) -> None:
        """Raise for a signal or a full disk, between two packets."""
        if self.watchdog.signals:
            raise self.watchdog.interruption()
        if (recorder := self.cycle.recorder) and recorder.error:
            raise disk_stop(recorder.error)

    def after_read(self) -> None:
        """Tell the listeners."""
        if self._listeners.any_hears_ticks:  # Most runs have none, and need no copy of the target.
            self._listeners.tell("on_tick", self.state, self.target)

    def heeds(self, stop: Stop) -> bool:
        """A dry run ends only if it can no longer read."""
        return not self.dry_run or stop.reason in (Reason.STALE, Reason.IMU)

    @contextmanager
    def _in_control(self, drives: bool = True) -> Iterator[None]:
        """The stop comes before the caller hears of it, so that catching the error cannot skip it."""
        with self.watchdog:
            if self.reason or not self.watchdog.is_running:
                raise self.end.error or InputError("the robot is not armed.\nCall reset() or arm() first.")
            try:
                if self._caretaker.is_holding and drives:
                    self._caretaker.is_holding = False
                    self.cycle.ticker.resume()
                elif not drives:  # A program that only reads has stalled too.
                    self._caretaker.attend(self.connection.transport.now() - self._driven_at)
                yield
            except BaseException as error:
                self._stopper.stop(error)
                if self.end.error is error:
                    raise
                raise self.end.error or error from None
            if drives:
                self._driven_at = self.connection.transport.now()

    def _resumed(self) -> bool:
        """Whether a walker has had to be stood up. The program's target is then out of date, and is dropped."""
        self._caretaker.attend_to_imu()
        if not (cause := self._caretaker.stood_because):
            return False
        self._caretaker.stood_because = ""
        self.messages.warn(f"{cause}, so the robot was brought to a stand and started afresh.")
        self.cycle.resume()
        self._listeners.tell("on_stall")
        return True

    def _attend_on_wall_clock(self, away: float) -> None:
        caretaker = self._caretaker
        self._stopper.attend(caretaker.attend_off_the_clock if self.connection.virtual else caretaker.attend, away)

    def _attend_on_virtual_clock(self) -> None:
        if not self.watchdog.is_held and (emulator := self.connection.emulator):
            with self.watchdog:
                self._stopper.attend(self._caretaker.attend, (came_at := emulator.time) - self._driven_at)
                if emulator.time - came_at > POLL:  # As the watchdog does after a long visit.
                    back_at = min(emulator.time, emulator.wait_ends_at)
                    self._stopper.attend(self._caretaker.attend, back_at - self._driven_at)
