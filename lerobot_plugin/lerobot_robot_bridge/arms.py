"""From LeRobot's options to robot-bridge's."""

from dataclasses import fields, replace
from pathlib import Path

from lerobot.cameras import CameraConfig

from lerobot_robot_bridge.config import BridgeArmConfig, BridgeConfig
from robot_bridge.errors import InputError
from robot_bridge.follower.config import ArmConfig
from robot_bridge.motion.config import SafetyConfig

NOT_SHARED = ("port", "profile", "recording")


def options_by_side(config: BridgeConfig) -> dict[str, BridgeArmConfig]:
    """Each arm's options, under "left" and "right", or under "" for an only arm."""
    left, right = config.left_arm_config, config.right_arm_config
    if left is None and right is None:
        return {"": config}
    if left is None or right is None or any(getattr(config, name) for name in NOT_SHARED):
        raise InputError(
            "the options are partly for one arm and partly for two.\nGive --robot.port for one arm. For two, give "
            "--robot.left_arm_config.port and --robot.right_arm_config.port, and likewise any profile or recording."
        )
    return {"left": _with_shared(left, config), "right": _with_shared(right, config)}


def camera_configs(config: BridgeConfig) -> dict[str, CameraConfig]:
    """Every camera under its key, in the stock followers' order: the left arm's, the shared ones, the right arm's."""
    left, right = (arm.cameras if arm else {} for arm in (config.left_arm_config, config.right_arm_config))
    cameras = {f"left_{name}": camera for name, camera in left.items()} | config.cameras
    cameras |= {f"right_{name}": camera for name, camera in right.items()}
    if len(cameras) < len(left) + len(config.cameras) + len(right):
        raise InputError("a shared camera has the same key as one of an arm's.\nRename it in --robot.cameras.")
    return cameras


def arm_config(options: BridgeArmConfig, fps: float, calibration: Path | None) -> ArmConfig:
    """One arm's options as robot-bridge takes them."""
    gains = options.position_p_coefficient, options.position_i_coefficient, options.position_d_coefficient
    return ArmConfig(
        port=options.port,
        robot=options.model,
        units="degrees" if options.use_degrees else "percent",
        rate=fps,
        safety=SafetyConfig(
            max_speed=options.max_speed,
            table_height=options.table_height,
            allow_table=options.allow_table,
            payload=options.payload,
            grip=options.grip,
        ),
        gains=dict(zip("pid", gains, strict=True)),
        max_relative_target=options.max_relative_target,
        calibration=calibration,
        profile=options.profile,
        record=options.record and (options.recording or True),
        dry_run=options.dry_run,
        allow_leader=options.allow_leader,
    )


def _with_shared(own: BridgeArmConfig, shared: BridgeArmConfig) -> BridgeArmConfig:
    """A limit such as --robot.max_speed must never be ignored just because there are two arms."""
    unset = [option.name for option in fields(own) if getattr(own, option.name) == option.default]
    return replace(own, **{name: getattr(shared, name) for name in unset})
