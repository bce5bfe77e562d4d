"""What a policy can know about a robot at one instant."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from robot_bridge.types import Array

FALLEN_GRAVITY_Z = -0.5  # The trunk leans 60 degrees.


@dataclass(slots=True)
class State:
    """A robot's sensor readings at one instant, in SI units.

    Arrays have shape (width,) for one robot and (robots, width) for a batch. A sensor that the robot lacks is None.
    Joints are in the description's order. The body frame is x forward, y left, z up.

    Attributes:
        t: The time, in s.
        position: Each joint's angle, in rad.
        speed: Each joint's speed, in rad/s.
        gyro: The body's rates of turn, in rad/s.
        accelerometer: In m/s², about +9.8 on z when upright and still.
        gravity: The direction of gravity as a unit vector, (0, 0, -1) when upright.
        contacts: 1 for each of the description's feet that is down, else 0.
        extra: The readings of the user's own sensors, by name.
        duty: Each joint's load, as its motor's duty from -1 to 1, positive towards larger angles.
        images: Each camera's newest picture, by name: RGB bytes of shape (height, width, 3).
    """

    t: float
    position: Array
    speed: Array
    gyro: Array | None = None
    accelerometer: Array | None = None
    gravity: Array | None = None
    contacts: Array | None = None
    extra: dict[str, Array] = field(default_factory=dict)
    duty: Array | None = None
    images: Mapping[str, Array] = field(default_factory=dict)


def has_fallen(gravity: Array) -> Array:
    """Whether the trunk lies over, from the unit gravity vector (..., 3) in its frame."""
    return gravity[..., 2] > FALLEN_GRAVITY_Z
