"""One typed function a command. Each loads on first use, so a robot's computer never imports the simulator."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}._{name}"), name)
