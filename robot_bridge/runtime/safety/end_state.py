"""Asks the servos what state a stop has really left them in."""

from typing import NamedTuple

from robot_bridge.bus import registers as reg
from robot_bridge.bus.errors import BusError
from robot_bridge.runtime.safety.stops import Outcome, Reason, Stop, named
from robot_bridge.runtime.servos import Servos


class EndState(NamedTuple):
    """A robot's state after its stop, and what is wrong if that is not the state that was aimed at."""

    outcome: Outcome
    fault: Stop | None = None


def read_end_state(servos: Servos, aimed_at: Outcome) -> EndState:
    """The robot is `holding` if any servo has its torque on, and `limp` only if all of them say that theirs is off."""
    try:
        replies = servos.bus.gather(servos.ids, reg.TORQUE_ENABLE.address, 1)
        if 0 < len(replies) < len(servos.ids):  # Waiting for the silent ones has made the answers old.
            replies |= servos.bus.gather(list(replies), reg.TORQUE_ENABLE.address, 1)
    except BusError:  # The adapter has gone, and the servos carry on as they were last told.
        if not servos.unconfirmed:
            return EndState(aimed_at)
        joints = [servos.ids.index(servo) for servo in servos.unconfirmed]
        return EndState(Outcome.UNKNOWN, _unconfirmed(servos, joints))
    torques = {joint: replies[servo].payload[0] for joint, servo in enumerate(servos.ids) if servo in replies}
    powered, limp = ([joint for joint, torque in torques.items() if bool(torque) is on] for on in (True, False))
    silent = [joint for joint in range(len(servos.ids)) if joint not in torques]
    outcome = Outcome.HOLDING if powered else Outcome.UNKNOWN if silent else Outcome.LIMP

    def faulty(reason: Reason, joints: list[int], what: str) -> EndState:
        return EndState(outcome, Stop(reason, f"{named(servos.robot, joints)} {what}"))

    if aimed_at is Outcome.LIMP and (powered or silent):
        return EndState(outcome, _unconfirmed(servos, powered + silent))
    if aimed_at is Outcome.HOLDING and limp:
        return faulty(Reason.BROWNOUT, limp, "has no torque, so it may sink.\nSupport the robot, and check its supply.")
    if outcome is Outcome.UNKNOWN:
        return faulty(Reason.STALE, silent, "does not answer, and may be holding or limp.\nCheck its power and cables.")
    return EndState(outcome)


def _unconfirmed(servos: Servos, joints: list[int]) -> Stop:
    advice = "Support the robot, and turn its power off."
    return Stop(Reason.STALE, f"{named(servos.robot, joints)} did not confirm that its torque is off.\n{advice}")
