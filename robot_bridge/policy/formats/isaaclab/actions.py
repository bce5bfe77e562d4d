"""An environment's action terms, joined end to end into a contract's one action."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from robot_bridge.errors import InputError
from robot_bridge.policy.formats.draft import ask_for
from robot_bridge.policy.formats.isaaclab.agent import Agent, symmetric
from robot_bridge.policy.formats.isaaclab.articulation import Articulation, matches, values_of
from robot_bridge.policy.formats.isaaclab.schema import ActionCfg, PerJoint, short_name, stock_name
from robot_bridge.policy.formats.names import OUR_ACTION, finite_bounds, shortened

OPEN = -math.inf, math.inf
NOT_POSITIONS = ("Velocity", "Effort", "InverseKinematics", "OperationalSpace", "RMPFlow", "Tendon", "Holonomic")


@dataclass(frozen=True)
class JointAction:
    """What one of the network's outputs does: `clip(offset + scale * action)`, in rad. A binary one has no `mode`."""

    joint: str
    mode: str | None
    scale: float = 1.0
    offset: float = 0.0
    clip: tuple[float, float] = OPEN
    smoothing: float = 0.0
    binary: tuple[float, float, float] | None = None  # Below the threshold, otherwise, and the threshold.


def _numbers(stated: PerJoint | list[float], names: list[str], default: float) -> list[float]:
    return values_of(default if isinstance(stated, list) else stated, names, default)


def _affine(term: ActionCfg, robot: Articulation, mode: str, has_offset: bool) -> list[JointAction]:
    names = robot.find(term.joint_names, term.preserve_order)
    scales, offsets = _numbers(term.scale, names, 1.0), _numbers(term.offset if has_offset else 0.0, names, 0.0)
    columns = zip(names, scales, offsets, values_of(term.clip or {}, names, OPEN), strict=True)
    return [JointAction(name, mode, scale, offset, clip) for name, scale, offset, clip in columns]


def _position(term: ActionCfg, robot: Articulation) -> list[JointAction]:
    """The default pose takes the place of `offset`; it is not added to it."""
    if not term.use_default_offset:
        return _affine(term, robot, "absolute", has_offset=True)
    actions = _affine(term, robot, "offset", has_offset=False)
    defaults = robot.default_pose([action.joint for action in actions])
    return [_shifted(action, -default, 0.0) for action, default in zip(actions, defaults, strict=True)]


def _relative(term: ActionCfg, robot: Articulation) -> list[JointAction]:
    return _affine(term, robot, "relative", has_offset=not term.use_zero_offset)


def _to_limits(term: ActionCfg, robot: Articulation) -> list[JointAction] | None:
    """-1 to 1 spans each joint's soft range. None if that range is not known."""
    actions = _affine(term, robot, "absolute", has_offset=False)
    names = [action.joint for action in actions]
    actions = [
        replace(action, smoothing=1 - alpha)
        for action, alpha in zip(actions, _numbers(term.alpha, names, 1.0), strict=True)
    ]
    if not term.rescale_to_limits:
        return actions
    if (spans := robot.soft_limits(names)) is None:
        return None
    stretched = []
    for action, (middle, half) in zip(actions, spans, strict=True):
        low, high = (middle + half * min(max(bound, -1), 1) for bound in action.clip)
        stretched.append(replace(action, scale=action.scale * half, offset=middle, clip=(low, high)))
    return stretched


def _binary(term: ActionCfg, robot: Articulation) -> list[JointAction]:
    names = robot.find(term.joint_names)
    tables = term.close_command_expr, term.open_command_expr
    if len(names) != 1 or not all(any(matches(pattern, names[0]) for pattern in table) for table in tables):
        raise InputError(
            f"the run's binary action moves {', '.join(names) or 'no joint'}, and not one joint between two angles.\n"
            "Check that this policy was trained for this robot."
        )
    ((low, high),) = values_of(term.clip or {}, names, OPEN)
    closed, opened = (min(max(values_of(table, names, 0.0)[0], low), high) for table in tables)
    if short_name(term.class_type) == "BinaryJointPositionAction":
        return [JointAction(names[0], None, binary=(closed, opened, 0.0))]
    below, otherwise = (closed, opened) if term.positive_threshold else (opened, closed)
    return [JointAction(names[0], None, binary=(below, otherwise, term.threshold))]


CLASSES: dict[str, Callable[[ActionCfg, Articulation], list[JointAction] | None]] = {
    "JointPositionAction": _position,
    "RelativeJointPositionAction": _relative,
    "JointPositionToLimitsAction": _to_limits,
    "EMAJointPositionToLimitsAction": _to_limits,
    "BinaryJointPositionAction": _binary,
    "AbsBinaryJointPositionAction": _binary,
}


def joints_of(term: ActionCfg, robot: Articulation) -> list[str]:
    """The joints that the term's actions move, in the actions' order."""
    return robot.find(term.joint_names, term.preserve_order)


def read_action(
    terms: Mapping[str, ActionCfg], robot: Articulation, agent: Agent
) -> tuple[dict[str, Any], dict[str, str]]:
    """A contract's `action`, and the gaps in it."""
    actions, unread = [], []
    for label, term in terms.items():
        name = "JointPositionAction" if short_name(term.class_type) == OUR_ACTION else stock_name(term.class_type)
        if term.asset_name != robot.name or any(word in (name or "") for word in NOT_POSITIONS):
            raise InputError(
                f"the run's action {label} is a {short_name(term.class_type)} on {term.asset_name}, and the servos of "
                "one robot take only joint positions.\nTrain with a JointPositionActionCfg."
            )
        read = CLASSES[name](term, robot) if name in CLASSES else None
        if read is None:
            reason = ", whose joint limits are not known," if name in CLASSES else ""
            unread.append(f"{label} ({term.class_type}){reason}")
        actions += read or _affine(term, robot, "unknown", has_offset=not term.use_default_offset)
    joined = _joined(_in_one_mode(actions, robot) if not unread else actions, robot, agent)
    if not unread:
        return joined, {}
    # These are measured from the mode's base, so none of them stands until the mode is known.
    tied = {key: joined.pop(key) for key in ("mode", "scale", "offset", "target_clip") if key in joined}
    asked = {"mode": "MODE"} | {key: value for key, value in tied.items() if key != "mode"}
    if not all(term.joint_names for term in terms.values()):
        asked["joints"] = ["JOINT", "..."]
    example = f"{json.dumps({'action': asked})}, where MODE is absolute, offset, incremental or relative"
    gap = ask_for(f"what the action {' and '.join(unread)} does", f"{example}. Check those numbers against its code")
    return joined, {f"action.{key}": gap for key in asked}


def _shifted(action: JointAction, clip_by: float, offset: float) -> JointAction:
    low, high = action.clip
    return replace(action, offset=offset, clip=(low + clip_by, high + clip_by))


def _in_one_mode(actions: list[JointAction], robot: Articulation) -> list[JointAction]:
    modes = {action.mode for action in actions} - {None}
    if "relative" in modes and len(modes) > 1:
        raise InputError(
            "the run mixes relative and absolute joint actions, which one contract cannot state.\n"
            "Train with one kind, besides a binary gripper."
        )
    if len(modes) <= 1:
        return actions
    defaults = robot.default_pose([action.joint for action in actions])
    return [
        replace(_shifted(action, default, default), mode="absolute") if action.mode == "offset" else action
        for action, default in zip(actions, defaults, strict=True)
    ]


def _joined(actions: list[JointAction], robot: Articulation, agent: Agent) -> dict[str, Any]:
    """Entries that only repeat a contract's defaults are left out."""
    names, gain = [action.joint for action in actions], agent.action_gain
    continuous = [action for action in actions if action.mode] or actions
    # A binary joint ignores its scale, so it takes the others', which keeps the list short.
    scales = [gain * (action if action.mode else continuous[0]).scale for action in actions]
    clips = [finite_bounds(action.clip) for action in actions]
    binary = {}
    for action in actions:
        if action.binary:
            *angles, threshold = action.binary
            binary[robot.joints[action.joint]] = [*angles, threshold / gain] if threshold else angles
    optional = {
        "joints": robot.in_contract(names),
        "offset": shortened([action.offset for action in actions]),
        "clip": symmetric(agent.action_clip),
        "target_clip": [clip or [None, None] for clip in clips] if any(clips) else None,
        "binary": binary,
        "smoothing": shortened([action.smoothing for action in actions]),
        "speed_limit": _speed_limit(names, robot),
    }
    mode = next((action.mode for action in actions if action.mode), "absolute")
    return {"mode": mode, "scale": shortened(scales or [1.0])} | {
        key: value for key, value in optional.items() if value
    }


def _speed_limit(names: list[str], robot: Articulation) -> float | list[float | None] | None:
    """The simulator capped the joints' speed. A real servo is faster, so its targets are slowed instead."""
    caps: dict[str, float | None] = dict.fromkeys(names)
    for actuator in filter(None, robot.asset.actuators.values()):
        group = [name for name in robot.find(actuator.joint_names_expr) if name in caps]
        for name, cap in zip(group, values_of(actuator.speed_cap or 0.0, group, 0.0), strict=True):
            caps[name] = cap if 0 < cap < math.inf else None
    speeds = list(caps.values())
    return speeds[0] if len(set(speeds)) == 1 else speeds
