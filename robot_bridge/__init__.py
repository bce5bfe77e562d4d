"""Measure a Feetech STS3215 robot, match a simulator to it, and run ONNX policies on it safely.

Each name here loads on first use, so a robot's own computer never imports the simulator.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from robot_bridge.api._audit import AuditResult as AuditResult
    from robot_bridge.api._audit import audit as audit
    from robot_bridge.api._calibrate import CalibrateResult as CalibrateResult
    from robot_bridge.api._calibrate import calibrate as calibrate
    from robot_bridge.api._calibrate_imu import CalibrateImuResult as CalibrateImuResult
    from robot_bridge.api._calibrate_imu import calibrate_imu as calibrate_imu
    from robot_bridge.api._compare import CompareResult as CompareResult
    from robot_bridge.api._compare import compare as compare
    from robot_bridge.api._convert import ConvertResult as ConvertResult
    from robot_bridge.api._convert import convert as convert
    from robot_bridge.api._demo import DemoResult as DemoResult
    from robot_bridge.api._demo import demo as demo
    from robot_bridge.api._describe import DescribeResult as DescribeResult
    from robot_bridge.api._describe import describe as describe
    from robot_bridge.api._doctor import DoctorResult as DoctorResult
    from robot_bridge.api._doctor import doctor as doctor
    from robot_bridge.api._emulate import EmulateResult as EmulateResult
    from robot_bridge.api._emulate import emulate as emulate
    from robot_bridge.api._evaluate import EvaluateConfig as EvaluateConfig
    from robot_bridge.api._evaluate import EvaluateResult as EvaluateResult
    from robot_bridge.api._evaluate import Scale as Scale
    from robot_bridge.api._evaluate import Shift as Shift
    from robot_bridge.api._evaluate import evaluate as evaluate
    from robot_bridge.api._export import ExportResult as ExportResult
    from robot_bridge.api._export import export as export
    from robot_bridge.api._hardware_check import HardwareCheckResult as HardwareCheckResult
    from robot_bridge.api._hardware_check import hardware_check as hardware_check
    from robot_bridge.api._identify import IdentifyResult as IdentifyResult
    from robot_bridge.api._identify import identify as identify
    from robot_bridge.api._inspect import InspectResult as InspectResult
    from robot_bridge.api._inspect import inspect as inspect
    from robot_bridge.api._make_env import make_env as make_env
    from robot_bridge.api._open_robot import open_robot as open_robot
    from robot_bridge.api._record import RecordResult as RecordResult
    from robot_bridge.api._record import record as record
    from robot_bridge.api._release import ReleaseResult as ReleaseResult
    from robot_bridge.api._release import release as release
    from robot_bridge.api._replay import ReplayResult as ReplayResult
    from robot_bridge.api._replay import replay as replay
    from robot_bridge.api._run import RunInterrupted as RunInterrupted
    from robot_bridge.api._run import RunResult as RunResult
    from robot_bridge.api._run import run as run
    from robot_bridge.api._service import ServiceResult as ServiceResult
    from robot_bridge.api._service import service as service
    from robot_bridge.api._setup import SetupResult as SetupResult
    from robot_bridge.api._setup import setup as setup
    from robot_bridge.api._train import TrainConfig as TrainConfig
    from robot_bridge.api._train import TrainResult as TrainResult
    from robot_bridge.api._train import train as train
    from robot_bridge.api._tune import TuneConfig as TuneConfig
    from robot_bridge.api._tune import TuneResult as TuneResult
    from robot_bridge.api._tune import tune as tune
    from robot_bridge.api._udev import UdevResult as UdevResult
    from robot_bridge.api._udev import udev as udev
    from robot_bridge.bus.errors import BusError as BusError
    from robot_bridge.bus.errors import PortError as PortError
    from robot_bridge.calibration.model import CalibrationError as CalibrationError
    from robot_bridge.errors import BridgeError as BridgeError
    from robot_bridge.errors import InputError as InputError
    from robot_bridge.errors import Interrupted as Interrupted
    from robot_bridge.errors import SafetyError as SafetyError
    from robot_bridge.logs.config import LogConfig as LogConfig
    from robot_bridge.logs.formats import register_log_format as register_log_format
    from robot_bridge.logs.load import load_logs as load_logs
    from robot_bridge.logs.log import Log as Log
    from robot_bridge.motion.config import SafetyConfig as SafetyConfig
    from robot_bridge.policy.contract import Contract as Contract
    from robot_bridge.policy.loading import load_policy as load_policy
    from robot_bridge.policy.policy import Policy as Policy
    from robot_bridge.policy.terms import register_term as register_term
    from robot_bridge.profile.profile import Profile as Profile
    from robot_bridge.profile.profile import load_profile as load_profile
    from robot_bridge.profile.ranges import Ranges as Ranges
    from robot_bridge.profile.ranges import load_ranges as load_ranges
    from robot_bridge.robot.description import Robot as Robot
    from robot_bridge.robot.description import load_robot as load_robot
    from robot_bridge.robot.settings import ServoSettings as ServoSettings
    from robot_bridge.robot.state import State as State
    from robot_bridge.runtime.config import SessionConfig as SessionConfig
    from robot_bridge.runtime.listener import Listener as Listener
    from robot_bridge.runtime.open_robot import OpenRobot as OpenRobot
    from robot_bridge.tasks.lift import Lift as Lift
    from robot_bridge.tasks.reach import Reach as Reach
    from robot_bridge.tasks.task import Task as Task
    from robot_bridge.tasks.walk import Walk as Walk

    __version__: str

_NAMES_BY_MODULE = {
    "api._audit": ("audit", "AuditResult"),
    "api._calibrate": ("calibrate", "CalibrateResult"),
    "api._calibrate_imu": ("calibrate_imu", "CalibrateImuResult"),
    "api._compare": ("compare", "CompareResult"),
    "api._convert": ("convert", "ConvertResult"),
    "api._demo": ("demo", "DemoResult"),
    "api._describe": ("describe", "DescribeResult"),
    "api._doctor": ("doctor", "DoctorResult"),
    "api._emulate": ("emulate", "EmulateResult"),
    "api._evaluate": ("evaluate", "EvaluateResult", "EvaluateConfig", "Scale", "Shift"),
    "api._export": ("export", "ExportResult"),
    "api._hardware_check": ("hardware_check", "HardwareCheckResult"),
    "api._identify": ("identify", "IdentifyResult"),
    "api._inspect": ("inspect", "InspectResult"),
    "api._make_env": ("make_env",),
    "api._open_robot": ("open_robot",),
    "api._record": ("record", "RecordResult"),
    "api._release": ("release", "ReleaseResult"),
    "api._replay": ("replay", "ReplayResult"),
    "api._run": ("run", "RunResult", "RunInterrupted"),
    "api._service": ("service", "ServiceResult"),
    "api._setup": ("setup", "SetupResult"),
    "api._train": ("train", "TrainResult", "TrainConfig"),
    "api._tune": ("tune", "TuneResult", "TuneConfig"),
    "api._udev": ("udev", "UdevResult"),
    "bus.errors": ("BusError", "PortError"),
    "calibration.model": ("CalibrationError",),
    "errors": ("BridgeError", "InputError", "Interrupted", "SafetyError"),
    "logs.config": ("LogConfig",),
    "logs.formats": ("register_log_format",),
    "logs.load": ("load_logs",),
    "logs.log": ("Log",),
    "motion.config": ("SafetyConfig",),
    "policy.contract": ("Contract",),
    "policy.loading": ("load_policy",),
    "policy.policy": ("Policy",),
    "policy.terms": ("register_term",),
    "profile.profile": ("Profile", "load_profile"),
    "profile.ranges": ("Ranges", "load_ranges"),
    "robot.description": ("Robot", "load_robot"),
    "robot.settings": ("ServoSettings",),
    "robot.state": ("State",),
    "runtime.config": ("SessionConfig",),
    "runtime.listener": ("Listener",),
    "runtime.open_robot": ("OpenRobot",),
    "tasks.lift": ("Lift",),
    "tasks.reach": ("Reach",),
    "tasks.task": ("Task",),
    "tasks.walk": ("Walk",),
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = ["__version__", *sorted(_MODULES)]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("robot-bridge")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    found = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    if folder := sys.modules.get(f"{__name__}.{name}"):  # So that `robot_bridge.export.randomiser` works too.
        vars(found).update({key: part for key, part in vars(folder).items() if isinstance(part, ModuleType)})
    return found


class _Package(ModuleType):
    """Importing a folder such as `evaluate/` would otherwise put it in the place of the command of that name."""

    def __setattr__(self, name: str, value: Any) -> None:
        if not (name in _MODULES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
