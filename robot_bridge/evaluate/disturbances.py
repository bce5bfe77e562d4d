"""Sensor noise, action noise and pushes. Each robot has its own seed, so its luck does not depend on its batch."""

from collections.abc import Sequence

import numpy as np

from robot_bridge.profile.parameters import FIRST_PUSH, PUSH_PERIOD
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Array

NOISES = {
    "position": "position_noise",
    "speed": "speed_noise",
    "gyro": "gyro_noise",
    "accelerometer": "accelerometer_noise",
    "goal": "action_noise",
}
BLOCK_TICKS = 256


class Disturbances:
    """What the world does to each of some robots, by the noise levels and the push in its parameters."""

    def __init__(self, params: Sequence[RobotParams], seeds: Sequence[int]) -> None:
        self._levels = {signal: np.zeros((len(params), 1)) for signal in NOISES}
        self._push = np.zeros((len(params), 1))
        self.set_params(params, slice(None))
        self._seeds = seeds
        self._blocks: dict[str, tuple[int, Array]] = {}
        self._pushes = 0

    def set_params(self, params: Sequence[RobotParams], robots: Array | slice) -> None:
        """Give each of `robots` the noise levels and the push of new parameters."""
        for signal, name in NOISES.items():
            self._levels[signal][robots, 0] = [own.world[name] for own in params]
        self._push[robots, 0] = [own.world["push"] for own in params]

    def noisy(self, signal: str, values: Array, tick: int) -> Array:
        """`values`, shape (robots, width), plus the signal's noise."""
        if signal not in NOISES or not self._levels[signal].any():
            return values
        block, row = divmod(tick, BLOCK_TICKS)
        if signal not in self._blocks or self._blocks[signal][0] != block:
            draws = np.empty((len(values), BLOCK_TICKS, values.shape[1]))
            for rng, own in zip(self._streams(list(NOISES).index(signal), block), draws, strict=True):
                rng.standard_normal(out=own)
            self._blocks[signal] = block, draws.swapaxes(0, 1)
        return values + self._blocks[signal][1][row] * self._levels[signal]

    def push(self, t: float, trunk_velocity: Array) -> None:
        """When a push is due, add it to `trunk_velocity`, shape (robots, 2), in a random direction."""
        if t >= FIRST_PUSH + self._pushes * PUSH_PERIOD and self._push.any():
            bearing = np.array([rng.uniform(0, 2 * np.pi) for rng in self._streams(len(NOISES), self._pushes)])
            trunk_velocity += self._push * np.column_stack([np.cos(bearing), np.sin(bearing)])
            self._pushes += 1

    def _streams(self, *purpose: int) -> list[np.random.Generator]:
        return [np.random.default_rng([seed, *purpose]) for seed in self._seeds]
