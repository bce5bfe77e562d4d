"""The person beside the robot: their consent, and the steps that need their hands."""

from robot_bridge.errors import InputError
from robot_bridge.maintenance.guide import Guide
from robot_bridge.robot.connection import Connection
from robot_bridge.types import Confirm


def require_consent(connection: Connection, confirm: Confirm | None, what: str) -> None:
    if confirm and not connection.virtual and not confirm(what):
        raise InputError("cancelled, so nothing was done.")


def hands_for(connection: Connection, guide: Guide | None) -> Guide:
    """Nobody can reach into a sim:// robot, so there an emulated owner stands in."""
    if guide:
        return guide
    if not connection.virtual:
        raise InputError("on a real robot this needs someone to move its joints.\nPass a `guide` that asks them.")
    from robot_bridge.emulator.hand_mover import EmulatedOwner

    return EmulatedOwner(connection.emulator)
