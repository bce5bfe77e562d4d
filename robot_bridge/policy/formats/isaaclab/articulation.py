"""The trained robot's joints. `env.yaml` has only patterns for their names, and only a path for their model."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import TypeVar

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.frames.known import KNOWN_FRAMES
from robot_bridge.motion.kinematics import kinematics_of
from robot_bridge.policy.formats.draft import Known
from robot_bridge.policy.formats.isaaclab.schema import AssetCfg
from robot_bridge.policy.formats.trained_model import (
    SAME_LIMIT,
    TrainedModel,
    is_model_file,
    known_model,
    read_model_file,
)
from robot_bridge.robot.description import BUILT_IN, Robot, load_robot

ValueT = TypeVar("ValueT")


@dataclass(frozen=True)
class Articulation:
    """The robot as the trainer had it.

    Attributes:
        name: Its name in the scene.
        asset: Its configuration.
        joints: For each of the trainer's joint names, in the trainer's order, the name that the contract uses.
        limits: The range of each joint whose range is known, in rad.
    """

    name: str
    asset: AssetCfg
    joints: dict[str, str]
    limits: dict[str, tuple[float, float]] = field(default_factory=dict)

    def find(self, patterns: Sequence[str], preserve_order: bool = False) -> list[str]:
        """The joints that match, in the articulation's order, or else in that of the patterns."""
        by_pattern = [[name for name in self.joints if matches(pattern, name)] for pattern in patterns]
        if unmatched := [pattern for pattern, names in zip(patterns, by_pattern, strict=True) if not names]:
            raise InputError(
                f"the run's env.yaml names the joint {unmatched[0]}, which is none of {', '.join(self.joints)}.\n"
                "Check that this policy was trained for this robot."
            )
        found = list(dict.fromkeys(name for names in by_pattern for name in names))
        return found if preserve_order else [name for name in self.joints if name in found]

    def in_contract(self, names: Sequence[str]) -> list[str]:
        """The trainer's joint names, as the contract has them."""
        return [self.joints[name] for name in names]

    def default_pose(self, names: Sequence[str]) -> list[float]:
        """The default angle of each of these joints, in rad."""
        return [angle + 0.0 for angle in values_of(self.asset.init_state.joint_pos, names, 0.0)]  # Never -0.

    def soft_limits(self, names: Sequence[str]) -> list[tuple[float, float]] | None:
        """The middle and the half-width of each joint's soft range, in rad. None unless all are known."""
        if not set(names) <= self.limits.keys():
            return None
        spans, share = [self.limits[name] for name in names], self.asset.soft_joint_pos_limit_factor
        return [((low + high) / 2, share * (high - low) / 2) for low, high in spans]


def matches(pattern: str, name: str) -> bool:
    """Whether Isaac Lab's regular expression matches the whole name."""
    try:
        return re.fullmatch(pattern, name) is not None
    except re.error as error:
        raise InputError(f"the run's env.yaml has the pattern {pattern!r}: {error}.\nCorrect it there.") from None


def values_of(stated: ValueT | Mapping[str, ValueT], names: Sequence[str], default: ValueT) -> list[ValueT]:
    """A value for each joint, from one for all or from a table by pattern."""
    if not isinstance(stated, Mapping):
        return [stated] * len(names)
    return [next((value for key, value in stated.items() if matches(key, name)), default) for name in names]


def model_path(asset: AssetCfg) -> str:
    """The model's path on the computer that trained, or "" if the file gives none."""
    return (asset.spawn and (asset.spawn.asset_path or asset.spawn.usd_path)) or ""


def find_model(asset: AssetCfg, patterns: Sequence[str], folder: Path, known: Known) -> TrainedModel | None:
    """The trained model: the one that the user states, or its file if that is at hand, or a published one of its name.

    Args:
        asset: The robot's configuration.
        patterns: Every pattern for its joints' names in the file.
        folder: Where `env.yaml` lies.
        known: The corrections, which may state a `frame`.
    """
    if known.states("frame"):
        frame = known.stated("frame")
        if is_model_file(frame):
            return read_model_file(Path(frame), known.robot)
        return known_model(frame) if isinstance(frame, str) and frame in KNOWN_FRAMES else None
    path = model_path(asset)
    file = PureWindowsPath(path)  # It splits at either kind of slash.
    if is_model_file(file.name):
        for place in (folder / file.name, folder.parent / file.name, Path(path)):
            if os.path.isfile(place):  # noqa: PTH113  Path.is_file raises for a folder that may not be entered.
                return read_model_file(place, known.robot)
    # Menagerie's SO-100 has the same file name as the URDF, with other zeros and other joint names.
    may_be_menageries = file.stem == "so_arm100" and file.suffix != ".urdf" and "shoulder" not in "".join(patterns)
    for name, model in KNOWN_FRAMES.items():
        if file.stem in model.file_stems and all_match(patterns, model.joint_names) and not may_be_menageries:
            # Isaac Lab refuses a default pose beyond the limits, so such a pose shows another model of that name.
            pose = np.array(values_of(asset.init_state.joint_pos, model.joint_names, 0.0))
            is_possible = np.allclose(pose, pose.clip(*np.transpose(model.ranges)), rtol=0, atol=SAME_LIMIT)
            return known_model(name) if is_possible else None
    return None


def find_joints(
    asset: AssetCfg, patterns: Sequence[str], model: TrainedModel | None, known: Known
) -> dict[str, str] | None:
    """`Articulation.joints`, or None if their names or their order cannot be told."""
    stated = known.stated("joints")
    if isinstance(stated, dict):
        return {str(theirs): str(ours) for theirs, ours in stated.items()}
    for listed in (stated, asset.joint_ordering):
        if isinstance(listed, list) and all(isinstance(name, str) for name in listed) and all_match(patterns, listed):
            return {name: name for name in listed}
    # Only a chain has one order. PhysX numbers a branching robot's joints level by level, and Newton limb by limb.
    for robot in [known.robot] if known.robot else map(load_robot, BUILT_IN):
        for joints in [model.joints, *_spellings(robot)] if model else _spellings(robot):
            if all_match(patterns, list(joints)) and set(joints.values()) == set(robot.joint_names):
                theirs = {ours: name for name, ours in joints.items()}
                return {theirs[ours]: ours for ours in chain} if (chain := _chain(robot)) else None
    return None


def all_match(patterns: Sequence[str], names: Sequence[str]) -> bool:
    """Whether each pattern finds a joint, as Isaac Lab demands."""
    return all(any(matches(pattern, name) for name in names) for pattern in patterns)


def _chain(robot: Robot) -> list[str] | None:
    """Its joints from the base outwards; None if it branches."""
    places = kinematics_of(robot).tree.joints
    branches = len({place.frame for place in places.values()}) < len(places)
    return None if branches else [robot.joint_names[joint] for joint in places]


def _spellings(robot: Robot) -> list[dict[str, str]]:
    """Its joints under their names, and then under their first aliases, their second ones and so on."""
    columns = zip(*((joint.name, *joint.aliases) for joint in robot.joints), strict=False)
    return [dict(zip(names, robot.joint_names, strict=True)) for names in columns]
