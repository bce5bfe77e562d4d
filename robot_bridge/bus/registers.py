"""The STS3215's memory table, from Feetech's manual. Defaults are those of a new 12 V servo with firmware 3.10."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

COUNTS_PER_TURN = 4096
MEMORY_SIZE = 87
COMMON_SIZE = 71  # Some makers' tables end here, and firmware cuts a read short at the end of its table.
BAUD_RATES = (1_000_000, 500_000, 250_000, 128_000, 115_200, 76_800, 57_600, 38_400)  # Indexed by BAUD_RATE.
MODELS = {777: "STS3215", 2825: "STS3250", 11272: "SM8512BL", 1284: "SCS0009"}
STS_MODELS = (777, 2825)  # Those that this table describes.

# Bits of PHASE.
FINE_SPEED_BIT = 0x04  # Speeds are in counts/s, not in steps of 50.
ZERO_IS_FULL_SPEED_BIT = 0x08  # Without it, a Goal_Velocity of 0 means standing still.
MULTI_TURN_BIT = 0x10
POLARITY_BITS = 0x81  # Of the drive and the encoder. Flipping one alone makes the loop run away.


class Register(NamedTuple):
    """One entry of the table. Words are little-endian. A signed value is a magnitude, with the sign in `sign_bit`."""

    name: str
    address: int
    size: int
    area: Literal["eeprom", "ram", "factory"]
    default: int = 0
    sign_bit: int | None = None
    writable: bool = True

    @property
    def span(self) -> slice:
        """Its bytes in a memory image."""
        return slice(self.address, self.address + self.size)

    def encode(self, value: int) -> bytes:
        """The bytes that hold `value`. Raises ValueError if it does not fit."""
        largest = (1 << (self.sign_bit or 8 * self.size)) - 1
        if abs(value) > largest or (value < 0 and not self.sign_bit):
            raise ValueError(f"{value} does not fit {self.name}")
        return (value if value >= 0 else largest + 1 - value).to_bytes(self.size, "little")

    def decode(self, data: bytes | bytearray) -> int:
        """The value that these bytes hold."""
        raw = int.from_bytes(data, "little")
        if self.sign_bit is None:
            return raw
        if self.sign_bit == 11 and raw >= 0xF800:  # Some tools store the homing offset in two's complement.
            return raw - 0x10000
        magnitude = raw & ((1 << self.sign_bit) - 1)
        return -magnitude if raw >> self.sign_bit & 1 else magnitude

    def get(self, memory: bytes | bytearray) -> int:
        """The value in a memory image that starts at address 0, or 0 if the image ends before it."""
        return self.decode(memory[self.address : self.address + self.size])

    def is_in(self, memory: bytes | bytearray) -> bool:
        """Whether the memory image reaches this register."""
        return self.span.stop <= len(memory)


FIRMWARE_MAJOR = Register("Firmware_Major", 0, 1, "eeprom", 3, writable=False)
FIRMWARE_MINOR = Register("Firmware_Minor", 1, 1, "eeprom", 10, writable=False)
BYTE_ORDER = Register("Byte_Order", 2, 1, "eeprom", 0, writable=False)
MODEL_NUMBER = Register("Model_Number", 3, 2, "eeprom", 777, writable=False)
ID = Register("ID", 5, 1, "eeprom", 1)
BAUD_RATE = Register("Baud_Rate", 6, 1, "eeprom", 0)
RETURN_DELAY_TIME = Register("Return_Delay_Time", 7, 1, "eeprom", 0)
RESPONSE_STATUS_LEVEL = Register("Response_Status_Level", 8, 1, "eeprom", 1)
MIN_POSITION_LIMIT = Register("Min_Position_Limit", 9, 2, "eeprom", 0)
MAX_POSITION_LIMIT = Register("Max_Position_Limit", 11, 2, "eeprom", 4095)
MAX_TEMPERATURE_LIMIT = Register("Max_Temperature_Limit", 13, 1, "eeprom", 70)
MAX_VOLTAGE_LIMIT = Register("Max_Voltage_Limit", 14, 1, "eeprom", 140)
MIN_VOLTAGE_LIMIT = Register("Min_Voltage_Limit", 15, 1, "eeprom", 40)
MAX_TORQUE_LIMIT = Register("Max_Torque_Limit", 16, 2, "eeprom", 1000)
PHASE = Register("Phase", 18, 1, "eeprom", 12)
UNLOADING_CONDITION = Register("Unloading_Condition", 19, 1, "eeprom", 44)
LED_ALARM_CONDITION = Register("LED_Alarm_Condition", 20, 1, "eeprom", 47)
P_GAIN = Register("P_Coefficient", 21, 1, "eeprom", 32)
D_GAIN = Register("D_Coefficient", 22, 1, "eeprom", 32)
I_GAIN = Register("I_Coefficient", 23, 1, "eeprom", 0)
MINIMUM_STARTUP_FORCE = Register("Minimum_Startup_Force", 24, 1, "eeprom", 16)
INTEGRAL_LIMIT = Register("Integral_Limit", 25, 1, "eeprom", 0)
CW_DEAD_ZONE = Register("CW_Dead_Zone", 26, 1, "eeprom", 1)
CCW_DEAD_ZONE = Register("CCW_Dead_Zone", 27, 1, "eeprom", 1)
PROTECTION_CURRENT = Register("Protection_Current", 28, 2, "eeprom", 310)
ANGULAR_RESOLUTION = Register("Angular_Resolution", 30, 1, "eeprom", 1)
HOMING_OFFSET = Register("Homing_Offset", 31, 2, "eeprom", 85, sign_bit=11)
OPERATING_MODE = Register("Operating_Mode", 33, 1, "eeprom", 0)
PROTECTIVE_TORQUE = Register("Protective_Torque", 34, 1, "eeprom", 20)
PROTECTION_TIME = Register("Protection_Time", 35, 1, "eeprom", 200)
OVERLOAD_TORQUE = Register("Overload_Torque", 36, 1, "eeprom", 80)
VELOCITY_P_GAIN = Register("Velocity_P_Coefficient", 37, 1, "eeprom", 10)
OVER_CURRENT_PROTECTION_TIME = Register("Over_Current_Protection_Time", 38, 1, "eeprom", 200)
VELOCITY_I_GAIN = Register("Velocity_I_Coefficient", 39, 1, "eeprom", 200)

TORQUE_ENABLE = Register("Torque_Enable", 40, 1, "ram")
ACCELERATION = Register("Acceleration", 41, 1, "ram")
GOAL_POSITION = Register("Goal_Position", 42, 2, "ram", sign_bit=15)
GOAL_TIME = Register("Goal_Time", 44, 2, "ram", sign_bit=10)
GOAL_VELOCITY = Register("Goal_Velocity", 46, 2, "ram", sign_bit=15)
TORQUE_LIMIT = Register("Torque_Limit", 48, 2, "ram", 1000)
LOCK = Register("Lock", 55, 1, "ram", 1)
PRESENT_POSITION = Register("Present_Position", 56, 2, "ram", sign_bit=15, writable=False)
PRESENT_VELOCITY = Register("Present_Velocity", 58, 2, "ram", sign_bit=15, writable=False)
PRESENT_LOAD = Register("Present_Load", 60, 2, "ram", sign_bit=10, writable=False)
PRESENT_VOLTAGE = Register("Present_Voltage", 62, 1, "ram", writable=False)
PRESENT_TEMPERATURE = Register("Present_Temperature", 63, 1, "ram", writable=False)
PENDING_WRITE = Register("Pending_Write", 64, 1, "ram", writable=False)
STATUS = Register("Status", 65, 1, "ram", writable=False)
MOVING = Register("Moving", 66, 1, "ram", writable=False)
SETPOINT = Register("Setpoint", 67, 2, "ram", sign_bit=15, writable=False)
PRESENT_CURRENT = Register("Present_Current", 69, 2, "ram", sign_bit=15, writable=False)
SETPOINT_VELOCITY = Register("Setpoint_Velocity", 71, 2, "ram", sign_bit=15, writable=False)

MOVING_THRESHOLD = Register("Moving_Threshold", 80, 1, "factory", 1)
DERIVATIVE_WINDOW = Register("Derivative_Window", 81, 1, "factory", 20)
VELOCITY_UNIT = Register("Velocity_Unit", 82, 1, "factory", 50)
MINIMUM_VELOCITY = Register("Minimum_Velocity", 83, 1, "factory", 1)
MAXIMUM_VELOCITY = Register("Maximum_Velocity_Limit", 84, 1, "factory", 68)
MAXIMUM_ACCELERATION = Register("Maximum_Acceleration", 85, 1, "factory", 50)
ACCELERATION_MULTIPLIER = Register("Acceleration_Multiplier", 86, 1, "factory", 1)


def differences(wanted: Mapping[Register, int], memory: bytes) -> dict[Register, int]:
    """Those of the `wanted` values that the memory image does not hold."""
    return {register: value for register, value in wanted.items() if register.get(memory) != value}


def runs_away(memory: bytes | bytearray) -> bool:
    """Whether the servo's Phase reverses only one of its drive and its encoder."""
    return (PHASE.get(memory) & POLARITY_BITS).bit_count() == 1


TABLE = tuple(value for value in tuple(globals().values()) if isinstance(value, Register))

AMPERES_PER_STEP = 0.0065  # Of both current registers.
