"""The options that `run` and `open_robot` share, as config objects or one by one."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, cast

from robot_bridge.calibration.lookup import find_calibration
from robot_bridge.calibration.model import Calibration
from robot_bridge.errors import InputError
from robot_bridge.motion.config import SafetyConfig, SafetyOptions, with_options
from robot_bridge.profile.profile import Profile, load_profile
from robot_bridge.profile.zeros import with_measured_zeros
from robot_bridge.robot.connection import Connection
from robot_bridge.runtime.config import SessionConfig
from robot_bridge.types import StrPath


class SessionOptions(SafetyOptions, total=False):
    """Fields of `SafetyConfig` and `SessionConfig`, for commands that also take them one by one."""

    calibration: Calibration | StrPath | None
    imu_calibration: StrPath | None
    patience: float | None
    dry_run: bool
    allow_leader: bool


def session_config(config: SessionConfig | None, safety: SafetyConfig | None, options: SessionOptions) -> SessionConfig:
    """`config`, or else the defaults, with `safety` and then the `options` laid over it."""
    config, given = config or SessionConfig(), cast(Mapping[str, Any], options)
    of_safety = {field.name for field in fields(SafetyConfig)}
    limits = cast(SafetyOptions, {name: value for name, value in given.items() if name in of_safety})
    others = {name: value for name, value in given.items() if name not in of_safety}
    return replace(config, safety=with_options(safety or config.safety, limits), **others)


def calibration_for(connection: Connection, config: SessionConfig, profile: StrPath | Profile | None) -> Calibration:
    """The calibration of the robot on `connection`, with the zeros that its `profile` measured."""
    robot, calibration = connection.robot, config.calibration
    loaded = None if profile is None else load_profile(profile)
    if loaded and set(loaded.joints) != set(robot.joint_names):
        raise InputError(f"the profile is not one of the {robot.title}.\nGive this robot's own, or none.")
    if not isinstance(calibration, Calibration):
        calibration = find_calibration(connection.driver, robot, calibration, connection.joint_offsets)
    return with_measured_zeros(calibration, loaded) if loaded else calibration
