"""Bosch's BNO055 IMU over I²C, mounted as in the Open Duck Mini."""

import math
import pickle
import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple, Protocol

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator

from robot_bridge.errors import BridgeError, InputError, install_advice
from robot_bridge.files import read_bytes, unpickled, validated
from robot_bridge.robot.sensors import ImuSample
from robot_bridge.types import Array, StrPath

I2C_BUS, ADDRESS, BNO055_ID = 1, 0x28, 0xA0
CHIP_ID, PAGE, ACCELERATION, GYRO, GRAVITY = 0x00, 0x07, 0x08, 0x14, 0x2E
UNITS, MODE, POWER_MODE, AXIS_MAP, AXIS_SIGNS, OFFSETS = 0x3B, 0x3D, 0x3E, 0x41, 0x42, 0x55
CALIBRATION_STATUS, FULLY_CALIBRATED = 0x35, 3
CONFIG_MODE, FUSION_MODE = 0x00, 0x0C
SWAP_X_AND_Y, UPRIGHT_SIGNS, UPSIDE_DOWN_SIGNS = 0x21, 0x04, 0x07
ACCELERATION_STEP, GYRO_STEP = 0.01, math.radians(1 / 16)
ACCELERATION_RANGE = 4 * 9.81  # Fixed while the chip fuses.
MOST_ACCELERATION = 1.1 * ACCELERATION_RANGE
MOST_GYRO = 2**14 * GYRO_STEP  # 18 rad/s. A flipped top bit turns every slower rate into a faster one.
LEAST_GRAVITY, MOST_GRAVITY = 9.0, 10.6  # m/s²
MOST_TILT = math.radians(15)  # Of a board that is merely mounted askew.
STEADY_READS = 5
MODE_SWITCH_TIME, FIRST_SAMPLE_TIME = 0.025, 1.0
CALIBRATION_FILE = Path("imu_calib_data.pkl")
ADVICE = (
    "Check its four wires, and that i2cdetect shows it. If it is not at 0x28 on bus 1, set imu_bus and imu_address "
    "in the robot's TOML file."
)

Triple = Annotated[tuple[Annotated[int, Field(ge=-32768, le=32767)], ...], Field(min_length=3, max_length=3)]


class I2cBus(Protocol):
    """The part of `smbus2.SMBus` in use. A device that does not answer raises OSError."""

    def read_i2c_block_data(self, address: int, register: int, length: int, /) -> Sequence[int]: ...

    def write_byte_data(self, address: int, register: int, value: int, /) -> None: ...

    def close(self) -> None: ...


class ImuCalibration(BaseModel):
    """The offsets that the Duck's runtime saves, in the chip's units, and our own `level`.

    `level` is the way that the chip takes for down while the trunk is level.
    """

    model_config = ConfigDict(defer_build=True)

    offsets_accelerometer: Triple
    offsets_magnetometer: Triple | None = None
    offsets_gyroscope: Triple
    level: tuple[float, float, float] | None = None

    @field_validator("level")
    @classmethod
    def _is_nearly_down(cls, level: tuple[float, float, float] | None) -> tuple[float, float, float] | None:
        if level and not (all(map(math.isfinite, level)) and any(level) and tilt_of(level) <= MOST_TILT):
            raise ValueError(f"it must be within {math.degrees(MOST_TILT):.0f}° of (0, 0, -1)")
        return level

    def registers(self) -> bytes:
        """The offsets as the chip's registers hold them."""
        magnetometer = self.offsets_magnetometer or (0, 0, 0)
        return struct.pack("<9h", *self.offsets_accelerometer, *magnetometer, *self.offsets_gyroscope)


class CalibrationStatus(NamedTuple):
    """How far the chip has calibrated each of its sensors, from 0 to 3."""

    gyro: int
    accelerometer: int
    magnetometer: int


def tilt_of(down: Sequence[float]) -> float:
    """The angle between `down` and the body's own downward axis, in rad."""
    return math.atan2(math.hypot(down[0], down[1]), -down[2])


def _levelling(down: Sequence[float]) -> Array:
    """The least rotation that takes `down` to (0, 0, -1), by Rodrigues' formula."""
    x, y, z = np.array(down) / math.hypot(*down)
    cross = np.array([[0, 0, x], [0, 0, y], [-x, -y, 0]])
    return np.array(np.eye(3) + cross + cross @ cross / (1 - z))


class Bno055:
    """An `Imu`, started in its fusion mode with its axes turned into the body's.

    Args:
        bus: The I²C bus that it is on.
        sleep: Waits for so many seconds.
        upside_down: Whether the board is mounted face down.
        calibration: The owner's offsets.
        address: Its address on the bus.

    Attributes:
        spikes: How many samples it has dropped for a value that cannot be true.
    """

    def __init__(
        self,
        bus: I2cBus,
        sleep: Callable[[float], None],
        upside_down: bool = False,
        calibration: ImuCalibration | None = None,
        address: int = ADDRESS,
    ) -> None:
        self._bus, self._sleep, self._address = bus, sleep, address
        self.spikes = 0
        self._levelling = _levelling(calibration.level) if calibration and calibration.level else None
        try:
            self._configure(upside_down, calibration)
        except OSError as error:
            raise BridgeError(f"the IMU does not answer: {error.strerror}.\n{ADVICE}") from None
        self._await_first_sample()
        self.spikes = 0  # Its fusion may have been starting up.

    def read(self) -> ImuSample | None:
        """The newest sample, or None if the chip gives none that can be believed."""
        try:
            motion = struct.unpack("<9h", self._read(ACCELERATION, 18))
            up = struct.unpack("<3h", self._read(GRAVITY, 6))
        except OSError:
            return None
        if not any(up):  # The chip has reset.
            return None
        gyro = motion[6] * GYRO_STEP, motion[7] * GYRO_STEP, motion[8] * GYRO_STEP
        accelerometer = motion[0] * ACCELERATION_STEP, motion[1] * ACCELERATION_STEP, motion[2] * ACCELERATION_STEP
        length = math.hypot(*up)
        is_gravity = LEAST_GRAVITY < length * ACCELERATION_STEP < MOST_GRAVITY
        if not is_gravity or max(map(abs, accelerometer)) > MOST_ACCELERATION or max(map(abs, gyro)) > MOST_GYRO:
            self.spikes += 1
            return None
        sample = ImuSample(gyro, accelerometer, (-up[0] / length, -up[1] / length, -up[2] / length))
        if self._levelling is None:
            return sample
        return ImuSample(*map(tuple, (np.array(sample) @ self._levelling.T).tolist()))

    def calibration_status(self) -> CalibrationStatus:
        """The chip calibrates itself all the while it is moved about. Raises OSError if it does not answer."""
        (status,) = self._read_steady(CALIBRATION_STATUS, 1)
        return CalibrationStatus(status >> 4 & 3, status >> 2 & 3, status & 3)

    def found_offsets(self) -> ImuCalibration:
        """Those that the chip has come to. Raises OSError if it does not answer."""
        self._set_mode(CONFIG_MODE)
        offsets = struct.unpack("<9h", self._read_steady(OFFSETS, 18))
        self._set_mode(FUSION_MODE)
        self._await_first_sample()
        return ImuCalibration(
            offsets_accelerometer=offsets[:3], offsets_magnetometer=offsets[3:6], offsets_gyroscope=offsets[6:]
        )

    def _read_steady(self, register: int, length: int) -> bytes:
        """Each byte's median of several reads, which a flipped bit does not move."""
        reads = [self._read(register, length) for _ in range(STEADY_READS)]
        return bytes(sorted(values)[STEADY_READS // 2] for values in zip(*reads, strict=True))

    def _configure(self, upside_down: bool, calibration: ImuCalibration | None) -> None:
        self._write(PAGE, 0)
        if (found := self._read_steady(CHIP_ID, 1)[0]) != BNO055_ID:
            raise BridgeError(f"the IMU is no BNO055: its chip ID is {found:#04x}, not {BNO055_ID:#04x}.\n{ADVICE}")
        self._set_mode(CONFIG_MODE)
        self._write(POWER_MODE, 0)
        self._write(UNITS, 0)  # m/s^2 and degrees a second.
        self._write(AXIS_MAP, SWAP_X_AND_Y)
        self._write(AXIS_SIGNS, UPSIDE_DOWN_SIGNS if upside_down else UPRIGHT_SIGNS)
        for register, value in enumerate(calibration.registers() if calibration else b"", OFFSETS):
            self._write(register, value)
        self._set_mode(FUSION_MODE)

    def _await_first_sample(self) -> None:
        for _ in range(round(FIRST_SAMPLE_TIME / MODE_SWITCH_TIME)):
            if self.read():
                return
            self._sleep(MODE_SWITCH_TIME)
        raise BridgeError("the IMU answers but gives no readings.\nSwitch the robot off and on, then try again.")

    def _set_mode(self, mode: int) -> None:
        self._write(MODE, mode)
        self._sleep(MODE_SWITCH_TIME)

    def _read(self, register: int, length: int) -> bytes:
        return bytes(self._bus.read_i2c_block_data(self._address, register, length))

    def _write(self, register: int, value: int) -> None:
        self._bus.write_byte_data(self._address, register, value)


def open_i2c(number: int = I2C_BUS) -> I2cBus:
    """Open /dev/i2c-`number`."""
    try:
        from smbus2 import SMBus
    except ImportError:
        raise BridgeError(f"reading the IMU needs smbus2, on Linux.\n{install_advice('duck')}") from None
    try:
        return SMBus(number)
    except OSError as error:
        raise BridgeError(
            f"cannot open /dev/i2c-{number} for the IMU: {error.strerror}.\n"
            "Run this on the robot's Raspberry Pi, with I2C turned on in raspi-config and your user in group i2c."
        ) from None


def load_imu_calibration(path: StrPath) -> ImuCalibration:
    """Read the runtime's `imu_calib_data.pkl` without running anything in it."""
    content = read_bytes(path, limit=2**20)
    try:
        offsets = unpickled(content)
    except ValueError as error:
        raise InputError(f"{path} is not an IMU calibration: {error}.\nCalibrate the IMU again.") from None
    return validated(ImuCalibration, offsets, path, "IMU calibration")


def imu_calibration_bytes(calibration: ImuCalibration) -> bytes:
    """The content of an `imu_calib_data.pkl`: a dict of plain numbers."""
    return pickle.dumps(calibration.model_dump(exclude_none=True), protocol=4)
