"""Turns the law's fit into a profile."""

from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np

from robot_bridge.identify.fit.acceleration import describe
from robot_bridge.identify.fit.law_fit import LawFit
from robot_bridge.identify.fit.stall import output_torque, published_stall, seen_torque
from robot_bridge.identify.fit.uncertainty import NINETY_PERCENT, Uncertainty, assess, repeat_spread
from robot_bridge.logs.log import Log
from robot_bridge.profile.parameters import MASS, MAX_DELAY, SERVO_PARAMETERS
from robot_bridge.profile.profile import Estimate, Profile, Provenance

SHOWN_BY_LOAD = ("load_friction", "drive_friction", "load_breakaway")
UNLOADED = 0.3  # Of the stall torque. A walker's leg on a stand drives less, and its fit of those terms is chance.
ASSUMED_LATENCY = Estimate(value=0.0, low=0.0, high=0.008, source="prior")


def law_profile(fit: LawFit, logs: Sequence[Log]) -> Profile:
    """A profile with no MJCF forms or scores yet."""
    params, robot = fit.start, fit.start.robot
    uncertainty = fit.uncertainty or assess(fit.solution, fit.tracks)
    keys = fit.solution.prior.keys
    seen = {track.joint: seen_torque(track, params, fit.solution.values) for track in fit.tracks}
    notes = [note for log in logs for note in log.notes]
    if fit.inference:
        notes.append(describe(fit.inference, logs))
    if any(own.p != usual.p for log in logs for own, usual in zip(log.settings, params.settings, strict=True)):
        notes.append(
            f"The logs have several P gains. model.xml holds only P {params.settings[0].p} and the stock model one "
            "stiffness, so the logs at other gains add to their errors."
        )
    if not any(log.supply_voltage for log in logs):
        notes.append(f"The supply was not logged, and is taken as {params.reference_voltage:g} V.")
    return Profile(
        robot=robot.source,
        variant=params.variant,
        supply_voltage=params.reference_voltage,
        supply_resistance=params.world["supply_resistance"],
        payload=fit.solution.values.get(("payload", ""), params.world["payload"]),
        bench_load=params.bench_load,
        loop_latency=_loop_latency(logs),
        settings=dict(zip(robot.joint_names, params.settings, strict=True)),
        joints={joint: _joint_estimates(fit, uncertainty, joint, seen[joint]) for joint in robot.joint_names},
        seen_torque={joint: round(torque, 3) for joint, torque in seen.items()},
        link_mass={link: uncertainty.estimate((MASS, link)) for link in robot.links if (MASS, link) in keys},
        loadings=uncertainty.loadings(robot.joint_names),
        repeat_spread=repeats_of(fit),
        provenance=Provenance(
            tool=f"robot-bridge {version('robot-bridge')}",
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            logs=tuple(log.name for log in logs),
            notes=tuple(dict.fromkeys(notes)),
        ),
    )


def repeats_of(fit: LawFit) -> dict[str, dict[str, float]]:
    """A profile's `repeat_spread`."""
    spread = repeat_spread(fit.solution, fit.tracks, fit.parents)
    return {
        joint: {p: round(spread[p, joint], 5) for p in SERVO_PARAMETERS if (p, joint) in spread}
        for joint in (fit.start.robot.joint_names if spread else ())
    }


def _joint_estimates(fit: LawFit, uncertainty: Uncertainty, joint: str, seen: float) -> dict[str, Estimate]:
    values, published = fit.solution.values, fit.start.value("stall_torque", joint)
    is_loaded = fit.start.robot.kind != "legged" or seen > UNLOADED * published
    estimates = {}
    for parameter in SERVO_PARAMETERS:
        if (parameter, joint) in values:
            trusted = is_loaded or parameter not in SHOWN_BY_LOAD
            estimates[parameter] = uncertainty.estimate((parameter, joint), trusted=trusted)
        elif parameter == "stall_torque":
            estimates[parameter] = published_stall(published)
        else:
            value = fit.start.value(parameter, joint)
            estimates[parameter] = Estimate(value=value, low=value, high=value, source="prior")
    # Only the delay less the sample lag shows in a log, so at most one of the two is above zero.
    if (lag := -values["delay", joint]) > 0:
        half = NINETY_PERCENT * uncertainty.spread(("delay", joint))
        estimates["sample_lag"] = Estimate(value=lag, low=max(lag - half, 0), high=lag + half, source="fitted")
        estimates["delay"] = estimates["delay"].model_copy(update={"high": max(estimates["delay"].high, half)})
    return estimates | {
        "output_torque": output_torque(uncertainty, joint, estimates["torque_limit"], estimates["stall_torque"])
    }


def _loop_latency(logs: Sequence[Log]) -> Estimate:
    waits = [log.goal_t - log.t for log in logs if log.loop_latency is not None]
    if not waits:
        return ASSUMED_LATENCY
    low, value, high = np.clip(np.quantile(np.concatenate(waits), [0.05, 0.5, 0.95]), 0, MAX_DELAY).tolist()
    return Estimate(value=value, low=low, high=high, source="fitted")
