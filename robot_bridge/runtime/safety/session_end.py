"""How a session ended: why, and in what state it left the robot."""

from collections.abc import Callable
from dataclasses import dataclass

from robot_bridge.runtime.safety.end_state import read_end_state
from robot_bridge.runtime.safety.parking import Parking
from robot_bridge.runtime.safety.stops import Outcome, Reason, Stop, cause_of, internal_stop
from robot_bridge.runtime.servos import Servos


@dataclass
class SessionEnd:
    """Filled in as a session ends.

    Attributes:
        reason: Why it did, or None while it goes on.
        message: What happened and what to do. Empty if it finished.
        error: What its later calls raise.
        outcome: The robot's state.
        was_armed: Whether the robot had been taken in charge by then.
    """

    reason: Reason | None = None
    message: str = ""
    error: BaseException | None = None
    outcome: Outcome = Outcome.UNTOUCHED
    was_armed: bool = False

    def blame(self, error: BaseException | None) -> None:
        """Make `error` the cause. None is a normal end."""
        self.error = error
        self.reason, self.message = cause_of(error)

    def park(self, parking: Parking, servos: Servos, signals: list[str], warn: Callable[[str], None]) -> None:
        """Run `parking`, and whatever goes wrong in it, find the state that the servos are really in."""
        try:
            aimed_at = parking.run(self.reason or Reason.FINISHED, signals)
        except BaseException as error:  # The servos keep their last goals.
            parking.later_stops.append(internal_stop(error))
            aimed_at = Outcome.HOLDING
        self.outcome, fault = read_end_state(servos, aimed_at)
        for stop in [*parking.later_stops, *([fault] if fault else [])]:
            self.add(stop, warn)

    def add(self, stop: Stop, warn: Callable[[str], None]) -> None:
        """Something else went wrong. It is the cause if there was none or if it explains the first, else a warning."""
        if self.reason is Reason.FINISHED or (self.reason, stop.reason) == (Reason.STALE, Reason.BROWNOUT):
            self.blame(stop)
        elif stop.reason is not self.reason:
            warn(f"While stopping: {stop.message}")
