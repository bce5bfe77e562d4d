"""Isaac Lab's `IO_descriptors.yaml`."""

import math
from pathlib import Path
from typing import Any

from pydantic import Field

from robot_bridge.errors import InputError
from robot_bridge.files import validated
from robot_bridge.policy.formats.draft import Draft, Known, ask_for
from robot_bridge.policy.formats.names import (
    ACTION_MODES,
    STOCK_TERMS,
    VELOCITY,
    Foreign,
    TermOptions,
    finite_bounds,
    history_layout,
    outside_goal,
    rate_of,
    shortened,
)
from robot_bridge.policy.formats.trained_model import with_frame

BINARY = "BinaryJointPositionAction"
OPEN = -math.inf, math.inf


class _Extras(Foreign):
    modifiers: list[Any] | None = None


class _Observation(Foreign):
    name: str
    shape: tuple[int]
    joint_names: list[str] | None = None
    overloads: TermOptions = TermOptions()
    extras: _Extras = _Extras()


class _Action(Foreign):
    name: str = ""
    full_path: str = ""
    joint_names: list[str] = []
    scale: float | list[float] = 1.0
    offset: float | list[float] = 0.0
    clip: list[tuple[float, float]] | None = None

    @property
    def kind(self) -> str:
        """`action_type` is JointAction for position, speed and torque alike, so only the class tells."""
        return self.full_path.rpartition(".")[2] or self.name.title().replace("_", "")

    def each(self, values: float | list[float]) -> list[float]:
        return values if isinstance(values, list) else [values] * len(self.joint_names)


class _Articulation(Foreign):
    joint_names: list[str]
    default_joint_pos: list[float]
    default_joint_pos_limits: list[tuple[float, float]] = []


class _Scene(Foreign):
    dt: float | None = Field(None, gt=0)


class _Descriptors(Foreign):
    observations: dict[str, list[_Observation]] = Field(min_length=1)
    actions: list[_Action] = Field(min_length=1)
    articulations: dict[str, _Articulation]
    scene: _Scene = _Scene()


def read(content: Any, path: Path, known: Known) -> Draft:
    """What the file says."""
    file = validated(_Descriptors, content, path, "Isaac Lab IO descriptor file")
    action, gaps = _action(file.actions, path)
    robots = [robot for robot in file.articulations.values() if set(action["joints"]) <= set(robot.joint_names)]
    if len(robots) != 1:
        raise InputError(f"{path} has no one articulation with the action's joints.\nWrite a contract for it.")
    group = file.observations.get("policy") or next(iter(file.observations.values()))
    moves_about = any(STOCK_TERMS.get(entry.name, {}).get("kind") in ("gyro", "gravity") for entry in group)
    terms = [_term(entry, moves_about) for entry in group]
    for number, term in enumerate([term for term in terms if term["kind"] == "external"][1:], 2):
        term["names"] = [name.replace("goal", f"goal{number}") for name in term["names"]]
    parts = {
        "joints": robots[0].joint_names,
        "default_pose": robots[0].default_joint_pos,
        "observations": terms,
        "history_layout": history_layout([entry.overloads for entry in group]),
        "action": action,
    }
    draft = Draft(str(path), parts | ({"rate": rate_of(file.scene.dt)} if file.scene.dt else {}), gaps)
    return with_frame(draft, dict(zip(robots[0].joint_names, robots[0].default_joint_pos_limits, strict=False)))


def _term(entry: _Observation, moves_about: bool) -> dict[str, Any]:
    (width,) = entry.shape
    if entry.extras.modifiers:
        return entry.overloads.term(f"{entry.name} with modifiers", width=width)
    if entry.name == "generated_commands":
        meaning = {"kind": "command", "names": VELOCITY} if moves_about and width == 3 else outside_goal(width)
        return entry.overloads.term(entry.name, **meaning)
    return entry.overloads.term(
        entry.name, width=width, joints=entry.joint_names if entry.name in STOCK_TERMS else None
    )


def _action(actions: list[_Action], path: Path) -> tuple[dict[str, Any], dict[str, str]]:
    """The file's action terms, joined end to end."""
    kinds = {action.kind for action in actions} - {BINARY}
    binary = [action.joint_names for action in actions if action.kind == BINARY]
    if len(kinds) != 1 or not kinds <= ACTION_MODES.keys() or any(len(names) != 1 for names in binary):
        found = ", ".join(action.kind for action in actions)
        raise InputError(f"{path} has the actions {found}, which are not joint positions.\nUse another policy.")
    clips = [finite_bounds(pair) for one in actions for pair in one.clip or [OPEN] * len(one.joint_names)]
    joined = {
        "mode": ACTION_MODES[kinds.pop()],
        "joints": [name for action in actions for name in action.joint_names],
        "scale": shortened([value for action in actions for value in action.each(action.scale)]),
        "offset": shortened([value for action in actions for value in action.each(action.offset)]),
        "target_clip": [pair or [None, None] for pair in clips] if any(clips) else None,
    }
    angles = ", ".join(f'"{names[0]}": [CLOSED, OPEN]' for names in binary)
    gap = ask_for("the gripper's two angles", f'{{"action": {{"binary": {{{angles}}}}}}}')
    return joined, {"action.binary": gap} if binary else {}
