"""Whether a supply suits a servo.

A servo's Max_Voltage_Limit is the only sign of its type. It is 8 V on the 7.4 V type and 14 V on the 12 V type, but
12 V occurs on both, and then only the label tells.
"""

from collections.abc import Sequence
from typing import NamedTuple

from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import Bus
from robot_bridge.robot.description import Robot

LOW_TYPE, HIGH_TYPE = 7.4, 12.0  # The two types' rated voltages.
HIGHEST_LOW_TYPE_LIMIT, LOWEST_HIGH_TYPE_LIMIT = 9.0, 13.5
FULL_CELL, FLAT_CELL = 4.2, 3.2  # V, of a lithium cell; the second under load.
FULL_TWO_CELL_PACK, FULL_THREE_CELL_PACK = 2 * FULL_CELL, 3 * FULL_CELL
READING_ERROR = 0.3
LOWEST = 4.3  # Even a 5 V kit stays above this at rest, and the servo resets near 4 V.
FIVE_VOLT_SUPPLY = 4.6, 5.3  # A two-cell pack's own protection cuts out before it sinks so low.
WEAK_FOR_HIGH_TYPE = 9.0
LABELS = "C001, C044 and C046 are the 7.4 V type, for 5 to 8.4 V; C018 and C047 are the 12 V type"


class Rating(NamedTuple):
    """What is known of the supply that one servo takes, in volts.

    Attributes:
        limit: Its Max_Voltage_Limit.
        rated: 7.4 or 12.0, or None if its registers do not tell.
        highest: The most at which we let it run.
    """

    limit: float
    rated: float | None
    highest: float

    def fault(self, voltage: float) -> str | None:
        """What is wrong with `voltage` at rest, and on a new line the cure; None if torque may go on."""
        if voltage < LOWEST:
            return (
                f"the supply gives only {voltage:.1f} V.\n"
                "Plug in the servos' own supply, since USB does not power them, or charge the battery."
            )
        if voltage <= self.highest:
            return None
        cause = f"the supply gives {voltage:.1f} V, over the {self.limit:.1f} V limit"
        measure = "Switch off now. Measure the supply, whatever its label says"
        if self.rated:
            fitting = "5 to 8.4 V" if self.rated == LOW_TYPE else "12 V"
            return f"{cause} of this {self.rated:g} V type.\n{measure}, and use {fitting}."
        cause += " of this servo, whose registers do not tell its type"
        if voltage > FULL_THREE_CELL_PACK + READING_ERROR:
            return f"{cause}.\n{measure}: it is too high for either type. On the servo's label, {LABELS}."
        return (
            f"{cause}.\nSwitch off and read the servo's label: {LABELS}. Only if it is the 12 V type, the limit is "
            "merely too tight: set Max_Voltage_Limit to 140 with Feetech's FD program."
        )

    def may_be_ruined_by(self, voltage: float) -> bool:
        """Whether the type is unknown, and `voltage` is too high for one of the two."""
        return self.rated is None and voltage > FULL_TWO_CELL_PACK + READING_ERROR


def ratings_of(memories: Sequence[bytes]) -> list[Rating]:
    """The rating of each servo on one supply, from its registers."""
    types = [_rated_voltage(memory) for memory in memories]
    is_12v_robot = HIGH_TYPE in types and LOW_TYPE not in types
    ratings = []
    for memory, rated in zip(memories, types, strict=True):
        highest = limit = reg.MAX_VOLTAGE_LIMIT.get(memory) / 10
        if rated == LOW_TYPE:  # A full two-cell pack raises its voltage flag, yet is its ordinary supply.
            highest = max(limit, FULL_TWO_CELL_PACK + READING_ERROR)
        elif is_12v_robot and limit >= HIGH_TYPE:  # Likewise, a 12 V supply often gives 12.2 V.
            highest = max(limit, FULL_THREE_CELL_PACK + READING_ERROR)
        ratings.append(Rating(limit, rated, highest))
    return ratings


def read_ratings(bus: Bus, ids: Sequence[int]) -> list[Rating]:
    """`ratings_of` the servos with these IDs."""
    return ratings_of(bus.read_memory(ids, reg.MODEL_NUMBER, reg.MAX_VOLTAGE_LIMIT))


def shared_type(ratings: Sequence[Rating]) -> float | None:
    """7.4 or 12.0 if every servo is known to be of that type, and otherwise None."""
    types = {rating.rated for rating in ratings}
    return types.pop() if len(types) == 1 else None


def type_that_suits(voltage: float) -> float:
    """The rated voltage of the servos that such a supply is meant for."""
    return HIGH_TYPE if voltage >= WEAK_FOR_HIGH_TYPE else LOW_TYPE


def battery_cells(robot: Robot, ratings: Sequence[Rating], voltage: float) -> int | None:
    """How many lithium cells give `voltage` at rest, or None if it is taken for a mains supply."""
    types = {rating.rated for rating in ratings}
    # Only the 7.4 V type proves that a reading just over 8.4 V is a full two-cell pack's.
    most_from_two = FULL_TWO_CELL_PACK + (READING_ERROR if LOW_TYPE in types else 0.0)
    if robot.kind != "legged":  # No mains supply is sold between a full two-cell pack and 9 V.
        return 3 if HIGH_TYPE in types and most_from_two < voltage < WEAK_FOR_HIGH_TYPE else None
    if FIVE_VOLT_SUPPLY[0] <= voltage <= FIVE_VOLT_SUPPLY[1]:
        return None
    return 2 if voltage <= most_from_two else 3


def flat_battery(cells: int | None, voltage: float) -> str | None:
    """The cause and the cure if a pack of so many `cells` is flat at `voltage`."""
    if cells is None or voltage >= cells * FLAT_CELL:
        return None
    why_three = f" No two-cell pack gives over {FULL_TWO_CELL_PACK:g} V." if cells == 3 else ""
    return (
        f"the supply gives {voltage:.1f} V, and a pack of {cells} cells is flat below {cells * FLAT_CELL:.1f} V."
        f"{why_three}\nCharge the battery, or check the supply."
    )


def _rated_voltage(memory: bytes) -> float | None:
    limit = reg.MAX_VOLTAGE_LIMIT.get(memory) / 10
    if limit <= HIGHEST_LOW_TYPE_LIMIT:
        return LOW_TYPE
    is_made_only_for_12v = reg.MODELS.get(reg.MODEL_NUMBER.get(memory)) == "STS3250"
    return HIGH_TYPE if limit >= LOWEST_HIGH_TYPE_LIMIT or is_made_only_for_12v else None
