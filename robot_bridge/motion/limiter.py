"""The one path from a wanted pose to a servo's target, for a real robot or a batch of simulated ones."""

import math
from dataclasses import replace

import numpy as np

from robot_bridge.calibration.model import Calibration
from robot_bridge.motion.avoidance import NOTICEABLE, SETTLED, Arms, Avoidance, Step
from robot_bridge.motion.config import SafetyConfig
from robot_bridge.motion.grip import Grip, grip_error
from robot_bridge.motion.guard import PATH_STEP, WEAK_STIFFNESS, Guard
from robot_bridge.motion.servo_batch import ServoBatch
from robot_bridge.types import Array

END_MARGIN = 0.02  # rad kept from each end of the calibrated range, which is a hard stop or the encoder's seam.
LONGEST_STRIDE = 0.11  # rad. A longer step is taken in parts, since the guard's linear model holds no further.
LONGEST_STEP = math.tau  # rad. No joint has further to go, however high the speed limit.
# A servo's own setpoint follows its target, and at a low acceleration takes long to come back from beyond an obstacle.
LEAST_LEAD = 0.8  # rad that an arm's target may be ahead of its joint, or twice what gives full duty if that is more
NEAREST_ROUNDS = 150


class Limiter:
    """Keeps targets within range and speed, an arm clear of its table and itself, and its grip sustainable.

    Poses are radians of shape (robots, joints).

    Args:
        calibration: The robot's, or `Calibration.typical`.
        safety: The owner's limits.
        servos: The supply and settings of each robot. By default, one robot with its usual ones.

    Attributes:
        range: The angles that targets keep within, (joints, 2).
        guard: The first robot's, for judging poses and finding routes. Only an arm has one.
        grip: Which jaws hold something.
        guarded: Whether each robot's last target was kept from the table, and from the arm itself: (robots, 2).
        paced: Whether it was only slowed near one of them, or waited for the arm to catch up: (robots,).
    """

    def __init__(
        self, calibration: Calibration, safety: SafetyConfig | None = None, servos: ServoBatch | None = None
    ) -> None:
        self.calibration, self.robot, self.safety = calibration, calibration.robot, safety or SafetyConfig()
        self.servos = servos = servos or ServoBatch(self.robot)
        margin = np.array([0.0 if joint.gripper else END_MARGIN for joint in self.robot.joints])[:, None]
        self.range = self.robot.limits.clip(calibration.travel[:, :1] + margin, calibration.travel[:, 1:] - margin)
        self._low, self._high = np.tile(self.range.T[:, None], (servos.shape[0], 1))  # Equal shapes are quickest.
        self.grip = Grip(servos, self.safety.grip)
        is_jaw = self.robot.is_gripper
        self._has_jaw = bool(is_jaw.any())
        self._lead = np.where(is_jaw, np.inf, np.maximum(LEAST_LEAD, 2 * servos.error_for(servos.duty_cap)))
        self._slack = np.minimum(self._lead, grip_error(servos, self.safety.grip))
        self._unguarded = np.zeros((servos.shape[0], 2), bool), np.zeros(servos.shape[0], bool)
        self.guarded, self.paced = self._unguarded
        self.guard: Guard | None = None
        self._held: bytes | None  # Targets that were asked for again, and that no rule had to change.
        self.learn_zeros(np.zeros(len(self.robot.joints)), calibration.zero_bounds)

    def learn_zeros(self, offsets: Array, bounds: Array) -> None:
        """Guard an arm from now on as if each joint read `offsets` at its true zero, within `bounds`, in rad."""
        self._held = None
        if self.robot.kind == "arm":
            known, servos = replace(self.calibration, zero_bounds=bounds), self.servos
            self.guard = Guard(
                known, self.safety, voltage=servos.voltage[0, 0], settings=servos.settings[0], offsets=offsets
            )
            self._avoidance = self._new_avoidance(self.guard)

    def limit(self, wanted: Array, previous: Array, position: Array, speed: Array, seconds: float) -> Array:
        """The targets to send in place of `wanted`, which must be finite.

        Args:
            wanted: What the policy asks for.
            previous: The targets that were sent last.
            position: The joints' readings.
            speed: The joints' readings, in rad/s.
            seconds: The time since `previous` was sent.
        """
        is_repeat = wanted.tobytes() == (last := previous.tobytes())
        if is_repeat and last == self._held and not np.count_nonzero(np.abs(previous - position) >= self._slack):
            return previous
        target = self._limit(wanted, previous, position, speed, seconds)
        is_held = is_repeat and target.tobytes() == last and self.grip.is_idle
        is_held = is_held and not (self.guarded.any() or self.paced.any())
        self._held = last if is_held else None
        return target

    def _limit(self, wanted: Array, previous: Array, position: Array, speed: Array, seconds: float) -> Array:
        if self._has_jaw:
            wanted = self.grip.limit(wanted, previous, position, seconds)
        max_step = min(self.safety.max_speed * seconds, LONGEST_STEP)
        if self.guard is None:
            return _limited(wanted, previous, self._low, self._high, max_step)
        lead = self._lead + max_step
        wanted = np.minimum(np.maximum(wanted, position - lead), position + lead)
        strides = max(math.ceil(max_step / LONGEST_STRIDE), 1)
        target, arms = previous, Arms(position, speed, seconds / strides)
        self.guarded, self.paced = self._unguarded
        is_moving = None
        for stride in range(1, strides + 1):
            before = target
            target, guarded, paced = self._stride(self._avoidance, wanted, before, max_step / strides, arms)
            if is_moving is not None:
                target = np.where(is_moving, target, before)
                self._avoidance.sent(target)
            if guarded is not None and paced is not None:
                if is_moving is not None:
                    guarded, paced = self.guarded | guarded & is_moving, self.paced | paced & is_moving[:, 0]
                self.guarded, self.paced = guarded, paced
            if stride < strides:
                is_moving = np.abs(target - before).max(axis=1, keepdims=True) > NOTICEABLE
                if not is_moving.any():
                    break
        if not self.grip.is_idle and self.grip.gripping.any():  # Easing a grip moves nothing, so nothing holds it back.
            target = np.where(self.grip.gripping, _limited(wanted, previous, self._low, self._high, max_step), target)
            self._avoidance.sent(target)
        return target

    def in_range(self, pose: Array) -> Array:
        """`pose`, held to `range`."""
        return np.asarray(pose.clip(self._low[0], self._high[0]))

    def nearest(self, pose: Array) -> Array:
        """For each robot, `pose` if it may be held, or else the nearest one that may: (robots, joints)."""
        wanted = self.in_range(np.broadcast_to(pose, self.servos.shape))
        if self.guard is None:
            return wanted
        avoidance = self._new_avoidance(self.guard)
        is_clear = (self.guard.model.measure(wanted, avoidance.stiffness).clearances >= 0).all(axis=1, keepdims=True)
        if is_clear.all():
            return wanted
        reached = np.where(is_clear, wanted, self.guard.open_pose)
        is_moving = ~is_clear
        for _ in range(NEAREST_ROUNDS):
            if not is_moving.any():
                break
            before = reached
            reached = np.where(is_moving, self._stride(avoidance, wanted, before, PATH_STEP).targets, before)
            is_moving = np.abs(reached - before).max(axis=1, keepdims=True) > 10 * SETTLED
        return reached

    def reset(self, robots: Array | slice = slice(None)) -> None:
        """Forget the past of these robots, chosen by index or by mask, or else of all."""
        self.grip.reset(robots)

    def _new_avoidance(self, guard: Guard) -> Avoidance:
        servos = self.servos
        return Avoidance(guard.model, WEAK_STIFFNESS * servos.voltage * servos.p, servos.acceleration, self.range.T)

    def _stride(
        self, avoidance: Avoidance, wanted: Array, previous: Array, max_step: float, arms: Arms | None = None
    ) -> Step:
        return avoidance.step(previous, _limited(wanted, previous, self._low, self._high, max_step), max_step, arms)


def _limited(wanted: Array, previous: Array, low: Array, high: Array, max_step: float) -> Array:
    """`wanted` (..., joints), kept within `low` to `high` and within `max_step` radians of `previous`.

    The range is applied first, so that a joint which starts outside it ramps in.
    """
    in_range = np.minimum(np.maximum(wanted, low), high)
    return np.minimum(np.maximum(in_range, previous - max_step), previous + max_step)
