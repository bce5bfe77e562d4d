"""`release`: turn every servo's torque off."""

from contextlib import suppress

from pydantic import BaseModel, Field

from robot_bridge.api._ports import PortLike, connect
from robot_bridge.bus.torque_off import make_all_limp, make_limp
from robot_bridge.errors import BridgeError
from robot_bridge.maintenance.scan import at_baud, other_bauds, scan
from robot_bridge.robot.description import Robot
from robot_bridge.runtime.consent import require_consent
from robot_bridge.runtime.session_registers import lift_passing_caps
from robot_bridge.types import Confirm, Progress, StrPath, no_progress


class ReleaseResult(BaseModel):
    """Which servos `release` made limp."""

    port: str = Field(exclude=True)
    limp: list[int] = Field(description="The IDs of the servos that confirm it")
    unconfirmed: list[int] = Field(description="Servos that were told, but are silent or still on")


def release(
    port: PortLike = None,
    robot: StrPath | Robot | None = None,
    *,
    confirm: Confirm | None = None,
    progress: Progress = no_progress,
) -> ReleaseResult:
    """Turn torque off in every servo on the wire, whatever its ID, baud rate or faults. The robot will drop.

    Args:
        port: A serial port or a sim:// URL. The default is the one attached adapter.
        robot: A built-in robot's name or a TOML file. The default is the robot whose IDs answer.
        confirm: Asked first, on a real robot.
        progress: Told how far a long search has got.
    """
    with connect(port, robot) as connection:
        require_consent(connection, confirm, f"Every servo on {connection.name} will go limp, so support the robot.")
        bus = connection.driver
        make_all_limp(bus)  # At once; finding out who heard can wait.
        for baud in other_bauds(bus):
            with at_baud(bus, baud):
                make_all_limp(bus)
        expected: tuple[int, ...] = ()
        with suppress(BridgeError):
            expected = connection.robot.ids
        limp, unconfirmed = set[int](), set[int]()
        for servo, baud in scan(bus, expected, progress):
            with at_baud(bus, baud):
                if make_limp(bus, [servo]):
                    unconfirmed.add(servo)
                else:
                    limp.add(servo)
                    with suppress(BridgeError):
                        lift_passing_caps(bus, servo, *bus.read_tables([servo]))
    return ReleaseResult(
        port=connection.name, limp=sorted(limp), unconfirmed=sorted(unconfirmed | (set(expected) - limp))
    )
