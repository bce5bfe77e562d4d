"""Opens whatever a `port` names."""

import os
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, TypeAlias, Union

from robot_bridge.bus.adapters import PSEUDO_TERMINALS, real_device
from robot_bridge.bus.serial_port import SerialPort
from robot_bridge.errors import InputError
from robot_bridge.robot.adapter_choice import default_port
from robot_bridge.robot.connection import Connection, Emulation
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
    name = default_port() if port is None else os.fspath(port).strip()
    if name.casefold().startswith("sim:"):
        from robot_bridge.emulator.emulator import Emulator

        return _emulated(Emulator.from_url(name), named)
    if real_device(name).startswith(PSEUDO_TERMINALS):  # `emulate` serves one, through a link.
        return _on_pseudo_terminal(name, named)
    return Connection(SerialPort(name), named)


def _on_pseudo_terminal(link: str, named: Robot | None) -> Connection:
    from robot_bridge.emulator.side_channel import SideChannel

    with ExitStack() as on_failure:
        connection = on_failure.enter_context(Connection(SerialPort(link), named))
        if channel := SideChannel.find(link):
            connection.resources.enter_context(closing(channel))
            connection.known_robot = _agreed(named, channel.robot)
            connection.emulation = Emulation(channel, channel, channel, channel.joint_offsets, channel.imu_upside_down)
        on_failure.pop_all()
    return connection


def _emulated(emulator: "Emulator", named: Robot | None) -> Connection:
    from robot_bridge.emulator.transport import VirtualTransport

    parts = emulator.i2c, emulator.pins, emulator.joint_offsets, emulator.imu_upside_down
    return Connection(
        VirtualTransport(emulator), _agreed(named, emulator.robot), emulation=Emulation(emulator, *parts, emulator)
    )


def _agreed(named: Robot | None, emulated: Robot) -> Robot:
    if named and not set(named.ids) & set(emulated.ids):
        raise InputError(f"the port emulates the {emulated.title}, not the {named.title}.\nLeave out `robot`.")
    return named or emulated
