"""Contract files: where they lie around a policy, and the table of their formats."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from robot_bridge.errors import InputError
from robot_bridge.files import read_json, read_toml
from robot_bridge.policy.formats.draft import Draft, Known
from robot_bridge.policy.formats.trained_model import is_model_file

YAML_SUFFIXES = (".yaml", ".yml")
NETWORK_FOLDERS = ("exported", "checkpoints", "nn")  # Of rsl_rl, skrl and rl_games, inside a run's folder.


class ContractFormat(NamedTuple):
    """One kind of file that a trainer writes.

    Attributes:
        places: Where it lies, from the policy's folder or from its run's.
        matches: Whether a file's content is of this format.
        module: The module of this package whose `read(content, path, known)` gives its `Draft`. It loads on use.
    """

    places: tuple[str, ...]
    matches: Callable[[dict[str, Any]], bool]
    module: str


FORMATS = (
    ContractFormat(
        ("deploy.yaml", "params/deploy.yaml"), lambda file: "joint_ids_map" in file or "step_dt" in file, "deploy"
    ),
    ContractFormat(("env.yaml", "params/env.yaml"), lambda file: "decimation" in file or "sim" in file, "isaaclab.env"),
    ContractFormat(
        ("IO_descriptors.yaml", "io_descriptors/IO_descriptors.yaml"),
        lambda file: "articulations" in file or "scene" in file,
        "descriptors",
    ),
)
"""In order of preference. A file that matches none is one of our own contracts."""


def own_files(policy: Path) -> list[Path]:
    """Our contract files beside the policy, in order of preference."""
    stems, suffixes = (f"{policy.stem}.contract", "contract"), (".json", ".toml", *YAML_SUFFIXES)
    files = [policy.parent / f"{stem}{suffix}" for stem in stems for suffix in suffixes]
    return [file for file in files if file.is_file()]


def trainers_files(policy: Path) -> list[Path]:
    """The files of `FORMATS` around the policy, in order of preference."""
    own_folder = policy.absolute().parent
    folders = [policy.parent]
    for folder in (own_folder, own_folder.parent):  # skrl's runs get checkpoints/exported.
        if folder.name not in NETWORK_FOLDERS:
            break
        folders.append(folder.parent)
    files = [folder / place for folder in folders for kind in FORMATS for place in kind.places]
    return [file for file in files if file.is_file()]


def read_content(path: Path) -> dict[str, Any]:
    """The table that a JSON, TOML or YAML file holds."""
    suffix = path.suffix.casefold()
    if suffix in YAML_SUFFIXES:
        from robot_bridge.policy.formats.yaml_reader import read_yaml

        content = read_yaml(path)
    else:
        content = read_toml(path) if suffix == ".toml" else read_json(path)
    if not isinstance(content, dict) or not content:
        raise InputError(
            f"{path} is not a contract.\nGive a table with its entries. robot-bridge inspect can write one to fill in."
        )
    return content


def read_draft(path: Path, known: Known | None = None) -> Draft:
    """What a file in any format says about a contract."""
    content = read_content(path)
    for kind in FORMATS:
        if kind.matches(content):
            draft: Draft = import_module(f"{__package__}.{kind.module}").read(content, path, known or Known())
            return draft
    _require_text_keys(content, path)
    parts = {part: value for part, value in content.items() if value is not None}
    if is_model_file(parts.get("frame")):
        parts["frame"] = str(path.parent / Path(parts["frame"]).expanduser())
    return Draft(str(path), parts)


def _require_text_keys(content: object, path: Path) -> None:
    """YAML reads a bare 1, `on` or date as something else."""
    for key, value in content.items() if isinstance(content, dict) else ():
        if not isinstance(key, str):
            raise InputError(f"{path} has the key {key}, which is not text.\nRemove it, or put it in quotes.")
        _require_text_keys(value, path)
