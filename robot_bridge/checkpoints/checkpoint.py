"""Finds a checkpoint's folder, and reads its config.json."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from robot_bridge.errors import InputError
from robot_bridge.files import read_json, validated
from robot_bridge.policy.contract import MAX_HISTORY
from robot_bridge.types import StrPath

CONFIG, WEIGHTS = "config.json", "model.safetensors"
STATE, ACTION = "observation.state", "action"
PLACES = (".", "pretrained_model", "last/pretrained_model", "checkpoints/last/pretrained_model")
LARGEST_SIZE, MOST_LAYERS = 4096, 64

Size = Annotated[int, Field(ge=1, le=LARGEST_SIZE)]


class LeRobotFile(BaseModel):
    """Base of the parts of LeRobot's files that we read. Their other keys are passed over."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class Feature(LeRobotFile):
    """One input or output. `type` is STATE, ENV, VISUAL or ACTION."""

    type: str
    shape: tuple[Size, ...] = Field(min_length=1, max_length=3)


class ActConfig(LeRobotFile):
    """What an ACT network's weights do not tell about it, under LeRobot's names."""

    input_features: dict[str, Feature] = Field(min_length=1, max_length=32)
    output_features: dict[Literal["action"], Feature] = Field(min_length=1)
    n_obs_steps: Literal[1] = 1
    chunk_size: int = Field(ge=1, le=MAX_HISTORY)
    n_action_steps: int = Field(ge=1, le=MAX_HISTORY)
    replace_final_stride_with_dilation: bool = False
    pre_norm: bool
    dim_model: Size
    n_heads: Size
    feedforward_activation: Literal["relu", "gelu"]
    n_encoder_layers: int = Field(ge=0, le=MOST_LAYERS)
    n_decoder_layers: int = Field(ge=1, le=MOST_LAYERS)
    temporal_ensemble_coeff: float | None = None

    @property
    def actions(self) -> int:
        """How many values one action has."""
        return self.output_features["action"].shape[0]

    def inputs(self, kind: str) -> dict[str, tuple[int, ...]]:
        """The shape of each input of one `Feature.type`, in the network's order."""
        return {key: feature.shape for key, feature in self.input_features.items() if feature.type == kind}


def find_checkpoint(path: StrPath) -> Path:
    """The folder with the weights, given it, a file in it, or a training run's folder, whose last one is taken."""
    given = Path(path)
    if not given.exists():
        raise InputError(
            f"there is no folder {given}.\nCheck the path. Fetch a policy from Hugging Face first, with hf download."
        )
    start = given if given.is_dir() else given.parent
    # Copying a run often loses the link named last. The steps' names have leading zeros, so they sort.
    numbered = [*start.glob("checkpoints/[0-9]*/pretrained_model"), *start.glob("[0-9]*/pretrained_model")]
    for folder in [*(start / place for place in PLACES), *sorted(numbered, reverse=True)]:
        if (folder / CONFIG).is_file():
            return folder
    raise InputError(f"{start} has no {CONFIG}, so it is no LeRobot checkpoint.\nGive its pretrained_model folder.")


def read_config(folder: Path) -> ActConfig:
    """The checkpoint's config. Raises InputError unless it is an ACT policy's whose inputs a robot can give."""
    path = folder / CONFIG
    content = read_json(path)
    if (kind := content.get("type") if isinstance(content, dict) else None) != "act":
        raise InputError(
            f"{path} is of the policy type {str(kind)[:40]}, and only act can be converted.\n"
            "Run it with lerobot-rollout and the plugin's robot type, bridge."
        )
    config = validated(ActConfig, content, path, "ACT config")
    for key, feature in config.input_features.items():
        is_picture = feature.type == "VISUAL" and len(feature.shape) == 3 and feature.shape[0] == 3
        is_vector = (feature.type == "ENV" or key == STATE) and len(feature.shape) == 1
        if not (is_picture or is_vector):
            raise InputError(
                f"{path} has the input {key}, of type {feature.type} and shape {list(feature.shape)}.\n"
                f"Only {STATE}, an environment state and colour pictures of shape [3, height, width] can be converted."
            )
    if config.n_action_steps > config.chunk_size:
        raise InputError(f"{path} plays more steps than a chunk has.\nLower its n_action_steps to {config.chunk_size}.")
    return config
