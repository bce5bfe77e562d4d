"""What all the servos of one emulated robot share."""

from dataclasses import dataclass, field
from random import Random

from robot_bridge.emulator.options import Conditions
from robot_bridge.emulator.write_log import WriteLog


@dataclass(slots=True)
class Surroundings:
    """The clock, the chance and the conditions of one emulated robot.

    Attributes:
        world: The robot's world parameters, such as its supply voltage, as they stand now.
        random: The one source of chance, so that a seed repeats a run.
        conditions: Those of the wire, the supply and the sensors.
        write_log: What hosts have done to the servos.
        time: The robot's own, in seconds.
    """

    world: dict[str, float]
    random: Random
    conditions: Conditions = field(default_factory=Conditions)
    write_log: WriteLog = field(default_factory=WriteLog)
    time: float = 0.0
