from contextlib import suppress

from pydantic import BaseModel, Field

from robot_bridge.api._ports import PortLike, connect
from robot_bridge.api._prompts import require_consent
from robot_bridge.bus.torque_off import make_limp
from robot_bridge.errors import BridgeError
from robot_bridge.maintenance.scan import at_baud, other_bauds, scan
from robot_bridge.robot.description import Robot
from robot_bridge.types import Confirm, Progress, StrPath, no_progress


class ReleaseResult(BaseModel):
    limp: list[int] = Field(description="The IDs of the servos that confirm it")
    unconfirmed: list[int] = Field(description="Servos that were told, but are silent or still on")


def release(
    port: PortLike = None,
    robot: StrPath | Robot | None = None,
    *,
    confirm: Confirm | None = None,
    progress: Progress = no_progress,
) -> ReleaseResult:
    """Turn torque off in every servo on the wire, whatever its ID, baud rate or faults. The robot will drop."""
    with connect(port, robot) as connection:
        require_consent(connection, confirm, "Every servo will go limp, so support the robot.")
        bus = connection.driver
        make_limp(bus, ())  # At once; finding out who heard can wait.
        for baud in other_bauds(bus):
            with at_baud(bus, baud):
                make_limp(bus, ())
        expected: tuple[int, ...] = ()
        with suppress(BridgeError):
            expected = connection.robot.ids
        limp, unconfirmed = set[int](), set[int]()
        for servo, baud in scan(bus, expected, progress):
            with at_baud(bus, baud):
                (unconfirmed if make_limp(bus, (servo,)) else limp).add(servo)
    return ReleaseResult(limp=sorted(limp), unconfirmed=sorted(unconfirmed | (set(expected) - limp)))
