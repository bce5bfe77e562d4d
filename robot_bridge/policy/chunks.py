"""Playing chunks of actions, while the network works on the next."""

import math
from collections.abc import Callable
from concurrent.futures import Future

import numpy as np

from robot_bridge.policy.contract import Contract
from robot_bridge.policy.worker import Worker
from robot_bridge.types import Array

BLEND = 0.5  # s
QUICK_SHARE = 0.25  # Of a period. A network that needs no more is waited for, so its chunk starts at once.
SPARE_TIME = 1.5  # The next chunk is asked for this many times as early as the network has lately needed.
NOT_ASKED = -1


class ChunkPlayer:
    """Says when each robot of a batch needs a chunk, and which action of it is due.

    A chunk's first action belongs to the tick that it was asked in. If it arrives later, the actions that the last
    chunk has played meanwhile are skipped. With no action left, the robot holds its target.

    Attributes:
        worker: Computes the chunks of one robot in real time. Without one, no time passes but the contract's latency.
        holding: Which robots had no action in the last tick.
        held_ticks: How often the first robot has had none, apart from the wait for its first chunk.
    """

    def __init__(self, contract: Contract, robots: int, joints: int) -> None:
        self._action = action = contract.action
        self._rate, self._length, self._execute = contract.rate, action.chunk, action.execute or action.chunk
        self._latency = round(action.latency * contract.rate)
        self.worker: Worker | None = None
        self.held_ticks = 0
        self._robots = np.arange(robots)
        self._chunk, self._next = np.zeros((2, robots, action.chunk, joints))
        self._place, self._asked_at, self._waited, self._played = np.zeros((4, robots), int)
        self._gap, self._step = np.zeros((2, robots, joints))
        self.holding, self._joining, self._has_begun = np.zeros((3, robots), bool)
        self._future: Future[Array] | None = None

    def reset(self, rows: Array | slice) -> None:
        """Drop these robots' chunks, and any that is on its way."""
        self._place[rows], self._waited[rows], self._has_begun[rows] = self._length, NOT_ASKED, False
        self._chunk[rows], self._gap[rows], self._future = 0.0, 0.0, None

    @property
    def lead(self) -> int:
        """Ticks before a chunk runs out at which the next must be asked for."""
        needed = self.worker.seconds * self._rate if self.worker else 0.0
        return max(self._latency, math.ceil(SPARE_TIME * needed) + 1 if needed > QUICK_SHARE else 0)

    def due(self) -> Array:
        """The mask of the robots that must `ask` in this tick."""
        # Asking in a chunk's first half could leave nothing of the next by the time that it arrives.
        latest = self._length - min(self.lead, self._length // 2)
        return (self._waited == NOT_ASKED) & (self._place >= min(self._execute, latest))

    def ask(self, due: Array, compute: Callable[[], Array]) -> None:
        """Get these robots' next chunks from `compute`, which gives the shape (robots, ticks, joints)."""
        self._asked_at[due], self._waited[due] = self._place[due], 0
        if self.worker is None:
            self._next[due] = compute()[due]
        else:
            self._future = self.worker.submit(compute, wait=0.0 if self.lead else QUICK_SHARE / self._rate)

    def play(self, may_hold: bool = True) -> Array:
        """This tick's actions, of shape (robots, joints). Unless it `may_hold`, it waits for a chunk that is late."""
        last = self._length - 1
        if self._future and (self._future.done() or (self._place[0] > last and not may_hold)):
            self._next[:], self._future = self._future.result(), None
        self._joining = arrived = (self._waited >= self._latency) & (self._future is None)
        if arrived.any():
            self._chunk[arrived] = self._next[arrived]
            self._place[arrived] -= self._asked_at[arrived]
            self._waited[arrived], self._played[arrived], self._has_begun[arrived] = NOT_ASKED, 0, True
            before = np.minimum(self._place, last - 1)
            self._step = np.abs(self._chunk[self._robots, before + 1] - self._chunk[self._robots, before])
        self.holding = self._place > last
        self.held_ticks += bool(self.holding[0] and self._has_begun[0])
        actions = self._chunk[self._robots, np.minimum(self._place, last)]
        self._place += ~self.holding
        self._waited += self._waited != NOT_ASKED
        self._played += 1
        return np.asarray(actions)

    def joined(self, wanted: Array, last: Array, scale: Array) -> Array:
        """The targets `wanted`, with the jump from the `last` ones to a new chunk spread over the blend.

        A step no larger than the chunk's own is no jump, so chunks that agree are played as they are. `scale` gives
        the radians of a unit of action.
        """
        if not (ticks := self._blend_ticks()):
            return wanted
        if self._joining.any():
            jump, own = last - wanted, self._step * np.abs(scale)
            self._gap[self._joining] = (jump - jump.clip(-own, own))[self._joining]
        return np.asarray(wanted + self._gap * np.maximum(1 - self._played / (ticks + 1), 0)[:, None])

    def _blend_ticks(self) -> int:
        """A network with short, timely chunks steers tick by tick, and a blend would only delay it."""
        if self._action.blend is not None:
            return round(self._action.blend * self._rate)
        return round(BLEND * self._rate) if self.lead or self._execute >= BLEND * self._rate else 0
