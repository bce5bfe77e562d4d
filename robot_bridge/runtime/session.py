"""The one way in which anything here moves a robot. Leaving the block, for any cause, ends in a safe state."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from robot_bridge.bus import registers as reg
from robot_bridge.calibration.lookup import find_calibration
from robot_bridge.calibration.model import Calibration
from robot_bridge.errors import InputError
from robot_bridge.logs.recorder import Recorder
from robot_bridge.logs.recording import Phase
from robot_bridge.motion.config import MAX_SPEED
from robot_bridge.motion.guard import Guard
from robot_bridge.robot.connection import Connection
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.robot.state import State
from robot_bridge.runtime.control_cycle import ControlCycle, Monitors, reads_per_tick
from robot_bridge.runtime.limits import Limits
from robot_bridge.runtime.messages import Messages
from robot_bridge.runtime.safety import arming, readiness
from robot_bridge.runtime.safety.blocking import Effort
from robot_bridge.runtime.safety.monitors import BodyMonitor, ServoMonitor, Thresholds
from robot_bridge.runtime.safety.parking import Outcome, Parking
from robot_bridge.runtime.safety.restarts import ResetMonitor
from robot_bridge.runtime.safety.stops import Reason, Stop, cause_of, disk_stop, require_positive
from robot_bridge.runtime.safety.watchdog import Watchdog
from robot_bridge.runtime.servos import Reading, Servos
from robot_bridge.runtime.tuning import tuning_for
from robot_bridge.types import Array, StrPath

PATIENCE, VIRTUAL_PATIENCE = 1.0, 3.0  # Seconds between two steps. Simulated time stands still meanwhile.
EASING_SPEED = 1.0  # rad/s
SETTLING_TIME = 0.5


class Session:
    """Entering only reads. Then `arm`, and call `ease_to` or `step` at least every `patience` seconds.

    Those raise Stop or Interrupted. Afterwards `reason`, `message` and `outcome` say how it ended. A `dry_run` writes
    nothing to the servos. `calibration` is a file, or one already loaded; by default it is looked up.
    """

    def __init__(
        self,
        connection: Connection,
        *,
        rate: float = 50.0,
        settings: Sequence[ServoSettings] | None = None,
        calibration: Calibration | StrPath | None = None,
        imu_calibration: StrPath | None = None,
        table_height: float = 0.0,
        allow_table: bool = False,
        payload: float = 0.0,
        on_stand: bool = False,
        wide: bool = False,
        dry_run: bool = False,
        patience: float | None = None,
        notify: Callable[[str], None] = lambda message: None,
    ) -> None:
        readiness.require_options(connection, rate, settings, payload)
        require_positive(patience=patience)
        self.connection, self.robot = connection, connection.robot
        self.rate, self.payload, self.on_stand, self.dry_run = rate, payload, on_stand, dry_run
        self.table_height, self.allow_table = table_height, allow_table
        self.settings = tuple(settings or self.robot.settings)
        self.messages = Messages(notify)
        self.reason: Reason | None = None
        self.message, self.outcome = "", Outcome.UNTOUCHED
        self.on_hang: Callable[[BaseException], None] = lambda error: None
        self.before_stop: Callable[[], None] = lambda: None
        self.has_stopped = False
        self._error: BaseException | None = None
        usual = VIRTUAL_PATIENCE if connection.virtual else PATIENCE
        self.watchdog = Watchdog(patience or usual, self._rescue)

        if not isinstance(calibration, Calibration):
            calibration = find_calibration(connection.driver, self.robot, calibration, connection.joint_offsets)
        self.calibration = calibration
        self._servos = servos = Servos(connection.driver, calibration, wide)
        self._sensors = connection.open_sensors((calibration.duck or connection).imu_upside_down, imu_calibration)
        self._survey = readiness.survey(servos, self._sensors)
        self.voltage = max(float(np.median(self._survey.voltage)), 0.1)
        self.voltage_limits = servos.register(reg.MAX_VOLTAGE_LIMIT) / 10
        self._tunings = [tuning_for(*pair) for pair in zip(self.settings, servos.found, strict=True)]
        self.guard = None
        if self.robot.kind == "arm":
            self.guard = Guard(
                self.robot,
                table_height=table_height,
                allow_table=allow_table,
                voltage=self.voltage,
                settings=self.settings,
                payload=payload,
            )
        self.limiter = Limits(calibration, None if dry_run else self.guard)
        self.drive = ControlCycle(servos, self._sensors, self._monitors(payload), rate)
        self.drive.before_tick = self._heed_signals_and_disk

    def _monitors(self, payload: float) -> Monitors:
        period = 1 / (self.rate * reads_per_tick(self.rate))
        self._thresholds = Thresholds.of(self._servos, self.voltage)
        return Monitors(
            ServoMonitor(self.robot, self._thresholds),
            BodyMonitor(self.robot, period, self.messages.warn),
            Effort(self._servos, self.settings, self.voltage, period, payload),
            ResetMonitor(self._servos, self._tunings),
        )

    @property
    def was_limp(self) -> bool:
        return not self._servos.was_powered.any()

    @property
    def stands(self) -> bool:
        return self.robot.kind == "legged" and not self.on_stand

    @property
    def state(self) -> State:
        return self.drive.state

    @property
    def reading(self) -> Reading:
        return self.drive.reading

    @property
    def target(self) -> Array:
        """The last goal that was sent."""
        return self.drive.target.copy()

    @property
    def limits(self) -> Array:
        return self.limiter.range

    @property
    def recorder(self) -> Recorder | None:
        """Its owner closes it, after the session."""
        return self.drive.recorder

    @recorder.setter
    def recorder(self, recorder: Recorder | None) -> None:
        self.drive.recorder = recorder

    def __enter__(self) -> Self:
        for warning in self.calibration.warnings:
            self.messages.warn(warning)
        self.messages.flush()
        try:
            if not self.dry_run:
                readiness.require_own_ids(self._servos)
                readiness.require_ready(self._servos, self._survey, self._thresholds)
        except Stop as refusal:
            self._end(refusal)
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        ended_before = self.reason is not None
        try:
            with self.watchdog:
                self._end(error)
        finally:
            self.watchdog.stop()
            self.messages.flush()
        if error is None and not ended_before and self._error:
            raise self._error

    def arm(self) -> None:
        """Apply the settings and take charge of every servo where it is. Arming twice does nothing."""
        if self.watchdog.is_running or self.reason:
            return
        drive, servos = self.drive, self._servos
        if not self.dry_run:  # The user may have taken a while to say yes.
            readiness.require_ready(servos, readiness.survey(servos, self._sensors), self._thresholds)
        self._rest = self.robot.rest.clip(*self.calibration.travel.T)
        self.watchdog.start()
        with self._in_control():
            if self.dry_run:
                drive.raises = lambda stop: stop.reason in (Reason.STALE, Reason.IMU)
                drive.begin(servos.read_every_joint().position)
                return
            goals = self.calibration.to_radians(arming.arm(servos, range(len(servos.ids)), self._tunings))
            self._rest = goals if self.was_limp else self._rest
            drive.armed = True
            drive.begin(goals)

    def ease_to(self, pose: ArrayLike, speed: float = EASING_SPEED) -> State:
        """Move smoothly to `pose`, or as near to it as is safe, by a clear route."""
        with self._in_control():
            route = self.limiter.route(self.target, self.limiter.nearest(self.limiter.checked(pose)))
            if route is None:
                raise Stop(Reason.REFUSED, "there is no clear way to the next pose.\nStart with the arm folded.")
            for waypoint in route:
                self.drive.ease(waypoint, speed)
            return self.state

    def start_at(self, pose: ArrayLike, speed: float = EASING_SPEED) -> None:
        """Ease to `pose` and settle there."""
        with self._in_control():
            if not self.dry_run:
                self.enter_phase(Phase.EASING)
                self.ease_to(pose, speed)
                self.drive.hold(SETTLING_TIME)
            self.enter_phase(Phase.WAITING)

    def step(self, target: ArrayLike, max_speed: float | None = None) -> State:
        """Send what is safe of `target`, wait for the next deadline, and return the new state.

        `max_speed` is in rad/s; `math.inf` makes a true step.
        """
        with self._in_control():
            drive, effort = self.drive, self.drive.monitors.effort
            wanted = self.limiter.checked(target)
            if effort.grips:
                wanted = effort.with_limited_grip(wanted, drive.reading.position)
            max_step = (max_speed or MAX_SPEED) * drive.period
            drive.tick(self.limiter.next_target(wanted, drive.target, drive.reading, max_step))
            return drive.state

    def enter_phase(self, phase: Phase) -> None:
        if self.recorder:
            self.recorder.phase = phase

    @contextmanager
    def _in_control(self) -> Iterator[None]:
        """The stop comes before the caller hears of it, so that catching the error cannot skip it."""
        with self.watchdog:
            if self.reason or not self.watchdog.is_running:
                raise self._error or InputError("the robot is not armed.\nCall reset() before the first step.")
            try:
                yield
            except BaseException as error:
                self._end(error)
                if self._error is error:
                    raise
                raise self._error or error from None

    def _heed_signals_and_disk(self) -> None:
        if self.watchdog.signals:
            raise self.watchdog.interruption()
        if self.drive.recorder and self.drive.recorder.error:
            raise disk_stop(self.drive.recorder.error)

    def _rescue(self) -> None:
        """On the watchdog's thread, while the driving one is busy with code of its own."""
        if self.reason:
            return
        advice = "Find what hangs in the policy or callback. If it is merely slow, allow it more patience."
        hang = Stop(Reason.HUNG, f"no new target came for {self.watchdog.patience:g} s.\n{advice}")
        error = self.watchdog.interruption() if self.watchdog.signals else hang
        self._end(error)
        if self.watchdog.signals:
            self.watchdog.wake(error)
        self.on_hang(error)

    def _end(self, error: BaseException | None) -> None:
        if self.reason:
            return
        self._error = error
        self.reason, self.message = cause_of(error)
        self.has_stopped = self.watchdog.is_running
        try:
            self.before_stop()
        finally:
            if self.has_stopped and not self.dry_run:
                self._park(self.reason)
            self.watchdog.stand_down()

    def _park(self, reason: Reason) -> None:
        if self.recorder:
            self.recorder.event(self.message or reason)
        self.enter_phase(Phase.PARKING)
        parking = Parking(self.drive, self.limiter, self._tunings, self._rest, self.stands, self.messages.say)
        self.outcome = parking.run(reason, self.watchdog.signals)
        for stop in parking.later_stops:
            if self.reason is Reason.FINISHED or (self.reason, stop.reason) == (Reason.STALE, Reason.BROWNOUT):
                self._error, self.reason, self.message = stop, stop.reason, stop.message
            elif stop.reason is not self.reason:
                self.messages.warn(f"While stopping: {stop.message}")
        if self._error is None and self.watchdog.signals:
            self._error = self.watchdog.interruption()
            self.reason, self.message = cause_of(self._error)
