"""A quick, linear account of why each joint trails its goal, to test what a log's numbers mean before fitting them.

While a joint moves calmly, its servo's pull balances drag, friction and gravity:

    goal - position = lag * speed + friction * sign(speed) + compliance * gravity torque(pose)

A goal in another scale adds a term in the position. A shifted zero puts gravity in the wrong place.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from robot_bridge.identify.fit.regression import robust_fit
from robot_bridge.logs.log import Log
from robot_bridge.motion.kinematics import kinematics_of
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array

WINDOW = 0.2  # s that are averaged, which removes encoder steps and a noisy goal.
MOST_MOMENTS, LEAST_MOMENTS = 600, 25
CALM_SPEED = 1.5  # rad/s. Much faster, and the servo's speed and acceleration limits come in.
CREEPING = 0.05  # rad/s, below which friction may point either way.
USUAL_P = 16
GOLDEN = 0.618  # Its multiples spread evenly between whole numbers.
COMPLIANCES = np.geomspace(0.03, 0.35, 14)  # rad/(N m) at that gain: from an STS3250 to a laden 5 V arm.
ERROR_CAP = 0.05  # rad, so that collisions do not decide between two accounts of gravity.
WILDEST = 0.5  # rad, likewise for a goal's scale, whose effect is far larger.
DECILES = np.linspace(0.05, 0.95, 10)
LEAST_POSES, POSE_WIDTH = 4, 0.03  # A scale shows only over this many poses, this many rad apart.


class JointAccount(NamedTuple):
    """One joint's best account. Where it is free to, it takes the logged goal as `(1 + slope) * true goal + offset`."""

    residual: Array  # At the joint's calm moments, in rad.
    drag: Array  # What speed and friction account for there.
    slope: float
    offset: float

    @property
    def error(self) -> float:
        """The mean size of what is left unexplained, in rad."""
        return float(np.abs(self.residual).clip(max=WILDEST).mean())


@dataclass(frozen=True)
class Moments:
    """Short averages from all through some logs. Arrays have shape (moments, joints).

    Attributes:
        robot: The logs' robot.
        log: Which log each moment is from, shape (moments,).
        position: In rad.
        speed: In rad/s.
        trail: The goal less the position, in rad.
        calm: Where the balance holds.
        softness: The usual P gain over the log's.
        weight: The log's load over the model's, shape (moments, 1).
    """

    robot: Robot
    log: Array
    position: Array
    speed: Array
    trail: Array
    calm: Array
    softness: Array
    weight: Array

    @classmethod
    def of(cls, logs: Sequence[Log]) -> Self:
        """Evenly spaced moments of `logs`."""
        spacing = max(sum(log.t[-1] for log in logs) / MOST_MOMENTS, WINDOW / 2)
        parts = [_moments(log, number, spacing) for number, log in enumerate(logs)]
        return cls(logs[0].robot, *map(np.concatenate, zip(*parts, strict=True)))

    def gravity(self, shifts: Array | float = 0.0) -> Array:
        """Each joint's torque if its true angle is the position less `shifts`, scaled to the usual gain."""
        return kinematics_of(self.robot).gravity_torque(self.position - shifts) * self.weight * self.softness

    def explain(self, joint: int, gravity: Array, *, with_scale: bool) -> JointAccount | None:
        """The balance of one joint, with its goal's scale and offset free or not. None if it is seldom calm."""
        rows = self.calm[:, joint]
        if rows.sum() < LEAST_MOMENTS:
            return None
        speed, position, trail, torque = (v[rows, joint] for v in (self.speed, self.position, self.trail, gravity))
        terms = [self.softness[rows, joint] * term for term in (speed, np.tanh(speed / CREEPING))]
        moves = len(np.unique(np.round(np.quantile(position, DECILES) / POSE_WIDTH))) >= LEAST_POSES
        terms += [moves * (position - position.mean()), np.ones(len(position))] if with_scale else []
        design = np.column_stack(terms)
        compliance = robust_fit(np.column_stack([design, torque]), trail)[-1].clip(*COMPLIANCES[[0, -1]])
        rest = trail - compliance * torque
        found = robust_fit(design, rest)
        slope, middle = found[2:] if with_scale else (0.0, 0.0)
        return JointAccount(rest - design @ found, design[:, :2] @ found[:2], slope, middle - slope * position.mean())


def _moments(log: Log, number: int, spacing: float) -> tuple[Array, ...]:
    stagger = (number * GOLDEN % 1) * spacing  # Short logs of one motion should not all be sampled alike.
    t = np.arange(2 * WINDOW + stagger, log.t[-1] - WINDOW, spacing)
    edges = np.searchsorted(log.t, t[:, None] + WINDOW * np.array([-1.5, -0.5, 0.5]))
    sound = np.isfinite(log.position + log.goal) & (True if log.powered is None else log.powered)
    signals = np.stack([np.broadcast_to(log.t[:, None], sound.shape), log.goal, log.position])
    sums = np.cumsum(np.insert(np.where(sound, signals, 0), 0, 0, axis=1), axis=1)
    counts = np.cumsum(np.insert(sound, 0, False, axis=0), axis=0)

    def means(first: Array, end: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return (sums[:, end] - sums[:, first]) / (counts[end] - counts[first])

    # Each moment has its own window and the one before. The two halves of its own give the speed.
    middle = (edges[:, 1] + edges[:, 2]) // 2
    earlier, (when, goal, position) = means(edges[:, 0], edges[:, 1]), means(edges[:, 1], edges[:, 2])
    change = means(middle, edges[:, 2]) - means(edges[:, 1], middle)
    goal_speed, speed = change[1:] / change[0]
    earlier_speed = (goal - earlier[1]) / (when - earlier[0])
    calm = np.abs([goal_speed, speed, earlier_speed]).max(axis=0) < CALM_SPEED
    # A jaw that stands wider than its goal may be holding something.
    calm &= ~log.robot.is_gripper | (np.abs(speed) > CREEPING) | (position < goal)
    whole = np.isfinite(position).all(axis=1)
    softness = np.tile([USUAL_P / max(settings.p, 1) for settings in log.settings], (len(t), 1))
    weight = np.full((len(t), 1), log.load.gravity_torque / _level_torque(log.robot) if log.load else 1.0)
    columns = np.full(len(t), number), position, speed, goal - position, calm, softness, weight
    return tuple(column[whole] for column in columns)


def _level_torque(bench: Robot) -> float:
    return float(np.abs(kinematics_of(bench).gravity_torque(np.full(len(bench.joints), np.pi / 2))).max())
