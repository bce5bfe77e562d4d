"""The steps of one tick: write and record, wait, read and watch."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from robot_bridge.bus.errors import UnpluggedError
from robot_bridge.logs.recorder import Recorder
from robot_bridge.logs.recording import Phase
from robot_bridge.robot.sensors import SensorReading, Sensors
from robot_bridge.robot.state import State
from robot_bridge.runtime.clock import Ticker
from robot_bridge.runtime.safety.blocked import BlockMonitor
from robot_bridge.runtime.safety.monitors import BodyMonitor, ServoMonitor
from robot_bridge.runtime.safety.overload_timer import OverloadTimers
from robot_bridge.runtime.safety.restarts import RestartMonitor
from robot_bridge.runtime.safety.stops import ENDINGS, Reason, Stop
from robot_bridge.runtime.servos import Reading, Servos
from robot_bridge.types import Array

SLOWEST_READ_RATE = 25.0
UNHEARD_TRAVEL = 0.2  # rad
STEPPING_SPEED = 0.1  # rad/s, as the mean over a walker's joints
STRIDE_TIME = 0.6  # s
NO_SENSORS = SensorReading(None, None, None, None, 0.0)


def reads_per_tick(rate: float) -> int:
    """A slow policy must not slow the monitors."""
    return math.ceil(SLOWEST_READ_RATE / rate)


@dataclass
class Monitors:
    """All that watch a session's readings."""

    servos: ServoMonitor
    body: BodyMonitor
    blocks: BlockMonitor
    restarts: RestartMonitor
    overload_timers: OverloadTimers


class Supervisor(Protocol):
    """Whoever is in charge of a control cycle: the session, and then its stop."""

    def before_write(self) -> None:
        """May raise, to end the motion between two packets."""

    def after_read(self) -> None:
        """The cycle has a new state, which no monitor objected to."""

    def heeds(self, stop: Stop) -> bool:
        """Whether a monitor's `stop` is to be raised."""


class ControlCycle:
    """Sends what it is given; limits are its callers' concern.

    Attributes:
        reading: The servos' last.
        state: The same, with the other sensors', as a policy sees it.
        target: What was sent last, in rad.
        written_at: When, in s.
        recent_targets: Those of about a walker's last stride.
        is_answered: Whether a target has been sent since the last reading.
    """

    def __init__(
        self, servos: Servos, sensors: Sensors | None, monitors: Monitors, rate: float, supervisor: Supervisor
    ) -> None:
        self.servos, self.monitors, self.period = servos, monitors, 1 / rate
        self.recorder: Recorder | None = None
        self.command: Array | None = None
        self.armed = False
        self._supervisor, self._sensors, self._transport = supervisor, sensors, servos.bus.transport
        self._reads = reads_per_tick(rate)
        self.ticker = Ticker(self._transport, rate * self._reads)
        self._take(servos.read_every_joint())
        self.target, self.written_at = self.reading.position, -math.inf
        self.recent_targets: deque[Array] = deque(maxlen=math.ceil(STRIDE_TIME * rate))
        self._surely_heard = self.target
        self._seen_while_arming: list[Stop] = []

    def hand_over(self, supervisor: Supervisor) -> None:
        """Put another in charge from now on."""
        self._supervisor = supervisor

    def enter_phase(self, phase: Phase) -> Phase:
        """Mark the recording's rows from now on. Returns the phase before."""
        if self.recorder is None:
            return phase
        before, self.recorder.phase = self.recorder.phase, phase
        return before

    def read_unwatched(self) -> State:
        """Read a robot that is not in our charge, so that no rule applies."""
        self._take(self.servos.read_every_joint())
        return self.state

    def watch_arming(self) -> None:
        """Read the robot between two steps of arming. Half-armed, it cannot be parked, so `begin` raises the stop."""
        self._seen_while_arming += self._read_and_check(self._transport.now())

    def begin(self, target: Array, armed: bool) -> None:
        """Start the clock, with the servos holding `target` if they are `armed`."""
        self.target, self._surely_heard, self.armed = target, target, armed
        if armed:  # Arming takes long enough for a brown-out, which the first goal would hide.
            self._take(self.servos.read_every_joint())  # Outlasts a brief one that is still under way.
            self._raise_gravest([*self.monitors.restarts.audit_all(), *self._seen_while_arming])
        self.ticker.restart()
        self._take(self.servos.read_every_joint())

    def rearmed(self, target: Array, joints: list[int]) -> None:
        """These joints were armed anew, and hold their part of `target`."""
        self.target, self._surely_heard = target, self._surely_heard.copy()
        self._surely_heard[joints] = target[joints]

    def resume(self) -> None:
        """Go on after a pause, in which a servo could have restarted unseen."""
        if self.armed:
            self._raise_gravest([*self.monitors.restarts.audit_all()])
        self.ticker.resume()
        self.read()

    @property
    def has_unreachable(self) -> bool:
        """Whether some joint of an armed robot gets no goals for now."""
        return self.armed and len(self.servos.live) < len(self.target)

    @property
    def is_stepping(self) -> bool:
        """Whether a walker's joints move as they do in a stride."""
        return self.armed and bool(np.abs(self.reading.speed).mean() > STEPPING_SPEED)

    def as_reachable(self, target: Array) -> Array:
        """`target`, except that a joint which gets no goal keeps its last, so that it does not leap when it is back."""
        return np.where([joint in self.servos.live for joint in range(len(target))], target, self.target)

    def tick(self, target: Array) -> None:
        """Send `target`, and read the robot at the next deadline."""
        self.write(target)
        self.wait()

    def write(self, target: Array) -> None:
        """Send `target` in answer to the last reading, and record both."""
        self._supervisor.before_write()
        if self.armed and self.servos.robot.kind == "legged":
            target = self._near_the_last_heard(target)
        if self.has_unreachable:
            target = self.as_reachable(target)
        self.target, self.written_at = target, self._transport.now()
        self.recent_targets.append(target)
        try:
            self.servos.send(target)
        except UnpluggedError as error:
            raise Stop(Reason.STALE, str(error)) from None
        self._record()

    def keep_watch(self, after: float, kept: Callable[[float], Array], repeat: bool = True) -> None:
        """Read the robot if its target is `after` seconds old, and send what `kept` makes of that target.

        `kept` gets the seconds since the last reading. A target that it leaves alone is sent only with `repeat`.
        This is no new target, so it takes nothing from the next one's allowance of speed.
        """
        if self._transport.now() - (written_at := self.written_at) >= after:
            read_at = self.reading.t
            self.read()
            target = kept(self.reading.t - read_at)
            if repeat or (target != self.target).any():
                self.write(target)
                self.written_at = written_at

    def wait(self) -> None:
        """Sleep until the next tick's deadline, and read the robot."""
        for _ in range(self._reads):
            self.read(at_deadline=True)

    def read(self, at_deadline: bool = False) -> None:
        """Read the robot, now or at the next deadline. Raises Stop if a monitor objects."""
        monitors, now = self.monitors, self._transport.now()
        try:
            if self.armed:
                spare_time = self.ticker.next_deadline - now if at_deadline else math.inf
                self._raise_gravest([*monitors.restarts.audit(now, spare_time)])
            stops = self._read_and_check(self.ticker.wait() if at_deadline else self._transport.now())
            if self.armed:
                monitors.overload_timers.follow(self.reading, may_ease=not stops)
        except UnpluggedError as error:
            raise Stop(Reason.STALE, str(error)) from None
        self._raise_gravest(stops)
        self._supervisor.after_read()

    def check_at_rest(self) -> None:
        """Call this once the robot has settled in its start pose. Raises Stop."""
        monitors = self.monitors
        self._raise_gravest([*monitors.servos.check_at_rest(self.reading), *monitors.body.check_at_rest(self.sensed)])

    def _read_and_check(self, now: float) -> list[Stop]:
        monitors = self.monitors
        self._take(reading := self.servos.read(monitors.servos.on_the_brink(self.reading, now)))
        stops = [*monitors.servos.check(reading), *monitors.body.check(reading, self.sensed)]
        if self.armed:
            stops += monitors.restarts.check(reading, self.target)
            stops += monitors.blocks.check(reading, self.target)
        return stops

    def _near_the_last_heard(self, target: Array) -> Array:
        """A walker's silent servo still gets goals. If it hears none of them, it must not leap when it is back."""
        if self.reading.complete:
            self._surely_heard = self.target
            return target
        heard = self._surely_heard = np.where(self.reading.fresh, self.target, self._surely_heard)
        return np.where(self.reading.fresh, target, target.clip(heard - UNHEARD_TRAVEL, heard + UNHEARD_TRAVEL))

    def _raise_gravest(self, stops: list[Stop]) -> None:
        if stops and (heeded := [stop for stop in stops if self._supervisor.heeds(stop)]):
            raise max(heeded, key=lambda stop: ENDINGS[stop.reason])

    def _take(self, reading: Reading) -> None:
        self.reading = reading
        self.sensed = self._sensors.read(reading.t) if self._sensors else NO_SENSORS
        self.state = self.sensed.state(reading.t, reading.position.copy(), reading.speed.copy())
        self.state.duty = reading.duty.copy()
        self.is_answered = False

    def _record(self) -> None:
        was_answered, self.is_answered = self.is_answered, True
        if self.recorder is None or was_answered:
            return
        reading = self.reading  # Not the state, which the user's code may have changed.
        signals: dict[str, Any] = {
            "position": reading.position,
            "speed": reading.speed,
            "duty": reading.duty,
            "voltage": reading.voltage,
            "temperature": reading.temperature,
            "status": reading.status,
            "setpoint": reading.setpoint,
            "current": reading.current,
        }
        if not reading.complete:
            lost = np.where(reading.fresh, 0.0, np.nan)
            signals = {name: None if values is None else values + lost for name, values in signals.items()}
        state = self.sensed.state(reading.t, signals.pop("position"), signals.pop("speed"))
        goal = self.target if self.armed else None
        self.recorder.append(state, goal, self._transport.now(), powered=self.armed, command=self.command, **signals)
