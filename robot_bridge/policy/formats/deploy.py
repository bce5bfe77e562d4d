"""`deploy.yaml`, which Unitree's Isaac Lab and mjlab projects write. It numbers joints and never names them."""

from pathlib import Path
from typing import Any

from pydantic import Field

from robot_bridge.errors import InputError
from robot_bridge.files import validated
from robot_bridge.policy.formats.draft import Draft, Known
from robot_bridge.policy.formats.names import (
    ACTION_MODES,
    VELOCITY_RANGES,
    Foreign,
    TermOptions,
    finite_bounds,
    rate_of,
    shortened,
)
from robot_bridge.policy.formats.yaml_reader import require_written_order


class _Asset(Foreign):
    joint_ids: list[int] | None = None


class _Parameters(Foreign):
    asset_cfg: _Asset = _Asset()


class _Observation(TermOptions):
    params: _Parameters = _Parameters()


class _Action(Foreign):
    scale: float | list[float] = 1.0
    offset: float | list[float] = 0.0
    clip: list[tuple[float, float]] | None = None
    joint_ids: list[int] | None = None


class _Command(Foreign):
    ranges: dict[str, tuple[float, float] | None] = {}


class _Deploy(Foreign):
    joint_ids_map: list[int]
    step_dt: float | None = Field(None, gt=0)
    default_joint_pos: list[float]
    commands: dict[str, _Command] | None = None
    actions: dict[str, _Action]
    observations: dict[str, _Observation | bool]


def read(content: Any, path: Path, known: Known) -> Draft:
    """What the file says."""
    file = validated(_Deploy, content, path, "deploy.yaml")
    require_written_order(content, path)

    def motors(ids: list[int] | None) -> list[int] | None:
        if ids and not all(0 <= index < len(file.joint_ids_map) for index in ids):
            raise InputError(f"{path} has joint_ids beyond its joint_ids_map.\nExport it again.")
        return ids and [file.joint_ids_map[index] for index in ids]

    if len(file.actions) != 1 or not file.actions.keys() <= ACTION_MODES.keys():
        found = ", ".join(file.actions) or "none"
        raise InputError(
            f"{path} has the actions {found}, and not one joint-position action.\nWrite a contract for it."
        )
    ((kind, action),) = file.actions.items()
    terms = [
        entry.term(
            label, joints=motors(entry.params.asset_cfg.joint_ids) if "joint" in label else None, width=_width(entry)
        )
        for label, entry in file.observations.items()
        if isinstance(entry, _Observation)
    ]
    observed = {name for term in terms for name in term.get("names", ())}
    ranges = {
        VELOCITY_RANGES.get(key): span for entry in (file.commands or {}).values() for key, span in entry.ranges.items()
    }
    parts = {
        "joints": file.joint_ids_map,
        "default_pose": file.default_joint_pos,
        "observations": terms,
        "history_layout": "by_frame" if file.observations.get("use_gym_history") is True else "by_term",
        "action": {
            "mode": ACTION_MODES[kind],
            "joints": motors(action.joint_ids),
            "scale": shortened(action.scale),
            "offset": shortened(action.offset),
            "target_clip": [finite_bounds(pair) or [None, None] for pair in action.clip] if action.clip else None,
        },
        "commands": {name: {"low": s[0], "high": s[1]} for name, s in ranges.items() if s and name in observed},
    }
    return Draft(str(path), parts | ({"rate": rate_of(file.step_dt)} if file.step_dt else {}))


def _width(entry: _Observation) -> int | None:
    """The file gives a scale for every value."""
    return len(entry.scale) if isinstance(entry.scale, list) else None
