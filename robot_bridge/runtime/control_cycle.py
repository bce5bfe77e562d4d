"""One tick of an armed robot: write, record, wait, read, watch."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from robot_bridge.bus.errors import UnpluggedError
from robot_bridge.logs.recorder import Recorder
from robot_bridge.motion.config import MAX_SPEED
from robot_bridge.robot.sensors import SensorReading, Sensors
from robot_bridge.robot.state import State
from robot_bridge.runtime.clock import Ticker
from robot_bridge.runtime.safety.blocking import Effort
from robot_bridge.runtime.safety.monitors import BodyMonitor, ServoMonitor
from robot_bridge.runtime.safety.restarts import ResetMonitor
from robot_bridge.runtime.safety.stops import ENDINGS, Reason, Stop
from robot_bridge.runtime.servos import Reading, Servos
from robot_bridge.types import Array

SLOWEST_READ_RATE = 25.0
NO_SENSORS = SensorReading(None, None, None, None, 0.0)
SMOOTHSTEP_PEAK = 1.5  # Its top speed over its mean speed.


def reads_per_tick(rate: float) -> int:
    """A slow policy must not slow the monitors."""
    return math.ceil(SLOWEST_READ_RATE / rate)


@dataclass
class Monitors:
    servos: ServoMonitor
    body: BodyMonitor
    effort: Effort
    resets: ResetMonitor


class ControlCycle:
    """Sends what it is given; limits are its callers' concern. `raises` says which stops may end a tick."""

    def __init__(self, servos: Servos, sensors: Sensors | None, monitors: Monitors, rate: float) -> None:
        self.servos, self.monitors = servos, monitors
        self.period = 1 / rate
        self.recorder: Recorder | None = None
        self.command: Array | None = None
        self.raises: Callable[[Stop], bool] = lambda stop: True
        self.before_tick: Callable[[], None] = lambda: None
        self.after_tick: Callable[[], None] = lambda: None
        self.armed = False
        self._sensors, self._transport = sensors, servos.bus.transport
        self._reads = reads_per_tick(rate)
        self.ticker = Ticker(self._transport, rate * self._reads)
        self._take(servos.read_every_joint())
        self.target = self.reading.position

    def begin(self, target: Array) -> None:
        """Start the clock, with the servos holding `target`."""
        self.target = target
        if self.armed:  # Arming takes long enough for a brown-out, which the first goal would hide.
            self._take(self.servos.read_every_joint())  # Outlasts a brief one that is still under way.
            self._raise_gravest([*self.monitors.resets.audit_all()])
        self.ticker.restart()
        self._take(self.servos.read_every_joint())

    def tick(self, target: Array) -> None:
        self.before_tick()
        if self.armed and len(live := self.servos.live) < len(target):
            # A joint that gets no goal keeps its last, so that it does not leap when it is back.
            target = np.where([joint in live for joint in range(len(target))], target, self.target)
        try:
            self.target = target
            self.servos.send(target)
            self._record()
            for _ in range(self._reads):
                self._wait_and_watch()
        except UnpluggedError as error:
            raise Stop(Reason.STALE, str(error)) from None
        self.after_tick()

    def ease(self, goal: Array, speed: float, shortest: float = 0.0) -> None:
        """A straight move that starts and ends at rest, with no joint's target faster than `speed`."""
        start, effort = self.target, self.monitors.effort
        stride = MAX_SPEED * self.period  # Only a jaw that takes up or loses its grip would go further.
        ticks = math.ceil(max(SMOOTHSTEP_PEAK * np.abs(goal - start).max() / speed, shortest) / self.period)
        for share in np.arange(1, ticks + 1) / ticks:
            on_the_way = start + (goal - start) * share**2 * (3 - 2 * share)
            target = effort.with_limited_grip(on_the_way, self.reading.position)
            self.tick(target.clip(self.target - stride, self.target + stride))

    def hold(self, seconds: float) -> None:
        self.ease(self.target, 1.0, seconds)

    def _wait_and_watch(self) -> None:
        monitors, ticker, now = self.monitors, self.ticker, self._transport.now()
        if self.armed:
            self._raise_gravest([*monitors.resets.audit(now, ticker.next_deadline - now)])
        reading = self.servos.read(monitors.servos.on_the_brink(self.reading, ticker.wait()))
        self._take(reading)
        stops = [*monitors.servos.check(reading), *monitors.body.check(reading, self.sensed)]
        if self.armed:
            stops += monitors.resets.check(reading, self.target)
            stops += monitors.effort.check(reading, self.target)
        self._raise_gravest(stops)

    def _raise_gravest(self, stops: list[Stop]) -> None:
        if stops and (heeded := [stop for stop in stops if self.raises(stop)]):
            raise max(heeded, key=lambda stop: ENDINGS[stop.reason])

    def _take(self, reading: Reading) -> None:
        self.reading = reading
        self.sensed = self._sensors.read(reading.t) if self._sensors else NO_SENSORS
        self.state = State(reading.t, reading.position.copy(), reading.speed.copy(), *self.sensed[:4])
        self._is_recorded = False

    def _record(self) -> None:
        if self.recorder is None or self._is_recorded:
            return
        self._is_recorded = True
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
        state = State(reading.t, signals.pop("position"), signals.pop("speed"), *self.sensed[:4])
        goal = self.target if self.armed else None
        self.recorder.append(state, goal, self._transport.now(), powered=self.armed, command=self.command, **signals)
