"""Faults of a single servo: its supply, its health and its settings."""

from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple, Self

from robot_bridge.bus import registers as reg
from robot_bridge.bus.packets import Status
from robot_bridge.maintenance.findings import Problem, command_on
from robot_bridge.maintenance.survey import SurveyedServo, ratings_by_id
from robot_bridge.robot.description import Robot
from robot_bridge.robot.supply import (
    HIGH_TYPE,
    LABELS,
    LOW_TYPE,
    WEAK_FOR_HIGH_TYPE,
    Rating,
    battery_cells,
    flat_battery,
    shared_type,
    type_that_suits,
)

HOT = 60  # °C
STRAINING = 600  # Duty in 0.1 %. A 5 V arm needs up to 400 just to hold itself out.
LOW_PACK = 6.6  # Volts: two lithium cells that are nearly flat.
USUAL_LOW_TYPE_LIMIT = 8.0  # Volts.
MODES = {1: "velocity", 2: "PWM", 3: "step"}
PUT_BACK = "Put it back with Feetech's FD program."

Fault = tuple[str, str]
"""A code and a message."""


class SharedSupply(NamedTuple):
    """What is known of the supply that all servos on the wire share.

    Attributes:
        ratings: What each servo takes, by ID.
        shared_type: Their rated voltage, if it is known and the same for all.
        cells: The lithium cells that it is taken to have, or None for a mains supply.
    """

    ratings: dict[int, Rating]
    shared_type: float | None
    cells: int | None

    @classmethod
    def of(cls, servos: Sequence[SurveyedServo], robot: Robot | None) -> Self:
        """That of these servos."""
        by_id = ratings_by_id(servos)
        ratings, voltage = list(by_id.values()), median(servo.voltage for servo in servos)
        return cls(by_id, shared_type(ratings), battery_cells(robot, ratings, voltage) if robot else None)


def check_servo(servo: SurveyedServo, supply: SharedSupply, robot: Robot | None, port: str) -> Iterator[Problem]:
    """Every fault of one of the robot's servos."""
    if servo[reg.MODEL_NUMBER] not in reg.STS_MODELS:
        model = reg.MODELS.get(servo[reg.MODEL_NUMBER], f"model {servo[reg.MODEL_NUMBER]}")
        faults = [("model", f"it is a {model}, whose registers differ.\nOnly the STS3215 and STS3250 are supported.")]
    else:
        faults = [
            *_supply(servo, supply, robot),
            *_health(servo, command_on(port, robot, "release")),
            *_modes(servo, command_on(port, robot, "calibrate")),
            *_settings(servo),
            *_walking(servo, supply.ratings[servo.id], robot),
        ]
    for code, message in faults:
        yield Problem(servo=servo.id, code=code, message=f"{servo}: {message}")


def check_bystander(servo: SurveyedServo, rating: Rating) -> Iterator[Problem]:
    """Another machine's servo has its own settings, but shares the robot's supply."""
    if servo[reg.MODEL_NUMBER] in reg.STS_MODELS and (fault := rating.fault(servo.voltage)):
        yield Problem(servo=servo.id, code="voltage", message=f"{servo}: {fault}")


def _supply(servo: SurveyedServo, supply: SharedSupply, robot: Robot | None) -> Iterator[Fault]:
    rating, voltage, least = supply.ratings[servo.id], servo.voltage, servo[reg.MIN_VOLTAGE_LIMIT] / 10
    is_just_over = USUAL_LOW_TYPE_LIMIT <= rating.limit < voltage <= rating.highest
    flag_is_harmless = is_just_over and not servo[reg.UNLOADING_CONDITION] & Status.VOLTAGE
    if fault := rating.fault(voltage):
        yield "voltage", fault
    elif Status.VOLTAGE in servo.status and not flag_is_harmless:
        cause = f"its voltage flag is up at {voltage:.1f} V; its limits are {least:g} to {rating.limit:g} V"
        cure = f"Use a supply that suits its label: {LABELS}. Feetech's FD program resets limits that were changed."
        yield "voltage", f"{cause}.\n{cure}"
    elif supply.cells == 3 and (fault := flat_battery(supply.cells, voltage)):
        yield "voltage", fault
    elif rating.rated == HIGH_TYPE and voltage < WEAK_FOR_HIGH_TYPE:
        cure = "Use a 12 V supply for 12 V servos, or fit the 7.4 V type."
        if supply.shared_type != HIGH_TYPE:
            cure = f"Do not raise the supply while any servo on it may be the 7.4 V type. Check the labels: {LABELS}."
        yield "voltage", f"it is a 12 V servo on {voltage:.1f} V, so it is weak and slow.\n{cure}"
    elif robot and robot.kind == "legged" and voltage < LOW_PACK:
        cure = "Charge the battery. Speed and torque fall with the voltage, and the gait needs both."
        yield "voltage", f"the supply gives only {voltage:.1f} V of the usual {robot.supply_voltage:g} V.\n{cure}"


def _health(servo: SurveyedServo, release_command: str) -> Iterator[Fault]:
    release = f"Support the robot and run: {release_command}"
    temperature, duty = servo[reg.PRESENT_TEMPERATURE], abs(servo[reg.PRESENT_LOAD])
    if temperature >= HOT or Status.TEMPERATURE in servo.status:
        limit = servo[reg.MAX_TEMPERATURE_LIMIT]
        yield "overheat", f"it is at {temperature} °C, and cuts out above {limit} °C.\nLet it cool. {release}"
    if tripped := servo.status & (Status.OVERLOAD | Status.CURRENT):
        protection = "overload" if Status.OVERLOAD in tripped else "over-current"
        yield "overload", f"its {protection} protection has tripped.\nClear what blocks the joint. {release}"
    elif servo[reg.TORQUE_ENABLE] == 1 and duty >= STRAINING and servo[reg.PRESENT_VELOCITY] == 0:
        cause = f"it is pushing at {duty / 10:.0f} % duty without moving, and will overheat"
        yield "overload", f"{cause}.\nClear what blocks the joint. {release}"
    if Status.ENCODER in servo.status:
        yield "encoder", "it cannot read its angle sensor.\nSwitch off and on. If the flag stays, replace the servo."


def _modes(servo: SurveyedServo, calibrate_command: str) -> Iterator[Fault]:
    """What `calibrate` puts right."""
    position = servo[reg.PRESENT_POSITION]
    if servo[reg.PHASE] & reg.MULTI_TURN_BIT or not 0 <= position < reg.COUNTS_PER_TURN:
        cause = f"multi-turn feedback is on, so its position ({position}) can leave 0-4095"
        yield "multi_turn", f"{cause}.\nTo turn it off, run: {calibrate_command}"
    if mode := servo[reg.OPERATING_MODE]:
        cause = f"it is in {MODES.get(mode, 'an unknown')} mode, not position mode"
        yield "settings", f"{cause}.\nTo set position mode, run: {calibrate_command}"


def _settings(servo: SurveyedServo) -> Iterator[Fault]:
    """Settings with which a sound servo does not follow its goals."""
    phase = servo[reg.PHASE]
    phase_cure = (
        "robot-bridge allows for that, but LeRobot does not. "
        f"Set Phase (register 18) to {reg.PHASE.default} with Feetech's FD program."
    )
    if reg.runs_away(servo.memory):
        yield "settings", f"its Phase of {phase} reverses the drive or the encoder, so it may run away.\n{PUT_BACK}"
    if not phase & reg.ZERO_IS_FULL_SPEED_BIT:
        cause = f"with its Phase of {phase}, a Goal_Velocity of 0 means stand still, so goals alone do not move it"
        yield "settings", f"{cause}.\n{phase_cure}"
    if not phase & reg.FINE_SPEED_BIT:
        yield "settings", f"with its Phase of {phase}, its speeds are in steps of 50 counts/s.\n{phase_cure}"
    if (resolution := servo[reg.ANGULAR_RESOLUTION]) != 1:
        yield "settings", f"its Angular_Resolution is {resolution}, not 1, which scales its positions.\n{PUT_BACK}"
    if not servo[reg.P_GAIN]:
        yield "settings", f"its P_Coefficient is 0, so it holds no position until a program sets it.\n{PUT_BACK}"
    if not servo[reg.MAX_TORQUE_LIMIT]:
        yield "settings", f"its Max_Torque_Limit is 0, so it cannot move.\n{PUT_BACK}"
    elif not servo[reg.TORQUE_LIMIT]:
        yield "settings", "a program left its Torque_Limit at 0, so it cannot move.\nSwitch the servos off and on."


def _walking(servo: SurveyedServo, rating: Rating, robot: Robot | None) -> Iterator[Fault]:
    """What makes a gait fail although every servo is sound."""
    if robot is None or robot.kind != "legged" or servo.id not in robot.ids:
        return
    wanted = robot.settings[robot.ids.index(servo.id)].acceleration_limit
    if 0 < servo.acceleration_limit < (wanted or float("inf")):
        cause = f"acceleration is limited to {servo.acceleration_limit:.0f} rad/s², too low to walk"
        cure = "robot-bridge lifts it while it runs. Other runtimes need Maximum_Acceleration (register 85) saved as 0."
        yield "acceleration", f"{cause}.\n{cure}"
    if rating.rated == HIGH_TYPE and type_that_suits(robot.supply_voltage) == LOW_TYPE:
        cure = "Published policies assume the 7.4 V type. Measure the robot with identify, and evaluate yours on it."
        yield "servo_type", f"it is a 12 V servo, and the {robot.title} is designed for 7.4 V ones.\n{cure}"
