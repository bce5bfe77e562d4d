"""What Isaac Lab, mjlab and their users call each observation term, and the per-term options that they share."""

import math
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict

VELOCITY = ("vx", "vy", "wz")
VELOCITY_RANGES = dict(zip(("lin_vel_x", "lin_vel_y", "ang_vel_z"), VELOCITY, strict=True))
OUR_ACTION = "ServoPositionAction"  # From our own export to Isaac Lab.

STOCK_TERMS: dict[str, dict[str, Any]] = {
    "base_ang_vel": {"kind": "gyro"},
    "imu_ang_vel": {"kind": "gyro"},
    "imu_lin_acc": {"kind": "accelerometer"},
    "projected_gravity": {"kind": "gravity"},
    "imu_projected_gravity": {"kind": "gravity"},
    "joint_pos": {"kind": "joint_position"},
    "joint_pos_rel": {"kind": "joint_position", "relative": True},
    "joint_vel": {"kind": "joint_speed"},
    "joint_vel_rel": {"kind": "joint_speed"},
    "last_action": {"kind": "past_action"},
    "actions": {"kind": "past_action"},
    "velocity_commands": {"kind": "command", "names": VELOCITY},
    "base_lin_vel": {"kind": "base_lin_vel", "width": 3},  # Known, but no sensor gives it.
}

ACTION_MODES = {
    OUR_ACTION: "absolute",
    "JointPositionAction": "absolute",
    "RelativeJointPositionAction": "relative",
}


class Foreign(BaseModel):
    """Base of other tools' schemas, which hold much that we do not need."""

    model_config = ConfigDict(extra="ignore", defer_build=True)


class TermOptions(Foreign):
    """What Isaac Lab and mjlab do to any term: clip it, scale it, and keep its history."""

    scale: float | list[float] | None = None
    clip: tuple[float, float] | None = None
    history_length: int = 0
    flatten_history_dim: bool = True

    def options(self) -> dict[str, Any]:
        """The same, as entries of a contract's term."""
        scale = shortened(1.0 if self.scale is None else self.scale)
        return {"history": max(self.history_length, 1), "scale": scale, "clip": finite_bounds(self.clip)}

    def term(self, label: str, **known: Any) -> dict[str, Any]:
        """A term of our contract. A name that is not stock stays as the kind, for the user to register or replace."""
        term = STOCK_TERMS.get(label, {"kind": label}) | {"label": label} | self.options()
        return term | {key: value for key, value in known.items() if value is not None}


def history_layout(terms: Sequence[TermOptions]) -> str:
    """Terms that keep their history as an axis are joined frame by frame."""
    stacked = all(term.history_length and not term.flatten_history_dim for term in terms)
    return "by_frame" if stacked and len({term.history_length for term in terms}) == 1 else "by_term"


def outside_goal(width: int) -> dict[str, Any]:
    """A command whose meaning the source does not give. The user supplies its values in the trainer's order."""
    return {"kind": "external", "names": [f"goal_{index}" for index in range(min(width, 1000))]}


def shortened(values: float | Sequence[float]) -> float | Sequence[float]:
    """One number in place of a list that only repeats it."""
    return values[0] if isinstance(values, Sequence) and len(set(values)) == 1 else values


def finite_bounds(bounds: Sequence[float] | None) -> list[float | None] | None:
    """A contract's clip, which has null for an open side."""
    if bounds is None or all(map(math.isinf, bounds)):
        return None
    return [None if math.isinf(bound) else bound for bound in bounds]


def rate_of(period: float) -> float:
    """The rate in Hz of a period in s, without the digits that rounding the period made up."""
    return float(f"{1 / period:.6g}")
