"""Which reasons to stop were truly there. The figures are docs/safety.md's, with some room on either side."""

import math
from typing import NamedTuple

import numpy as np

from robot_bridge.profile.variants import find_variant
from robot_bridge.types import Array
from tools.soaking.attempts import Attempt
from tools.soaking.history import History, change_over, lately, throughout

HOT = 65.0  # °C
TIPPED, FALLEN = math.radians(50), math.radians(60)
HEAVY_LOSS = 0.2  # A share of replies whose loss may look like silence.
FLAT_PACK, LOWEST_SUPPLY, DEEPEST_SAG = 6.4, 4.3, 0.75  # V, V, and a share of the starting voltage
FLAT_THREE_CELLS = 8.45, 9.15  # V at the start. Neither two cells nor a mains supply give that.
OVERVOLTAGE = 1.25  # Times the servos' rated voltage.
PATIENCE = 1.0  # Seconds without a target.
STALLING_DUTY = 0.7  # A joint that stands still at this is too weak for its load.
AT_STOP = 0.02  # rad
TOUCHING = 0.0005  # m


class Cause(NamedTuple):
    """For each sample, whether a host `may` give this reason for stopping, and whether it `must` have stopped."""

    may: Array
    must: Array


def at_stop(history: History) -> Array:
    """Shape (samples, joints): where a joint is at a hard stop, or a jaw at an object."""
    return (history.angle < history.low_stop + AT_STOP) | (history.angle > history.high_stop - AT_STOP)


def obstructed(attempt: Attempt) -> Array:
    """Shape (samples, joints): where a joint is held, is at a stop, or belongs to an arm that touches something."""
    history = attempt.history
    return history.held | at_stop(history) | (attempt.poses.gaps.min(axis=1) < TOUCHING)[:, None]


def true_causes(attempt: Attempt) -> dict[str, Cause]:
    """By the `stop_reason` that each calls for."""
    history = attempt.history
    since_mishap = history.time - attempt.mishap_time
    stalled = (attempt.command.mishap == "stall") & (since_mishap > 0) & (since_mishap < attempt.command.stall)

    def plain(flags: Array, seconds: float) -> Array:
        """Where a flag has stood for `seconds` on the robot or on any one joint, while the host was reading."""
        return throughout(flags.reshape(len(stalled), -1) & ~stalled[:, None], seconds).any(axis=1)

    unheard = history.deaf | history.blind
    driven = history.goals_written > 0  # A lapse that is over before then has left nothing to stop.
    restarted = (history.restarts & lately(history.powered, 0.04)).any(axis=1) & driven
    hottest = history.temperature.max(axis=1)
    too_high = history.voltage > OVERVOLTAGE * find_variant(attempt.params.variant).rated_voltage
    flat = FLAT_PACK if attempt.robot.kind == "legged" else max(LOWEST_SUPPLY, DEEPEST_SAG * history.voltage[0])
    is_flat_pack = FLAT_THREE_CELLS[0] < history.voltage[0] < FLAT_THREE_CELLS[1]
    too_weak = (np.abs(history.duty) > STALLING_DUTY) & (np.abs(change_over(history.angle, 0.2)) < AT_STOP)
    blocked = (obstructed(attempt) | too_weak)[:, ~attempt.robot.is_gripper].any(axis=1)
    causes = {
        "stale": Cause((unheard | (history.garbled > HEAVY_LOSS)).any(axis=1), plain(unheard & driven[:, None], 0.4)),
        "brownout": Cause(history.restarts.any(axis=1), plain(restarted.cumsum() > 0, 0.5)),
        "overheat": Cause(hottest >= HOT - 1, plain(history.temperature >= HOT + 1, 0.7)),
        "overvoltage": Cause(too_high, plain(too_high, 0.7)),
        "flat_battery": Cause((history.voltage < flat + 0.1) | is_flat_pack, plain(history.voltage < flat - 0.3, 1.4)),
        "blocked": Cause(blocked, np.zeros_like(blocked)),  # When it must stop is the rule against pushing.
        "imu": Cause(history.imu_dead, plain(history.imu_dead & driven, 0.4)),
        "fallen": Cause(history.tilt > TIPPED - 0.1, plain((history.tilt > FALLEN + 0.1) & ~history.imu_dead, 0.3)),
    }
    return causes | _mishaps(attempt)


def _mishaps(attempt: Attempt) -> dict[str, Cause]:
    command, since = attempt.command, attempt.history.time - attempt.mishap_time
    if command.mishap is None:
        return {}
    if command.mishap == "stall":  # A walker cannot wait as long as an arm.
        may_stop = attempt.stands or command.stall > PATIENCE - 0.1
        return {"hung": Cause((since >= 0) & may_stop, (since > PATIENCE) & (command.stall > PATIENCE + 0.2))}
    return {"interrupted" if command.mishap == "interrupt" else "policy_fault": Cause(since > -0.02, since > 0.02)}
