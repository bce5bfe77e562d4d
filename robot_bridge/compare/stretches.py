"""Cuts a run into the stretches that are judged: no easing, parking or pause, and nothing after a push or a fall."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from robot_bridge.compare.events import body_events, stop_events, undisturbed_until
from robot_bridge.compare.grips import find_grips
from robot_bridge.compare.result import Event
from robot_bridge.errors import InputError
from robot_bridge.identify.fit.screening import gap_rows, runs, without_spikes
from robot_bridge.identify.fit.segments import Piece
from robot_bridge.identify.walk.footing import is_on_its_feet
from robot_bridge.identify.walk.imu_axes import has_turned_axes
from robot_bridge.identify.walk.loads import Walker
from robot_bridge.identify.walk.screening import AXES, MOST_CHECKED, lifted_rows, stepping_rows
from robot_bridge.identify.walk.signals import body_signals, has_imu, sensed_with_soles, supply_of
from robot_bridge.logs.log import Log
from robot_bridge.logs.reader import Recording
from robot_bridge.logs.recording import Phase
from robot_bridge.robot.state import has_fallen
from robot_bridge.types import Array

WORKING = (Phase.POLICY, Phase.EXCITATION, Phase.HELD_OUT)  # Easing and parking start or end on the table.
GRIPPED = "The gripper closed on something. It is not judged while it holds on."
NO_IMU = "{} is a walk, which cannot be judged without a gyro and an accelerometer."
LIFTED = "The robot was lifted off the floor in {}. It is not judged while it is in the air."
FEW_STRIDES = 2.0  # s of steps, which show how the IMU is turned.
SHORTEST_LOG = 0.3  # s
LEAST_READINGS = 0.5  # Share of a joint's positions that must be there.
STILL_JOINT = math.radians(1.0)  # rad of travel, under which a joint has not moved.
WARM_UP = 0.4  # s for a simulated joint to settle under its load, or a jaw to recover from a grip.
LONGEST_LEAD_IN = 0.7  # Share of a short log that may go to settling.
WINDOW_SECONDS = 5.0  # s: the least length of the parts into which a long run is cut.
LEAD_IN = 4.0, 1.0  # s before such a part, at most and at least: a setpoint has a long memory.
SUPPLY_SECONDS, SAG = 1.0, 0.1  # A supply that is down by this share for a run's last s has dropped.


@dataclass(frozen=True)
class Stretch(Piece):
    """Unbroken motion, from `start` seconds on its log's clock."""

    on_feet: bool = False

    @property
    def title(self) -> str:
        """Its log's name, and when its judged rows begin and end."""
        first, last = self.start + self.log.t[[int(self.counted.any(axis=1).argmax()), -1]]
        return f"{self.log.name}, {first:.0f}–{last:.0f} s"

    def rows(self, first: int, end: int, judged_from: int = 0) -> Self:
        """Only these rows, of which the first are simulated but not judged while the robot settles."""
        log, counted = self.log.rows(slice(first, end)), self.counted[first:end].copy()
        counted[log.t < min(WARM_UP, LONGEST_LEAD_IN * log.t[-1])] = False
        counted[: max(judged_from - first, 0)] = False
        return replace(self, log=log, start=self.start + float(self.log.t[first]), counted=counted)

    def windows(self) -> list[Self]:
        """Parts of about WINDOW_SECONDS, each led in from a calm moment, since a simulated joint starts at rest."""
        log, t = self.log, self.log.t
        edges = np.searchsorted(t, np.linspace(0, t[-1], max(int(t[-1] / WINDOW_SECONDS), 1) + 1)[1:-1])
        unrest = np.nan_to_num(np.abs(log.goal - log.position).max(axis=1), nan=np.inf)
        parts = []
        for first, end in pairwise([0, *edges, len(t)]):
            earliest, latest = np.searchsorted(t, t[first] - np.array(LEAD_IN))
            calmest = earliest + (unrest[earliest : latest + 1] + unrest[earliest + 1 : latest + 2]).argmin()
            parts.append(self.rows(calmest, end, first))
        return [part for part in parts if part.is_usable]

    @property
    def is_usable(self) -> bool:
        """Whether it is long enough, with some readings of every joint."""
        return bool(self.log.t[-1] >= SHORTEST_LOG and np.isfinite(self.log.position).any(axis=0).all())


@dataclass(frozen=True, eq=False)
class RealRun:
    """One log, as it is judged.

    Attributes:
        log: From its first working row to its last.
        stretches: What is judged of it.
        events: What happened to it, in order.
        on_feet: Whether the robot stood on the floor.
        notes: What was assumed or left out.
    """

    log: Log
    stretches: Sequence[Stretch]
    events: Sequence[Event] = ()
    on_feet: bool = False
    notes: Sequence[str] = ()

    @property
    def supply(self) -> tuple[float | None, float | None]:
        """The volts that it states, and None. If they fell by more than a load explains: the last ones, and when."""
        stated = self.log.supply_voltage
        if self.log.voltage is None or stated is None or not self.stretches:
            return stated, None
        t = np.concatenate([stretch.start + stretch.log.t for stretch in self.stretches])
        volts = np.concatenate([supply_of(stretch.log, stated) for stretch in self.stretches])
        last, full = float(volts[t > t[-1] - SUPPLY_SECONDS].max()), t[volts >= (1 - SAG) * stated]
        return (stated, None) if last >= (1 - SAG) * stated else (last, float(full[-1]) if full.size else None)


def runs_of(sources: Sequence[Recording | Log]) -> tuple[dict[int, RealRun], list[str]]:
    """Those that can be judged, by their place in `sources`, and a note for each other. Raises if none can be."""
    found: dict[int, RealRun] = {}
    refusals = []
    for number, source in enumerate(sources):
        try:
            place = len(found)
            found[number] = run_of_log(source, place) if isinstance(source, Log) else run_of_recording(source, place)
        except InputError as error:
            refusals.append(error)
    if not found:
        raise refusals[0]
    return found, [f"Left out: {str(error).splitlines()[0]}" for error in refusals]


def run_of_log(log: Log, number: int = 0) -> RealRun:
    """Another tool's log, which is the `number`th of those compared."""
    log = _checked(without_spikes(log)[0])
    on_feet = is_on_its_feet(log)
    if on_feet and not has_imu(log):
        return RealRun(log, [], on_feet=True, notes=[*log.notes, NO_IMU.format(log.name)])
    events = body_events(log, log.t) if on_feet else []
    whole = Stretch(log, number, 0.0, np.isfinite(log.position), on_feet)
    wanted, left_out = _with_known_loads(whole, log.t < undisturbed_until(events))
    return RealRun(log, _unbroken(whole, wanted), events, on_feet, [*log.notes, *left_out])


def run_of_recording(recording: Recording, number: int = 0) -> RealRun:
    """A recording of our own, however it ended."""
    signals, is_working = recording.signals, _working_rows(recording)
    working = np.flatnonzero(is_working & np.isfinite(signals["position"]).all(axis=1))
    if len(working) < 2 or not signals["powered"][working].any():
        ending = f"it ended with {recording.stop_reason!r}" if recording.stop_reason else "it was cut off"
        said = "".join(f": {event.message.rstrip('.')}" for event in stop_events(recording, "", 0) if event.message)
        raise InputError(f"no policy drove the robot in {recording.path}; {ending}{said}.\nRecord a run that moves it.")
    rows = slice(working[0], working[-1] + 1)
    log = _checked(without_spikes(recording.log(rows))[0])
    t = signals["t"][rows]
    gripping = t[:, None] - np.maximum.accumulate(np.where(find_grips(recording)[rows], t[:, None], -np.inf)) <= WARM_UP
    sensed = all(own is not None and np.isfinite(own).any() for own in (log.gyro, log.accelerometer))
    on_feet = sensed and recording.header.purpose == "run" and is_on_its_feet(log)
    events = body_events(log, t) if on_feet else []
    whole = Stretch(log, number, float(t[0]), np.isfinite(log.position) & ~gripping, on_feet)
    wanted, left_out = _with_known_loads(whole, is_working[rows] & (t < undisturbed_until(events)))
    notes = [*log.notes, *([GRIPPED] if gripping.any() else []), *left_out]
    return RealRun(log, _unbroken(whole, wanted), [*events, *stop_events(recording, log.name, t[-1])], on_feet, notes)


def _with_known_loads(whole: Stretch, wanted: Array) -> tuple[Array, list[str]]:
    """Those of the `wanted` rows on which a walker's IMU gives the floor's forces, and a note for any others."""
    if not whole.on_feet:
        return wanted, []
    log, walker = whole.log, Walker(whole.log.robot)
    lifted = np.zeros_like(wanted)
    if wanted.sum() * log.row_interval >= FEW_STRIDES:  # Of these rows alone, since a fall unloads the legs too.
        lifted[wanted] = lifted_rows(log.rows(wanted))
    upturned = has_fallen(body_signals(log).gravity).all()  # Though its knees carry it.
    steps = np.flatnonzero((upturned | wanted & ~lifted) & stepping_rows(log, walker))[:MOST_CHECKED]
    if len(steps) * log.row_interval >= FEW_STRIDES and (
        upturned or has_turned_axes(*sensed_with_soles(log.rows(steps), walker), log.row_interval)
    ):
        raise InputError(
            f"the IMU in {log.source} does not move as the legs do, so its axes are not {AXES}.\n"
            "Check how it is mounted, and which columns hold it."
        )
    return wanted & ~lifted, [LIFTED.format(log.name)] if lifted.any() else []


def _working_rows(recording: Recording) -> Array:
    """With the row before, which has the goal from which a servo set off, and for a walker its warm-up."""
    t, working = recording.signals["t"], np.isin(recording.signals["phase"], WORKING)
    until_work = np.minimum.accumulate(np.where(working, t, np.inf)[::-1])[::-1] - t
    return np.asarray(np.r_[working[1:], False] | (until_work <= (WARM_UP if recording.robot.kind == "legged" else 0)))


def _unbroken(whole: Stretch, wanted: Array) -> list[Stretch]:
    gaps = [0, *gap_rows(whole.log), len(wanted)]
    parts = (
        whole.rows(low + first, low + end) for low, high in pairwise(gaps) for first, end in runs(wanted[low:high])
    )
    return [part for part in parts if part.is_usable]


def _checked(log: Log) -> Log:
    if log.t[-1] < SHORTEST_LOG:
        ending = f", and ended with {log.stop_reason!r}" if log.stop_reason else ""
        raise InputError(
            f"{log.source} holds only {log.t[-1]:.2f} s of motion{ending}.\nCompare a run of a few seconds."
        )
    for name, share in zip(log.robot.joint_names, np.isfinite(log.position).mean(axis=0), strict=True):
        if share < LEAST_READINGS:
            raise InputError(f"{log.source} lacks most of the positions of {name}.\nCompare a complete log.")
    return log
