"""Opens a model with MuJoCo."""

from pathlib import Path

import mujoco

from robot_bridge.errors import InputError
from robot_bridge.files import read_bytes
from robot_bridge.types import StrPath

FLOOR = "floor"


def read_spec(path: StrPath) -> mujoco.MjSpec:
    """The MJCF or URDF at `path`, with its includes. A file that MuJoCo refuses is an InputError."""
    try:
        if Path(path).suffix == ".xml" or Path(path).suffix.casefold() not in (".xml", ".mjcf"):
            return mujoco.MjSpec.from_file(str(path))
        with mujoco.MjVfs() as files:  # MjSpec picks its parser by the exact suffix.
            files[f"{path}.xml"] = read_bytes(path)
            return mujoco.MjSpec.from_file(f"{path}.xml", vfs=files)
    except ValueError as error:
        raise InputError(f"MuJoCo cannot read {path}: {str(error).strip()}\nCheck the model.") from None


def compile_spec(spec: mujoco.MjSpec) -> mujoco.MjModel:
    """`spec.compile()`, with a fault in the model as an InputError."""
    try:
        return spec.compile()
    except ValueError as error:
        raise InputError(f"MuJoCo cannot compile the model: {str(error).strip()}\nCheck the model.") from None
