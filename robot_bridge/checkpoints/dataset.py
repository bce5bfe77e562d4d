"""The rate and the joints' names, which only the dataset that a policy was trained on records."""

import os
from pathlib import Path

from pydantic import Field

from robot_bridge.checkpoints.checkpoint import LeRobotFile
from robot_bridge.errors import InputError
from robot_bridge.files import read_json, validated
from robot_bridge.logs.lerobot import INFO, DatasetFeature, is_dataset
from robot_bridge.types import StrPath

TRAINING = "train_config.json"


class DatasetInfo(LeRobotFile):
    """A dataset's meta/info.json."""

    fps: float = Field(gt=0)
    features: dict[str, DatasetFeature]


class _Place(LeRobotFile):
    repo_id: str | list[str] = ""
    root: str | None = None


class _Training(LeRobotFile):
    dataset: _Place = _Place.model_construct()


def find_dataset(checkpoint: Path, given: StrPath | None) -> Path | None:
    """The `given` dataset's folder, or else that of the checkpoint's own if it is on this computer."""
    if given is not None:
        if not is_dataset(Path(given)):
            raise InputError(f"{given} has no {INFO}, so it is no LeRobot dataset.\nCheck the path.")
        return Path(given)
    if not (path := checkpoint / TRAINING).is_file():
        return None
    place = validated(_Training, read_json(path), path, "LeRobot training config").dataset
    folders = [Path(place.root)] if place.root else []
    if place.repo_id and isinstance(place.repo_id, str):
        home = _lerobot_home()
        downloads = home / "hub" / f"datasets--{place.repo_id.replace('/', '--')}" / "snapshots"
        folders += [home / place.repo_id, *sorted(downloads.glob("*"))]
    return next((folder for folder in folders if os.access(folder / INFO, os.R_OK)), None)


def read_info(dataset: Path) -> DatasetInfo:
    """The description of the dataset in this folder."""
    return validated(DatasetInfo, read_json(dataset / INFO), dataset / INFO, "LeRobot dataset description")


def _lerobot_home() -> Path:
    hugging_face = os.environ.get("HF_HOME", Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "huggingface"))
    return Path(os.environ.get("HF_LEROBOT_HOME", Path(hugging_face, "lerobot"))).expanduser()
