"""Tells when a joint pushes hard without moving, on a real robot or a batch of simulated ones.

Heat goes with the square of the motor's voltage, which is duty times supply. So efforts here are in volts, and the same
rule fits a 5 V arm that needs 40 % duty to hold itself out and a 12 V one for which that is far too much.
"""

from typing import NamedTuple

import numpy as np

from robot_bridge.motion.clearance import SPINNING_BOUND
from robot_bridge.motion.grip import STILL
from robot_bridge.motion.kinematics import kinematics_of
from robot_bridge.motion.limiter import Limiter
from robot_bridge.types import Array


class Rule(NamedTuple):
    """What counts as blocked for one kind of robot."""

    hard_volts: float
    one_way_time: float  # s of pushing one way
    to_and_fro_time: float  # s of pushing one way and then the other


RULES = {"arm": Rule(2.6, 0.3, 2.0), "legged": Rule(4.2, 0.5, 0.8), "bench": Rule(6.0, 0.5, 2.0)}
HARD_DUTY = 0.35  # At the least: a 12 V servo's windings take more volts for the same heat.
OF_DUTY_CAP = 0.78  # Below the firmware's overload trip.
FORGETTING = 0.25  # s of to-and-fro pushing that a second of ease undoes
LOADED_TIME = 0.6  # s, for a joint that also carries the arm
STRAINING_TIME = 3.0  # s, for one that pushes only somewhat harder than the arm's weight explains
# Volts on the motor for each N m of the arm's weight.
MOST_VOLTS_PER_NM = 3.5  # A weak servo's, with room for friction and an undeclared camera.
LIFTING_VOLTS_PER_NM, WEAKEST_VOLTS_PER_NM = 3.0, 3.6  # Of nine servos in ten, and of all, as a lift comes to rest.
HOLDING_VOLTS_PER_NM = 2.0  # A typical servo's, with friction helping.
FRICTION_VOLTS, RELIEF_VOLTS = 0.3, 0.8
UNANSWERED_DUTY = 0.1  # Added since a joint last moved. A free one would have followed.


class BlockDetector:
    """Watches the joints of a batch of robots, other than their grippers. All arrays are (robots, joints).

    Args:
        limiter: The robots', for their supplies, settings, payload and calibration.
    """

    def __init__(self, limiter: Limiter) -> None:
        servos, bounds = limiter.servos, limiter.calibration.zero_bounds
        self._servos, self._payload, self._rule = servos, limiter.safety.payload, RULES[servos.robot.kind]
        # An arm whose zeros are off may reach further out than it reads, and so weigh more on a joint.
        lean = np.where(bounds < SPINNING_BOUND, bounds, 0.0)
        self._zero_errors = np.outer([0, 1, -1] if lean.any() else [0], lean)[:, None]
        self._is_jaw = servos.robot.is_gripper
        self._saturated = OF_DUTY_CAP * servos.duty_cap
        self._hard = np.minimum(np.maximum(self._rule.hard_volts / servos.voltage, HARD_DUTY), self._saturated)
        self._watched_from = np.where(self._is_jaw, np.inf, self._hard)
        self._stood_at, self._moved_with, self._direction = np.zeros((3, *servos.shape))
        self._one_way, self._straining, self._in_all = np.zeros((3, *servos.shape))  # Seconds of pushing.
        self._none = np.zeros(servos.shape, bool)
        self._is_idle = True

    def reset(self, robots: Array | slice = slice(None)) -> None:
        """Forget the past of these robots, chosen by index or by mask, or else of all."""
        self._one_way[robots] = self._straining[robots] = self._in_all[robots] = 0.0

    def blocked(self, position: Array, duty: Array, seconds: float) -> Array:
        """Which joints are blocked, given readings of `position` in rad and `duty`, `seconds` after the last."""
        effort = np.abs(duty)
        pushing = effort >= self._watched_from
        if self._is_idle and not np.count_nonzero(pushing):
            return self._none
        afresh = (np.abs(position - self._stood_at) > STILL) | (self._in_all == 0)
        self._stood_at = np.where(afresh, position, self._stood_at)
        self._moved_with = np.where(self._in_all == 0, self._hard, np.where(afresh, effort, self._moved_with))
        goes_on, self._direction = ~afresh & (np.sign(duty) == self._direction), np.sign(duty)
        self._in_all = np.maximum(self._in_all * ~afresh + np.where(pushing, seconds, -FORGETTING * seconds), 0)
        self._is_idle = not np.count_nonzero(self._in_all)

        hard = straining = self._hard
        if self._in_all.max() > self._rule.one_way_time / 2:  # Gravity is too costly to work out for every push.
            hard, straining = self._thresholds(position, duty)
        self._one_way = (self._one_way * goes_on + seconds) * (pushing & (effort >= hard))
        self._straining = (self._straining * goes_on + seconds) * (pushing & (effort >= straining))
        patience = np.where(hard > self._hard, LOADED_TIME, self._rule.one_way_time)
        to_and_fro = (self._in_all >= self._rule.to_and_fro_time) & pushing & (effort >= hard)
        return np.asarray((self._one_way >= patience) | (self._straining >= STRAINING_TIME) | to_and_fro)

    def relieved(self, target: Array, position: Array, duty: Array, chosen: Array) -> Array:
        """`target`, with just enough error left to carry the load, on `chosen` joints and any others that strain."""
        weight = self._weight(position, duty) / self._servos.voltage
        straining = np.abs(duty) >= np.minimum(MOST_VOLTS_PER_NM * weight + self._hard / 2, self._saturated)
        if self._servos.robot.kind != "arm":  # Legs carry loads that the model cannot tell.
            straining = np.abs(duty) >= self._hard
        straining |= chosen | (self._in_all >= self._rule.to_and_fro_time)
        holding = HOLDING_VOLTS_PER_NM * weight if self._servos.robot.kind == "arm" else self._hard / 4
        light = self._servos.error_for(np.maximum(holding, RELIEF_VOLTS / self._servos.voltage))
        return np.where(straining & ~self._is_jaw, target.clip(position - light, position + light), target)

    def _thresholds(self, position: Array, duty: Array) -> tuple[Array, Array]:
        """The duties that the arm's weight cannot explain: surely, and most likely."""
        weight, voltage = self._weight(position, duty), self._servos.voltage
        surely = MOST_VOLTS_PER_NM * weight / voltage + self._hard / 2
        is_unanswered = np.abs(duty) >= self._moved_with + UNANSWERED_DUTY
        volts_per_nm = np.where(is_unanswered, LIFTING_VOLTS_PER_NM, WEAKEST_VOLTS_PER_NM)
        likely = (volts_per_nm * weight + FRICTION_VOLTS) / voltage
        return surely.clip(self._hard, self._saturated), likely.clip(self._hard, self._saturated)

    def _weight(self, position: Array, duty: Array) -> Array:
        """N m that an arm's weight asks of each joint, in the direction in which it now pushes."""
        if self._servos.robot.kind != "arm":
            return np.zeros(position.shape)
        torque = kinematics_of(self._servos.robot).gravity_torque(position + self._zero_errors, self._payload)
        return np.asarray((torque * np.sign(duty)).max(axis=0, initial=0))
