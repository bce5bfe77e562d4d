"""Finds what happened to a robot from outside: a push, a fall or a safety stop."""

from collections.abc import Sequence

import numpy as np

from robot_bridge.compare.result import Event
from robot_bridge.compare.thresholds import (
    BEFORE_EVENT,
    BEFORE_FALL,
    PUSH_ACCELERATION,
    PUSH_OVER_GAIT,
    PUSH_SECONDS,
    PUSH_TILT,
)
from robot_bridge.identify.walk.loads import BodySignals
from robot_bridge.logs.log import CUT_OFF, Log
from robot_bridge.logs.reader import Recording
from robot_bridge.motion.kinematics import GRAVITY
from robot_bridge.robot.state import has_fallen
from robot_bridge.types import Array

NO_SAFETY_STOP = (None, "", "finished", "interrupted", CUT_OFF, "fallen")  # A fall is an event of its own.
STEPS_SEEN = 0.85  # Quantile of the trunk's accelerations that stands for the gait's own.


def stop_events(recording: Recording, log: Log, time: float) -> list[Event]:
    """The safety stop that ended `log` at `time`, in the words that `run` recorded, if one did."""
    if recording.stop_reason in NO_SAFETY_STOP:
        return []
    said = [text.splitlines()[0] for _, text in recording.events[-1:] if text and recording.header.purpose == "run"]
    return [Event(kind="stop", time=time, log=log.name, reason=recording.stop_reason, message="".join(said))]


def body_events(log: Log, t: Array, body: BodySignals) -> list[Event]:
    """A walker's first push and its fall, if it had them. `t` gives each row's time."""
    fallen = has_fallen(body.gravity)
    upright = int(fallen.argmax()) if fallen.any() else len(fallen)
    pushed = _first_push(t, body, upright)
    events = [] if pushed is None else [Event(kind="push", time=pushed, log=log.name)]
    if fallen.any() or log.stop_reason == "fallen":
        events.append(Event(kind="fall", time=t[min(upright, len(fallen) - 1)], log=log.name))
    return events


def undisturbed_until(events: Sequence[Event]) -> float:
    """The time, in s, up to which the run is the robot's own doing."""
    margins = {"push": BEFORE_EVENT, "fall": BEFORE_FALL, "collision": BEFORE_EVENT}
    return min((event.time - margins.get(event.kind, 0.0) for event in events), default=np.inf)


def _first_push(t: Array, body: BodySignals, end: int) -> float | None:
    """When the trunk, still upright, was thrown harder than by any step, and for longer than a footfall lasts."""
    rows = max(round(PUSH_SECONDS / np.median(np.diff(t))), 1)
    down = body.gravity[:end]
    if end < 2 * rows:
        return None
    thrown = np.linalg.norm(body.accelerometer[:end] + GRAVITY * down, axis=1)
    lasting = np.lib.stride_tricks.sliding_window_view(thrown, rows).min(axis=1)
    upright = np.linalg.norm(down - np.median(down, axis=0), axis=1)[: len(lasting)] < PUSH_TILT
    pushed = upright & (lasting > max(PUSH_ACCELERATION, PUSH_OVER_GAIT * np.quantile(lasting, STEPS_SEEN)))
    return float(t[pushed.argmax()]) if pushed.any() else None
