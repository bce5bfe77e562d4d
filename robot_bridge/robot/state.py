"""What a policy can know about a robot at one instant."""

from dataclasses import dataclass

from robot_bridge.types import Array

FALLEN_GRAVITY_Z = -0.5  # The trunk leans 60 degrees.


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
    gravity: Array | None = None  # RobotParams vector: (0, 0, -1) when upright.
    contacts: Array | None = None  # 0 or 1 for each of the description's feet.


def has_fallen(gravity: Array) -> Array:
    """Whether the trunk lies over, from the unit gravity vector (..., 3) in its frame."""
    return gravity[..., 2] > FALLEN_GRAVITY_Z
