"""The registers that a session sets: applied without saving them, checked while it runs, and put back once limp."""

from collections.abc import Sequence

from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import ATTEMPTS, Bus
from robot_bridge.bus.errors import BusError, NoReplyError, UnpluggedError
from robot_bridge.bus.registers import Register
from robot_bridge.robot.settings import ServoSettings

TOP_SPEED = 3400  # counts/s
HIGHEST_ACCELERATION = 254
CREEP_SPEED = 150  # counts/s, while a servo is armed: 13 degrees a second.
SINKING_CAP = 10  # Of Torque_Limit, while a robot settles. We do not know that every firmware takes 0 for none.

RegisterValues = dict[Register, int]
"""The values that a session gives one servo's registers."""

COARSE_SPEED_UNIT = 50  # counts/s

# A change of mode clears later registers, and the acceleration cap acts only at the next write of Acceleration.
WRITE_ORDER = (
    reg.OPERATING_MODE,
    reg.ANGULAR_RESOLUTION,
    reg.P_GAIN,
    reg.I_GAIN,
    reg.D_GAIN,
    reg.MINIMUM_STARTUP_FORCE,
    reg.CW_DEAD_ZONE,
    reg.CCW_DEAD_ZONE,
    reg.MAXIMUM_ACCELERATION,
    reg.ACCELERATION,
    reg.GOAL_TIME,
    reg.GOAL_VELOCITY,
    reg.TORQUE_LIMIT,
)


def speed_unit(memory: bytes) -> int:
    """The counts/s that one step of the servo's speed registers stands for."""
    return 1 if reg.PHASE.get(memory) & reg.FINE_SPEED_BIT else COARSE_SPEED_UNIT


def register_values_for(settings: ServoSettings, found: bytes) -> RegisterValues:
    """The values that give `settings` to a servo whose table was `found`. Registers that it lacks are left out."""
    values = {
        reg.OPERATING_MODE: 0,
        reg.ANGULAR_RESOLUTION: 1,
        reg.P_GAIN: settings.p,
        reg.I_GAIN: settings.i,
        reg.D_GAIN: settings.d,
        reg.MINIMUM_STARTUP_FORCE: settings.startup_duty,
        reg.CW_DEAD_ZONE: settings.dead_zone,
        reg.CCW_DEAD_ZONE: settings.dead_zone,
        reg.MAXIMUM_ACCELERATION: settings.acceleration if reg.MAXIMUM_ACCELERATION.get(found) else 0,  # 0: no cap.
        reg.ACCELERATION: settings.acceleration,
        reg.GOAL_TIME: 0,
        reg.GOAL_VELOCITY: _full_speed(found),
        reg.TORQUE_LIMIT: min(settings.duty_cap, reg.MAX_TORQUE_LIMIT.get(found)),
    }
    return {register: value for register, value in values.items() if register.is_in(found)}


def hidden_acceleration_cap(bus: Bus, servo: int, wanted: int) -> int | None:
    """The cap that holds Acceleration under `wanted`, on a servo whose table is too short to lift it. Else None."""
    wanted = wanted or HIGHEST_ACCELERATION  # 0 asks for no limit, and reads back as 0 even under a cap.
    for _ in range(ATTEMPTS):
        bus.write(servo, reg.ACCELERATION, wanted)
        if (held := bus.read(servo, reg.ACCELERATION)) == wanted:
            return None
    return held if 0 < held < wanted else None


def apply(bus: Bus, by_id: dict[int, RegisterValues]) -> None:
    """Write each servo's values, by ID, under Lock. LeRobot leaves Lock at 0, which would save them to EEPROM."""
    bus.set(list(by_id), reg.LOCK, 1)
    for register in WRITE_ORDER:
        values = {servo: wanted[register] for servo, wanted in by_id.items() if register in wanted}
        try:
            bus.set(list(values), register, values.values())
        except (NoReplyError, UnpluggedError):
            raise
        except BusError as error:
            raise BusError(
                f"{str(error).splitlines()[0]} It ignores settings while its EEPROM is locked, and we never save any.\n"
                "Save that value with the servo maker's tool, or use a contract with the servo's own settings."
            ) from None


def changes(wanted: RegisterValues, memory: bytes) -> RegisterValues:
    """The writes that take a servo from `memory` to `wanted`."""
    writes = reg.differences(wanted, memory)
    if reg.OPERATING_MODE in writes:
        return dict(wanted)
    return writes | {reg.ACCELERATION: wanted[reg.ACCELERATION]} if reg.MAXIMUM_ACCELERATION in writes else writes


def put_back(bus: Bus, ids: Sequence[int], found: Sequence[bytes]) -> None:
    """Give limp servos the values that were `found` in them.

    The mode goes last, because in other modes a speed is a goal, and turns torque on.
    """
    present = bus.read_tables(ids, found)
    apply(bus, {servo: changes(as_found(was), now) for servo, was, now in zip(ids, found, present, strict=True)})
    bus.set(ids, reg.OPERATING_MODE, [reg.OPERATING_MODE.get(was) for was in found])
    for servo, was in zip(ids, found, strict=True):
        lift_passing_caps(bus, servo, was)


def lift_passing_caps(bus: Bus, servo: int, memory: bytes) -> None:
    """Give a limp servo its strength and speed back, if its `memory` shows that a start or a stop was cut short."""
    if reg.TORQUE_LIMIT.get(memory) == SINKING_CAP:
        bus.set([servo], reg.TORQUE_LIMIT, reg.MAX_TORQUE_LIMIT.get(memory))
    if reg.OPERATING_MODE.get(memory) == 0 and reg.GOAL_VELOCITY.get(memory) == CREEP_SPEED // speed_unit(memory):
        bus.set([servo], reg.GOAL_VELOCITY, _full_speed(memory))


def _full_speed(memory: bytes) -> int:
    return 0 if reg.PHASE.get(memory) & reg.ZERO_IS_FULL_SPEED_BIT else TOP_SPEED // speed_unit(memory)


def as_found(memory: bytes) -> RegisterValues:
    """The values in `memory` that a session changes, all but the mode."""
    registers = [register for register in WRITE_ORDER if register != reg.OPERATING_MODE and register.is_in(memory)]
    # Until its next power-up, a gripper that LeRobot has just set up has a duty cap above its maximum.
    duty_cap = min(reg.TORQUE_LIMIT.get(memory), reg.MAX_TORQUE_LIMIT.get(memory))
    return {register: register.get(memory) for register in registers} | {reg.TORQUE_LIMIT: duty_cap}
