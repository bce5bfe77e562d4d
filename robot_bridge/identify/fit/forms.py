"""Fits what plain MJCF can express: a stiffness, a torque limit, damping, dry friction, armature and a delay."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from robot_bridge.identify.fit.joint_series import Track
from robot_bridge.identify.fit.priors import TORQUE_SCALED, make_prior
from robot_bridge.identify.fit.problem import JointProblem
from robot_bridge.identify.fit.solver import solve, starting_at
from robot_bridge.identify.fit.uncertainty import assess
from robot_bridge.physics.scene import TIMESTEP
from robot_bridge.profile.parameters import CORE_PARAMETERS, SERVO_PARAMETERS
from robot_bridge.profile.profile import NOTHING, Estimate, FormFit, Joints, MjcfForm
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.profile.variants import torque_share
from robot_bridge.types import Array

ROUNDS = 3
TOLERANCE = 2.0  # Low, so that fast sweeps, which no position actuator can match, do not spoil ordinary motion.
QUICK_SECONDS = 150
# Stiffness and the torque limit stay near the law's, so that the model holds and lifts what the robot does.
SPREADS = {
    "stiffness": (0.05, 0.03),
    "torque_limit": (0.03, 0.02),
    "damping": (0.4, 0.1),
    "friction": (0.6, 0.4),
    "armature": (0.4, 0.1),
    "delay": (0.015, 0.002),
}
TYPICAL_STEP = 0.1  # rad: the move by which the first guess turns an acceleration limit into lag.


def fit_form(
    form: MjcfForm,
    law: RobotParams,
    law_estimates: Joints,
    payload: float,
    tracks: Sequence[Track],
    advance: Callable[[], None],
) -> FormFit:
    """Refit from the law's values, so that the lag and friction that MJCF lacks go into the terms that it has."""
    on_drawn, lighter = _on_drawn_masses(law, payload, tracks)
    params = _first_guess(form, on_drawn, tracks)
    parameters = {p: spreads for p, spreads in SPREADS.items() if p != "delay" or form == "mjcf"}
    prior = make_prior(params, parameters, earliest_delay=0.0, firm=tuple(SPREADS))
    plain = [_plain(track.thinned(QUICK_SECONDS).coarse()) for track in tracks]
    solution = starting_at(prior, {})
    solve([JointProblem(track, params, prior) for track in plain], solution, ROUNDS, TOLERANCE, advance, forgiving=True)

    uncertainty = assess(solution, plain)
    joints: Joints = {}
    for joint in params.robot.joint_names:
        found = {p: uncertainty.estimate((p, joint)) for p in parameters if (p, joint) in prior.keys}
        # The law's fit knows the torque scale best, since it alone allows for the link masses' errors.
        scale = law_estimates[joint]["stiffness"]
        found = {p: e if p == "delay" else _no_narrower(e, scale, law_estimates[joint][p]) for p, e in found.items()}
        joints[joint] = {parameter: found.get(parameter, NOTHING) for parameter in CORE_PARAMETERS}
    loadings = uncertainty.loadings(params.robot.joint_names)
    # A walker lifts only itself, so what must carry over is its strength for its weight.
    share = lighter if law.robot.kind == "legged" else 1.0
    stalls = {joint: {"stall_torque": own["stall_torque"].times(share)} for joint, own in law_estimates.items()}
    return _less_implicit_inertia(FormFit(joints=joints, payload=payload, loadings=loadings).held_to_stall(stalls))


def _less_implicit_inertia(fit: FormFit) -> FormFit:
    """MuJoCo integrates a joint's damping implicitly, which acts as extra inertia."""
    joints = {}
    for joint, found in fit.joints.items():
        armature = found["armature"]
        implicit = TIMESTEP * found["damping"].value * (1 - fit.kv_share.get(joint, 0.0))
        joints[joint] = found | {"armature": armature.times(max(armature.value - implicit, 0.001) / armature.value)}
    return fit.model_copy(update={"joints": joints})


def _on_drawn_masses(law: RobotParams, payload: float, tracks: Sequence[Track]) -> tuple[RobotParams, float]:
    """The model's own masses and zeros, with every torque scaled so that the joints droop as before, and that scale."""
    params = replace(law, link_mass={}).changed("payload", payload).changed("zero_offset", 0)
    drawn, fitted = (sum(track.gravity(masses.value) for track in tracks) + 1e-6 for masses in (params, law))
    for parameter in SERVO_PARAMETERS.keys() & TORQUE_SCALED:
        params = params.changed(parameter, drawn / fitted, "scale")
    return params, float(drawn / fitted)


def _first_guess(form: str, law: RobotParams, tracks: Sequence[Track]) -> RobotParams:
    servos = law.servos
    load = np.array([track.gravity(law.value) for track in tracks])
    limit = servos["acceleration_limit"]
    lag = servos["delay"] + np.where(limit > 0, np.sqrt(TYPICAL_STEP / np.maximum(limit, 1e-9)) / 2, 0)
    caps = np.array([torque_share(settings.duty_cap) for settings in law.settings])
    hung_mass, hung_inertia = (law.bench_load.mass, law.bench_load.inertia) if law.bench_load else (0, 0)
    damping = servos["damping"] + servos["bearing_damping"] * hung_inertia
    loaded = (servos["load_friction"] + servos["drive_friction"]) * load / 2
    plain: dict[str, Array] = {name: np.zeros(len(tracks)) for name in SERVO_PARAMETERS} | {
        "stiffness": servos["stiffness"],
        "damping": damping + (lag * servos["stiffness"] if form == "portable" else 0),
        "friction": servos["friction"] + servos["bearing_friction"] * hung_mass + loaded,
        "armature": servos["armature"],
        "delay": lag if form == "mjcf" else np.zeros(len(tracks)),
        "torque_limit": servos["torque_limit"] * caps,
        "stall_torque": servos["stall_torque"],
        "speed_limit": np.full(len(tracks), SERVO_PARAMETERS["speed_limit"].highest * 10),
        "stribeck_speed": np.ones(len(tracks)),
    }
    return replace(law, servos=plain)


def _plain(track: Track) -> Track:
    """The track as a position actuator sees it: no firmware, and torque always on."""
    stretches = track.stretches.copy()
    for name in ("d", "dead_zone", "startup_duty", "acceleration"):
        stretches[name] = 0
    stretches["duty_cap"] = 1
    rows = track.rows.copy()
    rows["supply"] = np.repeat(
        np.maximum.reduceat(rows["supply"], stretches["first"]), stretches["end"] - stretches["first"]
    )
    return replace(track, rows=rows, stretches=stretches, usable=track.usable & (rows["powered"] > 0))


def _no_narrower(estimate: Estimate, scale: Estimate, in_law: Estimate) -> Estimate:
    low = min(estimate.low, estimate.value * scale.low / scale.value)
    high = max(estimate.high, estimate.value * scale.high / scale.value)
    return Estimate(value=estimate.value, low=low, high=high, source=in_law.source)
