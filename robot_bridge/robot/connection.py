"""An open port, with the robot and the sensors behind it."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Self

from robot_bridge.bus.driver import Bus
from robot_bridge.bus.hints import shell_command
from robot_bridge.bus.registers import ID
from robot_bridge.bus.transport import Transport
from robot_bridge.errors import BridgeError, InputError
from robot_bridge.robot import bno055
from robot_bridge.robot.description import BUILT_IN, RECOGNISED, Robot, load_robot
from robot_bridge.robot.feet import FootSwitches, HeaderPins, Pins
from robot_bridge.robot.imu_thread import ImuThread
from robot_bridge.robot.sensors import Imu, Sensor, Sensors
from robot_bridge.robot.truth import Simulation
from robot_bridge.types import StrPath

if TYPE_CHECKING:
    from robot_bridge.emulator.emulator import Emulator

READ_ATTEMPTS = 3


@dataclass(frozen=True)
class Emulation:
    """All that an emulated robot has in place of a real one's files, sensors and onlookers.

    Attributes:
        simulation: Its true state.
        i2c: The bus of its IMU.
        pins: Its foot switches.
        joint_offsets: What an emulated Duck's duck_config.json would hold, in rad.
        imu_upside_down: Likewise.
        emulator: The emulator itself, if it runs in this process on a virtual clock, and not behind `emulate`'s pty.
    """

    simulation: Simulation
    i2c: bno055.I2cBus
    pins: Pins
    joint_offsets: dict[str, float] | None
    imu_upside_down: bool
    emulator: "Emulator | None" = None


@dataclass(eq=False)
class Connection:
    """A robot's bus and sensors. Closing it closes them all.

    Attributes:
        transport: The open port.
        known_robot: The robot, if the user or the emulator has named it. Otherwise its servos' IDs tell.
        imu: Another IMU than the BNO055.
        sensors: The user's own, by name. Their values reach policies as `State.extra`.
        emulation: None on real hardware.
    """

    transport: Transport
    known_robot: Robot | None = None
    imu: Imu | None = None
    sensors: Mapping[str, Sensor] = field(default_factory=dict)
    emulation: Emulation | None = None

    def __post_init__(self) -> None:
        self.name = self.transport.name
        self.driver = Bus(self.transport)
        self.resources = ExitStack()
        self.resources.callback(self.transport.close)
        self._open_imu: Imu | None = None
        self._bno055: bno055.Bno055 | None = None
        self._feet: FootSwitches | None = None

    @cached_property
    def robot(self) -> Robot:
        """The robot on this port."""
        return self.known_robot or recognise(self.driver)

    @property
    def simulation(self) -> Simulation | None:
        """The true state of an emulated robot."""
        return self.emulation.simulation if self.emulation else None

    @property
    def emulator(self) -> "Emulator | None":
        """The emulator of a sim:// port."""
        return self.emulation.emulator if self.emulation else None

    @property
    def virtual(self) -> bool:
        """Whether time is simulated. The pty of `emulate` runs in real time, and is treated as a real robot."""
        return self.emulator is not None

    @property
    def joint_offsets(self) -> dict[str, float] | None:
        """Those of an emulated Duck, which needs no file."""
        return self.emulation.joint_offsets if self.emulation else None

    @property
    def imu_upside_down(self) -> bool:
        """Whether an emulated Duck's is."""
        return bool(self.emulation and self.emulation.imu_upside_down)

    def open_i2c(self) -> bno055.I2cBus:
        """The bus that the robot's IMU is on."""
        return self.emulation.i2c if self.emulation else bno055.open_i2c(self.robot.imu_bus)

    def open_pins(self) -> Pins:
        """The pins of the robot's foot switches."""
        return self.emulation.pins if self.emulation else HeaderPins(self.robot.foot_pins)

    def open_sensors(self, upside_down: bool = False, imu_calibration: StrPath | None = None) -> Sensors | None:
        """The sensors for a session. The first call starts the IMU and the foot switches, and later ones share them.

        Without `imu_calibration`, a real IMU takes the file in the working folder, as the Duck's runtime does.
        """
        self._open_imu = imu = self._open_imu or self._start_imu(upside_down, imu_calibration)
        if self._feet is None and self.robot.foot_geoms:
            self._feet = FootSwitches(self.resources.enter_context(closing(self.open_pins())))
        extra = {**self._simulated_sensors(), **self.sensors}
        return Sensors(imu, self._feet, extra) if imu or self._feet or extra else None

    def open_bno055(self, upside_down: bool, calibration: bno055.ImuCalibration | None) -> bno055.Bno055:
        """Start the robot's own IMU, on the bus and at the address that its description gives."""
        i2c = self.resources.enter_context(closing(self.open_i2c()))
        self._bno055 = bno055.Bno055(i2c, self.sleep, upside_down, calibration, address=self.robot.imu_address)
        return self._bno055

    @property
    def imu_spikes(self) -> int:
        """How many of the BNO055's samples have been dropped for a value that cannot be true."""
        return self._bno055.spikes if self._bno055 else 0

    @property
    def imu_read_time(self) -> float:
        """The seconds that a real IMU takes for a read, or else 0."""
        return self._open_imu.read_time if isinstance(self._open_imu, ImuThread) else 0.0

    def sleep(self, seconds: float) -> None:
        """Wait on the robot's clock."""
        self.transport.sleep_until(self.transport.now() + seconds)

    def close(self) -> None:
        """Close the port and the sensors."""
        self.resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def _simulated_sensors(self) -> dict[str, Sensor]:
        """Those that an emulated robot's own MJCF declares."""
        if (emulator := self.emulator) is None:
            return {}

        def reader(name: str) -> Sensor:
            return lambda: emulator.body.extra()[name]

        return {name: reader(name) for name in emulator.body.extra()}

    def _start_imu(self, upside_down: bool, calibration_file: StrPath | None) -> Imu | None:
        """An emulated one is read inside the tick, which keeps a simulation repeatable."""
        imu, is_real = self.imu, self.emulation is None
        if calibration_file is None and is_real and bno055.CALIBRATION_FILE.exists():
            calibration_file = bno055.CALIBRATION_FILE
        if imu is None and self.robot.imu_site:
            calibration = bno055.load_imu_calibration(calibration_file) if calibration_file else None
            imu = self.open_bno055(upside_down, calibration)
        return self.resources.enter_context(closing(ImuThread(imu))) if imu and is_real else imu


def recognise(bus: Bus) -> Robot:
    """The built-in robot whose servos answer. One with some missing is still named, so that they can be reported."""
    robots = [load_robot(name) for name in RECOGNISED]
    ids = sorted({servo for robot in robots for servo in robot.ids})
    found = {servo for _ in range(READ_ATTEMPTS) for servo in bus.sync_read(ids, ID.address, 1)} or {*bus.present(ids)}
    doctor = shell_command("doctor", port=bus.port)
    if not found:
        raise BridgeError(
            f"no servo answers on {bus.transport.name}.\n"
            f"Check the servos' own power supply and the first cable, then run: {doctor}"
        )
    fitting = [robot for robot in robots if found <= set(robot.ids)]
    if len(fitting) == 1:
        return fitting[0]
    raise InputError(
        f"the servos that answer (ID {', '.join(map(str, sorted(found)))}) do not say which robot this is.\n"
        f"Give `robot` as one of {', '.join(BUILT_IN)}, or a robot's TOML file. If some are missing, run: {doctor}"
    )
