"""What LeRobot does before and after the network. Steps are known by name, and none is ever imported or run."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from robot_bridge.checkpoints.checkpoint import Feature, LeRobotFile
from robot_bridge.checkpoints.tensors import read_tensors
from robot_bridge.errors import InputError
from robot_bridge.files import read_json, validated
from robot_bridge.types import Array

BEFORE, AFTER = "policy_preprocessor.json", "policy_postprocessor.json"
NORMALISERS = {BEFORE: "normalizer_processor", AFTER: "unnormalizer_processor"}
RENAMER = "rename_observations_processor"
WITHOUT_EFFECT = ("to_batch_processor", "device_processor")
STATISTICS = {
    "MEAN_STD": ("mean", "std"),
    "MIN_MAX": ("min", "max"),
    "QUANTILES": ("q01", "q99"),
    "QUANTILE10": ("q10", "q90"),
}


class _Step(LeRobotFile):
    registry_name: str | None = None
    import_path: str | None = Field(None, alias="class")
    config: dict[str, Any] = {}
    state_file: str | None = Field(None, pattern=r"^[^/\\:]+$")


class _Pipeline(LeRobotFile):
    steps: list[_Step] = Field(max_length=32)


class _Normaliser(LeRobotFile):
    eps: float = 1e-8
    features: dict[str, Feature] = {}
    norm_map: dict[str, Literal["IDENTITY", "MEAN_STD", "MIN_MAX", "QUANTILES", "QUANTILE10"]] = {}
    normalize_observation_keys: list[str] | None = None


class _Renamer(LeRobotFile):
    rename_map: dict[str, str] = {}


class Scaling(NamedTuple):
    """Ties a value to the network's: `value = centre + spread * normalised`."""

    centre: Array
    spread: Array


@dataclass
class Processor:
    """One of a checkpoint's two pipelines.

    Attributes:
        scalings: Of each feature that is normalised.
        statistics: Of the training data, under names such as `action.min`.
        robots_keys: The robot's key for each input that the policy knows under another.
        unscaled: Features that were meant to be normalised, and have no statistics. LeRobot passes them unchanged.
    """

    scalings: dict[str, Scaling] = field(default_factory=dict)
    statistics: dict[str, Array] = field(default_factory=dict)
    robots_keys: dict[str, str] = field(default_factory=dict)
    unscaled: list[str] = field(default_factory=list)


def read_processor(folder: Path, name: str) -> Processor:
    """The pipeline `BEFORE` or `AFTER` the network. Raises InputError for a step that we cannot reproduce."""
    path, processor = folder / name, Processor()
    if not path.is_file():
        raise InputError(
            f"{folder} has no {name}, which holds its normalisation.\nCopy the whole folder. If it is from an older "
            f"LeRobot, first run: python -m lerobot.processor.migrate_policy_normalization --pretrained-path {folder}"
        )
    expected = [NORMALISERS[name], *([RENAMER] if name == BEFORE else [])]
    for step in validated(_Pipeline, read_json(path), path, "LeRobot processor").steps:
        if step.registry_name in WITHOUT_EFFECT:
            continue
        if step.registry_name not in expected:
            raise InputError(
                f"{path} has the step {str(step.registry_name or step.import_path)[:80]}, which cannot be converted."
                "\nRun this policy with lerobot-rollout and the plugin's robot type, bridge."
            )
        if step.registry_name == RENAMER:
            renames = validated(_Renamer, step.config, path, "LeRobot processor").rename_map
            processor.robots_keys = {policys: robots for robots, policys in renames.items()}
            expected.remove(RENAMER)
        else:
            processor.statistics = read_tensors(folder / step.state_file) if step.state_file else {}
            _add_scalings(processor, validated(_Normaliser, step.config, path, "LeRobot processor"), path)
            expected = []  # A second normaliser, or a later renaming, would change what this one means.
    return processor


def _add_scalings(processor: Processor, normaliser: _Normaliser, path: Path) -> None:
    chosen, is_after = normaliser.normalize_observation_keys, path.name == AFTER
    for key, feature in normaliser.features.items():
        mode = normaliser.norm_map.get(feature.type, "IDENTITY")
        is_left_out = chosen is not None and key not in chosen and not is_after
        if mode == "IDENTITY" or is_left_out or (feature.type == "ACTION") != is_after:
            continue
        if not any(name.rpartition(".")[0] == key for name in processor.statistics):
            processor.unscaled.append(key)
            continue
        first, second = (_statistic(processor, f"{key}.{name}", feature, path) for name in STATISTICS[mode])
        if mode == "MEAN_STD":
            processor.scalings[key] = Scaling(first, second if is_after else second + np.float32(normaliser.eps))
        else:
            half = np.where(second == first, np.float32(normaliser.eps), second - first) / 2
            processor.scalings[key] = Scaling(first + half, half)


def _statistic(processor: Processor, name: str, feature: Feature, path: Path) -> Array:
    """One value for each element of a vector, or for each colour of a picture."""
    values = processor.statistics.get(name)
    if values is None or values.size not in (1, feature.shape[0]) or not np.isfinite(values).all():
        raise InputError(
            f"the statistics of {path} have no {name} of {feature.shape[0]} finite values.\n"
            "Copy the whole checkpoint again, or check the dataset that it was trained on."
        )
    return values.reshape(-1, *[1] * (len(feature.shape) - 1))
