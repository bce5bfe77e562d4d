"""Whether a supply suits a servo. Its Max_Voltage_Limit is the only sign of its type: 8 V or 14 V."""

FULL_TWO_CELL_PACK = 8.4
READING_ERROR = 0.3
LOWEST = 4.3  # Even a 5 V kit stays above this at rest, and the servo resets near 4 V.


def rated_voltage(limit: float) -> float:
    """The type of a servo whose Max_Voltage_Limit is `limit` volts."""
    return 7.4 if limit < 10 else 12.0


def highest_voltage(limit: float) -> float:
    """A full two-cell pack raises a 7.4 V servo's flag, yet is its ordinary supply."""
    return max(limit, FULL_TWO_CELL_PACK + READING_ERROR)


def supply_fault(voltage: float, limit: float) -> str | None:
    """What is wrong with `voltage` at rest, and the cure; None if torque may go on."""
    if voltage > highest_voltage(limit):
        fitting = "5 to 8.4 V" if rated_voltage(limit) < 12 else "12 V"
        return (
            f"the supply gives {voltage:.1f} V, over the {limit:.1f} V limit of this {rated_voltage(limit):g} V type.\n"
            f"Switch off now. Measure the supply, whatever its label says, and use {fitting}."
        )
    if voltage < LOWEST:
        return (
            f"the supply gives only {voltage:.1f} V.\n"
            "Plug in the servos' own supply, since USB does not power them, or charge the battery."
        )
    return None
