"""LeRobot datasets, versions 2 and 3, or one Parquet file of them: one log an episode."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator

from robot_bridge.errors import InputError
from robot_bridge.files import read_json, validated
from robot_bridge.logs.config import LogConfig
from robot_bridge.logs.lerobot_units import in_radians
from robot_bridge.logs.log import Log
from robot_bridge.logs.parquet import Frames, read_frames
from robot_bridge.logs.repairs import repaired
from robot_bridge.logs.table import words
from robot_bridge.logs.titles import joint_labels, parse_title
from robot_bridge.logs.unpack import log_name
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array

INFO = Path("meta", "info.json")
OLD_PREFIX = "main_"
OTHER_SERVOS = re.compile("koch|omx|aloha|widowx|viperx")  # Robots that share our joints' names, and have Dynamixels.
NAME_WORDS = {"pos", "position", "main", "arm", "follower", "joint", "motor", "state", "action", "observation"}
OTHER_SIGNALS = {"vel", "velocity", "speed", "load", "current", "effort", "torque", "temperature"}
ABSENT = -1  # The column of a gripper that a dataset leaves out.
WHEELS = 3  # A LeKiwi's values follow its arm's.
SO100_NOTE = (
    "The dataset says SO-100, as many of an SO-101 do, and is read as an SO-101's. "
    'For a real SO-100, give `robot="so100"`.'
)
RATE_NOTE = (
    "LeRobot stamps frames with frame / fps even when its loop ran slow, and logs actions before clipping them. "
    "Delay, damping and speed from this dataset assume the stated rate."
)


class DatasetFeature(BaseModel):
    """One entry of a dataset's `features`, with the names of its values."""

    model_config = ConfigDict(defer_build=True)

    names: list[str] | None = Field(None, max_length=256)

    @field_validator("names", mode="before")
    @classmethod
    def _unwrapped(cls, names: Any) -> Any:
        """Some datasets have `{"motors": [...]}`, or a list inside the list."""
        if isinstance(names, dict):
            names = list(names.values())
        return names[0] if isinstance(names, list) and len(names) == 1 and isinstance(names[0], list) else names


class _Features(BaseModel):
    model_config = ConfigDict(defer_build=True)

    action: DatasetFeature = DatasetFeature.model_construct()
    state: DatasetFeature = Field(DatasetFeature.model_construct(), alias="observation.state")


class _Info(BaseModel):
    model_config = ConfigDict(defer_build=True)

    codebase_version: str = Field(pattern=r"^v[23]\.")
    robot_type: str | None = None
    features: _Features


def is_dataset(folder: Path) -> bool:
    """Whether `folder` has a dataset's description."""
    return (folder / INFO).is_file()


def read_dataset(folder: Path, config: LogConfig) -> list[Log]:
    """Every episode of the dataset in `folder`."""
    info = _read_info(folder)
    return _episodes(read_frames(sorted(folder.glob("data/**/[!.]*.parquet")), folder), info, folder, config)


def read_file(path: Path, config: LogConfig) -> list[Log]:
    """The episodes of one Parquet file. If it still lies in its dataset, that gives the joints' names."""
    folders = [parent.parent for parent in path.absolute().parents[:2] if parent.name == "data"]
    info = next((_read_info(folder) for folder in folders if is_dataset(folder)), None)
    return _episodes(read_frames([path], path), info, path, config)


def _read_info(folder: Path) -> _Info:
    return validated(_Info, read_json(folder / INFO), folder / INFO, "LeRobot v2 or v3 dataset description")


def _episodes(frames: Frames, info: _Info | None, source: Path, config: LogConfig) -> list[Log]:
    robot = config.robot_or("so101")
    if info and OTHER_SERVOS.search((info.robot_type or "").casefold()):
        raise InputError(f"{source} is of a {info.robot_type}, which has no Feetech servos.\nUse an SO-101's dataset.")
    goal_names, state_names = (info.features.action.names, info.features.state.names) if info else (None, None)
    goal = _joint_values(frames.action, goal_names, robot, config.arm, source)
    position = _joint_values(frames.state, state_names, robot, config.arm, source)
    name = log_name(source)
    whole = Log(name, str(source), robot, frames.t, frames.t, goal, position, robot.settings, notes=(RATE_NOTE,))
    if info and "so100" in (info.robot_type or "").casefold() and not config.named_robot:
        whole = whole.noted(SO100_NOTE)
    if not state_names:
        whole = whole.noted(f"Nothing names the joints, so they are taken to be the {robot.title}'s, in its order.")
    whole = in_radians(whole, config, has_old_names=bool(state_names and state_names[0].startswith(OLD_PREFIX)))

    logs = []
    episodes = _episode_rows(frames.episode, source)
    for rows in episodes:
        number = int(frames.episode[rows[0]])
        suffix = "" if source.is_file() and len(episodes) == 1 else f"-{number:03}"
        episode = replace(whole.rows(rows, restart=False), name=name + suffix, source=f"{source}, episode {number}")
        log = repaired(episode, lambda row: f"frame {row}")
        logs.append(replace(log, nominal_rate=round(1 / log.row_interval, 1)))
    return logs


def _episode_rows(episode: Array, source: Path) -> list[Array]:
    """Each episode's rows. One of a single frame holds no motion."""
    order = np.argsort(episode, kind="stable")
    episodes = [rows for rows in np.split(order, np.flatnonzero(np.diff(episode[order])) + 1) if len(rows) > 1]
    if not episodes or not np.isfinite(episode).all():
        raise InputError(f"{source} has frames with no episode, or no episode of two frames.\nDownload it again.")
    return episodes


def _joint_values(vectors: Array, names: Sequence[str] | None, robot: Robot, arm: str | None, source: Path) -> Array:
    """Shape (frames, joints). A gripper that is left out reads 0."""
    columns = _joint_columns(names, vectors.shape[1], robot, arm, source)
    return np.where(np.equal(columns, ABSENT), 0.0, vectors[:, columns])


def _joint_columns(names: Sequence[str] | None, width: int, robot: Robot, arm: str | None, source: Path) -> list[int]:
    """Where each joint of `robot` is in a vector of `width` values, which may hold two arms, or wheels too."""
    if names and len(names) != width:
        raise InputError(f"{source} names {len(names)} values a frame, but holds {width}.\nDownload it again.")
    arms = _named_arms(names, robot) if names else _unnamed_arms(width, len(robot.joints))
    if not arms:
        held = f"values named {', '.join(names)[:400]}" if names else f"{width} unnamed values a frame"
        raise InputError(
            f"{source} has {held}, but the {robot.title} has {', '.join(robot.joint_names)}."
            "\nGive the `robot` that made it, or save its goals and positions as CSV."
        )
    if (chosen := "_".join(words(arm or ""))) in arms:
        return arms[chosen]
    if len(arms) == 1 and not arm:
        return next(iter(arms.values()))
    if len(arms) == 1:
        raise InputError(f"{source} holds one arm, which is not called {arm!r}.\nLeave `arm` out.")
    choices = " or ".join(f'`arm="{name}"`' for name in arms)
    raise InputError(f"{source} holds {len(arms)} arms, and each needs a profile of its own.\nChoose with {choices}.")


def _named_arms(names: Sequence[str], robot: Robot) -> dict[str, list[int]]:
    """The columns of each whole arm, by what its names have in common: `left` for `left_elbow_flex.pos`."""
    labels = joint_labels(robot)
    titles = [parse_title(place, name, labels) for place, name in enumerate(names)]
    numbers = sorted({title.number for title in titles if title.number is not None})
    is_numbered = numbers in (list(range(len(robot.joints))), list(robot.ids))
    arms: dict[str, dict[int, int]] = {}
    for title in titles:
        joint = numbers.index(title.number) if is_numbered and title.number is not None else title.joint
        if joint is not None:
            arms.setdefault("_".join(word for word in title.signal if word not in NAME_WORDS), {})[joint] = title.place
    needed = {index for index, joint in enumerate(robot.joints) if not joint.gripper}
    whole = {
        name: [found.get(joint, ABSENT) for joint in range(len(robot.joints))]
        for name, found in arms.items()
        if needed <= found.keys()
    }
    return {name: columns for name, columns in whole.items() if not OTHER_SIGNALS.intersection(name.split("_"))}


def _unnamed_arms(width: int, joints: int) -> dict[str, list[int]]:
    """LeRobot's own layouts: one arm, an arm on wheels, or the left arm and then the right."""
    first = list(range(joints))
    if width == 2 * joints:
        return {"left": first, "right": [joints + column for column in first]}
    return {"": first} if width in (joints, joints + WHEELS) else {}
