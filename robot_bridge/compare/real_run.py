"""The real run, as the checks need it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from robot_bridge.compare.grips import find_grips, until_recovered
from robot_bridge.compare.policy_run import PolicyRun
from robot_bridge.compare.thresholds import LEAST_READINGS, SHORTEST_LOG, STILL_TRUNK
from robot_bridge.compare.windows import Window
from robot_bridge.errors import InputError
from robot_bridge.identify.fit.screening import without_spikes
from robot_bridge.logs.log import Log
from robot_bridge.logs.reader import Recording
from robot_bridge.logs.recording import Phase
from robot_bridge.policy.policy import Policy
from robot_bridge.robot.state import has_fallen

WORKING = (Phase.POLICY, Phase.EXCITATION, Phase.HELD_OUT)  # Easing and parking start or end on the table.


@dataclass(frozen=True, eq=False)
class RealRun:
    """What is to be judged.

    Attributes:
        wholes: One window for the whole of each log.
        policy: The policy's part, if the policy is known.
    """

    wholes: Sequence[Window]
    policy: PolicyRun | None = None

    @property
    def logs(self) -> list[Log]:
        return [whole.log for whole in self.wholes]

    @property
    def on_feet(self) -> bool:
        return self.wholes[0].gravity is not None


def run_of_logs(logs: Sequence[Log]) -> RealRun:
    """Logs of any tool, which are judged by replay alone."""
    return RealRun([_usable(Window(without_spikes(log)[0])) for log in logs])


def run_of_recording(recording: Recording, policy: Policy | None) -> RealRun:
    """A recording of our own, from its first working tick to its last, however it ended."""
    signals = recording.signals
    working = np.flatnonzero(np.isin(signals["phase"], WORKING) & np.isfinite(signals["position"]).all(axis=1))
    if len(working) < 2 or not signals["powered"][working].any():
        ending = f"it ended with {recording.stop_reason!r}" if recording.stop_reason else "it was cut off"
        raise InputError(
            f"no policy or excitation drove the robot in {recording.path}; {ending}.\nRecord a run that moves it."
        )
    rows = slice(working[0], working[-1] + 1)
    on_feet = _on_feet(recording, rows)
    if on_feet and (fallen := has_fallen(signals["gravity"][rows])).any():
        rows = slice(rows.start, rows.start + max(int(fallen.argmax()), 2))
    gripping = find_grips(recording)
    whole = Window(without_spikes(recording.log(rows))[0], gripping=until_recovered(signals["t"], gripping)[rows])
    if on_feet:
        gravity, gyro = np.nan_to_num(signals["gravity"][rows]), np.nan_to_num(signals["gyro"][rows])
        whole = replace(whole, gravity=gravity, gyro=gyro)
    return RealRun([_usable(whole)], PolicyRun(recording, policy, on_feet, gripping) if policy else None)


def _on_feet(recording: Recording, rows: slice) -> bool:
    """A trunk on a stand is still. Open foot switches prove nothing, since they may be unplugged."""
    signals = recording.signals
    if recording.robot.kind != "legged" or recording.header.purpose != "run" or {"gravity", "gyro"} - signals.keys():
        return False
    return recording.log(rows).on_its_feet or np.nan_to_num(signals["gyro"][rows]).std() > STILL_TRUNK


def _usable(whole: Window) -> Window:
    log = whole.log
    if log.t[-1] < SHORTEST_LOG:
        ending = f", and ended with {log.stop_reason!r}" if log.stop_reason else ""
        raise InputError(
            f"{log.source} holds only {log.t[-1]:.2f} s of motion{ending}.\nCompare a run of a few seconds."
        )
    for name, share in zip(log.robot.joint_names, np.isfinite(log.position).mean(axis=0), strict=True):
        if share < LEAST_READINGS:
            raise InputError(f"{log.source} lacks most of the positions of {name}.\nCompare a complete log.")
    return whole
