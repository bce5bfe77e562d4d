"""The servo registers that change how a joint moves."""

import math

from pydantic import Field

from robot_bridge.files import Document

RADIANS_PER_COUNT = 2 * math.pi / 4096
ACCELERATION_UNIT = 104 * RADIANS_PER_COUNT  # Nominally 100 counts/s^2; real servos measure 104.


class ServoSettings(Document):
    """Register values, as the servo holds them. The defaults are LeRobot's for an SO-101."""

    p: int = Field(16, ge=1, le=254, description="The position loop's P gain")
    i: int = Field(0, ge=0, le=254, description="The position loop's I gain")
    d: int = Field(32, ge=0, le=254, description="The position loop's D gain")
    acceleration: int = Field(254, ge=0, le=254, description="Steps of 100 counts/s^2; 0 turns the limit off")
    duty_cap: int = Field(1000, ge=1, le=1000, description="Torque_Limit, in 0.1 % of full duty")
    dead_zone: int = Field(1, ge=0, le=32, description="Counts")
    startup_duty: int = Field(16, ge=0, le=254, description="Minimum_Startup_Force, in 0.1 % of full duty")

    @property
    def acceleration_limit(self) -> float:
        """The setpoint's limit in rad/s^2, or 0 for none."""
        return self.acceleration * ACCELERATION_UNIT
