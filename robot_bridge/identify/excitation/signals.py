"""The kinds of motion. Each is radians from a stance's centre, of shape (ticks, joints), and starts and ends at 0."""

from collections.abc import Sequence

import numpy as np

from robot_bridge.identify.excitation.duty import DutyEstimate
from robot_bridge.identify.excitation.stances import Stance
from robot_bridge.robot.settings import RADIANS_PER_COUNT
from robot_bridge.types import Array

MOST_DUTY = 0.7  # Friction and the other joints' pushes add up to 0.2 to the estimate.
LEAST_SPARE = 0.1
WAVE_SHARE = 0.7  # Of the spare duty: all joints wave at once, on one supply.
CHIRP_BAND = 0.4, 6.0  # Hz. A servo and its link ring at 2 to 4 Hz.
HELD_OUT_SECONDS = 7.5


class Signals:
    """Makes each kind of motion as large as a stance's room and its servos' spare duty allow.

    Args:
        stance: Where the motion takes place.
        duty: How hard the servos would work.
        rate: Ticks a second.
        rng: Draws sizes, phases and order.
    """

    def __init__(self, stance: Stance, duty: DutyEstimate, rate: float, rng: np.random.Generator) -> None:
        self._stance, self._duty, self._rate, self._rng = stance, duty, rate, rng
        self._room, self._joints = stance.room, len(stance.room)
        self._spare = np.maximum(MOST_DUTY - stance.holding, LEAST_SPARE)
        sizes = np.linspace(0.05, 2, 40)[:, None] * self._room
        bearable = duty.stepping(stance.centre, sizes) <= self._spare
        self._largest_step = np.where(bearable, sizes, sizes[0]).max(axis=0)

    def steps(self) -> Array:
        """Five sizes, up and down: stiffness, delay, damping and the acceleration limit."""
        side, half = self._sides(), self._largest_step / 2
        levels = []
        for size in np.geomspace(np.minimum(0.025, half / 4), half, 4) * self._rng.uniform(0.85, 1, (4, self._joints)):
            levels += [side * size, 0 * size]
            side = -side
        return self._held([*levels, side * half, -side * half, side * half], 0.7)

    def reversals(self) -> Array:
        """Back and forth by a few encoder counts: the dead zone, breakaway and backlash."""
        side = self._sides() * RADIANS_PER_COUNT
        return self._held([side * counts for counts in (2, -2, 4, -4, 7, -7, 12, -12)], 0.35)

    def ramps(self) -> Array:
        """A creeping triangle and a slow one: dry friction either way, as the load changes."""
        triangle = np.interp(self._times(4.0), [0, 1, 3, 4], [0, 1, -1, 0])
        return np.vstack([triangle * self._sides() * np.minimum(height, self._room) for height in (0.04, np.inf)])

    def chirp(self) -> Array:
        """Armature and damping. Neighbours sweep opposite ways, so that one's push is not taken for the other's."""
        seconds = 8.0
        t, (low, high) = self._times(seconds), CHIRP_BAND
        rising = (np.arange(self._joints) + self._rng.integers(2)) % 2
        frequency = low * (high / low) ** np.where(rising, t / seconds, 1 - t / seconds)
        phase = 2 * np.pi * (frequency.cumsum(axis=0) / self._rate + self._rng.random(self._joints))
        return self._faded(self._amplitude(frequency) * np.sin(phase))

    def multisine(self) -> Array:
        """Four sine waves at once, from 0.3 to 2.3 Hz."""
        frequency = np.array([0.3, 0.7, 1.3, 2.3])[:, None] * self._rng.uniform(0.8, 1.25, (4, self._joints))
        turns = self._times(HELD_OUT_SECONDS)[..., None] * frequency + self._rng.random(frequency.shape)
        return self._faded((self._amplitude(frequency) * np.sin(2 * np.pi * turns)).sum(axis=1) / len(frequency))

    def random_steps(self) -> Array:
        """Twelve steps to random levels."""
        return self._held(list(self._rng.uniform(-0.5, 0.5, (12, self._joints)) * self._largest_step), 0.55)

    def reaches(self) -> Array:
        """Smooth moves from point to point, as in picking and placing."""
        points = self._rng.uniform(-1, 1, (7, self._joints)) * self._amplitude(np.array(0.6))
        points[[0, -1]] = 0
        moves = [glide(points[index], points[index + 1], 0.95, self._rate) for index in range(len(points) - 1)]
        return np.vstack([part for move in moves for part in (move, move[[-1] * round(0.3 * self._rate)])])

    def jitter(self) -> Array:
        """A drift with noise on it, renewed 25 times a second, as a learned policy's targets are."""
        noise = self._rng.uniform(-1, 1, (round(25 * HELD_OUT_SECONDS), self._joints))
        drift = np.apply_along_axis(np.convolve, 0, noise, np.hanning(25), "same")
        targets = 0.8 * drift / np.abs(drift).max(axis=0) * self._amplitude(np.array(0.8))
        targets += 0.1 * noise * self._largest_step
        return self._faded(targets[(np.arange(round(HELD_OUT_SECONDS * self._rate)) * 25 / self._rate).astype(int)])

    def _times(self, seconds: float) -> Array:
        return np.arange(round(seconds * self._rate))[:, None] / self._rate

    def _sides(self) -> Array:
        return self._rng.choice([-1.0, 1.0], self._joints)

    def _amplitude(self, frequency: Array) -> Array:
        return np.minimum(WAVE_SHARE * self._spare / self._duty.waving(self._stance.centre, frequency), self._room)

    def _faded(self, signal: Array) -> Array:
        ticks = np.arange(len(signal))[:, None]
        return signal * np.minimum(np.minimum(ticks, ticks[::-1]) / (0.4 * self._rate), 1)

    def _held(self, levels: Sequence[Array], seconds: float) -> Array:
        """Each level in turn. The joints step one after another, which spreads the supply's peaks."""
        delays = self._rng.permutation(self._joints) / self._joints
        turn = np.floor(self._times((len(levels) + 1) * seconds) / seconds - delays).astype(int)
        return np.take_along_axis(np.vstack([*levels, np.zeros(self._joints)]), turn, axis=0)


def glide(start: Array, end: Array, seconds: float, rate: float) -> Array:
    """A straight move on half a cosine, whose top speed is π/2 times its mean."""
    ticks = max(round(seconds * rate), 1)
    return start + (end - start) * (0.5 - 0.5 * np.cos(np.pi * np.arange(1, ticks + 1) / ticks))[:, None]
