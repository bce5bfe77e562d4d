"""An environment's observation terms as a contract's, with the commands that they observe."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.files import validated
from robot_bridge.policy.formats.draft import ask_for
from robot_bridge.policy.formats.isaaclab.actions import joints_of
from robot_bridge.policy.formats.isaaclab.agent import Agent
from robot_bridge.policy.formats.isaaclab.articulation import Articulation, values_of
from robot_bridge.policy.formats.isaaclab.schema import (
    ActionCfg,
    CommandCfg,
    EntityCfg,
    EnvCfg,
    GroupCfg,
    ObservationCfg,
    Span,
    short_name,
    stock_name,
)
from robot_bridge.policy.formats.names import (
    OUR_ACTION,
    STOCK_TERMS,
    VELOCITY_RANGES,
    Foreign,
    history_layout,
    shortened,
)
from robot_bridge.policy.rotations import quaternion_of_angles
from robot_bridge.policy.terms import BUILT_IN_KINDS, KINDS

OBJECT_POSITION = "object_position_in_robot_root_frame"  # Each lifting task carries its own copy of it.
BODY_SENSORS = ("base_ang_vel", "projected_gravity", "imu_ang_vel", "imu_lin_acc", "imu_projected_gravity")

Entries = dict[str, Any]


class _PoseRanges(Foreign):
    pos_x: Span
    pos_y: Span
    pos_z: Span
    roll: Span = (0.0, 0.0)
    pitch: Span = (0.0, 0.0)
    yaw: Span = (0.0, 0.0)


class _VelocityRanges(Foreign):
    lin_vel_x: Span
    lin_vel_y: Span
    ang_vel_z: Span


class Observations:
    """The terms of the groups that the network sees.

    Attributes:
        terms: A contract's `observations`.
        layout: Its `history_layout`.
        commands: Its `commands`.
        gaps: A question about each term whose function is not known.
        poses: The names of the observed pose commands. The first is the `goal`.
        objects: The names of the observed objects. The first is the `object`.
    """

    def __init__(self, env: EnvCfg, robot: Articulation, agent: Agent, path: Path) -> None:
        self._env, self._robot, self._agent, self._path = env, robot, agent, path
        self._actions: dict[str, ActionCfg] = {name: term for name, term in (env.actions or {}).items() if term}
        self.commands: dict[str, Entries] = {}
        self.gaps: dict[str, str] = {}
        self.poses: list[str] = []
        self.objects: list[str] = []
        groups = self._groups()
        entries = [(label, entry) for group in groups for label, entry in self._entries(group).items()]
        self.terms = [self._term(label, entry) for label, entry in entries]
        self.layout = history_layout([entry for _, entry in entries])
        if any(group.history_order == "time" and (group.history_length or 0) > 1 for group in groups):
            if len(groups) > 1:
                raise InputError(f"{path} joins groups whose history is in order of time.\nWrite a contract for it.")
            self.layout = "by_frame"

    def _groups(self) -> list[GroupCfg]:
        groups = {name: group for name, group in (self._env.observations or {}).items() if group}
        names = self._agent.groups or ("policy",)
        if absent := [name for name in names if name not in groups]:
            raise InputError(
                f"{self._path} has no observation group {absent[0]}, only {', '.join(groups) or 'none'}.\n"
                "Put the run's own agent.yaml beside it, or write a contract for the policy."
            )
        if not all(groups[name].concatenate_terms for name in names):
            raise InputError(
                f"{self._path} keeps the policy's terms apart, so it does not say how the network takes them.\n"
                "Write a contract for the policy, which gives each term its input."
            )
        return [groups[name] for name in names]

    def _entries(self, group: GroupCfg) -> dict[str, ObservationCfg]:
        """A group's history replaces that of its terms."""
        shared = {}
        if group.history_length is not None:
            shared = {"history_length": group.history_length, "flatten_history_dim": group.flatten_history_dim}
        return {
            label: validated(ObservationCfg, entry | shared, f"{label} in {self._path}", "observation term")
            for label, entry in (group.model_extra or {}).items()
            if isinstance(entry, dict)
        }

    def _term(self, label: str, entry: ObservationCfg) -> Entries:
        function = self._known_name(entry.func)
        meaning = FUNCTIONS[function](self, entry) if function in FUNCTIONS and not entry.modifiers else None
        term = entry.options() | {"label": label, "delay": entry.delay_min_lag}
        return term | (meaning or self._unknown(label, entry))

    def _known_name(self, function: str) -> str | None:
        """Our export to Isaac Lab has its own `joint_pos_rel`, in the module of its action."""
        module, _, name = function.rpartition(":")
        is_ours = any(term.class_type == f"{module}:{OUR_ACTION}" for term in self._actions.values())
        return name if is_ours or name == OBJECT_POSITION else stock_name(function)

    def _unknown(self, label: str, entry: ObservationCfg) -> Entries:
        """Its kind is its function's name, which the user may have registered."""
        name = short_name(entry.func)
        kind = entry.func if name.casefold() in BUILT_IN_KINDS or entry.modifiers else name
        if kind.casefold() not in KINDS:
            detail = " with modifiers" if entry.modifiers else ""
            if command := self._command(entry):
                detail += f" of {command.class_type}"
            example = {"observations": {label: {"kind": "external", "names": [f"{label}_0", "..."]}}}
            self.gaps[f"observations.{label}.kind"] = ask_for(
                f"what the observation {label} ({entry.func}{detail}) is",
                f"{json.dumps(example)} to give its values yourself, or with the kind that reads them",
            )
        return {"kind": kind}

    def _command(self, entry: ObservationCfg) -> CommandCfg | None:
        return (self._env.commands or {}).get(entry.params.command_name or "")

    def _joints(self, entry: ObservationCfg) -> list[str] | None:
        """None if they are another asset's, or cannot be told."""
        entity, every_joint = entry.params.asset_cfg or EntityCfg(), list(self._robot.joints)
        if entity.name != self._robot.name:
            return None
        if entity.joint_names:
            return self._robot.find(entity.joint_names, entity.preserve_order)
        if entity.joint_ids is None:
            return every_joint
        indices = [entity.joint_ids] if isinstance(entity.joint_ids, int) else entity.joint_ids
        if isinstance(indices, str) or not all(-len(every_joint) <= index < len(every_joint) for index in indices):
            return None
        return [every_joint[index] for index in indices]

    def _per_joint(self, entry: ObservationCfg) -> Entries | None:
        if (names := self._joints(entry)) is None:
            return None
        function = short_name(entry.func)
        meaning = dict(STOCK_TERMS.get(function, {"kind": "joint_position"}))
        if names != list(self._robot.joints):
            meaning["joints"] = self._robot.in_contract(names)
        if function == "joint_vel_rel":
            defaults = values_of(self._robot.asset.init_state.joint_vel, names, 0.0)
            meaning["offset"] = shortened([0.0 - speed for speed in defaults])
        if function == "joint_pos_limit_normalized":
            spans = self._robot.soft_limits(names)
            if spans is None or entry.clip or np.size(entry.scale or 1) not in (1, len(names)):
                return None
            middles, halves = np.transpose(spans)
            meaning["offset"] = (-middles).tolist()
            meaning["scale"] = (np.array(1.0 if entry.scale is None else entry.scale) / halves).tolist()
        return meaning

    def _body_sensor(self, entry: ObservationCfg) -> Entries | None:
        function, entity = short_name(entry.func), entry.params.asset_cfg
        of_another = entity and entity.name != self._robot.name and not function.startswith("imu")
        return None if of_another else STOCK_TERMS[function]

    def _last_action(self, entry: ObservationCfg) -> Entries | None:
        """The environment saw the action after the learning library's gain, and a contract sees it before."""
        gain, name = self._agent.action_gain, entry.params.action_name
        meaning: Entries = {"kind": "past_action"}
        if name is not None:
            if name not in self._actions:
                return None
            meaning["joints"] = self._robot.in_contract(joints_of(self._actions[name], self._robot))
        if gain != 1:
            options = entry.options()
            meaning["scale"] = (gain * np.array(options["scale"])).tolist()
            meaning["clip"] = options["clip"] and [bound and bound / gain for bound in options["clip"]]
        return meaning

    def _object_position(self, entry: ObservationCfg) -> Entries | None:
        """A project's copy that takes further arguments does something more."""
        if (entry.params.model_extra or {}).keys() - {"robot_cfg"}:
            return None
        group = _numbered("object", (entry.params.object_cfg or EntityCfg(name="object")).name, self.objects)
        return {"kind": "external", "names": [f"{group}_{axis}" for axis in "xyz"]}

    def _generated_commands(self, entry: ObservationCfg) -> Entries | None:
        command = self._command(entry)
        match command and stock_name(command.class_type):
            case "UniformPoseCommand" if command:
                return self._pose(str(entry.params.command_name), command)
            case "UniformVelocityCommand" if command:
                ranges = validated(_VelocityRanges, command.ranges, self._path, "velocity command")
                self.commands |= {VELOCITY_RANGES[key]: _range(span) for key, span in ranges}
                return STOCK_TERMS["velocity_commands"]
        return None

    def _pose(self, name: str, command: CommandCfg) -> Entries:
        """The position must be given. The orientation defaults to the middle of what training drew."""
        ranges = validated(_PoseRanges, command.ranges, f"{name} in {self._path}", "pose command")
        goal = _numbered("goal", name, self.poses)
        aim = goal.replace("goal", "aim")
        quaternion = quaternion_of_angles(*(sum(span) / 2 for span in (ranges.roll, ranges.pitch, ranges.yaw)))
        if command.make_quat_unique and quaternion[0] < 0:
            quaternion = -quaternion
        parts = dict(zip("wxyz", (quaternion.round(6) + 0.0).tolist(), strict=True))
        values = {f"{goal}_{axis}": _range(getattr(ranges, f"pos_{axis}")) for axis in "xyz"}
        values |= {f"{aim}_{part}": {"default": parts[part]} for part in self._env.quaternion_order}
        self.commands |= values
        return {"kind": "external", "names": list(values)}


FUNCTIONS: Mapping[str | None, Callable[[Observations, ObservationCfg], Entries | None]] = {
    **dict.fromkeys(("joint_pos", "joint_pos_rel", "joint_pos_limit_normalized"), Observations._per_joint),
    **dict.fromkeys(("joint_vel", "joint_vel_rel"), Observations._per_joint),
    **dict.fromkeys(BODY_SENSORS, Observations._body_sensor),
    "last_action": Observations._last_action,
    "generated_commands": Observations._generated_commands,
    OBJECT_POSITION: Observations._object_position,
}
"""What each known function means in a contract. None stands for a use of it that a contract cannot state."""


def _numbered(stem: str, name: str, seen: list[str]) -> str:
    """`goal` for the first name that is seen, `goal2` for the second, and so on."""
    if name not in seen:
        seen.append(name)
    place = seen.index(name)
    return f"{stem}{place + 1}" if place else stem


def _range(span: Span) -> Entries:
    return {"low": min(span), "high": max(span)}
