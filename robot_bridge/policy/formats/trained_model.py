"""The model that a policy was trained on, which decides what its joint angles mean."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.frames.known import KNOWN_FRAMES
from robot_bridge.policy.formats.draft import Draft, ask_for
from robot_bridge.robot.description import Robot, load_robot

MODEL_SUFFIXES = (".urdf", ".xml", ".mjcf")
SAME_LIMIT = 0.002  # rad; files round their limits.
PUBLISHED = ", ".join(f'"{name}" for {model.file_stems[0]}' for name, model in KNOWN_FRAMES.items() if model.file_stems)
ASK_FOR_FRAME = f'{{"frame": "MODEL.urdf"}}, naming its URDF or MJCF. For a copy of a published model, use {PUBLISHED}'


@dataclass(frozen=True)
class TrainedModel:
    """A trainer's model of a robot.

    Attributes:
        frame: A contract's `frame` for it.
        joints: For each of its joints' names, in its own order, the robot's name for that joint.
        limits: The range of each joint that has one, in its own angles, in rad.
    """

    frame: str | dict[str, Any]
    joints: dict[str, str]
    limits: dict[str, tuple[float, float]]


def is_model_file(frame: object) -> bool:
    """Whether a contract's `frame` is a model's path, and not a known frame's name or a table."""
    return isinstance(frame, str) and frame.casefold().endswith(MODEL_SUFFIXES)


def known_model(name: str) -> TrainedModel:
    """The published model that is this key of `KNOWN_FRAMES`."""
    model = KNOWN_FRAMES[name]
    joints = dict(zip(model.joint_names, KNOWN_FRAMES["so101"].joint_names, strict=True))
    return TrainedModel(name, joints, dict(zip(model.joint_names, model.ranges, strict=True)))


def read_model_file(path: Path, robot: Robot | None) -> TrainedModel:
    """A URDF or MJCF, matched with `robot` by its kinematics. Default: the built-in robot that it shows."""
    from robot_bridge.frames.match import match_model, read_kinematics, robot_of

    model = read_kinematics(path)
    robot = robot or robot_of(model)
    if robot is None:
        raise InputError(f"{path} shows no built-in robot.\nGive the robot's description with `robot`.")
    match = match_model(model, robot)
    joints = [(model.joint(joint), name) for joint, name in sorted(zip(match.joints, robot.joint_names, strict=True))]
    return TrainedModel(
        match.frame.model_dump(mode="json", exclude_defaults=True),
        {joint.name: name for joint, name in joints},
        {joint.name: (float(joint.range[0]), float(joint.range[1])) for joint, _ in joints if joint.limited[0]},
    )


def with_model_read(parts: dict[str, Any], robot: Robot | None) -> dict[str, Any]:
    """A contract's entries, where a `frame` that names a model's file becomes that model's zeros and directions."""
    if not is_model_file(parts.get("frame")):
        return parts
    return parts | {"frame": read_model_file(Path(parts["frame"]), robot).frame}


def with_frame(draft: Draft, limits: Mapping[str, Sequence[float]] | None = None) -> Draft:
    """Settle the frame of an SO-100's or SO-101's policy, whose source names its joints and not its model.

    Published models differ in their `limits`. Without those, today's names are taken for today's zeros, with a note.
    """
    arm, names = load_robot("so101"), draft.parts["joints"]
    if any(arm.find_joint(name) is None for name in names):
        return draft
    if limits:
        matching = [model.frame for model in map(known_model, KNOWN_FRAMES) if _has_limits(model, limits)]
        if matching:
            draft.parts["frame"] = matching[0]
            return draft
    elif set(names) <= set(arm.joint_names):
        draft.notes.append(
            f"{draft.origin} does not say which model was trained on, so its angles are taken as the robot's own. "
            "For so101_old_calib or an SO-100's URDF they are not: then state the contract's frame."
        )
        return draft
    draft.gaps["frame"] = ask_for("the zeros and directions of the model that it was trained on", ASK_FOR_FRAME)
    return draft


def _has_limits(model: TrainedModel, limits: Mapping[str, Sequence[float]]) -> bool:
    return limits.keys() == model.limits.keys() and all(
        np.allclose(limits[name], model.limits[name], rtol=0, atol=SAME_LIMIT) for name in limits
    )
