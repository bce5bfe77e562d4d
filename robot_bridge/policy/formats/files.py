"""Contract files: where they lie beside a policy, and which format each is in."""

from pathlib import Path

from robot_bridge.errors import InputError
from robot_bridge.files import read_json, read_toml
from robot_bridge.policy.formats.draft import Draft

YAML_SUFFIXES = (".yaml", ".yml")
TRAINERS_FILES = ("deploy.yaml", "params/deploy.yaml", "IO_descriptors.yaml", "io_descriptors/IO_descriptors.yaml")


def side_files(policy: Path) -> tuple[list[Path], list[Path]]:
    """Our own, and other trainers'. Isaac Lab exports into a folder beside those that hold its side files."""
    own = [
        policy.parent / f"{stem}{suffix}"
        for stem in (f"{policy.stem}.contract", "contract")
        for suffix in (".json", ".toml", *YAML_SUFFIXES)
    ]
    folder = policy.absolute().parent
    folders = [policy.parent, folder.parent] if folder.name == "exported" else [policy.parent]
    foreign = [folder / name for folder in folders for name in TRAINERS_FILES]
    return [file for file in own if file.is_file()], [file for file in foreign if file.is_file()]


def read_draft(path: Path) -> Draft:
    suffix = path.suffix.casefold()
    if suffix in YAML_SUFFIXES:
        from robot_bridge.policy.formats.yaml_reader import read_yaml

        content = read_yaml(path)
    else:
        content = read_toml(path) if suffix == ".toml" else read_json(path)
    if not isinstance(content, dict) or not content:
        raise InputError(
            f"{path} is not a contract.\nWrite one to start from with: robot-bridge inspect POLICY --write"
        )
    if "joint_ids_map" in content or "step_dt" in content:
        from robot_bridge.policy.formats.deploy import from_deploy

        return from_deploy(content, path)
    if "articulations" in content or "scene" in content:
        from robot_bridge.policy.formats.isaaclab import from_descriptors

        return from_descriptors(content, path)
    _require_text_keys(content, path)
    return Draft(str(path), {part: value for part, value in content.items() if value is not None})


def _require_text_keys(content: object, path: Path) -> None:
    """YAML reads a bare 1, `on` or date as something else."""
    for key, value in content.items() if isinstance(content, dict) else ():
        if not isinstance(key, str):
            raise InputError(f"{path} has the key {key}, which is not text.\nRemove it, or put it in quotes.")
        _require_text_keys(value, path)
