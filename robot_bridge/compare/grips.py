"""Finds where a recorded gripper closed on something, which simulated robots would otherwise close straight through."""

from collections.abc import Iterator

import numpy as np

from robot_bridge.compare.thresholds import HELD_BAND, HELD_SECONDS, PRESSING_VOLTS, WARM_UP
from robot_bridge.logs.reader import Recording
from robot_bridge.types import Array


def find_grips(recording: Recording) -> Array:
    """Shape (rows, joints): where a jaw pressed towards closing, and yet stood still."""
    signals, robot = recording.signals, recording.robot
    t, position = signals["t"], signals["position"]
    gripping = np.zeros(position.shape, bool)
    if "duty" not in signals:
        return gripping
    closing_volts = -signals["duty"] * (recording.header.supply_voltage or robot.supply_voltage)
    for jaw in (index for index, joint in enumerate(robot.joints) if joint.gripper):
        for rows in _stretches(closing_volts[:, jaw] >= PRESSING_VOLTS):
            held = rows[np.abs(position[rows, jaw] - position[rows[-1], jaw]) < HELD_BAND]
            if held.size and t[held[-1]] - t[held[0]] >= HELD_SECONDS:
                gripping[held[0] : held[-1] + 1, jaw] = True
    return gripping


def until_recovered(t: Array, gripping: Array) -> Array:
    """`gripping`, with each grip lengthened until a jaw that met nothing would have caught up again."""
    last_gripped = np.maximum.accumulate(np.where(gripping, t[:, None], -np.inf))
    return np.asarray(t[:, None] - last_gripped <= WARM_UP)


def jaw_stops(position: Array, gripping: Array) -> Array | None:
    """The angle past which each jaw could not close on each row, or minus infinity. None if it gripped nothing.

    An object is taken to be there for as long as the jaw did not close past it, before a grip and after it.
    """
    if not gripping.any():
        return None
    stops = np.full(position.shape, -np.inf)
    for jaw in np.flatnonzero(gripping.any(axis=0)):
        for grip in _stretches(gripping[:, jaw]):
            angle = np.nanmedian(position[grip, jaw])
            passed = (position[:, jaw] < angle - HELD_BAND) & ~np.isin(np.arange(len(position)), grip)
            around = next(rows for rows in _stretches(~passed) if grip[0] in rows)
            stops[around, jaw] = np.maximum(stops[around, jaw], angle)
    return stops


def _stretches(mask: Array) -> Iterator[Array]:
    """The indices of each unbroken run of true values."""
    rows = np.flatnonzero(mask)
    return (stretch for stretch in np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1) if stretch.size)
