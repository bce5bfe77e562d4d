"""Finding USB servo adapters, and who else is using them."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from serial.tools import list_ports

from robot_bridge.bus.errors import PortError

CHIPS = {
    (0x1A86, 0x55D3): "CH343",
    (0x1A86, 0x7523): "CH340",
    (0x1A86, 0x55D4): "CH9102",
    (0x10C4, 0xEA60): "CP2102",
    (0x0403, 0x6001): "FTDI FT232R",
    (0x0403, 0x6014): "FTDI FT232H",
    (0x0403, 0x6015): "FTDI FT-X",
}
WCH_PORT = "cu.wchusbserial"
PSEUDO_TERMINALS = ("/dev/pts/", "/dev/ttys")  # On Linux and macOS.
PROC = Path("/proc")


class Adapter(NamedTuple):
    """A USB serial port: its device's name, its chip and, if the chip has one, its serial number."""

    device: str
    chip: str
    serial_number: str | None

    @property
    def hardware(self) -> str:
        """The chip and the serial number, in words."""
        return f"{self.chip}, serial number {self.serial_number}" if self.serial_number else self.chip

    def __str__(self) -> str:
        return f"{self.device} ({self.hardware})"


def find_adapters() -> list[Adapter]:
    """Serial ports whose USB chip is one that servo adapters use."""
    found = sorted(
        Adapter(port.device, CHIPS[port.vid, port.pid], port.serial_number)
        for port in list_ports.comports()
        if port.vid and port.pid and (port.vid, port.pid) in CHIPS
    )
    # With WCH's driver, macOS shows one adapter twice. The name that the driver gives is the one to use.
    with_driver = {adapter.serial_number for adapter in found if WCH_PORT in adapter.device} - {None}
    return [adapter for adapter in found if WCH_PORT in adapter.device or adapter.serial_number not in with_driver]


def real_device(name: str) -> str:
    """The device that `name` is, or is a link to. Windows has no links, and opens a port that is only looked up."""
    return name.upper() if sys.platform == "win32" else os.path.realpath(name)


def adapter_on(device: str) -> Adapter | None:
    """The adapter that `device` is, or is a link to."""
    return next((adapter for adapter in find_adapters() if real_device(adapter.device) == real_device(device)), None)


def only_adapter(describe: Callable[[str], str] | None = None) -> str:
    """The device of the one attached adapter. With none or several, the error lists the choices.

    `describe` gives a few words on what is behind each of several devices.
    """
    adapters = find_adapters()
    if len(adapters) == 1:
        return adapters[0].device
    if adapters:
        choices = "".join(f"\n  {_choice(adapter, describe)}" for adapter in adapters)
        raise PortError(f"{len(adapters)} servo adapters are attached.\nChoose one:{choices}", "several_adapters")
    others = [port.device for port in list_ports.comports() if port.vid]
    choices = "".join(f'\n  `port="{choice}"`' for choice in (*others, "sim://so101", "sim://open-duck"))
    raise PortError(
        "no USB servo adapter is attached.\n"
        f"Plug it in with a data cable (some only charge), or name a port or an emulated robot:{choices}"
    )


def _choice(adapter: Adapter, describe: Callable[[str], str] | None) -> str:
    choice = f'`port="{adapter.device}"` ({adapter.hardware})'
    return f"{choice}: {describe(adapter.device)}" if describe else choice


def processes() -> dict[int, str]:
    """Each running program's name by process ID. Empty except on Linux."""
    names = {}
    for entry in PROC.glob("[0-9]*"):
        with suppress(OSError):
            names[int(entry.name)] = (entry / "comm").read_text(errors="replace").strip()
    return names


def holders(device: str) -> list[str]:
    """The other programs that have `device` open, as far as this user may see."""
    target = Path(real_device(device))
    found = []
    for pid, name in processes().items():
        with suppress(OSError):
            if pid != os.getpid() and any(link.readlink() == target for link in (PROC / str(pid) / "fd").iterdir()):
                found.append(f"{name} (process {pid})")
    return found
