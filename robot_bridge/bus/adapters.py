"""Finding USB servo adapters, and who else is using them."""

import os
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
PROC = Path("/proc")


class Adapter(NamedTuple):
    device: str
    chip: str
    serial_number: str | None

    def __str__(self) -> str:
        return f"{self.device} ({self.chip}{f', serial number {self.serial_number}' if self.serial_number else ''})"


def find_adapters() -> list[Adapter]:
    """Serial ports whose USB chip is one that servo adapters use."""
    return sorted(
        Adapter(port.device, CHIPS[port.vid, port.pid], port.serial_number)
        for port in list_ports.comports()
        if port.vid and port.pid and (port.vid, port.pid) in CHIPS
    )


def only_adapter() -> str:
    """The device of the one attached adapter. With none or several, the error lists the choices."""
    adapters = find_adapters()
    if len(adapters) == 1:
        return adapters[0].device
    if adapters:
        choices = "".join(f"\n  --port {adapter}" for adapter in adapters)
        raise PortError(f"{len(adapters)} servo adapters are attached.\nChoose one:{choices}", "several_adapters")
    others = [f"--port {port.device}" for port in list_ports.comports() if port.vid]
    choices = "".join(f"\n  {choice}" for choice in (*others, "--port sim://so101", "--port sim://open-duck"))
    raise PortError(
        "no USB servo adapter is attached.\n"
        f"Plug it in with a data cable (some only charge), or name a port or an emulated robot:{choices}"
    )


def processes() -> dict[int, str]:
    """Each running program's name by process ID. Empty except on Linux."""
    names = {}
    for entry in PROC.glob("[0-9]*"):
        with suppress(OSError):
            names[int(entry.name)] = (entry / "comm").read_text(errors="replace").strip()
    return names


def holders(device: str) -> list[str]:
    """The other programs that have `device` open, as far as this user may see."""
    target = Path(device).resolve()
    found = []
    for pid, name in processes().items():
        with suppress(OSError):
            if pid != os.getpid() and any(link.readlink() == target for link in (PROC / str(pid) / "fd").iterdir()):
                found.append(f"{name} (process {pid})")
    return found
