"""One typed function a command. Each loads on first use, so a robot's computer never imports the simulator."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from robot_bridge.api._audit import audit
    from robot_bridge.api._calibrate import calibrate
    from robot_bridge.api._calibrate_imu import calibrate_imu
    from robot_bridge.api._compare import compare
    from robot_bridge.api._convert import convert
    from robot_bridge.api._demo import demo
    from robot_bridge.api._describe import describe
    from robot_bridge.api._doctor import doctor
    from robot_bridge.api._emulate import emulate
    from robot_bridge.api._evaluate import evaluate
    from robot_bridge.api._export import export
    from robot_bridge.api._hardware_check import hardware_check
    from robot_bridge.api._identify import identify
    from robot_bridge.api._inspect import inspect
    from robot_bridge.api._make_env import make_env
    from robot_bridge.api._open_robot import open_robot
    from robot_bridge.api._record import record
    from robot_bridge.api._release import release
    from robot_bridge.api._replay import replay
    from robot_bridge.api._run import run
    from robot_bridge.api._service import service
    from robot_bridge.api._setup import setup
    from robot_bridge.api._train import train
    from robot_bridge.api._tune import tune
    from robot_bridge.api._udev import udev

__all__ = [
    "audit",
    "calibrate",
    "calibrate_imu",
    "compare",
    "convert",
    "demo",
    "describe",
    "doctor",
    "emulate",
    "evaluate",
    "export",
    "hardware_check",
    "identify",
    "inspect",
    "make_env",
    "open_robot",
    "record",
    "release",
    "replay",
    "run",
    "service",
    "setup",
    "train",
    "tune",
    "udev",
]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}._{name}"), name)
