"""Has LeRobot write untrained ACT checkpoints, and records what its own pipeline does with them."""

from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from lerobot.configs import FeatureType, NormalizationMode, PolicyFeature
from lerobot.policies import make_pre_post_processors
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.act.modeling_act import ACTPolicy
from torch import nn
from torchvision.models.resnet import BasicBlock, Bottleneck

STATE, OUTSIDE, IMAGES = "observation.state", "observation.environment_state", "observation.images."
SMALL = {"dim_model": 16, "n_heads": 2, "dim_feedforward": 24, "n_encoder_layers": 2, "chunk_size": 5}
SMALL |= {"n_action_steps": 3, "latent_dim": 4, "n_vae_encoder_layers": 1}
MEAN, STD = [2.0, -40.0, 35.0, 55.0, -10.0, 15.0], [25.0, 45.0, 40.0, 15.0, 20.0, 14.0]  # As owners' datasets have.
LOW, HIGH = [-60.0, -104.0, -60.0, 10.0, -70.0, 0.5], [65.0, 50.0, 97.0, 95.0, 45.0, 60.0]


def narrow_resnet(norm_layer: type[nn.Module], **_: Any) -> nn.Module:
    """torchvision's blocks in ResNet's layout, with 2 to 8 channels, so that a checkpoint is small enough to keep."""

    def shortcut(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(nn.Conv2d(inputs, outputs, 1, 2, bias=False), norm_layer(outputs))

    net = nn.Module()
    net.conv1, net.bn1 = nn.Conv2d(3, 4, 7, 2, 3, bias=False), norm_layer(4)
    net.relu, net.maxpool = nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    net.layer1 = nn.Sequential(BasicBlock(4, 4, norm_layer=norm_layer), BasicBlock(4, 4, norm_layer=norm_layer))
    net.layer2 = nn.Sequential(BasicBlock(4, 6, 2, shortcut(4, 6), norm_layer=norm_layer))
    net.layer3 = nn.Sequential(Bottleneck(6, 2, 2, shortcut(6, 8), norm_layer=norm_layer))
    net.layer4 = nn.Sequential(BasicBlock(8, 8, 2, shortcut(8, 8), norm_layer=norm_layer))
    net.fc = nn.Linear(8, 1)
    return net


def write_checkpoint(folder: Path, inputs: dict[str, tuple[int, ...]], **options: Any) -> None:
    """Write a checkpoint with these `inputs` and ACT `options`. The backbone `resnet_narrow` is the one above."""
    torch.manual_seed(0)
    kinds = {STATE: FeatureType.STATE, OUTSIDE: FeatureType.ENV}
    if modes := options.get("normalization_mapping"):
        options["normalization_mapping"] = {kind: NormalizationMode(mode) for kind, mode in modes.items()}
    config = ACTConfig(
        input_features={key: PolicyFeature(kinds.get(key, FeatureType.VISUAL), shape) for key, shape in inputs.items()},
        output_features={"action": PolicyFeature(FeatureType.ACTION, (6,))},
        pretrained_backbone_weights=None,
        device="cpu",
        **options,
    )
    with patch("torchvision.models.resnet_narrow", narrow_resnet, create=True):
        policy = ACTPolicy(config)
    for tensor in policy.state_dict().values():  # Fresh biases and norms are all 0 or 1, which would hide a mix-up.
        if tensor.ndim == 1:
            tensor += 0.1 * torch.randn_like(tensor)
    policy.save_pretrained(folder)
    statistics = {key: _statistics(key, shape) for key, shape in (inputs | {"action": (6,)}).items()}
    for pipeline in make_pre_post_processors(config, dataset_stats=statistics):
        pipeline.save_pretrained(folder)


def lerobots_answers(folder: Path, ticks: int) -> dict[str, np.ndarray]:
    """Random observations, by key, with LeRobot's `chunks` for each and the `actions` that it plays, tick by tick."""
    with patch("torchvision.models.resnet_narrow", narrow_resnet, create=True):
        policy = ACTPolicy.from_pretrained(folder)
    before, after = make_pre_post_processors(policy.config, pretrained_path=str(folder))
    rng, answers = np.random.default_rng(0), {}
    for key, feature in policy.config.input_features.items():
        if key.startswith(IMAGES):
            answers[key] = rng.integers(0, 256, (ticks, *feature.shape), np.uint8)
        else:
            low, high = (LOW, HIGH) if key == STATE else (-0.3, 0.3)
            answers[key] = rng.uniform(low, high, (ticks, *feature.shape)).astype(np.float32)
    batches = [
        before({key: torch.from_numpy(fed(values[tick])) for key, values in answers.items()}) for tick in range(ticks)
    ]
    return answers | {
        "chunks": torch.cat([after(policy.predict_action_chunk(batch)) for batch in batches]).numpy(),
        "actions": torch.cat([after(policy.select_action(batch)) for batch in batches]).numpy(),
    }


def fed(values: np.ndarray) -> np.ndarray:
    """As a policy gets them: pictures in 0..1."""
    return values.astype(np.float32) / 255 if values.dtype == np.uint8 else values


def _statistics(key: str, shape: tuple[int, ...]) -> dict[str, torch.Tensor]:
    if key.startswith(IMAGES):
        rows = np.reshape([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225], [0, 0, 0], [1, 1, 1]], (4, 3, 1, 1))
    elif key == OUTSIDE:
        rows = np.outer([0.1, 0.2, -0.4, 0.5], np.linspace(1, 2, shape[0]))
    else:
        rows = np.array([MEAN, STD, LOW, HIGH]) + (0.25 if key == STATE else 0)
    mean, std, low, high = torch.tensor(rows, dtype=torch.float32)
    inner = {"q01": 0.9 * low, "q99": 0.9 * high, "q10": 0.7 * low, "q90": 0.7 * high}
    return {
        name: value.clone() for name, value in ({"mean": mean, "std": std, "min": low, "max": high} | inner).items()
    }
