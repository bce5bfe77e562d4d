"""A small tracking policy for an arm or a bench, and the task of tuning it.

Each joint's target is its reference r, corrected for what the servo will do to it:

    r + lead r' + curve r'' + kp (r - q) + kd (r' - v) + slope (r - centre) + bias

The reference is a sum of cosines, so the whole policy is one linear layer over joint readings and phases.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.evaluate.metrics import tracking_error
from robot_bridge.evaluate.rollout import Episode, rollout
from robot_bridge.motion.guard import Guard
from robot_bridge.policy.contract import Action, Contract, Term
from robot_bridge.policy.motion import Motion, Wave
from robot_bridge.policy.policy import Policy
from robot_bridge.policy.writing import write_policy
from robot_bridge.profile.parameters import PARAMETERS
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.profile.sampling import Range, apply_draws, sample
from robot_bridge.types import Array, StrPath

RATE = 50.0
SLOW_PERIOD, FAST_PERIOD = 2.5, 0.9
SLOW_AMPLITUDE, FAST_AMPLITUDE = 0.35, 0.1
GAIN_SCALES = {"lead": 0.06, "curve": 0.003, "kp": 0.6, "kd": 0.02, "slope": 0.03, "bias": 0.02}
"""The search works in multiples of these."""
MOST_FEEDBACK = {"kp": 1.2, "kd": 0.03}
"""More tracks a little better in simulation, but leaves too little margin for a servo that lags more than its model."""


def sweeping_motion(unit: RobotParams) -> Motion:
    """Two cosines on every joint about the home pose, as large as keeps the arm clear of the table and itself."""
    robot, index = unit.robot, np.arange(len(unit.robot.joints))
    guard = Guard(robot, voltage=unit.world["voltage"], settings=unit.settings, payload=unit.world["payload"])
    for size in (1.0, 0.7, 0.5, 0.3):
        # Neighbours swing against each other, which keeps the hand level.
        slow, fast = size * SLOW_AMPLITUDE * (-1.0) ** index, size * FAST_AMPLITUDE * (-1.0) ** (index // 2)
        reach = 1.5 * (np.abs(slow) + np.abs(fast))
        motion = Motion(
            centre=robot.home.clip(robot.limits[:, 0] + reach, robot.limits[:, 1] - reach).round(3),
            waves=(Wave(period=SLOW_PERIOD, amplitude=slow), Wave(period=FAST_PERIOD, amplitude=fast)),
        )
        if guard.is_clear(motion.angles(np.arange(0, 9 * SLOW_PERIOD, 0.05))).all():
            return motion
    raise InputError(f"the {robot.title} has no room to move about its home pose.\nChange `home` in its description.")


def widened(entry: Range, width: float) -> Range:
    """The range stretched about its centre: 0 leaves only the centre, and 1 leaves it as it is."""
    ends = np.array([entry.low, entry.high])
    if entry.distribution == "log_uniform":
        ends = entry.centre * (ends / entry.centre) ** width
    else:
        ends = entry.centre + (ends - entry.centre) * width
    if entry.operation == "replace":
        ends = ends.clip(PARAMETERS[entry.parameter].lowest, PARAMETERS[entry.parameter].highest)
    return entry.model_copy(update={"low": float(ends[0]), "high": float(ends[1])})


def _as_gains(candidates: Array) -> Array:
    most = np.array([MOST_FEEDBACK.get(name, np.inf) for name in GAIN_SCALES])
    return np.clip(candidates * list(GAIN_SCALES.values()), -most, most)


@dataclass(frozen=True, eq=False)
class Tracker:
    """Width 1 is `stated`, which the unseen plants are drawn from too. A candidate has shape (joints, gains)."""

    unit: RobotParams
    stated: Sequence[Range]
    motion: Motion
    law: bool = True
    threads: int = 1

    success = math.radians(2)
    usual_widths = (1,)
    usual_plants, extra_spread = 4, 0.05

    @property
    def name(self) -> str:
        return f"A tracking policy for the {self.unit.robot.title}"

    @property
    def parameters(self) -> list[str]:
        return list(dict.fromkeys(entry.parameter for entry in self.stated))

    @property
    def start(self) -> Array:
        return np.zeros((len(self.unit.robot.joints), len(GAIN_SCALES)))

    @property
    def spread(self) -> Array:
        return np.ones(len(GAIN_SCALES))

    @property
    def contract(self) -> Contract:
        robot = self.unit.robot
        phases = [Term(kind="phase", period=wave.period) for wave in self.motion.waves]
        return Contract(
            name="tracker",
            robot=robot.name,
            rate=RATE,
            joints=robot.joint_names,
            start_pose=tuple(self.motion.angles(np.zeros(1))[0].round(6)),
            observations=(Term(kind="joint_position"), Term(kind="joint_speed"), *phases),
            action=Action(mode="absolute"),
            settings={name: s.model_dump() for name, s in zip(robot.joint_names, self.unit.settings, strict=True)},
            supply_voltage=self.unit.world["voltage"],
            reference=self.motion,
        )

    def ranges(self, width: float, only: str | None = None) -> list[Range]:
        return [widened(entry, width if only in (None, entry.parameter) else 0.0) for entry in self.stated]

    def unseen(self, count: int, seed: int) -> Array:
        return sample(self.stated, count, seed)

    def errors(self, candidates: Array, plants: Array, seed: int = 0) -> Array:
        units = apply_draws(self.unit, self.stated, plants)
        weight, bias = (np.repeat(part, len(units), axis=0) for part in self.layer(candidates))
        policy = Policy(self.contract, lambda observation: (observation[:, None] @ weight)[:, 0] + bias)
        episode = Episode(SLOW_PERIOD, settle=0.1, scene="free", law=self.law)
        seeds = [seed + index for index in range(len(units))]
        trace = rollout(policy, units * len(candidates), episode, seeds * len(candidates), self.threads)
        return tracking_error(trace, self.motion.angles(trace.t)).reshape(len(candidates), len(units), -1)

    def gains(self, candidate: Array) -> dict[str, float]:
        return {
            f"{joint}.{name}": float(value)
            for joint, values in zip(self.unit.robot.joint_names, _as_gains(candidate), strict=True)
            for name, value in zip(GAIN_SCALES, values, strict=True)
        }

    def layer(self, candidates: Array) -> tuple[Array, Array]:
        """Weights, shape (candidates, observation, joints), and biases, shape (candidates, joints)."""
        lead, curve, kp, kd, slope, bias = np.moveaxis(_as_gains(candidates), -1, 0)
        own_joint = np.eye(candidates.shape[1])
        rows = [-kp[:, None] * own_joint, -kd[:, None] * own_joint]
        for wave in self.motion.waves:
            pace = 2 * np.pi / wave.period
            on_cosine, on_sine = 1 + kp + slope - curve * pace**2, -(lead + kd) * pace
            rows.append(np.stack([on_cosine, on_sine], axis=1) * wave.amplitude)
        return np.concatenate(rows, axis=1), (1 + kp) * self.motion.centre + bias

    def write(self, candidate: Array, path: StrPath) -> Path:
        weight, bias = self.layer(candidate[None])
        return write_policy(path, self.contract, [(weight[0], bias[0])])
