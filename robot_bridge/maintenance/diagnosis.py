"""`doctor`: everything that can be learnt about a robot by reading from it."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress

from pydantic import BaseModel, Field

from robot_bridge.bus import registers as reg
from robot_bridge.bus.errors import NoReplyError
from robot_bridge.bus.packets import Status
from robot_bridge.bus.poller import Poller
from robot_bridge.calibration.files import unsupported_imu
from robot_bridge.calibration.lookup import find_calibration, sweep_in
from robot_bridge.calibration.model import CalibrationError
from robot_bridge.errors import BridgeError, InputError
from robot_bridge.maintenance import host
from robot_bridge.maintenance.calibration_findings import calibration_notes, check_pose
from robot_bridge.maintenance.findings import Problem, listed
from robot_bridge.maintenance.scan import USUAL_BAUD, echoes, scan
from robot_bridge.maintenance.sdk_scan import disagreements, sdk_scan
from robot_bridge.maintenance.servo_checks import SharedSupply, check_bystander, check_servo
from robot_bridge.maintenance.survey import ServoReport, SurveyedServo, survey, sustainable_rate
from robot_bridge.maintenance.wiring_checks import bystanders, check_wiring, shared_ids, silent_bus
from robot_bridge.robot import bno055
from robot_bridge.robot.connection import Connection
from robot_bridge.robot.description import RECOGNISED, Robot, load_robot
from robot_bridge.robot.leader import LEADER_EVIDENCE, Role, leader_doubt, role_of
from robot_bridge.robot.model_check import check_model
from robot_bridge.robot.supply import LABELS, LOW_TYPE
from robot_bridge.types import Progress, StrPath


class DoctorResult(BaseModel):
    """What `doctor` found on a port."""

    port: str
    adapter: str | None = Field(default=None, description="The USB adapter's device, chip and serial number")
    robot: str | None = Field(default=None, description="The robot's name, or null if the servos do not say")
    role: Role | None = Field(default=None, description="Which of a kit's two arms this looks like")
    findings: list[Problem] = Field(default_factory=list, description="Problems. A healthy robot has none")
    notes: list[str] = Field(default_factory=list, description="Worth knowing, but no problem")
    servos: list[ServoReport] = Field([], description="Each servo that answered")
    max_rate_hz: float | None = Field(None, description="The highest control rate that this bus sustains")
    echo: bool = Field(False, description="Whether the adapter sends our own packets back")
    sdk: dict[int, int] | None = Field(None, description="The model number that feetech-servo-sdk finds at each ID")


def diagnose(connection: Connection, calibration: StrPath | None, sdk: bool, progress: Progress) -> DoctorResult:
    """Examine the robot on `connection`, without writing to it. The arguments are `doctor`'s."""
    bus, robot = connection.driver, connection.known_robot
    servos = survey(bus, scan(bus, robot.ids if robot else (), progress), robot)
    if robot is None and (robot := _likeliest_robot(servos)):
        whole = {servo.id for servo in servos} >= set(robot.ids)
        servos = [servo.named_for(robot) for servo in servos] if whole else survey(bus, scan(bus, robot.ids), robot)
    result = DoctorResult(port=connection.name, robot=robot.name if robot else None, echo=echoes(bus))
    if result.robot == "so101" and not connection.known_robot:
        result.notes.append('These IDs are taken for an SO-101. If the arm is an SO-100, add `robot="so100"`.')
    if robot:
        result.findings += _description_problems(robot)
    if servos:
        _examine(result, connection, servos, robot)
    else:
        result.findings.append(silent_bus(result.echo))
    usable = [servo for servo in servos if servo.address.baud == USUAL_BAUD]
    if robot and {servo.id for servo in usable} - set(shared_ids(servos, robot)) >= set(robot.ids):
        _examine_role(result, usable, robot)
        _examine_calibration(result, connection, usable, robot, calibration)
    if robot and robot.imu_site:
        _examine_imu(result, connection, robot)
    clashes = list(host.check_sdk())
    result.findings += clashes
    if sdk and not clashes:
        ours = {servo.id: servo[reg.MODEL_NUMBER] for servo in usable}
        result.sdk = sdk_scan(bus.transport, sorted({*ours, *(robot.ids if robot else [reg.ID.default])}))
        result.findings += disagreements(ours, result.sdk, result.echo)
    return result


def _likeliest_robot(servos: Sequence[SurveyedServo]) -> Robot | None:
    """A lone ID 1 is an arm's first joint if it holds a calibration, and otherwise could be any new servo."""
    ids = {servo.id for servo in servos}
    if ids == {reg.ID.default} and not sweep_in(servos[0].memory).is_swept:
        return None
    robot = max(map(load_robot, RECOGNISED), key=lambda robot: len(ids & set(robot.ids)))
    return robot if ids and 2 * len(ids & set(robot.ids)) >= len(ids) else None


def _description_problems(robot: Robot) -> Iterator[Problem]:
    try:
        check_model(robot)
    except InputError as error:
        yield Problem(servo=None, code="description", message=str(error))


def _examine(
    result: DoctorResult, connection: Connection, servos: Sequence[SurveyedServo], robot: Robot | None
) -> None:
    supply, others = SharedSupply.of(servos, robot), bystanders(servos, robot)
    own = [servo for servo in servos if servo not in others]
    result.servos = [servo.report(supply.ratings[servo.id]) for servo in servos]
    result.findings += check_wiring(own or servos, robot, result.port)
    result.findings += [problem for servo in own for problem in check_servo(servo, supply, robot, result.port)]
    result.findings += [problem for servo in others for problem in check_bystander(servo, supply.ratings[servo.id])]
    result.notes += _bus_notes(result, others)
    result.notes += _supply_notes(result, servos, supply)
    result.notes += _settings_notes(own, robot)
    if ids := [servo.id for servo in own if servo.address.baud == USUAL_BAUD]:
        poller = Poller(connection.driver, ids)
        result.max_rate_hz = sustainable_rate(poller)
        if not poller.uses_sync_read and not shared_ids(servos, robot):
            message = (
                "sync reads fail although single reads work.\nrobot-bridge falls back to single reads, which are "
                "slower; LeRobot does not. Updating every servo to firmware 3.10 may cure it."
            )
            result.findings.append(Problem(servo=None, code="sync_read", message=message))


def _bus_notes(result: DoctorResult, others: Sequence[SurveyedServo]) -> Iterator[str]:
    if result.robot is None:
        yield "The IDs do not say which robot this is. To check for missing servos and calibration, give `robot`."
    if result.echo:
        yield "The adapter echoes what it sends. robot-bridge allows for that; feetech-servo-sdk does not."
    if wheels := [servo.id for servo in others if servo[reg.OPERATING_MODE]]:
        yield f"Also on the wire, and left alone: {listed(wheels)}, in a mode for wheels, as on a LeKiwi."
    if spare := [servo.id for servo in others if not servo[reg.OPERATING_MODE]]:
        yield f"Also on the wire, and left alone: {listed(spare)}, which this robot does not use."


def _supply_notes(result: DoctorResult, servos: Sequence[SurveyedServo], supply: SharedSupply) -> Iterator[str]:
    faulted = {problem.servo for problem in result.findings if problem.code == "voltage"}
    flagged = {servo.id for servo in servos if Status.VOLTAGE in servo.status and servo.id not in faulted}
    if full := {servo for servo in flagged if supply.ratings[servo].rated == LOW_TYPE}:
        yield f"A full two-cell pack raises the voltage flag of {listed(full)}. That is normal."
    if tight := flagged - full:
        yield (
            f"The supply is just over the voltage limit of {listed(tight)}, which raises the voltage flag. "
            "robot-bridge runs with it, but LeRobot reports a flagged servo as missing."
        )
    if unknown := [servo for servo in servos if supply.ratings[servo.id].rated is None]:
        at_risk = any(supply.ratings[servo.id].may_be_ruined_by(servo.voltage) for servo in unknown)
        advice = "This supply would ruin the 7.4 V type, so check" if at_risk else "Before changing the supply, check"
        yield (
            f"The type of {listed(servo.id for servo in unknown)} is unknown, since that voltage limit occurs on both. "
            f"{advice} the label: {LABELS}."
        )


def _settings_notes(servos: Sequence[SurveyedServo], robot: Robot | None) -> Iterator[str]:
    if short := [servo.id for servo in servos if not reg.MAXIMUM_ACCELERATION.is_in(servo.memory)]:
        yield f"The register table of {listed(short)} is short, so a cap on acceleration can be neither read nor set."
    settings = dict(zip(robot.ids, robot.settings, strict=True)) if robot and robot.kind == "arm" else {}
    ours = [(servo, settings[servo.id]) for servo in servos if servo.id in settings]
    if stiff := [servo.id for servo, usual in ours if servo[reg.P_GAIN] >= 2 * usual.p]:
        yield f"P is twice the usual or more on {listed(stiff)}, which can shake an arm at rest. run sets its own."
    if slow := [servo.id for servo, usual in ours if 0 < servo.acceleration_limit < usual.acceleration_limit / 2]:
        yield f"Acceleration is under half the usual on {listed(slow)}, so moves lag. run sets its own."


def _examine_role(result: DoctorResult, servos: Sequence[SurveyedServo], robot: Robot) -> None:
    """A leader is no fault: it is only the wrong arm to drive."""
    memories = {servo.id: servo.memory for servo in servos}
    result.role = role_of(robot, [memories[servo] for servo in robot.ids])
    if result.role is Role.LEADER:
        result.notes.append(f"This looks like the leader arm: {LEADER_EVIDENCE}. Commands that move refuse it.")
    if result.role is Role.UNKNOWN:
        result.notes.append(leader_doubt(robot))


def _examine_calibration(
    result: DoctorResult, connection: Connection, servos: Sequence[SurveyedServo], robot: Robot, path: StrPath | None
) -> None:
    try:
        calibration = find_calibration(connection.driver, robot, path, connection.joint_offsets)
    except CalibrationError as error:
        result.findings += [Problem(servo=s, code=error.code, message=str(error)) for s in error.servos or [None]]
        return
    except NoReplyError as error:
        message = "fell silent during the check.\nLook for a loose plug, and for a supply that cuts out."
        result.findings += [Problem(servo=s, code="missing", message=f"ID {s} {message}") for s in error.ids]
        return
    result.findings += check_pose(calibration, servos, result.port)
    imu_fault = unsupported_imu(calibration.duck, calibration.source) if calibration.duck else None
    if imu_fault:
        result.findings.append(Problem(servo=None, code="imu", message=imu_fault))
    result.notes += [note for note in calibration_notes(calibration) if note != imu_fault]


def _examine_imu(result: DoctorResult, connection: Connection, robot: Robot) -> None:
    """Only its identity is read, because starting it would change its mode."""
    try:
        i2c = connection.open_i2c()
    except BridgeError as error:
        result.notes.append(f"The IMU was not checked: {str(error).splitlines()[0]}")
        return
    with closing(i2c), suppress(OSError):
        if list(i2c.read_i2c_block_data(robot.imu_address, bno055.CHIP_ID, 1)) == [bno055.BNO055_ID]:
            return
    result.findings.append(Problem(servo=None, code="imu", message=f"the IMU does not answer.\n{bno055.ADVICE}"))
