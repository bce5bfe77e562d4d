"""What all the servos of one emulated robot share."""

from dataclasses import dataclass, field
from random import Random

from robot_bridge.emulator.audit import Audit
from robot_bridge.emulator.options import Conditions


@dataclass(slots=True)
class Bench:
    world: dict[str, float]  # The unit's world parameters, as they stand now.
    random: Random
    conditions: Conditions = field(default_factory=Conditions)
    audit: Audit = field(default_factory=Audit)
    time: float = 0.0
