"""Pushes on walkers in training."""

import numpy as np

from robot_bridge.physics.sensors import heading_of
from robot_bridge.tasks.task import Step
from robot_bridge.types import Array

SECONDS_BETWEEN_PUSHES = 1.0, 3.0
LEAST_PUSH = 0.45  # Of the greatest. Smaller ones teach nothing.
FALL_SECONDS = 1.5  # A fall this soon after a push is put down to it.
RUN_UP_SECONDS = 0.48  # At least, from a new start to a repeated push.
GENTLER = 0.95  # At each repeat, so that a push which nothing could take becomes one that can be learned.


class Pushes:
    """Random pushes on the trunks of `now`'s robots. Each is a complex velocity, whose real part is straight ahead.

    Few random pushes come from the wrong side at the wrong moment of a step. So those that did can be repeated.
    """

    def __init__(self, now: Step, rng: np.random.Generator) -> None:
        self._now, self._rng, self._rate = now, rng, now.contract.rate
        self._last, self._repeats = np.zeros((2, len(now.sim)), complex)
        self._last_tick = np.full(len(now.sim), -np.inf)
        periods = [term.period for term in now.contract.observations if term.kind == "phase" and term.period]
        self._cycle_ticks = self._rate * max(periods, default=1 / self._rate)

    def begin(self, places: Array, repeat: bool) -> Array:
        """Call before these places start anew. With `repeat`, those whom a push felled will meet it again.

        Returns:
            The places that will.
        """
        now = self._now
        felled = places[repeat & (now.ticks[places] - self._last_tick[places] < FALL_SECONDS * self._rate)]
        run_up = round(RUN_UP_SECONDS * self._rate)
        same_moment = run_up + (self._last_tick[felled] - run_up) % self._cycle_ticks
        self._schedule(places)
        now.until_push[felled] = (same_moment + 0.5) / self._rate
        self._repeats[felled], self._last_tick[places] = GENTLER * self._last[felled], -np.inf
        return np.asarray(felled)

    def give(self) -> None:
        """Give those that are due in this tick."""
        now, trunk = self._now, self._now.sim.trunk
        if not trunk:
            return
        now.until_push -= 1 / self._rate
        if not len(places := np.flatnonzero(now.until_push <= 0)):
            return
        speed = now.difficulty * now.greatest_push[places] * self._rng.uniform(LEAST_PUSH, 1, len(places))
        drawn, repeats = speed * np.exp(2j * np.pi * self._rng.random(len(places))), self._repeats[places]
        self._last[places], self._last_tick[places] = np.where(repeats == 0, drawn, repeats), now.ticks[places]
        in_the_world = self._last[places] * np.exp(1j * heading_of(trunk.orientation[places]))
        trunk.velocity[places, :2] += np.column_stack([in_the_world.real, in_the_world.imag])
        self._schedule(places)

    def _schedule(self, places: Array) -> None:
        self._now.until_push[places] = self._rng.uniform(*SECONDS_BETWEEN_PUSHES, len(places))
        self._repeats[places] = 0
