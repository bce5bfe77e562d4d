"""Judges a fit against what its servo type allows, and widens its intervals for whatever is in doubt."""

from collections.abc import Iterator, Sequence

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.identify.fit.acceleration import ERROR_CAP
from robot_bridge.identify.fit.kernel import LANES, OWN_ACCELERATION
from robot_bridge.identify.fit.law_fit import QUICK_SECONDS, LawFit
from robot_bridge.identify.fit.meaning import UNEXPLAINED, has_unknown_load
from robot_bridge.identify.fit.problem import run_candidates
from robot_bridge.logs.log import Doubt, Log
from robot_bridge.profile.parameters import CORE_PARAMETERS, SERVO_PARAMETERS
from robot_bridge.profile.profile import Estimate, Joints, Profile
from robot_bridge.profile.variants import find_variant

# Fitted over typical values. Real servos of the right type give 0.6 to 1.4, and an unlogged P of 32 doubles the first.
POSSIBLE = {"stiffness": (0.15, 3.0), "torque_limit": (0.0, 3.0), "damping": (0.1, 5.0)}
LIKELY_STIFFNESS = 0.55, 1.7
WEAKER_TYPE, WEAK = "sts3215-7.4v", 0.62  # Of a 12 V servo's stiffness: one of this type has 0.38 to 0.56.
LOWEST_SUPPLY = 5.0  # V: what the SO-101's kit gives that type.
SLOWNESS = np.geomspace(0.25, 4, LANES // 2)  # How many times longer than its type a servo takes over everything.
USUAL_SLOWNESS = 0.68, 1.4  # Sound real logs give 0.75 to 1.0, and emulated arms up to 1.2.
SLOWISH, LOW_ACCELERATION = 1.25, 50  # Less slowness will do where the register also seems far below LeRobot's 254.
FARTHEST_ZERO = 0.18  # rad. Sound real logs fit up to 0.12, and a zero that is 30° off about 0.3.
USUAL_DELAY = 0.006  # s
WHOLE_MOTION = 120.0  # s of `identify`'s own motion, by which every part of it has come up.
UNSEEN = 0.8  # What a value may be off by when none of that motion was seen.
WIDENED = (*CORE_PARAMETERS, "output_torque", "speed_limit", "acceleration_limit", "load_friction")
DELAY_DOUBT = 0.02  # s for each unit of a doubt's factor, since a delay near 0 has no useful ratio.
UNKNOWN_LOAD = Doubt(
    "What the servo moved is not known, and it sets the scale of every torque. Give its weight in `loads`. "
    "If something else pushed on the servo, this log cannot measure it.",
    factor=2.0,
)


def over_typical(fit: LawFit, parameter: str) -> dict[str, float]:
    """Each joint's fitted value over its servo type's, at the same gain and supply."""
    values, typical = fit.solution.values, fit.start
    return {joint: values[parameter, joint] / typical.value(parameter, joint) for joint in typical.robot.joint_names}


def fit_error(fit: LawFit) -> float:
    """The mean size of what the fit leaves unexplained, in rad. Collisions count, so that two fits can be compared."""
    residuals = [
        run_candidates(track, fit.start, fit.solution.values)[:, 0] - track.rows["angle"] for track in fit.tracks
    ]
    return float(np.nanmean(np.minimum(np.abs(residuals), ERROR_CAP)))


def seems_weaker_type(fit: LawFit) -> bool:
    """Whether an arm that was taken to have 12 V servos droops as one with 7.4 V servos does."""
    is_12_volt = find_variant(fit.start.variant).rated_voltage > find_variant(WEAKER_TYPE).rated_voltage
    return fit.start.robot.kind == "arm" and is_12_volt and usual_stiffness(fit) < WEAK


def check_possible(fit: LawFit, logs: Sequence[Log]) -> None:
    """Raise if the fit found what no servo of the type can be."""
    for parameter, (lowest, highest) in POSSIBLE.items():
        for joint, ratio in over_typical(fit, parameter).items():
            if not lowest <= ratio <= highest:
                value, unit = fit.solution.values[parameter, joint], SERVO_PARAMETERS[parameter].unit
                raise InputError(
                    f"no {fit.start.variant} on {fit.start.reference_voltage:g} V moves as in "
                    f"{logs[0].source if len(logs) == 1 else 'these logs'}: {joint} would have a "
                    f"{parameter.replace('_', ' ')} of {value:.3g} {unit}, {ratio:.2g} times the type's. "
                    "So no profile is written.\nCheck that the servos drove the robot, which they do not if it was "
                    "limp and moved by hand, or simulated. Then check `variant`, `supply`, `units`, `fps`, and "
                    "`payload` or `loads`."
                )


def doubts_about(fit: LawFit, logs: Sequence[Log]) -> list[Doubt]:
    """Each reason to trust `fit` less: the logs' own, and what the fit brought to light."""
    doubts = [*_cut_short(logs), *(doubt for log in logs for doubt in log.doubts)]
    # Our own recordings know their times, gains and calibration, so in them an odd value is a finding.
    if all(log.stop_reason is None for log in logs):
        doubts += [UNKNOWN_LOAD] if any(map(has_unknown_load, logs)) else []
        doubts += [*_wrong_rate(fit, logs), *_far_zeros(fit), *_odd_stiffness(fit)]
    return list(dict.fromkeys(doubts))


def with_doubts(profile: Profile, doubts: Sequence[Doubt]) -> Profile:
    """`profile` with a remark for each doubt, and intervals that allow for the gravest."""
    if not doubts:
        return profile
    remarks = (*(doubt.text for doubt in doubts), *profile.remarks)
    return widened(profile, max(doubt.factor for doubt in doubts)).model_copy(update={"remarks": remarks})


def widened(profile: Profile, factor: float) -> Profile:
    """`profile` with intervals that allow for values that are `factor` times too large or too small."""
    forms = {
        form: fit.model_copy(update={"joints": _widened(fit.joints, factor)}) for form, fit in profile.forms.items()
    }
    return profile.model_copy(update={"joints": _widened(profile.joints, factor), "forms": forms})


def _widened(joints: Joints, factor: float) -> Joints:
    def wider(parameter: str, estimate: Estimate) -> Estimate:
        if parameter not in WIDENED:
            return estimate
        extra = DELAY_DOUBT * (factor - 1) if parameter == "delay" and estimate.high else 0.0
        bounds = SERVO_PARAMETERS.get(parameter, SERVO_PARAMETERS["torque_limit"])
        low, high = np.clip(
            [estimate.low / factor - extra, estimate.high * factor + extra], bounds.lowest, bounds.highest
        )
        return estimate.model_copy(update={"low": float(low), "high": float(high)})

    return {joint: {name: wider(name, e) for name, e in estimates.items()} for joint, estimates in joints.items()}


def usual_stiffness(fit: LawFit) -> float:
    """The median joint's stiffness, over its servo type's."""
    return float(np.median(list(over_typical(fit, "stiffness").values())))


def _cut_short(logs: Sequence[Log]) -> Iterator[Doubt]:
    if all(log.cut_short for log in logs):
        longest = max(logs, key=lambda log: log.t[-1])
        yield Doubt(
            f"{longest.name} was cut short after {longest.t[-1]:.0f} s ({longest.stop_reason}), so it lacks part of "
            "the motion. The intervals are wider for that, and the scores may flatter. Record it again.",
            1 + UNSEEN * max(1 - longest.t[-1] / WHOLE_MOTION, 0),
        )


def _far_zeros(fit: LawFit) -> Iterator[Doubt]:
    """The fit holds zeros near the model's, and shares one joint's error with its neighbours."""
    zeros = {joint: abs(fit.solution.values["zero_offset", joint]) for joint in fit.start.robot.joint_names}
    if max(zeros.values()) > FARTHEST_ZERO:
        suspects = " or ".join(joint for joint, zero in zeros.items() if zero > max(zeros.values()) / 2)
        yield Doubt(
            f"The zero of {suspects} is shifted by {np.degrees(max(zeros.values())):.0f}° or more, to judge by how "
            "gravity pulls, and model.xml leaves that out. Check the calibration that the log was made with.",
            UNEXPLAINED,
        )


def _odd_stiffness(fit: LawFit) -> Iterator[Doubt]:
    ratio = usual_stiffness(fit)
    if not LIKELY_STIFFNESS[0] < ratio < LIKELY_STIFFNESS[1]:
        typical = fit.start
        yield Doubt(
            f"The servos are {ratio:.1f} times as stiff as an {typical.variant} on {typical.reference_voltage:g} V at "
            f"P {typical.settings[0].p}. Check `variant`, `supply`, the P gain, and `payload` or `loads`.",
            max(ratio, 1 / ratio) ** 0.5,
        )


def _wrong_rate(fit: LawFit, logs: Sequence[Log]) -> Iterator[Doubt]:
    rates = [log.nominal_rate for log in logs if log.nominal_rate]
    if fit.start.robot.kind != "arm" or len(rates) < len(logs):
        return
    slowness = _slowness(fit, supply_is_known=any(log.supply_voltage for log in logs))
    is_held_back = fit.inference is not None and 0 < fit.inference.stated <= LOW_ACCELERATION
    if not USUAL_SLOWNESS[0] < slowness < (SLOWISH if is_held_back else USUAL_SLOWNESS[1]):
        rate = float(np.median(rates))
        yield Doubt(
            f"The frame rate is suspect: the servos take {slowness:.1f} times as long as their type does, as if the "
            f"frames were taken at about {rate * slowness:.0f} a second and not {rate:g}. Delay, damping, armature and "
            "speed are wrong if so. Give the true rate as `fps`. If the rate is right, check `supply` and the P gain.",
            max(slowness, 1 / slowness) ** 2,
        )


def _slowness(fit: LawFit, *, supply_is_known: bool) -> float:
    """The stretch of time under which typical servos, of the fitted stiffness, best predict the logs."""
    typical, values = fit.start, fit.solution.values
    # A servo on a lower supply is softer and slower alike.
    rated = find_variant(typical.variant).rated_voltage
    may_be_lower = typical.variant == WEAKER_TYPE and not supply_is_known
    supply_share = float(np.clip(usual_stiffness(fit), LOWEST_SUPPLY / rated, 1)) if may_be_lower else 1.0
    stretch = np.tile(SLOWNESS, 2)
    is_limited = np.arange(LANES) < len(SLOWNESS)  # Each stretch is tried with the acceleration limit on and off.
    errors = np.zeros(LANES)
    for whole in fit.tracks:
        track, joint = whole.thinned(QUICK_SECONDS), whole.joint
        strength = over_typical(fit, "stiffness")[joint] / supply_share
        usual_limit = typical.robot.settings[typical.robot.joint_names.index(joint)].acceleration_limit
        lanes = {
            ("damping", joint): typical.value("damping", joint) * strength * stretch,
            ("armature", joint): typical.value("armature", joint) * strength * stretch**2,
            ("delay", joint): USUAL_DELAY * stretch,
            ("speed_limit", joint): typical.value("speed_limit", joint) / stretch,
            ("acceleration_limit", joint): is_limited * usual_limit / stretch**2,
        }
        track = track.with_acceleration(np.full(len(track.stretches), OWN_ACCELERATION))
        residuals = run_candidates(track, typical, {**values, **lanes}) - track.rows["angle"][:, None]
        errors += track.usable @ np.minimum(np.abs(residuals), ERROR_CAP)
    errors = errors.reshape(2, -1).min(axis=0)
    best = int(np.clip(errors.argmin(), 1, len(errors) - 2))
    # The vertex of the parabola through the best three, which lies between the tried stretches.
    before, at, after = errors[best - 1 : best + 2]
    step = np.clip((before - after) / max(2 * (before - 2 * at + after), 1e-12), -1, 1)
    return float(SLOWNESS[best] * (SLOWNESS[1] / SLOWNESS[0]) ** step)
