"""Faults of a single servo: its supply, its health and its settings."""

from collections.abc import Iterator

from robot_bridge.bus import registers as reg
from robot_bridge.bus.frames import Status
from robot_bridge.maintenance.findings import Finding
from robot_bridge.maintenance.survey import Servo
from robot_bridge.robot.description import Robot
from robot_bridge.robot.supply import rated_voltage, supply_fault

HOT = 60  # °C
STRAINING = 600  # Duty in 0.1 %. A 5 V arm needs up to 400 just to hold itself out.
LOW_PACK = 6.6  # Volts: two lithium cells that are nearly flat.
WEAK_12V = 9.0
MODES = {1: "velocity", 2: "PWM", 3: "step"}

Fault = tuple[str, str]
"""A code and a message."""


def check_servo(servo: Servo, robot: Robot | None) -> Iterator[Finding]:
    if servo[reg.MODEL_NUMBER] not in reg.STS_MODELS:
        model = reg.MODELS.get(servo[reg.MODEL_NUMBER], f"model {servo[reg.MODEL_NUMBER]}")
        faults = [("model", f"it is a {model}, whose registers differ.\nOnly the STS3215 and STS3250 are supported.")]
    else:
        faults = [*_supply(servo, robot), *_health(servo), *_settings(servo), *_walking(servo, robot)]
    for code, message in faults:
        yield Finding(servo=servo.id, code=code, message=f"{servo}: {message}")


def _supply(servo: Servo, robot: Robot | None) -> Iterator[Fault]:
    voltage, limit, least = servo.voltage, servo.voltage_limit, servo[reg.MIN_VOLTAGE_LIMIT] / 10
    flagged = Status.VOLTAGE in servo.status
    full_pack = 8 <= limit < voltage and not servo[reg.UNLOADING_CONDITION] & Status.VOLTAGE
    if fault := supply_fault(voltage, limit):
        yield "voltage", fault
    elif flagged and not full_pack:
        cure = "Use a supply within those limits. If they were changed by mistake, Feetech's FD program resets them."
        yield "voltage", f"its voltage flag is up at {voltage:.1f} V; its limits are {least:g} to {limit:g} V.\n{cure}"
    elif rated_voltage(limit) == 12 and voltage < WEAK_12V:
        cure = "Use a 12 V supply for 12 V servos, or fit the 7.4 V type."
        yield "voltage", f"it is a 12 V servo on {voltage:.1f} V, so it is weak and slow.\n{cure}"
    elif robot and robot.kind == "legged" and voltage < LOW_PACK:
        cure = "Charge the battery. Speed and torque fall with the voltage, and the gait needs both."
        yield "voltage", f"the supply gives only {voltage:.1f} V of the usual {robot.supply_voltage:g} V.\n{cure}"


def _health(servo: Servo) -> Iterator[Fault]:
    release = "Support the robot and run: robot-bridge release"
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


def _settings(servo: Servo) -> Iterator[Fault]:
    position, phase = servo[reg.PRESENT_POSITION], servo[reg.PHASE]
    if phase & reg.MULTI_TURN_BIT or not 0 <= position < reg.COUNTS_PER_TURN:
        cure = "Run: robot-bridge calibrate, which turns it off."
        yield "multi_turn", f"multi-turn feedback is on, so its position ({position}) can leave 0-4095.\n{cure}"
    if mode := servo[reg.OPERATING_MODE]:
        cure = "Run: robot-bridge calibrate, which sets position mode."
        yield "settings", f"it is in {MODES.get(mode, 'an unknown')} mode, not position mode.\n{cure}"
    reset = "Put it back with Feetech's FD program."
    if (phase & reg.POLARITY_BITS).bit_count() == 1:
        yield "settings", f"its Phase of {phase} reverses the drive or the encoder, so it may run away.\n{reset}"
    if not servo[reg.MAX_TORQUE_LIMIT]:
        yield "settings", f"its Max_Torque_Limit is 0, so it cannot move.\n{reset}"


def _walking(servo: Servo, robot: Robot | None) -> Iterator[Fault]:
    """What makes a gait fail although every servo is sound."""
    if robot is None or robot.kind != "legged" or servo.id not in robot.ids:
        return
    wanted = robot.settings[robot.ids.index(servo.id)].acceleration_limit
    if 0 < servo.acceleration_limit < (wanted or float("inf")):
        cure = "robot-bridge run lifts it by itself. Other runtimes need Maximum_Acceleration (register 85) saved as 0."
        yield (
            "acceleration",
            f"acceleration is limited to {servo.acceleration_limit:.0f} rad/s², too low to walk.\n{cure}",
        )
    if rated_voltage(servo.voltage_limit) == 12 and robot.supply_voltage < WEAK_12V:
        cure = "Published policies assume the 7.4 V type. Run robot-bridge identify, and test yours with evaluate."
        yield "servo_type", f"it is a 12 V servo, and the {robot.title} is designed for 7.4 V ones.\n{cure}"
