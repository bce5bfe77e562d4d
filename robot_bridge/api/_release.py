from pydantic import BaseModel, Field

from robot_bridge.api._ports import PortLike, connect
from robot_bridge.bus.limp import make_limp
from robot_bridge.errors import InputError
from robot_bridge.maintenance.scan import at_baud, other_bauds, scan
from robot_bridge.robot.description import Robot
from robot_bridge.types import Confirm, Progress, StrPath, no_progress


class Released(BaseModel):
    limp: list[int] = Field(description="The IDs of the servos that confirm it")
    unconfirmed: list[int] = Field(description="Servos that were told, but are silent or still on")


def release(
    port: PortLike = None,
    robot: StrPath | Robot | None = None,
    *,
    confirm: Confirm | None = None,
    progress: Progress = no_progress,
) -> Released:
    """Turn torque off in every servo on the wire, whatever its ID, baud rate or faults. The robot will drop."""
    with connect(port, robot) as connection:
        if confirm and not connection.virtual and not confirm("Every servo will go limp, so support the robot."):
            raise InputError("not confirmed, so nothing was done.\nRun it again when the robot is supported.")
        bus, expected = connection.driver, connection.known_robot.ids if connection.known_robot else ()
        make_limp(bus, ())  # At once; finding out who heard can wait.
        for baud in other_bauds(bus):
            with at_baud(bus, baud):
                make_limp(bus, ())
        limp, unconfirmed = set[int](), set[int]()
        for servo, baud in scan(bus, expected, progress):
            with at_baud(bus, baud):
                (unconfirmed if make_limp(bus, (servo,)) else limp).add(servo)
    return Released(limp=sorted(limp), unconfirmed=sorted(unconfirmed | (set(expected) - limp)))
