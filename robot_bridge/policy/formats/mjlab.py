"""The metadata that mjlab puts into its ONNX files. It has no control rate and no term widths."""

from typing import Any

from robot_bridge.files import validated
from robot_bridge.policy.formats.draft import Draft
from robot_bridge.policy.formats.names import VELOCITY, Foreign, TermOptions, history_layout, outside_goal, shortened
from robot_bridge.policy.network import Network

ORIGIN = "mjlab's ONNX metadata"
VELOCITY_COMMANDS = ("twist", "base_velocity")
THREE_WIDE = ("gyro", "accelerometer", "gravity")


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


def from_mjlab(network: Network) -> Draft:
    lists = {
        key: [entry.split(";") if ";" in entry else entry.strip() for entry in text.split(",") if entry]
        for key, text in network.metadata.items()
    }
    data = validated(_Metadata, lists, ORIGIN, "description of a policy")
    recurrent = network.recurrent({})
    output = network.action_output(None, recurrent)
    joints = len(data.joint_names)
    driven = (network.outputs[output].size if output else None) or joints
    options = [_options(data, index) for index in range(len(data.observation_names))]
    terms = [_term(data, label, one) for label, one in zip(data.observation_names, options, strict=True)]
    observation = next((tensor for name, tensor in network.inputs.items() if name not in recurrent), None)
    _size_the_unknown_term(terms, observation.size if observation else None, joints, driven)
    parts = {
        "joints": data.joint_names,
        "default_pose": data.default_joint_pos,
        "observations": terms,
        "history_layout": history_layout(options),
        "action": {"mode": "offset", "scale": shortened(data.action_scale)},
    }
    gap = (
        f"which of its {joints} joints the {driven} actions move: "
        'give --contract a file with {"action": {"joints": [...]}}'
    )
    return Draft(ORIGIN, parts, {} if driven == joints else {"action.joints": gap})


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


def _size_the_unknown_term(terms: list[dict[str, Any]], total: int | None, joints: int, driven: int) -> None:
    """When only one term's width is unknown, it is what the others leave of the input."""
    stock = dict.fromkeys(THREE_WIDE, 3) | {"joint_position": joints, "joint_speed": joints, "past_action": driven}
    widths = [term.get("width") or len(term.get("names", ())) or stock.get(term["kind"], 0) for term in terms]
    if total and widths.count(0) == 1:
        unknown = terms[widths.index(0)]
        left = total - sum(width * term["history"] for width, term in zip(widths, terms, strict=True))
        width, rest = divmod(left, unknown["history"])
        if width > 0 and not rest:
            unknown |= outside_goal(width) if unknown["label"] == "command" else {"width": width}
