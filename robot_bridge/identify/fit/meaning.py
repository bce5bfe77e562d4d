"""Checks other tools' logs against physics, and undoes a goal in another scale or another convention."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from robot_bridge.identify.fit import conventions
from robot_bridge.identify.fit.balance import COMPLIANCES, CREEPING, JointAccount, Moments
from robot_bridge.identify.fit.conventions import EVIDENT, UNDONE, in_our_convention
from robot_bridge.logs.log import Doubt, Log
from robot_bridge.types import Array

# Shares to which a fault must cut the unexplained error: beside a proven one, where nothing else could cause it,
# and where droop could.
SUGGESTIVE, DECISIVE, OVERWHELMING = 0.75, 0.5, 0.3
LEAST_SWEEP = 60  # Moments in motion. A line goes through a few held poses by chance.
LEAST_SLOPE = 0.035  # -100..100 taken for degrees is off by 0.035 to 0.19 on four of an SO-101's five arm joints.
INERTIA_SLOPE = 0.01  # s². Times the square of a motion's frequency, it is the most travel that inertia adds.
LEAST_OFFSET = np.radians(3.0)  # More than friction and the dead zone hold a weak servo away from its goal.
LEAST_EFFECT = np.radians(1.2)  # RMS. Friction alone imitates up to 1.0° in sound real logs.
PAST_THE_RANGE = np.radians(1)
ODD_ONE_OUT = 3.0  # Times the usual error: a log that is checked again by itself.
UNEXPLAINED = 1.6  # The `Doubt` factor of a fault that stays.


def reconciled(logs: Sequence[Log]) -> list[Log]:
    """`logs` with goals in their positions' scale and the model's zeros and directions, and a `Doubt` for each change.

    The logs of one folder or dataset are judged together. Our own recordings need no check.
    """
    result = list(logs)
    groups: dict[str, list[int]] = {}
    for index, log in enumerate(logs):
        if log.stop_reason is None:
            dataset, episode, _ = log.source.rpartition(", episode ")
            groups.setdefault(dataset if episode else str(Path(log.source).parent), []).append(index)
    for members in groups.values():
        group, odd = _reconciled_together([logs[index] for index in members])
        for number, index in enumerate(members):
            result[index] = _reconciled_together([logs[index]])[0][0] if number in odd else group[number]
    return result


def has_unknown_load(log: Log) -> bool:
    """Whether `log` is of the built-in bench, whose weight is only an example, and does not say what it swung."""
    return log.robot.source == "pendulum" and log.load is None


def _reconciled_together(logs: list[Log]) -> tuple[list[Log], set[int]]:
    """The logs as one account explains them, and those that it does not."""
    where, moments = conventions.names_of(logs), Moments.of(logs)
    suspects = [] if any(map(has_unknown_load, logs)) else conventions.suspects(moments)
    if suspects and suspects[0].share < EVIDENT:
        logs = in_our_convention(logs, suspects[0].convention)
        moments = Moments.of(logs)
    if scales := _goal_scales(moments):
        doubt = _scale_doubt(moments, where, scales)
        logs = [_rescaled(log, scales, doubt) for log in logs]
        moments = Moments.of(logs)
    if moments.robot.kind == "arm":
        logs = _within_travel(logs, moments, where)
    return logs, _odd_ones_out(moments) if len(logs) > 1 else set()


def _goal_scales(moments: Moments) -> dict[int, JointAccount]:
    """The joints whose goals are in another scale. One that proves it lets its siblings follow on less evidence."""
    gravity = moments.gravity()
    proven, likely = {}, {}
    for joint in range(len(moments.robot.joints)):
        plain, scaled = (moments.explain(joint, gravity, with_scale=free) for free in (False, True))
        if not (plain and scaled and scaled.error < SUGGESTIVE * plain.error and scaled.slope > LEAST_SLOPE - 1):
            continue
        rows = moments.calm[:, joint]
        position, speed, torque = (signal[rows, joint] for signal in (moments.position, moments.speed, gravity))
        effect = scaled.slope * position + scaled.offset
        overshoot = INERTIA_SLOPE * speed.var() / max(position.var(), LEAST_EFFECT**2)
        is_scaled = not -LEAST_SLOPE - overshoot < scaled.slope < LEAST_SLOPE
        is_large = is_scaled or abs(effect.mean()) > LEAST_OFFSET
        if _rms(effect) < LEAST_EFFECT:
            continue
        # Friction under load, a camera or the table can imitate a scale, but only as far as the joint can droop.
        is_past_droop = _rms(effect) > LEAST_EFFECT + COMPLIANCES[-1] * _rms(torque)
        sweeps = np.count_nonzero(np.abs(speed) > CREEPING) > max(LEAST_SWEEP, len(speed) / 2)
        needed = DECISIVE if is_past_droop else OVERWHELMING if sweeps else 0
        if is_large and scaled.error < needed * plain.error:
            proven[joint] = scaled
        elif sweeps:
            likely[joint] = scaled
    has_a_scale = any(abs(found.slope) > LEAST_SLOPE for found in proven.values())
    if not has_a_scale:
        return proven
    # Units share their zero, so a small offset on a loaded joint is real droop, such as a camera's, and must stay.
    is_loaded = np.abs(gravity).max(axis=0) > conventions.LOADED
    return {
        joint: found._replace(offset=0.0) if is_loaded[joint] and abs(found.offset) < LEAST_OFFSET else found
        for joint, found in sorted((proven | likely).items())
    }


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _scale_doubt(moments: Moments, where: str, scales: dict[int, JointAccount]) -> Doubt:
    faults = []
    for joint, found in scales.items():
        name = moments.robot.joint_names[joint]
        offset = np.degrees(found.slope * moments.position[:, joint].mean() + found.offset)
        is_scaled = abs(found.slope) > LEAST_SLOPE or abs(offset) < np.degrees(LEAST_OFFSET)
        faults.append(
            f"{name} travels {1 / (1 + found.slope):.2f} of its goal"
            if is_scaled
            else f"{name} stays {abs(offset):.0f}° from its goal"
        )
    return Doubt(
        f"Goals and positions are not in one scale in {where}: {', '.join(faults)}. A fit takes the positions to be "
        "right. Check both columns' units (-100..100 is not degrees), and the calibration's zeros.",
        UNDONE,
    )


def _rescaled(log: Log, scales: dict[int, JointAccount], doubt: Doubt) -> Log:
    goal = log.goal.copy()
    for joint, found in scales.items():
        goal[:, joint] = (goal[:, joint] - found.offset) / (1 + found.slope)
    return replace(log, goal=goal, doubts=(*log.doubts, doubt))


def _within_travel(logs: list[Log], moments: Moments, where: str) -> list[Log]:
    """Names each joint that reads beyond its stops. One that gravity ignores is moved into the model's range."""
    robot, travels = moments.robot, conventions.travel_of(np.concatenate([log.position for log in logs]))
    past_the_stops = conventions.past_the_stops(robot, travels)
    for index, joint in enumerate(robot.joints):
        travel, is_impossible = travels[:, index], past_the_stops[index]
        middle, half_range = np.mean(joint.range), np.ptp(joint.range) / 2
        reach = np.abs(travel - middle).max()
        if joint.gripper or reach < half_range + PAST_THE_RANGE:
            continue
        low, high = np.degrees(travel)
        reads = f"{joint.name} reads {low:.0f}° to {high:.0f}° in {where}"
        impossible = f"{reads}, which is past its stops, so its zero is shifted or its unit is wrong."
        if np.ptp(travel) < 2 * half_range and not conventions.bears_on_gravity(moments, index):
            shift = float(travel.mean() - middle)
            undone = f"A fit moves it by {-np.degrees(shift):.0f}°, which changes no torque."
            logs = [conventions.shifted_zero(robot, index, shift).undone(log) for log in logs]
            if is_impossible:
                doubt = Doubt(f"{impossible} {undone}", factor=1.0)
                logs = [replace(log, doubts=(*log.doubts, doubt)) for log in logs]
            else:
                note = f"{reads}, past the model's range, so its zero may be shifted. {undone}"
                logs = [log.noted(note) for log in logs]
        elif is_impossible:
            doubt = Doubt(f"{impossible} Check the calibration that the log was made with.", UNEXPLAINED)
            logs = [replace(log, doubts=(*log.doubts, doubt)) for log in logs]
    return logs


def _odd_ones_out(moments: Moments) -> set[int]:
    gravity, odd = moments.gravity(), set()
    for joint in range(len(moments.robot.joints)):
        if found := moments.explain(joint, gravity, with_scale=False):
            logs = moments.log[moments.calm[:, joint]]
            is_large = np.abs(found.residual) > max(ODD_ONE_OUT * found.error, LEAST_EFFECT)
            mostly_large = 2 * np.bincount(logs, is_large) > np.bincount(logs)
            odd |= set(np.flatnonzero(mostly_large).tolist())
    return odd
