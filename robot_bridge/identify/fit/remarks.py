"""What an owner should look into: a poor fit, a joint unlike its siblings or its former self, and the like."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.identify.fit.duty_caps import EARLY
from robot_bridge.identify.fit.screening import runs
from robot_bridge.logs.log import Log
from robot_bridge.profile.profile import Estimate, Profile
from robot_bridge.profile.variants import DUTY_PER_RADIAN, find_variant
from robot_bridge.profile.zeros import HAND_ERROR, improves_on
from robot_bridge.robot.settings import RADIANS_PER_COUNT
from robot_bridge.types import Array

# For each parameter: the ratio that is worth a remark, and likely causes of more and of less.
NOTABLE = {
    "stiffness": (1.3, "a stronger servo type, or a lighter link than the model's", "a weak motor or another type"),
    "damping": (1.4, "another gear ratio, or stiff grease", "another gear ratio"),
    "armature": (1.6, "another gear ratio, or an unstated mass", "another gear ratio"),
    "friction": (2.2, "wear, dirt, or a part that rubs", "a gearbox that has run in"),
    "backlash": (2.5, "a loose horn or worn gears", "a tightened horn"),
}
EVIDENT = 2.0  # Half-widths of a 90 % interval. A robot offers dozens of comparisons, and chance must win none.
VAGUEST = 1.7  # A value that is not known to within this factor supports no remark.
RATED_PLAY, WORRYING_PLAY = np.radians([0.5, 1.0])
POOR_FIT_DEG = 1.0
NOTABLE_PAYLOAD = 0.03  # kg
SHAKE = 4 * RADIANS_PER_COUNT
SHORTEST_REST, WATCHED = 0.7, 0.4  # s that goals must stand still, and how much of the end of that is judged.
LEAST_TURNS = 3
UNDAMPED = 0.7  # The share of its swing that a shaking joint keeps from one half of that to the other.
FACTORY_P = reg.P_GAIN.default
STRIDE = 0.5  # rad that a joint travels in a step
TOO_SLOW = 0.75  # Share of the gait's speed.
GAIT_SPEED = 5.24  # rad/s: the limit on targets that the Duck's walking policies were trained with.

DETERMINED_BY = {
    "stiffness": "holding and moving against gravity, with the payload stated",
    "damping": "ramps at several speeds",
    "friction": "slow ramps both ways, with little gravity on the joint",
    "armature": "steps, and chirps up to 4 Hz",
    "delay": "steps or chirps, logged at 50 Hz or more",
    "torque_limit": "a step long enough to reach full duty, and a known load",
    "stall_torque": "lifting a weight that the joint can hardly move",
    "speed_limit": "a step of 60° or more",
    "acceleration_limit": "steps of 10° or more, with the limit turned on",
    "load_friction": "slow ramps up and down, in poses with different gravity loads",
    "backlash": "slow reversals with little gravity on the joint",
}


def remarks(profile: Profile, logs: Sequence[Log], previous: Profile | None = None) -> tuple[str, ...]:
    """Sentences for the owner about `profile`, which was fitted to `logs`, and about changes since `previous`."""
    shakes = _shakes(logs)
    return (
        *_poor_fit(profile),
        *_zeros(profile),
        *_unlike_siblings(profile),
        *(_changes(profile, previous) if previous else ()),
        *_play(profile, shakes),
        *_shaking(shakes),
        *_ceilings(profile),
        *_unstated_payload(profile, logs),
        *_slowness(profile),
    )


def fits_poorly(profile: Profile) -> bool:
    """Whether its error on held-out motion is large, and not far below the stock model's."""
    scores = profile.scores
    return bool(scores and scores["law"].rms_deg > max(POOR_FIT_DEG, scores["stock"].rms_deg / 2))


def _poor_fit(profile: Profile) -> Iterator[str]:
    if fits_poorly(profile):
        yield (
            "The fit predicts new motion poorly. Unless the report shows collisions or clamped goals there, "
            "check the payload or loads, the units and the servo settings."
        )


def _zeros(profile: Profile) -> Iterator[str]:
    """Each zero that gravity shows to be wrong."""
    if profile.calibration is None:
        return
    for joint, zero in profile.zeros.items():
        swept_within = profile.calibration.joints[joint].zero_bound
        if improves_on(zero, swept_within) and abs(zero.offset) > HAND_ERROR:
            explained = abs(zero.offset) - zero.bound <= swept_within + HAND_ERROR
            cause = "as its short sweep allows" if explained else "more than its sweep explains, so check its horn"
            yield (
                f"The zero of {joint} is off by {np.degrees(zero.offset):+.1f}° (±{np.degrees(zero.bound):.1f}°), "
                f"{cause}. A run with this profile corrects it. For other programs, calibrate that joint again."
            )


def _unstated_payload(profile: Profile, logs: Sequence[Log]) -> Iterator[str]:
    """Other tools' logs state none, and their motion seldom tells a payload from friction."""
    if (stated := logs[0].payload) is not None and (extra := profile.payload - stated) > NOTABLE_PAYLOAD:
        yield (
            f"The arm moves as if it carried {1000 * extra:.0f} g more than was stated, which model.xml leaves out. "
            "If it has a camera or tool, weigh that and give it as `payload`."
        )


def _early_ceilings(profile: Profile) -> dict[str, float]:
    """The duty at which each joint's torque was seen to stop rising, where that is well short of full duty."""
    duties = {
        joint: e["torque_limit"].value * DUTY_PER_RADIAN * profile.settings[joint].p / e["stiffness"].value
        for joint, e in profile.joints.items()
        if e["torque_limit"].source == "fitted"
    }
    return {joint: duty for joint, duty in duties.items() if duty < 0.9 * EARLY}


def _ceilings(profile: Profile) -> Iterator[str]:
    if early := _early_ceilings(profile):
        joints = "every joint" if len(early) == len(profile.joints) > 1 else ", ".join(early)
        limit = np.mean([profile.joints[joint]["torque_limit"].value for joint in early])
        yield (
            f"The torque of {joints} stops rising at {np.mean(list(early.values())):.0%} duty, or {limit:.2f} N m: "
            "look for a lowered torque limit, or a supply that limits its current."
        )


def _comparable(profile: Profile, joint: str, parameter: str) -> Estimate:
    """Stiffness for each volt and unit of P, so that gains and supplies drop out."""
    estimate = profile.joints[joint][parameter]
    return estimate.times(1 / (profile.settings[joint].p * profile.supply_voltage) if parameter == "stiffness" else 1)


def _half_width(estimate: Estimate) -> float:
    """Of its interval, in natural logarithms."""
    return math.log(estimate.high / estimate.low) / 2 if estimate.low > 0 else math.inf


def _departure(joint: str, parameter: str, estimate: Estimate, usual: Estimate, against: str) -> Iterator[str]:
    ratio, more, less = NOTABLE[parameter]
    if "prior" in (estimate.source, usual.source) or (parameter == "backlash" and estimate.low < RATED_PLAY):
        return
    doubt = max(_half_width(estimate), _half_width(usual))
    if doubt > math.log(VAGUEST):
        return
    found = estimate.value / usual.value
    if abs(math.log(found)) > max(math.log(ratio), EVIDENT * doubt):
        yield f"{joint} has {found:.1f} times the {parameter} {against}: look for {more if found > 1 else less}."


def _unlike_siblings(profile: Profile) -> Iterator[str]:
    for parameter in NOTABLE:
        estimates = {joint: _comparable(profile, joint, parameter) for joint in profile.joints}
        for joint, estimate in estimates.items():
            others = [
                (e.value, e.low, e.high) for name, e in estimates.items() if name != joint and e.source == "fitted"
            ]
            if len(others) < 2:
                continue
            value, low, high = np.median(others, axis=0).tolist()
            if estimate.value > value or parameter not in ("friction", "backlash"):
                usual = Estimate(value=value, low=low, high=high, source="fitted")
                yield from _departure(joint, parameter, estimate, usual, "of the other joints")


def _changes(profile: Profile, previous: Profile) -> Iterator[str]:
    for joint in profile.joints:
        for parameter in NOTABLE:
            now, before = (_comparable(one, joint, parameter) for one in (profile, previous))
            yield from _departure(joint, parameter, now, before, "that it had in the earlier profile")


def _play(profile: Profile, shaking: Collection[str]) -> Iterator[str]:
    """Play that is surely more than the servo's rating, and what it means for holding still."""
    plays = {joint: e["backlash"].value for joint, e in profile.joints.items() if e["backlash"].low > RATED_PLAY}
    if not plays:
        return
    each = ", ".join(f"{joint} has {np.degrees(play):.1f}°" for joint, play in plays.items())
    advice = "Tighten the horns' screws." if max(plays.values()) > WORRYING_PLAY else "Check the horns' screws."
    gain = max(profile.settings[joint].p for joint in plays)
    if not shaking and gain < FACTORY_P:
        advice += (
            f" No shaking at rest was seen at P {gain}, but this much play can make a joint shake at the factory's "
            f"P {FACTORY_P}."
        )
    yield f"{each} of play, where a new servo has up to {np.degrees(RATED_PLAY):.1f}°. {advice}"


class _Shake(NamedTuple):
    swing: float  # rad, from peak to peak
    gain: int  # The lowest P at which it was seen.


def _shakes(logs: Sequence[Log]) -> dict[str, _Shake]:
    """Each joint that kept shaking in at least two rests. It may do so in only one pose, or at only one gain."""
    seen: dict[str, list[_Shake]] = defaultdict(list)
    for log in logs:
        for swings in _swings_at_rest(log):
            for joint, settings, swing in zip(log.robot.joint_names, log.settings, swings, strict=True):
                if swing > SHAKE:
                    seen[joint].append(_Shake(swing, settings.p))
    return {
        joint: _Shake(float(np.median([shake.swing for shake in shakes])), min(shake.gain for shake in shakes))
        for joint, shakes in seen.items()
        if len(shakes) >= 2
    }


def _swings_at_rest(log: Log) -> Iterator[list[float]]:
    """For each time that every goal stood still under power, each joint's lasting swing at the end of it."""
    resting = (np.diff(log.goal, axis=0) == 0).all(axis=1)
    if log.powered is not None:
        resting &= log.powered[1:].all(axis=1)
    for first, end in runs(resting):
        if log.t[end] - log.t[first] > SHORTEST_REST:
            settled = log.position[np.searchsorted(log.t, log.t[end] - WATCHED) : end]
            yield [_lasting_swing(angles[np.isfinite(angles)]) for angles in settled.T]


def _lasting_swing(angles: Array) -> float:
    """From peak to peak, or 0 for angles that creep or die down."""
    moves = np.diff(angles)
    if np.count_nonzero(np.diff(np.sign(moves[moves != 0]))) < LEAST_TURNS:
        return 0.0
    earlier, later = map(np.ptp, np.array_split(angles, 2))
    return float(np.ptp(angles)) if later >= UNDAMPED * earlier else 0.0


def _shaking(shakes: Mapping[str, _Shake]) -> Iterator[str]:
    for joint, (swing, gain) in shakes.items():
        yield f"{joint} shakes by {np.degrees(swing):.1f}° at rest at P {gain}: lower that gain, or take up its play."


def _slowness(profile: Profile) -> Iterator[str]:
    """For a walking robot, whether its joints can keep up with a gait, and if not, why."""
    if profile.description().kind != "legged":
        return
    params = profile.params()
    rated = find_variant(profile.variant).rated_voltage
    free_speed = (params.value("torque_limit") - params.value("friction")) / params.value("damping")
    speed = min(free_speed, params.value("speed_limit"))
    limit = float(params.servos["acceleration_limit"].max())
    if limit and (peak := (STRIDE * limit) ** 0.5) < min(speed, 0.9 * GAIT_SPEED):
        speed, cause = peak, f"the acceleration limit of {limit:.0f} rad/s² is on; a gait needs it off"
    elif rated > 9 and profile.supply_voltage < 10:
        cause = f"12 V servos are running on {profile.supply_voltage:.1f} V"
    elif profile.supply_voltage < 0.9 * rated:
        cause = f"the supply gives only {profile.supply_voltage:.1f} V; charge the battery"
    elif _is_slow_motor(profile):
        cause = "the motors are slower than their type; check that they are not 12 V servos"
    else:
        return
    if speed < TOO_SLOW * GAIT_SPEED:
        yield f"The joints reach {speed:.1f} rad/s in a stride, where the usual gait needs {GAIT_SPEED}: {cause}."


def _is_slow_motor(profile: Profile) -> bool:
    """Whether most joints' damping alone, for their stiffness, keeps them too slow at full duty."""
    speeds = [
        e["stiffness"].high / (DUTY_PER_RADIAN * profile.settings[joint].p * e["damping"].value)
        for joint, e in profile.joints.items()
        if e["damping"].source == "fitted"
    ]
    return bool(speeds) and float(np.median(speeds)) < GAIT_SPEED * TOO_SLOW
