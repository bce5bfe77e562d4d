"""`doctor`: everything that can be learnt about a robot by reading from it."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress

from pydantic import BaseModel, Field

from robot_bridge.bus import registers as reg
from robot_bridge.bus.errors import NoReplyError
from robot_bridge.bus.frames import Status
from robot_bridge.bus.poller import Poller
from robot_bridge.calibration.lookup import find_calibration, sweep_in
from robot_bridge.calibration.model import CalibrationError
from robot_bridge.errors import BridgeError
from robot_bridge.maintenance import host
from robot_bridge.maintenance.calibration_findings import calibration_notes, check_pose
from robot_bridge.maintenance.findings import Finding, listed
from robot_bridge.maintenance.scan import USUAL_BAUD, echoes, scan
from robot_bridge.maintenance.sdk_scan import disagreements, sdk_scan
from robot_bridge.maintenance.servo_checks import check_servo
from robot_bridge.maintenance.survey import Servo, ServoReport, survey, sustainable_rate
from robot_bridge.maintenance.wiring_checks import check_wiring, shared_ids, silent_bus
from robot_bridge.robot import bno055
from robot_bridge.robot.connection import Connection
from robot_bridge.robot.description import BUILT_IN, Robot, load_robot
from robot_bridge.types import Progress, StrPath


class Diagnosis(BaseModel):
    port: str
    adapter: str | None = None
    robot: str | None = None
    findings: list[Finding] = Field(default_factory=list, description="Problems. A healthy robot has none")
    notes: list[str] = Field(default_factory=list, description="Worth knowing, but no problem")
    servos: list[ServoReport] = []
    max_rate_hz: float | None = Field(None, description="The highest control rate that this bus sustains")
    echo: bool = False
    sdk: dict[int, int] | None = Field(None, description="With --sdk: the model number that it finds at each ID")


def diagnose(connection: Connection, calibration: StrPath | None, sdk: bool, progress: Progress) -> Diagnosis:
    bus, robot = connection.driver, connection.known_robot
    servos = survey(bus, scan(bus, robot.ids if robot else (), progress), robot)
    if robot is None and (robot := _likeliest_robot(servos)):
        whole = {servo.id for servo in servos} >= set(robot.ids)
        servos = [servo.named_for(robot) for servo in servos] if whole else survey(bus, scan(bus, robot.ids), robot)
    result = Diagnosis(port=connection.name, robot=robot.name if robot else None, echo=echoes(bus))
    if servos:
        _examine(result, connection, servos, robot)
    else:
        result.findings.append(silent_bus(result.echo))
    usable = [servo for servo in servos if servo.address.baud == USUAL_BAUD]
    if robot and {servo.id for servo in usable} - set(shared_ids(servos, robot)) >= set(robot.ids):
        _examine_calibration(result, connection, usable, robot, calibration)
    if robot and robot.imu_site:
        _examine_imu(result, connection)
    result.findings += (clashes := list(host.check_sdk()))
    if sdk and not clashes:
        ours = {servo.id: servo[reg.MODEL_NUMBER] for servo in usable}
        result.sdk = sdk_scan(bus.transport, sorted({*ours, *(robot.ids if robot else [reg.ID.default])}))
        result.findings += disagreements(ours, result.sdk, result.echo)
    return result


def _likeliest_robot(servos: Sequence[Servo]) -> Robot | None:
    """A lone ID 1 is an arm's first joint if it holds a calibration, and otherwise could be any new servo."""
    ids = {servo.id for servo in servos}
    if ids == {reg.ID.default} and not sweep_in(servos[0].memory).is_swept:
        return None
    robot = max(map(load_robot, BUILT_IN), key=lambda robot: len(ids & set(robot.ids)))
    return robot if ids and 2 * len(ids & set(robot.ids)) >= len(ids) else None


def _examine(result: Diagnosis, connection: Connection, servos: Sequence[Servo], robot: Robot | None) -> None:
    result.servos = [servo.report() for servo in servos]
    result.findings += check_wiring(servos, robot)
    result.findings += [finding for servo in servos for finding in check_servo(servo, robot)]
    result.notes += _notes(servos, robot, result)
    if ids := [servo.id for servo in servos if servo.address.baud == USUAL_BAUD]:
        poller = Poller(connection.driver, ids)
        result.max_rate_hz = sustainable_rate(poller)
        if not poller.uses_sync_read and not shared_ids(servos, robot):
            message = (
                "sync reads fail although single reads work.\nrobot-bridge falls back to single reads, which are "
                "slower; LeRobot does not. Updating every servo to firmware 3.10 may cure it."
            )
            result.findings.append(Finding(servo=None, code="sync_read", message=message))


def _notes(servos: Sequence[Servo], robot: Robot | None, result: Diagnosis) -> Iterator[str]:
    if robot is None:
        yield "The IDs do not say which robot this is. To check for missing servos and calibration, add --robot."
    if result.echo:
        yield "The adapter echoes what it sends. robot-bridge allows for that; feetech-servo-sdk and LeRobot do not."
    faulted = {finding.servo for finding in result.findings if finding.code == "voltage"}
    if full := [servo.id for servo in servos if Status.VOLTAGE in servo.status and servo.id not in faulted]:
        yield f"A full two-cell pack raises the voltage flag of {listed(full)}. That is normal."
    settings = dict(zip(robot.ids, robot.settings, strict=True)) if robot and robot.kind == "arm" else {}
    ours = [(servo, settings[servo.id]) for servo in servos if servo.id in settings]
    if stiff := [servo.id for servo, usual in ours if servo[reg.P_GAIN] >= 2 * usual.p]:
        yield f"P is twice the usual or more on {listed(stiff)}, which can shake an arm at rest. run sets its own."
    if slow := [servo.id for servo, usual in ours if 0 < servo.acceleration_limit < usual.acceleration_limit / 2]:
        yield f"Acceleration is under half the usual on {listed(slow)}, so moves lag. run sets its own."


def _examine_calibration(
    result: Diagnosis, connection: Connection, servos: Sequence[Servo], robot: Robot, path: StrPath | None
) -> None:
    try:
        calibration = find_calibration(connection.driver, robot, path, connection.joint_offsets)
    except CalibrationError as error:
        result.findings += [Finding(servo=s, code=error.code, message=str(error)) for s in error.servos or [None]]
        return
    except NoReplyError as error:
        message = "fell silent during the check.\nLook for a loose plug, and for a supply that cuts out."
        result.findings += [Finding(servo=s, code="missing", message=f"ID {s} {message}") for s in error.ids]
        return
    result.findings += check_pose(calibration, servos)
    result.notes += calibration_notes(calibration)


def _examine_imu(result: Diagnosis, connection: Connection) -> None:
    """Only its identity is read, because starting it would change its mode."""
    try:
        i2c = connection.open_i2c()
    except BridgeError as error:
        result.notes.append(f"The IMU was not checked: {str(error).splitlines()[0]}")
        return
    with closing(i2c), suppress(OSError):
        if list(i2c.read_i2c_block_data(bno055.ADDRESS, bno055.CHIP_ID, 1)) == [bno055.BNO055_ID]:
            return
    result.findings.append(Finding(servo=None, code="imu", message=f"the IMU does not answer.\n{bno055.ADVICE}"))
