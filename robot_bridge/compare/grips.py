"""Finds where a recorded gripper closed on something, which simulated robots would otherwise close straight through."""

import numpy as np

from robot_bridge.identify.fit.screening import runs
from robot_bridge.logs.reader import Recording
from robot_bridge.types import Array

PRESSING_VOLTS = 1.0  # V of duty times supply: just under the lightest grip of `run`'s, 22 % of 5 V.
HELD_BAND, HELD_SECONDS = 0.01, 0.1  # A jaw that presses, and stays within so many rad for so many s, has gripped.


def find_grips(recording: Recording) -> Array:
    """Shape (rows, joints): where a jaw pressed towards closing, and yet stood still."""
    signals, robot = recording.signals, recording.robot
    t, position = signals["t"], signals["position"]
    gripping = np.zeros(position.shape, bool)
    if "duty" not in signals:
        return gripping
    closing_volts = -signals["duty"] * (recording.header.supply_voltage or robot.supply_voltage)
    for jaw in (index for index, joint in enumerate(robot.joints) if joint.gripper):
        for first, end in runs(closing_volts[:, jaw] >= PRESSING_VOLTS):
            held = first + np.flatnonzero(np.abs(position[first:end, jaw] - position[end - 1, jaw]) < HELD_BAND)
            if held.size and t[held[-1]] - t[held[0]] >= HELD_SECONDS:
                gripping[held[0] : held[-1] + 1, jaw] = True
    return gripping


def jaw_stops(position: Array, gripping: Array) -> Array | None:
    """The angle past which each jaw could not close on each row, or minus infinity. None if it gripped nothing.

    An object is taken to be there for as long as the jaw did not close past it, before a grip and after it.
    """
    if not gripping.any():
        return None
    stops = np.full(position.shape, -np.inf)
    for jaw in np.flatnonzero(gripping.any(axis=0)):
        for first, end in runs(gripping[:, jaw]):
            angle = np.nanmedian(position[first:end, jaw])
            passed = position[:, jaw] < angle - HELD_BAND
            passed[first:end] = False
            around = next(slice(low, high) for low, high in runs(~passed) if low <= first < high)
            stops[around, jaw] = np.maximum(stops[around, jaw], angle)
    return stops
