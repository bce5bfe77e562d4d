"""The metadata that mjlab puts into its ONNX files, and its `env.yaml`, which adds the control rate."""

from pathlib import Path
from typing import Any

from pydantic import Field

from robot_bridge.files import validated
from robot_bridge.policy.formats.draft import Draft, Known, ask_for
from robot_bridge.policy.formats.names import (
    VELOCITY,
    Foreign,
    TermOptions,
    history_layout,
    outside_goal,
    rate_of,
    shortened,
)
from robot_bridge.policy.formats.trained_model import with_frame
from robot_bridge.policy.network import Network

ORIGIN = "mjlab's ONNX metadata"
VELOCITY_COMMANDS = ("twist", "base_velocity")
THREE_WIDE = ("gyro", "accelerometer", "gravity")
JOINT_READINGS = ("joint_position", "joint_speed")
PLAY_SUFFIX = "_backlash"

Terms = list[dict[str, Any]]


class _Metadata(Foreign):
    joint_names: list[str]
    default_joint_pos: list[float]
    action_scale: list[float]
    command_names: list[str] = []
    observation_names: list[str]
    observation_terms_scale: list[float | list[float]] = []
    observation_terms_clip: list[tuple[float, float]] = []
    observation_terms_history_length: list[int] = []
    observation_terms_flatten_history_dim: list[float | bool] = []

    @property
    def servos(self) -> list[str]:
        """The joints without the passive ones that stand for a servo's play."""
        return [name for name in self.joint_names if not name.endswith(PLAY_SUFFIX)]


class _Mujoco(Foreign):
    timestep: float = Field(gt=0)


class _Sim(Foreign):
    mujoco: _Mujoco


class _Env(Foreign):
    sim: _Sim
    decimation: int = Field(ge=1)


def has_mjlab_metadata(network: Network) -> bool:
    """Whether mjlab exported the network."""
    return "observation_names" in network.metadata


def is_mjlab_env(content: dict[str, Any]) -> bool:
    """Whether an `env.yaml` is mjlab's, and not Isaac Lab's."""
    return isinstance(content.get("sim"), dict) and "mujoco" in content["sim"]


def read_mjlab_env(content: dict[str, Any], path: Path) -> Draft:
    """The control rate from mjlab's `env.yaml`."""
    env = validated(_Env, content, path, "mjlab environment")
    return Draft(str(path), {"rate": rate_of(env.sim.mujoco.timestep * env.decimation)})


def read_metadata(network: Network, known: Known) -> Draft:
    """What the network's metadata says. It has no control rate, and no widths of terms."""
    lists = {
        key: [entry.split(";") if ";" in entry else entry.strip() for entry in text.split(",") if entry]
        for key, text in network.metadata.items()
    }
    data = validated(_Metadata, lists, ORIGIN, "description of a policy")
    recurrent = network.recurrent({})
    output = network.action_output(None, recurrent)
    servos = len(data.servos)
    driven = (network.outputs[output].size if output else None) or servos
    options = [_options(data, index) for index in range(len(data.observation_names))]
    terms = [_term(data, label, one) for label, one in zip(data.observation_names, options, strict=True)]
    total = next((tensor.size for name, tensor in network.inputs.items() if name not in recurrent), None)
    gaps = _place_passive_joints(data, terms, total, driven, known)
    unknown, width = _left_over(terms, total, servos, driven)
    if unknown and width:
        unknown |= outside_goal(width) if unknown["label"] == "command" else {"width": width}
    pose = data.default_joint_pos
    if len(pose) == len(data.joint_names):
        pose = [angle for name, angle in zip(data.joint_names, pose, strict=True) if name in data.servos]
    parts = {
        "joints": data.servos,
        "default_pose": pose,
        "observations": terms,
        "history_layout": history_layout(options),
        "action": {"mode": "offset", "scale": shortened(data.action_scale)},
    }
    if driven != servos:
        what = f"which of its {servos} joints the {driven} actions move"
        gaps["action.joints"] = ask_for(what, '{"action": {"joints": [...]}}')
    return with_frame(Draft(ORIGIN, parts, gaps))


def _options(data: _Metadata, index: int) -> TermOptions:
    columns: dict[str, list[Any]] = {
        "scale": data.observation_terms_scale,
        "clip": data.observation_terms_clip,
        "history_length": data.observation_terms_history_length,
        "flatten_history_dim": [bool(flag) for flag in data.observation_terms_flatten_history_dim],
    }
    return TermOptions(**{name: column[index] for name, column in columns.items() if index < len(column)})


def _term(data: _Metadata, label: str, options: TermOptions) -> dict[str, Any]:
    """Term names are their author's own. Those of mjlab's stock tasks are taken to mean what they do there."""
    if label == "command" and len(data.command_names) == 1 and data.command_names[0] in VELOCITY_COMMANDS:
        return options.term(label, kind="command", names=VELOCITY)
    if label == "command":
        return options.term(label, kind="unnamed command")
    return options.term(label, relative=True if label == "joint_pos" else None)


def _place_passive_joints(
    data: _Metadata, terms: Terms, total: int | None, driven: int, known: Known
) -> dict[str, str]:
    """A joint term covers the passive joints too, unless its author left them out. Only the input's width tells.

    A servo's encoder already includes its play, so a passive joint reads 0. Returns the gaps that remain.
    """
    servos = data.servos
    every_joint = [name if name in servos else None for name in data.joint_names]
    undecided = []
    for term in (term for term in terms if term["kind"] in JOINT_READINGS and None in every_joint):
        if isinstance(stated := known.stated(f"observations.{term['label']}.joints"), list):
            term["joints"] = stated
        else:
            undecided.append(term)
    fitting = []
    for joints in (servos, every_joint):
        for term in undecided:
            term["joints"] = joints
        unknown, width = _left_over(terms, total, len(servos), driven)
        if width is not None and bool(unknown) == bool(width):
            fitting.append(joints)
    for term in undecided:
        term["joints"] = fitting[0] if fitting else servos
    if len(fitting) == 1:
        return {}
    return {
        f"observations.{term['label']}.joints": ask_for(
            f"whether {term['label']} includes the {PLAY_SUFFIX} joints",
            f'{{"observations": {{"{term["label"]}": {{"joints": [...]}}}}}}, with null for each that it includes',
        )
        for term in undecided
    }


def _left_over(terms: Terms, total: int | None, servos: int, driven: int) -> tuple[dict[str, Any] | None, int | None]:
    """The one term whose width is unknown, if any, and the width that the others leave. That is None if none fits."""
    stock = dict.fromkeys(THREE_WIDE, 3) | dict.fromkeys(JOINT_READINGS, servos) | {"past_action": driven}
    widths = [
        term.get("width") or len(term.get("names") or term.get("joints") or ()) or stock.get(term["kind"], 0)
        for term in terms
    ]
    if not total or widths.count(0) > 1:
        return None, None
    unknown = terms[widths.index(0)] if 0 in widths else None
    left = total - sum(width * term["history"] for width, term in zip(widths, terms, strict=True))
    width, rest = divmod(left, unknown["history"] if unknown else 1)
    return unknown, width if width >= 0 and not rest else None
