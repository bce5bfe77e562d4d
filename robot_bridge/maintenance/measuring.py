"""Measuring a limp robot's zeros and ranges while a person moves it. Nothing is written."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import Bus
from robot_bridge.bus.errors import NoReplyError
from robot_bridge.bus.poller import Poller
from robot_bridge.bus.registers import COUNTS_PER_TURN
from robot_bridge.calibration.checks import NOTABLY_SHORT, TOO_SHORT, doubt_about_span
from robot_bridge.calibration.model import LAST_COUNT, MIDDLE, Sweep, turns_freely
from robot_bridge.errors import BridgeError
from robot_bridge.maintenance.guide import Guide, Step, wait_for
from robot_bridge.robot.description import Joint, Robot
from robot_bridge.robot.settings import RADIANS_PER_COUNT

CENTRE = MIDDLE - 1  # Where LeRobot puts the middle of a range.
LONGEST_SILENCE = 0.5  # Seconds. Any longer, and a joint could have made half a turn unseen.
FULL_TURN = math.radians(355)
SWEEP_TRIES = 5


def wrapped(counts: int) -> int:
    """Into -2048 to 2047."""
    return (counts + MIDDLE) % COUNTS_PER_TURN - MIDDLE


class Tracker:
    """Follows each joint's reading continuously, across the encoder's seam and whatever its turn counter says."""

    def __init__(self, bus: Bus, robot: Robot) -> None:
        self._poller = Poller(bus, robot.ids)
        self.counts = np.array(bus.read_all(robot.ids, reg.PRESENT_POSITION))
        self.low, self.high = self.counts.copy(), self.counts.copy()
        self._recent = [self.counts] * 3
        self._started = bus.transport.now()

    def update(self) -> None:
        feedback = self._poller.poll()
        silent = feedback.t - np.maximum(feedback.heard_at, self._started) > LONGEST_SILENCE
        if silent.any():
            raise NoReplyError(np.array(self._poller.ids)[silent])
        step = (feedback.position - self.counts + MIDDLE) % COUNTS_PER_TURN - MIDDLE
        self._recent = [*self._recent[1:], self.counts + step * feedback.fresh]
        self.counts = np.sort(self._recent, axis=0)[1]  # One wild sample must not widen a range.
        self.low, self.high = np.minimum(self.low, self.counts), np.maximum(self.high, self.counts)

    def settle(self) -> None:
        for _ in self._recent:
            self.update()

    @property
    def spans(self) -> list[float]:
        return ((self.high - self.low) * RADIANS_PER_COUNT).tolist()


def sweep_arm(
    bus: Bus, robot: Robot, memories: Mapping[int, bytes], guide: Guide, notify: Callable[[str], None]
) -> list[Sweep]:
    """Each joint's zero is the middle between its stops, so it does not hang on how anything was held."""
    tracker = Tracker(bus, robot)
    _sweep_until_plausible(bus, robot, tracker, guide)
    ends = list(zip(tracker.low.tolist(), tracker.high.tolist(), tracker.spans, strict=True))
    sweeps = []
    for index, (joint, (low, high, span)) in enumerate(zip(robot.joints, ends, strict=True)):
        applied = reg.HOMING_OFFSET.get(memories[joint.id])
        if turns_freely(joint) and not TOO_SHORT * np.ptp(joint.range) <= span <= FULL_TURN:
            notify(f"{joint.name} was not turned from stop to stop, so its zero has to be shown by hand.")
            offset = _offset_for(_held_at_zero(bus, tracker, guide, joint, index) + applied)
            sweeps.append(Sweep(offset, 0, LAST_COUNT))
        else:
            sweeps.append(centred_sweep(low + applied, high + applied))
    return sweeps


def centred_sweep(low: int, high: int) -> Sweep:
    """Puts the raw counts `low` to `high`, which may run across the seam, in the middle of the encoder's range."""
    offset = _offset_for((low + high) // 2)
    start = (low - offset) % COUNTS_PER_TURN
    return Sweep(offset, start, start + high - low)


def align_joints(bus: Bus, robot: Robot, guide: Guide) -> dict[str, float]:
    """The Duck's offsets in radians: what each servo reads while its joint is held at zero."""
    tracker = Tracker(bus, robot)
    return {
        joint.name: round(wrapped(_held_at_zero(bus, tracker, guide, joint, index) - MIDDLE) * RADIANS_PER_COUNT, 4)
        for index, joint in enumerate(robot.joints)
    }


def _sweep_until_plausible(bus: Bus, robot: Robot, tracker: Tracker, guide: Guide) -> None:
    def watch() -> str:
        tracker.update()
        shares = zip(robot.joint_names, tracker.spans / (np.ptp(robot.limits, axis=1) - NOTABLY_SHORT), strict=True)
        short = [f"{name} {share:.0%}" for name, share in shares if share < 1]
        return f"Still short: {', '.join(short)}" if short else "Every joint has its full range."

    names, instruction = robot.joint_names, "Move each joint slowly to one stop and then to the other."
    for attempt in range(SWEEP_TRIES):
        wait_for(guide, Step("sweep", names, instruction), bus.transport, watch)
        tracker.settle()
        doubts = {
            joint.name: doubt
            for joint, span in zip(robot.joints, tracker.spans, strict=True)
            if not turns_freely(joint) and (doubt := doubt_about_span(joint, span)) and (doubt.fatal or not attempt)
        }
        if not doubts:
            return
        faults = "; ".join(doubt.message for doubt in doubts.values())
        names, instruction = tuple(doubts), f"So far, {faults}. Move these to both stops again."
    raise BridgeError(f"{faults}. Nothing was saved.\nCheck that each joint moves freely and its horn is screwed on.")


def _held_at_zero(bus: Bus, tracker: Tracker, guide: Guide, joint: Joint, index: int) -> int:
    def watch() -> str:
        tracker.update()
        return f"{joint.name} reads {tracker.counts[index] % COUNTS_PER_TURN}"

    instruction = f"Hold {joint.name} at its zero, as in the robot's assembly guide."
    wait_for(guide, Step("align", (joint.name,), instruction), bus.transport, watch)
    tracker.settle()
    return int(tracker.counts[index])


def _offset_for(raw_centre: int) -> int:
    """-2048 is the one result that the register cannot hold."""
    return max(wrapped(raw_centre - CENTRE), -2047)
