"""Notices a servo that has restarted, as after a brown-out. It comes back limp, with its saved gains."""

from collections.abc import Iterator, Sequence

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import Wait
from robot_bridge.bus.poller import SLACK
from robot_bridge.runtime.servos import Reading, Servos
from robot_bridge.runtime.stops import Reason, Stop, named
from robot_bridge.runtime.tuning import Tuning, differences

FIRST, SIZE = reg.P_GAIN.address, reg.MAXIMUM_ACCELERATION.span.stop - reg.P_GAIN.address
ROUND_PERIOD = 0.2


class ResetMonitor:
    """The tick's block does not show a restart, but a restart takes time, and so misses replies.

    A servo that missed one has its registers read back. After two it gets no goals until then, since a goal would turn
    it on and make it jump. The others are read back in turn. `restarted` are those found changed.
    """

    def __init__(self, servos: Servos, tunings: Sequence[Tuning]) -> None:
        self.restarted: set[int] = set()
        self._servos = servos
        self._expected = [tuning | {reg.TORQUE_ENABLE: 1} for tuning in tunings]
        self._wait = Wait(servos.latency + SLACK, servos.latency + SLACK)
        self._doubted: dict[int, None] = {}  # A queue without repeats.
        self._missing: set[int] = set()
        self._turn, self._next_round = 0, 0.0

    def note(self, reading: Reading) -> None:
        if reading.complete and not self._missing:
            return
        missing = set(np.flatnonzero(~reading.fresh).tolist())
        self._servos.live -= missing & self._missing
        self._doubted |= dict.fromkeys(missing - self.restarted)
        self._missing = missing

    def check(self, now: float, spare_time: float) -> Iterator[Stop]:
        """Reads at most one servo, and unless that one waits for goals, only if the tick has `spare_time`."""
        if not self._doubted and now < self._next_round:
            return
        live = self._servos.live
        answering = sorted((joint for joint in self._doubted if joint not in self._missing), key=live.__contains__)
        joint = answering[0] if answering else self._turn
        if joint in live and spare_time < self._servos.bus.wire_time(2 * SIZE) + self._servos.latency:
            return
        if not answering:
            if now < self._next_round:
                return
            self._turn, self._next_round = (joint + 1) % len(self._expected), now + ROUND_PERIOD
        if joint not in self._missing and joint not in self.restarted:
            yield from self._read_back(joint)

    def _read_back(self, joint: int) -> Iterator[Stop]:
        servos = self._servos
        reply = servos.bus.read_once(servos.ids[joint], FIRST, SIZE, self._wait)
        if reply is None:
            return
        self._doubted.pop(joint, None)
        if not differences(self._expected[joint], bytes(FIRST) + reply.payload):
            servos.live.add(joint)
            return
        servos.live.discard(joint)
        self.restarted.add(joint)
        yield Stop(
            Reason.BROWNOUT,
            f"{named(servos.robot, [joint])} lost its torque or its settings, as it does when its supply dips.\n"
            "Use a supply that gives more current, and check the power leads.",
        )
