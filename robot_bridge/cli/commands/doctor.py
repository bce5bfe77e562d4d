"""The `doctor` command."""

from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from robot_bridge.bus.registers import MODELS
from robot_bridge.cli.next_step import NextStep, is_emulated, next_step
from robot_bridge.cli.options import Calibration, Json, Port, RobotName
from robot_bridge.cli.terminal import emit, progress_bar, table

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.api._doctor import DoctorResult
    from robot_bridge.maintenance.survey import ServoReport

STATE = "ID", "joint", "servo", "rated", "firmware", "supply", "temperature", "torque", "bad replies", "reply time"
SETTINGS = "ID", "P", "I", "D", "acceleration, rad/s²", "duty cap", "dead zone", "EEPROM", "alarms"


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
    given: dict[str, object] = {"port": port, "robot": robot, "calibration": calibration}
    if result.findings:
        then = next_step("once you have mended that, check again", "doctor", **given, sdk=sdk)
    elif result.role == "leader":
        then = next_step("unplug this arm, plug in the follower, and check that", "doctor")
    else:
        then = _measuring_step(result, given)
    emit(result, as_json, _show, then)
    if result.findings:
        raise Exit(1)


def _measuring_step(result: "DoctorResult", given: dict[str, object]) -> NextStep:
    if result.robot != "open-duck":
        return next_step("measure its servos", "identify", **given)
    if is_emulated(result.port) and "stand=" not in result.port:
        given = given | {"port": f"{result.port}{'&' if '?' in result.port else '?'}stand=1"}
    # The fit needs more memory than the Duck's own computer has.
    return next_step("hang it on a stand and record its servos", "identify", **given, record_only=True)


def _show(out: "Console", result: "DoctorResult") -> None:
    role = f": it looks like the {result.role}" if result.role in ("follower", "leader") else ""
    out.print(f"{result.robot or 'Bus'} on {result.adapter or result.port}{role}")
    if result.servos:
        out.print(table(STATE, map(_state, result.servos)))
        out.print(table(SETTINGS, map(_settings, result.servos)))
        out.print("P, I and D are the servo's gains. The duty cap is the most of its supply that it will use.")
    if result.max_rate_hz:
        out.print(f"The bus is fast enough for a policy at up to {result.max_rate_hz:.0f} Hz.")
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
    readings = f"{servo.voltage:.1f} V", f"{servo.temperature:.0f} °C", "on" if servo.powered else "off"
    link = f"{servo.error_rate:.0%}", f"{servo.round_trip_ms:.2f} ms"
    rated = f"{servo.rated_voltage:g} V" if servo.rated_voltage else "unknown"
    return (
        servo.id,
        servo.joint or "",
        MODELS.get(servo.model, f"unknown ({servo.model})"),
        rated,
        servo.firmware,
        *readings,
        *link,
    )


def _settings(servo: "ServoReport") -> tuple[object, ...]:
    limits = f"{servo.acceleration_limit:.1f}" if servo.acceleration_limit else "no limit", f"{servo.duty_cap / 10:g} %"
    lock = "locked" if servo.locked else "unlocked"
    return servo.id, servo.p, servo.i, servo.d, *limits, servo.dead_zone, lock, " ".join(servo.flags)
