"""What a simulation knows about its robot and a real one cannot tell."""

from typing import Protocol

from pydantic import BaseModel, ConfigDict, Field


class Truth(BaseModel):
    """A simulated robot's true state, in SI units and °C, and counts of what hosts have done to its servos.

    Joints are in the description's order. Travel is measured from the last `Simulation.mark`.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    time: float
    angles: tuple[float, ...]
    speeds: tuple[float, ...]
    zero_errors: tuple[float, ...] = Field(description="Radians that each joint's calibration reads at its true zero")
    powered: tuple[bool, ...]
    temperatures: tuple[float, ...]
    position: tuple[float, ...] = Field(description="Of the trunk or base, in the world")
    heading: float = Field(description="Radians turned to the left, not wrapped")
    distance_m: float = Field(description="Forward, along the heading at the mark")
    lateral_m: float = Field(description="To the left of that line")
    fell: bool = Field(description="At any time so far")
    contacts: tuple[tuple[str, str], ...] = Field(description="The geoms that touch now")
    table_hits: int = Field(description="How often an arm came down on its table, other than to rest")
    self_hits: int = Field(description="How often an arm touched itself, other than at rest")
    eeprom_saves: int
    goals_written: int
    goals_outside_limits: int
    goals_after_torque_off: int
    largest_arming_jump: float = Field(
        description="Radians from a joint to its goal as torque came on, less what it was falling in 0.1 s"
    )


class Simulation(Protocol):
    """A simulated robot, in this process or another."""

    def truth(self) -> Truth:
        """What is really so now."""

    def mark(self) -> None:
        """Measure distance and heading from here on."""
