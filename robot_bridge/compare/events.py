"""Finds what happened to a robot from outside: a push, a fall or a safety stop."""

import math
from collections.abc import Sequence

import numpy as np

from robot_bridge.compare.result import Event
from robot_bridge.identify.walk.loads import BodySignals
from robot_bridge.identify.walk.signals import body_signals
from robot_bridge.logs.log import CUT_OFF, Log
from robot_bridge.logs.reader import Recording
from robot_bridge.motion.kinematics import GRAVITY
from robot_bridge.robot.state import has_fallen
from robot_bridge.types import Array

NO_SAFETY_STOP = (None, "", "finished", "interrupted", CUT_OFF, "fallen")  # A fall is an event of its own.
BEFORE_EVENT = 0.2  # s before a push or a collision that are not judged.
BEFORE_FALL = 0.3  # s before a robot lies over, in which more than its feet may touch.
PUSHES = (0.06, 5.5), (0.04, 12.0)  # For how many s a push throws the trunk, by at least how many m/s².
PUSH_OVER_GAIT = 1.9  # Factor by which that must also exceed the gait's own.
PUSH_TILT = math.radians(15)  # rad from its usual lean, past which a robot was falling already.
STEPS_SEEN = 0.85  # Quantile of the trunk's accelerations that stands for the gait's own.


def stop_events(recording: Recording, log: str, time: float) -> list[Event]:
    """The safety stop that ended the `log` of that name at `time`, in the words that `run` recorded, if one did."""
    if recording.stop_reason in NO_SAFETY_STOP:
        return []
    said = [text.splitlines()[0] for _, text in recording.events[-1:] if text and recording.header.purpose == "run"]
    return [Event(kind="stop", time=time, log=log, reason=recording.stop_reason, message="".join(said))]


def body_events(log: Log, t: Array) -> list[Event]:
    """A walker's first push and its fall, if it had them. `t` gives each row's time."""
    body = body_signals(log)
    fallen = has_fallen(body.gravity)
    upright = int(fallen.argmax()) if fallen.any() else len(fallen)
    pushes = [time for push in PUSHES for time in _thrown_at(t, body, upright, *push)]
    events = [Event(kind="push", time=min(pushes), log=log.name)] if pushes else []
    if fallen.any() or log.stop_reason == "fallen":
        events.append(Event(kind="fall", time=t[min(upright, len(fallen) - 1)], log=log.name))
    return events


def undisturbed_until(events: Sequence[Event]) -> float:
    """The time, in s, up to which the run is the robot's own doing."""
    margins = {"push": BEFORE_EVENT, "fall": BEFORE_FALL, "collision": BEFORE_EVENT}
    return min((event.time - margins.get(event.kind, 0.0) for event in events), default=np.inf)


def _thrown_at(t: Array, body: BodySignals, end: int, seconds: float, acceleration: float) -> list[float]:
    """When the trunk, still upright, was thrown harder than by any step, and for longer than a footfall lasts."""
    rows = max(round(seconds / np.median(np.diff(t))), 1)
    down = body.gravity[:end]
    if end < 2 * rows:
        return []
    thrown = np.linalg.norm(body.accelerometer[:end] + GRAVITY * down, axis=1)
    lasting = np.lib.stride_tricks.sliding_window_view(thrown, rows).min(axis=1)
    upright = np.linalg.norm(down - np.median(down, axis=0), axis=1)[: len(lasting)] < PUSH_TILT
    pushed = upright & (lasting > max(acceleration, PUSH_OVER_GAIT * np.quantile(lasting, STEPS_SEEN)))
    return [float(time) for time in t[np.flatnonzero(pushed)]]
