"""Until its importers have moved to `mjcf_actuators`."""

from robot_bridge.physics.mjcf_actuators import MJCF_PARAMETERS as STOCK_PARAMETERS
from robot_bridge.physics.mjcf_actuators import NO_TORQUE_LIMIT
from robot_bridge.physics.mjcf_actuators import mjcf_params as stock_unit

__all__ = ["NO_TORQUE_LIMIT", "STOCK_PARAMETERS", "stock_unit"]
