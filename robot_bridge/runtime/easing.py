"""Smooth moves that the session makes by itself: to a start pose, and back to rest."""

import math

import numpy as np

from robot_bridge.motion.config import MAX_SPEED
from robot_bridge.motion.limiter import Limiter
from robot_bridge.runtime.control_cycle import ControlCycle
from robot_bridge.runtime.lag import SLIGHT_LAG, STILL_SPEED, Lag
from robot_bridge.types import Array

EASING_SPEED, SETTLING_TIME = 1.0, 0.5  # rad/s, s
# A walker must get both feet down before it gathers any lean, or it rocks on its short soles until it topples.
HOMING_SPEED, HOMING_TIME = MAX_SPEED, 0.08  # rad/s, s
LONG_WAY = 0.6  # rad. A joint that has further to go is no leg in its stride, and takes half the speed.
LEAN, LEANING_TIME = 0.05, 0.8  # rad, s. A quicker change of lean rocks a walker onto its heels.
STRAINING_DUTY = 0.2  # From what it stood with. A leg that needs this much merely to lean may be jammed.
NEARLY_STANDING = 0.15  # rad
SMOOTHSTEP_PEAK = 1.5  # Its top speed over its mean speed.
HOVER = 0.3  # rad
DOUBTFUL_ZERO, LIGHT_LOAD = 0.1, 0.3  # rad; a share of the most loaded joint's sag
SLIGHT_SAG = 0.01  # rad. Friction alone holds a joint that is loaded less.
CRAWLING_LAG = 0.2  # rad
LONGEST_WAIT = 2.0  # s in a move for which the others wait for a stuck joint. A jam shows sooner.
CRAWL = 0.1  # Of the speed. It never stops, so that a joint which is blocked comes to push hard enough to show it.


def _on_the_way(start: Array, way: Array, share: Array) -> Array:
    """The pose of a smooth move when each joint has had that `share` of its time."""
    share = np.minimum(share, 1.0)
    return np.asarray(start + way * (share**2 * (3 - 2 * share)))


class Easing:
    """Moves that start and end at rest. Poses are radians, and speeds rad/s of the fastest joint's target."""

    def __init__(self, cycle: ControlCycle, limiter: Limiter) -> None:
        self._cycle, self._limiter, self._lag = cycle, limiter, Lag(cycle, limiter)
        self._is_jaw = limiter.robot.is_gripper

    def nearest(self, pose: Array) -> Array:
        """`pose` if it may be held, or else the nearest one that may."""
        return np.array(self._limiter.nearest(pose)[0])

    def route(self, goal: Array) -> list[Array] | None:
        """Clear waypoints from the present target to `goal`, or None. An arm that lies on its table rises first."""
        guard, start = self._limiter.guard, self._cycle.target
        if guard is None:
            return [goal]
        if guard.clearance(start)[0] < min(guard.clearance(goal)[0], 0):
            raised = self.above(start)
            if (onward := guard.route(raised, goal)) is not None:
                return [raised, *onward]
        return guard.route(start, goal)

    def usual_rest(self) -> Array:
        """The description's rest pose. A lightly loaded joint with a doubtful zero stays back, so as not to press."""
        guard, calibration = self._limiter.guard, self._limiter.calibration
        robot = self._limiter.robot
        pose = robot.stand if robot.kind == "legged" else robot.rest  # A walker that hangs has nothing to sit on.
        rest = pose.clip(*calibration.travel.T)
        if guard is None:
            return np.asarray(rest)
        sag = np.abs(guard.sag(rest))
        may_yield = (calibration.zero_bounds > DOUBTFUL_ZERO) & (sag < LIGHT_LOAD * sag.max()) & ~self._is_jaw
        if not may_yield.any():
            return np.asarray(rest)
        moves = np.diag(np.minimum(calibration.zero_bounds, HOVER))[may_yield]
        return guard.least_pressed((rest + np.vstack([0 * rest, *moves, *-moves])).clip(*calibration.travel.T))

    def resting_place(self, found: Array, usual: Array) -> Array:
        """Where a robot that was `found` limp can go limp again. An arm in mid-air may have been held up by hand."""
        guard = self._limiter.guard
        if guard is None or guard.clearance(found).min() <= 0:
            return found
        is_loaded = np.abs(guard.sag(found)) > SLIGHT_SAG
        return usual if (is_loaded & (np.abs(found - usual) > HOVER)).any() else found

    def above(self, rest: Array) -> Array:
        """A pose one short move from `rest`, from which the arm comes straight down instead of scraping along."""
        if (guard := self._limiter.guard) is None:
            return rest
        low, high = self._limiter.range.T
        moves = HOVER * np.vstack([np.zeros(len(rest)), np.eye(len(rest)), -np.eye(len(rest))])
        poses = (rest + moves).clip(np.minimum(low, rest), np.maximum(high, rest))
        return guard.most_raised(poses)

    def move(self, goal: Array, speed: float, shortest: float = 0.0, *, wait_for_arm: bool = True) -> None:
        """Go straight to `goal`, within the owner's speed limit, in `shortest` seconds or more.

        A joint that falls behind takes the arm off its route, so the others wait for it unless told not to.
        """
        max_speed = self._limiter.safety.max_speed
        self._glide(goal, min(speed, max_speed), shortest, max_speed, wait_for_arm)

    def lean(self, goal: Array, speed: float) -> None:
        """`move` for a walker on its feet, where even a short one must be slow.

        Leaning on without a jammed joint would tip it over. So the others wait, while that one pushes on and shows it.
        """
        cycle, start = self._cycle, self._cycle.target
        speed, longest_way = min(speed, self._limiter.safety.max_speed), np.abs(goal - start).max()
        seconds = max(SMOOTHSTEP_PEAK * longest_way / speed, LEANING_TIME * min(longest_way / LEAN, 1.0))
        ticks, done, stood_with = math.ceil(seconds / cycle.period), np.zeros(len(goal)), cycle.reading.duty.copy()
        while done.min() < ticks:
            reading = cycle.reading
            strains = (np.abs(reading.duty - stood_with) > STRAINING_DUTY) & (np.abs(reading.speed) < STILL_SPEED)
            done = np.minimum(done + np.where(strains.any() & ~strains, CRAWL, 1.0), ticks)
            self._stride(_on_the_way(start, goal - start, done / ticks), self._limiter.safety.max_speed)

    def hurry(self, goal: Array, speed: float, shortest: float = 0.0, *, wait_for_arm: bool = False) -> None:
        """`move` for an urgent stop, which the owner's speed limit does not hold back."""
        self._glide(goal, speed, shortest, MAX_SPEED, wait_for_arm)

    def stand(self, speed: float = HOMING_SPEED, *, is_urgent: bool = False) -> None:
        """Bring a walker to its standing pose. Each joint goes at its own pace, so that no leg waits for the head."""
        cycle, start = self._cycle, self._cycle.target
        way = self._standing_pose() - start
        if not cycle.is_stepping and np.abs(way).max() < NEARLY_STANDING:  # Haste could only tip it.
            self.lean(start + way, speed)
            return
        allowed = speed if is_urgent else min(speed, self._limiter.safety.max_speed)
        speeds = np.where(np.abs(way) > LONG_WAY, min(allowed, HOMING_SPEED / 2), allowed)
        shortest = HOMING_TIME * speed / allowed  # A slowed knee must not fall behind its ankle.
        ticks = np.ceil(np.maximum(SMOOTHSTEP_PEAK * np.abs(way) / speeds, shortest) / cycle.period)
        for done in range(1, int(ticks.max()) + 1):
            self._stride(_on_the_way(start, way, done / ticks), speeds)

    def set_out_to_stand(self, seconds: float) -> None:
        """Send in one target the first `seconds` of `stand`, for which no other can be sent."""
        cycle, stride = self._cycle, HOMING_SPEED * seconds
        cycle.write(self._standing_pose().clip(cycle.target - stride, cycle.target + stride))

    def rest(self, seconds: float) -> None:
        """Keep the present target for `seconds`."""
        self.move(self._cycle.target, EASING_SPEED, seconds, wait_for_arm=False)

    def kept(self, seconds: float) -> Array:
        """The present target, `seconds` later: a jaw that has been closing on something comes to its grip."""
        grip, cycle = self._limiter.grip, self._cycle
        if grip.gripping.any() or not cycle.armed:
            return cycle.target
        return np.array(grip.limit(cycle.target[None], cycle.target[None], cycle.reading.position[None], seconds)[0])

    def _standing_pose(self) -> Array:
        """At the height at which it has been walking, since a sudden rise or drop pitches it over."""
        robot, cycle = self._limiter.robot, self._cycle
        poses = np.array([robot.stand, robot.stand_tall, robot.stand_tallest])
        rise = (robot.stand_tall if (robot.stand_tall != robot.stand).any() else robot.stand_tallest) - robot.stand
        poses = poses[np.argsort(poses @ rise)]
        height = np.mean(cycle.recent_targets or [cycle.target], axis=0) @ rise
        return self.nearest(np.array([np.interp(height, poses @ rise, angles) for angles in poses.T]))

    def _glide(self, goal: Array, speed: float, shortest: float, jaw_speed: float, wait_for_arm: bool) -> None:
        cycle, start = self._cycle, self._cycle.target
        ticks = math.ceil(max(SMOOTHSTEP_PEAK * np.abs(goal - start).max() / speed, shortest) / cycle.period)
        way, done, waited = goal - start, np.zeros(len(goal)), 0.0
        while done.min() < ticks:
            lag = self._lag.excess() if wait_for_arm else np.zeros(len(goal))
            pace = float(np.interp(lag.max(), (SLIGHT_LAG, CRAWLING_LAG), (1.0, CRAWL)))
            onward = np.maximum(done, done.min() + pace)
            is_stuck = self._lag.stuck(lag, SLIGHT_LAG)
            pose = _on_the_way(start, way, onward / ticks)
            if waited < LONGEST_WAIT and self._lag.would_hit_without(is_stuck, pose):
                onward, waited = done + pace * is_stuck, waited + cycle.period
                pose = _on_the_way(start, way, onward / ticks)
            done = onward
            target = self._limiter.grip.limit(
                pose[None], cycle.target[None], cycle.reading.position[None], cycle.period
            )[0]
            self._stride(target, max(jaw_speed, speed))

    def _stride(self, target: Array, speed: float | Array) -> None:
        """One tick. A jaw that takes up its grip would leap, and so would a joint that has missed some goals."""
        cycle = self._cycle
        cycle.tick(target.clip(cycle.target - speed * cycle.period, cycle.target + speed * cycle.period))
