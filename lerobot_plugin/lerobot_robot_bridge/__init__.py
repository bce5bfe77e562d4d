"""LeRobot's `--robot.type=bridge`. LeRobot imports this package by itself."""

from lerobot_robot_bridge.bridge import Bridge
from lerobot_robot_bridge.config import BridgeArmConfig, BridgeConfig

__all__ = ["Bridge", "BridgeArmConfig", "BridgeConfig"]
