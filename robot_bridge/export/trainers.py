"""Self-contained Python files for MuJoCo Playground, mjlab and Isaac Lab, with the full law's parameters."""

import ast
import json
from pathlib import Path
from typing import Any

import jinja2
import mujoco
import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.export.mjcf import CONVERGED_ITERATIONS
from robot_bridge.export.parts import Links, find_links, find_servos
from robot_bridge.files import read_text, validated
from robot_bridge.physics.scene import TIMESTEP, make_friction_stick
from robot_bridge.profile.parameters import CORE_PARAMETERS, MASS, SERVO_PARAMETERS
from robot_bridge.profile.profile import Profile
from robot_bridge.profile.ranges import Ranges, ranges_for
from robot_bridge.profile.sampling import Range
from robot_bridge.profile.variants import DUTY_PER_RADIAN, torque_share
from robot_bridge.robot.settings import RADIANS_PER_COUNT

IN_THE_STEP = (
    *("speed_limit", "acceleration_limit", "derivative_gain", "duty_droop", "torque_bias"),
    *("drive_friction", "load_friction", "breakaway", "load_breakaway", "stribeck_speed"),
)
EXPORTED = (*CORE_PARAMETERS, *IN_THE_STEP, "zero_offset", "backlash")
COLUMNS = ("parameter", "target", "centre", "low", "high", "distribution", "operation", "loadings")


def trainer_ranges(profile: Profile) -> list[Range]:
    """The law's ranges as a trainer needs them: a row for every joint, under its duty cap, on uncorrected masses."""
    ranges = ranges_for(profile, "law")
    stated = {(entry.parameter, entry.target): entry for entry in ranges}
    rows = []
    for parameter in EXPORTED:
        for joint in profile.description().joint_names:
            value = profile.joints[joint][parameter].value
            fixed = Range(parameter=parameter, target=joint, centre=value, low=value, high=value)
            share = torque_share(profile.settings[joint].duty_cap) if parameter == "torque_limit" else 1
            rows.append(_times(stated.get((parameter, joint), fixed), share))
    for entry in ranges:
        if entry.parameter == MASS:
            rows.append(_times(entry, profile.unit().value(MASS, entry.target)))
        elif entry.parameter not in SERVO_PARAMETERS:
            rows.append(entry)
    return rows


def _times(entry: Range, factor: float) -> Range:
    return entry.model_copy(update={name: getattr(entry, name) * factor for name in ("centre", "low", "high")})


def render_trainer(profile: Profile, trainer: str, model: mujoco.MjModel | None) -> str:
    """With `model`, its names are looked for first. A joint that it lacks is an error now, and not in training."""
    from robot_bridge.servo import law

    robot, links = profile.description(), find_links(model, profile.description())
    ranges = [entry for entry in trainer_ranges(profile) if entry.parameter != MASS or entry.target in links.bodies]
    settings = [profile.settings[name] for name in robot.joint_names]
    sticky = mujoco.MjSpec().worldbody.add_body().add_joint()
    make_friction_stick(sticky, TIMESTEP)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["python"] = _python
    joint_names, body_names = _names(profile, model, links)
    return environment.get_template(f"{trainer}.py.j2").render(
        robot=robot,
        joints=joint_names,
        bodies=body_names,
        links=links,
        drawn={entry.parameter for entry in ranges},
        rows=[tuple(getattr(entry, column) for column in COLUMNS) for entry in ranges],
        registers={name: one.model_dump() for name, one in zip(robot.joint_names, settings, strict=True)},
        firmware={
            "duty_per_radian": [DUTY_PER_RADIAN * one.p for one in settings],
            "lead": [one.d / one.p / 2 for one in settings],
            "dead_zone": [one.dead_zone * RADIANS_PER_COUNT for one in settings],
            "startup": [one.startup_duty / 1000 / (DUTY_PER_RADIAN * one.p) for one in settings],
        },
        law=law,
        converged=CONVERGED_ITERATIONS,
        count=RADIANS_PER_COUNT,
        solref=sticky.solref_friction.tolist(),
        solimp=sticky.solimp_friction.tolist(),
    )


def _names(profile: Profile, model: mujoco.MjModel | None, links: Links) -> tuple[dict[str, Any], dict[str, Any]]:
    """What each joint and link may be called. URDF exports add `_link` to the bodies' names."""
    robot = profile.description()
    if model is None:
        joints = {joint.name: (joint.name, *joint.aliases) for joint in robot.joints}
        return joints, {name: (f"{name}_link", name) for name in links.bodies}
    bodies = {name: (model.body(body).name,) for name, body in links.bodies.items()}
    if unnamed := [name for name, (found,) in bodies.items() if not found]:
        raise InputError(f"the model's body for {', '.join(unnamed)} has no name.\nName it.")
    return {servo.name: (model.joint(servo.joint).name,) for servo in find_servos(model, robot)}, bodies


def _python(value: Any) -> str:
    """A literal, so that no name in a user's file can become code."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_python(key)}: {_python(entry)}" for key, entry in value.items()) + "}"
    if isinstance(value, tuple | list | np.ndarray):
        return "(" + ", ".join(map(_python, value)) + ("," if len(value) == 1 else "") + ")"
    if isinstance(value, float | np.floating):
        return repr(float(f"{value:.6g}"))
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def read_exported(path: Path) -> Ranges | None:
    """The ranges in a file that `render_trainer` wrote, read without running it. None for any other Python file."""
    try:
        assignments = [node for node in ast.parse(read_text(path)).body if isinstance(node, ast.Assign)]
        nodes = {ast.unparse(node.targets[0]): node.value for node in assignments}
        robot, rows = ast.literal_eval(nodes["ROBOT"]), ast.literal_eval(nodes["RANGES"])
        law = [dict(zip(COLUMNS, row, strict=True)) for row in rows]
    except (SyntaxError, KeyError, ValueError, TypeError, RecursionError):
        return None
    return validated(Ranges, {"robot": robot, "forms": {"law": law}}, path, "table of ranges")
