"""The `doctor` command."""

from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from robot_bridge.bus.registers import MODELS
from robot_bridge.cli.options import Calibration, Json, Port, RobotName
from robot_bridge.cli.terminal import emit, progress_bar, table

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.api._doctor import DoctorResult
    from robot_bridge.maintenance.survey import ServoReport

STATE = "ID", "joint", "model", "type", "firmware", "V", "°C", "torque", "bad replies", "reply ms"
SETTINGS = "ID", "P", "I", "D", "acceleration rad/s²", "duty cap", "dead zone", "EEPROM", "flags"


def doctor(
    port: Port = None,
    robot: RobotName = None,
    calibration: Calibration = None,
    sdk: Annotated[bool, Option("--sdk", help="Repeat the scan through feetech-servo-sdk.")] = False,
    as_json: Json = False,
) -> None:
    """Find faults in cables, IDs, supply and calibration, without moving or changing anything."""
    from robot_bridge import api

    with progress_bar() as progress:
        result = api.doctor(port, robot, calibration=calibration, sdk=sdk, progress=progress)
    emit(result, as_json, _show)
    if result.findings:
        raise Exit(1)


def _show(out: "Console", result: "DoctorResult") -> None:
    role = f": it looks like the {result.role}" if result.role in ("follower", "leader") else ""
    out.print(f"{result.robot or 'Bus'} on {result.adapter or result.port}{role}")
    if result.servos:
        out.print(table(STATE, map(_state, result.servos)), table(SETTINGS, map(_settings, result.servos)))
    if result.max_rate_hz:
        out.print(f"The bus sustains up to {result.max_rate_hz:.0f} Hz.")
    if result.sdk is not None:
        out.print(f"feetech-servo-sdk finds IDs: {', '.join(map(str, result.sdk)) or 'none'}.")
    for note in result.notes:
        out.print(f"note: {note}")
    causes: dict[tuple[str, str], list[str]] = {}  # By code and cure, so that each cure is given once.
    for problem in result.findings:
        cause, _, cure = problem.message.partition("\n")
        causes.setdefault((problem.code, cure), []).append(cause)
    for (code, cure), group in causes.items():
        out.print()
        for cause in dict.fromkeys(group):
            out.print(f"{code}: {cause}", style="bold")
        out.print(cure)
    if not result.findings:
        out.print("No problems found.", style="green")


def _state(servo: "ServoReport") -> tuple[object, ...]:
    readings = f"{servo.voltage:.1f}", f"{servo.temperature:.0f}", "on" if servo.powered else "off"
    link = f"{servo.error_rate:.0%}", f"{servo.round_trip_ms:.2f}"
    rated = f"{servo.rated_voltage:g} V" if servo.rated_voltage else "unknown"
    return servo.id, servo.joint or "", MODELS.get(servo.model, servo.model), rated, servo.firmware, *readings, *link


def _settings(servo: "ServoReport") -> tuple[object, ...]:
    limits = f"{servo.acceleration_limit:.1f}" if servo.acceleration_limit else "no limit", f"{servo.duty_cap / 10:g} %"
    lock = "locked" if servo.locked else "unlocked"
    return servo.id, servo.p, servo.i, servo.d, *limits, servo.dead_zone, lock, " ".join(servo.flags)
