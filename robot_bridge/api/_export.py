"""`export`: a profile, as files for a simulator or trainer."""

import json
import logging
import math
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Literal, cast, get_args

import mujoco
from pydantic import BaseModel, Field

from robot_bridge.errors import InputError
from robot_bridge.export.mjcf import ModelChange, export_mjcf
from robot_bridge.export.trainers import render_trainer
from robot_bridge.frames.frame import Frame
from robot_bridge.frames.match import ModelMatch, read_kinematics
from robot_bridge.motion.config import SafetyConfig
from robot_bridge.outputs import results_file, write_result
from robot_bridge.profile.profile import SERVO_MODELS, Form, Profile, load_profile
from robot_bridge.profile.ranges import Ranges, load_ranges
from robot_bridge.robot.description import Robot, load_robot
from robot_bridge.robot.mjcf import compile_spec, read_spec
from robot_bridge.types import StrPath

Target = Literal["mjcf", "mujoco", "playground", "mjlab", "isaaclab"]
OTHER_SUPPLY = 0.2  # A battery's charge makes less difference, and another kind of supply more.
OTHER_MASS = 0.2  # A camera adds less to the links' mass, and an SO-100 has a quarter more than an SO-101.

logger = logging.getLogger(__name__)


class ExportResult(BaseModel):
    """What `export` made.

    Attributes:
        out: The file that was written, or None with `out=False`.
        text: The file's content. It is left out of the JSON.
        to: What the file is for.
        form: Which of the profile's fits it holds.
        changes: Each value that differs from the original MJCF's.
        frame: The frame that the original model has. All but an Isaac Lab export give its joints ours.
        replay_rms_deg: Each form's error on motion that its fit did not see, in degrees.
        loses_deg: Each simpler form's error above the full law's, in degrees.
        extra_delay: The loop's latency if the form cannot hold it, in s. Delay the controls by this in your step.
    """

    out: str | None
    text: str = Field("", exclude=True, repr=False)
    to: Target
    form: Form
    changes: list[ModelChange]
    frame: Frame = Frame()
    replay_rms_deg: dict[str, float]
    loses_deg: dict[str, float]
    extra_delay: float = 0.0


def export(
    profile: StrPath | Profile,
    to: str,
    *,
    model: StrPath | None = None,
    out: StrPath | Literal[False] | None = None,
    ranges: StrPath | Ranges | None = None,
    grip: float | None = None,
    portable: bool = False,
    overwrite: bool = False,
) -> ExportResult:
    """Write a profile into a copy of a model, or into a Python file for a trainer.

    Args:
        profile: The measured robot, or its profile.json.
        to: "mjcf", "mujoco", "playground", "mjlab" or "isaaclab".
        model: Your MJCF, which is never changed. By default the robot's own. A trainer's file takes its names and
            its frame from it, and then it may be a URDF. A model with other geometry is refused.
        out: The file, or a folder for it. By default a new file under ./out. False writes nothing, and any paths in
            the result's `text` then start at the working folder.
        ranges: A ranges.json to train on in place of the profile's own, such as one that `compare` proposed. An MJCF
            gets their centres and room for their delays, and a `Randomiser` then draws them.
        grip: The share of full duty with which a jaw holds, if the policy's contract will state one.
        portable: Write the MJCF form for MuJoCo 3 and MJX.
        overwrite: Replace a file at `out`.
    """
    target, grip = _target(to), SafetyConfig(grip=grip).grip
    if portable and target != "mjcf":
        raise InputError(f"`portable` is only for an MJCF; {target} gets the full servo model.\nLeave it out.")
    loaded = load_profile(profile)
    form: Form = "law" if target != "mjcf" else "portable" if portable else "mjcf"
    robot = loaded.description()
    inputs = [robot.mjcf, *([] if isinstance(profile, Profile) else [Path(profile)])]
    stated = None if ranges is None else _ranges_of(ranges, loaded, form)
    changes: list[ModelChange] = []
    with _destination(out, target, overwrite) as path:
        if target == "mjcf":
            original = Path(model or robot.mjcf)
            text, changes, sources, match = export_mjcf(
                loaded, original, "portable" if portable else "mjcf", path, stated, grip
            )
            inputs += sources
        else:
            text, match = render_trainer(
                loaded, target, None if model is None else _trainers_model(model), stated, grip
            )
        if out is not False:
            _require_not_an_input(path, inputs)
            write_result(path, text, overwrite or out is None)
    _log_differences(match, robot, target)
    if stated and target == "mjcf":
        logger.info("An MJCF holds one robot, at the ranges' centre. Give them to a Randomiser to draw the others.")
    errors = {name: score.rms_deg for name, score in loaded.scores.items()}
    return ExportResult(
        out=None if out is False else str(path),
        text=text,
        to=target,
        form=form,
        changes=changes,
        frame=match.frame,
        replay_rms_deg=errors,
        loses_deg={name: errors[name] - errors["law"] for name in loaded.forms if {name, "law"} <= errors.keys()},
        extra_delay=loaded.loop_latency.value if form == "portable" else 0.0,
    )


def _target(to: str) -> Target:
    target = to.casefold().replace("-", "").replace("_", "")
    if target not in get_args(Target):
        raise InputError(f"cannot export to {to!r}.\nUse one of {', '.join(get_args(Target))}.")
    return cast(Target, target)


def _ranges_of(given: StrPath | Ranges, profile: Profile, form: Form) -> Ranges:
    ranges, robot = load_ranges(given), profile.description()
    if load_robot(ranges.robot).name != robot.name:
        raise InputError(f"the ranges are not those of the {robot.title}.\nGive `ranges` that go with this profile.")
    if form not in ranges.forms:
        raise InputError(
            f"this export needs ranges for {SERVO_MODELS[form]} ({form!r} in the file), and these have none.\n"
            "Start from the ranges.json that identify wrote."
        )
    if ranges.supply_voltage and not math.isclose(ranges.supply_voltage, profile.supply_voltage, rel_tol=OTHER_SUPPLY):
        raise InputError(
            f"the ranges hold at {ranges.supply_voltage:g} V, and the profile at {profile.supply_voltage:g} V.\n"
            "Give `ranges` that go with this profile."
        )
    return ranges


def _trainers_model(model: StrPath) -> mujoco.MjModel:
    """A URDF states its masses, and its meshes are often where only ROS finds them."""
    return read_kinematics(model) if Path(model).suffix.casefold() == ".urdf" else compile_spec(read_spec(model))


def _log_differences(match: ModelMatch, robot: Robot, target: Target) -> None:
    frame = match.frame
    if frame != Frame():
        logger.warning("The model does not have the robot's frame: %s.", frame.summary())
    if target == "isaaclab" and frame != Frame():
        logger.warning("A policy will learn the model's. Give its contract the file's FRAME as its frame.")
    elif target == "mujoco" and not frame.has_our_joints:
        logger.warning("The file's targets and readings are the robot's angles, and the model keeps its own.")
    elif not frame.has_our_joints:
        logger.warning("The export has the robot's angles. Convert any that your own code states, such as a home pose.")
    if target != "isaaclab" and not frame.has_our_base:
        base = json.dumps(frame.model_dump(include={"base_position", "base_quaternion"}))
        logger.warning('The scene has not moved. If a policy sees points in it, give its contract "frame": %s', base)
    if abs(match.mass_ratio - 1) > OTHER_MASS:
        logger.warning(
            "The model's links have %.0f%% of the mass of the %s's, against which the servos were measured. "
            "Check that it is a model of your robot.",
            100 * match.mass_ratio,
            robot.title,
        )


def _destination(out: StrPath | Literal[False] | None, target: Target, overwrite: bool) -> AbstractContextManager[Path]:
    stem, suffix = ("model", ".xml") if target == "mjcf" else (f"servos_{target}", ".py")
    if out is False:
        return nullcontext(Path(stem + suffix))
    path = None if out is None else Path(out)
    if path and (path.is_dir() or not path.suffix):
        path /= stem + suffix
    if path and path.suffix != suffix:
        raise InputError(f"an export to {target} is a {suffix} file.\nUse a name like {path.with_suffix(suffix)}.")
    return results_file(path, stem, suffix, overwrite)


def _require_not_an_input(path: Path, inputs: Iterable[Path]) -> None:
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(
            f"{path} is part of the original model or profile, which is left alone.\nChoose another `out`."
        )
