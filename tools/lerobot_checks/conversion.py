"""Holds converted policies against LeRobot's own pipeline."""

from pathlib import Path

import numpy as np

import robot_bridge
from lerobot_checks.checkpoints import IMAGES, OUTSIDE, SMALL, STATE, fed, lerobots_answers, write_checkpoint
from lerobot_checks.commands import CHECKPOINT
from robot_bridge.policy.network import Network

TOLERANCE = 1e-4
NO_CAMERA = {STATE: (6,), OUTSIDE: (3,)}
ODD_CAMERAS = {STATE: (6,), f"{IMAGES}wrist": (3, 50, 70), f"{IMAGES}front": (3, 72, 40)}
FULL_CAMERAS = {STATE: (6,), f"{IMAGES}front": (3, 480, 640), f"{IMAGES}wrist": (3, 480, 640)}
UNUSUAL = {"pre_norm": True, "feedforward_activation": "gelu", "n_decoder_layers": 2}
UNUSUAL |= {"normalization_mapping": {"VISUAL": "MEAN_STD", "STATE": "MIN_MAX", "ACTION": "QUANTILES"}}
DILATED = {"vision_backbone": "resnet50", "replace_final_stride_with_dilation": True}

# Each checkpoint's inputs, its options, and the ticks that are compared.
TEST_DATA = {
    "no_camera": (NO_CAMERA, SMALL, 7),
    "ensembled": (NO_CAMERA, SMALL | {"temporal_ensemble_coeff": 0.3, "n_action_steps": 1, "use_vae": False}, 9),
    "two_cameras": (ODD_CAMERAS, SMALL | UNUSUAL | {"vision_backbone": "resnet_narrow"}, 1),
}
TOO_LARGE_TO_KEEP = {"resnet50": (ODD_CAMERAS, SMALL | DILATED, 2), "default": (FULL_CAMERAS, {}, 3)}


def write_test_data(folder: Path) -> None:
    """The small checkpoints, each with LeRobot's answers."""
    for name, (inputs, options, ticks) in TEST_DATA.items():
        write_checkpoint(folder / name, inputs, **options)
        np.savez_compressed(folder / name / "answers.npz", **lerobots_answers(folder / name, ticks))


def convert() -> str:
    """Untrained checkpoints up to LeRobot's default size, and the one that `rollout` trained."""
    differences = {}
    for name, (inputs, options, ticks) in TOO_LARGE_TO_KEEP.items():
        write_checkpoint(Path(name), inputs, **options)
        differences[name] = _largest_difference(Path(name), ticks)
    differences["trained"] = _largest_difference(CHECKPOINT, 5)
    trained = robot_bridge.convert("training", out=False)
    assert (trained.contract.rate, trained.contract.units, trained.notes) == (30, "lerobot_degrees", [])
    assert max(differences.values()) <= TOLERANCE, differences
    return ", ".join(f"{name} within {difference:.1e}" for name, difference in differences.items())


def _largest_difference(checkpoint: Path, ticks: int) -> float:
    network, answers = Network(robot_bridge.convert(checkpoint, out=False).onnx), lerobots_answers(checkpoint, ticks)
    feeds = [{key: fed(answers[key][[tick]]) for key in network.inputs} for tick in range(ticks)]
    chunks = np.concatenate([network.session.run(None, feed)[0] for feed in feeds])
    return float(np.abs(chunks - answers["chunks"]).max())
