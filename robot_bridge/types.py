"""Type names that every layer shares."""

from collections.abc import Callable
from os import PathLike
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
StrPath: TypeAlias = str | PathLike[str]

Progress: TypeAlias = Callable[[str, float], None]
"""Called with the stage's name and the share of it that is done, from 0 to 1."""

Confirm: TypeAlias = Callable[[str], bool]
"""Called with what is about to happen to a real robot; returns whether to go ahead."""


def no_progress(stage: str, done: float) -> None:
    """Discard progress."""
