"""What a randomisation really does to a model: draws that do nothing, break physics, or miss the robot."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import mujoco
import numpy as np
from pydantic import BaseModel

from robot_bridge.export.draws import SINGLE_PRECISION, Draws, varies
from robot_bridge.export.parts import Servo, floor_contacts, ground_geoms, partners, servo_values
from robot_bridge.export.randomiser import CONVERT_MODEL
from robot_bridge.export.trainers import trainer_ranges
from robot_bridge.frames.frame import Frame
from robot_bridge.frames.match import NO_ANGLE
from robot_bridge.frames.skeleton import LIGHTEST_LINK
from robot_bridge.profile.profile import Form, Profile
from robot_bridge.profile.sampling import Range
from robot_bridge.types import Array

IMPORTANT = ("stiffness", "damping", "friction", "armature", "torque_limit")
EDGE = 0.03  # Share of a range by which a few hundred draws may fall short of its ends.

Code = Literal[
    "no_effect",
    "negative_mass",
    "massless_body",
    "negative_value",
    "mass_without_inertia",
    "gain_without_bias",
    "never_varied",
    "outside_range",
    "other_frame",
]


class AuditFinding(BaseModel):
    """One fault in a randomisation.

    Attributes:
        code: Its kind.
        parameter: The parameter or the model's field that has it.
        targets: The joints, bodies or geoms that have it.
        message: What is wrong, and what to do.
    """

    code: Code
    parameter: str
    targets: list[str]
    message: str


class DrawnSpan(BaseModel):
    """The lowest and highest draw of one servo parameter on the joint `target`, in SI units."""

    parameter: str
    target: str
    low: float
    high: float


def audit_draws(draws: Draws, servos: Sequence[Servo], measured: Mapping[tuple[str, str], float]) -> list[AuditFinding]:
    """Every fault in `draws`. `measured` holds the robot's value for a parameter and a joint."""
    return [
        *_idle_friction(draws),
        *_bodies(draws),
        *_actuators(draws, servos),
        *_unphysical(draws, servos),
        *_never_varied(draws, servos),
        *_outside(servo_spreads(draws, servos), measured),
    ]


def audit_frame(frame: Frame, expected: Frame) -> list[AuditFinding]:
    """A finding if the model's `frame` is not as `expected`: the robot's, or what a trainer file converts."""
    joints = list(dict.fromkeys([*frame.changed_joints, *expected.changed_joints]))
    signs, offsets = frame.signs(joints) - expected.signs(joints), frame.offsets(joints) - expected.offsets(joints)
    differing = [
        joint for joint, sign, offset in zip(joints, signs, offsets, strict=True) if sign or abs(offset) > NO_ANGLE
    ]
    if expected.has_our_joints:
        message = f"A policy would learn angles that are not the robot's: {frame.summary()}. {CONVERT_MODEL}"
    else:
        message = "The trainer file was written for a model with other angles on {}. Export it again for this model."
    return list(_finding("other_frame", "frame", differing, message))


def unmatched_finding(entry: Range) -> AuditFinding:
    """The finding for a range whose parameter or target the model lacks."""
    target = entry.target or "the world"
    message = f"The range of {entry.parameter} on {target} has no effect: the model has no such thing."
    targets = [entry.target] if entry.target else []
    return AuditFinding(code="no_effect", parameter=entry.parameter, targets=targets, message=message)


def measured_values(profile: Profile, form: Form, latency_apart: bool) -> dict[tuple[str, str], float]:
    """The profile's value for each parameter and joint. Ranges state the loop's latency apart, and a model does not."""
    if form == "law":
        values = {(entry.parameter, str(entry.target)): entry.centre for entry in trainer_ranges(profile)}
    else:
        joints = profile.estimates(form)
        values = {(name, joint): estimate.value for joint in joints for name, estimate in joints[joint].items()}
    latency = 0.0 if latency_apart else profile.loop_latency.value
    return values | {("delay", joint): values["delay", joint] + latency for joint in profile.joints}


def servo_spreads(draws: Draws, servos: Sequence[Servo]) -> list[DrawnSpan]:
    """What each servo parameter spans: in the model, or as stated for those that the environment's step applies."""
    spans = {
        (parameter, servo.name): (values.min(), values.max())
        for servo in servos
        for parameter, values in servo_values(draws, servo).items()
        if parameter != "delay" or (not draws.stated and varies(values))
    }
    names = [servo.name for servo in servos]
    for entry in draws.stated:
        if entry.parameter in ("delay", "speed_limit", "acceleration_limit") and entry.operation == "replace":
            spans |= {(entry.parameter, n): (entry.low, entry.high) for n in names if entry.target in (None, n)}
    return [DrawnSpan(parameter=p, target=joint, low=low, high=high) for (p, joint), (low, high) in spans.items()]


def _named(model: mujoco.MjModel, kind: str, chosen: Array) -> list[str]:
    return [getattr(model, kind)(index).name or f"{kind} {index}" for index in np.flatnonzero(chosen)]


def _finding(code: Code, parameter: str, targets: Sequence[str], message: str) -> Iterator[AuditFinding]:
    """One finding for all `targets`, which replace {} in the message; none if there are no targets."""
    if targets:
        listed = ", ".join(targets[:6]) + (f" and {len(targets) - 6} more" if len(targets) > 6 else "")
        yield AuditFinding(code=code, parameter=parameter, targets=list(targets), message=message.replace("{}", listed))


def _idle_friction(draws: Draws) -> Iterator[AuditFinding]:
    changed = draws.changed("geom_friction")
    reasons = {geom: _why_idle(draws, geom) for geom in np.flatnonzero(changed).tolist()}
    if changed.all() and not all(reasons.values()):
        return  # Drawing for every geom is a fair way to reach those that matter.
    for reason in dict.fromkeys(filter(None, reasons.values())):
        geoms = _named(
            draws.model, "geom", np.isin(np.arange(len(changed)), [g for g in reasons if reasons[g] == reason])
        )
        message = f"The friction drawn for {{}} has no effect: {reason}. Draw it for the geom that sets the contact's."
        yield from _finding("no_effect", "geom_friction", geoms, message)


def _why_idle(draws: Draws, geom: int) -> str | None:
    model = draws.model
    others = partners(model, geom)
    if not len(others):
        paired = geom in model.pair_geom1 or geom in model.pair_geom2
        return "its contact pair has a friction of its own" if paired else "it never collides"
    # One foot brushing the other is not what a foot's friction is drawn for.
    roots = model.body_rootid[model.geom_bodyid]
    others = foreign if len(foreign := others[roots[others] != roots[geom]]) else others
    lead = model.geom_priority[geom] - model.geom_priority[others]
    if (lead < 0).all():
        return f"it loses on priority to {_named(model, 'geom', np.arange(model.ngeom) == others[0])[0]}"
    friction = draws.geom_friction
    moved = ~np.isclose(friction[:, geom], model.geom_friction[geom]).all(axis=0)
    rougher = (friction[:, [geom]] >= friction[:, others])[..., moved].any(axis=(0, 2))
    wins = (lead > 0) | ((lead == 0) & rougher)
    if not wins.any():
        return "at equal priority MuJoCo takes the larger friction, which is always the other geom's"
    dimensions = np.where(
        lead > 0, model.geom_condim[geom], np.maximum(model.geom_condim[geom], model.geom_condim[others])
    )
    return (
        "its contacts' condim leaves that friction out" if dimensions[wins].max() < (3, 4, 6)[moved.argmax()] else None
    )


def _bodies(draws: Draws) -> Iterator[AuditFinding]:
    model, mass = draws.model, draws.body_mass
    weighed, shifted = draws.changed("body_mass"), draws.changed("body_ipos")
    moving, empty = model.body_weldid > 0, model.body_mass < LIGHTEST_LINK
    negative = _impossible(mass)
    for body in np.flatnonzero(negative):
        share = 1 - (mass[:, body] >= 0).mean()
        message = f"The mass of {{}} is negative or NaN in {share:.0%} of draws. Scale it, or add less."
        yield from _finding("negative_mass", "mass", _named(model, "body", np.arange(model.nbody) == body), message)
    yield from _finding(
        "massless_body",
        "mass",
        _named(model, "body", moving & empty & (shifted | (weighed & (negative | ~draws.changed("body_inertia"))))),
        "Mass or centre of mass is drawn for {}, which is massless in the model. Find the heavy body by its name.",
    )
    yield from _finding(
        "massless_body",
        "mass",
        _named(model, "body", moving & ~empty & ~negative & (mass < LIGHTEST_LINK).any(axis=0)),
        "Some draws leave {} massless. Narrow the range.",
    )
    yield from _finding(
        "mass_without_inertia",
        "mass",
        _named(model, "body", moving & ~empty & weighed & ~draws.changed("body_inertia")),
        "The mass of {} changes while its inertia does not. Scale body_inertia by the same factor.",
    )
    if not weighed[~empty].all() or not weighed[moving].any():
        idle = _named(model, "body", ~moving & (weighed | shifted))
        yield from _finding("no_effect", "mass", idle, "The mass drawn for {} has no effect: it is fixed to the world.")


def _actuators(draws: Draws, servos: Sequence[Servo]) -> Iterator[AuditFinding]:
    model, index = draws.model, [servo.actuator for servo in servos]

    def joints(chosen: Array) -> list[str]:
        return [servo.name for servo, is_chosen in zip(servos, chosen, strict=True) if is_chosen]

    positional = np.isclose(model.actuator_gainprm[index, 0], -model.actuator_biasprm[index, 1])
    apart = ~np.isclose(draws.actuator_gainprm[:, index, 0], -draws.actuator_biasprm[:, index, 1], rtol=1e-4)
    yield from _finding(
        "gain_without_bias",
        "stiffness",
        joints(positional & apart.any(axis=0)),
        "Gain and bias move apart on {}, which shifts where the joint settles. Set biasprm[1] to minus gainprm[0].",
    )
    for parameter, field, in_force, why in (
        ("torque_limit", "actuator_forcerange", draws.actuator_forcelimited.any(axis=0), "forcelimited is off"),
        ("delay", "actuator_delay", model.actuator_history[:, 0] > 0, "it has no delay line (nsample)"),
    ):
        idle = joints((draws.changed(field) & ~in_force)[index])
        yield from _finding("no_effect", parameter, idle, f"The {field} drawn for {{}} has no effect: {why}.")
    line = model.actuator_history[:, 0] * model.opt.timestep
    beyond = (line > 0) & (draws.actuator_delay > line * (1 + SINGLE_PRECISION)).any(axis=0)
    yield from _finding(
        "no_effect",
        "delay",
        joints(beyond[index]),
        "Some delays on {} are cut short: they are longer than the delay line, nsample × timestep. Raise nsample.",
    )


def _impossible(values: Array) -> Array:
    """For each element of the model, whether any draw is negative or NaN."""
    return np.asarray(~(values >= 0).all(axis=(0, *range(2, values.ndim))))


def _unphysical(draws: Draws, servos: Sequence[Servo]) -> Iterator[AuditFinding]:
    values = {servo.name: servo_values(draws, servo) for servo in servos}
    broken = {p: [name for name, one in values.items() if _impossible(one[p])] for p in (*IMPORTANT, "delay")}
    for field in ("body_inertia", "geom_friction", "pair_friction"):
        broken[field] = _named(draws.model, field.partition("_")[0], _impossible(getattr(draws, field)))
    for parameter, targets in broken.items():
        message = f"Some draws make {parameter} negative or NaN on {{}}. Narrow the range."
        yield from _finding("negative_value", parameter, targets, message)


def _never_varied(draws: Draws, servos: Sequence[Servo]) -> Iterator[AuditFinding]:
    model, values = draws.model, [servo_values(draws, servo) for servo in servos]
    gain_varies = varies(draws.actuator_gainprm[:, :, 0])
    fixed = {
        parameter: [
            servo.name
            for servo, one in zip(servos, values, strict=True)
            if not varies(one[parameter]) and not (parameter == "stiffness" and gain_varies[servo.actuator])
        ]
        for parameter in IMPORTANT
    }
    fixed["backlash"] = [s.name for s in servos if s.backlash >= 0 and not varies(draws.jnt_range[:, s.backlash]).any()]
    lags = [entry for entry in draws.stated if entry.parameter in ("delay", "loop_latency") and entry.low < entry.high]
    # Without ranges or a delay line, the delay is in the environment's step and out of sight.
    seen = [servo for servo in servos if draws.stated or model.actuator_history[servo.actuator, 0]]
    fixed["delay"] = [servo.name for servo in seen if not lags and not varies(draws.actuator_delay[:, servo.actuator])]
    for parameter, joints in fixed.items():
        supply = " It follows the supply voltage, so that never varies either." if parameter == "torque_limit" else ""
        yield from _finding(
            "never_varied", parameter, joints, f"{parameter} never varies on {{}}.{supply} Give it a range."
        )
    if not varies(draws.body_mass[:, model.body_weldid > 0]).any():
        yield from _finding("never_varied", "mass", ["any link"], "The mass of no link varies. Give it a range.")
    if _walks(model, servos) and not _floor_friction_varies(draws):
        floors = _named(model, "geom", np.isin(np.arange(model.ngeom), ground_geoms(model)))
        yield from _finding(
            "never_varied", "floor_friction", floors, "Friction against {} never varies. Give it a range."
        )


def _walks(model: mujoco.MjModel, servos: Sequence[Servo]) -> bool:
    floating = model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
    return any(model.body_rootid[model.jnt_bodyid[servo.joint]] in model.body_rootid[floating] for servo in servos)


def _floor_friction_varies(draws: Draws) -> bool:
    geoms, pairs = floor_contacts(draws.model)
    drawn = geoms[varies(draws.geom_friction[:, geoms, 0])]
    return any(not _why_idle(draws, geom) for geom in drawn) or bool(varies(draws.pair_friction[:, pairs, 0]).any())


def _outside(spreads: Sequence[DrawnSpan], measured: Mapping[tuple[str, str], float]) -> Iterator[AuditFinding]:
    missed: dict[str, list[tuple[DrawnSpan, float]]] = {}
    for spread in spreads:
        if (value := measured.get((spread.parameter, spread.target))) is not None:
            slack = (EDGE * (spread.high - spread.low) if np.isfinite(spread.high) else 0) + 1e-4 * value
            if not spread.low - slack <= value <= spread.high + slack:
                missed.setdefault(spread.parameter, []).append((spread, value))
    for parameter, misses in missed.items():
        first, value = misses[0]
        yield from _finding(
            "outside_range",
            parameter,
            [spread.target for spread, _ in misses],
            f"The measured {parameter} lies outside the draws on {{}}. On {first.target} it is {value:.3g}, "
            f"against {first.low:.3g} to {first.high:.3g}. Centre the range on the profile.",
        )
