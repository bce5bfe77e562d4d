"""A BNO055's registers and the foot switches' pins, fed by MuJoCo."""

import errno
import math
import struct
from collections.abc import Sequence

from robot_bridge.emulator.body import Body
from robot_bridge.emulator.surroundings import Surroundings
from robot_bridge.motion.kinematics import GRAVITY
from robot_bridge.robot import bno055

REGISTER_COUNT = 0x80
SAMPLES = slice(bno055.ACCELERATION, bno055.GRAVITY + 6)
UNREMAPPED = 0x24
ALWAYS_WRITABLE = (bno055.PAGE, bno055.MODE)
# For each of the chip's axes, the body's axis that it lies along, and which way.
UPRIGHT = (1, 1), (0, -1), (2, 1)
UPSIDE_DOWN = (1, -1), (0, -1), (2, -1)
_pack = struct.Struct("<3h").pack_into


class EmulatedBno055:
    """An I²C bus with the chip on it. The axes are wrong until a driver remaps them, and idle chips read zeros."""

    def __init__(self, body: Body, surroundings: Surroundings, upside_down: bool) -> None:
        self.registers = bytearray(REGISTER_COUNT)
        self.registers[bno055.CHIP_ID], self.registers[bno055.AXIS_MAP] = bno055.BNO055_ID, UNREMAPPED
        self.registers[bno055.CALIBRATION_STATUS] = 0xFF  # It has nothing to learn.
        self._body, self._surroundings = body, surroundings
        self._mounting = UPSIDE_DOWN if upside_down else UPRIGHT
        self._axes: Sequence[tuple[int, int]] = ()
        self._sampled_step = -1

    def read_i2c_block_data(self, address: int, register: int, length: int) -> list[int]:
        """As in smbus2."""
        self._acknowledge(address)
        step = self._body.sim.steps
        if (
            self._axes
            and step != self._sampled_step
            and (self._surroundings.conditions.imu == "live" or self._sampled_step < 0)
        ):
            self._sampled_step = step
            self._sample()
        return list(self.registers[register : register + length])

    def write_byte_data(self, address: int, register: int, value: int) -> None:
        """As in smbus2."""
        self._acknowledge(address)
        if register in ALWAYS_WRITABLE or (register >= bno055.UNITS and not self._axes):
            self.registers[register] = value
        if register == bno055.MODE:
            self._axes = () if value == bno055.CONFIG_MODE else self._remapped_axes()
            self.registers[SAMPLES] = bytes(SAMPLES.stop - SAMPLES.start)
            self._sampled_step = -1

    def close(self) -> None:
        """The chip stays as it was left."""

    def _acknowledge(self, address: int) -> None:
        if address != self._body.robot.imu_address or self._surroundings.conditions.imu == "silent":
            raise OSError(errno.EIO, "Remote I/O error")

    def _remapped_axes(self) -> list[tuple[int, int]]:
        sources, signs = self.registers[bno055.AXIS_MAP], self.registers[bno055.AXIS_SIGNS]
        chip_axes = [self._mounting[min(sources >> 2 * axis & 3, 2)] for axis in range(3)]
        return [(index, -sign if signs >> (2 - axis) & 1 else sign) for axis, (index, sign) in enumerate(chip_axes)]

    def _sample(self) -> None:
        signals, world = self._body.imu(), self._surroundings.world
        acceleration, gyro, (w, x, y, z) = (signals[n].tolist() for n in ("accelerometer", "gyro", "orientation"))
        up = 2 * (x * z - w * y) * GRAVITY, 2 * (w * x + y * z) * GRAVITY, (1 - 2 * (x * x + y * y)) * GRAVITY
        limit = bno055.ACCELERATION_RANGE / bno055.ACCELERATION_STEP
        self._store(bno055.ACCELERATION, acceleration, bno055.ACCELERATION_STEP, world["accelerometer_noise"], limit)
        self._store(bno055.GYRO, gyro, bno055.GYRO_STEP, world["gyro_noise"], 32000)
        self._store(bno055.GRAVITY, up, bno055.ACCELERATION_STEP, 0.0, limit)

    def _store(self, register: int, vector: Sequence[float], step: float, noise: float, limit: float) -> None:
        """The last digit flickers, as a real one does, but stays within one step of the truth."""
        random = self._surroundings.random
        values = [sign * vector[index] + (noise and random.gauss(0, noise)) for index, sign in self._axes]
        steps = [min(max(value / step, -limit), limit) for value in values]
        flickering = [math.floor(v + 1) if random.getrandbits(1) else math.ceil(v - 1) for v in steps]
        _pack(self.registers, register, *flickering)


class EmulatedPins:
    """The foot switches' GPIO pins."""

    def __init__(self, body: Body, surroundings: Surroundings) -> None:
        self._body, self._surroundings = body, surroundings

    def levels(self) -> list[bool]:
        """Each pin's level. It is pulled up, so it reads high while its foot is in the air."""
        feet = self._surroundings.conditions.feet
        contacts = self._body.signals()["contacts"].tolist()
        return [not count if feet == "live" else feet == "open" for count in contacts]

    def close(self) -> None:
        """There is nothing to give back."""
