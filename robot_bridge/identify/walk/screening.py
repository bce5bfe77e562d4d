"""Keeps the part of each walk that can be fitted, and says why if there is none."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter

from robot_bridge.errors import InputError
from robot_bridge.identify.fit.screening import runs
from robot_bridge.identify.walk.loads import Walker, resampled
from robot_bridge.identify.walk.signals import body_signals, has_imu, has_turned_axes
from robot_bridge.logs.log import Log
from robot_bridge.logs.repairs import LONGEST_BLANK
from robot_bridge.motion.kinematics import GRAVITY
from robot_bridge.robot.state import has_fallen

SHORTEST_WALK = 5.0  # s: some ten strides, of which two are held out.
BEFORE_FALL = 1.0  # s in which a robot staggers, and more than its feet may touch.
STRIDE, STEPPING = 0.5, 0.2  # s, and the rad/s that some leg joint's goal exceeds for half of that in a walk.
SHORTEST_TICK = 0.014  # s. Closer rows add only time to the fit.
UPRIGHT_WITHIN = 4.5  # m/s² from straight up, for an accelerometer's mean: a tilt of 27°.
MOST_CHECKED = 3000  # Rows in which the gyro is held against the legs.
ON_FLOOR = "Record a walk of about 30 s with: robot-bridge run POLICY.onnx --command vx=0.1 --duration 30"
ON_STAND = "To measure the servos alone, hang the robot on a stand and run: robot-bridge identify"


def fittable_walks(walks: Sequence[Log]) -> tuple[list[Log], list[str]]:
    """Each walk up to its fall, and a note for what was left out. Raises InputError if nothing is left."""
    kept, notes, refusals = [], [], []
    for walk in walks:
        if not (walk.robot.imu_site and walk.robot.foot_geoms):
            raise InputError(
                f"{walk.source} is a walk, but the robot's description names no IMU or no feet.\n{ON_STAND}"
            )
        walker = Walker(walk.robot)
        stepping = _without_standing(walk, walker)
        upright = _until_fall(stepping) if has_imu(walk) else stepping
        if faults := _faults(upright, walker, fell=upright is not stepping):
            refusals.append(f"{walk.source} is a walk on the floor, but {', and '.join(faults)}.")
            notes.append(f"The walk {walk.name} was left out: {', and '.join(faults)}.")
            continue
        if upright is not stepping:
            notes.append(f"The robot fell in {walk.name}, so only its first {upright.t[-1]:.0f} s were used.")
        every = int(np.ceil(SHORTEST_TICK / upright.row_interval))
        kept.append(replace(upright.rows(slice(None, None, every)), on_its_feet=True))
    if not kept:
        raise InputError(f"{refusals[0]}\n{ON_FLOOR}\n{ON_STAND}")
    return kept, notes


def _without_standing(log: Log, walker: Walker) -> Log:
    """Friction holds a standing joint under a wide range of loads, so standing counts as being in transit."""
    speed = np.abs(np.gradient(np.nan_to_num(log.goal[:, walker.in_legs]), log.t, axis=0)).max(axis=1)
    standing = median_filter(speed, round(STRIDE / log.row_interval) | 1) < STEPPING
    return replace(log, in_transit=standing if log.in_transit is None else standing | log.in_transit)


def _until_fall(log: Log) -> Log:
    fallen = has_fallen(body_signals(log).gravity)
    if fallen[0] or not (fallen.any() or log.stop_reason == "fallen"):
        return log
    fall = log.t[fallen.argmax() if fallen.any() else -1]
    return log.rows(slice(max(int(np.searchsorted(log.t, fall - BEFORE_FALL)), 2)))


def _faults(log: Log, walker: Walker, fell: bool) -> list[str]:
    assert log.in_transit is not None
    faults = []
    if (seconds := np.count_nonzero(~log.in_transit) * log.row_interval) < SHORTEST_WALK:
        ending = " before the robot falls" if fell else ""
        faults.append(f"its steps last {seconds:.1f} s{ending}, where a fit needs {SHORTEST_WALK:.0f} s")
    if not has_imu(log):
        lacking = [name for name in ("gyro", "accelerometer") if getattr(log, name) is None]
        state = f"it has no {' or '.join(lacking)}" if lacking else "its IMU's readings do not change"
        faults.append(f"{state}, from which the floor's forces are worked out")
    elif (blank := _longest_blank(log)) > LONGEST_BLANK:
        faults.append(f"its IMU's readings are missing for {blank:.1f} s on end")
    elif np.linalg.norm((mean := body_signals(log).accelerometer.mean(axis=0)) - [0, 0, GRAVITY]) > UPRIGHT_WITHIN:
        x, y, z = mean
        faults.append(
            f"its accelerometer reads ({x:.1f}, {y:.1f}, {z:.1f}) m/s² on average, where an upright one with x ahead, "
            "y left and z up reads (0, 0, 9.8)"
        )
    elif not faults and _axes_are_turned(log, walker):
        faults.append("its gyro does not turn as the legs do, so its axes are not x ahead, y left and z up")
    return faults


def _longest_blank(log: Log) -> float:
    signals = np.hstack([own for own in (log.gyro, log.accelerometer, log.gravity) if own is not None])
    lost = ~np.isfinite(signals).all(axis=1) & (True if log.in_transit is None else ~log.in_transit)
    return max((end - first for first, end in runs(lost)), default=0) * log.row_interval


def _axes_are_turned(log: Log, walker: Walker) -> bool:
    assert log.in_transit is not None
    first = log.rows(np.flatnonzero(~log.in_transit)[:MOST_CHECKED])
    soles = walker.soles(first.t, resampled(first.position, first.t, first.t))
    return has_turned_axes(body_signals(first), soles)
