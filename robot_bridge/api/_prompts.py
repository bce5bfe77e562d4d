"""Who does the steps that need a pair of hands."""

from robot_bridge.errors import InputError
from robot_bridge.maintenance.guide import Guide
from robot_bridge.robot.connection import Connection


def hands_for(connection: Connection, guide: Guide | None) -> Guide:
    """Nobody can reach into a sim:// robot, so there an emulated owner stands in."""
    if guide:
        return guide
    if connection.emulator is None:
        raise InputError("on a real robot this needs someone to move its joints.\nPass a `guide` that asks them.")
    from robot_bridge.emulator.hand_mover import EmulatedOwner

    return EmulatedOwner(connection.emulator)
