"""Noise on the goals, which is how ranges allow for what no parameter expresses."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robot_bridge.compare.by_replay import SIGN_ALLOWANCE, ReplayCheck, replay_windows
from robot_bridge.compare.windows import Window
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Array

LEVELS = np.geomspace(0.002, 1.0, 19)  # rad
SPARE = 1.1


def straying(windows: Sequence[Window], centre: RobotParams, levels: Sequence[float]) -> Array:
    """How far each level of noise moves each joint: root mean squares, shape (levels, joints)."""

    def noisy(window: Window, level: float) -> Window:
        noise = level * np.random.default_rng(0).standard_normal(window.log.goal.shape)
        return replace(window, log=replace(window.log, goal=window.log.goal + noise))

    tried = [noisy(window, level) for level in (0.0, *levels) for window in windows]
    predicted = replay_windows([centre] * len(tried), tried)
    rows = np.concatenate([trace[window.judged] for trace, window in zip(predicted, tried, strict=True)])
    calm, *others = np.split(rows, len(levels) + 1)
    return np.sqrt(np.mean((np.array(others) - calm) ** 2, axis=1))


def covering_noise(replay: ReplayCheck) -> float:
    """The least noise that lets every joint stray as far as the run did, or else the most that a range may have."""
    left = np.sqrt(np.nanmean((replay.measured - replay.plants.mean(axis=0)) ** 2, axis=1))
    failed = {metric.joint for metric in replay.metrics if not metric.inside}
    needed = SPARE * left / SIGN_ALLOWANCE * [name in failed for name in replay.centre.robot.joint_names]
    enough = (straying(replay.windows, replay.centre, LEVELS.tolist()) >= needed).all(axis=1)
    return float(LEVELS[enough.argmax() if enough.any() else -1])
