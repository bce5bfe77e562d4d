"""Keeps the part of each walk that can be fitted, and says why if there is none."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter, uniform_filter1d

from robot_bridge.errors import InputError
from robot_bridge.identify.fit.screening import runs
from robot_bridge.identify.walk.footing import carried_shares
from robot_bridge.identify.walk.imu_axes import has_turned_axes
from robot_bridge.identify.walk.loads import Walker, resampled
from robot_bridge.identify.walk.signals import body_signals, has_imu, imu_readings, sensed_with_soles
from robot_bridge.logs.log import Log
from robot_bridge.logs.repairs import LONGEST_BLANK
from robot_bridge.motion.kinematics import GRAVITY
from robot_bridge.robot.state import has_fallen
from robot_bridge.types import Array

SHORTEST_WALK = 5.0  # s: some ten strides, of which two are held out.
MARGIN = 1.0  # s around a fall or a lift, in which more than its feet may touch.
SETTLING, UNLOADED = 2.0, 0.25  # s over which the legs' load is averaged, and the share of its usual that is a lift.
STRIDE, STEPPING = 0.5, 0.2  # s, and the rad/s that some leg joint's goal exceeds for half of that in a walk.
SHORTEST_TICK = 0.014  # s. Closer rows add only time to the fit.
UPRIGHT_WITHIN = 4.5  # m/s² from straight up, for an accelerometer's mean: a tilt of 27°.
MOST_CHECKED = 3000  # Rows in which the IMU is held against the legs.
AXES = "x ahead, y left and z up"
ON_FLOOR = "Record a walk of about 30 s with: robot-bridge run POLICY.onnx --command vx=0.1 --duration 30"
ON_STAND = (
    "To measure the servos alone, leave the walk out, or hang the robot on a stand and run: robot-bridge identify"
)


def fittable_walks(walks: Sequence[Log]) -> tuple[list[Log], list[str]]:
    """Each walk with all but its steps `in_transit`, and notes on what was left out. Raises InputError if all was."""
    kept, notes, refusals = [], [], []
    for walk in walks:
        if not (walk.robot.imu_site and walk.robot.foot_geoms):
            raise InputError(
                f"{walk.source} is a walk, but the robot's description names no IMU or no feet.\n{ON_STAND}"
            )
        walker = Walker(walk.robot)
        stepping = stepping_rows(walk, walker)
        falling = stepping & _falling(walk)
        lifted = stepping & ~falling & lifted_rows(walk)
        events = " or ".join(words for words, rows in (("fell", falling), ("was lifted", lifted)) if rows.any())
        steps = replace(walk, in_transit=~stepping | falling | lifted, on_its_feet=True)
        if faults := ", and ".join(_faults(steps, walker, events)):
            refusals.append(f"{walk.source} is a walk on the floor, but {faults}.")
            notes.append(f"{walk.source} was left out: {faults}.")
            continue
        if events:
            notes.append(f"The robot {events} in {walk.source}, so only {_seconds(steps):.0f} s of steps were used.")
        kept.append(steps.rows(slice(None, None, int(np.ceil(SHORTEST_TICK / walk.row_interval)))))
    if not kept:
        raise InputError(f"{refusals[0]}\n{ON_FLOOR}\n{ON_STAND}")
    return kept, notes


def _rows_in(seconds: float, log: Log) -> int:
    return round(seconds / log.row_interval) | 1


def _seconds(log: Log) -> float:
    assert log.in_transit is not None
    return int(np.count_nonzero(~log.in_transit)) * log.row_interval


def stepping_rows(log: Log, walker: Walker) -> Array:
    """The rows with steps. Friction holds a standing joint under a wide range of loads, so standing tells little."""
    speed = np.abs(np.gradient(np.nan_to_num(log.goal[:, walker.in_legs]), log.t, axis=0)).max(axis=1)
    stepping: Array = median_filter(speed, _rows_in(STRIDE, log)) >= STEPPING
    return stepping if log.in_transit is None else stepping & ~log.in_transit


def _falling(log: Log) -> Array:
    """The rows in and around each fall. The Duck's own runtime logs on while its owner stands it up again."""
    fallen = has_fallen(body_signals(log).gravity) if has_imu(log) else np.zeros(len(log.t), bool)
    if fallen.all():  # More likely its IMU is upside down, which has a message of its own.
        return ~fallen
    fallen[-1] |= log.stop_reason == "fallen" and not fallen.any()
    return np.asarray(maximum_filter1d(fallen, _rows_in(2 * MARGIN, log)))


def lifted_rows(log: Log) -> Array:
    """The rows in and around each time that the legs carry far less than they do elsewhere."""
    shares = resampled(carried_shares(log)[:, None], log.t, log.t)[:, 0]
    carried = uniform_filter1d(shares, _rows_in(SETTLING, log))
    usual = min(np.quantile(carried, 0.9), 1)
    return np.asarray(maximum_filter1d(carried < UNLOADED * usual, _rows_in(2 * MARGIN, log)))


def _faults(log: Log, walker: Walker, events: str) -> list[str]:
    assert log.in_transit is not None
    faults = []
    if (seconds := _seconds(log)) < SHORTEST_WALK:
        apart = f" apart from when the robot {events}" if events else ""
        faults.append(f"its steps last {seconds:.1f} s{apart}, where a fit needs {SHORTEST_WALK:.0f} s")
    if not has_imu(log):
        lacking = [name for name in ("gyro", "accelerometer") if getattr(log, name) is None]
        state = f"it has no {' or '.join(lacking)}" if lacking else "its IMU's readings do not change"
        faults.append(f"{state}, from which the floor's forces are worked out")
    elif (blank := _longest_blank(log)) > LONGEST_BLANK:
        faults.append(f"its IMU's readings are missing for {blank:.1f} s on end")
    elif not faults:
        faults += _wrong_axes(log.rows(np.flatnonzero(~log.in_transit)[:MOST_CHECKED]), walker)
    return faults


def _longest_blank(log: Log) -> float:
    signals = np.hstack([own for own in (*imu_readings(log), log.gravity) if own is not None])
    lost = ~np.isfinite(signals).all(axis=1) & (True if log.in_transit is None else ~log.in_transit)
    return max((end - first for first, end in runs(lost)), default=0) * log.row_interval


def _wrong_axes(steps: Log, walker: Walker) -> Iterator[str]:
    body, soles = sensed_with_soles(steps, walker)
    x, y, z = mean = body.accelerometer.mean(axis=0)
    if np.linalg.norm(mean - [0, 0, GRAVITY]) > UPRIGHT_WITHIN:
        yield (
            f"its accelerometer reads ({x:.1f}, {y:.1f}, {z:.1f}) m/s² on average, where an upright one with {AXES} "
            "reads (0, 0, 9.8)"
        )
    elif has_turned_axes(body, soles, steps.row_interval):
        yield f"its IMU does not move as the legs do, so its axes are not {AXES}"
