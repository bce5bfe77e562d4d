"""`doctor`: find what is wrong with a robot by reading from it."""

from robot_bridge.api._ports import PortLike, connect
from robot_bridge.bus.adapters import adapter_on
from robot_bridge.bus.errors import PortError
from robot_bridge.maintenance import host
from robot_bridge.maintenance.diagnosis import DoctorResult, diagnose
from robot_bridge.maintenance.findings import Problem
from robot_bridge.robot.description import Robot
from robot_bridge.types import Progress, StrPath, no_progress

__all__ = ["DoctorResult", "doctor"]


def doctor(
    port: PortLike = None,
    robot: StrPath | Robot | None = None,
    *,
    calibration: StrPath | None = None,
    sdk: bool = False,
    progress: Progress = no_progress,
) -> DoctorResult:
    """Name each fault's servo, cause and cure. It only reads, so nothing moves and no setting changes.

    Args:
        port: A serial port or a sim:// URL. The default is the one attached adapter.
        robot: A built-in robot's name or a TOML file. The default is the robot whose IDs answer.
        calibration: A LeRobot file or a duck_config.json to hold against the robot.
        sdk: Repeat the scan through feetech-servo-sdk.
        progress: Told how far a long search has got.
    """
    try:
        connection = connect(port, robot)
    except PortError as error:
        if error.code in ("permission", "busy"):
            return DoctorResult(port=error.port, findings=[Problem(servo=None, code=error.code, message=str(error))])
        reason = host.why_no_port()
        raise PortError(f"{error}\n{reason}" if reason else str(error), error.code) from None
    with connection:
        result = diagnose(connection, calibration, sdk, progress)
    if connection.simulation is None:
        _add_host(result)
    return result


def _add_host(result: DoctorResult) -> None:
    adapter = adapter_on(result.port)
    result.adapter = str(adapter) if adapter else None
    result.findings += host.check_port(result.port)
    if host.modem_manager_may_probe(result.port):
        result.notes.append(
            "ModemManager is running, and may disturb this port for 20 s after it is plugged in. "
            "To keep it away, run: robot-bridge udev --install"
        )
