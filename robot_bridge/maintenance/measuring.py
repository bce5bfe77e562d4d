"""Measuring a limp robot's zeros and ranges while a person moves it. Nothing is written."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import Bus
from robot_bridge.bus.errors import NoReplyError
from robot_bridge.bus.poller import Poller
from robot_bridge.bus.registers import COUNTS_PER_TURN
from robot_bridge.calibration.checks import NOTABLE_BOUND, doubt_about_span
from robot_bridge.calibration.model import (
    MIDDLE,
    SHORT_SCATTER,
    WHOLE_ENCODER,
    Sweep,
    stop_span,
    turns_freely,
    wrapped,
    zero_bound_of_span,
)
from robot_bridge.errors import BridgeError
from robot_bridge.maintenance.guide import Guide, HandStep, wait_for
from robot_bridge.robot.description import Joint
from robot_bridge.robot.settings import RADIANS_PER_COUNT

CENTRE = MIDDLE - 1  # Where LeRobot puts the middle of a range.
LONGEST_SILENCE = 0.5  # Seconds. Any longer, and a joint could have made half a turn unseen.
SWEEP_TRIES = 5

logger = logging.getLogger(__name__)


class HandTracker:
    """Follows each joint's reading continuously, across the encoder's seam and whatever its turn counter says.

    Attributes:
        counts: Where each joint is now.
        low: The lowest count that each has reached.
        high: The highest.
    """

    def __init__(self, bus: Bus, joints: Sequence[Joint]) -> None:
        ids = [joint.id for joint in joints]
        self._poller = Poller(bus, ids)
        self.counts = np.array(bus.read_all(ids, reg.PRESENT_POSITION))
        self.low, self.high = self.counts.copy(), self.counts.copy()
        self._recent = [self.counts] * 3
        self._started = bus.transport.now()

    def update(self) -> None:
        """Read the joints once."""
        feedback = self._poller.poll()
        silent = feedback.t - np.maximum(feedback.heard_at, self._started) > LONGEST_SILENCE
        if silent.any():
            raise NoReplyError(np.array(self._poller.ids)[silent], self._poller.bus.port)
        step = (feedback.position - self.counts + MIDDLE) % COUNTS_PER_TURN - MIDDLE
        self._recent = [*self._recent[1:], self.counts + step * feedback.fresh]
        self.counts = np.sort(self._recent, axis=0)[1]  # One wild sample must not widen a range.
        self.low, self.high = np.minimum(self.low, self.counts), np.maximum(self.high, self.counts)

    def settle(self) -> None:
        """Read until `counts` has caught up with the joints."""
        for _ in self._recent:
            self.update()

    @property
    def spans(self) -> list[float]:
        """How far each joint has been swept, in rad."""
        return ((self.high - self.low) * RADIANS_PER_COUNT).tolist()


def sweep_arm(bus: Bus, joints: Sequence[Joint], memories: Mapping[int, bytes], guide: Guide) -> list[Sweep]:
    """A new sweep of each of `joints`, whose zero is then midway between its stops, however it was held."""
    tracker = HandTracker(bus, joints)
    _sweep_until_plausible(bus, joints, tracker, guide)
    ends = list(zip(tracker.low.tolist(), tracker.high.tolist(), tracker.spans, strict=True))
    sweeps = []
    for index, (joint, (low, high, span)) in enumerate(zip(joints, ends, strict=True)):
        if turns_freely(joint) and not _met_both_stops(joint, span):
            logger.info("%s was not turned from stop to stop, so its zero has to be shown by hand.", joint.name)
            # Limits around the zero mark it as known, where LeRobot's 0 to 4095 would not.
            zero, half = _held_at_zero(bus, tracker, guide, joint, index), _half_span(joint)
            low, high = zero - half, zero + half
        applied = reg.HOMING_OFFSET.get(memories[joint.id])
        sweeps.append(centred_sweep(low + applied, high + applied))
    return sweeps


def centred_sweep(low: int, high: int) -> Sweep:
    """Puts the raw counts `low` to `high`, which may run across the seam, in the middle of the encoder's range."""
    offset = _offset_for((low + high) // 2)
    start = (low - offset) % COUNTS_PER_TURN
    return Sweep(offset, start, start + high - low)


def align_joints(bus: Bus, joints: Sequence[Joint], guide: Guide) -> dict[str, float]:
    """The Duck's offsets in radians: what each servo reads while its joint is held at zero."""
    tracker = HandTracker(bus, joints)
    return {
        joint.name: round(wrapped(_held_at_zero(bus, tracker, guide, joint, index) - MIDDLE) * RADIANS_PER_COUNT, 4)
        for index, joint in enumerate(joints)
    }


def _met_both_stops(joint: Joint, span: float) -> bool:
    return span < WHOLE_ENCODER and zero_bound_of_span(joint, span) <= NOTABLE_BOUND


def _half_span(joint: Joint) -> int:
    """Counts from a freely turning joint's zero to each of its limits, which stay clear of the encoder's seam."""
    return round(min(stop_span(joint), WHOLE_ENCODER - SHORT_SCATTER) / RADIANS_PER_COUNT / 2)


def _sweep_until_plausible(bus: Bus, joints: Sequence[Joint], tracker: HandTracker, guide: Guide) -> None:
    """A sweep that is only mildly in doubt is asked for once more, and then taken."""

    def watch() -> str:
        tracker.update()
        short = [
            f"{joint.name} {span / stop_span(joint):.0%}"
            for joint, span in zip(joints, tracker.spans, strict=True)
            if span < stop_span(joint) and doubt_about_span(joint, span)
        ]
        return f"Still short: {', '.join(short)}" if short else "Every joint has its full range."

    names = tuple(joint.name for joint in joints)
    instruction = f"Move each of these slowly to one stop and then to the other: {', '.join(names)}."
    for attempt in range(SWEEP_TRIES):
        wait_for(guide, HandStep("sweep", names, instruction), bus.transport, watch)
        tracker.settle()
        doubts = {
            joint.name: doubt
            for joint, span in zip(joints, tracker.spans, strict=True)
            if not turns_freely(joint) and (doubt := doubt_about_span(joint, span)) and (doubt.fatal or attempt == 0)
        }
        if not doubts:
            return
        faults = "; ".join(doubt.message for doubt in doubts.values())
        names, instruction = tuple(doubts), f"So far, {faults}. Move these to both stops again."
    raise BridgeError(f"{faults}. Nothing was saved.\nCheck that each joint moves freely and its horn is screwed on.")


def _held_at_zero(bus: Bus, tracker: HandTracker, guide: Guide, joint: Joint, index: int) -> int:
    def watch() -> str:
        tracker.update()
        return f"{joint.name} reads {tracker.counts[index] % COUNTS_PER_TURN}"

    pose = f"where {joint.zero_pose}" if joint.zero_pose else "as in the robot's assembly guide"
    instruction = f"Hold {joint.name} at its zero, {pose}."
    wait_for(guide, HandStep("align", (joint.name,), instruction), bus.transport, watch)
    tracker.settle()
    return int(tracker.counts[index])


def _offset_for(raw_centre: int) -> int:
    """-2048 is the one result that the register cannot hold."""
    return max(wrapped(raw_centre - CENTRE), -2047)
