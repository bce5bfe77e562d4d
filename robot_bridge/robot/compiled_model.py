"""A robot's compiled model, shared by all that read it."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from robot_bridge.files import read_bytes

if TYPE_CHECKING:
    import mujoco


def compiled_model(path: Path) -> "mujoco.MjModel":
    """The compiled MJCF, which callers must not change. Raises InputError."""
    return _compiled(path, read_bytes(path))


@lru_cache(maxsize=16)
def _compiled(path: Path, content: bytes) -> "mujoco.MjModel":
    """`content` is only there so that an edited file is compiled again."""
    from robot_bridge.robot.mjcf import compile_spec, read_spec  # Late, so that `release` need not load MuJoCo.

    return compile_spec(read_spec(path))
