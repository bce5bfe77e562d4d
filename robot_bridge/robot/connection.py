"""An open port, with the robot and the sensors behind it."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from robot_bridge.bus.driver import Bus
from robot_bridge.bus.registers import ID
from robot_bridge.bus.transport import Transport
from robot_bridge.errors import BridgeError, InputError
from robot_bridge.robot.bno055 import CALIBRATION_FILE, Bno055, I2cBus, load_imu_calibration, open_i2c
from robot_bridge.robot.description import BUILT_IN, Robot, load_robot
from robot_bridge.robot.feet import FootSwitches, HeaderPins, Pins
from robot_bridge.robot.sensors import Imu, Sensors
from robot_bridge.robot.truth import Simulation
from robot_bridge.types import StrPath


@dataclass(eq=False)
class Connection:
    """The defaults are real hardware's."""

    transport: Transport
    known_robot: Robot | None = None  # Named by the user or by the emulator, with no bus traffic.
    simulation: Simulation | None = None  # On sim:// and on the pty of `emulate`.
    emulator: Any = None  # On sim:// only.
    joint_offsets: dict[str, float] | None = None  # What an emulated Duck's duck_config.json would hold.
    imu_upside_down: bool = False  # Likewise.
    imu: Imu | None = None  # Set this to use another IMU than the BNO055.
    open_i2c: Callable[[], I2cBus] = open_i2c
    open_pins: Callable[[], Pins] = HeaderPins

    def __post_init__(self) -> None:
        self.name = self.transport.name
        self.driver = Bus(self.transport)
        self.resources = ExitStack()  # Closed with the connection.
        self.resources.callback(self.transport.close)

    @property
    def virtual(self) -> bool:
        """Whether time is simulated. The pty of `emulate` runs in real time, and is treated as a real robot."""
        return self.emulator is not None

    @cached_property
    def robot(self) -> Robot:
        return self.known_robot or recognise(self.driver)

    def open_sensors(self, upside_down: bool = False, imu_calibration: StrPath | None = None) -> Sensors | None:
        """Without `imu_calibration`, a real IMU takes the file in the working folder, as the Duck's runtime does."""
        if not self.robot.imu_site and not self.robot.foot_geoms:
            return None
        if imu_calibration is None and self.simulation is None and CALIBRATION_FILE.exists():
            imu_calibration = CALIBRATION_FILE
        imu, feet = self.imu, None
        if imu is None and self.robot.imu_site:
            calibration = load_imu_calibration(imu_calibration) if imu_calibration else None
            i2c = self.resources.enter_context(closing(self.open_i2c()))
            imu = Bno055(i2c, self._sleep, upside_down, calibration)
        if self.robot.foot_geoms:
            feet = FootSwitches(self.resources.enter_context(closing(self.open_pins())))
        return Sensors(imu, feet)

    def close(self) -> None:
        self.resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def _sleep(self, seconds: float) -> None:
        self.transport.sleep_until(self.transport.now() + seconds)


def recognise(bus: Bus) -> Robot:
    """The built-in robot whose servos answer. One with some missing is still named, so that they can be reported."""
    robots = [load_robot(name) for name in BUILT_IN]
    ids = sorted({servo for robot in robots for servo in robot.ids})
    found = {servo for _ in range(3) for servo in bus.sync_read(ids, ID.address, 1)} or set(bus.present(ids))
    if not found:
        raise BridgeError(
            f"no servo answers on {bus.transport.name}.\nCheck the servos' own power supply and the first cable, "
            "then run: robot-bridge doctor"
        )
    fitting = [robot for robot in robots if found <= set(robot.ids)]
    if len(fitting) == 1:
        return fitting[0]
    raise InputError(
        f"the servos that answer (ID {', '.join(map(str, sorted(found)))}) do not say which robot this is.\n"
        f"If some are missing, run: robot-bridge doctor. Otherwise add --robot with one of {', '.join(BUILT_IN)}, "
        "or a robot's TOML file."
    )
