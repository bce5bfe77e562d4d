"""Why a robot stops, and how each cause ends."""

import math
import traceback
from collections.abc import Sequence
from enum import IntEnum, StrEnum, auto
from typing import Any

import numpy as np

from robot_bridge.bus.errors import BusError, NoReplyError, UnpluggedError
from robot_bridge.errors import BridgeError, InputError, SafetyError
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array


class Reason(StrEnum):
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


class Ending(IntEnum):
    """In rising order of urgency: a stop under way gives way only to a later one."""

    PARK = auto()  # An arm eases to rest and goes limp. A standing robot eases home and holds.
    POWER_DOWN = auto()  # An arm parks quickly and a standing robot crouches. Both go limp.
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

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or another signal ended the motion. From `run`, `result` is its RunResult."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


def disk_stop(error: str) -> Stop:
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
    place = "".join(f", at {frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)[-1:])
    return Reason.POLICY_FAULT, f"the policy or callback raised {type(error).__name__}: {error}{place}."


def require_positive(**options: float | None) -> None:
    for name, value in options.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{name.replace('_', ' ')} cannot be {value}.\nGive a number above 0.")


def named(robot: Robot, joints: Sequence[int] | Array) -> str:
    """Joints for a message, chosen by index or by mask."""
    chosen = [robot.joints[index] for index in np.arange(len(robot.joints))[joints]]
    if len(chosen) == len(robot.joints) > 1:
        return "every servo"
    return ", ".join(f"{joint.name} (ID {joint.id})" for joint in chosen)
