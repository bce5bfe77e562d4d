"""Takes large zero errors out of an arm's logs before the fit, and puts them back into its profile.

The fit treats a zero's error as small, and the MJCF forms have none. So both see the arm at its true angles, while
the profile stays in the frame of the calibration under which it was recorded.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from robot_bridge.calibration.model import UNKNOWN_ZERO, Calibration
from robot_bridge.calibration.stored import StoredCalibration
from robot_bridge.identify.zeros.measure import Zeros, measure_zeros
from robot_bridge.identify.zeros.passes import ArmSignals
from robot_bridge.logs.log import Log
from robot_bridge.profile.profile import MeasuredZero, Profile
from robot_bridge.profile.zeros import corrections_since, describe_zeros, with_zeros
from robot_bridge.types import Array


@dataclass(frozen=True)
class ZeroFrame:
    """The frame of the profile that some logs will give.

    Attributes:
        calibration: That of the first log whose zeros gravity shows, or else of the first that has one.
        zeros: What gravity shows under it.
        true: `calibration` with the likeliest zeros, wherever its own are in doubt.
    """

    calibration: Calibration | None
    zeros: dict[str, MeasuredZero]
    true: Calibration | None

    @classmethod
    def of(cls, logs: Sequence[Log]) -> Self:
        """Measure the zeros in `logs`. Those without a calibration or duties show none."""
        groups: dict[str, list[Log]] = {}
        for log in logs:
            if log.calibration:
                groups.setdefault(StoredCalibration.of(log.calibration).model_dump_json(), []).append(log)
        frames = [cls._of_one_calibration(group) for group in groups.values()]
        return max(frames, key=lambda frame: bool(frame.zeros), default=cls(None, {}, None))

    @classmethod
    def _of_one_calibration(cls, logs: Sequence[Log]) -> Self:
        calibration = logs[0].calibration
        assert calibration is not None
        motions = [motion for log in logs if log.payload == logs[0].payload and (motion := _motion(log))]
        if calibration.robot.kind != "arm" or not motions:
            return cls(calibration, {}, calibration)
        zeros = measure_zeros(calibration, motions, logs[0].payload or 0.0)
        return cls(calibration, zeros.measured, _likeliest(calibration, zeros))

    def corrected(self, logs: Sequence[Log]) -> list[Log]:
        """`logs` at the arm's true angles, each with the calibration that gives those."""
        return [self._corrected(log) for log in logs]

    def _corrected(self, log: Log) -> Log:
        if log.calibration is None or self.true is None:
            return log
        names, own = log.robot.joint_names, log.calibration
        since = corrections_since(StoredCalibration.of(self.true), own)
        # A joint that was calibrated anew has only this log to show its zero.
        alone = own if len(since) == len(names) else self._of_one_calibration([log]).true or own
        offsets, bounds = alone.zero_corrections - own.zero_corrections, alone.zero_bounds.copy()
        for joint, correction in since.items():
            index = names.index(joint)
            offsets[index], bounds[index] = -correction, self.true.zero_bounds[index]
        true = own.corrected(offsets, bounds)
        setpoint = None if log.setpoint is None else log.setpoint - offsets
        return replace(
            log, goal=log.goal - offsets, position=log.position - offsets, setpoint=setpoint, calibration=true
        )

    def restored(self, profile: Profile) -> Profile:
        """A profile that was fitted to the corrected logs, back in the owner's frame and with the measured zeros."""
        if self.calibration is None or self.true is None:
            return profile
        offsets = (self.true.zero_corrections - self.calibration.zero_corrections).tolist()
        joints = {
            joint: profile.joints[joint] | {"zero_offset": profile.joints[joint]["zero_offset"].plus(offset)}
            for joint, offset in zip(self.calibration.robot.joint_names, offsets, strict=True)
        }
        notes = (*profile.provenance.notes, *([describe_zeros(self.zeros)] if self.zeros else []))
        return profile.model_copy(
            update={
                "calibration": StoredCalibration.of(self.calibration),
                "zeros": self.zeros,
                "joints": joints,
                "provenance": profile.provenance.model_copy(update={"notes": notes}),
            }
        )


def _motion(log: Log) -> ArmSignals | None:
    """What a log shows of gravity, if anything. Held-out motion stays unseen, and an arm in transit may touch."""
    if log.duty is None or log.voltage is None:
        return None
    volts: Array = log.duty * log.voltage
    if log.powered is not None:
        volts[~log.powered] = np.nan
    for rows in (log.held_out, log.in_transit):
        if rows is not None:
            volts[rows] = np.nan
    return ArmSignals(log.t, log.goal, log.position, volts)


def _likeliest(calibration: Calibration, zeros: Zeros) -> Calibration:
    """Where a short sweep leaves room, even a zero that gravity barely shows is a better start than the sweep's."""
    measured = with_zeros(calibration, zeros.measured)
    bounds = calibration.zero_bounds
    barely_shown = (measured.zero_bounds == bounds) & (bounds < UNKNOWN_ZERO)
    return measured.corrected(barely_shown * zeros.likeliest.clip(-bounds, bounds), measured.zero_bounds)
