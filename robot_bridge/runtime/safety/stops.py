"""Why a robot stops, and how each cause ends."""

import traceback
from collections.abc import Sequence
from enum import IntEnum, StrEnum, auto

import numpy as np

from robot_bridge.bus.errors import BusError, NoReplyError, UnpluggedError
from robot_bridge.errors import BridgeError, Interrupted, SafetyError
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array


class Reason(StrEnum):
    """Why a session ended. docs/safety.md says what each means."""

    FINISHED = "finished"
    REFUSED = "refused"
    INTERRUPTED = "interrupted"
    POLICY_FAULT = "policy_fault"
    HUNG = "hung"
    RECORDING = "recording"
    BLOCKED = "blocked"
    OVERHEAT = "overheat"
    FLAT_BATTERY = "flat_battery"
    OVERVOLTAGE = "overvoltage"
    STALE = "stale"
    BROWNOUT = "brownout"
    RUNAWAY = "runaway"
    IMU = "imu"
    FALLEN = "fallen"
    INTERNAL_ERROR = "internal_error"

    @property
    def exit_status(self) -> int:
        """That of a command which ended so."""
        statuses = {Reason.FINISHED: 0, Reason.INTERRUPTED: Interrupted.exit_status}
        return statuses.get(self, SafetyError.exit_status)


class Outcome(StrEnum):
    """The state that a session left its robot in."""

    UNTOUCHED = "untouched"
    LIMP = "limp"
    HOLDING = "holding"
    UNKNOWN = "unknown"


class Ending(IntEnum):
    """In rising order of urgency: a stop under way gives way only to a later one."""

    PARK = auto()  # An arm eases to rest and goes limp. A standing robot eases home and holds.
    POWER_DOWN = auto()  # An arm parks quickly and a standing robot sits down. Both go limp.
    HOLD = auto()  # An arm stays where it is. A standing robot holds home.
    RELIEVE = auto()  # Stop pushing, and hold.
    GO_LIMP = auto()


ENDINGS = dict.fromkeys(Reason, Ending.PARK) | {
    Reason.BLOCKED: Ending.RELIEVE,
    Reason.RUNAWAY: Ending.RELIEVE,
    Reason.OVERHEAT: Ending.POWER_DOWN,
    Reason.FLAT_BATTERY: Ending.POWER_DOWN,
    Reason.OVERVOLTAGE: Ending.POWER_DOWN,
    Reason.STALE: Ending.HOLD,
    Reason.BROWNOUT: Ending.HOLD,
    Reason.IMU: Ending.HOLD,
    Reason.FALLEN: Ending.GO_LIMP,
}


class Stop(SafetyError):
    """A safety rule ended the motion, or would not let it start."""

    reason: Reason

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message


def internal_stop(error: BaseException) -> Stop:
    """For a fault in this program that broke off a stop."""
    advice = "Please report this as a fault of robot-bridge."
    return Stop(Reason.INTERNAL_ERROR, f"the stop was broken off by {_described(error)}.\n{advice}")


def disk_stop(error: str) -> Stop:
    """For a recording that cannot be written."""
    return Stop(Reason.RECORDING, f"{error}.\nFree some space, or record elsewhere.")


def cause_of(error: BaseException | None) -> tuple[Reason, str]:
    """The reason and message for whatever ended a session's block."""
    if error is None or isinstance(error, SystemExit | GeneratorExit):
        return Reason.FINISHED, ""
    if isinstance(error, Stop):
        return error.reason, error.message
    if isinstance(error, KeyboardInterrupt):
        return Reason.INTERRUPTED, str(error) or "interrupted."
    if isinstance(error, BusError):
        return Reason.STALE if isinstance(error, NoReplyError | UnpluggedError) else Reason.REFUSED, str(error)
    if isinstance(error, BridgeError):
        return Reason.POLICY_FAULT, str(error)
    return Reason.POLICY_FAULT, f"the policy or callback raised {_described(error)}."


def _described(error: BaseException) -> str:
    place = "".join(f", at {frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)[-1:])
    return f"{type(error).__name__}: {error}{place}"


def named(robot: Robot, joints: Sequence[int] | Array) -> str:
    """Joints for a message, chosen by index or by mask."""
    chosen = [robot.joints[index] for index in np.arange(len(robot.joints))[joints]]
    if len(chosen) == len(robot.joints) > 1:
        return "every servo"
    return ", ".join(f"{joint.name} (ID {joint.id})" for joint in chosen)
