"""LeRobot datasets, versions 2 and 3: one log an episode."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator

from robot_bridge.calibration.files import read_calibration
from robot_bridge.calibration.model import LEROBOT_DEGREES_PER_COUNT, Calibration
from robot_bridge.errors import InputError
from robot_bridge.files import read_json, validated
from robot_bridge.logs.checks import checked
from robot_bridge.logs.joints import joint_order, with_idle_gripper
from robot_bridge.logs.log import Log
from robot_bridge.logs.parquet import read_frames
from robot_bridge.logs.unpack import log_name
from robot_bridge.robot.description import Robot, load_robot
from robot_bridge.robot.settings import RADIANS_PER_COUNT
from robot_bridge.types import Array, StrPath

OLD_PREFIX = "main_"
RATE_NOTE = (
    "LeRobot stamps frames with frame / fps even when its loop ran slow, and logs actions before clipping them. "
    "Delay, damping and speed from this dataset assume the nominal rate."
)
OLD_NOTE = "This dataset has LeRobot's angles from before June 2025, whose zeros were set by eye."


class _Feature(BaseModel):
    model_config = ConfigDict(defer_build=True)

    names: list[str] = Field(max_length=256)

    @field_validator("names", mode="before")
    @classmethod
    def _unwrapped(cls, names: Any) -> Any:
        return names.get("motors") if isinstance(names, dict) else names

    @property
    def joints(self) -> list[str]:
        return [name.removesuffix(".pos").removeprefix(OLD_PREFIX) for name in self.names]


class _Features(BaseModel):
    model_config = ConfigDict(defer_build=True)

    action: _Feature
    state: _Feature = Field(alias="observation.state")


class _Info(BaseModel):
    model_config = ConfigDict(defer_build=True)

    codebase_version: str = Field(pattern=r"^v[23]\.")
    features: _Features


def is_lerobot(folder: Path) -> bool:
    return (folder / "meta" / "info.json").is_file()


def read_lerobot(folder: Path, robot: Robot | None, unit: str | None, file: StrPath | None) -> list[Log]:
    robot = robot or load_robot("so101")
    path = folder / "meta" / "info.json"
    features = validated(_Info, read_json(path), path, "LeRobot v2 or v3 dataset description").features
    goal_order, state_order = (joint_order(robot, part.joints, path) for part in (features.action, features.state))
    frames = read_frames(folder, len(goal_order), len(state_order))
    action, state = frames.action[:, goal_order], frames.state[:, state_order]
    notes, calibration = [RATE_NOTE], None
    if features.state.names[0].startswith(OLD_PREFIX):
        goal, position = _from_old_degrees(action, robot), _from_old_degrees(state, robot)
        notes.append(OLD_NOTE)
    else:
        calibration = read_calibration(file, robot) if file else None
        unit = _unit(folder, state, robot, unit, calibration, notes)
        goal, position = _radians(action, state, unit, calibration)
    logs = []
    for rows in _episodes(frames.episode, folder):
        episode = int(frames.episode[rows[0]])
        name, source, t = f"{log_name(folder)}-{episode:03}", f"{folder}, episode {episode}", frames.t[rows]
        log = Log(name, source, robot, t, t, goal[rows], position[rows], robot.settings, notes=tuple(notes))
        logs.append(checked(log if calibration else with_idle_gripper(log, "no calibration gives its sweep")))
    return logs


def _episodes(episode: Array, folder: Path) -> list[Array]:
    """Each episode's rows. One of a single frame holds no motion."""
    order = np.argsort(episode, kind="stable")
    episodes = [rows for rows in np.split(order, np.flatnonzero(np.diff(episode[order])) + 1) if len(rows) > 1]
    if not episodes or not np.isfinite(episode).all():
        raise InputError(f"{folder} has frames with no episode, or no episode of two frames.\nDownload it again.")
    return episodes


def _unit(
    folder: Path, state: Array, robot: Robot, given: str | None, calibration: Calibration | None, notes: list[str]
) -> str:
    """A dataset does not name its unit, but every reading is a whole encoder count, and the step gives it away."""
    arm = [index for index, joint in enumerate(robot.joints) if not joint.gripper]
    evident = "deg" if _on_steps(state[:, arm], np.full(len(arm), LEROBOT_DEGREES_PER_COUNT)) else None
    if calibration and _on_steps(state[:, arm], 200 / (calibration.high - calibration.low)[arm]):
        evident = evident or "percent"
    if given not in (None, "deg", "percent"):
        raise InputError(f"LeRobot does not record in {given}.\nGive --units deg, or percent for its -100..100.")
    if given and evident and given != evident:
        raise InputError(f"{folder} moves in steps of one count in {evident}, not {given}.\nLeave --units out.")
    if not (unit := evident or given) and calibration:
        raise InputError(
            f"{folder} moves in steps that match neither degrees nor this calibration's -100..100, so it was probably "
            "recorded with another calibration.\nGive that one, or insist with --units percent or --units deg."
        )
    if not unit or (unit == "percent" and not calibration):
        raise InputError(
            f"{folder} seems to be in LeRobot's -100..100 units, whose angles are unknown without the arm's "
            "calibration.\nGive --calibration with the follower's file from ~/.cache/huggingface/lerobot/calibration, "
            "or --units deg if it is in degrees."
        )
    if not evident:
        notes.append(f"The dataset's encoder steps do not confirm its stated unit ({unit}) and calibration.")
    return unit


def _on_steps(values: Array, steps: Array) -> bool:
    """Whether each column's distinct values lie whole steps apart, with enough of them to rule chance out."""
    gaps = [
        np.diff(np.unique(column[np.isfinite(column)])) / step for column, step in zip(values.T, steps, strict=True)
    ]
    drifts = np.concatenate([np.cumsum(gap) for gap in gaps])
    return len(drifts) >= 10 and bool((np.abs(drifts - drifts.round()) < 0.02).all())


def _radians(action: Array, state: Array, unit: str, calibration: Calibration | None) -> tuple[Array, Array]:
    """Goals and positions. LeRobot or the servo clamps a goal to the calibrated range."""
    if calibration is None:
        scale = RADIANS_PER_COUNT / LEROBOT_DEGREES_PER_COUNT
        return action * scale, state * scale
    goal, position = (calibration.from_lerobot(v, "degrees" if unit == "deg" else "percent") for v in (action, state))
    return goal.clip(*calibration.travel.T), position


def _from_old_degrees(values: Array, robot: Robot) -> Array:
    angles = np.radians(values)
    for name, sign, shift in (("shoulder_lift", -1, math.pi / 2), ("elbow_flex", 1, -math.pi / 2)):
        if (index := robot.find_joint(name)) is not None:
            angles[:, index] = sign * angles[:, index] + shift
    return angles
