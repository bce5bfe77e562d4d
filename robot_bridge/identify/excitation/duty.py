"""How hard typical servos would work in a motion, so that it can be sized before anything is measured.

This is a linear estimate, with no friction and no saturation. The servo law itself needs Numba, which a robot's own
computer does not load.
"""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np

from robot_bridge.calibration.model import UNKNOWN_ZERO
from robot_bridge.logs.log import PendulumLoad
from robot_bridge.motion.kinematics import kinematics_of
from robot_bridge.profile.variants import DUTY_PER_RADIAN, typical_values
from robot_bridge.robot.description import Robot
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.types import Array

DERIVATIVE_TIME = 0.01  # s of the error's rate that each unit of D adds, against one unit of P.
STEP_HORIZON, STEP_TICK = 0.6, 0.002  # s
UNLIMITED_ACCELERATION = 1e4  # rad/s²


class DutyEstimate:
    """The duty that typical servos need, as a share of each one's duty cap. Arrays end in the joints' axis.

    Args:
        robot: Whose links are moved.
        settings: Each servo's gains and limits.
        variant: The servo type.
        voltage: The supply, in V.
        payload: Kilograms at the robot's payload site.
        load: What a pendulum bench swings.

    Attributes:
        offsets: What each joint reads at its true zero, in rad. Poses are readings.
        speed_limit: Each setpoint's top speed, in rad/s.
    """

    def __init__(
        self,
        robot: Robot,
        settings: Sequence[ServoSettings],
        variant: str,
        voltage: float,
        payload: float = 0.0,
        load: PendulumLoad | None = None,
    ) -> None:
        self._kinematics, self._payload, self._load = kinematics_of(robot), payload, load
        self.voltage = voltage
        self.offsets = np.zeros(len(settings))
        self._zero_errors = self.offsets[None]
        servos = [typical_values(variant, joint, voltage) for joint in settings]
        self._stiffness, self._damping, self._armature, self.speed_limit, acceleration = (
            np.array([servo[name] for servo in servos])
            for name in ("stiffness", "damping", "armature", "speed_limit", "acceleration_limit")
        )
        self._acceleration = np.where(acceleration > 0, acceleration, UNLIMITED_ACCELERATION)
        self._per_radian = np.array([DUTY_PER_RADIAN * joint.p * 1000 / joint.duty_cap for joint in settings])
        self._lead = np.array([DERIVATIVE_TIME * joint.d / joint.p for joint in settings])

    def with_zeros(self, offsets: Array, bounds: Array) -> Self:
        """The same for joints that read `offsets` at their true zeros, give or take `bounds` (rad)."""
        changed = copy(self)
        changed.offsets = offsets
        tilts = np.where(bounds < UNKNOWN_ZERO, bounds, 0)  # What an unswept joint carries is near its axis.
        changed._zero_errors = np.outer([0, 1, -1] if tilts.any() else [0], tilts)
        return changed

    def carrying(self, extra: float) -> Self:
        """The same with `extra` kg more at the payload site."""
        changed = copy(self)
        changed._payload += extra
        return changed

    def gravity_torque(self, poses: Array) -> Array:
        """N m that each joint must give to hold `poses`."""
        if self._load:
            return self._load.gravity_torque * np.sin(poses)
        return self._kinematics.gravity_torque(poses - self.offsets, self._payload)

    def holding(self, poses: Array) -> Array:
        """The duty that holds `poses`. Positive pushes towards larger angles."""
        sag = self.gravity_torque(poses) / self._stiffness
        further = self.gravity_torque(poses - sag) / self._stiffness  # A raised link gets heavier as it sinks.
        return np.where(np.abs(further) > np.abs(sag), further, sag) * self._per_radian

    def most_holding(self, poses: Array) -> Array:
        """The size of `holding` for `poses` (poses, joints), if the zeros' errors all tilt the arm the worse way."""
        return np.abs(self.holding(poses + self._zero_errors[:, None])).max(axis=0)

    def waving(self, pose: Array, frequency: Array) -> Array:
        """The peak for each radian of a sine wave's amplitude, at `frequency` Hz."""
        s = 2j * np.pi * frequency
        link, servo = self._inertia(pose) * s * s + self._damping * s, 1 + self._lead * s
        return np.abs(self._per_radian * servo * link / (link + self._stiffness * servo))

    def stepping(self, pose: Array, size: Array) -> Array:
        """The peak in a step of `size` radians, which the firmware spreads over a trapezoid."""
        inertia, zero = self._inertia(pose), np.zeros(np.broadcast(size, pose).shape)
        setpoint = angle = speed = peak = zero
        for t in np.arange(STEP_TICK, STEP_HORIZON, STEP_TICK):
            left = np.maximum(size - setpoint, 0)
            rate = np.minimum(self._acceleration * t, np.sqrt(2 * self._acceleration * left))
            rate = np.minimum(np.minimum(rate, self.speed_limit), left / STEP_TICK)
            setpoint = setpoint + rate * STEP_TICK
            push = setpoint - angle + self._lead * (rate - speed)
            speed = (inertia * speed + self._stiffness * push * STEP_TICK) / (inertia + self._damping * STEP_TICK)
            angle = angle + speed * STEP_TICK
            peak = np.maximum(peak, np.abs(push))
        return peak * self._per_radian

    def travel_time(self, size: Array) -> Array:
        """At least the seconds that the setpoint needs for a step."""
        return size / self.speed_limit + np.minimum(
            self.speed_limit / self._acceleration, 2 * np.sqrt(size / self._acceleration)
        )

    def _inertia(self, pose: Array) -> Array:
        links = self._load.inertia if self._load else self._kinematics.inertia(pose - self.offsets, self._payload)
        return self._armature + links
