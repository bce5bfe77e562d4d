"""Self-contained Python files for plain MuJoCo, Playground, mjlab and Isaac Lab, with the full law's parameters."""

import ast
import json
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jinja2
import mujoco
import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.export.law_source import array_law_source, grip_source, scalar_law_source
from robot_bridge.export.mjcf import CONVERGED_ITERATIONS
from robot_bridge.export.parts import Links, find_links
from robot_bridge.export.range_rows import trainer_ranges
from robot_bridge.files import read_text, validated
from robot_bridge.frames.convert import require_convertible
from robot_bridge.frames.frame import Frame
from robot_bridge.frames.match import ModelMatch, match_model
from robot_bridge.motion.grip import grip_error
from robot_bridge.motion.servo_batch import ServoBatch
from robot_bridge.physics.scene import LINE_SEARCH_ITERATIONS, SOLVER_ITERATIONS, TIMESTEP, make_friction_stick
from robot_bridge.profile.parameters import BUMP_SPACING, MASS
from robot_bridge.profile.profile import Profile
from robot_bridge.profile.ranges import Ranges
from robot_bridge.profile.sampling import Range
from robot_bridge.profile.variants import DUTY_PER_RADIAN, torque_share
from robot_bridge.robot.compiled_model import compiled_model
from robot_bridge.robot.description import Robot
from robot_bridge.servo import bank
from robot_bridge.servo.bank import inputs_of

Trainer = Literal["mujoco", "playground", "mjlab", "isaaclab"]

SIGNED = ("torque_bias", "zero_offset")  # These change their sign with a joint's direction.
LIMIT_SLACK = 0.6  # rad. Models of one frame differ by up to 0.45 in their limits, and other zeros by 1.3 or more.
GRAVITY_NOISE = 0.06  # The standard deviation of Open Duck Playground's ±0.1.
NO_GRIP = 1000.0  # rad: an error that no joint reaches.
COLUMNS = ("parameter", "target", "centre", "low", "high", "distribution", "operation", "loadings")


def firmware_feedback(profile: Profile) -> dict[str, list[float]]:
    """The firmware's feedback at the profile's settings, for each joint, as `array_law.advance_servos` takes it."""
    servos = [inputs_of(profile.settings[name]) for name in profile.description().joint_names]
    return {
        "duty_per_radian": [DUTY_PER_RADIAN * servo["p"] for servo in servos],
        "lead": [servo["d"] / servo["p"] / 2 for servo in servos],
        "dead_zone": [servo["dead_zone"] for servo in servos],
        "startup": [servo["startup_duty"] / (DUTY_PER_RADIAN * servo["p"]) for servo in servos],
    }


def render_trainer(
    profile: Profile,
    trainer: Trainer,
    model: mujoco.MjModel | None = None,
    stated: Ranges | None = None,
    grip: float | None = None,
) -> tuple[str, ModelMatch]:
    """The text of a trainer's file for `model`, or for the robot's own, and where that model has the robot.

    The files for MuJoCo convert the model's angles to our frame. Isaac Lab's cannot, so its values take the model's.
    `stated` are ranges to take in place of the profile's, and `grip` is a contract's.
    """
    robot = profile.description()
    target = model or compiled_model(robot.mjcf)
    match = match_model(target, robot)
    links, frame = find_links(target, robot, match), match.frame
    whole_law = trainer == "mujoco"
    ranges = trainer_ranges(profile, stated, whole_law)
    ranges = [entry for entry in ranges if entry.parameter != MASS or entry.target in links.bodies]
    if trainer == "isaaclab":
        ranges = [_in_frame(entry, frame) for entry in ranges]
    elif not whole_law:  # That file leaves the model as it is.
        require_convertible(target, match, robot)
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
    joint_names, body_names = _usual_names(robot, links) if model is None else _names_in(model, robot, match, links)
    text = environment.get_template(f"{trainer}.py.j2").render(
        trainer=trainer,
        robot=robot,
        joints=joint_names,
        bodies=body_names,
        links=links,
        limits=_limits(target, robot, match),
        limit_slack=LIMIT_SLACK,
        frame=None if frame == Frame() else frame.model_dump(),
        converts=not frame.has_our_joints,
        drawn={entry.parameter for entry in ranges},
        rows=[tuple(getattr(entry, column) for column in COLUMNS) for entry in ranges],
        registers={name: profile.settings[name].model_dump() for name in robot.joint_names},
        measured=[entry.measured for entry in ranges],
        firmware=(_servo_constants(profile) if whole_law else firmware_feedback(profile)) | _grip(profile, grip),
        grip_source=grip_source(),
        law_source=scalar_law_source() if whole_law else array_law_source(),
        servo_fields=(*bank.INPUTS, *bank.OUTPUTS, *bank.MEMORY),
        solver=(SOLVER_ITERATIONS, LINE_SEARCH_ITERATIONS),
        bump_spacing=BUMP_SPACING,
        gravity_noise=GRAVITY_NOISE,
        converged=CONVERGED_ITERATIONS,
        solref=sticky.solref_friction.tolist(),
        solimp=sticky.solimp_friction.tolist(),
    )
    return text, match


def _grip(profile: Profile, grip: float | None) -> dict[str, list[float]]:
    """Nothing for a robot without a jaw, whose steps then do no work for one."""
    robot = profile.description()
    servos = ServoBatch(robot, 1, profile.supply_voltage, [profile.settings[name] for name in robot.joint_names])
    errors = grip_error(servos, grip)[0]
    return {"grip_error": errors.clip(max=NO_GRIP).tolist()} if np.isfinite(errors).any() else {}


def _servo_constants(profile: Profile) -> dict[str, list[float]]:
    """For each joint, what `bank.step_servo` needs that no draw changes."""
    params = profile.params()
    servos = np.zeros(len(params.settings), bank.SERVO)
    bank.apply_params(servos, params)
    names = (*inputs_of(params.settings[0]), *(name for name in bank.CONSTANTS if name != "torque_per_duty"))
    bank.apply_settings(servos, params, params.settings)
    shares = [torque_share(own.duty_cap) for own in params.settings]
    return {name: servos[name].tolist() for name in names} | {"cap_share": shares}


def _in_frame(entry: Range, frame: Frame) -> Range:
    if entry.parameter not in SIGNED or entry.operation == "scale" or frame.directions.get(str(entry.target), 1) > 0:
        return entry
    loadings = {cause: -loading for cause, loading in entry.loadings.items()}
    return entry.model_copy(
        update={"centre": -entry.centre, "low": -entry.high, "high": -entry.low, "loadings": loadings}
    )


def _limits(model: mujoco.MjModel, robot: Robot, match: ModelMatch) -> dict[str, list[float]]:
    """In the model's own angles. The robot's stand in where it has none."""
    limits = {}
    for joint, index in zip(robot.joints, match.joints, strict=True):
        ours = np.sort(match.frame.to_theirs(np.array(joint.range), [joint.name]))
        limits[joint.name] = (model.jnt_range[index] if model.jnt_limited[index] else ours).tolist()
    return limits


Names = dict[str, tuple[str, ...]]


def _usual_names(robot: Robot, links: Links) -> tuple[Names, Names]:
    """What each joint and link may be called. URDF exports add `_link` to the bodies' names."""
    joints = {joint.name: (joint.name, *joint.aliases) for joint in robot.joints}
    return joints, {name: (f"{name}_link", name) for name in links.bodies}


def _names_in(model: mujoco.MjModel, robot: Robot, match: ModelMatch, links: Links) -> tuple[Names, Names]:
    joints: Names = {
        name: (model.joint(joint).name,) for name, joint in zip(robot.joint_names, match.joints, strict=True)
    }
    bodies: Names = {name: (model.body(body).name,) for name, body in links.bodies.items()}
    for kind, names in (("joint", joints), ("body", bodies)):
        if unnamed := [name for name, (found,) in names.items() if not found]:
            raise InputError(f"the model's {kind} for {', '.join(unnamed)} has no name.\nName it.")
    return joints, bodies


def _python(value: Any) -> str:
    """A literal, so that no name in a user's file can become code."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_python(key)}: {_python(entry)}" for key, entry in value.items()) + "}"
    if isinstance(value, tuple | list | np.ndarray):
        return "(" + ", ".join(map(_python, value)) + ("," if len(value) == 1 else "") + ")"
    if isinstance(value, float | np.floating):
        return repr(float(f"{value:.6g}"))
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


class TrainerFile(NamedTuple):
    """What a trainer's file holds: its ranges, and the frame of the model that it was written for."""

    ranges: Ranges
    frame: Frame


def read_exported(path: Path) -> TrainerFile | None:
    """A file that `render_trainer` wrote, read without running it. None for any other Python file."""
    try:
        assignments = [node for node in ast.parse(read_text(path)).body if isinstance(node, ast.Assign)]
        nodes = {ast.unparse(node.targets[0]): node.value for node in assignments}
        robot, rows = ast.literal_eval(nodes["ROBOT"]), ast.literal_eval(nodes["RANGES"])
        frame = ast.literal_eval(nodes["FRAME"]) if "FRAME" in nodes else {}
        law = [dict(zip(COLUMNS, row, strict=True)) for row in rows]
    except (SyntaxError, KeyError, ValueError, TypeError, RecursionError):
        return None
    ranges = validated(Ranges, {"robot": robot, "forms": {"law": law}}, path, "table of ranges")
    return TrainerFile(ranges, validated(Frame, frame, path, "frame"))
