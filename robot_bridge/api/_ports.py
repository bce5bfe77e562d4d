"""Opens whatever `--port` names."""

import os
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, TypeAlias, Union

from robot_bridge.bus.adapters import only_adapter
from robot_bridge.bus.serial_port import SerialPort
from robot_bridge.emulator.side_channel import SideChannel
from robot_bridge.errors import InputError
from robot_bridge.robot.connection import Connection
from robot_bridge.robot.description import Robot, load_robot
from robot_bridge.types import StrPath

if TYPE_CHECKING:
    from robot_bridge.emulator.emulator import Emulator

PortLike: TypeAlias = Union[StrPath, "Emulator", Connection, None]
"""A serial port, a sim:// URL, an emulator that outlives the command, an open connection that the command takes
over and closes, or None for the one attached adapter."""


def connect(port: PortLike = None, robot: StrPath | Robot | None = None) -> Connection:
    """Open `port`. Nothing is sent yet, and the simulator is imported only for a sim:// port."""
    named = load_robot(robot) if robot else None
    if isinstance(port, Connection):
        port.known_robot = named or port.known_robot
        return port
    if port is not None and not isinstance(port, str | os.PathLike):
        return _emulated(port, named)
    name = only_adapter() if port is None else os.fspath(port).strip()
    if name.casefold().startswith("sim:"):
        from robot_bridge.emulator.emulator import Emulator

        return _emulated(Emulator.from_url(name), named)
    with ExitStack() as on_failure:
        transport = on_failure.enter_context(closing(SerialPort(name)))
        channel = SideChannel.find(name)
        if channel:
            on_failure.callback(channel.close)
        connection = _served(transport, channel, named) if channel else Connection(transport, named)
        on_failure.pop_all()
    return connection


def _served(transport: SerialPort, channel: SideChannel, named: Robot | None) -> Connection:
    connection = Connection(
        transport,
        _agreed(named, channel.robot),
        simulation=channel,
        joint_offsets=channel.joint_offsets,
        imu_upside_down=channel.imu_upside_down,
        open_i2c=lambda: channel,
        open_pins=lambda: channel,
    )
    connection.resources.callback(channel.close)
    return connection


def _emulated(emulator: "Emulator", named: Robot | None) -> Connection:
    from robot_bridge.emulator.transport import VirtualTransport

    return Connection(
        VirtualTransport(emulator),
        _agreed(named, emulator.robot),
        simulation=emulator,
        emulator=emulator,
        joint_offsets=emulator.joint_offsets,
        imu_upside_down=emulator.imu_upside_down,
        open_i2c=lambda: emulator.i2c,
        open_pins=lambda: emulator.pins,
    )


def _agreed(named: Robot | None, emulated: Robot) -> Robot:
    if named and not set(named.ids) & set(emulated.ids):
        raise InputError(f"the port emulates the {emulated.title}, not the {named.title}.\nLeave out --robot.")
    return named or emulated
