"""What an environment asked of its policy: whose goal it is, and how the base and the object were placed."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from robot_bridge.files import validated
from robot_bridge.frames.frame import Frame
from robot_bridge.policy.contract import OBJECT
from robot_bridge.policy.formats.isaaclab.schema import AssetCfg, EnvCfg, FunctionCfg, Placement, short_name

UPRIGHT = np.cos(np.radians(5))


def read_goal(env: EnvCfg, command: str, sees_an_object: bool, path: Path) -> dict[str, Any]:
    """A contract's `goal`: what was rewarded for being at the command, whose `body_name` only draws a marker."""
    rewards = _functions(env.rewards, path, lambda function, params: params.get("command_name") == command)
    rewards = [reward for reward in rewards if "orientation" not in short_name(reward.func)]
    for reward in rewards:
        entity = reward.params.asset_cfg
        if short_name(reward.func).startswith("object"):
            return {"body": OBJECT}
        if entity and entity.body_names and not any("offset" in key for key in reward.params.model_extra or {}):
            return {"body": entity.body_names[0]}
    if sees_an_object:
        return {"body": OBJECT}
    marked = (env.commands or {})[command]
    body = marked.body_name[0] if marked and marked.body_name else None
    # A project's own reward may have measured from any point, such as a frame between the fingers.
    return {"body": body} | ({"scored": False} if rewards or body is None else {})


def placement_notes(env: EnvCfg, robot: AssetCfg, objects: list[str], path: Path) -> list[str]:
    """Notes on a base that was not upright, and on where the first observed object started."""
    base, notes = _base(robot.init_state, env.quaternion_order), []
    if base.rotation[2, 2] < UPRIGHT:
        tilt = np.degrees(np.arccos(max(base.rotation[2, 2], -1)))
        notes.append(f"In training the robot's base was tilted by {tilt:.0f}°. Mount yours likewise.")
    if objects and isinstance(env.scene.get(objects[0]), dict):
        start = np.array(validated(AssetCfg, env.scene[objects[0]], path, "Isaac Lab scene").init_state.pos)
        spread = np.zeros((3, 2))
        for event in _functions(env.events, path, lambda function, params: function == "reset_root_state_uniform"):
            if event.params.asset_cfg and event.params.asset_cfg.name == objects[0] and event.params.pose_range:
                spread = np.array([event.params.pose_range.get(axis, (0, 0)) for axis in "xyz"])
        corners = base.point_to_theirs(start + np.array(np.meshgrid(*spread)).reshape(3, -1).T).round(3) + 0.0
        spans = zip("xyz", corners.min(axis=0), corners.max(axis=0), strict=True)
        where = ", ".join(f"{axis} {low:g}" + (f" to {high:g}" if high > low else "") for axis, low, high in spans)
        notes.append(f"In training the object started at {where}, in metres from the base.")
    return notes


def _base(placement: Placement, order: str) -> Frame:
    """The base's coordinates within the scene's. Files hold quaternions that are only roughly of length 1."""
    stated = dict(zip(order, placement.rot or (), strict=False))
    quaternion = np.array([stated.get(part, 0.0) for part in "wxyz"])
    unit = quaternion / np.linalg.norm(quaternion) if quaternion.any() else np.array([1.0, 0, 0, 0])
    return Frame(base_position=placement.pos, base_quaternion=unit.tolist())


def _functions(
    terms: dict[str, Any] | None, path: Path, is_wanted: Callable[[str, dict[str, Any]], bool]
) -> list[FunctionCfg]:
    """The terms that are wanted, by their function's name and arguments. The others may hold anything."""
    entries = [entry for entry in (terms or {}).values() if isinstance(entry, dict)]
    entries = [entry for entry in entries if isinstance(entry.get("params"), dict)]
    wanted = [entry for entry in entries if is_wanted(short_name(str(entry.get("func"))), entry["params"])]
    return [validated(FunctionCfg, entry, path, "Isaac Lab environment") for entry in wanted]
