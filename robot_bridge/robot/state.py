"""What a policy can know about a robot at one instant."""

from dataclasses import dataclass

from robot_bridge.types import Array


@dataclass(slots=True)
class State:
    """Sensor readings in SI units, joints in the description's order.

    Arrays have shape (width,) for one robot and (robots, width) for a batch. A missing sensor is None.
    The body frame is x forward, y left, z up.
    """

    t: float
    position: Array
    speed: Array
    gyro: Array | None = None
    accelerometer: Array | None = None
    gravity: Array | None = None  # Unit vector: (0, 0, -1) when upright.
    contacts: Array | None = None  # 0 or 1 for each of the description's feet.
