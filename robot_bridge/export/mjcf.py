"""A profile's servos, written into the user's own MJCF."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4
from xml.etree.ElementTree import Element, SubElement

import mujoco
import numpy as np
from pydantic import BaseModel

from robot_bridge.errors import InputError
from robot_bridge.export.actuators import actuator_of, write_servos
from robot_bridge.export.jaws import SHARE_NAME, grip_shares, limit_to_grip
from robot_bridge.export.parts import Servo, find_servos, servo_values
from robot_bridge.export.xml_tree import XmlTree
from robot_bridge.frames.convert import convert_joints
from robot_bridge.frames.match import ModelMatch, match_model
from robot_bridge.profile.profile import MjcfForm, Profile
from robot_bridge.profile.ranges import Ranges
from robot_bridge.robot.mjcf import compile_spec, read_spec
from robot_bridge.types import Array

KEPT_ON_ACTUATORS = {"name", "class", "joint", "group", "ctrllimited", "ctrlrange", "inheritrange", "gear", "user"}
# Friction that holds is a stiff constraint. With the single iteration of upstream's Duck model, it fells the robot.
CONVERGED_ITERATIONS = 4
SIGNATURE = "Servos written by robot-bridge export"
HEADINGS = {
    "mjcf": "for MuJoCo 4. They include their own lag and the loop's latency: add none.",
    "portable": "for any MuJoCo and MJX. They include their own lag, but not the loop's latency: "
    "delay the controls by {latency:.3g} ms, or by a Randomiser's extra_delay.",
}
CONVERTED = "The joints now have the robot's zeros and directions: ref is the angle at which each is drawn."
FLATTEN = "Save the model as one file with MuJoCo, and export to that."
UNTOUCHED = ("body_pos", "body_mass", "body_inertia", "geom_size", "mesh_vert")
IN_OUR_FRAME = ("jnt_axis", "jnt_range", "qpos0", "actuator_ctrlrange", "key_qpos", "key_qvel", "key_ctrl")


class ModelChange(BaseModel):
    """One value that an export changed in a model.

    Attributes:
        joint: The robot's name for the joint.
        parameter: A profile's name for the value, or else the MJCF's.
        before: Its value in the original, in SI units. None is no limit.
        after: Its value in the export.
    """

    joint: str
    parameter: str
    before: float | None
    after: float


class ExportedMjcf(NamedTuple):
    """An export's text, what differs in it, the files that it was made from, and where the original has the robot."""

    text: str
    changes: list[ModelChange]
    sources: list[Path]
    match: ModelMatch


def export_mjcf(
    profile: Profile, model: Path, form: MjcfForm, out: Path, ranges: Ranges | None = None, grip: float | None = None
) -> ExportedMjcf:
    """A copy of `model` for a file at `out`, with the profile's servos and with our joint zeros and directions."""
    robot, spec = profile.description(), read_spec(model)
    before = compile_spec(spec)
    match = match_model(before, robot)
    servos = find_servos(before, robot)
    for servo in servos:
        _require_position_control(before, servo)
    convert_joints(spec, before, match, robot)
    write_servos(
        spec,
        profile,
        form,
        profile.loop_latency.value,
        [spec.joint(before.joint(j).name) for j in match.joints],
        ranges,
    )
    shares = grip_shares(profile, form, grip)
    for name, share in shares.items():
        joint = spec.joint(before.joint(match.joints[robot.joint_names.index(name)]).name)
        limit_to_grip(joint, actuator_of(spec, joint.name), share)
        if spec.numeric(SHARE_NAME.format(name)) is None:
            spec.add_numeric(name=SHARE_NAME.format(name), data=[share], size=1)
    for key in spec.keys:
        key.act = []  # The servos have lost their filters, and only their values are read from this copy.
    wanted = compile_spec(spec)

    tree = XmlTree(model)
    actuators = [entry for section in tree.root.findall("actuator") for entry in section if isinstance(entry.tag, str)]
    joints = {joint.get("name"): joint for body in tree.root.iter("body") for joint in body.iter("joint")}
    for servo in servos:
        name = before.joint(servo.joint).name
        actuator = next((entry for entry in actuators if entry.get("joint") == name), None)
        if name not in joints or actuator is None:
            raise InputError(
                f"{name} is attached or replicated, not written in {model}.\nExport to the file that has it."
            )
        _write_joint(joints[name], wanted, servo)
        _write_actuator(actuator, before, wanted, servo)
        _cancel_classes(joints[name], actuator, spec, name)
        if servo.name in match.frame.changed_joints:
            _write_frame(joints[name], actuator, wanted, servo, spec.compiler.degree)
    if not match.frame.has_our_joints:
        _write_keyframes(tree.root, wanted)
    _drop_activations(tree.root, before, servos)
    _write_shares(tree.root, shares)
    tree.move_to(out.parent)
    heading = HEADINGS[form].format(latency=1000 * profile.loop_latency.value)
    text = tree.text(SIGNATURE, heading if match.frame.has_our_joints else f"{heading} {CONVERTED}")

    after = _compiled(text, out)
    for servo in servos:
        _require_position_control(after, servo)  # What an element used to override now comes from its class.
    changed = [name for name in UNTOUCHED if not np.array_equal(getattr(before, name), getattr(after, name))]
    changed += ["names"] if wanted.names != after.names else []
    changed += [name for name in IN_OUR_FRAME if not _same(getattr(wanted, name), getattr(after, name))]
    if changed:
        raise InputError(
            f"the export would differ from {model} in {', '.join(changed)}, so it was not written.\n{FLATTEN}"
        )
    changes = [change for servo in servos for change in _changes(servo, before, after, wanted)]
    return ExportedMjcf(text, changes, tree.files, match)


def _same(first: Array, second: Array) -> bool:
    return first.shape == second.shape and np.allclose(first, second, atol=1e-6)


def _changes(servo: Servo, before: mujoco.MjModel, after: mujoco.MjModel, wanted: mujoco.MjModel) -> list[ModelChange]:
    old, new, meant = (dict(servo_values(model, servo)) for model in (before, after, wanted))
    if wrong := [name for name in new if name != "torque_limit" and not np.isclose(new[name], meant[name], 1e-4)]:
        raise InputError(f"a default class overrides {wrong[0]} on {servo.name}.\nMake it a plain position class.")
    old["solimpfriction"], new["solimpfriction"] = before.dof_solimp[servo.dof, 0], after.dof_solimp[servo.dof, 0]
    return [
        ModelChange(joint=servo.name, parameter=name, before=old[name] if np.isfinite(old[name]) else None, after=value)
        for name, value in new.items()
        if value != old[name]
    ]


def _require_position_control(model: mujoco.MjModel, servo: Servo) -> None:
    """Rewriting any other actuator would change what the user's controls mean."""
    actuator = model.actuator(servo.actuator)
    shift, stiffness = actuator.biasprm[0], -actuator.biasprm[1]
    affine = actuator.biastype[0] == mujoco.mjtBias.mjBIAS_AFFINE and stiffness > 0 and shift == 0
    if actuator.gaintype[0] == mujoco.mjtGain.mjGAIN_PID:
        angle = model.actuator_ctrlspec[servo.actuator] == mujoco.mjtCtrlInput.mjINPUT_POS
    else:
        angle = actuator.gaintype[0] == mujoco.mjtGain.mjGAIN_FIXED and np.isclose(actuator.gainprm[0], stiffness)
    if not (affine and angle) or actuator.gear[0] != 1 or actuator.dyntype[0] == mujoco.mjtDyn.mjDYN_INTEGRATOR:
        raise InputError(
            f"the actuator on {servo.name} does not take an angle in radians as its one control.\n"
            "Make it and its class a <position> with gear 1, and convert the controls in your environment."
        )


def _numbers(values: float | Iterable[float]) -> str:
    return " ".join(f"{value + 0:.9g}" for value in np.atleast_1d(np.asarray(values)))


def _write_joint(element: Element, wanted: mujoco.MjModel, servo: Servo) -> None:
    values = {
        "damping": wanted.dof_damping[servo.dof],
        "frictionloss": wanted.dof_frictionloss[servo.dof],
        "armature": wanted.dof_armature[servo.dof],
    }
    if wanted.opt.iterations >= CONVERGED_ITERATIONS:
        values |= {"solreffriction": wanted.dof_solref[servo.dof], "solimpfriction": wanted.dof_solimp[servo.dof]}
    if wanted.jnt_actfrclimited[servo.joint]:
        values["actuatorfrcrange"] = wanted.actuator_forcerange[servo.actuator]
    element.attrib |= {name: _numbers(value) for name, value in values.items()}


def _write_actuator(element: Element, before: mujoco.MjModel, wanted: mujoco.MjModel, servo: Servo) -> None:
    """Every value goes on the element itself, where it beats any class. Other users of that class stay as they are."""
    index = servo.actuator
    element.tag = "position"
    element.attrib = {name: value for name, value in element.items() if name in KEPT_ON_ACTUATORS}
    values = {
        "kp": -wanted.actuator_biasprm[index, 1],
        "kv": -wanted.actuator_biasprm[index, 2],
        "forcerange": wanted.actuator_forcerange[index],
    }
    if before.actuator_dyntype[index] != mujoco.mjtDyn.mjDYN_NONE:
        values["timeconst"] = 0
    element.attrib |= {name: _numbers(value) for name, value in values.items()} | {"forcelimited": "true"}
    if delay := wanted.actuator_delay[index]:
        samples = wanted.actuator_history[index, 0]
        element.attrib |= {"delay": _numbers(delay), "nsample": str(samples), "interp": "linear"}


def _write_frame(joint: Element, actuator: Element, wanted: mujoco.MjModel, servo: Servo, degrees: bool) -> None:
    position = wanted.jnt_qposadr[servo.joint]
    angles = {"ref": wanted.qpos0[position], "springref": wanted.qpos_spring[position]}
    if wanted.jnt_limited[servo.joint]:
        angles["range"] = wanted.jnt_range[servo.joint]
    joint.set("axis", _numbers(wanted.jnt_axis[servo.joint]))
    joint.attrib |= {name: _numbers(np.degrees(value) if degrees else value) for name, value in angles.items()}
    if wanted.actuator_ctrlrange[servo.actuator].any():
        actuator.attrib |= {"ctrlrange": _numbers(wanted.actuator_ctrlrange[servo.actuator]), "inheritrange": "0"}


def _write_shares(root: Element, shares: Mapping[str, float]) -> None:
    numerics = {numeric.get("name"): numeric for numeric in root.iterfind("custom/numeric")}
    for jaw, share in shares.items():
        if (numeric := numerics.get(SHARE_NAME.format(jaw))) is None:
            numeric = SubElement(SubElement(root, "custom"), "numeric", name=SHARE_NAME.format(jaw))
        numeric.set("data", _numbers(share))


def _write_keyframes(root: Element, wanted: mujoco.MjModel) -> None:
    """The file's own keyframes come first in the model, before those of any that it attaches."""
    for index, key in enumerate(root.iterfind("keyframe/key")):
        key.set("ctrl", _numbers(wanted.key_ctrl[index]))
        for name in key.attrib.keys() & {"qpos", "qvel"}:
            key.set(name, _numbers(getattr(wanted, f"key_{name}")[index]))


def _cancel_classes(joint: Element, actuator: Element, spec: mujoco.MjSpec, name: str) -> None:
    """Zero the terms that a class would add to the profile's. Only where it has them, since MuJoCo 3 knows none."""
    if spec.joint(name).classname.joint.damping[1:].any():
        joint.attrib["damping"] += " 0 0"
    inherited = actuator_of(spec, name).classname.actuator
    if inherited.damping.any() or inherited.armature:
        actuator.attrib |= {"damping": "0 0 0", "armature": "0"}


def _drop_activations(root: Element, before: mujoco.MjModel, servos: Iterable[Servo]) -> None:
    """Keyframes hold the state of the filters that the servos no longer have."""
    first, count = before.actuator_actadr, before.actuator_actnum
    gone = {first[servo.actuator] + place for servo in servos for place in range(count[servo.actuator])}
    for key in root.iterfind("keyframe/key[@act]"):
        if kept := [value for place, value in enumerate(key.attrib.pop("act").split()) if place not in gone]:
            key.set("act", " ".join(kept))


def _compiled(text: str, out: Path) -> mujoco.MjModel:
    """As it will load from `out`, without writing anything."""
    place = str(out.parent.resolve() / f"{uuid4().hex}.xml")  # Under `out`'s own name it could hide an attached file.
    with mujoco.MjVfs() as files:
        files[place] = text.encode()
        try:
            return mujoco.MjSpec.from_file(place, vfs=files).compile()
        except ValueError as error:
            raise InputError(
                f"the export would not load, so it was not written: {str(error).strip()}\n{FLATTEN}"
            ) from None
