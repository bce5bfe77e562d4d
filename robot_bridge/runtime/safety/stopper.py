"""Ends a session once, whatever the cause, and tells the owner and the listeners."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field

from robot_bridge.motion.limiter import Limiter
from robot_bridge.runtime.control_cycle import ControlCycle
from robot_bridge.runtime.listener import Listeners
from robot_bridge.runtime.messages import Messages
from robot_bridge.runtime.safety.parking import Parking, ParkingPlace
from robot_bridge.runtime.safety.session_end import SessionEnd
from robot_bridge.runtime.safety.stops import Outcome, internal_stop
from robot_bridge.runtime.safety.watchdog import Watchdog, long_move


@dataclass
class Stopper:
    """Every stop of a session goes through here.

    Attributes:
        place: Gives where the robot is to end, which is known only once it is armed.
        dry_run: Whether nothing was ever written to the servos.
        end: Filled in by the stop.
    """

    cycle: ControlCycle
    limiter: Limiter
    watchdog: Watchdog
    listeners: Listeners
    messages: Messages
    place: Callable[[], ParkingPlace]
    dry_run: bool
    end: SessionEnd = field(default_factory=SessionEnd)

    def stop(self, error: BaseException | None) -> None:
        """Bring the robot to its safe state, with the bus held. None is a normal end."""
        end = self.end
        if end.reason:
            return
        end.blame(error)
        end.was_armed = self.watchdog.is_running
        self.listeners.tell_while_stopping("on_stop", end.reason)
        try:
            if end.was_armed and not self.dry_run:
                end.outcome = Outcome.UNKNOWN
                with long_move():
                    self._park()
        except Exception as fault:
            end.add(internal_stop(fault), self.messages.warn)
        finally:
            self.watchdog.stand_down()

    def attend(self, attend: Callable[[float], None], away: float) -> None:
        """Call `attend(away)` while the driving thread is busy with code of its own, and stop for what it raises."""
        if self.end.reason:
            return
        try:
            attend(away)
        except BaseException as error:
            self.stop(error)
            if self.watchdog.signals:
                self.watchdog.pass_on_signal(error)
            self.listeners.tell_while_stopping("on_hang", error)

    def _park(self) -> None:
        cycle, end, servos = self.cycle, self.end, self.cycle.servos

        def tell_of_tick() -> None:
            self.listeners.tell_while_stopping("on_tick", cycle.state, cycle.target.copy())

        if cycle.recorder:
            cycle.recorder.event(end.message or str(end.reason))
        parking = Parking(cycle, self.limiter, self.place(), self.messages, tell_of_tick)
        end.park(parking, servos, self.watchdog.signals, self.messages.warn)
        if end.outcome is not Outcome.LIMP:
            state = "is holding its pose" if end.outcome is Outcome.HOLDING else "may still have its torque on"
            advice = f"To make it limp, support it and run: {servos.command('release')}"
            self.messages.say(f"The {servos.robot.title} {state}. {advice}", logging.WARNING)
        if end.error is None and self.watchdog.signals:
            end.blame(self.watchdog.interruption())
