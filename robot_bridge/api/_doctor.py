from pathlib import Path

from robot_bridge.api._ports import PortLike, connect
from robot_bridge.bus.adapters import find_adapters
from robot_bridge.bus.errors import PortError
from robot_bridge.maintenance import host
from robot_bridge.maintenance.diagnosis import Diagnosis, diagnose
from robot_bridge.maintenance.findings import Finding
from robot_bridge.robot.description import Robot
from robot_bridge.types import Progress, StrPath, no_progress


def doctor(
    port: PortLike = None,
    robot: StrPath | Robot | None = None,
    *,
    calibration: StrPath | None = None,
    sdk: bool = False,
    progress: Progress = no_progress,
) -> Diagnosis:
    """Name each fault's servo, cause and cure. It only reads, so nothing moves and no setting changes.

    `calibration` is a file to hold against the robot. `sdk` repeats the scan through feetech-servo-sdk.
    """
    try:
        connection = connect(port, robot)
    except PortError as error:
        if error.code in ("permission", "busy"):
            return Diagnosis(port=error.port, findings=[Finding(servo=None, code=error.code, message=str(error))])
        reason = host.why_no_port()
        raise PortError(f"{error}\n{reason}" if reason else str(error), error.code) from None
    with connection:
        result = diagnose(connection, calibration, sdk, progress)
    if connection.simulation is None:
        _add_host(result)
    return result


def _add_host(result: Diagnosis) -> None:
    device = Path(result.port).resolve()
    result.adapter = next((str(a) for a in find_adapters() if Path(a.device).resolve() == device), None)
    result.findings += host.check_port(result.port)
    if host.modem_manager_may_probe(result.port):
        result.notes.append(
            "ModemManager is running, and may disturb this port for 20 s after it is plugged in. "
            "To keep it away, run: robot-bridge udev --install"
        )
