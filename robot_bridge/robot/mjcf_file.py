"""Reading an MJCF file, which is MuJoCo's job. MuJoCo loads late, so that commands such as `release` start at once."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from robot_bridge.errors import InputError
from robot_bridge.files import read_bytes
from robot_bridge.types import StrPath

if TYPE_CHECKING:
    import mujoco


def read_spec(path: StrPath) -> "mujoco.MjSpec":
    """The model in a form that can be edited. Raises InputError."""
    import mujoco

    try:
        if Path(path).suffix == ".xml" or Path(path).suffix.casefold() not in (".xml", ".mjcf"):
            return mujoco.MjSpec.from_file(str(path))
        with mujoco.MjVfs() as files:  # MjSpec picks its parser by the exact suffix.
            files[f"{path}.xml"] = read_bytes(path)
            return mujoco.MjSpec.from_file(f"{path}.xml", vfs=files)
    except ValueError as error:
        raise InputError(f"MuJoCo cannot read {path}: {str(error).strip()}\nCheck the model.") from None


def compiled_model(path: Path) -> "mujoco.MjModel":
    """The compiled model, which callers share and must not change. Raises InputError."""
    return _compiled(path, read_bytes(path))


@lru_cache(maxsize=16)
def _compiled(path: Path, content: bytes) -> "mujoco.MjModel":
    """`content` is only there so that an edited file is compiled again."""
    try:
        return read_spec(path).compile()
    except ValueError as error:
        raise InputError(f"MuJoCo cannot read {path}: {str(error).strip()}\nCheck the model.") from None
