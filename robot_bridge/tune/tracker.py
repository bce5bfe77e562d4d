"""A small tracking policy for an arm or a bench, and the task of tuning it.

Each joint's target is its reference r, corrected for what the servo will do to it:

    r + lead r' + curve r'' + kp (r - q) + kd (r' - v) + slope (r - centre) + bias

The reference is a sum of cosines, so the whole policy is one linear layer over joint readings and phases.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import joblib
import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.evaluate.metrics import tracking_error
from robot_bridge.evaluate.population import Population
from robot_bridge.evaluate.rollout import Episode, rollout
from robot_bridge.policy.contract import Action, Contract, Term
from robot_bridge.policy.motion import Motion
from robot_bridge.policy.policy import Policy
from robot_bridge.policy.writing import policy_bytes
from robot_bridge.profile.parameters import PARAMETERS
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.profile.sampling import Range, apply_draws, sample
from robot_bridge.tune.reference_motion import SLOW_PERIOD, sweeping_motion
from robot_bridge.types import Array

RATE = 50.0  # Hz
SETTLE = 0.1  # s
MOST_THREADS = 8  # A round has about a hundred robots, and the threads meet after every step.
GAIN_SCALES = {"lead": 0.06, "curve": 0.003, "kp": 0.6, "kd": 0.02, "slope": 0.03, "bias": 0.02}
"""The search works in multiples of these."""
MOST_FEEDBACK = {"kp": 1.2, "kd": 0.03}
"""More tracks a little better in simulation, but leaves too little margin for a servo that lags more than its model."""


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
class TrackingTask:
    """Tuning the tracking policy for one arm. A candidate has shape (joints, gains).

    Attributes:
        params: The nominal robot.
        stated: The ranges at width 1, which the unseen robots are drawn from too.
        motion: The reference to follow.
        episode: The actuators, calibration and limits to simulate with.
        threads: How many cores to use.
    """

    params: RobotParams
    stated: Sequence[Range]
    motion: Motion
    episode: Episode = field(default_factory=Episode)
    threads: int = 1

    success = math.radians(2)
    usual_widths = (1,)
    usual_robots, extra_spread = 4, 0.05

    @property
    def name(self) -> str:
        return f"A tracking policy for the {self.params.robot.title}"

    @property
    def parameters(self) -> list[str]:
        return list(dict.fromkeys(entry.parameter for entry in self.stated))

    @property
    def start(self) -> Array:
        return np.zeros((len(self.params.robot.joints), len(GAIN_SCALES)))

    @property
    def spread(self) -> Array:
        return np.ones(len(GAIN_SCALES))

    @property
    def contract(self) -> Contract:
        robot = self.params.robot
        phases = [Term(kind="phase", period=wave.period) for wave in self.motion.waves]
        return Contract(
            name="tracker",
            robot=robot.name,
            rate=RATE,
            joints=robot.joint_names,
            start_pose=tuple(self.motion.angles(np.zeros(1))[0].round(6)),
            observations=(Term(kind="joint_position"), Term(kind="joint_speed"), *phases),
            action=Action(mode="absolute"),
            settings={name: s.model_dump() for name, s in zip(robot.joint_names, self.params.settings, strict=True)},
            supply_voltage=self.params.world["voltage"],
            reference=self.motion,
        )

    def ranges(self, width: float, only: str | None = None) -> list[Range]:
        return [widened(entry, width if only in (None, entry.parameter) else 0.0) for entry in self.stated]

    def unseen(self, count: int, seed: int) -> Array:
        return sample(self.stated, count, seed)

    def errors(self, candidates: Array, robots: Array, seed: int = 0) -> Array:
        drawn = apply_draws(self.params, self.stated, robots)
        policy = self.policy(np.repeat(candidates, len(drawn), axis=0))
        episode = replace(self.episode, duration=SLOW_PERIOD, settle=SETTLE, scene="free")
        seeds = [seed + index for index in range(len(drawn))]
        trace = rollout(policy, drawn * len(candidates), episode, seeds * len(candidates), self.threads)
        # A candidate must gain nothing by being stopped early.
        errors = tracking_error(trace, self.motion.angles(trace.t), past_stops=True)
        return errors.reshape(len(candidates), len(drawn), -1)

    def gains(self, candidate: Array) -> dict[str, float]:
        return {
            f"{joint}.{name}": float(value)
            for joint, values in zip(self.params.robot.joint_names, _as_gains(candidate), strict=True)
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

    def policy(self, candidates: Array) -> Policy:
        """The policy that gives each robot of a batch its own candidate, or all of them a single one."""
        weight, bias = self.layer(candidates)
        return Policy(self.contract, lambda observation: (observation[:, None] @ weight)[:, 0] + bias, "tracker")

    def onnx(self, candidate: Array) -> bytes:
        """The content of that candidate's ONNX file, with its contract inside."""
        weight, bias = self.layer(candidate[None])
        return policy_bytes(self.contract, [(weight[0], bias[0])])


def tracking_task(population: Population, cores: int | None = None) -> TrackingTask:
    """The task for these robots, on this many cores or else on all. Raises InputError for a robot that walks."""
    if population.robot.kind == "legged":
        raise InputError(
            f"tune makes a tracking policy for an arm, and the {population.robot.title} walks.\n"
            "For a gait, run: robot-bridge train --task walk"
        )
    motion = sweeping_motion(population.nominal, population.calibration, population.safety)
    threads = int(np.clip(cores or joblib.cpu_count(), 1, MOST_THREADS))
    return TrackingTask(population.nominal, population.ranges, motion, population.episode(SLOW_PERIOD), threads)
